"""CSV and its relatives. Every cell is text, and no row is dropped."""

import csv
import re
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from axonal.data.files.database import Database, literal, path_literal
from axonal.data.files.header import TOP_ROWS, Expected, find_layout
from axonal.data.files.plain_numbers import PlainColumn
from axonal.data.files.source import LoadedSource
from axonal.data.options import ReadOptions
from axonal.data.table import LONG_INTEGER, check_width

if TYPE_CHECKING:
    from _csv import Reader

_DIALECT = """quote='"', escape='"', comment='', hive_partitioning=false"""
_SEPARATORS = ";\t|,"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "whitespace": "\t"}
_SINGLE_COLUMN = (
    "The file reads as a single column. Set --separator: one character, tab or whitespace."
)
_LONGEST_LINE = 2_000_000  # DuckDB's limit.
_GLANCE_ROWS, _GLANCE_CELLS = 2000, 100_000


class TextFile(LoadedSource):
    """`copy` is the file in UTF-8. `has_gaps` says whether it has empty lines to keep as rows."""

    def __init__(
        self,
        database: Database,
        copy: Path,
        encoding: str,
        has_gaps: bool,
        options: ReadOptions,
        expected: Expected,
    ) -> None:
        super().__init__(database)
        self._copy, self._has_gaps, self._decimal = copy, has_gaps, options.decimal
        skipped = self._sniff(options)
        count = max(TOP_ROWS, min(_GLANCE_ROWS, _GLANCE_CELLS // self.width))
        with self._records() as records:
            top = [(row, records.line_num) for row in islice(records, skipped + count)]
        rows = [(row + [""] * self.width)[: self.width] for row, _ in top[skipped:]]
        given = options.header_row and 1
        header, first, self.has_units_row = find_layout(rows[:TOP_ROWS], given, expected)
        titles = [row for row, _ in top[:skipped] if row and not row[0].startswith("sep=")]
        is_cut = any(len(row) >= self.width for row in titles) or (titles and header is None)
        if options.header_row is None and is_cut:
            raise ValueError(
                f"Split at {self.separator!r}, the lines before line {skipped + 1} do not fit the "
                "rest. Mend them, or set --separator or --header-row."
            )
        self.names = None if header is None else rows[header]
        place = "no header" if header is None else f"header on line {top[skipped + header][1]}"
        self.description = f"{encoding} text, separator {self.separator!r}, {place}"
        self._skipped, self._glance = skipped + first, rows[first:]
        # A program that ends lines twice leaves an empty one after each.
        if len(top) > skipped + 4 and not any(row for row, _ in top[skipped + 1 :: 2]):
            self._has_gaps = False

    @contextmanager
    def _records(self, separator: str = "") -> Iterator["Reader"]:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
        with self._copy.open(encoding="utf-8", newline="") as file:
            try:
                yield csv.reader(file, delimiter=separator or self.separator, skipinitialspace=True)
            except csv.Error as error:
                raise ValueError(
                    f"A line is too long, or a quotation mark is not closed: {error}."
                ) from None

    def _sniff(self, options: ReadOptions) -> int:
        """Finds the separator and the width.

        Returns the number of lines before the table starts.
        """
        with self._copy.open(encoding="utf-8") as file:
            lines = [file.readline(_LONGEST_LINE) for _ in range(TOP_ROWS)]
        separator = _SEPARATOR_NAMES.get(options.separator or "", options.separator)
        if separator is not None and len(separator) != 1:
            raise ValueError(f"--separator is one character, tab or whitespace, not {separator!r}.")
        # DuckDB takes minutes to look at a far wider table.
        check_width(max(map(lines[0].count, separator or _SEPARATORS)) + 1)
        given = {
            "delim": separator or _only_separator(lines),
            "skip": options.header_row and options.header_row - 1,
        }
        given = {name: value for name, value in given.items() if value is not None}
        settings = "".join(f", {name}=${name}" for name in given)
        try:
            self.separator, skipped, self.width = self.database.query(
                "SELECT Delimiter, SkipRows, len(Columns) FROM "
                f"sniff_csv({path_literal(self._copy)}, all_varchar=true, {_DIALECT}{settings})",
                given,
            )[0]
        except duckdb.InvalidInputException:
            if problem := self._uneven_line(
                separator, "".join(lines), (options.header_row or 1) - 1
            ):
                raise ValueError(problem) from None
            raise
        if self.width == 1:
            # Between a title and a footer of one cell each, all lines pass for single cells.
            skipped = skipped or (0 if separator else _header_under_title(lines))
            top = "".join(lines[skipped : skipped + 2])
            has_spaces = re.search(r"\d +\d", top) and not re.search(r"\d[-/.]\d+ \d+:", top)
            if re.match(r'[^"\n]*[,;\t|]', top) or (has_spaces and separator is None):
                problem = self._uneven_line(separator, "".join(lines), skipped)
                raise ValueError(problem or _SINGLE_COLUMN)
        return skipped

    def _refuse_stray_quotes(self, separator: str) -> None:
        """Once DuckDB has failed, this looks for a quotation mark that was not doubled."""
        with self._copy.open(encoding="utf-8", newline="") as file:
            # DuckDB allows spaces around a quoted cell, and Python's strict reader does not.
            lines = (line.replace(" ", "") for line in file)
            records = csv.reader(lines, delimiter=separator, strict=True)
            try:
                has_stray = any(map(_is_cut_at_backslash, records))
            except csv.Error as error:
                has_stray = "expected after" in str(error)
        if has_stray:
            raise ValueError(
                f"Line {records.line_num} has a quotation mark inside a quoted cell. CSV needs "
                'such a mark doubled: write "" in place of \\" or a single ".'
            ) from None

    def _uneven_line(self, separator: str | None, top: str, skipped: int) -> str | None:
        """Describes the first line with too few or too many fields, if there is one.

        Such a line makes DuckDB see a single column, or fail.
        """
        separator = separator or max(_SEPARATORS, key=top.count)
        self._refuse_stray_quotes(separator)
        with self._records(separator) as records:
            rows = filter(None, islice(records, skipped, 100_000))
            widths = [(records.line_num, len(row)) for row in rows]
        usual = statistics.mode([width for _, width in widths] or [0])
        for line, width in widths:
            if width != usual:
                return (
                    f"Line {line} has {width} fields, where most lines have {usual}. Mend it, or "
                    "set --skip-footer, --header-row or --separator."
                )
        return None

    def load(self, columns: Sequence[int], verbatim: Collection[int]) -> None:
        """Plain numbers come converted. It reads twice if a late cell proves not to be plain."""
        glances = list(zip(*self._glance, strict=True))
        plain = {
            n: column
            for n in columns
            if glances and n not in verbatim and (column := PlainColumn.of(glances[n]))
        }
        has_point = self._decimal != "," and any(column.has_point for column in plain.values())
        file = self._with_gaps_filled() if self._has_gaps and self.width > 1 else self._copy
        while True:
            converted = {n: column.sql(f"c{n}", has_point) for n, column in plain.items()}
            try:
                self._fill_cells(file, {n: converted.get(n, f"c{n}") for n in columns})
            except duckdb.InvalidInputException:
                self._refuse_stray_quotes(self.separator)
                raise
            sizes = "".join(f", max(abs(c{n}))" for n in plain)
            _, *largest = self.database.query(f"SELECT count(*){sizes} FROM cells")[0]
            sound = [
                n for n, size in zip(plain, largest, strict=True) if (size or 0) < LONG_INTEGER
            ]
            if len(sound) == len(plain):
                self.has_point = any(column.has_point for column in plain.values())
                self.gap_words = {n: column.words for n, column in plain.items()}
                return
            plain = {n: plain[n] for n in sound}

    def _fill_cells(self, file: Path, columns: Mapping[int, str]) -> None:
        types = ", ".join(f"c{n}: 'VARCHAR'" for n in range(self.width))
        is_empty = " AND ".join(f"coalesce(trim(c{n}), '') = ''" for n in range(self.width))
        selected = "".join(f", {sql} AS v{n}" for n, sql in columns.items())
        names = "".join(f", c{n}" for n in columns)
        # Most rows show by their first cell that they are not empty.
        self.database.query(
            f"CREATE OR REPLACE TABLE cells(is_empty{names}) AS SELECT CASE WHEN c0 >= '!' "
            f"THEN false WHEN {is_empty} THEN true ELSE false END{selected} FROM read_csv("
            f"{path_literal(file)}, delim={literal(self.separator)}, skip={self._skipped}, "
            f"columns={{{types}}}, {_DIALECT}, header=false, auto_detect=false, strict_mode=true)"
        )
        self.count_rows()

    def _with_gaps_filled(self) -> Path:
        """Fills empty lines with separators. DuckDB would skip them, and shift the predictions."""
        with self._records() as records:
            gaps = {records.line_num for row in records if not row}
        filled, row = self._copy.with_name("filled.csv"), self.separator * (self.width - 1) + "\n"
        with (
            self._copy.open(encoding="utf-8", newline="") as lines,
            filled.open("w", encoding="utf-8", newline="") as file,
        ):
            file.writelines(row if n in gaps else line for n, line in enumerate(lines, 1))
        return filled.replace(self._copy)

    def locate(self, column: int, cell: object) -> str | None:
        """The line of the file on which a cell first stands."""
        if (row := self.find(column, cell)) is None:
            return None
        with self._records() as records:
            rows = islice(records, self._skipped, None)
            next(islice(rows if self.width == 1 else filter(None, rows), row, None), None)
            return f"line {records.line_num}"


def _only_separator(lines: list[str]) -> str | None:
    """The first line's separator, if all lines have it equally often.

    Left to itself, DuckDB might take decimal commas for separators.
    """
    found = [mark for mark in _SEPARATORS if mark in lines[0]]
    counts = {line.count(found[0]) for line in lines if line.strip()} if found else set()
    return found[0] if len(counts) == 1 and (len(found) == 1 or found[0] != "|") else None


def _is_cut_at_backslash(row: list[str]) -> bool:
    """An escaped quotation mark before a separator ends its cell, and the real end comes later."""
    return any(cell.endswith("\\") for cell in row) and any(cell.endswith('"') for cell in row)


def _header_under_title(lines: Sequence[str]) -> int:
    """The place of a line of three or more names, if the next lines have as many fields. Else 0."""
    for place, line in enumerate(lines):
        if found := re.match(r'[^"\d,;\t|][^"\n]*?([,;\t|])\S', line):
            counts = [each.count(found[1]) for each in lines[place : place + 3]]
            return place if counts[0] > 1 and counts == counts[:1] * 3 else 0
    return 0
