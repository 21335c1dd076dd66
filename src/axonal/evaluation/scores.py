"""Scores on labelled rows, each with its uncertainty and beside those of simple baselines."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import stdtrit

from axonal.data.levels import as_text
from axonal.data.rows import Rows
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array
from axonal.evaluation.columns import holds_times
from axonal.evaluation.forecasts import Forecast, class_places
from axonal.evaluation.metrics import SHARES, Metric, Ranking, main_loss, metrics_of
from axonal.evaluation.splits import BLOCKS, Split

_THRESHOLD_FOLDS = 5

TargetScores: TypeAlias = dict[str, dict[str, Any]]
"""By metric: the score of the "model" and of each baseline, and how they compare."""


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

    split: Split
    folds: Sequence[tuple[Any, Rows]]
    """Each model with its rows. End to end, they are `rows`."""
    rows: Rows
    forecasts: Sequence[Forecast]
    baselines: dict[str, Sequence[Forecast]]
    """The forecasts of the "guess" and, where there is one, of the "linear" model."""
    jackknife: Jackknife

    @staticmethod
    def of(
        split: Split,
        folds: Sequence[tuple[Any, Rows]],
        forecasts: Sequence[Forecast],
        baselines: dict[str, Any],
    ) -> "Evidence":
        """With a jackknife that has the rows' weights and the split's blocks."""
        rows = Rows.join([own for _, own in folds])
        jackknife = Jackknife.of(rows.table.rows, rows.weights, split.blocks(rows))
        return Evidence(split, folds, rows, forecasts, baselines, jackknife)

    def scores(self) -> dict[str, TargetScores]:
        scores = {}
        for index, (name, y) in enumerate(self.rows.targets.items()):
            forecast = self.forecasts[index]
            baselines = {key: each[index] for key, each in self.baselines.items()}
            scores[name] = found = compared(forecast, y, baselines, self.jackknife)
            loss = main_loss(forecast) if forecast.censored is None else "concordance"
            if len(self.split.cuts) > 1 and loss in found:
                found[loss]["periods"] = self._by_period(metrics_of(forecast, y)[loss])
        return scores

    def times(self, name: str) -> Array:
        """A column that orders the rows, as numbers or as dates. A model reads dates as seconds."""
        cells, encoding = self.rows.table.columns[name], vars(self.folds[0][0]).get("encoding_")
        if cells.dtype.kind == "M":
            return cells
        if encoding is not None and holds_times(encoding.needed.get(name)):
            return np.round(as_numbers(cells) * 1e6).astype("datetime64[us]")
        return as_numbers(cells)

    def _by_period(self, metric: Metric) -> dict[str, float]:
        """The metric in each of the split's periods, by the period's first time."""
        times, periods = self.times(str(self.split.time)), self.split.periods(self.rows)
        found = {}
        for period in np.unique(periods[periods >= 0]):
            rows = periods == period
            found[as_text(times[rows].min())] = metric(self.jackknife.weights * rows)
        return found

    def with_best_threshold(self) -> tuple["Evidence", float]:
        """This evidence decided by the best threshold, and that threshold.

        To keep the scores honest, each row is decided by a threshold that was chosen on other rows.
        """
        (y,), (weights, blocks) = self.rows.targets.values(), self.jackknife
        folds = blocks % _THRESHOLD_FOLDS

        def decided(forecast: Forecast) -> tuple[Forecast, float]:
            classes, positive = forecast.classes, forecast.positive
            assert classes is not None and forecast.probabilities is not None
            given = forecast.probabilities[:, positive]
            ranking = Ranking(given, class_places(classes, y) == positive)
            own = [ranking.best_threshold(weights * (folds != n)) for n in range(_THRESHOLD_FOLDS)]
            values = classes[np.where(given > np.array(own)[folds], positive, 1 - positive)]
            return forecast._replace(values=values), ranking.best_threshold(weights)

        forecast, threshold = decided(self.forecasts[0])
        baselines = dict(self.baselines)
        if "linear" in baselines:
            baselines["linear"] = [decided(baselines["linear"][0])[0]]
        return self._replace(forecasts=[forecast], baselines=baselines), threshold


def compared(
    forecast: Forecast, y: Array, baselines: dict[str, Forecast], jackknife: Jackknife
) -> TargetScores:
    """The model's score beside each baseline's, for each metric that these rows define."""
    scores, loss = {}, main_loss(forecast)
    others = {key: metrics_of(each, y) for key, each in baselines.items()}
    for name, metric in metrics_of(forecast, y).items():
        if np.isnan((ours := jackknife.values(metric))[0]):
            continue
        scores[name] = found = {"model": float(ours[0])}
        for key, theirs in others.items():
            if name in theirs:
                found[key] = theirs[name](jackknife.weights)
            if name in (loss, "accuracy", "roc_auc", "concordance"):
                other = jackknife.values(theirs[name])
                # Losses are compared by their ratio, in which the groups' own scales cancel.
                gains = 1 - ours / np.where(other, other, np.nan) if name == loss else ours - other
                found[f"beats_{key}"] = bool(gains[0] > margin(gains))
        if np.isnan(width := margin(ours)):
            continue
        if name in SHARES:
            # The jackknife gives no margin if all n rows agree. The rule of three gives 3 / n.
            width = min(1, max(width, 3 / (3 + _rows_behind(name, forecast, y, jackknife.weights))))
        lowest = -np.inf if name == "r2" else 0
        highest = 1 if name in (*SHARES, "r2") else np.inf
        low, high = np.clip([ours[0] - width, ours[0] + width], lowest, highest).tolist()
        found |= {"margin": width, "low": low, "high": high}
    return scores


def _rows_behind(name: str, forecast: Forecast, y: Array, weights: Array) -> float:
    """The effective number of rows in the denominator of a metric that is a share."""
    if forecast.classes is None or name == "accuracy":
        return _effective_rows(weights)
    labels = forecast.values if name == "precision" else y
    is_positive = class_places(forecast.classes, labels) == forecast.positive
    positives, negatives = (_effective_rows(weights[rows]) for rows in (is_positive, ~is_positive))
    return min(positives, negatives) if name == "roc_auc" else positives


def _effective_rows(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum()) if len(weights) else 0.0
