"""A few cells that stand for a whole column. The profiles of its partitions add up."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from axonal.data.columns.dates import ORDERS, date_format
from axonal.data.columns.numerals import number_format
from axonal.data.columns.patterns import Group, by_pattern, whole_numbers
from axonal.data.columns.spelling import BLOCK_CELLS, MISSING
from axonal.data.table import as_objects, is_missing, kind_of_cell
from axonal.engine.buffers import Array

_EXAMPLES = 128
# A column with more patterns than this, or more that spell no value, is plainly text.
_MOST_PATTERNS, _MOST_WORDS = 2000, 200
# An event names a date only as the last word: "updated price" and "sales to date" are amounts.
_DATE_NAME = re.compile(
    r"(?<![^\W_])(?i:(?<!to.)(date|datetime|datum|fecha|timestamp|dob|birthday))(?![a-z])"
    r"|(?i:(^|[\W_])(born|sign.?up|created|updated|joined|hired)$|^(day|when)$|_(at|on)$)"
    r"|(?<!To)(?<=[a-z])Date|^created[AO][tn]$|^updated[AO][tn]$"
)


class Examples(NamedTuple):
    """A few of the cells that have one pattern."""

    distinct: int
    """How many different ones there are. Over partitions, it is a lower bound."""
    cells: list[object]


class Profile(NamedTuple):
    """Example cells of a column, by pattern.

    They include any cell that rules out a notation, such as a date with a 13 in it.
    """

    patterns: dict[str, Examples]
    """Cells that have a type are under its kind, after a null character."""
    has_blanks: bool = False
    is_text: bool = False
    """Whether the column is plainly text. Only some of its cells are then listed."""

    @staticmethod
    def of(name: str, cells: Array) -> "Profile":
        """The profile of a whole column, or of its part in one partition."""
        if cells.dtype.kind == "M":
            return TIMES
        if cells.dtype != object:
            if not sounds_like_date(name) or not len(present := cells[cells == cells]):
                return NUMBERS
            cells = as_objects(np.r_[present.min(), present.max(), present[:_EXAMPLES]])
        try:
            distinct = list(dict.fromkeys(cells.tolist()))
        except TypeError:
            raise TypeError(
                f"Column {name!r} holds collections: each argument must be a string or a number."
            ) from None
        return _of_distinct(distinct)

    @staticmethod
    def merge(profiles: Sequence["Profile"]) -> "Profile":
        """The profile of all the cells behind these."""
        if all(profile == profiles[0] for profile in profiles):
            return profiles[0]
        pooled = _of_distinct(list(dict.fromkeys(c for each in profiles for c in each.cells)))
        patterns = {
            key: own._replace(distinct=max(p.patterns.get(key, own).distinct for p in profiles))
            for key, own in pooled.patterns.items()
        }
        _, blanks, texts = zip(pooled, *profiles, strict=True)
        return Profile(patterns, any(blanks), any(texts))

    @property
    def cells(self) -> list[object]:
        """All examples."""
        return [cell for examples in self.patterns.values() for cell in examples.cells]


NUMBERS = Profile({"\0number": Examples(_EXAMPLES, [0.5])})
TIMES = Profile({"\0time": Examples(_EXAMPLES, [np.datetime64(0, "us")])})


def sounds_like_date(name: str) -> bool:
    """Whether numbers under this name may be Excel's count of days, or the like."""
    return bool(_DATE_NAME.search(name))


def _of_distinct(distinct: list[object]) -> Profile:
    texts = [cell for cell in distinct if type(cell) is str]
    typed: dict[str, list[object]] = {}
    has_blanks = False
    for cell in (c for c in distinct if type(c) is not str) if len(texts) < len(distinct) else ():
        if is_missing(cell):
            has_blanks = True
        elif (kind := kind_of_cell(cell)) == "text":
            texts.append(str(cell))
        else:
            typed.setdefault(f"\0{kind}", []).append(cell)
    patterns = {key: Examples(len(cells), cells[:_EXAMPLES]) for key, cells in typed.items()}
    words = 0
    for start in range(0, len(texts), BLOCK_CELLS):
        block = texts[start : start + BLOCK_CELLS]
        groups = by_pattern(block, _MOST_PATTERNS)
        for group in groups or ():
            if not group.pattern.strip():
                has_blanks = True
            elif (
                words := words + (group.pattern not in patterns and _is_word(group))
            ) > _MOST_WORDS:
                break
            else:
                count, cells = patterns.get(group.pattern, Examples(0, []))
                rows = _telling_rows(group, _EXAMPLES - len(cells))
                chosen = [*cells, *(block[row] for row in rows)]
                patterns[group.pattern] = Examples(count + len(group.rows), chosen)
        if groups is None or max(words - _MOST_WORDS, len(patterns) - _MOST_PATTERNS) > 0:
            short = (text for text in texts if len(text) < 16 and text.strip().lower() in MISSING)
            listed: list[object] = [*texts[:_EXAMPLES], *block[:_EXAMPLES], *short]
            return Profile({"\0text": Examples(len(texts), listed)}, has_blanks, True)
    return Profile(patterns, has_blanks)


def _is_date(pattern: str) -> bool:
    return any(date_format(pattern, order) for order in ORDERS)


def _is_word(group: Group) -> bool:
    pattern = group.pattern
    return "0" not in pattern or not (
        number_format(pattern, ".") or number_format(pattern, ",") or _is_date(pattern)
    )


def _telling_rows(group: Group, first: int) -> list[int]:
    """Picks the examples of a pattern: the `first` rows, and those that may rule out a notation.

    Those are one with the lowest first digit, and one for each distinct day, month and year.
    """
    pattern, rows, digits = group
    if len(rows) <= first or not digits.size:
        return rows[:_EXAMPLES].tolist()
    chosen = [np.arange(first), digits[:, :1].argmin(axis=0)]
    for run in islice(re.finditer("0+", pattern), 3) if _is_date(pattern) else ():
        if len(run[0]) <= 2:
            start = pattern.count("0", 0, run.start())
            field = whole_numbers(digits[:, start : start + len(run[0])]).astype(np.uint8)
            chosen.append(np.unique(field, return_index=True)[1])
    return rows[np.unique(np.concatenate(chosen))].tolist()
