"""What a model keeps about each column: how its cells are read, and how its values are scaled."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import TypeAlias

import numpy as np

from axonal.data.columns.interpreter import Finding, Request, interpret, refuse_points
from axonal.data.columns.levels import as_text, items, level_of
from axonal.data.columns.photos import PhotoScores
from axonal.data.columns.profile import Profile
from axonal.data.columns.rounding import rounded_points, rounded_range
from axonal.data.columns.spelling import MISSING, CellError, Spelling
from axonal.data.columns.text import TextLayer
from axonal.data.options import ReadOptions
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array

_DAY = 86_400.0
# Each with the shift that makes it start at midnight, on a Monday, or about on 1 January.
CYCLES = {"day": (_DAY, 0.0), "week": (7 * _DAY, 3 * _DAY), "year": (365.2425 * _DAY, 0.0)}
_KNOTS, _ROWS_PER_KNOT = 128, 4
_QUANTILES = 32
_SAMPLE = 100_000
_PLAIN_TYPES = frozenset({float, int, bool, type(None)})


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
        quartiles = np.quantile(sample, [0.25, 0.5, 0.75])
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
        is_binary = len(np.unique(sample)) <= 2
        knots = np.unique(np.r_[low, [] if is_binary else inner, high])
        spread = third - first or high / 2 - low / 2
        run = max(_ROWS_PER_KNOT, len(sample) / _QUANTILES)
        middles = sample[np.arange(min(run, len(sample)) / 2, len(sample), run).astype(int)]
        heights = np.interp(knots, distinct, ranks) / 2
        quantiles = rounded_points(middles, distinct, counts)
        return Scale(float(center), float(spread), knots, heights, quantiles)

    @property
    def is_binary(self) -> bool:
        """Whether the quantity has only two values."""
        return len(self.knots) == 2

    def rank_slope(self, values: Array) -> Array:
        """The derivative of the rank at each value."""
        slopes = np.r_[0, np.diff(self.ranks) / np.diff(self.knots), 0]
        return slopes[np.searchsorted(self.knots, values, "right")]


@dataclass(frozen=True, eq=False)
class Ignored:
    """A column that is left out."""

    name: str
    reason: str

    def describe(self) -> str:
        """Its entry in `columns_`."""
        return f"left out: {self.reason}"


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number or a time. It has a scale for itself, one for each cycle, and one for gaps."""

    name: str
    spelling: Spelling
    scale: Scale | None  # None if all values that are there are equal.
    cycles: dict[str, Scale]
    has_gaps: bool
    low: float
    high: float
    sentinels: tuple[float, ...] = ()
    """Numbers such as -999 that were found to stand for a missing value."""
    gap_share: float | None = None
    """The share of the training rows that had no value. Format version 1 has none."""
    levels: Array | None = None
    """If its numbers were found to be codes as well, those of two or more rows, sorted."""

    @property
    def is_time(self) -> bool:
        """Whether its values are seconds since 1970."""
        return self.spelling.kind == "time"

    def describe(self) -> str:
        """Its entry in `columns_`."""
        if self.scale is None:
            return "only whether it is missing"
        kind = f"time, as {', '.join(['trend', *self.cycles])}" if self.is_time else "number"
        kind += " and code" * (self.levels is not None)
        unit = self.spelling.unit
        gaps = ", with missing values" + f" ({self.listed_sentinels})" * bool(self.sentinels)
        return kind + f", in {unit}" * bool(unit) + gaps * self.has_gaps

    @property
    def listed_sentinels(self) -> str:
        """The sentinels as text, for a message."""
        return ", ".join(map(as_text, self.sentinels))

    def numbers(self, values: Array) -> Array:
        """Values that have been read, as float64 with NaN for a gap or a sentinel."""
        numbers = as_numbers(values)
        for sentinel in self.sentinels:
            numbers = np.where(numbers == sentinel, np.nan, numbers)
        return numbers

    def codes(self, values: Array) -> Array:
        """The place of each value among the `levels`, from 1, or else 0."""
        assert self.levels is not None
        return places_among(self.levels, as_numbers(values))

    def read(self, cells: Array, options: ReadOptions, spelling: Spelling | None = None) -> Array:
        """Reads cells as float64.

        `spelling` is given if it was settled for the cells' whole file.
        """
        own = spelling or self.spelling
        is_plain = cells.dtype == object and _PLAIN_TYPES.issuperset(map(type, cells))
        values = cells.astype(np.float64) if is_plain else cells
        try:
            values = as_numbers(own.read(self.name, values))
        except CellError:
            if spelling:
                raise
            request = Request(self.name, Profile.of(self.name, values), trained=own)
            values = as_numbers(interpret([request], options)[0].spelling.read(self.name, values))
        if own.unit == "%":
            refuse_points(self.name, cells, values, max(-self.low, self.high))
        if cells.dtype == object and not (is_plain or spelling or self.has_gaps):
            self._warn_of_words(cells[np.isnan(values)].tolist())
        return values

    def _warn_of_words(self, gaps: list[object]) -> None:
        known = ("", *self.spelling.missing)
        words = {c.strip() for c in set(gaps) if isinstance(c, str) and level_of(c) not in known}
        for note in Finding(self.spelling, tuple(sorted(words))).notes():
            message = f"Column {self.name!r}: {note}, though training had no missing values."
            warnings.warn(message, stacklevel=2)


def places_among(known: Array, values: Array) -> Array:
    """The place of each value among those sorted ones, from 1, or else 0."""
    places = np.searchsorted(known, values)
    return (places + 1) * (known.take(places, mode="clip") == values)


def phase(seconds: Array, cycle: str) -> Array:
    """The seconds since the start of the day, week or year."""
    period, shift = CYCLES[cycle]
    return (seconds + shift) % period


@dataclass(frozen=True, eq=False)
class Category:
    """Each level has a code from 1. Code 0 is for levels too rare to learn, and for new ones."""

    name: str
    levels: list[str]
    rare: Sequence[str] = ()
    """The levels with code 0, which only a file of format version 1 lists."""
    spelling: Spelling = field(default_factory=Spelling)
    """If the levels are numbers or times, they are also known by their values."""
    unlisted: int = 0
    """How many more levels training saw, each too seldom to be kept."""
    written: Sequence[str] = ()
    """Other ways in which two or more rows wrote a level, for an ONNX file."""
    shares: Array | None = None
    """Each level's share of the training rows. Format version 1 has none."""
    text: TextLayer | None = None
    """Reads the levels' words too, so that a new one is near those that are spelt like it."""
    has_vectors: bool = True
    """False if the members see only statistics of its levels."""

    @property
    def level_count(self) -> int:
        """How many levels training saw."""
        return len(self.levels) + len(self.rare) + self.unlisted

    def describe(self) -> str:
        """Its entry in `columns_`."""
        return f"category, {self.level_count} levels" + ", and text" * bool(self.text)

    @cached_property
    def _codes(self) -> dict[object, int]:
        return dict.fromkeys(self.rare, 0) | {level: n for n, level in enumerate(self.levels, 1)}

    @cached_property
    def _codes_by_value(self) -> dict[object, int]:
        values = level_values(list(self._codes), self.spelling)
        return {v: n for v, n in zip(values, self._codes.values(), strict=True) if v is not None}

    def is_missing(self, level: str) -> bool:
        """Whether this level means a missing value.

        `NA` does not, if training took it for a level.
        """
        return not level or (
            level not in self._codes and (level in MISSING or level in self.spelling.missing)
        )

    def codes(self, values: Array, unseen: int = 0) -> Array:
        """The code of each cell. Those that training never saw get `unseen`."""
        listed = items(values)
        if self.spelling.decimal == "," or not listed or listed[0] not in self._codes:
            return self._codes_of(listed, unseen)
        # As a rule, all cells are then written just as their levels are.
        codes = np.fromiter(map(self._codes.get, listed, repeat(-1)), np.int64, len(listed))
        if len(others := np.flatnonzero(codes < 0)):
            codes[others] = self._codes_of([listed[row] for row in others.tolist()], unseen)
        return codes

    def _codes_of(self, listed: list[object], unseen: int) -> Array:
        known, codes = self._codes, {}
        for cell in set(listed):
            level = level_of(cell)
            codes[cell] = known.get("" if self.is_missing(level) else level, unseen - 1)
        if self.spelling.kind != "text":
            # With a decimal comma, the text 1.000 is not the level 1.
            doubted = [c for c, n in codes.items() if n < unseen or self.spelling.decimal == ","]
            for spelling in (self.spelling, *self.spelling.alternatives()) if doubted else ():
                found = map(self._codes_by_value.get, level_values(doubted, spelling))
                matches = {cell: n for cell, n in zip(doubted, found, strict=True) if n is not None}
                codes, doubted = codes | matches, [cell for cell in doubted if cell not in matches]
        return np.fromiter(map(codes.__getitem__, listed), np.int64, len(listed)).clip(unseen)


def level_values(cells: Sequence[object], spelling: Spelling) -> list[object]:
    """The number or time that each stands for, or None. Fractions count as float32 holds them."""
    values = items(spelling.parse(np.fromiter(cells, object, len(cells))).values)
    small = (float(np.float32(v)) if isinstance(v, float) and abs(v) < 1e4 else v for v in values)
    return [value if value == value else None for value in small]


@dataclass(frozen=True, eq=False)
class Text:
    """Free text, which seldom repeats, or else paths to photos."""

    name: str
    text: TextLayer | PhotoScores | None = None
    """None until it has been fitted to the targets."""

    def describe(self) -> str:
        """Its entry in `columns_`."""
        return "text" if isinstance(self.text, TextLayer | None) else "photos"


Column: TypeAlias = Ignored | Quantity | Category | Text
