"""What a model must beat: always guessing the same, and a linear model."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV, TweedieRegressor

from axonal.data.columns.specification import Column, Quantity, Text
from axonal.data.rows import Rows
from axonal.data.schema.field import Field
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.evaluation.columns import Values
from axonal.evaluation.forecasts import Forecast, class_places
from axonal.evaluation.labelled import Roles
from axonal.models.tabular.targets.survival import Baseline, censored_mask

# Searching for the penalty costs rows * columns², and matters less the more rows there are.
_SEARCHED_WORK = 100_000_000
# A row of TF-IDF has length 1, for which the usual penalty is too strong.
_TEXT_SCALE = 3
_MOST_WORDS, _MOST_WEIGHTS = 5000, 1_000_000
_LARGEST_SCORE, _TOLERANCE = 30, 1e-4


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
        return like._replace(values=np.full(rows, guess), bounds=None)
    return like.with_probabilities(np.broadcast_to(guess, (rows, len(guess))))


def linear_forecasts(
    like: Sequence[Forecast], seen: Rows, unseen: Table, inputs: Sequence[Column], roles: Roles
) -> list[Forecast] | None:
    """For each target, what a linear model of `seen` predicts. None if that would be too large."""
    if not inputs:
        return None
    if roles.offset:
        inputs = [*inputs, Quantity(roles.offset, Field("number"), None, {}, False, 0, 0)]
    censored = censored_mask(seen.table.columns[roles.censored]) if roles.censored else None
    both, count = Table.join([seen.table, unseen]), seen.table.rows
    X = sparse.hstack([_features(both, column, count) for column in inputs], "csr")
    if X.shape[1] * max(1 if f.classes is None else len(f.classes) for f in like) > _MOST_WEIGHTS:
        return None
    weights = None if seen.weights is None else seen.weights / seen.weights.mean()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return [
            _linear(forecast, X[:count], y, weights, censored, X[count:])
            for forecast, y in zip(like, seen.targets.values(), strict=True)
        ]


def _risks(X: Any, y: Array, censored: Array, weights: Array | None, X_new: Any) -> Array:
    """Those of a linear model with proportional hazards."""
    exposures = Baseline.of(y, censored, weights).exposures(y)
    model = TweedieRegressor(power=1, link="log", alpha=1 / len(y))
    model.fit(X, ~censored / exposures, exposures * (1 if weights is None else weights))
    return model.predict(X_new)


def _features(table: Table, column: Column, seen: int) -> Any:
    """A standard score with a mark for gaps, a column for each level, or one for each word."""
    if isinstance(column, Text):
        with suppress(ValueError):  # No word repeats.
            words = TfidfVectorizer(min_df=2, max_features=_MOST_WORDS, sublinear_tf=True)
            return _TEXT_SCALE * words.fit_transform(map(str, table.columns[column.name].tolist()))
    numbers, are_levels = Values.of(table, column)
    if not are_levels:
        is_gap = np.isnan(numbers)
        if isinstance(column, Quantity) and column.scale:  # An absurd cell would flatten the rest.
            is_gap[:seen] |= (numbers[:seen] < column.low) | (numbers[:seen] > column.high)
        known = numbers[:seen][~is_gap[:seen]]
        center, spread = (known.mean(), known.std()) if len(known) else (0, 1)
        scores = np.where(is_gap, 0, numbers - center) / (spread or np.inf)
        scores = scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        return sparse.csr_array(np.c_[scores, is_gap][:, : 1 + is_gap.any()])
    return sparse.csr_array((np.ones(table.rows), (np.arange(table.rows), numbers.astype(int))))


def _linear(
    like: Forecast, X: Any, y: Array, weights: Array | None, censored: Array | None, X_new: Any
) -> Forecast:
    if like.classes is not None:
        classes, codes = np.unique(y, return_inverse=True)
        probabilities = np.ones((X_new.shape[0], 1))
        if len(classes) > 1:
            model = LogisticRegression(tol=_TOLERANCE).fit(X, codes, weights)
            probabilities = model.predict_proba(X_new)
        return like._replace(classes=classes).with_probabilities(probabilities)
    if censored is not None:
        return like._replace(values=1 / _risks(X, y, censored, weights, X_new))
    if like.power and y.any():
        model = TweedieRegressor(power=like.power, link="log", alpha=1 / len(y))
        values = model.fit(X, y / y.mean(), weights).predict(X_new) * y.mean()
        return like._replace(values=values, bounds=None)
    if X.shape[0] * X.shape[1] * min(X.shape) <= _SEARCHED_WORK:
        model = RidgeCV(np.logspace(-6, 4, 11)).fit(X.toarray(), y, weights)
    else:
        model = Ridge().fit(X, y, weights)
    # The mean of the residuals is 0. For a quantile, the line moves to theirs.
    shift = best_guess(like, y - model.predict(X), weights)
    return like._replace(values=model.predict(X_new) + shift, bounds=None)
