import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from support import ARCHITECTURES

from axonal import MLPClassifier, MLPRegressor, NetworkRegressor, check_gradients, nn
from axonal.formulas.activations import ACTIVATIONS
from axonal.formulas.losses import REGRESSION_LOSSES
from axonal.nn import KolmogorovArnold
from axonal.theory import GradientError

X = np.random.default_rng(0).normal(size=(40, 3))
Y = abs(X[:, :2])
SLIGHTLY_WRONG = nn.ActivationFunction("nearly", np.tanh, lambda x, y: 1.001 * (1 - y * y))


@dataclass(eq=False)
class Scale(nn.Layer):
    slope: float = 1.0

    def forward(self, x):
        gains = self.parameter(x, "gains", (1, x.width), 1.5)
        slopes = lambda x, g, y: g, lambda x, g, y: self.slope * x
        return nn.ops.elementwise(lambda x, g: x * g, slopes, x, gains)


class Twice(nn.Layer):
    """Calls its part directly, and keeps it out of sight."""

    def __init__(self, layer):
        self._parts = {"layer": layer}

    def forward(self, x):
        return self._parts["layer"].forward(self._parts["layer"].forward(x))


class Detached(nn.Layer):
    def forward(self, x):
        return x + nn.Tensor(x.graph, x.graph.map(np.square, x.buffer))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_right_layers_pass(name):
    report = check_gradients(NetworkRegressor(ARCHITECTURES[name](4, 3), random_state=0), X, Y)
    assert report
    assert all(report.errors.values())


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_passes_in_a_float32_model_with_dropout(activation):
    model = MLPClassifier((6, 5), activation, dropout=0.4, precision="float32", random_state=0)
    assert check_gradients(model, X.astype(np.float32), np.arange(40) % 3)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_every_loss_passes(loss):
    assert check_gradients(MLPRegressor(loss, 4, alpha=0.5, random_state=0), X, Y)


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_the_verdict_does_not_depend_on_the_scale(size):
    for slope in (1, 1.01):
        layers = [Scale(slope), nn.Dense(9), nn.Activation("relu"), KolmogorovArnold(terms=3)]
        model = NetworkRegressor(layers, random_state=0)
        assert bool(check_gradients(model, X * size, Y, raise_error=False)) == (slope == 1)


def test_units_that_sit_on_their_kinks_pass_and_the_model_is_unchanged():
    model = MLPRegressor("absolute_error", (4, 4), max_iter=1, executor="array").fit(X, Y)
    for bias in model.intercepts_:
        bias[...] = 0
    before, zeros = pickle.dumps(model), np.zeros_like(X)
    assert check_gradients(model, zeros, 0 * Y)
    assert pickle.dumps(model) == before
    assert not zeros.any()


@pytest.mark.parametrize(
    ("layer", "faulty", "part"),
    [
        (nn.Activation(SLIGHTLY_WRONG), ["[1] Activation(nearly)"], "input"),
        (Scale(-1), ["[1] Scale"], "Scale.gains"),
        (Scale(np.nan), ["[1] Scale"], "Scale.gains"),
        (Detached(), ["[1] Detached"], "input"),
        (nn.Add([[nn.Dense(4), Scale(2)], []]), ["[1] Add > [1] Scale"], "Scale.gains"),
        (Twice(Scale(2)), ["[1] Twice > [0] Scale", "[1] Twice > [1] Scale"], "Scale.gains"),
    ],
)
def test_the_faulty_layer_is_named(layer, faulty, part):
    model = NetworkRegressor([nn.Dense(4), layer, nn.Dropout(0.2), Scale()], random_state=0)
    report = check_gradients(model, X, Y, raise_error=False)
    assert report.faulty == faulty
    assert [name for name, error in report.errors[faulty[0]].items() if error > 1e-5] == [part]
    with pytest.raises(GradientError) as raised:
        check_gradients(model, X, Y)
    assert faulty[0] in str(raised.value).splitlines()[0]
    assert "forward" not in vars(layer)
