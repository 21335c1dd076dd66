"""Keeps an earlier fit whole when a later one fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def unchanged_on_failure(model: Any, afresh: bool = False) -> Iterator[None]:
    """Puts the model's attributes back after an error or Ctrl-C.

    `afresh` starts without those of the earlier fit.
    """
    before = model.__dict__
    model.__dict__ = {n: value for n, value in before.items() if not (afresh and n.endswith("_"))}
    try:
        yield
    except BaseException:
        model.__dict__ = before
        raise
