"""Features that are derived from one or two columns: arithmetic, and statistics of levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np

from axonal.data.columns.specification import Scale
from axonal.engine.buffers import Array
from axonal.formulas.tracing import Values
from axonal.nn.ops import Tensor, constant, elementwise
from axonal.nn.searching import places_of, select, take

Operation: TypeAlias = Literal["ratio", "product", "difference", "sum"]

KEY_BASE = 1 << 20
"""More than any column's levels."""


def combine(operation: Operation, left: Values, right: Values, offset: Values) -> Values:
    """The `offset` keeps a ratio finite where its denominator is 0."""
    with np.errstate(all="ignore"):
        match operation:
            case "ratio":
                return left / (np.abs(right) + offset)
            case "product":
                return left * right
            case "difference":
                return left - right
            case "sum":
                return left + right


@dataclass(frozen=True, eq=False)
class Combination:
    """Two number columns as one feature, which is missing if either is."""

    operation: Operation
    left: int
    """Among the quantities, as `right` is."""
    right: int
    offset: float
    scale: Scale


def _one_of(kind: Values, *results: Values) -> Values:
    """The result for the operation with that number."""
    chosen = results[0]
    for number, result in enumerate(results[1:], 1):
        chosen = np.where(kind == number, result, chosen)
    return chosen


def _combined(left: Values, right: Values, offset: Values, kind: Values) -> Values:
    return _one_of(kind, *(combine(each, left, right, offset) for each in get_args(Operation)))


def _slope(
    side: int, left: Values, right: Values, offset: Values, kind: Values, y: Values
) -> Values:
    below = np.abs(right) + offset
    slopes = [(1 / below, right, 1, 1), (-y * np.sign(right) / below, left, -1, 1)][side]
    return np.where(np.abs(y) < np.inf, _one_of(kind, *slopes), 0)


def combined(numbers: Tensor, combinations: Sequence[Combination]) -> Tensor:
    """A column for each combination, from one for each quantity."""
    return elementwise(
        _combined,
        [partial(_slope, 0), partial(_slope, 1), None, None],
        select(numbers, [each.left for each in combinations]),
        select(numbers, [each.right for each in combinations]),
        constant(numbers, [each.offset for each in combinations]),
        constant(numbers, [get_args(Operation).index(each.operation) for each in combinations]),
    )


def joint_keys(codes: Sequence[Values]) -> Values:
    """One number for each row's level or pair of levels, or 0 if either is unknown."""
    keys, *others = codes
    for each in others:
        keys = (keys * KEY_BASE + each) * ((keys > 0) & (each > 0))
    return keys


@dataclass(frozen=True, eq=False)
class LevelStatistics:
    """For each level of a column, or pair of levels of two, that two or more rows had."""

    names: Sequence[str]
    keys: Array
    """Their `joint_keys`, sorted."""
    values: Array
    """A column for any other key, and then one for each. The rows are `scales`' features: the
    logarithm of the count, and the mean of each target, shrunk towards that of all rows.
    For a class, it is in log odds."""
    scales: Sequence[Scale]


def _key(first: Values, last: Values, is_pair: Values) -> Values:
    return np.where(is_pair, joint_keys([first, last]), first)


def looked_up(
    x: Tensor, places: Mapping[str, int], statistics: Sequence[LevelStatistics]
) -> Tensor:
    """The features of all statistics. `places` tells where each column's code is in `x`."""
    first, last = (select(x, [places[each.names[n]] for each in statistics]) for n in (0, -1))
    is_pair = constant(x, [len(each.names) > 1 for each in statistics])
    keys = Tensor(x.graph, x.graph.map(_key, first.buffer, last.buffer, is_pair.buffer))
    found = places_of(keys, [each.keys for each in statistics])
    rows = [row for each in statistics for row in each.values]
    owners = [number for number, each in enumerate(statistics) for _ in each.values]
    starts = constant(x, np.cumsum([0, *map(len, rows[:-1])]))
    return take(constant(x, np.concatenate(rows)), select(found, owners) + starts)
