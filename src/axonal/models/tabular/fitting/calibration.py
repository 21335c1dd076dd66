"""Learns a quantity's distribution from the errors on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from axonal.data.columns.rounding import round_between
from axonal.engine.buffers import Array
from axonal.models.base.cross_fitting import cross_fit, rows_by_fold
from axonal.models.base.families import smooth_pinball
from axonal.models.tabular.networks.linear_path import Basis
from axonal.models.tabular.networks.ridge import Derivatives, Design, fit_ridge, outputs_of
from axonal.models.tabular.prediction.distribution import (
    PILE_SHARE,
    WIDEST,
    Distribution,
    Errors,
    Warp,
    weighted_quantiles,
)

_MOST_ROWS, _FOLDS = 6000, 5
# With fewer rows, the errors are taken to be symmetric, which doubles those in each tail.
_SYMMETRIC_ROWS = 60
_ROWS_PER_KNOT, _FEWEST_KNOTS, _MOST_KNOTS = 100, 3, 12
# Past these, only the size of the prediction sets the shift and the spread.
_MOST_OUTPUTS, _MOST_FEATURES = 4, 120
# The knees to try, as multiples of the distance from the lowest target to the middle one.
_KNEES = (1000.0, 1.0, 0.1)
# A pile's stretch, in mean errors, if all targets were in it.
_PILE_WIDTH = 4.0
_MOST_LEVELS = 400
# The rows of a larger group, such as a site, differ enough among them to count as more than one.
_LARGEST_GROUP = 50
# Beside new rows, the old errors count as so many rows for their size, and so many for their shape.
_OLD_SIZE_ROWS, _OLD_SHAPE_ROWS = 10, 300


class HeldOut(NamedTuple):
    """Rows with predictions that were made without them, in the user's units."""

    inputs: Array
    predictions: Array
    y: Array
    weights: Array
    groups: Array
    """A number for each row."""


def learn_distribution(basis: Basis, held_out: HeldOut, bounds: Array) -> Distribution:
    """`bounds` has a row for each target. The rows of a group err alike, and so count as one."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(held_out.weights))[:_MOST_ROWS]
    if not (~np.isnan(held_out.y[rows])).any(axis=0).all():
        return Distribution((), None, 0)
    inputs, predictions, y, weights, groups = (each[rows] for each in held_out)
    count = weights.sum() ** 2 / (weights**2).sum()
    evidence = min(count, max(len(np.unique(groups)), count / _LARGEST_GROUP))
    weights = weights * evidence / weights.sum()
    design, sizes = Design(np.empty((len(rows), 0)), *np.empty((2, 0), int)), np.ones(1)
    if y.shape[1] <= _MOST_OUTPUTS and len(basis.sets) <= min(_MOST_FEATURES, evidence / 4):
        design, sizes = basis.design(basis.matrix(inputs))
    found, numbers = [], np.unique(groups, return_inverse=True)[1]
    for predicted, values, own_bounds in zip(predictions.T, y.T, bounds, strict=True):
        known = np.flatnonzero(~np.isnan(values))
        own, folds = (
            design._replace(matrix=design.matrix[known]),
            rows_by_fold(numbers[known], _FOLDS),
        )
        found.append(
            _learn_errors(own, weights[known], folds, predicted[known], values[known], own_bounds)
        )
    count *= (~np.isnan(y)).mean(axis=0).min()
    fits = np.hstack([fit for _, fit in found]) * sizes[:, None]
    effects = basis.network(fits) if len(design.sets) else None
    return Distribution([errors for errors, _ in found], effects, round(count))


def recalibrated(distribution: Distribution, held_out: HeldOut, bounds: Array) -> Distribution:
    """With tables of the standardised errors on new rows, and of the old ones at their size."""
    if not (distribution.count and len(held_out.y)):
        each = zip(distribution.errors, bounds.tolist(), strict=False)
        return replace(distribution, errors=[replace(errors, bounds=own) for errors, own in each])
    effects, found = distribution.effects_of(held_out.inputs), []
    random, count = np.random.default_rng(0), min(distribution.count, _OLD_SHAPE_ROWS)
    for number, errors in enumerate(distribution.errors):
        known = np.flatnonzero(~np.isnan(held_out.y[:, number]))
        rows = held_out.predictions[known, number], effects[known, number]
        centres, spreads = errors.centres_and_spreads(*rows)
        new = (
            errors.warp(held_out.y[known, number], random.random(len(known))) - centres
        ) / spreads
        old = np.interp(np.arange(1, count + 1) / (count + 1), errors.levels, errors.scores)
        weights = held_out.weights[known] / held_out.weights.mean()
        ratio = weights @ np.abs(new) / (np.abs(old).mean() + 1e-30)
        size = (ratio + _OLD_SIZE_ROWS) / (weights.sum() + _OLD_SIZE_ROWS)
        levels, scores = _table(np.r_[new, size * old], np.r_[weights, np.ones(count)])
        found.append(replace(errors, levels=levels, scores=scores, bounds=bounds[number].tolist()))
    return replace(distribution, errors=found, count=count + len(held_out.y))


def _learn_errors(
    design: Design, weights: Array, folds: list[Array], predictions: Array, y: Array, bounds: Array
) -> tuple[Errors, Array]:
    """Also gives the weights of the design's columns, for the shift and for the log spread."""
    warp = _learn_warp(predictions, y, weights)
    errors = warp(y, np.random.default_rng(0).random(len(y))) - warp(predictions)
    count = int(np.clip(weights.sum() // _ROWS_PER_KNOT, _FEWEST_KNOTS, _MOST_KNOTS))
    knots = np.unique(np.quantile(predictions, np.linspace(0.02, 0.98, count)))
    fit = partial(_fit_effects, design, knots, predictions, weights, folds)
    unit = _mean_size(errors, weights)
    outputs, shifts, shift_fit = fit(partial(smooth_pinball, 0.5), errors / unit, has_noise=True)
    errors, shift_unit = errors - unit * outputs, unit
    unit = _mean_size(errors, weights)
    outputs, heights, spread_fit = fit(_exponential, abs(errors) / unit + 0.002, has_noise=False)
    levels, scores = _table(errors / unit / np.exp(outputs.clip(-2 * WIDEST, 2 * WIDEST)), weights)
    log_spreads = heights + np.log(unit)
    found = Errors(warp, knots, shift_unit * shifts, log_spreads, levels, scores, bounds.tolist())
    return found, np.c_[shift_unit * shift_fit, spread_fit]


def _mean_size(errors: Array, weights: Array) -> float:
    return float(np.average(np.abs(errors), weights=weights)) + 1e-30


def _learn_warp(predictions: Array, y: Array, weights: Array) -> Warp:
    """Of a few knees, the one under which the errors are most probable, as Box and Cox chose."""
    values, places, counts = np.unique(y, return_inverse=True, return_counts=True)
    shares = np.bincount(places, weights) / weights.sum()
    is_pile = (shares > PILE_SHARE) & (counts > 2)
    low, is_above = values[0], y > values[0]
    size = weighted_quantiles(y[is_above], 0.5, weights[is_above]) - low if is_above.any() else 1.0
    # Rounded, since a value that stands in only one row may be private.
    starts, ends = np.array([size, low - size / 20]), np.array([1.1 * size, low])
    size, origin = np.fmax(round_between(starts, ends), starts)
    is_free = weights * ~is_pile[places]

    def cost(warp: Warp) -> float:
        errors = warp(y) - warp(predictions)
        spread = _mean_size(errors - np.median(errors), is_free)
        return np.log(spread) + np.average(np.log(np.hypot(y - origin, warp.knee)), 0, is_free)

    warps = [Warp(float(origin), float(size * knee), *np.empty((2, 0))) for knee in _KNEES]
    warp = min(warps, key=cost) if is_free.any() else warps[0]
    widths = _PILE_WIDTH * shares[is_pile] * _mean_size(warp(y) - warp(predictions), weights)
    return Warp(warp.origin, warp.knee, values[is_pile], widths)


def _fit_effects(
    design: Design,
    knots: Array,
    predictions: Array,
    weights: Array,
    folds: list[Array],
    derivatives: Derivatives,
    y: Array,
    has_noise: bool,
) -> tuple[Array, Array, Array]:
    """A linear model on the columns, and on a broken line in the prediction.

    It gives its out-of-fold outputs, the line's heights at the knots, and the columns' weights.
    """
    width = design.matrix.shape[1]
    # With a ramp between each two knots, the penalty keeps the line smooth.
    heights = np.tril(np.ones((len(knots), len(knots))), -1)
    ramps = np.transpose([np.interp(predictions, knots, ramp) for ramp in heights.T])
    both = Design(
        np.c_[design.matrix, ramps],
        np.r_[design.sets, [len(design.kinds)] * len(knots)],
        np.r_[design.kinds, design.kinds.max(initial=-1) + 1],
    )
    fits = fit_ridge(both, derivatives, y, weights, 0.0, folds, has_noise)
    outputs = cross_fit(
        lambda n, rows: outputs_of(fits[n, :, None], both.matrix[rows]), folds, len(y)
    )
    fit = fits.mean(axis=0)
    middle = design.matrix.mean(axis=0) @ fit[:width]
    return outputs[:, 0], outputs_of(fit[width:], heights) + middle, np.r_[fit[:width], -middle]


def _exponential(outputs: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The sizes of errors are about exponential, around a mean of exp(output)."""
    ratios = sizes * np.exp(-outputs.clip(-20, 20))
    return outputs + ratios, 1 - ratios, np.ones(len(sizes))


def _table(scores: Array, weights: Array) -> Sequence[Array]:
    """Levels and their scores. Of n rows, the k-th has the level k / (n + 1), as is unbiased."""
    if weights.sum() < _SYMMETRIC_ROWS:
        scores, weights = np.r_[scores, -scores], np.r_[weights, weights]
    order = scores.argsort()
    shares = weights[order] / weights.sum()
    one = 1 / weights.sum()
    levels = (shares.cumsum() - shares / 2 + one / 2) / (1 + one)
    # The tails keep the most rows.
    places = (1 - np.cos(np.linspace(0, np.pi, _MOST_LEVELS))) / 2 * (len(scores) - 1)
    kept = np.unique(places.round().astype(int))
    return levels[kept].astype(np.float32), scores[order][kept].astype(np.float32)
