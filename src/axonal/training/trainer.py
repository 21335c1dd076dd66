"""The program of one training step, and what it needs to run for an epoch."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from axonal.engine.buffers import Array, Buffer, Role, allocate_matrices
from axonal.engine.ops import Map
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.tracing import Values
from axonal.formulas.updates import UpdateRule, decayed, l2_gradient, l2_penalty
from axonal.nn.graph import Graph, Parameter
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend
from axonal.training.rows import Examples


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

    def bind(self, network: Network) -> None:
        """Moves the state to memory that suits the executors, or starts it at zero."""
        shapes = [shape for shape in network.shapes for _ in range(self.rule.state_count)]
        if self.state and [np.shape(matrix) for matrix in self.state] != shapes:
            raise ValueError("The weights have changed shape since the last training step.")
        earlier, self.state = self.state, allocate_matrices(shapes, network.dtype)
        for matrix, values in zip(self.state, earlier, strict=False):
            matrix[...] = values


class Batching(NamedTuple):
    size: int
    sparse: bool
    weighted: bool

    @staticmethod
    def of(examples: Examples, size: int) -> "Batching":
        return Batching(size, examples.is_sparse, examples.weights is not None)


class Trainer:
    """Each batch minimises `(Σ weight · loss + l2 / 2 · Σ W²) / Σ weight`.

    The optimizer must be bound to the network.
    """

    def __init__(
        self,
        network: Network,
        objective: Objective,
        optimizer: Optimizer,
        batching: Batching,
        backend: Backend,
        l2: float = 0.0,
    ) -> None:
        self.optimizer = optimizer
        self.batching = batching
        self._dtype = network.dtype
        graph = Graph(training=True)
        output = network.forward(graph, graph.read_feed(network.inputs, batching.sparse))
        target = graph.read_feed(objective.target_width(output.width))
        gradient = objective.attach(
            output, target, graph.read_feed(1) if batching.weighted else None
        )
        state: dict[Buffer, Array] = {}
        gradient_of = graph.backward(output.buffer, gradient)
        matrices = iter(optimizer.state)
        for parameter in network.parameters:
            slots = {
                Buffer(parameter.buffer.shape, Role.STATE): next(matrices)
                for _ in range(optimizer.rule.state_count)
            }
            state |= slots
            if (found := gradient_of(parameter.buffer)) is not None:
                _append_update(graph, parameter, found, tuple(slots), optimizer, l2)
        self._settings = list(graph.settings)
        self.is_random = "noise_key" in graph.settings
        self.executor = backend.build(graph, network, batching.size, state)

    def epoch(
        self,
        examples: Examples,
        order: Array | None = None,
        threads: int = 1,
        rate: Values = 0.0,
        regularisation: Values = 1.0,
    ) -> float:
        """The mean loss over the rows in `order`.

        The learning rate, and the factor on dropout and decay, may have a value for each step.
        """
        rows = len(examples.targets if order is None else order)
        size = self.batching.size
        steps = -(-rows // size)
        values: dict[str, Any] = {"report": 1.0, "regularisation": regularisation}
        if steps == 1:
            counts: Values = rows
        else:
            counts = np.full(steps, size)
            counts[-1] = rows - (steps - 1) * size
        if examples.weights is None:
            values["mean"] = 1 / counts
        else:
            weights = examples.weights[:, 0] if order is None else examples.weights[order, 0]
            sums = np.add.reduceat(weights, np.arange(0, rows, size), dtype=float)
            values["mean"] = np.divide(1, sums, out=np.zeros(steps), where=sums != 0)
            values["report"] = values["mean"] * counts
        optimizer = self.optimizer
        numbers = optimizer.steps + (1 if steps == 1 else np.arange(1, steps + 1))
        values["decay_rate"] = rate * regularisation
        values["step_size"] = optimizer.rule.step_size(rate, numbers)
        values["noise_key"] = (optimizer.noise_seed + numbers) % NOISE_RANGE
        optimizer.steps += steps
        settings = np.empty((steps, len(self._settings)), self._dtype)
        for column, name in enumerate(self._settings):
            settings[:, column] = values[name]
        return self.executor.run(examples.feeds, order, settings, threads) / rows


def _append_update(
    graph: Graph,
    parameter: Parameter,
    gradient: Buffer,
    slots: tuple[Buffer, ...],
    optimizer: Optimizer,
    l2: float,
) -> None:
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

    settings = map(graph.setting, ("report", "mean", "decay_rate", "step_size"))
    changed = parameter.buffer, *slots
    graph.ops.append(
        Map(
            update,
            (*settings, gradient, *changed),
            (*changed, graph.total) if strength else changed,
        )
    )
