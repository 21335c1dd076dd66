"""`check_gradients` and `trace` on grids, running statistics and fixed weights."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from axonal import NetworkClassifier, check_gradients, nn, trace

DIGITS, LABELS = load_digits(return_X_y=True)
X, Y = DIGITS[:20] / 16, LABELS[:20]
WRONG = nn.ActivationFunction("nearly", np.tanh, lambda x, y: 1.001 * (1 - y * y))
WRONG_LEAK = nn.ActivationFunction(
    "leak", lambda x: np.maximum(x, 0.1 * x), lambda x, y: np.where(x > 0, 1.0, 0.0)
)


class Fixed(nn.Layer):
    def forward(self, x):
        return x * self.parameter(x, "gains", (1, x.width), 2.0, learned=False)


def convolutional(activation, side=8):
    layers = [nn.Unflatten(side, side), nn.RandomShift(1), nn.Conv(4), nn.Activation(activation)]
    layers += nn.MaxPool(), nn.Residual([nn.Conv(4), nn.BatchNorm()]), nn.Dropout(0.2)
    return NetworkClassifier([*layers, nn.Flatten(), Fixed()], random_state=0)


def recurrent(activation):
    layers = [nn.Unflatten(8, 1), nn.GRU(3), nn.LayerNorm(), nn.Elman(3, activation)]
    return NetworkClassifier([*layers, nn.GlobalPool()], random_state=0)


@pytest.mark.parametrize(
    ("build", "faulty"), [(convolutional, "[3] Activation(nearly)"), (recurrent, "[3] Elman")]
)
def test_the_faulty_layer_is_named(build, faulty):
    assert check_gradients(build("tanh"), X, Y)
    assert check_gradients(build(WRONG), X, Y, raise_error=False).faulty == [faulty]


def test_thousands_of_ties_in_a_blank_background_neither_fail_nor_hide_a_fault():
    large = np.kron(X.reshape(-1, 8, 8), np.ones((4, 4))).reshape(len(X), -1)
    assert check_gradients(convolutional("relu", 32), large, Y)
    report = check_gradients(convolutional(WRONG_LEAK, 32), large, Y, raise_error=False)
    assert report.faulty == ["[3] Activation(leak)"]


@pytest.mark.parametrize("build", [convolutional, recurrent])
def test_the_trace_is_the_next_step(build):
    model = build("tanh").set_params(shuffle=False, max_iter=1, executor="array", alpha=0)
    step = trace(model, X, Y)
    ends = [layer.weights[k] + layer.changes[k] for layer in step.layers for k in layer.weights]
    for end, fitted in zip(ends, model.fit(X, Y).weights_, strict=True):
        np.testing.assert_allclose(end, fitted, atol=1e-12)
    assert step.loss == pytest.approx(model.loss_)
    assert all(layer.delta.shape == layer.s.shape and layer.delta.any() for layer in step.layers)
