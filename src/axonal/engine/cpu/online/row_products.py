"""One row against a layer's weights: each unit's sum, and the weights that the row touches.

For dense rows a unit's weights are contiguous, and the lanes are features. For sparse rows a
feature's weights are, and the lanes are units. Both are padded to whole vectors with zeros.
"""

import copy
import operator
from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from axonal.engine.cpu.codegen.emitter import INT32, Emitter, Variable
from axonal.engine.cpu.codegen.values import Value
from axonal.engine.cpu.online.row_slices import Row

# Eight independent sums hide the latency of the multiply-add units.
_UNITS_AT_ONCE, _SUMS_PER_UNIT = 4, 2
_SPARSE_SUMS = 4


def narrowed(emitter: Emitter, lanes: int) -> Emitter:
    """The same emitter with shorter vectors, for a layer of few units."""
    twin = copy.copy(emitter)
    twin.lanes, twin.vector_bytes = lanes, lanes * emitter.size
    twin.vector = ir.VectorType(emitter.number, lanes)
    twin.bits = ir.VectorType(emitter.bits.element, lanes)
    twin.counters = ir.VectorType(INT32, lanes)
    return twin


def dense_sums(emitter: Emitter, layer: Any, values: Value) -> None:
    """Writes `layer.sums`. The order of a unit's terms does not depend on its neighbours."""
    paired = (layer.features & -(_SUMS_PER_UNIT * emitter.lanes)) * emitter.size
    for first in emitter.range(0, layer.units, _UNITS_AT_ONCE):
        for count in emitter.cases(layer.units - first, range(1, _UNITS_AT_ONCE), _UNITS_AT_ONCE):
            units = [first + n for n in range(count)]
            rows = [layer.weights.pointer() + unit * layer.unit_stride for unit in units]
            sums = [[Variable(emitter.constant(0)) for _ in units] for _ in range(_SUMS_PER_UNIT)]
            for offset in emitter.range(0, paired, _SUMS_PER_UNIT * emitter.vector_bytes):
                for n, totals in enumerate(sums):
                    _add_terms(emitter, totals, rows, values, offset + n * emitter.vector_bytes)
            for offset, mask in emitter.vectors(layer.features, paired):
                _add_terms(emitter, sums[0], rows, values, offset, mask)
            for unit, first_sum, *others in zip(units, *sums, strict=True):
                lanes = sum((other.value for other in others), first_sum.value)
                total = emitter.fold(lanes, operator.add)
                emitter.store(layer.sums.pointer() + unit * emitter.size, total)


def _add_terms(
    emitter: Emitter,
    totals: list[Variable],
    rows: list[Value],
    values: Value,
    offset: Value,
    mask: Value | None = None,
) -> None:
    x = emitter.load(values + offset, mask)
    for total, row in zip(totals, rows, strict=True):
        total.value += x * emitter.load(row + offset)


def sparse_sums(emitter: Emitter, layer: Any, row: Row) -> None:
    unrolled = row.start + ((row.stop - row.start) & -_SPARSE_SUMS)

    def term(offset: Value, stored: Value) -> Value:
        feature, value = row.entry(stored)
        weights = layer.weights.pointer() + (offset + feature * layer.feature_stride)
        return emitter.splat(value) * emitter.load(weights)

    for offset in emitter.range(0, layer.units * emitter.size, emitter.vector_bytes):
        first, *others = sums = [Variable(emitter.constant(0)) for _ in range(_SPARSE_SUMS)]
        for stored in emitter.range(row.start, unrolled, _SPARSE_SUMS):
            for n, total in enumerate(sums):
                total.value += term(offset, stored + n)
        for stored in emitter.range(unrolled, row.stop):
            first.value += term(offset, stored)
        emitter.store(layer.sums.pointer() + offset, sum((o.value for o in others), first.value))


def dense_changes(
    emitter: Emitter, layer: Any, row: Row, all_units: bool
) -> Iterator[tuple[Value, Value, Value]]:
    """For each vector of weights: its offset, the row's values, and their units' `layer.steps`."""
    for unit in emitter.range(0, layer.units):
        step = emitter.load_one(layer.steps.pointer() + unit * emitter.size)
        with emitter.when((step != 0) | all_units):
            steps = emitter.splat(step)
            for offset, mask in emitter.vectors(layer.features):
                x = emitter.load(row.values + offset, mask)
                yield unit * layer.unit_stride + offset, x, steps


def sparse_changes(
    emitter: Emitter, layer: Any, row: Row, all_units: bool
) -> Iterator[tuple[Value, Value, Value]]:
    for offset in emitter.range(0, layer.units * emitter.size, emitter.vector_bytes):
        steps = emitter.load(layer.steps.pointer() + offset)
        moving = (steps != 0).convert("bitcast", ir.IntType(emitter.lanes))
        with emitter.when((moving != 0) | all_units):
            for stored in emitter.range(row.start, row.stop):
                feature, value = row.entry(stored)
                yield offset + feature * layer.feature_stride, emitter.splat(value), steps
