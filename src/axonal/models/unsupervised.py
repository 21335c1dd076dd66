"""Checks that the generative models share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from axonal.training.rows import finite_feed

# What scaling to [0, 1] can overshoot by in float32.
_ROUNDING = 1e-5


@contextmanager
def unchanged_on_failure(model: Any) -> Iterator[None]:
    """Puts the model's attributes back after an error or Ctrl-C."""
    before = dict(model.__dict__)
    try:
        yield
    except BaseException:
        model.__dict__ = before
        raise


def check_unit_range(matrix: Any, user: str, alternative: str) -> None:
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        finite_feed(matrix, np.float64, "X")
        raise ValueError(
            f"{user} needs values from 0 to 1, but X has values from {low:g} to {high:g}. "
            f"Scale them, as MinMaxScaler(clip=True) does, or {alternative}."
        )
