"""The commands with an offset, with censored times, and from an earlier model."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from axonal import load
from axonal.cli.main import app
from axonal.workflows.evaluation import evaluate
from axonal.workflows.prediction import predict
from axonal.workflows.summary import score_tables
from axonal.workflows.training import TrainOptions, train


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, without_folds):
    monkeypatch.chdir(tmp_path)


def score(result, metric):
    return result.scores[0]["targets"]["y"][metric]


def test_an_offset_counts_in_the_scores_and_in_the_predictions():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=800), "last": random.uniform(0, 1000, 800)})
    frame.assign(y=frame["last"] + 5 * frame.a + random.normal(size=800)).to_csv(
        "t.csv", index=False
    )
    result = train("t.csv", "y", options=TrainOptions(preset="fast", offset="last"))
    for each in (score(result, "rmse")["linear"], score(result, "rmse")["model"]):
        assert each == pytest.approx(1, abs=0.25)
    assert score(evaluate("t.axonal", "t.csv"), "rmse")["model"] == pytest.approx(1, abs=0.15)
    pd.DataFrame({"a": [1], "Last": [5000]}).to_csv("new.csv", index=False)
    predict("t.axonal", "new.csv", "out.csv", interval=0.9, explain=1)
    (row,) = pd.read_csv("out.csv").itertuples()
    assert row.lower < 5005 < row.upper and row.prediction == pytest.approx(5005, abs=0.5)
    frame[["a"]].to_csv("new.csv", index=False)
    with pytest.raises(ValueError, match="last"):
        predict("t.axonal", "new.csv", "out.csv")


def test_censored_times_are_scored_by_their_concordance():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(2500, 2)), columns=["a", "b"])
    times = random.exponential(np.exp(frame.a * frame.b * 2))
    frame = frame.assign(y=np.minimum(times, 2), alive=np.where(times > 2, "yes", "no"))
    frame.to_csv("t.csv", index=False)
    options = TrainOptions(preset="fast", censored="alive")
    result = train("t.csv", "y", options=options, report="report.html")
    found = score(result, "concordance")
    assert found["model"] > 0.68 and found["beats_linear"] and found["guess"] == pytest.approx(0.5)
    assert [row[0] for row in next(score_tables(result))[1]] == ["", "concordance"]
    assert score(evaluate("t.axonal", "t.csv"), "concordance")["model"] > 0.7


def shops(count, seed, effects):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.normal(size=count), "shop": random.choice([*effects], count)})
    return frame.assign(y=frame.a + frame.shop.map(effects) + random.normal(0, 0.3, count))


def test_train_goes_on_from_an_earlier_model():
    shops(1000, 0, {"Ayr": 0, "Ely": 2}).to_csv("old.csv", index=False)
    shops(1000, 1, {"Ayr": 0, "Rye": -2}).to_csv("new.csv", index=False)
    shops(1000, 2, {"Ayr": 0, "Ely": 2, "Rye": -2}).to_csv("all.csv", index=False)
    train("old.csv", "y", options=TrainOptions(preset="fast"))
    done = CliRunner().invoke(app, ["train", "new.csv", "--from", "old.axonal", "--json"])
    found = json.loads(done.stdout)["scores"][0]["targets"]["y"]["rmse"]
    assert found["model"] < 0.45 and found["before"] > 1
    assert score(evaluate("new.axonal", "all.csv"), "rmse")["model"] < 0.45
    with pytest.raises(ValueError, match="--loss is for a new model"):
        train("new.csv", options=TrainOptions(start_from="old.axonal", loss="huber"))
    with pytest.raises(ValueError, match="would overwrite old"):
        train("old.csv", options=TrainOptions(start_from="old.axonal"))


@pytest.mark.parametrize("as_classes", [False, True])
def test_rows_with_only_some_targets_are_learnt_from(as_classes):
    frame = shops(900, 0, {"Ayr": 0, "Ely": 4, "Rye": -4}).assign(z=lambda rows: rows.a)
    if as_classes:
        frame = frame.assign(y=np.digitize(frame.y, [-2, 2]), z=np.where(frame.z > 0, "up", "down"))
    frame.assign(z=frame.z.mask(frame.shop == "Rye")).to_csv("t.csv", index=False)
    result = train("t.csv", ["y", "z"], options=TrainOptions(preset="fast"))
    assert result.incomplete_rows == (frame.shop == "Rye").sum() == 900 - result.rows
    train("t.csv", output="later.axonal", options=TrainOptions(start_from="t.axonal"))
    found = load("later.axonal").predict({"a": 0.0, "shop": "Rye"})[0, 0]
    assert float(found) == pytest.approx(0 if as_classes else -4, abs=0.3)
