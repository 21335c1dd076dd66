"""Montúfar, Pascanu, Cho and Bengio: a ReLU layer folds its input, so depth multiplies regions."""

import math

import numpy as np
from sklearn.utils import check_scalar

from axonal.engine.buffers import Array
from axonal.models.mlp.estimators import MLPRegressor
from axonal.theory.stacks import assemble

_WHOLE = (int, np.integer)


def montufar_bound(inputs: int, width: int, depth: int) -> int:
    """Some ReLU network with `depth` hidden layers of `width` units has this many linear regions.

    At depth 1 none has more. At greater depths some may.

    Parameters
    ----------
    inputs : int
        The number of inputs.
    width : int
        The units in each hidden layer.
    depth : int
        The number of hidden layers.

    Returns
    -------
    int
    """
    check_scalar(inputs, "inputs", _WHOLE, min_val=1)
    check_scalar(depth, "depth", _WHOLE, min_val=1)
    check_scalar(width, "width", _WHOLE, min_val=inputs if depth > 1 else 1)
    copies: int = int(width // inputs) ** int(inputs * (depth - 1))
    return copies * sum(math.comb(width, j) for j in range(inputs + 1))


def folding_network(inputs: int, width: int, depth: int) -> MLPRegressor:
    """An `MLPRegressor` with exactly `montufar_bound` regions on the unit interval or square.

    Each layer but the last folds each input onto itself like a concertina. The last one cuts
    through all the sheets at once.

    Parameters
    ----------
    inputs : int
        The number of inputs: 1 or 2.
    width : int
        The units in each hidden layer.
    depth : int
        The number of hidden layers.

    Returns
    -------
    MLPRegressor
    """
    montufar_bound(inputs, width, depth)
    check_scalar(inputs, "inputs", _WHOLE, max_val=2)
    folds = width // inputs
    layers = []
    unfolded = np.eye(inputs)  # From the last layer's units to the folded coordinates.
    for _ in range(depth - 1):
        # relu(folds * x - k) for each k: with the weights 1, -2, 2, -2... they add up to a zigzag.
        crease, owner = np.divmod(np.arange(width), inputs)
        reads = np.eye(inputs)[:, owner] * (crease < folds)
        layers.append((unfolded @ reads * folds, -crease))
        unfolded = (reads * np.where(crease, 2 * (-1) ** crease, 1)).T
    weights, bias = _points(width) if inputs == 1 else _lines(width)
    # Unrelated sizes, so that no region is level along an axis and joins its mirror image.
    output = np.sqrt(np.arange(width) + np.pi)[:, None] / width
    return assemble([*layers, (unfolded @ weights, bias), (output, [0])], "relu")


def _points(count: int) -> tuple[Array, Array]:
    """Evenly spaced kinks. The second unit faces left, so that one is active everywhere."""
    facing = np.where(np.arange(count) == 1, -1.0, 1.0)
    return facing[None], -facing * np.arange(1, count + 1) / (count + 1)


def _lines(count: int) -> tuple[Array, Array]:
    """Tangents of one circle, so no three meet. It is small, so all pairs meet in the square."""
    angles = np.pi * (np.arange(count) + 0.3) / count
    normals = np.array([np.cos(angles), np.sin(angles)]) * (-1) ** np.arange(count)
    return normals, 0.45 * np.sin(np.pi / (2 * count)) - 0.5 * normals.sum(axis=0)
