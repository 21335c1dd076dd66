"""The parts that only model files of formats 1 and 2 hold. Nothing fits them any more."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array
from axonal.models.tabular.networks.layers import Clip, Indicators, Select, SoftClip, WeightedSum
from axonal.models.tabular.prediction.distribution import WIDEST
from axonal.nn.layers import Concatenate, Layer
from axonal.nn.network import Network
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor

_LARGEST, _TREND_REACH = 1e30, 3


class LinearFeatures(NamedTuple):
    """The clipped scores, the `ranks` after them, and an indicator for each (column, code)."""

    scores: int
    ranks: int
    levels: Sequence[Sequence[int]]

    def layer(self) -> Layer:
        """The same in today's layers."""
        branches: list[list[Layer]] = []
        if self.scores:
            branches.append([Select(list(range(self.scores))), SoftClip()])
        if self.ranks:
            branches.append([Select(list(range(self.scores, self.scores + self.ranks)))])
        if self.levels:
            branches.append([Indicators(self.levels)])
        return Concatenate(branches)


class Trend(NamedTuple):
    """A line in one date's score, plus a network that takes any later date for the last it saw."""

    inner: Sequence[Layer]
    column: int
    span: Sequence[float]
    slopes: Sequence[float]
    lows: Sequence[float]
    highs: Sequence[float]

    def layer(self, inputs: int) -> Layer:
        """The same in today's layers."""
        (first, last), lows, highs = self.span, [-_LARGEST] * inputs, [_LARGEST] * inputs
        lows[self.column], highs[self.column], reach = first, last, _TREND_REACH * (last - first)
        level = [Clip(lows, highs), *self.inner, Clip(self.lows, self.highs)]
        line = [Select([self.column]), Clip([first - reach], [last + reach])]
        return WeightedSum([level, line], [1.0, self.slopes], [0.0])


@dataclass(frozen=True, eq=False)
class Residuals:
    """Of one target, in its own units."""

    scores: Array
    """A sorted row of errors over spreads for each bin of predictions."""
    count: int
    knots: Array
    """The middle of each bin."""
    places: Array
    log_spreads: Array
    """For predictions at the `places`."""
    floor: float = -math.inf
    atoms: Sequence[float] = ()
    """A quantile within `reach` of one of these is it."""
    reach: float = 0.0

    def quantiles(self, predictions: Array, log_factors: Array, levels: Sequence[float]) -> Array:
        """A column for each level. `log_factors` is what else is known of each row's spread."""
        spreads = np.exp(np.interp(predictions, self.places, self.log_spreads) + log_factors)
        scores = [np.interp(predictions, self.knots, self._scores_at(level)) for level in levels]
        found = predictions[:, None] + spreads[:, None] * np.transpose(scores)
        for atom in self.atoms:
            found[np.abs(found - atom) <= self.reach] = atom
        return np.maximum(found, self.floor)

    def _scores_at(self, level: float) -> Array:
        """For each bin. Beyond what its own rows can tell, those of all bins do."""
        outer, side = (level, 1) if level >= 0.5 else (1 - level, -1)
        rank, pooled = (
            math.ceil((n + 1) * outer - 1e-9) for n in (self.scores.shape[1], self.scores.size)
        )
        own = self.scores[:, ::side][:, min(rank, self.scores.shape[1]) - 1]
        if rank <= self.scores.shape[1]:
            return own
        extreme = np.sort(self.scores, axis=None)[::side][min(pooled, self.scores.size) - 1]
        return side * np.maximum(side * own, side * extreme)

    @staticmethod
    def symmetric(errors: Array) -> "Residuals":
        """Of one width for all rows, as in format 1."""
        sizes = np.sort(np.abs(errors))
        scores = np.r_[-sizes[::-1], 0, sizes][None].astype(np.float32)
        return Residuals(scores, len(errors), np.zeros(1), np.zeros(1), np.zeros(1))


@dataclass(frozen=True, eq=False)
class Drift:
    """By how many times errors grow after the `last` score of a date, within the `horizon`."""

    column: int
    last: float
    horizon: float
    factors: Array

    def log_factors(self, inputs: Array) -> Array:
        """For each encoded row and target."""
        ahead = (inputs[:, self.column, None].astype(float) - self.last) / self.horizon
        return np.where(ahead > 0, np.log1p((self.factors**2 - 1) * np.maximum(ahead, 1)) / 2, 0)


@dataclass(frozen=True, eq=False)
class BinnedDistribution:
    """Order statistics of the errors, by the size of the prediction."""

    residuals: Sequence[Residuals]
    spread: Network | None = None
    """How a row's columns change them, as a logarithm."""
    drift: Drift | None = None

    @property
    def count(self) -> int:
        """The held-out rows behind it."""
        return self.residuals[0].count

    @cached_property
    def _predictor(self) -> Predictor:
        assert self.spread is not None
        return Predictor(self.spread, lambda z: z, Backend(), same_bits=True)

    def quantiles(self, inputs: Array, predictions: Array, levels: Sequence[float]) -> Array:
        """Of shape (rows, targets, levels), from encoded rows and their predictions."""
        factors = np.zeros(predictions.shape)
        if self.drift is not None:
            factors += self.drift.log_factors(inputs)
            inputs = inputs.copy()
            inputs[:, self.drift.column] = inputs[:, self.drift.column].clip(max=self.drift.last)
        if self.spread is not None:
            factors += self._predictor(inputs).clip(-WIDEST, WIDEST)
        each = zip(self.residuals, predictions.T, factors.T, strict=True)
        return np.stack([own.quantiles(found, factor, levels) for own, found, factor in each], 1)

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))
