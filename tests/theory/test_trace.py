import copy
import io
import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from support import ARCHITECTURES

import axonal
from axonal import MLPClassifier, MLPRegressor, NetworkRegressor, nn

PLAIN = {"solver": "sgd", "momentum": 0, "alpha": 0, "learning_rate_init": 0.5}
X = np.random.default_rng(0).normal(size=(12, 3))


def test_a_hand_calculation_with_logistic_outputs_and_the_squared_error():
    W1, b1 = np.array([[0.15, 0.25], [0.2, 0.3]]), np.full(2, 0.35)
    W2, b2 = np.array([[0.4, 0.5], [0.45, 0.55]]), np.full(2, 0.6)
    x, y = np.array([0.05, 0.1]), np.array([0.01, 0.99])
    layers = [[nn.Dense(2), nn.Activation("logistic")] for _ in range(2)]
    model = NetworkRegressor(layers, add_output=False, **PLAIN)
    step = axonal.trace(model, x, y, [W1, b1, W2, b2])
    hidden = expit(s1 := x @ W1 + b1)
    output = expit(s2 := hidden @ W2 + b2)
    delta2 = (output - y) * output * (1 - output)
    delta1 = W2 @ delta2 * hidden * (1 - hidden)
    by_hand = [(x, s1, hidden, delta1), (hidden, s2, output, delta2)]
    for layer, (given, s, out, delta) in zip(step.layers, by_hand, strict=True):
        np.testing.assert_allclose(np.vstack([layer.s, layer.output, layer.delta]), [s, out, delta])
        np.testing.assert_allclose(layer.changes["weights"], -0.5 * np.outer(given, delta))
        np.testing.assert_allclose(layer.changes["bias"][0], -0.5 * delta)
    assert step.loss == pytest.approx(((output - y) ** 2).sum() / 2)
    for text in (str(step), step._repr_html_()):
        for part in ("½ Σ (ŷ - y)²", "δ = +∂E/∂s", "/ 1", "ΔW = -0.5 G", f"{delta1[1]:.6g}"):
            assert part in text
    assert not hasattr(model, "weights_")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (MLPClassifier((4, 3), dropout=0.3, class_weight={0: 3, 1: 1, 2: 1}), np.arange(12) % 3),
        (MLPRegressor("huber", 4, "tanh", solver="sgd", alpha=0.1), X[:, :2]),
        (NetworkRegressor(ARCHITECTURES["residual"](3, 2), **PLAIN), X[:, 0]),
    ],
)
def test_it_is_the_step_that_the_fast_executor_takes_next(model, y):
    def weights():
        if hasattr(model, "weights_"):
            return [matrix.copy() for matrix in model.weights_]
        pairs = zip(model.coefs_, model.intercepts_, strict=True)
        return [np.array(matrix, ndmin=2) for pair in pairs for matrix in pair]

    model.set_params(random_state=0, shuffle=False, max_iter=1, learning_rate_init=0.01)
    first = axonal.trace(model, X, y)
    model.fit(X, y)
    ends = [layer.weights[k] + layer.changes[k] for layer in first.layers for k in layer.weights]
    for end, fitted in zip(ends, weights(), strict=True):
        np.testing.assert_allclose(end, fitted, atol=1e-12)
    before, state = weights(), pickle.dumps(model)
    second = axonal.trace(model, X, y)
    assert pickle.dumps(model) == state
    model.partial_fit(X, y)
    changes = [change for layer in second.layers for change in layer.changes.values()]
    for change, old, new in zip(changes, before, weights(), strict=True):
        np.testing.assert_allclose(change, new - old, atol=1e-12)


def test_the_printed_average_gives_the_change_even_under_dropout():
    model = MLPClassifier((5,), dropout=0.5, random_state=0, **PLAIN | {"alpha": 0.3})
    y = np.arange(12) % 3
    step = axonal.trace(model, sparse.csr_array(X), y)
    assert step.conventions["average"].startswith("G = (xᵀ δ + 0.3 W) / 12")
    first, last = step.layers
    for given, layer in [(X, first), (first.output, last)]:
        gradient = (given.T @ layer.delta + 0.3 * layer.weights["weights"]) / 12
        np.testing.assert_allclose(layer.changes["weights"], -0.5 * gradient)
    np.testing.assert_allclose(last.output, softmax(last.s, axis=1))
    np.testing.assert_allclose(last.delta, last.output - np.eye(3)[y])


def test_one_label_needs_the_classes_unless_it_is_a_bit():
    model = MLPClassifier((100,), random_state=np.random.RandomState(0))
    draws = copy.deepcopy(model.random_state)
    assert axonal.trace(model, X[0], 1).layers[-1].delta < 0
    step = axonal.trace(model, X[0], "cat", classes=["cat", "dog"])
    assert step.layers[-1].delta > 0
    assert max(map(len, str(step).split("Input")[1].splitlines())) < 120
    assert model.random_state.random() == draws.random()
    with pytest.raises(ValueError, match="classes"):
        axonal.trace(model, X[0], "cat")


def test_bad_input_is_explained():
    with pytest.raises(ValueError, match="shapes"):
        axonal.trace(MLPRegressor(hidden_layer_sizes=2), X[0], 1.0, [np.eye(2)])
    with pytest.raises(ValueError, match="lbfgs"):
        axonal.trace(MLPRegressor(solver="lbfgs"), X[0], 1.0)
    with pytest.raises(TypeError, match="not Ridge"):
        axonal.trace(Ridge(), X[0], 1.0)


@pytest.mark.parametrize("model", [MLPClassifier((9,)), axonal.Perceptron(), axonal.Adaline()])
def test_it_prints_on_a_console_without_greek_letters(model, monkeypatch):
    step, console = axonal.trace(model, np.eye(9), np.arange(9) % 2), io.BytesIO()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(console, "cp1252"))
    print(step, flush=True)
    assert "delta" in console.getvalue().decode("ascii")
