"""One step of backpropagation, with every number on show."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from axonal.engine.buffers import Array, Buffer
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.updates import SGD
from axonal.models.base.backpropagation.estimator import Backpropagation
from axonal.nn.graph import Graph
from axonal.nn.layers import Activation, Dropout, Layer
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.theory.inspecting import (
    ARRAYS,
    dense,
    evaluate,
    layer_name,
    read_grid,
    working_copy,
    zeros_like,
)
from axonal.theory.stacks import flattened
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer

_LOSSES = {
    "squared_error": "½ Σ (ŷ - y)² over the outputs. Without the ½, double E, δ and the gradient",
    "absolute_error": "Σ |ŷ - y| over the outputs",
    "logistic": "-Σ (y ln ŷ + (1 - y) ln(1 - ŷ)), where y is 1 for the second class or a label",
    "softmax": "-ln ŷ of the true class",
}
_SYMBOLS = {"weights": "W", "bias": "b"}


@dataclass(frozen=True, eq=False)
class LayerTrace:
    """`s`, `output` (ŷ) and `delta` have a row for each example. The dicts go by parameter name."""

    name: str
    s: Array
    output: Array
    delta: Array
    weights: dict[str, Array]
    changes: dict[str, Array]


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    x: Array
    loss: float
    layers: list[LayerTrace]
    conventions: dict[str, str]

    def _sections(self) -> list[tuple[str, dict[str, Array]]]:
        sections = [("Input", {"x": self.x})]
        for number, layer in enumerate(self.layers, 1):
            weights, changes = (
                {prefix + _SYMBOLS.get(name, name): matrix for name, matrix in matrices.items()}
                for prefix, matrices in (("", layer.weights), ("Δ", layer.changes))
            )
            passes = {"s": layer.s, "ŷ": layer.output, "δ": layer.delta}
            sections.append((f"Layer {number}: {layer.name}", weights | passes | changes))
        return [*sections, ("Loss", {"E": np.array([[self.loss]])})]

    def __repr__(self) -> str:
        lines = [f"{name:<9}{text}" for name, text in self.conventions.items()]
        for title, matrices in self._sections():
            lines += "", title
            width = max(2, *map(len, matrices))
            for name, matrix in matrices.items():
                for index, row in enumerate(_cells(matrix)):
                    numbers = "".join(f"{cell:>13}" for cell in row)
                    lines.append(f"  {'' if index else name:<{width}}{numbers}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def row(heading: str, cells: Sequence[str], span: int = 1) -> str:
            left = 'style="text-align:left"'
            start = f"<td colspan={span} {left}>" if span > 1 else "<td>"
            data = "".join(f"{start}{html.escape(cell)}</td>" for cell in cells)
            return f"<tr><th {left}>{html.escape(heading)}</th>{data}</tr>"

        notes = "".join(row(name, [text], 2) for name, text in self.conventions.items())
        rows = []
        for title, matrices in self._sections():
            rows.append(
                f'<tr><th colspan=99 style="text-align:left">{html.escape(title)}</th></tr>'
            )
            for name, matrix in matrices.items():
                rows += [row("" if i else name, cells) for i, cells in enumerate(_cells(matrix))]
        return f"<table>{notes}</table><table>{''.join(rows)}</table>"


def _cells(matrix: Array, most: int = 7) -> list[list[str]]:
    """The top left corner of a large matrix stands for it."""
    more = ["…"] * (matrix.shape[1] > most)
    rows = [[f"{value + 0.0:.6g}" for value in row[:most]] + more for row in matrix[:most]]
    return rows + [["⋮"]] * (len(matrix) > most)


def trace(
    model: Backpropagation,
    x: ArrayLike,
    y: ArrayLike,
    weights: Sequence[ArrayLike] | None = None,
    *,
    classes: ArrayLike | None = None,
) -> Trace:
    """The next step that `model` would take on one example or one batch. It changes nothing.

    Parameters
    ----------
    model : estimator
        An MLP or Network estimator. An unfitted one has the weights that `fit` would start from.
    x, y : array-like
        One example and its target, or a batch of them.
    weights : sequence of array-like, optional
        In place of the model's own: each layer's matrix (inputs by units), then its bias.
    classes : array-like, optional
        An unfitted classifier needs them, unless `y` shows them all or they are 0 and 1.

    Returns
    -------
    Trace
        It prints every number of the step, and has them in `x`, `loss` and `layers`.
    """
    if np.ndim(x) < 2:
        x, y = np.reshape(x, (1, -1)), np.reshape(y, (1, -1) if np.size(y) > 1 else 1)
    if classes is None and np.ndim(y) == 1 and set(np.asarray(y).tolist()) <= {0, 1}:
        classes = [0, 1]
    twin, network, examples, objective, optimizer = working_copy(model, x, y, classes)
    examples = dense(examples)
    if is_classifier(twin) and len(twin.classes_) < 2:
        raise ValueError("y shows only one class: list them all in `classes`.")
    if twin.solver == "lbfgs":
        raise ValueError("The solver 'lbfgs' takes no single steps: trace it with solver='sgd'.")
    if not network.parameters:
        raise ValueError("The network has no weights, so there is no step to trace.")
    if weights is not None:
        network.assign(weights)
    conventions = _conventions(twin, optimizer, examples)
    blocks, values, loss = _passes(network, objective, examples, optimizer)

    before = {buffer: matrix.copy() for buffer, matrix in network.arrays().items()}
    optimizer.bind(network)
    batching = Batching.of(examples, len(examples.targets))
    trainer = Trainer(network, objective, optimizer, batching, ARRAYS, twin.alpha)
    trainer.epoch(examples, rate=optimizer.rate)
    after = network.arrays()
    layers = [
        LayerTrace(
            " → ".join(block.names),
            s,
            output,
            delta,
            {name: before[buffer] for name, buffer in block.parameters.items()},
            {name: after[buffer] - before[buffer] for name, buffer in block.parameters.items()},
        )
        for block, (s, output, delta) in zip(blocks, values, strict=True)
    ]
    return Trace(examples.inputs.copy(), loss, layers, conventions)


@dataclass
class _Block:
    """A layer with weights, which gives s, and the layers without any that turn s into ŷ."""

    s: Buffer
    output: Buffer
    parameters: dict[str, Buffer]
    names: list[str] = field(default_factory=list)


def _passes(
    network: Network, objective: Objective, examples: Examples, optimizer: Optimizer
) -> tuple[list[_Block], list[list[Array]], float]:
    """The blocks; s, ŷ and δ for each; and the mean loss."""
    graph = Graph(training=True)
    graph.parameters.update(zip(network.weights_by_key(), network.parameters, strict=True))
    x = Tensor(graph, graph.read_feed(network.inputs))
    blocks: list[_Block] = []

    def add(layer: Layer, x: Tensor) -> Tensor:
        first = len(graph.ops)
        x = layer.forward(x)
        read = {buffer for op in graph.ops[first:] for buffer in op.reads}
        own = [parameter for parameter in network.parameters if parameter.buffer in read]
        if own or not blocks:
            names = [parameter.name.partition(".")[2] for parameter in own]
            if len(set(names)) < len(names):
                names = [f"{name}{index}" for index, name in enumerate(names, 1)]
            buffers = {name: p.buffer for name, p in zip(names, own, strict=True)}
            blocks.append(_Block(x.buffer, x.buffer, buffers))
        if not blocks[-1].parameters:
            # These layers only prepare the input, and some, such as augmentation, have no gradient.
            graph.tape.clear()
            graph.watch(x.buffer)
            blocks[-1].s = x.buffer
        blocks[-1].output = x.buffer
        blocks[-1].names.append(layer_name(layer))
        return x

    for layer in flattened(network.layers):
        if not (isinstance(layer, Dropout) and layer.rate == 0):
            x = add(layer, x)
    target = read_grid(graph, objective.target_width(x.width), x.grid)
    row_weights = None if examples.weights is None else read_grid(graph, 1, x.grid)
    gradient_of = graph.backward(x.buffer, objective.attach(x, target, row_weights))
    losses = objective.losses(x, target)
    if objective.loss.link != "identity":
        add(Activation(objective.loss.link), x)
    wanted = [b for k in blocks for b in (k.s, k.output, gradient_of(k.s) or zeros_like(k.s))]
    key = (optimizer.noise_seed + optimizer.steps + 1) % NOISE_RANGE
    *values, row_losses = evaluate(graph, network, examples.feeds, [*wanted, losses], key)
    shares = np.ones((len(row_losses), 1)) if examples.weights is None else examples.weights
    loss = float(np.average(row_losses.reshape(*shares.shape, -1).sum(axis=2), weights=shares))
    return blocks, [values[start : start + 3] for start in range(0, len(values), 3)], loss


def _conventions(
    model: Backpropagation, optimizer: Optimizer, examples: Examples
) -> dict[str, str]:
    rule, rate = optimizer.rule, f"{optimizer.rate:g}"
    kind = model.out_activation_ if is_classifier(model) else model.loss
    weighted = examples.weights is not None
    count = len(examples.targets) if examples.weights is None else examples.weights.sum()
    penalty = f" + {model.alpha:g} W" if model.alpha else ""
    if not isinstance(rule, SGD):
        update = f"step {optimizer.steps + 1} of {rule} on G, at the rate {rate}"
        update += f", with weight decay {optimizer.decay:g}" if optimizer.decay else ""
    elif not rule.momentum:
        update = f"ΔW = -{rate} G"
    else:
        change = f"{rule.momentum:g} v - {rate} G" if rule.nesterov else "v"
        update = f"v ← {rule.momentum:g} v - {rate} G, from v = 0 before step 1; ΔW = {change}"
    return {
        "forward": "s = x W + b and ŷ = f(s), where W[i, j] joins input i to unit j",
        "loss": "E = " + _LOSSES.get(kind, f"the {kind} loss, added up over the outputs"),
        "sign": "δ = +∂E/∂s for each example" + ", times its class weight" * weighted,
        "average": f"G = (xᵀ δ{penalty}) / {count:g}, and Σ δ / {count:g} for b; E is the mean too",
        "update": f"{update}; then W ← W + ΔW",
    }
