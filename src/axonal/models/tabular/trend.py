"""What a regressor does on dates after its training's: a linear trend, and wider intervals.

The fields of `Trend` and `Drift` are part of the file format.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import CYCLES
from axonal.engine.buffers import Array
from axonal.models.tabular.layers import clipped
from axonal.models.tabular.linear import LinearFeatures
from axonal.nn import ops
from axonal.nn.layers import Layer, apply
from axonal.nn.ops import Tensor

BACKTEST_SHARE = 0.25
_FEWEST_ROWS, _MOST_ROWS, _MOST_FEATURES = 24, 5000, 300
_HARMONICS = {"day": 4, "week": 3, "year": 3}
# A trend goes on for this many times the span of training, and is flat from there.
_REACH = 3
_LARGEST = 1e30


@dataclass(frozen=True, eq=False)
class Trend(Layer):
    """A line in one date's score, plus a network that takes any later date for the last it saw."""

    inner: Sequence[Layer]
    column: int
    span: Sequence[float]
    """The first and last scores of training."""
    slopes: Sequence[float]
    lows: Sequence[float]
    highs: Sequence[float]
    """The range of the network's own outputs."""

    def forward(self, x: Tensor) -> Tensor:
        (first, last), bounds = self.span, np.full((2, x.width), _LARGEST) * [[-1], [1]]
        bounds[:, self.column] = first, last
        level = clipped(apply(self.inner, clipped(x, *bounds)), self.lows, self.highs)
        reach = _REACH * (last - first)
        time = clipped(ops.columns(x, self.column, self.column + 1), first - reach, last + reach)
        return level + time * ops.constant(x, self.slopes)


@dataclass(frozen=True, eq=False)
class Drift:
    """By how much errors grow on dates after training's, as a backtest on the latest rows found."""

    column: int
    last: float
    horizon: float
    """How far ahead the backtest looked, as a score."""
    factors: Array
    """For each target."""

    def log_factors(self, inputs: Array) -> Array:
        """For each encoded row and target. Farther ahead, the excess grows as a random walk's."""
        ahead = (inputs[:, self.column, None].astype(float) - self.last) / self.horizon
        return np.where(ahead > 0, np.log1p((self.factors**2 - 1) * np.maximum(ahead, 1)) / 2, 0)


class TimeEffect(NamedTuple):
    """The date column on which the targets depend most."""

    column: int
    span: tuple[float, float]
    slopes: Array
    """For each target, in its units for each unit of the score. 0 unless later rows bear it out."""

    def detrended(self, inputs: Array, y: Array) -> Array:
        """A matrix of targets, less the trend."""
        return y - inputs[:, self.column, None].astype(float) * self.slopes


def find_time_effect(encoding: Encoding, inputs: Array, y: Array) -> TimeEffect | None:
    """By a linear model with waves for the cycles. None if no date matters."""
    dates = [
        index
        for index, feature in enumerate(encoding.features)
        if feature.part == "value" and encoding.quantities[feature.column].is_time
    ]
    if not dates or len(y) < _FEWEST_ROWS:
        return None
    step = 1 + len(y) // _MOST_ROWS
    inputs, y = inputs[::step], y[::step]
    others = _other_effects(encoding, inputs, dates)
    scaled = (y - y.mean(axis=0)) / np.where(y.std(axis=0), y.std(axis=0), 1)
    effects = {index: _slopes(others, inputs[:, index].astype(float), scaled) for index in dates}
    column = max(dates, key=lambda index: effects[index][1].max())
    slopes, strengths = effects[column]
    if strengths.max() < 3:
        return None
    time = inputs[:, column].astype(float)
    is_early = time <= np.quantile(time, 1 - BACKTEST_SHARE)
    goes_on = np.zeros(len(slopes), bool)
    if min(is_early.sum(), (~is_early).sum()) >= _FEWEST_ROWS // 4:
        # The seasons are known from all rows, or a short history could pass one for a trend.
        rest = _residuals(np.c_[others, time], scaled) + (time - time.mean())[:, None] * slopes
        early, _ = _slopes(np.empty((is_early.sum(), 0)), time[is_early], rest[is_early])
        end = rest[is_early].mean(axis=0) + (time[is_early].max() - time[is_early].mean()) * early
        flat = rest[~is_early] - end
        rising = flat - (time[~is_early] - time[is_early].max())[:, None] * early
        goes_on = (rising**2).sum(axis=0) < (flat**2).sum(axis=0)
    quantity = encoding.quantities[(feature := encoding.features[column]).column]
    first, last = (
        np.array([quantity.low, quantity.high]) - feature.scale.center
    ) / feature.scale.spread
    return TimeEffect(column, (first, last), slopes * y.std(axis=0) * (goes_on & (strengths >= 4)))


def _other_effects(encoding: Encoding, inputs: Array, dates: list[int]) -> Array:
    """The linear model's features, with waves in place of all that is made from a date."""
    matrix, waves = LinearFeatures.of(encoding, with_ranks=False).matrix(inputs), []
    dropped = list(dates)
    for index, feature in enumerate(encoding.features):
        if feature.part in _HARMONICS:
            seconds = inputs[:, index].astype(float) * feature.scale.spread + feature.scale.center
            turns = np.outer(
                seconds / CYCLES[feature.part][0], 1 + np.arange(_HARMONICS[feature.part])
            )
            waves += [np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)]
            dropped.append(index)
    others = np.column_stack([*waves, np.delete(matrix, dropped, axis=1)])
    return others[:, : min(_MOST_FEATURES, len(others) // 3)]


def _residuals(matrix: Array, y: Array) -> Array:
    """What a least-squares fit with a constant leaves of `y`."""
    centred, y = matrix - matrix.mean(axis=0), y - y.mean(axis=0)
    gram = centred.T @ centred + 1e-3 * np.eye(matrix.shape[1])
    return y - centred @ np.linalg.solve(gram, centred.T @ y)


def _slopes(others: Array, time: Array, y: Array) -> tuple[Array, Array]:
    """The slope in time with all else equal, and how many standard errors it lies from 0."""
    own, *rest = _residuals(others, np.c_[time, y]).T
    if own @ own < 0.02 * len(time) * time.var() or not time.var():
        return np.zeros(len(rest)), np.zeros(len(rest))  # Other columns tell the time already.
    slopes = np.array(rest) @ own / (own @ own)
    noise = ((rest - np.outer(slopes, own)) ** 2).sum(axis=1) / (len(time) - others.shape[1] - 2)
    return slopes, np.abs(slopes) * np.sqrt(own @ own / (noise + 1e-12))
