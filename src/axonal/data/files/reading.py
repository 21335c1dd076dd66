"""Opens a table's file, whatever its kind, and gives its columns by name."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from io import BufferedReader
from pathlib import Path
from typing import cast

import duckdb
import pyarrow as pa

from axonal.data.files import parquet, spreadsheets
from axonal.data.files.database import Database
from axonal.data.files.decoding import copy_text
from axonal.data.files.header import Expected
from axonal.data.files.json_lines import JsonFile
from axonal.data.files.scratch import scratch_folder
from axonal.data.files.source import FETCHED_CELLS, Slice, Source
from axonal.data.files.text import TextFile
from axonal.data.options import ReadOptions, find_column
from axonal.data.schema.reading import CellError
from axonal.data.schema.schema import FileHints
from axonal.store.atomic import PathLike

STANDARD_INPUT = "-"

# As in the row groups that DuckDB writes.
_SLICE_ROWS = 122_880
_JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
# What a pipe holds, by how it starts.
_SIGNATURES = {
    b"PAR1": ".parquet",
    b"PK\x03\x04": ".xlsx",
    b"\xd0\xcf\x11\xe0": ".xls",
    b"\x1f\x8b": ".gz",
    b'{"': ".json",
    b"[{": ".json",
}


@contextmanager
def open_table(
    path: PathLike,
    options: ReadOptions,
    expected: Expected | None = None,
    threads: int = 1,
    megabytes: int = 1000,
) -> Iterator["TableFile"]:
    """`path` may also be a pipe, "-", a folder of Parquet files, or a pattern for them."""
    with scratch_folder() as scratch, closing(Database(scratch, megabytes, threads)) as database:
        file = None
        try:
            source = _source(Path(path), options, expected or Expected(), database, scratch)
            database.make_room(source.width)
            yield (file := TableFile(str(path), source, database))
        except CellError as error:
            if file and error.column in file.names:
                position = file.names.index(error.column)
                error.place = file.source.locate(position, error.cell) or error.place
            raise
        except (RuntimeError, duckdb.InterruptException) as error:
            if "interrupted" in str(error).lower():  # DuckDB's answer to Ctrl-C.
                raise KeyboardInterrupt from None
            raise
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
        except (duckdb.Error, pa.ArrowException) as error:
            lines = str(error).split("\nPossible")[0].split("\nThe search")[0].split("\n")[:3]
            problem = " ".join(lines).replace(str(scratch / "text"), str(path))
            raise ValueError(
                f"Cannot read {path}: {problem[:500]} Mend the file or, for text, set "
                "--separator, --header-row or --skip-footer."
            ) from None


def _source(
    path: Path, options: ReadOptions, expected: Expected, database: Database, scratch: Path
) -> Source:
    if str(path) == STANDARD_INPUT or (path.exists() and not (path.is_file() or path.is_dir())):
        path = _spooled(path, scratch)
    files = parquet.find_files(path)
    name = files[0].name.lower()
    kind = Path(name.removesuffix(".gz")).suffix
    if kind in parquet.ENDINGS:
        return parquet.ParquetFiles(database, files)
    if kind in spreadsheets.ENDINGS:
        return spreadsheets.Sheet(path, options, expected)
    copy = scratch / "text"
    encoding, has_gaps = copy_text(path, name.endswith(".gz"), options, copy)
    if copy.stat().st_size < 64 and not copy.read_bytes().strip():
        raise ValueError("The file is empty: it has no rows.")
    if kind in _JSON_ENDINGS or (not kind and _ending(copy) == ".json"):
        return JsonFile(database, copy)
    return TextFile(database, copy, encoding, has_gaps, options, expected)


def _spooled(pipe: Path, scratch: Path) -> Path:
    """Copies a pipe to a file, whose ending tells its kind. A pipe can be read only once."""
    is_standard = str(pipe) == STANDARD_INPUT
    with (
        nullcontext(sys.stdin.buffer) if is_standard else pipe.open("rb") as source,
        (scratch / "input").open("wb") as copy,
    ):
        # Unlike `read`, it returns to Python after each piece, and so sees a signal.
        while piece := cast(BufferedReader, source).read1(1 << 20):
            copy.write(piece)
    return (scratch / "input").rename(scratch / f"input{_ending(scratch / 'input')}")


def _ending(path: Path) -> str:
    with path.open("rb") as file:
        start = b"".join(file.read(64).split())
    return next((ending for sign, ending in _SIGNATURES.items() if start.startswith(sign)), "")


class TableFile:
    """An open file. Its `names` may be changed, and then the columns that are needed `load`ed."""

    def __init__(self, path: str, source: Source, database: Database) -> None:
        self.path, self.source, self.database = path, source, database
        self.names = _distinct(source.names or [""] * source.width, numbered=not source.names)

    @property
    def hints(self) -> FileHints:
        """Once it is loaded. In a file that commas do not separate, no decimal mark is usual."""
        source = self.source
        words = {self.names[position]: each for position, each in source.gap_words.items()}
        return FileHints("." if source.separator in (",", "") else None, source.has_point, words)

    def find(self, wanted: str, by_position: bool = True) -> str:
        """Spaces and letter case do not count. A number that is no name is a position, from 1."""
        return find_column(wanted, self.names, by_position)

    def load(self, names: Sequence[str], verbatim: Collection[str] = ()) -> None:
        """Text in the `verbatim` columns is sure to come as it is written."""
        positions = self._positions(names)
        as_written = {position for name, position in positions.items() if name in verbatim}
        self.source.load(list(positions.values()), as_written)
        if not self.source.rows:
            raise ValueError(f"{self.path} has no rows of data.")

    def _positions(self, names: Sequence[str]) -> dict[str, int]:
        positions = {name: position for position, name in enumerate(self.names)}
        return {name: positions[name] for name in names}

    def whole(self, names: Sequence[str]) -> Slice:
        """All rows but the empty ones."""
        return self.source.slice(self._positions(names), 0, self.source.rows, False)

    def slices(self, names: Sequence[str], keep_empty: bool) -> list[tuple[Slice, int]]:
        """All rows, in pieces of bounded size, each with the most rows that it may have."""
        length = min(_SLICE_ROWS, max(1000, FETCHED_CELLS // max(1, len(names))))
        positions, rows = self._positions(names), self.source.rows
        return [
            (self.source.slice(positions, n, n + length, keep_empty), min(length, rows - n))
            for n in range(0, rows, length)
        ]


def _distinct(names: list[str], numbered: bool) -> list[str]:
    """Makes the names unique. Without a header, columns are called by their position, from 1."""
    result: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        stem = given.strip() or (str(position) if numbered else f"Unnamed: {position - 1}")
        name, copy = stem, 1
        while name in result:
            copy += 1
            name = f"{stem}_{copy}"
        result[name] = None
    return list(result)
