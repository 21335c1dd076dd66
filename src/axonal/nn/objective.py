"""Joins a loss to a network's output: its value goes to the total, its gradient goes back."""

import math
import operator
from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import Buffer, Role
from axonal.formulas.activations import softmax_numerator
from axonal.formulas.losses import Loss
from axonal.formulas.tracing import Values
from axonal.nn import ops
from axonal.nn.graph import Graph
from axonal.nn.layers import Activation
from axonal.nn.ops import Tensor


@dataclass(frozen=True)
class Objective:
    """`scale` and `cap` change the value that is reported for each target, not the gradient."""

    loss: Loss
    scale: float = 1.0
    cap: float = math.inf

    def target_width(self, outputs: int) -> int:
        """A softmax's target is one column, with the number of the class."""
        return 1 if self.loss.link == "softmax" else outputs // self.loss.parts

    def prediction(self, output: Tensor) -> Tensor:
        return Activation(self.loss.link).forward(output)

    def attach(self, output: Tensor, target: Buffer, weight: Buffer | None) -> Buffer:
        """Adds the batch's weighted loss, times the setting "report", to the total.

        Returns the gradient of that sum, without the setting, in the output.
        """
        graph, loss = output.graph, self.loss
        if loss.link == "softmax":
            arguments = _class_arguments(graph, output.buffer, target)
        elif loss.parts == 1:
            arguments = [output.buffer, target]
        else:
            width = target.shape[1]
            starts = range(0, output.width, width)
            arguments = [*(ops.columns(output, n, n + width).buffer for n in starts), target]

        def reported(report: Values, *values: Values) -> Values:
            return np.minimum(loss.value(*values), self.cap) * (report * self.scale)

        def weighted(values: Buffer) -> Buffer:
            return values if weight is None else graph.map(operator.mul, values, weight)

        losses = weighted(graph.map(reported, graph.setting("report"), *arguments))
        graph.add_to_total(lambda value: value, losses)
        if loss.parts == 1:
            return weighted(graph.map(loss.derivative, *arguments))
        parts = [
            graph.map(lambda *values, part=part: loss.derivative(*values)[part], *arguments)
            for part in range(loss.parts)
        ]
        return weighted(graph.concatenate(*parts))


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
