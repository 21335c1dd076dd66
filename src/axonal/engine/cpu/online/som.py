"""Kohonen's online rule. One pass over the weights learns a row and measures the next one."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from axonal.engine.buffers import Array, allocate_block
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.codegen.emitter import Emitter, Variable
from axonal.engine.cpu.codegen.records import call, on_stack
from axonal.engine.cpu.codegen.target import instruction_set
from axonal.engine.cpu.codegen.values import Value

NEGLIGIBLE = 1e-5
"""A unit whose neighbourhood factor is smaller, 4.8 sigmas from the winner, does not move."""

# Independent sums, to hide the latency of a multiply-add.
_SUMS = 4
# A slice bounds the wait for Ctrl-C, and its rows stay in the cache.
_SLICE_PRODUCTS, _SLICE_VALUES = 1 << 29, 1 << 16
# A weight that is pulled towards exactly 0 decays into denormal numbers, which are slow.
_OFF_ZERO = 1e-20


class Sweep(NamedTuple):
    """A panel holds a vector of units, feature after feature, so no sum crosses the lanes."""

    panels: int
    panel_count: int
    width: int
    backwards: int
    factors: int
    row: int
    next_row: int
    distances: int


def learn_online(
    weights: Array, cells: Array, spacing: Array, rows: Array, order: Array, steps: Array
) -> float:
    """Moves the weights, and gives the sum of each row's distance to its winner.

    Unit `n` lies at `cells[n] * spacing` on the map. `steps` has the rate and the sigma for each
    entry of `order`.
    """
    (units, width), dtype = weights.shape, weights.dtype
    lanes = instruction_set().vector_bytes // dtype.itemsize
    count = -(-units // lanes)
    panels, scratch = allocate_block([(count, width, lanes), (2, count * lanes)], dtype)
    places = np.divmod(np.arange(units), lanes)
    centre = weights.mean(axis=0) + _OFF_ZERO
    panels[places[0], :, places[1]] = weights - centre
    number = numba.from_dtype(dtype)
    matrix, floats = number[:, ::1], numba.float64
    arguments = number[:, :, ::1], matrix, numba.int64[:, ::1], floats[::1], matrix, floats[:, ::1]
    learn = compiler.entry_point(_learn_rows, floats(numba.int64, *arguments))
    sweep = compiler.vector_kernel(emit_sweep, dtype)
    length = max(8, min(_SLICE_PRODUCTS // weights.size, max(256, _SLICE_VALUES // width)))
    total = 0.0
    for start in range(0, len(order), length):
        part = slice(start, start + length)
        block = np.subtract(rows[order[part]], centre, dtype=dtype, order="C")
        total += learn(sweep, panels, scratch, cells, spacing, block, steps[part])
    weights[...] = panels[places[0], :, places[1]] + centre
    return total


def _learn_rows(
    sweep: int,
    panels: Array,
    scratch: Array,
    cells: Array,
    spacing: Array,
    rows: Array,
    steps: Array,
) -> float:
    factors, distances = scratch[0], scratch[1]
    factors[:] = 0
    # The Gaussian is a product of one along each axis, which takes far fewer exponentials.
    falloff = np.empty((2, cells.max() + 1))
    total, last = 0.0, len(rows) - 1
    for index in range(-1, len(rows)):
        if index >= 0:
            winner, least = 0, distances[0]
            for unit in range(len(cells)):
                if distances[unit] < least:
                    winner, least = unit, distances[unit]
            total += math.sqrt(least)
            rate, sigma = steps[index, 0], steps[index, 1]
            for axis in range(2):
                factor = 1.0
                for gap in range(falloff.shape[1]):
                    if factor >= NEGLIGIBLE:
                        factor = math.exp(-0.5 * (gap * spacing[axis] / sigma) ** 2)
                    falloff[axis, gap] = factor
            across, down = cells[winner, 0], cells[winner, 1]
            for unit in range(len(cells)):
                factor = falloff[0, np.uint64(abs(cells[unit, 0] - across))]
                factor *= falloff[1, np.uint64(abs(cells[unit, 1] - down))]
                factors[unit] = rate * factor if factor >= NEGLIGIBLE else 0.0
        # Each pass goes the other way, to begin with the panels that are still in the cache.
        arguments = Sweep(
            numba.int64(panels.ctypes.data),
            len(panels),
            rows.shape[1],
            index & 1,
            numba.int64(factors.ctypes.data),
            numba.int64(rows[max(index, 0)].ctypes.data),
            numba.int64(rows[min(index + 1, last)].ctypes.data),
            numba.int64(distances.ctypes.data),
        )
        call(sweep, on_stack(arguments), 0)
    return total


def emit_sweep(emitter: Emitter, arguments: Value, _: Value) -> None:
    """`unit += factor * (row - unit)`, then its squared distance to the next row."""
    op = emitter.read(Sweep, arguments)
    for number in emitter.range(0, op.panel_count):
        offset = (op.backwards != 0).choose(
            op.panel_count - 1 - number, number
        ) * emitter.vector_bytes
        factors = emitter.load(op.factors.pointer() + offset)
        moves = emitter.fold(factors, Value.maximum) > 0
        with emitter.when(moves):
            _emit_panel(emitter, op, offset, factors)
        with emitter.when(moves ^ 1):
            _emit_panel(emitter, op, offset, None)


def _emit_panel(emitter: Emitter, op: Any, offset: Value, factors: Value | None) -> None:
    panel = op.panels.pointer() + offset * op.width
    sums = [Variable(emitter.constant(0)) for _ in range(_SUMS)]

    def add_feature(feature: Value, total: Variable) -> None:
        place = panel + feature * emitter.vector_bytes
        value, following = (
            emitter.splat(emitter.load_one(row.pointer() + feature * emitter.size))
            for row in (op.row, op.next_row)
        )
        weights = emitter.load(place)
        if factors is not None:
            weights += factors * (value - weights)
            emitter.store(place, weights)
        difference = following - weights
        total.value += difference * difference

    whole = op.width & -_SUMS
    for first in emitter.range(0, whole, _SUMS):
        for index, total in enumerate(sums):
            add_feature(first + index, total)
    for feature in emitter.range(whole, op.width):
        add_feature(feature, sums[0])
    emitter.store(op.distances.pointer() + offset, sum((s.value for s in sums[1:]), sums[0].value))
