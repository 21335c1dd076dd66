"""DuckDB, which holds a file's cells and moves them to disk when they outgrow its memory."""

import glob
import os
from pathlib import Path
from typing import Any

import duckdb

from axonal.data.table import check_width

_NARROW_COLUMNS = 50


def literal(text: str) -> str:
    """Text as SQL."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """A column's name as SQL."""
    return '"' + name.replace('"', '""') + '"'


def path_literal(path: Path | str) -> str:
    """A path as SQL, in which no character is a wildcard."""
    return literal(glob.escape(os.path.abspath(path)))


class Database:
    """It fetches no extension, and keeps what outgrows `megabytes` in `scratch`."""

    def __init__(self, scratch: Path | str = "", megabytes: int = 1000, threads: int = 1) -> None:
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.connection = duckdb.connect(config={**offline, "temp_directory": str(scratch)})
        self.connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._megabytes, self._threads = megabytes, threads
        self.make_room(0)

    def query(self, sql: str) -> list[Any]:
        return self.connection.execute(sql).fetchall()

    def make_room(self, columns: int, megabytes: int | None = None) -> None:
        """Sets DuckDB's memory and threads. Each thread needs buffers for every column."""
        check_width(columns)
        limit = 1000 + 4 * columns if columns > _NARROW_COLUMNS else megabytes or self._megabytes
        threads = max(1, min(self._threads, limit // (64 + 2 * columns)))
        self.connection.execute(f"SET threads = {threads}; SET memory_limit = '{limit}MB'")

    def close(self) -> None:
        """Frees its memory and its files."""
        self.connection.close()
