"""A small model, fitted to the earlier rows, shows how errors grow on the later ones."""

from dataclasses import replace

import numpy as np

from axonal.engine.buffers import Array
from axonal.models.tabular.distribution import Distribution, Drift, weighted_quantiles
from axonal.models.tabular.ensemble import FittedEnsemble
from axonal.models.tabular.fitting.assembling import assemble, averaged, totals
from axonal.models.tabular.fitting.planning import Plan, Problem, Sample, Settings, make_plan
from axonal.models.tabular.networks.linear_path import EDGES, raw_outputs
from axonal.models.tabular.networks.recipe import BACKTEST
from axonal.models.tabular.targets import QuantityTarget
from axonal.training.ensemble.member import LocalRun, Trained
from axonal.training.threads import one_blas_thread

_LATER_SHARE = 0.25
_MOST_ROWS, _FEWEST_ROWS = 8000, 10
_WIDTH_ROWS = 500
_COVERAGE, _ENDS = 0.9, (0.05, 0.95)


def with_drift(settings: Settings, fitted: FittedEnsemble, plan: Plan) -> FittedEnsemble:
    """Widens a quantity's distribution for later rows, if the table has a time."""
    problem, distribution = plan.problem, fitted.distribution
    column = _time_column(settings, problem)
    if not isinstance(distribution, Distribution):
        return fitted
    if column is not None:
        time = problem.training.inputs[:, column]
    elif "time" in problem.training.beside:
        time = np.unique(problem.training.beside["time"], return_inverse=True)[1]
    else:
        return fitted
    rows = np.random.default_rng(0).permutation(len(time))[:_MOST_ROWS]
    rows = rows[problem.examples(problem.training).weights_or_ones[rows] > 0]
    cut = np.quantile(time, 1 - _LATER_SHARE, method="lower")
    earlier, later = (
        problem.training.take(rows[side]) for side in (time[rows] <= cut, time[rows] > cut)
    )
    if min(len(earlier.y), len(later.y)) < _FEWEST_ROWS:
        return fitted
    with one_blas_thread():
        small = _small_model(settings, problem, earlier)
        # What time adds to the errors counts for more beside the narrower intervals of the full fit.
        scales = _widths(small, earlier) / _widths(fitted, earlier)
        factors = np.sqrt(1 + (_growth(small, later) ** 2 - 1) * scales**2)
    # Between the last two times, since the last may be a single row's.
    last = float(np.unique(time)[-2:].mean(dtype=float))
    drift = Drift(column, last, last - float(cut), factors)
    return replace(fitted, distribution=replace(distribution, drift=drift))


def _time_column(settings: Settings, problem: Problem) -> int | None:
    """The score of the column that was named, or else of the date with the most values."""
    encoding, found = problem.encoding, []
    for index, feature in enumerate(encoding.features):
        if feature.part == "value":
            column = encoding.quantities[feature.column]
            is_default = column.is_time and "time" not in problem.training.beside
            if is_default or column.name == settings.time:
                found.append((len(feature.scale.knots), -index))
    return -max(found)[1] if found else None


def _small_model(settings: Settings, problem: Problem, sample: Sample) -> FittedEnsemble:
    has_range = problem.ranges.edges[0] < problem.ranges.edges[-1]
    ranges = problem.ranges._replace(edges=np.quantile(sample.inputs, EDGES, axis=0) * has_range)
    own = problem._replace(
        ranges=ranges, rows=len(sample.y), training=sample, validation=None, bound=None
    )
    plan = make_plan(settings._replace(stages=[BACKTEST], device="cpu"), own)
    trained: list[Trained] = []
    for number in range(len(BACKTEST.styles)):
        run = LocalRun(plan.ensemble, number)
        run.run()
        trained.append(run.result())
    return assemble([averaged(trained, plan)], plan)


def _widths(model: FittedEnsemble, sample: Sample) -> Array:
    """For each target, the mean width of the model's intervals."""
    target, distribution, inputs = model.target, model.distribution, sample.inputs[:_WIDTH_ROWS]
    assert isinstance(target, QuantityTarget) and distribution is not None
    if not distribution.count:
        return target.spreads
    predictions = target.from_raw(raw_outputs(model.network, inputs))
    bounds = distribution.quantiles(inputs, predictions, _ENDS)
    return np.diff(bounds).mean(axis=(0, 2)) + 1e-6 * target.spreads


def _growth(model: FittedEnsemble, later: Sample) -> Array:
    """For each target, how many times wider the model's intervals must be to hold these rows."""
    target, distribution = model.target, model.distribution
    assert isinstance(target, QuantityTarget) and isinstance(distribution, Distribution)
    if not distribution.count:
        return np.ones(target.outputs)
    rates = target.from_raw(raw_outputs(model.network, later.inputs))
    inputs, predictions, y, weights, _ = totals(later, rates)
    factors = []
    for errors, values, (centres, spreads) in zip(
        distribution.errors, y.T, distribution.centres_and_spreads(inputs, predictions), strict=True
    ):
        scores = (errors.warp(values) - centres) / spreads
        ends = np.interp(_ENDS, errors.levels, errors.scores)
        distances = np.abs(scores - ends.mean()) / (np.ptp(ends) / 2 + 1e-9)
        factors.append(max(1.0, float(weighted_quantiles(distances, _COVERAGE, weights))))
    return np.array(factors)
