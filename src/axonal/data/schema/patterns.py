"""Groups text by its pattern: the text with each digit replaced by 0.

A column of a million prices has a few dozen patterns, such as "$0,000.00". Each pattern is parsed
once, and the digits of all its cells then become values in a few array operations.
"""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array

LONGEST_PATTERN = 64
"""No number or date is longer."""

_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
# The digit in m2 or ft3 belongs to the unit. As a superscript, it stays in the pattern.
_POWER = re.compile(r"(?i)(?:m|ft)[23](?![.,]?\w)")
_MAY_HAVE_POWER = re.compile(rb"(?i)(?:m|ft)0")
_SUPERSCRIPTS = str.maketrans("23", "²³")
_PLAIN_MARKS = str.maketrans(
    "\u2212\u2013\u2019\u066b\u066c", "--'.,", "\x1a\u200b\u200e\u200f\ufeff"
)


class Group(NamedTuple):
    """The cells of one pattern."""

    pattern: str
    rows: Array
    digits: Array
    """A row for each cell, and a column for each 0 of the pattern."""


def pattern_of(cell: str) -> str:
    return re.sub(r"\d", "0", _with_superscripts(cell[: LONGEST_PATTERN + 1]))


def _with_superscripts(text: str) -> str:
    return _POWER.sub(lambda unit: unit[0].translate(_SUPERSCRIPTS), text)


def by_pattern(cells: list[str]) -> list[Group]:
    """The cells in groups."""
    if not cells:
        return []
    text = "\0".join(cells)
    if text.count("\0") >= len(cells):
        text = "\0".join(cell.replace("\0", " ") for cell in cells)
    if not text.isascii():
        text = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    encoded = text.encode(errors="surrogatepass")
    patterns = encoded.translate(_ZEROS).split(b"\0")
    numbers = {pattern: number for number, pattern in enumerate(dict.fromkeys(patterns))}
    if any(map(_MAY_HAVE_POWER.search, numbers)) and _POWER.search(text):
        return by_pattern(_with_superscripts(text).split("\0"))
    owners = np.fromiter(map(numbers.__getitem__, patterns), np.min_scalar_type(len(numbers)))
    lengths = np.fromiter(map(len, numbers), np.int64)[owners] + 1
    starts, characters = lengths.cumsum() - lengths, np.frombuffer(encoded, np.uint8)
    members = np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1])
    groups = []
    for pattern, rows in zip(numbers, members, strict=True):
        places = np.flatnonzero(np.frombuffer(pattern[: 4 * LONGEST_PATTERN], np.uint8) == ord("0"))
        digits = characters[starts[rows, None] + places] - np.uint8(ord("0"))
        groups.append(Group(pattern.decode(errors="surrogatepass"), rows, digits))
    return groups


def tidy(pattern: str) -> str:
    """With one kind of space, minus sign and apostrophe, and without Excel's guards around text."""
    plain = unicodedata.normalize("NFKC", pattern.translate(_PLAIN_MARKS))
    if plain.count("0") != pattern.count("0"):  # A sign such as a superscript zero.
        return "?"
    return re.sub(r"""^(?:'|="(?=.*"$))|"$""", "", " ".join(plain.split()))


def digit_span(match: re.Match[str], group: str | int) -> slice:
    """Which digits a group of a match on a pattern stands for. There may be none."""
    start, end = (max(0, place) for place in match.span(group))
    return slice(match.string.count("0", 0, start), match.string.count("0", 0, end))


def whole_numbers(digits: Array) -> Array:
    """The number that each row of up to 18 digits spells."""
    numbers = np.zeros(len(digits), np.int64)
    for column in digits.T:
        numbers *= 10
        numbers += column
    return numbers
