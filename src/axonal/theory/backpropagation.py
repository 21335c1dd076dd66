"""One step of backpropagation, with every number on show."""

from collections.abc import Callable, Sequence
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
from axonal.nn.losses import Loss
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
from axonal.theory.single_layer import LinearModel, trace_layer
from axonal.theory.stacks import flattened
from axonal.theory.steps import LayerTrace, Trace
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer

_LOSSES = {
    "squared_error": "½ Σ (ŷ - y)² over the outputs. Without the ½, double E, δ and the gradient",
    "absolute_error": "Σ |ŷ - y| over the outputs",
    "logistic": "-Σ (y ln ŷ + (1 - y) ln(1 - ŷ)), where y is 1 for the second class or a label",
    "softmax": "-ln ŷ of the true class",
}


def trace(
    model: Backpropagation | LinearModel,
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
        An MLP or Network estimator, a `Perceptron`, an `Adaline` or a `LogisticNetwork`. An
        unfitted one has the weights that `fit` would start from. A rule that learns a row at a time
        takes a step for each row, in the order given.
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
    if isinstance(model, LinearModel):
        return trace_layer(model, x, y, weights, classes)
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
    head = twin.prediction_network().head if isinstance(vars(twin).get("classes_"), list) else None
    blocks, values, loss = _passes(network, objective, examples, optimizer, head)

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
            dict(zip(block.parameters, gradients, strict=True)),
            # The loss starts from s, so a link such as the softmax is not on its path.
            None if block is blocks[-1] and objective.loss.link != "identity" else of_output,
        )
        for block, (s, output, delta, of_output, *gradients) in zip(blocks, values, strict=True)
    ]
    return Trace(examples.inputs.copy(), loss, layers, conventions)


@dataclass
class _Block:
    """A layer with weights, which gives s, and the weightless layers that turn s into ŷ."""

    s: Buffer
    output: Buffer
    parameters: dict[str, Buffer]
    names: list[str] = field(default_factory=list)


def _passes(
    network: Network,
    objective: Objective,
    examples: Examples,
    optimizer: Optimizer,
    head: Callable[[Tensor], Tensor] | None,
) -> tuple[list[_Block], list[list[Array]], float]:
    """Runs the forward and the backward pass.

    Returns the blocks, their values, and the mean loss. A block's values are s, ŷ, and the
    gradients of s, of ŷ and of each parameter.
    """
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
    if head is not None:  # Each of several targets has a softmax of its own.
        blocks[-1].output = head(x).buffer
    groups = [
        [k.s, k.output]
        + [gradient_of(b) or zeros_like(b) for b in (k.s, k.output, *k.parameters.values())]
        for k in blocks
    ]
    wanted = [buffer for group in groups for buffer in group]
    key = (optimizer.noise_seed + optimizer.steps + 1) % NOISE_RANGE
    *values, row_losses = evaluate(graph, network, examples.feeds, [*wanted, losses], key)
    shares = np.ones((len(row_losses), 1)) if examples.weights is None else examples.weights
    loss = float(np.average(row_losses.reshape(*shares.shape, -1).sum(axis=2), weights=shares))
    unread = iter(values)
    return blocks, [[next(unread) for _ in group] for group in groups], loss


def _conventions(
    model: Backpropagation, optimizer: Optimizer, examples: Examples
) -> dict[str, str]:
    rule, rate = optimizer.rule, f"{optimizer.rate:g}"
    kind = model.out_activation_ if is_classifier(model) else model.loss
    kind = model.loss.name if isinstance(model.loss, Loss) else kind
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
        "sign": "δ = +∂E/∂s for each example" + (", times its class weight" if weighted else ""),
        "average": f"G = (xᵀ δ{penalty}) / {count:g}, and Σ δ / {count:g} for b; E is the mean too",
        "update": f"{update}; then W ← W + ΔW",
    }
