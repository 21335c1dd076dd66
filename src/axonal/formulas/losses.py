"""Losses of a network's raw output `z` and a target `y`, each beside its derivative in `z`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from axonal.formulas.tracing import Values


@dataclass(frozen=True)
class Loss:
    """`value(*z, y)` for one target, where the network has `parts` outputs for each target.

    `derivative(*z, y)` gives a value for each part. The activation `link` turns the first part
    into a prediction.
    """

    value: Callable[..., Values]
    derivative: Callable[..., Values]
    link: str = "identity"
    parts: int = 1


SQUARED = Loss(lambda z, y: 0.5 * (z - y) ** 2, lambda z, y: z - y)

ABSOLUTE = Loss(lambda z, y: abs(z - y), lambda z, y: np.sign(z - y))

# Half the deviance, with z the logarithm of the mean.
POISSON = Loss(
    lambda z, y: y * (np.log(np.where(y > 0, y, 1)) - z - 1) + np.exp(z),
    lambda z, y: np.exp(z) - y,
    link="exp",
)

# Minus the log-likelihood, less its constant, with s the logarithm of the variance.
GAUSSIAN = Loss(
    lambda z, s, y: 0.5 * (s + (z - y) ** 2 * np.exp(-s)),
    lambda z, s, y: ((z - y) * np.exp(-s), 0.5 - 0.5 * (z - y) ** 2 * np.exp(-s)),
    parts=2,
)

BINARY_CROSS_ENTROPY = Loss(
    lambda z, y: np.maximum(z, 0) - z * y + np.log1p(np.exp(-abs(z))),
    lambda z, y: expit(z) - y,
    link="logistic",
)

# Softmax couples a row's outputs, so here z is the log-probability and p the probability.
# The derivative is in the raw output all the same.
CATEGORICAL_CROSS_ENTROPY = Loss(lambda z, p, y: -y * z, lambda z, p, y: p - y, link="softmax")


def smoothed(loss: Loss, share: float, classes: int) -> Loss:
    """Cross-entropy with `share` of each target spread evenly over the classes."""

    def on_mixed_target(function: Callable[..., Values]) -> Callable[..., Values]:
        return lambda *values: function(*values[:-1], values[-1] * (1 - share) + share / classes)

    return Loss(on_mixed_target(loss.value), on_mixed_target(loss.derivative), loss.link)


def linear_above(loss: Loss, bound: float) -> Loss:
    """Goes on along its tangent where z passes `bound`, so that large steps cannot overflow."""

    def derivative(z: Values, y: Values) -> Values:
        return loss.derivative(np.minimum(z, bound), y)

    def value(z: Values, y: Values) -> Values:
        return loss.value(np.minimum(z, bound), y) + np.maximum(z - bound, 0) * derivative(z, y)

    return Loss(value, derivative, loss.link)


def huber(delta: float) -> Loss:
    """Squared within `delta` of the target, and absolute beyond."""

    def derivative(z: Values, y: Values) -> Values:
        return np.clip(z - y, -delta, delta)

    return Loss(lambda z, y: derivative(z, y) * (z - y - 0.5 * derivative(z, y)), derivative)


def quantile(level: float) -> Loss:
    """The pinball loss, which is least at the given quantile of the targets."""

    def derivative(z: Values, y: Values) -> Values:
        return np.where(z > y, 1 - level, -level)

    return Loss(lambda z, y: derivative(z, y) * (z - y), derivative)


REGRESSION_LOSSES: dict[str, Callable[[float, float], Loss]] = {
    "squared_error": lambda delta, level: SQUARED,
    "absolute_error": lambda delta, level: ABSOLUTE,
    "huber": lambda delta, level: huber(delta),
    "quantile": lambda delta, level: quantile(level),
    "poisson": lambda delta, level: POISSON,
    "gaussian": lambda delta, level: GAUSSIAN,
}
"""The losses that regressors take by name, given their `huber_delta` and `quantile`."""
