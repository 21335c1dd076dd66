"""Rows and cells that look like a header, units, a total or a date, and those that are."""

import datetime
import json
import warnings

import numpy as np
import polars as pl
import pytest

from axonal import TabularRegressor, read_table
from axonal.data.containers import as_table
from axonal.data.files.header import Expected, find_layout
from axonal.data.rows import Rows
from axonal.data.splitting.keys import random_keys
from axonal.data.table import as_numbers

pytestmark = pytest.mark.filterwarnings("ignore:Left out")

X, Y = np.random.default_rng(0).uniform(1, 90, (2, 40)).round(2)
BODY = [f"{'abc'[n % 3]},{X[n]},{Y[n]}" for n in range(40)]
WHOLE = [str(n) for n in range(10, 22)]


@pytest.fixture
def read(tmp_path):
    def lines(*lines, **options):
        (tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_table(tmp_path / "table.csv", **options)

    return lines


@pytest.fixture
def column(read):
    return lambda cells, name="c": read(f"{name};z", *(f"{c};a" for c in cells))[name].tolist()


@pytest.mark.parametrize(
    ("top", "header", "first"),
    [
        (["c,x,y", ",,kPa"], 0, 2),
        (["c,x,y", "-,-,mg/L"], 0, 2),
        (["c,x,y", "-,1/s,m^2"], 0, 2),
        (["c,x,y", "text,kg,(score)"], 0, 2),
        (["c,x,y", "d,T,M"], 0, 1),
        (["c,1 Month,3 Month"], 0, 1),
        (["c,x,y", "d,refused,refused"], 0, 1),
        (["c,x,y", "d,refused,<1"], 0, 1),
        (["c,x,y", ",refused,lost", "a,1.5,lost too"], 0, 1),
        (["c,x,y", *BODY, "c,x,y"], 0, 1),
        (["a,<5,3"], None, 0),
        (["d,refused,3.5"], None, 0),
        (["a,refused,3"], None, 0),
        (["a,,"], None, 0),
        ([",,"], None, 0),
        (["Sales report,,", ",,"], None, 2),
        (["Sales report,2024,", "kind,x,y"], 1, 2),
        (["Printed by,Sales,", "Period,March,", ",,", "kind,x,y", "-,kg,m"], 3, 5),
        (["c,x,", "a,refused,lost"], 0, 1),
        (["c,x,y", "-,1,kPa"], 0, 2),
        (["c,x,y", ",10 mg,1"], 0, 1),
        (["c,x,y", "d,1,100"], 0, 1),
        (["c,x,y", "d,10,refused"], 0, 1),
        (["c,x,y", "d,1,100 g", "a,2,150 g"], 0, 1),
    ],
    ids=str,
)
def test_the_first_row_of_data(top, header, first):
    rows = [line.split(",") for line in (*top, *BODY)]
    assert find_layout(rows, None, Expected())[:2] == (header, first)


def test_numbered_columns_beside_a_named_one_are_a_header(read):
    assert list(read("0,1,y", *(f"{x},{x},{x}" for x in X))) == ["0", "1", "y"]


def test_totals(read):
    noted = read("c,x,y", *BODY, f"Total,,{Y.sum()}", "Source: a survey,,")
    np.testing.assert_array_equal(noted["y"], [*Y, np.nan])
    assert read("c,y", "a,10", "b,30", "a,20", "b,36", "All,96")["y"].tolist() == [10, 30, 20, 36]
    assert len(read("c,y", "a,1", "b,2", "a,1", "b,4")["y"]) == 4
    wide = [",".join([str(n)] * 30) for n in range(40)]
    assert len(read(*wide, "20," * 29 + "780", header_row=0)["30"]) == 40


TOTAL, MEAN = f"Total,{X.sum()},{Y.sum()}", f",{X.mean():.1f},{Y.mean():.1f}"


@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ([TOTAL, "Average" + MEAN], 0),
        ([TOTAL, "Mittelwert" + MEAN], 1),
        (["Mean:" + MEAN, TOTAL, "Max,,89", "Count,40,40"], 0),
        (["Max" + MEAN], 1),
        (["d" + MEAN], 1),
        (["Max,1,2"], 1),
        (["Max,1,2", f"Total,{X.sum() + 1},{Y.sum() + 2}"], 1),
        (["Average,1,2", "Average" + MEAN], 2),
    ],
    ids=str,
)
def test_rows_that_sum_up_the_others(ending, kept, read):
    y = read("c,x,y", *BODY, *ending)["y"]
    assert len(y) == 40 + kept and y[:40].tolist() == Y.tolist()


def test_a_long_table_with_an_average_above_its_total(read):
    table = read("c,x,y", *BODY * 60, "Average" + MEAN, f"Total,,{60 * Y.sum()}")
    assert table["y"].tolist() == Y.tolist() * 60


def test_a_title_together_with_a_footer_gets_the_advice_that_helps(tmp_path):
    (path := tmp_path / "table.csv").write_text("\n".join(["Sales", "c,x,y", *BODY, "Source: us"]))
    with pytest.raises(ValueError, match=rf"Line {len(BODY) + 3} has 1 field,.*--skip-footer"):
        read_table(path)
    assert list(read_table(path, skip_footer=1)) == ["c", "x", "y"]
    path.write_text("Sales\nx,y\n1,2\n3,4\n5,6\nSource: us")
    with pytest.raises(ValueError, match=r"Line 6 has 1 field,.*--skip-footer"):
        read_table(path)


def test_the_power_of_a_unit_counts(column):
    model = TabularRegressor(preset="fast", epochs=1).fit({"x": [f"{x} m3" for x in X]}, Y)
    assert model.columns_ == {"x": "number, in m3"}
    assert model.predict({"x": "12 m³"}) == model.predict({"x": 12})
    with pytest.raises(ValueError, match="in m2, but line 14 has '3 m3'"):
        column([*map("{} m2".format, WHOLE), "3 m3"])


@pytest.mark.parametrize("words", [[], ["refused"]])
def test_a_model_of_plain_numbers_refuses_a_unit(words):
    cells = [*words, *map(str, X[len(words) :])]
    model = TabularRegressor(preset="fast", epochs=1).fit({"x": cells}, Y)
    for cell in ("20 lb", "20k", "$20k"):
        with pytest.raises(ValueError, match="holds numbers with no unit, but row 1 has"):
            model.predict({"x": ["3", cell]})
    assert model.predict({"x": "$20"}) == model.predict({"x": 20})


@pytest.mark.parametrize("rows", [0, 25_000])
@pytest.mark.parametrize("cell", [r'"a \"big\" one"', r'"5\", or so"', '"a "big" one"'])
def test_a_quotation_mark_that_is_not_doubled_is_named(cell, rows, read):
    with pytest.raises(ValueError, match=f"Line {rows + 2} has a quotation mark inside"):
        read("c,x,y", *["a,1,2"] * rows, f"{cell},1,2", *BODY)


@pytest.mark.parametrize("key", ["d.e'\"", "A", ""])
def test_any_key_of_json_and_any_mixture_of_types(key, tmp_path):
    rows = [{"a": -1.5, key: "x", "b": 2**60, "c": 7}, {"a": None, key: None, "b": 1, "c": "8"}]
    (tmp_path / "table.jsonl").write_text("\n".join(map(json.dumps, rows)))
    a, words, b, c = read_table(tmp_path / "table.jsonl").values()
    np.testing.assert_array_equal(a, [-1.5, np.nan])
    assert (words.tolist(), b.tolist(), c.tolist()) == (["x", None], [2**60, 1], [7, 8])


def test_polars_types_that_arrow_lacks():
    long = pl.Series("long", [2**100, None, 3], pl.Int128)
    frame = pl.DataFrame([long, pl.Series("any", ["a", 2, None], pl.Object)])
    columns = {name: cells.tolist() for name, cells in as_table(frame).columns.items()}
    assert columns == {"long": [2**100, None, 3], "any": ["a", 2, None]}


@pytest.mark.parametrize("words", [["X", "Y"], ["unknown", "refused"], ["<1", "<2", ">50"]])
def test_words_and_bounds_stay_among_the_numbers(words, column):
    assert column(WHOLE + words) == [*range(10, 22), *words]


def test_words_that_only_say_that_there_is_no_number_are_shown_as_gaps(column):
    np.testing.assert_array_equal(column([*WHOLE, "unknown", "-"])[-3:], [21, np.nan, np.nan])


@pytest.mark.parametrize("form", ["{} square feet", "{} €/m²", "${}/mo", "AED {}", "US ${}"])
def test_a_unit_throughout(form, column):
    assert column(map(form.format, WHOLE)) == list(range(10, 22))


@pytest.mark.parametrize(
    ("usual", "odd"), [("{} kg", "3 stone"), ("{} kPa", "3 psi"), ("${}K", "$3M")]
)
def test_another_unit_is_never_a_gap(usual, odd, column):
    with pytest.raises(ValueError, match=r"holds numbers in .*, but line 14"):
        column([*map(usual.format, WHOLE), odd])


def test_months_laps_and_the_dates_of_logs(column):
    march = datetime.datetime(2024, 3, 1)
    assert column(["Mar-24", "03-2024", "Fri Mar  1 00:00:00 +0100 2024"]) == [march] * 3
    assert column(["1:47.663"]) == [107.663]


def test_only_the_name_of_a_date_makes_numbers_dates(column):
    for name in ("sales_to_date", "SalesToDate", "updated price", "signups", "sign_up_bonus"):
        assert column([45_000], name) == [45_000]
    for name in ("date of birth", "DateOfBirth", "orderDate", "last_updated", "createdAt"):
        assert column([45_000], name) == [datetime.datetime(2023, 3, 15)]


def test_a_separator_settles_that_there_is_one_column(read):
    assert len(read("place", "Flat 1 23 High St", "The Mill", separator=",")["place"]) == 2


def test_what_lies_under_a_mask_is_missing():
    masked = np.ma.masked_equal([[1, -9], [3, 4]], -9)
    for source in (masked, {"x1": masked[:, 1]}):
        np.testing.assert_array_equal(as_numbers(as_table(source).columns["x1"]), [np.nan, 4])


def test_wrong_types_are_named(read):
    for missing in ({"x": "?"}, [["?"]], b"?"):
        with pytest.raises(TypeError, match="missing is a word, a number or a list"):
            read("x", "1", missing=missing)
    with pytest.raises(TypeError, match="collect"):
        as_table(pl.LazyFrame({"x": X}))


def test_predict_warns_of_words_where_training_had_no_gaps():
    model = TabularRegressor(preset="fast", epochs=1, missing="lost").fit({"x": X}, Y)
    with pytest.warns(UserWarning, match="Column 'x': '-', 'unknown' read as missing"):
        model.predict({"x": ["3", "unknown", "-"]})
    with warnings.catch_warnings(action="error"):
        model.predict({"x": ["3", "lost", "", None]})


def test_random_keys_repeat_no_simulated_column():
    x = np.random.default_rng(0).random(1000)
    assert abs(np.corrcoef(x, random_keys(0, Rows(as_table({"x": x}), {}), 0))[0, 1]) < 0.15
