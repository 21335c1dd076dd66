"""Chooses the rows held out for an honest score, and finds what could make it dishonest."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.stats import rankdata

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.learning import sounds_like_identifier
from axonal.data.columns.levels import level_of
from axonal.data.columns.specification import Category, Quantity
from axonal.data.rows import Rows
from axonal.data.splitting.folds import deal_folds
from axonal.data.splitting.keys import hashed_keys, random_keys
from axonal.data.table import Table, as_numbers
from axonal.engine.buffers import Array

_FOLDS = 5
_MOST_HELD_OUT = 50_000
# With more copies of each row than this, they are a population's and not a mistake.
_NATURAL_COPIES = 20
_FEWEST_GROUPS, _MOST_REPEATS = 20, 50
_GIVEAWAY_ERROR = 0.02
_GIVEAWAY_ROWS = 100_000

Keys: TypeAlias = Callable[[Rows, int], Array]


class Split(NamedTuple):
    how: str
    groups: str | None = None
    """The column whose levels are held out whole, also within the fit."""
    moment: str | None = None
    """The column by which the latest rows are held out."""
    alike: Sequence[str] = ()
    """Without either, rows that agree in all of these columns stay together."""

    def mask(self, table: Table, seed: int, classes: Array | None) -> Array:
        """The rows to hold out of a whole table."""
        if self.moment is not None:
            return latest_split(self.moment, table.columns[self.moment])
        owners = (
            identical_rows((table.columns[name] for name in self.alike), table.rows)
            if self.groups is None
            else numbered(table.columns[self.groups])
        )
        return random_split(table.rows, seed, classes, owners)

    def keys(self, sample: Table, rows: int, seed: int) -> Keys:
        """For a table in partitions: the rows to hold out get the lowest keys."""
        if self.moment is not None:
            return partial(_latest_first, self.moment)
        if self.groups is not None:
            return partial(_hashed, [self.groups], seed)
        distinct = len(np.unique(hashed_keys([sample.columns[n] for n in self.alike], seed)))
        # A row's copies are in the sample as seldom as any other rows.
        copies = 1 + (sample.rows / distinct - 1) * rows / sample.rows
        if copies > _NATURAL_COPIES or distinct < _FOLDS:
            return partial(random_keys, seed)
        return partial(_hashed, self.alike, seed)


def _latest_first(name: str, rows: Rows, number: int) -> Array:
    moments = as_numbers(rows.table.columns[name])
    return np.where(np.isnan(moments), np.inf, -moments)


def _hashed(names: Sequence[str], seed: int, rows: Rows, number: int) -> Array:
    return hashed_keys([rows.table.columns[name] for name in names], seed)


def choose_splits(
    encoding: Encoding, sample: Table, rows: int, group: str | None, moment: str | None
) -> list[Split]:
    if moment is not None:
        return [Split(f"the latest by {moment!r}", group, moment)]
    if group is not None:
        return [Split("whole groups", group)]
    chosen = [Split("at random", alike=list(encoding.needed))]
    if (name := repeating_identifier(encoding, sample, rows)) is not None:
        chosen.append(Split(f"grouped by {name!r}", name))
    return chosen


def held_out_count(rows: int) -> int:
    return min(rows // _FOLDS, _MOST_HELD_OUT)


def numbered(values: Array) -> Array:
    """Equal values, and all missing ones, get one number. Numbers and times keep their order."""
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    items = values.tolist()
    levels = {value: level_of(value) for value in set(items)}
    numbers = {level: number for number, level in enumerate(sorted(set(levels.values())))}
    return np.array([numbers[levels[value]] for value in items])


def identical_rows(columns: Iterable[Array], rows: int) -> Array | None:
    """A number for each distinct row, or None if there is no need to keep copies together."""
    keys = np.zeros(rows, np.int64)
    for column in columns:
        numbers = numbered(column)
        keys = numbered(keys * (numbers.max() + 1) + numbers)
        if keys.max() + 1 == rows:
            return None
    return keys if keys.max() + 1 >= max(_FOLDS, rows / _NATURAL_COPIES) else None


def random_split(rows: int, seed: int, classes: Array | None, groups: Array | None) -> Array:
    """A fifth of the rows, or of the groups, with each class in proportion."""
    folds, random = max(_FOLDS, rows // _MOST_HELD_OUT), np.random.RandomState(seed)
    strata = None if classes is None else numbered(classes)
    if groups is None:
        return deal_folds(rows, folds, random, strata) == 0
    if strata is not None:
        strata = strata[np.unique(groups, return_index=True)[1]]
    return deal_folds(groups.max() + 1, folds, random, strata)[groups] == 0


def latest_split(name: str, times: Array) -> Array:
    """About the last fifth. Rows of one moment stay together; rows without one are trained on."""
    moments = as_numbers(times)
    distinct = np.unique(moments[~np.isnan(moments)])
    if len(distinct) < 2:
        raise ValueError(f"The time column {name!r} needs at least two different values.")
    return moments > min(np.nanquantile(moments, 1 - 1 / _FOLDS, method="lower"), distinct[-2])


def repeating_identifier(encoding: Encoding, sample: Table, rows: int) -> str | None:
    """A category with a few rows to each of many levels, as customers who are seen monthly."""
    for column in sorted(
        encoding.categories, key=lambda c: (not sounds_like_identifier(c.name), -len(c.levels))
    ):
        levels = len(column.levels) + len(column.rare)
        fewest = 0 if sounds_like_identifier(column.name) else rows / _MOST_REPEATS
        if max(_FEWEST_GROUPS, fewest) <= levels <= rows / 1.5:
            owners = numbered(sample.columns[column.name])
            if np.bincount(owners).max() <= sample.rows / _FOLDS:
                return column.name
    return None


def giveaways(encoding: Encoding, table: Table, y: Array, is_class: bool) -> list[str]:
    """The columns by which, once rows are sorted, each row's neighbour has nearly its target."""
    sample = np.random.default_rng(0).permutation(table.rows)[:_GIVEAWAY_ROWS]
    targets = numbered(y[sample]) if is_class else rankdata(y[sample])

    def error(ordered: Array) -> float:
        steps = np.diff(ordered)
        return float(np.count_nonzero(steps) if is_class else (steps**2).sum())

    # Even a perfect column changes class once between each two classes.
    unavoidable = targets.max() if is_class else 0
    allowed = _GIVEAWAY_ERROR * (error(targets) - unavoidable)
    if len(sample) < _FEWEST_GROUPS or allowed < 0.2:
        return []
    found = []
    for column in encoding.columns:
        if isinstance(column, Quantity | Category):
            numbers = numbered(table.columns[column.name][sample])
            order = np.argsort(numbers, kind="stable")
            ordered, ties = targets[order], np.diff(numbers[order]) == 0
            within = np.diff(ordered)[ties]
            # Where values repeat, only neighbours with one value are compared.
            measured = error(ordered) - unavoidable
            if ties.mean() > 0.5:
                measured = (
                    float(np.count_nonzero(within) if is_class else (within**2).sum()) / ties.mean()
                )
            if measured <= allowed:
                found.append(column.name)
    return found
