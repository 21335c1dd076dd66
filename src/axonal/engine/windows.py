"""Which sites of one grid each site of another reads, for convolution and pooling."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from axonal.engine.buffers import Array, Shape

Padding: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Window:
    """A rectangle of taps that slides over the `source` grid. Sites and taps count row by row."""

    source: Shape
    size: Shape = (1, 1)
    stride: Shape = (1, 1)
    padding: Padding = ((0, 0), (0, 0))
    """Before and after each axis. A negative amount crops."""
    mirrored: bool = False
    """Whether it slides over the source's mirror image."""
    dilation: int = 1
    """How many rows apart the rows of taps lie."""

    @property
    def extent(self) -> Shape:
        """The height and width that the taps span."""
        return (self.size[0] - 1) * self.dilation + 1, self.size[1]

    @property
    def grid(self) -> Shape:
        axes = zip(self.source, self.extent, self.stride, self.padding, strict=True)
        return tuple((n + sum(edges) - size) // step + 1 for n, size, step, edges in axes)

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1]

    @cached_property
    def sources(self) -> Array:
        """For each site of the result and each tap: the source's site, or -1 in the padding."""
        down, across = (
            np.add.outer(np.arange(count) * step - before, np.arange(size) * gap)
            for count, size, step, (before, _), gap in zip(
                self.grid, self.size, self.stride, self.padding, (self.dilation, 1), strict=True
            )
        )
        down, across = down[:, None, :, None], across[None, :, None, :]
        height, width = self.source
        across = width - 1 - across if self.mirrored else across
        inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        return np.where(inside, down * width + across, -1).reshape(-1, self.taps)

    @cached_property
    def readers(self) -> Array:
        """For each site of the source and each tap: the result's site that reads it, or -1."""
        readers = np.full((self.source[0] * self.source[1] + 1, self.taps), -1)
        readers[self.sources, np.arange(self.taps)] = np.arange(len(self.sources))[:, None]
        return readers[:-1]
