"""Compares backpropagation with finite differences, for the network and each layer alone."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import Array
from axonal.formulas.tracing import Values
from axonal.formulas.updates import KeepGradient
from axonal.models.base.backpropagation.estimator import Backpropagation
from axonal.nn.graph import Graph
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.theory.boxes import check_positive
from axonal.theory.inspecting import (
    ARRAYS,
    dense,
    evaluate,
    layer_name,
    read_grid,
    working_copy,
    zeros_like,
)
from axonal.training.rows import Examples, MatrixLike
from axonal.training.trainer import Batching, Optimizer, Trainer

# A wrong slope fails at every step size, whereas a kink or an unsuitable size spoils only some.
_STEPS = (1e-6, 1e-7, 1e-5, 1e-8)
_JITTER = 1e-3
_BEND = 0.1
_ROUNDING = 8 * np.finfo(float).eps
_WHOLE = "the whole network with its loss"
_INSIDE = " > "


@dataclass(frozen=True, repr=False)
class GradientReport:
    """`errors[layer][what]` is the relative error of the gradient in its input or a parameter."""

    errors: dict[str, dict[str, float]]
    tolerance: float

    @property
    def faulty(self) -> list[str]:
        """The layers that are wrong, without those that only contain one."""
        wrong = [k for k, e in self.errors.items() if max(e.values(), default=0) > self.tolerance]
        innermost = [k for k in wrong if not any(w.startswith(k + _INSIDE) for w in wrong)]
        return [name for name in innermost if name != _WHOLE] or innermost

    def __bool__(self) -> bool:
        return not self.faulty

    def __repr__(self) -> str:
        lines = [
            f"Wrong gradient in {', and in '.join(self.faulty)}." if self.faulty else "Passed."
        ]
        for name, errors in self.errors.items():
            if errors:
                worst = max(errors, key=errors.__getitem__)
                verdict = "WRONG" if errors[worst] > self.tolerance else "ok"
                lines.append(f"  {verdict:<6}{errors[worst]:<9.1e}{name}: {worst}")
        return "\n".join(lines)


class GradientError(AssertionError):
    """Backpropagation and finite differences disagree. The message names the layer."""


def check_gradients(
    model: Backpropagation,
    X: MatrixLike,
    y: ArrayLike,
    *,
    tolerance: float = 1e-5,
    rows: int = 32,
    raise_error: bool = True,
    random_state: int = 0,
) -> GradientReport:
    """Checks a copy of the model, fitted or not, on up to `rows` of the examples.

    It computes in float64 with the dropout masks held still, and nudges weights and inputs off
    any kink.

    Parameters
    ----------
    model : estimator
        An MLP or Network estimator.
    X, y : array-like
        The examples, as for `fit`.
    tolerance : float
        The largest relative error that passes.
    rows : int
        The most examples to use.
    raise_error : bool
        Whether a wrong gradient raises `GradientError`, or only shows in the report.
    random_state : int
        The seed of the rows and the nudges.

    Returns
    -------
    GradientReport
        It is true if all gradients pass, and prints each layer's worst error.
    """
    check_positive(tolerance=tolerance, rows=rows)
    twin, network, examples, objective, _ = working_copy(model, X, y)
    random = np.random.default_rng(random_state)
    examples = dense(examples.take(random.permutation(len(examples.targets))[:rows]))
    compare = partial(_compare, tolerance=tolerance, random=random)
    network, calls, inputs = _recorded(network, examples.inputs)
    errors = {
        name: _check_layer(*call, network, x, compare, random)
        for (name, call), x in zip(calls.items(), inputs, strict=True)
    }
    errors[_WHOLE] = _check_whole(network, objective, examples, twin.alpha, compare)
    report = GradientReport(errors, tolerance)
    if raise_error and not report:
        raise GradientError(report)
    return report


def _recorded(
    network: Network, inputs: Array
) -> tuple[Network, dict[str, tuple[Layer, Tensor]], list[Array]]:
    """A copy of the network, each call of a layer's `forward` at any depth, and its input."""
    copies: dict[int, Any] = {}
    network = Network(
        copy.deepcopy(network.layers, copies), network.inputs, network.dtype, network.weights
    )
    calls: dict[str, tuple[Layer, Tensor]] = {}
    parents, counts = [""], Counter[str]()

    def record(layer: Layer, x: Tensor, *others: Any, **named: Any) -> Tensor:
        name = f"{parents[-1]}[{counts[parents[-1]]}] {layer_name(layer)}"
        counts[parents[-1]] += 1
        if x.buffer.batched and not (others or named):
            calls[name] = layer, x
        parents.append(name + _INSIDE)
        output = type(layer).forward(layer, x, *others, **named)
        parents.pop()
        return output

    layers = [layer for layer in copies.values() if isinstance(layer, Layer)]
    for layer in layers:
        vars(layer)["forward"] = partial(record, layer)
    graph = Graph(training=True)
    network.forward(graph, graph.read_feed(network.inputs))
    for layer in layers:
        del vars(layer)["forward"]
    values = evaluate(graph, network, [inputs], [x.buffer for _, x in calls.values()])
    return network, calls, values


def _check_layer(
    layer: Layer,
    given: Tensor,
    network: Network,
    inputs: Array,
    compare: Callable[..., dict[str, float]],
    random: np.random.Generator,
) -> dict[str, float]:
    """The layer alone, under a loss that is a random weighting of its outputs."""
    graph = Graph(training=True)
    graph.parameters.update(given.graph.parameters)
    x = read_grid(graph, given.width, given.grid)
    graph.watch(x)
    output = layer.forward(replace(given, graph=graph, buffer=x)).buffer
    if not output.batched:
        return {}
    read = {buffer for op in graph.ops for buffer in op.reads}
    own = [p for p in network.parameters if p.learned and p.buffer in read]
    weighting = random.standard_normal((len(inputs), output.sites * output.shape[1]))
    upstream = read_grid(graph, output.shape[1], output.grid)
    try:
        gradient_of = graph.backward(output, upstream)
    except ValueError:
        # Augmentation refuses to go back. Where training needs it to, the whole network fails.
        return {}
    sources = [x, *(parameter.buffer for parameter in own)]
    wanted = [output, *(gradient_of(source) or zeros_like(source) for source in sources)]

    def run(counted: Values = 1.0) -> tuple[Array, Sequence[Array]]:
        values, *gradients = evaluate(graph, network, [inputs, weighting * counted], wanted)
        return values * weighting, gradients

    matrices = [inputs, *map(network.arrays().__getitem__, sources[1:])]
    return compare(run, ["input", *(parameter.name for parameter in own)], matrices)


def _check_whole(
    network: Network,
    objective: Objective,
    examples: Examples,
    l2: float,
    compare: Callable[..., dict[str, float]],
) -> dict[str, float]:
    learned = [parameter.learned for parameter in network.parameters]

    def run() -> tuple[Array, Sequence[Array]]:
        # A new optimizer draws the same dropout masks, and a new network has moved no statistics.
        fresh = Network(network.layers, network.inputs, network.dtype, network.weights)
        keeper = Optimizer(KeepGradient(), rate=0.0)
        keeper.bind(fresh)
        batching = Batching.of(examples, len(examples.targets))
        loss = Trainer(fresh, objective, keeper, batching, ARRAYS, l2).epoch(examples)
        return np.array(loss), [*compress(keeper.state, learned)]

    names = [parameter.name for parameter in compress(network.parameters, learned)]
    return compare(run, names, [*compress(network.weights, learned)])


def _compare(
    run: Callable[..., tuple[Array, Sequence[Array]]],
    names: Sequence[str],
    matrices: Sequence[Array],
    tolerance: float,
    random: np.random.Generator,
) -> dict[str, float]:
    """For each matrix, along a random direction. `run` gives the loss's terms and gradients."""
    errors = np.full(len(matrices), np.inf)
    originals = [matrix.copy() for matrix in matrices]
    for step in _STEPS:
        for matrix, original in zip(matrices, originals, strict=True):
            # In proportion, which keeps positive numbers positive. Only zeros move by a fixed size.
            size = np.where(original == 0, 1, abs(original))
            matrix[...] = original + _JITTER * size * random.uniform(0.5, 1, matrix.shape)
        terms, gradients = run()
        for index in np.flatnonzero(errors > tolerance).tolist():
            matrix, start = matrices[index], matrices[index].copy()
            scale = np.maximum(1, abs(start))
            direction = scale * random.standard_normal(start.shape)
            ends = []
            for sign in (1, -1):
                matrix[...] = start + sign * step * direction
                ends.append(run()[0])
            matrix[...] = start
            slopes, gradient = (ends[0] - ends[1]) / (2 * step), gradients[index]
            size = np.maximum(np.linalg.norm(gradient * scale), abs(slopes.sum()))
            size += (_ROUNDING * np.linalg.norm(terms) / step + np.finfo(float).tiny) / tolerance
            # Among a million outputs some always cross a kink, which bends them: leave those out.
            straight = abs(ends[0] + ends[1] - 2 * terms) / (2 * step) < _BEND * tolerance * size
            if 0.5 < straight.mean() < 1:
                slopes, gradient = slopes[straight], run(straight)[1][index]
            error = abs((gradient * direction).sum() - slopes.sum()) / size
            errors[index] = np.fmin(errors[index], error)
        if (errors <= tolerance).all():
            break
    for matrix, original in zip(matrices, originals, strict=True):
        matrix[...] = original
    return {name: float(errors[np.equal(names, name)].max()) for name in names}
