"""Chooses the ratios, products, differences and sums of two columns that fit residuals best.

Each candidate is cut into bins of equal count. Its gain is the share of the residuals' squares that
the bins' means remove, where the residuals are those of such steps in each column alone.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from axonal.data.columns.derived import Combination, Operation, combine
from axonal.data.columns.specification import Quantity, Scale
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.tabular.features.evidence import Evidence, standardized

_FEWEST_ROWS, _MOST_ROWS, _SCALED_ROWS = 500, 3072, 10_000
_BINS, _SWEEPS = 16, 3
_MOST_COLUMNS, _MOST_PAIRED, _SHORTLIST, _MOST_CHOSEN = 64, 10, 32, 8
# Over the gain that chance gives, and as a share of the residuals' squares.
_OVER_CHANCE, _LEAST_GAIN = 3.0, 0.005
# A difference or a sum needs columns of like spreads.
_ALIKE = 4
_OFFSET = 0.01


def learn_combinations(
    quantities: Mapping[int, Quantity], table: Table, seen: Array, evidence: Evidence
) -> list[Combination]:
    """From the rows `seen`, in random order. The `quantities` are by their places."""
    rows = min(len(evidence.targets), _MOST_ROWS) // _BINS * _BINS
    # A column that is mostly at its lowest, such as a count of rare things, combines badly.
    scales = {n: c.scale for n, c in quantities.items() if c.scale and c.scale.center > c.low}
    if rows < _FEWEST_ROWS or not 2 <= len(scales) <= _MOST_COLUMNS:
        return []
    scaled = seen[:_SCALED_ROWS]
    numbers = {n: quantities[n].numbers(table.columns[quantities[n].name][scaled]) for n in scales}
    residuals = standardized(evidence.take(slice(rows)).strongest().targets).T.astype(
        np.float32, "C"
    )
    scores = [(numbers[n][:rows] - scale.center) / scale.spread for n, scale in scales.items()]
    strengths = _remove_steps(residuals, _sorting_orders(scores))
    strongest = [list(scales)[n] for n in np.argsort(-strengths, kind="stable")[:_MOST_PAIRED]]
    if not (candidates := list(_candidates({place: scales[place] for place in strongest}))):
        return []
    values = [combine(op, numbers[a][:rows], numbers[b][:rows], c) for op, a, b, c in candidates]
    chosen = []
    for index in _choose(residuals, _sorting_orders(values)):
        operation, left, right, offset = candidates[index]
        found = combine(operation, numbers[left], numbers[right], offset)
        found = found[np.isfinite(found)]
        if len(found) and found.min() < found.max():
            chosen.append(Combination(operation, left, right, offset, Scale.of(found)))
    return chosen


def _candidates(scales: Mapping[int, Scale]) -> Iterator[tuple[Operation, int, int, float]]:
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
    """A stable `argsort` of each, as a plain sort of keys, which is many times faster."""
    with np.errstate(over="ignore"):
        bits = np.array(values, np.float32).view(np.int32).astype(np.int64)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 16 | np.arange(bits.shape[1])
    keys.sort()
    return keys & 0xFFFF


def _bin_means(residuals: Array, orders: Array) -> Array:
    ordered = residuals.take(orders, axis=1)
    return ordered.reshape(*ordered.shape[:-1], _BINS, -1).mean(axis=-1)


def _subtract(residuals: Array, order: Array) -> Array:
    means = _bin_means(residuals, order)
    residuals[:, order] -= np.repeat(means, len(order) // _BINS, axis=1)
    return means


def _remove_steps(residuals: Array, orders: Array) -> Array:
    """Fits a step function of each column in turn, and gives how much each has taken away."""
    steps = np.zeros((len(orders), len(residuals), _BINS))
    for _ in range(_SWEEPS):
        for column, order in enumerate(orders):
            steps[column] += _subtract(residuals, order)
    return np.square(steps).sum(axis=(1, 2))


def _choose(residuals: Array, orders: Array) -> Iterator[int]:
    """The best, then the best for what that leaves, and so on while they beat chance."""
    places, least = np.arange(len(orders)), max(_OVER_CHANCE * _BINS / orders.shape[1], _LEAST_GAIN)
    for _ in range(_MOST_CHOSEN):
        if not len(places):
            return
        gains = np.square(_bin_means(residuals, orders[places])).mean(axis=(0, 2))
        best = np.argsort(-gains, kind="stable")[:_SHORTLIST]
        if gains[best[0]] <= least * np.square(residuals).mean():
            return
        yield int(places[best[0]])
        _subtract(residuals, orders[places[best[0]]])
        places = places[best[1:]]
