"""The program of one training step, and what it needs to run for an epoch."""

from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array, Buffer
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.tracing import Values
from axonal.nn.graph import Graph
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend, fetch_weights
from axonal.training.loop import State
from axonal.training.rows import Examples
from axonal.training.updating import Optimizer as Optimizer
from axonal.training.updating import append_updates


class Batching(NamedTuple):
    size: int
    sparse: bool
    weighted: bool
    in_bytes: bool = False

    @staticmethod
    def of(examples: Examples, size: int) -> "Batching":
        in_bytes = examples.inputs.dtype == np.uint8
        return Batching(size, examples.is_sparse, examples.weights is not None, in_bytes)


class Trainer:
    """Each batch minimises `(Σ weight · loss + l2 / 2 · Σ W²) / Σ weight`.

    The optimizer must be bound to the network. Where the output is on a grid, a row of the targets
    and of the weights has the values of each site in turn.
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
        self._objective, self._backend, self._l2 = objective, backend, l2
        self.build(network)

    @property
    def rate(self) -> float:
        return self.optimizer.rate

    @rate.setter
    def rate(self, rate: float) -> None:
        self.optimizer.rate = rate

    @property
    def batch_size(self) -> int:
        return self.batching.size

    def state(self) -> State:
        fetch_weights(read_only=True)
        matrices = [matrix.copy() for matrix in self._changing]
        return {"steps": self.optimizer.steps, "rate": self.optimizer.rate, "matrices": matrices}

    def restore(self, state: State) -> None:
        fetch_weights()
        self.optimizer.steps, self.optimizer.rate = state["steps"], state["rate"]
        for matrix, values in zip(self._changing, state["matrices"], strict=True):
            matrix[...] = values

    def build(self, network: Network) -> None:
        """Builds the program. A later call goes on with other layers around the same weights."""
        objective, optimizer, batching = self._objective, self.optimizer, self.batching
        self.network = network
        graph = Graph(training=True)
        x = graph.read_feed(network.inputs, batching.sparse, batching.in_bytes)
        output = network.forward(graph, x)

        def read(width: int) -> Buffer:
            return graph.unflatten(graph.read_feed(output.buffer.sites * width), output.grid)

        target = read(objective.target_width(output.width))
        gradient = objective.attach(output, target, read(1) if batching.weighted else None)
        # A GPU updates all rows of a table side by side, so it gains nothing from skipping some.
        size = batching.size if self._backend.device == "cpu" else None
        gradient_of = graph.backward(output.buffer, gradient)
        self._lazy = append_updates(graph, network, gradient_of, optimizer, self._l2, size)
        # The weights, the optimizer's state, and any that the layers carry from step to step.
        self._changing = [*network.weights, *graph.state.values()]
        self._settings = list(graph.settings)
        self.is_random = "noise_key" in graph.settings
        stamps = {table.updated_at: table.steps for table in self._lazy}
        self.executor = self._backend.build(graph, network, batching.size, stamps)
        if self._lazy:
            closing = Graph(training=True)
            closing.settings = graph.settings
            for table in self._lazy:
                table.append_catching_up(closing)
            self._catch_up = self._backend.build(closing, network, 1, graph.state | stamps)

    def epoch(
        self, examples: Examples, order: Array | None = None, threads: int = 1, rate: Values = 0.0
    ) -> float:
        """The mean loss over the rows in `order`.

        The learning rate may have a value for each step.
        """
        settings = self.settings(examples, order, rate)
        for table in self._lazy:
            table.steps.fill(0)
        total = self.executor.run(examples.feeds, order, settings, threads)
        if self._lazy:
            self._catch_up.run((), np.arange(1), settings[-1:], threads)
        return total / len(examples.targets if order is None else order)

    def settings(self, examples: Examples, order: Array | None, rate: Values) -> Array:
        """The table of each step's settings, such as its learning rate, for the executor.

        The optimizer then counts those steps as taken.
        """
        rows = len(examples.targets if order is None else order)
        size = self.batching.size
        steps = -(-rows // size)
        values: dict[str, Values] = {"report": 1.0, "rate": rate}
        if steps == 1:
            counts: Values = rows
        else:
            counts = np.full(steps, size)
            counts[-1] = rows - (steps - 1) * size
        if examples.weights is None:
            values["mean"] = 1 / counts
        else:
            weights = examples.weights if order is None else examples.weights[order]
            sums = np.add.reduceat(weights, np.arange(0, rows, size), dtype=float).sum(axis=1)
            values["mean"] = np.divide(1, sums, out=np.zeros(steps), where=sums != 0)
            values["report"] = values["mean"] * counts
        optimizer = self.optimizer
        numbers = optimizer.steps + (1 if steps == 1 else np.arange(1, steps + 1))
        values["step"] = numbers - optimizer.steps
        values["step_size"] = optimizer.rule.step_size(rate, numbers)
        values["noise_key"] = (optimizer.noise_seed + numbers) % NOISE_RANGE
        optimizer.steps += steps
        settings = np.empty((steps, len(self._settings)), self.network.dtype)
        for column, name in enumerate(self._settings):
            settings[:, column] = values[name]
        return settings
