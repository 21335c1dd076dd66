import json
import random
from datetime import date
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SOFTPLUS, Gated, run_python, shop

import axonal
from axonal import nn
from axonal.store import file as model_file
from axonal.training.checkpoint import sharing_checkpoints

FRAME, Y = shop(200)
X = FRAME[["income", "member"]].astype(float) / [5000, 1]
SHARED = nn.Dense(4)
LAYERS = [
    nn.Dense(4),
    SHARED,
    nn.Activation(SOFTPLUS),
    nn.Add([[SHARED, nn.Dropout(0.1)], []]),
    Gated(3),
]
CASES = {
    "mlp": (
        axonal.MLPClassifier(5, random_state=np.random.RandomState(0), max_iter=3),
        X,
        np.where(Y > 4, "a", "b"),
    ),
    "float32": (
        axonal.MLPRegressor(solver="sgd", max_iter=3, random_state=0, callback=lambda _: None),
        X.astype("f"),
        Y,
    ),
    "network": (
        axonal.NetworkClassifier(LAYERS, class_weight={2: 2.0}, max_iter=3, random_state=0),
        X,
        Y.round() // 3,
    ),
    "regressor": (axonal.TabularRegressor(preset="fast", loss="poisson"), FRAME, np.c_[Y, 2 * Y]),
    "classifier": (axonal.TabularClassifier(preset="fast"), FRAME, FRAME.city.fillna("none")),
    "several": (axonal.TabularClassifier(preset="fast"), FRAME, np.c_[Y > 4, Y > 5]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_predicts_and_learns_as_if_nothing_had_happened(case, tmp_path):
    model, inputs, y = CASES[case]
    axonal.save(model.fit(inputs, y), tmp_path / "model")
    loaded = axonal.load(tmp_path / "model", custom=[Gated, SOFTPLUS])
    assert set(vars(loaded)) >= {name for name in vars(model) if name.endswith("_")}
    np.testing.assert_array_equal(loaded.predict(inputs), model.predict(inputs), strict=True)
    if hasattr(model, "partial_fit"):
        assert loaded.partial_fit(inputs, y).loss_curve_ == model.partial_fit(inputs, y).loss_curve_
    if hasattr(model, "predict_proba"):
        np.testing.assert_array_equal(loaded.predict_proba(inputs), model.predict_proba(inputs))


@pytest.mark.parametrize(
    "value",
    [
        FRAME.columns[:1],
        FRAME.city[:1],
        {"city", "income"},
        Path("a", "b"),
        np.datetime64("2024-03-04T05:06"),
        date(2024, 3, 4),
        Fraction(1, 4),
        np.longdouble(0.5),
        {np.str_("a"): np.float32(2)},
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_parameter_keeps_any_kind_of_value(value, saved):
    model = axonal.load(saved)
    model.verbose = value
    axonal.save(model, saved)
    assert np.all(axonal.load(saved).verbose == value)


def test_a_class_of_ours_that_is_no_part_of_the_format_is_an_error(saved):
    unlisted = type("Unlisted", (nn.LayerNorm,), {"__module__": nn.LayerNorm.__module__})
    with pytest.raises(TypeError, match="Unlisted cannot be saved"):
        axonal.save(axonal.NetworkRegressor([unlisted()], max_iter=1).fit(X, Y), saved)
    model_file.write_file(saved, {"class": "Unlisted", "fields": {}}, {})
    with pytest.raises(ValueError, match="has no class 'Unlisted'"):
        axonal.load(saved)


class Tagged(axonal.HebbianNetwork):
    def fit(self, X, y=None):
        self._tag = "own"
        return super().fit(X)


def test_a_subclass_keeps_its_own_attributes_and_its_form_of_output(tmp_path):
    model = Tagged(2).set_output(transform="pandas").fit(X)
    axonal.save(model, tmp_path / "model")
    loaded = axonal.load(tmp_path / "model", custom=[Tagged])
    assert loaded._tag == "own"
    pd.testing.assert_frame_equal(loaded.transform(X), model.transform(X))


def test_a_state_holds_only_what_is_declared(saved):
    document, tensors = model_file.read_file(saved)
    assert all(name.endswith("_") and name[0] != "_" for name in document["state"])
    document["state"]["predict"] = None
    model_file.write_file(saved, document, tensors)
    with pytest.raises(ValueError, match=r"has no attributes \['predict'\]"):
        axonal.load(saved)


def test_custom_parts_must_be_handed_over(tmp_path):
    model, inputs, y = CASES["network"]
    axonal.save(model.fit(inputs, y), tmp_path / "model")
    with pytest.raises(ValueError, match=r"'Gated'.*custom="):
        axonal.load(tmp_path / "model", custom=[SOFTPLUS])


@pytest.fixture
def saved(tmp_path):
    axonal.save(axonal.MLPRegressor(hidden_layer_sizes=3, max_iter=1).fit(X, Y), tmp_path / "model")
    return tmp_path / "model"


def test_any_damage_is_noticed(saved):
    whole, chance = saved.read_bytes(), random.Random(0)
    for _ in range(400):
        place = chance.randrange(len(whole))
        flipped = (
            whole[:place] + bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :]
        )
        saved.write_bytes(chance.choice([flipped, whole[:place]]))
        with pytest.raises(ValueError, match=r"damaged|format version"):
            axonal.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved, monkeypatch):
    model = axonal.load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        axonal.save(model, saved)
    with pytest.raises(ValueError, match="upgrade Axonal"):
        axonal.load(saved)


def test_a_class_name_in_a_file_imports_nothing(saved):
    model_file.write_file(saved, {"class": "os.system", "fields": {"command": "exit"}}, {})
    with pytest.raises(ValueError, match="does not describe a valid model"):
        axonal.load(saved)


def test_files_with_a_right_checksum_and_wrong_content_crash_nothing(tmp_path):
    axonal.save(axonal.TabularRegressor(preset="fast").fit(FRAME, Y), tmp_path / "table")
    axonal.save(axonal.MLPRegressor(max_iter=1).fit(X, Y), tmp_path / "mlp")
    pd.to_pickle({"table": FRAME[:20], "mlp": X[:20]}, tmp_path / "inputs")
    result = run_python(f"""
        import json, random, re, warnings, numpy as np, pandas, axonal
        from axonal.store.file import read_file, write_file
        warnings.simplefilter("ignore")
        chance, refused = random.Random(0), 0
        for name, inputs in pandas.read_pickle({str(tmp_path / "inputs")!r}).items():
            for _ in range(120):
                document, tensors = read_file({str(tmp_path)!r} + "/" + name)
                text = json.dumps(document)
                if chance.random() < 0.5:
                    key = chance.choice(sorted(tensors))
                    shape = [chance.randrange(40) for _ in range(chance.randrange(3))]
                    tensors[key] = np.resize(tensors[key], shape)
                else:
                    found = chance.choice(list(re.finditer(r"(?<=[ \\[])\\d+(?=[,\\]}}])", text)))
                    wrong = chance.choice(["0", "-1", "7", "10000000000", "null"])
                    text = text[:found.start()] + wrong + text[found.end():]
                write_file({str(tmp_path / "fuzzed")!r}, json.loads(text), tensors)
                try:
                    model = axonal.load({str(tmp_path / "fuzzed")!r})
                except ValueError:
                    refused += 1
                    continue
                try:
                    model.predict(inputs)
                    if name == "mlp":
                        model.partial_fit(inputs, np.zeros(20))
                except (ValueError, TypeError):
                    pass
        print(refused)
    """)
    assert int(result.stdout) > 40


def test_a_full_disk_leaves_the_old_file_whole(saved):
    pytest.importorskip("resource")
    before = saved.read_bytes()
    code = f"""
        import resource, signal, axonal
        model = axonal.load({str(saved)!r})
        model.tol = 0.5
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        axonal.save(model, {str(saved)!r})
    """
    assert f"File too large: {str(saved)!r}" in run_python(code, check=False).stderr
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


@pytest.fixture
def held_open(monkeypatch):
    """As on Windows, while another program has the file open."""

    def refuse(draft, final):
        raise PermissionError(13, "Access is denied", str(draft))

    monkeypatch.setattr(Path, "replace", refuse)
    monkeypatch.setattr("time.sleep", lambda seconds: None)


def test_a_file_that_cannot_be_replaced_does_not_lose_the_new_one(saved, held_open):
    before = saved.read_bytes()
    with pytest.raises(OSError, match="another program may have open") as caught:
        axonal.save(axonal.load(saved).set_params(tol=0.5), saved)
    (kept,) = set(saved.parent.iterdir()) - {saved}
    assert str(kept) in str(caught.value) and not kept.name.startswith(".")
    assert saved.read_bytes() == before and axonal.load(kept).tol == 0.5


def test_a_checkpoint_that_cannot_be_replaced_does_not_end_the_fit(tmp_path, held_open):
    model = axonal.MLPRegressor(max_iter=3, checkpoint=tmp_path / "progress")
    with pytest.warns(UserWarning, match="Cannot update the checkpoint"):
        assert model.fit([[0], [1]], [0, 1]).n_iter_ == 3
    assert not list(tmp_path.iterdir())


def test_several_fits_resume_from_one_checkpoint(tmp_path, eager_checkpoints):
    epochs = []

    def fit_both(first_target):
        model = axonal.MLPRegressor(max_iter=1, checkpoint=tmp_path / "run", callback=epochs.append)
        with sharing_checkpoints():
            return [model.fit([[0], [1]], [0, y]).predict([[2]]) for y in (first_target, 5)]

    assert fit_both(1) == fit_both(1) and len(epochs) == 2
    with pytest.raises(ValueError, match="no checkpoint of this data"):
        fit_both(2)
    assert len(epochs) == 2


@pytest.mark.parametrize("name", ["mlp", "network", "regressor", "classifier"])
def test_files_of_format_version_1(name):
    folder = Path(__file__).parents[1] / "files" / "version_1"
    model = axonal.load(folder / f"{name}.safetensors", custom=[Gated, SOFTPLUS])
    recorded = json.loads((folder / "predictions.json").read_text(encoding="utf-8"))[name]
    predict = getattr(model, "predict_proba", model.predict)
    np.testing.assert_allclose(
        predict(pd.DataFrame(recorded["inputs"])), recorded["outputs"], rtol=1e-4, atol=1e-6
    )
