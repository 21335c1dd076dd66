"""Writes batches of columns as CSV or Parquet."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from pyarrow import compute

from axonal.data.levels import mapped
from axonal.engine.buffers import Array

_FORMULA = re.compile(r"\s*[=@]|\s*[+-](?![\d.,]*([eE][+-]?\d+)?%?\s*$)|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# The powers of ten that float64 holds exactly.
_POWERS = np.array([float(10**n) for n in range(23)])
_SLICE_ROWS = 1 << 16


def printable(text: str) -> str:
    """With no character that a terminal would act on."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def write_csv(batches: Iterable[Mapping[str, Array]], file: IO[str], separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    on_terminal = file.isatty()

    def cell(value: object) -> str:
        text = "" if value is None else str(value)
        if isinstance(value, str) and _FORMULA.match(text):
            text = f"'{text}"
        # A file's name may have bytes that are no UTF-8.
        text = (printable(text) if on_terminal else text).encode(errors="backslashreplace").decode()
        if separator in text or '"' in text or "\n" in text or "\r" in text:
            return '"' + text.replace('"', '""') + '"'
        return text

    def cells(column: Array) -> pa.Array:
        is_float = column.dtype.kind == "f"
        return _decimals(column) if is_float else pa.array(mapped(cell, column), pa.string())

    for index, batch in enumerate(batches):
        if not index:
            file.write(separator.join(map(cell, batch)) + "\n")
        for start in range(0, len(next(iter(batch.values()))), _SLICE_ROWS):
            columns = (cells(column[start : start + _SLICE_ROWS]) for column in batch.values())
            lines = compute.binary_join_element_wise(*columns, separator)
            # Readers skip an empty line.
            lines = compute.if_else(compute.equal(lines, ""), '""', lines)
            text = compute.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
            file.write(text[0].as_py() + "\n")


def _decimals(column: Array) -> pa.Array:
    """With 7 digits for float32, and else 12. Arrow writes no more than a rounded number needs."""
    digits, values = 7 if column.itemsize == 4 else 12, column.astype(np.float64)
    with np.errstate(all="ignore"):
        places = digits - 1 - np.floor(np.log10(np.abs(values) + (values == 0)))
        is_usual = (places >= 0) & (places < len(_POWERS))
        scales = _POWERS[np.where(is_usual, places, 0).astype(int)]
        rounded = np.rint(values * scales) / scales
    rounded[~is_usual] = [float(f"{value:.{digits}g}") for value in values[~is_usual].tolist()]
    return pa.array(rounded).cast(pa.string())


def write_parquet(batches: Iterable[Mapping[str, Array]], path: Path) -> None:
    """Each batch becomes a row group."""
    from pyarrow import parquet

    def column(values: Array) -> pa.Array:
        if values.dtype.kind not in "OU":
            return pa.array(values)
        return pa.array([v if v is None else str(v) for v in values.tolist()], pa.string())

    tables = (pa.table({name: column(v) for name, v in batch.items()}) for batch in batches)
    first = next(tables)
    with path.open("wb") as file, parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
