"""CSV and its relatives. Every cell is text, and no row is dropped."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress, islice
from operator import itemgetter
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
# Of two that fit equally, the first wins, so that decimal commas are not taken for separators.
_SEPARATORS = ";\t,|"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "whitespace": "\t"}
_SINGLE_COLUMN = (
    "The file reads as a single column. Set --separator: one character, tab or whitespace."
)
_STRAY_QUOTE = (
    'has a quotation mark inside a quoted cell. CSV needs such a mark doubled: write "" in place '
    'of \\" or a single ".'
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
        skipped = self._find_separator(options)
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

    def _find_separator(self, options: ReadOptions) -> int:
        """Takes the one that splits most lines alike. Gives the number of lines before those."""
        given = _SEPARATOR_NAMES.get(options.separator or "", options.separator)
        if given is not None and len(given) != 1:
            raise ValueError(f"--separator is one character, tab or whitespace, not {given!r}.")
        first, found = max(0, (options.header_row or 0) - 1), []
        for separator in given or _SEPARATORS:
            with self._records(separator) as records:
                rows = list(islice(records, first, first + TOP_ROWS))
            width, start = _usual_width(rows)
            fitting = sum(_fits(row, width) for row in rows)
            # A single column must not hide a first line that has several names.
            splits = width > 1 or any(row[1:] for row in rows[:1])
            rank = width > 1, splits, fitting, width == 1 and separator == ","
            found.append((rank, separator, width, start if options.header_row is None else first))
        _, self.separator, self.width, skipped = max(found, key=itemgetter(0))
        check_width(self.width)
        top = "\n".join(" ".join(row) for row in rows[:2])
        has_spaces = re.search(r"\d +\d", top) and not re.search(r"\d[-/.]\d+ \d+:", top)
        if self.width == 1 and has_spaces and given is None:
            raise ValueError(_SINGLE_COLUMN)
        return skipped

    def _refuse_broken_line(self) -> None:
        """Names the first line with too few or too many fields, or with a stray quotation mark."""
        with self._copy.open(encoding="utf-8", newline="") as file:
            # DuckDB allows spaces around a quoted cell, and Python's strict reader does not.
            lines = (line.replace(" ", "") for line in file)
            records, problem = csv.reader(lines, delimiter=self.separator, strict=True), ""
            try:
                for row in islice(records, self._skipped, None):
                    if _is_cut_at_backslash(row):
                        problem = _STRAY_QUOTE
                    elif row and not _fits(row, self.width):
                        problem = (
                            f"has {len(row)} field{'s' * (len(row) > 1)}, where most lines have "
                            f"{self.width}. Mend it, or set --skip-footer, --header-row or "
                            "--separator."
                        )
                    if problem:
                        break
            except csv.Error as error:
                problem = _STRAY_QUOTE if "expected after" in str(error) else ""
        if problem:
            raise ValueError(f"Line {records.line_num} {problem}") from None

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
                self._refuse_broken_line()
                raise
            checks = "".join(f", coalesce(max(abs(c{n})), 0) < {LONG_INTEGER}" for n in plain)
            _, *are_sound = self.database.query(f"SELECT count(*){checks} FROM cells")[0]
            if all(are_sound):
                self.has_point = any(column.has_point for column in plain.values())
                self.gap_words = {n: column.words for n, column in plain.items()}
                return
            plain = dict(compress(plain.items(), are_sound))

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


def _fits(row: list[str], width: int) -> bool:
    """Some programs end each line but the header with a separator."""
    return len(row) == width or (width > 1 and row[width:] == [""])


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The number of fields that most rows have, and the place of the first such row."""
    widths = {len(row) for row in rows if row}
    width = max(widths, key=lambda n: (sum(_fits(row, n) for row in rows), n), default=1)
    return width, next((place for place, row in enumerate(rows) if len(row) == width), 0)


def _is_cut_at_backslash(row: list[str]) -> bool:
    """An escaped quotation mark before a separator ends its cell, and the real end comes later."""
    return any(cell.endswith("\\") for cell in row) and any(cell.endswith('"') for cell in row)
