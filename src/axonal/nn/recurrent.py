"""Layers for sequences: tensors on a grid of (steps, 1). Each gives its state at every step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import Array, Shape
from axonal.formulas.activations import ActivationFunction
from axonal.nn import grid_ops, ops
from axonal.nn.graph import PaddedBatch
from axonal.nn.layers import Activation, Container, Layer, apply
from axonal.nn.ops import Tensor


def _orthogonal(random: np.random.RandomState, shape: Shape) -> Array:
    """Such weights neither shrink nor blow up a state, however many steps it takes."""
    q, r = np.linalg.qr(random.standard_normal(shape))
    return q * np.sign(np.diag(r))


def _glorot(random: np.random.RandomState, shape: Shape) -> Array:
    return random.uniform(-1, 1, shape) * math.sqrt(6 / sum(shape))


@dataclass(frozen=True, eq=False)
class _Recurrent(Layer):
    units: int

    def _from_input(self, x: Tensor, gate: str, bias: float = 0.0) -> Tensor:
        grid_ops.require_sequences(x)
        weights = self.parameter(x, f"{gate}input", (x.width, self.units), _glorot, penalty=1.0)
        return x @ weights + self.parameter(x, f"{gate}bias", (1, self.units), bias)

    def _from_state(self, state: Tensor, gate: str) -> Tensor:
        shape = self.units, self.units
        return state @ self.parameter(state, f"{gate}recurrent", shape, _orthogonal, penalty=1.0)

    def _gate(
        self,
        x: Tensor,
        state: Tensor,
        name: str,
        activation: str | ActivationFunction = "logistic",
        bias: float = 0.0,
    ) -> Tensor:
        total = self._from_input(x, name, bias) + self._from_state(state, name)
        return Activation(activation).forward(total)


@dataclass(frozen=True, eq=False)
class Elman(_Recurrent):
    """Elman's recurrent layer. It gives its state at every step.

    `h[t] = activation(x[t] @ input + h[t - 1] @ recurrent + bias)`, from zeros.

    Parameters
    ----------
    units : int
        The width of the state.
    activation : str or ActivationFunction, default="tanh"
        As for `Activation`.
    """

    activation: str | ActivationFunction = "tanh"

    def forward(self, x: Tensor) -> Tensor:
        return grid_ops.scan(x, [self.units], lambda h: [self._gate(x, h, "", self.activation)])


@dataclass(frozen=True, eq=False)
class GRU(_Recurrent):
    """The gated recurrent unit. It gives its state at every step.

    The reset gate is applied after the recurrent product.

    Parameters
    ----------
    units : int
        The width of the state.
    """

    def forward(self, x: Tensor) -> Tensor:
        def step(state: Tensor) -> list[Tensor]:
            reset, keep = self._gate(x, state, "reset_"), self._gate(x, state, "keep_", bias=1.0)
            total = self._from_input(x, "") + reset * self._from_state(state, "")
            candidate = Activation("tanh").forward(total)
            return [candidate + keep * (state - candidate)]

        return grid_ops.scan(x, [self.units], step)


@dataclass(frozen=True, eq=False)
class LSTM(_Recurrent):
    """Long short-term memory. It gives its hidden state at every step.

    `c[t] = forget * c[t - 1] + input * candidate` and `h[t] = output * tanh(c[t])`, from zeros.
    The forget gate's bias starts at 1, so that a new layer remembers.

    Parameters
    ----------
    units : int
        The width of the hidden state `h`, and of the cell state `c`.
    """

    def forward(self, x: Tensor) -> Tensor:
        def step(state: Tensor, cell: Tensor) -> list[Tensor]:
            kept = self._gate(x, state, "forget_", bias=1.0) * cell
            cell = kept + self._gate(x, state, "input_") * self._gate(x, state, "", "tanh")
            return [self._gate(x, state, "output_") * Activation("tanh").forward(cell), cell]

        return grid_ops.scan(x, [self.units] * 2, step)


@dataclass(frozen=True, eq=False)
class PaddedSteps(Container):
    """Runs `layers` on rows of steps, so that the padding changes nothing.

    A step has `features` numbers and a mark: 0 in the padding, 2 at the last real step, else 1.
    Networks from files of version 1 learnt with centred windows, and so are not `causal`.
    """

    layers: Sequence[Layer]
    features: int
    only_last: bool
    causal: bool = False

    def forward(self, x: Tensor) -> Tensor:
        graph, steps = x.graph, grid_ops.unflatten(x, (x.width // (self.features + 1), 1))
        marks = ops.columns(steps, self.features, steps.width).buffer
        present = graph.map(lambda mark: np.minimum(mark, 1), marks)
        graph.padded = PaddedBatch(present, self.causal, not self.only_last)
        states = apply(self.layers, ops.columns(steps, 0, self.features))
        graph.padded = None
        if self.only_last and not states.grid:
            return states
        if states.grid != steps.grid:
            raise ValueError("The layers must give a result for each step.")
        is_last = Tensor(graph, graph.map(lambda mark: np.maximum(mark - 1, 0), marks))
        return grid_ops.site_sum(states * is_last) if self.only_last else states
