"""Tidy tables that a guess could damage, and the user's last word."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from support import run

import axonal
from axonal import TabularClassifier, TabularRegressor, read_table
from axonal.data.files.database import Database
from axonal.data.opening import open_dataset
from axonal.data.options import ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")

RANDOM, ROWS = np.random.default_rng(0), 240
X = RANDOM.uniform(10, 90, ROWS).round(2)
QUICK = {"preset": "fast", "n_members": 1}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cycled(*cells):
    return np.resize(np.array(cells, object), ROWS)


def stored(**columns):
    pd.DataFrame(columns).to_csv("data.csv", index=False)
    return "data.csv"


def described(cells, name="c", y=X, **settings):
    return TabularRegressor(**QUICK, epochs=1, **settings).fit({name: cells}, y).columns_[name]


def test_words_bounds_and_far_values_each_have_their_own_effect():
    effects = {"Ground": -50.0, "DNF": 150.0, "<20": 10.0, "-999": 200.0, "": 120.0}
    cells = np.where(np.arange(ROWS) % 2, X.astype(str), cycled(*effects))
    y = [effects[cell] if cell in effects else float(cell) for cell in cells]
    model = TabularRegressor(preset="fast").fit(stored(c=cells, y=y), "y")
    axonal.save(model, "model")
    found = axonal.load("model").predict({"c": [*effects, "50", ">85"]})
    assert found == pytest.approx([*effects.values(), 50, 85], abs=8)
    assert model.explain({"c": ["DNF", 30]}).data[:, 0].tolist() == ["DNF", 30]
    with pytest.warns(UserWarning, match="'9O' read as missing"):
        assert len(model.predict(stored(c=["9O", "50"], other=0))) == 2


def test_letter_case_counts_in_codes_and_where_the_target_shows_it():
    assert described(cycled("AA", "Aa", "aa")) == "category, 3 levels"
    assert described(cycled("AABB", "AaBB", "aaBB")) == "category, 3 levels"
    names, numbers = cycled("Polish", "polish", "wax", "wax"), np.arange(ROWS)
    assert described(names, y=numbers // 4) == "category, 2 levels"
    assert described(names, y=numbers % 4) == "category, 3 levels"


@pytest.mark.parametrize(
    "classes",
    [("A", "B", "a", "b"), ("het", "null"), ("Ca", "Na"), ("0", "1", "8+"), ("3.1", "3.10")],
)
def test_no_class_is_lost(classes):
    gapped = np.where(X > 80, "NaN", X)
    model = TabularClassifier(**QUICK, epochs=1).fit(stored(x=gapped, y=cycled(*classes)), "y")
    assert model.classes_.tolist() == list(classes)


def test_a_word_in_a_quantity_to_predict_is_a_question():
    file = stored(x=X, y=np.where(X > 80, "DNF", X))
    with pytest.raises(ValueError, match=r"line \d+ has 'DNF'.*--missing"):
        TabularRegressor().fit(file, "y")


def test_a_name_adds_a_view_and_leaves_out_only_a_count_of_the_rows():
    distinct = RANDOM.permutation(100_000)[:ROWS]
    assert {described(distinct, name) for name in ("NO", "Cell No.", "user_id")} == {"number"}
    assert described(np.arange(ROWS) % 7, "shop_id") == "number and code"
    assert described(12_000 + 100 * np.arange(ROWS), "jobs_created") == "number"
    model = TabularRegressor(**QUICK, epochs=1).fit({"id": range(ROWS), "x": X}, X)
    assert model.columns_["id"] == "left out: identifier"


def test_a_list_of_choices_proves_no_decimal_comma():
    table = read_table(stored(price=cycled("2,581", "983"), options=cycled("1", "1,3", "2,3")))
    assert table["price"][:2].tolist() == [2581, 983]
    table = read_table(stored(price=cycled("2,581", "983"), mass=cycled("0,25", "1,5")))
    assert table["price"][:2].tolist() == [2.581, 983]


@pytest.mark.parametrize("far", ["9999-12-31", "1900-01-01"])
def test_a_far_date_gets_a_level(far):
    days = np.where(X > 85, far, pd.date_range("2020", periods=ROWS).astype(str))
    assert described(days).endswith(f"with levels for {far}")


def test_a_monotone_column_has_no_level_for_a_far_value():
    x = np.where(np.arange(ROWS) % 5, np.arange(ROWS) % 5, 99)
    model = TabularRegressor(**QUICK, monotonic_cst={"x": 1}).fit({"x": x}, 2.0 * x)
    found = model.predict({"x": [4, 98, 99, 100]})
    assert (np.diff(found) >= 0).all() and found[2] == pytest.approx(198, abs=10)


def test_every_row_is_answered_and_a_row_named_max_stays():
    doses = [f"{x:.0f}mg" for x in X]
    rain = np.where(X > 80, "T", X)
    model = TabularRegressor(**QUICK, epochs=1).fit({"dose": doses, "a": rain, "b": rain}, X)
    assert len(model.predict(stored(dose=["10 mg", "20mg", "30mg"], a=1, b=[1, 2, 3]))) == 3
    assert len(model.predict(stored(dose=["", "20mg", "30mg"], a=["T", 1, 2], b=["T", 1, 2]))) == 3
    names = [*(f"p{n}" for n in range(ROWS)), "Max"]
    assert len(read_table(stored(name=names, x=[*X, X.mean()]))["x"]) == ROWS + 1


@pytest.mark.parametrize("form", ["typed", "text", "parquet"])
def test_a_zoned_time_has_the_hour_of_its_own_zone(form):
    times = pd.Series(pd.date_range("2024-03-20", periods=ROWS, freq="5h", tz="Europe/Paris"))
    frame = pd.DataFrame({"t": times.map(pd.Timestamp.isoformat) if form == "text" else times})
    frame.assign(y=X).to_parquet("data.parquet")
    source = ("data.parquet", "y") if form == "parquet" else (frame, X)
    encoding = TabularRegressor(**QUICK, epochs=1).fit(*source).encoding_
    same_instants = [] if form == "text" else [pd.DataFrame({"t": times.dt.tz_convert("UTC")})]
    for new in (frame, *same_instants, *(each[:3] for each in same_instants)):
        seconds = encoding.read(new, ReadOptions()).columns["t"]
        np.testing.assert_array_equal(seconds % 86_400 // 3600, times.dt.hour[: len(new)])


def test_what_training_cannot_tell_is_a_question():
    model = TabularRegressor(**QUICK, epochs=1).fit({"fee": X / 50, "price": X}, X)
    for row in ({"fee": "1.5%", "price": 20}, {"fee": 1, "price": "500 HUF"}):
        with pytest.raises(ValueError, match=r"no unit, but row 0 has '(1.5%|500 HUF)'"):
            model.predict(row)


def test_a_declared_type_turns_off_the_guesses():
    assert described(cycled("007", "12"), column_types={"c": "number"}) == "number"
    assert described(np.where(X > 80, -999, X), column_types={"c": "number"}) == "number"
    assert described(cycled("1 kg", "2 kg"), column_types={0: "category"}) == "category, 2 levels"
    assert described(pd.Categorical(cycled(1, 2))) == "category, 2 levels"
    assert described(pl.Series(cycled("a", "b").tolist(), dtype=pl.Categorical)).startswith("cat")
    assert described(1900 + np.arange(ROWS), column_types={"c": "date"}).startswith("time")
    table = read_table(
        stored(a=["1:30"], b=[5], c=[0]), column_types={"a": "duration", "c": "ignore"}
    )
    assert {name: cells.tolist() for name, cells in table.items()} == {"a": [5400], "b": [5]}


def test_an_ignored_column_may_hold_anything():
    frame = pd.DataFrame({"tags": [["a", "b"]] * ROWS, "x": X})
    model = TabularRegressor(**QUICK, epochs=1, column_types={"tags": "ignore"}).fit(frame, X)
    assert (
        model.columns_["tags"] == "left out: ignored" and len(model.predict(frame[["x"]])) == ROWS
    )


def test_the_command_takes_types_shows_them_and_keeps_them_for_a_clone():
    stored(code=np.arange(ROWS) % 4, x=X, y=(X // 20).astype(int))
    types = "--type", "code=category", "--type", "y=number"
    result = run("train", "data.csv", "--target", "y", "--preset", "fast", "--json", *types)
    assert json.loads(result.stdout)["task"] == "regression"
    schema = json.loads(run("info", "data.axonal", "--json").stdout)["schema"]
    assert schema == {"code": "category, declared", "x": "number", "y": "number, declared"}
    saved, frame = axonal.load("data.axonal"), pd.read_csv("data.csv")
    for source in (("data.csv", "y"), (frame.drop(columns="y"), frame.y)):
        np.testing.assert_array_equal(
            clone(saved).fit(*source).predict(frame), saved.predict(frame)
        )


def test_long_whole_numbers_in_a_categorical_with_gaps():
    levels = 10**17 + np.arange(3)
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(np.arange(ROWS) % 4 - 1, levels)})
    model = TabularRegressor(preset="fast").fit(frame, np.arange(ROWS) % 4)
    assert model.predict(frame[:4]) == pytest.approx([0, 1, 2, 3], abs=0.2)


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
def test_long_whole_numbers_that_float64_cannot_tell_apart_are_not_called_constant(kind):
    frame = pd.DataFrame({"x": np.arange(60) % 3, "n": 10**18 + np.arange(60)})
    frame["label"], X = 10**18 + frame.x, frame
    if kind != "frame":
        getattr(frame, f"to_{kind}")(X := f"long.{kind}", index=False)
        with open_dataset(X, "label", ReadOptions(), None) as opened:
            assert list(map(int, opened.dataset.whole().y)) == frame.label.tolist()
    model = TabularRegressor(preset="fast", epochs=1)
    with pytest.raises(ValueError, match="differ only after their 16th digit"):
        model.fit(X, frame.n if kind == "frame" else "n")
    model.fit(X, frame.x if kind == "frame" else "x")
    assert model.columns_["n"] == "left out: identifier"


def test_a_header_of_words_over_words():
    texts = [f"see you at {n}" for n in range(ROWS)]
    assert list(read_table(stored(text=texts, spam=cycled("spam", "ham")))) == ["text", "spam"]
    pd.DataFrame({"a": cycled("spam", "ham"), "b": texts}).to_csv(
        "bare.csv", header=False, index=False
    )
    assert len(read_table("bare.csv")["1"]) == ROWS


def test_names_that_differ_in_letter_case_stay_apart():
    frame = pd.DataFrame({"iod": X, "IOD": -X})
    frame.to_parquet("data.parquet")
    for file in (stored(**frame), "data.parquet"):
        assert read_table(file)["IOD"].tolist() == frame.IOD.tolist()


def test_encodings(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("a,b\ncharset=windows-1252,1\nKöln,2\n".encode())
    assert read_table(path)["a"][1] == "Köln"
    path.write_bytes(("\ufeffa,b\n" + f"{'ö' * 2000},1\n" * 1100).encode("utf-16-be"))
    assert read_table(path)["a"].tolist() == ["ö" * 2000] * 1100


def test_ctrl_c_while_duckdb_reads(monkeypatch):
    def interrupted(*_):
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr(Database, "query", interrupted)
    with pytest.raises(KeyboardInterrupt):
        read_table(stored(x=X))
