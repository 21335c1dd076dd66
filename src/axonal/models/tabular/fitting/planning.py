"""From rows to the members that are to be trained on them. It runs wherever the rows are."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.utils import check_random_state

from axonal.data.columns.encoding import Encoding
from axonal.data.levels import listed
from axonal.data.options import ReadOptions
from axonal.data.rows import Rows
from axonal.data.schema.field import Field
from axonal.data.schema.inference import TalliedColumn
from axonal.data.schema.reading import Word, read
from axonal.data.schema.schema import FileHints, infer_fields
from axonal.data.schema.tally import Tally
from axonal.data.splitting.folds import FEWEST_HELD_OUT, LARGEST_SHARE, held_out_rows
from axonal.data.table import as_numbers, missing_cells
from axonal.engine.buffers import Array
from axonal.models.base.cross_fitting import cross_fit
from axonal.models.base.parameters import Seed
from axonal.models.base.row_values import check_some_weight, group_numbers
from axonal.models.tabular.features.learning import FeatureSettings, learn_inputs, learn_streamed
from axonal.models.tabular.fitting.overview import Overview
from axonal.models.tabular.fitting.scoring import Scoring
from axonal.models.tabular.networks.linear_path import LinearPath, Ranges, fit_linear_path
from axonal.models.tabular.networks.monotone import Monotone, monotone_layer, named_signs
from axonal.models.tabular.networks.recipe import Recipe, Stage
from axonal.models.tabular.targets import Target, Task
from axonal.models.tabular.targets.classes import ClassTarget
from axonal.models.tabular.targets.summary import Summary
from axonal.models.tabular.targets.survival import Baseline
from axonal.nn.objective import OffsetObjective
from axonal.training.ensemble.member import Ensemble, Member
from axonal.training.rows import Examples, finite_feed
from axonal.training.threads import one_blas_thread

# Of a streamed table, the rows on which the linear path is fitted and new networks are scaled.
_SAMPLE_ROWS = 30_000
# The rows of a group count as one, but those of a large group, such as a site, differ among them.
_LARGEST_GROUP = 10


class Settings(NamedTuple):
    """All of an estimator's that the plans depend on."""

    task: Task
    stages: list[Stage]
    device: str
    seed: Seed
    options: ReadOptions
    features: FeatureSettings
    validation: Rows | None = None
    """From `X_val` and `y_val`, as they were given."""
    monotone: Any = None
    """The estimator's `monotonic_cst`."""
    positive: object = None
    """Of two classes, the one whose probability that is about, if not the last."""
    time: str | None = None
    """The column that `fit` was told holds each row's time."""
    scoring: Scoring | None = None
    baseline: Baseline | None = None
    """If the targets were censored times, the hazard by which they have become rates."""


class Sample(NamedTuple):
    """Encoded rows, with the targets of one ensemble as they were given."""

    inputs: Array
    y: Array
    metadata: Mapping[str, Array]
    """As in `Rows`."""

    @staticmethod
    def of(inputs: Array, y: Array, rows: Rows) -> "Sample":
        """Without the rows in which this ensemble's one target is missing."""
        sample = Sample(inputs, y, rows.metadata)
        if y.ndim > 1 or not (is_gap := missing_cells(y)).any():
            return sample
        return sample.take(np.flatnonzero(~is_gap))

    def examples(self, target: Target, mean_weight: float) -> Examples:
        """As a network trains on them."""
        targets, weights = target.encode(self.y, self.metadata.get("weights"))
        if target.is_class and "offset" in self.metadata:
            targets = np.c_[targets, self.metadata["offset"]]
        if weights is not None:
            weights = finite_feed(weights[:, None] / mean_weight, np.float32, "sample_weight")
        return Examples(self.inputs, finite_feed(targets, np.float32, "y"), weights)

    def take(self, rows: Array) -> "Sample":
        """Those rows."""
        metadata = {role: values[rows] for role, values in self.metadata.items()}
        return Sample(self.inputs[rows], self.y[rows], metadata)


class Problem(NamedTuple):
    """What one ensemble is to learn."""

    encoding: Encoding
    ranges: Ranges
    target: Target
    monotone: Monotone | None
    rows: int
    mean_weight: float
    group_size: float
    """The mean number of rows that are held out together."""
    training: Sample
    """All rows, or some of a streamed table."""
    validation: Sample | None
    """If given, all members are checked on these rows, and hold out none."""
    bound: float | None
    """If the table is streamed, the highest key that is held out."""
    scoring: Scoring | None
    baseline: Baseline | None

    def examples(self, sample: Sample) -> Examples:
        """The weights of all rows get a mean of 1."""
        return sample.examples(self.target, self.mean_weight)


class Plan(NamedTuple):
    """One ensemble to train."""

    problem: Problem
    path: LinearPath | None
    ensemble: Ensemble
    """With the members of all stages, in turn."""
    held_out: Sample
    """The rows on which the stages are compared."""
    folds: list[Array]
    """For the first members of each stage, the places of their own among those rows."""
    base_outputs: Array
    """For those rows, from the linear path without their fold, or else the best constant."""

    @property
    def base(self) -> LinearPath | None:
        """The linear path, if the members learn what it leaves."""
        return self.path if self.path and self.path.is_base else None

    def examples(self, sample: Sample) -> Examples:
        """Further rows of a streamed table, as the members train on them."""
        return _with_offsets(self.problem.examples(sample), self.base)[0]


def make_plans(settings: Settings, content: Rows | Overview | None) -> list[Plan]:
    """One for each ensemble, from all rows or from the overview of a streamed table."""
    if content is None:
        raise ValueError(
            "Every row has weight zero or no target, so there is nothing to learn from."
        )
    with one_blas_thread():
        return [make_plan(settings, problem) for problem in _problems(settings, content)]


def _problems(settings: Settings, content: Rows | Overview) -> list[Problem]:
    task, bound, held_out = settings.task, None, None
    rows = content if isinstance(content, Rows) else content.survey.sample
    if "time" in rows.metadata:
        rows = rows.with_metadata({"time": _moments(rows.metadata["time"], settings)})
    signs = named_signs(settings.monotone, list(rows.table.columns))
    features = settings.features._replace(monotone=list(signs))
    if isinstance(content, Rows):
        encoding, inputs = learn_inputs(features, rows)
        summaries = [Summary(y, rows.weights) for y in task.split(rows)]
        # Only the mean size of a group is wanted, and with no groups one key gives that.
        keys = np.arange(1) if rows.groups is None else group_numbers(rows.groups)
    else:
        lowest, summaries = content.held_out.trimmed(), content.summaries
        keys, bound, is_left = lowest.keys, -math.inf, content.keys > lowest.bound
        counts = lowest.rows.weights is None or lowest.rows.weights.any()
        is_enough = len(keys) >= FEWEST_HELD_OUT and is_left.mean() >= 1 - LARGEST_SHARE
        if is_enough and counts and not settings.validation:
            # The features and the linear path may no more learn from those rows than the members.
            held_out, bound, rows = lowest.rows, lowest.bound, rows.take(is_left)
        encoding = learn_streamed(features, content.survey._replace(sample=rows))
        rows = rows.take(np.random.default_rng(0).permutation(rows.table.rows) < _SAMPLE_ROWS)
        inputs = encoding.encode(rows.table, np.float32)
    if (given := settings.validation) is not None:
        held_out = given._replace(table=encoding.read(given.table, settings.options))
    validations: list[Sample | None] = [None] * len(summaries)
    if held_out is not None:
        encoded = encoding.encode(held_out.table, np.float32)
        validations = [Sample.of(encoded, y, held_out) for y in task.split(held_out)]
    group_size = min(max(1, len(keys)) / max(1, len(np.unique(keys))), _LARGEST_GROUP)
    ranges, problems = Ranges.of(encoding), []
    for summary, y, validation in zip(summaries, task.split(rows), validations, strict=True):
        summary = task.summarized(summary, None)
        target = task.learn(summary, max(1, ranges.reaches.max()))
        weights = target.encode(summary.values, summary.weights)[1]
        if weights is not None:
            check_some_weight(weights)
        mean_weight = 1.0 if weights is None else weights.sum() / summary.rows
        monotone = _monotone(settings, encoding, target, signs)
        sizes, training = (summary.rows, mean_weight, group_size), Sample.of(inputs, y, rows)
        if isinstance(target, ClassTarget) and "offset" in training.metadata:
            target = _with_intercept(target, training)
        parts = encoding, ranges, target, monotone, *sizes, training, validation, bound
        problems.append(Problem(*parts, settings.scoring, settings.baseline))
    return problems


def _moments(cells: Array, settings: Settings) -> Array:
    """Times as numbers. Text is read as a column's is, since it would not sort by time."""
    if cells.dtype.kind in "OU" and not any(type(cell) is Word for cell in cells.tolist()):
        cells = cells.astype(object)
        column = TalliedColumn("time", Tally.of(cells), Field())
        (field,) = infer_fields([column], settings.options, FileHints())
        if not field.is_quantity:
            raise ValueError(f"time needs dates or numbers, and has {listed(cells[:3])}.")
        cells = read("time", field, cells)
    return as_numbers(cells)


def _with_intercept(target: ClassTarget, training: Sample) -> ClassTarget:
    if len(target.classes) != 2:
        raise ValueError(f"An offset is for two classes, and y has {len(target.classes)}.")
    target, examples = replace(target, intercept=0.0), training.examples(target, 1.0)
    reach = np.abs(training.metadata["offset"]).max() + 20
    best = minimize_scalar(lambda z: target.mean_loss(z, examples), bounds=(-reach, reach))
    return replace(target, intercept=float(best.x))


def _monotone(
    settings: Settings, encoding: Encoding, target: Target, signs: dict[str, int]
) -> Monotone | None:
    if signs and target.outputs > 1:
        raise ValueError("monotonic_cst is for one quantity, or for two classes.")
    is_first = isinstance(target, ClassTarget) and settings.positive == target.classes.tolist()[0]
    if is_first or settings.baseline:  # A longer time is a lower risk.
        signs = {name: -sign for name, sign in signs.items()}
    return monotone_layer(encoding, signs)


def make_plan(settings: Settings, problem: Problem) -> Plan:
    """The n-th member of each stage holds out the n-th fold, so that stages can be compared."""
    encoding, target, monotone = problem.encoding, problem.target, problem.monotone
    random, examples = check_random_state(settings.seed), problem.examples(problem.training)
    sizes = [len(stage.styles) for stage in settings.stages]
    folds = _folds(problem, examples, max(sizes), random)
    # The path must not follow a constrained column, since the members could not undo that.
    hiding = monotone.trunk if monotone else ()
    path = fit_linear_path(encoding, target, examples, folds, problem.group_size, hiding)
    ensemble = _ensemble(settings, problem, examples, folds, path, random)
    held_out, places = _compared_rows(problem, folds[: min(sizes)])
    if path is None:
        base_outputs = np.tile(target.constant(), (len(held_out.y), 1))
    else:
        each = path.outputs(held_out.inputs)
        base_outputs = cross_fit(lambda n, rows: each[n % len(each)][rows], places, len(held_out.y))
    return Plan(problem, path, ensemble, held_out, places, base_outputs)


def _ensemble(
    settings: Settings,
    problem: Problem,
    examples: Examples,
    folds: list[Array],
    path: LinearPath | None,
    random: np.random.RandomState,
) -> Ensemble:
    target, base = problem.target, path if path and path.is_base else None
    each, objective = _with_offsets(examples, base), target.objective(problem.rows)
    if base:
        objective = OffsetObjective(objective.loss, scales=base.residuals.tolist())
    members, score, validation = [], None, None
    if problem.scoring:
        score = partial(problem.scoring.score, target, base.residuals if base else 1.0)
    for stage in settings.stages:
        for number, style in enumerate(stage.styles):
            recipe = Recipe(style, problem.encoding, target, problem.monotone, base is not None)
            hyperparameters = recipe.hyperparameters(
                problem.rows, settings.device, problem.bound is not None
            )
            own = each[number].targets if 0 < number < len(each) else None
            start, seed = recipe.start_network, random.randint(1 << 31)
            members.append(Member(start, hyperparameters, seed, folds[number], own, score))
    if problem.validation:
        validation = _with_offsets(problem.examples(problem.validation), base)[0]
    return Ensemble(members, each[0], validation, objective)


def _compared_rows(problem: Problem, folds: list[Array]) -> tuple[Sample, list[Array]]:
    """The rows on which the stages are compared, and each fold's places among them."""
    if problem.validation:
        return problem.validation, [np.arange(len(problem.validation.y))] * len(folds)
    rows = np.unique(np.concatenate(folds))
    return problem.training.take(rows), [np.searchsorted(rows, fold) for fold in folds]


def _folds(
    problem: Problem, examples: Examples, count: int, random: np.random.RandomState
) -> list[Array]:
    rows, weights = len(examples.targets), examples.weights_or_ones
    if problem.validation is not None or problem.bound is not None:
        return [np.arange(0)] * count
    groups = problem.training.metadata.get("groups")
    groups = None if groups is None else group_numbers(groups)
    folds = held_out_rows(count, rows, random, problem.target.strata(examples.targets), groups)
    counted = np.count_nonzero(weights)
    return [fold if 0 < np.count_nonzero(weights[fold]) < counted else fold[:0] for fold in folds]


def _with_offsets(examples: Examples, path: LinearPath | None) -> list[Examples]:
    """For each fit of the linear path, with its outputs after the targets."""
    if path is None:
        return [examples]
    return [
        examples._replace(targets=np.hstack([examples.targets, outputs], dtype=np.float32))
        for outputs in path.outputs(examples.inputs)
    ]
