import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from axonal import Adaline, DivergenceError, nn
from axonal.models.linear import sequential

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((300, 19)) * (RANDOM.random((300, 19)) < 0.6)
TRUE = RANDOM.standard_normal((3, 19)) / 3
SUMS = X @ TRUE.T + [0.5, 0, -0.5]
Y = SUMS + 0.3 * RANDOM.standard_normal((300, 3))
WEIGHTS = RANDOM.integers(0, 4, 300).astype(float)


def joined(model):
    return np.c_[model.coef_, model.intercept_]


@pytest.mark.parametrize("rate", ["constant", "invscaling"])
def test_each_output_of_the_sequential_rule_is_an_sgd_regressor(rate, monkeypatch):
    monkeypatch.setattr(sequential, "thread_count", lambda n_jobs, work: 2)
    wide = np.pad(X, ((0, 0), (0, 500)))  # Enough for a second thread.
    options = {"learning_rate": rate, "alpha": 0.01, "shuffle": False, "max_iter": 3, "tol": None}
    targets = np.c_[Y, -Y[:, :2]]
    model = (
        Adaline(learning_rate_init=0.02, **options).fit(wide, targets).partial_fit(wide, targets)
    )
    for output, target in zip(joined(model), targets.T, strict=True):
        peer = SGDRegressor(eta0=0.02, **options).fit(wide, target).partial_fit(wide, target)
        np.testing.assert_allclose(output, np.r_[peer.coef_, peer.intercept_], atol=1e-10)


@pytest.mark.parametrize(
    ("size", "form"),
    [(1, np.asarray), (1, sparse.csr_array), (32, np.asarray), ("full", np.asarray)],
)
def test_the_modified_delta_rule_step_by_step(size, form):
    targets, inputs, expected = expit(Y), np.c_[X, np.ones(300)], np.zeros((3, 20))
    length = 300 if size == "full" else size
    for start in [*range(0, 300, length)] * 2:
        x, t, w = (array[start : start + length] for array in (inputs, targets, WEIGHTS))
        y = expit(x @ expected.T)
        expected -= 0.5 * (y * (1 - y) * (y - t)).T * (w if size == 1 else w / w.sum()) @ x
    model = Adaline("logistic", batch_size=size, learning_rate_init=0.5, shuffle=False, max_iter=2)
    model.fit(form(X), targets, WEIGHTS)
    np.testing.assert_allclose(joined(model), expected, atol=1e-12)
    np.testing.assert_allclose(model.predict(X), expit(inputs @ expected.T), atol=1e-12)


@pytest.mark.parametrize("size", [1, 16, "full"])
def test_the_default_rate_reaches_the_least_squares_fit_at_any_scale(size):
    for scale in (1, 1000):
        options = {"alpha": 0.1 * scale**2, "fit_intercept": scale == 1}
        exact = Adaline(solver="least_squares", **options).fit(X * scale, Y, WEIGHTS * scale)
        model = Adaline(batch_size=size, tol=1e-5, random_state=0, **options)
        model.fit(X * scale, Y, WEIGHTS * scale)
        assert model.n_iter_ < model.max_iter
        np.testing.assert_allclose(model.coef_ * scale, exact.coef_ * scale, atol=0.02)
        np.testing.assert_allclose(model.intercept_, exact.intercept_, atol=0.02)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1, "full"])
def test_the_default_fit_is_as_good_on_features_of_unlike_size(form, size):
    inputs = X * np.geomspace(1e-200, 1e200, 19)
    inputs[:, 9] += 2000  # Such as a year.
    best = LinearRegression().fit(X, Y).score(X, Y)
    model = Adaline(batch_size=size, history="epoch", random_state=0).fit(form(inputs), Y)
    assert model.score(inputs, Y) == pytest.approx(best, abs=0.01)
    np.testing.assert_array_equal(model.coef_history_[-1], model.coef_)
    model.set_params(warm_start=True, max_iter=1).fit(form(inputs), Y)
    assert model.score(inputs, Y) > best - 0.1


SOFTPLUS = nn.ActivationFunction("softplus", lambda x: np.logaddexp(x, 0), lambda x, y: expit(x))


@pytest.mark.parametrize(
    ("activation", "targets"), [("relu", np.maximum(SUMS, 0)), (SOFTPLUS, np.logaddexp(SUMS, 0))]
)
def test_it_recovers_the_weights_behind_an_activation(activation, targets):
    model = Adaline(activation, random_state=0).fit(X, targets)
    np.testing.assert_allclose(model.coef_, TRUE, atol=1e-4)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("path", ["dense", "sparse", "iterated"])
def test_least_squares_is_ridge_regression(path, bias):
    rows = np.arange(4500) % 300  # More than one block.
    inputs = np.pad(X, ((0, 0), (0, 2000))) if path == "iterated" else X
    inputs = inputs if path == "dense" else sparse.csr_array(inputs)
    model = Adaline(solver="least_squares", alpha=0.1, fit_intercept=bias)
    model.fit(inputs[rows], Y[rows], WEIGHTS[rows])
    peer = Ridge(0.1 * WEIGHTS.sum(), fit_intercept=bias).fit(X, Y, WEIGHTS)
    np.testing.assert_allclose(model.predict(inputs), peer.predict(X), atol=1e-9)


def test_least_squares_takes_the_shortest_of_equal_fits():
    inputs = np.c_[X[:, 0], X[:, 0], np.full(300, 0.1)]
    model = Adaline(solver="least_squares").fit(inputs, 2 * X[:, 0] + 1)
    np.testing.assert_allclose([*model.coef_, *model.intercept_], [1, 1, 0, 1], atol=1e-12)
    wide = Adaline(solver="least_squares", fit_intercept=False).fit(X[:5], Y[:5])
    np.testing.assert_allclose(wide.coef_.T, np.linalg.pinv(X[:5]) @ Y[:5], atol=1e-12)


def test_least_squares_keeps_its_digits_on_a_polynomial_feature_map():
    x = np.linspace(0, 1, 100)[:, None]
    model = make_pipeline(
        PolynomialFeatures(12, include_bias=False), Adaline(solver="least_squares")
    )
    model.fit(x, np.polyval(np.ones(13), x[:, 0]))
    np.testing.assert_allclose(model[-1].coef_, 1, atol=1e-5)


def test_it_says_what_is_wrong_and_keeps_the_earlier_fit():
    model = Adaline(random_state=0).fit(X, Y)
    before = model.predict(X)
    for options, error, message in [
        ({"learning_rate_init": 5.0}, DivergenceError, "learning_rate_init"),
        ({"learning_rate_init": 5.0, "batch_size": "full"}, DivergenceError, "learning_rate_init"),
        ({"activation": "sign"}, ValueError, "needs a slope"),
        ({"activation": "tanh", "solver": "least_squares"}, ValueError, "identity"),
    ]:
        with pytest.raises(error, match=message):
            model.set_params(**options).fit(X[:, :5], Y)
        np.testing.assert_array_equal(model.set_params(**Adaline().get_params()).predict(X), before)
    with pytest.raises(ValueError, match="has the shape"):
        model.partial_fit(X, Y[:, :2])
    with pytest.warns(ConvergenceWarning, match="before the loss had settled"):
        Adaline(max_iter=2).fit(X, Y)
