"""What each unit of the first layer looks for, as a picture."""

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from axonal.engine.buffers import Array
from axonal.plots.style import described
from axonal.plots.tiles import as_pictures, draw_tiles


@described
def weight_images(
    model: BaseEstimator,
    shape: tuple[int, int] | None = None,
    axes: Axes | None = None,
    *,
    most: int = 64,
    columns: int | None = None,
) -> Axes:
    """A tile for each of the first `most` units, each on its own scale, with white for 0.

    Parameters
    ----------
    model : estimator
        A fitted one whose inputs are the pixels of images.
    columns : int, optional
        The number of tiles in a row.
    """
    return draw_tiles(as_pictures(_first_layer(model)[:most], shape), axes, columns)


def _first_layer(model: BaseEstimator) -> Array:
    """A row for each unit."""
    for name in ("components_", "coef_", "coefs_", "weights_"):
        if (found := getattr(model, name, None)) is not None:
            if isinstance(found, list | tuple):
                return np.asarray(found[0], float).T
            return np.asarray(found, float).reshape(-1, np.shape(found)[-1])
    raise ValueError(
        f"This {type(model).__name__} has no components_, coef_, coefs_ or weights_. Is it fitted?"
    )
