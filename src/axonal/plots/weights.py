"""What each unit of the first layer looks for, as a picture."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from axonal.engine.buffers import Array
from axonal.plots.style import GREY, SIGNED, given_or_new


def weight_images(
    model: Any,
    shape: tuple[int, int] | None = None,
    axes: Axes | None = None,
    *,
    most: int = 64,
    columns: int | None = None,
) -> Axes:
    """A tile for each of the first `most` units, each on its own scale, with white for 0.

    `shape` is the height and width of the input images. By default they are square.
    """
    units = _first_layer(model)[:most]
    height, width = shape or (math.isqrt(units.shape[1]),) * 2
    if height * width != units.shape[1] or not len(units):
        raise ValueError(
            f"{len(units)} units with {units.shape[1]} inputs make no images of {height} by "
            f"{width}: give their `shape`."
        )
    return draw_tiles(units.reshape(-1, height, width), axes, columns)


def draw_tiles(images: Array, axes: Axes | None, columns: int | None = None) -> Axes:
    """Signed images side by side, each on its own scale. With an axis of three, in colour."""
    count, height, width, *colours = images.shape
    columns = min(count, columns or math.ceil(math.sqrt(count)))
    rows = -(-count // columns)
    largest = abs(images).max(axis=tuple(range(1, images.ndim)), keepdims=True)
    tiles = np.full((rows * columns, height + 1, width + 1, *colours), np.nan)
    tiles[:count, 1:, 1:] = images / np.where(largest > 0, largest, 1)
    sheet = np.hstack([*np.hstack([*tiles.reshape(rows, columns, *tiles.shape[1:])])])
    sheet = np.pad(sheet, [(0, 1), (0, 1), *[(0, 0) for _ in colours]], constant_values=np.nan)
    axes = given_or_new(axes)
    axes.imshow(
        np.nan_to_num((sheet + 1) / 2, nan=1) if colours else sheet,
        cmap=SIGNED.with_extremes(bad=(GREY, 0.35)),
        vmin=-1,
        vmax=1,
        interpolation="nearest",
    )
    axes.set_axis_off()
    return axes


def _first_layer(model: Any) -> Array:
    """A row for each unit."""
    for name in ("components_", "coef_", "coefs_", "weights_"):
        if (found := getattr(model, name, None)) is not None:
            if isinstance(found, list | tuple):
                return np.asarray(found[0], float).T
            return np.asarray(found, float).reshape(-1, np.shape(found)[-1])
    raise ValueError(
        f"This {type(model).__name__} has no components_, coef_, coefs_ or weights_. Is it fitted?"
    )
