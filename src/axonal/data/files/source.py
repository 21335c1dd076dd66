"""What each kind of file offers: its columns by position, and its rows in slices."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from axonal.data.containers import from_arrow
from axonal.data.files.database import Database, literal, path_literal
from axonal.data.levels import items, mapped
from axonal.data.table import Table
from axonal.engine.buffers import Array

FETCHED_CELLS = 1 << 22


class Slice(Protocol):
    """Some rows of a file, which any thread or process can read."""

    def read(self) -> Table:
        """Each cell with the type that the file gives it, or as text."""


class Source(ABC):
    """A file whose header is known. `load` comes before the rows are counted or read."""

    names: list[str] | None
    """None if it has no header."""
    width: int
    description: str
    rows = 0
    """The number of rows, up to the last one that is not empty."""
    empty_rows = 0
    """How many of those rows are empty."""
    has_units_row = False
    separator = ""
    needs_sharing = False
    """Whether other machines can read its slices only after `share`."""
    has_point = False
    """Whether some column that comes as numbers had a decimal point."""
    gap_words: Mapping[int, list[str]] = {}
    """For those columns, the words that stood for a missing value."""

    @property
    def notes(self) -> list[str]:
        """Sentences on the rows that were left out."""
        return ["Left out the row of units under the header."] if self.has_units_row else []

    def load(self, columns: Sequence[int], verbatim: Collection[int]) -> None:  # noqa: B027
        """Makes these columns ready. Plain numbers in any but the `verbatim` may come converted."""

    @abstractmethod
    def slice(self, columns: Mapping[str, int], start: int, end: int, keep_empty: bool) -> Slice:
        """The columns at these positions, under these names."""

    def share(self, folder: Path) -> None:  # noqa: B027
        """Lets other machines that see `folder` read the slices."""

    def locate(self, column: int, cell: object) -> str | None:
        """Where a cell first stands, as a user would look for it."""
        row = self.find(column, cell)
        return None if row is None else f"row {row + 1}"

    def find(self, column: int, cell: object) -> int | None:
        """The first row of data, from 0, that has this cell in this column."""
        for start in range(0, self.rows, FETCHED_CELLS):
            table = self.slice({"": column}, start, start + FETCHED_CELLS, True).read()
            if cell in (cells := items(table.columns[""])):
                return start + cells.index(cell)
        return None


@dataclass(frozen=True)
class Query:
    """A slice as SQL. In another process it has no database, and opens one of its own."""

    columns: Mapping[str, str]
    rows: str
    most_rows: int
    database: Database | None
    json_columns: Collection[str] = ()
    categorical: frozenset[str] = frozenset()
    zones: Mapping[str, str] = field(default_factory=dict)

    def __reduce__(self) -> tuple[object, ...]:
        return Query, tuple(vars(replace(self, database=None)).values())

    def read(self) -> Table:
        """Fetches a few columns at a time, so that DuckDB's copy of the result stays small."""
        database = self.database or Database()
        if database is not self.database:
            database.make_room(len(self.columns))
        names, columns, rows = list(self.columns), dict[str, Array](), 0
        count = max(1, FETCHED_CELLS // max(1, self.most_rows))
        with database.connection.cursor() as cursor:
            for first in range(0, max(1, len(names)), count):
                group = names[first : first + count]
                selected = ", ".join(f"{self.columns[c]} AS v{n}" for n, c in enumerate(group))
                fetched = cursor.sql(f"SELECT {selected or 0} {self.rows}").arrow().read_all()
                columns |= dict(zip(group, map(from_arrow, fetched.columns), strict=False))
                rows = len(fetched)
        columns |= {name: mapped(_from_json, columns[name]) for name in self.json_columns}
        return Table(columns, rows, categorical=self.categorical, zones=self.zones)


def _from_json(cell: object) -> object:
    """Objects and lists stay text."""
    return json.loads(cell) if isinstance(cell, str) and cell[0] not in "[{" else cell


class LoadedSource(Source):
    """Its rows wait in DuckDB's table `cells`, with the columns `is_empty`, c0, c1 and so on."""

    needs_sharing = True

    def __init__(self, database: Database) -> None:
        self.database = database
        self._shared: Path | None = None

    def count_rows(self) -> None:
        """To be called once `cells` is filled."""
        query = "SELECT coalesce(max(rowid) + 1, 0), count(*) FROM cells WHERE NOT is_empty"
        self.rows, filled = self.database.query(query)[0]
        self.empty_rows = self.rows - filled

    def share(self, folder: Path) -> None:
        """Writes the cells to a Parquet file in `folder`."""
        self._shared = folder / "cells.parquet"
        self.database.query(f"COPY cells TO {literal(str(self._shared))}")

    def slice(self, columns: Mapping[str, int], start: int, end: int, keep_empty: bool) -> Query:
        table, row, end = "cells", "rowid", min(end, self.rows)
        if self._shared:
            table = f"read_parquet({path_literal(self._shared)}, hive_partitioning=false)"
            row = "file_row_number"
        rows = f"FROM {table} WHERE {row} >= {start} AND {row} < {end}"
        if self.empty_rows and not keep_empty:
            rows += " AND NOT is_empty"
        selected = {name: f"c{n}" for name, n in columns.items()}
        return Query(selected, rows, end - start, self.database)
