"""Columns of numbers, as an ensemble learns them. `classes.py` describes the shared methods."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from axonal import nn
from axonal.data.columns.rounding import round_between, rounded_points
from axonal.data.rows import Rows
from axonal.engine.buffers import Array
from axonal.formulas.losses import Loss, linear_above
from axonal.formulas.tracing import Values
from axonal.models.base.families import Family, reweighted
from axonal.models.base.targets import Quantities, mean_loss
from axonal.models.tabular.networks.layers import clipped
from axonal.models.tabular.prediction.distribution import PILE_SHARE, weighted_quantiles
from axonal.models.tabular.targets.offsets import without_offset
from axonal.models.tabular.targets.summary import Summary
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.training.rows import Examples

GAP = 2.0**100
"""Among several quantities, the encoded target that is missing."""
_STRATA, _STRATUM_ROWS = 200, 24
_ROUNDING = 1e-6


@dataclass(eq=False, kw_only=True)
class QuantityTarget(Quantities):
    """With bounds, gaps, and what the linear path and the stack need.

    The fields are part of the file format.
    """

    columns: int = field(init=False)
    link: str = field(init=False)
    centers: Array = field()
    spreads: Array = field()
    lows: Array
    highs: Array
    """No prediction lies beyond these."""
    guess: Array | None = None
    """The best constant under the loss. Version 1 did not keep it."""

    is_class: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.columns, self.link = len(self.centers), self.family.loss.link

    @property
    def loss(self) -> Loss:
        """Of the raw outputs."""
        return _skipping_gaps(self._plain_loss) if self.outputs > 1 else self._plain_loss

    @property
    def _plain_loss(self) -> Loss:
        if self.family.own is None:
            return self.family.loss
        bounds = float(self.lows.min()), float(self.highs.max())
        return _standardized_loss(self.family.own, self.centers[0], self.spreads[0], bounds)

    def objective(self, rows: int) -> Objective:
        return self.plain_objective

    @property
    def plain_objective(self) -> Objective:
        """A loss of a logarithm turns linear above the targets, so that it cannot overflow."""
        if not self.family.power:
            return Objective(self.loss)
        return Objective(linear_above(self.loss, max(1, self.raw_bounds().max())))

    def encode(self, y: ArrayLike, weights: Array | None) -> tuple[Array, Array | None]:
        """A missing target becomes `GAP`."""
        scores = self.standardized(as_matrix(np.asarray(y)))
        return np.where(np.isnan(scores), GAP, scores), weights

    def strata(self, targets: Array) -> Array | None:
        """The folds keep small and large targets in proportion."""
        ranks = targets[:, 0].argsort(kind="stable").argsort()
        return ranks // max(_STRATUM_ROWS, len(ranks) // _STRATA)

    def raw_bounds(self) -> Array:
        """The `lows` and the `highs` as raw outputs."""
        bounds = self.standardized(np.array([self.lows, self.highs]))
        return np.log(np.maximum(bounds, 1e-30)) if self.family.power else bounds

    def head(self, output: Tensor) -> Tensor:
        """Clipping here as well gives the jacobian its zeros, and keeps `exp` from overflowing.

        It clips a little further out than float32 errs, so that `predictions` gives the bound
        itself. A hair above it would no longer count as part of a pile of targets there.
        """
        bounds = self.raw_bounds()
        lows, highs = bounds + np.array([[-_ROUNDING], [_ROUNDING]]) * (1 + np.abs(bounds))
        return super().head(clipped(output, lows, highs))

    def predictions(self, scores: Array) -> Array:
        """From the head's results."""
        return np.minimum(np.maximum(self.in_units(scores), self.lows), self.highs)

    def from_raw(self, outputs: Array) -> Array:
        """The predictions for raw outputs."""
        return self.predictions(np.exp(outputs.clip(max=80)) if self.family.power else outputs)

    def as_targets(self, outputs: Array, random: np.random.RandomState) -> Array:
        return self.encode(self.from_raw(outputs), None)[0]

    def constant(self) -> Array:
        assert self.guess is not None
        return 0 * self.guess if self.family.power else (self.guess - self.centers) / self.spreads

    def evidence(self, examples: Examples) -> float:
        """The rows, or for rare counts twice those that are not zero."""
        rows = len(examples.targets)
        return min(rows, 2 * int(np.count_nonzero(examples.targets))) if self.family.power else rows

    @property
    def varies(self) -> bool:
        return bool((self.lows < self.highs).any())

    def mean_loss(self, outputs: Array, examples: Examples) -> float:
        return mean_loss(self.loss, outputs.clip(*self.raw_bounds()), examples)

    def dispersion(self, outputs: Array, examples: Examples) -> float:
        """What the loss is divided by to make it a log-likelihood, at these raw outputs."""
        if self.family.level is not None:
            return self.mean_loss(outputs, examples) / self.outputs + 1e-12
        is_known = examples.targets < GAP
        y = np.where(is_known, examples.targets, 1)
        _, slopes, curvatures = self.derivatives(outputs.clip(*self.raw_bounds()), y)
        pearson = (is_known * slopes**2 / curvatures).mean(axis=1) / max(is_known.mean(), 1e-9)
        return float(np.average(pearson, weights=examples.row_weights)) + 1e-12

    def residual_scales(self, outputs: Array, examples: Examples) -> Array:
        if self.family.power:
            return np.ones(self.outputs)
        power = 2 if self.family.power == 0 else 1
        sizes = np.abs(np.where(examples.targets < GAP, outputs - examples.targets, 1)) ** power
        return np.minimum(np.average(sizes, 0, self.known_weights(examples)) ** (1 / power), 1)

    def known_weights(self, examples: Examples) -> Array:
        """For each row and target. A gap has next to none."""
        return np.where(examples.targets < GAP, examples.weights_or_ones[:, None], 1e-30)

    def derivatives(self, outputs: Array, y: Array) -> tuple[Array, Array, Array]:
        if self.family.power is None and self.family.level is None:
            return reweighted(self._plain_loss, outputs, y)
        return self.family.derivatives(outputs, y)

    def linear_targets(self, examples: Examples) -> Iterator[tuple[Array, Array | float, float]]:
        """For each output: its targets, which rows have one, and the best constant."""
        for y, start in zip(examples.targets.T, self.constant().tolist(), strict=True):
            yield np.where(y < GAP, y, 1).astype(float), np.where(y < GAP, 1, 1e-9), start

    @property
    def needs_balance(self) -> bool:
        return bool(self.family.power)

    def balance(self, outputs: Array, weights: Array) -> Array:
        means = np.average(np.exp(outputs.clip(*self.raw_bounds())), axis=0, weights=weights)
        return -np.log(means) * (self.lows < self.highs)


class Regression(NamedTuple):
    """The settings from which a `QuantityTarget` is learnt. One ensemble predicts all columns."""

    family: Family

    def prepared(self, rows: Rows) -> Rows:
        return without_offset(self.family.power, rows)

    def split(self, rows: Rows) -> list[Array]:
        return [rows.y]

    def summarized(self, summary: Summary, sampled: Array | None) -> Summary:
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
            family=family,
            centers=centers,
            spreads=spreads,
            flat=summary.values.ndim == 1,
            lows=lows,
            highs=highs,
            guess=guess,
        )

    def _scale(self, y: Array, weights: Array | None, mean: float) -> tuple[float, float, float]:
        """The centre, the spread, and the best constant."""
        family = self.family
        family.check_signs(y)
        if family.power:
            return 0.0, mean, mean
        if family.power == 0:
            return mean, np.sqrt(np.average((y - mean) ** 2, weights=weights)), mean
        # A few huge targets, which these losses shrug off, must not shrink the rest to nothing.
        center, guess = _quantiles(y, [0.5, family.level or 0.5], weights)
        distances = np.abs(y - center)
        spread = weighted_quantiles(distances, 0.68, weights) or np.average(distances, 0, weights)
        spread = np.nan_to_num(round_between(np.array(0.99 * spread), np.array(1.01 * spread)))
        if family.own:
            guess = _best_constant(family.own, y, weights)
        return center, float(spread), guess


def _skipping_gaps(loss: Loss) -> Loss:
    def of_known(function: Callable[..., Values]) -> Callable[..., Values]:
        return lambda z, y: np.where(y < GAP, function(z, np.where(y < GAP, y, 1)), 0)

    return Loss(of_known(loss.value), of_known(loss.derivative), loss.link)


def _standardized_loss(own: nn.Loss, center: float, spread: float, bounds: Sequence[float]) -> Loss:
    """A user's loss for standard scores, with slopes of about 1. It sees nothing past `bounds`."""

    def in_units(z: Values, y: Values) -> tuple[Values, Values]:
        return np.clip(z * spread + center, bounds[0], bounds[1]), y * spread + center

    with np.errstate(all="ignore"):
        slopes = np.abs(own.slope(*in_units(np.array([-0.5, 0.5]), np.zeros(2))))
    size = float(np.max(slopes, initial=0, where=np.isfinite(slopes))) or 1.0
    return Loss(
        lambda z, y: own.function(*in_units(z, y)) * (1 / (size * spread)),
        lambda z, y: own.slope(*in_units(z, y)) * (1 / size),
    )


def as_matrix(y: Array) -> Array:
    """A regressor's targets as float64, with a column for each, and NaN for a gap."""
    try:
        values = y.astype(np.float64, casting="unsafe" if y.dtype.kind in "OU" else "same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs numbers in y ({error}). For classes, use TabularClassifier."
        ) from None
    if np.isinf(values).any():
        raise ValueError("Input y contains infinity.")
    return values[:, None] if values.ndim == 1 else values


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
