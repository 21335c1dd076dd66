"""An estimator's loss against the epoch."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator

from axonal.engine.buffers import Array
from axonal.plots.style import BLUE, GREY, ORANGE, described, given_or_new


@described
def learning_curves(model: BaseEstimator, axes: Axes | None = None) -> Axes:
    """The training loss and, if rows were held out, their loss and where it was lowest.

    Parameters
    ----------
    model : estimator
        A fitted one that trains in epochs.
    """
    if hasattr(model, "ensembles_"):
        return _of_members(given_or_new(axes), model.ensembles_[0].curves)
    if not len(training := getattr(model, "loss_curve_", ())):
        raise ValueError(
            f"This {type(model).__name__} has no loss_curve_: fit it first, with a solver that "
            "works in epochs."
        )
    axes = given_or_new(axes)
    epochs = np.arange(1, len(training) + 1)
    axes.plot(epochs, training, color=BLUE, label="training", marker="." if len(epochs) < 2 else "")
    held_out = getattr(model, "validation_loss_curve_", None) or []
    if held_out:
        epochs = epochs[-len(held_out) :]
        best = epochs[np.argmin(held_out)]
        axes.plot(epochs, held_out, color=ORANGE, label="held out")
        axes.axvline(best, color=GREY, lw=1, ls="--", label=f"lowest, in epoch {best}")
        axes.legend(edgecolor="none", framealpha=1)
    _label(axes, np.append(training, held_out))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return axes


def _of_members(axes: Axes, curves: Sequence[Array]) -> Axes:
    """Each curve has a row for each check: the epoch, the training loss and the held-out loss."""
    for index, (epochs, training, held_out) in enumerate(curve.T for curve in curves):
        axes.plot(epochs, training, color=BLUE, lw=1, label=None if index else "training")
        axes.plot(epochs, held_out, color=ORANGE, lw=1, label=None if index else "held out")
    losses = np.vstack(curves)[:, 1:]
    _label(axes, losses[losses > 0])
    axes.set_title("Learning curves, one for each member")
    axes.legend(edgecolor="none")
    return axes


def _label(axes: Axes, losses: Array) -> None:
    is_wide = losses.size and 0 < 10 * losses.min() < losses.max()
    axes.set(xlabel="epoch", ylabel="loss", yscale="log" if is_wide else "linear")
