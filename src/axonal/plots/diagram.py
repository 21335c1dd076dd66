"""A network's units and weights as circles and lines."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.base import BaseEstimator

from axonal.engine.buffers import Array
from axonal.models.base.fitted_network import HasNetwork
from axonal.nn.layers import Dense
from axonal.nn.splines import KolmogorovArnold
from axonal.plots.chain import layer_chain
from axonal.plots.style import BLUE, GREY, INK, ORANGE, described, given_or_new
from axonal.plots.superposition import spline_diagram
from axonal.theory.single_layer import LinearModel, output_name
from axonal.theory.stacks import flattened, stages

# Beyond these, the numbers on the lines and in the circles would overlap.
_MOST_LINES, _MOST_LAYERS, _MOST_UNITS = 6, 2, 4


@described
def network_diagram(model: BaseEstimator, axes: Axes | None = None, *, most: int = 10) -> Axes:
    """Orange lines are positive weights and blue ones negative; thicker is larger within a layer.

    A small network also shows its weights on the lines and its biases in the circles. Of a wide
    layer, the first `most` units are drawn. An image network is drawn as stacks of feature maps,
    a Kolmogorov-Arnold network as its functions ψ and φ, and any other as a box for each layer.

    Parameters
    ----------
    model : estimator
        A fitted network, or a single layer.
    most : int
        How many units of a layer to draw at most.
    """
    try:
        layers = stages(model)
    except TypeError:
        if not isinstance(model, HasNetwork):
            raise
        network = model.prediction_network().network
        first, *rest = flattened(network.layers)
        if isinstance(first, KolmogorovArnold) and [type(each) for each in rest] in ([], [Dense]):
            return spline_diagram(network, first, given_or_new(axes), most)
        return layer_chain(network, given_or_new(axes))
    sizes = [len(layers[0].weights), *(len(layer.bias) for layer in layers)]
    shown = [min(size, most) for size in sizes]
    places = [(count - 1) / 2 - np.arange(count) for count in shown]
    small = max(shown) <= _MOST_UNITS and len(layers) <= 2 * _MOST_LAYERS
    numbered = len(layers) <= _MOST_LAYERS and all(w.size <= _MOST_LINES for w, _, _ in layers)
    area = 800 if small else min(400, (130 / max(shown)) ** 2)
    bottom = -(max(shown) - 1) / 2 - (1.6 if max(sizes) > most else 0.5 + 0.03 * max(shown))
    names = ["input", *(layer.activation for layer in layers)]
    if names[-1] == "identity":
        names[-1] = _output_name(model, names[1:-1])
    axes = given_or_new(axes)
    for depth, (size, heights, name) in enumerate(zip(sizes, places, names, strict=True)):
        axes.scatter(np.full(len(heights), depth), heights, area, "white", edgecolors=INK, zorder=3)
        units = f"{size} units" if size > 1 else "1 unit"
        axes.text(depth, bottom, f"{name}\n{units}", ha="center", va="top")
        if size > most:
            axes.text(depth, heights[-1] - 1, "⋮", ha="center", va="center", size=14, color=GREY)
        if depth:
            weights = layers[depth - 1].weights[: shown[depth - 1], : shown[depth]]
            _connect(axes, depth, places[depth - 1], heights, weights, small and numbered)
        if small:
            biases = [f"{round(bias, 2) + 0.0:+.2g}" for bias in layers[depth - 1].bias]
            inputs = [f"$x_{index + 1}$" for index in range(size)]
            for height, label in zip(heights, biases if depth else inputs, strict=False):
                axes.text(depth, height, label, ha="center", va="center", size=8.5, zorder=4)
    bottom -= 0.15 * max(shown)
    if small:
        note = (
            "Lines show weights, and circles show biases." if numbered else "Circles show biases."
        )
        bottom -= 0.1 * max(shown)
        axes.text(len(layers) / 2, bottom, note, ha="center", va="top", size=8.5, style="italic")
    axes.set(xlim=(-0.3, len(layers) + 0.3), ylim=(bottom - 0.1 * small, max(shown) / 2))
    axes.set_axis_off()
    return axes


def _output_name(model: BaseEstimator, hidden: list[str]) -> str:
    if isinstance(model, LinearModel):
        return output_name(model)
    link = getattr(model, "out_activation_", "output")
    # A classifier of threshold units decides by the sign of its last sum, as they do.
    return "step" if link == "logistic" and hidden and {*hidden} <= {"step", "sign"} else link


def _connect(
    axes: Axes, depth: int, left: Array, right: Array, weights: Array, numbered: bool
) -> None:
    sources, targets = np.nonzero(weights)
    values = weights[sources, targets]
    if not len(values):
        return
    strengths = abs(values) / abs(values).max()
    ends = list(zip(left[sources], right[targets], strict=True))
    lines = LineCollection(
        [[(depth - 1, start), (depth, end)] for start, end in ends],
        colors=[ORANGE if value > 0 else BLUE for value in values],
        linewidths=0.4 + (2.2 if numbered else 1.4) * strengths,
    )
    lines.set_alpha(0.25 + 0.7 * strengths)
    axes.add_collection(lines)
    if numbered:
        # Off the middle, where lines cross, and towards the side on which they fan out.
        along = 0.5 if 1 in weights.shape else 0.64 if len(right) > len(left) else 0.33
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        for (start, end), value in zip(ends, values, strict=True):
            place = depth - 1 + along, start + along * (end - start)
            axes.text(*place, f"{value:.2g}", ha="center", va="center", size=8.5, bbox=backing)
