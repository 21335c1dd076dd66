"""The model files of each release open whole, and answer as they did then."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import run

import axonal

FILES = Path(__file__).parents[1] / "files"


def names(pattern):
    found = sorted(FILES.glob(f"version_*/estimators/{pattern}.json"))
    return [f"{path.parts[-3]}/{path.stem}" for path in found]


ESTIMATORS = [name for name in names("*") if name.split("/")[1][0].isupper()]
MECHANISMS = names("tabular_*")


def recorded(name):
    """The model's path, and its record."""
    version, stem = name.split("/")
    path = FILES / version / "estimators" / f"{stem}.safetensors"
    return path, json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))


def loaded(path, saved_again, folder):
    if saved_again:
        axonal.save(axonal.load(path), path := folder / "model")
    return axonal.load(path)


def assert_alike(found, expected):
    if isinstance(found, list | tuple):
        for each, wanted in zip(found, expected, strict=True):
            assert_alike(each, wanted)
    elif found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)
    else:
        assert found.tolist() == expected


def test_every_released_estimator_has_a_file():
    assert len(ESTIMATORS) == 2 * 22 and len(MECHANISMS) == 19


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_it_answers_and_goes_on_learning(name, saved_again, tmp_path):
    path, record = recorded(name)
    model = loaded(path, saved_again, tmp_path)
    assert type(model) is getattr(axonal, path.stem)
    inputs = record["inputs"] if "Tabular" in name else np.array(record["inputs"])
    for method, expected in record["answers"].items():
        assert_alike(getattr(model, method)(inputs), expected)
    if "after_partial_fit" in record:
        model.partial_fit(inputs, record["targets"] and np.array(record["targets"]))
        for method, expected in record["after_partial_fit"].items():
            assert_alike(getattr(model, method)(inputs), expected)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", MECHANISMS)
def test_each_tabular_mechanism_answers(name, saved_again, tmp_path, monkeypatch):
    path, record = recorded(name)
    monkeypatch.chdir(path.parent)  # The photos lie there.
    model = loaded(path, saved_again, tmp_path)
    for method, expected in record["answers"].items():
        arguments = record["arguments"].get(method, {})
        assert_alike(getattr(model, method)(record["inputs"], **arguments), expected)


def test_a_model_of_the_command_keeps_its_target_and_its_order_of_day_and_month(tmp_path):
    model, record = recorded("version_1/command")
    (tmp_path / "new.csv").write_text(record["file"])
    _, found = run("predict", model, tmp_path / "new.csv").stdout.split()
    assert [float(found)] == pytest.approx(record["predictions"], rel=1e-4)
    assert json.loads(run("info", model, "--json").stdout)["targets"] == ["price"]


@pytest.mark.parametrize("name", ["command", "command_classes", "command_exposure"])
def test_a_model_of_the_command_writes_the_same_table(name, tmp_path):
    model, record = recorded(f"version_2/{name}")
    (tmp_path / "new.csv").write_text(record["file"])
    output = run("predict", model, tmp_path / "new.csv", *record["options"]).stdout
    found, expected = (pd.read_csv(io.StringIO(text)) for text in (output, record["output"]))
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-3)
    assert json.loads(run("info", model, "--json").stdout)["targets"] == record["targets"]
