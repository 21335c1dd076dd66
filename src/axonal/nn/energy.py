"""Boltzmann machines as layers.

In training, each gives one column: the energy of a row less that of a Gibbs chain. No gradient
passes through the chain, so backpropagation yields the Boltzmann learning rule.
"""

import operator
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from axonal.engine.buffers import ROWS, Array, Buffer, Role, Shape
from axonal.engine.ops import Copy
from axonal.formulas.noise import NOISE_RANGE, normal_quantile
from axonal.formulas.tracing import Values
from axonal.nn import ops
from axonal.nn.layers import Layer
from axonal.nn.ops import Tensor


@dataclass(frozen=True, eq=False)
class Machine(Layer):
    """In prediction, `forward` passes its input on, and the caller applies another method to it."""

    visible: int
    hidden: int
    chains: Array
    """A state for each place in the batch, which training changes in place."""

    @abstractmethod
    def energy_gap(self, x: Tensor) -> Tensor: ...

    def forward(self, x: Tensor) -> Tensor:
        return self.energy_gap(x) if x.training else x


def _fires(field: Values, uniform: Values) -> Values:
    """1 with probability `expit(field)` and else 0, computed without a division."""
    return np.where(uniform * (1 + np.exp(-field)) < 1, 1.0, 0.0)


def _draw(field: Tensor, gaussian: bool = False) -> Tensor:
    graph = field.graph
    rule = (lambda mean, uniform: mean + normal_quantile(uniform)) if gaussian else _fires
    return Tensor(graph, graph.map(rule, field.buffer, graph.uniform(field.width)))


def _as_column(row: Tensor) -> Tensor:
    graph, one = row.graph, ops.constant(row, 1.0).buffer
    column = graph.matmul(row.buffer, one, transpose_left=True)
    graph.on_backward(column, row.buffer, lambda g: graph.matmul(one, g, transpose_right=True))
    return Tensor(graph, column)


@dataclass(frozen=True, eq=False)
class Restricted(Machine):
    """Links run only between the two layers. `chains` holds hidden states."""

    gaussian: bool
    steps: int
    persistent: bool
    mean_field: bool

    def _parameters(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        def small(random: np.random.RandomState, shape: Shape) -> Array:
            return random.normal(0, 0.01, shape)

        return (
            self.parameter(x, "weights", (self.visible, self.hidden), small, penalty=1.0),
            self.parameter(x, "hidden_bias", (1, self.hidden)),
            self.parameter(x, "visible_bias", (1, self.visible)),
        )

    def hidden_field(self, visible: Tensor) -> Tensor:
        weights, bias, _ = self._parameters(visible)
        return visible @ weights + bias

    def visible_field(self, hidden: Tensor) -> Tensor:
        weights, _, bias = self._parameters(hidden)
        return ops.matmul(hidden, weights, transpose=True) + bias

    def hidden_means(self, visible: Tensor) -> Tensor:
        return Tensor(visible.graph, visible.graph.map(expit, self.hidden_field(visible).buffer))

    def visible_means(self, hidden: Tensor) -> Tensor:
        graph, rule = hidden.graph, operator.pos if self.gaussian else expit
        return Tensor(graph, graph.map(rule, self.visible_field(hidden).buffer))

    def free_energy(self, visible: Tensor, field: Tensor | None = None) -> Tensor:
        bias = self._parameters(visible)[2]
        if self.gaussian:
            slopes = (lambda v, b, y: v - b), (lambda v, b, y: b - v)
            halves = ops.elementwise(lambda v, b: 0.5 * (v - b) ** 2, slopes, visible, bias)
            own = ops.row_sum(halves)
        elif visible.buffer.role is Role.SPARSE_FEED:
            # The sparse factor must be the left one, in the gradient's product too.
            own = -(visible @ _as_column(bias))
        else:
            own = -ops.matmul(visible, bias, transpose=True)
        softplus = ops.elementwise(
            lambda z: np.logaddexp(z, 0.0),
            [lambda z, y: expit(z)],
            field or self.hidden_field(visible),
        )
        return own - ops.row_sum(softplus)

    def gibbs_step(self, visible: Tensor) -> None:
        drawn = _draw(self.visible_field(_draw(self.hidden_field(visible))), self.gaussian)
        visible.graph.assign(visible.buffer, operator.pos, drawn.buffer)

    def energy_gap(self, x: Tensor) -> Tensor:
        graph, data_field = x.graph, self.hidden_field(x)
        chains = Tensor(graph, graph.carried(self.chains))
        hidden = chains if self.persistent else _draw(data_field)
        for _ in range(self.steps):
            if self.mean_field:
                visible = self.visible_means(hidden)
            else:
                visible = _draw(self.visible_field(hidden), self.gaussian)
            field = self.hidden_field(visible)
            hidden = _draw(field)
        graph.assign(chains.buffer, operator.pos, hidden.buffer)
        return self.free_energy(x, data_field) - self.free_energy(visible, field)


@dataclass(frozen=True, eq=False)
class FullyConnected(Machine):
    """Every two units have a link. A state, as in `chains`, has the visible units first."""

    temperatures: Sequence[float]
    """The temperature of each sweep in which the hidden units settle, with the data clamped."""
    free_sweeps: int

    @property
    def units(self) -> int:
        return self.visible + self.hidden

    def _parameters(self, x: Tensor) -> tuple[Tensor, Tensor]:
        def symmetric(random: np.random.RandomState, shape: Shape) -> Array:
            upper = np.triu(random.normal(0, 0.1, shape), 1)
            return upper + upper.T

        shape = self.units, self.units
        # Each link is stored twice, so either copy gets half of its gradient.
        weights = self.parameter(x, "weights", shape, symmetric, penalty=1.0, rate_factor=2.0)
        return weights, self.parameter(x, "bias", (1, self.units))

    def energy(self, state: Tensor, weights: Tensor | None = None) -> Tensor:
        own, bias = self._parameters(state)
        return -ops.row_sum((state @ (weights or own) * 0.5 + bias) * state)

    def gibbs_step(self, state: Tensor, free: Tensor) -> None:
        """One sweep at the setting "temperature". Where `free` is 0, a unit stays as it is."""
        graph = state.graph
        thresholds = graph.map(
            lambda free, on, bar: np.where(free > 0, bar, np.where(on > 0, -np.inf, np.inf)),
            free.buffer,
            state.buffer,
            self._thresholds(state, graph.setting("temperature")),
        )
        _sweep(state, self._links(state), thresholds)

    def energy_gap(self, x: Tensor) -> Tensor:
        graph, links, clamped = x.graph, self._links(x), x
        if self.hidden:
            coins = _draw(Tensor(graph, Buffer((ROWS, self.hidden), Role.CONSTANT)))
            clamped = ops.concatenate(x, coins)
            for temperature in self.temperatures:
                thresholds = self._thresholds(x, ops.constant(x, temperature).buffer)
                _sweep(clamped, links, thresholds, first=self.visible)
        chains = Tensor(graph, graph.carried(self.chains))
        for _ in range(self.free_sweeps):
            _sweep(chains, links, self._thresholds(x, ops.constant(x, 1.0).buffer))
        # This keeps the gradient from linking a unit to itself.
        weights = self._parameters(x)[0] * ops.constant(x, 1 - np.eye(self.units))
        return self.energy(clamped, weights) - self.energy(chains, weights)

    def _links(self, x: Tensor) -> list[Buffer]:
        weights = self._parameters(x)[0].buffer
        return [x.graph.columns(weights, unit, 1) for unit in range(self.units)]

    def _thresholds(self, x: Tensor, temperature: Buffer) -> Buffer:
        """A random threshold for each unit, drawn for all units at once.

        An input exceeds logistic noise with just the probability that the logistic function gives.
        """

        def threshold(uniform: Values, temperature: Values, bias: Values) -> Values:
            return temperature * np.log((uniform + 0.5 / NOISE_RANGE) / (1 - uniform)) - bias

        bias = self._parameters(x)[1].buffer
        return x.graph.map(threshold, x.graph.uniform(self.units), temperature, bias)


def _sweep(state: Tensor, links: Sequence[Buffer], thresholds: Buffer, first: int = 0) -> None:
    """Redraws the units from `first` on, in place and one after another."""
    graph = state.graph
    for unit, weights in enumerate(links[first:], first):
        threshold = graph.columns(thresholds, unit, 1)
        fires = graph.map(operator.gt, graph.matmul(state.buffer, weights), threshold)
        graph.ops.append(Copy(state.buffer, fires, output_start=unit))
