"""Helper threads, and the choice of whether a small network gains from them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# Slices between two tries of the slower way: more, the slower it was, so that tries cost 2%.
_FEWEST_SLICES, _MOST_SLICES, _SLICES_PER_SLOWDOWN = 12, 200, 50


class Team:
    """The threads end with this object. A forked child has none of them, and starts its own."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def run(self, work: Callable[[int], None], threads: int) -> None:
        """Calls `work(0)` here and `work(n)` on each helper, unless the caller finishes first."""
        if threads == 1:
            return work(0)
        if os.getpid() not in self._pools:
            self._pools[os.getpid()] = ThreadPoolExecutor(self._most - 1, "axonal")
        helpers = [self._pools[os.getpid()].submit(work, n) for n in range(1, threads)]
        try:
            work(0)
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()


class Pacer:
    """Uses one thread or all, whichever was faster, and now and then tries the other.

    For short steps the answer changes with the load, and with whether the cores share a cache.
    """

    def __init__(self) -> None:
        self._seconds = {True: 0.0, False: 0.0}
        self._since_try = 0

    def wants_helpers(self) -> bool:
        faster = self._seconds[True] <= self._seconds[False]
        fast, slow = self._seconds[faster], self._seconds[not faster]
        self._since_try += 1
        patience = _SLICES_PER_SLOWDOWN * (slow / fast - 1) if fast else 0
        if self._since_try < min(max(patience, _FEWEST_SLICES), _MOST_SLICES):
            return faster
        self._since_try = 0
        return not faster

    def record(self, with_helpers: bool, seconds_per_pass: float) -> None:
        self._seconds[with_helpers] = seconds_per_pass
