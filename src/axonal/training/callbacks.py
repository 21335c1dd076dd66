"""The callbacks that any run of the loop may have."""

import time
from collections.abc import Callable
from contextlib import ExitStack

from axonal.training.checkpoint import Checkpoint
from axonal.training.loop import Callback, Loop
from axonal.training.progress import progress_bar


class AfterEpoch(Callback):
    """Calls a function after each epoch, and stops the run if it returns a true value."""

    def __init__(self, function: Callable[[Loop], object]) -> None:
        self._function = function

    def after_epoch(self, loop: Loop) -> None:
        if self._function(loop):
            loop.stopped = True


class TimeLimit(Callback):
    """Ends a run by the deadline, a reading of `time.monotonic`, though not before one segment.

    It leaves segments out and hurries the schedules, so that the learning rate still comes down.
    """

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._began: float | None = None

    def before_segment(self, loop: Loop) -> None:
        now = time.monotonic()
        seconds, self._began = 0.0 if self._began is None else now - self._began, now
        if seconds * loop.remaining > self._deadline - now:
            loop.remaining = max(1, int((self._deadline - now) / (seconds or 1)))


class Progress(Callback):
    """Advances a progress bar by 1 over the run. Several runs can share a bar through `advance`."""

    def __init__(self, advance: Callable[[float], None] | None = None) -> None:
        self._advance, self._shown, self._own = advance, 0.0, ExitStack()

    def begin(self, loop: Loop) -> None:
        self._advance = self._advance or self._own.enter_context(progress_bar(1, True))

    def after_segment(self, loop: Loop) -> None:
        self._show(loop.share_done)

    def end(self, loop: Loop) -> None:
        self._show(1.0)
        self._own.close()

    def _show(self, share: float) -> None:
        if self._advance:
            self._advance(share - self._shown)
        self._shown = share


class Checkpointing(Callback):
    """Resumes the run that has this number in the checkpoint, and keeps it up to date there.

    It comes last among the callbacks, to see what the others have done.
    """

    def __init__(self, checkpoint: Checkpoint, number: int) -> None:
        self._checkpoint, self._number = checkpoint, number

    def begin(self, loop: Loop) -> None:
        if self._number in self._checkpoint.states:
            loop.restore(self._checkpoint.states[self._number])

    def after_segment(self, loop: Loop) -> None:
        self._checkpoint.keep(self._number, loop.state())
