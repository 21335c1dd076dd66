import numpy as np
import pytest
from sklearn import metrics

from axonal.data.rows import Rows
from axonal.data.table import Table
from axonal.evaluation.baselines import best_guess, guessed
from axonal.evaluation.forecasts import Forecast
from axonal.evaluation.metrics import Ranking, metrics_of
from axonal.evaluation.scores import Evidence, Jackknife, compared
from axonal.evaluation.splits import Split
from axonal.plots.diagnostics import binned_shares, equal_bins
from axonal.workflows.results import Assessment
from axonal.workflows.summary import rounded, score_tables

CLASSES = np.array([0, 1])


def of_two(probabilities):
    both = np.c_[1 - probabilities, probabilities]
    return Forecast((probabilities > 0.5).astype(int), both, CLASSES)


def beside_guess(forecast, y, reference, jackknife=None):
    guess = guessed(forecast, best_guess(forecast, reference))
    return compared(forecast, y, {"guess": guess}, jackknife or Jackknife.of(len(y)))


def drawn(random, rows):
    """Probabilities with ties, and outcomes that follow them."""
    probabilities = random.uniform(0.02, 0.9, rows).round(2)
    return probabilities, (random.random(rows) < probabilities).astype(int)


def test_weighted_metrics_of_classes_are_scikit_learns():
    random = np.random.default_rng(0)
    (p, y), weights = drawn(random, 300), random.integers(0, 4, 300).astype(float)
    expected = {
        "accuracy": metrics.accuracy_score(y, p > 0.5, sample_weight=weights),
        "log_loss": metrics.log_loss(y, p, sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(y, p, sample_weight=weights),
        "precision": metrics.precision_score(y, p > 0.5, sample_weight=weights),
        "recall": metrics.recall_score(y, p > 0.5, sample_weight=weights),
        "average_precision": metrics.average_precision_score(y, p, sample_weight=weights),
    }
    found = {name: metric(weights) for name, metric in metrics_of(of_two(p), y).items()}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_weighted_metrics_of_quantities_are_scikit_learns(power):
    means, y, weights = np.random.default_rng(0).gamma(2, size=(3, 100))
    y = y * (y > 1) if power < 2 else y
    given = {"y_true": y, "y_pred": means, "sample_weight": weights}
    found = metrics_of(Forecast(means, power=power), y)
    assert {name: metric(weights) for name, metric in found.items()} == pytest.approx(
        {
            "deviance": metrics.mean_tweedie_deviance(**given, power=power),
            "rmse": metrics.root_mean_squared_error(**given),
            "mae": metrics.mean_absolute_error(**given),
            "r2": metrics.r2_score(**given),
        }
    )
    pinball = metrics_of(Forecast(means, quantile=0.9), y)["pinball_loss"](weights)
    assert pinball == pytest.approx(metrics.mean_pinball_loss(**given, alpha=0.9))


def test_margins_hold_the_true_score_nineteen_times_in_twenty():
    random = np.random.default_rng(0)
    p, y = drawn(random, 200_000)
    truth = {name: metric(np.ones(len(y))) for name, metric in metrics_of(of_two(p), y).items()}
    trials = [beside_guess(of_two(p), y, y) for p, y in (drawn(random, 200) for _ in range(120))]
    for name, value in truth.items():
        held = [abs(trial[name]["model"] - value) < trial[name]["margin"] for trial in trials]
        assert 0.88 < np.mean(held) < 1, name


def test_copies_do_not_narrow_the_margin_and_perfection_has_one():
    p, y = drawn(np.random.default_rng(0), 200)
    once, blocks = beside_guess(of_two(p), y, y), np.arange(200).repeat(9) % 40
    forecast, jackknife = of_two(p.repeat(9)), Jackknife.of(1800, None, blocks)
    copied = beside_guess(forecast, y.repeat(9), y, jackknife)
    assert copied["log_loss"] == pytest.approx(once["log_loss"])
    assert beside_guess(of_two(y[:30] * 1.0), y[:30], y)["accuracy"]["margin"] > 0.09


def test_a_threshold_has_the_best_f1_and_is_not_scored_on_its_own_rows():
    random = np.random.default_rng(0)
    p, y = drawn(random, 300)
    threshold = Ranking(p, y == 1).best_threshold(np.ones(300))
    precisions, recalls, _ = metrics.precision_recall_curve(y, p)
    best = np.max(2 * precisions * recalls / (precisions + recalls + 1e-30))
    assert metrics.f1_score(y, p > threshold) == pytest.approx(best)

    def decisions(y):
        rows = Rows(Table({}, 300), {"y": y})
        evidence = Evidence.of(Split(), [(None, rows)], [of_two(p)], {})
        return evidence.with_best_threshold()[0].forecasts[0].values

    own = np.arange(300) % 5 == 0
    before, after = decisions(y), decisions(np.where(own, 1 - y, y))
    assert (before == after)[own].all() and not (before == after)[~own].all()


@pytest.mark.parametrize(
    ("value", "margin", "text"),
    [
        (0.6312, 0.087, "0.63"),
        (0.6312, 0.0149, "0.631"),
        (81_234.5, 4345, "81,000"),
        (-0.0001, 0.3, "0.0"),
        (1 - 3e-15, 7e-16, "1.000000000"),
        (3.14159e-12, 4e-14, "3.14e-12"),
    ],
)
def test_a_score_has_no_more_digits_than_its_margin_supports(value, margin, text):
    assert rounded(value, margin) == text


def test_bins_have_equal_counts_however_skewed_the_values():
    values = np.r_[np.random.default_rng(0).random(1000) ** 9, np.nan]
    assert np.bincount(equal_bins(values) + 1).tolist() == [1] + [100] * 10


@pytest.mark.parametrize("goes_with_outcome", [False, True])
def test_bars_hold_the_true_share_under_weights(goes_with_outcome):
    random = np.random.default_rng(0)
    happened, weights = random.random(200_000) < 0.3, random.lognormal(0, 1.2, 200_000)
    weights = np.where(happened, 9.0, 1.0) if goes_with_outcome else weights
    _, low, high = binned_shares(np.arange(200_000) // 200, happened, weights)
    truth = np.average(happened, weights=weights)
    assert np.mean((low < truth) & (truth < high)) > 0.92


def test_an_interval_stays_in_its_metrics_range():
    y = np.r_[1, 1, np.zeros(30, int)]
    auc = beside_guess(of_two(y * 1.0), y, y)["roc_auc"]
    result = Assessment(
        "", "", [], 0, {}, scores=[{"rows": 32, "targets": {"y": {"roc_auc": auc}}}]
    )
    assert next(score_tables(result))[1][1] == ["ROC AUC", "1.0 (0.4 to 1.0)", "0.5"]


def test_a_huge_margin_rounds_no_score_to_zero():
    r2 = {"model": -0.93, "margin": 18_000.0, "low": -18_000.93, "high": 1.0, "linear": 0.41}
    result = Assessment("", "", [], 0, {}, scores=[{"rows": 32, "targets": {"y": {"r2": r2}}}])
    assert next(score_tables(result))[1][1] == ["R squared", "-0.9 (-18,000 to 1.0)", "0.4"]


def test_groups_of_very_different_sizes_do_not_hide_a_good_model():
    groups = np.arange(400) % 40
    y = np.random.default_rng(0).uniform(1, 2, 400) * np.where(groups, 1, 1000)
    scores = beside_guess(Forecast(1.05 * y), y, np.ones(1), Jackknife.of(400, None, groups))
    assert scores["rmse"]["beats_guess"]
