"""A penalised linear model on the encoded columns: the fallback where evidence is scarce.

Its layer's fields and arithmetic are part of the file format.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from axonal.data.columns.encoding import Encoding
from axonal.engine.buffers import Array
from axonal.models.tabular.layers import SOFT_CLIP
from axonal.nn import ops
from axonal.nn.layers import Dense, Layer
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.predictor import raw_predictor

# The most frequent levels of all categories together get an indicator each.
_INDICATORS = 120
_STEPS = 12
# Prior standard deviations of the linear model's whole output, in the units of the raw outputs.
_PRIOR_SPREADS = (0.1, 0.25, 0.5, 0.9, 1.5, 3.0, 7.0, 20.0)
_USUAL_SPREAD = 1.2

Derivatives: TypeAlias = Callable[[Array, Array], tuple[Array, Array, Array]]
"""From raw outputs and targets: each row's loss, its slope, and its expected curvature."""


@dataclass(frozen=True, eq=False)
class LinearFeatures(Layer):
    """The clipped scores, the `ranks` after them, and an indicator for each (column, code)."""

    scores: int
    ranks: int
    levels: Sequence[Sequence[int]]

    @staticmethod
    def of(encoding: Encoding, with_ranks: bool) -> "LinearFeatures":
        """For the matrix of this encoding."""
        scores, ranks, categories = (
            len(encoding.features),
            len(encoding.ranked),
            encoding.categories,
        )
        most = max(3, _INDICATORS // max(1, len(categories)))
        levels = [
            (column, code)
            for column, category in enumerate(categories, scores + ranks)
            for code in range(1, min(len(category.levels), most) + 1)
        ]
        return LinearFeatures(scores, ranks * with_ranks, levels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [ops.activate(ops.columns(x, 0, self.scores), SOFT_CLIP)] if self.scores else []
        if self.ranks:
            parts.append(ops.columns(x, self.scores, self.scores + self.ranks))
        if self.levels:
            columns, codes = np.array(self.levels).T
            block = ops.columns(x, int(columns[0]), int(columns[-1]) + 1)
            repeated = block @ ops.constant(x, np.eye(block.width)[:, columns - columns[0]])
            slopes = [lambda a, b, y: 0 * y, None]
            parts.append(ops.elementwise(_is_equal, slopes, repeated, ops.constant(x, codes)))
        return ops.concatenate(*parts) if parts[1:] else parts[0]

    def matrix(self, inputs: Array) -> Array:
        """Its outputs for encoded rows, as float64."""
        return raw_predictor(Network([self], inputs.shape[1], np.float32))(inputs).astype(float)

    def network(self, inputs: int, fits: Sequence["LinearFit"]) -> Network:
        """With an output for each fit, whose first weights are for this layer's outputs."""
        width = self.scores + self.ranks + len(self.levels)
        weights = np.transpose([fit.weights[:width] for fit in fits])
        return Network(
            [self, Dense(len(fits))], inputs, np.float32, [weights, [f.bias for f in fits]]
        )


def _is_equal(a: Array, b: Array) -> Array:
    return np.where(a == b, 1.0, 0.0)


def pearson(derivatives: Derivatives, outputs: Array, y: Array, weights: Array) -> float:
    """Pearson's estimate of the dispersion: the noise's variance over what the loss implies."""
    _, slopes, curvatures = derivatives(outputs, y)
    return float(np.mean(weights * slopes**2 / curvatures)) + 1e-9


class LinearFit(NamedTuple):
    """In the units of the matrix that it was given."""

    weights: Array
    bias: float
    left_out: Array
    """For each row, about the output of a fit on all the others."""


class Design:
    """A matrix whose columns are standardised and, if it is wide, rotated into fewer."""

    def __init__(self, matrix: Array) -> None:
        self._means, spreads = matrix.mean(axis=0), matrix.std(axis=0)
        # A rare indicator has little evidence, so it is not stretched to a spread of 1.
        self._spreads = np.maximum(spreads, 0.3)
        scaled = (matrix - self._means) / self._spreads
        self._variance = max(1e-9, float((scaled**2).sum() / len(scaled)))
        self._rotation = None
        if scaled.shape[1] > len(scaled):
            self._rotation, triangle = linalg.qr(scaled.T, mode="economic")
            scaled = triangle.T
        self._matrix = np.c_[np.ones(len(scaled)), scaled]

    def fit(
        self,
        derivatives: Derivatives,
        y: Array,
        weights: Array,
        start: float,
        has_noise: bool,
    ) -> LinearFit:
        """By Newton's method, with the penalty under which the targets are most probable.

        `start` is the best constant. If the loss `has_noise` of an unknown size, and so is no
        log-likelihood as it stands, the penalty is chosen on left-out rows.
        """
        matrix, fits, costs = self._matrix, [], []
        found = np.r_[start, np.zeros(matrix.shape[1] - 1)]
        noise = pearson(derivatives, np.full(len(y), start), y, weights) if has_noise else 1.0
        for spread in _PRIOR_SPREADS:
            penalties = np.r_[1e-6, np.full(len(found) - 1, noise * self._variance / spread**2)]
            found, factor, slopes, curvatures = self._minimise(
                derivatives, y, weights, penalties, found
            )
            outputs = matrix @ found
            reach = ((matrix @ linalg.lapack.dtrtri(factor, lower=True)[0].T) ** 2).sum(axis=1)
            left_out = outputs + slopes * reach / np.maximum(1 - curvatures * reach, 1e-3)
            if has_noise:
                cost = weights.sum() / 2 * np.log(weights @ derivatives(left_out, y)[0] + 1e-9)
            else:
                cost = weights @ derivatives(outputs, y)[0] + penalties @ found**2 / 2
                cost += np.log(np.diag(factor)).sum() - np.log(penalties[1:]).sum() / 2
            # With few rows these costs are nearly flat, and a usual spread is the safer bet.
            costs.append(cost + np.log(spread / _USUAL_SPREAD) ** 2)
            fits.append((found, left_out))
            if costs[-1] > min(costs):
                break
        found, left_out = fits[np.argmin(costs)]
        bias, scaled = found[0], found[1:]
        plain = (scaled if self._rotation is None else self._rotation @ scaled) / self._spreads
        return LinearFit(plain, float(bias - plain @ self._means), left_out)

    def _minimise(
        self, derivatives: Derivatives, y: Array, weights: Array, penalties: Array, found: Array
    ) -> tuple[Array, Array, Array, Array]:
        matrix, last = self._matrix, None
        for _ in range(_STEPS):
            slopes, curvatures = (weights * d for d in derivatives(matrix @ found, y)[1:])
            if last is None or np.abs(curvatures - last).sum() > 0.2 * last.sum():
                rooted, last = matrix * np.sqrt(curvatures)[:, None], curvatures
                factor = linalg.cholesky(rooted.T @ rooted + np.diag(penalties), lower=True)
            step = linalg.cho_solve((factor, True), matrix.T @ slopes + penalties * found)
            change = np.abs(matrix @ step)
            if change.mean() < 2e-3:
                break
            found = found - step * min(1.0, 3 / change.max())
        return found, factor, slopes, curvatures
