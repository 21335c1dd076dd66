"""The linear path: a penalised additive model, beside the members or under them.

It alone goes on past the training range, where the members only repeat their answer for its edge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from axonal.data.columns.encoding import LARGEST_SCORE, Encoding
from axonal.data.columns.specification import CYCLES, Category, NumberLevels
from axonal.engine.buffers import Array
from axonal.models.base.cross_fitting import cross_fit
from axonal.models.tabular.networks.layers import (
    Clip,
    Curves,
    Excess,
    Indicators,
    Select,
    SoftClip,
)
from axonal.models.tabular.networks.recipe import NEW_LEVELS
from axonal.models.tabular.networks.ridge import Design, fit_ridge, outputs_of
from axonal.models.tabular.targets import Target
from axonal.nn.layers import Concatenate, Dense, Layer
from axonal.nn.network import Network
from axonal.training.predictor import raw_predictor
from axonal.training.rows import Examples

# All curves together, and all categories, get about this many columns.
_CURVE_COLUMNS, _INDICATORS = 96, 160
_MOST_WAVES, _MOST_DEGREES, _FEWEST_INDICATORS = 8, 3, 3
_STRAIGHT_FAVOUR = 0.7
# A rare feature has little evidence, so it is not stretched to a spread of 1.
_LEAST_SPREAD = 0.3
_MOST_ROWS, _MOST_OUTPUTS, _MOST_MULTIPLICATIONS = 10_000, 10, 300_000_000
# A slope goes on for this many times the span of training, and is flat from there.
REACH, TIME_REACH = 1, 3
EDGES = (0, 0.25, 0.75, 1)
"""The ranks between which a column's slope at each end is taken."""
# The rounding of float32 must not be magnified.
_LEAST_RESIDUAL = 1e-4
# As a share of the targets' spread, on left-out rows.
_BASE_RESIDUAL = 0.3
_CHECKING_FOLDS = 5


class Ranges(NamedTuple):
    """Where the training rows lie in the encoded matrix."""

    edges: Array
    """A row for each of `EDGES`, with zeros for a column that has no range."""
    reaches: Array
    """For each column, in spans of training. It is 0 for a code, or what is no number."""

    @staticmethod
    def of(encoding: Encoding) -> "Ranges":
        """From the scales, which keep no value of a single row."""
        edges, reaches = np.zeros((len(EDGES), encoding.width)), np.zeros(encoding.width)
        for column, index in enumerate(encoding.ranked, len(encoding.features)):
            feature = encoding.features[index]
            scale = feature.scale
            values = np.interp(EDGES, scale.ranks, scale.knots)
            scores = ((values - scale.center) / scale.spread).clip(-LARGEST_SCORE, LARGEST_SCORE)
            edges[:, index], edges[:, column] = scores, EDGES
            if feature.is_derived:
                reaches[index] = REACH
            elif feature.part == "value":
                quantity = encoding.quantities[feature.column]
                if not quantity.field.has_codes:
                    reaches[index] = TIME_REACH if quantity.is_time else REACH
        for index, feature in enumerate(encoding.features):
            # Two values show no slope to follow, but they have a range too.
            if feature.part in ("value", *CYCLES) and (scale := feature.scale).is_binary:
                edges[:, index] = np.repeat((scale.knots - scale.center) / scale.spread, 2)
        return Ranges(edges, reaches)

    @property
    def clip(self) -> Clip:
        """Takes a row to the nearest one inside."""
        has_range = self.edges[0] < self.edges[-1]
        lows = np.where(has_range, self.edges[0], -LARGEST_SCORE)
        return Clip(lows.tolist(), np.where(has_range, self.edges[-1], LARGEST_SCORE).tolist())

    @property
    def sloped(self) -> Array:
        """The columns whose slopes go on."""
        return np.flatnonzero((self.reaches > 0) & (np.diff(self.edges, axis=0) > 0).all(axis=0))

    def beyond(self, columns: Array, heights: Array) -> tuple[list[Layer], Array]:
        """Layers that give how far a row lies past each end of these columns, and the ends' slopes.

        `heights` is (edges, columns, outputs). An end goes on with the slope across the whole range
        if it has kept half of that, and else with its own.
        """
        places = self.edges[:, columns, None]
        whole = (heights[-1] - heights[0]) / (places[-1] - places[0])
        ends = (np.diff(heights, axis=0) / np.diff(places, axis=0))[[0, -1]]
        steepest = np.ptp(heights, axis=0) / (places[-1] - places[0])
        ends = np.where(ends * whole > whole**2 / 2, whole, ends)
        lows, highs = self.edges[0, columns], self.edges[-1, columns]
        reaches = self.reaches[columns] * (highs - lows)
        excess = Excess(lows.tolist(), highs.tolist(), reaches.tolist())
        return [Select(columns.tolist()), excess], np.vstack(list(ends.clip(-steepest, steepest)))


class Basis(NamedTuple):
    """The features of an additive model: scores, curves of ranks, and indicators of levels."""

    layers: Sequence[Layer]
    inputs: int
    sets: Array
    kinds: Array
    sizes: Array
    """What each feature is multiplied by for the fit, or 0 if it is to be standardised."""
    scores: Array
    """For each feature, the score that it is a function of, or -1."""
    unknown: Array
    """The features that stand for code 0."""

    @staticmethod
    def of(
        encoding: Encoding, most_waves: int, is_soft: bool, before: Sequence[Layer] = ()
    ) -> "Basis":
        """With `is_soft`, far scores are drawn in, and the curves are of ranks, not of scores."""
        scores, ranked, categories = len(encoding.features), encoding.ranked, encoding.categories
        ranges = Ranges.of(encoding)
        # A date gets no curves, which could not be told from those of its seasons.
        places = [n for n, index in enumerate(ranked) if ranges.reaches[index] != TIME_REACH]
        curved = [ranked[place] for place in places]
        waves = min(most_waves, _CURVE_COLUMNS // max(1, len(curved)))
        most = max(_FEWEST_INDICATORS, _INDICATORS // max(1, len(categories)))
        codes = [_indicated(category, most) for category in categories]
        counts, first = list(map(len, codes)), scores + len(ranked)
        levels = [(column, code) for column, own in enumerate(codes, first) for code in own]
        branches: list[list[Layer]] = []
        if scores:
            branches.append([Select(list(range(scores))), *([SoftClip()] if is_soft else [])])
        curves = len(curved) if waves else 0
        if curves and is_soft:
            ranks = Select([scores + place for place in places])
            branches.append([ranks, Curves(waves, [0.0] * curves, [1.0] * curves, True)])
        elif curves:
            lows, *_, highs = ranges.edges[:, curved]
            highs = np.where(highs > lows, highs, lows + 1)
            branches.append([Select(curved), Curves(waves, lows.tolist(), highs.tolist(), False)])
        if levels:
            branches.append([Indicators(levels)])
        widths = [1] * scores + [waves] * curves + counts
        return Basis(
            [*before, Concatenate(branches)],
            encoding.width,
            np.repeat(np.arange(len(widths)), widths),
            np.repeat([0, 1, 2], [scores, curves, len(counts)]),
            np.r_[
                np.zeros(scores), np.tile(1 / np.arange(1, waves + 1), curves), [1] * len(levels)
            ],
            np.r_[np.arange(scores), np.repeat(curved, waves), [-1] * len(levels)].astype(int),
            sum(widths) - len(levels) + np.flatnonzero([code == 0 for _, code in levels]),
        )

    def matrix(self, inputs: Array) -> Array:
        """The features of encoded rows."""
        return raw_outputs(Network(self.layers, self.inputs, np.float32), inputs)

    def design(self, matrix: Array) -> tuple[Design, Array]:
        """For a fit, with the factors by which the features were multiplied."""
        sizes = np.where(self.sizes, self.sizes, 1 / matrix.std(axis=0).clip(_LEAST_SPREAD))
        return Design(matrix * sizes, self.sets, self.kinds), np.r_[sizes, 1]

    def network(self, fit: Array) -> Network:
        """Of weights followed by a bias, with a column for each output."""
        layers = [*self.layers, Dense(fit.shape[1])]
        return Network(layers, self.inputs, np.float32, [fit[:-1], fit[-1]])

    def most_rows(self, rows: int, outputs: int) -> int:
        """How many of these rows a fit can afford, or 0 if too few."""
        width, budget = len(self.sets), _MOST_MULTIPLICATIONS // outputs
        if rows <= width:
            return rows if rows**2 * width <= budget else 0
        most = min(rows, _MOST_ROWS, budget // width**2)
        return most if most >= min(rows, 2 * width) else 0


def _indicated(category: Category, most: int) -> list[int]:
    """The codes of the commonest levels, and 0 if it stands for some that are too rare to list."""
    shares = np.zeros(len(category.levels)) if category.shares is None else category.shares
    codes = (1 + np.sort(np.argsort(-shares, kind="stable")[:most])).tolist()
    return [0, *codes] if category.unlisted and not isinstance(category, NumberLevels) else codes


class LinearPath(NamedTuple):
    """A fitted additive model."""

    basis: Basis
    fits: Array
    """For each fold of held-out rows, a fit without it: (folds, features + 1, outputs).

    A large table has a single fit, which has seen no fold.
    """
    residuals: Array
    """For each output, the size of what is left for the members to learn."""
    is_base: bool
    """Whether it leaves so little that the members do better to learn only that."""

    @property
    def network(self) -> Network:
        """Of the mean of the fits."""
        return self.basis.network(self.fits.mean(axis=0))

    def outputs(self, inputs: Array) -> list[Array]:
        """Of each fit."""
        side_by_side = raw_outputs(self.basis.network(np.hstack(list(self.fits))), inputs)
        return np.hsplit(side_by_side, len(self.fits))

    def extrapolation(self, ranges: Ranges) -> Network | None:
        """What a row gains by lying outside the ranges, or None if nothing."""
        if not len(columns := ranges.sloped):
            return None
        fit, is_own = self.fits.mean(axis=0), self.basis.scores == columns[:, None]
        heights = is_own @ (self.basis.matrix(ranges.edges)[..., None] * fit[:-1])
        layers, slopes = ranges.beyond(columns, heights)
        weights = [slopes, 0 * fit[-1]]
        return Network([*layers, Dense(fit.shape[1])], self.basis.inputs, np.float32, weights)


def fit_linear_path(
    encoding: Encoding,
    target: Target,
    examples: Examples,
    folds: Sequence[Array],
    group_size: float,
    before: Sequence[Layer],
) -> LinearPath | None:
    """None if the table is too wide for one. The rows of a group count as one.

    A quantity may follow its columns' far values, if rows that were left out bear that out.
    """
    bases = [Basis.of(encoding, _MOST_WAVES, True, before)]
    if not target.is_class:
        bases += [Basis.of(encoding, waves, False, before) for waves in (_MOST_DEGREES, 0)]
    counted = np.flatnonzero(examples.weights_or_ones)
    most = bases[0].most_rows(len(counted), target.outputs)
    if not (most and target.varies and target.outputs <= _MOST_OUTPUTS):
        return None
    # Rows that no member holds out come first, so that a large table needs only one fit.
    rows = np.random.default_rng(0).permutation(counted)
    rows = rows[np.argsort(np.isin(rows, np.concatenate(folds)), kind="stable")][:most]
    sample, own = examples.take(rows), [np.flatnonzero(np.isin(rows, fold)) for fold in folds]
    own = own if any(map(len, own)) else own[:1]
    checks = np.array_split(np.arange(most), _CHECKING_FOLDS if bases[1:] and most > 9 else 1)
    fitted = [_fit(basis, target, sample, own, checks, group_size) for basis in bases]
    # A straight line extrapolates best, so curves must be clearly better.
    losses = np.array([loss for _, loss in fitted]) * [1, 1, _STRAIGHT_FAVOUR][: len(fitted)]
    path = fitted[losses.argmin()][0]
    # A path from which columns are hidden is no base for members that are ruled by them.
    return path._replace(is_base=False) if before else path


def _fit(
    basis: Basis,
    target: Target,
    sample: Examples,
    folds: Sequence[Array],
    checks: Sequence[Array],
    group_size: float,
) -> tuple[LinearPath, float]:
    """Also gives the loss on the `checks`, each left out in turn, if there are several."""
    matrix = basis.matrix(sample.inputs)
    design, sizes = basis.design(matrix)
    weights = sample.weights_or_ones / sample.weights_or_ones.mean() / group_size
    left_out = [*folds, *checks] if checks[1:] else folds
    # A new level is like the rare ones only as far as those are many.
    shares, each = matrix[:, basis.unknown].mean(axis=0), []
    sizes[basis.unknown] *= shares / (shares + NEW_LEVELS)
    for y, is_known, start in target.linear_targets(sample):
        fit = fit_ridge(
            design, target.derivatives, y, weights * is_known, start, left_out, not target.is_class
        )
        fit[:, -1] += start
        each.append(fit * sizes)
    fits, others = np.split(np.stack(each, axis=-1), [len(folds)])
    outputs = outputs_of(fits.mean(axis=0), matrix)
    if len(others):
        outputs = cross_fit(
            lambda n, rows: outputs_of(others[n], matrix[rows]), checks, len(matrix)
        )
    residuals = np.maximum(target.residual_scales(outputs, sample), _LEAST_RESIDUAL)
    is_base = bool(residuals.max() < _BASE_RESIDUAL)
    return LinearPath(basis, fits, residuals, is_base), target.mean_loss(outputs, sample)


def raw_outputs(network: Network, inputs: Array) -> Array:
    """As float64."""
    return raw_predictor(network)(inputs).astype(float)
