"""The one training loop. Its callers decide, between epochs, what to keep and when to stop."""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.kernels.shuffling import shuffle
from axonal.formulas.tracing import Values
from axonal.nn.network import Network
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer


class DivergenceError(ValueError):
    """Training made the loss or the weights infinite."""


def check_loss(loss: float, epoch: int) -> float:
    if not math.isfinite(loss):
        raise DivergenceError(
            f"Training diverged in epoch {epoch}: the solver produced non-finite parameter weights "
            "or loss. Lower the learning rate (learning_rate_init), and scale down large values in "
            "the inputs and targets."
        )
    return loss


def check_weights(network: Network, epoch: int) -> None:
    """An overflow in the last step shows in no loss."""
    check_loss(0.0 if network.is_finite() else math.nan, epoch)


Schedule: TypeAlias = Callable[[Values], Values]


class Learner(Protocol):
    """What the loop needs of a `Trainer`, and of the learners that have kernels of their own."""

    optimizer: Optimizer
    batching: Batching

    def epoch(
        self, examples: Examples, order: Array | None, threads: int, rate: Values, factor: Values, /
    ) -> float: ...


def epochs(
    trainer: Learner,
    examples: Examples,
    count: int,
    *,
    rows: Array | None = None,
    shuffler: np.random.RandomState | None = None,
    schedule: Schedule | None = None,
    regularisation: Schedule | None = None,
    parts: int = 1,
    skip: int = 0,
    deadline: float = math.inf,
    threads: int = 1,
) -> Iterator[float]:
    """Trains on the given rows, by default all, and yields the mean loss after each epoch.

    With `parts`, it yields that many times an epoch; `skip` such turns are done already. To end by
    the `deadline`, a reading of `time.monotonic`, it hurries the schedules and leaves turns out.
    """
    order = None if rows is None else rows.copy()
    if order is None and (shuffler is not None or parts > 1):
        order = np.arange(len(examples.targets))
    length = -(-len(examples.targets if order is None else order) // parts)
    for turn, stretch in enumerate(stretches(count * parts, skip, deadline)):
        if shuffler is not None and order is not None and turn % parts == 0:
            shuffle(order, shuffler)
        if turn >= skip:
            part = None if order is None else order[turn % parts * length :][:length]
            loss = train_turn(trainer, examples, part, stretch, schedule, regularisation, threads)
            yield check_loss(loss, turn // parts + 1)


def by_epoch(losses: list[float], parts: int) -> list[float]:
    """The means of what `epochs` yielded."""
    return [float(np.mean(losses[n : n + parts])) for n in range(0, len(losses), parts)]


class Stretch(NamedTuple):
    """A turn's place in the schedules, as shares of the whole run."""

    start: float
    length: float


def stretches(turns: int, skip: int, deadline: float) -> Iterator[Stretch]:
    """One for each turn. They grow longer, and fewer, if the turns would miss the deadline."""
    done, seconds = 0.0, 0.0
    for turn in range(turns):
        began, turns_left = time.monotonic(), turns - turn
        if turn >= skip and seconds * turns_left > deadline - began:
            turns_left = max(1, int((deadline - began) / (seconds or 1)))
        length = (1 - done) / turns_left
        yield Stretch(done, length)
        if turns_left == 1:
            return
        done, seconds = done + length, (time.monotonic() - began) * (turn >= skip)


def train_turn(
    trainer: Learner,
    examples: Examples,
    order: Array | None,
    stretch: Stretch,
    schedule: Schedule | None,
    regularisation: Schedule | None,
    threads: int,
) -> float:
    rate, factor = trainer.optimizer.rate, 1.0
    if schedule or regularisation:
        steps = -(-len(examples.targets if order is None else order) // trainer.batching.size)
        shares = stretch.start + stretch.length * (np.arange(steps) + 0.5) / steps
        rate = rate * schedule(shares) if schedule else rate
        factor = regularisation(shares) if regularisation else factor
    return trainer.epoch(examples, order, threads, rate, factor)
