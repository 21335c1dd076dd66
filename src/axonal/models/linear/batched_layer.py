"""A single layer as a network on the engine, for steps on more than one row."""

from collections.abc import Callable

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.packed_layer import DescentRule, Units
from axonal.formulas.tracing import Values
from axonal.formulas.updates import SGD
from axonal.nn.layers import Dense
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer


def layer_network(units: Units, bias: bool) -> Network:
    count, features = units.weights.shape
    weights = [units.weights.T, units.biases][: 1 + bias]
    return Network([Dense(count, bias)], features, units.weights.dtype, weights)


class BatchTrainer(Trainer):
    """Takes the arguments of a `RowTrainer`, and steps down the mean gradient of each batch."""

    after_step: Callable[[float], None] | None = None

    def __init__(
        self, rule: DescentRule, units: Units, examples: Examples, rate: float, size: int
    ) -> None:
        self._start, self._network = units, layer_network(units, rule.bias)
        # Without momentum, decay is the same as a penalty on the mean loss.
        optimizer = Optimizer(SGD(), rate, decay=rule.l2)
        optimizer.bind(self._network)
        batching = Batching.of(examples, size)
        super().__init__(self._network, Objective(rule.loss), optimizer, batching, Backend())

    def epoch(
        self, examples: Examples, order: Array | None = None, threads: int = 1, rate: Values = 0.0
    ) -> float:
        if self.after_step is None:
            return super().epoch(examples, order, threads, rate)
        order = np.arange(len(examples.targets)) if order is None else order
        batches, total = np.split(order, range(self.batch_size, len(order), self.batch_size)), 0.0
        for rows, now in zip(batches, np.broadcast_to(rate, len(batches)), strict=True):
            total += len(rows) * super().epoch(examples, rows, threads, now)
            self.after_step(float(now))
        return total / len(order)

    def units(self) -> Units:
        weights, *biases = self._network.weights
        return Units(self._start.labels, weights.T, biases[0][0] if biases else self._start.biases)
