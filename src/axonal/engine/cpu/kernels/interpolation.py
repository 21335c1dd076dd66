"""`numpy.interp` for many curves at once, several times faster since it never branches."""

from collections.abc import Sequence

import numpy as np
from numba import types

from axonal.engine.buffers import Array
from axonal.engine.cpu.codegen import compiler

_ROWS = types.Array(types.float64, 2, "C")
_SIGNATURE = types.none(types.Array(types.float64, 3, "C", readonly=True), _ROWS)
_SEARCHES_AT_ONCE = 64


def curve_table(curves: Sequence[tuple[Array, Array]]) -> Array:
    """From each curve's increasing knots and their heights: (curves, 3, a power of two)."""
    size = 1 << (max((len(knots) for knots, _ in curves), default=1) - 1).bit_length()
    table = np.zeros((len(curves), 3, size))
    for (knots, heights), row in zip(curves, table, strict=True):
        if np.ndim(knots) != 1 or not len(knots) or np.shape(heights) != np.shape(knots):
            raise ValueError("A curve needs one or more knots, and a height for each.")
        row[0], row[1] = knots[-1], heights[-1]
        with np.errstate(over="ignore"):
            row[2, : len(knots) - 1] = np.nan_to_num(np.diff(heights) / np.diff(knots))
        row[:2, : len(knots)] = knots, heights
    return table


def interpolate(table: Array, values: Array) -> Array:
    """`values` has a row for each curve, and no NaN."""
    result = np.array(values, np.float64, order="C")
    compiler.entry_point(_interpolate, _SIGNATURE)(table, result)
    return result


def _interpolate(table: Array, values: Array) -> None:
    size, count = table.shape[2], values.shape[1]
    places = np.empty(_SEARCHES_AT_ONCE, np.uint32)
    for curve in range(len(values)):
        knots, heights, slopes = table[curve, 0], table[curve, 1], table[curve, 2]
        for start in range(0, count, _SEARCHES_AT_ONCE):
            block, step = values[curve, start : start + _SEARCHES_AT_ONCE], np.uint32(size // 2)
            for n in range(len(block)):
                places[n] = 0
            while step:
                for n in range(len(block)):
                    places[n] += step * (knots[places[n] + step] <= block[n])
                step = np.uint32(step // 2)
            for n in range(len(block)):
                place, inside = places[n], min(max(block[n], knots[0]), knots[size - 1])
                block[n] = slopes[place] * (inside - knots[place]) + heights[place]
