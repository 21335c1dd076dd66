"""Makes a file's cells a DuckDB table or view called `cells`, text as text and nothing dropped."""

import csv
import glob
import gzip
import re
import statistics
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import charset_normalizer
import duckdb

from axonal.data.files.parquet import ENDINGS, ParquetFiles, find_files
from axonal.data.options import ReadOptions
from axonal.data.table import check_width

_SAMPLE_BYTES = 1 << 22
# The first that fits. Left to itself, the detector often takes one of these for another.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DIALECT = """quote='"', escape='"', comment=''"""
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "whitespace": "\t"}
_TOP_ROWS = 50
_NARROW_COLUMNS = 50
_SLICED_MEGABYTES = 400
_LONGEST_LINE = 2_000_000  # DuckDB's limit.


def connect(scratch: str, megabytes: int = 1000) -> Any:
    """A database that fetches no extension, and keeps what outgrows its limit in `scratch`."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(
        config={**offline, "memory_limit": f"{megabytes}MB", "temp_directory": scratch}
    )
    return database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")


def make_room(database: Any, columns: int) -> None:
    """DuckDB needs buffers for every column, whatever it can move to disk."""
    check_width(columns)
    if columns > _NARROW_COLUMNS:
        database.execute(f"SET memory_limit = '{1000 + 4 * columns}MB'")


def give_room_back(database: Any, columns: int) -> None:
    """Moves most of a loaded table to disk, where reading it in slices needs little memory."""
    if columns <= _NARROW_COLUMNS:
        database.execute(f"SET memory_limit = '{_SLICED_MEGABYTES}MB'")


class Source(NamedTuple):
    """The columns of `cells` are c0, c1 and so on, in the file's order of rows."""

    names: list[str] | None
    description: str
    first_row: int = 0  # In `cells`: the title and the header come before it.
    text_file: Path | None = None
    separator: str = ""
    skipped_lines: int = 0
    parquet: ParquetFiles | None = None

    def locate(self, row: int) -> str:
        if self.text_file is None:
            return f"row {row + 1}"
        with self.text_file.open(encoding="utf-8", newline="") as file:
            reader = csv.reader(islice(file, self.skipped_lines, None), delimiter=self.separator)
            next(islice(filter(None, reader), row, None), None)
            return f"line {self.skipped_lines + reader.line_num}"


def load_cells(database: Any, path: Path, options: ReadOptions, scratch: Path) -> Source:
    files = find_files(path)
    kind = Path(files[0].name.lower().removesuffix(".gz")).suffix
    try:
        if kind in ENDINGS:
            return _view_parquet(database, files)
        if kind in (".jsonl", ".ndjson", ".json"):
            return _load_json(database, path)
        separator: str | None
        text_file = scratch / "cells.csv"
        if kind in (".xlsx", ".xlsm", ".xls", ".ods"):
            description, separator = _copy_sheet(path, options.sheet, text_file), ","
        else:
            description = _copy_text(path, options, text_file)
            separator = _SEPARATOR_NAMES.get(options.separator or "", options.separator)
        if options.skip_footer:
            _cut_footer(text_file, options.skip_footer)
        return _load_text(database, text_file, separator, options.header_row, description)
    except duckdb.Error as error:
        problem = " ".join(
            str(error).split("\nPossible")[0].split("\nThe search")[0].split("\n")[:3]
        )
        problem = problem.replace(str(scratch / "cells.csv"), str(path))
        raise ValueError(
            f"Cannot read {path}: {problem[:500]} Mend the file or, for text, set --separator, "
            "--header-row or --skip-footer."
        ) from None


def _view_parquet(database: Any, files: list[Path]) -> Source:
    parquet = ParquetFiles(database, files)
    make_room(database, len(parquet.names))
    database.execute(f"CREATE VIEW cells AS {parquet.all_rows()}")
    description = f"{len(files):,} Parquet files" if files[1:] else "Parquet"
    return Source(parquet.names, description, parquet=parquet)


def _load_json(database: Any, path: Path) -> Source:
    reader = "read_json(?, sample_size=-1, hive_partitioning=false)"
    arguments = [glob.escape(str(path.resolve()))]
    names = [row[0] for row in database.execute(f"DESCRIBE FROM {reader}", arguments).fetchall()]
    make_room(database, len(names))
    aliases = ", ".join(f"c{n}" for n in range(len(names)))
    database.execute(f"CREATE TABLE cells AS FROM {reader} AS source({aliases})", arguments)
    return Source(names, "JSON")


def _copy_sheet(path: Path, sheet: str | None, target: Path) -> str:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        name = sheet or book.sheet_names[0]
        if name not in book.sheet_names:
            raise ValueError(f"{path} has no sheet {name!r}, only {book.sheet_names}.")
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
    except CalamineError as error:
        raise ValueError(f"Cannot read {path} as a spreadsheet: {error}") from None
    with target.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [
                f"{cell:.17g}" if isinstance(cell, float) and cell.is_integer() else cell
                for cell in row
            ]
            for row in rows
        )
    return f"sheet {name!r}"


def _copy_text(path: Path, options: ReadOptions, target: Path) -> str:
    """As UTF-8 with plain line ends, which is all that DuckDB reads without an extension."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    encoding = options.encoding
    try:
        if encoding is None:
            with opener(path, "rb") as file:
                sample = file.read(_SAMPLE_BYTES)
            sample = sample[: sample.rfind(b"\n")] if len(sample) == _SAMPLE_BYTES else sample
            matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1)
            match = min(matches, key=lambda found: _ENCODINGS.index(found.encoding), default=None)
            if match is None:
                raise ValueError(
                    f"{path} is not text in UTF-8, UTF-16 or Windows-1252: set --encoding."
                )
            encoding = match.encoding
        with (
            opener(path, "rt", encoding=encoding) as source,
            target.open("w", encoding="utf-8", newline="") as copy,
        ):
            _copy_lines(source, copy, options.separator)
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"Cannot read {path} as {encoding}: {error}. Set --encoding.") from None
    except (EOFError, gzip.BadGzipFile) as error:
        raise ValueError(f"Cannot unpack {path}: {error}") from None
    return f"{encoding} text"


def _copy_lines(source: IO[str], copy: IO[str], separator: str | None) -> None:
    text = source.readline().removeprefix("\ufeff")
    while text:
        if separator == "whitespace":
            text = re.sub(r"[ \t]+", "\t", re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text))
        elif " \n" in text:
            text = re.sub(r"(?m)^ +$", "", text)
        copy.write(text)
        text = source.read(_SAMPLE_BYTES) + source.readline()


def _cut_footer(text_file: Path, lines: int) -> None:
    with text_file.open("rb+") as file:
        start = file.seek(max(0, text_file.stat().st_size - _SAMPLE_BYTES))
        file.truncate(start + len(file.read().rstrip().rsplit(b"\n", lines)[0]))


def _load_text(
    database: Any, text_file: Path, separator: str | None, header_row: int | None, description: str
) -> Source:
    with text_file.open(encoding="utf-8") as file:
        first_line = file.readline(_LONGEST_LINE)
    # DuckDB takes minutes to look at a far wider table.
    check_width(max(map(first_line.count, separator or ",;\t|")) + 1)
    given = {"delim": separator, "skip": header_row and header_row - 1}
    given = {name: value for name, value in given.items() if value is not None}
    separator, skipped, has_header, width = database.execute(
        "SELECT Delimiter, SkipRows, HasHeader, len(Columns) "
        f"FROM sniff_csv($file, {_DIALECT}{''.join(f', {name}=${name}' for name in given)})",
        {"file": str(text_file), **given},
    ).fetchone()
    assert separator is not None
    with text_file.open(encoding="utf-8") as file:
        top = list(islice(file, skipped + 2))
    if width == 1 and re.search(r"^.*[,;\t|]|\d +\d", "".join(top[skipped:])):
        raise ValueError(_uneven_lines(text_file, given.get("delim"), skipped))
    if (
        header_row is None
        and skipped
        and (not has_header or any(line.count(separator) >= width - 1 for line in top[:skipped]))
    ):
        raise ValueError(
            f"Split at {separator!r}, the lines before line {skipped + 1} do not fit the rest. "
            "Mend them, or set --separator or --header-row."
        )
    make_room(database, width)
    columns = {f"c{n}": "VARCHAR" for n in range(width)}
    database.execute(
        f"CREATE TABLE cells AS FROM read_csv(?, delim=?, skip=?, columns=?, {_DIALECT}, "
        "header=false, auto_detect=false, strict_mode=true)",
        [str(text_file), separator, skipped, columns],
    )
    rows = database.execute(f"FROM cells LIMIT {_TOP_ROWS}").fetchall()
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    # Excel pads a title with separators, so that it has as many fields as a row.
    title = (
        0
        if header_row is not None
        else next((n for n, count in enumerate(filled) if count > max(filled) / 2), 0)
    )
    if header_row == 0 or not rows or (header_row is None and not title and not has_header):
        names, description = None, f"{description}, separator {separator!r}, no header"
    else:
        names = [cell or "" for cell in rows[title]]
        description += f", separator {separator!r}"
    source = Source(names, description, title + bool(names), text_file, separator, skipped)
    return (
        source._replace(description=f"{description}, header on {source.locate(title)}")
        if names
        else source
    )


def _uneven_lines(text_file: Path, separator: Any, skipped: int) -> str:
    """One line with too few or too many fields makes DuckDB see a single column."""
    with text_file.open(encoding="utf-8", newline="") as file:
        lines = list(islice(file, 100_000))
    separator = separator or max(",;\t|", key="".join(lines).count)
    reader = csv.reader(lines, delimiter=separator)
    widths = [(reader.line_num, len(row)) for row in reader if row and reader.line_num > skipped]
    usual = statistics.mode(width for _, width in widths)
    for line, width in widths:
        if width != usual:
            return (
                f"Line {line} has {width} fields, where most lines have {usual}. Mend it, or set "
                "--skip-footer, --header-row or --separator."
            )
    return "The file reads as a single column. Set --separator: one character, tab or whitespace."
