"""Trains one set of weights on groups of examples that each need a program of their own."""

from collections.abc import Sequence

import numpy as np

from axonal.data.sequences import Bucket, Sequences
from axonal.engine.buffers import Array
from axonal.formulas.tracing import Values
from axonal.training.loop import State
from axonal.training.rows import Examples, finite_feed
from axonal.training.trainer import Trainer

# A group gets at most this many training steps in a row, since its examples may be unlike the
# others and would pull the weights their way.
_RUN_STEPS = 4


class BucketedTrainer:
    """Several trainers that act as one. Rows are numbered through one group after another."""

    def __init__(self, trainers: Sequence[Trainer], examples: Sequence[Examples]) -> None:
        self._groups = list(zip(trainers, examples, strict=True))
        self._ends = np.cumsum([len(group.targets) for group in examples])
        self._first, self.rate = trainers[0], trainers[0].rate
        self.batch_size = max(trainer.batch_size for trainer in trainers)

    def state(self) -> State:
        """The first trainer's state, since all of them share the weights and the optimizer."""
        return self._first.state()

    def restore(self, state: State) -> None:
        self._first.restore(state)

    def epoch(
        self, examples: Examples, order: Array | None = None, threads: int = 1, rate: Values = 0.0
    ) -> float:
        assert order is not None
        if len(self._groups) == 1:
            return self._first.epoch(examples, order, threads, rate)
        owners, length = self._ends.searchsorted(order, "right"), _RUN_STEPS * self.batch_size
        runs = []
        for owner in np.unique(owners):
            places = np.flatnonzero(owners == owner)
            runs += np.split(places, range(length, len(places), length))
        runs.sort(key=np.mean)
        rates, total, done = np.atleast_1d(rate), 0.0, 0
        for run in runs:
            owner = owners[run[0]]
            trainer, group = self._groups[owner]
            rows = order[run] - (self._ends[owner] - len(group.targets))
            now = rates[done * len(rates) // len(order)]
            total += len(run) * trainer.epoch(group, rows, threads, now)
            done += len(run)
        return total / len(order)


def bucket_examples(
    sequences: Sequences, bucket: Bucket, targets: Array, weights: Array | None, per_step: bool
) -> Examples:
    """The padded examples of one bucket.

    `targets` and `weights` have a row for each sequence or, with `per_step`, for each step.
    """
    dtype = np.uint8 if sequences.steps.dtype == np.uint8 else np.float32
    inputs = finite_feed(bucket.inputs(sequences.steps, dtype), dtype, "X")
    if not per_step:
        rows = bucket.rows
        return Examples(inputs, targets[rows], None if weights is None else weights[rows])
    places = bucket.places()
    counted = bucket.present() * (1 if weights is None else weights[places, 0])
    return Examples(inputs, targets[places].reshape(len(places), -1), counted.astype(np.float32))
