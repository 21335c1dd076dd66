"""The printed scores hold for later rows and for new groups, and say so."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import root_mean_squared_error
from support import run

import axonal
from axonal.data.rows import Rows
from axonal.evaluation.splits import Split, Splitter
from axonal.workflows import figures, summary
from axonal.workflows.training import TrainOptions, train

DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(800), "D")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch, without_folds):
    monkeypatch.chdir(tmp_path)


def assessed(table, **options):
    table.to_csv("data.csv", index=False)
    return train("data.csv", "y", options=TrainOptions(preset="fast", **options))


def said(result):
    return " ".join(summary.warning_lines(result))


def metric(result, name):
    return [test["targets"]["y"][name] for test in result.scores]


def visits(patients=200, each=5, first=0):
    """A patient's level cannot be told from any column but for a patient who was seen."""
    random = np.random.default_rng(first)
    own, rows = np.arange(patients).repeat(each), patients * each
    table = pd.DataFrame({"code": first + own, "age": random.uniform(20, 80, patients)[own]})
    table["dose"] = random.standard_normal(rows)
    return table.assign(y=table.dose + 3 * random.standard_normal(patients)[own])


@pytest.mark.parametrize("memory_limit", [None, 1e-9])
def test_later_rows_are_scored_in_rolling_periods(memory_limit):
    random = np.random.default_rng(0)
    x = random.standard_normal(800)
    table = pd.DataFrame({"day": DAYS, "x": x, "y": x + 4 * np.sin(np.arange(800) / 30)})
    result = assessed(table, memory_limit=memory_limit)
    at_random, latest = metric(result, "rmse")
    assert (result.scores[1]["time"], result.scores[1]["rows"]) == ("day", 160)
    assert list(latest["periods"]) == ["2021-10-02", "2021-12-21"]
    assert latest["model"] > 2 * at_random["model"]
    assert "Trust the scores on the latest rows for the future" in said(result)
    (named,) = assessed(table, time_column="day").scores
    assert (named["rows"], named["folds"]) == (160, 3)


def test_each_split_scores_rows_that_are_new_in_its_way_alone():
    rows = Rows.of({"t": np.arange(1000.0), "g": np.arange(1000) % 50}, np.zeros(1000))
    t, g = rows.table.columns.values()
    splitter = Splitter([Split("at random"), Split("grouped", "g"), Split.by_time("t", t, 2)])
    *periods, last = (splitter.sides(n, splitter.with_folds(rows, 0)) for n in range(splitter.fits))
    for start, (seen, (random, grouped, later)) in zip([800, 900], periods, strict=True):
        assert (seen == (t < start)).all() and (later == (t // 100 == start / 100)).all()
        assert not (random | grouped).any()
    seen, (random, grouped, later) = last
    assert (np.sum([seen, random, grouped], axis=0) == 1).all() and not later.any()
    assert {*g[random]} <= {*g[seen]} == {*g} - {*g[grouped]} != {*g} and t[random].max() > 900


def test_numbered_patients_are_found_and_their_score_holds():
    result = assessed(visits())
    assert [test["held_out"] for test in result.scores] == ["at random", "grouped by 'code'"]
    assert "A new 'code' is harder" in said(result) and not result.leaks
    new = visits(first=1000)
    real = root_mean_squared_error(new.y, axonal.load("data.axonal").predict(new))
    at_random, grouped = metric(result, "rmse")
    assert at_random["high"] < real == pytest.approx(grouped["model"], abs=2 * grouped["margin"])
    pd.concat([visits(), new]).to_csv("both.csv", index=False)
    printed = run("evaluate", "data.axonal", "both.csv", "--group", "code", "--json").stdout
    _, unseen = json.loads(printed)["scores"]
    assert unseen["targets"]["y"]["rmse"]["model"] == pytest.approx(real)


def test_a_measurement_in_whole_numbers_is_no_group_and_a_line_is_not_beaten():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.integers(20, 80, 600)})
    result = assessed(table.assign(y=table.age + random.normal(0, 9, 600)))
    (rmse,) = metric(result, "rmse")
    assert rmse["linear"] == pytest.approx(9, abs=2) and rmse["guess"] > 15
    assert "no better than a linear model" in said(result)
    assert not said(assessed(table.assign(y=(table.age - 50) ** 2 + random.random(600))))


def test_lags_and_dates_are_no_leaks_but_a_part_of_the_target_is():
    random = np.random.default_rng(0)
    sizes = np.exp(random.uniform(0, 9, 8))
    series = sizes * np.exp(random.normal(0.001, 0.002, (101, 8)).cumsum(axis=0))
    table = pd.DataFrame({"day": DAYS[:100].repeat(8), "before": series[:-1].ravel()})
    table["y"] = series[1:].ravel()
    assert assessed(table.assign(tax=0.2 * table.y)).leaks == {"y": ["tax"]}


def test_evaluate_scores_intervals_and_periods():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.standard_normal(800), "day": DAYS.strftime("%d.%m.%Y")})
    table["y"] = table.x + random.standard_normal(800)
    (coverage,) = metric(assessed(table, drop=["day"]), "coverage")
    assert coverage["model"] == pytest.approx(0.9, abs=0.1) and coverage["high"] <= 1
    table.loc[600:, "y"] += 10
    table.to_csv("new.csv", index=False)
    printed = run("evaluate", "data.axonal", "new.csv", "--time-column", "day", "--json").stdout
    scores = json.loads(printed)["scores"][0]["targets"]["y"]
    low, high = axonal.load("data.axonal").predict_interval(table)
    assert scores["coverage"]["model"] == pytest.approx(table.y.between(low, high).mean())
    assert scores["width"]["model"] == pytest.approx(np.mean(high - low))
    assert list(scores["rmse"]["periods"].values()) == pytest.approx([1, 1, 1, 10], abs=0.5)


def test_the_confusion_matrix_agrees_with_the_weighted_accuracy():
    random = np.random.default_rng(0)
    x, is_heavy = random.standard_normal(600), random.random(600) < 0.3
    table = pd.DataFrame({"x": x, "w": np.where(is_heavy, 20, 1), "y": is_heavy == (x > 0)})
    result = assessed(table, weight="w")
    axes = next(figures.errors(result.evidence[0], 0))(Figure().subplots())
    diagonal = [float(t.get_text()[:-1]) for t in axes.texts if len(set(t.get_position())) == 1]
    assert sum(diagonal) / 100 == pytest.approx(metric(result, "accuracy")[0]["model"], abs=0.002)


def test_periods_go_by_their_dates_where_a_saved_model_reads_them():
    table = pd.DataFrame({"day": DAYS, "y": np.sin(np.arange(800) / 30)})
    (trained,) = metric(assessed(table, time_column="day"), "rmse")
    printed = run("evaluate", "data.axonal", "data.csv", "--time-column", "day", "--json").stdout
    periods = json.loads(printed)["scores"][0]["targets"]["y"]["rmse"]["periods"]
    assert list(periods) == [f"{day:%Y-%m-%d}" for day in DAYS[::200]]
    options = TrainOptions(start_from="data.axonal", time_column="day")
    (updated,) = metric(train("data.csv", output="new.axonal", options=options), "rmse")
    assert list(updated["periods"]) == list(trained["periods"])


def test_the_linear_model_keeps_levels_apart_that_differ_in_letter_case():
    table = pd.DataFrame({"genotype": ["AA", "Aa", "aa"] * 50, "y": [10.5, 20.5, 30.5] * 50})
    table["y"] += np.random.default_rng(0).standard_normal(150)
    assert metric(assessed(table), "r2")[0]["linear"] > 0.95


def test_a_single_group_is_refused_before_any_training(monkeypatch):
    monkeypatch.setattr(axonal.TabularRegressor, "fit", lambda *_, **__: pytest.fail("It trained."))
    with pytest.raises(ValueError, match="too few groups to hold one out: 'code' has one value"):
        assessed(visits().assign(code=7), group="code")


def test_one_absurd_cell_does_not_spoil_the_linear_model():
    x = np.linspace(0, 1, 200)
    table = pd.DataFrame({"x": np.where(np.arange(200) == 100, 1e9, x), "y": np.sin(x)})
    assert metric(assessed(table), "mae")[0]["linear"] < 0.1
