import math
import pickle
from itertools import product

import numpy as np
import pytest
from scipy.spatial import Delaunay
from sklearn.preprocessing import SplineTransformer
from support import assert_gradients_match_differences, new_network, new_trainer, random_examples

import axonal
from axonal import theory
from axonal.nn import KolmogorovArnold
from axonal.training.backend import Backend


def grid(box, count):
    """The middles of equal cells, and one cell's volume."""
    low, high = np.array(box, float, ndmin=2).T
    middles = np.array(list(product((np.arange(count) + 0.5) / count, repeat=len(low))))
    return low + (high - low) * middles, np.prod((high - low) / count)


def assert_survives_a_file(model, X, folder):
    axonal.save(model, folder / "model.axonal")
    for twin in (axonal.load(folder / "model.axonal"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict(X), model.predict(X))


def test_every_truth_table_of_three_inputs():
    X = theory.boolean_inputs(3)
    assert X.tolist() == [list(row) for row in product((0, 1), repeat=3)]
    for table in product((0, 1), repeat=8):
        assert theory.threshold_network(table).predict(X).tolist() == list(table)


def test_a_large_table_with_several_outputs(tmp_path):
    table, X = np.random.default_rng(0).integers(2, size=(512, 3)), theory.boolean_inputs(9)
    model = theory.threshold_network(table)
    np.testing.assert_array_equal(model.predict(X), table)
    assert model.activation == "step"
    assert_survives_a_file(model, X, tmp_path)


def test_a_function_gets_no_units_for_inputs_that_it_ignores():
    model = theory.threshold_network(lambda *bits: bits[1] and not bits[4], inputs=6)
    np.testing.assert_array_equal(model.coefs_[0].T, [[0, 1, 0, 0, -1, 0]])


@pytest.mark.parametrize(
    ("function", "box", "tolerance", "activation"),
    [
        (math.sin, (-5, 5), 1e-4, "logistic"),
        (abs, (-1, 2), 0.005, "tanh"),
        (lambda x: 1e6 + 1e4 * np.sqrt(x - 1000), (1000.01, 1001), 5, "logistic"),
        (lambda x: 3, (0, 1), 1e-9, "logistic"),
        (lambda x, y: np.sin(3 * x) * np.cos(2 * y), [(-1, 2), (0, 2)], 0.01, "logistic"),
    ],
)
def test_sigmoids_come_within_the_tolerance(function, box, tolerance, activation, tmp_path):
    result = theory.sigmoid_network(function, box, tolerance, activation=activation)
    X, _ = grid(box, 150 if np.ndim(box) == 2 else 20_000)
    worst = abs(result.model.predict(X) - np.vectorize(function)(*X.T)).max()
    assert worst < tolerance
    assert worst <= 1.1 * result.max_error < 1.1 * tolerance
    assert (len(result.model.coefs_), result.model.activation) == (2, activation)
    assert_survives_a_file(result.model, X[:50], tmp_path)


def test_a_construction_can_be_trained_further():
    model = theory.sigmoid_network(np.sin, (0, 3), 0.1).model
    X, _ = grid((0, 3), 50)
    model.set_params(solver="lbfgs", warm_start=True, alpha=0).fit(X, np.sin(X[:, 0]) + 1)
    assert model.score(X, np.sin(X[:, 0]) + 1) > 0.9


@pytest.mark.parametrize("inputs", [2, 3])
def test_the_indicator_of_a_hull(inputs):
    random = np.random.default_rng(inputs)
    vertices, X = random.standard_normal((12, inputs)), random.standard_normal((3000, inputs))
    model = theory.polytope_indicator(vertices=vertices)
    np.testing.assert_array_equal(model.predict(X), Delaunay(vertices).find_simplex(X) >= 0)
    assert model.predict(vertices).all()


def test_a_polytope_includes_its_faces():
    triangle = theory.polytope_indicator([[-1, 0], [0, -1], [1, 1]], [0, 0, 1])
    assert triangle.predict([[0, 0], [0.5, 0.5], [0.5, 0.51], [-0.01, 0]]).tolist() == [1, 1, 0, 0]
    interval = theory.polytope_indicator(vertices=[[3], [1]])
    assert interval.predict([[0], [1], [3], [4]]).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("function", "box", "epsilon"),
    [
        (lambda x, y: x * x + y * y < 1, [(-1, 2), (0, 2)], 0.3),
        (lambda x: 1e9 + np.floor(x) * np.sin(x), (0, 6), 0.1),
        (lambda x, y: 2.5, [(0, 1), (0, 1)], 1e-9),
    ],
)
def test_signs_come_within_epsilon(function, box, epsilon, tmp_path):
    result = theory.sign_network(function, box, epsilon)
    X, volume = grid(box, 200 if np.ndim(box) == 2 else 20_000)
    error = np.sqrt(volume * ((result.model.predict(X) - function(*X.T)) ** 2).sum())
    assert error < epsilon
    assert result.l2_error == pytest.approx(error, rel=0.1)
    assert (len(result.model.coefs_), result.model.activation) == (3, "sign")
    assert_survives_a_file(result.model, X[:50], tmp_path)


def test_hilberts_root_is_the_only_real_one():
    corners = np.array(list(product(*theory.HILBERT_BOX)))
    for a, b, c in np.vstack([corners, grid(theory.HILBERT_BOX, 3)[0], [[0, 0, 0]]]):
        roots = np.roots([1, 0, 0, 0, a, b, c, 1])
        np.testing.assert_allclose(
            roots[abs(roots.imag) < 1e-9].real, [theory.hilbert_root(a, b, c)]
        )


def test_seven_outer_terms_fit_hilberts_root(tmp_path):
    result = theory.kolmogorov_arnold_network(theory.hilbert_root, theory.HILBERT_BOX)
    X, _ = grid(theory.HILBERT_BOX, 20)
    roots = theory.hilbert_root(*X.T)
    assert abs(result.model.predict(X) - roots).max() <= result.max_error < 0.005
    assert result.model.weights_[0].shape == (3, 7)
    curves = SplineTransformer(10).fit_transform(X)
    plain_sum = curves @ np.linalg.lstsq(curves, roots)[0]
    assert abs(plain_sum - roots).max() > 0.05
    assert_survives_a_file(result.model, X[:50], tmp_path)


def spline_network(inputs, **settings):
    network = new_network([KolmogorovArnold(pieces=4, low=-2, high=2, **settings)], inputs)
    for weights in network.weights:
        weights += np.random.default_rng(0).normal(0, 0.2, weights.shape)
    return network


@pytest.mark.parametrize("inputs", [1, 3])
def test_the_layer_is_the_theorems_formula(inputs):
    def sums(x, slopes, bias, splines):
        basis = SplineTransformer(knots=np.linspace(-1, 1, 5)[:, None]).fit([[0], [1]])
        own = np.hsplit(splines, x.shape[1])
        curves = (basis.transform(x[:, [p]].clip(-1, 1)) @ own[p] for p in range(x.shape[1]))
        return x @ slopes + bias + sum(curves)

    network = spline_network(inputs, units=2)
    X = random_examples(200, inputs, 2).inputs * 1.5
    model = axonal.NetworkRegressor(network.layers, add_output=False, max_iter=1, executor="array")
    model.fit(X, np.zeros((200, 2))).weights_ = network.weights
    inner = sums(X / 2, *network.weights[:3])
    assert inner.shape[1] == 2 * inputs + 1
    np.testing.assert_allclose(model.predict(X), sums(inner, *network.weights[3:]), atol=0.005)


def test_the_layers_gradients_on_both_executors():
    network, examples = spline_network(3), random_examples(70, 3, 1)
    assert_gradients_match_differences(network, examples)
    trainers = [new_trainer(network, examples, 70, Backend(name)) for name in ("cpu", "array")]
    for trainer in trainers:
        trainer.epoch(examples)
    for fast, plain in zip(*(trainer.optimizer.state for trainer in trainers), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.threshold_network([0, 1, 1]), "rows"),
        (lambda: theory.threshold_network([0, 2]), "only 0 and 1"),
        (lambda: theory.threshold_network(max), "inputs="),
        (lambda: theory.boolean_inputs(64), "must be <= 20"),
        (lambda: theory.sigmoid_network(np.sin, (1, 0), 0.1), "box"),
        (lambda: theory.sigmoid_network(np.sin, (0, 1), 0), "tolerance"),
        (lambda: theory.sigmoid_network(np.sign, (-1, 1), 0.01, max_units=12), "jumps"),
        (lambda: theory.sigmoid_network(lambda x: np.where(x, x, np.inf), (0, 1), 1), "not finite"),
        (lambda: theory.sigmoid_network(lambda x: [x, x], (0, 1), 1), "one number"),
        (lambda: theory.sign_network(np.sin, (0, 9), 1e-4, max_cells=8), "max_cells"),
        (lambda: theory.polytope_indicator([[1, 0]]), "either"),
        (lambda: theory.polytope_indicator([[1, 0]], [1, 2]), "one number for each"),
        (lambda: theory.polytope_indicator(vertices=[[0, 0], [1, 1], [2, 2]]), "no volume"),
        (lambda: theory.hilbert_root(1, 2, 1), "unique"),
        (lambda: new_network([KolmogorovArnold(pieces=0)], 2), "positive whole"),
        (lambda: new_network([KolmogorovArnold(low=[0, 0, 0], high=[1, 1])], 2), "low must"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
