import copy
import datetime
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.optimize import minimize
from sklearn.metrics import r2_score
from support import shop
from threadpoolctl import threadpool_limits

import axonal
from axonal import TabularClassifier, TabularRegressor
from axonal.data.columns.encoding import Encoding
from axonal.data.splitting.folds import NEVER, deal_folds

FRAME, Y = shop()
NEW, NEW_Y = shop(2000, seed=1)


def regressor(**settings):
    return TabularRegressor(preset="fast", **settings)


@pytest.fixture(scope="module")
def model():
    return regressor().fit(FRAME, Y)


def test_it_learns_from_every_kind_of_column(model):
    assert model.score(NEW, NEW_Y) > 0.95
    assert model.columns_ == {
        "id": "left out: identifier",
        "income": "number",
        "age": "number, with missing values",
        "city": "category, 4 levels",
        "member": "number",
        "joined": "time, as trend, week, year",
        "country": "left out: constant",
    }


FORMS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "nullable": lambda f: f.convert_dtypes(),
    "arrow_backed": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda f: f.astype({"city": "category"}),
    "objects": lambda f: f.astype(object),
    "dates": lambda f: f.assign(joined=f.joined.dt.date),
    "zoned": lambda f: f.assign(joined=f.joined.dt.tz_localize("Asia/Tokyo")),
    "text": lambda f: f.assign(joined=f.joined.astype(str), age=f.age.map(str).replace("nan", " ")),
    "columns": lambda f: f.to_dict("list"),
    "records": lambda f: f.to_dict("records"),
    "matrix": lambda f: f.to_numpy(),
    "untidy": lambda f: f.assign(city=" " + f.city.str.upper()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_model(model, form):
    expected = model.predict(NEW)
    for rows in (2000, 3):
        np.testing.assert_array_equal(model.predict(FORMS[form](NEW[:rows])), expected[:rows])
    if form != "matrix":  # Without its name, the identifier is a number like any other.
        np.testing.assert_array_equal(regressor().fit(FORMS[form](FRAME), Y).predict(NEW), expected)


def test_columns_go_by_name_and_a_row_does_not_depend_on_its_batch(model):
    expected = model.predict(NEW)
    shuffled = NEW[NEW.columns[::-1]].drop(columns="id").assign(extra=[[1]] * len(NEW))
    np.testing.assert_array_equal(model.predict(shuffled), expected)
    row = NEW.iloc[7].to_dict() | {"joined": NEW.joined[7].isoformat()}
    assert model.predict(row).tolist() == [expected[7]]
    with pytest.raises(ValueError, match=r"missing columns 'income'. There is 'Income' instead"):
        model.predict(NEW.rename(columns={"income": "Income"}))


def test_values_that_training_never_saw(model):
    row = FRAME.iloc[0].to_dict()
    changes = [
        {},
        {"age": None},
        {"city": "Oslo"},
        {"income": None},
        {"income": 1e300},
        {"joined": datetime.date(1, 1, 1)},
    ]
    rows = [row | change for change in changes]
    assert model.in_range(rows).tolist() == [True, True, False, False, False, False]
    assert (model.predict(rows) >= 0).all() and (model.predict(rows) <= 1.5 * Y.max()).all()
    cities = model.predict([row | {"city": city} for city in ("Zürich", "Oslo", "Köln")])
    assert cities[0] - 0.3 < cities[1] < cities[2]
    with pytest.raises(ValueError, match=r"'income' holds numbers, but row 0 has 'much'"):
        model.predict(row | {"income": "much"})
    with pytest.raises(ValueError, match="'income' contains infinity"):
        model.predict(row | {"income": np.inf})


def test_the_threads_change_nothing(model):
    for jobs in (1, 2):
        np.testing.assert_array_equal(
            regressor(n_jobs=jobs).fit(FRAME, Y).predict(NEW), model.predict(NEW)
        )


def test_the_threads_of_numpy_change_nothing(model):
    for threads in (1, 3):
        with threadpool_limits(threads, "blas"):
            fitted = regressor().fit(FRAME, Y)
        np.testing.assert_array_equal(fitted.predict(NEW), model.predict(NEW))


def test_threads_that_share_many_rows_keep_their_order_and_pass_on_errors(model):
    many = pd.concat([NEW] * (20_000 // len(NEW)), ignore_index=True)
    shared = copy.copy(model).set_params(n_jobs=3)
    np.testing.assert_array_equal(shared.predict(many), np.resize(model.predict(NEW), len(many)))
    with pytest.raises(ValueError, match="'income' contains infinity"):
        shared.predict(many.assign(income=many.income.mask(many.index == 15_000, np.inf)))


def test_a_sweep_is_no_identifier_and_offsets_and_outliers_survive():
    year = np.arange(1700, 2000)
    frame = pd.DataFrame(
        {"year": year, "unix": 1.7e9 + np.random.default_rng(0).permutation(300) / 100}
    )
    frame["name"], frame["blank"], frame["wild"] = (
        [f"row {n}" for n in year],
        None,
        np.where(year == 1800, 1e200, year % 3),
    )
    y = np.sin(year / 30) + (frame.unix - 1.7e9) + year % 3
    fitted = regressor().fit(frame, y)
    assert [fitted.columns_[n] for n in ("year", "name", "blank")] == [
        "number",
        "left out: identifier",
        "left out: empty",
    ]
    np.testing.assert_array_equal(usual := fitted.in_range(frame), year != 1800)
    assert fitted.score(frame[usual], y[usual]) > 0.98


def test_coded_integers_and_many_levels():
    random = np.random.default_rng(0)
    codes, effects = random.integers(0, 1000, 12_000), random.standard_normal(1000)
    fitted = regressor(categorical_features=[0]).fit(codes[:, None], effects[codes])
    assert r2_score(effects, fitted.predict(np.arange(1000.0)[:, None])) > 0.9
    assert fitted.ensembles_[0].network.size < 2 * (1001 * 16 + 40_000)


def test_each_of_forty_outputs_has_its_own_scale():
    inputs = np.random.default_rng(0).uniform(-1, 1, (900, 3))
    y = inputs @ np.random.default_rng(1).standard_normal((3, 40)) * np.logspace(-6, 9, 40) + 5
    y[:, 7] = 0.1
    predictions = regressor().fit(inputs[:700], y[:700]).predict(inputs[700:])
    assert (predictions[:, 7] == 0.1).all()
    assert np.delete(r2_score(y[700:], predictions, multioutput="raw_values"), 7).min() > 0.98


def test_as_a_surrogate_in_an_optimiser():
    inputs = np.random.default_rng(0).uniform(0, 1, (1500, 2)) * [1e-3, 50]
    bowl = regressor().fit(inputs, (inputs[:, 0] * 1e3 - 0.3) ** 2 + (inputs[:, 1] / 50 - 0.6) ** 2)
    found = minimize(lambda x: bowl.predict(x[None] * [1e-3, 50])[0], [0.8, 0.2])
    np.testing.assert_allclose(found.x, [0.3, 0.6], atol=0.07)


@pytest.mark.parametrize("task", ["squared", "poisson", "classes"])
def test_the_jacobian_against_differences(task):
    inputs = np.c_[FRAME.income, np.ones(600), FRAME.age, FRAME.age.isna()]
    fitted = TabularClassifier(preset="fast") if task == "classes" else regressor(loss=task)
    fitted.set_params(categorical_features=[3]).fit(inputs, np.round(Y / 3))
    predict = fitted.predict_proba if task == "classes" else lambda x: fitted.predict(x)[:, None]
    points = inputs[:50] + np.array([0.123, 0, 0.123, 0])
    expected = np.zeros((*predict(points).shape, 4))
    for column in (0, 2):
        step = 1e-5 * np.eye(4)[column]
        expected[..., column] = (predict(points + step) - predict(points - step)) / 2e-5
    assert np.abs(expected).max() > 1e-5
    np.testing.assert_allclose(fitted.jacobian(points), expected, rtol=1e-4, atol=1e-9)


def test_each_loss_finds_its_statistic_of_a_skewed_target():
    random = np.random.default_rng(0)
    size = random.integers(1, 3, 30_000)
    y = size * random.lognormal(size=len(size))
    cases = [({}, np.mean), ({"loss": "poisson"}, np.mean), ({"loss": "absolute"}, np.median)]
    for settings, statistic in [
        *cases,
        ({"loss": "quantile", "quantile": 0.9}, lambda v: np.quantile(v, 0.9)),
    ]:
        predictions = regressor(**settings).fit(size[:, None], y).predict([[1], [2]])
        assert predictions == pytest.approx([statistic(y[size == n]) for n in (1, 2)], rel=0.1)


def test_intervals_cover_their_share():
    fitted = regressor().fit(*shop(3000, seed=2))
    for coverage in (0.5, 0.9):
        low, high = fitted.predict_interval(NEW, coverage)
        assert np.mean((low <= NEW_Y) & (high >= NEW_Y)) == pytest.approx(coverage, abs=0.05)
    with pytest.raises(ValueError, match="needs 9999"):
        fitted.predict_interval(NEW, 0.9999)


def test_twenty_rows_and_a_class_of_one():
    x = np.arange(20.0)[:, None]
    labels = np.where(x[:, 0] < 10, "low", "high").astype(object)
    labels[19] = "alone"
    fitted = TabularClassifier().fit(x, labels)
    assert fitted.classes_.tolist() == ["alone", "high", "low"]
    assert fitted.predict([[2], [14]]).tolist() == ["low", "high"]


def test_weights_a_threshold_and_several_targets():
    x, y = np.arange(1000)[:, None] % 2, np.arange(1000) % 5 == 0
    fast = {"preset": "fast"}
    assert TabularClassifier(**fast).fit(x, y).predict_proba([[0]])[0, 1] == pytest.approx(
        0.2, abs=0.03
    )
    balanced = TabularClassifier(**fast, class_weight="balanced").fit(x, y)
    assert balanced.predict_proba([[0]])[0, 1] == pytest.approx(0.5, abs=0.03)
    assert regressor().fit(x, y, 1 + 3 * y).predict([[0]]) == pytest.approx(0.5, abs=0.03)
    assert TabularClassifier(**fast, threshold=0.1).fit(x, y).predict([[0]]).tolist() == [True]
    assert TabularClassifier(**fast, threshold=0.9, positive=False).fit(x, y).predict(
        [[0]]
    ).tolist() == [True]
    both = np.c_[np.where(Y > 4, "big", "small"), FRAME.city.fillna("none")].astype(str)
    assert (TabularClassifier(**fast).fit(FRAME, both).predict(FRAME) == both).mean() > 0.95


def test_rows_of_weight_zero_have_no_effect(model):
    frame, y = (
        pd.concat([FRAME, NEW.assign(income=-NEW.income, city="Oslo")]),
        np.r_[Y, 1e6 * NEW_Y],
    )
    weighted = regressor().fit(frame, y, np.arange(len(y)) < len(Y))
    np.testing.assert_allclose(
        weighted.predict(NEW), regressor().fit(FRAME, Y, np.ones(600)).predict(NEW)
    )


def test_folds_keep_groups_together_and_spread_classes():
    random, rows = np.random.RandomState(0), np.arange(81)
    assert all(
        len(set(folds)) == 1 for folds in deal_folds(81, 8, random, groups=rows // 9).reshape(9, 9)
    )
    folds = deal_folds(81, 8, random, strata=np.r_[rows[:80] < 8, 2].astype(int))
    assert sorted(folds[:8]) == list(range(8)) and folds[80] == NEVER


def test_groups_and_given_validation_rows_keep_intervals_honest():
    random = np.random.default_rng(0)
    inputs, y, groups = (
        random.standard_normal((200, 5)),
        random.standard_normal(200),
        np.arange(1500) // 10,
    )

    def margin(**split):
        bounds = regressor().fit(inputs[groups], y[groups], **split).predict_interval(inputs, 0.8)
        return np.diff(bounds, axis=0).mean() / 2

    assert (
        margin() < 0.5 < 1 < min(margin(groups=groups), margin(X_val=inputs[150:], y_val=y[150:]))
    )


def test_a_time_limit_ends_training_early():
    fitted = regressor(time_limit=1e-6, epochs=30).fit(FRAME, Y)
    assert [curve[-1, 0] for curve in fitted.ensembles_[0].curves] == [1, 1]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, " "])
def test_missing_targets_are_counted_and_nothing_is_lost(gap):
    fitted = TabularClassifier(preset="fast").fit(FRAME, Y > 4)
    with pytest.raises(ValueError, match=r"missing .* in 3 of 600 rows"):
        fitted.fit(FRAME, [gap] * 3 + ["a", "b", "c"] * 199)
    assert fitted.score(FRAME, Y > 4) > 0.9


def test_ctrl_c_leaves_the_earlier_fit():
    fitted, (frame, y) = regressor().fit(FRAME, Y), shop(200_000)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 1.5)
    try:
        with pytest.raises(KeyboardInterrupt):
            fitted.set_params(preset="best").fit(frame, -y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert fitted.score(NEW, NEW_Y) > 0.95


def test_a_killed_fit_resumes_to_the_same_bits(tmp_path):
    path, (frame, y) = tmp_path / "progress", shop(3000)
    code = "import sys, pandas, axonal; data = pandas.read_pickle(sys.argv[2]);"
    code += "axonal.TabularRegressor(checkpoint=sys.argv[1]).fit(*data)"
    pd.to_pickle((frame, y), tmp_path / "data")
    with subprocess.Popen([sys.executable, "-c", code, path, tmp_path / "data"]) as child:
        while not path.exists():
            assert child.poll() is None
            time.sleep(0.005)
        child.kill()
    unfinished = path.read_bytes()
    resumed = TabularRegressor(checkpoint=path).fit(frame, y)
    assert path.read_bytes() != unfinished
    np.testing.assert_array_equal(
        resumed.predict(NEW), TabularRegressor().fit(frame, y).predict(NEW)
    )
    for settings, other in [
        ({}, y + (np.arange(3000) == 5)),
        ({"random_state": 1}, y),
        ({"loss": "absolute"}, y),
    ]:
        with pytest.raises(ValueError, match="no checkpoint of this data"):
            TabularRegressor(checkpoint=path, **settings).fit(frame, other)


def test_a_later_threshold_reaches_every_target_and_the_table_is_encoded_once(monkeypatch):
    calls, encode = [], Encoding.encode

    def counted(*given, **named):
        calls.append(given[3:])
        return encode(*given, **named)

    monkeypatch.setattr(Encoding, "encode", counted)
    fitted = TabularClassifier(preset="fast").fit(FRAME, np.c_[Y > 4, Y > 6])
    before = fitted.predict(NEW)
    assert calls == [(), (slice(0, 600),), (slice(0, 2000),)]
    after = fitted.set_params(threshold=0.99).predict(NEW)
    assert (after.sum(axis=0) < before.sum(axis=0)).all()
    np.testing.assert_array_equal(fitted.estimators_[1].predict(NEW), after[:, 1])


def test_a_callback_sees_the_history_and_stops_training():
    seen = []
    fitted = regressor(callback=lambda m: seen.append(m.loss_curve_) or len(seen) == 3, n_jobs=1)
    fitted.fit(FRAME, Y)
    assert list(map(len, seen)) == [1, 2, 3] and len(fitted.ensembles_[0].curves) == 1
    assert fitted.loss_curve_ == seen[-1] and len(fitted.validation_loss_curve_) == 3


def test_columns_named_by_an_index_can_be_saved(tmp_path):
    axonal.save(regressor(categorical_features=FRAME.columns[2:3]).fit(FRAME, Y), tmp_path / "m")
    assert axonal.load(tmp_path / "m").columns_["age"].startswith("category")
