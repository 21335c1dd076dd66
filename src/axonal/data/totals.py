"""Finds the rows at the end of a table that sum up the others, such as a total and an average."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from axonal.data.columns.interpreter import Request, Role, interpret
from axonal.data.columns.levels import level_of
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
# Relative errors. Cells are often shown rounded and their total is not; with a mean it is reversed.
_ROUNDED, _EXACT, _ROUNDED_MEAN = 2e-3, 1e-7, 1e-2
_FEWEST_TERMS, _MANY_TERMS = 3, 8
# Small counts add up to one another by chance.
_NO_COINCIDENCE = 50
_MOST_SUMMARY_ROWS, _MOST_NOTES = 6, 5
_STATISTIC = re.compile(
    r"(average|avg|mean|median|min(imum)?|max(imum)?|count|std?\.? ?dev|std|standard deviation)\W*"
)


class _Ending(NamedTuple):
    """The last few rows that hold numbers. Only notes stand between and below them."""

    places: list[int]
    """Counted back from the end, where the last row is -1."""
    spellings: dict[int, Spelling]
    """Of the columns that have numbers there, by position."""
    values: Array
    """A row for each of `places`, and a column for each of `spellings`."""
    is_labelled: Array
    """For each row, whether it names a statistic, as "Average" does."""
    stands_out: bool
    """Whether one of the numbers dwarfs those just above these rows."""


class _Sums(NamedTuple):
    """Each has a number for each column."""

    total: Array
    present: Array
    nonzero: Array
    largest: Array

    @staticmethod
    def of(columns: Iterable[Array]) -> "_Sums":
        found = []
        for numbers in columns:
            finite = numbers[np.isfinite(numbers)]
            with np.errstate(over="ignore"):
                largest = np.abs(finite).max(initial=0)
                found.append((finite.sum(), len(finite), np.count_nonzero(finite), largest))
        return _Sums(*np.array(found).T)

    @staticmethod
    def merge(parts: Sequence["_Sums"]) -> "_Sums":
        stacked: Array = np.array(parts)
        return _Sums._make([*stacked[:, :3].sum(axis=0), stacked[:, 3].max(axis=0)])


def summary_rows(dataset: Dataset[Any], options: ReadOptions) -> list[int]:
    """Their places from the end. One of them must prove to be the sum or the mean of the rest.

    To save a pass, a long table is only added up if its last rows look like a summary.
    """
    last = len(dataset.lengths) - 1
    ending = dataset.ask_partition(last, partial(_ending, options))
    if not (ending and ending.spellings):
        return []
    is_long = sum(dataset.lengths) > _GLANCE_ROWS
    if is_long and not (ending.stands_out or ending.is_labelled.any()):
        return []
    above = dataset.ask(partial(_sums_above, ending, last), _Sums.merge)
    assert above is not None
    # A small row may hide in a rounded total, so the start that gives the closest sum wins.
    errors = {}
    for start in range(len(ending.places)):
        sums = _Sums.merge([above, _Sums.of(ending.values[:start].T)])
        if _is_summary(rows := ending.values[start:], ending.is_labelled[start:], sums):
            relative = np.abs(rows - sums.total) / (1 + np.abs(sums.total))
            errors[start] = np.fmin(relative, 1).sum(axis=1).min()
    return ending.places[min(errors, key=errors.__getitem__) :] if errors else []


def _is_summary(rows: Array, is_labelled: Array, sums: _Sums) -> bool:
    """A total needs no label. Nor does a mean under it, whose label may be in any language."""
    is_proven = False
    for values, has_label in zip(rows, is_labelled, strict=True):
        filled = np.isfinite(values)
        values, own = values[filled], _Sums(*(each[filled] for each in sums))
        if _is_total(values, own) or ((has_label or is_proven) and _is_mean(values, own)):
            is_proven = True
        elif not has_label:
            return False
    return is_proven


def _is_total(values: Array, sums: _Sums) -> bool:
    errors, sizes, terms = np.abs(values - sums.total), np.abs(values), sums.nonzero
    is_exact = (errors <= _EXACT * sizes) & (terms >= _FEWEST_TERMS) & (sizes > 0)
    is_large = (sizes > 2 * sums.largest) & (terms >= _MANY_TERMS)
    is_sure = (is_large & (errors <= _ROUNDED * sizes)) | (
        is_exact & (values % 1 > 0) & (terms > 30)
    )
    is_alone = (len(values) == 1) & (sizes > sums.largest)
    return bool(
        (is_exact & (is_large | is_alone) & (sizes >= _NO_COINCIDENCE)).any()
        or is_sure.sum() > len(values) / 20
        or is_exact.sum() > max(1, len(values) / 2)
    )


def _is_mean(values: Array, sums: _Sums) -> bool:
    errors = np.abs(values - sums.total / np.maximum(sums.present, 1))
    fits = (errors <= _ROUNDED_MEAN * np.abs(values)) & (sums.present >= _FEWEST_TERMS)
    return bool(fits.sum() > len(values) / 2)


def _ending(options: ReadOptions, rows: Rows) -> _Ending | None:
    columns = [cells[-_GLANCE_ROWS:] for cells in rows.columns]
    ends = range(-min(rows.table.rows, _MOST_SUMMARY_ROWS + _MOST_NOTES), 0)
    places = [n for n in ends if any(_is_number(cells[n]) for cells in columns)]
    if not (places := places[-_MOST_SUMMARY_ROWS:]):
        return None
    spellings, values, stands_out = {}, [], False
    for position, cells in enumerate(columns):
        if not any(map(_is_number, cells[places])):
            continue
        try:
            request = Request("", Profile.of("", cells[: places[-1] + 1 or None]), Role.NUMBER)
            spellings[position] = interpret([request], options)[0].spelling
        except ValueError:
            continue  # Whatever is wrong with it is named when the whole column is read.
        numbers = _numbers(spellings[position], cells)
        values.append(numbers[places])
        largest = np.fmax.reduce(np.abs(numbers[: places[0]]), initial=0)
        stands_out |= bool((np.abs(numbers[places]) > 2 * largest).any())
    texts = [cells for cells in columns if cells.dtype == object]
    is_labelled = [any(_is_label(cells, place) for cells in texts) for place in places]
    return _Ending(places, spellings, np.array(values).T, np.array(is_labelled), stands_out)


def _is_label(cells: Array, place: int) -> bool:
    """A word that also stands above is a level, like the rating "average"."""
    word = level_of(cells[place])
    return bool(_STATISTIC.fullmatch(word)) and word not in map(level_of, cells[:place])


def _is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return any(number_format(pattern_of(cell), mark) for mark in ".,")
    return kind_of_cell(cell) == "number" and not is_missing(cell)


def _numbers(spelling: Spelling, cells: Array) -> Array:
    return as_numbers(spelling.parse(cells).values)


def _sums_above(ending: _Ending, last_partition: int, rows: Rows, number: int) -> _Sums:
    columns, end = rows.columns, ending.places[0] if number == last_partition else None
    return _Sums.of(_numbers(s, columns[n][:end]) for n, s in ending.spellings.items())
