"""Features that are derived from one or two columns: arithmetic, and statistics of levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from axonal.data.columns.specification import Scale, places_among
from axonal.engine.buffers import Array

Operation: TypeAlias = Literal["ratio", "product", "difference", "sum"]

KEY_BASE = 1 << 20
"""More than any column's levels."""


def combine(operation: Operation, left: Array, right: Array, offset: float | Array) -> Array:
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

    def values(self, numbers: Array) -> Array:
        """From a row of numbers for each quantity."""
        return combine(self.operation, numbers[self.left], numbers[self.right], self.offset)

    def slopes(self, numbers: Array) -> tuple[Array | float, Array | float]:
        """The derivatives in the left and in the right column."""
        left, right = numbers[self.left], numbers[self.right]
        match self.operation:
            case "ratio":
                below = np.abs(right) + self.offset
                return 1 / below, -left / below * np.sign(right) / below
            case "product":
                return right, left
        return 1.0, 1.0 if self.operation == "sum" else -1.0


def joint_keys(codes: Sequence[Array]) -> Array:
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

    def look_up(self, codes: Sequence[Array]) -> Array:
        """A row for each feature, from the codes of each of the columns."""
        return self.values[:, places_among(self.keys, joint_keys(codes))]
