"""Each mechanism that keeps default answers honest, on generated data with a known truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge

import axonal
from axonal import TabularClassifier, TabularRegressor
from axonal.models.base.families import Family
from axonal.models.tabular.fitting.stacking import Part, stack_weights
from axonal.models.tabular.networks.linear_path import raw_outputs
from axonal.models.tabular.networks.ridge import Design, fit_ridge, outputs_of
from axonal.models.tabular.prediction.distribution import Errors, Warp
from axonal.models.tabular.targets.quantities import Regression
from axonal.models.tabular.targets.summary import Summary
from axonal.training.rows import Examples

FAST = {"preset": "fast"}


@pytest.mark.parametrize("columns", [12, 200])
def test_the_ridge_finds_its_penalty_and_leaves_folds_out(columns):
    random = np.random.default_rng(0)
    X, truth = random.standard_normal((80, columns)), random.normal(0, columns**-0.5, columns)
    y, fold = X @ truth + 0.5 * random.standard_normal(80), np.arange(20)
    design = Design(X, np.zeros(columns, int), np.zeros(1, int))
    whole, part = fit_ridge(
        design, Family().derivatives, y, np.ones(80), 0.0, [fold[:0], fold], True
    )
    # At the optimum, the gradient of the errors is the penalty times the weights.
    penalty = np.median((X - X.mean(axis=0)).T @ (y - outputs_of(whole, X)) / whole[:-1])
    without = Ridge(penalty).fit(X[20:], y[20:])
    np.testing.assert_allclose(outputs_of(part, X[fold]), without.predict(X[fold]), atol=0.01)
    peer = BayesianRidge().fit(X, y)
    assert np.linalg.norm(whole[:-1] - truth) < 1.1 * np.linalg.norm(peer.coef_ - truth)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_a_sum_of_two_columns_is_exact_also_past_the_training_range(loss):
    X = np.random.default_rng(0).lognormal(0, 1, (1200, 2))
    model = TabularRegressor(**FAST, loss=loss).fit(X, X.sum(axis=1))
    new = np.r_[X[:50], [1.3 * X.max(axis=0)]]
    np.testing.assert_allclose(model.predict(new), new.sum(axis=1), rtol=0.01, atol=0.01)


def test_an_absurd_cell_gives_no_absurd_answer_and_the_sign_is_kept():
    random = np.random.default_rng(0)
    X = random.uniform(0, 10, (400, 2))
    y = 30 + 3 * X[:, 0] - 2 * X[:, 1] + random.standard_normal(400)
    model, new = TabularRegressor(**FAST).fit(X, y), [[1e12, 5], [-1e12, 1e12], [12, 5]]
    high, low, near = model.predict(new)
    assert y.max() < high < 90 and low == 0 and near == pytest.approx(56, abs=1.5)
    assert model.predict_interval(new)[0].min() == 0


def test_members_grow_only_where_the_held_out_rows_gain():
    random = np.random.default_rng(0)
    X, noise = random.uniform(-1, 1, (3000, 3)), random.standard_normal(3000)
    plain, hard = X[:, 0] + noise, np.sin(6 * X[:, 0] * X[:, 1] + 4 * X[:, 2]) + 0.02 * noise
    members = [len(TabularRegressor().fit(X, y).ensembles_[0].curves) for y in (plain, hard)]
    assert members == [4, 12]


def test_with_few_rows_it_is_as_good_as_logistic_regression():
    random, losses = np.random.default_rng(0), []
    for _ in range(4):
        X = random.standard_normal((2040, 8))
        y = random.random(2040) < special.expit(X @ np.linspace(0, 0.7, 8))
        models = TabularClassifier(**FAST), LogisticRegression()
        losses.append(
            [metrics.log_loss(y[40:], m.fit(X[:40], y[:40]).predict_proba(X[40:])) for m in models]
        )
    ours, peer = np.mean(losses, axis=0)
    assert ours < peer + 0.02


def test_with_few_rows_a_curve_is_still_learnt():
    x = np.random.default_rng(0).uniform(-1, 1, (1100, 2))
    y = x[:, 0] * x[:, 1] > 0
    assert TabularClassifier().fit(x[:100], y[:100]).score(x[100:], y[100:]) > 0.85


def test_rare_events_get_their_rate():
    random = np.random.default_rng(0)
    X = random.standard_normal((20_000, 10))
    truth = special.expit(X[:, 0] - 6.2)
    y = random.random(20_000) < truth
    found = TabularClassifier(**FAST).fit(X[:8000], y[:8000]).predict_proba(X[8000:])[:, 1]
    assert found.mean() == pytest.approx(y[:8000].mean(), rel=0.25)

    def expected_loss(p):
        return -np.mean(truth[8000:] * np.log(p) + (1 - truth[8000:]) * np.log1p(-p))

    assert expected_loss(found) < expected_loss(y[:8000].mean())


def test_a_rare_class_that_is_learnt_by_heart_gets_its_rate_on_new_rows(tmp_path):
    X = np.random.default_rng(0).standard_normal((22_000, 12))
    y = (X[:, :3] > 0.3).all(axis=1)
    axonal.save(TabularClassifier().fit(X[:2000], y[:2000]), tmp_path / "model")
    model = axonal.load(tmp_path / "model")
    assert model.predict_proba(X[2000:])[:, 1].mean() == pytest.approx(y.mean(), rel=0.2)
    X, step = X[:500], 1e-6 * np.eye(12)[1]
    rises = (model.predict_proba(X + step) - model.predict_proba(X - step)) / 2e-6
    assert np.quantile(np.abs(model.jacobian(X)[..., 1] - rises), 0.99) < 1e-5


def test_classes_that_are_well_apart_get_surer_answers_than_their_smoothed_labels():
    X = np.random.default_rng(0).standard_normal((3000, 2))
    X[:, 0] += np.where(y := np.arange(3000) % 2, 6, -6)
    model = TabularClassifier(n_members=4).fit(X, y)
    assert model.predict_proba(X)[np.arange(3000), y].mean() > 0.995


def test_a_new_level_is_typical_though_those_seen_once_are_not():
    random = np.random.default_rng(0)
    jobs = np.r_[random.integers(0, 40, 3000), 100 + np.arange(15)]
    y = np.where(jobs < 100, np.sin(jobs), 10) + 0.1 * random.standard_normal(len(jobs))
    model = TabularRegressor(**FAST, categorical_features=["job"]).fit({"job": jobs}, y)
    assert np.abs(model.predict({"job": [999, None]})).max() < 1.5


def heteroscedastic(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"size": random.uniform(1, 10, rows), "noisy": random.random(rows) < 0.5})
    spreads = 0.05 + 0.25 * X.noisy.to_numpy()
    return X, X["size"].to_numpy() ** 2 * np.exp(spreads * random.standard_normal(rows)), spreads


def test_intervals_and_quantiles_follow_the_noise(tmp_path):
    X, y, _ = heteroscedastic(12_000, 0)
    axonal.save(TabularRegressor().fit(X, y), tmp_path / "model")
    model, (new, targets, spreads) = axonal.load(tmp_path / "model"), heteroscedastic(6000, 1)
    lower, upper = model.predict_interval(new)
    inside = pd.Series((lower <= targets) & (targets <= upper))
    assert inside.groupby([new.noisy, new["size"] > 5]).mean().between(0.84, 0.95).all()
    levels = [0.001, 0.1, 0.499, 0.5, 0.501, 0.9, 0.999]
    found = model.predict_quantiles(new, levels)
    assert (np.diff(found) >= 0).all() and found.min() >= 0
    truth = new["size"] ** 2 * np.exp(spreads * stats.norm.ppf(0.9))
    losses = [metrics.mean_pinball_loss(targets, q, alpha=0.9) for q in (found[:, 5], truth)]
    assert losses[0] < 1.08 * losses[1]
    with pytest.raises(ValueError, match=r"The quantile 1e-06 needs \d+ held-out rows"):
        model.predict_quantiles(new, [0.5, 1e-6])


def test_quantiles_hold_on_a_heavy_tail_with_a_pile_at_its_foot():
    random = np.random.default_rng(0)
    X = random.standard_normal((12_000, 3))
    y = np.maximum(5, np.exp(3 + X[:, 0] + 1.8 * random.standard_normal(12_000)))
    levels = [0.1, 0.4, 0.6, 0.9]
    found = TabularRegressor().fit(X[:6000], y[:6000]).predict_quantiles(X[6000:], levels)
    truth = np.maximum(5, np.exp(3 + X[6000:, :1] + 1.8 * stats.norm.ppf(levels)))
    assert np.median(np.abs(np.log(found / truth)), axis=0).max() < 0.3
    assert (found[:, 0] == 5).mean() > 0.6


@pytest.mark.parametrize("seed", range(4))
def test_a_prediction_at_a_pile_is_exactly_the_pile(seed):
    """A hair above it, in float32, it would get other quantiles than held-out rows got there."""
    X = np.random.default_rng(seed).standard_normal((600, 2))
    y = (500 + 700 * X[:, 0]).clip(5.3, 987.7)
    model = TabularRegressor(**FAST).fit(X, y)
    found = model.predict(np.r_[X, 2 * X].astype(np.float32))
    for pile in (5.3, 987.7):
        assert set(found[np.abs(found - pile) < 2e-4]) == {pile}


def test_weights_reach_the_intervals_and_the_median():
    random = np.random.default_rng(0)
    X, is_heavy = random.standard_normal((9000, 2)), random.random(9000) < 0.3
    y = X[:, 0] + random.normal(3 * is_heavy, 1 + 2 * is_heavy)
    weights = np.where(is_heavy, 20.0, 1.0)
    model = TabularRegressor(loss="absolute").fit(X[:5000], y[:5000], weights[:5000])
    lower, upper = model.predict_interval(X, 0.8)
    covered = np.average(((lower <= y) & (y <= upper))[5000:], weights=weights[5000:])
    assert covered == pytest.approx(0.8, abs=0.06)
    assert model.ensembles_[0].target.guess == pytest.approx(2.5, abs=0.4)


def test_intervals_for_counts_take_the_exposure():
    random = np.random.default_rng(0)
    X, years = random.integers(2, size=(6000, 1)), random.uniform(0.2, 10, 6000)
    model = TabularRegressor(loss="poisson")
    model.fit(X, random.poisson(years * (2 + 3 * X[:, 0])), exposure=years)
    found = model.predict_interval([[0], [1], [1]], 0.8, exposure=[1, 8, 0])
    np.testing.assert_allclose(found, stats.poisson.interval(0.8, [2, 40, 1e-9]), 0.08, 1)


def daily(change):
    random, days = np.random.default_rng(0), pd.date_range("2021-01-01", periods=1095)
    return pd.DataFrame({"day": days}), 100 + change + 15 * (days.day_of_week > 4) + random.normal(
        0, 5, 1095
    )


@pytest.mark.parametrize("streamed", [False, True])
def test_a_steady_trend_goes_on(streamed, tmp_path):
    X, y = daily(0.3 * np.arange(1095))
    X[:730].assign(y=y[:730]).to_parquet(tmp_path / "data.parquet")
    model = TabularRegressor(**FAST, memory_limit=1e-9 if streamed else None)
    axonal.save(model.fit(tmp_path / "data.parquet", "y"), tmp_path / "model")
    assert (
        metrics.root_mean_squared_error(y[730:], axonal.load(tmp_path / "model").predict(X[730:]))
        < 8
    )


def test_the_odds_of_a_class_follow_a_trend_in_time_and_in_no_other_column():
    random = np.random.default_rng(0)
    days, size = random.integers(1000, size=4000), random.random(4000)
    X = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "size": size})
    y = random.random(4000) < special.expit(days / 250 - 4 + 2 * size)
    model = TabularClassifier(**FAST).fit(X, y)
    later = pd.DataFrame({"day": np.datetime64("2020-01-01") + 1400, "size": [0.5, 1.01, 1.9]})
    for each in (model, model.distill(X)):
        log_odds = special.logit(each.predict_proba(later)[:, 1])
        assert log_odds[0] == pytest.approx(2.6, abs=1)
        assert log_odds[1] == pytest.approx(log_odds[2], abs=1e-3)


def test_a_few_placeholder_dates_do_not_end_a_trend():
    X, y = daily(0.3 * np.arange(1095))
    days = X.day.dt.strftime("%Y-%m-%d").mask(np.arange(1095) % 250 == 9, "9999-12-31")
    model = TabularRegressor(**FAST).fit({"day": days[:730]}, y[:730])
    assert np.median(np.abs(model.predict(X[730:]) - y[730:])) < 10


@pytest.mark.parametrize("cell", ["9999-12-31", "1900-01-01", 1234567.25, -1e30, np.inf])
def test_one_absurd_training_cell_does_not_end_a_trend(cell):
    X, y = daily(0.3 * np.arange(1095))
    days = X.day.dt.strftime("%Y-%m-%d") if isinstance(cell, str) else pd.Series(X.index * 1.0)
    X = pd.DataFrame({"day": days.mask(X.index == 300, cell)})
    model = TabularRegressor(**FAST).fit(X[:730], y[:730])
    assert np.median(np.abs(model.predict(X[730:]) - y[730:])) < 10
    assert np.isfinite(model.predict(X[300:301])) and not model.in_range(X[800:801])
    assert np.array(1234567.25, ">f8").tobytes() not in pickle.dumps(model)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_counts_and_costs_keep_growing(loss):
    weeks, truth = np.arange(260), 10 * np.exp(np.arange(260) / 100)
    X = pd.DataFrame({"week": np.datetime64("2020-01-05") + 7 * weeks})
    y = truth * np.random.default_rng(0).lognormal(0, 0.05, 260)
    model = TabularRegressor(loss=loss, **FAST).fit(X[:200], y[:200])
    np.testing.assert_allclose(model.predict(X[200:]), truth[200:], rtol=0.15)


def test_times_are_ordered_by_what_they_mean_and_gaps_are_not_the_latest():
    random, day = np.random.default_rng(0), np.arange(300.0)
    X = random.random((300, 1))
    y = X[:, 0] + (day > 230) + 0.1 * random.standard_normal(300)
    day[:160:2] = np.nan
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")).strftime("%d/%m/%Y")
    model = TabularRegressor(random_state=0, **FAST)
    widths = [np.diff(model.fit(X, y, time=t).predict_interval(X), axis=0) for t in (day, dates)]
    np.testing.assert_array_equal(*widths)
    with pytest.raises(ValueError, match="time needs dates or numbers, and has 'spring'"):
        model.fit(X, y, time=["spring", "autumn"] * 150)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_trend_goes_on_under_a_rule(sign):
    X, y = daily(400 + sign * 0.3 * np.arange(1095))
    X["weekend"] = X.day.dt.day_of_week > 4
    model = TabularRegressor(monotonic_cst={"day": sign}, **FAST).fit(X[:730], y[:730])
    assert np.median(np.abs(model.predict(X[730:]) - y[730:])) < 10


def test_a_column_of_two_values_has_a_range_too():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": random.random(200), "flag": np.arange(200) % 2})
    model = TabularRegressor(**FAST).fit(X, 10 * X["size"] + X.flag)
    found = model.predict({"size": [0.5] * 4, "flag": [0, -900, 1, 900]})
    np.testing.assert_allclose(found, [5, 5, 6, 6], atol=0.05)


def test_errors_of_later_rows_widen_the_quantiles_around_their_median():
    one, warp = np.ones(1), Warp(0.0, 1e3, np.empty(0), np.empty(0))
    scores = np.array([0.05, 0.5, 0.95]), np.array([4.0, 5, 6])
    errors = Errors(warp, one, 0 * one, np.log(one / 1e3), *scores, [-99, 99])
    found = errors.quantiles(0 * one, np.zeros((1, 2)), one * 8**0.5 / 1e3, scores[0])
    np.testing.assert_allclose(found, [[2, 5, 8]], rtol=1e-3)


def test_a_group_with_nearly_all_rows_is_learnt_from():
    X = np.random.default_rng(0).random((200, 2))
    model = TabularRegressor(**FAST).fit(X, X.sum(axis=1), groups=np.arange(200) == 0)
    assert model.score(X, X.sum(axis=1)) > 0.99


def test_probabilities_sum_to_one_in_float64():
    X = pd.DataFrame(np.random.default_rng(0).random((60, 2)))
    for found in TabularClassifier(**FAST).fit(X, (X * [2, 5]).astype(int)).predict_proba(X):
        np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-15)


def test_a_time_that_is_no_date_widens_the_intervals_for_later_rows():
    random, week = np.random.default_rng(0), np.arange(1500) // 10
    X = pd.DataFrame({"size": random.random(1500), "week": week})
    y = X["size"] + np.sin(week / 9) + 0.1 * random.standard_normal(1500)
    later = X[:100].assign(week=160)
    plain, timed = (
        np.diff(TabularRegressor(**FAST).fit(X, y, time=time).predict_interval(later), axis=0)
        for time in (None, "week")
    )
    assert timed.mean() > 2 * plain.mean()


def test_a_rise_that_has_ended_does_not_and_wandering_widens_the_intervals():
    X, y = daily(np.minimum(0.3 * np.arange(1095), 100))
    model = TabularRegressor(**FAST).fit(X[:730], y[:730])
    assert model.predict(X[730:]).mean() == pytest.approx(y[730:].mean(), abs=12)
    X, y = daily(np.cumsum(np.random.default_rng(3).normal(0, 3, 1095)))
    lower, upper = TabularRegressor(**FAST).fit(X[:730], y[:730]).predict_interval(X)
    assert (upper - lower)[730:].min() > 1.5 * (upper - lower)[:730].mean()


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_no_target_of_a_single_row_is_kept(loss):
    random = np.random.default_rng(0)
    y = random.lognormal(7, 1, 201).round(2)
    content = pickle.dumps(TabularRegressor(**FAST, loss=loss).fit(random.random((201, 2)), y))
    assert not [
        value
        for value in y[y % 1 > 0]
        if value.tobytes() in content or value.byteswap().tobytes() in content
    ]


@pytest.mark.parametrize("kind", [TabularClassifier, TabularRegressor])
def test_constraints_hold_for_any_weights_and_inputs(kind):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.standard_normal((300, 3)), columns=["up", "down", "free"])
    X = X.assign(flag=X.free > 0, day=pd.Timestamp("2020") + pd.to_timedelta(np.arange(300), "D"))
    signs = {"up": 1, "down": -1, "flag": 1, "day": -1}
    model = kind(**FAST, monotonic_cst=signs, epochs=1).fit(X, (X.down > X.up) * 1)
    for weights in model.ensembles_[0].network.weights:
        weights *= random.normal(0, 0.7, weights.shape)
    encoding, network = model.encoding_, model.ensembles_[0].network

    def predict(rows):  # Before the head, which random weights would saturate.
        inputs = encoding.encode(encoding.read(rows, model.read_options()), np.float32)
        return raw_outputs(network, inputs)

    sweeps = {"flag": np.arange(40) / 39, "day": pd.date_range("2019-10", periods=40, freq="15D")}
    for name, sign in signs.items():
        swept = X[:30].loc[np.repeat(range(30), 40)]
        swept[name] = np.tile(sweeps.get(name, np.linspace(-6, 6, 40)), 30)
        steps = sign * np.diff(predict(swept).reshape(30, 40))
        assert steps.min() >= 0 < steps.max(), name


def test_a_constrained_model_learns_interactions_and_names_mistakes():
    X = np.random.default_rng(0).uniform(0, 1, (1500, 2))
    y = X[:, 0] ** 2 * (1 + np.sin(6 * X[:, 1]))
    assert (
        TabularRegressor(**FAST, monotonic_cst=[1, 0])
        .fit(X[:1000], y[:1000])
        .score(X[1000:], y[1000:])
        > 0.98
    )
    flipped = TabularClassifier(**FAST, monotonic_cst={0: -1}, positive=False)
    assert flipped.fit(X, X[:, 0] > 0.5).score(X, X[:, 0] > 0.5) > 0.95
    for constraints, message in [({"z": 1}, "no name"), ([1], "1 signs"), ({0: 2}, "1, -1 or 0")]:
        with pytest.raises(ValueError, match=message):
            TabularRegressor(monotonic_cst=constraints).fit(X, y)
    with pytest.raises(ValueError, match="two classes"):
        TabularClassifier(monotonic_cst=[1, 0]).fit(X, np.arange(1500) % 3)


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_the_losses_are_half_of_scikit_learns_deviances(power):
    y, z = np.array([0.0 if power < 2 else 0.1, 0.5, 7]), np.array([0.3, -1, 2])
    loss = Family("tweedie", tweedie_power=power).loss
    assert 2 * loss.value(z, y).mean() == pytest.approx(
        metrics.mean_tweedie_deviance(y, np.exp(z), power=power)
    )
    np.testing.assert_allclose(
        loss.derivative(z, y), (loss.value(z + 1e-6, y) - loss.value(z - 1e-6, y)) / 2e-6, 1e-5
    )


@pytest.mark.parametrize(
    ("loss", "streamed"), [("poisson", False), ("tweedie", True), ("gamma", False)]
)
def test_an_exposure_gives_rates_that_add_up(loss, streamed, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"young": random.random(8000) < 0.3, "years": random.uniform(0.1, 2, 8000)}
    )
    means = frame.years * np.where(frame.young, 3, 1)
    frame["y"] = random.gamma(3, means / 3) if loss == "gamma" else random.poisson(means)
    model = TabularRegressor(**FAST, loss=loss, memory_limit=1e-9)
    if streamed:
        frame.to_csv(tmp_path / "data.csv", index=False)
        model.fit(tmp_path / "data.csv", "y", exposure="years")
    else:
        model.fit(frame[["young"]], frame.y, exposure=frame.years)
    assert model.predict({"young": [True, False]}) == pytest.approx([3, 1], rel=0.07)
    assert model.predict(frame, frame.years).sum() == pytest.approx(frame.y.sum(), rel=0.01)
    with pytest.raises(ValueError, match="exposure is missing, infinite or negative in 8,000 rows"):
        model.fit(frame[["young"]], frame.y, exposure=-frame.years)


def test_the_presets_settings_can_be_overridden():
    X, y, _ = heteroscedastic(300, 0)
    model = TabularRegressor(
        n_members=3, hidden_layer_sizes=(7, 5), epochs=4, learning_rate=0.1, dropout=0.0
    )
    (ensemble,) = model.fit(X, y).ensembles_
    assert [curve[-1, 0] for curve in ensemble.curves] == [4] * 3
    assert ensemble.network.shapes.count((7, 5)) == 3
    first = model.loss_curve_
    for change in ({"learning_rate": 0.01}, {"dropout": 0.5}):
        assert first != (first := model.set_params(**change).fit(X, y).loss_curve_)


def test_the_part_that_does_better_counts_more():
    y, *noise = np.random.default_rng(0).standard_normal((3, 4000, 1))
    target = Regression(Family()).learn(Summary(y, None), 1)
    parts = [Part(None, y + spread * each) for spread, each in zip((0.1, 0.2), noise, strict=True)]
    weights = stack_weights(parts, target, Examples(y, y), 0.01)
    assert weights == pytest.approx([0.8, 0.2], abs=0.03)  # As one over the variances.


def test_a_constrained_column_may_be_the_only_one():
    x = np.random.default_rng(0).uniform(0, 1, (400, 1))
    assert (
        TabularRegressor(**FAST, monotonic_cst=[1]).fit(x, x[:, 0] ** 3).score(x, x[:, 0] ** 3)
        > 0.99
    )


def test_each_class_of_a_count_gets_its_share():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((200, 3)), random.poisson(1.6, 200)
    model = TabularClassifier(**FAST).fit(X, y)
    assert (model.predict_proba(X) @ model.classes_).sum() == pytest.approx(y.sum(), rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_member_that_sees_only_two_values_starts_calmly(seed):
    random = np.random.default_rng(seed)
    X = {"area": random.uniform(30, 200, 600), "town": random.choice(["Ayr", "Ely"], 600)}
    model = TabularRegressor(**FAST, loss="poisson", monotonic_cst={"area": 1}, random_state=seed)
    model.fit(X, random.poisson(X["area"] / 100))
    assert max(curve[0, 1] for curve in model.ensembles_[0].curves) < 10
    assert metrics.root_mean_squared_error(X["area"] / 100, model.predict(X)) < 0.25


def test_intervals_hold_targets_that_pile_up_at_both_ends():
    X = np.random.default_rng(0).standard_normal((6000, 3))
    y = np.clip(50 + 200 * X.sum(axis=1), 0, 100)
    lower, upper = TabularRegressor(**FAST).fit(X[:4000], y[:4000]).predict_interval(X[4000:])
    assert np.mean((lower <= y[4000:]) & (y[4000:] <= upper)) > 0.88
