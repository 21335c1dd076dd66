"""Changed copies of images: at random in training, or averaged over in prediction."""

import math
import operator
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from axonal.engine.buffers import Buffer
from axonal.engine.windows import Window
from axonal.formulas.tracing import Values
from axonal.nn import grid_ops
from axonal.nn.convolution import grid_of
from axonal.nn.layers import Container, Layer, apply
from axonal.nn.ops import Tensor


class Augmentation(Layer):
    """It does nothing in prediction."""

    def forward(self, x: Tensor) -> Tensor:
        places = np.indices(grid_of(x))
        if x.graph.padded and x.graph.padded.causal:
            raise ValueError("It is for images: in sequences it would depend on the padding.")
        if not x.training:
            return x
        return self._change(x, *(grid_ops.site_constant(x, axis).buffer for axis in places))

    @abstractmethod
    def _change(self, x: Tensor, down: Buffer, across: Buffer) -> Tensor:
        """`down` and `across` are each pixel's coordinates."""


def _draws(x: Tensor, count: int) -> list[Buffer]:
    """Numbers in [-1, 1), each the same all over an image."""
    return [x.graph.map(lambda u: 2 * u - 1, x.graph.uniform(1)) for _ in range(count)]


@dataclass(frozen=True, eq=False)
class RandomShift(Augmentation):
    """In training, moves each image by whole pixels. The edge fills the gap.

    Parameters
    ----------
    pixels : int, default=2
        The longest move along each axis.
    """

    pixels: int = 2

    def _change(self, x: Tensor, down: Buffer, across: Buffer) -> Tensor:
        down, across = (
            x.graph.map(lambda place, draw: place + draw * (self.pixels + 0.4999), *pair)
            for pair in zip((down, across), _draws(x, 2), strict=True)
        )
        return grid_ops.warp(x, down, across, smooth=False)


@dataclass(frozen=True, eq=False)
class RandomFlip(Augmentation):
    """In training, mirrors half of the images from left to right."""

    def _change(self, x: Tensor, down: Buffer, across: Buffer) -> Tensor:
        (draw,), last = _draws(x, 1), x.grid[1] - 1
        down = x.graph.map(lambda place, _: place, down, draw)
        across = x.graph.map(lambda place, u: np.where(u < 0, last - place, place), across, draw)
        return grid_ops.warp(x, down, across, smooth=False)


@dataclass(frozen=True, eq=False)
class RandomAffine(Augmentation):
    """In training, rotates, stretches, shears and shifts each image at random.

    Parameters
    ----------
    degrees : float, default=10.0
        The largest rotation either way, at most 90.
    scale : float, default=0.1
        The largest share by which an axis grows or shrinks, below 1.
    shear : float, default=0.0
        The largest move across for each pixel down.
    pixels : float, default=0.0
        The longest move along each axis.
    """

    degrees: float = 10.0
    scale: float = 0.1
    shear: float = 0.0
    pixels: float = 0.0

    def _change(self, x: Tensor, down: Buffer, across: Buffer) -> Tensor:
        if not (0 <= self.degrees <= 90 and 0 <= self.scale < 1):
            raise ValueError("The degrees must be from 0 to 90, and the scale from 0 to below 1.")
        graph, (angle, lean, *draws) = x.graph, _draws(x, 6)
        # The tangent of half the angle gives the sine and cosine by division alone.
        tangent = graph.map(lambda u: u * math.tan(math.radians(self.degrees) / 2), angle)
        cosine = graph.map(lambda t: (1 - t * t) / (1 + t * t), tangent)
        sine = graph.map(lambda t: 2 * t / (1 + t * t), tangent)
        rows = (
            (cosine, graph.map(np.negative, sine)),
            (graph.map(lambda sine, u: sine + u * self.shear, sine, lean), cosine),
        )
        centre = [(size - 1) / 2 for size in x.grid]

        def coordinate(axis: int) -> Buffer:
            def moved(y: Values, x: Values, a: Values, b: Values, *draws: Values) -> Values:
                turned = a * (y - centre[0]) + b * (x - centre[1])
                return turned * (1 + self.scale * draws[0]) + centre[axis] + self.pixels * draws[1]

            return graph.map(moved, down, across, *rows[axis], *draws[axis::2])

        return grid_ops.warp(x, coordinate(0), coordinate(1), smooth=True)


@dataclass(frozen=True, eq=False)
class Cutout(Augmentation):
    """In training, zeroes a square whose centre is anywhere in the image.

    Parameters
    ----------
    size : int, default=8
        The side of the square, in pixels.
    """

    size: int = 8

    def _change(self, x: Tensor, down: Buffer, across: Buffer) -> Tensor:
        def outside(*values: Values) -> Values:
            axes = zip(values[:2], values[2:], x.grid, strict=True)
            far = [abs(place + 0.5 - (u + 1) * (n / 2)) >= self.size / 2 for place, u, n in axes]
            return far[0] | far[1]

        return x * Tensor(x.graph, x.graph.map(outside, down, across, *_draws(x, 2)))


@dataclass(frozen=True, eq=False)
class Views(Container):
    """The mean of what `layers` make of the image, its mirror image, and copies a pixel off."""

    layers: Sequence[Layer]
    mirrored: bool
    shifted: bool

    def forward(self, x: Tensor) -> Tensor:
        shares = {0: 0.5, 1: 0.25, -1: 0.25} if self.shifted else {0: 1.0}
        outputs = []
        for (shift, share), mirrored in product(shares.items(), {False, self.mirrored}):
            window = Window(grid_of(x), padding=((shift, -shift),) * 2, mirrored=mirrored)
            view = grid_ops.pool(x, window, "sum") if shift or mirrored else x
            outputs.append(apply(self.layers, view) * (share / (1 + self.mirrored)))
        return reduce(operator.add, outputs)
