import threading
import time

import pytest
from support import run_python

from axonal.training.ensemble.members import members_at_once
from axonal.training.threads import CorePool, map_in_threads, share_cores


def test_spare_cores_go_to_the_jobs_with_most_work_left():
    assert share_cores(2, {0: 1.0, 1: 3.0, 2: 2.0}) == {1: 1, 2: 1}
    assert share_cores(6, {0: 1.0, 1: 5.0, 2: 2.0}) == {0: 1, 1: 3, 2: 2}


def test_no_last_wave_of_members_leaves_cores_idle():
    assert [members_at_once(8, cores) for cores in (1, 2, 3, 6, 12)] == [1, 2, 4, 8, 8]


@pytest.mark.parametrize("cores", [1, 3, 7, 16])
def test_jobs_never_hold_more_cores_than_there_are_and_the_last_gets_all(cores):
    pool, lock, held, most = CorePool(cores), threading.Lock(), {}, []
    others_ended = threading.Barrier(8)

    def work(job):
        for left in range(5 + job, 0, -1):
            count = pool.take(job, left)
            with lock:
                held[job] = count
                most.append(sum(held.values()))
            time.sleep(0.001)
            with lock:
                del held[job]
        pool.leave(job)
        others_ended.wait(60)
        return pool.take(job, 1) if job == 7 else None

    assert map_in_threads(work, range(8), 8)[-1] == cores
    assert max(most) <= cores


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_ends_the_other_items(failing):
    aborted, begun = threading.Event(), []

    def work(item):
        begun.append(item)
        if item == failing:
            raise KeyError(item)
        assert aborted.wait(60)

    with pytest.raises(KeyError):
        map_in_threads(work, range(50), 2, abort=aborted.set)
    assert failing in begun and len(begun) <= 2


def test_overlapping_limits_on_blas_hold_until_the_last_ends():
    run_python(
        """
        import numpy, threadpoolctl
        from concurrent.futures import ThreadPoolExecutor
        from axonal.training.threads import one_blas_thread

        def limits():
            found = threadpoolctl.threadpool_info()
            return {each["num_threads"] for each in found if each["user_api"] == "blas"}

        before = limits()
        first, second = ((ThreadPoolExecutor(1), one_blas_thread()) for _ in range(2))
        for thread, limit in (first, second):
            thread.submit(limit.__enter__).result()
        first[0].submit(first[1].__exit__, None, None, None).result()
        assert second[0].submit(limits).result() <= {1}
        second[0].submit(second[1].__exit__, None, None, None).result()
        assert limits() == before
        """,
        OPENBLAS_NUM_THREADS="2",
    )
