"""Reads a table from a file. No row is dropped and no value changed without a word."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from axonal.data.columns import folded
from axonal.data.interpreting import Interpreter
from axonal.data.options import ReadOptions
from axonal.data.sources import connect, load_cells
from axonal.data.spelling import (
    Spelling,
)
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.store.atomic import PathLike

_BATCH_CELLS, _FETCHED_CELLS = 1 << 21, 1 << 22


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
    if not Path(path).exists() or Path(path).is_dir():
        raise FileNotFoundError(f"There is no file {path}.")
    with TemporaryDirectory(prefix="axonal-") as scratch, connect(scratch, megabytes) as database:
        yield TableFile(database, Path(path), options, Path(scratch))


class TableFile:
    """Columns are asked for with a kind: "number", "time", "text", or None to find out.

    A target, in which `NA` may name a class, is a "class", or a "label" if it may be a quantity.
    """

    def __init__(self, database: Any, path: Path, options: ReadOptions, scratch: Path) -> None:
        self._database = database
        self.source = source = load_cells(database, path, options, scratch)
        types = [row[1] for row in self._query("DESCRIBE cells")]
        self.names = _distinct(source.names or [""] * len(types), numbered=not source.names)
        self._columns = {name: f"c{n}" for n, name in enumerate(self.names)}
        self._types = dict(zip(self.names, types, strict=True))
        self._given = Spelling(options.decimal, options.date_order)
        self.spelling = self._given
        self._end = self._query("SELECT count(*) FROM cells")[0][0]
        database.execute(f"DELETE FROM cells WHERE rowid < {source.first_row}")
        if source.text_file:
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

    def _fetch(self, plan: Mapping[str, tuple[str, str]], start: int, end: int) -> Table:
        rows = f"FROM cells WHERE rowid >= {start} AND rowid < {end}"
        names, columns = list(plan), dict[str, Array]()
        # A few columns at a time, so that DuckDB's copy of the result stays small.
        count = max(1, _FETCHED_CELLS // (min(end, self._end) - start))
        for group in (names[first : first + count] for first in range(0, len(names), count)):
            selected = ", ".join(f"{plan[name][1]} AS v{n}" for n, name in enumerate(group))
            fetched = self._database.sql(f"SELECT {selected} {rows}").fetchnumpy().values()
            columns |= {n: _filled(v, plan[n][0]) for n, v in zip(group, fetched, strict=True)}
        return Table(columns, self._query(f"SELECT count(*) {rows}")[0][0], named=True)

    def _plan(self, kinds: Mapping[str, str | None], known: Spelling) -> dict[str, tuple[str, str]]:
        interpreter = Interpreter(self._query, self.source, self._columns, self._types, self._given)
        plan = interpreter.plan(kinds, known)
        # Another program may save the next file, so its decimal mark is for it to settle.
        self.spelling = Spelling(date_order=interpreter.spelling.date_order)
        return plan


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
