"""Finds the header among the first rows of a text file or a sheet, and a row of units under it."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

from axonal.data.columns.dates import date_format
from axonal.data.columns.levels import as_text, folded, level_of
from axonal.data.columns.numerals import is_usual_unit, number_format
from axonal.data.columns.patterns import pattern_of
from axonal.data.columns.spelling import MISSING, NO_NUMBER, is_bound
from axonal.data.table import is_missing, kind_of_cell

Row: TypeAlias = Sequence[object]
_Look: TypeAlias = Literal["number", "time", "gap", "word"]

TOP_ROWS = 100
# Of a wider table, the first and last columns tell enough.
_END_COLUMNS = 50
_MOST_TITLES = 4
# Among units, 1 stands for a pure number, and a power of ten for a scale, as in "1000 t".
_SCALE = re.compile(r"(?:10*(?:[,.' ]000)*)(?: (?=\D)|$)")


class Expected(NamedTuple):
    """What is known of a file before it is opened."""

    names: Collection[str] = ()
    """Columns that it should have."""
    header: bool = True
    """Whether it has a header, if its rows do not show that."""


class Layout(NamedTuple):
    """The positions of the header and of the first row of data, counted from 0."""

    header: int | None
    first: int
    """The first row of data."""
    has_units: bool = False


def is_empty(row: Row) -> bool:
    """Whether no cell is filled."""
    return all(map(is_missing, row))


def find_layout(rows: Sequence[Row], header_row: int | None, expected: Expected) -> Layout:
    """Finds the header and the first row of data among `rows`, which are of one length.

    `header_row` is the user's option, counted from 1, or 0 for no header.
    """
    if header_row == 0 or not rows:
        return Layout(None, 0)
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
            return Layout(None, _first_without_header(rows, full))
        else:
            header = above[-1]
    has_units = header + 2 < len(rows) and is_units_row(rows[header + 1], rows[header + 2 :])
    return Layout(header, header + 1 + has_units, has_units)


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
    wanted = set(map(folded, names))
    words = {name for name in wanted if _look(name) != "number"}
    for number, row in enumerate(rows) if wanted else ():
        cells = {folded(as_text(cell)) for cell in row}
        filled = sum(not is_missing(cell) for cell in row)
        is_title = filled == 1 < len(row) and not is_missing(row[0]) and len(wanted) == 1
        if not is_title and (wanted <= cells or len(words & cells) > len(wanted) / 2):
            return number
    return None


def _look(cell: object) -> _Look:
    if is_missing(cell) or (level := level_of(cell)) in NO_NUMBER or is_bound(level):
        return "gap"
    if (kind := kind_of_cell(cell)) != "text":
        return kind
    pattern = pattern_of(str(cell))
    number = number_format(pattern, ".") or number_format(pattern, ",")
    if number and (not number.unit or is_usual_unit(number.unit)):
        return "number"
    return "time" if date_format(pattern, "dmy") else "word"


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
    names, values, repeats = 0, [], False
    for cell, level, (usual, others) in zip(row, levels, columns, strict=True):
        look = _look(cell)
        if look == "gap" or usual == "word":
            repeats |= bool(level) and (level in others or level in MISSING)
        elif usual == "gap":
            values += [level] * (look != "word")
        elif look != usual or (_is_year(level) and sum(map(_is_year, others)) < len(others) / 10):
            names += level not in others
        else:
            values.append(level)
    if not values:
        return bool(names) or (by_default and not repeats)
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
    """Whether the row holds units: it has no values, and has new words over columns of numbers."""
    given, row = row, list(map(_without_scale, row))
    if any(_look(cell) in ("number", "time") or is_bound(level_of(cell)) for cell in row):
        return False
    units: list[str] = []
    texts: list[str] = []
    columns = _columns(below, len(row))
    for cell, (usual, others) in zip(row, columns, strict=True):
        if _look(cell) == "word":
            word = level_of(cell)
            if word in others or (usual == "number" and any(f" {word}" in o for o in others)):
                return False
            (units if usual in ("number", "time") else texts).append(word)
    is_sure = any(is_usual_unit(unit) or unit[0] + unit[-1] in ("()", "[]") for unit in units)
    if any(cell is not before for cell, before in zip(row, given, strict=True)):
        return is_sure  # Without a known unit, its numbers are data.
    if not units and not texts:  # A dash for each column that has no unit.
        dashes = [
            (level_of(cell), others)
            for cell, (_, others) in zip(row, columns, strict=True)
            if not is_missing(cell)
        ]
        return len(dashes) > 1 and all(set(c) == {"-"} and c not in others for c, others in dashes)
    # One word in several columns, such as "refused", or words further down, speak for data.
    has_words = any(
        _look(level) == "word" for usual, others in columns if usual != "word" for level in others
    )
    return is_sure or (len(set(units)) > max(1, len(texts)) and not has_words)


def _without_scale(cell: object) -> object:
    scale = _SCALE.match(text := level_of(cell))
    return text[scale.end() :] if scale else cell
