"""Writes batches of columns as CSV or Parquet."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from axonal.data.files.parquet import identifier
from axonal.data.files.sources import connect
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
    with TemporaryDirectory(prefix="axonal-") as scratch, connect(scratch) as database:
        for index, batch in enumerate(batches):
            arrays, selected = {}, []
            for number, (name, column) in enumerate(batch.items()):
                sql, arrays[f"c{number}"] = f"c{number}", column
                if column.dtype.kind in "OU":
                    # DuckDB reads an array of objects only through pandas.
                    arrays[f"c{number}"] = column.astype(str)
                    arrays[f"gap{number}"] = np.array([v is None for v in column.tolist()])
                    sql = f"CASE WHEN NOT gap{number} THEN c{number}::VARCHAR END"
                selected.append(f"{sql} AS {identifier(name)}")
            database.register("batch", arrays)
            start = "INSERT INTO results" if index else "CREATE TABLE results AS"
            database.execute(f"{start} SELECT {', '.join(selected)} FROM batch")
        database.table("results").write_parquet(str(path), use_tmp_file=False)
