"""One layer of linear units on sparse rows, fitted by coordinate descent on the dual problem.

It needs no learning rate, and settles in a few passes. Numba notices an edit only in a kernel's own
file, so the kernel uses no function or constant from another.
"""

import numpy as np
from numba import types
from scipy.sparse import csr_array

from axonal.engine.buffers import Array
from axonal.engine.cpu.codegen import compiler

_MATRIX = types.float32[:, ::1]
_SIGNATURE = types.none(
    types.float32[::1], *[types.int32[::1]] * 2, types.int64[::1], *[_MATRIX] * 4, types.boolean
)


def fit_units(
    rows: csr_array, sizes: Array, targets: Array, costs: Array, is_hinge: bool, passes: int
) -> Array:
    """The weights, (inputs, units), that minimise their squares plus `costs` times squared errors.

    Each weight counts in units of its input's entry in `sizes`. `targets` and `costs` are (rows,
    units). With `is_hinge`, an output beyond a target of 1 or -1 is no error.
    """
    targets, costs = (np.ascontiguousarray(each, np.float32) for each in (targets, costs))
    weights, duals = np.zeros((rows.shape[1], targets.shape[1]), np.float32), np.zeros_like(targets)
    sizes = sizes.astype(np.float32)
    values = rows.data if (sizes == 1).all() else rows.data * sizes[rows.indices]
    parts = values, *(each.astype(np.int32, copy=False) for each in (rows.indices, rows.indptr))
    descend, random = compiler.entry_point(_descend, _SIGNATURE), np.random.default_rng(0)
    used = np.flatnonzero(costs.any(axis=1))
    for _ in range(passes):
        descend(*parts, random.permutation(used), targets, costs, duals, weights, is_hinge)
    return weights * sizes[:, None]


def _descend(
    values: Array,
    columns: Array,
    starts: Array,
    order: Array,
    targets: Array,
    costs: Array,
    duals: Array,
    weights: Array,
    is_hinge: bool,
) -> None:
    units = weights.shape[1]
    sums, steps = np.empty(units, np.float32), np.empty(units, np.float32)
    for row in order:
        square = 0.0
        for unit in range(units):
            sums[unit] = 0
        for entry in range(starts[row], starts[row + 1]):
            value, column = values[entry], np.uint32(columns[entry])
            square += value * value
            for unit in range(units):
                sums[unit] += value * weights[column, unit]
        for unit in range(units):
            cost, old = costs[row, unit], duals[row, unit]
            new = old + (cost * (targets[row, unit] - sums[unit]) - old) / (cost * square + 1)
            is_beyond = abs(targets[row, unit]) > 0.999 and new * targets[row, unit] < 0
            duals[row, unit] = 0 if is_hinge and is_beyond else new
            steps[unit] = duals[row, unit] - old
        for entry in range(starts[row], starts[row + 1]):
            value, column = values[entry], np.uint32(columns[entry])
            for unit in range(units):
                weights[column, unit] += value * steps[unit]
