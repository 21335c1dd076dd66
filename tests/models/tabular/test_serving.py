"""One row from a dict takes a path of its own, and must get just what a table gives it."""

import datetime
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import axonal
from axonal import TabularClassifier, TabularRegressor

JOBS = [f"{rank} {job}" for rank in ("senior", "junior", "chief") for job in ("cook", "clerk")]


def table(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.1, -9999, random.normal(5, 1, rows)),
            "load": np.where(random.random(rows) < 0.1, np.nan, random.uniform(1, 9, rows)),
            "dose": random.choice([*map(str, range(6, 40)), "<5", "<5", "DNF"], rows),
            "share": [f"{n}%" for n in random.integers(100, size=rows)],
            "store_id": random.integers(20, size=rows),
            "town": random.choice(["Ayr", "Ely", None], rows),
            "job": random.choice(JOBS, rows),
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(900, size=rows), "D"),
        }
    )
    y = X["size"].clip(0) / X.load.fillna(5) + X.store_id % 3 + X.job.str.contains("chief")
    return X, y.to_numpy()


X, Y = table(900, 0)
NEW = table(600, 1)[0]
SETTINGS = {"preset": "fast", "epochs": 2}
MODELS = {
    "quantity": lambda: TabularRegressor(**SETTINGS, text_features=["job"]).fit(X, Y),
    "monotone": lambda: TabularRegressor(**SETTINGS, monotonic_cst={"load": -1}).fit(X, Y),
    "rare class": lambda: TabularClassifier(**SETTINGS).fit(X, np.quantile(Y, 0.95) < Y),
    "classes": lambda: TabularClassifier(**SETTINGS).fit(X, Y.argsort().argsort() // 45),
}


def answer(model, rows):
    """What comes back, and all warnings, or else the error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = getattr(model, "predict_proba", model.predict)(rows).tolist()
        except ValueError as error:
            found = str(error)
    return found, sorted(str(each.message) for each in caught)


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    with warnings.catch_warnings(action="ignore"):
        return MODELS[request.param]()


@pytest.mark.parametrize("kind", ["string", "category", object])
def test_a_frame_of_any_length_gets_the_same_bits(model, kind):
    frame, expected = NEW.astype({"town": kind, "job": kind}), answer(model, NEW)[0]
    for rows in slice(1), slice(3, 20), slice(None, None, 6), slice(None):
        assert answer(model, frame[rows])[0] == expected[rows]


def test_usual_rows_make_no_table_and_get_the_same_bits(model, monkeypatch):
    expected = answer(model, NEW)[0]
    monkeypatch.setattr(type(model.encoding_), "read", None)
    predict = getattr(model, "predict_proba", model.predict)
    with ThreadPoolExecutor(3) as threads:
        assert np.vstack(list(threads.map(predict, NEW.to_dict("records")))).ravel().tolist() == (
            np.ravel(expected).tolist()
        )


def test_any_cell_is_answered_as_in_a_list_of_rows(model):
    row = NEW.iloc[0].to_dict()
    zones = (datetime.timezone(datetime.timedelta(hours=n)) for n in (0, 13))
    noon = datetime.datetime(2021, 3, 4, 12, tzinfo=datetime.UTC)
    cells = [None, np.nan, pd.NA, True, 1, 7.0, np.float32(0.3), 77, -9999, 1e30, np.inf, 10**30]
    cells += ["", "NA", "7", "1,5", "22%", "<5", "<3", "dnf", "ELY", "new", "2021-03-04"]
    cells += [noon.date(), *map(noon.astimezone, zones)]
    for name in row:
        for cell in cells:
            changed = row | {name: cell}
            assert answer(model, changed) == answer(model, [changed]), (name, cell)
    assert "missing columns 'town'" in answer(model, {n: row[n] for n in row if n != "town"})[0]


def test_a_later_missing_parameter_counts(model):
    row, gap = (NEW.iloc[0].to_dict() | {"load": cell} for cell in (3.0, None))
    before = answer(model, row)
    assert answer(model.set_params(missing=[3]), row) == answer(model, gap) != before
    assert answer(model.set_params(missing=None), row) == before


def test_a_wide_row_gets_the_same_bits_alone():
    wide = np.random.default_rng(0).normal(size=(200, 700)).astype(np.float32)
    model = TabularRegressor(preset="fast", epochs=1).fit(wide, wide[:, :2])
    np.testing.assert_array_equal(model.predict(wide[:2]), model.predict(wide)[:2])


def test_known_levels_of_a_text_are_exported_as_a_table(tmp_path):
    jobs = np.array([f"{job} of grade {grade}" for job in JOBS for grade in "abcdefghij"] * 6)
    y = np.char.startswith(jobs, "chief") + np.random.default_rng(0).normal(0, 0.1, len(jobs))
    model = TabularRegressor(**SETTINGS).fit({"job": jobs}, y)
    assert model.columns_ == {"job": "category, 60 levels, and text"}
    axonal.to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(None, {"job": np.array([*jobs, "chief of all"], object)})
    np.testing.assert_allclose(found.ravel(), model.predict({"job": [*jobs, None]}), atol=1e-5)


def test_one_run_gives_what_three_calls_do():
    model, rows = TabularRegressor(**SETTINGS).fit(X, Y), NEW[:20]
    apart = model.predict(rows), *model.predict_interval(rows, 0.8)
    expected = np.column_stack([*apart, model.predict_quantiles(rows, [0.5, 0.3])])
    np.testing.assert_array_equal(
        model.predict_with_quantiles(rows, 0.8, [0.5, 0.3])[:, 0], expected
    )


def test_a_new_code_is_no_surprise_where_training_had_many_single_ones():
    ids = np.r_[np.arange(0, 200, 4).repeat(6), np.arange(1, 400, 2)]
    model = TabularRegressor(**SETTINGS).fit({"store_id": ids}, ids % 3 + 0.5)
    assert model.columns_ == {"store_id": "number and code"}
    assert model.in_range({"store_id": [6, 8]}).all()
    for row in {"store_id": 6}, {"store_id": 8}:
        assert answer(model, row) == (answer(model, [row])[0], [])
