"""Layers for images. A tensor of images has a grid of pixels, and its columns are the channels."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np

from axonal.engine.buffers import Array, Shape
from axonal.engine.windows import Window
from axonal.nn import grid_ops
from axonal.nn.graph import Initializer
from axonal.nn.layers import Layer
from axonal.nn.ops import Tensor

# The padding for a maximum: lower than any real value, but finite in float32.
_LOWEST = -3e38

Pair: TypeAlias = int | tuple[int, int]
"""One number for both axes, or one for down and one for across."""


@dataclass(frozen=True, eq=False)
class Unflatten(Layer):
    """Reads each row as an image, as `images.reshape(len(images), -1)` lays it out.

    Parameters
    ----------
    height, width : int
        The size in pixels. The channels follow from the length of a row.
    """

    height: int
    width: int

    def forward(self, x: Tensor) -> Tensor:
        return grid_ops.unflatten(x, _pair((self.height, self.width), "The size", 1))


@dataclass(frozen=True, eq=False)
class Flatten(Layer):
    """Plain rows again: pixel after pixel, each with its channels."""

    def forward(self, x: Tensor) -> Tensor:
        if grid_ops.step_mask(x):
            raise ValueError("Sequences of any length have no fixed width: use GlobalPool.")
        return grid_ops.flatten(x)


@dataclass(frozen=True, eq=False)
class Conv(Layer):
    """A 2-D convolution.

    The weights, reshaped to (height, width, channels, filters), are the kernel. In a sequence
    estimator, the window ends at the present step.

    Parameters
    ----------
    filters : int
        The number of output channels.
    size : int or pair of int, default=3
        The kernel's height and width.
    stride : int or pair of int, default=1
        The step from one window to the next.
    padding : int or pair of int or "same", default="same"
        Zeros added on each side. With a stride of 1, "same" keeps the image's size.
    bias : bool, default=True
        Whether to add a bias to each channel.
    identity : bool, default=False
        Whether the first filters start as copies of the input's channels.
    """

    filters: int
    size: Pair = 3
    stride: Pair = 1
    padding: Pair | Literal["same"] = "same"
    bias: bool = True
    identity: bool = False

    def forward(self, x: Tensor) -> Tensor:
        window = window_on(x, self.size, self.stride, self.padding)

        def start(random: np.random.RandomState, shape: Shape) -> Array:
            weights = _he_normal(random, shape)
            if self.identity:
                centre = window.size[0] // 2 * window.size[1] + window.size[1] // 2
                copies = np.eye(shape[0], shape[1], -centre * x.width)[:, : x.width]
                weights[:, : x.width] = math.sqrt(2) * copies
            return weights

        return _filtered(self, x, window, start)


@dataclass(frozen=True, eq=False)
class Conv1D(Layer):
    """A convolution over the steps of a sequence. It gives a result for each step.

    The weights, reshaped to (size, channels, filters), are the kernel, earliest step first. Beyond
    the ends of a sequence, the window reads zeros.

    Parameters
    ----------
    filters : int
        The number of output channels.
    size : int, default=3
        The number of steps that the window reads.
    dilation : int, default=1
        How far apart those steps are. With 1, 2, 4 and so on, a few layers see far back.
    causal : bool, default=True
        Whether the window ends at the present step. If not, it is centred, and sees later steps.
    bias : bool, default=True
        Whether to add a bias to each channel.
    """

    filters: int
    size: int = 3
    dilation: int = 1
    causal: bool = True
    bias: bool = True

    def forward(self, x: Tensor) -> Tensor:
        grid_ops.require_sequences(x)
        if not all(isinstance(n, Integral) and n > 0 for n in (self.size, self.dilation)):
            raise ValueError("The size and the dilation must be positive whole numbers.")
        reach = (self.size - 1) * self.dilation
        before = reach if self.causal else reach // 2
        padding = (before, reach - before), (0, 0)
        window = Window(x.grid, (self.size, 1), padding=padding, dilation=self.dilation)
        return _filtered(self, x, window, _he_normal)


def _he_normal(random: np.random.RandomState, shape: Shape) -> Array:
    return random.normal(0, math.sqrt(2 / shape[0]), shape)


def _filtered(layer: Conv | Conv1D, x: Tensor, window: Window, start: Initializer) -> Tensor:
    shape = window.taps * x.width, layer.filters
    weights = layer.parameter(x, "weights", shape, start, penalty=1.0, is_filters=True)
    looks_ahead = window.padding[0][1] > 0
    y = grid_ops.convolve(grid_ops.fill_padding(x) if looks_ahead else x, weights, window)
    return y + layer.parameter(x, "bias", (1, layer.filters)) if layer.bias else y


@dataclass(frozen=True, eq=False)
class _Pool(Layer):
    size: Pair = 2
    stride: Pair | None = None
    padding: Pair | Literal["same"] = 0

    def _window(self, x: Tensor) -> Window:
        stride = self.size if self.stride is None else self.stride
        window = window_on(x, self.size, stride, self.padding)
        if not (window.sources >= 0).any(axis=1).all():
            raise ValueError("The padding is so wide that a window would hold no pixel.")
        return window


class MaxPool(_Pool):
    """The largest value in each window. By default the windows touch.

    Parameters
    ----------
    size : int or pair of int, default=2
        The window's height and width.
    stride : int or pair of int, optional
        The step from one window to the next. By default it is `size`.
    padding : int or pair of int or "same", default=0
        Pixels added on each side, which do not count. With a stride of 1, "same" keeps the size.
    """

    def forward(self, x: Tensor) -> Tensor:
        largest = grid_ops.pool(grid_ops.fill_padding(x, _LOWEST), self._window(x), "max")
        return grid_ops.fill_padding(largest)


class AveragePool(_Pool):
    """The mean of each window's pixels. Padding does not count.

    Parameters
    ----------
    size : int or pair of int, default=2
        The window's height and width.
    stride : int or pair of int, optional
        The step from one window to the next. By default it is `size`.
    padding : int or pair of int or "same", default=0
        Pixels added on each side, which do not count. With a stride of 1, "same" keeps the size.
    """

    def forward(self, x: Tensor) -> Tensor:
        window = self._window(x)
        sums = grid_ops.pool(grid_ops.fill_padding(x), window, "sum")
        if present := grid_ops.step_mask(x):
            steps = grid_ops.pool(Tensor(x.graph, present), window, "sum").buffer
            return sums * Tensor(x.graph, x.graph.map(lambda n: 1 / np.maximum(n, 1), steps))
        counts = (window.sources >= 0).sum(axis=1).reshape(window.grid)
        return sums * grid_ops.site_constant(sums, 1 / counts)


@dataclass(frozen=True, eq=False)
class GlobalPool(Layer):
    """Turns images or sequences into plain rows, with one number for each channel.

    Parameters
    ----------
    kind : {"mean", "max"}, default="mean"
        How the pixels or the steps are combined.
    """

    kind: Literal["mean", "max"] = "mean"

    def forward(self, x: Tensor) -> Tensor:
        if self.kind not in ("mean", "max"):
            raise ValueError(f"The kind must be 'mean' or 'max', not {self.kind!r}.")
        whole, padded = Window(grid_of(x), x.grid), x.graph.padded
        if padded and padded.causal and padded.per_step:
            raise ValueError("With per_step, it would show each step the later ones.")
        if self.kind == "max":
            return grid_ops.flatten(grid_ops.pool(grid_ops.fill_padding(x, _LOWEST), whole, "max"))
        if padded:
            lengths = grid_ops.site_sum(Tensor(x.graph, padded.present))
            return grid_ops.site_sum(grid_ops.fill_padding(x)) / lengths
        return grid_ops.flatten(grid_ops.pool(x, whole, "sum")) * (1 / whole.taps)


def grid_of(x: Tensor) -> Shape:
    if not x.grid:
        raise ValueError("It takes images, but gets plain rows. Unflatten makes images of them.")
    return x.grid


def window_on(x: Tensor, size: Pair, stride: Pair, padding: Pair | str) -> Window:
    sizes, strides = _pair(size, "The size", 1), _pair(stride, "The stride", 1)
    if padding == "same":
        edges = tuple(((n - 1) // 2, n // 2) for n in sizes)
    else:
        edges = tuple((n, n) for n in _pair(padding, "The padding, if not 'same',", 0))
    window = Window(grid_of(x), sizes, strides, edges)
    if padded := x.graph.padded:
        if strides[0] != 1 or window.grid != x.grid:
            raise ValueError('Sequences must keep their steps: use stride=1 and padding="same".')
        if padded.causal:
            return replace(window, padding=((sizes[0] - 1, 0), edges[1]))
    if min(window.grid) < 1:
        raise ValueError(f"A window of size {sizes} does not fit into images of size {x.grid}.")
    return window


def _pair(value: object, name: str, least: int) -> Shape:
    pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2 or not all(isinstance(n, Integral) and int(n) >= least for n in pair):
        raise ValueError(f"{name} must be one or two whole numbers from {least} up, not {value!r}.")
    return tuple(map(int, pair))
