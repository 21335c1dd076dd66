"""Figures that show how far to trust a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from axonal.engine.buffers import Array
from axonal.plots.style import BLUE, GREY, ORANGE

_MOST_POINTS = 2000
_MOST_CLASSES = 15
_MOST_BARS = 20
_LABEL_LENGTH = 28
_BINS = 10


def _label(name: object) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= _LABEL_LENGTH else f"{text[: _LABEL_LENGTH - 1]}…"


def learning_curves(axes: Axes, curves: Sequence[Array]) -> Axes:
    """Each curve has a row for each check: the epoch, the training loss and the held-out loss."""
    for index, (epochs, training, held_out) in enumerate(curve.T for curve in curves):
        axes.plot(epochs, training, color=BLUE, lw=1, label=None if index else "training")
        axes.plot(epochs, held_out, color=ORANGE, lw=1, label=None if index else "held out")
    axes.set(
        title="Learning curves, one for each member", xlabel="epoch", ylabel="loss", yscale="log"
    )
    axes.legend(frameon=False)
    return axes


def confusion(axes: Axes, actual: Array, predicted: Array, classes: Sequence[object]) -> Axes:
    """`actual` and `predicted` are places in `classes`. Rare classes, and -1, are shown as one."""
    shown = np.sort(
        np.argsort(-np.bincount(actual[actual >= 0], minlength=len(classes)))[:_MOST_CLASSES]
    )
    places = np.full(len(classes) + 1, len(shown))
    places[shown] = np.arange(len(shown))
    names = [_label(classes[index]) for index in shown] + ["(other)"] * (
        len(shown) < len(classes) or int(actual.min()) < 0
    )
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (places[actual], places[predicted]), 1)
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    axes.pcolormesh(
        np.arange(len(names)), np.arange(len(names)), shares, cmap="Blues", vmin=0, vmax=1
    )
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(
                column,
                row,
                str(count),
                ha="center",
                va="center",
                color=colour,
                size=min(10, 80 / len(names)),
            )
    turned: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 36 else {}
    axes.set_xticks(range(len(names)), names, parse_math=False, **turned)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.invert_yaxis()
    axes.set(title="Confusion matrix", xlabel="predicted", ylabel="actual")
    return axes


def calibration(axes: Axes, probabilities: Array, happened: Array) -> Axes:
    """How often a class was right, for each tenth of the probability that it was given."""
    bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
    counts = np.bincount(bins)
    said, seen = (
        np.bincount(bins, values)[counts > 0] / counts[counts > 0]
        for values in (probabilities, happened)
    )
    axes.plot([0, 1], [0, 1], color=GREY, lw=1, ls="--")
    axes.scatter(said, seen, s=8 + 150 * np.sqrt(counts[counts > 0] / counts.sum()), color=BLUE)
    axes.set(
        title="Calibration (larger dots have more rows)",
        xlabel="probability given",
        ylabel="share that came true",
    )
    return axes


def residuals(axes: Axes, predicted: Array, actual: Array) -> Axes:
    shown = slice(None, None, 1 + len(actual) // _MOST_POINTS)
    axes.axhline(0, color=GREY, lw=1, ls="--")
    axes.scatter(predicted[shown], (actual - predicted)[shown], s=8, alpha=0.4, color=BLUE, lw=0)
    axes.set(title="Residuals", xlabel="predicted", ylabel="actual minus predicted")
    return axes


def importances(axes: Axes, rises: Mapping[str, float], loss: str) -> Axes:
    names = sorted(rises, key=rises.__getitem__)[-_MOST_BARS:]
    axes.barh(range(len(names)), [rises[name] for name in names], color=BLUE)
    axes.set_yticks(range(len(names)), map(_label, names), parse_math=False)
    axes.set(title="Permutation importance", xlabel=f"rise in {loss} when shuffled")
    return axes
