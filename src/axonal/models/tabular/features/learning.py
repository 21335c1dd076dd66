"""Learns how a table becomes the members' inputs.

Text and the statistics of levels are fitted to the targets. The members must therefore train on
values from fits that did not see the row, or they would trust those features too much.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import (
    Category,
    Column,
    Ignored,
    NumberLevels,
    Quantity,
    Text,
)
from axonal.data.columns.survey import Survey
from axonal.data.rows import Rows
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.tabular.features.combinations import learn_combinations
from axonal.models.tabular.features.evidence import Evidence, standardized
from axonal.models.tabular.features.level_statistics import (
    FEWEST_LEVELS,
    FittedStatistics,
    are_codes,
    learn_statistics,
)
from axonal.models.tabular.features.out_of_fold import TrainingEncoding, row_keys
from axonal.models.tabular.features.photos import learn_photos
from axonal.models.tabular.features.text import learn_text
from axonal.training.threads import map_in_threads

_MOST_ROWS = 500_000
# A category is sparse with more levels than this, and fewer rows for each than that.
_MANY_LEVELS, _ROWS_PER_VECTOR = 256, 30
# More number columns than this are measurements, such as pixels.
_CODE_COLUMNS, _CODE_ROWS = 100, 30_000


class FeatureSettings(NamedTuple):
    """All of an estimator's that the inputs depend on."""

    is_class: bool
    seed: int
    text: Sequence[object] | None = None
    """The estimator's `text_features`."""
    monotone: Collection[str] = ()
    """Columns that may reach the members only as their own value and gap."""
    photos: Mapping[str, str] | None = None
    """For each column of photos, the pretrained weights."""
    threads: int = 1


def learn_inputs(settings: FeatureSettings, rows: Rows) -> tuple[Encoding, Array]:
    """The encoding, and the matrix on which the members train."""
    encoding, seen, unseen = _learn(settings, Encoding.learn(rows.table), rows, rows.table.rows)
    encoding.require_columns(rows.table.rows)
    training = TrainingEncoding.of(encoding, seen, unseen, by_cells=False)
    in_threads = partial(map_in_threads, threads=settings.threads)
    return encoding, training.encode(rows.table, np.float32, for_each=in_threads)


def learn_streamed(settings: FeatureSettings, survey: Survey) -> Encoding:
    """The encoding of a table that is too large to hold. A model keeps it `for_prediction`."""
    encoding, seen, unseen = _learn(settings, survey.encoding(), survey.sample, survey.rows)
    encoding.require_columns(survey.rows)
    keys = row_keys(encoding, survey.sample.table, seen) if unseen else seen
    return TrainingEncoding.of(encoding, keys, unseen, by_cells=True)


def _learn(
    settings: FeatureSettings, plain: Encoding, rows: Rows, whole: int
) -> tuple[Encoding, Array, list[Array]]:
    """Also gives the rows that it learnt from, and their out-of-fold features."""
    random, table = np.random.RandomState(settings.seed), rows.table
    counted = np.arange(table.rows) if rows.weights is None else np.flatnonzero(rows.weights)
    seen = random.permutation(counted)[:_MOST_ROWS]
    evidence = Evidence.of(rows, seen, settings.is_class, random)
    photos = settings.photos or {}
    if absent := [name for name in photos if name not in table.columns]:
        raise ValueError(f"image_features has {absent[0]!r}, which is no name of a column.")
    if evidence is None:
        return (
            replace(
                plain, columns=[_without_text(c, "too few rows for text") for c in plain.columns]
            ),
            seen,
            [],
        )
    sample, columns, unseen = _Sample(table, seen, evidence, whole), [], []
    for column in plain.columns:
        has_text = not isinstance(column, Ignored) and column.field.has_text
        is_declared = not isinstance(column, Ignored) and column.field.is_declared
        if column.name in photos:
            cells, source = sample.cells(column), photos[column.name]
            layer, outputs = learn_photos(column.name, cells, evidence, source)
            column = Text(column.name, layer)
            unseen.append(outputs)
        elif not (has_text and (is_declared or settings.text is None)):
            column = _without_text(column)
        elif fitted := learn_text(
            sample.cells(column), evidence, is_declared, isinstance(column, Category)
        ):
            own = column if isinstance(column, Category) else Text(column.name)
            column = replace(own, text=fitted.layer)
            unseen.append(fitted.outputs)
        elif isinstance(column, Text):
            column = Ignored(column.name, "text that is no better than guessing")
        columns.append(column)
    columns, found = _with_statistics(columns, settings, sample)
    numbers = {
        place: column
        for place, column in enumerate(c for c in columns if isinstance(c, Quantity))
        if _is_measure(column) and column.name not in settings.monotone
    }
    combined = learn_combinations(numbers, table, seen, evidence)
    encoding = Encoding(columns, plain.named, [each.statistics for each in found], combined)
    return encoding, seen, unseen + [each.values for each in found]


class _Sample(NamedTuple):
    table: Table
    seen: Array
    """Some of its rows, in random order."""
    evidence: Evidence
    whole: int
    """The rows of the table, of which a stream has only shown some."""

    def cells(self, column: Column, most: int | None = None) -> Array:
        return self.table.columns[column.name][self.seen[:most]]


def _without_text(column: Column, reason: str = "identifier") -> Column:
    return Ignored(column.name, reason) if isinstance(column, Text) else column


def _is_measure(column: Quantity) -> bool:
    """Whether it is a number with several values, and no date or code."""
    has_values = column.scale is not None and not column.scale.is_binary
    return has_values and not column.is_time and not column.field.has_codes


def _with_statistics(
    columns: list[Column], settings: FeatureSettings, sample: _Sample
) -> tuple[list[Column], list[FittedStatistics]]:
    """Whole numbers that behave as codes get levels, and sparse levels may get statistics.

    A category has statistics in place of its vectors, never beside them. That avoids target
    leakage: a member that knew the level could read a row's target from what its fold lacks.
    """
    spared = settings.monotone
    found_codes = _found_codes(columns, spared, sample)
    dense = {name: c for name, c in found_codes.items() if not _is_sparse(c, sample.whole)}
    columns = [_with_levels(c, dense[c.name]) if c.name in dense else c for c in columns]
    coded = {
        c.name: c
        for c in Encoding(columns, True).categories
        if len(c.levels) >= FEWEST_LEVELS and not c.text and c.name not in spared
        # The vectors learn from all rows, and the statistics only from the sample.
        if len(sample.seen) >= sample.whole / 2
    }
    numbers = [name for name in found_codes if name not in dense]
    coded |= {name: found_codes[name] for name in numbers}
    sparse = {name for name, c in coded.items() if _is_sparse(c, sample.whole)}
    if not (numbers or (sparse and len(coded) > 1)):
        return columns, []
    codes = {name: column.codes(sample.cells(column)) for name, column in coded.items()}
    found = learn_statistics(codes, sparse, numbers, sample.evidence, settings.threads)
    names = {name for each in found for name in each.statistics.names}
    used = {name: replace(coded[name], has_vectors=False) for name in names}
    return [_with_levels(c, used[c.name]) if c.name in used else c for c in columns], found


def _found_codes(
    columns: list[Column], spared: Collection[str], sample: _Sample
) -> dict[str, Category]:
    """The levels of each column of numbers whose order tells little about the targets."""
    measures = [c for c in columns if isinstance(c, Quantity) and _is_measure(c)]
    targets = standardized(sample.evidence.take(slice(_CODE_ROWS)).strongest().targets)
    found: dict[str, Category] = {}
    for column in measures if len(measures) <= _CODE_COLUMNS else ():
        is_free = column.name not in spared and not column.field.is_declared
        is_coded = is_free and are_codes(column.numbers(sample.cells(column, _CODE_ROWS)), targets)
        if is_coded and (levels := column.with_codes(sample.cells(column)).category):
            found[column.name] = levels
    return found


def _with_levels(column: Column, levels: Category) -> Column:
    if isinstance(column, Quantity) and isinstance(levels, NumberLevels):
        return replace(column, field=levels.field, category=levels)
    return levels


def _is_sparse(column: Category, rows: int) -> bool:
    """Whether its levels have too few rows to learn a vector each, which takes more than a mean."""
    levels = len(column.levels)
    return levels > max(_MANY_LEVELS, rows / _ROWS_PER_VECTOR)
