"""The ops that turn a step's gradients into new weights."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from axonal.engine.buffers import Array, Buffer, Role, allocate_matrices
from axonal.engine.ops import Map
from axonal.formulas.tracing import Values
from axonal.formulas.updates import Muon, UpdateRule, decayed, l2_gradient, l2_penalty
from axonal.nn.graph import Graph, Parameter
from axonal.nn.network import Network
from axonal.training.lazy_tables import LazyTable, can_catch_up, large_lookup

_TINY = 1e-30


@dataclass(eq=False)
class Optimizer:
    """An update rule and all that it remembers from one step to the next."""

    rule: UpdateRule
    rate: float
    decay: float = 0.0
    noise_seed: int = 0
    steps: int = 0
    state: list[Array] = field(default_factory=list)
    """`rule.state_count` matrices for each parameter in turn."""
    clip: float = 0.0
    """The longest that the gradient of all parameters together may be, or 0 for no limit."""

    def bind(self, network: Network) -> None:
        """Moves the state to memory that suits the executors, or starts it at zero."""
        shapes = [shape for shape in network.shapes for _ in range(self.rule.state_count)]
        if self.state and [np.shape(matrix) for matrix in self.state] != shapes:
            raise ValueError("The weights have changed shape since the last training step.")
        earlier, self.state = self.state, allocate_matrices(shapes, network.dtype)
        for matrix, values in zip(self.state, earlier, strict=False):
            matrix[...] = values


def append_updates(
    graph: Graph,
    network: Network,
    gradient_of: Callable[[Buffer], Buffer | None],
    optimizer: Optimizer,
    l2: float,
    batch_size: int | None = None,
) -> list[LazyTable]:
    """Adds the ops that update each parameter, and returns the tables that are updated lazily.

    The gradients are sums over the batch, which the setting "mean" turns into means. Given the
    batch size, a table that is far larger than a batch is updated lazily, and the caller must let
    its untouched rows catch up at the end of each run.
    """
    lazy: list[LazyTable] = []
    matrices, clipping = iter(optimizer.state), None
    if optimizer.clip:
        gradients = filter(None, (gradient_of(p.buffer) for p in network.parameters))
        squares = [_sum_of_squares(graph, gradient) for gradient in gradients]
        clipping = graph.map(
            lambda mean, *sums: np.minimum(1, optimizer.clip / (mean * np.sqrt(sum(sums)) + _TINY)),
            *(graph.setting("mean"), *squares),
        )
    for parameter in network.parameters:
        slots = {
            Buffer(parameter.buffer.shape, Role.STATE): next(matrices)
            for _ in range(optimizer.rule.state_count)
        }
        graph.state |= slots
        if (gradient := gradient_of(parameter.buffer)) is None:
            continue
        if clipping:
            gradient = graph.map(operator.mul, gradient, clipping)
        if isinstance(optimizer.rule, Muon) and parameter.is_filters:
            _append_muon(graph, parameter.buffer, gradient, next(iter(slots)), optimizer.rule)
            continue
        update = _rule_update(graph, parameter, gradient, tuple(slots), optimizer, l2)
        lookup = large_lookup(graph, gradient, batch_size) if batch_size else None
        # The L2 penalty gives every row a gradient.
        if lookup and can_catch_up(optimizer.rule) and not l2 * parameter.penalty:
            decay = optimizer.decay * parameter.penalty
            lazy.append(LazyTable(parameter, tuple(slots), optimizer.rule, decay, network.dtype))
            # The op for the full gradient stays in the program. Fusion drops it if nothing reads
            # it.
            graph.ops.append(lazy[-1].on_touched_rows(graph, lookup, update))
        else:
            graph.ops.append(update)
    return lazy


def _rule_update(
    graph: Graph,
    parameter: Parameter,
    gradient: Buffer,
    slots: tuple[Buffer, ...],
    optimizer: Optimizer,
    l2: float,
) -> Map:
    strength = l2 * parameter.penalty
    decay = optimizer.decay * parameter.penalty

    def update(
        report: Values,
        mean: Values,
        rate: Values,
        size: Values,
        gradient: Values,
        weight: Values,
        *state: Values,
    ) -> Values:
        if strength:
            gradient = gradient + l2_gradient(weight, strength)
        start = decayed(weight, rate, decay) if decay else weight
        updated = optimizer.rule.apply(start, gradient, mean, size * parameter.rate_factor, *state)
        return (*updated, l2_penalty(weight, strength * report)) if strength else updated

    settings = map(graph.setting, ("report", "mean", "rate", "step_size"))
    changed = parameter.buffer, *slots
    outputs = (*changed, graph.total) if strength else changed
    return Map(update, (*settings, gradient, *changed), outputs)


def _append_muon(graph: Graph, weights: Buffer, gradient: Buffer, slot: Buffer, rule: Muon) -> None:
    """Adds Muon's update, whose step is the momentum with all singular values made about 1.

    The filters are first rescaled to a mean squared length of 2.
    """
    rows, filters = weights.shape
    direction = Buffer(weights.shape)
    graph.assign((slot, direction), rule.direction, slot, gradient)
    tall = rows >= filters
    x = _with_length(graph, direction, 1.0)
    for _ in range(rule.iterations):
        square = graph.matmul(x, x, transpose_left=tall, transpose_right=not tall)
        factor = graph.map(rule.factor, square, graph.matmul(square, square))
        x = graph.map(rule.iterate, x, graph.matmul(x, factor) if tall else graph.matmul(factor, x))
    length = math.sqrt(2 * filters)
    size = rule.rate_factor * length / math.sqrt(min(rows, filters))
    start = _with_length(graph, weights, length)
    graph.assign(weights, lambda w, x, rate: w - (rate * size) * x, start, x, graph.setting("rate"))


def _with_length(graph: Graph, matrix: Buffer, length: float) -> Buffer:
    factor = graph.map(lambda sum: length / np.sqrt(sum + _TINY), _sum_of_squares(graph, matrix))
    return graph.map(operator.mul, matrix, factor)


def _sum_of_squares(graph: Graph, matrix: Buffer) -> Buffer:
    return graph.sum_to(graph.map(np.square, matrix), (1, 1))
