"""Layers for sequences: tensors on a grid of (steps, 1). Each gives its state at every step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import Array, Shape
from axonal.formulas.activations import ActivationFunction
from axonal.nn import grid_ops, ops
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
        if x.grid[1:] != (1,):
            raise ValueError("It takes sequences. Unflatten(steps, 1) makes them of plain rows.")
        weights = self.parameter(x, f"{gate}input", (x.width, self.units), _glorot, penalty=1.0)
        return x @ weights + self.parameter(x, f"{gate}bias", (1, self.units), bias)

    def _from_state(self, state: Tensor, gate: str) -> Tensor:
        shape = self.units, self.units
        return state @ self.parameter(state, f"{gate}recurrent", shape, _orthogonal, penalty=1.0)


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
        def step(state: Tensor) -> Tensor:
            total = self._from_input(x, "") + self._from_state(state, "")
            return Activation(self.activation).forward(total)

        return grid_ops.scan(x, self.units, step)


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
        def gate(state: Tensor, name: str, bias: float) -> Tensor:
            total = self._from_input(x, name, bias) + self._from_state(state, name)
            return Activation("logistic").forward(total)

        def step(state: Tensor) -> Tensor:
            reset, keep = gate(state, "reset_", 0.0), gate(state, "keep_", 1.0)
            total = self._from_input(x, "") + reset * self._from_state(state, "")
            candidate = Activation("tanh").forward(total)
            return candidate + keep * (state - candidate)

        return grid_ops.scan(x, self.units, step)


@dataclass(frozen=True, eq=False)
class PaddedSteps(Container):
    """Runs `layers` on rows of steps, each of `features` numbers and a 1 on the last real step."""

    layers: Sequence[Layer]
    features: int
    only_last: bool

    def forward(self, x: Tensor) -> Tensor:
        steps = grid_ops.unflatten(x, (x.width // (self.features + 1), 1))
        states = apply(self.layers, ops.columns(steps, 0, self.features))
        if states.grid != steps.grid:
            raise ValueError("The layers must give a result for each step.")
        is_last = ops.columns(steps, self.features, steps.width)
        return grid_ops.site_sum(states * is_last) if self.only_last else states
