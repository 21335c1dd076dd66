import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from typer.testing import CliRunner

import axonal
from axonal import TabularClassifier, TabularRegressor
from axonal.cli.main import app
from axonal.data.table import Table, sample_of


def table(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0, 3, (rows, 2)), columns=["a", "b"])
    X["town"] = random.choice(["Ayr", "Ely", "Rye"], rows)
    y = X.a**2 / 4 + 2 * np.sin(2 * X.b) * (X.town != "Ely") + random.normal(0, 0.2, rows)
    return X, y.to_numpy()


X, Y = table(2000, 0)
NEW, NEW_Y = table(3000, 1)


def rises_with_a(predict):
    copies = (NEW[:100].assign(a=value) for value in np.linspace(-2, 6, 30))
    return (np.diff(list(map(predict, copies)), axis=0) >= -1e-6).all()


@pytest.fixture(scope="module")
def models():
    large = TabularRegressor(n_members=4, epochs=20, monotonic_cst={"a": 1}).fit(X, Y)
    before = large.predict(NEW)
    small = large.distill(X)
    np.testing.assert_array_equal(large.predict(NEW), before)
    return large, small


def test_a_student_is_small_and_predicts_as_its_teacher(models):
    large, small = models
    assert r2_score(large.predict(NEW), small.predict(NEW)) > 0.995
    assert small.ensembles_[0].network.size < large.ensembles_[0].network.size / 5
    assert small.columns_ == large.columns_ and rises_with_a(small.predict)


def test_intervals_hold_even_if_the_student_saw_too_few_rows(models):
    def coverage(model):
        lower, upper = model.predict_interval(NEW)
        return np.mean((lower <= NEW_Y) & (upper >= NEW_Y))

    large, small = models
    assert coverage(small) == pytest.approx(coverage(large), abs=0.03)
    assert coverage(large.distill(X[:60])) > 0.8


def test_a_student_saves_explains_and_exports(models, tmp_path):
    small, rows = models[1], NEW[:50]
    axonal.save(small, tmp_path / "small")
    axonal.save(models[0], tmp_path / "large")
    assert (tmp_path / "small").stat().st_size < (tmp_path / "large").stat().st_size / 5
    np.testing.assert_array_equal(
        axonal.load(tmp_path / "small").predict(rows), small.predict(rows)
    )
    reasons = small.explain(rows)
    np.testing.assert_allclose(reasons.values.sum(1) + reasons.base_values, small.predict(rows))
    axonal.to_onnx(small, tmp_path / "small.onnx")
    feeds = {name: rows[name].to_numpy() for name in rows}
    (found,) = onnxruntime.InferenceSession(tmp_path / "small.onnx").run(None, feeds)
    np.testing.assert_allclose(found.ravel(), small.predict(rows), atol=1e-4)


def test_classes_keep_their_probabilities_and_their_monotone_rule():
    settings = {"preset": "fast", "positive": "high", "monotonic_cst": {"a": 1}}
    large = TabularClassifier(**settings).fit(X, np.where(Y > 1, "high", "low"))
    small = large.distill(X)
    assert np.abs(small.predict_proba(NEW) - large.predict_proba(NEW)).mean() < 0.02
    assert rises_with_a(lambda rows: small.predict_proba(rows)[:, 0])


def test_the_command_compares_each_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(two=Y > 1, three=np.digitize(Y, [0, 2])).to_csv("train.csv", index=False)
    axonal.save(TabularClassifier(preset="fast").fit("train.csv", ["two", "three"]), "large")
    X.to_csv("rows.csv", index=False)
    result = CliRunner().invoke(
        app, ["distill", "large", "rows.csv", "--output", "small", "--json"]
    )
    found = json.loads(result.stdout)
    assert found["distilled"]["bytes"] == (tmp_path / "small").stat().st_size
    assert min(found["agreement"][name]["same_class"] for name in ("two", "three")) > 0.95
    assert list(axonal.load("small").origin_.targets) == ["two", "three"]


def test_the_command_prints_and_refuses(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    axonal.save(models[0], "large")
    X[:300].to_csv("rows.csv", index=False)
    X[:5].to_csv("few.csv", index=False)

    def run(*arguments):
        return CliRunner().invoke(app, ["distill", "large", *arguments]).output

    assert "On 30 other rows:\n  y: the predictions differ by" in run("rows.csv", "--output", "s")
    assert "would overwrite" in run("rows.csv", "--output", "large")
    assert "needs 40 rows or more, and got 5" in run("few.csv", "--output", "s")
    with pytest.raises(ValueError, match="needs 20 rows or more"):
        models[0].distill(X[:5])
    with pytest.raises(NotFittedError):
        TabularRegressor().distill(X)


def test_a_sample_of_batches_is_even():
    batches = (Table({"n": np.arange(n, n + 1000)}, 1000) for n in range(0, 20_000, 1000))
    found = sample_of(batches, 2000).columns["n"]
    assert len(set(found)) == 2000 and np.bincount(found // 5000) == pytest.approx(
        [500] * 4, abs=90
    )
