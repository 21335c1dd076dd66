"""What a model keeps about each column: its field of the schema, its scales and its levels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from axonal.data.columns.photos import PhotoScores
from axonal.data.columns.rounding import rounded_points, rounded_range
from axonal.data.columns.text import TextLayer
from axonal.data.levels import items, level_of, listed, spelt, without_copies
from axonal.data.schema.dates import YEAR_SECONDS, as_date
from axonal.data.schema.field import MISSING, NO_NUMBER, Field
from axonal.data.schema.reading import ANY_UNIT, Word, parse, variants
from axonal.data.schema.tally import Tally
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array
from axonal.formulas.tracing import Values

MOST_LEVELS = 100_000

_DAY = 86_400.0
# Each with the shift that makes it start at midnight, on a Monday, or about on 1 January.
CYCLES = {"day": (_DAY, 0.0), "week": (7 * _DAY, 3 * _DAY), "year": (YEAR_SECONDS, 0.0)}
_KNOTS, _ROWS_PER_KNOT = 128, 4
_QUANTILES, _QUARTILES = 32, np.array([0.25, 0.5, 0.75])
_SAMPLE = 100_000
_UNLISTED_SHARE = 0.01
_CATEGORY, _TEXT = Field("category"), Field("text", has_text=True)


@dataclass(frozen=True, eq=False)
class Scale:
    """Maps a quantity to a robust standard score, and to a rank between 0 and 1."""

    center: float
    spread: float
    knots: Array
    ranks: Array
    quantiles: Array | None = None
    """Rounded values that each stand for an equal share of the rows. Format version 1 has none."""

    @staticmethod
    def of(values: Array, bounds: tuple[float, float] | None = None) -> "Scale":
        """Learns the scale from finite values that are not all equal.

        For a sample, `bounds` is the `rounded_range` of the whole column. For privacy, the scale
        keeps no value that stood in only one row.
        """
        low, high = bounds or rounded_range(values)
        sample = np.sort(values[:: 1 + len(values) // _SAMPLE]) if len(values) else np.r_[low, high]
        distinct, counts = np.unique(np.r_[low, sample, high], return_counts=True)
        # As `np.quantile` would give, which takes long over values that are sorted already.
        quartiles = np.interp(_QUARTILES * (len(sample) - 1), np.arange(len(sample)), sample)
        first, center, third = rounded_points(quartiles, distinct, counts)
        # A rank is half by rows and half by distinct values, so that one frequent value does not
        # squeeze the others together.
        by_rows = np.cumsum(counts) - counts / 2
        ranks = (by_rows - by_rows[0]) / (by_rows[-1] - by_rows[0]) + np.linspace(0, 1, len(counts))
        kept = np.unique(np.searchsorted(ranks, np.linspace(0, 2, _KNOTS)).clip(max=len(ranks) - 1))
        # Knots are thinned, since one beside each row of a small table would nearly give its values
        # away.
        starts_run = np.diff(by_rows[kept] // _ROWS_PER_KNOT, prepend=0) > 0
        inner = rounded_points(distinct[kept[starts_run | (counts[kept] > 1)]], distinct, counts)
        is_binary = np.count_nonzero(sample[1:] != sample[:-1]) < 2
        knots = np.unique(np.r_[low, [] if is_binary else inner, high])
        spread = third - first or high / 2 - low / 2
        run = max(_ROWS_PER_KNOT, len(sample) / _QUANTILES)
        middles = sample[np.arange(min(run, len(sample)) / 2, len(sample), run).astype(int)]
        heights = np.interp(knots, distinct, ranks) / 2
        quantiles = rounded_points(middles, distinct, counts)
        return Scale(float(center), float(spread), knots, heights, quantiles)

    @property
    def is_binary(self) -> bool:
        return len(self.knots) == 2


@dataclass(frozen=True, eq=False)
class Ignored:
    """A column that is left out."""

    name: str
    reason: str

    def describe(self) -> str:
        return f"left out: {self.reason}"


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number or a time. It has a scale for itself, one for each cycle, and one for gaps."""

    name: str
    field: Field
    scale: Scale | None  # None if all values that are there are equal.
    cycles: dict[str, Scale]
    has_gaps: bool
    low: float
    high: float
    gap_share: float | None = None
    """The share of the training rows that had no value. Format version 1 has none."""
    category: "NumberLevels | None" = None
    """Its levels: words and bounds, far values, and numbers that are codes as well."""
    outliers: Sequence[float] = ()
    """Far values of one row each, which training passes over. A fitted model keeps none."""

    @property
    def is_time(self) -> bool:
        """Whether its values are seconds since 1970."""
        return self.field.type == "date"

    def describe(self) -> str:
        field, levels = self.field, self.category.levels if self.category else []
        if self.scale is None and not levels:
            return "only whether it is missing"
        parts = [f"time, as {', '.join(['trend', *self.cycles])}" if self.is_time else field.type]
        if field.has_codes:
            parts[0] += " and code"
        if field.unit and field.type == "number":
            parts.append(f"in {field.unit}")
        own = [n for n in levels if not (isinstance(n, str) and level_of(n) in NO_NUMBER)]
        if self.has_gaps and (not own or len(own) < len(levels)):
            parts.append("with missing values")
        if own := [each for each in own if isinstance(each, str) or not field.has_codes]:
            parts.append(f"with levels for {self.listed(own)}")
        return ", ".join(parts)

    def listed(self, levels: Sequence[Any]) -> str:
        """Some of its numbers, times or words, for a message."""
        return listed([as_date(v) if self.is_time and isinstance(v, float) else v for v in levels])

    def numbers(self, values: Array) -> Array:
        """Values that have been read, as float64 with NaN for a gap, a word or a far value."""
        numbers = as_numbers(values)
        for far in (*self.field.far, *self.outliers):
            numbers = np.where(numbers == far, np.nan, numbers)
        return numbers

    def with_codes(self, values: Array) -> "Quantity":
        """With a level, too, for each number that repeats among these values."""
        field = replace(self.field, has_codes=True)
        levels = NumberLevels.of(self.name, field, Tally.of(values, counts_all=True))
        return replace(self, field=field, category=levels)


def places_among(known: Array, values: Array) -> Array:
    """The place of each value among those sorted ones, from 1, or else 0."""
    places = np.searchsorted(known, values)
    return (places + 1) * (known.take(places, mode="clip") == values)


def phase(seconds: Values, period: Values, shift: Values) -> Values:
    """The seconds since the start of one of the `CYCLES`."""
    shifted = seconds + shift
    return shifted - np.floor(shifted / period) * period


@dataclass(frozen=True, eq=False)
class Category:
    """Each level has a code from 1. Code 0 is for levels too rare to learn, and for new ones."""

    name: str
    levels: list[Any]
    rare: Sequence[str] = ()
    """The levels with code 0, which only a file of format version 1 lists."""
    field: Field = _CATEGORY
    unlisted: int = 0
    """How many more levels training saw, each too seldom to be kept."""
    written: Sequence[str] = ()
    """Other ways in which two or more rows wrote a level, for quick look-up and for ONNX."""
    shares: Array | None = None
    """Each level's share of the training rows. Format version 1 has none."""
    text: TextLayer | None = None
    """Reads the levels' words too, so that a new one is near those that are spelt like it."""
    has_vectors: bool = True
    """False if the members see only statistics of its levels."""
    added: int = 0
    """How many of the levels, at their end, have come with new rows after the fit."""

    @property
    def level_count(self) -> int:
        """How many levels training saw."""
        return len(self.levels) + len(self.rare) + self.unlisted

    def describe(self) -> str:
        levels = f"category, {self.level_count} levels"
        return f"{levels}, and text" if self.text else levels

    @cached_property
    def _codes(self) -> dict[object, int]:
        return dict.fromkeys(self.rare, 0) | {level: n for n, level in enumerate(self.levels, 1)}

    @cached_property
    def _codes_as_written(self) -> dict[object, int]:
        cells: list[object] = [None, *self.written]
        found = zip(cells, self._codes_of(cells, -1).tolist(), strict=True)
        return {cell: code for cell, code in found if code >= 0} | self._codes

    @cached_property
    def _codes_by_value(self) -> dict[object, int]:
        assert self.field.notation
        values = level_values(list(self._codes), self.field.notation)
        return {v: n for v, n in zip(values, self._codes.values(), strict=True) if v is not None}

    def level(self, cell: object) -> str:
        """A cell's level, which is empty for a missing value.

        `NA` is none, if training took it for a level.
        """
        level = spelt(cell) if self.field.is_exact else level_of(cell)
        is_gap = level.casefold() in MISSING or level in self.field.missing
        return "" if is_gap and level not in self._codes else level

    def codes(self, values: Array, unseen: int = 0) -> Array:
        """The code of each cell. Those that training never saw get `unseen`."""
        values, places = without_copies(values)
        cells, known = items(values), self._codes_as_written
        if self._has_comma or not cells or cells[0] not in known:
            return self._codes_of(cells, unseen)[places]
        # As a rule, all cells are then written just as in training.
        codes = np.fromiter(map(known.get, cells, repeat(-1)), np.int64, len(cells))
        if len(others := np.flatnonzero(codes < 0)):
            codes[others] = self._codes_of([cells[row] for row in others.tolist()], unseen)
        return codes[places]

    @cached_property
    def _has_comma(self) -> bool:
        """With a decimal comma, the text 1.000 is not the level 1."""
        return bool(self.field.notation and self.field.notation.decimal == ",")

    def _codes_of(self, cells: list[object], unseen: int) -> Array:
        codes = {cell: self._codes.get(self.level(cell), unseen - 1) for cell in set(cells)}
        if notation := self.field.notation:
            doubted = [cell for cell, code in codes.items() if code < unseen or self._has_comma]
            others = variants(replace(notation, unit="" if notation.type == "date" else ANY_UNIT))
            for each in (notation, *others) if doubted else ():
                found = map(self._codes_by_value.get, level_values(doubted, each))
                matches = {cell: n for cell, n in zip(doubted, found, strict=True) if n is not None}
                codes, doubted = codes | matches, [cell for cell in doubted if cell not in matches]
        return np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells)).clip(unseen)


@dataclass(frozen=True, eq=False)
class NumberLevels(Category):
    """The levels beside a number: first numbers, sorted, and then words. Code 0 is for the rest."""

    gap: str | float = ""
    """The level of a missing value. If training had none, the commonest that has no number."""

    @staticmethod
    def of(name: str, field: Field, tally: Tally) -> "NumberLevels | None":
        """None if no word repeats, and no number that the field singles out."""
        if not (tally.values.dtype == object or field.far or field.has_codes):
            return None
        numbers, found = as_numbers(tally.values).tolist(), Counter[Any]()
        gaps, cells = {"": tally.blanks}, tally.values.tolist()
        for cell, number, count in zip(cells, numbers, tally.counts.tolist(), strict=True):
            if isinstance(cell, Word):
                found[cell.text] += count
            elif field.has_codes or number in field.far:
                found[number] += count
            if number != number:
                gaps[str(cell)] = count
        repeated = Counter({level: count for level, count in found.items() if count > 1})
        kept = dict(repeated.most_common(MOST_LEVELS))
        if not kept:
            return None
        if blanks := sum(count for level, count in gaps.items() if level not in kept):
            kept[""] = blanks
        levels = sorted(kept, key=lambda level: (isinstance(level, str), level))
        shares = np.array([kept[level] / tally.rows for level in levels], np.float32)
        without_number = [level for level in kept if level in gaps or level in field.far]
        gap = "" if blanks else next(iter(without_number), "")
        unlisted = len(found) - len(kept) + bool(blanks)
        return NumberLevels(name, levels, (), field, unlisted, (), shares, gap=gap)

    @cached_property
    def numbers(self) -> Array:
        """Those of its levels that are numbers, sorted."""
        return np.sort([float(level) for level in self.levels if not isinstance(level, str)])

    @cached_property
    def number_codes(self) -> Array:
        """Code 0, and then the code of each of the `numbers`."""
        return np.array([0, *map(self._codes.__getitem__, self.numbers.tolist())])

    @cached_property
    def lists_all(self) -> bool:
        """Whether nearly all of training's numbers repeated, so that a new one is unusual.

        It counts numbers and not rows, since most rows of an amount may hold the same zero.
        """
        return self.field.has_codes and self.unlisted <= _UNLISTED_SHARE * len(self.levels)

    @cached_property
    def _folded_codes(self) -> dict[str, int]:
        return {level_of(word): code for word, code in self._codes.items() if isinstance(word, str)}

    def code_of(self, word: Word) -> int:
        """A new spelling counts as a known one that differs only in letter case. Else it is 0."""
        return self._codes.get(word.text) or self._folded_codes.get(level_of(word.text), 0)

    def codes(self, values: Array, unseen: int = 0) -> Array:
        """The code of each value. A number can be `unseen` only if it `lists_all`."""
        numbers, gap = as_numbers(values), self._codes.get(self.gap, 0)
        codes = np.zeros(len(numbers), np.int64)
        if len(self.numbers):
            codes = self.number_codes[places_among(self.numbers, numbers)]
        if unseen and self.lists_all:
            codes[codes == 0] = unseen
        codes[np.isnan(numbers)] = gap
        for row, cell in enumerate(values.tolist()) if values.dtype == object else ():
            if type(cell) is Word:
                codes[row] = self.code_of(cell) or unseen or codes[row]
        return codes


def level_values(cells: Sequence[object], notation: Field) -> list[object]:
    """The number or time that each stands for, or None. Fractions count as float32 holds them."""
    values = items(parse(notation, np.fromiter(cells, object, len(cells)))[0])
    small = (float(np.float32(v)) if isinstance(v, float) and abs(v) < 1e4 else v for v in values)
    return [value if value == value else None for value in small]


@dataclass(frozen=True, eq=False)
class Text:
    """Free text, which seldom repeats, or else paths to photos."""

    name: str
    text: TextLayer | PhotoScores | None = None
    """None until it has been fitted to the targets."""
    field: Field = _TEXT

    def describe(self) -> str:
        return "text" if isinstance(self.text, TextLayer | None) else "photos"


Column: TypeAlias = Ignored | Quantity | Category | Text
"""Each can `describe` itself, for `columns_`."""
