"""Trains the members of an ensemble: each on a thread of its own, or together on a GPU."""

import math
import threading
import time
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple, cast

import numpy as np

from axonal.engine.buffers import Array
from axonal.training.callbacks import Checkpointing, Progress
from axonal.training.checkpoint import Checkpoint
from axonal.training.ensemble.member import LocalRun, Run, Trained
from axonal.training.loop import Callback, Loop
from axonal.training.progress import progress_bar
from axonal.training.threads import CorePool, map_in_threads, one_blas_thread


class FitOptions(NamedTuple):
    """The same for all members, wherever they train."""

    members: range
    """The numbers of those that are to be trained."""
    deadline: float
    progress: bool
    checkpoint: Checkpoint | None
    device: str = "cpu"
    callback: Callable[[int, Array], object] | None = None
    """Called after each validation, one call at a time, with the member's number and its
    `Trained.curve` so far. A true result stops all members."""


class _SharedCallback:
    """The options' callback, for members on any threads."""

    def __init__(self, function: Callable[[int, Array], object] | None) -> None:
        self._function, self._lock = function, threading.Lock()
        self.wants_stop = False

    def __call__(self, index: int, curve: Array) -> None:
        with self._lock:
            if self._function is not None and not self.wants_stop:
                self.wants_stop = bool(self._function(index, curve))


class _Reporting(Callback):
    """Passes on a run's new validations, and stops it when the callback asks for that."""

    def __init__(self, index: int, callback: _SharedCallback) -> None:
        self._index, self._callback = index, callback

    def begin(self, loop: Loop) -> None:
        self._reported = len(cast(Run, loop).curve)

    def after_segment(self, loop: Loop) -> None:
        curve = cast(Run, loop).curve
        while self._reported < len(curve):
            self._reported += 1
            self._callback(self._index, np.array(curve[: self._reported]))
        loop.stopped |= self._callback.wants_stop


class _DrawingOnPool(Callback):
    """Gives a run its threads for each segment."""

    def __init__(self, pool: CorePool, index: int) -> None:
        self._pool, self._index = pool, index

    def before_segment(self, loop: Loop) -> None:
        run = cast(LocalRun, loop)
        run.use_threads(self._pool.take(self._index, run.remaining * run.segment_work))


def members_at_once(members: int, cores: int) -> int:
    """A last small wave would leave cores idle, so a few more members take turns on them."""
    return math.ceil(members / max(1, members // cores))


@one_blas_thread()  # If the caller has set a limit, only its own thread can change that.
def train_members(
    start: Callable[[int], Run], threads: int, options: FitOptions, on_cluster: bool = False
) -> list[Trained]:
    """`start` gives the run of the member with that number.

    If the callback stops training, the result has only the first members: those that had begun.
    """
    numbers, deadline, count = options.members, options.deadline, len(options.members)
    # Under a time limit no member may wait for a core, or it would take itself to be slow.
    takes_turns = not on_cluster and deadline == math.inf
    workers = members_at_once(count, threads) if takes_turns else min(threads, count)
    callback, pool, failed = _SharedCallback(options.callback), CorePool(threads), threading.Event()
    starting = threading.Lock()

    def prepared(index: int, own_deadline: float, *first: Callback) -> Run:
        # Starting is mostly Python. One at a time, the first members can train while others start.
        with starting:
            run = start(index)
        saving = [Checkpointing(options.checkpoint, index)] if options.checkpoint else []
        # The callback's stop comes after the checkpoint, so that a later fit can go on from there.
        callbacks = [*first, Progress(advance), *saving, _Reporting(index, callback)]
        run.prepare(own_deadline, max(1, threads // workers), callbacks)
        return run

    def train(index: int) -> Trained | None:
        if failed.is_set() or (callback.wants_stop and index >= numbers.start + workers):
            return None
        now, waves_left = time.monotonic(), -(-(numbers.stop - index) // workers)
        drawing = [] if on_cluster else [_DrawingOnPool(pool, index)]
        try:
            run = prepared(index, now + (deadline - now) / waves_left, *drawing)
            for _ in run:
                if failed.is_set():
                    return None
            return run.result()
        finally:
            pool.leave(index)

    with progress_bar(count, options.progress) as advance:
        if options.device == "cpu":
            results = map_in_threads(train, numbers, workers, abort=failed.set)
            return list(filter(None, takewhile(bool, results)))
        from axonal.training.ensemble.stacked import train_stacked

        runs = [prepared(index, deadline) for index in numbers]
        train_stacked(runs)
        return [run.result() for run in runs]
