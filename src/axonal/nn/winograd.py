"""Halves the multiplications of 3x3 convolutions in prediction, by Winograd's F(4, 3)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import Array, Buffer
from axonal.engine.windows import Window
from axonal.formulas.tracing import Values
from axonal.nn import grid_ops, ops
from axonal.nn.convolution import Conv
from axonal.nn.folding import rewritten
from axonal.nn.graph import ParameterKey
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.nn.ops import Tensor

_OUTPUTS, _TAPS = 4, 3
_POINTS = (0, 1, -1, 2, -2)
# With fewer filters, the transforms cost as much as they save. With more, so do the larger weights.
_FILTERS = range(64, 257)


def _powers(count: int) -> Array:
    """Evaluates a polynomial of that many coefficients at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


# A correlation is the transpose of a product of polynomials: evaluate, multiply, interpolate.
_INTERPOLATION = np.linalg.inv(_powers(_OUTPUTS + _TAPS - 1)).T.round(12)


def _mixed(matrix: Array, parts: Sequence[Tensor]) -> list[Tensor]:
    def mix(*values: Values) -> tuple[Values, ...]:
        return tuple(sum(c * v for c, v in zip(row, values, strict=True) if c) for row in matrix)

    graph, outputs = parts[0].graph, [Buffer(parts[0].shape, grid=parts[0].grid) for _ in matrix]
    graph.assign(tuple(outputs), mix, *(part.buffer for part in parts))
    return [Tensor(graph, output) for output in outputs]


@dataclass(frozen=True, eq=False)
class _WinogradConv(Layer):
    """A 3x3 convolution in which four pixels of a row take six products. It has no gradient."""

    filters: int
    bias: bool

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.grid
        tiles = -(-width // _OUTPUTS)
        spare = _OUTPUTS * tiles - width
        paddings = [((0, 0), (1 - n, spare + n - _OUTPUTS)) for n in range(len(_INTERPOLATION))]
        pixels = [
            grid_ops.pool(x, Window(x.grid, (1, 1), (1, _OUTPUTS), p), "sum") for p in paddings
        ]
        down = Window((height, tiles), (_TAPS, 1), padding=((1, 1), (0, 0)))
        shape = _TAPS * x.width, self.filters
        products = [
            grid_ops.convolve(part, self.parameter(x, str(n), shape), down)
            for n, part in enumerate(_mixed(_INTERPOLATION, pixels))
        ]
        side_by_side = grid_ops.flatten(ops.concatenate(*_mixed(_powers(_OUTPUTS).T, products)))
        y = grid_ops.unflatten(side_by_side, (height, width + spare))
        if spare:
            y = grid_ops.pool(y, Window(y.grid, padding=((0, 0), (0, -spare))), "sum")
        return y + self.parameter(x, "bias", (1, self.filters)) if self.bias else y


def with_winograd(network: Network) -> Network:
    """A network that predicts the same, up to rounding."""
    return rewritten(network, _replace_last)


def _replace_last(layers: list[Layer], weights: dict[ParameterKey, Array]) -> None:
    conv = layers[-1]
    if type(conv) is not Conv or conv.filters not in _FILTERS:
        return
    kernel = weights[id(conv), "weights"]
    if (
        (conv.size, conv.stride) == (_TAPS, 1)
        and conv.padding in ("same", 1)
        and len(kernel) >= _TAPS**2 * _FILTERS.start
    ):
        layer = layers[-1] = _WinogradConv(conv.filters, conv.bias)
        kernel = kernel.reshape(_TAPS, _TAPS, -1, conv.filters)
        for n, matrix in enumerate(np.tensordot(_powers(_TAPS), kernel, (1, 1))):
            weights[id(layer), str(n)] = matrix.reshape(-1, conv.filters)
        if conv.bias:
            weights[id(layer), "bias"] = weights[id(conv), "bias"]
