"""Distillation: one small network is fitted, as a regressor, to an ensemble's raw outputs."""

import math
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.utils import check_random_state

from axonal.data.columns.encoding import Encoding
from axonal.data.table import Table, sample_of
from axonal.engine.buffers import Array
from axonal.models.base.families import Family
from axonal.models.tabular.features.learning import FeatureSettings
from axonal.models.tabular.fitting.assembling import assemble, averaged
from axonal.models.tabular.fitting.planning import Plan, Problem, Sample, Settings, make_plan
from axonal.models.tabular.inputs import TableLike
from axonal.models.tabular.networks.layers import WeightedSum
from axonal.models.tabular.networks.linear_path import Ranges, raw_outputs
from axonal.models.tabular.networks.monotone import Monotone, monotone_layer, named_signs
from axonal.models.tabular.networks.recipe import Stage, Style
from axonal.models.tabular.prediction.distribution import ENDS, Distribution
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.reasons.explaining import read_rows
from axonal.models.tabular.targets.quantities import QuantityTarget, Regression
from axonal.models.tabular.targets.summary import Summary
from axonal.training.backend import thread_count
from axonal.training.distributed.workers import LocalWorkers
from axonal.training.ensemble.members import FitOptions
from axonal.training.threads import one_blas_thread

FEWEST_ROWS, MOST_ROWS = 20, 200_000
# The rows and their mixtures together are this many times the rows, within these bounds.
_COPIES, _FEWEST_EXAMPLES, _MOST_VALUES = 4, 40_000, 50_000_000
_SWAPPED = 0.15
# The teacher's outputs have no noise, so the student needs little regularisation.
_SMALL = Style((32, 32), 25, dropout=0.0, batch=128, pace=0.5, decay=0.25)
_LARGER = [_SMALL._replace(widths=w, epochs=50, sharp=True) for w in ((96, 96, 96), (64, 64))]
_LEAST_SHRINKING = 6
_LEAST_WEIGHT = 0.02
_LARGEST_HALF = np.finfo(np.float16).max
_CHECKED_ROWS = 2000


class _Mixtures(NamedTuple):
    inputs: Array
    """The encoded rows, and then copies of them in which some cells come from other rows."""
    origins: Array
    """The row behind each."""


def distill(model: Any, X: TableLike) -> Any:
    """A copy of a fitted tabular model, with a student in place of each ensemble."""
    table = sample_of([read_rows(model, X, warns=False)], MOST_ROWS)
    random = check_random_state(model.random_state)
    if table.rows < FEWEST_ROWS:
        raise ValueError(f"Distilling needs {FEWEST_ROWS} rows or more, and got {table.rows}.")
    mixtures = _mixtures(model.encoding_, table, random)
    students = [_student(model, teacher, mixtures, random) for teacher in model.ensembles_]
    small = copy(model).adopt(model.encoding_, students)
    small.origin_ = model.origin_
    return small


def _mixtures(encoding: Encoding, table: Table, random: np.random.RandomState) -> _Mixtures:
    count = min(max(_FEWEST_EXAMPLES, _COPIES * table.rows), _MOST_VALUES // encoding.width)
    table = table.take(random.permutation(table.rows) < count)
    sources, origins = encoding.sources(table, slice(0, table.rows)), np.arange(count) % table.rows
    # A column's number, code and scores move together.
    names, owners = np.unique(encoding.source_names, return_inverse=True)
    inputs = np.empty((count, encoding.width), np.float32)
    for block in encoding.blocks(Table({}, count)):
        shape, is_copy = (len(origins[block]), len(names)), np.r_[block] >= table.rows
        is_swapped = (random.random(shape) < _SWAPPED) & is_copy[:, None]
        donors = np.where(is_swapped, random.randint(table.rows, size=shape), origins[block, None])
        mixed = np.take_along_axis(sources, donors[:, owners], 0)
        inputs[block] = encoding.encoder(np.ascontiguousarray(mixed))
    return _Mixtures(inputs, origins)


def _student(
    model: Any, teacher: FittedEnsemble, mixtures: _Mixtures, random: np.random.RandomState
) -> FittedEnsemble:
    plan = _plan(model, teacher, mixtures, random)
    options = FitOptions(range(1), math.inf, model.progress, None)
    trained = LocalWorkers(thread_count(model.n_jobs)).train(plan.ensemble, None, options)
    for weights in trained[0].network.weights:  # A file then holds each in two bytes.
        fits = np.abs(weights) < _LARGEST_HALF
        weights[fits] = weights[fits].astype(np.float16)
    fitted = assemble([averaged(trained, plan)], plan)
    scale = cast(QuantityTarget, fitted.target)
    in_units = WeightedSum(
        [fitted.network.layers], [scale.spreads.tolist()], scale.centers.tolist()
    )
    student = replace(teacher, network=fitted.network.rearranged([in_units]), curves=fitted.curves)
    held_out = plan.ensemble.members[0].held_out
    real = random.permutation(held_out[held_out == mixtures.origins[held_out]])
    return _widened(student, teacher, mixtures.inputs[real[:_CHECKED_ROWS]])


def _followed(ranges: Ranges, teacher: FittedEnsemble) -> Ranges:
    """The student goes on past the range only in the columns in which the teacher does."""
    columns, span = ranges.sloped, ranges.edges[-1] - ranges.edges[0]
    rows = np.tile(ranges.edges[-1] + span / 4, (len(columns) + 1, 1))
    rows[np.arange(len(columns)), columns] += span[columns] / 4
    outputs, reaches = raw_outputs(teacher.network, rows), ranges.reaches.copy()
    reaches[columns] *= (outputs[:-1] != outputs[-1]).any(axis=1)
    return ranges._replace(reaches=reaches)


def _plan(
    model: Any, teacher: FittedEnsemble, mixtures: _Mixtures, random: np.random.RandomState
) -> Plan:
    """A row is held out together with its mixtures."""
    encoding, task = model.encoding_, Regression(Family("squared"))
    ranges = _followed(Ranges.of(encoding), teacher)
    signs = named_signs(model.monotonic_cst, list(model.columns_))
    monotone = monotone_layer(encoding, signs)
    y, weights = _targets(teacher, raw_outputs(teacher.network, mixtures.inputs))
    problem = Problem(
        encoding,
        ranges,
        task.learn(Summary(y, weights), reach=1),
        monotone and _directed(monotone, teacher, mixtures.inputs[:_CHECKED_ROWS]),
        rows=len(y),
        mean_weight=weights.mean(),
        group_size=1,
        training=Sample(mixtures.inputs, y, {"weights": weights, "groups": mixtures.origins}),
        validation=None,
        bound=None,
        scoring=None,
        baseline=None,
    )
    stages, features = [Stage([_style(teacher)])], FeatureSettings(is_class=False, seed=0)
    with one_blas_thread():
        return make_plan(
            Settings(task, stages, "cpu", random, model.read_options(), features), problem
        )


def _directed(monotone: Monotone, teacher: FittedEnsemble, inputs: Array) -> Monotone:
    """With the signs that the raw outputs have. Those of the parameter may be for another class."""
    signs, middle = [], raw_outputs(teacher.network, inputs)
    for column, knots in zip(monotone.columns, monotone.knots, strict=True):
        highest = np.where(np.arange(inputs.shape[1]) == column, knots[-1], inputs)
        signs.append(1 if (raw_outputs(teacher.network, highest) - middle).sum() >= 0 else -1)
    return replace(monotone, signs=signs)


def _style(teacher: FittedEnsemble) -> Style:
    """The largest that has a small share of the teacher's weights."""
    features = 4 * teacher.network.inputs
    for style in _LARGER:
        weights = np.dot([features, *style.widths[:-1]], style.widths)
        if weights * _LEAST_SHRINKING <= teacher.network.size:
            return style
    return _SMALL


def _targets(teacher: FittedEnsemble, outputs: Array) -> tuple[Array, Array]:
    """And their weights: an error in log odds matters most where the class is in doubt."""
    if isinstance(teacher.target, QuantityTarget):
        return outputs.clip(*teacher.target.raw_bounds()), np.ones(len(outputs))
    shares = teacher.target.probabilities(outputs)
    if outputs.shape[1] > 1:
        outputs = outputs - outputs.mean(axis=1, keepdims=True)
    return outputs, 1 - (shares**2).sum(axis=1) + _LEAST_WEIGHT


def _widened(student: FittedEnsemble, teacher: FittedEnsemble, inputs: Array) -> FittedEnsemble:
    """The student errs as its teacher does, and also by its distance from it on these rows."""
    distribution, target = teacher.distribution, teacher.target
    if not (isinstance(distribution, Distribution) and distribution.count):
        return student
    assert isinstance(target, QuantityTarget)
    own, taught = (target.from_raw(raw_outputs(e.network, inputs)) for e in (student, teacher))
    half_widths = np.diff(distribution.quantiles(inputs, taught, ENDS))[..., 0] / 2
    distances = np.abs(own - taught) / np.where(half_widths > 0, half_widths, np.inf)
    growths = np.log(np.hypot(1, np.quantile(distances, np.ptp(ENDS), axis=0)))
    widened = [
        replace(errors, log_spreads=errors.log_spreads + growth)
        for errors, growth in zip(distribution.errors, growths, strict=True)
    ]
    return replace(student, distribution=replace(distribution, errors=widened))
