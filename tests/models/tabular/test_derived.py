"""Codes that are found from the data, statistics of levels, and arithmetic on two columns."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import axonal
from axonal import TabularRegressor
from axonal.data.columns.derived import Combination
from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import Scale
from axonal.data.containers import as_table
from axonal.data.datasets.dataset import Dataset
from axonal.data.options import ReadOptions
from axonal.data.preparing import prepare
from axonal.data.rows import Rows
from axonal.models.tabular.features.learning import FeatureSettings, learn_inputs

EFFECTS = np.random.default_rng(0).normal(size=(41, 400))


def orders(rows, seed):
    """The noise is 0.3. Each shop, each product and each pair of shop and seller has an effect."""
    random = np.random.default_rng(seed + 1)
    shop, product = random.integers(40, size=rows), random.integers(400, size=rows)
    seller = (shop + random.integers(4, size=rows)) % 40
    debt, income = random.lognormal(size=(2, rows))
    frame = pd.DataFrame(
        {
            "shop": 100 + 7 * shop,
            "seller": [f"s{n}" for n in seller],
            "product": [f"p{n}" for n in product],
            "day": random.integers(100, size=rows),
            "debt": debt,
            "income": income,
        }
    )
    y = (
        EFFECTS[0, 100 + shop]
        + EFFECTS[40, product]
        + EFFECTS[shop, seller]
        + np.sin(frame.day / 4)
    )
    return frame, y + 2 * (debt / income > 1.5) + 0.3 * random.normal(size=rows)


FRAME, Y = orders(4000, 0)
NEW, NEW_Y = orders(500, 1)


def learnt(X, y, weights=None, **settings):
    rows = prepare(Dataset(None, Rows.of(X, y, weights)), ReadOptions())
    return learn_inputs(FeatureSettings(False, 0, **settings), rows[0].whole())


@pytest.fixture(scope="module")
def model():
    return TabularRegressor(preset="fast").fit(FRAME, Y)


def test_codes_pairs_and_a_ratio_are_found(model):
    encoding = model.encoding_
    assert (model.columns_["shop"], model.columns_["day"]) == ("number and code", "number")
    assert {"shop", "seller"} in [set(each.names) for each in encoding.statistics]
    first = encoding.combinations[0]
    assert (first.operation, {first.left, first.right}) == ("ratio", {2, 3})
    marks = [feature.is_derived for feature in encoding.features]
    assert marks == sorted(marks) and marks.index(True) == 4
    assert model.score(NEW, NEW_Y) > 0.85


def test_two_columns_that_tell_nothing_alone_are_found_among_many():
    X = np.random.default_rng(0).normal(size=(1500, 40)) * 100
    X[:, 31] = X[:, 17] + np.random.default_rng(1).normal(size=1500)
    first = learnt(X, np.sign(X[:, 31] - X[:, 17]))[0].combinations[0]
    assert (first.operation, {first.left, first.right}) == ("difference", {17, 31})


def test_columns_that_only_grow_together_are_not_combined():
    time = np.linspace(0, 1, 600)
    for seed in range(10):
        random = np.random.default_rng(seed)
        cycle = np.sin(25 * time + seed)
        X = np.c_[2 + time, np.exp(3 * time), cycle + 2 * time + random.normal(0, 0.1, 600)]
        found = learnt(X, cycle + np.sin(9 * time))[0].combinations
        assert not any({each.left, each.right} == {0, 1} for each in found)


def test_a_cross_of_three_is_looked_up_by_all_of_its_levels(tmp_path):
    random = np.random.default_rng(0)
    first = random.integers(300, size=6000)
    second, third = ((first * n + random.integers(2, size=6000)) % 300 for n in (7, 11))
    X = pd.DataFrame({"a": first, "b": second, "c": third}).map("level {}".format)
    cells = X.groupby(["a", "b", "c"]).ngroup()
    y = EFFECTS[0, first] + random.normal(size=cells.max() + 1)[cells]
    model = TabularRegressor(preset="fast").fit(X, y)
    encoding = model.encoding_
    assert len(encoding.statistics[-1].names) == 3
    # The last score is the shrunk mean of the cross.
    found = encoding.encode(encoding.read(X, ReadOptions()), float)[:, len(encoding.features) - 1]
    counts = cells.map(cells.value_counts())
    expected = np.where(counts > 1, (y - y.mean()) * counts / (counts + 1), 0)
    assert np.corrcoef(found, expected)[0, 1] > 0.999
    axonal.to_onnx(model, tmp_path / "model.onnx")
    feeds = {name: column.to_numpy(object) for name, column in X.items()}
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feeds)[0][:, 0]
    np.testing.assert_allclose(exported, model.predict(X), atol=1e-3)


def test_noise_gives_no_features_and_monotone_columns_are_left_alone():
    encoding, _ = learnt(FRAME, np.random.default_rng(9).normal(size=4000))
    assert not any(feature.is_derived for feature in encoding.features)
    encoding, _ = learnt(FRAME, Y, monotone=["shop", "debt"])
    assert not any("shop" in each.names for each in encoding.statistics)
    assert not any({0, 2} & {each.left, each.right} for each in encoding.combinations)


def test_sparse_levels_with_effects_that_only_add_keep_their_vectors():
    first, second = np.random.default_rng(3).integers(400, size=(2, 3000))
    X = {"first": [f"a{n}" for n in first], "second": [f"b{n}" for n in second]}
    encoding, _ = learnt(X, EFFECTS[1, first] + EFFECTS[2, second])
    assert len(encoding.categories) == 2 and not encoding.statistics


def test_a_rows_own_target_is_not_in_its_statistics():
    y = Y.copy()
    y[0] += 3
    (encoding, before), (_, after) = learnt(FRAME, Y), learnt(FRAME, y)
    columns = [feature.part == "statistic" for feature in encoding.features]
    changes = np.abs(after - before)[:, : len(columns)][:, columns].max(axis=1)
    assert changes[0] < 0.01 and changes[FRAME.shop == FRAME.shop[0]].max() > 0.015


def test_no_statistic_is_of_a_single_row():
    weights = np.arange(4000) % 2.0
    encoding, _ = learnt(FRAME, Y, weights)
    assert encoding.statistics
    for each in encoding.statistics:
        counts = FRAME[weights > 0].groupby(list(each.names)).size()
        found = np.sort(np.expm1(each.values[0, 1:].astype(float)).round())
        np.testing.assert_array_equal(found, np.sort(counts[counts > 1]))


def test_files_and_single_rows_give_the_same_answers(model, tmp_path):
    new = NEW.astype({"shop": float})
    new.loc[:3, "shop"], new.loc[2:5, "income"] = [np.nan, 107.5, 1e30, 3], [np.nan, 0, -1, 1e300]
    new.loc[6, "seller"] = new.loc[7, "product"] = "new"
    expected = model.predict(new)
    assert model.in_range(new)[6:9].tolist() == [False, False, True]
    axonal.save(model, tmp_path / "model.axonal")
    np.testing.assert_array_equal(axonal.load(tmp_path / "model.axonal").predict(new), expected)
    np.testing.assert_array_equal(model.predict(new[9:10]), expected[9:10])
    axonal.to_onnx(model, tmp_path / "model.onnx")
    feeds = {n: c.to_numpy(object if n in ("seller", "product") else float) for n, c in new.items()}
    found = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feeds)[0][:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_streamed_table_gets_them_too(tmp_path):
    FRAME.assign(y=Y).to_csv(tmp_path / "orders.csv", index=False)
    model = TabularRegressor(preset="fast", memory_limit=1e-6).fit(tmp_path / "orders.csv", "y")
    assert model.encoding_.statistics and model.encoding_.combinations
    assert model.score(NEW, NEW_Y) > 0.85


@pytest.mark.parametrize("operation", ["ratio", "product", "difference", "sum"])
def test_slopes_against_differences(operation):
    X, step = np.random.default_rng(0).normal(size=(200, 2)), 1e-7
    plain = learnt(X[:99], X[:99, 0])[0]
    combination = Combination(operation, 1, 0, 0.1, Scale.of(X[:, 0]))
    encoding = Encoding(plain.columns, False, (), [combination])
    slopes = np.random.default_rng(1).normal(size=encoding.width)

    def output(X):
        return encoding.encode(as_table(X), float) @ slopes

    expected = [(output(X + step * axis) - output(X)) / step for axis in np.eye(2)]
    found = encoding.pull_back(as_table(X), slice(0, 200), np.tile(slopes, (200, 1, 1)))
    np.testing.assert_allclose(found[:, 0].T, expected, rtol=1e-4, atol=1e-4)


def test_columns_that_combine_in_no_way_get_no_derived_ones():
    # Both cross 0, which rules out a ratio, and their spreads differ, which rules out a sum.
    X = np.random.default_rng(0).standard_normal((600, 2)) * [1, 10]
    assert not TabularRegressor(preset="fast", epochs=1).fit(X, X[:, 0]).encoding_.combinations
