"""The ways in which one column can be read, judging by its own cells alone."""

import datetime
import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from axonal.data.columns.dates import date_format
from axonal.data.columns.levels import level_of
from axonal.data.columns.numerals import (
    Constant,
    Numeral,
    is_currency,
    is_usual_unit,
    number_format,
    same_unit,
)
from axonal.data.columns.profile import Profile
from axonal.data.columns.spelling import NO_NUMBER, CellError, Spelling, is_bound
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array

# With this many different values, a column is a quantity even if some of its cells are words.
_MANY, _MANY_FRACTIONS = 8, 3
_VALUES_PER_WORD = 5
_LONGEST_SCALE = 24.5
_MOST_UNITS = 5
_LEADING_ZERO = re.compile(r"""\s*(='|="|'|-)?0\d+"?\s*""")
_CENTURY = 100


class Cells(NamedTuple):
    """A profile's examples that are not missing."""

    values: Array
    patterns: list[str]
    weights: Array
    """How many different cells each stands for."""

    @staticmethod
    def of(profile: Profile, missing: frozenset[str]) -> "Cells":
        """The examples, less those in `missing`, which is spelt as by `level_of`."""
        found = [
            (cell, pattern, distinct / len(cells))
            for pattern, (distinct, cells) in profile.patterns.items()
            for cell in cells
            if level_of(cell) not in missing
        ]
        values, patterns, weights = zip(*found, strict=True) if found else ((), (), ())
        return Cells(np.fromiter(values, object), list(patterns), np.array(weights))

    @property
    def has_dates(self) -> bool:
        """Whether any is a date, and not only a number that may count days."""
        return any(
            pattern == "\0time" or date_format(pattern, "dmy") or date_format(pattern, "ymd")
            for pattern in set(self.patterns)
        )

    @property
    def has_truth_values(self) -> bool:
        """Whether any is true or false."""
        return any(str(cell).strip().lower() in ("true", "false") for cell in self.values)

    @property
    def has_leading_zeros(self) -> bool:
        """Whether they are whole numbers of which some start with a zero, as only codes do."""
        padded = (isinstance(cell, str) and _LEADING_ZERO.fullmatch(cell) for cell in self.values)
        return any(padded) and not self.has_fractions

    @property
    def has_fractions(self) -> bool:
        """Whether any has decimals, with either mark."""
        for pattern in set(self.patterns):
            forms = [form for mark in ".," if (form := number_format(pattern, mark))]
            if forms and all(isinstance(form, Numeral) and form.decimals for form in forms):
                return True
        return any(isinstance(cell, float) and cell % 1 for cell in self.values)

    def units(self) -> Counter[str]:
        """Counts the distinct numbers that have each unit. Those with no unit are under ""."""
        counts: Counter[str] = Counter()
        for pattern, weight in zip(self.patterns, self.weights.tolist(), strict=True):
            form = number_format(pattern, ".") or number_format(pattern, ",")
            if pattern == "\0number" or (form and not isinstance(form, Constant)):
                unit = form.unit if form else ""
                counts[next((u for u in counts if same_unit(u, unit)), unit)] += weight
        return counts


class Notations(NamedTuple):
    """What comes of reading a column's examples with each decimal mark, or in each order."""

    cells: Cells
    readings: dict[Spelling, Array]
    """As float64, with NaN for what that spelling cannot read."""

    @staticmethod
    def of(cells: Cells, base: Spelling) -> "Notations":
        """Reads the cells with each variant of `base`, by decimal mark or by order of dates."""
        setting = "decimal" if base.kind == "number" else "date_order"
        spellings = [replace(base, **{setting: getattr(s, setting)}) for s in base.alternatives()]
        return Notations(cells, {s: as_numbers(s.parse(cells.values).values) for s in spellings})

    @property
    def is_value(self) -> Array:
        """For each example, whether any spelling reads it."""
        return np.logical_or.reduce([values == values for values in self.readings.values()])

    @property
    def words(self) -> list[object]:
        """The examples that no spelling reads."""
        return self.cells.values[~self.is_value].tolist()

    @property
    def has_many_values(self) -> bool:
        """Whether the values are too many to be the levels of a rating or the like."""
        distinct = self.cells.weights[self.is_value].sum()
        return bool(distinct >= (_MANY_FRACTIONS if self.cells.has_fractions else _MANY) - 1e-6)

    @property
    def is_quantity(self) -> bool:
        """Whether the column holds numbers or dates: all cells do, or many do and few are words."""
        fits, weights = self.is_value, self.cells.weights
        levels = list(map(level_of, self.words))
        # All bounds count as one word, and the usual words for a gap as none.
        own = np.array([not (level in NO_NUMBER or is_bound(level)) for level in levels], bool)
        words, values = weights[~fits][own].sum() + any(map(is_bound, levels)), weights[fits].sum()
        # On a short scale, such as chromosomes 1 to 22, X and Y, two words must not become one gap.
        is_scale = values < _LONGEST_SCALE and not self.cells.has_fractions
        most = 1 if is_scale else max(2, values / _VALUES_PER_WORD)
        return bool(fits.all() or (self.has_many_values and words <= most))

    def consistent(self, name: str) -> list[Spelling]:
        """The spellings that read every value. It is an error if none does."""
        fits = self.is_value
        misses = {s: fits & np.isnan(values) for s, values in self.readings.items()}
        if found := [spelling for spelling, missed in misses.items() if not missed.any()]:
            return self._plausible(found)
        best = min(misses, key=lambda spelling: self.cells.weights[misses[spelling]].sum())
        mixed = "decimal marks" if best.kind == "number" else "orders of day and month"
        raise CellError(
            name,
            self.cells.values[misses[best]][0],
            f"mixes {mixed}: {{place}} has {{cell}}",
            ", unlike most rows. Mend it or, if the column is text, name it with --categorical "
            "(categorical_features= in Python).",
        )

    def _plausible(self, spellings: list[Spelling]) -> list[Spelling]:
        """Drops year-first order if it is unlikely.

        31/03/24 could be in 2031, but only if the last field varies as days do.
        """
        *others, last = spellings
        if last.date_order != "ymd" or not others:
            return spellings
        first_years, last_years = (len(self._years(s)) for s in (last, others[0]))
        has_dashes = any("-" in pattern[:3] for pattern in self.cells.patterns)
        return (
            spellings if first_years <= last_years and (has_dashes or last_years >= 20) else others
        )

    def disputed(self, spellings: list[Spelling]) -> list[object]:
        """The examples on which these spellings disagree."""
        values = np.array([self.readings[spelling] for spelling in spellings])
        return self.cells.values[self.is_value & (values != values[0]).any(axis=0)].tolist()

    def _years(self, spelling: Spelling) -> set[int]:
        """The years that are written with two digits, as those two digits."""
        forms = (date_format(p, spelling.date_order or "dmy") for p in self.cells.patterns)
        short = np.array([bool(form and form.has_short_year) for form in forms], bool)
        seconds = self.readings[spelling][short & ~np.isnan(self.readings[spelling])]
        years = seconds.astype(np.int64).astype("datetime64[s]").astype("datetime64[Y]")
        return set(((years.astype(int) + 1970) % _CENTURY).tolist())

    def first_year(self, spelling: Spelling) -> int | None:
        """The first of the hundred years for which two-digit years stand.

        They lie in the past, unless they run on from this year with no long gap, as due dates do.
        """
        if not (years := self._years(spelling)):
            return None
        last = today = datetime.date.today().year
        while last < today + 40 and years & {(last + n) % _CENTURY for n in range(1, 6)}:
            last += 1
        if last == today + 40:
            return today - 99  # Dates of birth fill the whole century.
        gap = next(n for n in range(1, _CENTURY + 1) if (last + n) % _CENTURY in years)
        return last + min(gap // 2, 15) - 99


def common_unit(name: str, cells: Cells) -> str:
    """The unit of a column's numbers. It is an error if they are many, and mix units."""
    counts = cells.units()
    if not (units := [unit for unit, _ in counts.most_common() if unit]):
        return ""
    total, usual = counts.total(), list(filter(is_usual_unit, units))
    is_quantity = total >= max(_MANY, cells.weights.sum() / 2) and len(units) <= _MOST_UNITS
    share = counts[units[0]] / total
    is_measured = (cells.has_fractions and share > 1 / 4) or (units[0] in usual and share > 3 / 4)
    mixed = units if is_measured else usual
    # A spreadsheet drops the sign of a currency, and turns 22% into 0.22.
    if mixed and counts[""] > total / 5 and not (is_currency(mixed[0]) or mixed[0] == "%"):
        mixed = [*mixed, ""]
    if len(mixed) > 1 and is_quantity:
        named = ", ".join(repr(unit) if unit else "none" for unit in mixed)
        raise ValueError(
            f"Column {name!r} mixes units: {named}. Convert them to one or, if the column is "
            "text, name it with --categorical (categorical_features= in Python)."
        )
    return units[0] if units[0] in usual or (is_quantity and share > 1 / 2) else ""
