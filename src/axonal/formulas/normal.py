"""Normal random numbers from uniform ones, in the primitives that every executor has."""

import numpy as np

from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.tracing import Values


def normal_quantile(uniform: Values) -> Values:
    """The inverse of the normal distribution function, within 0.00045: Hastings' approximation."""
    tail = np.maximum(np.minimum(uniform, 1 - uniform), 0.5 / NOISE_RANGE)
    t = np.sqrt(-2 * np.log(tail))
    numerator = 2.515517 + t * (0.802853 + t * 0.010328)
    distance = t - numerator / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    return np.where(uniform < 0.5, -distance, distance)
