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
    columns = min(len(units), columns or math.ceil(math.sqrt(len(units))))
    rows = -(-len(units) // columns)
    largest = abs(units).max(axis=1, keepdims=True)
    tiles = np.full((rows * columns, height + 1, width + 1), np.nan)
    scaled = units / np.where(largest > 0, largest, 1)
    tiles[: len(units), 1:, 1:] = scaled.reshape(-1, height, width)
    sheet = np.block([[*row] for row in tiles.reshape(rows, columns, height + 1, width + 1)])
    axes = given_or_new(axes)
    axes.imshow(
        np.pad(sheet, (0, 1), constant_values=np.nan),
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
