"""Many small pictures on one pair of axes."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from axonal.engine.buffers import Array
from axonal.plots.style import SIGNED, given_or_new

_GAP = "#c9d7ea"


def as_pictures(rows: Array, shape: tuple[int, int] | None) -> Array:
    """Reshapes each row as a picture. With no `shape`, the pictures are as square as can be."""
    size = rows.shape[1]
    if shape is None:
        height = max(n for n in range(1, math.isqrt(size) + 1) if size % n == 0)
        shape = height, size // height
    if math.prod(shape) != size:
        raise ValueError(f"A picture of shape {shape} does not have the model's {size} features.")
    return rows.reshape(-1, *shape)


def draw_tiles(
    pictures: Array, axes: Axes | None, columns: int | None = None, signed: bool = True
) -> Axes:
    """Draws the pictures in a grid.

    Each `signed` picture gets its own scale around 0. One with three channels is in colour.
    """
    count, height, width, *colours = pictures.shape
    if not count:
        raise ValueError("There is nothing to draw.")
    columns = min(count, columns or math.ceil(math.sqrt(count)))
    rows = -(-count // columns)
    if signed:
        largest = abs(pictures).max(axis=tuple(range(1, pictures.ndim)), keepdims=True)
        pictures = pictures / np.where(largest > 0, largest, 1)
    tiles = np.full((rows * columns, height + 1, width + 1, *colours), np.nan)
    tiles[:count, 1:, 1:] = pictures
    sheet = np.hstack([*np.hstack([*tiles.reshape(rows, columns, *tiles.shape[1:])])])
    sheet = np.pad(sheet, [(0, 1), (0, 1), *[(0, 0) for _ in colours]], constant_values=np.nan)
    axes = given_or_new(axes)
    axes.imshow(
        np.nan_to_num((sheet + 1) / 2, nan=1) if colours else sheet,
        cmap=(SIGNED if signed else colormaps["gray_r"]).with_extremes(bad=_GAP),
        clim=(-1, 1) if signed else (None, None),
        interpolation="nearest",
    )
    axes.set(xticks=[], yticks=[], frame_on=False)
    return axes
