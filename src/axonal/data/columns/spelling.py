"""How people write numbers, dates and missing values, as SQL over a column of text."""

import re
from dataclasses import dataclass
from typing import NamedTuple

MISSING = ("", "na", "n/a", "#n/a", "?", "nan", "null", "<na>")
"""In any letter case."""

_DECORATION = r"[\s\x{a0}\x{202f}'’$€£¥%]"  # noqa: RUF001
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = (
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
)


@dataclass(frozen=True)
class Spelling:
    """The choices on which the reading of some numbers and dates depends."""

    decimal: str | None = None
    date_order: str | None = None


class Reading(NamedTuple):
    """One way to read a column. `sql` has `{0}` for the text, and is NULL where it does not fit."""

    kind: str
    sql: str
    setting: str = ""  # The field of `Spelling` that chooses between readings of one kind.
    choice: str = ""


def present(column: str, missing: tuple[str, ...] = MISSING) -> str:
    """The trimmed text, or NULL."""
    tokens = ", ".join(f"'{token}'" for token in missing)
    trimmed, longest = f"trim({column})", max(map(len, missing))
    is_there = f"strlen({trimmed}) > {longest} OR lower({trimmed}) NOT IN ({tokens})"
    return f"CASE WHEN {is_there} THEN {trimmed} END"


def _number(decimal: str, thousands: str) -> Reading:
    bare = f"replace(regexp_replace({{0}}, $${_DECORATION}$$, '', 'g'), '\u2212', '-')"
    bare = bare.replace("{a0}", "{{a0}}").replace("{202f}", "{{202f}}")
    bare = f"regexp_replace({bare}, '^[(](.*)[)]$|^(.*)-$', '-\\1\\2')"
    whole = rf"(\d*|[1-9]\d?\d?([{thousands}]\d\d\d?)*[{thousands}]\d\d\d)"
    pattern = rf"[+-]?{whole}([{decimal}]\d*)?([eE][+-]?\d+)?"
    plain = f"replace(replace({bare}, '{thousands}', ''), '{decimal}', '.')"
    # A space or an apostrophe between digits can only mark thousands.
    grouped = r"NOT regexp_matches({0}, '\d[ '']+(\d\d?(\D|$)|\d\d\d\d)')"
    sql = (
        "CASE WHEN lower({0}) IN ('true', 'false', 'inf', '-inf') THEN "
        "coalesce(TRY_CAST({0} AS DOUBLE), ({0}::BOOLEAN)::DOUBLE) "
        f"WHEN regexp_full_match({bare}, '{pattern}') AND {grouped} "
        f"THEN TRY_CAST({plain} AS DOUBLE) END"
    )
    return Reading("number", sql, "decimal", decimal)


def _date(order: str) -> Reading:
    first, second = ("%d", "%m") if order == "dmy" else ("%m", "%d")
    days = [f"{first}{mark}{second}{mark}{year}" for mark in "/.-" for year in ("%y", "%Y")]
    formats = ", ".join(f"'{day}{time}'" for day in (*days, *_NAMED_MONTHS) for time in _TIMES)
    sql = (
        r"epoch(CASE WHEN regexp_matches({0}, '^\d\d\d\d[-/.]\d') "
        r"THEN TRY_CAST(regexp_replace({0}, '^(\d+)[.](\d+)[.]', '\1-\2-') AS TIMESTAMPTZ)"
        "::TIMESTAMP "
        f"ELSE try_strptime({{0}}, [{formats}]) END)"
    )
    return Reading("time", sql, "date_order", order)


READINGS = {
    "number": (_number(".", ","), _number(",", ".")),
    "time": (_date("dmy"), _date("mdy")),
}

PLAIN_NUMBER = "CASE WHEN NOT contains({0}, '_') THEN TRY_CAST({0} AS DOUBLE) END"
"""Far faster than a reading, and the same as the one with a decimal point where it is not NULL."""

PLAIN = {
    has_point: Reading("number", "TRY_CAST({0} AS DOUBLE)", "decimal" * has_point, "." * has_point)
    for has_point in (False, True)
}
"""For a column with nothing but digits, or one that proves the decimal point."""

_PLAIN = re.compile(r"-?(0|[1-9]\d*)([.]\d+([eE][+-]?\d+)?)?")
_NO_THOUSANDS = re.compile(r"^-?0[.]|\d{4}[.]|[.](\d{1,2}|\d{4,})\b")
_NUMERAL = re.compile(r"(?i)^(\W*|[a-z]{3,9} )\d|^(true|false|-?inf)$")


def plain_reading(cells: list[str]) -> Reading | None:
    """The quick reading, if a sample of a column's cells suggests it."""
    if not all(map(_PLAIN.fullmatch, cells)):
        return None
    pointed = [cell for cell in cells if "." in cell]
    return PLAIN[bool(pointed)] if not pointed or any(map(_NO_THOUSANDS.search, pointed)) else None


def is_words(cells: list[str]) -> bool:
    """Whether a sample rules out numbers and dates."""
    return sum(1 for cell in cells if _NUMERAL.search(cell)) < len(cells) / 2


LEADING_ZERO = r"regexp_full_match({0}, '0\d+')"
