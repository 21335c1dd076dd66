"""One sheet of a spreadsheet. Numbers, dates and times keep their types."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from axonal.data.files.header import TOP_ROWS, Expected, find_layout, is_empty, named_row
from axonal.data.files.source import Source
from axonal.data.levels import as_text
from axonal.data.options import ReadOptions
from axonal.data.table import LONG_INTEGER, Table
from axonal.engine.buffers import Array

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class _Cells(NamedTuple):
    table: Table

    def read(self) -> Table:
        return self.table


class Sheet(Source):
    """It is read whole: no sheet has more than about a million rows."""

    def __init__(self, path: Path, options: ReadOptions, expected: Expected) -> None:
        name, rows = _read_sheet(path, options.sheet, expected)
        rows = _trimmed(rows)
        rows = _trimmed(rows[: max(0, len(rows) - options.skip_footer)])
        top = rows[: (options.header_row or 0) + TOP_ROWS]
        if (options.header_row or 0) > len(rows):
            raise ValueError(f"The sheet {name!r} has no row {options.header_row}.")
        header, self._first, self.has_units_row = find_layout(top, options.header_row, expected)
        self.names = None if header is None else list(map(as_text, rows[header]))
        place = "no header" if header is None else f"header on row {header + 1}"
        self.description, self.width = f"sheet {name!r}, {place}", len(rows[0]) if rows else 0
        del rows[: self._first]
        self._columns = list(map(_column, zip(*rows, strict=True)))
        self._filled = np.array([not is_empty(row) for row in rows], bool)
        self.rows, self.empty_rows = len(rows), int((~self._filled).sum())

    def slice(self, columns: Mapping[str, int], start: int, end: int, keep_empty: bool) -> _Cells:
        kept = self._filled[start:end] | keep_empty
        cells = {name: self._columns[n][start:end] for name, n in columns.items()}
        return _Cells(Table(cells, len(kept)).take(kept))

    def locate(self, column: int, cell: object) -> str | None:
        """By the sheet's own numbers."""
        row = self.find(column, cell)
        return None if row is None else f"row {self._first + row + 1}"


def _read_sheet(
    path: Path, wanted: str | None, expected: Expected
) -> tuple[str, list[list[object]]]:
    """The first visible one that has the expected columns, or else any cells."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with path.open("rb") as file:  # Its content tells the format, whatever its name.
            book = CalamineWorkbook.from_filelike(file)
        if wanted and wanted not in book.sheet_names:
            raise ValueError(f"There is no sheet {wanted!r}, only {book.sheet_names}.")
        shown = [
            sheet.name
            for sheet in book.sheets_metadata
            if (sheet.visible, sheet.typ) == (SheetVisibleEnum.Visible, SheetTypeEnum.WorkSheet)
        ]
        first: tuple[str, list[list[Any]]] = wanted or "", []
        for name in [wanted] if wanted else shown:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
            is_wanted = not expected.names or named_row(rows[:TOP_ROWS], expected.names) is not None
            if rows and is_wanted:
                return name, rows
            first = first if first[1] else (name, rows)
    except CalamineError as error:
        raise ValueError(f"Cannot read {path.name} as a spreadsheet: {error}") from None
    return first


def _trimmed(rows: list[list[object]]) -> list[list[object]]:
    while rows and is_empty(rows[-1]):
        rows.pop()
    return rows


def _column(cells: tuple[object, ...]) -> Array:
    values = np.fromiter((None if cell == "" else cell for cell in cells), object, len(cells))
    if {float, int, type(None)}.issuperset(map(type, values)):
        numbers = values.astype(np.float64)
        if not (np.abs(numbers) >= LONG_INTEGER).any():
            return numbers
    return values
