"""What the generative models share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.utils import check_array

from axonal.engine.buffers import Array
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor
from axonal.training.rows import finite_feed

# What scaling to [0, 1] can overshoot by in float32.
_ROUNDING = 1e-5


def check_unit_range(matrix: Any, user: str, alternative: str) -> None:
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        finite_feed(matrix, np.float64, "X")
        raise ValueError(
            f"{user} needs values from 0 to 1, but X has values from {low:g} to {high:g}. "
            f"Scale them, as MinMaxScaler(clip=True) does, or {alternative}."
        )


def checked_units(X: Any, width: int, units: str) -> Array:
    """The values of a model's own units, which have no feature names."""
    values = check_array(X, input_name="X")
    if values.shape[1] != width:
        raise ValueError(f"X has {values.shape[1]} columns, for {width} {units}.")
    return values


def part_predictor(
    network: Network, inputs: int, function: Callable[[Tensor], Tensor], backend: Backend
) -> Predictor:
    """Runs `function`, which may use any of the network's layers, on rows of that many inputs."""
    bare = network.with_arrays(network.weights)
    bare.layers, bare.inputs = (), inputs
    return Predictor(bare, function, backend)


def column_means(X: Any) -> Array:
    """From a few thousand rows, which settle a starting bias well enough."""
    return np.asarray(X[:: 1 + X.shape[0] // 4096].mean(axis=0)).ravel()


def log_odds(shares: Array) -> Array:
    return logit(shares.clip(0.01, 0.99))
