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
from sklearn.linear_model import RidgeCV

from axonal.engine.buffers import Array

# For features whose variances add up to 1.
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


def fit_head(stages: Sequence[Array], targets: Array, row_weights: Array | None) -> Head:
    """Each stage has the shape (photos, cells, channels), and the head takes them side by side.

    It has weights for each cell only if it matters where in the photo a feature is.
    """
    heads = (_ridge(stages, targets, row_weights, by_cell) for by_cell in (True, False))
    return min(heads, key=lambda head: head.error)


def _ridge(
    stages: Sequence[Array], targets: Array, row_weights: Array | None, by_cell: bool
) -> Head:
    parts = [s.reshape(len(s), -1) if by_cell else s.mean(axis=1) for s in stages]
    spreads = [math.sqrt(len(parts) * part.var(axis=0).sum()) or 1.0 for part in parts]
    features = np.hstack(
        [p / spread for p, spread in zip(parts, spreads, strict=True)], dtype=float
    )
    ridge = RidgeCV(_PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(features, targets, row_weights)
    results = ridge.cv_results_.reshape(*targets.shape, -1)
    # scikit-learn's own choice would not weigh the photos.
    errors = np.average(((results - targets[..., None]) ** 2).mean(axis=1), 0, row_weights)
    if _PENALTIES[best := errors.argmin()] != ridge.alpha_:
        ridge = RidgeCV(_PENALTIES[[best]]).fit(features, targets, row_weights)
    ends = np.cumsum([part.shape[1] for part in parts])[:-1]
    blocks = np.split(ridge.coef_.reshape(targets.shape[1], -1).T, ends)
    copies = [1 if by_cell else stage.shape[1] for stage in stages]
    weights = [
        np.tile(b / (s * n), (n, 1)) for b, s, n in zip(blocks, spreads, copies, strict=True)
    ]
    return Head(np.vstack(weights), np.ravel(ridge.intercept_), results[..., best], errors[best])


def sharpness(head: Head, numbers: Array, row_weights: Array | None) -> float:
    """The factor that makes logits of a head that learnt 1 for each photo's class, and else 0."""
    # A photo that is alone in its class cannot be right when it is left out.
    counts = (np.bincount(numbers)[numbers] > 1) * (1 if row_weights is None else row_weights)

    def surprise(log_ratio: float) -> float:
        logarithms = log_softmax(head.left_out * (_USUAL_SHARPNESS * math.exp(log_ratio)), axis=1)
        return log_ratio**2 - counts @ logarithms[np.arange(len(numbers)), numbers]

    return _USUAL_SHARPNESS * math.exp(minimize_scalar(surprise, bounds=(-3, 3)).x)
