"""A small model of the earlier rows shows whether a trend goes on, and how errors grow."""

from dataclasses import replace

import numpy as np

from axonal.engine.buffers import Array
from axonal.models.tabular.fitting.assembling import Averaged, assemble, averaged, totals
from axonal.models.tabular.fitting.planning import Plan, Problem, Sample, Settings, make_plan
from axonal.models.tabular.networks.linear_path import EDGES, raw_outputs
from axonal.models.tabular.networks.recipe import BACKTEST
from axonal.models.tabular.prediction.distribution import (
    ENDS,
    Distribution,
    LaterErrors,
    last_time,
    weighted_quantiles,
)
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.targets import Target
from axonal.models.tabular.targets.quantities import GAP, QuantityTarget
from axonal.training.ensemble.member import LocalRun, Trained
from axonal.training.threads import one_blas_thread

_LATER_SHARE = 0.25
_MOST_ROWS, _FEWEST_ROWS, _SWING_ROWS = 8000, 10, 1000


def assemble_over_time(settings: Settings, stages: list[Averaged], plan: Plan) -> FittedEnsemble:
    """As `assemble`, with a backtest if the table has a time."""
    problem, sample = plan.problem, plan.problem.training
    column = _time_column(settings, problem)
    if problem.target.is_class:
        # Log odds that go on in other columns are too sure more often than they are right.
        is_time = np.arange(problem.encoding.width) == column
        ranges = problem.ranges._replace(reaches=problem.ranges.reaches * is_time)
        problem = problem._replace(ranges=ranges)
        plan = plan._replace(problem=problem)
    if column is None and (problem.target.is_class or "time" not in sample.metadata):
        return assemble(stages, plan)
    time = sample.metadata["time"] if column is None else sample.inputs[:, column]
    known = time[~np.isnan(time)]
    cut = np.quantile(known, 1 - _LATER_SHARE, method="lower") if len(known) else np.nan
    rows = np.random.default_rng(0).permutation(len(time))[:_MOST_ROWS]
    earlier, later = sample.take(rows[time[rows] <= cut]), sample.take(rows[time[rows] > cut])
    if min(len(earlier.y), len(later.y)) < _FEWEST_ROWS:
        return assemble(stages, plan)
    with one_blas_thread():
        small = _small_model(settings, problem, earlier)
    if column is not None:
        held_still = later._replace(inputs=later.inputs.copy())
        held_still.inputs[:, column] = cut
        if _loss(small, problem, held_still) < _loss(small, problem, later):
            later, reaches = held_still, problem.ranges.reaches.copy()
            reaches[column] = 0
            problem = problem._replace(ranges=problem.ranges._replace(reaches=reaches))
    fitted = assemble(stages, plan._replace(problem=problem))
    if not (isinstance(full := fitted.distribution, Distribution) and full.count):
        return fitted
    last = last_time(known)
    sizes = _shortfalls(small, later, full)
    if column is not None:
        sizes = np.maximum(sizes, _swings(fitted, problem, sample.inputs[rows], column))
    errors = LaterErrors(column, last, last - float(cut), sizes)
    return replace(fitted, distribution=replace(full, later=errors))


def _swings(fitted: FittedEnsemble, problem: Problem, inputs: Array, column: int) -> Array:
    """For each target, how far the time has moved the predictions in periods like the latest.

    The latest may have been a calm one. A trend that goes on does not count.
    """
    target, distribution, encoding = fitted.target, fitted.distribution, problem.encoding
    assert isinstance(target, QuantityTarget) and isinstance(distribution, Distribution)
    ranks = [
        n for n, index in enumerate(encoding.ranked, len(encoding.features)) if index == column
    ]
    inputs = inputs[:_SWING_ROWS][inputs[:_SWING_ROWS, column].argsort()]
    lag = int(_LATER_SHARE * len(inputs))
    moved = inputs[lag:].copy()
    moved[:, [column, *ranks]] = inputs[:-lag, [column, *ranks]]
    outputs = raw_outputs(fitted.network, np.r_[inputs[lag:], moved])
    each = zip(distribution.errors, target.from_raw(outputs).T, strict=True)
    now, before = np.split(np.transpose([errors.warp(found) for errors, found in each]), 2)
    steps = now - before
    if problem.ranges.reaches[column]:
        steps -= steps.mean(axis=0)
    return np.quantile(np.abs(steps), ENDS[1] - ENDS[0], axis=0)


def _loss(model: FittedEnsemble, problem: Problem, sample: Sample) -> float:
    outputs = raw_outputs(model.network, sample.inputs)
    return model.target.mean_loss(outputs, sample.examples(model.target, problem.mean_weight))


def _time_column(settings: Settings, problem: Problem) -> int | None:
    """The score of the column that was named, or else of the date with the most values."""
    encoding, found = problem.encoding, []
    for index, feature in enumerate(encoding.features):
        if feature.part == "value":
            column = encoding.quantities[feature.column]
            is_default = column.is_time and "time" not in problem.training.metadata
            if is_default or column.name == settings.time:
                found.append((len(feature.scale.knots), -index))
    return -max(found)[1] if found else None


def _small_model(settings: Settings, problem: Problem, sample: Sample) -> FittedEnsemble:
    has_range = problem.ranges.edges[0] < problem.ranges.edges[-1]
    ranges = problem.ranges._replace(edges=np.quantile(sample.inputs, EDGES, axis=0) * has_range)
    own = problem._replace(
        target=_target_of(problem, sample),
        ranges=ranges,
        rows=len(sample.y),
        training=sample,
        validation=None,
        bound=None,
        baseline=None,
    )
    plan = make_plan(settings._replace(stages=[BACKTEST], device="cpu"), own)
    trained: list[Trained] = []
    for number in range(len(BACKTEST.styles)):
        run = LocalRun(plan.ensemble, number)
        run.run()
        trained.append(run.result())
    return assemble([averaged(trained, plan)], plan)


def _target_of(problem: Problem, sample: Sample) -> Target:
    """Counts and costs are held to their mean, which must be that of these rows."""
    target, examples = problem.target, problem.examples(sample)
    if not (isinstance(target, QuantityTarget) and target.needs_balance):
        return target
    known = np.where(examples.targets < GAP, examples.targets, 0)
    means = np.average(known, axis=0, weights=target.known_weights(examples))
    return replace(target, spreads=target.spreads * np.where(means > 0, means, 1))


def _shortfalls(model: FittedEnsemble, later: Sample, full: Distribution) -> Array:
    """For each target, the further error with which the model's intervals would have held.

    It is on the warped scale of the full model.
    """
    target, distribution = model.target, model.distribution
    assert isinstance(target, QuantityTarget) and distribution is not None
    rates = target.from_raw(raw_outputs(model.network, later.inputs))
    inputs, predictions, y, weights, _ = totals(later, rates)
    bounds = np.stack([predictions, predictions], axis=-1)
    if distribution.count:
        bounds = distribution.quantiles(inputs, predictions, ENDS)
    found = []
    for number, errors in enumerate(full.errors):
        low, high = errors.warp(bounds[:, number]).T
        squares = (errors.warp(y[:, number]) - (low + high) / 2) ** 2 - ((high - low) / 2) ** 2
        known = np.where(np.isnan(squares), 1e-30, weights)  # A target may be missing.
        found.append(weighted_quantiles(np.sqrt(np.fmax(squares, 0)), ENDS[1] - ENDS[0], known))
    return np.array(found)
