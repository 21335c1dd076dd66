"""Scores on labelled rows, each with its uncertainty and beside the score of always guessing."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import stdtrit

from axonal.data.rows import Rows
from axonal.engine.buffers import Array
from axonal.workflows.forecasts import Forecast, class_places
from axonal.workflows.metrics import LOSSES, Metric, Ranking, main_loss, metrics_of

BLOCKS = 40
"""The jackknife cuts the rows into at most this many blocks."""
_THRESHOLD_FOLDS = 5

TargetScores: TypeAlias = dict[str, dict[str, float]]
"""By metric: "model", "guess", the model's 95% "margin" and, for some, "beats_guess"."""


class Jackknife(NamedTuple):
    """Finds how far a measure would vary on other rows, by leaving out one block at a time."""

    weights: Array
    blocks: Array
    """Rows that are not independent, such as those of one customer, have one number."""

    @staticmethod
    def of(rows: int, weights: Array | None = None, blocks: Array | None = None) -> "Jackknife":
        """By default, all rows count alike and are independent."""
        return Jackknife(
            np.ones(rows) if weights is None else weights.astype(float),
            np.arange(rows) % BLOCKS if blocks is None else blocks,
        )

    def values(self, metric: Metric) -> Array:
        """The metric on all rows, followed by the metric without each block."""
        without = (self.weights * (self.blocks != block) for block in np.unique(self.blocks))
        others = [metric(weights) for weights in without if weights.any()]
        return np.array([metric(self.weights), *others])


def margin(values: Array) -> float:
    """Half the width of a 95% confidence interval, from `Jackknife.values`. It may be NaN."""
    others = values[1:][~np.isnan(values[1:])]
    if (freedom := len(others) - 1) < 1:
        return np.nan
    return float(stdtrit(freedom, 0.975) * np.sqrt(freedom) * others.std())


class Evidence(NamedTuple):
    """Labelled rows, and what models that never saw them predict for them."""

    folds: Sequence[tuple[Any, Rows]]
    """Each model with its rows. End to end, they are `rows`."""
    rows: Rows
    forecasts: Sequence[Forecast]
    guesses: Sequence[Array]
    """For each target, as from `best_guess`."""
    jackknife: Jackknife
    moment: str | None = None
    """The column by which the latest rows were held out."""

    def scores(self) -> dict[str, TargetScores]:
        """The scores of each target, by its name."""
        each = zip(self.rows.targets.items(), self.forecasts, self.guesses, strict=True)
        return {
            name: compared(forecast, y, guess, self.jackknife)
            for (name, y), forecast, guess in each
        }

    def with_best_threshold(self) -> tuple["Evidence", float]:
        """This evidence decided by the best threshold, and that threshold.

        To keep the scores honest, each row is decided by a threshold that was chosen on other rows.
        """
        (forecast,), (y,) = self.forecasts, self.rows.targets.values()
        weights, blocks = self.jackknife
        classes, positive = forecast.classes, forecast.positive
        assert classes is not None and forecast.probabilities is not None
        probabilities, folds = forecast.probabilities[:, positive], blocks % _THRESHOLD_FOLDS
        ranking = Ranking(probabilities, class_places(classes, y) == positive)
        own = [ranking.best_threshold(weights * (folds != n)) for n in range(_THRESHOLD_FOLDS)]
        values = classes[np.where(probabilities > np.array(own)[folds], positive, 1 - positive)]
        decided = self._replace(forecasts=[forecast._replace(values=values)])
        return decided, ranking.best_threshold(weights)


def best_guess(like: Forecast, y: Array, weights: Array | None = None) -> Array:
    """The share of each class, or the one number that has the least loss."""
    if like.classes is not None:
        totals = np.bincount(class_places(like.classes, y) + 1, weights, len(like.classes) + 1)
        return totals[1:] / totals.sum()
    if like.quantile is None:
        return np.array(np.average(y, weights=weights))
    return np.array(np.quantile(y, like.quantile, weights=weights, method="inverted_cdf"))


def guessed(like: Forecast, guess: Array) -> Forecast:
    """The forecast that gives every row the `best_guess`."""
    rows = len(like.values)
    if like.classes is None:
        return like._replace(values=np.full(rows, guess))
    return like._replace(
        values=like.classes[np.full(rows, guess.argmax())],
        probabilities=np.broadcast_to(guess, (rows, len(guess))),
    )


def compared(forecast: Forecast, y: Array, guess: Array, jackknife: Jackknife) -> TargetScores:
    """The model's score beside the guess's, for each metric that these rows define."""
    scores, of_guess = {}, metrics_of(guessed(forecast, guess), y)
    telling, counts = {main_loss(forecast), "accuracy", "roc_auc"}, _rows_behind(forecast, y)
    for name, metric in metrics_of(forecast, y).items():
        if np.isnan((ours := jackknife.values(metric))[0]):
            continue
        scores[name] = found = {"model": float(ours[0]), "guess": of_guess[name](jackknife.weights)}
        if not np.isnan(width := margin(ours)):
            # The jackknife gives no margin if all n rows agree. The rule of three gives about 3 /
            # n.
            found["margin"] = (
                min(max(width, 3 / (3 + counts[name])), 1) if name in counts else width
            )
        if name in telling:
            gains = (ours - jackknife.values(of_guess[name])) * (-1 if name in LOSSES else 1)
            found["beats_guess"] = bool(gains[0] > margin(gains))
    return scores


def _rows_behind(forecast: Forecast, y: Array) -> dict[str, int]:
    """For each metric that is a proportion, the number of rows in its denominator."""
    if forecast.classes is None:
        return {}
    count = partial(_count_of_class, forecast.classes, forecast.positive)
    positives, shares = count(y), ("recall", "average_precision")
    return dict.fromkeys(shares, positives) | {
        "accuracy": len(y),
        "precision": count(forecast.values),
        "roc_auc": min(positives, len(y) - positives),
    }


def _count_of_class(classes: Array, place: int, y: Array) -> int:
    return int((class_places(classes, y) == place).sum())
