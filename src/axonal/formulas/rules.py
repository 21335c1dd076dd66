"""The learning rules of a single layer, as the losses that they descend."""

from functools import cache

import numpy as np

from axonal.formulas.activations import ActivationFunction
from axonal.formulas.losses import SQUARED, Loss

# Rosenblatt's rule, for targets of 0 and 1. A row on the plane counts as a mistake.
PERCEPTRON = Loss(
    lambda z, y: np.maximum((1 - 2 * y) * z, 0),
    lambda z, y: np.where((1 - 2 * y) * z >= 0, 1 - 2 * y, 0),
)


@cache
def delta_rule(activation: ActivationFunction) -> Loss:
    """The squared error after an activation. With the identity it is Widrow and Hoff's rule."""
    g, slope = activation.function, activation.derivative
    return Loss(
        lambda z, y: SQUARED.value(g(z), y),
        lambda z, y: SQUARED.derivative(g(z), y) * slope(z, g(z)),
    )


HEBBIAN_RULES = {"hebb": (0.0, 0.0), "oja": (1.0, 2.0), "sanger": (1.0, 1.0)}
"""`(own, earlier)` in `Δw_i = η y_i (x - own · y_i w_i - earlier · Σ_{j<i} y_j w_j)`."""
