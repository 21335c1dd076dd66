"""Coordinates in which a single layer's loss is nearly round, so that L-BFGS needs few steps.

They change the path to the minimum, and not the minimum.
"""

import numpy as np
from scipy import linalg

from axonal.engine.buffers import Array
from axonal.models.linear.sequential import values_per_row
from axonal.training.rows import Examples

_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_VALUES = 4096, 256, 1 << 22
# The whole covariance pays for itself up to this many features. Past it, variances must do.
_ALWAYS_FEATURES, _MOST_FEATURES, _ROWS_PER_FEATURE = 64, 1024, 4
# A typical second derivative of the cross-entropy, p (1 - p), near the minimum.
_CURVATURE = 0.04
# A sample says little about rare features, so each is given this share of the median variance,
# or of its own usual square if that is less.
_FLOOR = 0.1
_RIDGE = 1e-6


class Whitening:
    """`weights = scale · v`, and the bias is measured at the mean row.

    Each matrix has a column for each unit, a row for each feature and then, with `bias`, one more.
    """

    def __init__(self, examples: Examples, bias: bool, l2: float) -> None:
        rows, features = examples.inputs.shape
        wanted = _SAMPLE_VALUES // max(1, values_per_row(examples.inputs))
        step = -(-rows // int(np.clip(wanted, _FEWEST_ROWS, _SAMPLE_ROWS)))
        picked, shares = np.arange(0, rows, step), np.ones(rows)
        if examples.weights is not None:
            shares = examples.weights[:, 0].astype(float)
            picked = np.flatnonzero(shares)[::step]
        sample = examples.inputs[picked].astype(float, copy=False)
        shares = shares[picked] / shares[picked].sum()
        self._features, self._mean = features, bias * (shares @ sample)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = shares @ (sample * sample)
        if not np.isfinite(squares).all():
            raise ValueError("The squares of X overflow float64: scale it down.")
        # Rounding in the gradient must not pass for the variance of a constant feature.
        noise = squares * max(float(np.finfo(examples.inputs.dtype).eps), 1e-12)
        variances = np.maximum(squares - self._mean**2, 0)
        varying = variances[variances > noise]
        typical = np.median(varying) if len(varying) else 1.0
        present = shares @ (sample != 0)
        sizes = np.divide(squares, present, out=np.full(features, typical), where=squares > 0)
        extra = _FLOOR * np.minimum(typical, sizes) + _RIDGE * variances + noise + l2 / _CURVATURE
        most = min(_MOST_FEATURES, max(_ALWAYS_FEATURES, rows // _ROWS_PER_FEATURE))
        self._is_full = features <= most
        if self._is_full:
            centred = (sample.toarray() if examples.is_sparse else sample) - self._mean
            centred *= np.sqrt(shares)[:, None]
            root = linalg.cholesky(_CURVATURE * (centred.T @ centred + np.diag(extra)))
            self._scale = linalg.lapack.dtrtri(root)[0]
        else:
            self._scale = (_CURVATURE * (variances + extra))[:, None] ** -0.5

    def weights(self, coordinates: Array) -> Array:
        inputs, bias = np.split(coordinates, [self._features])
        weights = self._scale @ inputs if self._is_full else self._scale * inputs
        return np.vstack([weights, bias * _CURVATURE**-0.5 - self._mean @ weights])

    def gradient(self, in_weights: Array) -> Array:
        """Carries a gradient back through `weights`."""
        inputs, bias = np.split(in_weights, [self._features])
        inputs = inputs - self._mean[:, None] * bias.sum(axis=0)
        scaled = self._scale.T @ inputs if self._is_full else self._scale * inputs
        return np.vstack([scaled, bias * _CURVATURE**-0.5])
