"""A short cut: DuckDB converts the columns of a text file that hold nothing but plain numbers.

It decides nothing. A column with any other cell comes as text, for the schema to read.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from axonal.data.files.database import literal
from axonal.data.schema.field import MISSING

_LINES = re.compile(r"(?:(?:-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)?\n)*+")
# Matches a point that must be a decimal point, since no mark for thousands could stand there.
_POINT = re.compile(r"(?m)^-?0\.|\d{4}\.|\.(?:\d\d?|\d{4,})(?!\d)")
_PADDED = re.compile(r"(?m)^\d+\.\d*[1-9]0+$")
_LONGEST_WORD = max(map(len, MISSING))


class PlainColumn(NamedTuple):
    """What the first cells of such a column show."""

    words: list[str]
    """The words in it that stand for a missing value."""
    has_point: bool
    may_be_versions: bool
    """Whether its numbers repeat, and none has a last zero that could be left out."""

    @staticmethod
    def of(cells: Sequence[str]) -> "PlainColumn | None":
        """None if one of the cells needs a closer look."""
        distinct = set(cells)
        words = {c for c in distinct if len(c) <= _LONGEST_WORD and c.lower() in MISSING}
        lines = "\n".join([*(distinct - words), ""])
        has_point = "." in lines
        if not (lines and _LINES.fullmatch(lines)) or (has_point and not _POINT.search(lines)):
            return None
        padded = _PADDED.findall(lines)
        if any(cell.rstrip("0") in distinct for cell in padded):
            return None  # As versions, 3.1 and 3.10 differ.
        may_be_versions = not padded and 4 * len(distinct) < len(cells)
        return PlainColumn(sorted(words - {""}), has_point, may_be_versions)

    def sql(self, column: str, file_has_point: bool) -> str:
        """SQL that converts the column to numbers, with infinity for a cell that is not plain."""
        odd = [f"contains({column}, '_')"]
        # A leading zero, space or plus, or the file's first point, needs a closer look.
        if not self.has_point:
            odd.append(f"{column} < '-' OR ({column} >= '00' AND {column} < '0:')")
            if not file_has_point:
                odd.append(f"contains({column}, '.')")
        elif self.may_be_versions:
            odd.append(f"({column} LIKE '%.%_0' AND NOT contains({column}, 'e'))")
        gaps = [f"{column} IS NULL", *(f"{column} = {literal(word)}" for word in self.words)]
        return (
            f"coalesce(CASE WHEN NOT ({' OR '.join(odd)}) THEN TRY_CAST({column} AS DOUBLE) END, "
            f"CASE WHEN NOT ({' OR '.join(gaps)}) THEN 'inf'::DOUBLE END)"
        )
