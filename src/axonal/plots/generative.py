"""Figures of what Boltzmann machines, belief networks and autoencoders have learnt."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from axonal.models.rbm import RBM
from axonal.plots.memories import _tiles
from axonal.plots.style import SIGNED


def generated_samples(
    axes: Axes,
    model: Any,
    count: int = 25,
    shape: tuple[int, int] | None = None,
    **options: Any,
) -> Axes:
    """What `model.sample(count, **options)` gives, as images of `shape`."""
    options = {"means": True, **options} if isinstance(model, RBM) else options
    samples = model.sample(count, **options)
    _tiles(axes, samples, math.ceil(math.sqrt(count)), shape)
    axes.set_title(f"Samples of the {type(model).__name__}")
    return axes


def reconstructions(
    axes: Axes, model: Any, X: Any, count: int = 10, shape: tuple[int, int] | None = None
) -> Axes:
    """The first rows of `X` as images, above what an autoencoder or an RBM makes of them."""
    rebuilt = model.inverse_transform(model.transform(X[:count]))
    given = np.asarray(X[:count], float)
    _tiles(axes, np.vstack([given, rebuilt.clip(given.min(), given.max())]), len(given), shape)
    axes.set_title("Inputs, and their reconstructions")
    return axes


def link_weights(axes: Axes, machine: Any) -> Axes:
    """A `BoltzmannMachine`'s matrix of links, with lines between the visible and hidden units."""
    check_is_fitted(machine)
    bound = abs(machine.weights_).max() or 1
    image = axes.imshow(machine.weights_, cmap=SIGNED, vmin=-bound, vmax=bound)
    axes.figure.colorbar(image, ax=axes, label="weight")
    for line in (axes.axhline, axes.axvline):
        line(machine.n_features_in_ - 0.5, color="black", lw=1)
    axes.set(title="Links: visible units first, then hidden", xlabel="unit", ylabel="unit")
    return axes
