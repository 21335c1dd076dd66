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
from axonal.formulas.normal import normal_quantile
from axonal.formulas.tracing import Values
from axonal.nn import ops
from axonal.nn.layers import Layer
from axonal.nn.ops import Tensor


@dataclass(frozen=True, eq=False)
class Machine(Layer):
    """Outside training it passes its input on, for a caller to apply its other methods to."""

    visible: int
    hidden: int
    chains: Array
    """A state for each place in the batch, which training changes in place."""

    @abstractmethod
    def energy_gap(self, x: Tensor) -> Tensor: ...

    def forward(self, x: Tensor) -> Tensor:
        return self.energy_gap(x) if x.training else x


def _fires(field: Values, uniform: Values) -> Values:
    """1 with probability `expit(field)`, without its division."""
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
            own = -(visible @ _as_column(bias))  # A sparse side must stay left in the gradient.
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
    """Of the sweeps in which the hidden units settle beside a row of data."""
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
        return weights * ops.constant(x, 1 - np.eye(self.units)), self.parameter(
            x, "bias", (1, self.units)
        )

    def energy(self, state: Tensor) -> Tensor:
        weights, bias = self._parameters(state)
        return -ops.row_sum((state @ weights * 0.5 + bias) * state)

    def sweep(
        self, state: Tensor, temperature: Buffer, first: int = 0, free: Buffer | None = None
    ) -> None:
        """Redraws the units from `first` on, one after another; with `free`, only where it is 1."""
        graph, (weights, bias) = state.graph, self._parameters(state)
        # A unit fires if its input passes logistic noise, which can be drawn for all at once.
        thresholds = graph.map(
            lambda u, heat, bias: heat * np.log((u + 1e-8) / (1 - u)) - bias,
            graph.uniform(self.units),
            temperature,
            bias.buffer,
        )
        numbers = Buffer((1, self.units), Role.CONSTANT, np.arange(self.units))
        if free is not None:
            numbers = graph.map(lambda n, free: np.where(free > 0, n, -1.0), numbers, free)
        for unit in range(first, self.units):

            def redraw(n: Values, field: Values, bar: Values, old: Values, i: int = unit) -> Values:
                return np.where(n == i, np.where(field > bar, 1.0, 0.0), old)

            field = graph.matmul(state.buffer, graph.columns(weights.buffer, unit, 1))
            graph.assign(state.buffer, redraw, numbers, field, thresholds, state.buffer)

    def energy_gap(self, x: Tensor) -> Tensor:
        graph, clamped = x.graph, x
        if self.hidden:
            coins = _draw(Tensor(graph, Buffer((ROWS, self.hidden), Role.CONSTANT)))
            clamped = ops.concatenate(x, coins)
            for temperature in self.temperatures:
                self.sweep(clamped, ops.constant(x, temperature).buffer, first=self.visible)
        chains = Tensor(graph, graph.carried(self.chains))
        for _ in range(self.free_sweeps):
            self.sweep(chains, ops.constant(x, 1.0).buffer)
        return self.energy(clamped) - self.energy(chains)
