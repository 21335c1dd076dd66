"""Rows of numbers in the form that executors read, checked on the way in."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from axonal.engine.buffers import Array

MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
"""What a user may hand over as rows: an array, nested lists, a data frame or a sparse matrix."""
Matrix: TypeAlias = Any
"""An array or a SciPy CSR matrix. The two share their methods, but no type."""


class Examples(NamedTuple):
    """Inputs, targets and row weights, as matrices of one type that an executor can read."""

    inputs: Matrix
    targets: Array
    weights: Array | None = None

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.inputs, np.ndarray)

    @property
    def feeds(self) -> tuple[Matrix, ...]:
        return self[:2] if self.weights is None else self

    @property
    def row_weights(self) -> Array | None:
        return None if self.weights is None else self.weights[:, 0]

    @property
    def weights_or_ones(self) -> Array:
        """Each row's weight as float64, also where none were given."""
        weights = self.row_weights
        return np.ones(len(self.targets)) if weights is None else weights.astype(float)

    def take(self, rows: Array) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        return Examples(self.inputs[rows], self.targets[rows], weights)


def as_feed(matrix: Matrix, dtype: DTypeLike) -> Matrix:
    """Converts to CSR, or to an array with contiguous rows. It copies only if it must."""
    if isinstance(matrix, np.ndarray):
        if matrix.dtype == dtype and matrix.strides[1] == matrix.itemsize:
            return matrix
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(matrix, dtype)
    rows = matrix.tocsr()
    parts = (
        as_feed(rows.data[None], dtype)[0],
        *map(np.ascontiguousarray, (rows.indices, rows.indptr)),
    )
    feed = sparse.csr_array(parts, rows.shape)
    feed.check_format()  # Kernels trust the indices.
    return feed


def finite_feed(matrix: Matrix, dtype: DTypeLike, name: str) -> Matrix:
    feed = as_feed(matrix, dtype)
    values = feed if isinstance(feed, np.ndarray) else feed.data
    if _all_finite(values):
        return feed
    given = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr().data
    if np.isnan(values).any():
        raise ValueError(
            f"Input {name} contains NaN, in {np.isnan(values).sum()} of its values. "
            "Fill or drop them; "
            "TabularClassifier and TabularRegressor accept missing inputs."
        )
    if not _all_finite(given):
        raise ValueError(f"Input {name} contains infinity.")
    raise ValueError(
        f"Input {name} contains a value too large for {feed.dtype}, which turns it into infinity: "
        f"{np.abs(given).max():g}. Scale it down."
    )


def _all_finite(values: Array) -> bool:
    if values.size < 10_000:
        return np.count_nonzero(np.isfinite(values)) == values.size
    return bool(np.isfinite(values.max()) and np.isfinite(values.min()))  # With no copy.
