"""Leaves out the rows that prove to be no examples: units at the top, and a total at the end."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from axonal.data.datasets.dataset import Dataset
from axonal.data.files.header import TOP_ROWS, is_units_row
from axonal.data.levels import level_of
from axonal.data.options import ReadOptions
from axonal.data.rows import Rows
from axonal.data.schema.field import Field
from axonal.data.schema.notation import DATE, look_of
from axonal.data.schema.reading import ANY_UNIT, parse, variants
from axonal.data.table import as_numbers, as_objects
from axonal.engine.buffers import Array

_GLANCE_ROWS, _LAST_ROWS = 200, 10
# Relative errors. Cells are often shown rounded, and their total is not.
_ROUNDED, _EXACT = 2e-3, 1e-7
_FEWEST_TERMS, _MANY_TERMS = 3, 8
# Small counts add up to one another by chance.
_NO_COINCIDENCE = 50
_NUMBER = Field("number", unit=ANY_UNIT)
_STATISTIC = re.compile(
    r"(average|avg|mean|median|min(imum)?|max(imum)?|count|std?\.? ?dev|std|standard deviation)\W*"
)


class _Ending(NamedTuple):
    """The last rows of a table, in its columns of numbers."""

    fields: dict[int, Field]
    values: Array
    is_labelled: list[bool]
    """For each row, whether it names a statistic, as "Average" does."""


def without_summaries(
    dataset: Dataset[Any], options: ReadOptions, looks_for_units: bool
) -> tuple[Dataset[Any], list[str], int]:
    """Also gives sentences on the rows that were left out, and their number."""
    notes, last = [], len(dataset.lengths) - 1
    if has_units := bool(looks_for_units and dataset.ask_partition(0, _starts_with_units)):
        dataset = dataset.map_numbered(partial(_without_rows, 0, [0]))
        notes.append("Left out the first row, which holds units.")
    if places := _summary_rows(dataset, options):
        dataset = dataset.map_numbered(partial(_without_rows, last, places))
        which = f"{len(places)} rows, which sum" if places[1:] else "row, which sums"
        notes.append(f"Left out the last {which} up the others.")
    return dataset, notes, len(places) + has_units


def _starts_with_units(rows: Rows) -> bool:
    columns = rows.columns
    if rows.table.rows < 3 or all(cells.dtype != object for cells in columns):
        return False
    first, *below = zip(*(as_objects(cells[:TOP_ROWS]) for cells in columns), strict=True)
    return is_units_row(first, below)


def _without_rows(partition: int, places: list[int], rows: Rows, number: int) -> Rows:
    kept = np.ones(rows.table.rows, bool)
    kept[places] = number != partition
    return rows.take(kept)


def _summary_rows(dataset: Dataset[Any], options: ReadOptions) -> list[int]:
    """The places, from the end, of a total and of the labelled statistics beside it."""
    ending = dataset.ask_partition(len(dataset.lengths) - 1, partial(_ending, options.decimal))
    if ending is None:
        return []
    _, values, is_labelled = ending
    sums: Any = dataset.ask(partial(_sums, ending.fields), sum)
    for row in range(-min(_LAST_ROWS, len(values)), 0):
        errors = {}
        for start in range(row, -len(is_labelled) - 1, -1):
            if start < row and not is_labelled[start]:
                break
            totals, terms = sums - [np.nansum(values[start:], 0), (abs(values[start:]) > 0).sum(0)]
            if _is_total(values[row], totals, terms, _largest(values[:start])):
                errors[start] = np.nansum(np.abs(values[row] - totals) / (1 + np.abs(totals)))
        if errors:  # A small row may hide in a rounded total, so the closest sum wins.
            first = min(errors, key=errors.__getitem__)
            return [n for n in range(first, 0) if n == row or is_labelled[n]]
    return []


def _is_total(values: Array, totals: Array, terms: Array, largest: Array) -> bool:
    errors, sizes, filled = np.abs(values - totals), np.abs(values), np.isfinite(values).sum()
    is_exact = (errors <= _EXACT * sizes) & (terms >= _FEWEST_TERMS) & (sizes > largest)
    is_large = (sizes > 2 * largest) & (terms >= _MANY_TERMS)
    return bool(
        (is_exact & (is_large | (filled == 1)) & (sizes >= _NO_COINCIDENCE)).any()
        or (is_large & (errors <= _ROUNDED * sizes)).sum() > filled / 20
        or is_exact.sum() > max(1, filled / 2)
    )


def _largest(values: Array) -> Array:
    return np.fmax.reduce(np.abs(values), axis=0, initial=0)


def _ending(decimal: str | None, rows: Rows) -> _Ending | None:
    """None unless one of the last numbers stands out, which saves a pass over most tables."""
    columns, fields, found = [cells[-_GLANCE_ROWS:] for cells in rows.columns], {}, []
    for position, cells in enumerate(columns):
        if cells.dtype.kind in "biuf":
            fields[position] = _NUMBER
            found.append(_numbers(_NUMBER, cells))
        elif any(look_of(cell) not in (None, DATE) for cell in as_objects(cells[-_LAST_ROWS:])):
            marks = sorted(variants(_NUMBER), key=lambda f: f.decimal != decimal)
            readings = {field: _numbers(field, cells) for field in marks}
            fields[position] = min(readings, key=lambda field: np.isnan(readings[field]).sum())
            found.append(readings[fields[position]])
    values = np.array(found).T
    last, earlier = values[-_LAST_ROWS:], values[:-_LAST_ROWS]
    if not found or not (_largest(last) > 1.5 * _largest(earlier)).any():
        return None
    texts = [cells for cells in columns if cells.dtype == object]
    is_labelled = [any(_is_label(cells, row) for cells in texts) for row in range(-len(last), 0)]
    return _Ending(fields, values, is_labelled)


def _is_label(cells: Array, row: int) -> bool:
    """A statistic's name that also stands above is a level, like the rating "average"."""
    word = level_of(cells[row])
    return bool(_STATISTIC.fullmatch(word)) and word not in map(level_of, cells[:row])


def _numbers(field: Field, cells: Array) -> Array:
    numbers = as_numbers(parse(field, cells)[0])
    return np.where(np.abs(numbers) < 1e150, numbers, np.nan)


def _sums(fields: dict[int, Field], rows: Rows, number: int) -> Array:
    """For each column, its sum and how many terms that has."""
    columns = rows.columns
    numbers = (_numbers(field, columns[position]) for position, field in fields.items())
    return np.array([(np.nansum(each), (np.abs(each) > 0).sum()) for each in numbers]).T
