"""What a model takes from its training values, and what it must not keep of them."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import axonal
from axonal.data.columns import survey
from axonal.data.columns.encoding import Encoding
from axonal.data.columns.rounding import rounded_range
from axonal.data.columns.specification import Scale
from axonal.data.containers import as_table
from axonal.data.datasets.dataset import Dataset
from axonal.data.options import ReadOptions
from axonal.data.preparing import prepare
from axonal.data.rows import Rows

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(50, 10, 600)
TENTH = np.arange(600) % 10 == 0


def prepared(columns):
    return prepare(Dataset(None, Rows(as_table(columns), {})), ReadOptions())[0].whole()


def surveyed(rows):
    pieces = (rows.take(np.arange(600) // 200 == n) for n in range(3))
    surveys = [survey.Survey.of(piece, np.arange(200) % 3 == 0) for piece in pieces]
    return survey.Survey.merge(surveys).encoding()


def onnx_predictions(model, feeds, folder):
    axonal.to_onnx(model, folder / "model.onnx")
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, feeds)[0][:, 0]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.where(TENTH, -999, NOISE), (-999,)),
        (np.where(TENTH, 9999, NOISE).astype(int), (9999,)),
        (np.where(TENTH, -999, NOISE * 1000), (-999,)),
        (np.r_[-999, NOISE[:595], 9999, 9999, np.nan, -999], (-999, 9999)),
        (np.where(TENTH, 99, np.arange(600) % 5), (99,)),
        (np.where(TENTH, 0, NOISE + 1e6), ()),
        (np.where(TENTH, 5000, NOISE), ()),
        (np.where(TENTH, 1e30, NOISE), (1e30,)),
        (np.where(TENTH, np.inf, NOISE), (np.inf,)),
        (np.array([9, 19, 29, 99] * 150), ()),
        (10.0 ** (np.arange(600) % 6), ()),
        (np.where(TENTH, 99999, NOISE * 600), ()),
        (np.where(TENTH, 999, 0), ()),
        (np.arange(600) % 100, ()),
        (np.r_[NOISE[1:], -999], ()),
    ],
)
def test_sentinels_are_told_from_real_spikes_in_memory_and_in_pieces(values, expected):
    rows = prepared({"x": values})
    whole, streamed = Encoding.learn(rows.table).columns[0], surveyed(rows).columns[0]
    assert whole.field.far == streamed.field.far == expected
    assert (whole.low, whole.high) == (streamed.low, streamed.high)


def test_a_far_value_has_the_number_of_an_empty_cell_and_a_level_of_its_own(tmp_path):
    marked, empty = ({"x": np.where(TENTH, gap, NOISE)} for gap in (-999, np.nan))
    model = axonal.TabularRegressor(preset="fast").fit(marked, NOISE)
    ours, theirs = (prepared(X).table for X in (marked, empty))
    matrix = model.encoding_.encode(ours, float)
    np.testing.assert_array_equal(matrix[:, :-1], Encoding.learn(theirs).encode(theirs, float))
    np.testing.assert_array_equal(matrix[:, -1], TENTH)
    for X in (marked, empty):
        found = onnx_predictions(model, X, tmp_path)
        np.testing.assert_allclose(found, model.predict(marked), 1e-4)
    assert model.columns_ == {"x": "number, with levels for -999"}
    assert model.in_range(marked).all()


@pytest.mark.parametrize("rows", [2, 3, 7, 151, 5000])
@pytest.mark.parametrize("kind", ["normal", "whole", "tailed", "offset", "tiny", "zeros"])
def test_a_scale_has_no_value_of_a_single_row(rows, kind):
    z = np.random.default_rng(rows).normal(size=rows)
    values = {
        "normal": z,
        "whole": np.arange(1.0, rows + 1),
        "tailed": np.exp(5 * z),
        "offset": 1e6 + z,
        "tiny": 1e-200 * z,
        "zeros": np.where(np.arange(rows) % 2, np.abs(z), 0),
    }[kind]
    scale, (low, high) = Scale.of(values), rounded_range(values)
    assert not np.isin([scale.center, *scale.knots, *scale.quantiles], values[values != 0]).any()
    assert 0 <= values.min() - low <= 0.02 * np.ptp(values) >= high - values.max() >= 0
    assert (np.sign([low, high]) == np.sign([values.min(), values.max()])).all()
    assert (np.diff(scale.knots) > 0).all() and (np.diff(scale.ranks) > 0).all()
    if rows > 100 and kind != "zeros":
        ranks = np.interp(np.sort(values), scale.knots, scale.ranks)
        np.testing.assert_allclose(ranks, np.linspace(0, 1, rows), atol=0.03)


def test_no_file_holds_a_value_of_a_single_row(tmp_path):
    rows = np.arange(150)
    frame = pd.DataFrame(
        {
            "city": np.where(rows == 7, "Ullapool", RANDOM.choice(["York", "Hull"], 150)),
            "firm": np.where(rows == 9, "aCmE", np.where(rows % 2, "Acme", "Zenith")),
            "income": RANDOM.uniform(1000, 9000, 150).round(2) + 0.001,
            "email": [f"user{n}@example.invalid" for n in rows],
            "note": [f"patient{n}x has a cough" if n % 3 == 0 else None for n in rows],
        }
    )
    model = axonal.TabularClassifier(preset="fast").fit(frame, frame.income > 5000)
    axonal.save(model, tmp_path / "model.axonal")
    axonal.to_onnx(model, tmp_path / "model.onnx")
    files = b"".join([pickle.dumps(model), *(file.read_bytes() for file in tmp_path.iterdir())])
    assert b"York" in files and b"aCmE" not in files
    assert not any(word in files.lower() for word in (b"ullapool", b"@example", b"patient"))
    for income in frame.income:
        forms = [np.array(income, order).tobytes() for order in ("<f8", ">f8")]
        assert not any(form in files for form in (*forms, repr(income).encode()))
    assert model.in_range(frame.assign(note=None)).tolist() == (rows != 7).tolist()


def test_onnx_takes_levels_as_they_were_written(tmp_path):
    towns = ["York", "McAllen ", "St. Ives", "NA", "Århus"]
    frame = pd.DataFrame({"town": towns * 60, "code": ["01", "2", "true", ""] * 75})
    y = np.arange(300) % 5 + 10.0 * (np.arange(300) % 4)
    model = axonal.TabularRegressor(preset="fast", categorical_features=["code"]).fit(frame, y)
    new = {
        "town": np.array([*towns, "york", "YORK", "mcallen", "", "Oslo"], object),
        "code": np.array(["01", "1", "1.0", "TRUE", "2", "2.0", "", "n/a", "NaN", "7"], object),
    }
    np.testing.assert_allclose(
        onnx_predictions(model, new, tmp_path), model.predict(new), atol=1e-3
    )
