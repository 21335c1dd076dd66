"""A layer in the form of Kolmogorov and Arnold's theorem: sums of learned curves of one number."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from axonal.engine.buffers import WIDEST_VECTOR, Array, Shape
from axonal.nn import ops
from axonal.nn.layers import Layer
from axonal.nn.ops import Tensor

# Table rows for each piece. Between rows, a B-spline of height 2/3 is off by 0.001 at most.
_SAMPLES = 16
# The inner sums start with a deviation of about 0.3, well within the outer splines' [-1, 1].
_INNER_GAIN = 0.5


@dataclass(frozen=True, eq=False)
class KolmogorovArnold(Layer):
    """`Σ_q φ_q(Σ_p ψ_pq(x_p))` for each output. The outputs share the inner functions ψ.

    Each function is a line plus a cubic spline.

    Parameters
    ----------
    units : int, default=1
        The number of outputs.
    pieces : int, default=6
        The pieces of each cubic spline.
    low, high : float or list of float, default=0.0 and 1.0
        The span of the inner splines, for all inputs or for each. Beyond it only the line goes on.
    terms : int, optional
        The number of outer terms. By default N inputs get 2N + 1.
    """

    units: int = 1
    pieces: int = 6
    low: float | Sequence[float] = 0.0
    high: float | Sequence[float] = 1.0
    terms: int | None = None

    def forward(self, x: Tensor) -> Tensor:
        terms = 2 * x.width + 1 if self.terms is None else self.terms
        if not all(isinstance(n, Integral) and n > 0 for n in (self.units, self.pieces, terms)):
            raise ValueError(f"units, pieces and terms must be positive whole numbers: {self}.")
        low, high = np.asarray(self.low, float), np.asarray(self.high, float)
        if {low.shape, high.shape} - {(), (x.width,)} or not np.all(
            (low < high) & np.isfinite(high - low)
        ):
            raise ValueError(
                f"low must be below high, each one finite number or {x.width} of them: {self}."
            )
        scaled = (x - ops.constant(x, (low + high) / 2)) * ops.constant(x, 2 / (high - low))
        sums = self._sums(scaled, "inner", terms, _INNER_GAIN)
        return self._sums(sums, "outer", self.units, 1.0)

    def curves(self, slopes: Array, splines: Array) -> Array:
        """The inner or the outer functions, at evenly spaced points over their splines' span.

        Parameters
        ----------
        slopes, splines : ndarray
            This layer's weights of those names, both inner or both outer.

        Returns
        -------
        ndarray of shape (points, inputs, outputs)
            Without the bias that is added to each sum.
        """
        bends = (_cubic_basis(self.pieces) @ splines).reshape(-1, *slopes.shape)
        return np.linspace(-1, 1, len(bends))[:, None, None] * slopes + bends

    def _sums(self, x: Tensor, name: str, outputs: int, gain: float) -> Tensor:
        """For each output, the sum of a function of each column. The splines span [-1, 1]."""

        def normal(random: np.random.RandomState, shape: Shape) -> Array:
            return random.normal(0, gain / x.width**0.5, shape)

        slopes = self.parameter(x, f"{name}_slopes", (x.width, outputs), normal, penalty=1)
        bias = self.parameter(x, f"{name}_bias", (1, outputs))
        shape = self.pieces + 3, x.width * outputs
        splines = self.parameter(x, f"{name}_splines", shape, penalty=1)
        # Tabulated once a step, so that a row costs only an interpolation.
        table = ops.constant(x, _cubic_basis(self.pieces)) @ splines
        if table.width < WIDEST_VECTOR:
            table = table @ ops.constant(x, np.eye(table.width, WIDEST_VECTOR))
        curves = ops.look_up((x + 1) * (self.pieces * _SAMPLES / 2), table, outputs)
        return x @ slopes + bias + _sum_of_blocks(curves, outputs)


def _cubic_basis(pieces: int) -> Array:
    """Uniform B-splines: a column for each, and a row for each place in the table."""
    places = np.arange(pieces * _SAMPLES + 1) / _SAMPLES
    distance = abs(places[:, None] - np.arange(-1, pieces + 2))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def _sum_of_blocks(x: Tensor, width: int) -> Tensor:
    """Adds up blocks of `width` columns by halves, so that the work is linear in their number."""
    if x.width == width:
        return x
    half = x.width // width // 2 * width
    total = _sum_of_blocks(ops.columns(x, 0, half) + ops.columns(x, half, 2 * half), width)
    return total + ops.columns(x, 2 * half, x.width) if 2 * half < x.width else total
