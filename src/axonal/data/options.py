"""How to read a table, where the table itself does not settle it."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, get_args

from axonal.data.schema.field import ColumnType

COLUMN_TYPES = get_args(ColumnType)
_LISTED_NAMES = 20


@dataclass(frozen=True)
class ReadOptions:
    """The options of every command that reads a file.

    Parameters
    ----------
    encoding : str, optional
        The encoding of a text file. By default UTF-8, UTF-16 or Windows-1252, whichever fits.
    separator : str, optional
        One character, "tab" or "whitespace".
    header_row : int, optional
        The line of the header, counted from 1. With 0, there is no header.
    skip_footer : int
        The number of lines to ignore at the end.
    decimal : {".", ","}, optional
        The decimal mark, for numbers such as 1.234 that can be read in two ways.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, for dates such as 01/02/03.
    sheet : str, optional
        The sheet of a spreadsheet. By default, the first visible one with the needed columns.
    missing : sequence of str or float
        Further words or numbers that stand for a missing value.
    column_types : dict
        For some columns, "number", "category", "text", "date", "duration" or "ignore".
    """

    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    skip_footer: int = 0
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    missing: Sequence[str | float] = ()
    column_types: Mapping[Any, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is . or , and not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"--date-order is dmy, mdy or ymd, and not {self.date_order!r}.")
        if min(self.header_row or 0, self.skip_footer) < 0:
            raise ValueError("--header-row and --skip-footer cannot be negative.")
        for name, kind in self.column_types.items():
            if kind not in COLUMN_TYPES:
                listed_types = ", ".join(COLUMN_TYPES)
                raise ValueError(f"The type of {name!r} is one of {listed_types}, not {kind!r}.")
        given: object = () if self.missing is None else self.missing
        is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
        listed = tuple(given) if is_list else (given,)  # type: ignore[arg-type]
        if not all(isinstance(each, str | Real | date | None) for each in listed):
            raise TypeError(f"missing is a word, a number or a list of them, and not {given!r}.")
        object.__setattr__(self, "missing", listed)

    def parameters(self) -> dict[str, Any]:
        """The same options for a tabular estimator.

        Returns
        -------
        dict
            Its parameters by name.
        """
        own = {"missing": list(self.missing) or None, "column_types": self.column_types or None}
        return vars(self) | own


def find_column(wanted: object, names: Sequence[str], by_position: bool = True) -> str:
    """The name of the column that a user means. Spaces and letter case need not match.

    A number that is no name is a position: from 0 as an integer, and from 1 as text.
    """
    # In an ASCII locale, the bytes of an argument arrive escaped.
    text = str(wanted).encode(errors="surrogateescape").decode(errors="replace")
    known, key = {folded(name): name for name in names}, folded(text)
    if text in names or key in known:
        return text if text in names else known[key]
    if by_position and key.isdecimal():
        position = int(key) if isinstance(wanted, Integral) else int(key) - 1
        if 0 <= position < len(names):
            return names[position]
    if near := get_close_matches(key, known, 1):
        raise ValueError(f"The table has no column {wanted!r}. Did you mean {known[near[0]]!r}?")
    listed = ", ".join(map(repr, names[:_LISTED_NAMES]))
    listed += ", ..." if len(names) > _LISTED_NAMES else ""
    # A title and a footer can make a table of two columns pass for a single one.
    footer = ", and for a note under the last row, --skip-footer" if len(names) == 1 else ""
    raise ValueError(
        f"The table has no column {wanted!r}, only {listed}. If that is not its file's header, "
        f"set --header-row or --separator{footer}."
    )


def folded(text: str) -> str:
    """Without stray spaces, letter case, or Unicode's several ways to write one letter."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).strip().casefold()
