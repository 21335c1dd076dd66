"""How a model divides the plane: by class, or into the pieces on which it is linear."""

from typing import Any

import narwhals as nw
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from axonal.engine.buffers import Array
from axonal.plots.style import BLUE, INK, ORANGE, described, given_or_new
from axonal.theory import regions
from axonal.theory.boxes import checked_box
from axonal.theory.stacks import stages

_CLASS_COLOURS = to_rgba_array([BLUE, ORANGE, *(f"C{index}" for index in range(2, 10))])
_MARKERS = "os^DvP*X<>h"
_MOST_IN_LEGEND = 12


@described
def decision_regions(
    model: BaseEstimator,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    axes: Axes | None = None,
    *,
    box: ArrayLike | None = None,
    resolution: int = 400,
) -> Axes:
    """What a model of two inputs predicts around `X`, or in `box`. Regressors get a colour bar.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor of two inputs.
    X : array-like of shape (rows, 2), optional
        Points to show. Without a `box`, they set what is drawn.
    y : array-like of shape (rows,), optional
        Their targets, for their colours.
    resolution : int
        The number of predictions along each side.
    """
    points = np.empty((0, 2)) if X is None else np.asarray(X, float)
    if points.shape[1:] != (2,) or getattr(model, "n_features_in_", 2) != 2:
        raise ValueError("Decision regions need a model, and an X, with two inputs.")
    if box is None and not len(points):
        raise ValueError("Give X or a box, to say what part of the plane to draw.")
    sides = checked_box(box_around(points) if box is None else box)
    middles = (np.arange(resolution) + 0.5) / resolution
    across, up = np.meshgrid(*(low + (high - low) * middles for low, high in sides))
    grid: Any = np.column_stack([across.ravel(), up.ravel()])
    names = ["$x_1$", "$x_2$"]
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        names = frame.columns
        grid = nw.from_dict(dict(zip(names, grid.T, strict=True)), backend=frame.implementation)
        grid = grid.to_native()
    predicted = np.asarray(model.predict(grid))
    if predicted.size != across.size:
        raise ValueError("Decision regions need a model with one output.")
    predicted = predicted.reshape(across.shape)
    axes = given_or_new(axes)
    first, second = points.T
    placing: dict[str, Any] = {"extent": sides.ravel(), "origin": "lower", "aspect": "auto"}
    if hasattr(model, "classes_"):
        numbers = np.searchsorted(model.classes_, predicted) % len(_CLASS_COLOURS)
        axes.imshow(0.75 + 0.25 * _CLASS_COLOURS[numbers], **placing)
        if y is not None:
            scatter_classes(axes, points, np.asarray(y), model.classes_)
    else:
        image = axes.imshow(predicted, **placing)
        axes.figure.colorbar(image, ax=axes)
        if y is not None:
            low, high = image.get_clim()
            axes.scatter(first, second, c=y, vmin=low, vmax=high, edgecolors="white", lw=0.6)
    if y is None:
        axes.scatter(first, second, s=20, color=INK, edgecolors="white", linewidths=0.6)
    axes.set(xlim=sides[0], ylim=sides[1], xlabel=names[0], ylabel=names[1])
    return axes


def box_around(points: Array, margin: float = 0.1) -> Array:
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    room = np.where(high > low, margin * (high - low), 1)
    return np.column_stack([low - room, high + room])


def scatter_classes(axes: Axes, points: Array, y: Array, classes: Array) -> None:
    size = float(np.clip(250 / len(points) ** 0.5, 8, 70))
    for index, label in enumerate(classes):
        axes.scatter(
            points[y == label, 0],
            points[y == label, 1],
            s=size,
            color=_CLASS_COLOURS[index % len(_CLASS_COLOURS)],
            marker=_MARKERS[index % len(_MARKERS)],
            edgecolors="white",
            linewidths=0.5,
            label=str(label),
        )
    if len(classes) == 2:
        axes.legend(loc="best", handletextpad=0, fontsize="small")
    elif len(classes) <= _MOST_IN_LEGEND:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handletextpad=0)


@described
def linear_regions(model: BaseEstimator, box: ArrayLike, axes: Axes | None = None) -> Axes:
    """A ReLU network's regions in a box. With one input, they lie behind its raw outputs.

    Parameters
    ----------
    model : estimator
        A fitted ReLU network of one or two inputs.
    """
    found = regions.linear_regions(model, box)
    sides = checked_box(box)
    axes = given_or_new(axes)
    if len(sides) == 2:
        shades = np.random.default_rng(0).random(found.count)[found.labels]
        colours = 0.45 + 0.55 * colormaps["Spectral"](shades)
        outline = 0.5 if found.count < 500 else 0.2
        axes.add_collection(
            PolyCollection(found.cells, facecolors=colours, edgecolors=INK, linewidths=outline)
        )
        axes.set(ylim=sides[1], xlabel="$x_1$", ylabel="$x_2$")
    else:
        ends = np.hstack(found.cells)
        order = ends[0].argsort()
        starts = ends[0, order][np.diff(found.labels[order], prepend=-1) != 0]
        kinks = np.append(starts, sides[0, 1])
        stripes = list(zip(starts, np.diff(kinks), strict=True))[::2]
        place = axes.get_xaxis_transform()
        axes.broken_barh(stripes, (0, 1), transform=place, color=BLUE, alpha=0.12, lw=0)
        outputs = kinks[:, None]
        for weights, bias, activation in stages(model):
            outputs = np.maximum(outputs @ weights + bias, 0 if activation == "relu" else -np.inf)
        axes.plot(kinks, outputs, color=BLUE, lw=1.2)
        axes.set(xlabel="$x$", ylabel="output")
    plural = "s" if found.count > 1 else ""
    axes.set(xlim=sides[0], title=f"{found.count:,} linear region{plural}")
    return axes
