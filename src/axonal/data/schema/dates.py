"""How people write dates, and how programs count them."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from axonal.data.schema.patterns import LONGEST_PATTERN, digit_span, tidy, whole_numbers
from axonal.engine.buffers import Array

ORDERS = ("dmy", "mdy", "ymd")
PERIOD_ORDERS = ("yy", "my")
"""Of a season such as 2011-12, and of a month such as 1/86."""
DAYS = "days"
"""The unit of a column of dates that are all written as numbers."""
NO_TIME = np.datetime64("NaT", "us")
YEAR_SECONDS = 365.2425 * 86_400

_MONTHS = "january february march april may june july august september october november december"
_MONTH = "(?P<name>[a-z]{3,9})[.]?"
_DAY = "(?P<d>00?)(?:st|nd|rd|th|[.])?"
_YEAR = "(?P<y>0000|00)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.]?,? )?"
_TIME = (
    r"(?:(?:t|,? |:| at )(?P<hour>00?)(?:[:.](?P<minute>00)(?:[:.](?P<second>00)"
    r"(?:[.,](?P<fraction>0{1,6})0*)?)?|(?= ?[ap]))(?: ?(?P<half>[ap])[.]?m[.]?)?"
    r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<west>[+-])(?P<zone_hour>00):?(?P<zone_minute>00)?)?)?"
)
# Without an order, they go by the names of their groups.
_LAYOUTS = [
    re.compile(_WEEKDAY + date + _TIME)
    for date in (
        r"(?P<y>0000)(?P<mark>[-/.]) ?(?P<m>00?)(?P=mark) ?(?P<d>00?)[.]?",
        r"(?P<y>0000)[年년] ?(?P<m>00?)[月월] ?(?P<d>00?)[日일]",
        r"(?P<y>0000)(?P<m>00)(?P<d>00)(?=t)",
        r"(?P<y>0000)(?:[-/]| ?m)(?P<m>00)",
        r"(?P<y>0000)m(?P<m>0)",
        r"(?P<y>0000)[-/:. ]?q(?P<quarter>0)",
        r"q(?P<quarter>0)[-/ ](?P<y>0000)",
        r"(?P<y>0000)[-/ ]?w(?P<week>00?)(?:-(?P<weekday>0))?",
        rf"(?P<y>0000)[-/ ]{_MONTH}",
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
} | {
    "yy": re.compile(r"(?P<y>0000)[-/](?P<next>00|0000)" + _TIME),
    "my": re.compile(r"(?P<m>00?)/(?P<y>00)" + _TIME),
}
_USUAL_FIRST_YEAR = 1940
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
    """0 for a time that names no zone."""
    is_ordered: bool
    """Whether the order of day and month has to be known."""

    def field(self, digits: Array, name: str, default: int = 0) -> Array:
        """One part of each date, such as its day "d"."""
        span = self.spans.get(name)
        return np.full(len(digits), default) if span is None else whole_numbers(digits[:, span])

    def days(self, digits: Array, first_year: int) -> Array:
        """The first day of each date, week, month, quarter or season, or NaT if there is none."""
        year, month = self.field(digits, "y"), self.field(digits, "m", self.month or 1)
        if self.spans["y"].stop - self.spans["y"].start == 2:
            year = first_year + (year - first_year) % 100
        if "quarter" in self.spans:
            month = 3 * self.field(digits, "quarter") - 2
        days = _days(year, month, self.field(digits, "d", 1))
        if "next" in self.spans:
            return np.where((self.field(digits, "next") - year) % 100 == 1, days, NO_TIME)
        if "week" not in self.spans:
            return days
        # In ISO 8601, the first week is the one that has 4 January.
        week, fourth = self.field(digits, "week"), days.astype("datetime64[D]").astype(int) + 3
        day = fourth - (fourth + 3) % 7 + 7 * (week - 1) + self.field(digits, "weekday", 1) - 1
        return np.where(week <= 53, day.astype("datetime64[D]"), NO_TIME)

    def values(self, digits: Array, first_year: int | None, zone: str) -> Array:
        """On the clock of that `zone`, or else on their own. NaT where there is no such time."""
        days, hour = self.days(digits, first_year or _USUAL_FIRST_YEAR), self.field(digits, "hour")
        if "hour" not in self.spans:
            return days
        minute, second = self.field(digits, "minute"), self.field(digits, "second")
        fits = (hour <= (12 if self.half else 24)) & (minute < 60) & (second <= 60)
        if self.half:
            hour = hour % 12 + 12 * (self.half == "p")
        if is_moved := bool(zone and self.zone_sign):
            offset = 60 * self.field(digits, "zone_hour") + self.field(digits, "zone_minute")
            minute = minute - self.zone_sign * offset
        ticks = (3600 * hour + 60 * minute + second) * 10**6
        if span := self.spans.get("fraction"):
            ticks += self.field(digits, "fraction") * 10 ** (6 - span.stop + span.start)
        times = np.where(fits, days + ticks.astype("timedelta64[us]"), NO_TIME)
        return on_clock(times, zone) if is_moved else times


def on_clock(times: Array, zone: str) -> Array:
    """What the clocks of that zone show at these times in UTC."""
    if zone == "UTC":
        return times
    from pyarrow import compute

    zoned = pa.array(times.astype("datetime64[us]")).cast(pa.timestamp("us", zone))
    return np.asarray(compute.local_timestamp(zoned))


def century_start(years: set[int]) -> int:
    """The first of the hundred years for which these two-digit years stand.

    It is 1940, or earlier if that would cut a run of years in two.
    """
    if not years & set(range(40, 45)):
        return _USUAL_FIRST_YEAR
    starts = (start for start in range(40, 4, -1) if not years & set(range(start - 5, start)))
    return 1900 + next(starts, 30)


def _days(year: Array, month: Array, day: Array) -> Array:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    fits = (month >= 1) & (month <= 12) & (day >= 1) & (days < months + np.timedelta64(1, "M"))
    return np.where(fits, days.astype("datetime64[us]"), NO_TIME)


@lru_cache(1 << 12)
def date_format(pattern: str, order: str) -> DateFormat | None:
    """How cells of this pattern spell a date, if they do with day and month in this order."""
    if len(pattern) > LONGEST_PATTERN:
        return None
    text = tidy(pattern).casefold()
    matches = (layout.fullmatch(text) for layout in (_ORDERED[order], *_LAYOUTS))
    if not (match := next(filter(None, matches), None)):
        return None
    parts, month = match.groupdict(), 0
    if name := parts.get("name"):
        named = (n for n, full in enumerate(_MONTHS.split(), 1) if full.startswith(name))
        if not (month := next(named, 0)):
            return None
    spans = {name: digit_span(match, name) for name, part in parts.items() if "0" in (part or "")}
    zone_sign = -1 if parts["west"] == "-" else int(bool(parts["west"] or parts["utc"]))
    return DateFormat(spans, month, parts["half"] or "", zone_sign, match.re is _ORDERED[order])


def counted_dates(numbers: Array, first_year: int | None, takes_any: bool) -> Array:
    """Reads numbers as Excel's days, as dates like 20240331, or as Unix seconds or milliseconds.

    A number that is none of these gives NaT. With `takes_any`, it is a year or any count of days.
    """
    low, high = (
        np.datetime64((first_year or _USUAL_FIRST_YEAR) + years - 1970, "Y")
        for years in (-_SLACK_YEARS, 100 + _SLACK_YEARS)
    )
    size = np.abs(numbers)
    numbers = np.where(size < 1e14, numbers, 0)
    compact = np.where(numbers % 1 == 0, numbers, 0).astype(np.int64) % 10**8

    def milliseconds(counts: Array) -> Array:
        return counts.clip(-1e15, 1e15).round().astype(np.int64).astype("datetime64[ms]")

    days, ones = milliseconds((numbers + _EXCEL_EPOCH) * 1000 * _DAY_SECONDS), np.ones_like(compact)
    years = np.where((compact >= 1000) & (compact < 3000), _days(compact, ones, ones), days)
    result = np.where(takes_any & (size < 1e6), years, NO_TIME)
    for applies, dates in (  # The last that fits wins.
        (size >= 1e8, milliseconds(numbers)),
        (size >= 1e8, milliseconds(1000 * numbers)),
        (size < 1e8, _days(compact // 10**4, compact // 100 % 100, compact % 100)),
        (numbers >= 1, days),
    ):
        result = np.where(applies & (low <= dates) & (dates < high), dates, result)
    return np.where(size < 1e14, result, NO_TIME)


def as_date(seconds: float) -> np.datetime64:
    """The time that many seconds after the start of 1970."""
    return np.datetime64(round(seconds), "s")


def excel_days(seconds: Array) -> Array:
    """Seconds since 1970 as the number that Excel keeps for that date."""
    return seconds / _DAY_SECONDS - _EXCEL_EPOCH
