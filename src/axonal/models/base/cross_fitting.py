"""Outputs for rows from fits that did not see them."""

from collections.abc import Callable, Sequence

import numpy as np

from axonal.engine.buffers import Array


def cross_fit(predict: Callable[[int, Array], Array], folds: Sequence[Array], rows: int) -> Array:
    """Puts together `predict(number, fold)`: a fold's outputs from a fit on all other rows.

    Each of the rows is in some fold. One that is in several gets their mean.
    """
    sums, counts = np.zeros(0), np.zeros((rows, 1), np.float32)
    for number, fold in enumerate(folds):
        outputs = predict(number, fold)
        if number == 0:
            sums = np.zeros((rows, outputs.shape[1]), outputs.dtype)
        sums[fold] += outputs
        counts[fold] += 1
    return sums / counts


def rows_by_fold(numbers: Array, count: int) -> list[Array]:
    """The rows of each of `count` folds, from any whole number for each row."""
    return [np.flatnonzero(numbers % count == fold) for fold in range(count)]
