"""The predicted distribution of a quantity. The fields are part of the file format.

On a warped scale, a target is its prediction, plus a shift, plus a spread times a score from a
table. The warp draws in a heavy tail, and gives each pile of equal targets a stretch of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import Array
from axonal.nn.network import Network
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor

PILE_SHARE = 0.05
"""A value that more than this share of the targets have is a pile."""
ENDS = (0.05, 0.95)
"""The levels of the interval that a backtest checks."""
WIDEST = 4.0
"""The most by which the columns may change the logarithm of a spread."""


@dataclass(frozen=True, eq=False)
class Warp:
    """A rising function: straight within `knee` of `origin`, and logarithmic beyond."""

    origin: float
    knee: float
    piles: Array
    """In rising order. At each, the function jumps by its width."""
    widths: Array

    def __call__(self, values: Array, within: Array | float = 0.5) -> Array:
        """`within` is how far up its jump a value in a pile is put."""
        jumps = np.r_[0, self.widths.cumsum()]
        below = jumps[np.searchsorted(self.piles, values, "left")]
        upto = jumps[np.searchsorted(self.piles, values, "right")]
        smooth = np.arcsinh((values - self.origin) / self.knee)
        return smooth + below + within * (upto - below)

    def inverse(self, warped: Array) -> Array:
        """All of a jump goes back to its pile."""
        passed = np.searchsorted(self(self.piles, 0.0), warped)
        smooth = (warped - np.r_[0, self.widths.cumsum()][passed]).clip(-600, 600)
        values = self.origin + self.knee * np.sinh(smooth)
        return np.maximum(values, np.r_[-np.inf, self.piles][passed])


@dataclass(frozen=True, eq=False)
class Errors:
    """How one target lies around its predictions."""

    warp: Warp
    knots: Array
    """Predictions, at which the next two are given."""
    shifts: Array
    log_spreads: Array
    levels: Array
    scores: Array
    """The quantiles of the standardised errors, at those levels."""
    bounds: Sequence[float]
    """No quantile lies beyond these."""

    def centres_and_spreads(self, predictions: Array, effects: Array) -> tuple[Array, Array]:
        """`effects` has what the columns add to each row's shift and to its log spread."""
        shifts = np.interp(predictions, self.knots, self.shifts) + effects[:, 0]
        log_spreads = np.interp(predictions, self.knots, self.log_spreads)
        spreads = np.exp(log_spreads + effects[:, 1].clip(-WIDEST, WIDEST))
        return self.warp(predictions) + shifts, spreads

    def quantiles(
        self, predictions: Array, effects: Array, further: Array, levels: Sequence[float]
    ) -> Array:
        """A column for each level. `further` is from `LaterErrors`."""
        centres, spreads = self.centres_and_spreads(predictions, effects)
        half_width = np.ptp(np.interp(ENDS, self.levels, self.scores)) / 2 or 1.0
        # The median need not be 0, and stays where it is.
        median = np.interp(0.5, self.levels, self.scores)
        centres, spreads = centres + spreads * median, np.hypot(spreads, further / half_width)
        errors = spreads[:, None] * (np.interp(levels, self.levels, self.scores) - median)
        values = self.warp.inverse(centres[:, None] + errors)
        return values.clip(self.bounds[0], self.bounds[1])


@dataclass(frozen=True, eq=False)
class LaterErrors:
    """What time adds to the errors of rows after those of training, as a backtest found."""

    column: int | None
    """The score of the time. If the time is no input, all new rows count as later ones."""
    last: float
    horizon: float
    """How far ahead the backtest looked, as a score."""
    sizes: Array
    """For each target, as half the width between `ENDS` on its warped scale."""

    def after(self, inputs: Array) -> "LaterErrors":
        """For a model that has learnt from these encoded rows too."""
        if self.column is None:
            return self
        return replace(self, last=max(self.last, last_time(inputs[:, self.column])))

    def of(self, inputs: Array) -> Array:
        """For each encoded row and target. Past the horizon, it grows as a random walk does."""
        ahead = np.ones((len(inputs), 1))
        if self.column is not None:
            ahead = (inputs[:, self.column, None].astype(float) - self.last) / self.horizon
        return self.sizes * np.sqrt(np.where(ahead > 0, np.maximum(ahead, 1), 0))


@dataclass(frozen=True, eq=False)
class Distribution:
    """Of each target, given a row and its prediction."""

    errors: Sequence[Errors]
    effects: Network | None
    """From encoded rows to each target's shift and log spread, in turn."""
    count: int
    """The held-out rows behind it, as rows of equal weight."""
    later: LaterErrors | None = None

    @cached_property
    def _predictor(self) -> Predictor:
        assert self.effects is not None
        return Predictor(self.effects, lambda z: z, Backend(), same_bits=True)

    def effects_of(self, inputs: Array) -> Array:
        """Of shape (rows, targets, 2)."""
        shape = len(inputs), len(self.errors), 2
        return self._predictor(inputs).reshape(shape) if self.effects else np.zeros(shape)

    def quantiles(self, inputs: Array, predictions: Array, levels: Sequence[float]) -> Array:
        """Of shape (rows, targets, levels), from encoded rows and their predictions."""
        effects, found = self.effects_of(inputs), []
        further = self.later.of(inputs) if self.later else np.zeros(predictions.shape)
        for number, errors in enumerate(self.errors):
            own = predictions[:, number], effects[:, number], further[:, number]
            found.append(errors.quantiles(*own, levels))
        return np.stack(found, axis=1)

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))


def last_time(times: Array) -> float:
    """Between the last two times, since the last may be a single row's."""
    return float(np.unique(times)[-2:].mean(dtype=float))


def rows_needed(level: float) -> int:
    """The held-out rows without which a quantile would be a guess."""
    coverage = abs(2 * level - 1)
    return max(1, math.ceil(coverage / (1 - coverage) - 1e-6))


def weighted_quantiles(values: Array, levels: ArrayLike, weights: Array | None) -> Array:
    """Along the first axis."""
    if weights is None:
        return np.quantile(values, np.asarray(levels), axis=0)
    return np.quantile(values, np.asarray(levels), 0, weights=weights, method="inverted_cdf")
