import inspect
import warnings

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn import neural_network
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

import axonal
from axonal import nn

X, DIGIT = (part[:333] for part in load_digits(return_X_y=True))
X = X / 16
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, len(X))
TASKS = {
    "binary": ("MLPClassifier", np.where(DIGIT > 2, "high", "low"), {}),
    "multiclass": ("MLPClassifier", DIGIT, {}),
    "multilabel": ("MLPClassifier", np.c_[DIGIT % 2, DIGIT % 3 == 0, DIGIT > 4], {}),
    "regression": ("MLPRegressor", DIGIT / 9, {}),
    "multi_output": ("MLPRegressor", np.c_[DIGIT / 9, DIGIT % 2], {}),
    "poisson": ("MLPRegressor", DIGIT % 4, {"loss": "poisson"}),
}
SETTINGS = [
    {},
    {"hidden_layer_sizes": (17, 5), "activation": "tanh", "batch_size": 50, "alpha": 0.5},
    {
        "hidden_layer_sizes": 9,
        "activation": "logistic",
        "shuffle": False,
        "beta_1": 0.5,
        "epsilon": 1e-3,
    },
    {"hidden_layer_sizes": (), "activation": "identity", "solver": "sgd", "batch_size": 1},
    {"solver": "sgd", "learning_rate": "invscaling", "nesterovs_momentum": False, "power_t": 0.1},
    {"solver": "sgd", "learning_rate": "adaptive", "momentum": 0, "tol": 10, "n_iter_no_change": 1},
    {"early_stopping": True, "n_iter_no_change": 2, "tol": 0.02, "validation_fraction": 0.2},
    {"solver": "lbfgs", "hidden_layer_sizes": (20,), "activation": "tanh"},
]


def pair(task, **settings):
    is_old = sklearn.__version__.startswith(("1.7.", "1.8."))
    if is_old and task == "binary" and settings.get("early_stopping"):
        pytest.skip("before 1.9, scikit-learn's own MLP fails to stop early on text labels")
    name, y, own = TASKS[task]
    settings = {"max_iter": 10, "random_state": 3} | own | settings
    return getattr(axonal, name)(**settings), getattr(neural_network, name)(**settings), y


def assert_same(ours, theirs, inputs=X):
    for name, expected in vars(theirs).items():
        if name.endswith("_") and not name.startswith("_"):
            actual = getattr(ours, name)
            if name in ("coefs_", "intercepts_"):
                actual, expected = (np.concatenate(a, axis=None) for a in (actual, expected))
            if np.asarray(expected).dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6, err_msg=name)
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=name)
    if hasattr(theirs, "classes_"):
        np.testing.assert_array_equal(ours.predict(inputs), theirs.predict(inputs), strict=True)
    method = "predict_log_proba" if hasattr(theirs, "classes_") else "predict"
    np.testing.assert_allclose(
        getattr(ours, method)(inputs), getattr(theirs, method)(inputs), atol=1e-6
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("task", TASKS)
def test_the_same_seed_gives_the_same_model(task, settings, weights):
    ours, theirs, y = pair(task, **settings)
    assert_same(ours.fit(X, y, weights), theirs.fit(X, y, weights))


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_partial_fit_and_warm_start(solver):
    ours, theirs, y = pair("multiclass", solver=solver, max_iter=2)
    for model in (ours, theirs):
        for rows in (slice(0, 1), slice(1, 250), slice(250, 257), slice(1, 250)):
            model.partial_fit(X[rows], y[rows], classes=np.arange(10))
        model.set_params(warm_start=True).fit(X, y).partial_fit(X, y)
    assert_same(ours, theirs)


def test_sparse_input_and_a_shared_random_state():
    ours, theirs, y = pair("multiclass")
    inputs, y = sparse.csc_matrix(np.tile(X, (6, 1))), np.tile(y, 6)
    for model in (ours, theirs):
        model.set_params(random_state=np.random.RandomState(1), max_iter=2).fit(inputs, y)
    assert_same(ours, theirs, inputs)
    assert ours.random_state.rand() == theirs.random_state.rand()


def test_the_reported_loss_is_clipped_alike_on_unscaled_data():
    inputs, y = load_breast_cancer(return_X_y=True)
    ours, theirs, _ = pair("binary", max_iter=1)
    assert ours.fit(inputs, y).loss_ == pytest.approx(theirs.fit(inputs, y).loss_, rel=1e-3)


@pytest.mark.parametrize("fitted", [np.float32, np.float64, int])
@pytest.mark.parametrize("given", [np.float32, np.float64, np.uint8])
def test_types_are_kept(fitted, given):
    ours, theirs, y = pair("regression", max_iter=1)
    actual, expected = (
        m.fit((X * 16).astype(fitted), y).predict(X.astype(given)) for m in (ours, theirs)
    )
    assert (actual.dtype, ours.coefs_[0].dtype) == (expected.dtype, theirs.coefs_[0].dtype)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("settings", [{"batch_size": 999}, SETTINGS[5], SETTINGS[6]])
def test_the_same_messages_and_warnings(settings, capsys):
    *models, y = pair("binary", verbose=True, **settings)
    seen = []
    for model in models:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y)
        seen.append((capsys.readouterr().out, [(w.category, str(w.message)) for w in caught]))
    assert seen[0] == seen[1]


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_every_parameter_has_its_place_and_default(name):
    ours, theirs = (
        inspect.signature(getattr(m, name)).parameters for m in (axonal, neural_network)
    )
    assert {n: (ours[n].default, ours[n].kind) for n in theirs} == {
        n: (p.default, p.kind) for n, p in theirs.items()
    }
    positional = [n for n, p in theirs.items() if p.kind == p.POSITIONAL_OR_KEYWORD]
    assert list(ours)[: len(positional)] == positional


LAYERS = nn.Dense(100), nn.Activation("relu")


def expected_failures(estimator):
    reason = "Members hold out rows at random, so weights equal repeats only on average."
    is_tabular = type(estimator).__name__.startswith("Tabular")
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason) if is_tabular else {}


@parametrize_with_checks(
    [
        axonal.MLPClassifier(max_iter=100),
        axonal.MLPRegressor(max_iter=100),
        axonal.NetworkClassifier(LAYERS, max_iter=100),
        axonal.NetworkRegressor(LAYERS, max_iter=100),
        axonal.TabularClassifier(preset="fast"),
        axonal.TabularRegressor(preset="fast"),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)
