"""What one pass learns of a table too large to hold. The surveys of its partitions add up."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.learning import learn_column, sounds_like_identifier, unrepeated
from axonal.data.columns.levels import items
from axonal.data.columns.sentinels import candidate_cells
from axonal.data.columns.specification import Category, Column, Ignored, Text
from axonal.data.rows import Rows
from axonal.data.splitting.keys import most_kept
from axonal.data.table import has_long_integers, is_missing, joined
from axonal.engine.buffers import Array

# Twice the levels that can get a vector. The counts are cut back to this at half as many again.
_KEPT_VALUES = 200_000
_SAMPLE_ROWS = 100_000


def sample_mask(length: int, number: int, rows: int, columns: int) -> Array:
    """Which rows of this partition belong to a random sample of the whole table."""
    count = min(length, math.ceil(length * most_kept(_SAMPLE_ROWS, columns) / rows))
    mask = np.zeros(length, bool)
    mask[np.random.default_rng(number).choice(length, count, replace=False)] = True
    return mask


class Tally(NamedTuple):
    """A summary of one whole column: how often each value occurs, or else a few telling values.

    Those are its extremes, any that may be sentinels, and a gap. One that repeats is kept twice.
    """

    counts: Counter[Any]
    extremes: Array
    is_exact: bool = True
    """False once rare values had to be forgotten."""

    @staticmethod
    def of(values: Array, counted: bool) -> "Tally":
        if counted or values.dtype.kind not in "biufmM" or has_long_integers(values):
            return Tally(Counter(items(values)), values[:0].copy())
        return Tally(Counter(), _telling_values(values))

    @staticmethod
    def merge(tallies: Sequence["Tally"]) -> "Tally":
        counts, is_exact = Counter[Any](), all(tally.is_exact for tally in tallies)
        for tally in tallies:
            counts.update(tally.counts)
            if len(counts) > 1.5 * _KEPT_VALUES:
                kept = sorted(counts, key=counts.__getitem__, reverse=True)
                kept[_KEPT_VALUES:] = filter(is_missing, kept[_KEPT_VALUES:])
                counts, is_exact = Counter({value: counts[value] for value in kept}), False
        return Tally(counts, joined([tally.extremes for tally in tallies]), is_exact)

    @property
    def witnesses(self) -> Array:
        """A few values that show the column's type, its range and whether it has gaps."""
        if not self.counts:
            return self.extremes
        return np.array([*self.counts, *items(self.extremes)], object)


def _telling_values(values: Array) -> Array:
    is_gap = values != values
    rest, telling = values[~is_gap] if is_gap.any() else values, [values[is_gap][:1]]
    if len(rest) and values.dtype.kind in "iuf":
        suspected = candidate_cells(rest, float(rest.min()), float(rest.max()))
        if suspected is not None:
            distinct, counts = np.unique(rest[suspected], return_counts=True)
            rest, telling = rest[~suspected], [*telling, distinct, distinct[counts > 1]]
    for extreme in np.unique([rest.min(), rest.max()]) if len(rest) else ():
        telling.append(rest[rest == extreme][:2])
    return np.concatenate(telling)


class Survey(NamedTuple):
    """A random sample of the rows, and a tally of each column."""

    sample: Rows
    tallies: dict[str, Tally]
    rows: int

    @staticmethod
    def of(rows: Rows, sampled: Array) -> "Survey":
        table = rows.table
        tallies = {
            name: Tally.of(values, name in table.categorical or sounds_like_identifier(name))
            for name, values in table.columns.items()
        }
        return Survey(rows.take(sampled), tallies, table.rows)

    @staticmethod
    def merge(surveys: Sequence["Survey"]) -> "Survey":
        samples, tallies, rows = zip(*surveys, strict=True)
        merged = {name: Tally.merge([each[name] for each in tallies]) for name in tallies[0]}
        return Survey(Rows.join(samples), merged, sum(rows))

    def encoding(self) -> Encoding:
        """Ranges, gaps and levels come from all rows, and quantiles from the sample."""
        return Encoding(list(map(self._column, self.tallies)), self.sample.table.named)

    def _column(self, name: str) -> Column:
        tally, table = self.tallies[name], self.sample.table
        assert table.spellings is not None
        sample, marked = table.columns[name], name in table.categorical
        column = learn_column(
            name, tally.witnesses, table.spellings[name], marked, sample, tally.counts
        )
        if tally.is_exact or not isinstance(column, Category | Ignored | Text):
            return column
        present = [value for value in items(sample) if not is_missing(value)]
        # Both rows of a pair with one value are in the sample with the square of its share.
        repeats = (len(present) - len(set(present))) * (self.rows / len(sample)) ** 2
        if repeats < 0.05 * self.rows:
            return unrepeated(name, present)
        return column
