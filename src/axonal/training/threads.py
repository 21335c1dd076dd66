"""Shares the cores between jobs that run on Python threads."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from axonal.engine.cpu.runtime.threads import Team

Item = TypeVar("Item")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)


class _ProcessLimit:
    """Most BLAS libraries have one limit for the process, so the last user to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._restore: Callable[[], None] = lambda: None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._in_new_thread(self._limit)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._in_new_thread(self._restore)

    def _limit(self) -> None:
        self._restore = _controller().limit(limits=1, user_api="blas").restore_original_limits

    @staticmethod
    def _in_new_thread(change: Callable[[], None]) -> None:
        """A library with a limit for each thread, such as MKL, is then left as it is."""
        thread = threading.Thread(target=change)
        thread.start()
        thread.join()


_process_limit = _ProcessLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy's products then give the same bits on any cores, and small ones are faster."""
    with _process_limit, _controller().limit(limits=1, user_api="blas"):
        yield


def map_in_threads(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    abort: Callable[[], object] = lambda: None,
) -> list[Result]:
    """After an error or Ctrl-C, no more items begin, and `abort` may end those that have."""
    if min(threads, len(items)) < 2:
        return list(map(function, items))
    results: dict[int, Result] = {}
    waiting = deque(range(len(items)))  # Unlike an iterator, it is safe without the GIL.

    @contextmanager
    def ending_all_on_error() -> Iterator[None]:
        try:
            yield
        except BaseException:
            waiting.clear()
            abort()
            raise

    @ending_all_on_error()
    def work(_: int) -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            results[index] = function(items[index])

    # Ctrl-C may also come while this thread waits for the others.
    with ending_all_on_error():
        Team().run(work, min(threads, len(items)))
    return [results[index] for index in range(len(items))]


def share_cores(cores: int, work_left: Mapping[int, float]) -> Counter[int]:
    """The cores that each job should have, so that all end at about the same time.

    The jobs with most work left get one each. Any further core goes where it saves most time.
    """
    shares = Counter(sorted(work_left, key=work_left.__getitem__, reverse=True)[:cores])

    def time_saved(job: int) -> float:
        return work_left[job] / shares[job] - work_left[job] / (shares[job] + 1)

    for _ in range(cores - len(shares)):
        shares[max(work_left, key=time_saved)] += 1
    return shares


class CorePool:
    """Jobs take their cores anew before each stretch of work, and so pick up idle ones."""

    def __init__(self, cores: int) -> None:
        self._cores, self._changed = cores, threading.Condition()
        self._work_left: dict[int, float] = {}
        self._held: Counter[int] = Counter()

    def take(self, job: int, work_left: float) -> int:
        """Gives back the job's cores, and waits until it may have at least one."""
        with self._changed:
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self.try_to_take(job, work_left))

    def try_to_take(self, job: int, work_left: float) -> int:
        """The same without waiting, so it may give 0. It takes no lock."""
        self._work_left[job], self._held[job] = work_left, 0
        free = self._cores - self._held.total()
        self._held[job] = min(free, share_cores(self._cores, self._work_left)[job])
        return self._held[job]

    def leave(self, job: int) -> None:
        with self._changed:
            self._work_left.pop(job, None)
            del self._held[job]
            self._changed.notify_all()
