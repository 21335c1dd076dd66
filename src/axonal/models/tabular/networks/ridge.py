"""Penalised regression under any smooth loss, with penalties that are learnt from the rows.

Each set of weights has a normal prior, whose variance is found by MacKay's evidence updates.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack, qr

from axonal.engine.buffers import Array

_MOST_STEPS, _MOST_HALVINGS = 12, 10
# In units of the log-likelihood.
_SETTLED = 0.05
# A set's variance is drawn to that of its kind, and a kind's to the usual, as by so many weights.
_POOLING, _KIND_POOLING = 1.0, 0.5
_BIAS_VARIANCE = _FIRST_VARIANCES = 100.0

Derivatives: TypeAlias = Callable[[Array, Array], tuple[Array, Array, Array]]
"""From raw outputs and targets: each row's loss, its slope, and its expected curvature."""


class Design(NamedTuple):
    """The features of a linear model."""

    matrix: Array
    sets: Array
    """For each column, a number from 0. The columns of one set share a penalty."""
    kinds: Array
    """For each set, a number from 0. Sets of one kind get similar penalties."""


def fit_ridge(
    design: Design,
    derivatives: Derivatives,
    y: Array,
    weights: Array,
    start: Array | float,
    folds: Sequence[Array],
    has_noise: bool,
) -> Array:
    """For each fold, the weights and then the bias of a fit on all other rows.

    The outputs are added to `start`. If the loss `has_noise` of an unknown size, and so is no
    log-likelihood as it stands, that size is learnt too.
    """
    rows = weights.sum()
    means = weights @ design.matrix / rows
    matrix, rotation = np.c_[design.matrix, np.ones(len(y))], None
    matrix[:, :-1] -= means
    if len(means) > 2 * len(y):
        # Only the span of the rows matters, and so few rows cannot tell the sets apart.
        rotation, triangle = qr(matrix[:, :-1].T, mode="economic")
        matrix = np.c_[triangle.T, np.ones(len(y))]
        design = Design(triangle.T, np.zeros(len(y), int), np.zeros(1, int))
    sets, kinds, rooted = design.sets, design.kinds, np.empty_like(matrix)
    # The variance at which all weights of a kind together give outputs with a spread of 1.
    squares = weights @ np.square(matrix, out=rooted) / rows
    usual = 1 / (np.bincount(kinds[sets], squares[:-1]) + 0.1)
    found, variances, freedom = np.zeros(matrix.shape[1]), usual[kinds], 1.0
    if has_noise:
        # From strong penalties, the search may settle for noise where there is none.
        variances = variances * _FIRST_VARIANCES
    outputs, used = start + np.zeros(len(y)), np.zeros(len(y))
    values, slopes, curvatures = derivatives(outputs, y)
    for _ in range(_MOST_STEPS):
        noise = 1.0
        if has_noise:
            noise = weights @ (slopes**2 / curvatures) / max(rows - freedom, 1) + 1e-12
        # The costly part of a step is repeated only once the curvatures have moved.
        if np.abs(weights * curvatures - used).sum() > 0.2 * used.sum():
            used = weights * curvatures
            np.multiply(matrix, np.sqrt(used)[:, None], out=rooted)
            gram = rooted.T @ rooted
        penalties = noise / np.r_[variances[sets], _BIAS_VARIANCE] + 1e-11 * gram.diagonal()
        root = lapack.dtrtri(lapack.dpotrf(gram + np.diag(penalties))[0])[0]
        step = root @ (root.T @ (matrix.T @ (weights * slopes) + penalties * found))
        change, before = matrix @ step, weights @ values + penalties @ found**2 / 2
        for _ in range(_MOST_HALVINGS):
            values, slopes, curvatures = derivatives(outputs - change, y)
            gain = before - weights @ values - penalties @ (found - step) ** 2 / 2
            if gain > -_SETTLED * noise:
                break
            step, change = step / 2, change / 2
        found, outputs = found - step, outputs - change
        if abs(gain) < _SETTLED * noise:
            break
        # How far the rows, and not the prior, have settled each weight.
        settled = (1 - penalties * (root**2).sum(axis=1)).clip(0)
        freedom = settled.sum()
        variances = _variances(design, found[:-1], settled[:-1], usual * noise)
    fits, hessian = np.tile(found, (len(folds), 1)), gram + np.diag(penalties)
    for fit, fold in zip(fits, folds, strict=True):
        if 0 < len(fold) < len(y):
            # One Newton step takes the fold's rows out, and is exact for squared errors.
            pull = (weights * slopes)[fold] @ matrix[fold]
            fit += lapack.dposv(hessian - rooted[fold].T @ rooted[fold], pull)[1]
    plain = fits[:, :-1] if rotation is None else fits[:, :-1] @ rotation.T
    return np.c_[plain, fits[:, -1] - plain @ means]


def _variances(design: Design, found: Array, settled: Array, usual: Array) -> Array:
    """For each set, the mean square of the weights that the rows have settled."""
    squares, counts = np.bincount(design.sets, found**2), np.bincount(design.sets, settled)
    of_kinds = np.bincount(design.kinds, squares) + _KIND_POOLING * usual
    of_kinds /= np.bincount(design.kinds, counts) + _KIND_POOLING
    return (squares + _POOLING * of_kinds[design.kinds]) / (counts + _POOLING)


def outputs_of(fit: Array, matrix: Array) -> Array:
    """For weights followed by a bias, of one output or with a column for each."""
    return matrix @ fit[:-1] + fit[-1]
