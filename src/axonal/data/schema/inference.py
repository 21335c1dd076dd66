"""Decides each column's type and views. No choice here may make two different values one."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from axonal.data.levels import level_of, listed, spelt
from axonal.data.schema import dates
from axonal.data.schema.categories import category_field, merged_spellings
from axonal.data.schema.field import MISSING, NO_NUMBER, Field, Role
from axonal.data.schema.notation import (
    DATE,
    LIST,
    PARSED_CELLS,
    Conventions,
    Readings,
    as_dates,
    as_measures,
    filled_cells,
    looks,
    short_years,
)
from axonal.data.schema.numerals import is_currency
from axonal.data.schema.reading import BOUND, CellError, in_any_notation, parse
from axonal.data.schema.tally import Tally
from axonal.data.table import has_long_integers
from axonal.engine.buffers import Array

# Up to this many different values may well be the levels of a category.
_FEW_VALUES = 12
_MOST_FAR = 3
# How many of the lowest and of the highest values may be far. The largest sets are tried first.
_END_SIZES = sorted(product(range(_MOST_FAR + 1), repeat=2), key=sum, reverse=True)
_EXCEL_DAYS = 10_000, 60_000  # From 1927 to 2064.
_IDENTIFIER_NAME = re.compile(
    r"(?i:^(index|idx|row|row[ _]?(names?|num|number|id)|unnamed: 0(\.\d+)?|)$"
    r"|(^|[\W_])(id|uuid|key)$)|[a-z0-9]I[dD]$"
)
_DATE_NAME = re.compile(
    r"(?<![^\W_])(?i:(?<!to.)(date|datetime|datum|fecha|timestamp|dob|birthday))(?![a-z])"
    r"|(?<!To)(?<=[a-z])Date|(?i:_at$|^(last.?)?(born|sign.?up|created|updated|joined|hired|day)"
    r"(.?at|.?on)?$)"
)
# As in the version 3.8.10, or the mixture 20-10-10.
_UNPADDED_DATE = re.compile(r"[1-9]\d?[-.][1-9]\d?[-.]\d\d?")
_LEADING_ZERO = re.compile(r"""(='|="|'|-)?0\d+"?""")
_PLACEHOLDER = re.compile(r"9+[6-8]?(\.\d+)?|(\d)\2\2+|3276[78]|65535|\d+-(01-01|12-3[01]).*")
# As in the band of ages 50-, or the network 4G.
_MARKED = re.compile(r"\d+-|\(\d+\)|\d+[^\W\d]")


class TalliedColumn(NamedTuple):
    """All that is known of a column before its type is decided."""

    name: str
    tally: Tally
    base: Field
    """What the user has declared, and the time zone of typed cells."""
    role: Role = "input"


def sounds_like_identifier(name: str) -> bool:
    """Whether the name suggests that its numbers are labels."""
    return bool(_IDENTIFIER_NAME.search(name.strip()))


def sounds_like_date(name: str) -> bool:
    """Whether numbers under this name may be Excel's count of days, or the like."""
    return bool(_DATE_NAME.search(name))


def as_values(column: TalliedColumn, has_order: bool) -> Readings | None:
    """The column's readings as numbers or dates, or None if its cells are levels or text."""
    name, tally, base, role = column
    if role == "labels" or base.type in ("text", "ignore"):
        return None
    cells = filled_cells(tally, base.missing)
    found = looks(cells.values)
    if base.type == "date" or cells.values.dtype.kind == "M":
        return as_dates(cells, base if found[DATE] else replace(base, unit=dates.DAYS))
    if base.is_quantity or role == "regression":
        return as_measures(cells, base, found)
    is_named = role == "input" and not base.is_declared and sounds_like_date(name)
    if found[DATE] and _are_dates(readings := as_dates(cells, base), is_named or has_order):
        return readings
    if found[None] + found[DATE] >= found.total() / 2:
        return None
    readings = as_measures(cells, base, found)
    if not _are_numbers(readings, role):
        return None
    if is_named and (as_dates(cells, base).is_read == readings.is_read).all():
        return as_dates(cells, replace(base, unit=dates.DAYS))
    return readings


def _are_dates(readings: Readings, is_expected: bool) -> bool:
    cells, is_read = readings.cells.values, readings.is_read
    if is_expected or not all(_UNPADDED_DATE.fullmatch(spelt(cell)) for cell in cells[is_read]):
        return _are_most(readings)
    has_others = any(spelt(cell)[:1].isdigit() for cell in cells[~is_read])
    return bool(is_read.sum() > 2 * _FEW_VALUES and not has_others)


def _are_most(readings: Readings) -> bool:
    """Whether most cells are values. A few levels in several notations are better left levels."""
    cells, is_read = readings.cells, readings.is_read
    if is_read.all():
        return True
    unread = cells.values[~is_read]
    foreign = int(in_any_notation(readings.field, unread).sum())
    codes = sum(bool(re.search(r"\d", spelt(cell))) for cell in unread) - foreign
    most = 4 * _FEW_VALUES if np.median(cells.counts) > 2 else _FEW_VALUES
    is_mixed = foreign or codes > len(is_read) / 5
    if (is_mixed and len(is_read) <= most) or codes > foreign > 0:
        return False
    return bool(is_read.sum() + foreign > len(is_read) / 2)


def _are_numbers(readings: Readings, role: Role) -> bool:
    cells, unit = readings.cells.values, readings.field.unit
    if cells.dtype != object:
        return True
    if not _are_most(readings):
        return False
    texts, is_few = list(map(spelt, cells[readings.is_read])), len(cells) <= _FEW_VALUES
    numbers = readings.values[readings.field]
    is_whole = not (numbers > np.floor(numbers)).any()
    if is_whole and any(map(_LEADING_ZERO.fullmatch, texts)):
        return False
    if (is_few or not unit) and all(BOUND.fullmatch(t) or _MARKED.fullmatch(t) for t in texts):
        return False
    if role == "input":
        return True
    if any(text.lower() in ("true", "false") for text in texts):
        return False
    has_levels = any(map(BOUND.fullmatch, texts)) or _padded(readings)
    is_plain = readings.is_read.all() and not has_levels
    if role == "classification":
        return bool(is_plain and is_whole and not unit)
    is_amount = readings.field.type == "duration" or unit in ("", "%") or is_currency(unit)
    return not is_few or bool(is_plain and is_amount)


def field_of(
    column: TalliedColumn,
    readings: Readings | None,
    conventions: Conventions,
    gap_words: Collection[str],
) -> Field:
    """The schema's entry for a column, from its `readings`."""
    name, tally, base, role = column
    if readings is None or (role == "classification" and readings.field.type == "date"):
        return category_field(tally, base, role, gap_words)
    is_category = base.is_declared and not base.is_quantity
    try:
        field = readings.settled(name, conventions.preferences())
    except CellError:
        if not (is_category or role == "classification"):
            raise
        return category_field(tally, base, role, gap_words)
    is_guessed = role == "input" and not base.is_declared
    is_long = role != "classification" and has_long_integers(parse(field, readings.cells.values)[0])
    if is_category or (is_long and _are_labels(column)):
        levels = category_field(tally, base, role, gap_words)
        is_faithful = readings.is_read.all() and not (levels.is_exact or _padded(readings))
        notation = replace(field, zone="UTC") if field.type == "date" else field
        return replace(levels, notation=notation, has_text=False) if is_faithful else levels
    numbers = readings.values.get(field, readings.values[readings.field])
    if not np.isfinite(numbers).any():
        return field
    if is_long and np.isfinite(numbers).sum() > 1 and np.nanmin(numbers) == np.nanmax(numbers):
        if is_guessed:
            return Field("ignore")
        raise ValueError(
            f"The numbers in {name!r} differ only after their 16th digit, which a quantity does "
            "not keep. Subtract the lowest from them, or if they are labels, use them as classes."
        )
    if role == "input" and tally.values.dtype == object:
        is_thinned = len(tally.values) > PARSED_CELLS
        has_words = is_thinned or len(parse(field, readings.cells.values)[1]) > 0
        field = replace(field, has_words=has_words)
    field = _with_levels(column, field, readings, numbers) if is_guessed else field
    if field.type == "date":
        is_usual = np.isfinite(numbers) & ~np.isin(numbers, field.far)
        return _with_century(field, readings.cells.values, numbers[is_usual])
    return _with_percentages(field, readings, numbers) if field.is_quantity else field


def _are_labels(column: TalliedColumn) -> bool:
    """Of whole numbers that are too long for float64. They may also be nanoseconds, say."""
    if column.base.is_declared or column.role == "regression":
        return False
    if column.role == "input":
        return not column.tally.is_unique
    return len(column.tally.values) <= _FEW_VALUES


def _with_levels(column: TalliedColumn, field: Field, readings: Readings, numbers: Array) -> Field:
    """Adds the levels of a number or a date. A column that only counts the rows is left out."""
    cells, is_read = readings.cells, np.isfinite(numbers)
    values, counts = numbers[is_read], cells.counts[is_read]
    if cells.values.dtype == object:
        values, places = np.unique(values, return_inverse=True)
        counts = np.bincount(places, counts)
    is_whole = field.type == "number" and bool((values == np.floor(values)).all())
    is_named = sounds_like_identifier(column.name)
    if is_whole and is_named and column.tally.is_unique and np.ptp(values) < 2 * cells.rows:
        return Field("ignore")
    is_list = readings.field.decimal == "," and not readings.proof
    is_list = is_list and any(LIST.fullmatch(spelt(cell)) for cell in cells.values)
    is_label = is_named or (~is_read).sum() > max(_FEW_VALUES, len(values) / 5)
    has_codes = bool(is_list or (is_whole and is_label and counts.max() > 1))
    far = () if has_codes else far_values(values, counts, field.type == "date")
    far += tuple(np.unique(numbers[np.isinf(numbers)]).tolist())
    return replace(field, far=far, has_codes=has_codes, padded=_padded(readings))


def far_values(values: Array, counts: Array, are_dates: bool, least: int = 2) -> tuple[float, ...]:
    """Of sorted values, those that lie far from all the others, and stand in `least` rows."""
    size = len(values)
    if max(counts[:_MOST_FAR].max(), counts[-_MOST_FAR:].max()) < least:
        return ()
    for low, high in _END_SIZES:
        if 0 < low + high < size / 2:
            rest = values.item(low), values.item(size - high - 1), size - low - high
            # The value next to the rest must be far, however seldom it is.
            if low and not _is_far(values.item(low - 1), *rest, are_dates):
                continue
            if high and not _is_far(values.item(size - high), *rest, are_dates):
                continue
            ends = [n for n in (*range(low), *range(size - high, size)) if counts[n] >= least]
            if ends and all(_is_far(values.item(n), *rest, are_dates) for n in ends):
                return tuple(values[ends].tolist())
    return ()


def _is_far(value: float, low: float, high: float, others: int, is_date: bool) -> bool:
    """A placeholder such as 999 or 1900-01-01 need not be as far as other values. 0 never is."""
    distance, width = max(low - value, value - high), high - low
    # Few values show little of their range.
    reach = (2 + 20 / others) * width
    if distance <= (5 * width / others if value < 0 <= low and not is_date else reach):
        return False
    is_placeholder = _PLACEHOLDER.fullmatch(spelt(dates.as_date(value) if is_date else abs(value)))
    return bool(is_placeholder or (value and distance > 100 * reach))


def _padded(readings: Readings) -> tuple[str, ...]:
    """The repeated cells, like 3.10, of which the column also has a shorter form, like 3.1."""
    cells = readings.cells
    if cells.values.dtype != object or readings.field.decimal == ",":
        return ()
    texts = {cell for cell in cells.values[cells.counts > 1].tolist() if isinstance(cell, str)}
    found = (text for text in texts if re.fullmatch(r"\d+\.\d*[1-9]0+", text))
    return tuple(sorted(text for text in found if text.rstrip("0") in texts))


def _with_percentages(field: Field, readings: Readings, numbers: Array) -> Field:
    """Settles from training's range what a percent sign, or a typed date, means later."""
    sizes = np.where(np.isfinite(numbers) & ~np.isin(numbers, field.far), np.abs(numbers), 0)
    if field.unit == "%":
        signed = sizes[["%" in str(cell) for cell in readings.cells.values]].max(initial=0)
        return replace(field, largest_bare=max(field.largest_bare, math.ceil(3 * signed)))
    if field.unit:
        return field
    largest = sizes.max()
    is_days = _EXCEL_DAYS[0] <= np.nanmin(numbers) and largest <= _EXCEL_DAYS[1]
    # Numbers a little above 1 may be fractions as well as percentage points.
    percent = -2 if largest <= 1 else 0 if largest > 2 else None
    return replace(field, percent=percent, first_year=1960 if is_days else None)


def _with_century(field: Field, cells: Array, seconds: Array) -> Field:
    if all(re.search(r"(?i)\d ?(z|utc|gmt)$", spelt(cell)) for cell in cells[:_FEW_VALUES]):
        field = replace(field, zone="UTC")
    if years := short_years(cells, field):
        return replace(field, first_year=dates.century_start(years))
    ends = 1970 + np.quantile(seconds, [0.02, 0.98]) // dates.YEAR_SECONDS
    first, last = map(int, ends)
    return replace(field, first_year=max(min(first, last - 70), last - 98))


def notes(column: TalliedColumn, field: Field, converted: Iterable[str]) -> list[str]:
    """Each way in which cells are reinterpreted. `converted` are words that a file made gaps."""
    tally, is_input = column.tally, column.role == "input"
    is_text = tally.values.dtype == object
    cells = tally.thinned(PARSED_CELLS).values if is_text else np.empty(0, object)
    gaps, found = set(field.missing), []
    if field.is_quantity:
        gaps |= MISSING if is_input else NO_NUMBER
        if field.type == "date" and field.first_year and short_years(cells[:1000], field):
            found.append(f"two-digit years read as {field.first_year} to {field.first_year + 99}")
        cells = cells[parse(field, cells)[1]] if len(cells) else cells
    texts = sorted({*converted, *map(spelt, cells)}) if gaps else []
    texts = [text for text in texts if level_of(text) not in column.base.missing]
    if words := [text for text in texts if level_of(text) in gaps]:
        found.append(f"{listed(words)} read as missing")
    if words := [text for text in texts if level_of(text) not in gaps and field.is_quantity]:
        found.append(f"{listed(words)} {'kept as levels' if is_input else 'read as numbers'}")
    if merged := merged_spellings(field, tally):
        found.append(f"{listed(merged[0])} read as one level")
    if field.type == "duration":
        found.append(f"{field.unit} read as seconds")
    elif field.unit:
        meanings = {"%": "percentages read as fractions (22% is 0.22)", dates.DAYS: "read as dates"}
        found.append(meanings.get(field.unit, f"read as numbers, in {field.unit}"))
    return found
