"""A linear output layer on a pretrained network's features, by ridge regression.

Ridge regression gives, at no further cost, what it would predict for each photo if that photo were
left out. So all photos are trained on, and all of them choose the settings.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import Ridge, RidgeCV

from axonal.engine.buffers import Array
from axonal.models.base.cross_fitting import cross_fit

MOST_ROWS = 2000
"""The cost grows with the cube of the rows."""
# The penalties to try, for features that are scaled so that their variances add up to 1.
_PENALTIES = np.logspace(-3, 2, 11)
# Scores near 0 and 1 become logits by a factor of about 10, unless many photos say otherwise.
_USUAL_SHARPNESS = 10.0


class Head(NamedTuple):
    weights: Array
    bias: Array
    left_out: Array
    """The outputs for each photo, had it not been trained on."""
    error: float
    """Their mean squared error."""


def fit_head(
    stages: Sequence[Array], targets: Array, row_weights: Array | None, folds: Array | None = None
) -> Head:
    """Fits the layer on the features of all stages, each of shape (photos, cells, channels).

    It tries weights for each cell, and weights for the mean over the cells, and keeps the better.
    For that comparison, photos are left out one at a time, or by their `folds`.
    """
    heads = (_ridge(stages, targets, row_weights, folds, by_cell) for by_cell in (True, False))
    return min(heads, key=lambda head: head.error)


def _left_out(features: Array, targets: Array, weights: Array | None, folds: Array | None) -> Array:
    """The predictions for left-out photos, of shape (photos, outputs, penalties)."""
    if folds is None:
        ridge = RidgeCV(_PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
        return ridge.fit(features, targets, weights).cv_results_.reshape(*targets.shape, -1)
    # `Ridge` takes a penalty for each target, so one fit on repeated targets tries them all.
    ridge = Ridge(np.tile(_PENALTIES, targets.shape[1]), solver="svd")
    repeated = targets.repeat(len(_PENALTIES), axis=1)

    def predict(_: int, fold: Array) -> Array:
        rest = np.delete(np.arange(len(folds)), fold)
        ridge.fit(features[rest], repeated[rest], None if weights is None else weights[rest])
        return ridge.predict(features[fold])

    each = [np.flatnonzero(folds == number) for number in np.unique(folds)]
    found = cross_fit(predict, each, len(folds))
    return found.reshape(*targets.shape, -1)


def _ridge(
    stages: Sequence[Array],
    targets: Array,
    row_weights: Array | None,
    folds: Array | None,
    by_cell: bool,
) -> Head:
    parts = [s.reshape(len(s), -1) if by_cell else s.mean(axis=1) for s in stages]
    spreads = [math.sqrt(len(parts) * part.var(axis=0).sum()) or 1.0 for part in parts]
    features = np.hstack(
        [p / spread for p, spread in zip(parts, spreads, strict=True)], dtype=float
    )
    center = features.mean(axis=0)
    features -= center
    # Ridge regression depends only on the inner products of the rows. A square matrix with the same
    # inner products is far quicker to fit.
    variances, axes = np.linalg.eigh(features @ features.T)
    results = _left_out(axes * np.sqrt(variances.clip(0)), targets, row_weights, folds)
    errors = np.average(((results - targets[..., None]) ** 2).mean(axis=1), 0, row_weights)
    ridge = Ridge(_PENALTIES[best := errors.argmin()]).fit(features, targets, row_weights)
    bias = np.ravel(ridge.intercept_ - ridge.coef_ @ center)
    ends = np.cumsum([part.shape[1] for part in parts])[:-1]
    blocks = np.split(ridge.coef_.reshape(targets.shape[1], -1).T, ends)
    copies = [1 if by_cell else stage.shape[1] for stage in stages]
    weights = [
        np.tile(b / (s * n), (n, 1)) for b, s, n in zip(blocks, spreads, copies, strict=True)
    ]
    return Head(np.vstack(weights), bias, results[..., best], errors[best])


def sharpness(head: Head, numbers: Array, row_weights: Array | None) -> float:
    """The factor that turns the head's outputs, trained on one-hot targets, into logits."""
    # A photo that is alone in its class cannot be right when it is left out.
    counts = (np.bincount(numbers)[numbers] > 1) * (1 if row_weights is None else row_weights)

    def surprise(log_ratio: float) -> float:
        logarithms = log_softmax(head.left_out * (_USUAL_SHARPNESS * math.exp(log_ratio)), axis=1)
        return log_ratio**2 - counts @ logarithms[np.arange(len(numbers)), numbers]

    return _USUAL_SHARPNESS * math.exp(minimize_scalar(surprise, bounds=(-3, 3)).x)
