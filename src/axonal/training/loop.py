"""The one training loop. Its callers decide, between epochs, what to keep and when to stop."""

import math
from collections.abc import Iterator

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.shuffling import shuffle
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.tracing import Values
from axonal.nn.network import Network
from axonal.training.rows import Examples
from axonal.training.trainer import Trainer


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


def epochs(
    trainer: Trainer,
    examples: Examples,
    count: int,
    *,
    rows: Array | None = None,
    shuffler: np.random.RandomState | None = None,
    schedule: str = "constant",
    threads: int = 1,
) -> Iterator[float]:
    """Trains on the given rows, by default all, and yields the mean loss after each epoch."""
    assert trainer.optimizer is not None
    order = None if rows is None else rows.copy()
    if order is None and shuffler is not None:
        order = np.arange(len(examples.targets))
    steps = -(-len(examples.targets if order is None else order) // trainer.batching.size)
    for epoch in range(count):
        if shuffler is not None and order is not None:
            shuffle(order, shuffler)
        rate: Values = trainer.optimizer.rate
        if schedule != "constant":
            rate = rate * SCHEDULES[schedule]((epoch + (np.arange(steps) + 0.5) / steps) / count)
        yield check_loss(trainer.epoch(examples, order, rate, threads), epoch + 1)
