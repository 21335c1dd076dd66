"""The formulas' primitives on vectors. LLVM would turn its own vector `exp` into scalar calls."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import erfcx

from axonal.engine.cpu.codegen.emitter import Emitter
from axonal.engine.cpu.codegen.values import Value
from axonal.formulas.noise import scramble

# ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058277e-4


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = result * x + coefficient
    return result


def _terms(emitter: Emitter, for_float32: int, for_float64: int) -> range:
    """As many terms of a series as leave an error under half a unit in the last place."""
    return range(for_float32 if emitter.size == 4 else for_float64)


def _rounding_shift(emitter: Emitter) -> float:
    """Adding this rounds to a whole number, which then stands in the lowest bits."""
    return 1.5 * 2.0 ** np.finfo(emitter.dtype).nmant


def _split_exp(emitter: Emitter, x: Value) -> tuple[Value, Value]:
    """`exp(x) = 2**n * (1 + rest)`. Gives n, in the lowest bits of an integer, and the rest."""
    shifted = x * math.log2(math.e) + _rounding_shift(emitter)
    r = _remainder(x, shifted - _rounding_shift(emitter))
    return shifted.convert("bitcast", emitter.bits), r + r * r * _polynomial(r, _exp_tail(emitter))


def _remainder(x: Value, whole: Value) -> Value:
    return x - whole * _LN2_HIGH - whole * _LN2_LOW


def _exp_tail(emitter: Emitter) -> list[float]:
    """`(exp(r) - 1 - r) / r²` up to ±ln 2 / 2. Taylor's own series would need more terms."""
    taylor = np.polynomial.Polynomial([1 / math.factorial(n + 2) for n in range(16)])
    series = taylor.convert([-math.log(2) / 2, math.log(2) / 2], np.polynomial.Chebyshev)
    return list(series.truncate(len(_terms(emitter, 5, 11))).convert(kind=type(taylor)).coef)


def _power_of_two(emitter: Emitter, exponent: Value) -> Value:
    info = np.finfo(emitter.dtype)
    return ((exponent + (info.maxexp - 1)) << info.nmant).convert("bitcast", emitter.vector)


def _expit(emitter: Emitter, x: Value) -> Value:
    """Unlike `exp`, it may take 2**n as 0 or as infinite at the ends of the exponent's range."""
    info = np.finfo(emitter.dtype)
    bias = info.maxexp - 1
    x = x.maximum(-(bias + 1) * math.log(2)).minimum(bias * math.log(2))
    shifted = x * -math.log2(math.e) + (_rounding_shift(emitter) + bias)
    r = _remainder(x, (_rounding_shift(emitter) + bias) - shifted)
    series = [term * (-1) ** n for n, term in enumerate([1, 1, *_exp_tail(emitter)])]
    scale = (shifted.convert("bitcast", emitter.bits) << info.nmant).convert("bitcast", x.type)
    return 1 / (1 + scale * _polynomial(r, series))


def _exp(emitter: Emitter, x: Value) -> Value:
    limit = 1.25 * math.log(np.finfo(emitter.dtype).max)
    exponent, rest = _split_exp(emitter, x.maximum(-limit).minimum(limit))
    # In two factors, so that the result overflows and underflows where it should.
    half = exponent >> 1
    return (1 + rest) * _power_of_two(emitter, half) * _power_of_two(emitter, exponent - half)


def _expm1(emitter: Emitter, x: Value) -> Value:
    limit = math.log(np.finfo(emitter.dtype).max) + 0.25
    exponent, rest = _split_exp(emitter, x.maximum(-50).minimum(limit))
    half_scale = _power_of_two(emitter, exponent - 1)
    return (abs(x) < 1e-20).choose(x, 2 * (half_scale * rest + (half_scale - 0.5)))


def _tanh(emitter: Emitter, x: Value) -> Value:
    exponent, rest = _split_exp(emitter, 2 * abs(x).minimum(20))
    scale = _power_of_two(emitter, exponent)
    growth = scale * rest + (scale - 1)
    return (growth / (growth + 2)).intrinsic("copysign", x)


def _log(emitter: Emitter, x: Value) -> Value:
    """`x = 2**n * m` with m within a factor √2 of 1, and `log m = 2 atanh((m - 1) / (m + 1))`."""
    info = np.finfo(emitter.dtype)
    bits = x.convert("bitcast", emitter.bits)
    one, root = (emitter.constant(c).convert("bitcast", emitter.bits) for c in (1, math.sqrt(0.5)))
    biased = (bits + one - root) >> info.nmant
    m = (bits + one - (biased << info.nmant)).convert("bitcast", emitter.vector)
    shift = emitter.constant(_rounding_shift(emitter))
    n = (biased + shift.convert("bitcast", emitter.bits)).convert("bitcast", emitter.vector)
    n = n - (_rounding_shift(emitter) + info.maxexp - 1)
    s = (m - 1) / (m + 1)
    series = _polynomial(s * s, [2 / (2 * k + 3) for k in _terms(emitter, 4, 10)])
    result = n * _LN2_HIGH + (2 * s + (s * s * s * series + n * _LN2_LOW))
    result = (x < math.inf).choose(result, x)
    return (x > 0).choose(result, (x == 0).choose(-math.inf, emitter.constant(math.nan)))


def _log1p(emitter: Emitter, x: Value) -> Value:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return _log(emitter, rounded) + (abs(lost) < 1).choose(lost, 0)


def _erf(emitter: Emitter, x: Value) -> Value:
    """Taylor's series below 1. Above, `1 - exp(-x²) erfcx(x)`, where erfcx is smooth in 1/x."""
    taylor = [(-1) ** n / math.factorial(n) / (2 * n + 1) for n in _terms(emitter, 11, 19)]
    near = x * _polynomial(x * x, [term * 2 / math.sqrt(math.pi) for term in taylor])
    end = 4 if emitter.size == 4 else 6  # From here on, erf rounds to 1.
    points = np.linspace(1 / (end + 1), 0.5, 1000)
    fit = np.polynomial.Chebyshev.fit(points, erfcx(1 / points - 1), len(_terms(emitter, 6, 17)))
    offset, scale = map(float, fit.mapparms())
    size = abs(x).minimum(end)
    tail = _polynomial(
        scale / (size + 1) + offset, list(np.polynomial.chebyshev.cheb2poly(fit.coef))
    )
    far = (1 - _exp(emitter, -size * size) * tail).intrinsic("copysign", x)
    return (size < 1).choose(near, far)


def _noise(emitter: Emitter, first: Value, second: Value) -> Value:
    counters = (counter.convert("fptosi", emitter.counters) for counter in (first, second))
    return scramble(*counters).convert("sitofp", emitter.vector)


def _maximum(a: Value, b: Value) -> Value:
    return (b != b).choose(b, a.maximum(b))


def _minimum(a: Value, b: Value) -> Value:
    return (b != b).choose(b, a.minimum(b))


def primitives(emitter: Emitter) -> dict[str, Callable[..., Value]]:
    """A truth value is the number 0 or 1 here, and LLVM turns it back into a mask."""
    one, zero = emitter.constant(1), emitter.constant(0)

    def truth(test: Callable[..., Value]) -> Callable[..., Value]:
        return lambda *arguments: test(*arguments).choose(one, zero)

    elementary = (_exp, _expm1, _log, _log1p, _tanh, _erf, _expit, _noise)
    return {
        **{function.__name__[1:]: partial(function, emitter) for function in elementary},
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "divide": operator.truediv,
        "negative": operator.neg,
        "absolute": abs,
        "maximum": _maximum,
        "minimum": _minimum,
        "floor": lambda x: x.intrinsic("floor"),
        "sqrt": lambda x: x.intrinsic("sqrt"),
        "where": lambda condition, a, b: (condition != 0).choose(a, b),
        "less": truth(operator.lt),
        "less_equal": truth(operator.le),
        "greater": truth(operator.gt),
        "greater_equal": truth(operator.ge),
        "equal": truth(operator.eq),
        "not_equal": truth(operator.ne),
        "bitwise_and": truth(lambda a, b: (a != 0) & (b != 0)),
        "bitwise_or": truth(lambda a, b: (a != 0) | (b != 0)),
        "invert": truth(lambda a: a == 0),
    }
