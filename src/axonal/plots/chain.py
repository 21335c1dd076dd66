"""Any network as a chain of its layers: as boxes or, for images, as stacks of feature maps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from axonal.engine.buffers import Shape
from axonal.nn.augmentation import Views
from axonal.nn.convolution import Unflatten
from axonal.nn.graph import Graph
from axonal.nn.grid_ops import flatten
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.nn.recurrent import PaddedSteps
from axonal.plots.style import BLUE, GREY
from axonal.theory.inspecting import layer_name
from axonal.theory.stacks import flattened

_TIMES = " \N{MULTIPLICATION SIGN} "
# Beyond this many stages, the labels of an image network are turned on their side.
_MOST_UPRIGHT = 9


class _Link(NamedTuple):
    """A layer, the shape of its output, and its number of weights."""

    name: str
    shape: tuple[int | str, ...]
    weights: int


def layer_chain(network: Network, axes: Axes) -> Axes:
    links = _links(network)
    has_images = any(len(link.shape) == 3 and link.shape[1] != 1 for link in links)
    (_feature_maps if has_images else _boxes)(links, axes)
    axes.set_axis_off()
    return axes


def _links(network: Network) -> list[_Link]:
    """The wrappers that the image and sequence estimators add are opened."""
    layers, inputs, graph = flattened(network.layers), network.inputs, Graph(training=False)
    steps = layers[0] if isinstance(layers[0], PaddedSteps) else None
    if steps:
        inputs, layers = steps.features, [Unflatten(1, 1), *flattened(steps.layers), *layers[1:]]
    layers = flattened([each.layers if isinstance(each, Views) else each for each in layers])
    x = Tensor(graph, graph.read_feed(inputs))
    links, counted = [_Link("input", (inputs,), 0)], 0
    for layer in layers:
        if steps and steps.only_last and x.grid and layer is layers[-1]:
            x = flatten(x)
            links.append(_Link("last step", (x.width,), 0))
        x = layer.forward(x)
        total = sum(math.prod(parameter.buffer.shape) for parameter in graph.parameters.values())
        shape = ("steps", x.width) if steps and x.grid else (*x.grid, x.width)
        links.append(_Link(layer_name(layer), shape, total - counted))
        counted = total
    return [links[1]._replace(name="input"), *links[2:]] if type(layers[0]) is Unflatten else links


def _boxes(links: Sequence[_Link], axes: Axes) -> None:
    """Each box has the shape of its output on the left, and its number of weights on the right."""
    size = min(10, 130 / len(links))
    axes.plot([0, 0], [0, len(links) - 1], color=GREY, lw=1)
    for place, (name, shape, weights) in enumerate(links):
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": BLUE if weights else GREY}
        axes.text(0, place, name, ha="center", va="center", size=size, bbox=box)
        axes.text(-0.45, place, _TIMES.join(map(str, shape)), ha="right", va="center", size=size)
        if weights:
            axes.text(0.45, place, f"{weights:,} weights", va="center", size=size, color=BLUE)
    axes.set(xlim=(-1, 1), ylim=(len(links) - 0.5, -0.5))


def _feature_maps(links: Sequence[_Link], axes: Axes) -> None:
    """A stack for each layer that has weights or changes the shape. Plain rows are a bar."""
    stages = [[links[0]]]
    for link in links[1:]:
        if link.shape != stages[-1][0].shape or (link.weights and "Norm" not in link.name):
            stages.append([])
        stages[-1].append(link)
    largest = max(int(side) for link in links for side in link.shape[:-1])
    upright = len(stages) <= _MOST_UPRIGHT
    for place, stage in enumerate(stages):
        shape = tuple(map(int, stage[0].shape))
        weights = sum(link.weights for link in stage)
        _stack(axes, place, shape, largest, BLUE if weights else GREY)
        names = [link.name.removeprefix("Activation(").removesuffix(")") for link in stage]
        size = _TIMES.join(map(str, shape))
        if upright:
            axes.text(place, 0.58, size, ha="center", va="bottom", size=7.5)
            count = [f"{weights:,}", "weights"] if weights else []
            axes.text(place, -0.58, "\n".join(names + count), ha="center", va="top", size=7.5)
        else:
            text = f"{', '.join(names)}: {size}"
            axes.text(place, -0.7, text, ha="center", va="top", size=7.5, rotation=90)
    axes.plot([0, len(stages) - 1], [0, 0], color=GREY, lw=0.8, zorder=0)
    bottom = -1.6 if upright else -0.35 * len(stages)
    axes.set(xlim=(-0.6, len(stages) - 0.4), ylim=(bottom, 0.9), aspect="equal")


def _stack(axes: Axes, place: int, shape: Shape, largest: int, colour: str) -> None:
    """Draws a stack of sheets. Their count and size grow slowly with the channels and pixels."""
    if len(shape) == 1:
        height, width, sheets = min(1, 0.1 + 0.09 * math.log2(shape[0])), 0.1, 1
    else:
        height, width = (0.62 * math.sqrt(side / largest) for side in shape[:2])
        sheets = min(shape[2], 1 + round(math.log2(shape[2])), 9)
    for sheet in range(sheets):
        shift = 0.035 * ((sheets - 1) / 2 - sheet)
        corner = place - width / 2 + shift, shift - height / 2
        axes.add_patch(Rectangle(corner, width, height, fc="white", ec=colour, lw=0.9))
