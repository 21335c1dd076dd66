"""Trains the members of an ensemble, each from a thread of its own."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from axonal.training.backend import Backend
from axonal.training.checkpoint import Checkpoint
from axonal.training.ensemble.member import Run, Trained
from axonal.training.progress import progress_bar


class FitOptions(NamedTuple):
    """The same for all members, wherever they train."""

    members: int
    deadline: float
    progress: bool
    checkpoint: Checkpoint | None
    device: str = "cpu"


class _StoppedError(Exception):
    pass


def train_members(start: Callable[[int], Run], threads: int, options: FitOptions) -> list[Trained]:
    """`start` gives the run of the member with that number."""
    count, deadline, progress, checkpoint, device = options
    # On a device, threads only wait while their members step together.
    workers = min(threads, count) if device == "cpu" else count
    membership = Backend(device=device).new_gang(workers)
    stop = threading.Event()

    def train_in_gang(index: int) -> Trained:
        with membership():
            return train(index)

    def train(index: int) -> Trained:
        if stop.is_set():
            raise _StoppedError
        now, waves_left = time.monotonic(), -(-(count - index) // workers)
        run, shown = start(index), 0.0
        if checkpoint and index in checkpoint.states:
            run.restore(checkpoint.states[index])
        for _ in run.train(now + (deadline - now) / waves_left, threads // workers):
            advance(run.turn / run.turns - shown)
            shown = run.turn / run.turns
            if checkpoint:
                checkpoint.keep(index, run.state())
            if stop.is_set():
                raise _StoppedError
        advance(1 - shown)
        return run.result()

    with progress_bar(count, progress) as advance, ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(train_in_gang, range(count)))
        finally:
            stop.set()
