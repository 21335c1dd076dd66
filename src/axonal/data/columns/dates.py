"""How people write dates, and how programs count them."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from axonal.data.columns.patterns import LONGEST_PATTERN, digit_span, tidy, whole_numbers
from axonal.engine.buffers import Array

ORDERS = ("dmy", "mdy", "ymd")
NO_TIME = np.datetime64("NaT", "us")

_MONTHS = "january february march april may june july august september october november december"
_MONTH = "(?P<name>[a-z]{3,9})[.]?"
_DAY = "(?P<d>00?)(?:st|nd|rd|th|[.])?"
_YEAR = "(?P<y>0000|00)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.]?,? )?"
_TIME = (
    r"(?:(?:t|,? |:| at )(?P<hour>00?)(?:[:.](?P<minute>00)(?:[:.](?P<second>00)"
    r"(?:[.,](?P<fraction>0{1,6})0*)?)?|(?= ?[ap]))(?: ?(?P<half>[ap])[.]?m[.]?)?"
    r" ?(?:z|utc|gmt)? ?(?:(?P<west>[+-])(?P<zone_hour>00):?(?P<zone_minute>00)?)?)?"
)
# Without an order, they go by the names of their groups.
_LAYOUTS = [
    re.compile(_WEEKDAY + date + _TIME)
    for date in (
        r"(?P<y>0000)(?P<mark>[-/.]) ?(?P<m>00?)(?P=mark) ?(?P<d>00?)[.]?",
        r"(?P<y>0000)[年년] ?(?P<m>00?)[月월] ?(?P<d>00?)[日일]",
        r"(?P<y>0000)(?P<m>00)(?P<d>00)(?=t)",
        r"(?P<y>0000)[-/](?P<m>00)",
        r"(?P<m>00?)[-/](?P<y>0000)",
        rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"(?P<y>0000)[-/ ]{_MONTH}[-/ ]{_DAY}",
        rf"{_MONTH},?[- ](?P<y>0000)",
        rf"{_MONTH}-(?P<y>00)",  # As Excel shows a month.
    )
] + [re.compile(rf"{_WEEKDAY}{_MONTH} {_DAY}{_TIME} (?P<y>0000)")]  # As C's `ctime` writes.
_ORDERED = {
    order: re.compile(
        _WEEKDAY
        + "{}(?P<mark>[-/.]) ?{}(?P=mark) ?{}".format(
            *(_YEAR if field == "y" else f"(?P<{field}>00?)" for field in order)
        )
        + _TIME
    )
    for order in ORDERS
}
_DAY_SECONDS = 86_400
_EXCEL_EPOCH = -25_569  # In days from 1970.
# A count of days, seconds or milliseconds is a date only this near to the column's century.
_SLACK_YEARS = 10


class DateFormat(NamedTuple):
    """A way to write a date, with the places of its digits."""

    spans: dict[str, slice]
    month: int
    """Where the month is named. Otherwise 0."""
    half: str
    zone_sign: int
    is_ordered: bool
    """Whether the order of day and month has to be known."""

    @property
    def has_short_year(self) -> bool:
        """Whether the century is left out."""
        return self.spans["y"].stop - self.spans["y"].start == 2

    def field(self, digits: Array, name: str, default: int = 0) -> Array:
        """One part of each date, such as its day "d"."""
        span = self.spans.get(name)
        return np.full(len(digits), default) if span is None else whole_numbers(digits[:, span])

    def values(self, digits: Array, first_year: int) -> Array:
        """In UTC, or NaT where there is no such date."""
        year, hour = self.field(digits, "y"), self.field(digits, "hour")
        if self.has_short_year:
            year = first_year + (year - first_year) % 100
        days = _days(year, self.field(digits, "m", self.month), self.field(digits, "d", 1))
        if "hour" not in self.spans:
            return days
        minute, second = self.field(digits, "minute"), self.field(digits, "second")
        fits = (hour <= (12 if self.half else 24)) & (minute < 60) & (second <= 60)
        if self.half:
            hour = hour % 12 + 12 * (self.half == "p")
        zone = 60 * self.field(digits, "zone_hour") + self.field(digits, "zone_minute")
        ticks = (3600 * hour + 60 * (minute - self.zone_sign * zone) + second) * 10**6
        if span := self.spans.get("fraction"):
            ticks += self.field(digits, "fraction") * 10 ** (6 - span.stop + span.start)
        return np.where(fits, days + ticks.astype("timedelta64[us]"), NO_TIME)


def _days(year: Array, month: Array, day: Array) -> Array:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    fits = (month >= 1) & (month <= 12) & (day >= 1) & (days < months + 1)
    return np.where(fits, days.astype("datetime64[us]"), NO_TIME)


@lru_cache(1 << 12)
def date_format(pattern: str, order: str) -> DateFormat | None:
    """How cells of this pattern spell a date, if they do with day and month in this order."""
    if len(pattern) > LONGEST_PATTERN:
        return None
    text = tidy(pattern).casefold()
    matches = (layout.fullmatch(text) for layout in (*_LAYOUTS, _ORDERED[order]))
    if not (match := next(filter(None, matches), None)):
        return None
    parts, month = match.groupdict(), 0
    if name := parts.get("name"):
        named = (n for n, full in enumerate(_MONTHS.split(), 1) if full.startswith(name))
        if not (month := next(named, 0)):
            return None
    spans = {name: digit_span(match, name) for name, part in parts.items() if "0" in (part or "")}
    zone_sign = -1 if parts["west"] == "-" else 1
    return DateFormat(spans, month, parts["half"] or "", zone_sign, match.re is _ORDERED[order])


def counted_dates(numbers: Array, first_year: int) -> Array:
    """Reads numbers as Excel's days, as dates like 20240331, or as Unix seconds or milliseconds.

    A number that is none of these gives NaT.
    """
    low, high = (
        np.datetime64(first_year + years - 1970, "Y")
        for years in (-_SLACK_YEARS, 100 + _SLACK_YEARS)
    )
    size = np.abs(numbers)
    numbers = np.where(size < 1e14, numbers, 0)
    compact = np.where(numbers % 1 == 0, numbers, 0).astype(np.int64) % 10**8

    def milliseconds(counts: Array) -> Array:
        return counts.clip(-1e15, 1e15).round().astype(np.int64).astype("datetime64[ms]")

    result = np.full(len(numbers), NO_TIME)
    for applies, dates in (  # The last that fits wins.
        (size >= 1e8, milliseconds(numbers)),
        (size >= 1e8, milliseconds(1000 * numbers)),
        (size < 1e8, _days(compact // 10**4, compact // 100 % 100, compact % 100)),
        (numbers >= 1, milliseconds((numbers + _EXCEL_EPOCH) * 1000 * _DAY_SECONDS)),
    ):
        result = np.where(applies & (low <= dates) & (dates < high), dates, result)
    return np.where(size < 1e14, result, NO_TIME)


def excel_days(seconds: Array) -> Array:
    """Seconds since 1970 as the number that Excel keeps for that date."""
    return seconds / _DAY_SECONDS - _EXCEL_EPOCH
