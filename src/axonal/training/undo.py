"""Takes back a trainer's latest epoch, without a copy of all weights for every single row."""

import math
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array
from axonal.formulas.tracing import Values
from axonal.training.loop import State
from axonal.training.rows import Examples
from axonal.training.trainer import Trainer

# The journal holds up to this many epochs, each with no more inputs than this.
_MOST_EPOCHS, _MOST_VALUES = 128, 1 << 13


class _Epoch(NamedTuple):
    examples: Examples
    order: Array | None
    threads: int
    rate: Values
    regularisation: Values


class UndoableTrainer:
    """Keeps a copy of the trainer's state, and a journal of the short epochs since that copy.

    Training gives the same bits each time, so `undo` restores the copy and repeats the journal.
    The sum of the weights shows whether anything else has changed them in the meantime.
    """

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self.batch_size = trainer, trainer.batch_size
        self.state, self.restore = trainer.state, trainer.restore
        weights = trainer.network.weights
        self._block = np.asarray(weights[0].base) if weights else np.zeros(0)
        self._copy: State = {}
        self._journal: list[_Epoch] = []
        self._latest: _Epoch | None = None
        self._left_at, self._is_marked = (0, math.nan), False

    @property
    def rate(self) -> float:
        return self._trainer.optimizer.rate

    def mark(self) -> None:
        """Sets the point to which `undo` goes back. One epoch may follow."""
        if self._latest and len(self._journal) < _MOST_EPOCHS and self._place() == self._left_at:
            self._journal.append(self._latest)
        else:
            self._copy, self._journal = self.state(), []
        self._latest, self._rate, self._is_marked = None, self.rate, True

    def epoch(
        self, examples: Examples, order: Array | None, threads: int, rate: Values, factor: Values
    ) -> float:
        """The loss, or NaN if the weights are no longer finite."""
        is_journaled = self._is_marked and examples.inputs.size <= _MOST_VALUES
        self._latest, self._is_marked = None, False
        loss = self._trainer.epoch(examples, order, threads, rate, factor)
        self._left_at = self._place()
        if is_journaled:
            inputs, targets, weights = examples
            own = Examples(
                inputs.copy(), targets.copy(), None if weights is None else weights.copy()
            )
            self._latest = _Epoch(own, order, 1, rate, factor)
        finite = math.isfinite(self._left_at[1]) or self._trainer.network.is_finite()
        return loss if finite else math.nan

    def undo(self) -> None:
        self.restore(self._copy)
        for epoch in self._journal:
            self._trainer.epoch(*epoch)
        self._trainer.optimizer.rate, self._latest = self._rate, None
        self._is_marked = False

    def _place(self) -> tuple[int, float]:
        return self._trainer.optimizer.steps, np.einsum("i->", self._block)
