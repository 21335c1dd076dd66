"""Encodes one row from a dict without making a table of it, which would take most of the time."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import Column, Quantity
from axonal.data.containers import as_table
from axonal.data.options import ReadOptions
from axonal.data.schema.reading import Word, missing_numbers
from axonal.data.schema.schema import Schema
from axonal.engine.buffers import Array
from axonal.models.tabular.prediction import ranges

_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32})
# Times are not among these: two that are equal may show different clocks.
_REMEMBERED = _NUMBERS | {str, type(None), datetime.date}
_MOST_REMEMBERED = 4096

_Read: TypeAlias = tuple[list[tuple[int, float]], list[str]] | None
"""Places among a row's sources with their values, and then warnings."""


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
        sources, messages = self._zeros.copy(), []
        for name, as_is, read, remembered in self._columns:
            cell = row.get(name, ())
            kind = type(cell)
            if as_is and kind in _NUMBERS:
                place, low, high, special, code_place, codes, other_code = as_is
                if low <= cell <= high and cell not in special:
                    sources[place] = cell
                    if not codes:
                        continue
                    sources[code_place] = code = codes.get(float(cell), other_code)
                    if code >= 0:
                        continue
            found = (
                remembered(cell if cell == cell else None) if kind in _REMEMBERED else read(cell)
            )
            if found is None:
                return None
            for place, value in found[0]:
                sources[place] = value
            messages += found[1]
        for message in messages:
            ranges.warn(message)
        return np.array(sources, np.float64, ndmin=2)


def _column(column: Column, schema: Schema, places: Sequence[int]) -> tuple[Any, ...]:
    """In plain tuples, which Python unpacks faster than named ones.

    `as_is` is for the numbers that need no reading: those in its range that are not `special`.
    """
    read = partial(_read_cell, Encoding([column], True), schema, places)
    field, as_is = schema.fields[column.name], None
    if isinstance(column, Quantity) and not (column.is_time or field.unit == "%"):
        low, high = np.nan_to_num(ranges.usual_range(column)).tolist()
        special = set(missing_numbers(field.missing, field.decimal).tolist()).union(field.far)
        levels, codes = column.category, None
        if levels and field.has_codes:
            codes = {number: code for code, number in enumerate(levels.numbers.tolist(), 1)}
        as_is = (
            places[0],
            low,
            high,
            special,
            places[-1],
            codes,
            -1 if levels and levels.lists_all else 0,
        )
    return column.name, as_is, read, lru_cache(_MOST_REMEMBERED, typed=True)(read)


def _read_cell(encoding: Encoding, schema: Schema, places: Sequence[int], cell: object) -> _Read:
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
    return list(zip(places, sources, strict=True)), list(ranges.messages(encoding, table))


_readers: WeakKeyDictionary[Encoding, _RowReader] = WeakKeyDictionary()


def encoded_row(
    encoding: Encoding, row: Mapping[Any, Any], missing: object, options: Callable[[], ReadOptions]
) -> Array | None:
    """A float32 matrix of one row. `missing` is the parameter that the `options` have.

    It is None if the dict is not one row, or if a cell is one that training's notation lacks.
    """
    reader = _readers.get(encoding)
    if reader is None or reader.missing is not missing:
        if encoding.photos or not (encoding.named and encoding.needed):
            return None
        reader = _readers[encoding] = _RowReader(encoding, missing, options())
    sources = reader(row)
    return None if sources is None else encoding.encoder(sources).astype(np.float32)
