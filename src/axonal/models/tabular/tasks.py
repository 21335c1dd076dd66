"""Learns a target from `y`, or from a summary of it where the rows are streamed."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from axonal.data.columns.rounding import round_between, rounded_points
from axonal.data.rows import Rows
from axonal.data.table import joined
from axonal.engine.buffers import Array
from axonal.models.base import labels
from axonal.models.base.parameters import ClassWeight
from axonal.models.tabular.distribution import PILE_SHARE, weighted_quantiles
from axonal.models.tabular.losses import Family
from axonal.models.tabular.targets import MOST_CLASSES, ClassTarget, QuantityTarget, as_matrix


class Summary(NamedTuple):
    """All targets, or else values that each stand for `counts` rows of that total weight."""

    values: Array
    weights: Array | None
    counts: Array | None = None
    totals: Array | None = None
    """Of quantities, a row for each partition: the sums of the targets times their weights."""

    @property
    def rows(self) -> int:
        """How many it stands for."""
        return len(self.values) if self.counts is None else round(self.counts.sum())

    @staticmethod
    def join(parts: Sequence["Summary"]) -> "Summary":
        """Of summaries with counts."""
        fields = zip(*parts, strict=True)
        return Summary(*(None if each[0] is None else joined(each) for each in fields))  # type: ignore[arg-type]


class Classification(NamedTuple):
    """The settings from which a `ClassTarget` is learnt. Each column gets its own ensemble."""

    class_weight: ClassWeight

    def split(self, rows: Rows) -> list[Array]:
        """The targets of each ensemble."""
        return list(rows.targets.values())

    def shortened(self, summary: Summary, sampled: Array | None) -> Summary:
        """One value for each class."""
        classes = labels.distinct(labels.checked_labels(summary.values))
        if len(classes) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(classes):,} classes or more, and the limit is {MOST_CLASSES:,}. For a "
                "quantity, use TabularRegressor."
            )
        numbers = labels.class_numbers(classes, summary.values)
        counts = np.bincount(numbers, summary.counts)
        weights = counts if summary.weights is None else np.bincount(numbers, summary.weights)
        return Summary(classes, weights, counts)

    def learn(self, summary: Summary, reach: float) -> ClassTarget:
        """Finds the classes."""
        classes, weights, *_ = self.shortened(summary, None)
        assert weights is not None
        factors = None
        if self.class_weight is not None:
            factors = compute_class_weight(
                self.class_weight, classes=classes, y=classes, sample_weight=weights
            )
        return ClassTarget(classes, factors, weights / weights.sum())


class Regression(NamedTuple):
    """The settings from which a `QuantityTarget` is learnt. One ensemble predicts all columns."""

    family: Family

    def split(self, rows: Rows) -> list[Array]:
        """The targets of each ensemble."""
        return [rows.y]

    def shortened(self, summary: Summary, sampled: Array | None) -> Summary:
        """The `sampled` values, the extremes and the totals."""
        if sampled is None:
            return summary
        matrix, rows = as_matrix(summary.values), len(sampled)
        weights = np.ones(rows) if summary.weights is None else summary.weights
        kept = sampled.copy()
        kept[matrix.argmin(axis=0)] = kept[matrix.argmax(axis=0)] = True
        counts = np.where(sampled, rows / sampled.sum(), 1)[kept]
        counts *= rows / counts.sum()
        values = matrix.reshape(summary.values.shape)[kept]
        return Summary(values, counts * weights.mean(), counts, (weights @ matrix)[None])

    def learn(self, summary: Summary, reach: float) -> QuantityTarget:
        """Finds the scale, and bounds that lie `reach` times the targets' span beyond them."""
        values, family = as_matrix(summary.values), self.family
        mean = partial(np.average, axis=0, weights=summary.weights)
        lows, highs = np.transpose([_bounds(column, reach) for column in values.T])
        guess = mean(values)
        if summary.totals is not None and summary.weights is not None:
            guess = summary.totals.sum(axis=0) / summary.weights.sum()
        if family.power:
            if (values <= 0 if family.power == 2 else values < 0).any():
                needed = "above zero" if family.power == 2 else "not negative"
                raise ValueError(f"The {family.name.title()} loss needs targets that are {needed}.")
            centers, spreads = 0 * guess, guess
        elif family.power == 0:
            centers, spreads = guess, np.sqrt(mean((values - guess) ** 2))
        else:
            # A few huge targets, which these losses shrug off, must not shrink the rest to nothing.
            level = family.quantile if family.name == "quantile" else 0.5
            centers, guess = np.transpose(
                [_quantiles(v, [0.5, level], summary.weights) for v in values.T]
            )
            distances = np.abs(values - centers)
            typical = weighted_quantiles(distances, 0.68, summary.weights)
            spreads = np.where(typical > 0, typical, mean(distances))
            spreads = np.nan_to_num(round_between(0.99 * spreads, 1.01 * spreads))
        if not np.isfinite(spreads).all():
            raise ValueError("y has values too large to square in float64. Scale it down.")
        spreads, flat = (
            np.where((lows < highs) & (spreads > 0), spreads, 1.0),
            summary.values.ndim == 1,
        )
        return QuantityTarget(family, centers, spreads, lows, highs, flat, guess)


Task: TypeAlias = Classification | Regression


def _bounds(values: Array, reach: float) -> tuple[float, float]:
    """Predictions keep the targets' sign, and do not pass an end at which targets pile up.

    Other bounds are rounded, since an extreme that stands in only one row may be private.
    """
    low, high = float(values.min()), float(values.max())

    def bound(end: float, direction: int) -> float:
        if low == high or np.count_nonzero(values == end) > max(2, PILE_SHARE * len(values)):
            return end
        with np.errstate(over="ignore"):
            far = end + direction * reach * (high - low) * np.array([1, 1.1])
        rounded = float(np.nan_to_num(round_between(far.min(), far.max())))
        return 0.0 if end * direction <= 0 < rounded * direction else rounded

    return bound(low, -1), bound(high, 1)


def _quantiles(values: Array, levels: list[float], weights: Array | None) -> Array:
    distinct, counts = np.unique(values, return_counts=True)
    found = weighted_quantiles(values, levels, weights)
    return rounded_points(found, distinct, counts) if len(distinct) > 1 else found
