"""Writes batches of columns as CSV or Parquet."""

import csv
import re
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from axonal.engine.buffers import Array

_FORMULA = re.compile(r"\s*[=@]|\s*[+-](?![\d.,]*([eE][+-]?\d+)?%?\s*$)|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With no character that a terminal would act on."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def write_csv(batches: Iterable[Mapping[str, Array]], file: IO[str], separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    on_terminal = file.isatty()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = f"'{value}" if _FORMULA.match(value) else value
        return printable(text) if on_terminal else text

    def cells(column: Array) -> Iterable[Any]:
        values = column.tolist()
        if column.dtype.kind == "f":
            return map(("{:.7g}" if column.itemsize == 4 else "{:.12g}").format, values)
        return map({value: cell(value) for value in set(values)}.__getitem__, values)

    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for index, batch in enumerate(batches):
        if not index:
            writer.writerow(map(cell, batch))
        writer.writerows(zip(*map(cells, batch.values()), strict=True))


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
