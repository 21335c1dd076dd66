"""A linear output layer on a pretrained network's features, by ridge regression.

Ridge regression gives, at no further cost, what it would predict for each photo if that photo were
left out. So all photos are trained on, and all of them choose the settings. A near copy would give
a left-out photo away, so only the first of such copies takes part in that choice.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV

from axonal.engine.buffers import Array
from axonal.models.base.cross_fitting import cross_fit
from axonal.models.base.labels import temperature

MOST_ROWS = 2000
"""The cost grows with the cube of the rows."""
# The penalties to try, for features that are scaled so that their variances add up to 1.
_PENALTIES = np.logspace(-3, 2, 11)
# Scores near 0 and 1 become logits by a factor of about 10, unless many photos say otherwise.
_USUAL_SHARPNESS, _SHARPNESS_SPREAD = 10.0, 0.7
# The cosine of the features of near copies, such as crops, and their largest share of a class.
_COPY_COSINE, _COPY_SHARE = 0.7, 0.25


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
    by_cell, by_mean = _Features(stages, by_cell=True), _Features(stages, by_cell=False)
    originals = _originals(by_cell.products, targets) if folds is None else np.arange(len(targets))
    heads = (_ridge(each, targets, row_weights, folds, originals) for each in (by_cell, by_mean))
    return min(heads, key=lambda head: head.error)


class _Features:
    """Those of each cell or of their mean, centred, and scaled so that all stages count alike."""

    def __init__(self, stages: Sequence[Array], by_cell: bool) -> None:
        parts = [s.reshape(len(s), -1) if by_cell else s.mean(axis=1) for s in stages]
        self._spreads = [math.sqrt(len(parts) * part.var(axis=0).sum()) or 1.0 for part in parts]
        self._ends = np.cumsum([part.shape[1] for part in parts])[:-1]
        self._copies = [1 if by_cell else stage.shape[1] for stage in stages]
        scaled = [part / spread for part, spread in zip(parts, self._spreads, strict=True)]
        self.values = np.hstack(scaled, dtype=float)
        self.center = self.values.mean(axis=0)
        self.values -= self.center
        self.products = self.values @ self.values.T

    def unscaled(self, weights: Array) -> Array:
        """From weights for these features to weights for the stages' own."""
        stages = zip(np.split(weights, self._ends), self._spreads, self._copies, strict=True)
        return np.vstack([np.tile(block / (s * n), (n, 1)) for block, s, n in stages])


def _originals(products: Array, targets: Array) -> Array:
    """For each photo, the number of the first of its near copies with the same targets."""
    _, classes, sizes = np.unique(targets, axis=0, return_inverse=True, return_counts=True)
    classes, lengths = classes.ravel(), np.sqrt(products.diagonal())
    alike = (products > _COPY_COSINE * np.outer(lengths, lengths)) & (classes[:, None] == classes)
    # Where much of a class looks alike, so will its new photos.
    alike &= (alike.sum(axis=1) <= _COPY_SHARE * sizes[classes])[:, None]
    originals = np.arange(len(targets))
    for photo in np.flatnonzero(alike.any(axis=1)):
        originals[photo] = originals[alike[photo].argmax()]
    return originals


def _left_out(features: Array, targets: Array, weights: Array, folds: Array | None) -> Array:
    """The predictions for left-out photos, of shape (photos, outputs, penalties)."""
    if folds is None:
        ridge = RidgeCV(_PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
        return ridge.fit(features, targets, weights).cv_results_.reshape(*targets.shape, -1)
    # `Ridge` takes a penalty for each target, so one fit on repeated targets tries them all.
    ridge = Ridge(np.tile(_PENALTIES, targets.shape[1]), solver="svd")
    repeated = targets.repeat(len(_PENALTIES), axis=1)

    def predict(_: int, fold: Array) -> Array:
        rest = np.delete(np.arange(len(folds)), fold)
        ridge.fit(features[rest], repeated[rest], weights[rest])
        return ridge.predict(features[fold])

    each = [np.flatnonzero(folds == number) for number in np.unique(folds)]
    found = cross_fit(predict, each, len(folds))
    return found.reshape(*targets.shape, -1)


def _ridge(
    features: _Features,
    targets: Array,
    row_weights: Array | None,
    folds: Array | None,
    originals: Array,
) -> Head:
    kept, places = np.unique(originals, return_inverse=True)
    # Ridge regression depends only on the inner products of the rows. A square matrix with the same
    # inner products is far quicker to fit.
    variances, axes = np.linalg.eigh(features.products[np.ix_(kept, kept)])
    weights = np.bincount(places, row_weights).astype(float)
    results = _left_out(axes * np.sqrt(variances.clip(0)), targets[kept], weights, folds)[places]
    errors = np.average(((results - targets[..., None]) ** 2).mean(axis=1), 0, row_weights)
    ridge = Ridge(_PENALTIES[best := errors.argmin()]).fit(features.values, targets, row_weights)
    bias = np.ravel(ridge.intercept_ - ridge.coef_ @ features.center)
    matrix = features.unscaled(ridge.coef_.reshape(targets.shape[1], -1).T)
    return Head(matrix, bias, results[..., best], errors[best])


def sharpness(head: Head, numbers: Array, row_weights: Array | None) -> float:
    """The factor that turns the head's outputs, trained on one-hot targets, into logits."""
    # A photo that is alone in its class cannot be right when it is left out.
    counts = (np.bincount(numbers)[numbers] > 1) * (1 if row_weights is None else row_weights)
    scored = head.left_out, numbers[:, None], counts[:, None]
    return 1 / temperature(*scored, expected=1 / _USUAL_SHARPNESS, spread=_SHARPNESS_SPREAD)
