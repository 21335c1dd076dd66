"""The history of a single layer, its trace, and the figures that are drawn from them."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit, softmax
from sklearn.base import clone

import axonal
from axonal import Adaline, LogisticNetwork, Perceptron, nn, plots, theory

BITS, AND = theory.boolean_inputs(2), np.array([0, 0, 0, 1])
X = np.random.default_rng(0).normal(size=(30, 2))
TWO, THREE = (X[:, 0] > X[:, 1] + 0.3).astype(int), np.c_[X, -X.sum(1)].argmax(1)


@pytest.fixture
def axes():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def test_the_perceptrons_history_is_the_rule_by_hand():
    model = Perceptron(history="step", shuffle=False).fit(BITS, AND)
    path, mistakes = [np.zeros(3)], []
    while mistakes[-1:] != [0]:
        mistakes.append(0)
        for row, sign in zip(np.c_[BITS, np.ones(4)], 2 * AND - 1, strict=True):
            wrong = sign * (path[-1] @ row) <= 0
            path.append(path[-1] + wrong * sign * row)
            mistakes[-1] += wrong
    np.testing.assert_array_equal(np.c_[model.coef_history_[:, 0], model.intercept_history_], path)
    assert model.mistakes_.tolist() == mistakes
    by_epoch = Perceptron(history="epoch", shuffle=False).fit(BITS, AND)
    np.testing.assert_array_equal(by_epoch.coef_history_, model.coef_history_[::4])


@pytest.mark.parametrize("history", ["epoch", "step"])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Perceptron(penalty="l2", max_iter=4), THREE),
        (Perceptron(max_iter=30), THREE),
        (Adaline(max_iter=4, learning_rate="invscaling"), TWO),
        (Adaline(max_iter=4, batch_size=8, learning_rate="invscaling"), TWO),
        (LogisticNetwork(), THREE),
    ],
)
def test_a_history_changes_nothing_and_goes_on(model, y, history, tmp_path):
    plain = clone(model).set_params(random_state=0).fit(X, y)
    kept = clone(plain).set_params(history=history).fit(X, y)
    assert plain.coef_history_ is None
    np.testing.assert_allclose(kept.coef_, plain.coef_, rtol=1e-13)  # A penalty rounds by slice.
    np.testing.assert_array_equal(kept.coef_history_[-1], np.atleast_2d(kept.coef_))
    assert len(kept.mistakes_) == kept.n_iter_ and not kept.coef_history_[0].any()
    if isinstance(model, Perceptron):
        assert kept.mistakes_.sum() == kept.n_updates_
    else:
        assert kept.mistakes_[-1] == (kept.predict(X).round() != y).sum()
    axonal.save(kept, tmp_path / "model")
    later = axonal.load(tmp_path / "model").partial_fit(X[:1], y[:1])
    np.testing.assert_array_equal(later.coef_history_[:-1], kept.coef_history_)
    np.testing.assert_array_equal(later.coef_history_[-1], np.atleast_2d(later.coef_))


def test_the_trace_of_a_perceptron_goes_row_by_row():
    model = Perceptron(eta0=0.5)
    step = axonal.trace(model, BITS, AND, [[1, -1], 0.5])
    (layer,) = step.layers
    assert layer.s.ravel().tolist() == [0.5, -1, 1, -1]
    assert layer.delta.ravel().tolist() == [1, 0, 1, -1]
    assert layer.path["weights"][:, :, 0].tolist() == [[1, -1], [1, -1], [0.5, -1], [1, -0.5]]
    assert layer.changes["bias"].item() == -0.5
    assert "η = 0.5" in str(step) and "after each step" in step._repr_html_()
    assert not hasattr(model, "coef_")


def test_the_trace_of_the_modified_delta_rule_on_a_batch():
    W, b = np.array([[0.3], [-0.2]]), 0.1
    model = Adaline("logistic", batch_size="full", learning_rate_init=0.5)
    (layer,) = axonal.trace(model, X, TWO, [W, b]).layers
    output = expit(X @ W + b)
    delta = (output - TWO[:, None]) * output * (1 - output)
    np.testing.assert_allclose(layer.delta, delta)
    np.testing.assert_allclose(layer.changes["weights"], -0.5 * X.T @ delta / 30)


def test_the_trace_of_a_softmax_is_its_next_step():
    model = LogisticNetwork(C=np.inf).partial_fit(X, THREE, [0, 1, 2])
    step = axonal.trace(model, X[0], THREE[0])
    delta = softmax(model.decision_function(X[:1])) - np.eye(3)[THREE[0]]
    np.testing.assert_allclose(step.layers[0].delta, delta)
    rate, before = float(step.conventions["update"].split()[-1]), model.coef_
    change = (model.partial_fit(X[:1], THREE[:1]).coef_ - before).T
    np.testing.assert_allclose(step.layers[0].changes["weights"], change)
    np.testing.assert_allclose(change, -rate * X[:1].T @ delta, rtol=1e-5)


def test_the_trace_of_several_targets_has_a_softmax_for_each():
    step = axonal.trace(axonal.NetworkClassifier(), X, np.c_[THREE, TWO])
    np.testing.assert_allclose(step.layers[0].output[:, :3].sum(axis=1), 1)
    np.testing.assert_allclose(step.layers[0].output[:, 3:].sum(axis=1), 1)


@pytest.mark.parametrize(("points", "inputs"), [(1, 1), (3, 2), (4, 2), (8, 3), (7, 6)])
def test_points_in_general_position_meet_covers_formula(points, inputs):
    found = theory.shattering(np.random.default_rng(0).normal(size=(points, inputs)))
    assert found.realisable == found.cover == len(np.unique(found.labellings, axis=0))
    assert bool(found) == (points <= inputs + 1)


def test_the_corners_of_cubes_have_the_known_numbers_of_threshold_functions():
    square, cube = (theory.shattering(theory.boolean_inputs(n)) for n in (2, 3))
    assert (square.realisable, cube.realisable, cube.cover, cube.total) == (14, 104, 128, 256)
    assert [0, 1, 1, 0] not in square.labellings.tolist()
    assert theory.shattering([[0.1, 0.3], [0.2, 0.6], [0.3, 0.9]]).realisable == 6
    assert theory.shattering([[1.0], [1.0]]).realisable == 2
    with pytest.raises(ValueError, match="max_labellings"):
        theory.shattering(np.eye(40))


@pytest.mark.parametrize(
    ("model", "level"), [(Perceptron(history="step"), 0), (Adaline(history="epoch"), 0.5)]
)
def test_the_last_line_is_the_boundary(axes, model, level):
    last = plots.boundary_history(model.fit(X, TWO), X, TWO, axes, most=3).lines[-1]
    assert 1 < len(axes.lines) <= 3
    ends = np.array([last.get_xy1(), last.get_xy2()])
    np.testing.assert_allclose(ends @ model.coef_.ravel() + model.intercept_, level, atol=1e-9)


def test_the_contours_are_those_of_the_loss(axes):
    model = Adaline(history="step", max_iter=2).fit(X[:, :1], X[:, 1])
    plots.error_surface(model, X[:, :1], X[:, 1], axes)
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), model.coef_history_.ravel())
    contours = axes.collections[0]
    w, b = contours.get_paths()[5].vertices[1]
    loss = 0.5 * np.mean((w * X[:, 0] + b - X[:, 1]) ** 2)
    assert loss == pytest.approx(contours.levels[5], rel=1e-3)


def test_a_dashed_line_is_the_slope_of_its_activation(axes):
    lines = plots.activations(["tanh", "gelu", "identity"], axes).lines
    for function, slope in zip(lines[::2], lines[1::2], strict=True):
        x, y = function.get_data()
        np.testing.assert_allclose(slope.get_ydata(), np.gradient(y, x), atol=1e-3)


def test_the_graph_shows_values_and_gradients(axes):
    model = axonal.MLPRegressor(hidden_layer_sizes=1)
    step = axonal.trace(model, [2.0], 1.0, [[[3.0]], [-1.0], [[0.5]], [1.5]])
    texts = {text.get_text() for text in plots.computational_graph(step, axes).texts}
    forward = {"u1\n6", "s1\n5", "ŷ1\n5", "u2\n2.5", "s2\n4", "E\n4.5"}
    backward = {"∂E/∂s2\n3", "∂E/∂W2\n15", "∂E/∂ŷ1\n1.5", "∂E/∂b1\n1.5", "∂E/∂W1\n3"}
    assert forward | backward <= texts


def test_the_drawn_splines_are_the_networks(axes):
    layer = nn.KolmogorovArnold(pieces=3, low=-4, high=4)
    model = axonal.NetworkRegressor([layer], add_output=False, max_iter=30, executor="array")
    slopes, bias, splines, *outer = model.fit(X, X.prod(axis=1)).weights_
    inner, phi = layer.curves(slopes, splines), layer.curves(outer[0], outer[2])
    span = np.linspace(-1, 1, len(inner))
    total = outer[1].item()
    for q in range(5):
        sums = bias[0, q] + sum(np.interp(X[:, p] / 4, span, inner[:, p, q]) for p in range(2))
        total += np.interp(sums, span, phi[:, q, 0])
    np.testing.assert_allclose(total, model.predict(X), atol=1e-9)
    assert len(plots.network_diagram(model, axes).patches) == 5 * 3


def test_image_and_sequence_networks_are_drawn_layer_by_layer(axes):
    settings, rows = {"epochs": 1}, np.tile(X, 8)
    model = axonal.ImageClassifier(
        architecture=[nn.Conv(16), nn.MaxPool()], augment=[nn.RandomFlip()], **settings
    )
    plots.network_diagram(model.fit(rows.reshape(-1, 4, 4), TWO), axes)
    plots.network_diagram(axonal.SequenceClassifier(units=16, **settings).fit(rows, TWO), axes)
    texts = {text.get_text().replace("\N{MULTIPLICATION SIGN}", "x") for text in axes.texts}
    assert {"Conv\n160\nweights", "2 x 2 x 16", "GRU", "steps x 16", "last step"} <= texts


def test_threshold_units_are_called_so(axes):
    plots.network_diagram(theory.threshold_network([0, 1, 1, 0]), axes)
    plots.network_diagram(Perceptron().fit(BITS, AND), axes)
    assert {"step\n1 unit", "sign\n1 unit"} <= {text.get_text() for text in axes.texts}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.boundary_history(Perceptron().fit(X, TWO), X, TWO), "no history"),
        (lambda: plots.error_surface(Adaline(history="epoch").fit(X, TWO), X, TWO), "two param"),
        (lambda: plots.computational_graph(axonal.trace(Adaline(), X, TWO)), "one example"),
        (lambda: plots.activations("softmax"), "Unknown activation"),
        (lambda: axonal.trace(Adaline(solver="least_squares"), X, TWO), "no steps"),
        (lambda: axonal.trace(Perceptron(), X, TWO, [[1, 2, 3], 0]), "weights of shapes"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
