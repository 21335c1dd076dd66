"""Update rules: pure functions from a weight, its gradient and its state to their next values.

The gradient comes as a batch's `total`, and the `scale` that makes it a mean.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from axonal.formulas.tracing import Values


@dataclass(frozen=True)
class SGD:
    """Gradient descent, with classical or Nesterov momentum."""

    momentum: float = 0.0
    nesterov: bool = False

    @property
    def state_count(self) -> int:
        return 1 if self.momentum else 0

    def step_size(self, rate: Values, step: Values) -> Values:
        return rate

    def apply(
        self, weight: Values, total: Values, scale: Values, size: Values, *state: Values
    ) -> Values:
        descent = (size * scale) * total
        if not state:
            return (weight - descent,)
        velocity = self.momentum * state[0] - descent
        change = self.momentum * velocity - descent if self.nesterov else velocity
        return weight + change, velocity


@dataclass(frozen=True)
class Adam:
    """Adam, with the bias correction in the step size and epsilon on the uncorrected root."""

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    @property
    def state_count(self) -> int:
        return 2

    def step_size(self, rate: Values, step: Values) -> Values:
        """`step` counts from 1."""
        return rate * _correction(self.beta_2, step) ** 0.5 / _correction(self.beta_1, step)

    def apply(
        self, weight: Values, total: Values, scale: Values, size: Values, *state: Values
    ) -> Values:
        gradient = scale * total
        mean = self.beta_1 * state[0] + (1 - self.beta_1) * gradient
        square = self.beta_2 * state[1] + (1 - self.beta_2) * gradient * gradient
        return weight - size * mean / (np.sqrt(square) + self.epsilon), mean, square

    @property
    def can_catch_up(self) -> bool:
        """Whether its steps die away once the gradient is 0, as they do for any usual betas."""
        return 0 < self.beta_1 < math.sqrt(self.beta_2)

    def catch_up(self, weight: Values, steps: Values, size: Values, *state: Values) -> Values:
        """That many steps with a gradient of 0, at once: their sum is a geometric series."""
        ratio = self.beta_1 / math.sqrt(self.beta_2)
        shrunk, root = _power(ratio, steps), _power(math.sqrt(self.beta_2), steps)
        series = (1 - shrunk) * (ratio / (1 - ratio))
        change = size * series * state[0] / (np.sqrt(state[1]) + self.epsilon)
        return weight - change, state[0] * (shrunk * root), state[1] * (root * root)


def _power(base: float, steps: Values) -> Values:
    return np.exp(steps * math.log(max(base, 1e-30)))


def _correction(beta: float, step: Values) -> Values:
    """`1 - beta**step`, without the slow underflow of the power."""
    return -np.expm1(step * math.log(beta)) if beta else 1.0


@dataclass(frozen=True)
class KeepGradient:
    """Leaves the weight alone and keeps its gradient as the state, for an outside optimiser."""

    @property
    def state_count(self) -> int:
        return 1

    def step_size(self, rate: Values, step: Values) -> Values:
        return rate

    def apply(
        self, weight: Values, total: Values, scale: Values, size: Values, *state: Values
    ) -> Values:
        return weight, scale * total


@dataclass(frozen=True)
class Averaged:
    """Another rule, with a moving average of the weight as the last of its state."""

    rule: SGD | Adam
    share: float

    @property
    def state_count(self) -> int:
        return self.rule.state_count + 1

    def step_size(self, rate: Values, step: Values) -> Values:
        return self.rule.step_size(rate, step)

    def apply(
        self, weight: Values, total: Values, scale: Values, size: Values, *state: Values
    ) -> Values:
        updated = self.rule.apply(weight, total, scale, size, *state[:-1])
        return *updated, state[-1] + self.share * (updated[0] - state[-1])

    def catch_up(self, weight: Values, steps: Values, size: Values, *state: Values) -> Values:
        """The average moves as if the weight had been at its new value for all of the steps."""
        assert isinstance(self.rule, Adam)
        moved = self.rule.catch_up(weight, steps, size, *state[:-1])
        return *moved, moved[0] + _power(1 - self.share, steps) * (state[-1] - moved[0])


@dataclass(frozen=True)
class Muon(Adam):
    """Adam, except for convolutions' filters: their momentum is made nearly orthogonal.

    The method and its coefficients are Keller Jordan's. A step turns the filters by about
    `rate_factor` times the learning rate, in radians.
    """

    rate_factor: float = 10.0
    momentum: float = 0.8
    iterations: int = 3

    def direction(self, velocity: Values, gradient: Values) -> Values:
        velocity = self.momentum * velocity + gradient
        return velocity, gradient + self.momentum * velocity

    def factor(self, square: Values, fourth_power: Values) -> Values:
        return 2.0315 * fourth_power - 4.775 * square

    def iterate(self, x: Values, x_times_factor: Values) -> Values:
        """A Newton-Schulz step, which multiplies small singular values by 3.4."""
        return 3.4445 * x + x_times_factor


UpdateRule: TypeAlias = SGD | Adam | Averaged | KeepGradient


def l2_penalty(weight: Values, strength: Values) -> Values:
    return (weight * weight) * (0.5 * strength)


def l2_gradient(weight: Values, strength: Values) -> Values:
    return strength * weight


def decayed(weight: Values, rate: Values, decay: Values) -> Values:
    """Decoupled weight decay. Before Adam's step, it makes AdamW."""
    return weight * (1 - rate * decay)
