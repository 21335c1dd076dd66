"""Trainers that change the weights after every row. The loop runs them like any other."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from axonal.engine.buffers import WIDEST_VECTOR, Array
from axonal.engine.cpu.online.hebbian import HebbianLayer
from axonal.engine.cpu.online.packed_layer import DescentRule, PackedLayer, Units
from axonal.engine.cpu.online.row_slices import RowSlice, index_bytes
from axonal.engine.cpu.runtime.threads import Team
from axonal.formulas.tracing import Values
from axonal.training.backend import thread_count
from axonal.training.loop import State
from axonal.training.rows import Examples, Matrix

# Python sees Ctrl-C only between slices. A row costs this many multiplications beside its own.
_SLICE_MULTIPLICATIONS, _ROW_COST = 1 << 28, 100
# A thread needs at least this many weights for each row, or fetching the row is most of its work.
_THREAD_WEIGHTS = 1000


def row_slices(
    examples: Examples, order: Array | None, rate: Values, weights: int, singly: bool = False
) -> Iterator[RowSlice]:
    """Cuts an epoch into short slices, for a layer in which a row touches that many weights."""
    order = np.arange(len(examples.targets), dtype=np.int64) if order is None else order
    rates = np.array(rate, np.float64, ndmin=1, copy=None)
    length = 1 if singly else max(1, _SLICE_MULTIPLICATIONS // (weights + _ROW_COST))
    for start in range(0, len(order), length):
        part = slice(start, start + length)
        yield RowSlice(*examples, order[part], rates if len(rates) == 1 else rates[part])


def values_per_row(inputs: Matrix) -> int:
    return -(-inputs.size // inputs.shape[0])  # The size of a sparse matrix is what it stores.


def total_weight(examples: Examples, order: Array | None = None) -> float:
    if (weights := examples.weights) is None:
        return len(examples.targets if order is None else order)
    return float((weights if order is None else weights[order]).sum(dtype=np.float64))


class RowTrainer:
    """All units learn in one pass over the rows. Threads share the units, which changes no bit.

    After an epoch, `losses` has each unit's mean loss and `updates` the rows that changed it.
    """

    losses: Array
    updates: Array
    after_step: Callable[[float], None] | None = None
    """Is called after each row, with its learning rate."""

    def __init__(
        self,
        rule: DescentRule,
        units: Units,
        examples: Examples,
        rate: float,
        n_jobs: int | None = 1,
    ) -> None:
        self.rate, self.batch_size = rate, 1
        self._rule, self._index_size = rule, index_bytes(examples.inputs)
        self._values = values_per_row(examples.inputs)
        work = examples.inputs.size * len(units.labels)
        self._threads = 1 if rule.loss.link == "softmax" else thread_count(n_jobs, work)
        self._team = Team()
        self._share_out(units, 0.0)

    def _share_out(self, units: Units, owed: float) -> None:
        self._count = count = len(units.labels)
        fewest = WIDEST_VECTOR if self._index_size else 2
        fewest = max(fewest, _THREAD_WEIGHTS // max(1, self._values))
        shares = max(1, min(self._threads, count // fewest))
        self._shares = [
            PackedLayer(self._rule, units.take(slice(start, stop)), self._index_size, owed)
            for start, stop in pairwise(count * n // shares for n in range(shares + 1))
        ]

    def units(self) -> Units:
        """The present units. The arrays may be views of those that go on learning."""
        if len(self._shares) == 1:
            return self._shares[0].units
        fields = zip(*(layer.units for layer in self._shares), strict=True)
        return Units._make(None if parts[0] is None else np.concatenate(parts) for parts in fields)

    def keep(self, picked: Array) -> None:
        """Goes on with only the picked units, each of which has its own class label."""
        self._share_out(self.units().take(picked), self._shares[0].owed)

    def state(self) -> State:
        units = [None if array is None else np.array(array) for array in self.units()]
        return {"rate": self.rate, "units": units, "owed": self._shares[0].owed}

    def restore(self, state: State) -> None:
        self.rate = state["rate"]
        self._share_out(Units(*state["units"]), state["owed"])

    def epoch(
        self, examples: Examples, order: Array | None = None, threads: int = 1, rate: Values = 0.0
    ) -> float:
        """The weighted mean over the rows of the loss, summed over the units."""
        for layer in self._shares:
            layer.tallies.fill(0)
        singly = self.after_step is not None
        for rows in row_slices(examples, order, rate, self._values * self._count, singly):
            self._run(rows)
            if self.after_step:
                self.after_step(float(rows.rates[0]))
        losses, self.updates = np.concatenate([layer.tallies[:2] for layer in self._shares], axis=1)
        self.losses = losses / (total_weight(examples, order) or 1.0)
        return float(self.losses.sum())

    def _run(self, rows: RowSlice) -> None:
        waiting = iter(self._shares)

        def work(thread: int) -> None:
            for layer in waiting:
                layer.learn(rows)

        self._team.run(work, len(self._shares))


class HebbianTrainer:
    """Each unit needs the outputs of those before it, so there is one thread."""

    def __init__(self, layer: HebbianLayer, rate: float) -> None:
        self.rate, self.batch_size = rate, 1
        self._layer = layer

    def state(self) -> State:
        return {"weights": self._layer.weights.copy()}

    def restore(self, state: State) -> None:
        self._layer.weights[...] = state["weights"]

    def epoch(
        self, examples: Examples, order: Array | None = None, threads: int = 1, rate: Values = 0.0
    ) -> float:
        """The rules descend no loss. This is the largest change of a weight."""
        before = self._layer.weights.copy()
        for rows in row_slices(examples, order, rate, self._layer.weights.size):
            self._layer.learn(rows)
        return float(abs(self._layer.weights - before).max())
