"""Speeds up a photo network's first convolution in prediction, by taking two pixels as one.

Its three channels make sums that are too short for a product, and too odd for bfloat16 pairs.
"""

from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.windows import Window
from axonal.nn import grid_ops
from axonal.nn.convolution import Conv, Unflatten
from axonal.nn.folding import rewritten
from axonal.nn.graph import ParameterKey
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.nn.normalization import Standardize
from axonal.nn.ops import Tensor

_SIZE = 7


@dataclass(frozen=True, eq=False)
class _ConvOfPairs(Layer):
    """Seven pixels of a row, after one more with a weight of zero, are four pairs."""

    filters: int

    def forward(self, x: Tensor) -> Tensor:
        window = Window(x.grid, (_SIZE, 4), (2, 1), ((3, 3), (2, 1)))
        weights = self.parameter(x, "weights", (window.taps * x.width, self.filters))
        return grid_ops.convolve(x, weights, window) + self.parameter(x, "bias", (1, self.filters))


def with_pixel_pairs(network: Network) -> Network:
    """A network that predicts the same, up to rounding."""
    return rewritten(network, _replace_first)


def _replace_first(layers: list[Layer], weights: dict[ParameterKey, Array]) -> None:
    match layers:
        case [
            Unflatten(height, width),
            Standardize(mean, spread),
            Conv(size=7, stride=2, padding="same" | 3, bias=True) as conv,
        ] if width % 2 == 0 and len(mean) == len(spread) > 1:
            paired = _ConvOfPairs(conv.filters)
            layers[:] = Unflatten(height, width // 2), Standardize(2 * mean, 2 * spread), paired
            kernel = weights[id(conv), "weights"].reshape(_SIZE, _SIZE, -1)
            widened = np.pad(kernel, ((0, 0), (1, 0), (0, 0)))
            weights[id(paired), "weights"] = widened.reshape(-1, conv.filters)
            weights[id(paired), "bias"] = weights[id(conv), "bias"]
