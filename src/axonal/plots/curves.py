"""An estimator's loss against the epoch."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator

from axonal.plots import diagnostics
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
        return diagnostics.learning_curves(given_or_new(axes), model.ensembles_[0].curves)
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
    losses = np.append(training, held_out)
    wide = 0 < 10 * losses.min() < losses.max()
    axes.set(xlabel="epoch", ylabel="loss", yscale="log" if wide else "linear")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return axes
