"""Why a model predicts what it does, found by putting other values in place of whole columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from sklearn.base import is_classifier

from axonal.data.columns.specification import Category, Column, Quantity
from axonal.data.levels import as_texts, mapped
from axonal.data.table import Table, as_numbers, as_objects, missing_cells
from axonal.engine.buffers import Array
from axonal.models.tabular.inputs import TableLike
from axonal.models.tabular.prediction import ranges
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.reasons.gradients import COALITIONS, GradientShapley
from axonal.models.tabular.reasons.shapley import ShapleyFormula, shapley_formula, values_of_sum
from axonal.models.tabular.targets import Target
from axonal.models.tabular.targets.quantities import QuantityTarget
from axonal.nn import ops

BLOCK_CELLS = 1 << 20
"""The most cells that are made up for one call of the model."""
# In float32, a probability's distance from 1 means nothing below this.
_SMALLEST_PROBABILITY = 1e-7
# KernelSHAP's time grows with the square of the players, and past this it is no more accurate.
_MOST_PLAYERS = 64
# Mixtures swing widely if their range passes the row's gain by this share of the possible range.
_WIDE_SWING = 0.25


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each column's contribution to each row's prediction, as Shapley values.

    With several classes or targets, `values` and `base_values` have a last axis for them.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        The contributions. Those of a row add up to its prediction less its base value.
    base_values : ndarray of shape (rows,)
        The prediction for `baseline`, once for each row.
    data : ndarray of shape (rows, columns)
        The cells: numbers, or else text. A column that the model leaves out has NaN.
    feature_names : list of str
        The columns of training.
    output_names : list of str or None
        The classes or targets of the last axis.
    baseline : dict
        The typical row with which each row is compared.
    """

    values: Array
    base_values: Array
    data: Array
    feature_names: list[str]
    output_names: list[str] | None
    baseline: dict[str, object]

    def for_shap(self) -> dict[str, Any]:
        """The arguments of `shap.Explanation`.

        Returns
        -------
        dict
            Every attribute but `baseline`.
        """
        return {name: value for name, value in vars(self).items() if name != "baseline"}


def explain(model: Any, X: TableLike) -> Explanation | list[Explanation]:
    """A classifier with several targets gets a list, as from `predict_proba`."""
    table = read_rows(model, X)
    if parts := getattr(model, "estimators_", None):
        return [explain_table(part, table) for part in parts]
    return explain_table(model, table)


def read_rows(model: Any, X: TableLike, warns: bool = True) -> Table:
    """Reads the columns that the model uses: quantities as float64, and all others as objects."""
    tables = list(model._reader().tables(X.compute() if is_dask_dataframe(X) else X))
    table, needed = Table.join(tables), model.encoding_.needed
    if warns and not isinstance(X, Table):
        ranges.warn_of(model.encoding_, table)
    return table._replace(columns={n: _values(c, table.columns[n]) for n, c in needed.items()})


def _values(column: Column, cells: Array) -> Array:
    """Numbers as float64, unless words stand among them."""
    is_plain = isinstance(column, Quantity) and cells.dtype != object
    return as_numbers(cells) if is_plain else as_objects(cells)


def explained_outputs(model: Any, table: Table) -> Array:
    """A column for each quantity, for the log odds of each class, or for the positive of two."""
    if not is_classifier(model):
        return model.predict(table).reshape(table.rows, -1)
    return _log_odds(model.predict_proba(table), model.positive_index)


def _log_odds(probabilities: Array, positive: int) -> Array:
    others = probabilities.sum(axis=1, keepdims=True) - probabilities
    odds = np.maximum(probabilities, _SMALLEST_PROBABILITY) / others.clip(_SMALLEST_PROBABILITY)
    return np.log(odds[:, [positive]] if odds.shape[1] == 2 else odds)


def typical_cell(column: Column) -> Array:
    """A column's typical cell, as an array of one: its median, its commonest level, or no text."""
    if isinstance(column, Quantity):
        return np.array([column.scale.center if column.scale else np.nan])
    return np.array([column.levels[0] if isinstance(column, Category) else None], object)


def shown_cells(column: Column, cells: Array) -> Array:
    """Numbers as they are, and all else as text, in which a gap is empty."""
    if isinstance(column, Quantity):
        if not column.is_time:
            return mapped(_plain, cells) if cells.dtype == object else cells
        cells = (as_numbers(cells) * 1e6).astype("datetime64[us]")
    return np.array([text or "" for text in as_texts(cells)], object)


def _plain(cell: object) -> object:
    return cell if isinstance(cell, float | int) else str(cell)


def explain_table(model: Any, table: Table) -> Explanation:
    """Explains a table from `read_rows`, for a model with one ensemble."""
    needed, names = model.encoding_.needed, list(model.columns_)
    typical = {name: typical_cell(column) for name, column in needed.items()}
    base = explained_outputs(model, table._replace(columns=typical, rows=1))[0]
    # A cell that is the typical one contributes nothing, so only the others are players.
    plays = np.column_stack([_differs(c, table.columns[n], typical[n]) for n, c in needed.items()])
    values, counts = np.zeros((table.rows, len(names), len(base))), plays.sum(axis=1)
    places = np.array([place for place, name in enumerate(names) if name in needed])
    # Gradients take a pass for each output, so they save nothing if there are very many of those.
    is_wide = counts > max(_MOST_PLAYERS, COALITIONS * len(base) // 4)
    if is_wide.any():
        wide = _from_gradients(model, table.take(is_wide), typical, plays[is_wide], base)
        values[np.flatnonzero(is_wide)[:, None], places] = wide
    for players in np.unique(counts[(counts > 0) & ~is_wide]).tolist():
        formula, rows = shapley_formula(players), np.flatnonzero(counts == players)
        length = max(1, BLOCK_CELLS // (len(formula.coalitions) * max(len(needed), len(base))))
        for block in np.split(rows, range(length, len(rows), length)):
            columns = np.nonzero(plays[block])[1].reshape(len(block), players)
            outputs = _coalition_outputs(model, table, typical, block, columns, formula)
            values[block[:, None], places[columns]] = formula.weights @ (outputs - base)
    shown = {name: shown_cells(column, table.columns[name]) for name, column in needed.items()}
    data = np.column_stack([shown.get(name, np.full(table.rows, np.nan)) for name in names])
    baseline = {
        n: shown_cells(needed[n], typical[n]).item() if n in needed else None for n in names
    }
    bases = np.tile(base, (table.rows, 1))
    if len(base) == 1:
        return Explanation(values[..., 0], bases[:, 0], data, names, None, baseline)
    labels = getattr(model, "classes_", model.origin_.targets or range(len(base)))
    return Explanation(values, bases, data, names, list(map(str, labels)), baseline)


_explainers: WeakKeyDictionary[FittedEnsemble, dict[int | None, GradientShapley]]
_explainers = WeakKeyDictionary()


def _explainer(model: Any, positive: int | None) -> GradientShapley:
    """With None for the `positive` class, it explains the network's raw outputs."""
    (ensemble,) = model.ensembles_
    if positive not in (known := _explainers.setdefault(ensemble, {})):
        head = partial(_explained_head, ensemble.target, positive)
        known[positive] = GradientShapley(model.encoding_, ensemble.network, head)
    return known[positive]


def _from_gradients(
    model: Any, table: Table, typical: dict[str, Array], plays: Array, base: Array
) -> Array:
    target, encoding = model.ensembles_[0].target, model.encoding_
    positive, gains = getattr(model, "positive_index", 0), explained_outputs(model, table) - base
    (usual,) = encoding.sources(table._replace(columns=typical, rows=1), slice(0, 1))
    sources = encoding.sources(table, slice(0, table.rows))
    values, swings = _explainer(model, positive).values(sources, usual, plays, gains, model.n_jobs)
    # Where large weights cancel, as on a spectrum, mixtures swing from one bound of the outputs to
    # the other, and have no gradient there. The raw outputs have no bounds, and are nearly a sum.
    is_quantity = isinstance(target, QuantityTarget)
    widths = target.highs - target.lows if is_quantity else -2 * np.log(_SMALLEST_PROBABILITY)
    if len(rows := np.flatnonzero((swings - np.abs(gains) > _WIDE_SWING * widths).any(axis=1))):
        raw = _explainer(model, None)
        start, ends = raw.outputs(usual[None])[0], raw.outputs(sources[rows])
        terms, _ = raw.values(sources[rows], usual, plays[rows], ends - start, model.n_jobs)
        for row, own in zip(rows, terms, strict=True):
            found = values_of_sum(partial(_from_raw, target, positive), start, own)
            sizes = np.abs(found) + 1e-30 * plays[row, :, None]  # They share float32's rounding.
            values[row] = found + sizes / sizes.sum(axis=0) * (gains[row] - found.sum(axis=0))
    return values


def _from_raw(target: Target, positive: int, raw: Array) -> Array:
    """`explained_outputs` from the network's raw outputs."""
    if isinstance(target, QuantityTarget):
        return target.from_raw(raw)
    if raw.shape[1] == 1:
        most = -np.log(_SMALLEST_PROBABILITY)
        return np.clip(raw * ((2 * positive - 1) / target.temperature), -most, most)
    return _log_odds(target.probabilities(raw / target.temperature), positive)


def _explained_head(target: Target, positive: int | None, raw: ops.Tensor) -> ops.Tensor:
    """`explained_outputs` as ops, less a constant."""
    if positive is None:
        return raw
    head = target.head(raw)
    if isinstance(target, QuantityTarget):
        return head * ops.constant(head, target.spreads)
    others, least = head @ ops.constant(head, 1 - np.eye(head.width)), _SMALLEST_PROBABILITY
    slopes = [lambda p, y: np.where(p > least, 1 / p, 0)]
    yes, no = (
        ops.elementwise(lambda p: np.log(np.maximum(p, least)), slopes, p) for p in (head, others)
    )
    return ops.columns(yes - no, positive, positive + 1) if head.width == 2 else yes - no


def _differs(column: Column, cells: Array, typical: Array) -> Array:
    if isinstance(column, Category):
        return column.codes(cells) != column.codes(typical)
    return ~missing_cells(cells) if missing_cells(typical)[0] else cells != typical


def _coalition_outputs(
    model: Any,
    table: Table,
    typical: Mapping[str, Array],
    rows: Array,
    players: Array,
    formula: ShapleyFormula,
) -> Array:
    """The outputs for each of (rows, coalitions), with typical cells outside the coalition."""
    is_own = np.zeros((len(typical), len(rows), len(formula.coalitions)), bool)
    is_own[players, np.arange(len(rows))[:, None]] = formula.coalitions.T
    columns = {
        name: np.where(mask, table.columns[name][rows, None], cell).ravel()
        for (name, cell), mask in zip(typical.items(), is_own, strict=True)
    }
    mixed = table._replace(columns=columns, rows=is_own[0].size)
    return explained_outputs(model, mixed).reshape(*is_own.shape[1:], -1)
