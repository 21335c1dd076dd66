import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import logit
from sklearn.feature_selection import RFE, SelectFromModel
from support import reviews, shop

from axonal import TabularClassifier, TabularRegressor, plots
from axonal.models.tabular.reasons import explaining
from axonal.models.tabular.reasons.effects import effect
from axonal.models.tabular.reasons.explaining import read_rows
from axonal.models.tabular.reasons.shapley import shapley_formula

FRAME, Y = shop(600)
NEW = shop(12, seed=1)[0]


@pytest.fixture(scope="module")
def regressor():
    return TabularRegressor(preset="fast").fit(FRAME, Y)


def by_enumeration(game, players):
    """Shapley's own formula. `game` takes a row of truth values for each coalition."""
    coalitions = np.array(list(product([False, True], repeat=players)))
    values, sizes = game(coalitions), coalitions.sum(axis=1)
    weights = np.array([1 / (players * math.comb(players - 1, n)) for n in range(players)])
    return np.array(
        [weights[sizes[~has]] @ (values[has] - values[~has]) for has in coalitions.T],
    )


def estimated(game, players):
    coalitions, weights = shapley_formula(players)
    return weights @ game(coalitions)


@pytest.mark.parametrize("players", range(1, 9))
def test_up_to_eight_players_any_game_is_exact(players):
    values = np.random.default_rng(players).standard_normal(2**players)

    def game(coalitions):
        return values[coalitions @ 2 ** np.arange(players)]

    np.testing.assert_allclose(estimated(game, players), by_enumeration(game, players), atol=1e-10)


@pytest.mark.parametrize("players", [9, 14, 100])
def test_with_more_players_pairs_are_still_exact(players):
    pairs = np.random.default_rng(0).standard_normal((players, players))
    found = estimated(lambda z: ((z @ pairs) * z).sum(axis=1), players)
    np.testing.assert_allclose(found, (pairs.sum(axis=0) + pairs.sum(axis=1)) / 2, atol=1e-8)


def test_a_curved_game_of_twelve_is_close_and_adds_up():
    slopes = np.random.default_rng(0).standard_normal((12, 5)) / 2

    def game(coalitions):
        return np.logaddexp(0, coalitions @ slopes).sum(axis=1)

    found, exact = estimated(game, 12), by_enumeration(game, 12)
    assert np.linalg.norm(found - exact) < 0.05 * np.linalg.norm(exact)
    assert found.sum() == pytest.approx(exact.sum())


def test_every_kind_of_column_gets_its_shapley_value(regressor):
    found = regressor.explain(NEW)
    assert found.feature_names == list(FRAME) and found.data.shape == found.values.shape == (12, 7)
    assert found.data[0, 5] == str(NEW.joined[0].date()) and found.data[0, 1] == NEW.income[0]
    np.testing.assert_allclose(found.base_values, regressor.predict(found.baseline)[0], rtol=1e-6)
    typical = found.baseline | {"joined": pd.Timestamp(found.baseline["joined"])}
    for row, values in zip(NEW.to_dict("records"), found.values, strict=True):

        def game(coalitions, row=row):
            return regressor.predict(
                [
                    {n: (row if own else typical)[n] for n, own in zip(row, each, strict=True)}
                    for each in coalitions
                ]
            )

        np.testing.assert_allclose(values, by_enumeration(game, 7), atol=1e-5)
    assert not found.values[:, [0, 6]].any()


def test_a_file_gets_the_reasons_of_its_frame(regressor, tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    found = regressor.explain(tmp_path / "new.csv")
    np.testing.assert_allclose(found.values, regressor.explain(NEW).values, atol=1e-9)


def test_reasons_for_classes_add_up_to_log_odds():
    y = np.c_[np.digitize(Y, [3, 5]), Y > 4]
    model = TabularClassifier(preset="fast").fit(FRAME, y)
    (three, two), (of_three, of_two) = model.explain(NEW), model.predict_proba(NEW)
    assert three.values.shape == (12, 7, 3) and three.output_names == ["0", "1", "2"]
    for found, probabilities in ((three, of_three), (two, of_two[:, 1])):
        sums, plain = found.base_values + found.values.sum(axis=1), abs(logit(probabilities)) < 8
        assert plain.any()
        np.testing.assert_allclose(sums[plain], logit(probabilities)[plain], atol=2e-3)
    flipped = model.estimators_[1].set_params(positive=0).explain(NEW)
    np.testing.assert_allclose(flipped.values, -two.values, atol=1e-6)


def test_importances_follow_the_true_strengths():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.standard_normal((600, 6))).add_prefix("x")
    X = X.assign(town=random.choice(["a", "b", "c"], 600), same=1)
    y = 4 * X.x3 + X.x0 + 5 * (X.town == "b")
    found = pd.Series(TabularRegressor(preset="fast").fit(X, y).feature_importances_, X.columns)
    assert list(found.nlargest(3).index) == ["x3", "town", "x0"] and found["same"] == 0
    assert found.sum() == pytest.approx(1) and found.nlargest(3).sum() > 0.95


def test_effects_have_the_true_slope_and_step(regressor):
    table = read_rows(regressor, FRAME)
    income, city = effect(regressor, table, "income"), effect(regressor, table, "city")
    assert np.polyfit(income.values, income.means[:, 0], 1)[0] == pytest.approx(1 / 2000, rel=0.1)
    means = dict(zip(city.values, city.means[:, 0], strict=True))
    assert means["köln"] - means["zürich"] == pytest.approx(2, abs=0.2)
    with pytest.raises(ValueError, match="'id' is no number"):
        effect(regressor, table, "id")


def test_scikit_learns_selectors_find_the_columns_that_matter():
    X = np.random.default_rng(0).standard_normal((200, 6))
    model, y = TabularClassifier(preset="fast"), X[:, 1] > X[:, 4]
    assert not hasattr(model, "feature_importances_")
    for selector in (SelectFromModel(model), RFE(model, n_features_to_select=2, step=2)):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [1, 4]


def test_a_rows_bars_add_up_to_its_reasons(regressor):
    found = regressor.explain(NEW)
    axes = plots.row_reasons(found, 3, Figure().subplots(), most=2)
    widths = [bar.get_width() for bar in axes.patches]
    assert len(widths) == 3 and sum(widths) == pytest.approx(found.values[3].sum())
    largest = FRAME.columns[abs(found.values[3]).argmax()]
    assert axes.get_yticklabels()[0].get_text().startswith(f"{largest} = ")


def test_text_gets_its_reasons_and_its_importance():
    notes, is_angry = reviews(400)
    x = np.random.default_rng(0).standard_normal(400)
    X = pd.DataFrame({"note": notes, "x": x})
    model = TabularRegressor(preset="fast").fit(X, 6 * is_angry + x)
    found = model.explain(X[:60])
    of_text = found.values[:, 0]
    assert of_text[is_angry[:60]].mean() - of_text[~is_angry[:60]].mean() == pytest.approx(6, abs=1)
    np.testing.assert_allclose(
        found.base_values + found.values.sum(axis=1), model.predict(X[:60]), atol=1e-5
    )
    assert 0.6 < model.feature_importances_[0] < 0.85  # The true share is 3 / (3 + 1.13).


def wide_table(rows, columns=80):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    y = X @ (1 / np.arange(1, columns + 1)) + X.x1 * X.x2 / 2 + np.abs(X.x3)
    X["town"] = random.choice(["Ayr", "Ely", "Rye"], rows)
    X.loc[::7, "x4"] = np.nan
    return X, (y + (X.town == "Ely")).to_numpy()


def distance_from_definition(model, X, count):
    """For the first row, from each column's mean change in random orders and their reverses."""
    found = model.explain(X[:1])
    orders = np.random.default_rng(1).random((count, X.shape[1])).argsort(axis=1)
    orders = np.r_[orders, X.shape[1] - 1 - orders]
    is_own = (orders[:, None] < np.arange(X.shape[1] + 1)[:, None]).reshape(-1, X.shape[1])
    mixed = {
        name: np.where(own, X[name][0], found.baseline[name])
        for name, own in zip(X, is_own.T, strict=True)
    }
    steps = explaining.explained_outputs(model, read_rows(model, mixed))
    steps = np.diff(steps.reshape(len(orders), X.shape[1] + 1, -1), axis=1)
    expected = np.take_along_axis(steps, orders[..., None], 1).mean(axis=0).squeeze()
    return np.abs(found.values[0] - expected).sum() / np.abs(expected).sum()


@pytest.mark.parametrize("kind", ["counts", "monotone", "first class", "classes"])
def test_many_columns_are_explained_by_gradients_close_to_shapleys_values(kind, monkeypatch):
    (X, y), settings = wide_table(1500), {"preset": "fast", "epochs": 4}
    model, y = {
        "counts": (TabularRegressor(**settings, loss="poisson"), np.exp(y / 4)),
        "monotone": (TabularRegressor(**settings, monotonic_cst={"x0": 1}), y),
        "first class": (TabularClassifier(**settings, positive=False), y > 1),
        "classes": (TabularClassifier(**settings), np.digitize(y, [0, 2])),
    }[kind]
    table = read_rows(model.fit(X, y), X[:4])
    monkeypatch.setattr(explaining, "shapley_formula", None)
    found = model.explain(X[:4])
    np.testing.assert_array_equal(model.explain(X[:1]).values, found.values[:1])
    outputs = explaining.explained_outputs(model, table).reshape(found.base_values.shape)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, outputs, atol=1e-6)
    assert distance_from_definition(model, X, 100) < 0.15


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_spectrum_is_explained_though_its_mixtures_lie_at_the_bounds(loss):
    random, waves = np.random.default_rng(0), np.linspace(0, 9, 70)
    level, amount = random.normal(size=(2, 300, 1))
    level[0] = 2
    spectra = level + 0.002 * amount * np.sin(waves) + random.normal(0, 1e-4, (300, 70))
    X = pd.DataFrame(spectra).add_prefix("x")
    model = TabularRegressor(preset="fast", loss=loss).fit(X, 10 + amount[:, 0])
    found = model.explain(X[:4])
    np.testing.assert_array_equal(model.explain(X[:1]).values, found.values[:1])
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X[:4]))
    assert distance_from_definition(model, X, 1000) < 0.25
