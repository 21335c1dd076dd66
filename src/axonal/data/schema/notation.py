"""Finds how a column writes its numbers or dates: the unit, the decimal mark, the order."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from axonal.data.levels import level_of, mapped, spelt
from axonal.data.options import ReadOptions
from axonal.data.schema import dates
from axonal.data.schema.field import MISSING, Field
from axonal.data.schema.numerals import (
    CLOCK,
    MINUTES,
    is_currency,
    is_usual_unit,
    number_format,
    same_unit,
)
from axonal.data.schema.patterns import pattern_of
from axonal.data.schema.reading import CellError, parse, variants, without_bound
from axonal.data.schema.tally import Tally
from axonal.data.table import as_numbers, kind_of_cell
from axonal.engine.buffers import Array

# A comma in such a cell may as well separate the choices of a list.
LIST = re.compile(r"[1-9]\d?(,[1-9]\d?)+")

DATE = "a date"

PARSED_CELLS, _GLANCED_CELLS = 5000, 200
_SCALES = ("k", "bn")
_SEASON = re.compile(r"\d{4}[-/]\d\d(\d\d)?")
_MONTH_OF_YEAR = re.compile(r"\d\d?/(3[2-9]|[4-9]\d)")


class Readings(NamedTuple):
    """A column's cells, in each of the notations that read the most of them."""

    cells: Tally
    values: dict[Field, Array]
    """As float64, with NaN for what that notation cannot read."""

    @staticmethod
    def of(cells: Tally, base: Field) -> "Readings":
        """Tries each decimal mark, or each order of day, month and year."""
        if cells.values.dtype.kind in "biuf" and base.type == "number" and not base.missing:
            return Readings(cells, dict.fromkeys(variants(base), as_numbers(cells.values)))
        bare = mapped(without_bound, cells.values) if cells.values.dtype == object else cells.values
        found = {field: as_numbers(parse(field, bare)[0]) for field in variants(base)}
        counts = {field: np.count_nonzero(values == values) for field, values in found.items()}
        best = {field: found[field] for field in found if counts[field] == max(counts.values())}
        return Readings(cells, _without_unlikely_order(cells, best))

    @property
    def field(self) -> Field:
        """The first of the notations."""
        return next(iter(self.values))

    @property
    def is_read(self) -> Array:
        """For each cell, whether it has a value in that notation."""
        return ~np.isnan(self.values[self.field])

    @property
    def proof(self) -> str | None:
        """The decimal mark or the order that its cells prove for their table, if any."""
        if len(self.values) > 1:
            return None
        if self.field.type == "date":
            return self.field.date_order if self.field.date_order in dates.ORDERS else None
        texts = (text for text in map(spelt, self.cells.values[self.is_read]) if not text.isdigit())
        return None if all(map(LIST.fullmatch, texts)) else self.field.decimal

    def settled(self, name: str, preferences: Sequence[str | None]) -> Field:
        """The first preferred notation that fits. If none does and it matters, it is an error."""
        setting = "date_order" if self.field.type == "date" else "decimal"
        choices = {getattr(field, setting): field for field in self.values}
        if fitting := [choices[each] for each in preferences if each in choices]:
            return fitting[0]
        values = np.nan_to_num(list(self.values.values()), nan=np.inf)
        for cell in self.cells.values[(values != values[0]).any(axis=0)].tolist():
            options = " or ".join(f"--{setting.replace('_', '-')} {each}" for each in choices)
            advice = f". Set {options} ({setting}= in Python), or --type '{name}=category'."
            problem = "has {cell} on {place}, which can be read in two ways"
            raise CellError(name, cell, problem, advice)
        if len(choices) == 1:
            return self.field
        unsettled = replace(self.field, decimal=None, date_order=None)
        # 01/01/2024 is the same in any order, but needs one.
        unread = [len(parse(each, self.cells.values)[1]) for each in (unsettled, self.field)]
        return unsettled if unread[0] == unread[1] else self.field


class Conventions(NamedTuple):
    """What a table as a whole says about the cells that can be read in two ways."""

    options: ReadOptions
    proofs: set[str | None]
    usual_decimal: str | None

    def preferences(self, trained: Field | None = None) -> list[str | None]:
        """The user's options come first, then what the other columns prove, and then training."""
        marks, orders = self.proofs & {".", ","}, self.proofs & set(dates.ORDERS)
        proven = [next(iter(each)) for each in (marks, orders) if len(each) == 1]
        known = [trained.decimal, trained.date_order] if trained else []
        return [self.options.decimal, self.options.date_order, *proven, *known, self.usual_decimal]


def filled_cells(tally: Tally, missing: Iterable[str]) -> Tally:
    """Enough of a column's cells to judge by, less those that stand for a missing value."""
    cells, gaps = tally.thinned(PARSED_CELLS), MISSING.union(missing)
    if cells.values.dtype != object:
        return cells
    return cells.take(np.array([level_of(cell) not in gaps for cell in cells.values], bool))


def looks(cells: Array) -> Counter[str | None]:
    """Counts what some of the cells look like: `DATE`, the unit of a number, or None for a word."""
    if cells.dtype != object:
        return Counter({DATE if cells.dtype.kind == "M" else "": len(cells)})
    found = Counter[str | None]()
    for cell in cells[:: 1 + len(cells) // _GLANCED_CELLS].tolist():
        look = look_of(without_bound(cell))
        found[next((u for u in found if u and look and same_unit(u, look)), look)] += 1
    return found


def look_of(cell: object) -> str | None:
    """Gives `DATE`, or the unit of a number, which may be empty, or None for a word."""
    if (kind := kind_of_cell(cell)) != "text":
        return DATE if kind == "time" else ""
    return _look_of_pattern(pattern_of(str(cell)))


@lru_cache(1 << 12)
def _look_of_pattern(pattern: str) -> str | None:
    if any(dates.date_format(pattern, order) for order in ("dmy", "ymd", *dates.PERIOD_ORDERS)):
        return DATE
    number = number_format(pattern, ".") or number_format(pattern, ",")
    return number.unit if number else None


def as_dates(cells: Tally, base: Field) -> Readings:
    """Reads them as dates. Seasons like 2011-12, or months like 1/86, must fit throughout."""
    base = replace(base, type="date")
    texts = [cell.strip() for cell in cells.values.tolist() if isinstance(cell, str)]
    numbered = np.array([text for text in texts if text[:1].isdigit()], object)
    for order, sign in zip(dates.PERIOD_ORDERS, (_SEASON, _MONTH_OF_YEAR), strict=True):
        period = replace(base, date_order=order)
        if any(map(sign.fullmatch, numbered)) and not len(parse(period, numbered)[1]):
            return Readings.of(cells, period)
    return Readings.of(cells, base)


def as_measures(cells: Tally, base: Field, found: Counter[str | None]) -> Readings:
    """Reads them as numbers, in the unit that the column has throughout, if any."""
    units = Counter({unit: count for unit, count in found.items() if unit and unit != DATE})
    unit, count = units.most_common(1)[0] if units else ("", 0)
    total = units.total() + found[""]
    if unit == CLOCK or base.type == "duration":
        return Readings.of(cells, _clock(cells.values, replace(base, type="duration")))
    # A spreadsheet drops the sign of a currency, and turns 22% into 0.22.
    if unit and not (is_currency(unit) or unit == "%"):
        is_bare = found[""] > (0 if unit in _SCALES else total / 5)
        if is_bare or not (is_usual_unit(unit) or count > 0.9 * total):
            unit = ""
    return Readings.of(cells, replace(base, type="number", unit=unit))


def _clock(cells: Array, base: Field) -> Field:
    """58:27 is minutes and seconds if that brings it nearer to the cells like 1:00:09."""
    fields = [replace(base, unit=unit) for unit in (CLOCK, MINUTES)]
    hours, minutes = (as_numbers(parse(field, cells)[0]) for field in fields)
    is_short, is_full = hours > minutes, (hours == minutes) & (hours > 0)
    if not (is_short.any() and is_full.any()):
        return fields[0]
    ratio = np.median(hours[is_short]) / np.median(hours[is_full])
    return fields[1] if ratio > np.sqrt(60) else fields[0]


def _without_unlikely_order(cells: Tally, values: dict[Field, Array]) -> dict[Field, Array]:
    """31/03/24 could be in 2031, but only if its last number varies as days do."""
    *others, last = values
    if last.date_order != "ymd" or not others:
        return values
    first_years, last_years = (len(short_years(cells.values, each)) for each in (last, others[0]))
    has_dashes = any("-" in str(cell)[:3] for cell in cells.values[:_GLANCED_CELLS])
    if first_years <= last_years and (has_dashes or last_years >= 20):
        return values
    return {field: values[field] for field in others}


def short_years(cells: Array, field: Field) -> set[int]:
    """The years that are written with two digits, as those two digits."""
    if cells.dtype != object:
        return set()
    early, late = (parse(replace(field, first_year=year), cells)[0] for year in (1900, 2000))
    years = early[early < late].astype("datetime64[Y]").astype(int) + 1970
    return set((years % 100).tolist())
