import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from axonal import LogisticNetwork

DIGITS, LABELS = load_digits(return_X_y=True)
X, Y = DIGITS[:300, 10:40] / 16, LABELS[:300]
WEIGHTS = np.arange(300) % 4


def optimum(**options):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {"C": 10.0}),
        (10, {"class_weight": "balanced"}),
        (3, {"C": 0.1, "fit_intercept": False}),
    ],
)
def test_it_agrees_with_logistic_regression_at_the_optimum(classes, options, form):
    # With many features for its rows, it scales them but does not decorrelate them.
    inputs, y = np.pad(X, ((0, 0), (0, len(X) // 4))) if classes == 3 else X, Y % classes
    model = LogisticNetwork(tol=1e-9, max_iter=500, **options).fit(form(inputs), y, WEIGHTS)
    peer = optimum(**options).fit(inputs, y, WEIGHTS)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-5)
    np.testing.assert_allclose(model.intercept_, peer.intercept_, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(inputs), peer.predict_proba(inputs), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_defaults_converge_on_features_of_very_different_scales(dtype):
    inputs, y = load_breast_cancer(return_X_y=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        model = LogisticNetwork().fit(inputs.astype(dtype), y)
    assert model.coef_.dtype == dtype
    expected = optimum().fit(inputs, y).predict_proba(inputs)
    np.testing.assert_allclose(model.predict_proba(inputs), expected, atol=2e-3)


def test_without_a_penalty_the_units_of_a_feature_do_not_matter():
    inputs, scales = np.random.default_rng(0).normal(Y[:, None] % 2, 2, (300, 3)), [1e-6, 1, 1e6]
    model = LogisticNetwork(C=np.inf).fit(inputs * scales, Y % 2)
    np.testing.assert_allclose(
        model.coef_ * scales, optimum(C=np.inf).fit(inputs, Y % 2).coef_, rtol=0.01
    )


def test_without_a_penalty_it_finds_the_frequencies():
    inputs = np.c_[np.repeat([0, 1], 10), np.full(20, 7)]
    y = np.arange(20) % 10 < np.repeat([2, 7], 10)
    model = LogisticNetwork(C=np.inf, tol=1e-8).fit(inputs, y)
    np.testing.assert_allclose(model.predict_proba([[0, 7], [1, 7]])[:, 1], [0.2, 0.7], atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_column_of_a_label_matrix_is_a_logistic_output(form):
    y = np.c_[Y % 2, Y > 4, Y == 3]
    model = LogisticNetwork(tol=1e-9).fit(form(X), y)
    expected = np.transpose([optimum().fit(X, column).predict_proba(X)[:, 1] for column in y.T])
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    np.testing.assert_array_equal(model.predict(X), expected > 0.5)


def test_partial_fit_steps_down_the_gradient_of_each_row():
    inputs, expected = np.c_[X, np.ones(300)], np.zeros((10, 31))
    for turn, (x, y) in enumerate(zip(inputs, np.eye(10)[Y], strict=True)):
        expected -= 0.3 / np.sqrt(1 + (turn + 0.5) / 1000) * np.outer(softmax(expected @ x) - y, x)
    model = LogisticNetwork(C=np.inf, learning_rate_init=0.3, shuffle=False)
    model.partial_fit(X[:5], Y[:5], classes=range(10)).partial_fit(X[5:], Y[5:])
    np.testing.assert_allclose(np.c_[model.coef_, model.intercept_], expected, atol=1e-10)


def test_a_stream_comes_close_to_the_optimum():
    model = LogisticNetwork(random_state=0)
    for part in np.array_split(np.arange(1500), 15):
        model.partial_fit(DIGITS[part] / 16, LABELS[part], classes=range(10))
    best = LogisticNetwork().fit(DIGITS[:1500] / 16, LABELS[:1500])
    held_out = DIGITS[1500:] / 16, LABELS[1500:]
    assert model.score(*held_out) > best.score(*held_out) - 0.06


def test_a_warm_start_goes_on_and_a_short_run_warns():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = LogisticNetwork(max_iter=2, warm_start=True).fit(X, Y)
    first = model.loss_
    assert model.fit(X, Y).loss_ < first
    assert model.set_params(max_iter=100).fit(X, Y).fit(X, Y).n_iter_ == 0


def test_log_probabilities_stay_finite_far_from_the_plane():
    model = LogisticNetwork().fit(X, Y % 2)
    np.testing.assert_allclose(
        model.predict_log_proba(X * 1e5).min(axis=1), -abs(model.decision_function(X * 1e5))
    )
