"""A trainer for `partial_fit`, which can take back an epoch that has failed."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from axonal.engine.buffers import Array
from axonal.formulas.tracing import Values
from axonal.training.rows import Examples
from axonal.training.trainer import Trainer


class UndoableTrainer(Trainer):
    @cached_property
    def _copies(self) -> list[tuple[Array, Array]]:
        """The matrices lie in a few blocks, which are quicker to copy whole."""
        blocks = (m.base if isinstance(m.base, np.ndarray) else m for m in self._changing)
        return [(block, block.copy()) for block in {id(b): b for b in blocks}.values()]

    def mark(self) -> Callable[[], None]:
        """Returns a function that brings back the present state. It is good until the next call."""
        optimizer = self.optimizer
        steps, rate = optimizer.steps, optimizer.rate
        for block, copy in self._copies:
            copy[...] = block

        def undo() -> None:
            optimizer.steps, optimizer.rate = steps, rate
            for block, copy in self._copies:
                block[...] = copy

        return undo

    def epoch(
        self, examples: Examples, order: Array | None = None, threads: int = 1, rate: Values = 0.0
    ) -> float:
        """The loss, or NaN if the weights are no longer finite."""
        loss = super().epoch(examples, order, threads, rate)
        return loss if self.network.is_finite() else math.nan
