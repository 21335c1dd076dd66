"""Finds a last row that is the sum of the rows above it, whatever its label."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from axonal.data.columns.interpreter import Request, Role, interpret
from axonal.data.columns.numerals import number_format
from axonal.data.columns.patterns import pattern_of
from axonal.data.columns.profile import Profile
from axonal.data.columns.spelling import Spelling
from axonal.data.dataset import Dataset
from axonal.data.options import ReadOptions
from axonal.data.rows import Rows
from axonal.data.table import as_numbers, is_missing, kind_of_cell
from axonal.engine.buffers import Array

_GLANCE_ROWS = 2000
# Cells are often shown rounded, and their total is not.
_ROUNDED, _EXACT = 2e-3, 1e-7
_FEWEST_TERMS, _MANY_TERMS = 3, 8
# Small counts add up to one another by chance.
_NO_COINCIDENCE = 50
_MOST_NOTES = 5


class _Last(NamedTuple):
    """The numbers in the last row, by their column's position."""

    spellings: dict[int, Spelling]
    values: Array
    stands_out: bool
    row: int
    """Counted back from the end, from -1. Only notes stand below it."""


def total_row(dataset: Dataset[Any], options: ReadOptions) -> int | None:
    """Its place from the end, if there is one.

    A long table is only added up if some number of its last row dwarfs those just above.
    """
    last = dataset.ask_partition(len(dataset.lengths) - 1, partial(_last_row, options))
    if not (last and last.spellings and (last.stands_out or sum(dataset.lengths) <= _GLANCE_ROWS)):
        return None
    found = dataset.ask(partial(_sums, last, len(dataset.lengths) - 1), _merge)
    assert found is not None
    (sums, terms, largest), values = found, last.values
    errors, sizes = np.abs(values - sums), np.abs(values)
    is_exact = (errors <= _EXACT * sizes) & (terms >= _FEWEST_TERMS) & (sizes > 0)
    is_large = (sizes > 2 * largest) & (terms >= _MANY_TERMS)
    is_sure = (is_large & (errors <= _ROUNDED * sizes)) | (
        is_exact & (values % 1 > 0) & (terms > 30)
    )
    is_alone = (len(values) == 1) & (sizes > largest)
    is_total = (
        (is_exact & (is_large | is_alone) & (sizes >= _NO_COINCIDENCE)).any()
        or is_sure.sum() > len(values) / 20
        or is_exact.sum() > max(1, len(values) / 2)
    )
    return last.row if is_total else None


def _columns(rows: Rows) -> list[Array]:
    targets = (y.astype(object) if y.dtype.kind == "U" else y for y in rows.targets.values())
    return [*rows.table.columns.values(), *targets]


def _last_row(options: ReadOptions, rows: Rows) -> _Last:
    columns = _columns(rows)
    ends = range(-1, -1 - min(rows.table.rows, 1 + _MOST_NOTES), -1)
    row = next((n for n in ends if any(_is_number(cells[n]) for cells in columns)), -1)
    tails = {
        position: cells[-_GLANCE_ROWS : row + 1 or None]
        for position, cells in enumerate(columns)
        if _is_number(cells[row])
    }
    spellings, values, stands_out = {}, [], False
    for position, cells in tails.items():
        try:
            request = Request("", Profile.of("", cells), Role.NUMBER)
            spelling = interpret([request], options)[0].spelling
        except ValueError:
            continue  # Whatever is wrong with it is named when the whole column is read.
        last = (numbers := _numbers(spelling, cells))[-1]
        if np.isfinite(last):
            spellings[position] = spelling
            values.append(last)
            stands_out |= abs(last) > 2 * np.abs(np.nan_to_num(numbers[:-1])).max(initial=0)
    return _Last(spellings, np.array(values), stands_out, row)


def _is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return any(number_format(pattern_of(cell), mark) for mark in ".,")
    return kind_of_cell(cell) == "number" and not is_missing(cell)


def _numbers(spelling: Spelling, cells: Array) -> Array:
    return as_numbers(spelling.parse(cells).values)


def _sums(last: _Last, partition: int, rows: Rows, number: int) -> Array:
    """For each column, the sum, the number of terms that are not zero, and the largest size."""
    columns, end, found = _columns(rows), last.row if number == partition else None, []
    for position, spelling in last.spellings.items():
        numbers = np.nan_to_num(_numbers(spelling, columns[position][:end]), posinf=0, neginf=0)
        with np.errstate(over="ignore"):
            found.append((numbers.sum(), np.count_nonzero(numbers), np.abs(numbers).max(initial=0)))
    return np.array(found).T


def _merge(parts: Sequence[Array]) -> Array:
    return np.r_[np.sum(parts, axis=0)[:2], np.max(parts, axis=0)[2:]]
