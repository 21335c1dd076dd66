"""Turns a column's cells into values, as its `Field` says."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import repeat

import numpy as np

from axonal.data.levels import as_text, level_of, mapped, spelt, with_names, without_levels
from axonal.data.schema import dates
from axonal.data.schema.field import MISSING, NO_NUMBER, Field
from axonal.data.schema.numerals import (
    CLOCK,
    MINUTES,
    is_sign,
    is_usual_unit,
    number_format,
    same_unit,
)
from axonal.data.schema.patterns import by_pattern
from axonal.data.table import (
    Kind,
    as_numbers,
    as_time,
    has_long_integers,
    is_missing,
    kind_of_cell,
)
from axonal.engine.buffers import Array

ANY_UNIT = "*"
"""A field with this unit takes a number in any of the usual ones."""

BOUND = re.compile(r"[<>≤≥~≈]=? ?(\D?\d.*)|(\D?\d[\d.,' ]*)\+(\D*)")

# Cells are read this many at a time, which keeps the work in the cache.
_BLOCK_CELLS = 1 << 16
_PLAIN_TYPES = frozenset({float, type(None)})


@dataclass(frozen=True)
class Word:
    """A cell among numbers or dates that has a level of its own, such as "DNF" or "<5"."""

    text: str
    number: float = field(default=np.nan, compare=False)

    def __float__(self) -> float:
        return self.number

    def __str__(self) -> str:
        return self.text


class CellError(ValueError):
    """A cell that cannot be read. Whoever knows the source sets its `place`."""

    def __init__(self, column: str, cell: object, before: str, after: str) -> None:
        super().__init__(column, cell, before, after)
        self.column, self.cell, self.place = column, cell, "a row"

    def placed(self, columns: Mapping[str, Array]) -> "CellError":
        """With the place of the cell among these columns, counted from 0 as in Python."""
        cells = enumerate(map(level_of, columns.get(self.column, ())))
        row = next((row for row, level in cells if level == level_of(self.cell)), None)
        self.place = self.place if row is None else f"row {row}"
        return self

    def __str__(self) -> str:
        column, cell, before, after = self.args
        written = repr(cell) if isinstance(cell, str) else as_text(cell)
        shown = written if len(written) < 80 else f"{written[:70]}..."
        problem = before.replace("{place}", self.place).replace("{cell}", shown)
        return f"Column {column!r} {problem}{after}"


def read(name: str, field: Field, cells: Array, zone: str = "") -> Array:
    """Numbers or times, which are objects if a `Word` is among them. Other cells stay as written.

    `zone` is that of a column of datetime64, which holds UTC.
    """
    if not field.is_quantity:
        cells = without_levels(cells, field.missing)
        if field.classes:
            cells = with_names(cells, field.classes, lambda cell: spelt(cell) or None)
        return cells
    if cells.dtype == object and _PLAIN_TYPES.issuperset(map(type, cells)):
        cells = cells.astype(np.float64)
    if field.type == "date" and cells.dtype.kind == "M":
        return dates.on_clock(cells, field.zone or zone) if zone else cells
    if field.type != "date" and cells.dtype.kind in "biuf" and not (field.missing or field.unit):
        return cells
    values, unread = parse(field, cells)
    if field.unit == "%":
        _refuse_points(name, cells[np.abs(as_numbers(values)) > field.largest_bare])
    if field.padded:
        unread = np.r_[unread, np.flatnonzero([cell in field.padded for cell in cells.tolist()])]
    if not len(unread) or not (words := _words(name, field, cells[unread].tolist())):
        return values
    values = as_numbers(values).astype(object)
    values[unread] = [words.get(cell, np.nan) for cell in cells[unread].tolist()]
    return values


def _refuse_points(name: str, large: Array) -> None:
    """Among percentages, a bare 22 more likely means 22% than 2200%."""
    for cell in large.tolist():
        if "%" not in str(cell):
            advice = ". Write a percentage as 22% or as 0.22."
            raise CellError(name, cell, "holds percentages, but {place} has {cell}", advice)


def _words(name: str, field: Field, unread: list[object]) -> dict[object, Word]:
    """The word for each cell that is no missing value. A value in another notation is an error."""
    gaps = MISSING.union(field.missing)
    cells = np.fromiter((c for c in dict.fromkeys(unread) if level_of(c) not in gaps), object)
    if not len(cells):
        return {}
    bare = mapped(without_bound, cells) if field.has_bounds else cells
    numbers = as_numbers(parse(field, bare)[0])
    is_foreign = in_any_notation(field, bare)
    words = {}
    for cell, number, foreign in zip(cells.tolist(), numbers.tolist(), is_foreign, strict=True):
        is_allowed = field.has_words or level_of(cell) in NO_NUMBER
        if np.isnan(number) and (foreign or not is_allowed):
            raise _refusal(name, field, cell, foreign)
        words[cell] = Word(spelt(cell), number)
    return words


def without_bound(cell: object) -> object:
    """The 5 of "<5" or of "5+". Any other cell stays as it is."""
    match = isinstance(cell, str) and BOUND.fullmatch(cell.strip())
    return "".join(filter(None, match.groups())) if match else cell


def in_any_notation(field: Field, cells: Array) -> Array:
    """Whether each is a value with some unit, decimal mark or order of dates."""
    unit = "" if field.type == "date" else ANY_UNIT
    others = variants(replace(field, unit=unit, percent=-2, missing=()))
    found = np.any([~np.isnan(as_numbers(parse(other, cells)[0])) for other in others], axis=0)
    if field.unit and field.type == "number":  # Beside "3 kg", even "3 stone" is a measure.
        for pattern, rows, _ in by_pattern(list(map(str, cells))):
            found[rows] |= any(number_format(pattern, mark) for mark in ".,")
    return np.asarray(found)


def _refusal(name: str, field: Field, cell: object, is_value: bool) -> CellError:
    held = f"{field.type}s"
    advice = "Mend it, or declare it with --missing (missing= in Python)"
    if not is_value:
        advice += ". For a last line, there is --skip-footer"
    elif field.type == "date":
        held += f" in the order {field.date_order}" if field.date_order else ""
    else:
        held += f" in {field.unit}" if field.unit else " with no unit"
        held += " and a decimal comma" if field.decimal == "," else ""
    advice += f". If the column holds levels, train with --type '{name}=category' (column_types=)."
    return CellError(name, cell, f"holds {held}, but {{place}} has {{cell}}", f". {advice}")


def variants(field: Field) -> list[Field]:
    """The same field with each decimal mark, or with each order of day, month and year."""
    if field.type != "date":
        return [replace(field, decimal=mark) for mark in ".,"]
    if field.date_order in dates.PERIOD_ORDERS:
        return [field]
    return [replace(field, date_order=order) for order in dates.ORDERS]


@lru_cache(256)
def missing_numbers(missing: tuple[str, ...], decimal: str | None) -> Array:
    """The numbers among a field's `missing`, such as -999."""
    values, _ = parse(Field("number", decimal=decimal, unit=ANY_UNIT), np.array(missing, object))
    return as_numbers(values)[~np.isnan(as_numbers(values))]


def parse(field: Field, cells: Array) -> tuple[Array, Array]:
    """The values, and the rows whose cells are neither values nor empty.

    Numbers are float64, or objects if that would lose digits. Times are datetime64.
    """
    if cells.dtype != object:
        values = _of_typed(field, cells)
        unread = np.flatnonzero((values != values) & (cells == cells))
    else:
        blocks = (cells[n : n + _BLOCK_CELLS] for n in range(0, max(1, len(cells)), _BLOCK_CELLS))
        parts, masks = zip(*(_parse_objects(field, block) for block in blocks), strict=True)
        values, unread = np.concatenate(parts), np.flatnonzero(np.concatenate(masks))
    if field.missing and field.type != "date":
        gaps = np.isin(as_numbers(values), missing_numbers(field.missing, field.decimal))
        exact = values.astype(object) if has_long_integers(values) else values
        values = np.where(gaps, np.nan, exact) if gaps.any() else values
    return values, unread


def _of_typed(field: Field, cells: Array) -> Array:
    if field.type == "date" and cells.dtype.kind != "M":
        return dates.counted_dates(as_numbers(cells), field.first_year, field.unit == dates.DAYS)
    if field.type != "date" and cells.dtype.kind == "M":
        # `first_year` is set only if training's numbers were in the range of Excel's dates.
        return dates.excel_days(as_numbers(cells)) + (0 if field.first_year else np.nan)
    return cells


def _parse_objects(field: Field, cells: Array) -> tuple[Array, Array]:
    is_text = np.fromiter(map(isinstance, cells, repeat(str)), bool, len(cells))
    others: dict[Kind, list[int]] = {"number": [], "time": [], "text": []}
    for row in np.flatnonzero(~is_text).tolist():
        if not is_missing(cell := cells[row]):
            others[kind_of_cell(cell)].append(row)
    pieces: list[tuple[Array, Array]] = []
    if rows := others["number"]:
        exact = field.type != "date" and has_long_integers(cells[rows])
        pieces.append((np.array(rows), cells[rows] if exact else as_numbers(cells[rows])))
    if rows := others["time"]:
        pieces.append((np.array(rows), _clock_times(cells[rows].tolist(), field.zone)))
    texts = np.r_[np.flatnonzero(is_text), others["text"]].astype(np.intp)
    strings = [*cells[is_text].tolist(), *map(str, cells[others["text"]])]
    unread = np.zeros(len(cells), bool)
    for pattern, members, digits in by_pattern(strings):
        if (piece := _parse_pattern(field, pattern, digits)) is not None:
            pieces.append((texts[members], piece))
        elif pattern.strip():
            unread[texts[members]] = True
    dtype = object if any(piece.dtype == object for _, piece in pieces) else float
    values = np.full(len(cells), dates.NO_TIME if field.type == "date" else np.array(np.nan, dtype))
    for members, piece in pieces:
        values[members] = found = _of_typed(field, piece)
        unread[members] = found != found
    return values, unread


def _clock_times(cells: list[datetime.date], zone: str) -> Array:
    is_zoned = np.array([getattr(cell, "tzinfo", None) is not None for cell in cells])
    if not zone:
        pairs = zip(cells, is_zoned, strict=True)
        cells = [cell.replace(tzinfo=None) if zoned else cell for cell, zoned in pairs]  # type: ignore[call-arg]
    times = np.array(list(map(as_time, cells)))
    return np.where(is_zoned, dates.on_clock(times, zone), times) if zone else times


def _parse_pattern(field: Field, pattern: str, digits: Array) -> Array | None:
    number = number_format(pattern, field.decimal or ".")
    if number and field.type == "date" and not number.unit:
        return as_numbers(number.values(digits, field))
    if number and field.type != "date":
        return number.values(digits, field) if _takes(field, number.unit) else None
    date = dates.date_format(pattern, field.date_order or "dmy")
    if date and (field.date_order or not date.is_ordered):
        return date.values(digits, field.first_year, field.zone)
    return None


def _takes(field: Field, unit: str) -> bool:
    if not unit or field.unit == ANY_UNIT:
        return not unit or is_usual_unit(unit)
    if field.unit:
        return same_unit(CLOCK if field.unit == MINUTES else field.unit, unit)
    # A spreadsheet shows plain numbers in these forms. Any other unit may not be training's.
    return unit == CLOCK or is_sign(unit) or (unit == "%" and field.percent is not None)
