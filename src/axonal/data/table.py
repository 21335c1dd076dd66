"""Any table that users hold, as named NumPy columns of three kinds: numbers, times and objects."""

import datetime
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from axonal.engine.buffers import Array

MOST_COLUMNS = 20_000
# Up to this many rows, one conversion of a whole pandas frame beats one for each column.
_FEW_ROWS = 16


class Table(NamedTuple):
    columns: dict[str, Array]
    rows: int
    named: bool
    """False for a plain matrix, whose columns are called "x0", "x1" and so on."""
    categorical: frozenset[str] = frozenset()
    """The columns that the source itself marks as categories."""

    def take(self, mask: Array) -> "Table":
        rows = np.flatnonzero(mask)
        columns = {name: values[rows] for name, values in self.columns.items()}
        return self._replace(columns=columns, rows=len(rows))

    @staticmethod
    def join(tables: Sequence["Table"]) -> "Table":
        columns = {n: joined([table.columns[n] for table in tables]) for n in tables[0].columns}
        return tables[0]._replace(columns=columns, rows=sum(table.rows for table in tables))


def joined(parts: Sequence[Array]) -> Array:
    """One column from its parts, of which some may hold objects where others have none."""
    if any(part.dtype == object for part in parts):
        # NumPy would make nanoseconds plain integers.
        parts = [p.astype(f"{p.dtype.kind}8[us]") if p.dtype.kind in "mM" else p for p in parts]
    return np.concatenate(parts)


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"The table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")


def as_table(source: Any, wanted: Collection[str] | None = None) -> Table:
    """From a data frame, a matrix, a dict of columns, one row as a dict, or a list of such rows.

    Named columns that are not `wanted` are left out.
    """
    if sparse.issparse(source):
        raise TypeError("Sparse input is not supported here: use MLPClassifier or MLPRegressor.")
    if isinstance(source, Table):
        table = source
    elif isinstance(source, Mapping):
        table = _from_mapping(source, wanted)
    elif isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        table = _from_mapping({name: [row.get(name) for row in source] for name in names}, wanted)
    elif nw.dependencies.is_into_dataframe(source):
        table = _from_frame(source, wanted)
    elif nw.dependencies.is_dask_dataframe(source):
        raise TypeError("This needs a table in memory, not a Dask DataFrame: call compute() first.")
    else:
        table = _from_matrix(source)
    if not table.rows:
        raise ValueError("Found a table with 0 sample(s): a minimum of 1 is required.")
    return table


def _from_mapping(source: Mapping[Any, Any], wanted: Collection[str] | None) -> Table:
    columns = {}
    for name, values in source.items():
        if wanted is None or str(name) in wanted:
            column = np.asarray(values) if hasattr(values, "dtype") else np.array(values, object)
            columns[str(name)] = column if column.ndim else column[None]
    shapes = {column.shape for column in columns.values()}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        raise ValueError(
            f"All columns must be lists of one length, not of shapes {sorted(shapes)}."
        )
    return Table(columns, shapes.pop()[0] if shapes else 1, named=True)


def _from_frame(source: Any, wanted: Collection[str] | None) -> Table:
    if nw.dependencies.is_pandas_dataframe(source):
        names = list(map(str, source.columns.tolist()))
        if len(set(names)) < len(names):
            repeated = sorted({name for name in names if names.count(name) > 1})
            raise ValueError(f"These column names appear more than once: {repeated}.")
        if wanted is not None and len(source) <= _FEW_ROWS:
            return Table(
                dict(zip(names, source.to_numpy(object).T, strict=True)), len(source), True
            )
    frame = nw.from_native(source, eager_only=True)
    series = {
        str(name): frame.get_column(name)
        for name in frame.columns
        if wanted is None or str(name) in wanted
    }
    marked = (
        () if wanted else (n for n, s in series.items() if s.dtype in (nw.Categorical, nw.Enum))
    )
    return Table(
        {n: _from_series(s) for n, s in series.items()}, len(frame), True, frozenset(marked)
    )


def _from_series(series: Any) -> Array:
    dtype = series.dtype
    if dtype == nw.Datetime and dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif dtype.is_integer() and series.null_count():
        return np.array(series.to_list(), object)  # As floats, long codes would lose digits.
    return np.asarray(series.to_numpy())


def _from_matrix(source: Any) -> Table:
    matrix = np.asarray(source)
    if matrix.dtype.kind == "U" and not isinstance(source, np.ndarray):
        matrix = np.array(source, object)  # NumPy would turn the numbers among text into text.
    if matrix.dtype.names:
        return _from_mapping({name: matrix[name] for name in matrix.dtype.names}, None)
    if matrix.ndim != 2:
        raise ValueError(
            f"Expected a table or a 2D array, got {matrix.ndim}D instead. Reshape your data: "
            "array.reshape(-1, 1) for a single feature, array.reshape(1, -1) for a single sample."
        )
    if not matrix.shape[1]:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is "
            "required."
        )
    return Table({f"x{n}": column for n, column in enumerate(matrix.T)}, len(matrix), named=False)


def is_missing(value: Any) -> bool:
    """None, NaN, NaT, blank text, or pandas' NA, which refuses to be compared."""
    if isinstance(value, str):
        return not value.strip()
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True


_KINDS_OF_OBJECT: dict[str, Any] = {
    "number": (Real, Decimal, np.bool_, datetime.timedelta, datetime.time),
    "time": (datetime.date, np.datetime64),
}


def kind_of(name: str, values: Array) -> str:
    """ "number", "time" or "text"."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {name!r}.")
    if values.dtype.kind != "O":
        return (
            "number"
            if values.dtype.kind in "biufm"
            else "time"
            if values.dtype.kind == "M"
            else "text"
        )
    examples = dict(zip(map(type, values), values, strict=True)).values()
    present = [value for value in examples if isinstance(value, str) or not is_missing(value)]
    if any(isinstance(value, Mapping | list | tuple | set | np.ndarray) for value in present):
        raise TypeError(
            f"Column {name!r} holds collections: each argument must be a string or a number."
        )
    for kind, types in _KINDS_OF_OBJECT.items():
        if all(isinstance(value, types) for value in present):
            return kind
    return "text"


def as_numbers(name: str, values: Array, is_time: bool = False, first_row: int = 0) -> Array:
    """float64, with NaN for what is missing. Times, ISO text too, are seconds since 1970 UTC."""
    kind = values.dtype.kind
    if kind in "mM":
        return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    if kind in "biuf" or not is_time:
        try:
            return values.astype(np.float64, copy=False)
        except (TypeError, ValueError):
            pass  # Some value needs more than `float`.
    rows = enumerate(values.tolist(), first_row)
    return np.array([_as_number(name, row, value, is_time) for row, value in rows])


def _as_number(name: str, row: int, value: Any, is_time: bool = False) -> float:
    if is_missing(value):
        return np.nan
    try:
        match value:
            case str() if is_time:
                return _as_number(name, row, datetime.datetime.fromisoformat(value.strip()))
            case datetime.datetime():
                return (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)).timestamp()
            case datetime.date():
                return (value - datetime.date(1970, 1, 1)).total_seconds()
            case datetime.time():
                return (
                    3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
                )
            case datetime.timedelta():
                return value.total_seconds()
            case np.datetime64() | np.timedelta64():
                return float(as_numbers(name, np.asarray(value)))
        return float(value)
    except (TypeError, ValueError):
        expected = "times" if is_time else "numbers"
        raise ValueError(
            f"Column {name!r} held {expected} in training, but row {row} has {value!r}."
        ) from None
