"""`check_gradients` and `trace` on images, sequences and running statistics."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.datasets import load_digits

from axonal import NetworkClassifier, check_gradients, nn, trace
from axonal.engine.windows import Window
from axonal.nn import grid_ops

DIGITS, LABELS = load_digits(return_X_y=True)
X, Y = DIGITS[:20] / 16, LABELS[:20]
WRONG = nn.ActivationFunction("nearly", np.tanh, lambda x, y: 1.001 * (1 - y * y))
WRONG_LEAK = nn.ActivationFunction(
    "leak", lambda x: np.maximum(x, 0.1 * x), lambda x, y: np.where(x > 0, 1.0, 0.0)
)


class Step(nn.Layer):
    def __init__(self, function, *arguments):
        self.function, self.arguments = function, arguments

    def forward(self, x):
        return self.function(x, *self.arguments)


@dataclass(eq=False)
class Filters(nn.Layer):
    def forward(self, x):
        weights = self.parameter(x, "weights", (9 * x.width, 4), lambda r, s: r.normal(0, 0.3, s))
        filtered = grid_ops.convolve(x, weights, Window(x.grid, (3, 3)))
        return filtered + self.parameter(x, "bias", (1, 4), 0.1)


@dataclass(eq=False)
class Loop(nn.Layer):
    cell: list

    def forward(self, x):
        def step(state):
            return nn.apply(self.cell, nn.ops.concatenate(x, state))

        return grid_ops.scan(x, 3, step)


@dataclass(eq=False)
class Counting(nn.Layer):
    """Changes a parameter as it goes forward, as running statistics do."""

    def forward(self, x):
        calls = self.parameter(x, "calls", (1, x.width), 1.0)
        scale = x.graph.map(np.sqrt, calls.buffer)
        x.graph.on_backward(
            scale, calls.buffer, lambda g: x.graph.map(lambda g, s: g / (2 * s), g, scale)
        )
        x.graph.assign(calls.buffer, lambda calls: calls + 1, calls.buffer)
        return x * nn.Tensor(x.graph, scale)


def halve(x):
    return grid_ops.pool(x, Window(x.grid, (2, 2), (2, 2)), "max")


def shift(x):
    down, across = (grid_ops.site_constant(x, places + 0.5) for places in np.indices(x.grid))
    zero = nn.ops.row_sum(x) * 0
    return grid_ops.warp(x, zero + down, zero + across, smooth=True)


def convolutional(activation, side=8):
    layers = [Step(grid_ops.unflatten, (side, side)), Step(shift), Filters()]
    layers += nn.Activation(activation), Step(halve), nn.Dropout(0.2), Step(grid_ops.flatten)
    return NetworkClassifier([*layers, Counting()], random_state=0)


def recurrent(activation):
    loop = Loop([nn.Dense(3), nn.Activation(activation)])
    layers = [Step(grid_ops.unflatten, (8, 1)), loop, Step(grid_ops.site_sum)]
    return NetworkClassifier(layers, random_state=0)


@pytest.mark.parametrize(
    ("build", "faulty"),
    [(convolutional, "[3] Activation(nearly)"), (recurrent, "[1] Loop > [1] Activation(nearly)")],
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
    model = build("tanh").set_params(shuffle=False, max_iter=1, executor="array")
    step = trace(model, X, Y)
    ends = [layer.weights[k] + layer.changes[k] for layer in step.layers for k in layer.weights]
    for end, fitted in zip(ends, model.fit(X, Y).weights_, strict=True):
        np.testing.assert_allclose(end, fitted, atol=1e-12)
    assert all(layer.delta.shape == layer.s.shape and layer.delta.any() for layer in step.layers)
