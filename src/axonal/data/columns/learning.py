"""Measures a column whose type the schema has settled: its scales, and its levels."""

from collections import Counter

import numpy as np

from axonal.data.columns.rounding import rounded_range
from axonal.data.columns.specification import (
    CYCLES,
    MOST_LEVELS,
    Category,
    Column,
    Ignored,
    NumberLevels,
    Quantity,
    Scale,
    Text,
    level_values,
    phase,
)
from axonal.data.levels import items, level_of, spelt
from axonal.data.schema.field import Field
from axonal.data.schema.inference import far_values
from axonal.data.schema.tally import Tally
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array


def tally_for(field: Field, values: Array) -> Tally:
    """Of values that have been read, with as much as `learn_column` needs of them."""
    if field.type == "ignore":
        return Tally.of(values[:0])
    return Tally.of(values, counts_all=field.has_codes or not field.is_quantity)


def learn_column(name: str, field: Field, tally: Tally, sample: Array) -> Column:
    """The range, the gaps and the levels come from the `tally`, and quantiles from the `sample`."""
    if field.type == "ignore":
        return Ignored(name, "ignored" if field.is_declared else "identifier")
    if field.is_quantity:
        return _learn_quantity(name, field, tally, sample)
    if field.type == "text" and (tally.is_unique or tally.counts.max(initial=0) == 1):
        return Text(name, field=field)
    return _learn_category(name, field, tally)


def reject_infinity(name: str, numbers: Array) -> None:
    if np.isinf(numbers).any():
        raise ValueError(
            f"Column {name!r} contains infinity. Mend it, or declare it with --missing inf "
            "(missing= in Python)."
        )


def _learn_quantity(name: str, field: Field, tally: Tally, sample: Array) -> Column:
    numbers = as_numbers(tally.values)
    is_kept = ~np.isnan(numbers) & ~np.isin(numbers, field.far)
    reject_infinity(name, numbers[is_kept])
    has_gaps, levels = bool(tally.blanks or not is_kept.all()), NumberLevels.of(name, field, tally)
    # Twice is enough to show that a value is no single row's.
    present = numbers[is_kept].repeat(tally.counts[is_kept].clip(max=2))
    outliers: tuple[float, ...] = ()
    if len(present) and not (field.is_declared or field.has_codes):
        values, counts = np.unique(present, return_counts=True)
        far = far_values(values, counts, field.type == "date", least=1)
        outliers = tuple(value for value in far if counts[values == value] == 1)
        present = present[~np.isin(present, outliers)]
    if not (len(present) or levels):
        return Ignored(name, "empty")
    present = present if len(present) else np.zeros(2)
    span, (low, high) = present.max() - present.min(), rounded_range(present)
    if not (span or has_gaps or levels):
        return Ignored(name, "constant")
    numbers = as_numbers(sample)
    present = numbers[(low <= numbers) & (numbers <= high)] if has_gaps or outliers else numbers
    cycles = {}
    if field.type == "date" and len(present):
        for cycle, (period, shift) in CYCLES.items():
            phases = phase(present, period, shift)
            if span > period and np.ptp(phases) > period / 10:
                cycles[cycle] = Scale.of(phases)
    scale = Scale.of(present, (low, high)) if span else None
    gap_share = 1 - len(present) / len(numbers) if has_gaps else 0.0
    return Quantity(name, field, scale, cycles, has_gaps, low, high, gap_share, levels, outliers)


def _learn_category(name: str, field: Field, tally: Tally) -> Column:
    cells, counts = items(tally.values), Counter({"": tally.blanks} if tally.blanks else {})
    folded = list(map(spelt if field.is_exact else level_of, cells))
    for level, count in zip(folded, tally.counts.tolist(), strict=True):
        counts[level] += count
    if len(counts) == 1:
        return Ignored(name, "empty" if "" in counts else "constant")
    # A level of only one row may be private, and one row teaches little.
    levels = [level for level, count in counts.items() if count > 1 or not level]
    if not levels:
        return Text(name, field=field) if field.has_text else Ignored(name, "no value repeats")
    # By frequency, and then by value, so that neither the rows' order nor their notation matters.
    values = level_values(levels, field.notation) if field.notation else levels
    pairs = zip(levels, values, strict=True)
    ties = [str(level if value is None else value).removesuffix(".0") for level, value in pairs]
    ordered = [levels[place] for place in sorted(range(len(levels)), key=ties.__getitem__)]
    kept = sorted(ordered, key=counts.__getitem__, reverse=True)[:MOST_LEVELS]
    known = set(kept)
    written = sorted(
        cell
        for cell, count, level in zip(cells, tally.counts, folded, strict=True)
        if count > 1 and isinstance(cell, str) and cell != level and level in known
    )
    shares = np.array([counts[level] / tally.rows for level in kept], np.float32)
    return Category(name, kept, (), field, len(counts) - len(kept), written, shares)
