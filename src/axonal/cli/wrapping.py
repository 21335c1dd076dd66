"""What the commands share: the options for reading a table, and plain errors and warnings."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any

import typer
from typer import Option

from axonal.data.options import ReadOptions


def _reading(
    encoding: Annotated[str | None, Option(help="The text's encoding, such as cp1250.")] = None,
    separator: Annotated[str | None, Option(help="One character, tab or whitespace.")] = None,
    header_row: Annotated[
        int | None, Option(help="The header's line, from 1; 0 for no header.")
    ] = None,
    skip_footer: Annotated[int, Option(help="Lines to ignore at the end.")] = 0,
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None,
    date_order: Annotated[
        str | None, Option(help="For dates like 01/02/03: dmy, mdy or ymd.")
    ] = None,
    sheet: Annotated[
        str | None, Option(help="The spreadsheet's sheet. By default, the first visible.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(metavar="WORD", help="A further word or number for a missing value. May repeat."),
    ] = None,
    types: Annotated[
        list[str] | None,
        Option(
            "--type",
            metavar="COLUMN=TYPE",
            help="Guess nothing about this column. TYPE is number, category, text, date, "
            "duration or ignore. May repeat.",
        ),
    ] = None,
) -> ReadOptions:
    declared = {}
    for given in types or ():
        name, sign, kind = given.rpartition("=")
        if not sign:
            raise ValueError(f"--type takes a column and a type, as in age=number, not {given!r}.")
        declared[name] = kind
    layout = encoding, separator, header_row, skip_footer
    return ReadOptions(*layout, decimal, date_order, sheet, missing or (), declared)


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the options for reading in place of the command's parameter `reading`."""
    own, shared = (inspect.signature(each).parameters for each in (command, _reading))

    @wraps(command)
    def wrapped(**given: Any) -> None:
        reading = _reading(**{name: given.pop(name) for name in shared if name in given})
        command(**given, reading=reading)

    parameters = [each for name, each in {**own, **shared}.items() if name != "reading"]
    if command.__name__ != "train":  # A trained model has settled its columns' types.
        parameters = [each for each in parameters if each.name != "types"]
    vars(wrapped)["__signature__"] = inspect.Signature(parameters)
    wrapped.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapped


@contextmanager
def plain_messages() -> Iterator[None]:
    """A warning, or an error that a user can mend, is one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"Warning: {message}")
            yield
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        _tell(f"Error: {error}")
        raise typer.Exit(1) from None


def _tell(line: str) -> None:
    from axonal.cli.printing import say

    say([line], sys.stderr)
