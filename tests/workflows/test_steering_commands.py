"""The commands with an offset, with censored times, and from an earlier model."""

import numpy as np
import pandas as pd
import pytest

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
