"""The parts of backpropagation: activations with their slopes, and the computational graph."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from axonal.engine.buffers import Array
from axonal.formulas.activations import ACTIVATIONS, ActivationFunction, as_function
from axonal.plots.style import BLUE, GREY, INK, ORANGE, described, given_or_new
from axonal.theory.steps import SYMBOLS, LayerTrace, Trace, cells

_MOST_SHOWN = 3


@described
def activations(
    functions: str | ActivationFunction | Sequence[str | ActivationFunction] = (
        "logistic",
        "tanh",
        "relu",
    ),
    axes: Axes | None = None,
    *,
    span: tuple[float, float] = (-3, 3),
) -> Axes:
    """Activation functions as solid lines, and their slopes as dashed ones.

    Parameters
    ----------
    functions : str or ActivationFunction, or a list of them
        Any that `axonal.nn.Activation` takes, except the softmax.
    span : tuple of float
        The lowest and the highest summed input.
    """
    listed = [functions] if isinstance(functions, str | ActivationFunction) else functions
    if unknown := [each for each in listed if isinstance(each, str) and each not in ACTIVATIONS]:
        raise ValueError(
            f"Unknown activation {unknown[0]!r}. Choose from: {', '.join(ACTIVATIONS)}."
        )
    axes, sums = given_or_new(axes), np.linspace(*span, 601)
    for each, colour in zip(listed, cycle([BLUE, ORANGE, *(f"C{n}" for n in range(2, 10))])):
        activation = as_function(each)
        outputs = activation.function(sums)
        slopes = activation.derivative(sums, outputs) + np.zeros_like(sums)
        axes.plot(sums, outputs, color=colour, label=activation.name)
        axes.plot(sums, slopes, "--", color=colour, lw=1.2, label="its slope")
    axes.grid(color=GREY, alpha=0.25)
    axes.legend(fontsize="small", loc="upper left")
    axes.set(xlim=span, xlabel="summed input $s$")
    return axes


class _Node(NamedTuple):
    """An operation, the parameters that it reads, and its result. Each value has its gradient."""

    label: str
    parameters: dict[str, tuple[Array, Array]]
    result: str
    value: Array
    gradient: Array | None


@described
def computational_graph(step: Trace, axes: Axes | None = None) -> Axes:
    """One example's way through a network: values in blue above, gradients in orange below.

    Parameters
    ----------
    step : Trace
        What `axonal.trace` gives for one example.
    """
    if not isinstance(step, Trace) or len(step.x) != 1:
        raise ValueError("This figure needs the result of axonal.trace for one example.")
    nodes = [_Node("x", {}, "x", step.x, None)]
    for number, layer in enumerate(step.layers, 1):
        nodes += _nodes(layer, number)
    link = step.layers[-1].name.partition(" → ")[2] if nodes[-1].result[0] == "s" else ""
    # The perceptron's loss reads s itself, and not its sign.
    label = "loss" if _short(link) in ("", "sign") else f"{_short(link)},\nloss"
    nodes.append(_Node(label, {}, "E", np.array([[step.loss]]), np.ones((1, 1))))
    if axes is None:
        axes = given_or_new(None)
        axes.figure.figure.set_size_inches(1.4 * len(nodes), 4.2)

    def write(x: float, y: float, name: str, matrix: Array, boxed: bool = False) -> None:
        rows = cells(matrix.T if len(matrix) == 1 else matrix, _MOST_SHOWN, digits=3)
        colour = BLUE if y > 0 else ORANGE
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour} if boxed else None
        text = "\n".join([name, *("  ".join(row) for row in rows)])
        side = "bottom" if y > 0 else "top"
        axes.text(x, y, text, ha="center", va=side, size=8, color=colour, bbox=box)

    def arrow(start: tuple[float, float], end: tuple[float, float], colour: str) -> None:
        style = {"arrowstyle": "->", "color": colour, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", end, start, arrowprops=style)

    frame = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": INK}
    for place, node in enumerate(nodes):
        axes.text(place, 0, node.label, ha="center", va="center", size=9, bbox=frame)
        arrow((place + 0.25, 0.04), (place + 0.75, 0.04), BLUE)
        write(place + 0.5, 0.1, node.result, node.value)
        if node.gradient is not None:
            arrow((place + 0.75, -0.04), (place + 0.25, -0.04), ORANGE)
            write(place + 0.5, -0.1, f"∂E/∂{node.result}", node.gradient)
        for name, (value, gradient) in list(node.parameters.items())[:1]:
            arrow((place, 0.72), (place, 0.14), BLUE)
            write(place, 0.75, name, value, boxed=True)
            arrow((place, -0.14), (place, -0.72), ORANGE)
            write(place, -0.75, f"∂E/∂{name}", gradient, boxed=True)
    axes.set(xlim=(-0.3, len(nodes) - 0.2), ylim=(-1.35, 1.35))
    axes.set_axis_off()
    return axes


def _nodes(layer: LayerTrace, number: int) -> list[_Node]:
    """A dense layer is a product and a sum. Any other is one node, with its first parameter."""

    def parameters(*names: str) -> dict[str, tuple[Array, Array]]:
        return {
            f"{SYMBOLS.get(n, n)}{number}": (layer.weights[n], layer.gradients[n]) for n in names
        }

    first, _, rest = layer.name.partition(" → ")
    summed, times = (f"s{number}", layer.s, layer.delta), "\N{MULTIPLICATION SIGN}"
    if first != "Dense":
        nodes = [_Node(first, parameters(*layer.weights), *summed)]
    elif "bias" in layer.weights:
        product = f"u{number}", layer.s - layer.weights["bias"], layer.delta
        nodes = [
            _Node(times, parameters("weights"), *product),
            _Node("+", parameters("bias"), *summed),
        ]
    else:
        nodes = [_Node(times, parameters("weights"), *summed)]
    if rest and layer.weights and layer.output_gradient is not None:
        nodes.append(_Node(_short(rest), {}, f"ŷ{number}", layer.output, layer.output_gradient))
    return nodes


def _short(names: str) -> str:
    return names.replace("Activation(", "").replace(")", "").replace(" → ", ",\n")
