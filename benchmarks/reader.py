"""Reads each table of a folder as a frame and as CSV, and lists whatever the model would not see.

    python -m benchmarks.reader FOLDER [--readings]

The folder holds Parquet files. A line names a row that was dropped, a column that was left out, or
cells that differ and are encoded alike. A level that stands in only one row is never kept, so those
are not listed. With `--readings` it also lists each note on how cells were reinterpreted.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import Column, Ignored, Quantity, Text
from axonal.data.opening import open_dataset
from axonal.data.options import ReadOptions
from axonal.data.table import Table
from axonal.training.distributed.workers import LocalWorkers


def merged_cells(cells: pd.Series, column: Column, table: Table) -> list[list[Any]]:
    """The groups of different cells that get the same row in the encoded matrix."""
    matrix = Encoding([column], True).encode(table, np.float64)
    places = np.unique(matrix, axis=0, return_inverse=True)[1].ravel().tolist()
    written = cells.astype(object).where(cells.notna(), None).tolist()
    counts, groups = Counter(written), defaultdict(set)
    has_number = np.zeros(len(written), bool)
    if isinstance(column, Quantity):
        has_number = ~np.isnan(column.numbers(table.columns[column.name]))
    for cell, place, is_number in zip(written, places, has_number, strict=True):
        if is_number or counts[cell] > 1:
            groups[place].add(cell)
    return [sorted(group, key=str) for group in groups.values() if len(group) > 1]


def findings(frame: pd.DataFrame, source: Any, readings: bool) -> Iterator[tuple[str, str]]:
    """Yields the kind of each finding, and its text."""
    y = [] if isinstance(source, Path) else np.zeros(len(frame))
    try:
        with open_dataset(source, y, ReadOptions(), LocalWorkers(1)) as opened:
            table = opened.dataset.whole().table
        encoding = Encoding.learn(table)
    except ValueError as error:
        yield "refused", str(error)
        return
    frame = frame.dropna(how="all") if isinstance(source, Path) else frame
    for note in [*opened.notes, *encoding.notes()] if readings else ():
        yield "read", note
    if table.rows != len(frame):
        yield "rows dropped", f"{table.rows} of {len(frame)} are left. {' '.join(opened.notes)}"
        return
    for name, column in zip(frame.columns, encoding.columns, strict=True):
        cells = frame[name]
        if column.name.strip() != name.strip():
            yield "renamed", f"{name!r} is {column.name!r}"
        if readings and isinstance(column, Quantity) and cells.dtype.kind not in "biuf":
            yield "read", f"{name!r} as {column.describe()}: {cells.dropna().tolist()[:2]}"
        if isinstance(column, Ignored):
            if cells.nunique(dropna=False) > 1:
                yield "left out", f"{name!r}, {column.reason}: {cells.dropna().tolist()[:3]}"
        elif not isinstance(column, Text) and (groups := merged_cells(cells, column, table)):
            yield "merged", f"{name!r}, {len(groups)} groups: {groups[:2]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--readings", action="store_true")
    arguments, totals = parser.parse_args(), Counter[str]()
    files = sorted(arguments.folder.glob("*.parquet"))
    with TemporaryDirectory() as scratch:
        for file in files:
            frame, text = pd.read_parquet(file), Path(scratch, "table.csv")
            frame.to_csv(text, index=False)
            forms = defaultdict(list)
            for form, source in {"frame": frame, "CSV": text}.items():
                for finding in findings(frame, source, arguments.readings):
                    forms[finding].append(form)
            for (kind, finding), where in forms.items():
                only = "" if where[1:] else f" (only as {where[0]})"
                print(f"{kind}: {file.stem}{only}: {finding[:200]}", flush=True)
                totals[kind] += 1
    print(f"{len(files)} tables:", ", ".join(f"{n} {kind}" for kind, n in totals.items()))


if __name__ == "__main__":
    main()
