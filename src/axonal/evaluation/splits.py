"""Ways to hold rows out. Each works on a whole table, and on one partition at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from axonal.data.levels import spelt
from axonal.data.rows import Rows
from axonal.data.splitting.folds import NEVER, deal_folds
from axonal.data.splitting.keys import hashed_keys
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array
from axonal.models.base.row_values import group_numbers

FOLDS = 5
BLOCKS = 40
"""The jackknife cuts the rows into at most this many blocks."""
# Errors at nearby times are correlated, so the latest rows count as this many independent blocks.
_TIME_BLOCKS = 10
_PERIOD_ROWS = 50


class Split(NamedTuple):
    """What makes a held-out row new: its time, its group, or nothing in particular."""

    how: str = ""
    group: str | None = None
    """The column whose values are held out whole."""
    time: str | None = None
    cuts: Sequence[float] = ()
    """With `time`, each fold is the period after one of these, and is predicted from its past."""
    alike: Sequence[str] = ()
    """Rows that agree in these columns and in their targets stay together."""

    @staticmethod
    def by_time(name: str, times: Array, periods: int, share: float = 1 / FOLDS) -> "Split":
        """Holds out the latest `share` of the rows, in up to so many `periods`.

        Rows with the same time stay together, and rows with no time are never held out.
        """
        try:
            moments = as_numbers(times)
        except ValueError:
            message = f"--time-column needs dates or numbers, and {name!r} has text."
            raise ValueError(message) from None
        moments = moments[~np.isnan(moments)]
        if len(distinct := np.unique(moments)) < 2:
            raise ValueError(f"The time column {name!r} needs at least two different values.")
        first = -np.inf
        if share < 1:
            first = min(np.quantile(moments, 1 - share, method="lower"), distinct[-2])
        latest = moments[moments > first]
        count = min(periods, len(latest) // _PERIOD_ROWS)
        inner = np.quantile(latest, np.arange(1, count) / count, method="lower")
        cuts = np.unique([first, *inner[inner < distinct[-1]]]).tolist()
        return Split(f"the latest by {name!r}", time=name, cuts=cuts)

    def periods(self, rows: Rows) -> Array:
        """Each row's period, or `NEVER` if it lies before the first."""
        moments = as_numbers(rows.table.columns[str(self.time)])
        return np.where(np.isnan(moments), NEVER, np.searchsorted(self.cuts, moments) - 1)

    def keys(self, rows: Rows, seed: int = 0) -> Array | None:
        """A number from 0 to 1, which the rows that must stay together share."""
        if self.group is not None:
            return hashed_keys([rows.table.columns[self.group]], seed)
        if self.alike:
            columns = [rows.table.columns[name] for name in self.alike]
            return hashed_keys([*columns, *rows.targets.values()], seed)
        return None if rows.groups is None else hashed_keys([rows.groups], seed)

    def blocks(self, rows: Rows) -> Array | None:
        """Each held-out row's block for the jackknife. Rows that are not independent share one."""
        if self.time is not None:
            moments = np.nan_to_num(as_numbers(rows.table.columns[self.time]), nan=-np.inf)
            if (periods := (rankdata(moments, "min") - 1) * _TIME_BLOCKS // len(moments)).any():
                return periods
        return None if (keys := self.keys(rows)) is None else group_numbers(keys) % BLOCKS


class Splitter(NamedTuple):
    """Holds rows out for several splits. Each period has a fit, and the others share theirs."""

    splits: Sequence[Split]
    folds: int = FOLDS
    cross_validates: bool = False
    """Whether as many folds are scored as the periods leave fits for, and not only the first."""
    seed: int = 0
    stratified: bool = False
    """Whether the first target holds classes, to spread evenly over the folds."""
    partitioned: bool = False
    """Whether a group's rows may lie in several partitions."""

    @property
    def fits(self) -> int:
        """How many models it takes."""
        if all(split.time for split in self.splits):
            return self._periods
        return self.folds if self.cross_validates else self._periods + 1

    @property
    def _periods(self) -> int:
        return sum(len(split.cuts) for split in self.splits)

    def dealt(self, split: Split, rows: Rows, number: int = 0) -> Array:
        """The fold of each row of the partition with that number, or `NEVER`."""
        if split.time is not None:
            return split.periods(rows)
        keys = split.keys(rows, self.seed)
        if keys is not None and self.partitioned:
            return (keys * self.folds).astype(int)
        owners = np.arange(rows.table.rows) if keys is None else group_numbers(keys)
        strata = None
        if self.stratified:
            classes = group_numbers(next(iter(rows.targets.values())), spelt)
            firsts = classes[np.unique(owners, return_index=True)[1]]
            strata = firsts if np.array_equal(firsts[owners], classes) else None
        random = np.random.RandomState([self.seed, number])
        return deal_folds(owners.max() + 1, self.folds, random, strata)[owners]

    def with_folds(self, rows: Rows, number: int) -> Rows:
        """The rows, each with its fold in every split, which `sides` reads."""
        return rows.with_metadata({s.how: self.dealt(s, rows, number) for s in self.splits})

    def sides(self, fit: int, rows: Rows) -> tuple[Array, list[Array]]:
        """For that one of the `fits`, a mask of the rows to train on, and one for each split."""
        dealt = {split.how: rows.metadata[split.how] for split in self.splits}
        scored = dict.fromkeys(dealt, np.zeros(rows.table.rows, bool))
        if fit < self._periods:
            (how,) = (split.how for split in self.splits if split.time)
            return dealt[how] < fit, list((scored | {how: dealt[how] == fit}).values())
        seen = np.ones(rows.table.rows, bool)
        # Groups come first, so that the rows held out at random are all of groups that are seen.
        for split in sorted(self.splits, key=lambda split: split.group is None):
            if not split.time:
                scored[split.how] = seen & (dealt[split.how] == fit - self._periods)
                seen &= ~scored[split.how]
        return seen, list(scored.values())
