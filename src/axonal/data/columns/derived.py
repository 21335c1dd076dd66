"""Features that are derived from a few columns: arithmetic, and statistics of levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal, TypeAlias, get_args

import numpy as np

from axonal.data.columns.specification import Scale
from axonal.engine.buffers import Array
from axonal.formulas.tracing import Values
from axonal.nn.ops import Tensor, constant, elementwise
from axonal.nn.searching import places_of, select, take

Operation: TypeAlias = Literal["ratio", "product", "difference", "sum"]

KEY_BASES = {1: 1, 2: 1 << 20, 3: 1 << 17}
"""For a cross of so many columns, more than the levels of each. A key must fit a float64."""
_MOST_CROSSED = max(KEY_BASES)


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


def key_factors(count: int) -> list[int]:
    """What the codes of so many columns are multiplied by in a key."""
    return [KEY_BASES[count] ** power for power in reversed(range(count))]


def joint_keys(codes: Sequence[Values], factors: Sequence[Values]) -> Values:
    """One number for each row's levels in these columns, or 0 if one is unknown."""
    keys = sum(code * factor for code, factor in zip(codes, factors, strict=True))
    return np.where(reduce(np.minimum, codes) > 0, keys, 0)


@dataclass(frozen=True, eq=False)
class LevelStatistics:
    """For each level of a column, or of a cross of several, that two or more rows had."""

    names: Sequence[str]
    keys: Array
    """Their `joint_keys`, sorted."""
    values: Array
    """A column for any other key, and then one for each. The rows are `scales`' features: the
    logarithm of the count, and the mean of each target, shrunk towards that of all rows.
    For a class, it is in log odds."""
    scales: Sequence[Scale]


def _key(*both: Values) -> Values:
    return joint_keys(both[:_MOST_CROSSED], both[_MOST_CROSSED:])


def looked_up(
    x: Tensor, places: Mapping[str, int], statistics: Sequence[LevelStatistics]
) -> Tensor:
    """The features of all statistics. `places` tells where each column's code is in `x`."""
    # A shorter cross repeats its columns, with factors of 0.
    sources = [np.resize([places[n] for n in each.names], _MOST_CROSSED) for each in statistics]
    padded = [[*key_factors(len(each.names)), 0, 0][:_MOST_CROSSED] for each in statistics]
    codes = [select(x, own).buffer for own in np.transpose(sources).tolist()]
    factors = [constant(x, own).buffer for own in np.transpose(padded)]
    keys = Tensor(x.graph, x.graph.map(_key, *codes, *factors))
    found = places_of(keys, [each.keys for each in statistics])
    rows = [row for each in statistics for row in each.values]
    owners = [number for number, each in enumerate(statistics) for _ in each.values]
    starts = constant(x, np.cumsum([0, *map(len, rows[:-1])]))
    return take(constant(x, np.concatenate(rows)), select(found, owners) + starts)
