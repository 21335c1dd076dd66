"""How far targets lie from the predictions, learnt on held-out rows: for intervals and quantiles.

Each error is divided by a learned spread, and the results are kept by the size of the prediction.
A bound is then an order statistic, as in conformal prediction. The fields are part of the format.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.engine.buffers import Array
from axonal.models.tabular.linear import Design, LinearFeatures, LinearFit
from axonal.nn.network import Network

_BIN_ROWS, _MOST_BINS = 120, 12
_MOST_ROWS = 12_000
# With fewer rows, the errors are taken to be symmetric, which doubles those in each tail.
_SYMMETRIC_ROWS = 200
# Past this, only the size of the prediction sets the spread.
_MOST_OUTPUTS, _MOST_FEATURES = 4, 250
_ATOM_REACH = 0.01
_WIDEST = 4.0  # The logarithm of the most by which the columns may change a spread.


@dataclass(frozen=True, eq=False)
class Residuals:
    """Of one target, in its own units."""

    scores: Array
    """A sorted row of errors over spreads for each bin of predictions."""
    count: int
    """The held-out rows behind them."""
    knots: Array
    """The middle of each bin."""
    places: Array
    log_spreads: Array
    """For predictions at the `places`."""
    floor: float = -math.inf
    """No bound is lower."""
    atoms: Sequence[float] = ()
    """The lowest or highest target, if many rows have it. A quantile within `reach` of it is it."""
    reach: float = 0.0

    @cached_property
    def _pooled(self) -> Array:
        return np.sort(self.scores, axis=None)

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
        extreme = self._pooled[::side][min(pooled, self.scores.size) - 1]
        return side * np.maximum(side * own, side * extreme)

    @staticmethod
    def symmetric(errors: Array, floor: float = -math.inf) -> "Residuals":
        """Of one width for all rows."""
        sizes = np.sort(np.abs(errors))
        scores = np.r_[-sizes[::-1], 0, sizes][None].astype(np.float32)
        return Residuals(scores, len(errors), np.zeros(1), np.zeros(1), np.zeros(1), floor)


def log_factors(outputs: Array) -> Array:
    """From the outputs of the spread's network."""
    return outputs.clip(-_WIDEST, _WIDEST)


def learn_residuals(
    encoding: Encoding,
    inputs: Array,
    predictions: Array,
    targets: Array,
    floors: Array,
    group_size: float,
) -> tuple[list[Residuals], Network | None]:
    """For each target, and a network that gives how the columns change their spreads.

    The rows of a group err alike, so together they count as one.
    """
    step = 1 + len(targets) // _MOST_ROWS
    inputs, predictions, errors = (
        inputs[::step],
        predictions[::step],
        (targets - predictions)[::step],
    )
    if (count := len(errors) / max(1, group_size / step)) < _SYMMETRIC_ROWS // 4:
        return list(map(Residuals.symmetric, errors.T, floors.tolist())), None
    features = LinearFeatures.of(encoding, with_ranks=True)
    width = features.scores + features.ranks + len(features.levels)
    uses_columns = errors.shape[1] <= _MOST_OUTPUTS and width <= min(_MOST_FEATURES, count / 4)
    matrix = features.matrix(inputs) if uses_columns else np.empty((len(errors), 0))
    found = [
        _of_one_target(matrix, count, *each)
        for each in zip(predictions.T, errors.T, floors.tolist(), strict=True)
    ]
    network = features.network(encoding.width, [fit for _, fit in found]) if uses_columns else None
    return [_with_atoms(each, y) for (each, _), y in zip(found, targets.T, strict=True)], network


def _with_atoms(residuals: Residuals, targets: Array) -> Residuals:
    """Where targets pile up at an end, such as 0, a bound just inside would miss them all."""
    ends = [
        end
        for end in (targets.min(), targets.max())
        if (targets == end).sum() > max(2, len(targets) / 20)
    ]
    # Held-out targets have been through float32.
    atoms = [float(f"{end:.6g}") if abs(end) > 1e-5 * np.ptp(targets) else 0.0 for end in ends]
    return replace(residuals, atoms=atoms, reach=_ATOM_REACH * float(targets.std()))


def _of_one_target(
    matrix: Array, count: float, predictions: Array, errors: Array, floor: float
) -> tuple[Residuals, LinearFit]:
    bins = min(_MOST_BINS, max(1, int(count // _BIN_ROWS)))
    order = predictions.argsort(kind="stable")
    members = order[np.linspace(0, len(order) - 1, len(order) // bins * bins).round().astype(int)]
    members = members.reshape(bins, -1)
    knots = predictions[members].mean(axis=1)
    knots += np.arange(bins) * 1e-9 * (np.ptp(knots) or 1)  # Tied bins need an order.
    # The spread is also piecewise linear in the prediction, between at least three points.
    places = np.quantile(predictions, np.linspace(0.02, 0.98, max(3, bins)))
    hats = np.transpose([np.interp(predictions, places, row) for row in np.eye(len(places))])
    unit = float(np.abs(errors).mean()) or 1.0
    sizes = np.abs(errors) / unit + 0.002
    fit = Design(np.c_[matrix, hats]).fit(
        _gamma, sizes, np.full(len(sizes), count / len(sizes)), 0.0, False
    )
    heights = fit.weights[matrix.shape[1] :]
    own = matrix @ fit.weights[: matrix.shape[1]] + fit.bias
    offset = float(own.mean())
    scores = errors / (unit * np.exp(fit.left_out - own + offset + log_factors(own - offset)))
    if count < _SYMMETRIC_ROWS:
        table = Residuals.symmetric(scores).scores
    else:
        table = np.sort(scores[members], axis=1).astype(np.float32)
    residuals = Residuals(
        table, len(errors), knots, places, heights + offset + math.log(unit), floor
    )
    return residuals, fit._replace(bias=fit.bias - offset)


def _gamma(outputs: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The sizes of errors are about exponential, around a mean of exp(output)."""
    ratios = sizes * np.exp(-outputs.clip(-20, 20))
    return outputs + ratios, 1 - ratios, np.ones(len(sizes))
