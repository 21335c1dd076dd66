"""What each unit of the first layer looks for, as a picture."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from axonal.engine.buffers import Array
from axonal.plots.tiles import as_pictures, draw_tiles


def weight_images(
    model: Any,
    shape: tuple[int, int] | None = None,
    axes: Axes | None = None,
    *,
    most: int = 64,
    columns: int | None = None,
) -> Axes:
    """A tile for each of the first `most` units, each on its own scale, with white for 0.

    `shape` is the height and width of the input images. By default they are as square as can be.
    """
    return draw_tiles(as_pictures(_first_layer(model)[:most], shape), axes, columns)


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
