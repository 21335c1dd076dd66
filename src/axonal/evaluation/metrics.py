"""The measures of a forecast, as functions of the rows' weights.

A margin takes each measure 41 times. These sort and check the rows only once, which scikit-learn's
would do on every call.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from axonal.engine.buffers import Array
from axonal.evaluation.forecasts import Forecast, class_places
from axonal.models.base.families import Family

_SMALLEST_PROBABILITY, _SMALLEST_MEAN = 1e-7, 1e-30

Metric: TypeAlias = Callable[[Array], float]
"""Its value for the rows with these weights, or NaN if they leave it undefined."""

SHARES = (
    "accuracy",
    "roc_auc",
    "precision",
    "recall",
    "average_precision",
    "coverage",
    "concordance",
)
"""The metrics that lie between 0 and 1."""


def main_loss(forecast: Forecast) -> str:
    """The name of the loss that the model was trained to lower."""
    if forecast.classes is not None:
        return "log_loss"
    if forecast.censored is not None:
        return "discordance"
    if forecast.quantile is not None:
        return "mae" if forecast.quantile == 0.5 else "pinball_loss"
    return "deviance" if forecast.power else "rmse"


def row_losses(forecast: Forecast, y: Array) -> Array:
    """Each row's part in the `main_loss`. For the RMSE, it is the squared error."""
    if forecast.classes is not None and forecast.probabilities is not None:
        places = class_places(forecast.classes, y)
        own = forecast.probabilities[np.arange(len(y)), places] * (places >= 0)
        return np.log(1 / np.maximum(own, _SMALLEST_PROBABILITY))
    if forecast.censored is not None:
        right, pairs = Pairs(forecast.values, y, forecast.censored).counts(np.ones(len(y)))
        return (pairs - right) / (pairs.mean() or 1)
    errors = y - forecast.values
    if (level := forecast.quantile) is not None:
        return abs(errors) if level == 0.5 else np.maximum(level * errors, (level - 1) * errors)
    return _deviances(forecast.values, y, forecast.power) if forecast.power else errors**2


def _deviances(means: Array, y: Array, power: float) -> Array:
    if y.min() < 0 or (power >= 2 and y.min() == 0):
        raise ValueError(f"The model's loss cannot score a target of {y.min():g}.")
    means, half = np.maximum(means, _SMALLEST_MEAN), Family("tweedie", tweedie_power=power).loss
    # The deviance scales by a power, so it is taken at a mean of 1, whose logarithm is 0.
    return 2 * means ** (2 - power) * half.value(np.zeros(len(y)), y / means)


def mean_loss(name: str, losses: Array) -> Metric:
    """The `main_loss` of that name, from its `row_losses`."""
    exponent = 0.5 if name == "rmse" else 1
    return lambda weights: _mean(losses, weights) ** exponent


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else np.nan


def _mean(values: Array, weights: Array) -> float:
    return _ratio((weights * values).sum(), weights.sum())


def metrics_of(forecast: Forecast, y: Array) -> dict[str, Metric]:
    """All the metrics that suit the task, by name."""
    if forecast.censored is not None:
        return {"concordance": Pairs(forecast.values, y, forecast.censored).concordance}
    main = {main_loss(forecast): mean_loss(main_loss(forecast), row_losses(forecast, y))}
    if forecast.classes is None or forecast.probabilities is None:
        squares = (forecast.values - y) ** 2

        def r2(weights: Array) -> float:
            variance = _mean((y - _mean(y, weights)) ** 2, weights)
            return 1 - _ratio(_mean(squares, weights), variance * (np.ptp(y[weights > 0]) > 0))

        mae = partial(_mean, np.sqrt(squares))
        main |= {"rmse": mean_loss("rmse", squares), "mae": mae, "r2": r2}
        if forecast.bounds is not None:
            lower, upper = forecast.bounds.T
            main["coverage"] = partial(_mean, (lower <= y) & (y <= upper))
            main["width"] = partial(_mean, upper - lower)
        return main
    actual, chosen = (class_places(forecast.classes, each) for each in (y, forecast.values))
    found: dict[str, Metric] = {"accuracy": partial(_mean, actual == chosen), **main}
    positive, called = actual == forecast.positive, chosen == forecast.positive
    if len(forecast.classes) != 2 or positive.all() or not positive.any():
        return found
    ranking = Ranking(forecast.probabilities[:, forecast.positive], positive)
    return found | {
        "roc_auc": ranking.roc_auc,
        "precision": lambda weights: float(np.nan_to_num(_mean(positive, weights * called))),
        "recall": lambda weights: _mean(called, weights * positive),
        "average_precision": ranking.average_precision,
    }


class Pairs:
    """The pairs of rows of which one is known to have had its event before the other."""

    def __init__(self, predictions: Array, times: Array, censored: Array) -> None:
        self._has_event = ~censored
        # A row that is censored at the time of an event has outlasted it.
        self._turns = 2 * np.unique(times, return_inverse=True)[1] + censored
        ranks = np.unique(predictions, return_inverse=True)[1]
        self._all, self._tied = self._later(0 * ranks, 0 * ranks), self._later(ranks, ranks)
        # Two ranks first differ in one bit, which the higher of them has.
        leading = (ranks >> bit for bit in range(int(ranks.max()).bit_length()))
        self._higher = [self._later(bits, np.where(bits & 1, -1, bits + 1)) for bits in leading]

    def _later(self, own: Array, wanted: Array) -> Callable[[Array], Array]:
        """Gives for each row the weight of the later rows whose `own` number is its `wanted`."""
        span = self._turns.max() + 1
        order = np.argsort(keys := own * span + self._turns)
        starts = np.searchsorted(keys[order], wanted * span + self._turns, "right")
        ends = np.searchsorted(keys[order], (wanted + 1) * span)

        def total(weights: Array) -> Array:
            sums = np.r_[0, weights[order].cumsum()]
            return sums[ends] - sums[starts]

        return total

    def counts(self, weights: Array) -> tuple[Array, Array]:
        """For the earlier row of each pair: those predicted in the right order, and all."""
        right = sum((each(weights) for each in self._higher), self._tied(weights) / 2)
        return right * self._has_event, self._all(weights) * self._has_event

    def concordance(self, weights: Array) -> float:
        """Harrell's index: the share of the pairs that are predicted in the right order."""
        right, pairs = self.counts(weights)
        return _ratio((weights * right).sum(), (weights * pairs).sum())


class Ranking:
    """Rows of two classes, from the highest probability of the positive one to the lowest."""

    def __init__(self, probabilities: Array, positive: Array) -> None:
        lowered, self._ranks = np.unique(-probabilities, return_inverse=True)
        self._probabilities, self._positive = -lowered, positive

    def _totals(self, weights: Array) -> tuple[Array, Array]:
        """The weight of the positive rows, and of the others, at each distinct probability."""
        hits = np.bincount(self._ranks, weights * self._positive)
        return hits, np.bincount(self._ranks, weights * ~self._positive)

    def roc_auc(self, weights: Array) -> float:
        """The chance that a positive row ranks above a negative one."""
        hits, misses = self._totals(weights)
        return _ratio((misses * (hits.cumsum() - hits / 2)).sum(), hits.sum() * misses.sum())

    def curve(self, weights: Array) -> tuple[Array, Array]:
        """The precision and the recall with each distinct probability as the threshold."""
        hits, misses = (totals.cumsum() for totals in self._totals(weights))
        return hits / np.where(hits > 0, hits + misses, 1), hits / (hits[-1] or np.nan)

    def average_precision(self, weights: Array) -> float:
        """The mean, over the positive rows, of the precision at their own probability."""
        precisions, recalls = self.curve(weights)
        return float((precisions * np.diff(recalls, prepend=0)).sum())

    def best_threshold(self, weights: Array) -> float:
        """The threshold with the highest F1, or 0.5 if there is no positive row."""
        precisions, recalls = self.curve(weights)
        if np.isnan(recalls[-1]):
            return 0.5
        best = np.argmax(precisions * recalls / np.where(recalls > 0, precisions + recalls, 1))
        high, low = np.r_[self._probabilities, 0][best : best + 2]
        # Any threshold between the two is as good, so take the one with the fewest digits.
        middle = min(max((high + low) / 2, _SMALLEST_PROBABILITY), 1 - _SMALLEST_PROBABILITY)
        rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 8))
        return next((each for each in rounded if low < each < high), float(middle))
