"""Units of one layer in the memory that the row-at-a-time kernel wants."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from axonal.engine.buffers import WIDEST_VECTOR, Array, allocate_block, padded, round_up
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.codegen.records import Records
from axonal.engine.cpu.codegen.target import instruction_set
from axonal.engine.cpu.online.descent import Kept, Layer, Settings, Variant, emit_descent
from axonal.engine.cpu.online.row_slices import RowSlice, index_bytes
from axonal.formulas.losses import Loss
from axonal.formulas.tracing import Formula, Symbol, flatten

_FEW_UNITS = 4


class DescentRule(NamedTuple):
    """With `labelled`, a row's target is a class number: 1 for the unit of that label, else 0."""

    loss: Loss
    labelled: bool = False
    bias: bool = True
    l2: float = 0.0
    l1: float = 0.0
    kept: Kept = "nothing"


class Units(NamedTuple):
    """Arrays with an entry for each unit. Those that a rule does not use are `None`.

    Unless the rule is labelled, the labels are consecutive columns of the targets.
    """

    labels: Array
    weights: Array
    biases: Array
    kept_weights: Any = None
    kept_biases: Any = None
    paid: Any = None

    def take(self, picked: Array | slice) -> "Units":
        return Units._make(None if array is None else array[picked] for array in self)


class PackedLayer:
    """Works on a copy of the units. `losses` and `updates` add up until they are cleared."""

    def __init__(self, rule: DescentRule, units: Units, index_size: int, owed: float = 0.0) -> None:
        (count, features), dtype = units.weights.shape, units.weights.dtype
        lanes = instruction_set().vector_bytes // dtype.itemsize
        if count == 1:
            lanes = 1
        elif index_size and count <= _FEW_UNITS:
            lanes = min(lanes, _FEW_UNITS)
        width = round_up(count, lanes)
        shape = (round_up(features, WIDEST_VECTOR), width)
        shape = shape if index_size else (count, padded(features))
        used = True, rule.kept != "nothing", bool(rule.l1)
        stored = allocate_block([shape if u else (0, 0) for u in used] + [(5, width)], dtype)
        *matrices, vectors = stored
        (tallies,) = allocate_block([(4, width)], np.float64)
        weights, kept, paid = (
            (matrix.T if index_size else matrix)[:count, :features] if is_used else None
            for matrix, is_used in zip(matrices, used, strict=True)
        )
        labels, biases, kept_biases = vectors[:3, :count]
        self.units = Units._make(
            (labels, weights, biases, kept, None if kept is None else kept_biases, paid)
        )
        for own, given in zip(self.units, units, strict=True):
            if own is not None and given is not None:
                own[...] = given
        self.tallies = tallies[:, :count]
        self.losses, self.updates = self.tallies[:2]
        self._settings = np.array(Settings(rule.bias, rule.l2, rule.l1, owed), np.float64)
        self._rule, self._index_size = rule, index_size
        first = 0 if rule.labelled else int(labels[0])
        self._target_columns = 1 if rule.labelled else first + count
        arrays = *matrices, *vectors, *tallies, self._settings
        sizes = count, features, *self.units.weights.strides, matrices[0].nbytes
        self._records = Records()
        self._arguments = self._records.add(
            Layer._make((*sizes, first * dtype.itemsize, *(array.ctypes.data for array in arrays)))
        )
        softmax = rule.loss.link == "softmax"
        options = softmax, rule.labelled, bool(rule.l1), rule.kept, lanes, index_size
        variant = Variant._make((*_traced(rule.loss), *options))
        self._kernel = compiler.vector_kernel(emit_descent, dtype, variant)

    @property
    def owed(self) -> float:
        return float(self._settings[-1])

    def learn(self, rows: RowSlice) -> None:
        if index_bytes(rows.inputs) != self._index_size:
            raise ValueError("These units were laid out for rows of another form.")
        rows.run(self._kernel, self._arguments, self.units.weights, self._target_columns)
        if self._rule.l1:
            self._settings[-1] += self._rule.l1 * rows.rates.mean() * len(rows.order)


@lru_cache(maxsize=64)
def _traced(loss: Loss) -> tuple[Formula, tuple[int, ...], tuple[float, ...]]:
    given = [Symbol("input", n) for n in range(3 if loss.link == "softmax" else 2)]
    formula, inputs, constants = flatten((loss.value(*given), loss.derivative(*given)))
    return formula, tuple(inputs), tuple(constants)
