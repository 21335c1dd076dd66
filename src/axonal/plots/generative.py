"""Figures of what Boltzmann machines, belief networks and autoencoders have learnt."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from axonal.models.generative.autoencoder import Autoencoder
from axonal.models.generative.belief import DeepBeliefNetwork
from axonal.models.generative.boltzmann import BoltzmannMachine
from axonal.models.generative.rbm import RBM
from axonal.plots.style import SIGNED, described, given_or_new
from axonal.plots.tiles import as_pictures, draw_tiles
from axonal.training.rows import Matrix


@described
def generated_samples(
    model: RBM | BoltzmannMachine | DeepBeliefNetwork,
    count: int = 25,
    shape: tuple[int, int] | None = None,
    axes: Axes | None = None,
    **options: Any,
) -> Axes:
    """What `model.sample(count, **options)` gives, as images of `shape`.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or DeepBeliefNetwork
        A fitted one.
    count : int
        The number of samples.
    options
        Further arguments of `sample`.
    """
    options = {"means": True, **options} if isinstance(model, RBM) else options
    samples = model.sample(count, **options)
    axes = draw_tiles(as_pictures(samples, shape), axes, signed=False)
    axes.set_title(f"Samples of the {type(model).__name__}")
    return axes


@described
def reconstructions(
    model: Autoencoder | RBM,
    X: Matrix,
    count: int = 10,
    shape: tuple[int, int] | None = None,
    axes: Axes | None = None,
) -> Axes:
    """The first rows of `X` as images, above what an autoencoder or an RBM makes of them.

    Parameters
    ----------
    model : Autoencoder or RBM
        A fitted one.
    X : array-like of shape (rows, features)
        The inputs.
    count : int
        The number of rows to show.
    """
    rebuilt = model.inverse_transform(model.transform(X[:count]))
    given = np.asarray(X[:count], float)
    pictures = as_pictures(np.vstack([given, rebuilt.clip(given.min(), given.max())]), shape)
    axes = draw_tiles(pictures, axes, len(given), signed=False)
    axes.set_title("Inputs, and their reconstructions")
    return axes


@described
def link_weights(machine: BoltzmannMachine, axes: Axes | None = None) -> Axes:
    """A `BoltzmannMachine`'s matrix of links, with lines between the visible and hidden units.

    Parameters
    ----------
    machine : BoltzmannMachine
        A fitted one.
    """
    check_is_fitted(machine)
    bound, axes = abs(machine.weights_).max() or 1, given_or_new(axes)
    image = axes.imshow(machine.weights_, cmap=SIGNED, vmin=-bound, vmax=bound)
    axes.figure.colorbar(image, ax=axes, label="weight")
    for line in (axes.axhline, axes.axvline):
        line(machine.n_features_in_ - 0.5, color="black", lw=1)
    axes.set(title="Links: visible units first, then hidden", xlabel="unit", ylabel="unit")
    return axes
