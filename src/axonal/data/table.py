"""A table as named NumPy columns: of numbers, of times, or of objects such as text."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from axonal.data.schema.field import Field
from axonal.engine.buffers import Array

MOST_COLUMNS = 20_000
# From here on, float64 cannot tell one whole number from the next.
LONG_INTEGER = 2**53

Kind: TypeAlias = Literal["number", "time", "text"]

_NUMBER_TYPES = (Real, Decimal, np.bool_, datetime.timedelta, np.timedelta64, datetime.time)
_TIME_TYPES = (datetime.date, np.datetime64)


class Table(NamedTuple):
    """Columns of one length."""

    columns: dict[str, Array]
    rows: int
    named: bool = True
    """False for a plain matrix, whose columns are called "x0", "x1" and so on."""
    categorical: frozenset[str] = frozenset()
    """The columns that the source itself marks as categories."""
    fields: Mapping[str, Field] | None = None
    """How the cells were turned into values, or None if that is still to do."""
    is_precise: bool = False
    """Whether it came as a float64 matrix."""
    zones: Mapping[str, str] = {}
    """The time zones of those columns that have one. Their cells hold UTC until they are read."""

    def take(self, mask: Array) -> "Table":
        rows = np.flatnonzero(mask)
        columns = {name: values[rows] for name, values in self.columns.items()}
        return self._replace(columns=columns, rows=len(rows))

    @staticmethod
    def join(tables: Sequence["Table"]) -> "Table":
        columns = {n: joined([table.columns[n] for table in tables]) for n in tables[0].columns}
        return tables[0]._replace(columns=columns, rows=sum(table.rows for table in tables))


def sample_of(tables: Iterable[Table], most: int) -> Table:
    """At most so many of their rows, drawn evenly, without holding many more at any time."""
    random, kept, keys = np.random.default_rng(0), list[Table](), np.empty(0)
    for table in tables:
        kept.append(table)
        keys = np.r_[keys, random.random(table.rows)]
        if len(keys) > most:
            is_kept = keys < np.partition(keys, most)[most]
            kept, keys = [Table.join(kept).take(is_kept)], keys[is_kept]
    return Table.join(kept)


def joined(parts: Sequence[Array]) -> Array:
    """One column from its parts, of which some may hold objects where others have none."""
    kinds = {part.dtype.kind for part in parts}
    if "O" in kinds or (len(kinds) > 1 and any(map(has_long_integers, parts))):
        parts = list(map(as_objects, parts))
    return np.concatenate(parts)


def as_objects(values: Array) -> Array:
    """Converts to Python's own values. NumPy alone would turn nanoseconds into plain integers."""
    return (values.astype("datetime64[us]") if values.dtype.kind == "M" else values).astype(object)


def has_long_integers(values: Array) -> bool:
    """Whether float64 would lose digits of some whole number."""
    if values.dtype == object:
        return any(isinstance(v, int | np.integer) and abs(int(v)) >= LONG_INTEGER for v in values)
    return values.dtype.kind in "iu" and bool(
        len(values) and max(int(values.max()), -int(values.min())) >= LONG_INTEGER
    )


def check_width(columns: int) -> None:
    """Refuses a table past the limit, before any work is spent on it."""
    if columns > MOST_COLUMNS:
        raise ValueError(f"The table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")


def is_missing(value: object) -> bool:
    """None, NaN, NaT, blank text, or pandas' NA, which refuses to be compared."""
    if isinstance(value, str):
        return not value.strip()
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True


def missing_cells(values: Array) -> Array:
    if values.dtype.kind not in "OU":
        return values != values
    cells = values.tolist()
    if not any(map(is_missing, set(cells))):
        return np.zeros(len(cells), bool)
    return np.fromiter(map(is_missing, cells), bool, len(cells))


def kind_of_cell(value: object) -> Kind:
    """A duration or a time of day is a number of seconds."""
    if isinstance(value, _TIME_TYPES):
        return "time"
    return "number" if isinstance(value, _NUMBER_TYPES) else "text"


def as_numbers(values: Array) -> Array:
    """Cells that have a type, as float64 with NaN for a gap. Times are seconds since 1970 UTC."""
    if values.dtype.kind in "mM":
        return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    if values.dtype.kind != "O":
        return values.astype(np.float64, copy=False)
    if {float, type(None)}.issuperset(map(type, values)):
        return values.astype(np.float64)
    return np.fromiter(map(as_number, values.tolist()), np.float64, len(values))


def as_number(value: object) -> float:
    """One cell of `as_numbers`."""
    if isinstance(value, float | int):
        return value
    if is_missing(value):
        return np.nan
    match value:
        case datetime.date() | np.datetime64():
            return float(as_numbers(np.asarray(as_time(value))))
        case datetime.time():
            whole = 3600 * value.hour + 60 * value.minute + value.second
            return (whole * 10**6 + value.microsecond) / 1e6
        case datetime.timedelta() | np.timedelta64():
            # pandas keeps nanoseconds, which `total_seconds` drops.
            return float(np.timedelta64(getattr(value, "asm8", value)) / np.timedelta64(1, "s"))
    return float(value)  # type: ignore[arg-type]


def as_time(value: datetime.date | np.datetime64) -> np.datetime64:
    """A date as datetime64 in microseconds, and in UTC if it has a time zone."""
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(value, "us")  # type: ignore[call-overload]
