"""Random numbers as a function of two counters, so that no thread or order can change them."""

import numpy as np

from axonal.formulas.tracing import Symbol, Values

NOISE_RANGE = 1 << 24
"""Counters and results are whole numbers below this, which float32 holds exactly."""


def scramble(first: Values, second: Values) -> Values:
    """Hashes two unsigned 32-bit counters to 24 bits, with MurmurHash3's final multipliers."""
    bits = first * 0x9E3779B1 + second
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits >> 8


def noise(first: Values, second: Values) -> Values:
    """A whole number, uniform below `NOISE_RANGE`, for each pair of counters."""
    if isinstance(first, Symbol) or isinstance(second, Symbol):
        return Symbol("noise", first, second)
    return scramble(*(np.atleast_1d(counter).astype(np.uint32) for counter in (first, second)))


def normal_quantile(uniform: Values) -> Values:
    """The inverse of the normal distribution function, within 0.00045: Hastings' approximation."""
    tail = np.maximum(np.minimum(uniform, 1 - uniform), 0.5 / NOISE_RANGE)
    t = np.sqrt(-2 * np.log(tail))
    numerator = 2.515517 + t * (0.802853 + t * 0.010328)
    distance = t - numerator / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    return np.where(uniform < 0.5, -distance, distance)
