"""Checks what comes beside a table with a value for each row: targets, weights and groups."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.validation import check_non_negative

from axonal.data.levels import level_of
from axonal.data.rows import Rows, target_array
from axonal.data.table import missing_cells
from axonal.engine.buffers import Array


def checked_rows(rows: Rows) -> Rows:
    """Checks the targets and the weights, and drops the rows of weight zero.

    Of several targets, some may be missing. A row that has none is dropped too.
    """
    if len(rows.targets) > 1:
        rows = rows.partly_labelled()
    else:
        _refuse_gaps(list(rows.targets.values()))
    if rows.weights is None or not rows.table.rows:
        return rows
    weights = check_array(rows.weights, ensure_2d=False, dtype=float, input_name="sample_weight")
    check_non_negative(weights, "`sample_weight`")
    return rows.with_metadata({"weights": weights}).take(weights > 0)


def check_some_weight(weights: Array) -> None:
    """Raises if all weights are zero."""
    if not weights.any():
        raise ValueError("Every row has weight zero, so there is nothing to learn from.")


def checked_targets(y: ArrayLike | None, rows: int, owner: str) -> Array:
    """A vector or a matrix with that many rows, and no missing value."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    targets = target_array(y, rows)
    _refuse_gaps(list(targets.reshape(rows, -1).T))
    return targets


def _refuse_gaps(columns: list[Array]) -> None:
    missing = np.any(list(map(missing_cells, columns)), axis=0)
    if count := missing.sum():
        raise ValueError(
            f"The target y is missing (NaN or empty) in {count} of {len(missing)} rows: drop them."
        )


def group_numbers(values: Array, level: Callable[[object], str] = level_of) -> Array:
    """Numbers the distinct values from 0, in order for numbers and times. Gaps share a number.

    Objects are equal if they have the same `level`.
    """
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    cells = values.tolist()
    levels = {cell: level(cell) for cell in set(cells)}
    numbers = {name: number for number, name in enumerate(sorted(set(levels.values())))}
    return np.array([numbers[levels[cell]] for cell in cells])
