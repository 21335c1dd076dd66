"""Chooses the rows held out for an honest score, and finds what could make it dishonest."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.stats import rankdata

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.learning import sounds_like_identifier
from axonal.data.columns.specification import Category, Quantity
from axonal.data.rows import Rows
from axonal.data.splitting.folds import NEVER, deal_folds
from axonal.data.splitting.keys import hashed_keys, random_keys
from axonal.data.table import Table, as_numbers
from axonal.engine.buffers import Array
from axonal.models.base.row_values import group_numbers
from axonal.workflows.scores import BLOCKS

FOLDS = 5
_MOST_HELD_OUT = 50_000
# If the average row has more copies than this, they are natural, and need not stay together.
_NATURAL_COPIES = 20
# Smaller chances are ignored: that two random rows have the same target, and that two rows with the
# same inputs have different ones.
_NOTABLE_SHARE = 0.02
_FEWEST_GROUPS, _MOST_REPEATS = 20, 50
# Errors at nearby times are correlated, so the latest rows count as this many independent blocks.
_PERIODS = 10
_GIVEAWAY_ERROR = 0.02
_GIVEAWAY_ROWS = 100_000

Keys: TypeAlias = Callable[[Rows, int], Array]


class Split(NamedTuple):
    """One way to hold rows out."""

    how: str
    groups: str | None = None
    """The column whose levels are held out whole, also within the fit."""
    moment: str | None = None
    """The column by which the latest rows are held out."""
    alike: Sequence[str] = ()
    """Without either, rows that agree in these columns and in their targets stay together."""

    def folds(self, rows: Rows, seed: int, classes: Array | None, used: int) -> Array:
        """Each row's fold, for a table in memory. Each class is spread evenly over the folds.

        With a time column, the latest rows are fold 0, and no others are ever held out.
        """
        if self.moment is not None:
            return np.where(latest_split(self.moment, rows.table.columns[self.moment]), 0, NEVER)
        count = used if used > 1 else max(FOLDS, rows.table.rows // _MOST_HELD_OUT)
        random = np.random.RandomState(seed)
        strata, owners = None if classes is None else group_numbers(classes), self._owners(rows)
        if owners is None:
            return deal_folds(rows.table.rows, count, random, strata)
        if strata is not None:
            firsts = strata[np.unique(owners, return_index=True)[1]]
            strata = firsts if np.array_equal(firsts[owners], strata) else None
        return deal_folds(owners.max() + 1, count, random, strata)[owners]

    def keys(self, seed: int) -> Keys:
        """For a table in partitions, a function that gives the rows to hold out the lowest keys."""
        if self.moment is not None:
            return partial(_latest_first, self.moment)
        return partial(self._hashed if self.groups or self.alike else random_keys, seed)

    def blocks(self, rows: Rows) -> Array | None:
        """Each held-out row's block for the jackknife. Rows that are not independent share one."""
        if self.moment is not None:
            ranks = rankdata(as_numbers(rows.table.columns[self.moment]), "min") - 1
            if (periods := ranks * _PERIODS // len(ranks)).any():
                return periods
        return None if (owners := self._owners(rows)) is None else owners % BLOCKS

    def _owners(self, rows: Rows) -> Array | None:
        if self.groups is not None:
            return group_numbers(rows.table.columns[self.groups])
        return group_numbers(self._hashed(0, rows, 0)) if self.alike else None

    def _hashed(self, seed: int, rows: Rows, number: int) -> Array:
        if self.groups is not None:
            return hashed_keys([rows.table.columns[self.groups]], seed)
        columns = [rows.table.columns[name] for name in self.alike]
        return hashed_keys([*columns, *rows.targets.values()], seed)


def _latest_first(name: str, rows: Rows, number: int) -> Array:
    moments = as_numbers(rows.table.columns[name])
    return np.where(np.isnan(moments), np.inf, -moments)


def fold_keys(keys: Keys, fold: int, rows: Rows, number: int) -> Array:
    """Turns keys from 0 to 1 into 0 for the rows of this fold, and infinity for all others."""
    return np.where((keys(rows, number) * FOLDS).astype(int) == fold, 0, np.inf)


def choose_splits(
    encoding: Encoding,
    sample: Rows,
    rows: int,
    group: str | None,
    moment: str | None,
    texts: Sequence[str],
) -> list[Split]:
    """The split that the user has asked for, or else those that suit the table."""
    if moment is not None:
        return [Split(f"the latest by {moment!r}", group, moment)]
    if group is not None:
        return [Split("whole groups", group)]
    inputs = list(dict.fromkeys([*encoding.needed, *texts]))
    chosen = [Split("at random", alike=inputs if _has_copies(sample, inputs, rows) else ())]
    if (name := repeating_identifier(encoding, sample.table, rows)) is not None:
        chosen.append(Split(f"grouped by {name!r}", name))
    return chosen


def _has_copies(sample: Rows, inputs: Sequence[str], rows: int) -> bool:
    """Whether rows that agree in everything are copies, and not repeated measurements."""
    count, keys = sample.table.rows, hashed_keys([sample.table.columns[n] for n in inputs], 0)
    if not (repeats := count - len(np.unique(keys))):
        return rows > count  # The sample may have missed them.
    targets = hashed_keys(list(sample.targets.values()), 0)
    distinct = len(np.unique(hashed_keys([keys, targets], 0)))
    # Measurements of a class often agree by chance. Keeping those together would hold out
    # every "yes" of some input, and train on its every "no".
    agreement = ((np.unique(targets, return_counts=True)[1] / count) ** 2).sum()
    if min(agreement, 1 - (count - distinct) / repeats) > _NOTABLE_SHARE:
        return False
    # A sample holds only its share of each row's copies, so the count is scaled to the whole table.
    return distinct >= FOLDS and 1 + (count / distinct - 1) * rows / count <= _NATURAL_COPIES


def held_out_count(rows: int) -> int:
    """The number of rows to hold out of a table that is not cross-validated."""
    return min(rows // FOLDS, _MOST_HELD_OUT)


def latest_split(name: str, times: Array) -> Array:
    """A mask of about the latest fifth of the rows.

    Rows with the same time stay together, and rows with no time are trained on.
    """
    moments = as_numbers(times)
    distinct = np.unique(moments[~np.isnan(moments)])
    if len(distinct) < 2:
        raise ValueError(f"The time column {name!r} needs at least two different values.")
    return moments > min(np.nanquantile(moments, 1 - 1 / FOLDS, method="lower"), distinct[-2])


def repeating_identifier(encoding: Encoding, sample: Table, rows: int) -> str | None:
    """Finds a category with many levels of a few rows each, like customers seen monthly."""
    for column in sorted(
        encoding.categories, key=lambda c: (not sounds_like_identifier(c.name), -len(c.levels))
    ):
        levels = column.level_count
        fewest = 0 if sounds_like_identifier(column.name) else rows / _MOST_REPEATS
        if max(_FEWEST_GROUPS, fewest) <= levels <= rows / 1.5:
            owners = group_numbers(sample.columns[column.name])
            if np.bincount(owners).max() <= sample.rows / FOLDS:
                return column.name
    return None


def giveaways(encoding: Encoding, table: Table, y: Array, is_class: bool) -> list[str]:
    """The columns that alone give the target away, and may therefore be leaks.

    With the rows sorted by such a column, each row has nearly the same target as the next.
    """
    sample = np.random.default_rng(0).permutation(table.rows)[:_GIVEAWAY_ROWS]
    targets = group_numbers(y[sample]) if is_class else rankdata(y[sample])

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
            numbers = group_numbers(table.columns[column.name][sample])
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
