"""A single unit's learning, watched: its line among the points, and its path on the loss."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from sklearn.utils import check_X_y

from axonal.engine.buffers import Array
from axonal.plots.regions import box_around, scatter_classes
from axonal.plots.style import BLUE, GREY, INK, ORANGE, described, given_or_new
from axonal.theory.boxes import checked_box
from axonal.theory.single_layer import LinearModel, respond, unit_targets

_AGES = LinearSegmentedColormap.from_list("ages", ["#d5e8cf", "#4d9a5a", INK])
_RESOLUTION = 80


def _path(model: LinearModel) -> Array:
    """A row for each entry of the history: the weights, and then the bias."""
    weights, biases = (getattr(model, n, None) for n in ("coef_history_", "intercept_history_"))
    if weights is None or biases is None:
        raise ValueError(
            f"This {type(model).__name__} has no history. Fit a Perceptron, an Adaline or a "
            'LogisticNetwork with history="step" or history="epoch".'
        )
    if weights.shape[1] != 1:
        raise ValueError(f"This figure is for one unit, and the model has {weights.shape[1]}.")
    return np.column_stack([weights[:, 0], biases])


@described
def boundary_history(
    model: LinearModel, X: ArrayLike, y: ArrayLike, axes: Axes | None = None, *, most: int = 12
) -> Axes:
    """The line between two classes as it moved during learning. The last one is thick.

    Parameters
    ----------
    model : Perceptron, Adaline or LogisticNetwork
        One unit with two inputs, fitted with `history`.
    X : array-like of shape (rows, 2)
        The points to show.
    y : array-like of shape (rows,)
        Their two classes.
    most : int
        How many lines to draw at most. They are spread over the changes of the weights.
    """
    path, (points, labels) = _path(model), check_X_y(X, y, dtype=float)
    if (path.shape[1], points.shape[1], len(classes := np.unique(labels))) != (3, 2, 2):
        raise ValueError("This figure needs a model and an X with two inputs, and two classes.")
    path = path - [0, 0, _threshold(model, classes)]
    moved = np.r_[True, np.diff(path, axis=0).any(axis=1)]
    entries = np.flatnonzero(moved & path[:, :2].any(axis=1))
    if len(entries) > most:
        entries = entries[np.linspace(len(entries) - 1, 0, most).round().astype(int)[::-1]]
    axes, sides = given_or_new(axes), box_around(points, 0.25)
    latest = entries.max(initial=1)
    shades = ScalarMappable(Normalize(0, latest), _AGES)
    for entry in entries:
        normal, bias = path[entry, :2], path[entry, 2]
        foot = -bias * normal / (normal @ normal)
        width = 2.5 if entry == entries[-1] else 1.2
        along = foot + np.array([-normal[1], normal[0]]) / np.hypot(*normal)
        axes.axline(tuple(foot), tuple(along), color=_AGES(entry / latest), lw=width, zorder=0.5)
    scatter_classes(axes, points, labels, classes)
    unit = "epoch" if model.rate_history_ is None else "step"
    axes.figure.colorbar(shades, ax=axes, label=unit, ticks=MaxNLocator(5, integer=True))
    axes.set(xlim=sides[0], ylim=sides[1], xlabel="$x_1$", ylabel="$x_2$")
    return axes


def _threshold(model: LinearModel, classes: Array) -> float:
    """The summed input at which the predicted class changes. Adaline's is between its targets."""
    if hasattr(model, "classes_"):
        return 0.0

    def excess(total: float) -> float:
        return respond(model, np.array(total), np.zeros(())).output - classes.mean()

    reach = 10 * (1 + abs(classes).max())
    return float(brentq(excess, -reach, reach))


@described
def error_surface(
    models: LinearModel | Mapping[str, LinearModel],
    X: ArrayLike,
    y: ArrayLike,
    axes: Axes | None = None,
    *,
    box: ArrayLike | None = None,
) -> Axes:
    """Contours of the mean loss over a unit's two parameters, and the paths that learning took.

    Parameters
    ----------
    models : estimator, or dict of them by name
        Each is a `Perceptron`, an `Adaline` or a `LogisticNetwork`, fitted with `history`. It has
        one input and a bias, or two inputs and `fit_intercept=False`. The contours are those of the
        first one's loss, without any penalty.
    X : array-like of shape (rows, 1) or (rows, 2)
        The rows of training.
    y : array-like of shape (rows,)
        Their targets.
    box : array-like of shape (2, 2), optional
        The lowest and the highest value of each parameter. By default it holds the paths.
    """
    named = dict(models) if isinstance(models, Mapping) else {type(models).__name__: models}
    points, labels = check_X_y(X, y, dtype=float)
    paths = {name: _path(model) for name, model in named.items()}
    shapes = {(path.shape[1] - 1, named[name].fit_intercept) for name, path in paths.items()}
    if points.shape[1] > 2 or shapes != {(points.shape[1], points.shape[1] == 1)}:
        raise ValueError(
            "An error surface needs two parameters: one input and a bias, or two inputs and "
            "fit_intercept=False."
        )
    reached = np.vstack([path[:, :2] for path in paths.values()])
    sides = checked_box(box_around(reached, 0.35) if box is None else box)
    first, inputs = next(iter(named.values())), np.column_stack([points, np.ones(len(points))])
    across, up = (np.linspace(low, high, _RESOLUTION) for low, high in sides)
    targets, sums = unit_targets(first, labels), np.outer(inputs[:, 0], across)
    losses = [respond(first, sums + inputs[:, 1:2] * b, targets).loss.mean(axis=0) for b in up]
    # Levels that crowd towards the minimum show the floor of the valley.
    levels = np.unique(np.min(losses) + np.ptp(losses) * np.linspace(0, 1, 16)[1:] ** 2.5)
    axes = given_or_new(axes)
    contours = axes.contour(across, up, losses, levels, colors=GREY, linewidths=0.6)
    axes.clabel(contours, levels[3::3], fmt="%.3g", fontsize=7)
    for (name, path), colour in zip(paths.items(), cycle([BLUE, ORANGE, "C2", "C4"])):
        axes.plot(*path[:, :2].T, ".-", color=colour, lw=1, ms=4, label=name)
        axes.plot(*path[0, :2], "o", color=INK, ms=5)
    axes.legend(fontsize="small", framealpha=1)
    names = ("weight $w$", "bias $b$") if points.shape[1] == 1 else ("$w_1$", "$w_2$")
    axes.set(xlim=sides[0], ylim=sides[1], xlabel=names[0], ylabel=names[1])
    return axes
