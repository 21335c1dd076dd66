import json

import numpy as np
import onnx
import onnxruntime
import pytest
from support import ARCHITECTURES, shop

import axonal
from axonal import nn
from axonal.formulas.activations import ACTIVATIONS

FRAME, Y = shop()
X = np.random.default_rng(0).standard_normal((600, 5))


def exported(model, feeds, tmp_path):
    axonal.to_onnx(model, tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    return dict(
        zip(names, session.run(names, feeds), strict=True)
    ), session.get_modelmeta().custom_metadata_map


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation(activation, tmp_path):
    inputs, labels = X.astype(np.float32), np.array(["a", "b", "c"])[X[:, :3].argmax(1)]
    model = axonal.MLPClassifier(9, activation, max_iter=2, random_state=0).fit(inputs, labels)
    outputs, metadata = exported(model, {"X": inputs}, tmp_path)
    np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(inputs), atol=1e-5)
    assert outputs["prediction"].tolist() == model.predict(inputs).tolist()
    assert json.loads(metadata["classes"]) == ["a", "b", "c"]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_layer_in_float64(name, tmp_path):
    model = axonal.NetworkRegressor(ARCHITECTURES[name](6, 7), loss="gaussian", max_iter=2).fit(
        X, X[:, :2]
    )
    outputs, _ = exported(model, {"X": X}, tmp_path)
    np.testing.assert_allclose(
        [outputs["prediction"], outputs["std"]], model.predict(X, return_std=True), atol=1e-9
    )


def test_multilabel(tmp_path):
    model = axonal.MLPClassifier(max_iter=2, random_state=0).fit(X, X[:, :3] > 0)
    np.testing.assert_array_equal(
        exported(model, {"X": X}, tmp_path)[0]["prediction"], model.predict(X)
    )


@pytest.mark.parametrize("task", ["regression", "binary", "rare", "multiclass", "several"])
def test_a_table_with_gaps_and_unseen_values(task, tmp_path):
    new, _ = shop(300, seed=1)
    (
        new.loc[:9, "city"],
        new.loc[5:14, "income"],
        new.loc[12:20, "joined"],
        new.loc[21, "income"],
    ) = "Oslo", np.nan, None, 1e99
    feeds = {name: new[name].to_numpy(float) for name in ("income", "age", "member")}
    feeds["joined"] = (new.joined - np.datetime64("1970-01-01")).dt.total_seconds().to_numpy()
    feeds["city"] = new.city.fillna("").str.casefold().to_numpy(object)
    if task == "regression":
        model = axonal.TabularRegressor(preset="fast").fit(FRAME, 1e9 + Y)
        np.testing.assert_allclose(
            exported(model, feeds, tmp_path)[0]["prediction"][:, 0],
            model.predict(new),
            0,
            1e-4 * Y.std(),
        )
        return
    y = {
        "binary": np.where(Y > 4, "big", "small"),
        "rare": np.quantile(Y, 0.95) < Y,
        "multiclass": Y // 3,
        "several": np.c_[Y > 4, Y // 3],
    }[task]
    settings = {"positive": "big", "threshold": 0.1} if task == "binary" else {}
    model = axonal.TabularClassifier(preset="fast", **settings).fit(FRAME, y)
    outputs, metadata = exported(model, feeds, tmp_path)
    part, tail = (model.estimators_[1], "2") if task == "several" else (model, "")
    np.testing.assert_allclose(outputs[f"probabilities{tail}"], part.predict_proba(new), atol=1e-4)
    assert outputs[f"prediction{tail}"].tolist() == part.predict(new).tolist()
    assert "seconds since 1970" in metadata["times"]


@pytest.mark.parametrize("per_step", [False, True])
@pytest.mark.parametrize("kind", [axonal.SequenceClassifier, axonal.SequenceRegressor])
def test_sequences_of_any_length(kind, per_step, tmp_path):
    tokens = np.random.default_rng(0).integers(5, size=(40, 6, 2))
    layers = [nn.Embedding(5, 3), nn.Conv1D(4, 2, 2), nn.AveragePool(3, 1, 1), nn.LSTM(3)]
    if not per_step:
        layers.append(nn.Concatenate([nn.GlobalPool(), nn.GlobalPool("max")]))
    y = tokens[..., 0] if per_step else tokens[:, 0, 0]
    model = kind(layers=layers, per_step=per_step, epochs=2).fit(tokens, y)
    for new in (tokens[:, :1], tokens.reshape(20, 12, 2)):
        outputs, _ = exported(model, {"X": new.astype(np.float32)}, tmp_path)
        expected = model.predict(new)
        np.testing.assert_allclose(outputs["prediction"].reshape(expected.shape), expected, 0, 1e-5)
        if "probabilities" in outputs:
            np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(new), 0, 1e-5)


def test_the_last_step_of_a_gru(tmp_path):
    model = axonal.SequenceRegressor(units=4, epochs=2).fit(X, X.sum(1))
    outputs, _ = exported(model, {"X": X[:, :3, None].astype(np.float32)}, tmp_path)
    np.testing.assert_allclose(outputs["prediction"][:, 0], model.predict(list(X[:, :3])), 0, 1e-5)


def test_several_class_targets_of_a_network(tmp_path):
    y = np.c_[X[:, :3].argmax(1), X[:, 3] > 0]
    model = axonal.NetworkClassifier(max_iter=2).fit(X, y)
    outputs, metadata = exported(model, {"X": X}, tmp_path)
    np.testing.assert_allclose(outputs["probabilities2"], model.predict_proba(X)[1], atol=1e-9)
    assert outputs["prediction1"].tolist() == model.predict(X)[:, 0].tolist()
    assert json.loads(metadata["classes2"]) == [0, 1]


@pytest.mark.parametrize("case", ["trend", "monotone", "tweedie", "pruned"])
def test_what_a_tabular_model_adds_to_its_members(case, tmp_path):
    random = np.random.default_rng(0)
    rows, width = (3000, 50) if case == "pruned" else (300, 2)
    table = {f"x{n}": random.uniform(0, 1, rows) for n in range(width)}
    days = np.arange(rows) + 19_000
    y = 5 * table["x0"] + random.uniform(0, 1, rows) + (case == "trend") * 0.1 * np.arange(rows)
    settings = {"monotone": {"monotonic_cst": {"x0": 1}}, "tweedie": {"loss": "tweedie"}}
    model = axonal.TabularRegressor(preset="fast", epochs=8, **settings.get(case, {}))
    model.fit(table | {"day": days.astype("datetime64[D]")}, y)
    expected = model.predict(table | {"day": (days + 200).astype("datetime64[D]")})
    assert (expected.max() > y.max() + 5) == (case == "trend")
    outputs, _ = exported(model, table | {"day": (days + 200) * 86_400.0}, tmp_path)
    np.testing.assert_allclose(outputs["prediction"][:, 0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["squared", "poisson", "classes", "censored"])
def test_offsets_survival_and_new_levels(kind, tmp_path):
    random = np.random.default_rng(0)
    towns, shops = np.repeat([["Ayr", "Ely"], ["Ely", "Rye"]], 150, 0).ravel(), np.arange(600) // 15
    table = {"a": X[:, 0], "town": towns.astype(object), "shop_id": (7.0 * shops) % 40}
    y = random.poisson(np.exp(X[:, 0] / 2 + (towns == "Rye") + shops % 2))
    model, role = axonal.TabularRegressor(preset="fast"), "offset"
    if kind == "classes":
        model, y = axonal.TabularClassifier(preset="fast"), y > 1
    elif kind == "censored":
        role = kind
    else:
        model.set_params(loss=kind)
    values = X[:, 1] > 0 if role == "censored" else X[:, 1]
    for rows in np.split(np.arange(600), 2):
        model.partial_fit({n: c[rows] for n, c in table.items()}, y[rows], **{role: values[rows]})
    given = {} if role == "censored" else {"offset": values}
    outputs, _ = exported(model, table | given, tmp_path)
    name, predict = "prediction", model.predict
    if kind == "classes":
        name, predict = "probabilities", model.predict_proba
    np.testing.assert_allclose(outputs[name].squeeze(), predict(table, **given), 1e-3, 1e-4)
