"""What training learns about each column, and how that turns its values into a network's inputs."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from axonal.data.table import as_numbers, is_missing, kind_of
from axonal.engine.buffers import Array

_DAY = 86_400.0
# Each with the shift that makes it start at midnight, on a Monday, or about on 1 January.
CYCLES = {"day": (_DAY, 0.0), "week": (7 * _DAY, 3 * _DAY), "year": (365.2425 * _DAY, 0.0)}
_KNOTS = 128
_SAMPLE = 100_000
_MOST_LEVELS = 100_000
# With fewer rows, all values differing is no sign of an identifier.
_FEWEST_IDENTIFIED = 10
_WHOLE_NUMBER = re.compile(r"(-?)0*([1-9]\d*|0)(?:\.0*)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_TRUTH_VALUES = {"true": "1", "false": "0"}
_IDENTIFIER_NAME = re.compile(
    r"(?i:^(index|idx|key|no|nr|row|row[ _]?(names?|num|number|id)|unnamed: \d+|)$"
    r"|(^|[\W_])(id|uuid|key|no[.]|nr[.]?)$|_no$)|[a-z0-9]I[dD]$"
)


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
        return len(self.knots) == 2

    def rank_slope(self, values: Array) -> Array:
        slopes = np.r_[0, np.diff(self.ranks) / np.diff(self.knots), 0]
        return slopes[np.searchsorted(self.knots, values, "right")]


@dataclass(frozen=True, eq=False)
class Ignored:
    name: str
    reason: str

    def describe(self) -> str:
        return f"left out: {self.reason}"


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number or a time. It has a scale for itself, one for each cycle, and one for gaps."""

    name: str
    is_time: bool
    scale: Scale | None  # None if all values that are there are equal.
    cycles: dict[str, Scale]
    has_gaps: bool
    low: float
    high: float

    def describe(self) -> str:
        kind = f"time, as {', '.join(['trend', *self.cycles])}" if self.is_time else "number"
        if self.scale is None:
            return "only whether it is missing"
        return f"{kind}, with missing values" if self.has_gaps else kind

    def numbers(self, values: Array, first_row: int = 0) -> Array:
        return as_numbers(self.name, values, self.is_time, first_row)


def phase(seconds: Array, cycle: str) -> Array:
    period, shift = CYCLES[cycle]
    return (seconds + shift) % period


@dataclass(frozen=True, eq=False)
class Category:
    """Each level has a code from 1. Code 0 is for levels too rare to learn, and for new ones."""

    name: str
    levels: list[str]
    rare: list[str]

    def describe(self) -> str:
        return f"category, {len(self.levels) + len(self.rare)} levels"

    @cached_property
    def _codes(self) -> dict[str, int]:
        return dict.fromkeys(self.rare, 0) | {level: n for n, level in enumerate(self.levels, 1)}

    def codes(self, values: Array, unseen: int = 0) -> list[int]:
        known, listed = self._codes, items(values)
        codes = {value: known.get(level_of(value), unseen) for value in set(listed)}
        return list(map(codes.__getitem__, listed))


def items(values: Array) -> list[Any]:
    """No NaN is equal to another, so each would count as a value of its own."""
    if values.dtype.kind == "f":
        return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
    return (values.astype("datetime64[us]") if values.dtype.kind == "M" else values).tolist()


def folded(text: str) -> str:
    """Without stray spaces, letter case, or Unicode's several ways to write one letter."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def level_of(value: Any) -> str:
    """One spelling for each level: 1, 1.0, 01 and True agree, as do `folded` texts."""
    if is_missing(value):
        return ""
    text = folded(str(value))
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1] + whole[2]
    return _TRUTH_VALUES.get(text, text)


Column: TypeAlias = Ignored | Quantity | Category


def learn_column(
    name: str,
    values: Array,
    categorical: bool,
    sample: Array | None = None,
    counts: Mapping[Any, int] | None = None,
) -> Column:
    """With a `sample` and all rows' `counts`, `values` need only show type, range and gaps."""
    kind = kind_of(name, values)
    if kind == "text" and not categorical:
        kind = _kind_of_text(values)
    if categorical or kind == "text":
        return _learn_category(name, counts or Counter(items(values)))
    numbers = as_numbers(name, values, kind == "time")
    reject_infinity(name, numbers)
    present = numbers[~np.isnan(numbers)]
    if not len(present):
        return Ignored(name, "empty")
    low, high, has_gaps = float(present.min()), float(present.max()), len(present) < len(numbers)
    if low == high and not has_gaps:
        return Ignored(name, "constant")
    # Values alone cannot tell a row number from a sweep or a year, so the name must say so.
    if kind == "number" and sounds_like_identifier(name) and (present == np.round(present)).all():
        return _learn_category(name, counts or Counter(items(values)))
    if sample is not None:
        numbers = as_numbers(name, sample, kind == "time")
        present = np.r_[low, numbers[~np.isnan(numbers)], high]
    cycles = {}
    for cycle, (period, _) in CYCLES.items() if kind == "time" else ():
        phases = phase(present, cycle)
        if high - low > period and np.ptp(phases) > period / 10:
            cycles[cycle] = Scale.of(phases)
    scale = Scale.of(present) if low < high else None
    return Quantity(name, kind == "time", scale, cycles, has_gaps, low, high)


def _kind_of_text(values: Array) -> str:
    """A data frame from a CSV file often has its dates, and numbers among blanks, still as text."""
    for kind, every, some in (("time", _ISO_DATE, "-"), ("number", _DECIMAL, ".")):
        present = (str(value).strip() for value in values if not is_missing(value))
        if all(map(every.fullmatch, present)) and any(some in str(value) for value in values):
            with suppress(ValueError):
                as_numbers("", values, kind == "time")
                return kind
    return "text"


def reject_infinity(name: str, numbers: Array) -> None:
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} contains infinity, in {np.isinf(numbers).sum()} rows.")


def sounds_like_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name.strip()))


def _learn_category(name: str, spellings: Mapping[Any, int]) -> Column:
    counts: Counter[str] = Counter()
    for value, count in spellings.items():
        counts[level_of(value)] += count
    if len(counts) == 1:
        return Ignored(name, "empty" if "" in counts else "constant")
    rows = counts.total()
    present = rows - counts[""]
    if (
        present >= _FEWEST_IDENTIFIED
        and len(counts) - ("" in counts) > 0.95 * present
        and present > rows / 2
    ):
        return Ignored(name, "identifier")
    # By frequency, and then by spelling, so that the order of the rows does not matter.
    ordered = sorted(counts, key=lambda level: (-counts[level], level))
    # In a long list, levels seen once teach the network what to do with a new one.
    frequent = len(ordered) if len(ordered) < 16 else sum(count > 1 for count in counts.values())
    kept = max(1, min(frequent, _MOST_LEVELS))
    return Category(name, ordered[:kept], ordered[kept:])
