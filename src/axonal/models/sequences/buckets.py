"""Trains one set of weights on groups of examples that each need a program of their own."""

from collections.abc import Sequence

import numpy as np

from axonal.engine.buffers import Array
from axonal.formulas.tracing import Values
from axonal.training.rows import Examples
from axonal.training.trainer import Trainer

# A group takes this many steps in a row: few, because its examples may be unlike the others.
_RUN_STEPS = 4


class BucketedTrainer:
    """Rows count through the examples of the first trainer, then of the next."""

    def __init__(self, trainers: Sequence[Trainer], examples: Sequence[Examples]) -> None:
        self._groups = list(zip(trainers, examples, strict=True))
        self._ends = np.cumsum([len(group.targets) for group in examples])
        self.optimizer = trainers[0].optimizer
        self.batching = max(trainer.batching for trainer in trainers)
        self.batch_size = self.batching.size

    @property
    def rate(self) -> float:
        return self.optimizer.rate

    def epoch(
        self,
        examples: Examples,
        order: Array | None = None,
        threads: int = 1,
        rate: Values = 0.0,
        regularisation: Values = 1.0,
    ) -> float:
        assert order is not None
        if len(self._groups) == 1:
            return self._groups[0][0].epoch(examples, order, threads, rate, regularisation)
        owners, length = self._ends.searchsorted(order, "right"), _RUN_STEPS * self.batching.size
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
            total += len(run) * trainer.epoch(group, rows, threads, now, regularisation)
            done += len(run)
        return total / len(order)
