"""What `Perceptron`, `Adaline`, `LogisticNetwork` and `HebbianNetwork` all promise."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

import axonal
from axonal import Adaline, HebbianNetwork, LogisticNetwork, Perceptron

X, Y = load_iris(return_X_y=True)
MODELS = [
    Perceptron(),
    Perceptron(average=True),
    Perceptron(pocket=True),
    Adaline(random_state=0),
    Adaline(batch_size=16, max_iter=20, random_state=0),
    LogisticNetwork(random_state=0),
    HebbianNetwork(2, random_state=0),
]


def outputs(model, inputs=X):
    name = "decision_function" if is_classifier(model) else "predict"
    return getattr(model, name if hasattr(model, name) else "transform")(inputs)


def expected_failures(model):
    if isinstance(model, LogisticNetwork) or getattr(model, "solver", "") == "least_squares":
        return {}
    reason = "One longer step is not two steps, as in scikit-learn's own Perceptron."
    return {f"check_sample_weight_equivalence_on_{f}_data": reason for f in ("dense", "sparse")}


@parametrize_with_checks(
    [
        Perceptron(max_iter=30),
        Adaline(max_iter=50),
        Adaline(solver="least_squares"),
        LogisticNetwork(),
        HebbianNetwork(max_iter=5),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_saved_model_predicts_and_goes_on_learning_as_before(model, tmp_path):
    model = clone(model).fit(X, Y)
    axonal.save(model, tmp_path / "model")
    copies = axonal.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    before, after = outputs(model), outputs(model.partial_fit(X[::2], Y[::-2]))
    assert not np.array_equal(before, after)
    for copy in copies:
        np.testing.assert_array_equal(outputs(copy), before)
        np.testing.assert_array_equal(outputs(copy.partial_fit(X[::2], Y[::-2])), after)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_bad_input_is_named_and_leaves_the_fit_as_it_was(model):
    model = clone(model).fit(X, Y)
    before = outputs(model)
    with pytest.raises(ValueError, match="X contains NaN"):
        model.fit(np.where(X > 7, np.nan, X)[:, :3], Y)
    with pytest.raises(ValueError, match="Negative values"):
        model.partial_fit(X, Y, sample_weight=Y - 1)
    with pytest.raises(ValueError, match="3 features"):
        model.partial_fit(X[:, :3], Y)
    as_they_are = model.partial_fit if isinstance(model, Adaline) else model.fit
    with pytest.raises(ValueError, match=r"(?i)scale.* down"):
        as_they_are(X * 1e200, Y)
    with pytest.raises(ValueError, match="X contains infinity"):
        outputs(model, np.where(X > 7, np.inf, X))
    np.testing.assert_array_equal(outputs(model), before)


def test_rows_with_gaps_between_them_are_read_in_place():
    wide = np.c_[X, np.full(150, np.nan)]
    for model in MODELS:
        expected = outputs(clone(model).fit(X[::-1].copy(), Y[::-1]))
        np.testing.assert_allclose(outputs(clone(model).fit(wide[::-1, :4], Y[::-1])), expected)


def test_ctrl_c_leaves_the_fit_as_it_was():
    def interrupt(model):
        assert not np.array_equal(outputs(model), before)
        raise KeyboardInterrupt

    model = Perceptron().fit(X, Y).set_params(callback=interrupt)
    before = outputs(model)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, Y)
    np.testing.assert_array_equal(outputs(model), before)
