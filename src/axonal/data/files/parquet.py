"""Parquet files, read where they lie: one file, a folder of them, or a pattern."""

import glob
import os
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import Any

ENDINGS = (".parquet", ".pq")


def find_files(path: Path) -> list[Path]:
    """The file itself, or else the Parquet files that a folder or a pattern stands for."""
    if path.exists() and not path.is_dir():
        return [path]
    if path.is_dir():
        # Writers keep unfinished work under such names.
        found = [
            file
            for file in path.rglob("*")
            if not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts)
        ]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))
    files = sorted(file for file in found if file.suffix.lower() in ENDINGS and file.is_file())
    if not files:
        several = " A folder or a pattern must hold Parquet files." * bool(found or path.exists())
        raise FileNotFoundError(f"There is no file {path}.{several}")
    return files


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class ParquetFiles:
    """SQL for their rows as columns c0, c1 and so on. Folders like `year=2024` give a column."""

    def __init__(self, database: Any, files: list[Path]) -> None:
        paths = [os.path.abspath(file) for file in files]
        root = os.path.commonpath(paths)
        is_hive = all("=" in os.path.dirname(os.path.relpath(path, root)) for path in paths)
        self._options = f"hive_partitioning={is_hive}" + ", hive_types_autocast=false" * is_hive
        self._files = [literal(glob.escape(path)) for path in paths]
        self._all = f"read_parquet([{', '.join(self._files)}], union_by_name=true, {self._options})"
        described = database.execute(f"DESCRIBE FROM {self._all}").fetchall()
        self.names = [name for name, *_ in described]
        self._columns = ", ".join(
            f"{identifier(name)}::{stored} AS c{n}"
            for n, (name, stored, *_) in enumerate(described)
        )
        counts = []
        for index, file in enumerate(files):
            relation = database.sql(f"FROM {self._reader(index)}")
            if lacking := {n.lower() for n in self.names} - {n.lower() for n in relation.columns}:
                raise ValueError(f"{file} lacks the columns {sorted(lacking)} of the other files.")
            counts.append(len(relation))
        self._starts = list(accumulate(counts, initial=0))

    def _reader(self, index: int) -> str:
        return f"read_parquet({self._files[index]}, {self._options})"

    def all_rows(self) -> str:
        return f"SELECT {self._columns}, row_number() OVER () - 1 AS rowid FROM {self._all}"

    def rows(self, start: int, end: int) -> str:
        """It opens only the files, and reads only the row groups, that hold these rows."""
        queries = []
        for index in range(bisect_right(self._starts, start) - 1, len(self._files)):
            if (first := self._starts[index]) >= end:
                break
            low, high = max(0, start - first), end - first
            chosen = f"WHERE file_row_number >= {low} AND file_row_number < {high}"
            if "file_row_number" in map(str.lower, self.names):  # It hides DuckDB's own.
                chosen = f"LIMIT {high - low} OFFSET {low}"
            queries.append(f"(SELECT {self._columns} FROM {self._reader(index)} {chosen})")
        return " UNION ALL ".join(queries)
