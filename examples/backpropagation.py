"""One step of backpropagation through a 2-2-1 network, and the same step by hand."""

import numpy as np

import axonal
from axonal import plots

model = axonal.MLPRegressor(
    hidden_layer_sizes=(2,),
    activation="logistic",
    solver="sgd",
    learning_rate_init=0.5,
    momentum=0,
    alpha=0,
)
W1, b1 = np.array([[0.1, -0.2], [0.4, 0.3]]), np.array([0.0, 0.1])
W2, b2 = np.array([[0.5], [-0.6]]), np.array([0.2])
x, y = np.array([1.0, 2.0]), 1.0

step = axonal.trace(model, x, y, weights=[W1, b1, W2, b2])
print(step)
plots.computational_graph(step).figure.savefig("backpropagation.png")

hidden = 1 / (1 + np.exp(-(x @ W1 + b1)))
output_delta = hidden @ W2 + b2 - y
hidden_delta = (W2 @ output_delta) * hidden * (1 - hidden)
assert np.allclose(step.layers[0].delta, hidden_delta)
assert np.allclose(step.layers[0].changes["weights"], -0.5 * np.outer(x, hidden_delta))
