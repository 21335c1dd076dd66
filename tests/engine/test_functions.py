"""The vector polynomials against NumPy and SciPy in higher precision."""

import numpy as np
import pytest
from scipy.special import erf, expit
from support import new_network

from axonal import nn
from axonal.engine.cpu.runtime.executor import CpuExecutor
from axonal.nn.graph import Graph


def compiled(function, values):
    graph = Graph(training=False)
    graph.write_feed(graph.map(function, graph.read_feed(1)))
    results = np.empty((len(values), 1), values.dtype)
    CpuExecutor(graph.program(values.dtype, 64), {}).run((values[:, None], results))
    return results[:, 0]


def samples(dtype):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.exp(random.uniform(np.log(info.tiny) + 1, np.log(info.max) - 1, 20_000))
    spans = [random.uniform(-span, span, 20_000) for span in (1, 7, np.log(info.max))]
    return np.concatenate([sizes, -sizes, *spans, 1 + spans[0] / 100]).astype(dtype)


FUNCTIONS = [np.exp, np.expm1, np.log, np.log1p, np.tanh, erf, np.sqrt, expit]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_error_in_units_of_the_last_place(function, dtype):
    values, info = samples(dtype), np.finfo(dtype)
    with np.errstate(all="ignore"):
        exact = function(values.astype(np.float64 if function is erf else np.longdouble))
    normal = (np.abs(exact) > 8 * info.tiny) & (np.abs(exact) < info.max / 2)
    errors = np.abs(compiled(function, values)[normal] - exact[normal])
    assert normal.sum() > 40_000
    assert (errors / np.spacing(np.abs(exact[normal]).astype(dtype))).max() <= 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_special_values(function, dtype):
    values = np.array([0, -1, 1e4, -1e4, np.inf, -np.inf, np.nan], dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(function, values), function(values), rtol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where((x > -1) & ~(x >= 2) | (x == -2), x**3, -abs(x)),
        lambda x: np.clip(x, -1, 1.5) * np.sign(x) + (x != 0) + (x <= 1),
        lambda x: 2**x + abs(x) ** 0.5 + (5 + x) ** -2 + np.square(x) + np.ones_like(x),
        lambda x: np.maximum(0.5, x) + np.minimum(-0.5, x),
    ],
)
def test_formulas_mean_what_they_mean_in_numpy(function):
    values = np.r_[np.linspace(-3, 3, 25), np.nan]
    np.testing.assert_allclose(compiled(function, values), function(values), rtol=1e-14)


@pytest.mark.parametrize(
    ("function", "message"),
    [(np.arctan, "cannot use 'arctan'"), (lambda x: x if x > 0 else 0, "numpy.where")],
)
def test_an_activation_that_cannot_compile_says_why(function, message):
    activation = nn.ActivationFunction("odd", function, lambda x, y: function(x))
    with pytest.raises(TypeError, match=message):
        new_network([nn.Activation(activation)], 2)
