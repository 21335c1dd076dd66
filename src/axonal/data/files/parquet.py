"""Parquet files, read where they lie: one file, a folder of them, or a pattern."""

import glob
import os
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from axonal.data.containers import stored_index
from axonal.data.files.database import Database, identifier, path_literal
from axonal.data.files.source import Query, Source

ENDINGS = (".parquet", ".pq")
_HIVE = "hive_partitioning=true, hive_types_autocast=false"
_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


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
        hint = " A folder or a pattern must hold Parquet files." if found or path.exists() else ""
        raise FileNotFoundError(f"There is no file {path}.{hint}")
    return files


class ParquetFiles(Source):
    """Folders like `year=2024` give a column."""

    def __init__(self, database: Database, files: list[Path]) -> None:
        paths = [os.path.abspath(file) for file in files]
        root = os.path.commonpath(paths)
        is_hive = all("=" in os.path.dirname(os.path.relpath(path, root)) for path in paths)
        self._database, self._files = database, list(map(path_literal, paths))
        self._options = _HIVE if is_hive else "hive_partitioning=false"
        self.description = f"{len(files):,} Parquet files" if files[1:] else "Parquet"
        together = f"read_parquet([{', '.join(self._files)}], union_by_name=true, {self._options})"
        types = {name: kind for name, kind, *_ in database.query(f"DESCRIBE FROM {together}")}
        schemas = list(map(_schema, files))
        hidden = {name for schema in schemas for name in stored_index(schema)}
        names = [name for name in types if name not in hidden]
        # DuckDB adds a number to a name that differs from another only in letter case.
        stored = [name for name in schemas[0].names if name not in hidden]
        self.names = stored if len(files) == 1 and len(stored) == len(names) else names
        self.width, self._hides_row_number = len(names), "file_row_number" in map(str.lower, types)
        self._types = [_type(schemas[0], name) for name in self.names]
        self._columns = [
            [_selected(name, types[name], _type(schema, name)) for name in names]
            for schema in schemas
        ]
        counts = []
        for index, file in enumerate(files):
            relation = database.connection.sql(f"FROM {self._reader(index)}")
            if lacking := {n.lower() for n in names} - {n.lower() for n in relation.columns}:
                raise ValueError(f"{file} lacks the columns {sorted(lacking)} of the other files.")
            counts.append(len(relation))
        self._starts = list(accumulate(counts, initial=0))
        self.rows = self._starts[-1]

    def _reader(self, index: int) -> str:
        return f"read_parquet({self._files[index]}, {self._options})"

    def slice(self, columns: Mapping[str, int], start: int, end: int, keep_empty: bool) -> Query:
        """It opens only the files, and reads only the row groups, that hold these rows."""
        queries, end = [], min(end, self.rows)
        for index in range(bisect_right(self._starts, start) - 1, len(self._files)):
            if (first := self._starts[index]) >= end:
                break
            low, high = max(0, start - first), end - first
            chosen = f"WHERE file_row_number >= {low} AND file_row_number < {high}"
            if self._hides_row_number:
                chosen = f"LIMIT {high - low} OFFSET {low}"
            selected = "".join(f", {self._columns[index][n]} AS c{n}" for n in {*columns.values()})
            queries.append(f"(SELECT 0{selected} FROM {self._reader(index)} {chosen})")
        rows = f"FROM ({' UNION ALL '.join(queries)})"
        types = {name: self._types[n] for name, n in columns.items()}
        return Query(
            {name: f"c{n}" for name, n in columns.items()},
            rows,
            end - start,
            self._database,
            categorical=frozenset(n for n, kind in types.items() if pa.types.is_dictionary(kind)),
            zones={name: kind.tz for name, kind in types.items() if getattr(kind, "tz", None)},
        )


def _schema(file: Path) -> pa.Schema:
    """Arrow notes there what Parquet has no type for: durations, categories, pandas' index."""
    from pyarrow import parquet

    with file.open("rb") as opened:
        return parquet.read_schema(opened)


def _type(schema: pa.Schema, name: str) -> pa.DataType:
    place = schema.get_field_index(name)
    return pa.null() if place < 0 else schema.field(place).type


def _selected(name: str, stored: str, arrow_type: pa.DataType) -> str:
    column = f"{identifier(name)}::{stored}"
    if pa.types.is_duration(arrow_type) and stored == "BIGINT":
        return f"{column}::DOUBLE / {_TICKS_A_SECOND[arrow_type.unit]}"
    if stored in ("INTERVAL", "TIME WITH TIME ZONE"):
        return f"epoch({column})"
    is_compound = stored.endswith("]") or stored.startswith(("STRUCT", "MAP", "UNION", "VARIANT"))
    return f"{column}::VARCHAR" if is_compound or stored in ("UUID", "BLOB", "JSON") else column
