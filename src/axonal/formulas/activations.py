"""Activation functions, each beside its derivative."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import erf, expit

from axonal.formulas.tracing import Values


@dataclass(frozen=True)
class ActivationFunction:
    """An activation of your own: an element-wise function and its slope, in NumPy.

    Parameters
    ----------
    name : str
        Names it in a model file.
    function : callable
        `y = function(x)`.
    derivative : callable
        The slope `derivative(x, y)`. One that reads only `y` is faster: `x` need not be kept.
    """

    name: str
    function: Callable[[Values], Values]
    derivative: Callable[[Values, Values], Values]


_LEAK = 0.01
_SELU_SCALE = 1.0507009873554805
_SELU_FLOOR = _SELU_SCALE * 1.6732632423543772


def _normal_cdf(x: Values) -> Values:
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


def _normal_density(x: Values) -> Values:
    return np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        ActivationFunction("identity", lambda x: x, lambda x, y: 1.0),
        ActivationFunction("sign", lambda x: np.where(x < 0, -1.0, 1.0), lambda x, y: 0.0),
        ActivationFunction("step", lambda x: np.where(x < 0, 0.0, 1.0), lambda x, y: 0.0),
        ActivationFunction("exp", np.exp, lambda x, y: y),
        ActivationFunction("logistic", expit, lambda x, y: y * (1 - y)),
        ActivationFunction("tanh", np.tanh, lambda x, y: 1 - y * y),
        ActivationFunction("relu", lambda x: np.maximum(x, 0), lambda x, y: y > 0),
        ActivationFunction(
            "leaky_relu",
            lambda x: np.maximum(x, _LEAK * x),
            lambda x, y: np.where(y > 0, 1.0, _LEAK),
        ),
        ActivationFunction(
            "selu",
            lambda x: np.where(x > 0, _SELU_SCALE * x, _SELU_FLOOR * np.expm1(np.minimum(x, 0))),
            lambda x, y: np.where(y > 0, _SELU_SCALE, y + _SELU_FLOOR),
        ),
        ActivationFunction(
            "gelu",
            lambda x: x * _normal_cdf(x),
            lambda x, y: _normal_cdf(x) + x * _normal_density(x),
        ),
        ActivationFunction("silu", lambda x: x * expit(x), lambda x, y: y + expit(x) * (1 - y)),
    )
}


def as_function(activation: str | ActivationFunction) -> ActivationFunction:
    return ACTIVATIONS[activation] if isinstance(activation, str) else activation


def softmax_numerator(x: Values, row_maximum: Values) -> Values:
    """Softmax is this over its sum along the row. The shift keeps `exp` from overflowing."""
    return np.exp(x - row_maximum)


def softmax_gradient(y: Values, gradient: Values, row_mean: Values) -> Values:
    """Carries a gradient back through softmax; `row_mean` is the row's sum of `y * gradient`."""
    return y * (gradient - row_mean)
