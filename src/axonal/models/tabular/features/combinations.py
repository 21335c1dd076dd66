"""Chooses the ratios, products, differences and sums of two columns that fit residuals best.

Each candidate is cut into bins of equal count. Its gain is the share of the residuals' squares that
the bins' means remove, where the residuals are those of such steps in each column alone.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import TypeAlias

import numpy as np

from axonal.data.columns.derived import Combination, Operation, combine
from axonal.data.columns.specification import Quantity, Scale
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.tabular.features.evidence import Evidence, standardized

_FEWEST_ROWS, _MOST_ROWS, _SCALED_ROWS = 500, 3072, 10_000
# A row's number takes the lowest bits of a key that is sorted.
_ROW_BITS = (_MOST_ROWS - 1).bit_length()
_BINS, _SWEEPS = 16, 3
_MOST_COLUMNS, _SHORTLIST, _MOST_CHOSEN = 64, 32, 8
# Over the gain that chance gives, and as a share of the residuals' squares.
_OVER_CHANCE, _LEAST_GAIN = 3.0, 0.005
# A difference or a sum needs columns of like spreads.
_ALIKE = 4
_OFFSET = 0.01

_Candidate: TypeAlias = tuple[Operation, int, int, float]


def learn_combinations(
    quantities: Mapping[int, Quantity], table: Table, seen: Array, evidence: Evidence
) -> list[Combination]:
    """From the rows `seen`, in random order. The `quantities` are by their places.

    All pairs are tried, since two columns that tell little alone may tell much together.
    """
    rows = min(len(evidence.targets), _MOST_ROWS) // _BINS * _BINS
    # A column that is mostly at its lowest, such as a count of rare things, combines badly.
    scales = {n: c.scale for n, c in quantities.items() if c.scale and c.scale.center > c.low}
    if rows < _FEWEST_ROWS or not 2 <= len(scales) <= _MOST_COLUMNS:
        return []
    scaled = seen[:_SCALED_ROWS]
    numbers = {n: quantities[n].numbers(table.columns[quantities[n].name][scaled]) for n in scales}
    targets = evidence.take(slice(rows)).strongest().targets
    residuals = standardized(targets).T.astype(np.float32, "C")
    scores = [(numbers[n][:rows] - scale.center) / scale.spread for n, scale in scales.items()]
    own = dict(zip(scales, _sorting_orders(scores), strict=True))
    for order in [*own.values()] * _SWEEPS:
        _subtract_steps(residuals, order)

    def orders(some: list[_Candidate]) -> Array:
        values = [combine(op, numbers[a][:rows], numbers[b][:rows], c) for op, a, b, c in some]
        return _sorting_orders(values)

    candidates, gains = list(_candidates(scales)), []
    for start in range(0, len(candidates), _SHORTLIST):
        gains += _gains(residuals, orders(candidates[start : start + _SHORTLIST])).tolist()
    shortlist = [candidates[n] for n in np.argsort(np.negative(gains), kind="stable")[:_SHORTLIST]]
    chosen, sources = [], [(own[left], own[right]) for _, left, right, _ in shortlist]
    for index in _choose(residuals, orders(shortlist), sources) if shortlist else ():
        operation, left, right, offset = shortlist[index]
        found = combine(operation, numbers[left], numbers[right], offset)
        found = found[np.isfinite(found)]
        if len(found) and found.min() < found.max():
            chosen.append(Combination(operation, left, right, offset, Scale.of(found)))
    return chosen


def _candidates(scales: Mapping[int, Scale]) -> Iterator[_Candidate]:
    for left, right in combinations(scales, 2):
        # The denominator is the one that keeps further from 0.
        if scales[left].knots[0] > 0 >= scales[right].knots[0]:
            left, right = right, left
        if scales[right].knots[0] >= 0:
            yield "ratio", left, right, _OFFSET * scales[right].spread
            yield "product", left, right, 0.0
        if 1 / _ALIKE < scales[left].spread / scales[right].spread < _ALIKE:
            yield "difference", left, right, 0.0
            yield "sum", left, right, 0.0


def _sorting_orders(values: list[Array]) -> Array:
    """An `argsort` of each to three digits, as a plain sort of keys, which is many times faster."""
    with np.errstate(over="ignore"):
        keys = np.array(values, np.float32).view(np.int32)
    keys ^= keys >> 31 & 0x7FFFFFFF  # Negative numbers now sort as their bits do.
    keys &= -1 << _ROW_BITS
    keys |= np.arange(keys.shape[1], dtype=np.int32)
    keys.sort()
    return keys & (1 << _ROW_BITS) - 1


def _bin_means(residuals: Array, orders: Array) -> Array:
    ordered = residuals.take(orders, axis=1)
    return ordered.reshape(*ordered.shape[:-1], _BINS, -1).mean(axis=-1)


def _gains(residuals: Array, orders: Array) -> Array:
    return np.square(_bin_means(residuals, orders)).mean(axis=(0, 2))


def _subtract_steps(residuals: Array, order: Array) -> None:
    residuals[:, order] -= np.repeat(_bin_means(residuals, order), len(order) // _BINS, axis=1)


def _choose(residuals: Array, orders: Array, sources: list[tuple[Array, Array]]) -> Iterator[int]:
    """The best, then the best for what that leaves, and so on while they beat chance.

    Each must add to its own two columns. One that only follows them, as among columns that all
    grow with time, would get a huge weight that theirs cancel only inside the training range.
    """
    least = max(_OVER_CHANCE * _BINS / orders.shape[1], _LEAST_GAIN)
    for _ in range(_MOST_CHOSEN):
        gains, chance = _gains(residuals, orders), least * np.square(residuals).mean()
        if gains[best := int(gains.argmax())] <= chance:
            return
        for order in sources[best]:
            _subtract_steps(residuals, order)
        if _gains(residuals, orders[[best]])[0] > chance:
            yield best
            _subtract_steps(residuals, orders[best])
