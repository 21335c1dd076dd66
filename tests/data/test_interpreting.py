"""What a column of text is taken for."""

import datetime
import warnings

import numpy as np
import pandas as pd
import pytest

from axonal import TabularClassifier, TabularRegressor
from axonal.data.opening import open_dataset
from axonal.data.options import ReadOptions
from axonal.data.schema import tally
from axonal.data.schema.reading import Word
from axonal.data.schema.tally import Tally

MANY = [str(n) for n in range(100, 140)]


def read(cells, name="c", **options):
    X = {name: np.array(cells, object)}
    with open_dataset(X, np.zeros(len(cells)), ReadOptions(**options), None) as opened:
        table = opened.dataset.whole().table
    return table.columns[name].tolist() if table.fields[name].is_quantity else "text"


@pytest.mark.parametrize(
    ("cell", "value"),
    {
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "12,34,567": 1234567,
        "1'234.50": 1234.5,
        "0,125": 0.125,
        ".5": 0.5,
        "+1.5E-3": 0.0015,
        "-$12": -12,
        "$(1,200.00)": -1200,
        "12,- €": 12,
        "CHF 7.5": 7.5,
        "\uff11\uff12\uff0e\uff15": 12.5,
        "12.5 m²": 12.5,
        "-3 °C": -3,
        "7.7%": 0.077,
        "1:05 PM": 47_100,
        "-1 days +23:59:58.5": -1.5,
        "'12": 12,
    }.items(),
)
def test_numbers(cell, value):
    assert read([cell]) == [value]


def test_every_digit_of_a_float_counts():
    random = np.random.default_rng(0)
    values = random.standard_normal(3000) * 10.0 ** random.integers(-30, 30, 3000)
    for style in ("{!r}", "{:.3f}", "{:.15g}", "{:.20e}"):
        cells = [style.format(value) for value in values.tolist()]
        assert list(map(float, read(cells))) == list(map(float, cells))


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-31 13:05",
        "2024/3/31 13:05:00",
        "31.03.2024 13.05",
        "3/31/24 1:05 pm",
        "Sun, 31 Mar 2024 13:05:00 GMT",
        "March 31st, 2024 at 1:05 PM",
        "31MAR2024:13:05:00",
        "2024-03-31T13:05:00.000-05:00",
        "20240331T13:05:00Z",
        "2024年3月31日 13:05",
    ],
)
def test_dates(cell):
    assert read([cell]) == [datetime.datetime(2024, 3, 31, 13, 5)]


def test_dates_against_the_calendar():
    days = pd.date_range("1999-12-25", periods=3000)
    for style in ("%d/%m/%Y", "%m-%d-%y", "%d %B %Y", "%Y.%m.%d"):
        assert read(days.strftime(style)) == days.to_pydatetime().tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12", "123"],
        ["2G", "3G", "4G"],
        ["16GB", "64GB", "1TB", "2TB"],
        ["20-", "30-", "50-"],
        ["<40", ">=40"],
        ["3.8.10", "3.9.12", "3.10.11"],
        ["20-10-10", "10-10-10", "10-20-10"],
        ["1A1", "2B3", "1E5"],
        ["1st", "2nd", "3rd"],
        [f"{n}{seat}" for n in range(1, 30) for seat in "ABCDEF"],
        [f"{n} {street} St" for n in range(1, 30) for street in ("High", "Mill")],
        [f"PC {n}" for n in range(50)] + MANY,
        [f"10.0.{n}.1" for n in range(30)],
        [f"{n * 2_654_435_761 % 65_536:04x}" for n in range(300)],
    ],
    ids=lambda cells: cells[-1],
)
def test_codes_stay_text(cells):
    assert read(cells) == "text"


@pytest.mark.parametrize("repeats", [1, 5, 1000])
def test_words_among_numbers_are_kept_at_any_share(repeats):
    found = read(["DNF", "-", "<5", "200+", "n/a"] * repeats + MANY)
    assert found[:4] == list(map(Word, ["DNF", "-", "<5", "200+"]))
    np.testing.assert_array_equal(list(map(float, found[:5])), [np.nan, np.nan, 5, 200, np.nan])
    assert found[-40:] == list(range(100, 140))


@pytest.mark.parametrize(
    ("odd", "usual", "message"),
    [
        ("3 lb", "{} kg", "holds numbers in kg, but row 39 has '3 lb'"),
        ("3 €", "${}", r"in \$, but row 39 has '3 €'"),
        ("1.2K", "{}", "with no unit, but row 39 has '1.2K'.*--type"),
        ("1,5", "{}.5", "row 39 has '1,5'"),
        ("15", "{}%", "holds percentages"),
    ],
)
def test_mixed_notations_are_named(odd, usual, message):
    with pytest.raises(ValueError, match=message):
        read([usual.format(n) for n in range(1, 40)] + [odd])


@pytest.mark.parametrize(
    "years", [[1955, 1968, 1999], range(1928, 1958), range(1990, 2036), range(1930, 2010)]
)
def test_two_digit_years_stay_in_one_run(years):
    assert [day.year for day in read([f"3/31/{year % 100:02}" for year in years])] == [*years]


@pytest.mark.parametrize(
    ("style", "frequency"),
    [
        ("%Y Q%q", "Q"),
        ("%YQ%q", "Q"),
        ("Q%q %Y", "Q"),
        ("%Y %b", "M"),
        ("%YM%m", "M"),
        ("%m/%y", "M"),
    ],
)
def test_quarters_and_months_against_pandas(style, frequency):
    periods = pd.period_range("1970", periods=60, freq=frequency)
    assert read(periods.strftime(style)) == periods.start_time.to_pydatetime().tolist()


def test_weeks_and_seasons():
    mondays = pd.date_range("1991-02-04", periods=600, freq="7D")
    assert read(mondays.strftime("%G W%V")) == mondays.to_pydatetime().tolist()
    seasons = [f"{year}-{(year + 1) % 100:02}" for year in range(2001, 2013)]
    assert [day.year for day in read(seasons)] == list(range(2001, 2013))
    assert [day.month for day in read(["2001-02", "2001-03"])] == [2, 3]


def test_minutes_beside_hours():
    assert read(["58:27", "1:00:09", "19:59"]) == [3507, 3609, 1199]
    assert read(["13:45", "08:10:30"]) == [49_500, 29_430]


def test_counted_days_are_dates_among_dates_or_under_such_a_name():
    day = datetime.datetime(2023, 3, 15)
    assert read([day, 45_000, "20230315"]) == [day] * 3
    assert read([45_000.0], "order date") == [day]
    assert read([45_000.0], "last update") == read([45_000.0], "jobs_created") == [45_000]


def test_merged_tallies_keep_the_extremes_and_what_repeats(monkeypatch):
    numbers = np.r_[np.random.default_rng(0).normal(size=90_000), -999, -999, np.nan]
    merged = Tally.merge([Tally.of(part) for part in np.array_split(numbers, 3)])
    values, counts = np.unique(numbers[:-1], return_counts=True)
    assert len(merged.values) < 7000 and (merged.blanks, merged.rows) == (1, len(numbers))
    for ends in (slice(4), slice(-4, None)):
        assert (merged.values[ends] == values[ends]).all()
        assert (merged.counts[ends] == counts[ends]).all()
    monkeypatch.setattr(tally, "_KEPT_VALUES", 100)
    names = np.array([f"n{n}" for n in range(1000)], object)
    once, other = Tally.merge([Tally.of(names)]), Tally.of(names + "x")
    assert Tally.merge([once, other]).is_unique and not Tally.merge([once, once]).is_unique


def test_a_value_in_another_unit_never_passes_for_a_word():
    X = {"c": ["refused", *(f"{n} kg" for n in MANY)]}
    model = TabularRegressor(preset="fast", epochs=1).fit(X, range(41))
    with pytest.warns(UserWarning, match="'lost' read as missing"):
        model.predict({"c": "lost"})
    with pytest.raises(ValueError, match="holds numbers in kg, but row 0 has '3 lb'"):
        model.predict({"c": "3 lb"})


def warned(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    return [str(each.message) for each in caught]


def test_python_tells_what_the_command_prints():
    x = np.arange(100.0) % 37
    X = {
        "mass": ["?", *(f"{n} kg" for n in x[1:])],
        "code": [-999, *x[1:] % 5],
        "name": [f"person {n}" for n in range(100)],
    }
    model = TabularRegressor(preset="fast", missing=[-999])
    assert warned(model, X, [*x[:-2], "unknown", -999]) == [
        "Column 'mass': '?' read as missing; read as numbers, in kg.",
        "Target 'y': 'unknown' read as missing.",
        "Column 'name' is left out: identifier.",
        "Left out 2 rows with no target.",
    ]
    assert model.columns_["code"] == "number, with missing values"
    rows = {"mass": ["20 kg", 20], "code": ["-999.0", None]}
    assert model.predict(rows) == pytest.approx([model.predict(rows)[0]] * 2, abs=0)
    with pytest.raises(ValueError, match=r"No column is left.*'name' is left out: identifier"):
        TabularClassifier().fit({"name": X["name"]}, x > 9)


def test_ambiguous_dates_in_a_frame_name_a_parameter_that_settles_them():
    X = {"day": [f"{1 + n % 12}/{1 + n % 5}/2024" for n in range(60)]}
    with pytest.raises(ValueError, match=r"on row \d+.*date_order="):
        TabularRegressor().fit(X, range(60))
    model = TabularRegressor(preset="fast", date_order="mdy").fit(X, np.arange(60) % 12)
    assert model.predict({"day": "7/2/2024"}) == pytest.approx(6, abs=0.3)


def test_percentages_and_plain_numbers_meet():
    shares = np.arange(1, 61)
    signed = TabularRegressor(preset="fast").fit({"c": [f"{n}%" for n in shares]}, shares)
    assert signed.predict({"c": [0.22, "22 %"]}) == pytest.approx([22, 22], abs=1)
    with pytest.raises(ValueError, match="holds percentages, but row 0 has 22"):
        signed.predict({"c": 22})
    for plain in (shares, shares / 100):
        model = TabularRegressor(preset="fast").fit({"c": plain}, shares)
        assert model.predict({"c": "22%"}) == pytest.approx(22, abs=1)


@pytest.mark.parametrize("rows", [12, 5000])
def test_a_last_row_is_left_out_only_if_it_is_the_sum(rows):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"year": random.choice([2020, 2021], rows), "x": random.random(rows)})
    y = random.uniform(1, 9, rows).round(2)
    expected = TabularRegressor(preset="fast", time_limit=1e-9).fit(frame, y)
    longer = pd.concat([frame, pd.DataFrame({"year": ["Summe"], "x": [frame.x.mean()]})])
    model = TabularRegressor(preset="fast", time_limit=1e-9)
    assert warned(model, longer, [*y, y.sum().round()]) == [
        "Left out the last row, which sums up the others."
    ]
    np.testing.assert_array_equal(model.predict(frame), expected.predict(frame))
    assert not warned(model, pd.concat([frame, frame[:1]]), [*y, 1.01 * y.sum()])


def test_declared_text_is_read_as_it_is_written():
    doses = [f"{n} {'mg' if n % 2 else 'g'}" for n in range(60)]
    model = TabularRegressor(preset="fast", text_features=["dose"])
    model.fit({"dose": doses}, np.arange(60) % 2)
    assert model.predict({"dose": ["70 g", "70 mg"]}) == pytest.approx([0, 1], abs=0.3)


def test_a_tally_counts_equal_cells_together_whether_or_not_they_are_one_object():
    shared, apart = ["north", None, 7, " "] * 300, [f"nor{end}" for end in ["th"] * 50]
    tally = Tally.of(np.array([*shared, *apart, 7.0, "south"], object))
    assert dict(zip(tally.values, tally.counts, strict=True)) == {"north": 350, 7: 301, "south": 1}
    assert (tally.blanks, tally.rows) == (600, 1252)
