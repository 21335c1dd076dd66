"""Checks what comes beside a table with a value for each row: targets, weights and groups."""

from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight

from axonal.data.columns.specification import level_of
from axonal.data.partitions import Part
from axonal.data.table import is_missing
from axonal.engine.buffers import Array


def checked_part(owner: str, part: Part) -> Part:
    """Without its rows of weight zero."""
    table, y, weights, groups = part
    y = checked_targets(y, table.rows, owner)
    groups = None if groups is None else _checked_groups(groups, table.rows)
    if weights is None:
        return Part(table, y, None, groups)
    weights = _check_sample_weight(
        weights, y, dtype=np.float64, ensure_non_negative=True, allow_all_zero_weights=True
    )
    part = Part(table, y, weights, groups)
    return part if weights.all() else part.take(weights > 0)


def check_some_weight(weights: Array) -> None:
    if not weights.any():
        raise ValueError("Every row has weight zero, so there is nothing to learn from.")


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


def _checked_groups(groups: Any, rows: int) -> Array:
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise ValueError(
            f"groups needs one label for each of the {rows} rows, not the shape {labels.shape}."
        )
    return labels


def group_numbers(groups: Any, rows: int) -> Array:
    labels = _checked_groups(groups, rows)
    if labels.dtype.kind == "O":
        labels = np.array(list(map(level_of, labels)))
    return np.unique(labels, return_inverse=True)[1]
