"""The commands as a new user types them, with no setting changed and nothing patched."""

import io
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from support import run

import axonal

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_commands_that_open_their_page():
    runpy.run_path(str(ROOT / "examples/customers.py"))
    page = (ROOT / "docs/command-line.md").read_text(encoding="utf-8").split("\n## ")[0]
    lines = map(shlex.split, re.findall(r"(?m)^    axonal (.*)", page))
    printed = {words[0]: run(*words).stdout for words in lines}
    assert list(printed) == ["train", "predict", "evaluate", "info", "distill", "export"]

    model, *_, linear, guess = printed["train"].split("ROC AUC")[1].splitlines()[0].split()
    assert float(model) > max(0.89, float(linear)) and float(guess) == 0.5
    assert "Scores for" in Path("report.html").read_text(encoding="utf-8")
    assert "Scores for 'churned' on 5,000 rows" in printed["evaluate"]
    assert printed["info"].startswith("TabularClassifier() with")

    written, new = pd.read_csv("predictions.csv"), pd.read_csv("new_customers.csv")
    expected = axonal.load("customers.axonal").predict_proba(new)[:, 1]
    assert written.joined.equals(new.joined)
    np.testing.assert_allclose(written.probability_yes, expected, atol=1e-6)
    assert np.mean(axonal.load("small.axonal").predict(new) == written.prediction) > 0.95

    seconds = (pd.to_datetime(new.joined) - pd.Timestamp(0)).dt.total_seconds()
    numbers = new.assign(joined=seconds).drop(columns="contract").astype(float)
    feeds = {name: cells.to_numpy() for name, cells in numbers.items()}
    feeds["contract"] = new.contract.to_numpy(object)
    (exported,) = onnxruntime.InferenceSession("customers.onnx").run(["probabilities"], feeds)
    np.testing.assert_allclose(exported[:, 1], expected, atol=1e-4)


def test_a_quantity_from_file_to_prediction():
    doses = np.random.default_rng(0).standard_normal(150)
    pd.DataFrame({"dose": doses, "y": 3 * doses}).to_csv("data.csv", index=False)
    printed = run("train", "data.csv", "--target", "y").stdout
    assert "linear model" in printed and "share in the 90% interval" in printed
    found = pd.read_csv(io.StringIO(run("predict", "data.axonal", "data.csv").stdout))
    expected = axonal.TabularRegressor().fit("data.csv", "y").predict("data.csv")
    np.testing.assert_allclose(found.prediction, expected, atol=1e-9)
    assert "R squared" in run("evaluate", "data.axonal", "data.csv").stdout
    Path("other.axonal").write_bytes(model := Path("data.axonal").read_bytes())
    run("predict", "data.axonal", "data.csv", "--output", "other.axonal", fails=True)
    assert Path("other.axonal").read_bytes() == model
