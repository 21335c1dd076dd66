"""What a model keeps about each column: how its cells are read, and how its values are scaled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from axonal.data.columns.interpreter import Request, interpret, refuse_points
from axonal.data.columns.levels import items, level_of
from axonal.data.columns.profile import Profile
from axonal.data.columns.spelling import MISSING, CellError, Spelling
from axonal.data.options import ReadOptions
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array

_DAY = 86_400.0
# Each with the shift that makes it start at midnight, on a Monday, or about on 1 January.
CYCLES = {"day": (_DAY, 0.0), "week": (7 * _DAY, 3 * _DAY), "year": (365.2425 * _DAY, 0.0)}
_KNOTS = 128
_SAMPLE = 100_000
_PLAIN_TYPES = frozenset({float, int, bool, type(None)})


@dataclass(frozen=True, eq=False)
class Scale:
    """Maps a quantity to a robust standard score, and to a rank between 0 and 1."""

    center: float
    spread: float
    knots: Array
    ranks: Array

    @staticmethod
    def of(values: Array) -> "Scale":
        """`values` are finite, and not all equal."""
        low, high = values.min(), values.max()
        sample = np.sort(np.r_[low, values[:: 1 + len(values) // _SAMPLE], high])
        first, center, third = np.quantile(sample[1:-1], [0.25, 0.5, 0.75])
        distinct, counts = np.unique(sample, return_counts=True)
        # Half by rows and half by distinct values, so that one frequent value leaves the rest room.
        by_rows = np.cumsum(counts) - counts / 2
        ranks = (by_rows - by_rows[0]) / (by_rows[-1] - by_rows[0]) + np.linspace(0, 1, len(counts))
        kept = np.unique(np.searchsorted(ranks, np.linspace(0, 2, _KNOTS)).clip(max=len(ranks) - 1))
        spread = third - first or high / 2 - low / 2
        return Scale(float(center), float(spread), distinct[kept], ranks[kept] / 2)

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

    @property
    def is_time(self) -> bool:
        """Whether its values are seconds since 1970."""
        return self.spelling.kind == "time"

    def describe(self) -> str:
        """Its entry in `columns_`."""
        if self.scale is None:
            return "only whether it is missing"
        kind = f"time, as {', '.join(['trend', *self.cycles])}" if self.is_time else "number"
        unit = self.spelling.unit
        return kind + f", in {unit}" * bool(unit) + ", with missing values" * self.has_gaps

    def read(self, cells: Array, options: ReadOptions, spelling: Spelling | None = None) -> Array:
        """As float64. A `spelling` is given if a whole file, of which this is part, settled it."""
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
        return values


def phase(seconds: Array, cycle: str) -> Array:
    """The seconds since the start of the day, week or year."""
    period, shift = CYCLES[cycle]
    return (seconds + shift) % period


@dataclass(frozen=True, eq=False)
class Category:
    """Each level has a code from 1. Code 0 is for levels too rare to learn, and for new ones."""

    name: str
    levels: list[str]
    rare: list[str]
    spelling: Spelling = field(default_factory=Spelling)
    """If the levels are numbers or times, they are also known by their values."""

    def describe(self) -> str:
        """Its entry in `columns_`."""
        return f"category, {len(self.levels) + len(self.rare)} levels"

    @cached_property
    def _codes(self) -> dict[str, int]:
        return dict.fromkeys(self.rare, 0) | {level: n for n, level in enumerate(self.levels, 1)}

    @cached_property
    def _codes_by_value(self) -> dict[object, int]:
        values = level_values(list(self._codes), self.spelling)
        return {v: n for v, n in zip(values, self._codes.values(), strict=True) if v is not None}

    def is_missing(self, level: str) -> bool:
        """`NA` is not, if training took it for a level."""
        return not level or (
            level not in self._codes and (level in MISSING or level in self.spelling.missing)
        )

    def codes(self, values: Array, unseen: int = 0) -> Array:
        """The code of each cell. Those that training never saw get `unseen`."""
        listed, known, codes = items(values), self._codes, {}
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


Column: TypeAlias = Ignored | Quantity | Category
