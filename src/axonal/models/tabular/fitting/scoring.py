"""Judges raw outputs by one of scikit-learn's scorers."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from axonal.engine.buffers import Array
from axonal.models.tabular.targets import Target
from axonal.models.tabular.targets.classes import ClassTarget
from axonal.models.tabular.targets.quantities import GAP
from axonal.training.rows import Examples


class _Values(BaseEstimator):
    """A scorer wants an estimator. This one gets its predictions in place of X."""

    def predict(self, values: Array) -> Array:
        return values


class _Classes(ClassifierMixin, BaseEstimator):
    """The same for probabilities."""

    def __init__(self, classes_: Array, threshold: float) -> None:
        self.classes_, self.threshold = classes_, threshold

    def predict_proba(self, shares: Array) -> Array:
        return shares

    def predict(self, shares: Array) -> Array:
        is_binary = len(self.classes_) == 2
        return (shares[:, 1] > self.threshold).astype(int) if is_binary else shares.argmax(axis=1)


class Scoring(NamedTuple):
    """The estimator's `scoring`, with what it needs to know of the decision between two classes."""

    name: str
    positive: object = None
    threshold: float = 0.5

    def score(self, target: Target, scales: Array | float, raw: Array, rows: Examples) -> float:
        """Higher is better. It is NaN if the rows lack a class, or have too few targets.

        As in `OffsetObjective`, any offsets follow the targets, and `raw` is in units of `scales`.
        """
        scorer, (y, offsets) = get_scorer(self.name), np.hsplit(rows.targets, [target.columns])
        raw = raw.astype(float) * scales + (offsets if offsets.size else 0)

        def of(model: BaseEstimator, predictions: Array, y: Array, kept: Array | slice) -> float:
            weights = {} if rows.weights is None else {"sample_weight": rows.weights[kept, 0]}
            return float(scorer(model, predictions[kept], y[kept], **weights))

        if isinstance(target, ClassTarget):
            shares, numbers = target.probabilities(raw), y[:, 0].astype(int)
            if self.positive == target.classes.tolist()[0]:
                shares, numbers = shares[:, ::-1], 1 - numbers
            if len(classes := np.unique(numbers)) < max(2, len(target.classes)):
                return np.nan
            return of(_Classes(classes, self.threshold), shares, numbers, slice(None))
        columns = zip(target.from_raw(raw).T, target.in_units(y).T, y.T < GAP, strict=True)
        scores = [of(_Values(), *each) for each in columns if each[2].sum() > 1]
        return float(np.mean(scores)) if scores else np.nan
