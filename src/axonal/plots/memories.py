"""Figures of Hopfield networks, self-organising maps and adaptive resonance."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Rectangle

from axonal.engine.buffers import Array

if TYPE_CHECKING:
    from axonal.models.art import ART1, FuzzyART
    from axonal.models.hopfield import HopfieldNetwork
    from axonal.models.som import SelfOrganizingMap

_GAP = "#c9d7ea"
_MOST_PROTOTYPES = 100


def recall(
    axes: Axes, network: "HopfieldNetwork", probes: Any, shape: tuple[int, int] | None = None
) -> Axes:
    """A column for each probe, above what the network recalls. `shape` is that of one picture."""
    steps = network.trajectory(probes)
    height, _ = _tiles(axes, np.vstack([steps[0], steps[-1]]) > 0, steps.shape[1], shape)
    axes.set_yticks((np.arange(2) + 0.5) * height, ["probe", "recalled"])
    axes.set(title="Recall")
    return axes


def u_matrix(axes: Axes, som: "SelfOrganizingMap") -> Axes:
    """Dark cells are far from their neighbours: the borders between clusters."""
    distances = som.u_matrix()
    corners = 6 if som.topology_ == "hexagonal" else 4
    angles = (2 * np.arange(corners) + 1) * math.pi / corners
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * math.cos(angles[0]))
    cells = PolyCollection(
        list(som.positions_[:, None] + outline),
        array=distances.ravel(),
        cmap="Blues",
        edgecolors="face",
    )
    axes.add_collection(cells)
    axes.autoscale_view()
    axes.yaxis.set_inverted(True)
    axes.set(title="U-matrix", aspect="equal")
    axes.set_axis_off()
    axes.figure.colorbar(cells, ax=axes, label="mean distance to neighbours", shrink=0.8)
    return axes


def prototypes(axes: Axes, model: "ART1 | FuzzyART", shape: tuple[int, int] | None = None) -> Axes:
    """The centres of the first hundred categories, as pictures of the given shape."""
    centres = model.cluster_centers_[:_MOST_PROTOTYPES]
    if not len(centres):
        raise ValueError("The model has no categories to draw.")
    _tiles(axes, centres, math.ceil(math.sqrt(2 * len(centres))), shape)
    axes.set(title=f"Prototypes: {len(centres)} of {model.n_clusters_}")
    return axes


def boxes(axes: Axes, model: "FuzzyART", X: Any, features: tuple[int, int] = (0, 1)) -> Axes:
    """Each category's box along two features, and the rows in their category's colour."""
    palette, labels = colormaps["tab10"], model.predict(X)
    colours = np.where(labels[:, None] < 0, (0, 0, 0, 1), palette(labels % palette.N))
    across, up = np.asarray(X)[:, features].T
    axes.scatter(across, up, s=6, c=colours, lw=0)
    for number, (low, high) in enumerate(model.boxes_[:, :, features]):
        width, height = high - low
        colour = palette(number % palette.N)
        axes.add_patch(Rectangle(low, width, height, fill=False, edgecolor=colour))
    axes.set(title=f"{model.n_clusters_} categories")
    axes.set(xlabel=f"feature {features[0]}", ylabel=f"feature {features[1]}")
    return axes


def _tiles(axes: Axes, rows: Array, across: int, shape: tuple[int, int] | None) -> tuple[int, int]:
    """Draws each row as a picture, by default as square as can be. Gives the size of a tile."""
    count, size = rows.shape
    if shape is None:
        height = max(n for n in range(1, math.isqrt(size) + 1) if size % n == 0)
        shape = height, size // height
    if math.prod(shape) != size:
        raise ValueError(f"A picture of shape {shape} does not have the model's {size} features.")
    height, width = shape[0] + 1, shape[1] + 1
    across = min(across, count)
    sheet = np.full((-(-count // across) * height + 1, across * width + 1), np.nan)
    for index, row in enumerate(rows):
        top, left = index // across * height + 1, index % across * width + 1
        sheet[top : top + shape[0], left : left + shape[1]] = row.reshape(shape)
    axes.imshow(sheet, cmap=colormaps["gray_r"].with_extremes(bad=_GAP), interpolation="nearest")
    axes.set(xticks=[], yticks=[], frame_on=False)
    return height, width
