"""Finds the header among the first rows of a text file or a sheet, and a row of units under it."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

from axonal.data.levels import as_text, level_of
from axonal.data.options import folded
from axonal.data.schema.field import MISSING, NO_NUMBER
from axonal.data.schema.notation import DATE, look_of
from axonal.data.schema.numerals import CLOCK, is_currency, is_usual_unit
from axonal.data.schema.reading import BOUND
from axonal.data.table import is_missing

Row: TypeAlias = Sequence[object]
_Look: TypeAlias = Literal["number", "measure", "time", "gap", "word"]

TOP_ROWS = 100
# Of a wider table, the first and last columns tell enough.
_END_COLUMNS = 50
_MOST_TITLES = 4
# Among units, 1 stands for a pure number, and a power of ten for a scale, as in "1000 t".
_SCALE = re.compile(r"^(?:10*(?:[,.' ]000)*)(?: (?=\D)|$)")


class Expected(NamedTuple):
    """What is known of a file before it is opened."""

    names: Collection[str] = ()
    """Columns that it should have."""
    header: bool = True
    """Whether it has a header, if its rows do not show that."""


class HeaderPlace(NamedTuple):
    """The positions of the header and of the first row of data, counted from 0."""

    header: int | None
    first: int
    """The first row of data."""
    has_units: bool = False


def is_empty(row: Row) -> bool:
    return all(map(is_missing, row))


def find_layout(rows: Sequence[Row], header_row: int | None, expected: Expected) -> HeaderPlace:
    """Finds the header and the first row of data among `rows`, which are of one length.

    `header_row` is the user's option, counted from 1, or 0 for no header.
    """
    if header_row == 0 or not rows:
        return HeaderPlace(None, 0)
    header = header_row - 1 if header_row else named_row(rows, expected.names)
    if len(rows[0]) > 2 * _END_COLUMNS:
        rows = [[*row[:_END_COLUMNS], *row[-_END_COLUMNS:]] for row in rows]
    if header is None:
        filled = [sum(not is_missing(cell) for cell in row) for row in rows]
        # Excel pads a title with empty cells, so that it is as long as a row.
        full = next((n for n, count in enumerate(filled) if count > max(filled) / 2), 0)
        full = _below_wide_titles(rows, filled, full)
        above = [n for n in range(full) if filled[n]]
        if _is_header(rows[full], rows[full + 1 :], expected.header):
            header = full
        elif not above or not _is_header(rows[above[-1]][1:], [r[1:] for r in rows[full:]], False):
            return HeaderPlace(None, _first_without_header(rows, full))
        else:
            header = above[-1]
    has_units = header + 2 < len(rows) and is_units_row(rows[header + 1], rows[header + 2 :])
    return HeaderPlace(header, header + 1 + has_units, has_units)


def _below_wide_titles(rows: Sequence[Row], filled: Sequence[int], start: int) -> int:
    """A title may fill most cells of a narrow table, but the header under it reaches further."""
    for number in range(start, len(rows)):
        if not is_missing(rows[number][-1]):
            row, below = rows[number], rows[number + 1 :]
            if number == start or filled[number] <= max(filled[start:number]):
                break
            levels = zip(map(level_of, row), _columns(below, len(row)), strict=True)
            is_new = not any(level in others for level, (_, others) in levels)
            return number if is_new and _is_header(row, below, False) else start
        if number > start + _MOST_TITLES:
            break
    return start


def _first_without_header(rows: Sequence[Row], full: int) -> int:
    """The first row of data in a file with no header. Only titles and empty rows are skipped."""
    levels, first = {level_of(row[0]) for row in rows[full:]}, 0
    for row in rows[:full]:
        is_title = _look(row[0]) == "word" and level_of(row[0]) not in levels
        if not (is_empty(row[1:]) and (is_title or (first and is_missing(row[0])))):
            break
        first += 1
    return first


def named_row(rows: Sequence[Row], names: Collection[str]) -> int | None:
    """The first row that has most of these names.

    A name that is a number could be data, so it counts only if the row has all the names.
    """
    if not (wanted := set(map(folded, names))):
        return None
    words = {name for name in wanted if _look(name) != "number"}
    for number, row in enumerate(rows):
        cells = {folded(as_text(cell)) for cell in row}
        filled = sum(not is_missing(cell) for cell in row)
        is_title = filled == 1 < len(row) and not is_missing(row[0]) and len(wanted) == 1
        if not is_title and (wanted <= cells or len(words & cells) > len(wanted) / 2):
            return number
    return None


def _look(cell: object) -> _Look:
    if (level := level_of(cell)) in NO_NUMBER or BOUND.fullmatch(level):
        return "gap"
    if (look := look_of(cell)) is None or look == DATE:
        return "time" if look else "word"
    if look in ("", "%", CLOCK) or is_currency(look):
        return "number"
    return "measure" if is_usual_unit(look) else "word"


def _columns(rows: Sequence[Row], width: int) -> list[tuple[_Look, set[str]]]:
    """What most cells of each column look like, and its levels."""
    found: list[tuple[_Look, set[str]]] = []
    for cells in zip(*rows, strict=True) if rows else [()] * width:
        looks = [look for look in map(_look, cells) if look != "gap"]
        found.append((max(looks, key=looks.count, default="gap"), set(map(level_of, cells))))
    return found


def _is_year(level: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d", level))


def _is_header(row: Row, below: Sequence[Row], by_default: bool) -> bool:
    # Files that were joined repeat their header.
    if any(_look(cell) == "number" for other in below[:1] for cell in other):
        below = [other for other in below if other != row]
    columns, levels = _columns(below, len(row)), list(map(level_of, row))
    names, values, repeats, new_words = 0, [], 0, 0
    for cell, level, (usual, others) in zip(row, levels, columns, strict=True):
        look = _look(cell)
        if look == "gap" or usual == "word":
            repeats += bool(level) and (level in others or level in MISSING)
            # It stands over a few levels without being one, or is one word over phrases.
            is_apart = 2 * len(others) < len(below) or all(" " in other for other in others)
            new_words += look == "word" and is_apart and level not in others and " " not in level
        elif usual == "gap":
            if look != "word":
                values.append(level)
        elif look != usual or (_is_year(level) and sum(map(_is_year, others)) < len(others) / 10):
            names += level not in others
        else:
            values.append(level)
    if not values:
        return bool(names) or (by_default and repeats <= new_words)
    if levels in ([str(n + start) for n in range(len(row))] for start in (0, 1)) and by_default:
        # As pandas numbers its columns. A short row of small whole numbers may be data.
        return len(row) > 3 or any(not level.isdigit() for _, c in columns for level in c)
    numbers = [float(level) for level in values if re.fullmatch(r"\d+(\.\d+)?", level)]
    is_series = len(numbers) == len(values) > 2 and all(a < b for a, b in pairwise(numbers))
    is_series |= values in (["0", "1"], ["1", "2"]) and values == levels[:2] and len(row) == 3
    # A fraction, or a level that comes again, outweighs a stray word among numbers.
    is_data = repeats or any(number % 1 for number in numbers)
    return (names >= len(values) and not is_data) or bool(names and is_series)


def is_units_row(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row holds units: it has no values, and has units over columns of numbers."""
    levels = list(map(level_of, row))
    words = [_SCALE.sub("", level) for level in levels]
    if any(BOUND.fullmatch(word) or _look(word) not in ("word", "gap") for word in words):
        return False
    units, has_text = set(), False
    for word, level, (usual, others) in zip(words, levels, _columns(below, len(row)), strict=True):
        if word in NO_NUMBER or word != level:
            continue
        if word in others:
            return False
        has_text |= usual in ("word", "gap")
        if usual != "word" and (is_usual_unit(word) or word[0] + word[-1] in ("()", "[]")):
            units.add(word)
    # One letter may be data, as T is for a trace of rain, and so may one word beside a name.
    return sum(min(len(unit), 2) for unit in units) >= (3 if has_text else 2)
