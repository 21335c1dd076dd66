"""Helper threads, and the choice of how many a small network gains from."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

# A slower number of threads is tried again after so many slices that the tries cost about 2%.
_FEWEST_SLICES, _MOST_SLICES, _SLICES_PER_SLOWDOWN = 12, 200, 50


class Team:
    """The threads end with this object. A forked child has none of them, and starts its own."""

    def __init__(self) -> None:
        self._pools: dict[int, ThreadPoolExecutor] = {}
        self._size = 0

    def run(self, work: Callable[[int], None], threads: int) -> None:
        """Calls `work(0)` here and `work(n)` on each helper, unless the caller finishes first."""
        if threads == 1:
            return work(0)
        if os.getpid() not in self._pools or threads > self._size:
            self._size = max(threads, self._size)
            self._pools[os.getpid()] = ThreadPoolExecutor(self._size - 1, "axonal")
        helpers = [self._pools[os.getpid()].submit(work, n) for n in range(1, threads)]
        try:
            work(0)
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()


class ThreadTuner:
    """Uses the number of threads that was fastest, and now and then tries the next one to it.

    For short steps the answer changes with the load, and with whether the cores share a cache.
    """

    def __init__(self) -> None:
        self._seconds: dict[int, float] = {}
        self._unused_for: Counter[int] = Counter()

    def choose(self, choices: Sequence[int]) -> int:
        """The choices come in order. Each gets a first try."""
        seconds = [self._seconds.get(threads, 0.0) for threads in choices]
        best = seconds.index(fast := min(seconds))
        for place in (best - 1, best + 1):
            if fast and 0 <= place < len(choices):
                self._unused_for[choices[place]] += 1
                patience = max(_SLICES_PER_SLOWDOWN * (seconds[place] / fast - 1), _FEWEST_SLICES)
                if self._unused_for[choices[place]] >= min(patience, _MOST_SLICES):
                    return choices[place]
        return choices[best]

    def record(self, threads: int, seconds_per_pass: float) -> None:
        self._seconds[threads], self._unused_for[threads] = seconds_per_pass, 0
