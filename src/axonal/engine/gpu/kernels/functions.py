"""The formulas' primitives that Triton lacks. Its interpreter cannot call CUDA's own."""

import triton
import triton.language as tl

# Below this, the series up to x⁷ is exact in float32. Above it, `exp(x) - 1` loses only two bits.
_SERIES_BOUND = tl.constexpr(0.35)
# From here on, tanh is 1 in float32.
_SATURATED = tl.constexpr(10.0)


@triton.jit
def expm1(x: tl.tensor) -> tl.tensor:
    tail = 1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040)))
    series = x + x * x * (1 / 2 + x * (1 / 6 + x * tail))
    return tl.where(tl.abs(x) < _SERIES_BOUND, series, tl.exp(x) - 1)


@triton.jit
def log1p(x: tl.tensor) -> tl.tensor:
    """The logarithm of the rounded sum, less the first-order effect of that rounding."""
    rounded = 1 + x
    return tl.log(rounded) - tl.where(tl.abs(x) < 1, (rounded - 1 - x) / rounded, 0.0)


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    grown = expm1(2 * tl.minimum(x, _SATURATED, tl.PropagateNan.ALL))
    return grown / (grown + 2)
