"""Offsets, losses of the user's own, gaps among the targets, and censored times."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import f1_score

from axonal import TabularClassifier, TabularRegressor, load, nn, save
from axonal.evaluation.metrics import Pairs

FAST = {"preset": "fast", "n_jobs": 1}
GRID = pd.DataFrame({"a": [-1.0, 0.0, 1.0], "b": [0.5, 0.0, 0.5]})


def normal_rows(count):
    random = np.random.default_rng(0)
    return pd.DataFrame(random.normal(size=(count, 2)), columns=["a", "b"]), random


def reloaded(model, folder, custom=()):
    save(model, folder / "model.axonal")
    return load(folder / "model.axonal", custom)


def test_with_last_months_value_as_the_offset_it_learns_the_change(tmp_path):
    X, random = normal_rows(2000)
    X["last"] = random.uniform(0, 1000, len(X))
    y = X["last"] + 3 * X.a + random.normal(size=len(X))
    model = reloaded(TabularRegressor(**FAST).fit(X, y, offset="last"), tmp_path)
    new = GRID.assign(last=[5000, -20, 0])
    expected = new["last"] + 3 * new.a
    new.to_csv(tmp_path / "new.csv", index=False)
    assert list(model.columns_) == ["a", "b"]
    assert model.predict(new) == pytest.approx(expected, abs=0.3)
    assert model.predict(tmp_path / "new.csv") == pytest.approx(model.predict(new))
    assert model.predict(GRID, offset=new["last"]) == pytest.approx(model.predict(new))
    bounds = model.predict_interval(new, 0.9)
    np.testing.assert_allclose(bounds, [expected - 1.64, expected + 1.64], atol=0.7, rtol=0)
    with pytest.raises(ValueError, match="no column 'last' for the offset"):
        model.predict(GRID)


def test_an_exposure_is_the_offset_that_is_its_logarithm():
    X, random = normal_rows(10_000)
    years = 2.0 ** random.integers(-2, 4, len(X))
    y = random.poisson(years * np.exp(X.a / 2))
    rates = TabularRegressor(**FAST, loss="poisson").fit(X, y, exposure=years)
    model = TabularRegressor(**FAST, loss="poisson").fit(X, y, offset=np.log(years))
    totals = model.predict(GRID, offset=np.log(4))
    assert totals == pytest.approx(rates.predict(GRID, 4), rel=0.02)
    assert totals == pytest.approx(4 * np.exp(GRID.a / 2), rel=0.12)
    found = model.predict_quantiles(GRID, [0.2, 0.8], offset=np.log(4))
    assert found == pytest.approx(rates.predict_quantiles(GRID, [0.2, 0.8], 4), abs=0.5)
    with pytest.raises(ValueError, match="needs one to predict"):
        model.predict(GRID)
    with pytest.raises(ValueError, match="takes none"):
        rates.predict(GRID, offset=0)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_classifiers_offset_is_in_log_odds(streamed, tmp_path):
    X, random = normal_rows(6000)
    X["known"] = 2 * X.a + random.normal(3, 1, len(X))
    X["y"] = random.random(len(X)) < expit(X.known - 3 - X.a)
    model = TabularClassifier(**FAST, memory_limit=1e-9)
    if streamed:
        X.to_parquet(tmp_path / "rows.parquet")
        model.fit(tmp_path / "rows.parquet", "y", offset="known")
    else:
        model.fit(X.drop(columns="y"), X.y, offset="known")
    shares = reloaded(model, tmp_path).predict_proba(GRID.assign(known=[3, 6, 1]))
    assert logit(shares[:, 1]) == pytest.approx([1, 3, -3], abs=0.45)
    assert model.predict(GRID, offset=[-9, 9, 9]).tolist() == model.classes_[[0, 1, 1]].tolist()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"offset": np.full(60, np.nan)}, "offset is missing or infinite in 60 rows"),
        ({"offset": np.ones(60), "exposure": np.ones(60)}, "either exposure or offset"),
        ({"censored": np.full(60, 2)}, "true or false, yes or no, or 1 or 0 in each row"),
        ({"censored": np.ones(60)}, "Every row is censored"),
    ],
)
def test_bad_offsets_and_censoring_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        TabularRegressor(**FAST).fit(normal_rows(60)[0], np.arange(60), **given)


def test_a_loss_of_your_own_is_in_the_units_of_the_target(tmp_path):
    # An error of a thousand below the target costs as much as one of 3,000 above it.
    shortage = nn.Loss(
        "shortage",
        lambda z, y: np.where(z < y + 500, 3 * (y + 500 - z), z - y - 500),
        lambda z, y: np.where(z < y + 500, -3.0, 1.0),
    )
    X, random = normal_rows(4000)
    y = 10_000 + 2000 * X.a + random.uniform(0, 2000, len(X))
    model = reloaded(TabularRegressor(**FAST, loss=shortage).fit(X, y), tmp_path, [shortage])
    assert model.predict(GRID) == pytest.approx(10_000 + 2000 * GRID.a + 1500 + 500, abs=170)


def test_a_classifier_takes_a_loss_of_your_own():
    # The slopes of this loss cancel where the odds are the square root of the true ones.
    cubic = nn.Loss("cubic", lambda p, y: abs(p - y) ** 3, lambda p, y: 3 * (p - y) * abs(p - y))
    X, random = normal_rows(6000)
    model = TabularClassifier(**FAST, loss=cubic).fit(X, random.random(len(X)) < expit(2 * X.a))
    assert logit(model.predict_proba(GRID)[:, 1]) == pytest.approx(GRID.a, abs=0.3)


def test_hubers_loss_shrugs_off_wild_targets():
    X, random = normal_rows(2000)
    y = X.a + random.normal(0, 0.2, len(X)) + 1000 * (random.random(len(X)) < 0.05)
    model = TabularRegressor(**FAST, loss="huber").fit(X, y)
    assert model.predict(GRID) == pytest.approx(GRID.a, abs=0.15)


def test_members_are_stopped_and_selected_by_the_scoring():
    X, random = normal_rows(1500)
    y = np.where(X.a * X.b + random.normal(0, 0.5, len(X)) > 0.7, "hit", "miss")
    settings = {"scoring": "f1", "positive": "hit", "threshold": 0.4, "n_members": 1}
    model = TabularClassifier(**FAST, **settings)
    model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    found = f1_score(y[1000:], model.predict(X[1000:]), pos_label="hit")
    assert found >= -min(model.validation_loss_curve_) - 0.01 > 0.5
    with pytest.raises(ValueError, match="not a valid scoring"):
        TabularRegressor(**FAST, scoring="best").fit(X, X.a)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_gap_is_no_example_for_its_quantity(streamed, tmp_path):
    X, random = normal_rows(3000)
    Y = pd.DataFrame({"y1": 100 + X.a, "y2": X.b - X.a}) + random.normal(0, 0.2, (len(X), 2))
    Y = Y.mask(random.random(Y.shape) < [0.3, 0.7])
    model = TabularRegressor(**FAST, memory_limit=1e-9)
    if streamed:
        X.join(Y).to_parquet(tmp_path / "rows.parquet")
    model.fit(*((tmp_path / "rows.parquet", ["y1", "y2"]) if streamed else (X, Y)))
    assert model.predict(GRID) == pytest.approx(np.c_[100 + GRID.a, GRID.b - GRID.a], abs=0.12)
    lower, upper = model.predict_interval(GRID, 0.9)
    assert (upper - lower).mean(axis=0) == pytest.approx([0.66, 0.66], rel=0.3)


def test_a_gap_is_no_example_for_its_classes():
    X, random = normal_rows(1000)
    Y = np.c_[np.where(X.a > -0.5, "up", "down"), np.where(X.a > 0.5, "yes", "no")].astype(object)
    Y[random.random(Y.shape) < 0.5] = None
    model = TabularClassifier(**FAST).fit(X, Y)
    assert model.predict(GRID).tolist() == [["down", "no"], ["up", "no"], ["up", "yes"]]
    assert list(map(len, model.classes_)) == [2, 2]


@pytest.mark.parametrize("streamed", [False, True])
def test_censored_times_give_the_true_medians_and_curves(streamed, tmp_path):
    X, random = normal_rows(8000)
    times = 100 * random.weibull(2, len(X)) * np.exp(X.a / 3)
    ends = random.uniform(0, 250, len(X))
    X["censored"], y = ends < times, np.minimum(times, ends)
    model = TabularRegressor(
        **FAST, memory_limit=1e-9, monotonic_cst={"a": 1} if streamed else None
    )
    if streamed:
        X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    model.fit(*((tmp_path / "rows.csv", "y") if streamed else (X, y)), censored="censored")
    model, scales = reloaded(model, tmp_path), 100 * np.exp(GRID[["a"]].to_numpy() / 3)
    medians, moments = model.predict(GRID), np.array([0, 40, 80, 120])
    assert medians == pytest.approx(scales[:, 0] * np.log(2) ** 0.5, rel=0.12)
    curves = model.predict_survival(GRID, moments)
    assert curves == pytest.approx(np.exp(-((moments / scales) ** 2)), abs=0.09)
    assert model.predict_survival(GRID, medians).diagonal() == pytest.approx([0.5] * 3, abs=0.002)
    early = model.predict_quantiles(GRID, [0.2])[:, 0]
    assert model.predict_survival(GRID, early).diagonal() == pytest.approx([0.8] * 3)


def test_the_concordance_is_that_of_counting_all_pairs():
    random = np.random.default_rng(0)
    (predictions, times), censored = random.integers(20, size=(2, 200)), random.random(200) < 0.4
    weights, first = random.random(200), times[:, None]
    pairs = np.outer(weights * ~censored, weights) * ((first < times) | (first == times) & censored)
    right = (1 + np.sign(predictions - predictions[:, None])) / 2
    found = Pairs(predictions, times, censored).concordance(weights)
    assert found == pytest.approx((pairs * right).sum() / pairs.sum())
