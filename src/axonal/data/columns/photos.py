"""A column of paths to photos. Like a text, each photo reaches the members as a few scores."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import numpy as np

from axonal.data.rows import Rows
from axonal.data.table import Table, is_missing
from axonal.engine.buffers import Array


class PhotoScores(Protocol):
    """Turns paths to photos into scores. It needs a network, so the estimators implement it."""

    @property
    def steps(self) -> Array:
        """A factor for each unit."""

    def outputs(self, cells: Array) -> Array:
        """A row for each unit, and a column for each cell."""


def path_in(cell: object, folder: Path, column: str) -> Path | None:
    """The file that a cell names, or None for a gap. Nothing is fetched from a network."""
    if is_missing(cell) or not (text := str(cell).strip()):
        return None
    # Windows would reach another computer for a path that starts with two slashes.
    if "://" in text or text.replace("\\", "/").startswith("//"):
        raise ValueError(
            f"The column {column!r} holds the address {text}. Download it, and give its path."
        )
    if not (path := folder / text).is_file():
        raise ValueError(f"The column {column!r} names {path}, which is no file.")
    return path


def with_full_paths(file: str | os.PathLike[str], columns: Iterable[str], table: Table) -> Table:
    """With the paths in those columns taken from the folder that holds the table's file."""
    folder, found = Path(file).absolute().parent, dict(table.columns)
    for name in filter(found.__contains__, columns):
        paths = (path_in(cell, folder, name) for cell in found[name].tolist())
        found[name] = np.array([path and str(path) for path in paths], object)
    return table._replace(columns=found)


def rows_with_full_paths(file: str | os.PathLike[str], columns: Iterable[str], rows: Rows) -> Rows:
    return rows._replace(table=with_full_paths(file, columns, rows.table))
