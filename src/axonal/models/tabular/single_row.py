"""Encodes one row from a dict without making a table of it, which would take most of the time."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import Column, Quantity
from axonal.data.containers import as_table
from axonal.data.options import ReadOptions
from axonal.data.schema.reading import Word, missing_numbers
from axonal.data.schema.schema import Schema
from axonal.engine.buffers import Array
from axonal.models.tabular import ranges

_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32})
# Times are not among these: two that are equal may show different clocks.
_REMEMBERED = _NUMBERS | {str, type(None), datetime.date}
_MOST_REMEMBERED = 4096

Sources: TypeAlias = list[tuple[int, float]]
"""Places among a row's sources, and their values."""


class _Column(NamedTuple):
    name: str
    place: int
    low: float
    high: float
    special: frozenset[float]
    """Any other number from `low` to `high` is the source at `place` as it stands."""
    read: Callable[[object], Sources | None]
    remembered: Callable[[object], Sources | None]


class _RowReader:
    def __init__(self, encoding: Encoding, missing: object, options: ReadOptions) -> None:
        self.missing, self._zeros = missing, [0.0] * encoding.source_width
        schema = encoding.schema.with_missing(options.missing)
        places: dict[str, list[int]] = {name: [] for name in encoding.needed}
        for place, name in enumerate(encoding.source_names):
            places[name].append(place)
        self._columns = [
            _column(column, Schema({name: schema.fields[name]}), places[name])
            for name, column in encoding.needed.items()
        ]

    def __call__(self, row: Mapping[Any, Any]) -> Array | None:
        sources = self._zeros.copy()
        for name, place, low, high, special, read, remembered in self._columns:
            cell = row.get(name, ())
            kind = type(cell)
            if kind in _NUMBERS and low <= cell <= high and cell not in special:
                sources[place] = cell
                continue
            found = (
                remembered(cell if cell == cell else None) if kind in _REMEMBERED else read(cell)
            )
            if found is None:
                return None
            for own, value in found:
                sources[own] = value
        return np.array([sources], np.float64)


def _column(column: Column, schema: Schema, places: Sequence[int]) -> _Column:
    read = partial(_read_cell, Encoding([column], True), schema, places)
    field, low, high, special = schema.fields[column.name], np.inf, -np.inf, list[float]()
    if isinstance(column, Quantity) and not (
        column.is_time or field.has_codes or field.unit == "%"
    ):
        low, high = np.nan_to_num(ranges.usual_range(column)).tolist()
        special = [*field.far, *missing_numbers(field.missing, field.decimal).tolist()]
    remembered = lru_cache(_MOST_REMEMBERED, typed=True)(read)
    return _Column(column.name, places[0], low, high, frozenset(special), read, remembered)


def _read_cell(
    encoding: Encoding, schema: Schema, places: Sequence[int], cell: object
) -> Sources | None:
    """Reads it as a table of one cell, with an encoding and a schema of its column alone."""
    if not isinstance(cell, str | float | int | datetime.date | np.generic | None):
        return None
    (column,) = encoding.columns
    try:
        table = schema.apply(as_table({column.name: cell}))
        sources = encoding.sources(table, slice(0, 1))[0].tolist()
    except ValueError:
        return None
    value = table.columns[column.name][0]
    levels = column.category if isinstance(column, Quantity) else None
    if isinstance(value, Word) and not (levels and levels.code_of(value)):
        return None
    if any(ranges.messages(encoding, table)):
        return None
    return list(zip(places, sources, strict=True))


_readers: WeakKeyDictionary[Encoding, _RowReader] = WeakKeyDictionary()


def encoded_row(
    encoding: Encoding, row: Mapping[Any, Any], missing: object, options: Callable[[], ReadOptions]
) -> Array | None:
    """A float32 matrix of one row. `missing` is the parameter that the `options` have.

    It is None if the dict is not one row, or if there may be an error to raise or a warning.
    """
    reader = _readers.get(encoding)
    if reader is None or reader.missing is not missing:
        if encoding.photos or not (encoding.named and encoding.needed):
            return None
        reader = _readers[encoding] = _RowReader(encoding, missing, options())
    sources = reader(row)
    return None if sources is None else encoding.encoder(sources).astype(np.float32)
