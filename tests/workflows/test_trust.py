"""What `train`, `predict` and `evaluate` say, on tables whose truth is known."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance
from support import reviews, run

import axonal
from axonal.evaluation.importance import permutation_importance
from axonal.workflows.training import TrainOptions
from axonal.workflows.training import train as train_in_python

STREAMED = ("--memory-limit", "1e-9")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(table, *options):
    table.to_csv("data.csv", index=False)
    return run("train", "data.csv", "--target", "y", "--preset", "fast", *options).stdout


def first_scores(printed):
    return json.loads(printed)["scores"][0]["targets"]["y"]


def predictions(*options):
    return pd.read_csv(io.StringIO(run("predict", "data.axonal", "data.csv", *options).stdout))


def normal_table(rows, columns=3):
    random = np.random.default_rng(0)
    return pd.DataFrame(random.standard_normal((rows, columns))).add_prefix("x"), random


@pytest.mark.parametrize("options", [(), STREAMED])
def test_repeated_measurements_are_no_copies(options):
    random = np.random.default_rng(0)
    kinds = random.integers(0, 19, 300)
    table = pd.DataFrame({"kind": [f"k{n}" for n in kinds]})
    prices = random.uniform(100, 500, 19)[kinds] + random.normal(0, 5, 300)
    printed = train(table.assign(y=prices.round(1)), "--json", *options)
    assert first_scores(printed)["r2"]["model"] > 0.98
    assert {"rows": 300, "folds": 5}.items() <= json.loads(printed)["scores"][0].items()
    sold = random.random(300) < np.where(kinds % 2, 0.85, 0.15)
    assert first_scores(train(table.assign(y=sold), "--json", *options))["roc_auc"]["model"] > 0.75


def test_a_model_of_noise_is_said_to_be_no_better_than_guessing():
    table, random = normal_table(150)
    assert "no better than guessing" in train(table.assign(y=random.choice(["a", "b"], 150)))
    assert "no better than guessing" not in train(table.assign(y=table.x0 > 0))


def test_a_rare_class_gets_a_threshold_and_all_its_rows_are_scored():
    table, random = normal_table(2000)
    is_rare = random.random(2000) < 1 / (1 + np.exp(5 - 1.5 * table.x0))
    table["y"] = np.where(is_rare, "fraud", "ok")
    result = json.loads(train(table, "--threshold", "auto", "--json"))
    scores = result["scores"][0]["targets"]["y"]
    assert result["positive"] == {"y": "fraud"} and result["scores"][0]["rows"] == 2000
    assert scores["average_precision"]["guess"] == pytest.approx(is_rare.mean())
    assert scores["average_precision"]["model"] > 4 * is_rare.mean()
    assert scores["recall"]["model"] > 0.15 and result["threshold"] < 0.4
    found = predictions()
    assert (found.prediction == "fraud").equals(found.probability_fraud > result["threshold"])


def test_counts_get_an_expected_value():
    table, random = normal_table(300)
    table["y"] = random.poisson(np.exp(0.4 * table.x0))
    assert "--task regression" in train(table)
    found = predictions()
    assert found.expected.sum() == pytest.approx(table.y.sum(), rel=0.1)
    assert found.expected.corr(table.x0) > 0.7


def test_a_class_of_one_group_and_a_checkpoint_survive_the_folds(tmp_path):
    table, _ = normal_table(120)
    table = table.assign(site=np.arange(120) // 30, y=np.where(table.x0 > 0, "b", "c"))
    table.loc[:5, "y"] = "a"
    options = ["--group", "site", "--checkpoint", "progress", "--json"]
    (test,) = json.loads(train(table, *options))["scores"]
    assert (test["folds"], test["rows"]) == (4, 120)
    assert 0.75 < test["targets"]["y"]["accuracy"]["model"] <= 114 / 120
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.axonal", "data.csv"]


def test_importances_are_in_order_within_their_margins():
    table, random = normal_table(150, 5)
    table.assign(y=3 * table.x2 + table.x4 + random.normal(0, 1, 150)).to_csv("a.csv", index=False)
    evidence = train_in_python("a.csv", "y", options=TrainOptions(preset="fast")).evidence
    (rises,) = permutation_importance(evidence[0])
    assert rises["x2"].amount - rises["x2"].margin > rises["x4"].amount > 2 * rises["x4"].margin
    # Shuffling adds twice a column's variance to the squared error.
    assert rises["x2"].amount == pytest.approx(np.sqrt(1 + 18) - 1, abs=2 * rises["x2"].margin)
    assert all(abs(rises[name].amount) < 0.1 for name in ("x0", "x1", "x3"))


def test_predict_adds_the_largest_reasons_as_text():
    table, random = normal_table(200, 2)
    table["=town"] = random.choice(["@a", "b"], 200, p=[0.3, 0.7])
    train(table.assign(y=table.x0 + 9 * (table["=town"] == "@a")))
    found = predictions("--explain", "3")
    there = found[table["=town"] == "@a"]
    assert (set(there.reason_1), set(there.value_1)) == ({"'=town"}, {"'@a"})
    assert there.contribution_1.mean() == pytest.approx(9, abs=0.5)
    assert found.reason_3[table["=town"] == "b"].isna().all()
    base = found.prediction - found.filter(like="contribution").sum(axis=1)
    assert np.ptp(base) < 1e-4


def test_evaluate_guesses_as_training_would_have():
    table, _ = normal_table(200)
    axonal.save(axonal.TabularRegressor(preset="fast").fit(table, 10 + table.x0), "data.axonal")
    table.assign(y=20 + table.x0).to_csv("later.csv", index=False)
    printed = run("evaluate", "data.axonal", "later.csv", "--target", "y", "--json").stdout
    assert first_scores(printed)["mae"]["guess"] == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("options", [(), STREAMED])
def test_an_exposure_gives_rates_and_totals(options):
    table, random = normal_table(1600, 1)
    table["years"] = random.uniform(0.1, 3, 1600).round(2) * (np.arange(1600) > 4)
    table["y"] = random.poisson(table.years * np.where(table.x0 > 0, 1, 0.2))
    result = json.loads(
        train(table, "--exposure", "Years", "--loss", "poisson", "--json", *options)
    )
    assert (result["task"], result["rows"], result["unlabelled_rows"]) == ("regression", 1595, 5)
    assert result["scores"][0]["targets"]["y"]["deviance"]["beats_guess"]
    found = predictions("--keep", "years")
    np.testing.assert_allclose(found.total, found.prediction * table.years)
    assert found.total.sum() == pytest.approx(table.y.sum(), rel=0.05)
    rates, used = table.y / table.years, table.years > 0
    expected = mean_poisson_deviance(
        rates[used], found.prediction[used], sample_weight=table.years[used]
    )
    scores = first_scores(run("evaluate", "data.axonal", "data.csv", "--json").stdout)
    assert scores["deviance"]["model"] == pytest.approx(expected)
    table[["x0"]].to_csv("data.csv", index=False)
    assert list(predictions()) == ["prediction"]


def test_weights_count_in_the_model_and_in_its_score():
    table, random = normal_table(1600, 1)
    is_heavy = random.random(1600) < 0.3
    table = table.assign(w=np.where(is_heavy, 99, 1), y=is_heavy == (table.x0 > 0))
    assert first_scores(train(table, "--weight", "w", "--json"))["accuracy"]["model"] > 0.9
    model = axonal.TabularClassifier(preset="fast").fit(table[["x0"]], table.y, table.w)
    expected = model.predict_proba(table[["x0"]])[:, 1]
    np.testing.assert_allclose(predictions().iloc[:, -1], expected, rtol=1e-5)
    scores = first_scores(run("evaluate", "data.axonal", "data.csv", "--json").stdout)
    assert scores["accuracy"]["model"] == pytest.approx(model.score(table, table.y, table.w))


def test_a_rule_and_quantiles_reach_the_predictions():
    table, random = normal_table(1600, 2)
    table["y"] = table.x0 + np.sin(4 * table.x0) + random.normal(0, 0.3, 1600)
    printed = train(table, "--increasing", "X0", "--quantile", "0.8", "--json")
    assert first_scores(printed)["pinball_loss"]["beats_guess"]
    found = predictions("--quantiles", "0.1,0.9")
    below = found[["prediction", "quantile_0.1", "quantile_0.9"]].gt(table.y, axis=0).mean()
    np.testing.assert_allclose(below, [0.8, 0.1, 0.9], atol=0.06)
    table.sort_values("x0").assign(x1=0).to_csv("data.csv", index=False)
    assert predictions().prediction.diff().min() > -1e-5


def test_text_can_be_declared_or_turned_off(without_folds):
    notes, is_angry = reviews(200)
    table = pd.DataFrame({"note": notes, "y": is_angry})
    glued = table.assign(note=table.note.str.replace(" ", ""))
    result = json.loads(train(glued, "--text", "Note", "--json", "--report", "report.html"))
    assert result["columns"] == {"note": "text"}
    assert result["scores"][0]["targets"]["y"]["accuracy"]["model"] > 0.9
    assert set(predictions("--explain", "1").reason_1) == {"note"}
    result = json.loads(train(table.assign(x=np.arange(200)), "--no-text", "--json"))
    assert result["columns"]["note"].startswith("left out")
