"""Joins a loss to a network's output: its value goes to the total, its gradient goes back."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import Buffer, Role
from axonal.formulas.activations import softmax_numerator
from axonal.formulas.losses import Loss
from axonal.formulas.tracing import Values
from axonal.nn import ops
from axonal.nn.graph import Graph
from axonal.nn.losses import ComposedLoss
from axonal.nn.ops import Tensor


@dataclass(frozen=True)
class Objective:
    """`scale` and `cap` change the value that is reported for each target, not the gradient."""

    loss: Loss
    scale: float = 1.0
    cap: float = math.inf

    def target_width(self, outputs: int) -> int:
        """A softmax's target is one column, with the number of the class."""
        if isinstance(self.loss, ComposedLoss):
            return self.loss.target_width
        return 1 if self.loss.link == "softmax" else outputs // self.loss.parts

    def losses(self, output: Tensor, target: Buffer) -> Buffer:
        return output.graph.map(self._value, *self._arguments(output, target))

    def attach(self, output: Tensor, target: Buffer, weight: Buffer | None) -> Buffer:
        """Adds the loss to the program, and returns its gradient with respect to the output.

        The batch's weighted loss goes to the total, times the setting "report". The gradient is
        that of the plain weighted sum.
        """
        graph, loss, recorded = output.graph, self.loss, len(output.graph.tape)
        graph.watch(output.buffer)
        arguments = self._arguments(output, target)

        def weighted(values: Buffer) -> Buffer:
            return values if weight is None else graph.map(operator.mul, values, weight)

        losses = weighted(graph.map(self._value, *arguments))
        graph.add_to_total(operator.mul, losses, graph.setting("report"))
        if isinstance(loss, ComposedLoss):
            slopes = weighted(graph.map(loss.derivative, *arguments))
            gradient = graph.backward(arguments[0], slopes, graph.tape[recorded:])(output.buffer)
            assert gradient is not None
            return gradient
        if loss.parts == 1:
            return weighted(graph.map(loss.derivative, *arguments))
        parts = [
            graph.map(lambda *values, part=part: loss.derivative(*values)[part], *arguments)
            for part in range(loss.parts)
        ]
        return weighted(graph.concatenate(*parts))

    def _value(self, *arguments: Values) -> Values:
        return np.minimum(self.loss.value(*arguments), self.cap) * self.scale

    def _arguments(self, output: Tensor, target: Buffer) -> list[Buffer]:
        if isinstance(self.loss, ComposedLoss):
            compared = self.loss.head(output), self.loss.decode(Tensor(output.graph, target))
            return [tensor.buffer for tensor in compared]
        if self.loss.link == "softmax":
            return _class_arguments(output.graph, output.buffer, target)
        if self.loss.parts == 1:
            return [output.buffer, target]
        width = target.shape[1]
        return [
            *(ops.columns(output, n, n + width).buffer for n in range(0, output.width, width)),
            target,
        ]


@dataclass(frozen=True)
class OffsetObjective(Objective):
    """For a network that learns what another model leaves, in units of `scales`.

    That model's raw outputs follow the targets in their feed.
    """

    scales: Sequence[float] = (1.0,)

    def target_width(self, outputs: int) -> int:
        return super().target_width(outputs) + outputs

    def _arguments(self, output: Tensor, target: Buffer) -> list[Buffer]:
        feed = Tensor(output.graph, target)
        start = feed.width - output.width
        total = output * ops.constant(output, self.scales) + ops.columns(feed, start, feed.width)
        return super()._arguments(total, ops.columns(feed, 0, start).buffer)


def _class_arguments(graph: Graph, logits: Buffer, label: Buffer) -> list[Buffer]:
    """Log-probabilities, probabilities and one-hot targets."""
    maximum = graph.reduce("max", logits)
    numerators = graph.map(softmax_numerator, logits, maximum)
    denominator = graph.reduce("sum", numerators)
    log_denominator = graph.map(np.log, denominator)
    classes = Buffer((1, logits.shape[1]), Role.CONSTANT, np.arange(logits.shape[1]))
    return [
        graph.map(lambda z, maximum, log: z - maximum - log, logits, maximum, log_denominator),
        graph.map(operator.truediv, numerators, denominator),
        graph.map(operator.eq, label, classes),
    ]
