"""A whole table as one matrix: standard scores, then ranks, then the codes of categories."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from axonal.data.columns.derived import Combination, LevelStatistics, combined, looked_up
from axonal.data.columns.encoder import Encoder
from axonal.data.columns.learning import learn_column, reject_infinity, tally_for
from axonal.data.columns.photos import PhotoScores
from axonal.data.columns.specification import (
    CYCLES,
    Category,
    Column,
    Ignored,
    Quantity,
    Scale,
    Text,
    phase,
)
from axonal.data.columns.text import TextLayer
from axonal.data.containers import as_table
from axonal.data.levels import level_of, listed
from axonal.data.options import ReadOptions
from axonal.data.schema.field import NO_NUMBER
from axonal.data.schema.reading import CellError, Word
from axonal.data.schema.schema import FileHints, Schema
from axonal.data.schema.tally import Tally
from axonal.data.table import Table, as_numbers, check_width
from axonal.engine.buffers import Array, require_memory
from axonal.formulas.tracing import Values
from axonal.nn.ops import Tensor, columns, concatenate, constant, elementwise
from axonal.nn.searching import interpolate, select

# Scores are clipped here. The network saturates long before, and the squares still fit float32.
LARGEST_SCORE = 1e12
_BLOCK_VALUES = 1 << 18
# The scale of a feature that enters unchanged, and gets no rank.
_PLAIN = Scale(0.0, 1.0, np.array([0.0, 1.0]), np.array([0.0, 1.0]))


class Feature(NamedTuple):
    """One number that the networks get as input.

    For a quantity, `part` is "value", "gap", or the name of a cycle such as "week". The features of
    all quantities come first. Then come those of "text", and last the derived ones, whose part is
    "statistic" or the name of an operation.
    """

    column: int  # Among the quantities, or -1 for any other part.
    part: str
    scale: Scale
    is_derived: bool = False
    """Whether other features and categories hold all that it says."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """The specification of each column. Without names, they go by position."""

    columns: list[Column]
    named: bool
    statistics: Sequence[LevelStatistics] = ()
    combinations: Sequence[Combination] = ()

    @staticmethod
    def learn(table: Table) -> "Encoding":
        """From a table that has been interpreted."""
        check_width(len(table.columns))
        fields = table.fields
        assert fields is not None
        columns = [
            learn_column(name, fields[name], tally_for(fields[name], values), values)
            for name, values in table.columns.items()
        ]
        return Encoding(columns, table.named)

    def require_columns(self, rows: int) -> "Encoding":
        """Raises if every column is left out, and else gives itself."""
        if not self.needed:
            reasons = "; ".join(f"{c.name!r} is {c.describe()}" for c in self.columns[:5])
            raise ValueError(
                f"No column is left to learn from, in {rows:,} sample{'s' * (rows > 1)}: "
                f"{reasons or 'all are dropped'}."
            )
        return self

    def notes(self) -> list[str]:
        """Sentences on what was found in the columns that are used, for a user to check."""
        return [
            f"Column {column.name!r}: {column.listed(column.field.far)} kept apart from the scale."
            for column in self.quantities
            if column.field.far
        ]

    def left_out(self) -> list[str]:
        """A sentence for each column that is left out, unless the user asked for that."""
        found = (c for c in self.columns if isinstance(c, Ignored) and c.reason != "ignored")
        return [f"Column {column.name!r} is {column.describe()}." for column in found]

    def for_prediction(self) -> "Encoding":
        """What a fitted model keeps: without anything that only its training rows need."""
        kept = [replace(c, outliers=()) if isinstance(c, Quantity) else c for c in self.columns]
        return Encoding(kept, self.named, self.statistics, self.combinations)

    @cached_property
    def schema(self) -> Schema:
        """How the columns that are not left out are read."""
        return Schema({name: column.field for name, column in self.needed.items()})

    @cached_property
    def quantities(self) -> list[Quantity]:
        return [column for column in self.columns if isinstance(column, Quantity)]

    @cached_property
    def all_categories(self) -> list[Category]:
        """All categories and levels of numbers, even where the networks see only statistics."""
        found = (c.category if isinstance(c, Quantity) else c for c in self.columns)
        return [column for column in found if isinstance(column, Category)]

    @cached_property
    def categories(self) -> list[Category]:
        """Those whose codes are in the matrix, from the fewest levels in the fit to the most."""
        found = (column for column in self.all_categories if column.has_vectors)
        return sorted(found, key=lambda column: len(column.levels) - column.added)

    @cached_property
    def texts(self) -> dict[str, TextLayer | PhotoScores]:
        """Of the columns whose words or photos are read, by name."""
        return {c.name: c.text for c in self.columns if isinstance(c, Category | Text) and c.text}

    @cached_property
    def photos(self) -> list[str]:
        """The columns that hold paths to photos."""
        return [name for name, layer in self.texts.items() if not isinstance(layer, TextLayer)]

    @cached_property
    def features(self) -> list[Feature]:
        """All features, in the order of the matrix's columns."""
        units = sum(len(layer.steps) for layer in self.texts.values())
        return [
            *self._own_features,
            *[Feature(-1, "text", _PLAIN)] * units,
            *(Feature(-1, "statistic", s, True) for each in self.statistics for s in each.scales),
            *(Feature(-1, each.operation, each.scale, True) for each in self.combinations),
        ]

    @cached_property
    def _own_features(self) -> list[Feature]:
        features = []
        for index, column in enumerate(self.quantities):
            scales = {
                "value": column.scale,
                **column.cycles,
                "gap": _PLAIN if column.has_gaps else None,
            }
            features += [Feature(index, part, scale) for part, scale in scales.items() if scale]
        return features

    @cached_property
    def ranked(self) -> list[int]:
        """The features that also have a rank. With two values, it would repeat the score."""
        return [n for n, feature in enumerate(self.features) if not feature.scale.is_binary]

    @property
    def width(self) -> int:
        """Version 1 let a table with nothing to learn from have one column of zeros."""
        return max(1, len(self.features) + len(self.ranked) + len(self.categories))

    @cached_property
    def needed(self) -> dict[str, Quantity | Category | Text]:
        """The columns that are not left out, by name."""
        return {c.name: c for c in self.columns if not isinstance(c, Ignored)}

    @cached_property
    def source_names(self) -> list[str]:
        """The column behind each of the `sources`."""
        units = [name for name, layer in self.texts.items() for _ in layer.steps]
        return [each.name for each in self.quantities] + list(self._code_places) + units

    @cached_property
    def input_names(self) -> list[Sequence[str]]:
        """For each column of the matrix, those of the table that it comes from."""
        numbers, own = [each.name for each in self.quantities], self._own_features
        names: list[Sequence[str]] = [
            *([numbers[each.column]] for each in own),
            *([name] for name, layer in self.texts.items() for _ in layer.steps),
            *(each.names for each in self.statistics for _ in each.scales),
            *([numbers[each.left], numbers[each.right]] for each in self.combinations),
        ]
        return [*names, *(names[n] for n in self.ranked), *([c.name] for c in self.categories)]

    @property
    def source_width(self) -> int:
        """How many `sources` a row has."""
        return len(self.source_names)

    @cached_property
    def _code_places(self) -> dict[str, int]:
        return {c.name: n for n, c in enumerate(self.all_categories, len(self.quantities))}

    @cached_property
    def encoder(self) -> Encoder:
        """`forward`, compiled."""
        return Encoder(self.forward, self.source_width, self.width)

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))

    def read(self, source: object, options: ReadOptions, model_name: str = "the model") -> Table:
        """Any container's cells as values."""
        if isinstance(source, Table) and source.fields is not None:
            return source
        table = self._match(source, model_name)
        schema = self.schema.with_missing(options.missing) if options.missing else self.schema
        try:
            return self.read_with(schema, table)
        except CellError:
            tallies = {c.name: Tally.of(table.columns[c.name]) for c in self.quantities}
        try:
            return self.read_with(schema.adapted(tallies, options, FileHints()), table)
        except CellError as error:
            raise error.placed(table.columns) from None

    def read_with(self, schema: Schema, table: Table) -> Table:
        """Applies a schema that was adapted to the table's source. Times become seconds."""
        table = schema.apply(table)
        for column in self.quantities:
            if (values := table.columns[column.name]).dtype == object:
                _warn_of_new_words(column, values)
            else:
                table.columns[column.name] = as_numbers(values)
        return table

    def _match(self, source: object, model_name: str) -> Table:
        """Columns go by name if both sides have names, and otherwise by position."""
        table = as_table(source, self.needed if self.named else None)
        if not (self.named and table.named):
            if len(table.columns) != len(self.columns):
                raise ValueError(
                    f"X has {len(table.columns)} features, but {model_name} is expecting "
                    f"{len(self.columns)} features as input."
                )
            names = dict(zip(table.columns, (c.name for c in self.columns), strict=True))
            columns = {names[name]: cells for name, cells in table.columns.items()}
            return table._replace(
                columns=columns, zones={names[n]: z for n, z in table.zones.items()}
            )
        if not self.needed.keys() <= table.columns.keys():
            self.check_names(as_table(source).columns)
        return table

    def check_names(self, given: Iterable[object]) -> None:
        names = dict.fromkeys(map(str, given))
        if self.named and (missing := [name for name in self.needed if name not in names]):
            others = [name for name in names if name not in self.needed]
            near = [match for name in missing for match in get_close_matches(name, others, 1)]
            hint = f" There is {', '.join(map(repr, near))} instead." if near else ""
            raise ValueError(
                f"The model needs the missing columns {', '.join(map(repr, missing))}.{hint}"
            )

    def blocks(self, table: Table) -> Iterator[slice]:
        """Blocks of rows, so that no float64 copy of the whole table is made."""
        length = max(256, _BLOCK_VALUES // self.width)
        return (
            slice(start, min(start + length, table.rows)) for start in range(0, table.rows, length)
        )

    def encode(
        self,
        table: Table,
        dtype: DTypeLike,
        rows: slice | None = None,
        for_each: Callable[..., Iterable[None]] = map,
    ) -> Array:
        """The matrix for these rows of a table that has been read, by default all.

        `for_each` is like `map`, and may share the blocks among threads.
        """
        if rows is not None and self.needed:
            return self.encoder(self.sources(table, rows)).astype(dtype, copy=False)
        if rows is not None:
            return np.zeros((rows.stop - rows.start, 1), dtype)
        require_memory(table.rows * self.width * np.dtype(dtype).itemsize, "The encoded table")
        matrix = np.empty((table.rows, self.width), dtype)

        def fill(block: slice) -> None:
            matrix[block] = self.encode(table, np.float64, block)

        list(for_each(fill, list(self.blocks(table))))
        return matrix

    def sources(self, table: Table, rows: slice) -> Array:
        """What Python looks up: each quantity's number, each code, and each text's scores."""
        cells = table.columns
        found = np.vstack(
            [
                *(each.numbers(cells[each.name][rows]) for each in self.quantities),
                *(each.codes(cells[each.name][rows]) for each in self.all_categories),
                *self.fitted_values(table, rows),
            ],
            dtype=np.float64,
        )
        if np.isinf(found).any():
            for column, numbers in zip(self.quantities, found, strict=False):
                reject_infinity(column.name, numbers)
        return np.ascontiguousarray(found.T)

    def fitted_values(self, table: Table, rows: slice) -> list[Array]:
        """The sources that were fitted to the targets, with a row for each."""
        return [layer.outputs(table.columns[name][rows]) for name, layer in self.texts.items()]

    def forward(self, x: Tensor) -> Tensor:
        """From `sources` to the matrix. Predictions, the Jacobian and ONNX all come from this."""
        parts = []
        if self.features:
            values, scales = self._feature_values(x), [each.scale for each in self.features]
            centers = constant(x, [scale.center for scale in scales])
            spreads = constant(x, [scale.spread for scale in scales])
            values = elementwise(filled, [lambda x, center, y: x == x, None], values, centers)
            slopes = [lambda x, center, spread, y: 1 / spread, None, None]
            parts.append(elementwise(_score, slopes, values, centers, spreads))
        if self.ranked:
            knots, ranks = zip(
                *((scales[n].knots, scales[n].ranks) for n in self.ranked), strict=True
            )
            parts.append(interpolate(select(values, self.ranked), knots, ranks))
        if self.categories:
            parts.append(select(x, [self._code_places[each.name] for each in self.categories]))
        return concatenate(*parts)

    def _feature_values(self, x: Tensor) -> Tensor:
        parts = []
        if own := self._own_features:
            periods, shifts = np.transpose([CYCLES.get(each.part, (0, 0)) for each in own])
            is_gap = [each.part == "gap" for each in own]
            given = (constant(x, each) for each in (periods, shifts, is_gap))
            slopes = [lambda x, period, shift, is_gap, y: 1 - is_gap, None, None, None]
            parts.append(elementwise(_part, slopes, select(x, [f.column for f in own]), *given))
        if self.texts:
            start = len(self.quantities) + len(self.all_categories)
            parts.append(columns(x, start, len(self.source_names)))
        if self.statistics:
            parts.append(self._statistics(x))
        if self.combinations:
            parts.append(combined(x, self.combinations))
        return concatenate(*parts)

    def _statistics(self, x: Tensor) -> Tensor:
        return looked_up(x, self._code_places, self.statistics)

    def pull_back(self, table: Table, rows: slice, slopes: Array) -> Array:
        """Slopes in the matrix's columns, (rows, outputs, width), as slopes in the table's."""
        result = np.zeros((*slopes.shape[:2], len(self.columns)))
        if places := [n for n, column in enumerate(self.columns) if isinstance(column, Quantity)]:
            sources = self.sources(table, rows)
            for own, given in zip(result.swapaxes(0, 1), slopes.swapaxes(0, 1), strict=True):
                own[:, places] = self.encoder.pull_back(sources, given)[:, : len(places)]
        return result

    def unusual_values(self, table: Table) -> Iterator[tuple[str, str, Array]]:
        """A column's name, a kind of value that training never saw in it, and the rows with it."""
        for quantity in self.quantities:
            numbers = quantity.numbers(table.columns[quantity.name])
            yield (
                quantity.name,
                "out of range",
                (numbers < quantity.low) | (numbers > quantity.high),
            )
            yield quantity.name, "newly missing", np.isnan(numbers) & (not quantity.has_gaps)
        for category in self.all_categories:
            values = table.columns[category.name]
            unseen = category.codes(values, unseen=-1) < 0
            missing = unseen.copy()
            missing[unseen] = [not category.level(cell) for cell in values[unseen]]
            yield category.name, "unseen", unseen & ~missing
            yield category.name, "newly missing", missing


def _part(number: Values, period: Values, shift: Values, is_gap: Values) -> Values:
    own = np.where(period > 0, phase(number, period, shift), number)
    return np.where(is_gap, number != number, own)


def filled(value: Values, other: Values) -> Values:
    """The other where the value is missing."""
    return np.where(value == value, value, other)


def _score(value: Values, center: Values, spread: Values) -> Values:
    return np.clip((value - center) / spread, -LARGEST_SCORE, LARGEST_SCORE)


def _warn_of_new_words(column: Quantity, values: Array) -> None:
    words = {cell for cell in values.tolist() if type(cell) is Word and np.isnan(cell.number)}
    words -= {word for word in words if column.has_gaps and level_of(word.text) in NO_NUMBER}
    if new := sorted(w.text for w in words if not (column.category and column.category.code_of(w))):
        message = f"Column {column.name!r}: {listed(new)} read as missing, and new to the model."
        warnings.warn(message, stacklevel=2)
