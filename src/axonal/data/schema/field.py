"""The schema's entry for one column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

ColumnType: TypeAlias = Literal["number", "category", "text", "date", "duration", "ignore"]

Role: TypeAlias = Literal["input", "target", "regression", "classification", "labels"]
"""A "target" holds classes or a quantity, as its cells suggest. "labels" stay as they are."""

MISSING = frozenset({"", "na", "n/a", "#n/a", "?", "nan", "nat", "null", "<na>", "\\n"})
"""The usual spellings of a missing value, in lower case."""

NO_NUMBER = MISSING | {
    *("-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "*", "n.a.", "n.a", "none", "nil"),
    *("unknown", "missing", "not available", "not applicable", "total", "totals", "sum"),
    *("grand total", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
"""Words that are no surprise in any column of numbers or dates."""


@dataclass(frozen=True)
class Field:
    """How a column's cells are read, and its views. Its attributes are part of the file format."""

    type: ColumnType = "category"
    is_declared: bool = False
    missing: tuple[str, ...] = ()
    """The column's own words and numbers for a missing value, as `level_of` spells them."""

    decimal: str | None = None
    """The decimal mark, or None if nothing has shown it."""
    unit: str = ""
    percent: int | None = -2
    """The power of ten of a percent sign: 22% is 0.22, or with 0 it is 22. None refuses it."""
    largest_bare: float = 1.5
    """Among percentages, the largest number that can be a fraction if it has no sign."""
    date_order: str | None = None
    """Such as "dmy", or None if nothing has shown it."""
    first_year: int | None = None
    """The first of the hundred years for which two digits stand."""
    zone: str = ""
    """The time zone whose clock counts. Without one, each time keeps its own."""

    has_words: bool = False
    """Whether any word may stand among the numbers or dates."""
    has_bounds: bool = True
    """Whether "<5" has the number 5, and is not a word like any other."""
    padded: tuple[str, ...] = ()
    """Cells such as "3.10" beside "3.1", which get a level beside their number."""
    far: tuple[float, ...] = ()
    """Repeated values far from all others, such as -999, which get a level in place of a score."""
    has_codes: bool = False
    """Whether every number that repeats gets a level too."""

    has_text: bool = False
    """Whether the model reads the words in its cells."""
    is_exact: bool = False
    """Whether levels that differ only in letter case or in padding with zeros stay apart."""
    notation: "Field | None" = None
    """For a category whose levels are numbers or dates, how they are written."""
    classes: Sequence[object] = ()
    """For a target, the one name that each level gets."""

    @property
    def is_quantity(self) -> bool:
        """Whether its cells are read as numbers or times."""
        return self.type in ("number", "date", "duration")

    def describe(self) -> str:
        """Its type, and each thing that was settled about its cells."""
        settled = {
            "declared": self.is_declared,
            f"in {self.unit}": self.unit,
            "decimal comma": self.decimal == ",",
            f"order {self.date_order}": self.date_order,
            f"two-digit years from {self.first_year}": self.type == "date" and self.date_order,
            f"time zone {self.zone}": self.zone,
            f"missing: {' '.join(self.missing)}": self.missing,
            "letter case counts": self.is_exact,
        }
        return ", ".join([self.type, *(text for text, applies in settled.items() if applies)])
