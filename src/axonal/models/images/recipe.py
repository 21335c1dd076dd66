"""The default network for images and its schedule. They follow Keller Jordan's airbench."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from axonal.engine.buffers import Array, Shape
from axonal.nn import grid_ops
from axonal.nn.architectures import RESNET_BLOCKS, lenet5, resnet
from axonal.nn.augmentation import Cutout, RandomAffine, RandomFlip, RandomShift
from axonal.nn.convolution import Conv, Flatten, GlobalPool, MaxPool, window_on
from axonal.nn.layers import Activation, Layer
from axonal.nn.normalization import BatchNorm, Standardize
from axonal.nn.ops import Tensor


class Style(NamedTuple):
    widths: tuple[int, ...]
    epochs: float  # For `_USUAL_ROWS` grey images. Colour gets twice as many.
    weights: str  # For photos.
    tuning_epochs: float  # For 400 of them.
    thorough: bool = False  # More augmentation, and changed copies in prediction.


PRESETS = {
    "fast": Style((16, 48, 64), 2, "resnet18", 3),
    "default": Style((32, 96, 128), 5, "resnet50", 5),
    "best": Style((64, 256, 256), 10, "resnet50", 8, thorough=True),
}
ARCHITECTURES = {"lenet5", *(f"resnet{depth}" for depth in RESNET_BLOCKS)}

_SMALL_SIDE = 64
_USUAL_ROWS, _MOST_EPOCHS = 50_000, 100
# The first layer takes larger patches of a larger image, so that the work stays near this size's.
_WORKING_SIDE = 48
_SMALLEST_MOVED = 12
_REGRESSION_SHARE = 0.5
_MOST_COMPONENTS = 16
_WHITENING_FLOOR = 5e-4
# Adam moves all weights of the output layer at once, so its input is made small.
_OUTPUT_SPREAD = 6.0


@dataclass(frozen=True, eq=False)
class Whiten(Layer):
    """A fixed convolution: each patch's principal components at unit variance, in both signs."""

    components: int
    size: int
    stride: int

    def forward(self, x: Tensor) -> Tensor:
        window = window_on(x, self.size, self.stride, 0)
        shape = window.taps * x.width, 2 * self.components
        return grid_ops.convolve(x, self.parameter(x, "weights", shape, learned=False), window)

    def filters(self, images: Array) -> Array:
        """From standardised images."""
        patches = sliding_window_view(images, (self.size, self.size), (1, 2))
        patches = np.moveaxis(patches[:, :: self.stride, :: self.stride], 3, -1)
        patches = patches.reshape(-1, self.size**2 * images.shape[3])
        variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
        kept = (axes / np.sqrt(abs(variances) + _WHITENING_FLOOR))[:, -self.components :]
        return np.c_[kept, -kept]


def epoch_count(style: Style, rows: int, channels: int, is_class: bool) -> int:
    epochs = style.epochs * (1 + (channels > 1)) * math.sqrt(_USUAL_ROWS / rows)
    # A quantity's noise is learnt by heart sooner than a class's.
    epochs *= 1 if is_class else _REGRESSION_SHARE
    return min(max(1, round(epochs)), _MOST_EPOCHS)


def named_layers(
    architecture: str | Sequence[Layer] | None, shape: Shape
) -> Sequence[Layer] | None:
    if architecture == "lenet5":
        return lenet5()
    if isinstance(architecture, str):
        return resnet(int(architecture.removeprefix("resnet")), min(shape[:2]) <= _SMALL_SIDE)
    return architecture


def default_layers(style: Style, shape: Shape, keeps_position: bool) -> list[Layer]:
    height, width, channels = shape
    stride = min(math.ceil(math.sqrt(height * width) / _WORKING_SIDE), height, width)
    size = min(max(2, stride), height, width)
    silu = Activation("silu")
    layers: list[Layer] = [Whiten(min(size**2 * channels, _MOST_COMPONENTS), size, stride), silu]
    grid = [(side - size) // stride + 1 for side in (height, width)]
    for filters in style.widths:
        window = [1 + (side > 3) for side in grid]
        grid = [side // n for side, n in zip(grid, window, strict=True)]
        first, second = (Conv(filters, bias=False, identity=True) for _ in range(2))
        layers += [first, MaxPool((window[0], window[1])), BatchNorm(), silu]
        layers += [second, BatchNorm(), silu]
    spread = _OUTPUT_SPREAD * (math.prod(grid) if keeps_position else 1)
    return [
        *layers,
        Flatten() if keeps_position else GlobalPool("max"),
        Standardize((0,), (spread,)),
    ]


def augmentations(style: Style, shape: Shape, is_class: bool, mirrors: bool) -> list[Layer]:
    """A quantity may be a position, so only classes get their images moved."""
    side, layers = min(shape[:2]), list[Layer]([RandomFlip()] if mirrors else [])
    if is_class and style.thorough:
        layers += _shift(side) if mirrors else [RandomAffine(12, 0.12, 0.15, side / 14)]
        return [*layers, Cutout(side // 4)]
    return [*layers, *_shift(side)] if is_class else layers


def _shift(side: int) -> list[Layer]:
    return [RandomShift(round(side / 16))] if side >= _SMALLEST_MOVED else []
