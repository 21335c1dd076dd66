"""What each column does over all rows: how much it matters, and in which direction."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import Category, Column, Quantity, Text
from axonal.data.columns.text import TextLayer
from axonal.data.copies import with_each_replaced, with_each_value
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.tabular.features.photos import MadeUpScores

_MOST_DRAWN, _FEWEST_DRAWN = 512, 32
# Each column costs a prediction of all columns, so wide tables get fewer rows.
_DRAWN_CELLS = 20_000_000
_USUAL_GAPS = 0.1
_TEXT_WORDS, _WORD_LETTERS = 12, 5
_EFFECT_ROWS, _EFFECT_POINTS, _EFFECT_LEVELS = 200, 40, 12


def predictions(model: Any, table: Table) -> Array:
    """A column for each quantity, or for the probability of each class of each target."""
    if not is_classifier(model):
        return model.predict(table).reshape(table.rows, -1)
    found = model.predict_proba(table)
    return np.hstack(found) if isinstance(found, list) else found


def feature_importances(model: Any) -> Array:
    """Each column's share in how far predictions move when it alone is drawn again.

    The rows are made up from the encoding, so that a fit pays nothing and keeps none of its own.
    """
    needed, random = model.encoding_.needed, np.random.default_rng(0)
    rows = min(_MOST_DRAWN, max(_FEWEST_DRAWN, _DRAWN_CELLS // len(needed) ** 2))
    table = drawn_rows(model.encoding_, rows, random)
    model, columns = _with_telling_texts(model, table), table.columns
    before = predictions(model, table)
    # Targets may have any units, whereas probabilities compare as they are.
    scales = 1 if is_classifier(model) else np.where(before.std(axis=0) > 0, before.std(axis=0), 1)
    moves: list[float] = []
    for count, copies in with_each_replaced(table, {n: np.roll(c, 1) for n, c in columns.items()}):
        after = predictions(model, copies).reshape(count, rows, -1)
        moves += np.abs((after - before) / scales).mean(axis=(1, 2)).tolist()
    by_name = dict(zip(needed, moves, strict=True))
    return np.array([by_name.get(name, 0.0) for name in model.columns_]) / (sum(moves) or 1)


def _with_telling_texts(model: Any, table: Table) -> Any:
    """A copy of the model in which the made-up texts get scores that vary as real ones do."""

    def rescaled(column: Column) -> Column:
        if not isinstance(column, Text) or (layer := column.text) is None:
            return column
        if not isinstance(layer, TextLayer):
            return replace(column, text=MadeUpScores(layer.steps))
        outputs = layer.outputs(table.columns[column.name])
        spread = np.sqrt(outputs.var(axis=1).mean()) or 1
        offsets = (layer.offsets - outputs.mean(axis=1)) / spread
        return replace(column, text=replace(layer, steps=layer.steps / spread, offsets=offsets))

    encoding = replace(model.encoding_, columns=list(map(rescaled, model.encoding_.columns)))
    return copy(model).adopt(encoding, model.ensembles_)


def drawn_rows(encoding: Encoding, count: int, random: np.random.Generator) -> Table:
    """Made-up rows whose columns are independent, each about as it was in training."""
    columns = {n: random.permutation(_drawn(c, count, random)) for n, c in encoding.needed.items()}
    return Table(columns, count, fields={})


def _drawn(column: Column, count: int, random: np.random.Generator) -> Array:
    """Made-up cells with about the distribution that the column had in training."""
    places = (np.arange(count) + 0.5) / count
    if isinstance(column, Quantity):
        scale, gaps = column.scale, column.gap_share or _USUAL_GAPS * column.has_gaps
        # A file of version 1 has no quantiles or shares, only knots and the order of the levels.
        values = np.array([column.low]) if scale is None else scale.knots
        values = values if scale is None or scale.quantiles is None else scale.quantiles
        present = ((places - gaps) / (1 - gaps) * len(values)).astype(int).clip(0)
        return np.where(places < gaps, np.nan, values[present])
    if isinstance(column, Category):
        shares = (
            1 / np.arange(1, len(column.levels) + 1) if column.shares is None else column.shares
        )
        reached = np.cumsum(shares)
        return np.array(column.levels, object)[np.searchsorted(reached, places * reached[-1])]
    letters = random.integers(
        ord("a"), ord("z") + 1, (count, _TEXT_WORDS, _WORD_LETTERS), np.uint32
    )
    return np.array([" ".join(row) for row in letters.view(f"U{_WORD_LETTERS}")[..., 0]], object)


class Effect(NamedTuple):
    """The mean prediction if every row had one value in a column: its partial dependence."""

    values: Array
    """Numbers, times or levels."""
    means: Array
    """A row for each value, and a column for each of `predictions`."""


def effect(model: Any, table: Table, name: str) -> Effect:
    """The effect over most of a quantity's range, or of a category's commonest levels.

    `table` comes from `read_rows`.
    """
    column, cells = model.encoding_.needed.get(name), table.columns.get(name, np.empty(0))
    if isinstance(column, Category):
        values = np.array(column.levels[:_EFFECT_LEVELS], object)
    elif isinstance(column, Quantity) and not np.isnan(cells := column.numbers(cells)).all():
        shares = np.linspace(0.01, 0.99, _EFFECT_POINTS)
        values = np.unique(np.nanquantile(cells, shares, method="nearest"))
        if len(values) == 1:
            values = np.unique([np.nanmin(cells), np.nanmax(cells)])
    else:
        raise ValueError(f"{name!r} is no number, time or category that the model uses and X has.")
    sample = table.take(np.random.default_rng(0).permutation(table.rows) < _EFFECT_ROWS)
    copies = with_each_value(sample, name, values)
    means = predictions(model, copies).reshape(len(values), sample.rows, -1).mean(axis=1)
    is_time = isinstance(column, Quantity) and column.is_time
    return Effect((values * 1e6).astype("datetime64[us]") if is_time else values, means)
