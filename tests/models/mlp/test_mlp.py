import copy
import pickle
import tracemalloc
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from axonal import DivergenceError, MLPClassifier, MLPRegressor

X, Y = load_iris(return_X_y=True)
X = StandardScaler().fit_transform(X)


def classifier(**settings):
    return MLPClassifier(
        **{"random_state": 0, "max_iter": 30, "learning_rate_init": 0.01} | settings
    )


def by_hand(model, inputs):
    hidden = np.maximum(inputs @ model.coefs_[0] + model.intercepts_[0], 0)
    return (hidden @ model.coefs_[1] + model.intercepts_[1])[:, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_changed_weights_take_effect(dtype):
    model = MLPRegressor(max_iter=2, random_state=0).fit(X.astype(dtype), Y)
    own = np.ones((100, 1))

    def assign():
        model.coefs_[1] = own

    def prune():
        model.coefs_ = [model.coefs_[0][:, :7], model.coefs_[1][:7]]
        model.intercepts_[0] = model.intercepts_[0][:7]

    for change in (lambda: model.coefs_[0][0].fill(0.5), assign, lambda: own.fill(2), prune):
        before = model.predict(X)
        change()
        assert not np.allclose(model.predict(X), before)
        np.testing.assert_allclose(model.predict(X), by_hand(model, X))


def test_training_goes_on_from_assigned_weights():
    trained, other = classifier().fit(X, Y), classifier(max_iter=1).fit(X, Y)
    other.coefs_, other.intercepts_ = copy.deepcopy((trained.coefs_, trained.intercepts_))
    assert other.partial_fit(X, Y).loss_ < trained.loss_


def test_a_class_may_first_appear_in_a_later_partial_fit():
    model = classifier(warm_start=True).partial_fit(X[:100], Y[:100], classes=[0, 1, 2])
    for _ in range(40):
        model.partial_fit(X, Y)
    assert model.score(X[100:], Y[100:]) > 0.9
    with pytest.raises(ValueError, match="classes not in"):
        model.partial_fit(X[:1], [3])


def test_partial_fit_goes_on_after_unpickling_and_the_pickle_stays_its_size():
    unbroken, sizes = classifier(dropout=0.1).fit(X, Y), []
    resumed = copy.deepcopy(unbroken)
    for _ in range(5):
        sizes.append(len(frozen := pickle.dumps(resumed)))
        resumed = pickle.loads(frozen).partial_fit(X, Y)
        unbroken.partial_fit(X, Y)
    assert resumed.loss_curve_ == unbroken.loss_curve_
    assert sizes[-1] - sizes[1] <= 3 * 12  # A number in the loss curve for each call.


def test_a_refit_with_other_classes():
    assert classifier().fit(X, Y).fit(X, Y > 0).predict_proba(X).shape == (150, 2)
    with pytest.raises(ValueError, match="same classes"):
        classifier(warm_start=True).fit(X, Y).fit(X, Y > 0)


@pytest.mark.parametrize("labels", [np.array(["a", "b", "c"], object)[Y], np.arange(150) == 7])
def test_early_stopping_with_a_frame_text_labels_and_a_one_member_class(labels):
    frame = pd.DataFrame(X, columns=list("wxyz"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = classifier(early_stopping=True, max_iter=500).fit(frame, labels)
        assert model.score(frame, labels) > 0.75
    assert len(model.validation_loss_curve_) == len(model.validation_scores_) == model.n_iter_


def spoiled(value):
    inputs = X.copy()
    inputs[3, 1] = value
    return inputs


@pytest.mark.parametrize("precision", [None, "float32"])
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (spoiled(np.nan), "NaN"),
        (spoiled(-np.inf), "infinity"),
        (sparse.csr_array(spoiled(np.inf)), "infinity"),
        (X[:0], "0 sample"),
        (X[:, :3], "3 features"),
        (X[:, 0], "2D array"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(inputs, message, precision):
    model = classifier(warm_start=True, activation="tanh", precision=precision).fit(X, Y)
    before = model.predict_proba(X)
    for call in (model.fit, model.partial_fit, lambda inputs, _: model.predict(inputs)):
        with pytest.raises(ValueError, match=message):
            call(inputs, Y[: inputs.shape[0]])
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_infinity_made_by_the_cast_to_float32():
    model = classifier(precision="float32").fit(X, Y)
    for call in (lambda: model.fit(spoiled(1e39), Y), lambda: model.predict(spoiled(1e39))):
        with pytest.raises(ValueError, match="too large for float32"):
            call()
    with pytest.raises(ValueError, match="y contains a value too large for float32"):
        MLPRegressor().fit(X.astype(np.float32), Y * 1e39)


def test_other_mistakes():
    with pytest.raises(ValueError, match="validation set is too small"):
        classifier(early_stopping=True).fit(X[::20], Y[::20])
    with pytest.raises(ValueError, match="zero"):
        classifier().fit(X, Y, sample_weight=np.zeros(150))
    with pytest.raises(ValueError, match="limit is 2,000,000,000"):
        classifier(hidden_layer_sizes=(10**6, 10**6)).fit(X, Y)
    with pytest.raises(ValueError, match="no dropout"):
        classifier(solver="lbfgs", dropout=0.1).fit(X, Y)
    broken = sparse.csr_array(X)
    broken.indices[5] = 10**6
    with pytest.raises(ValueError, match="ind"):
        classifier().fit(broken, Y)


def test_a_batch_whose_weights_are_all_zero_teaches_nothing():
    settings = {"solver": "sgd", "momentum": 0, "shuffle": False, "batch_size": 50}
    weighted = MLPRegressor(random_state=0, max_iter=3, **settings).fit(X, Y, np.arange(150) < 100)
    shorter = MLPRegressor(random_state=0, max_iter=3, **settings).fit(X[:100], Y[:100])
    np.testing.assert_allclose(weighted.coefs_[0], shorter.coefs_[0])


@pytest.mark.parametrize("epochs", [1, 50])
def test_divergence_is_an_error_and_never_a_prediction(epochs):
    model = MLPRegressor(solver="sgd", learning_rate_init=1e30, max_iter=epochs)
    with pytest.raises(DivergenceError, match="Lower the learning rate"):
        model.fit(X.astype(np.float32) * 1e6, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_float32_input_is_not_copied():
    inputs, y = np.ones((20_000, 500), np.float32), np.arange(20_000) % 3
    model = classifier(hidden_layer_sizes=8, max_iter=1).fit(inputs[:999], y[:999])
    model.predict(inputs)
    tracemalloc.start()
    model.fit(inputs, y).predict_proba(inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < inputs.nbytes / 10


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda a: a.repeat(2, 0)[::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(">f8"),
    ],
)
def test_any_memory_layout(form):
    expected = classifier().fit(X, Y).predict_proba(X)
    np.testing.assert_array_equal(classifier().fit(form(X), Y).predict_proba(form(X)), expected)


def test_scikit_learns_tools_and_read_only_memory_maps(tmp_path):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), classifier()), {"mlpclassifier__dropout": [0, 0.2]}
    )
    assert search.fit(X, Y).best_score_ > 0.9
    assert CalibratedClassifierCV(classifier()).fit(X, Y).score(X, Y) > 0.9
    model = classifier().fit(X, Y)
    joblib.dump((model, X), tmp_path / "both")
    mapped, inputs = joblib.load(tmp_path / "both", mmap_mode="r")
    assert mapped.partial_fit(inputs, Y).loss_ == model.partial_fit(X, Y).loss_
    np.testing.assert_array_equal(mapped.predict_proba(inputs), model.predict_proba(X))


def test_class_weight_is_a_sample_weight():
    by_class = classifier(class_weight={0: 3, 2: 0.5}).fit(X, Y)
    by_row = classifier().fit(X, Y, np.array([3, 1, 0.5])[Y])
    assert by_class.loss_curve_ == by_row.loss_curve_


def test_given_validation_rows_a_callback_and_a_schedule():
    seen = []
    model = classifier(
        callback=lambda m: seen.append(m.loss_) or m.n_iter_ == 7,
        learning_rate="cosine",
        solver="adamw",
    )
    model.fit(X[::2], Y[::2], X_val=X[1::2], y_val=Y[1::2])
    assert seen == model.loss_curve_ and len(seen) == 7
    own = model.predict_proba(X[1::2])[np.arange(75), Y[1::2]]
    assert model.validation_loss_curve_[-1] == pytest.approx(-np.log(own).mean())
    assert model.validation_scores_[-1] == model.score(X[1::2], Y[1::2])


def test_each_loss_finds_its_statistic():
    y, inputs = np.random.default_rng(0).exponential(size=4000), np.zeros((4000, 1))

    def fitted(**loss):
        settings = {"hidden_layer_sizes": (), "learning_rate": "linear", "learning_rate_init": 0.1}
        return MLPRegressor(**loss, **settings, max_iter=30, tol=0, random_state=0).fit(inputs, y)

    assert fitted(loss="absolute_error").predict([[0]]) == pytest.approx(np.median(y), rel=0.02)
    assert fitted(loss="quantile", quantile=0.9).predict([[0]]) == pytest.approx(
        np.quantile(y, 0.9), rel=0.02
    )
    assert np.median(y) < fitted(loss="huber").predict([[0]]) < y.mean()
    mean, deviation = fitted(loss="gaussian").predict([[0]], return_std=True)
    assert [mean[0], deviation[0]] == pytest.approx([y.mean(), y.std()], rel=0.02)


@pytest.mark.parametrize("labels", [Y, Y == 1])
def test_input_gradient(labels):
    model = classifier(activation="gelu").fit(X, labels)
    differences = [
        (model.predict_proba(X + step) - model.predict_proba(X - step)) / 2e-6
        for step in 1e-6 * np.eye(4)
    ]
    np.testing.assert_allclose(model.input_gradient(X), np.stack(differences, axis=2), atol=1e-7)
