"""Any network as a chain of boxes, one for each layer."""

import math

from matplotlib.axes import Axes

from axonal.nn.graph import Graph
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.plots.style import BLUE, GREY
from axonal.theory.inspecting import layer_name
from axonal.theory.stacks import flattened


def layer_chain(network: Network, axes: Axes) -> Axes:
    """Each box has the shape of its output on the left, and its number of weights on the right."""
    graph = Graph(training=False)
    x = Tensor(graph, graph.read_feed(network.inputs))
    rows, counted = [("input", x, 0)], 0
    for layer in flattened(network.layers):
        x = layer.forward(x)
        total = sum(math.prod(parameter.buffer.shape) for parameter in graph.parameters.values())
        rows.append((layer_name(layer), x, total - counted))
        counted = total
    size = min(10, 130 / len(rows))
    axes.plot([0, 0], [0, len(rows) - 1], color=GREY, lw=1)
    for place, (name, output, weights) in enumerate(rows):
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": BLUE if weights else GREY}
        shape = " \N{MULTIPLICATION SIGN} ".join(map(str, (*output.grid, output.width)))
        axes.text(0, place, name, ha="center", va="center", size=size, bbox=box)
        axes.text(-0.45, place, shape, ha="right", va="center", size=size)
        if weights:
            axes.text(0.45, place, f"{weights:,} weights", va="center", size=size, color=BLUE)
    axes.set(xlim=(-1, 1), ylim=(len(rows) - 0.5, -0.5))
    axes.set_axis_off()
    return axes
