"""Rows with targets, and the roles that some of their columns have."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from axonal.data.datasets.dataset import Dataset
from axonal.data.preparing import Opened, no_targets
from axonal.data.rows import Rows
from axonal.data.splitting.keys import most_kept, random_keys
from axonal.data.table import Table, as_numbers
from axonal.engine.buffers import Array
from axonal.models.images.estimators import ImageModel
from axonal.models.tabular.targets.offsets import as_rates


class Roles(NamedTuple):
    """The columns that are not plain inputs."""

    group: str | None = None
    time: str | None = None
    dropped: Sequence[str] = ()
    weight: str | None = None
    exposure: str | None = None
    image: str | None = None
    offset: str | None = None
    censored: str | None = None

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that are not inputs, each with its entry for the list of columns."""
        named = {self.group: "group", self.weight: "weight", self.exposure: "exposure"}
        named |= {self.offset: "offset", self.censored: "censoring"}
        entries = {name: f"left out: the {role}" for name, role in named.items() if name}
        return dict.fromkeys(self.dropped, "left out: dropped") | entries

    @property
    def amounts(self) -> list[str]:
        """The names of the weight and exposure columns, as far as they were given."""
        return [name for name in (self.weight, self.exposure) if name is not None]

    def weighed(self, rows: Rows) -> Rows:
        """The rows as they are scored: as rates of any exposure, with all targets and a weight."""
        rows = rows.labelled() if len(rows.targets) > 1 else rows
        if not self.amounts:
            return rows
        weights = _amounts(rows.table, self.weight, "--weight")
        spans = _amounts(rows.table, self.exposure, "--exposure")
        if self.exposure is not None:
            rows = rows._replace(targets=as_rates(rows, spans, spans).targets)
        return rows.with_metadata({"weights": weights * spans}).take(weights * spans > 0)

    def no_rows(self, targets: Sequence[str]) -> ValueError:
        """The error for a table in which no row is left."""
        if not self.amounts:
            return no_targets(targets)
        amounts = " and ".join(map(repr, self.amounts))
        return ValueError(f"No row has both a target and more than 0 in {amounts}.")


def _amounts(table: Table, name: str | None, option: str) -> Array:
    amounts = np.ones(table.rows) if name is None else as_numbers(table.columns[name])
    if not (is_valid := np.isfinite(amounts) & (amounts >= 0)).all():
        found = amounts[~is_valid][0]
        raise ValueError(
            f"{option} needs a number that is not negative in each row, and {name!r} has "
            f"{'a gap' if np.isnan(found) else f'{found:g}'}."
        )
    return amounts


class LabelledTable(NamedTuple):
    """The rows to learn from, wherever they are."""

    opened: Opened
    roles: Roles
    sample: Rows
    """As they are scored: all rows if they are in this process, and else some at random."""
    rows: int
    incomplete_rows: int = 0
    """Further rows, which lack some of several targets."""

    @property
    def inputs(self) -> list[str]:
        """The columns that are learnt from."""
        left_out = self.roles.left_out
        return [name for name in self.sample.table.columns if name not in left_out]

    def fit(self, model: Any, dataset: Dataset[Any] | None = None) -> Any:
        """Trains a model of tables or of images on all rows, or on the part in `dataset`.

        A model of tables that is fitted already trains further.
        """
        dataset, roles = dataset or self.opened.dataset, self.roles
        if isinstance(model, ImageModel):
            return model.fit(dataset.map(partial(_with_columns, [roles.image])).whole())
        named = {"sample_weight": roles.weight, "groups": roles.group, "exposure": roles.exposure}
        named |= {"offset": roles.offset, "censored": roles.censored}
        is_new = not model.__sklearn_is_fitted__()
        named["time"] = roles.time if is_new and roles.time in self.inputs else None
        given = {role: name for role, name in named.items() if name is not None}
        dataset = dataset.map(partial(_with_columns, [*self.inputs, *given.values()]))
        fit = model.fit if is_new else model.partial_fit
        return fit(self.opened._replace(dataset=dataset), None, **given)


def twin(estimator: Any) -> Any:
    """One to train in the estimator's place, which starts from what that has learnt."""
    return copy(estimator) if estimator.__sklearn_is_fitted__() else clone(estimator)


def _with_columns(names: Sequence[Any], rows: Rows) -> Rows:
    columns = {name: rows.table.columns[name] for name in names}
    kept = {role: v for role, v in rows.metadata.items() if role in ("weights", "groups")}
    return rows.with_columns(columns)._replace(metadata=kept)


def sample_share(dataset: Dataset[Any], most: int) -> float:
    """The share of the rows to fetch, for about `most`. Those in this process cost nothing."""
    if isinstance(dataset.content, Rows):
        return 1.0
    return most_kept(most, dataset.columns) / sum(dataset.lengths)


def sampled(share: float, rows: Rows, number: int = 0) -> Rows:
    """About that share of the rows of the partition with that number, at random."""
    return rows if share >= 1 else rows.take(random_keys(0, rows, number) < share)
