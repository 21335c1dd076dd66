"""What a convolutional network looks for, and what it finds in an image."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from axonal.data.images.arrays import Picture
from axonal.engine.buffers import Array
from axonal.engine.ops import Convolution
from axonal.models.images.estimators import ImageClassifier, ImageModel
from axonal.nn.graph import Graph
from axonal.nn.ops import Tensor
from axonal.plots.style import BLUE, described, given_or_new
from axonal.plots.tiles import draw_tiles
from axonal.theory.fooling import PixelGradients
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor


@described
def filters(model: ImageModel, layer: int = 0, axes: Axes | None = None, *, most: int = 64) -> Axes:
    """The kernels of the convolution with that number, from 0.

    Kernels on three channels are in colour. Each other one shows its strongest channel.

    Parameters
    ----------
    model : ImageClassifier or ImageRegressor
        A fitted one.
    """
    network, graph = model.prediction_network().network, Graph(training=False)
    network.forward(graph, graph.read_feed(network.inputs))
    op = _convolution(graph, layer)
    weights = network.arrays()[op.right]
    kernels = weights.T.reshape(weights.shape[1], *op.window.size, -1)[:most]
    if kernels.shape[3] != 3:
        strongest = (kernels**2).sum(axis=(1, 2)).argmax(axis=1)
        kernels = kernels[np.arange(len(kernels)), :, :, strongest]
    return draw_tiles(kernels, axes)


@described
def feature_maps(
    model: ImageModel,
    image: Picture | str,
    layer: int = 0,
    axes: Axes | None = None,
    *,
    most: int = 64,
) -> Axes:
    """What each filter of that convolution gives for the image, before its bias and activation.

    Parameters
    ----------
    model : ImageClassifier or ImageRegressor
        A fitted one.
    """
    rows, grids = model.image_rows([image]), []

    def maps(output: Tensor) -> Tensor:
        found = _convolution(output.graph, layer).output
        grids.append(found.grid)
        return Tensor(output.graph, found)

    values = Predictor(model.network_, maps, Backend())(rows)
    return draw_tiles(values.reshape(*grids[0], -1).transpose(2, 0, 1)[:most], axes)


@described
def saliency(model: ImageClassifier, image: Picture | str, axes: Axes | None = None) -> Axes:
    """How much each pixel sways the odds of the predicted class, over the image in grey.

    Parameters
    ----------
    model : ImageClassifier
        A fitted one.
    """
    pixels = model.image_rows([image])[0].astype(np.float32)
    gradients = PixelGradients(model)
    place = int(gradients.probabilities(pixels).argmax())
    slopes = gradients.saliency(place, pixels.reshape(model.image_shape_))
    axes = given_or_new(axes)
    axes.imshow(pixels.reshape(model.image_shape_).mean(axis=2), cmap="gray")
    axes.imshow(slopes, cmap="inferno", alpha=0.7, vmin=0, vmax=np.quantile(slopes, 0.995))
    axes.set_title(str(model.classes_[place]), parse_math=False)
    axes.set_axis_off()
    return axes


def with_saliency(image: Array, slopes: Array) -> Array:
    """The image in dim grey under its saliency, as uint8 in colour."""
    # The gradient of a deep network is speckled from pixel to pixel.
    smooth = gaussian_filter(slopes, max(slopes.shape) / 64)
    heat = colormaps["inferno"]((smooth - smooth.min()) / (np.ptp(smooth) or 1))[..., :3]
    return (0.35 * image.mean(axis=2, keepdims=True) + 0.65 * 255 * heat).astype(np.uint8)


def curve(axes: Axes, x: ArrayLike, y: ArrayLike, title: str, across: str, up: str) -> Axes:
    """Of a score or a loss, against whole numbers."""
    axes.plot(x, y, ".-", color=BLUE)
    axes.locator_params("x", integer=True)
    axes.set(title=title, xlabel=across, ylabel=up)
    return axes


def _convolution(graph: Graph, number: int) -> Convolution:
    found = {op.right: op for op in reversed(graph.ops) if isinstance(op, Convolution)}
    ops = sorted(found.values(), key=graph.ops.index)
    if not -len(ops) <= number < len(ops):
        raise ValueError(
            f"The network has {len(ops)} convolutions, so none has the number {number}."
        )
    return ops[number]
