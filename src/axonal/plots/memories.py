"""Figures of Hopfield networks, self-organising maps and adaptive resonance."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from axonal.plots.style import described, given_or_new
from axonal.plots.tiles import as_pictures, draw_tiles

if TYPE_CHECKING:
    from axonal.models.memories.art import ART1, FuzzyART
    from axonal.models.memories.hopfield import HopfieldNetwork
    from axonal.models.memories.som import SelfOrganizingMap

_MOST_PROTOTYPES = 100


@described
def recall(
    network: "HopfieldNetwork",
    probes: ArrayLike,
    shape: tuple[int, int] | None = None,
    axes: Axes | None = None,
) -> Axes:
    """A column for each probe, above what the network recalls.

    Parameters
    ----------
    network : HopfieldNetwork
        A fitted one.
    probes : array-like of shape (rows, features)
        The states to start from.
    """
    steps = network.trajectory(probes)
    pictures = as_pictures(np.vstack([steps[0], steps[-1]]) > 0, shape)
    axes = draw_tiles(pictures, axes, steps.shape[1], signed=False)
    axes.set_yticks((np.arange(2) + 0.5) * (pictures.shape[1] + 1), ["probe", "recalled"])
    axes.set(title="Recall")
    return axes


@described
def u_matrix(som: "SelfOrganizingMap", axes: Axes | None = None) -> Axes:
    """Dark cells are far from their neighbours: the borders between clusters.

    Parameters
    ----------
    som : SelfOrganizingMap
        A fitted one.
    """
    distances, axes = som.u_matrix(), given_or_new(axes)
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


@described
def prototypes(
    model: "ART1 | FuzzyART", shape: tuple[int, int] | None = None, axes: Axes | None = None
) -> Axes:
    """The centres of the first hundred categories, as pictures of the given shape.

    Parameters
    ----------
    model : ART1 or FuzzyART
        A fitted one.
    """
    centres = model.cluster_centers_[:_MOST_PROTOTYPES]
    if not len(centres):
        raise ValueError("The model has no categories to draw.")
    columns = math.ceil(math.sqrt(2 * len(centres)))
    axes = draw_tiles(as_pictures(centres, shape), axes, columns, signed=False)
    axes.set(title=f"Prototypes: {len(centres)} of {model.n_clusters_}")
    return axes


@described
def boxes(
    model: "FuzzyART", X: ArrayLike, features: tuple[int, int] = (0, 1), axes: Axes | None = None
) -> Axes:
    """Each category's box along two features, and the rows in their category's colour.

    Parameters
    ----------
    model : FuzzyART
        A fitted one.
    X : array-like of shape (rows, features)
        The rows to show.
    features : tuple of int
        The columns to draw across and up.
    """
    palette, labels, axes = colormaps["tab10"], model.predict(X), given_or_new(axes)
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
