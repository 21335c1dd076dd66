"""How to read a file, where the file itself does not settle it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    separator: str | None = None
    """One character, "tab" or "whitespace"."""
    header_row: int | None = None
    """Counted from 1. With 0, there is no header."""
    skip_footer: int = 0
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is . or , and not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"--date-order is dmy or mdy, and not {self.date_order!r}.")
        if min(self.header_row or 0, self.skip_footer) < 0:
            raise ValueError("--header-row and --skip-footer cannot be negative.")
