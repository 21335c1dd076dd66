"""How to read a table, where the table itself does not settle it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Real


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
    """

    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    skip_footer: int = 0
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    missing: Sequence[str | float] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is . or , and not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"--date-order is dmy, mdy or ymd, and not {self.date_order!r}.")
        if min(self.header_row or 0, self.skip_footer) < 0:
            raise ValueError("--header-row and --skip-footer cannot be negative.")
        given: object = () if self.missing is None else self.missing
        is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
        listed = tuple(given) if is_list else (given,)  # type: ignore[arg-type]
        if not all(isinstance(each, str | Real | date | None) for each in listed):
            raise TypeError(f"missing is a word, a number or a list of them, and not {given!r}.")
        object.__setattr__(self, "missing", listed)
