"""Learns a target from `y`, or from a summary of it where the rows are streamed."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.utils.class_weight import compute_class_weight

from axonal import nn
from axonal.data.columns.rounding import round_between, rounded_points
from axonal.data.rows import Rows
from axonal.data.table import joined, missing_cells
from axonal.engine.buffers import Array
from axonal.models.base import labels
from axonal.models.base.parameters import ClassWeight
from axonal.models.tabular.distribution import PILE_SHARE, weighted_quantiles
from axonal.models.tabular.losses import Family
from axonal.models.tabular.offsets import without_offset
from axonal.models.tabular.targets import MOST_CLASSES, ClassTarget, QuantityTarget, as_matrix


class Summary(NamedTuple):
    """All targets, or else values that each stand for `counts` rows of that total weight."""

    values: Array
    weights: Array | None
    counts: Array | None = None
    totals: Array | None = None
    """Of quantities, for each partition: the sums of the weighted targets, and of the weights."""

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
    own_loss: nn.Loss | None = None

    def __repr__(self) -> str:
        """The same in every process, for a checkpoint."""
        return f"Classification({self.class_weight}, {self.own_loss and self.own_loss.name})"

    def prepared(self, rows: Rows) -> Rows:
        """The rows as they are learnt from."""
        if "offset" in rows.extras and len(rows.targets) > 1:
            raise ValueError("A classifier takes an offset for a single target.")
        return rows

    def split(self, rows: Rows) -> list[Array]:
        """The targets of each ensemble."""
        return list(rows.targets.values())

    def shortened(self, summary: Summary, sampled: Array | None) -> Summary:
        """One value for each class."""
        is_known = ~missing_cells(summary.values)
        summary = Summary(*(each if each is None else each[is_known] for each in summary))  # type: ignore[arg-type]
        if not is_known.any():
            return Summary(summary.values, np.zeros(0), np.zeros(0))
        summary = summary._replace(values=without_gap_type(summary.values))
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
        if not len(classes):
            raise ValueError("One of the targets is missing in every row.")
        factors = None
        if self.class_weight is not None:
            factors = compute_class_weight(
                self.class_weight, classes=classes, y=classes, sample_weight=weights
            )
        return ClassTarget(classes, factors, weights / weights.sum(), self.own_loss)


class Regression(NamedTuple):
    """The settings from which a `QuantityTarget` is learnt. One ensemble predicts all columns."""

    family: Family

    def prepared(self, rows: Rows) -> Rows:
        """The rows as they are learnt from."""
        return without_offset(self.family.power, rows)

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
        for signed in (matrix, -matrix):
            kept[np.nan_to_num(signed, nan=np.inf).argmin(axis=0)] = True
        counts = np.where(sampled, rows / sampled.sum(), 1)[kept]
        counts *= rows / counts.sum()
        values = matrix.reshape(summary.values.shape)[kept]
        totals = weights @ np.nan_to_num(matrix), weights @ ~np.isnan(matrix)
        return Summary(values, counts * weights.mean(), counts, np.array([totals]))

    def learn(self, summary: Summary, reach: float) -> QuantityTarget:
        """Finds the scale, and bounds that lie `reach` times the targets' span beyond them."""
        values, family, found = as_matrix(summary.values), self.family, []
        for number, column in enumerate(values.T):
            if not (is_known := ~np.isnan(column)).any():
                raise ValueError("One of the targets is missing in every row.")
            y = column[is_known]
            weights = None if summary.weights is None else summary.weights[is_known]
            mean = np.average(y, weights=weights)
            if summary.totals is not None:
                mean = np.divide(*summary.totals.sum(axis=0)[:, number])
            found.append((*self._scale(y, weights, mean), *_bounds(y, reach)))
        centers, spreads, guess, lows, highs = np.transpose(found)
        if not np.isfinite(spreads).all():
            raise ValueError("y has values too large to square in float64. Scale it down.")
        spreads = np.where((lows < highs) & (spreads > 0), spreads, 1.0)
        if family.own:  # It is in the units of y, so the targets must keep their proportions.
            centers[:], spreads[:] = centers.mean(), spreads.max()
        return QuantityTarget(
            family, centers, spreads, lows, highs, summary.values.ndim == 1, guess
        )

    def _scale(self, y: Array, weights: Array | None, mean: float) -> tuple[float, float, float]:
        """The centre, the spread, and the best constant."""
        family = self.family
        if family.power:
            if (y <= 0 if family.power == 2 else y < 0).any():
                needed = "above zero" if family.power == 2 else "not negative"
                raise ValueError(f"The {family.name.title()} loss needs targets that are {needed}.")
            return 0.0, mean, mean
        if family.power == 0:
            return mean, np.sqrt(np.average((y - mean) ** 2, weights=weights)), mean
        # A few huge targets, which these losses shrug off, must not shrink the rest to nothing.
        center, guess = _quantiles(y, [0.5, family.level or 0.5], weights)
        distances = np.abs(y - center)
        spread = weighted_quantiles(distances, 0.68, weights) or np.average(distances, 0, weights)
        spread = np.nan_to_num(round_between(np.array(0.99 * spread), np.array(1.01 * spread)))
        return (
            center,
            float(spread),
            _best_constant(family.own, y, weights) if family.own else guess,
        )


Task: TypeAlias = Classification | Regression


def without_gap_type(classes: Array) -> Array:
    """A gap among whole numbers has made them objects. Without it, they are numbers again."""
    is_boxed = classes.dtype == object and not any(isinstance(c, str) for c in classes.tolist())
    return np.array(classes.tolist()) if is_boxed else classes


def _best_constant(own: nn.Loss, y: Array, weights: Array | None) -> float:
    def cost(constant: float) -> float:
        return float(np.average(own.function(np.full(len(y), constant), y), weights=weights))

    with np.errstate(all="ignore"):
        best = minimize_scalar(cost, bounds=(y.min(), y.max()), options={"xatol": np.ptp(y) / 1e6})
    if not np.isfinite(best.fun):
        raise ValueError(f"The loss {own.name!r} is not finite for these targets.")
    return float(best.x)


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
