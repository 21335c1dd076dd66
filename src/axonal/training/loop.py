"""The one training loop. A learner does the work, and callbacks say what to keep and when to stop.

A run is cut into segments: epochs, or equal parts of them where an epoch is long. The clock,
Ctrl-C and the callbacks are seen only between segments.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.kernels.shuffling import shuffle
from axonal.formulas.tracing import Values
from axonal.nn.network import Network
from axonal.training.rows import Examples

State: TypeAlias = dict[str, Any]
"""Copies of all that a part of a run needs to resume, in types that a model file can hold."""
Schedule: TypeAlias = Callable[[Values], Values]
"""A factor for each share of the run that is done."""


class DivergenceError(ValueError):
    """Training made the loss or the weights infinite. The model is left as it was before."""


def check_loss(loss: float, epoch: int) -> float:
    if not math.isfinite(loss):
        raise DivergenceError(
            f"Training diverged in epoch {epoch}: the solver produced non-finite parameter weights "
            "or loss. Lower the learning rate (learning_rate_init or learning_rate), and scale "
            "down large values in the inputs and targets."
        )
    return loss


def check_weights(network: Network, epoch: int) -> None:
    """Raises if a weight is not finite. An overflow in the last step would show in no loss."""
    check_loss(0.0 if network.is_finite() else math.nan, epoch)


class Segment(NamedTuple):
    """An epoch, or a part of a long one. `number` counts from 0.

    `start` and `length` are fractions of the whole run, at which the schedules are read.
    """

    number: int
    start: float
    length: float


class Learner(Protocol):
    """What the loop trains."""

    def train(self, segment: Segment, /) -> float:
        """Gives the segment's mean loss."""

    def state(self) -> State: ...

    def restore(self, state: State, /) -> None: ...


class Callback:
    """Watches a loop, and may set its `stopped`. The hooks are called in the order given here."""

    remembered: ClassVar[tuple[str, ...]] = ()
    """The attributes that a checkpoint holds."""

    def begin(self, loop: "Loop") -> None:
        pass

    def before_segment(self, loop: "Loop") -> None:
        pass

    def after_epoch(self, loop: "Loop") -> None:
        """Called after each epoch, including one that a time limit has cut short."""

    def after_segment(self, loop: "Loop") -> None:
        pass

    def end(self, loop: "Loop") -> None:
        """Called when the loop ends, even by an error."""

    def state(self) -> State:
        return {name: deepcopy(getattr(self, name)) for name in self.remembered}

    def restore(self, state: State) -> None:
        for name in self.remembered:
            setattr(self, name, deepcopy(state[name]))


class Loop:
    """Call `run`, or iterate to get control back after each segment.

    To train several loops together or elsewhere, use `next_segment` and `end_segment` instead.
    """

    def __init__(
        self,
        learner: Learner,
        epochs: int,
        callbacks: Sequence[Callback] = (),
        segments_per_epoch: int = 1,
    ) -> None:
        self.learner, self.callbacks = learner, callbacks
        self.segments_per_epoch = segments_per_epoch
        self.total = epochs * segments_per_epoch
        self.done, self.share_done, self.stopped = 0, 0.0, False
        self.remaining = self.total
        """The segments that are left. A callback may lower this, which speeds up the schedules."""
        self.losses: list[float] = []
        """The loss of each segment of the latest epoch."""

    @property
    def epoch(self) -> int:
        """The epoch of the latest segment, counted from 1."""
        return -(-self.done // self.segments_per_epoch)

    @property
    def loss(self) -> float:
        """The mean loss over the latest epoch."""
        return sum(self.losses) / len(self.losses)

    @property
    def ran_out(self) -> bool:
        """Whether it ran all its segments, and was not stopped early."""
        return self.done == self.total and not self.stopped

    def run(self) -> None:
        for _ in self:
            pass

    def __iter__(self) -> Iterator[None]:
        try:
            for callback in self.callbacks:
                callback.begin(self)
            while segment := self.next_segment():
                self.end_segment(segment, self.learner.train(segment))
                yield
        finally:
            for callback in self.callbacks:
                callback.end(self)

    def next_segment(self) -> Segment | None:
        """The next segment to train, or None once the run is over."""
        if self.stopped or not self.remaining:
            return None
        self.remaining = self.total - self.done
        for callback in self.callbacks:
            callback.before_segment(self)
        return Segment(self.done, self.share_done, (1 - self.share_done) / self.remaining)

    def end_segment(self, segment: Segment, loss: float) -> None:
        if self.done % self.segments_per_epoch == 0:
            self.losses = []
        self.done, self.share_done = self.done + 1, segment.start + segment.length
        self.remaining -= 1
        # A run that a time limit shortened has finished its schedules, so it must not resume.
        self.stopped |= not self.remaining and self.done < self.total
        self.losses.append(check_loss(loss, self.epoch))
        if self.done % self.segments_per_epoch == 0 or not self.remaining:
            for callback in self.callbacks:
                callback.after_epoch(self)
        for callback in self.callbacks:
            callback.after_segment(self)

    def state(self) -> State:
        """The state of the loop, of its learner, and of the callbacks that have any."""
        return {
            "place": (self.done, self.share_done, self.stopped, list(self.losses)),
            "learner": self.learner.state(),
            "callbacks": {type(c).__name__: found for c in self.callbacks if (found := c.state())},
        }

    def restore(self, state: State) -> None:
        self.done, self.share_done, self.stopped, losses = state["place"]
        self.losses, self.remaining = list(losses), self.total - self.done
        self.learner.restore(state["learner"])
        for callback in self.callbacks:
            if found := state["callbacks"].get(type(callback).__name__):
                callback.restore(found)


class EpochTrainer(Protocol):
    """A `Trainer`, or a learner with a kernel of its own: it takes a step for each batch."""

    @property
    def rate(self) -> float: ...

    @property
    def batch_size(self) -> int: ...

    def epoch(
        self, examples: Examples, order: Array | None, threads: int, rate: Values, /
    ) -> float: ...

    def state(self) -> State: ...

    def restore(self, state: State, /) -> None: ...


class InMemory:
    """The learner for examples in memory: it gives a trainer each segment's rows and rates.

    It trains on `rows`, by default all, which the `shuffler` mixes before each epoch.
    """

    def __init__(
        self,
        trainer: EpochTrainer,
        examples: Examples,
        *,
        rows: Array | None = None,
        shuffler: np.random.RandomState | None = None,
        schedule: Schedule | None = None,
        segments_per_epoch: int = 1,
        threads: int = 1,
    ) -> None:
        self.trainer, self.examples, self.threads = trainer, examples, threads
        self.segments_per_epoch = segments_per_epoch
        self._schedule = schedule
        self._shuffler, self._shuffles = shuffler, 0
        self._order = None if rows is None else rows.copy()
        if rows is None and (shuffler is not None or segments_per_epoch > 1):
            self._order = np.arange(len(examples.targets))

    def rows_of(self, segment: Segment) -> Array | None:
        if self._order is None:
            return None
        epoch, part = divmod(segment.number, self.segments_per_epoch)
        self._shuffle_until(epoch + 1)
        length = -(-len(self._order) // self.segments_per_epoch)
        return self._order[part * length :][:length]

    def train(self, segment: Segment) -> float:
        order = self.rows_of(segment)
        return train_rows(self.trainer, self.examples, order, segment, self._schedule, self.threads)

    def state(self) -> State:
        return {"shuffles": self._shuffles, "trainer": self.trainer.state()}

    def restore(self, state: State) -> None:
        """Repeats the shuffles from the same seed, so that a checkpoint need not hold the order."""
        self._shuffle_until(state["shuffles"])
        self.trainer.restore(state["trainer"])

    def _shuffle_until(self, count: int) -> None:
        while self._shuffler is not None and self._order is not None and self._shuffles < count:
            shuffle(self._order, self._shuffler)
            self._shuffles += 1


def train_rows(
    trainer: EpochTrainer,
    examples: Examples,
    order: Array | None,
    segment: Segment,
    schedule: Schedule | None,
    threads: int,
) -> float:
    rows = len(examples.targets if order is None else order)
    return trainer.epoch(examples, order, threads, step_rates(trainer, rows, segment, schedule))


def step_rates(
    trainer: EpochTrainer, rows: int, segment: Segment, schedule: Schedule | None
) -> Values:
    """Each step's learning rate, read at the middle of the step."""
    if schedule is None:
        return trainer.rate
    steps = -(-rows // trainer.batch_size)
    shares = segment.start + segment.length * (np.arange(steps) + 0.5) / steps
    return trainer.rate * schedule(shares)
