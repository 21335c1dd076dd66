"""The files of the first release open whole, and answer as they did then."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import run

import axonal

FOLDER = Path(__file__).parents[1] / "files" / "version_1" / "estimators"
ESTIMATORS = [path.stem for path in sorted(FOLDER.glob("[A-Z]*.json"))]


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def assert_alike(found, expected):
    if isinstance(found, list | tuple):
        for each, wanted in zip(found, expected, strict=True):
            assert_alike(each, wanted)
    elif found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)
    else:
        assert found.tolist() == expected


def test_every_released_estimator_has_a_file():
    assert len(ESTIMATORS) == 22


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_it_answers_and_goes_on_learning(name, saved_again, tmp_path):
    model, record = axonal.load(FOLDER / f"{name}.safetensors"), recorded(name)
    if saved_again:
        axonal.save(model, tmp_path / "model")
        model = axonal.load(tmp_path / "model")
    assert type(model) is getattr(axonal, name)
    inputs = record["inputs"] if "Tabular" in name else np.array(record["inputs"])
    for method, expected in record["answers"].items():
        assert_alike(getattr(model, method)(inputs), expected)
    if "after_partial_fit" in record:
        model.partial_fit(inputs, record["targets"] and np.array(record["targets"]))
        for method, expected in record["after_partial_fit"].items():
            assert_alike(getattr(model, method)(inputs), expected)


def test_a_model_of_the_command_keeps_its_target_and_its_order_of_day_and_month(tmp_path):
    model, record = FOLDER / "command.safetensors", recorded("command")
    (tmp_path / "new.csv").write_text(record["file"])
    _, found = run("predict", model, tmp_path / "new.csv").stdout.split()
    assert [float(found)] == pytest.approx(record["predictions"], rel=1e-4)
    assert json.loads(run("info", model, "--json").stdout)["targets"] == ["price"]
