import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from axonal import Perceptron

DIGITS, LABELS = load_digits(return_X_y=True)
X, Y = DIGITS[:400, 3:], LABELS[:400]  # 61 features end in part of a vector.
CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def assert_same_weights(model, peer, tolerance=1e-9):
    for name in ("coef_", "intercept_"):
        expected = getattr(peer, name)
        atol = tolerance * abs(expected).max()
        np.testing.assert_allclose(getattr(model, name), expected, rtol=0, atol=atol)


@settings(max_examples=60)
@given(
    features=st.integers(1, 40),
    margin=st.floats(0.02, 0.5),
    rate=st.floats(0.01, 100),
    bias=st.booleans(),
    seed=st.integers(0, 10_000),
)
def test_mistakes_stay_within_the_bound_of_radius_and_margin(features, margin, rate, bias, seed):
    random = np.random.default_rng(seed)
    normal = random.standard_normal(features)
    normal /= np.linalg.norm(normal)
    offset = random.uniform(-0.5, 0.5) * bias
    signs = np.resize([-1, 1], 200)
    rows = random.standard_normal((200, features)) / np.sqrt(features)
    distances = signs * (margin + random.exponential(0.1, 200) * (random.random(200) < 0.5))
    rows += np.outer(distances - offset - rows @ normal, normal)
    # The theorem takes the bias as a weight on an input of 1.
    radius = np.sqrt((rows**2).sum(axis=1).max() + bias)
    bound = (radius / (margin / np.hypot(1, offset))) ** 2

    model = Perceptron(eta0=rate, fit_intercept=bias, tol=None, max_iter=int(bound) + 2)
    model.set_params(random_state=seed).fit(rows, signs)
    assert model.converged_ and model.score(rows, signs) == 1
    assert 1 <= model.n_updates_ <= bound


def test_orthonormal_rows_meet_the_bound_exactly():
    model = Perceptron(fit_intercept=False).fit(np.eye(25), np.arange(25) % 2)
    assert (model.n_updates_, model.n_iter_) == (25, 2)  # R is 1 and the margin 1/5.


@pytest.mark.parametrize(
    ("classes", "dtype", "options"),
    [
        (2, np.float64, {}),
        (10, np.float64, {"eta0": 0.5, "fit_intercept": False}),
        (10, np.float32, {}),
        (3, np.float64, {"penalty": "l2", "alpha": 0.05, "tol": None}),
        (7, np.float64, {"penalty": "l1", "alpha": 0.01, "tol": None}),
        (3, np.float64, {"penalty": "elasticnet", "alpha": 0.001, "tol": None}),
    ],
)
def test_rows_in_turn_give_the_weights_of_scikit_learn(classes, dtype, options):
    options = {"shuffle": False, "max_iter": 40, **options}
    rows, weights = X.astype(dtype), np.arange(400) % 3 if options.get("penalty") else None
    ours, peer = (
        model.fit(rows, Y % classes, sample_weight=weights)
        for model in (Perceptron(min_steps=0, **options), linear_model.Perceptron(**options))
    )
    assert_same_weights(ours, peer)
    assert ours.coef_.dtype == dtype
    np.testing.assert_array_equal(ours.predict(rows), peer.predict(rows))


def test_it_takes_every_parameter_of_scikit_learn_with_its_default():
    assert linear_model.Perceptron().get_params().items() <= Perceptron().get_params().items()


@pytest.mark.parametrize(("classes", "index"), [(2, np.int64), (3, np.int32), (19, np.int32)])
def test_sparse_rows_give_the_same_weights(classes, index):
    rows, y = sparse.csr_array(X), np.arange(400) % classes
    rows.indices, rows.indptr = rows.indices.astype(index), rows.indptr.astype(index)
    assert_same_weights(Perceptron().fit(rows, y), Perceptron().fit(X, y), tolerance=0)


@pytest.mark.parametrize("penalty", [None, "l2"])
def test_the_average_is_that_of_the_weights_after_each_row(penalty):
    options = {"shuffle": False, "penalty": penalty, "alpha": 0.1}
    plain, history = Perceptron(**options), []
    for row in range(120):
        plain.partial_fit(X[row : row + 1], Y[row : row + 1] % 3, classes=[0, 1, 2])
        history.append(np.c_[plain.coef_, plain.intercept_])
    averaged = Perceptron(average=True, max_iter=1, **options).fit(X[:50], Y[:50] % 3)
    averaged.partial_fit(X[50:120], Y[50:120] % 3)
    found = np.c_[averaged.coef_, averaged.intercept_]
    np.testing.assert_allclose(found, np.mean(history, axis=0), atol=1e-9)
    assert (averaged.n_updates_, averaged.t_) == (plain.n_updates_, 121)


def test_the_pocket_holds_the_weights_with_the_longest_run():
    # The first row sets the weight to 1. It is then right four times, until the last row.
    rows, y = np.array([[1.0], [2], [-1], [3], [-2], [9]]), [1, 1, 0, 1, 0, 0]
    options = {"fit_intercept": False, "shuffle": False, "max_iter": 1}
    assert Perceptron(**options).fit(rows, y).coef_ == -8
    model = Perceptron(pocket=True, **options).fit(rows, y)
    assert model.coef_ == 1
    assert model.partial_fit(rows[::-1], y[::-1]).score(rows, y) == 5 / 6


@pytest.mark.parametrize("classes", [2, 4])
def test_the_pocket_beats_the_last_weights_on_noisy_labels(classes):
    random = np.random.default_rng(0)
    rows = random.standard_normal((500, 5))
    y = (rows[:, :classes] + 0.7 * random.standard_normal((500, classes))).argmax(axis=1)
    plain, pocket = (Perceptron(pocket=p).fit(rows, y).score(rows, y) for p in (False, True))
    assert pocket > plain + 0.03
    assert pocket > np.mean(rows[:, :classes].argmax(axis=1) == y) - 0.05


@pytest.mark.parametrize("table", range(1, 15))
def test_it_learns_every_gate_but_xor_and_xnor_and_says_so(table):
    y = np.array(["no", "yes"])[[table >> bit & 1 for bit in range(4)]]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = Perceptron().fit(CORNERS, y)
    separable = table not in (0b0110, 0b1001)
    assert model.converged_ == (model.score(CORNERS, y) == 1) == separable
    assert ["without separating" in str(w.message) for w in caught] == [True] * (not separable)


def test_early_stopping_learns_from_the_other_rows_and_stops():
    model = Perceptron(early_stopping=True, validation_fraction=0.25).fit(X, Y % 2)
    assert model.t_ == 1 + 300 * model.n_iter_
    assert 5 < model.n_iter_ < 30 and model.score(X, Y % 2) > 0.8


def test_threads_change_nothing_in_a_layer_large_enough_to_share(eight_cores):
    inputs, y = np.random.default_rng(0).standard_normal((1500, 1000)), np.arange(1500) % 200
    expected = Perceptron(max_iter=2, n_jobs=1).fit(inputs, y)
    model = Perceptron(max_iter=2, n_jobs=3).fit(inputs, y)
    assert_same_weights(model, expected, tolerance=0)
    assert model.n_updates_ == expected.n_updates_
    whole = Perceptron(max_iter=1, shuffle=False).fit(inputs, y)
    by_halves = Perceptron(shuffle=False)
    for rows in np.split(np.arange(1500), 2):
        by_halves.partial_fit(inputs[rows], y[rows], classes=np.arange(200))
    assert_same_weights(whole, by_halves)


def test_training_starts_from_given_or_earlier_weights():
    options = {"shuffle": False, "tol": None}
    whole = Perceptron(max_iter=2, **options).fit(X, Y)
    half = Perceptron(max_iter=1, warm_start=True, **options).fit(X, Y)
    given = Perceptron(max_iter=1, **options).fit(X, Y, half.coef_, half.intercept_)
    assert_same_weights(given, whole)
    assert_same_weights(half.fit(X, Y), whole)
    with pytest.raises(ValueError, match="starting coef has the shape"):
        given.fit(X, Y, coef_init=np.zeros(61))
    with pytest.raises(ValueError, match="cannot go on with the classes"):
        half.fit(X, Y + 1)
    with pytest.raises(ValueError, match="one of average"):
        Perceptron(average=True, pocket=True).fit(X, Y)
