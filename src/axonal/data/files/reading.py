"""Reads a table from a file. No row is dropped and no value changed without a word."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import duckdb
import numpy as np

from axonal.data.columns.interpreting import Interpreter
from axonal.data.columns.specification import folded
from axonal.data.columns.spelling import Spelling
from axonal.data.files.parquet import ParquetFiles, literal
from axonal.data.files.sources import connect, give_room_back, load_cells, make_room
from axonal.data.options import ReadOptions
from axonal.data.partitions import Partitions
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.store.atomic import PathLike

_BATCH_CELLS, _FETCHED_CELLS = 1 << 21, 1 << 22
# As in the row groups that DuckDB writes.
_SLICE_ROWS = 122_880

Plan: TypeAlias = Mapping[str, tuple[str, str]]


def read_table(path: PathLike, **options: Any) -> dict[str, Array]:
    """A dict of columns from CSV, TSV, Parquet, JSON Lines or a spreadsheet, gzipped or not.

    The options are `encoding`, `separator`, `header_row`, `skip_footer`, `decimal`, `date_order`
    and `sheet`.
    """
    with open_table(path, ReadOptions(**options)) as file:
        return file.read(dict.fromkeys(file.names)).columns


@contextmanager
def open_table(
    path: PathLike, options: ReadOptions, megabytes: int = 1000
) -> Iterator["TableFile"]:
    """`path` may also be a folder of Parquet files, or a pattern for them."""
    with TemporaryDirectory(prefix="axonal-") as scratch, connect(scratch, megabytes) as database:
        try:
            yield TableFile(database, Path(path), options, Path(scratch))
        except duckdb.Error as error:  # Parquet is read only when its rows are asked for.
            raise ValueError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


class TableFile:
    """Columns are asked for with a kind: "number", "time", "text", or None to find out.

    A target, in which `NA` may name a class, is a "class", or a "label" if it may be a quantity.
    """

    def __init__(self, database: Any, path: Path, options: ReadOptions, scratch: Path) -> None:
        self._database = database
        self.source = source = load_cells(database, path, options, scratch)
        self._parquet = source.parquet
        types = [row[1] for row in self._query("DESCRIBE cells") if row[0] != "rowid"]
        self.names = _distinct(source.names or [""] * len(types), numbered=not source.names)
        self._columns = {name: f"c{n}" for n, name in enumerate(self.names)}
        self._types = dict(zip(self.names, types, strict=True))
        self._given = Spelling(options.decimal, options.date_order)
        self.spelling = self._given
        self._end = self._query("SELECT count(*) FROM cells")[0][0]
        if source.text_file:
            database.execute(f"DELETE FROM cells WHERE rowid < {source.first_row}")
            blank = " AND ".join(f"coalesce(trim({c}), '') = ''" for c in self._columns.values())
            database.execute(f"DELETE FROM cells WHERE {blank}")
        self.rows = self._query("SELECT count(*) FROM cells")[0][0]
        self.empty_rows = self._end - source.first_row - self.rows
        if not self.rows:
            raise ValueError(f"{path} has no rows of data.")

    def _query(self, sql: str) -> list[Any]:
        return self._database.execute(sql).fetchall()

    def read(self, kinds: Mapping[str, str | None], known: Spelling | None = None) -> Table:
        return self._fetch(self._plan(kinds, known or Spelling()), 0, self._end)

    def batches(
        self, kinds: Mapping[str, str | None], known: Spelling, copied: Sequence[str]
    ) -> Iterator[tuple[Table, dict[str, Array]]]:
        """Each with the `copied` columns as written. Any error comes before the first batch."""
        plan, length = self._plan(kinds, known), max(1000, _BATCH_CELLS // max(1, len(kinds)))
        verbatim = {name: ("text", f"{self._columns[name]}::VARCHAR") for name in copied}
        for start in range(0, self._end, length):
            if (table := self._fetch(plan, start, start + length)).rows:
                yield table, self._fetch(verbatim, start, start + length).columns

    def rename(self, names: list[str]) -> None:
        self._columns = dict(zip(names, self._columns.values(), strict=True))
        self._types = dict(zip(names, self._types.values(), strict=True))
        self.names = names

    def partitions(self, kinds: Mapping[str, str | None], targets: int) -> Partitions:
        """The whole file, in pieces of bounded size that any thread can read."""
        plan = self._plan(kinds, Spelling())
        if not self.source.parquet:
            give_room_back(self._database, len(self.names))
        length = min(_SLICE_ROWS, max(1000, _FETCHED_CELLS // len(kinds)))
        slices = [self._slice(plan, start, start + length) for start in range(0, self._end, length)]
        lengths = [each.most_rows for each in slices]
        return Partitions(slices, lengths, len(kinds), targets).then(Slice.read)

    def share(self, folder: Path) -> None:
        """Lets other machines that see `folder` read the slices. Parquet needs no copy there."""
        if self._parquet is None:
            copy = folder / "cells.parquet"
            self._database.execute(f"COPY cells TO {literal(str(copy))}")
            self._parquet, self._end = ParquetFiles(self._database, [copy]), self.rows

    def _slice(self, plan: Plan, start: int, end: int) -> "Slice":
        end = min(end, self._end)
        rows = f"FROM cells WHERE rowid >= {start} AND rowid < {end}"
        if self._parquet:
            rows = f"FROM ({self._parquet.rows(start, end)})"
        return Slice(plan, rows, end - start, self._database)

    def _fetch(self, plan: Plan, start: int, end: int) -> Table:
        return self._slice(plan, start, end).read()

    def _plan(self, kinds: Mapping[str, str | None], known: Spelling) -> dict[str, tuple[str, str]]:
        interpreter = Interpreter(self._query, self.source, self._columns, self._types, self._given)
        plan = interpreter.plan(kinds, known)
        # Another program may save the next file, so its decimal mark is for it to settle.
        self.spelling = Spelling(date_order=interpreter.spelling.date_order)
        return plan


@dataclass(frozen=True)
class Slice:
    """Some rows of a file. In another process it has no database, and opens one of its own."""

    plan: Plan
    rows: str  # As SQL.
    most_rows: int
    database: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Slice, (self.plan, self.rows, self.most_rows)

    def read(self) -> Table:
        with self.database.cursor() if self.database else connect("") as database:
            if not self.database:
                make_room(database, len(self.plan))
            plan, names, columns = self.plan, list(self.plan), dict[str, Array]()
            # A few columns at a time, so that DuckDB's copy of the result stays small.
            count = max(1, _FETCHED_CELLS // self.most_rows)
            for group in (names[first : first + count] for first in range(0, len(names), count)):
                selected = ", ".join(f"{plan[name][1]} AS v{n}" for n, name in enumerate(group))
                fetched = database.sql(f"SELECT {selected} {self.rows}").fetchnumpy().values()
                columns |= {n: _filled(v, plan[n][0]) for n, v in zip(group, fetched, strict=True)}
            if columns:
                return Table(columns, len(columns[names[0]]), named=True)
            return Table(
                {}, database.execute(f"SELECT count(*) {self.rows}").fetchone()[0], named=True
            )


def _filled(values: Any, kind: str) -> Array:
    if kind == "text":
        cells = np.ma.getdata(values)
        cells[np.ma.getmaskarray(values)] = None
        return cells
    numbers = np.ma.filled(values, np.nan)
    return (numbers * 1e6).round().astype("datetime64[us]") if kind == "time" else numbers


def _distinct(names: list[str], numbered: bool) -> list[str]:
    """Without a header, columns are called by their position, from 1."""
    result: dict[str, str] = {}
    for position, given in enumerate(names, 1):
        stem = given.strip() or (str(position) if numbered else f"Unnamed: {position - 1}")
        name, copy = stem, 1
        while folded(name) in result:
            copy += 1
            name = f"{stem}_{copy}"
        result[folded(name)] = name
    return list(result.values())
