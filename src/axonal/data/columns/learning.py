"""From a column's values to its specification: a quantity, a category, text, or left out."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from axonal.data.columns.levels import items, level_of
from axonal.data.columns.rounding import rounded_range
from axonal.data.columns.sentinels import find_sentinels
from axonal.data.columns.specification import (
    CYCLES,
    Category,
    Column,
    Ignored,
    Quantity,
    Scale,
    Text,
    level_values,
    phase,
)
from axonal.data.columns.spelling import Spelling
from axonal.data.columns.text import has_words
from axonal.data.table import as_numbers, has_long_integers
from axonal.engine.buffers import Array

_MOST_LEVELS = 100_000
# With fewer rows, all values differing is no sign of an identifier.
_FEWEST_IDENTIFIED = 10
_IDENTIFIER_NAME = re.compile(
    r"(?i:^(index|idx|key|no|nr|row|row[ _]?(names?|num|number|id)|unnamed: 0(\.\d+)?|)$"
    r"|(^|[\W_])(id|uuid|key|no[.]|nr[.]?)$|_no$)|[a-z0-9]I[dD]$"
)
# Excel's count of days from 1927 to 2064.
_EXCEL_DAYS = 10_000, 60_000
# Plain numbers beyond this are taken to be percentage points, and no fractions.
_LARGEST_FRACTION = 2


def sounds_like_identifier(name: str) -> bool:
    """Whether the name suggests an identifier.

    Values alone cannot tell a row number from a real quantity, such as a year.
    """
    return bool(_IDENTIFIER_NAME.search(name.strip()))


def learn_column(
    name: str,
    values: Array,
    spelling: Spelling,
    categorical: bool,
    sample: Array | None = None,
    counts: Mapping[Any, int] | None = None,
) -> Column:
    """Decides what kind of column this is, and learns its scale or its levels.

    Given a `sample` and the `counts` of all rows, `values` need only be a `Tally`'s witnesses.
    """

    def category() -> Column:
        return _learn_category(name, counts or Counter(items(values)), spelling)

    if categorical or spelling.kind == "text":
        return category()
    numbers = as_numbers(values)
    reject_infinity(name, numbers)
    present = numbers[~np.isnan(numbers)]
    if not len(present):
        return Ignored(name, "empty")
    low, high, has_gaps = float(present.min()), float(present.max()), len(present) < len(numbers)
    is_long, is_named = has_long_integers(values), sounds_like_identifier(name)
    if spelling.kind == "number" and (is_long or is_named) and (present % 1 == 0).all():
        column = category()
        # Long numbers that never repeat may be a quantity, such as nanoseconds.
        if isinstance(column, Category) or is_named or low == high:
            return column
    if low == high and not has_gaps:
        return Ignored(name, "constant")
    sentinels = find_sentinels(present) if spelling.kind == "number" else ()
    if sentinels:
        present, has_gaps = present[~np.isin(present, sentinels)], True
    span, (low, high) = present.max() - present.min(), rounded_range(present)
    if sample is not None:
        numbers = as_numbers(sample)
        present = numbers[(low <= numbers) & (numbers <= high)]
    cycles = {}
    for cycle, (period, _) in CYCLES.items() if spelling.kind == "time" and len(present) else ():
        phases = phase(present, cycle)
        if span > period and np.ptp(phases) > period / 10:
            cycles[cycle] = Scale.of(phases)
    scale = Scale.of(present, (low, high)) if span else None
    spelling = _for_range(spelling, low, high)
    gap_share = 1 - len(present) / len(numbers)
    return Quantity(name, spelling, scale, cycles, has_gaps, low, high, sentinels, gap_share)


def _for_range(spelling: Spelling, low: float, high: float) -> Spelling:
    """Settles from training's range how to read later two-digit years, dates and percent signs."""
    if spelling.kind == "time":
        first, last = (1970 + int(seconds // CYCLES["year"][0]) for seconds in (low, high))
        return replace(
            spelling, first_year=spelling.first_year or max(min(first, last - 70), last - 98)
        )
    if _EXCEL_DAYS[0] <= low and high <= _EXCEL_DAYS[1] and not spelling.unit:
        spelling = replace(spelling, first_year=1960)
    is_points = not spelling.unit and max(-low, high) > _LARGEST_FRACTION
    return replace(spelling, percent=0) if is_points else spelling


def reject_infinity(name: str, numbers: Array) -> None:
    """Raises if any is infinite."""
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} contains infinity, in {np.isinf(numbers).sum()} rows.")


def unrepeated(name: str, cells: Iterable[object]) -> Column:
    """A column in which nearly all cells differ is free text, or else an identifier."""
    return Text(name) if has_words(cells) else Ignored(name, "identifier")


def _learn_category(name: str, cells: Mapping[Any, int], spelling: Spelling) -> Column:
    counts: Counter[str] = Counter()
    folded = list(map(level_of, cells))
    for level, count in zip(folded, cells.values(), strict=True):
        counts[level] = counts.get(level, 0) + count
    if len(counts) == 1:
        return Ignored(name, "empty" if "" in counts else "constant")
    rows = counts.total()
    present = rows - counts[""]
    if (
        present >= _FEWEST_IDENTIFIED
        and len(counts) - ("" in counts) > 0.95 * present
        and present > rows / 2
    ):
        return unrepeated(name, cells)
    # A level of only one row may be private, and one row teaches little.
    levels = [level for level, count in counts.items() if count > 1 or not level]
    if not levels:
        return Ignored(name, "no value repeats")
    # By frequency, and then by value, so that neither the rows' order nor their notation matters.
    values = levels if spelling.kind == "text" else level_values(levels, spelling)
    ties = [
        str(n if v is None else v).removesuffix(".0") for n, v in zip(levels, values, strict=True)
    ]
    ordered = [levels[place] for place in sorted(range(len(levels)), key=ties.__getitem__)]
    kept = sorted(ordered, key=counts.__getitem__, reverse=True)[:_MOST_LEVELS]
    known = set(kept)
    written = sorted(
        cell
        for (cell, count), level in zip(cells.items(), folded, strict=True)
        if count > 1 and isinstance(cell, str) and cell != level and level in known
    )
    shares = np.array([counts[level] / rows for level in kept], np.float32)
    return Category(name, kept, (), spelling, len(counts) - len(kept), written, shares)
