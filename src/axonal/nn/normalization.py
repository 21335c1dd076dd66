"""Layers that bring their input to a mean of 0 and a variance of 1."""

import operator
from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import ROWS, Buffer, Role
from axonal.formulas.tracing import Values
from axonal.nn import grid_ops, ops
from axonal.nn.layers import Layer
from axonal.nn.ops import Tensor


@dataclass(frozen=True, eq=False)
class BatchNorm(Layer):
    """Normalises each column over the batch and the image, then applies a learned scale and shift.

    Prediction uses moving averages of the batches' means and variances. The padding of sequences
    does not count.

    Parameters
    ----------
    momentum : float, default=0.1
        The newest batch's share in the moving averages.
    epsilon : float, default=1e-5
        Added to the variance, so that no division is by zero.
    initial_scale : float, default=1.0
        Where the learned scale starts. With 0, the layer starts out silent.
    """

    momentum: float = 0.1
    epsilon: float = 1e-5
    initial_scale: float = 1.0

    def forward(self, x: Tensor) -> Tensor:
        if not (0 < self.momentum <= 1 and self.epsilon > 0):
            raise ValueError("The momentum must be above 0 and at most 1, and epsilon above 0.")
        graph, row = x.graph, (1, x.width)
        scale = self.parameter(x, "scale", row, self.initial_scale)
        shift = self.parameter(x, "shift", row)
        kept = [
            self.parameter(x, name, row, start, learned=False).buffer
            for name, start in (("mean", 0), ("variance", 1), ("seen", 0))
        ]
        if not x.training:
            factor = scale * Tensor(graph, graph.map(self._inverse_spread, kept[1]))
            return x * factor + (shift - factor * Tensor(graph, kept[0]))

        # Subtracting the moving mean first keeps precision, in the sums and in bfloat16.
        origin, present = kept[0], grid_ops.step_mask(x)
        source = graph.map(operator.sub, x.buffer, origin)

        def counted(values: Buffer) -> Buffer:
            return graph.map(grid_ops.where_present(0.0), values, present) if present else values

        sums = [graph.sum_to(counted(graph.map(f, source)), row) for f in (np.positive, np.square)]
        count = graph.sum_to(present or Buffer((ROWS, 1), Role.CONSTANT, 1.0), (1, 1))
        sites = 1 if present else source.sites
        share = graph.map(lambda count: 1 / (count * sites), count)
        mean = graph.map(operator.mul, sums[0], share)
        variance = graph.map(
            lambda mean, b, n: np.maximum(b * n - mean**2, 0), mean, sums[1], share
        )
        inverse = graph.map(self._inverse_spread, variance)
        gain = graph.map(operator.mul, scale.buffer, inverse)
        offset = graph.map(lambda b, gain, mean: b - gain * mean, shift.buffer, gain, mean)
        graph.assign(tuple(kept), self._averaged, *kept, mean, variance)
        output = graph.map(lambda x, gain, offset: x * gain + offset, source, gain, offset)

        def gradients(gradient: Buffer) -> list[Buffer]:
            """The gradients of the input, the scale and the shift."""
            moments = graph.map(lambda g, x, mean: g * (x - mean), gradient, source, mean)
            of_shift, moment = graph.sum_to(gradient, row), graph.sum_to(moments, row)
            of_scale = graph.map(operator.mul, moment, inverse)
            slope = graph.map(lambda a, b, c, n: a * b * c * n, gain, of_scale, inverse, share)
            level = graph.map(
                lambda gain, sum, n, slope, mean: gain * sum * n - slope * mean,
                *(gain, of_shift, share, slope, mean),
            )
            of_input = graph.map(
                lambda g, x, gain, slope, level: g * gain - (x * slope + level),
                *(gradient, source, gain, slope, level),
            )
            return [counted(of_input), of_scale, of_shift]

        graph.on_backward_together(output, (x.buffer, scale.buffer, shift.buffer), gradients)
        return Tensor(graph, output)

    def _inverse_spread(self, variance: Values) -> Values:
        return 1 / np.sqrt(variance + self.epsilon)

    def _averaged(self, mean: Values, variance: Values, seen: Values, *new: Values) -> Values:
        """`new` is the batch's mean, less the moving one, and its variance.

        `seen` is the weight of all batches so far, so the starting values leave no trace.
        """
        seen = seen + self.momentum * (1 - seen)
        share = self.momentum / seen
        return mean + share * new[0], variance + share * (new[1] - variance), seen


@dataclass(frozen=True, eq=False)
class LayerNorm(Layer):
    """Normalises each row, or each pixel, over its columns; then a learned scale and shift.

    Parameters
    ----------
    epsilon : float, default=1e-5
        Added to the variance, so that no division is by zero.
    """

    epsilon: float = 1e-5

    def forward(self, x: Tensor) -> Tensor:
        centred = x - ops.row_sum(x) * (1 / x.width)
        variance = ops.row_sum(centred * centred) * (1 / x.width) + self.epsilon
        inverse = ops.elementwise(lambda v: 1 / np.sqrt(v), [lambda v, y: -0.5 * y / v], variance)
        scale = self.parameter(x, "scale", (1, x.width), 1.0)
        return centred * inverse * scale + self.parameter(x, "shift", (1, x.width))


@dataclass(frozen=True, eq=False)
class Standardize(Layer):
    """`(x - mean) / spread`, with a fixed number of each for each column.

    Parameters
    ----------
    mean : tuple of float
        What to subtract from each column.
    spread : tuple of float
        What to divide each column by.
    """

    mean: tuple[float, ...]
    spread: tuple[float, ...]

    def forward(self, x: Tensor) -> Tensor:
        return (x - ops.constant(x, self.mean)) * ops.constant(x, 1 / np.array(self.spread))
