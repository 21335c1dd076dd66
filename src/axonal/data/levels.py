"""When two cells are the same level of a category."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa

from axonal.data.options import folded
from axonal.data.table import as_number, as_objects, as_time, is_missing
from axonal.engine.buffers import Array

_WHOLE_NUMBER = re.compile(r"(-?)0*([1-9]\d*|0)(?:\.0*)?")
_TRUTH_VALUES = {"true": "1", "false": "0"}
_MANY_CELLS = 500


def items(values: Array) -> list[object]:
    """The cells as a list, with None for NaN. In a set, each NaN would count as a new value."""
    if values.dtype.kind == "f":
        return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
    return (as_objects(values) if values.dtype.kind == "M" else values).tolist()


def without_copies(values: Array) -> tuple[Array, Array | slice]:
    """Fewer cells, and the index that makes all of them again. Equal cells may remain.

    Objects are compared by address, which is many times faster than by value. The readers make
    each string of a column only once.
    """
    if len(values) < _MANY_CELLS or values.itemsize != 8:
        return values, slice(None)
    found = pa.array(np.frombuffer(values.tobytes(), np.int64)).dictionary_encode()
    places, rows = found.indices.to_numpy().astype(np.intp), np.empty(len(found.dictionary), int)
    rows[places] = np.arange(len(values))
    return values[rows], places


def level_of(value: object) -> str:
    """One spelling for each level: 1, 1.0, 01 and True agree, as do `folded` texts."""
    if is_missing(value):
        return ""
    text = folded(value if isinstance(value, str) else as_text(value))
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1] + whole[2]
    return _TRUTH_VALUES.get(text, text)


def as_text(value: object) -> str:
    """A cell as one would type it, whichever library's type it has. A duration is in seconds."""
    match value:
        case datetime.date() | np.datetime64():
            return str(as_time(value).item()).removesuffix(" 00:00:00")
        case datetime.timedelta() | np.timedelta64() | datetime.time():
            return as_text(as_number(value))
        case bool() | np.bool_():
            return str(value).lower()
        case float() | np.floating():
            return repr(float(value)).removesuffix(".0")
    return str(value)


def spelt(value: object) -> str:
    """A cell as it was written, less stray spaces. A gap is empty."""
    text = value if isinstance(value, str) else "" if is_missing(value) else as_text(value)
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).strip()


def listed(cells: Collection[object]) -> str:
    """The first few, for a message."""
    shown = [repr(cell[:30]) if isinstance(cell, str) else spelt(cell) for cell in cells]
    return ", ".join([*shown[:5], "..."] if shown[5:] else shown)


def mapped(function: Callable[[object], object], cells: Array) -> Array:
    """Applies a function once to each distinct cell."""
    cells, places = without_copies(cells)
    values = items(cells)
    found = {cell: function(cell) for cell in set(values)}
    return np.fromiter(map(found.__getitem__, values), object, len(values))[places]


def with_names(cells: Array, names: Collection[object], other: Callable[[object], object]) -> Array:
    """Replaces each cell by the name that it spells, or else by what `other` makes of it."""
    known = {key(name): name for key in (level_of, spelt) for name in names}
    return mapped(lambda c: known.get(spelt(c), known.get(level_of(c), other(c))), cells)


def without_levels(cells: Array, levels: Collection[str]) -> Array:
    """With a gap for each cell that is one of these levels."""
    if not (levels and any(level_of(cell) in levels for cell in set(items(cells)))):
        return cells
    return mapped(lambda cell: None if level_of(cell) in levels else cell, cells)


def as_texts(cells: Array) -> Array:
    """Each cell `as_text`, or None for a gap."""
    return mapped(lambda cell: None if is_missing(cell) else as_text(cell), cells)
