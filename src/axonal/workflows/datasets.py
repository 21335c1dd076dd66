"""The labelled rows that `train` works on, and how some are held out for its score."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.survey import Survey, sample_mask
from axonal.data.dataset import Dataset
from axonal.data.preparing import no_targets
from axonal.data.rows import Rows
from axonal.data.splitting.keys import Lowest, most_kept
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array
from axonal.models.tabular.exposure import per_exposure
from axonal.training.distributed.workers import Workers
from axonal.workflows import splits
from axonal.workflows.splits import Keys, Split
from axonal.workflows.targets import Counts, class_names, count_values, merge_counts


class Roles(NamedTuple):
    """The columns to which the options give a special role. `moment` is the time column."""

    group: str | None = None
    moment: str | None = None
    dropped: Sequence[str] = ()
    weight: str | None = None
    exposure: str | None = None
    text: list[str] | None = None
    """The estimator's `text_features`."""
    directions: dict[str, int] | None = None
    """Its `monotonic_cst`."""
    image: str | None = None

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that are not inputs, each with its entry for the list of columns."""
        named = {self.group: "group", self.weight: "weight", self.exposure: "exposure"}
        entries = {name: f"left out: the {role}" for name, role in named.items() if name}
        return dict.fromkeys(self.dropped, "left out: dropped") | entries

    @property
    def amounts(self) -> list[str]:
        """The names of the weight and exposure columns, as far as they were given."""
        return [name for name in (self.weight, self.exposure) if name is not None]

    def weighed(self, rows: Rows) -> Rows:
        """Sets the rows' weights, divides the targets by any exposure, and drops weights of 0."""
        if self.weight is not None:
            rows = rows._replace(weights=_amounts(rows, self.weight, "--weight"))
        if self.exposure is not None:
            rows = per_exposure(rows, _amounts(rows, self.exposure, "--exposure"))
        return rows if rows.weights is None else rows.take(rows.weights > 0)

    def no_rows(self, targets: Sequence[str]) -> ValueError:
        """The error for a table in which no row is left to train on."""
        if not self.amounts:
            return no_targets(targets)
        amounts = " and ".join(map(repr, self.amounts))
        return ValueError(f"No row has both a target and more than 0 in {amounts}.")

    def for_fit(self, groups: str | None, rows: Rows) -> Rows:
        """Keeps only the input columns, and makes the column named `groups` the rows' groups."""
        table, left_out = rows.table, self.left_out
        inputs = {name: cells for name, cells in table.columns.items() if name not in left_out}
        owners = None if groups is None else table.columns[groups]
        return rows._replace(table=table._replace(columns=inputs), groups=owners)


def _amounts(rows: Rows, name: str, option: str) -> Array:
    amounts = as_numbers(rows.table.columns[name])
    if not (is_valid := np.isfinite(amounts) & (amounts >= 0)).all():
        found = amounts[~is_valid][0]
        raise ValueError(
            f"{option} needs a number that is not negative in each row, and {name!r} has "
            f"{'a gap' if np.isnan(found) else f'{found:g}'}."
        )
    return amounts


class Sides(NamedTuple):
    """One split of the table into rows to train on and rows to score on."""

    dataset: Dataset[Workers]
    """The rows to train on."""
    seen: Rows
    """Those rows in this process, or a sample of them."""
    unseen: Rows


class TrainingTable:
    """The labelled rows, wherever they are.

    Of a table that is streamed or on a cluster, only a sample and the rows to score on are fetched
    into this process.
    """

    def __init__(self, dataset: Dataset[Workers], roles: Roles, targets: Sequence[str]) -> None:
        dataset = dataset.map(roles.weighed)
        self._dataset, self.roles = dataset, roles
        if isinstance(rows := dataset.content, Rows) and rows.table.rows:
            self.sample, self.rows, self.counts = rows, rows.table.rows, count_values(rows)
            self.encoding = Encoding.learn(roles.for_fit(None, rows).table)
            return
        look = partial(_look, sum(dataset.lengths), dataset.columns)
        if (found := dataset.ask(look, _merge_looks)) is None:
            raise roles.no_rows(targets)
        survey, self.counts = found
        self.sample, self.rows = survey.sample, survey.rows
        inputs = {name: v for name, v in survey.tallies.items() if name not in roles.left_out}
        self.encoding = survey._replace(tallies=inputs).encoding()

    def name_classes(self, names: Mapping[str, list[Any]]) -> None:
        """Gives each class one name in all rows."""
        self._dataset = self._dataset.map(partial(_with_classes, names))
        content = self._dataset.content
        self.sample = content if isinstance(content, Rows) else _with_classes(names, self.sample)

    def whole(self) -> Dataset[Workers]:
        """All rows, ready for a fit."""
        return self._dataset.map(partial(self.roles.for_fit, self.roles.group))

    def sides(self, split: Split, seed: int, is_class: bool, folds: int) -> Iterator[Sides]:
        """Yields the split for each fold, and skips a fold that leaves one side empty."""
        is_here = isinstance(self._dataset.content, Rows)
        found = self._dealt if is_here else self._keyed
        for dataset, seen, unseen in found(split, seed, is_class, folds):
            if seen.table.rows and unseen.table.rows:
                yield Sides(dataset.map(partial(self.roles.for_fit, split.groups)), seen, unseen)

    def _dealt(self, split: Split, seed: int, is_class: bool, folds: int) -> Iterator[Sides]:
        rows = self.sample
        classes = next(iter(rows.targets.values())) if is_class else None
        dealt = split.folds(rows, seed, classes, folds)
        for fold in range(folds):
            seen = rows.take(dealt != fold)
            yield Sides(Dataset(self._dataset.workers, seen), seen, rows.take(dealt == fold))

    def _keyed(self, split: Split, seed: int, is_class: bool, folds: int) -> Iterator[Sides]:
        dataset, sample = self._dataset, self.sample
        for fold in range(folds):
            keys, most = split.keys(seed), self.rows
            if folds > 1:
                keys = partial(splits.fold_keys, keys, fold)
            else:
                most = most_kept(splits.held_out_count(self.rows), dataset.columns)
            lowest = dataset.ask(partial(_lowest, keys, most), Lowest.merge)
            assert lowest is not None
            unseen, bound = lowest.trimmed().rows, lowest.trimmed().bound
            yield Sides(dataset.without(keys, bound), sample.take(keys(sample, 0) > bound), unseen)


def _with_classes(names: Mapping[str, list[Any]], rows: Rows) -> Rows:
    return rows._replace(targets={n: class_names(y, names[n]) for n, y in rows.targets.items()})


def _look(total: int, columns: int, rows: Rows, number: int) -> tuple[Survey, Counts]:
    return Survey.of(rows, sample_mask(rows.table.rows, number, total, columns)), count_values(rows)


def _merge_looks(looks: Sequence[tuple[Survey, Counts]]) -> tuple[Survey, Counts]:
    surveys, counts = zip(*looks, strict=True)
    return Survey.merge(surveys), merge_counts(counts)


def _lowest(keys: Keys, most: int, rows: Rows, number: int) -> Lowest:
    return Lowest.of(rows, keys(rows, number), most)
