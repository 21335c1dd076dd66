import warnings

import numpy as np
import pandas as pd
import pytest

import axonal

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RANDOM.integers(20, 80, 1200),
        "town": RANDOM.choice(["Ayr", "Ely"], 1200),
        "ward": 2 * (np.arange(1200) % 100),
    }
)
Y = TABLE.age / 30 + RANDOM.normal(0, 1, 200)[TABLE.ward]


@pytest.fixture(scope="module")
def model():
    return axonal.TabularRegressor(preset="fast", epochs=2).fit(TABLE, Y)


def warned_columns(call, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(X)
    assert all(w.category is axonal.OutOfRangeWarning and w.filename == __file__ for w in caught)
    return [str(w.message).split("'")[1] for w in caught]


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize(
    ("cells", "warned", "outside"),
    [
        ({}, [], []),
        ({"age": 90}, [], ["age"]),
        ({"age": 900}, ["age"], ["age"]),
        ({"age": -900, "town": "Oslo"}, ["age", "town"], ["age", "town"]),
        ({"age": None, "town": None}, [], ["age", "town"]),
        ({"ward": 51}, ["ward"], ["ward"]),
    ],
)
def test_predict_warns_by_column_and_in_range_says_where(model, rows, cells, warned, outside):
    new = TABLE[:rows].to_dict("records")
    new[-1] |= cells
    for call in (model.predict, model.predict, model.predict_interval):
        assert warned_columns(call, new) == warned
    assert warned_columns(model.in_range, new) == []
    inside = model.in_range(new, by_column=True)
    assert inside[:-1].all() and list(TABLE.columns[~inside[-1]]) == outside
    assert model.in_range(new).tolist() == inside.all(axis=1).tolist()


def test_a_file_warns_too_and_made_up_rows_do_not(model, tmp_path):
    TABLE.assign(town="Oslo").to_csv(tmp_path / "new.csv", index=False)
    assert warned_columns(model.predict, tmp_path / "new.csv") == ["town"]
    assert warned_columns(model.explain, TABLE[:3]) == []
    assert warned_columns(lambda _: model.feature_importances_, None) == []


def test_an_amount_whose_usual_values_are_codes_may_take_new_ones():
    random = np.random.default_rng(0)
    usual = random.choice(random.choice(20_000, 60), 6000)
    gain = np.where(random.random(6000) < 0.9, usual, random.integers(20_000, size=6000))
    gain *= random.random(6000) < 0.4
    X, y = pd.DataFrame({"gain": gain}), random.normal(0, 1, 20_000)[gain]
    model = axonal.TabularRegressor(preset="fast", epochs=1).fit(X[:5000], y[:5000])
    assert "code" in model.columns_["gain"]
    new = X[5000:].clip(upper=gain[:5000].max())
    assert warned_columns(model.predict, new) == [] and model.in_range(new).all()
