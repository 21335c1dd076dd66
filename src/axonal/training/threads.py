"""Shares the cores between jobs that run on Python threads."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from axonal.engine.cpu.runtime.threads import Team

Item = TypeVar("Item")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """NumPy's products then give the same bits on any cores, and small ones are faster."""
    return _controller().limit(limits=1, user_api="blas")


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
    waiting = iter(range(len(items)))

    @contextmanager
    def ending_all_on_error() -> Iterator[None]:
        try:
            yield
        except BaseException:
            list(waiting)
            abort()
            raise

    @ending_all_on_error()
    def work(_: int) -> None:
        for index in waiting:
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
