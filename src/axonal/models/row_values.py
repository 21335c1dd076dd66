"""Checks what comes beside a table with a value for each row: targets and groups."""

from typing import Any

import numpy as np

from axonal.data.columns import level_of
from axonal.data.table import is_missing
from axonal.engine.buffers import Array


def checked_targets(y: Any, rows: int, owner: str) -> Array:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    targets = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if targets.dtype.kind == "U" and isinstance(y, list) and any(map(is_missing, y)):
        targets = np.array(y, object)  # NumPy would have made NaN a word.
    if targets.ndim not in (1, 2) or len(targets) != rows or not targets.size:
        raise ValueError(
            f"Found input with inconsistent numbers of samples: X has {rows} rows, and y the "
            f"shape {targets.shape}."
        )
    if targets.dtype.kind in "OU":
        gaps = [value for value in set(targets.ravel().tolist()) if is_missing(value)]
        missing = np.vectorize(is_missing)(targets) if gaps else np.zeros(rows, bool)
    else:
        missing = targets != targets
    if count := missing.reshape(rows, -1).any(axis=1).sum():
        raise ValueError(
            f"The target y is missing (NaN or empty) in {count} of {rows} rows: drop them."
        )
    return targets


def group_numbers(groups: Any, rows: int) -> Array:
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise ValueError(
            f"groups needs one label for each of the {rows} rows, not the shape {labels.shape}."
        )
    if labels.dtype.kind == "O":
        labels = np.array(list(map(level_of, labels)))
    return np.unique(labels, return_inverse=True)[1]
