"""Any table that users hold in memory, as a `Table`. Each cell keeps its type, or stays text."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from narwhals import dependencies
from scipy import sparse

from axonal.data.table import Table, as_numbers, as_objects, has_long_integers
from axonal.engine.buffers import Array

_FEW_STRINGS = 500
# Arrow has no such types.
_ONLY_IN_POLARS = re.compile("Int128|Object")


def as_table(source: Any, wanted: Collection[str] | None = None) -> Table:
    """From a data frame, a matrix, a dict of columns, one row as a dict, or a list of such rows.

    Named columns that are not `wanted` are left out.
    """
    if isinstance(source, Table):
        table = source
    elif sparse.issparse(source):
        table = _from_matrix(source.toarray(order="F"))
    elif isinstance(source, Mapping):
        table = _from_mapping(source, wanted)
    elif isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        table = _from_mapping({name: [row.get(name) for row in source] for name in names}, wanted)
    elif dependencies.is_pandas_like_dataframe(source):
        table = _from_pandas(source, wanted)
    elif dependencies.is_dask_dataframe(source):
        raise TypeError("This needs a table in memory, not a Dask DataFrame: call compute() first.")
    elif dependencies.is_polars_lazyframe(source):
        raise TypeError("This needs a table in memory, not a LazyFrame: call collect() first.")
    elif dependencies.is_polars_dataframe(source):
        table = _from_mapping(source.to_dict(), wanted, len(source))
    elif hasattr(source, "__arrow_c_stream__") and not dependencies.is_into_series(source):
        table = _from_arrow_table(pa.table(source), wanted)
    else:
        table = _from_matrix(source)
    if not table.rows:
        raise ValueError("Found a table with 0 sample(s): a minimum of 1 is required.")
    return table


def as_column(values: Any) -> Array:
    """From a list, an array, or a column of pandas, Polars or Arrow."""
    if isinstance(getattr(values, "dtype", None), np.dtype):
        column = _unmasked(values)
    elif (pd := dependencies.get_pandas()) and isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_extension_array(values)
    elif dependencies.is_pandas_like_series(values) or dependencies.is_pandas_like_index(values):
        return _from_extension_array(values.array)
    elif dependencies.is_polars_series(values) and _ONLY_IN_POLARS.search(str(values.dtype)):
        return np.fromiter(values.to_list(), object, len(values))
    elif dependencies.is_polars_series(values):
        # The Arrow stream of older releases mislabels categoricals and times.
        return as_column((values.cast(str) if _is_categorical(values) else values).to_arrow())
    elif isinstance(values, pa.Array) or hasattr(values, "__arrow_c_stream__"):
        return from_arrow(pa.chunked_array([values] if isinstance(values, pa.Array) else values))
    else:
        column = np.array(values, object)
    if column.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if column.dtype.kind == "m":
        return as_numbers(column)
    return column.astype(object) if column.dtype.kind in "UST" else column


def _is_categorical(column: Any) -> bool:
    kind = getattr(column, "dtype", getattr(column, "type", None))
    return str(kind).startswith(("category", "Categorical", "Enum", "dictionary"))


def _zone(column: Any) -> str | None:
    kind = getattr(column, "dtype", getattr(column, "type", None))
    if getattr(kind, "tz", None) and not isinstance(kind, pa.DataType):
        kind = pa.array(column[:1]).type  # Arrow knows the name of each of pandas' kinds of zone.
    kind = getattr(kind, "pyarrow_dtype", kind)
    return getattr(kind, "tz", None) or getattr(kind, "time_zone", None)


def _unmasked(values: Any) -> Array:
    """`asarray` alone would bring back whatever lies under a mask."""
    array = np.asarray(values)
    if isinstance(values, np.ma.MaskedArray) and not array.dtype.names and values.mask.any():
        return np.where(values.mask, np.array(None), as_objects(array))
    return array


def _from_extension_array(values: Any) -> Array:
    levels = getattr(values, "categories", None)
    if levels is not None and len(values) < _FEW_STRINGS and levels.inferred_type == "string":
        return values.to_numpy(object, na_value=None)
    try:
        column = pa.chunked_array([[]]) if not len(values) else pa.array(values)
    except (pa.ArrowException, TypeError):
        return np.asarray(values, object)  # Sparse columns, and categories of mixed types.
    if isinstance(getattr(column.type, "value_type", column.type), pa.BaseExtensionType):
        return np.asarray(values, object)  # Periods and intervals.
    return from_arrow(pa.chunked_array([column]) if isinstance(column, pa.Array) else column)


def from_arrow(column: pa.ChunkedArray) -> Array:
    """A null becomes NaN, NaT or None. No whole number loses a digit."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return _decoded(column.unify_dictionaries())
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        if len(column) < _FEW_STRINGS:
            return column.to_numpy()
        return _decoded(column.dictionary_encode())  # Python then makes each string only once.
    if types.is_time(kind):
        column = column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    elif types.is_decimal(kind):  # Through text, since Arrow's own cast rounds twice.
        text = column.cast(pa.string())
        if kind.scale:
            return text.cast(pa.float64()).to_numpy()
        return np.array([cell and int(cell) for cell in text.to_pylist()], object)
    elif types.is_integer(kind) and column.null_count:
        if has_long_integers(column.drop_null().to_numpy()):
            return np.array(column.to_pylist(), object)
    elif types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return np.fromiter(column.to_pylist(), object, len(column))
    return as_column(column.to_numpy())


def _decoded(column: pa.ChunkedArray) -> Array:
    """Arrow's own `to_numpy` would give a null some real level."""
    if not len(column):
        return np.empty(0, object)
    levels = column.chunks[-1].dictionary
    if pa.types.is_string_view(levels.type) or levels.type in (pa.string(), pa.large_string()):
        cells = np.append(levels.to_numpy(zero_copy_only=False), np.array([None]))
    else:
        cells = from_arrow(pa.chunked_array([levels, pa.nulls(1, levels.type)]))
    codes = pa.chunked_array([chunk.indices for chunk in column.chunks]).cast(pa.int64())
    return cells[codes.fill_null(len(levels)).to_numpy()]


def _from_mapping(
    source: Mapping[Any, Any], wanted: Collection[str] | None, rows: int = 1
) -> Table:
    columns, marked, zones = {}, set(), {}
    for label, values in source.items():
        name = str(label)
        if wanted is not None and name not in wanted:
            continue
        if values is None or isinstance(values, str | float | int):
            columns[name] = np.array([values], object)
            continue
        columns[name] = np.atleast_1d(as_column(values))
        if wanted is None and _is_categorical(values):
            marked.add(name)
        if columns[name].dtype.kind == "M" and (zone := _zone(values)):
            zones[name] = zone
    shapes = {column.shape for column in columns.values()}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        raise ValueError(
            f"All columns must be lists of one length, not of shapes {sorted(shapes)}."
        )
    return Table(columns, shapes.pop()[0] if shapes else rows, True, frozenset(marked), zones=zones)


def _check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise ValueError(f"These column names appear more than once: {repeated}.")


def _from_pandas(frame: Any, wanted: Collection[str] | None) -> Table:
    names = list(map(str, frame.columns.tolist()))
    _check_distinct(names)
    # Making a Series of each column would take half the time of a small prediction.
    array_at = getattr(type(frame), "_get_column_array", lambda frame, n: frame.iloc[:, n])
    columns = {
        name: array_at(frame, n) for n, name in enumerate(names) if wanted is None or name in wanted
    }
    return _from_mapping(columns, wanted, len(frame))


def stored_index(schema: pa.Schema) -> list[str]:
    """The columns in which pandas has stored a frame's row labels, if these have no name."""
    labels = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in labels if str(name).startswith("__index_level_")]


def _from_arrow_table(table: pa.Table, wanted: Collection[str] | None) -> Table:
    _check_distinct(table.column_names)
    hidden = stored_index(table.schema)
    columns = {name: table[name] for name in table.column_names if name not in hidden}
    return _from_mapping(columns, wanted, len(table))


def _from_matrix(source: Any) -> Table:
    matrix = _unmasked(source)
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
    columns = {f"x{n}": column for n, column in enumerate(as_column(matrix).T)}
    return Table(columns, len(matrix), named=False, is_precise=matrix.dtype == np.float64)
