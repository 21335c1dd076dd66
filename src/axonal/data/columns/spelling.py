"""How one column writes its values, and the reading of its cells by that."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from axonal.data.columns.dates import NO_TIME, ORDERS, counted_dates, date_format, excel_days
from axonal.data.columns.levels import as_text, level_of
from axonal.data.columns.numerals import CLOCK, is_currency, is_usual_unit, number_format, same_unit
from axonal.data.columns.patterns import by_pattern
from axonal.data.table import (
    Kind,
    as_numbers,
    as_time,
    has_long_integers,
    is_missing,
    kind_of_cell,
)
from axonal.engine.buffers import Array

MISSING = frozenset({"", "na", "n/a", "#n/a", "?", "nan", "nat", "null", "<na>", "\\n"})
"""Missing in any column, as `level_of` spells them."""

NO_NUMBER = MISSING | {
    *("-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "*", "n.a.", "n.a", "nil", "none"),
    *("unknown", "missing", "not available", "not applicable", "total", "totals", "sum"),
    *("grand total", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
"""Missing where a number or a date is expected, but a level like any other in a category."""

_BOUND = re.compile(r"[<>≤≥~]=? ?\D?\d.*")

# Cells are read this many at a time, which keeps the work in the cache.
BLOCK_CELLS = 1 << 16
USUAL_FIRST_YEAR = 1940
# A spelling with this unit takes a number in any of the usual ones.
_ANY_UNIT = "*"


def is_bound(level: str) -> bool:
    """Whether it only bounds a number, as "<5" does."""
    return bool(_BOUND.fullmatch(level))


class CellError(ValueError):
    """A cell that cannot be read. Whoever knows the source sets its `place`."""

    def __init__(self, column: str, cell: object, before: str, after: str) -> None:
        super().__init__(column, cell, before, after)
        self.column, self.cell, self.place = column, cell, "a row"

    def placed(self, columns: Mapping[str, Array]) -> "CellError":
        """With the place of the cell among these columns, counted from 0 as in Python."""
        if self.column in columns:
            cells = enumerate(map(level_of, columns[self.column]))
            row = next((row for row, level in cells if level == level_of(self.cell)), None)
            self.place = self.place if row is None else f"row {row}"
        return self

    def __str__(self) -> str:
        column, cell, before, after = self.args
        written = repr(cell) if isinstance(cell, str) else as_text(cell)
        shown = written if len(written) < 80 else f"{written[:70]}..."
        problem = before.replace("{place}", self.place).replace("{cell}", shown)
        return f"Column {column!r} {problem}{after}"


class Reading(NamedTuple):
    """A column's values, with gaps where its cells could not be read."""

    values: Array
    unread: Array
    """The rows whose cells are neither values nor empty."""


@dataclass(frozen=True)
class Spelling:
    """All that is needed to turn one column's cells into values."""

    kind: Kind = "text"
    decimal: str | None = None
    """The decimal mark, or None if nothing has shown it."""
    date_order: str | None = None
    """Of "d", "m" and "y", or None if nothing has shown it."""
    first_year: int | None = None
    """The first of the hundred years for which two digits stand."""
    unit: str = ""
    percent: int = -2
    """The power of ten of a percent sign: 22% is 0.22, or with 0 it is 22."""
    missing: tuple[str, ...] = ()
    """What else stands for a missing value, as `level_of` spells it."""
    has_words: bool = False
    """Whether any other word among its numbers or dates is missing too."""

    @cached_property
    def missing_numbers(self) -> Array:
        """The numbers among `missing`, such as -999."""
        spelling = Spelling("number", self.decimal, unit=_ANY_UNIT)
        numbers = spelling.parse(np.array(self.missing, object)).values
        return as_numbers(numbers)[~np.isnan(as_numbers(numbers))]

    def is_typed(self, cells: Array) -> bool:
        """Whether the cells are values as they stand."""
        if self.kind == "time":
            return cells.dtype.kind == "M"
        return cells.dtype.kind in "biuf" and not self.missing

    def read(self, name: str, cells: Array) -> Array:
        """Numbers or times, with gaps for what is missing. Any other cell is a `CellError`."""
        if self.is_typed(cells):
            return cells
        values, unread = self.parse(cells)
        for cell in self._refused(list(dict.fromkeys(cells[unread].tolist()))):
            held = f"{self.kind}s" + f" in {self.unit}" * bool(self.unit)
            after = (
                ". Mend it, or declare it with --missing (missing= in Python). For a last line, "
                "there is --skip-footer."
            )
            if held == "numbers" and self._has_measure(cell):
                held, after = (
                    "numbers with no unit",
                    ". Write it as a plain number, in the unit of training.",
                )
            raise CellError(name, cell, f"holds {held}, but {{place}} has {{cell}}", after)
        return values

    def _has_measure(self, cell: object) -> bool:
        return not len(replace(self, unit=_ANY_UNIT).parse(np.array([cell], object)).unread)

    def _refused(self, cells: list[object]) -> list[object]:
        """The unread cells that are errors, and not missing values.

        Even where words count as missing, a value in another notation or unit must not pass for
        one.
        """
        words = [c for c in cells if (w := level_of(c)) not in NO_NUMBER and w not in self.missing]
        if not (self.has_words and words):
            return words
        unread = set(range(len(words)))
        for other in self.alternatives():
            unread &= set(other.parse(np.fromiter(words, object)).unread.tolist())
        return [word for row, word in enumerate(words) if row not in unread]

    def alternatives(self) -> list["Spelling"]:
        """The plain spellings of this kind, one for each decimal mark or order of dates."""
        if self.kind == "number":
            return [Spelling("number", decimal, unit=_ANY_UNIT) for decimal in ".,"]
        return [Spelling("time", date_order=o, first_year=self.first_year) for o in ORDERS]

    def parse(self, cells: Array) -> Reading:
        """Numbers as float64, or as objects if that would lose digits. Times as datetime64."""
        if cells.dtype != object:
            values, unread = self._parse_typed(cells)
        elif len(cells) > BLOCK_CELLS:
            starts = range(0, len(cells), BLOCK_CELLS)
            parts = [self.parse(cells[start : start + BLOCK_CELLS]) for start in starts]
            return Reading(
                np.concatenate([part.values for part in parts]),
                np.concatenate([p.unread + n for p, n in zip(parts, starts, strict=True)]),
            )
        else:
            values, unread = self._parse_objects(cells)
        if self.missing and self.kind == "number":
            gaps = np.isin(as_numbers(values), self.missing_numbers)
            exact = values.astype(object) if has_long_integers(values) else values
            values = np.where(gaps, np.nan, exact) if gaps.any() else values
        return Reading(values, unread)

    def _parse_typed(self, cells: Array) -> Reading:
        values = cells
        if self.kind == "time" and cells.dtype.kind != "M":
            values = counted_dates(as_numbers(cells), self.first_year or USUAL_FIRST_YEAR)
        elif self.kind == "number" and cells.dtype.kind == "M":
            # `first_year` is set only if training's numbers were in the range of Excel's dates.
            values = excel_days(as_numbers(cells)) + (0 if self.first_year else np.nan)
        return Reading(values, np.flatnonzero((values != values) & (cells == cells)))

    def _parse_objects(self, cells: Array) -> Reading:
        is_text = np.fromiter(map(isinstance, cells, repeat(str)), bool, len(cells))
        others: dict[Kind, list[int]] = {"number": [], "time": [], "text": []}
        for row in np.flatnonzero(~is_text).tolist():
            if not is_missing(cell := cells[row]):
                others[kind_of_cell(cell)].append(row)
        pieces: list[tuple[Array, Array]] = []
        if rows := others["number"]:
            exact = self.kind == "number" and has_long_integers(cells[rows])
            pieces.append((np.array(rows), cells[rows] if exact else as_numbers(cells[rows])))
        if rows := others["time"]:
            pieces.append((np.array(rows), np.array(list(map(as_time, cells[rows])))))
        texts = np.r_[np.flatnonzero(is_text), others["text"]].astype(np.intp)
        strings = [*cells[is_text].tolist(), *map(str, cells[others["text"]])]
        unread = np.zeros(len(cells), bool)
        for pattern, members, digits in by_pattern(strings) or ():
            if (piece := self._parse_pattern(pattern, digits)) is not None:
                pieces.append((texts[members], piece))
            elif pattern.strip():
                unread[texts[members]] = True
        dtype = object if any(piece.dtype == object for _, piece in pieces) else float
        values = np.full(len(cells), NO_TIME if self.kind == "time" else np.array(np.nan, dtype))
        for members, piece in pieces:
            values[members] = found = self._parse_typed(piece).values
            unread[members] = found != found
        return Reading(values, np.flatnonzero(unread))

    def _parse_pattern(self, pattern: str, digits: Array) -> Array | None:
        if number := number_format(pattern, self.decimal or "."):
            if self.kind == "time":
                return None if number.unit else as_numbers(number.values(digits, 0))
            return number.values(digits, self.percent) if self._takes(number.unit) else None
        date = date_format(pattern, self.date_order or "dmy")
        if date and (self.date_order or not date.is_ordered):
            return date.values(digits, self.first_year or USUAL_FIRST_YEAR)
        return None

    def _takes(self, unit: str) -> bool:
        if not unit or self.unit == _ANY_UNIT:
            return not unit or is_usual_unit(unit)
        if self.unit:
            return same_unit(self.unit, unit)
        # A spreadsheet shows plain numbers in these forms. Any other unit may not be training's.
        return unit in ("%", CLOCK) or is_currency(unit)
