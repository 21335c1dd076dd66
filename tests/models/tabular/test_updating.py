"""New rows for a fitted model, embeddings, and sparse matrices."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from axonal import TabularClassifier, TabularRegressor, load, save
from axonal.data.datasets import sparse_rows

FAST = {"preset": "fast", "n_jobs": 1}
EFFECTS = {"Ayr": 0.0, "Ely": 2.0, "Rye": -2.0, "Uig": 2.0, "Wem": -2.0}


def towns(count, seed, names=("Ayr", "Ely", "Rye"), noise=0.5):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"a": random.uniform(-2, 2, count), "town": random.choice(names, count)})
    truth = 2 * np.sin(2 * X.a) + X.town.map(EFFECTS)
    return X, truth + random.normal(0, noise, count), truth


def error(model, X, truth):
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "towns.axonal"
    save(TabularRegressor(**FAST).fit(*towns(3000, 0)[:2]), path)
    return path


def test_new_levels_are_learnt_and_the_old_ones_kept(saved, tmp_path):
    X, y, _ = towns(1000, 1, ("Uig", "Wem"))
    X.assign(y=y).to_csv(tmp_path / "new.csv", index=False)
    save(load(saved).partial_fit(tmp_path / "new.csv", "y"), tmp_path / "new.axonal")
    model = load(tmp_path / "new.axonal")
    assert error(model, *towns(500, 2, ("Uig", "Wem"))[::2]) < 0.3
    assert error(model, *towns(500, 2)[::2]) < 0.3
    assert model.columns_["town"] == "category, 5 levels"


def test_new_codes_among_numbers_are_learnt():
    random = np.random.default_rng(0)
    shops, effects = random.integers(60, size=8000), random.normal(size=60)
    X, y = pd.DataFrame({"shop_id": shops}), effects[shops] + random.normal(0, 0.3, 8000)
    is_old = shops % 6 > 0
    model = TabularRegressor(**FAST).fit(X[is_old], y[is_old]).partial_fit(X[~is_old], y[~is_old])
    assert error(model, {"shop_id": range(60)}, effects) < 0.2


def test_rows_like_the_old_ones_make_it_forget_next_to_nothing(saved):
    model, (X, y, _) = load(saved), towns(5000, 9)
    before, size = error(model, X, y), model.prediction_network().network.size
    for seed, count in enumerate([1, 10, 100, 100, 300], 1):
        model.partial_fit(*towns(count, seed)[:2])
    assert error(model, X, y) < 1.02 * before
    assert model.prediction_network().network.size == size


def test_a_shift_is_followed_and_intervals_are_calibrated_again(saved):
    (X, y, _), (X_test, y_test, truth) = towns(3000, 1, noise=1.5), towns(3000, 2, noise=1.5)
    model = load(saved).partial_fit(X, y + 5)
    assert error(model, X_test, truth + 5) < 0.5
    lower, upper = model.predict_interval(X_test, 0.8)
    assert np.mean((lower < y_test + 5) & (y_test + 5 < upper)) == pytest.approx(0.8, abs=0.05)


def test_a_monotone_rule_outlasts_rows_that_break_it():
    X, y, _ = towns(1000, 0)
    model = TabularRegressor(**FAST, monotonic_cst={"a": 1}).fit(X, y + 3 * X.a)
    model.partial_fit(X.assign(a=2 * X.a), -5 * X.a)
    assert (
        np.diff(model.predict({"a": np.linspace(-4, 4, 99), "town": ["Ayr"] * 99})).min() >= -1e-5
    )


def test_a_classifier_learns_on_and_refuses_a_new_class():
    X, y, _ = towns(3000, 0)
    model = TabularClassifier(**FAST).partial_fit(X, np.digitize(y, [-1, 1]), classes=[0, 1, 2])
    X, y, truth = towns(2000, 1, tuple(EFFECTS))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="The class 3 is new"):
        model.partial_fit(X, np.digitize(y, [-1, 1, 3]))
    assert pickle.dumps(model) == before
    assert model.partial_fit(X, np.digitize(y, [-1, 1])).score(X, np.digitize(truth, [-1, 1])) > 0.9


def test_an_interrupted_update_leaves_the_model_as_it_was(saved):
    def interrupt(model):
        raise KeyboardInterrupt

    model, (X, y, _) = load(saved).set_params(callback=interrupt), towns(500, 1, ("Uig",))
    before = model.predict(towns(50, 2)[0]), model.loss_curve_, model.columns_
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    np.testing.assert_equal(
        (model.predict(towns(50, 2)[0]), model.loss_curve_, model.columns_), before
    )


def test_offsets_and_censoring_go_on_in_an_update():
    X, _, truth = towns(8000, 0, ("Ayr", "Ely", "Uig"))
    random, is_old = np.random.default_rng(0), (X.town != "Uig") & (X.index < 5000)
    times, known = random.exponential(np.exp(truth / 2)), random.normal(0, 2, len(X))
    ended = X.assign(censored=times > 5), np.minimum(times, 5), {"censored": "censored"}
    called = (
        X.assign(known=known),
        random.random(len(X)) < expit(known + truth),
        {"offset": "known"},
    )
    models = TabularRegressor(**FAST), TabularClassifier(**FAST)
    for model, (table, y, named) in zip(models, (ended, called), strict=True):
        model.fit(table[is_old], y[is_old], **named).partial_fit(table[~is_old], y[~is_old])
    new = {"a": [0, 0], "town": ["Ayr", "Uig"], "known": [1, -2]}
    assert models[0].predict(new) == pytest.approx(np.log(2) * np.exp([0, 1]), rel=0.3)
    assert models[1].predict_proba(new)[:, 1] == pytest.approx(expit([1, 0]), abs=0.13)


def test_a_regressor_from_an_older_file_says_that_it_must_be_fitted_again():
    model = load(
        Path(__file__).parents[2] / "files/version_2/estimators/TabularRegressor.safetensors"
    )
    with pytest.raises(ValueError, match="fit it again"):
        model.partial_fit(*towns(10, 0)[:2])


def test_rows_and_levels_that_act_alike_get_close_vectors():
    X, y, truth = towns(2000, 0, tuple(EFFECTS))
    X["noise"] = np.random.default_rng(1).normal(size=len(X))
    model = TabularRegressor(**FAST).fit(X, y)
    vectors = model.transform(X)
    nearest = cdist(vectors[:200], vectors[200:]).argmin(axis=1) + 200
    assert np.abs(truth.values[nearest] - truth.values[:200]).mean() < 0.15
    levels = model.level_vectors("town")
    distances = cdist([levels["Uig"], levels["Wem"]], [levels[n] for n in ("Ayr", "Ely", "Rye")])
    assert distances.argmin(axis=1).tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"columns with levels: \['town'\]"):
        model.level_vectors("a")


def test_a_pipeline_that_ends_in_the_estimator_still_predicts_arrays():
    X, y, _ = towns(200, 0)
    pipeline = make_pipeline(StandardScaler(), TabularRegressor(**FAST))
    expected = pipeline.fit(X[["a"]], y).predict(X[["a"]])
    found = pipeline.set_output(transform="pandas").fit(X[["a"]], y).predict(X[["a"]])
    assert type(found) is np.ndarray and found == pytest.approx(expected, abs=1e-3)


def test_a_sparse_matrix_gives_the_model_of_the_dense_one():
    X = sparse.random_array((300, 8), density=0.3, random_state=0, format="csc")
    y = X @ np.arange(8.0)
    found, expected = (TabularRegressor(**FAST).fit(each, y) for each in (X, X.toarray()))
    np.testing.assert_array_equal(found.predict(X), expected.predict(X.toarray()))


def test_a_large_sparse_matrix_is_never_dense(monkeypatch):
    monkeypatch.setattr(sparse_rows, "_BLOCK_CELLS", 100_000)
    made_dense, toarray = [], sparse.csr_array.toarray

    def watched(matrix, **options):
        made_dense.append(matrix.shape[0])
        return toarray(matrix, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", watched)
    X = sparse.random_array((20_000, 20), density=0.1, random_state=0, format="coo")
    y, known = X @ np.linspace(-1, 1, 20), np.arange(20_000.0)
    model = TabularRegressor(**FAST, epochs=2, memory_limit=0.001)
    model.fit(X, y + known, offset=known)
    assert model.predict(X, offset=known) - known == pytest.approx(y, abs=0.1)
    assert max(made_dense) == 5000


def test_updates_and_distillation_may_follow_each_other():
    X, _, truth = towns(6000, 0, tuple(EFFECTS))
    X["size"] = np.resize(list("SML"), len(X))
    times = np.random.default_rng(0).exponential(np.exp(truth / 2))
    X["censored"], y, is_old = times > 5, np.minimum(times, 5), X.town.isin(["Ayr", "Ely"])
    model = TabularRegressor(**FAST).fit(X[is_old], y[is_old], censored="censored")
    model = model.partial_fit(X, y).distill(X).partial_fit(X[:500], y[:500])
    assert np.abs(np.log(model.predict(X) / np.log(2)) - truth / 2).mean() < 0.25
