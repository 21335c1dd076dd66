"""Measures a network's loss on held-out rows."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.program import Executor
from axonal.nn.graph import Graph
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor
from axonal.training.rows import Examples

# This makes four chunks, so that four threads can share a batch.
_BATCH = 128


class ScoreMeter:
    """Measures by any function of the raw outputs and the examples, of which more is better."""

    def __init__(
        self,
        network: Network,
        score: Callable[[Array, Examples], float],
        examples: Examples,
        backend: Backend,
    ) -> None:
        self._predictor = Predictor(network, lambda z: z, backend)
        self._score, self._examples = score, examples

    def measure(self, threads: int = 1) -> Array:
        """The negated score, as a single loss for all rows."""
        outputs = self._predictor(self._examples.inputs, threads)
        return np.array([-self._score(outputs, self._examples)])


class LossMeter:
    def __init__(
        self, network: Network, objective: Objective, examples: Examples, backend: Backend
    ) -> None:
        self._network, self._objective = network, objective
        self._examples, self._backend = examples, backend

    @cached_property
    def _executor(self) -> Executor:
        """It is built at the first measurement, so that training can begin sooner."""
        graph = Graph(training=False, learns=False)
        network, objective = self._network, self._objective
        output = network.forward(graph, graph.read_feed(network.inputs, self._examples.is_sparse))
        target = graph.read_feed(objective.target_width(output.width))
        graph.write_feed(graph.reduce("sum", objective.losses(output, target)))
        return self._backend.build(graph, network, _BATCH)

    def measure(self, threads: int = 1) -> Array:
        """Each row's loss, times its weight over the mean weight.

        Their mean is the weighted loss.
        """
        inputs, targets, weights = self._examples
        losses = np.empty((len(targets), 1), targets.dtype)
        self._executor.run((inputs, targets, losses), threads=threads)
        return (losses if weights is None else losses * weights / weights.mean())[:, 0].astype(
            float
        )
