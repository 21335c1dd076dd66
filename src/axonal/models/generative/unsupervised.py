"""What the generative models share."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.utils import check_array

from axonal.engine.buffers import Array
from axonal.training.rows import Matrix, finite_feed

# In float32, values scaled to [0, 1] can lie this far outside that range.
_ROUNDING = 1e-5


def check_unit_range(matrix: Matrix, user: str, alternative: str) -> None:
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        finite_feed(matrix, np.float64, "X")
        raise ValueError(
            f"{user} needs values from 0 to 1, but X has values from {low:g} to {high:g}. "
            f"Scale them, as MinMaxScaler(clip=True) does, or {alternative}."
        )


def checked_units(X: ArrayLike, width: int, units: str) -> Array:
    """Checks values for a model's hidden units, which have no feature names."""
    values = check_array(X, input_name="X")
    if values.shape[1] != width:
        raise ValueError(f"X has {values.shape[1]} columns, for {width} {units}.")
    return values


def column_means(X: Matrix) -> Array:
    """The means of a few thousand rows, which are good enough for a starting bias."""
    return np.asarray(X[:: 1 + X.shape[0] // 4096].mean(axis=0)).ravel()


def log_odds(shares: Array) -> Array:
    return logit(shares.clip(0.01, 0.99))
