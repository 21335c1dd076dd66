"""From rows to the members that are to be trained on them. It runs wherever the rows are."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from axonal.data.columns.encoding import Encoding
from axonal.data.options import ReadOptions
from axonal.data.rows import Rows
from axonal.data.splitting.folds import FEWEST_HELD_OUT, held_out_rows
from axonal.engine.buffers import Array
from axonal.models.base.parameters import Seed
from axonal.models.base.row_values import check_some_weight, group_numbers
from axonal.models.tabular.features import FeatureSettings, learn_inputs, learn_streamed
from axonal.models.tabular.overview import Overview
from axonal.models.tabular.recipe import Recipe, Style
from axonal.models.tabular.targets import Classification, Summary, Target, Task
from axonal.training.ensemble.member import Ensemble, Member
from axonal.training.rows import Examples, finite_feed

# Of a streamed table, the rows on which new networks are scaled.
_START_ROWS = 2000


class Settings(NamedTuple):
    """All of an estimator's that the plans depend on."""

    task: Task
    styles: list[Style]
    device: str
    seed: Seed
    options: ReadOptions
    features: FeatureSettings
    validation: Rows | None = None
    """From `X_val` and `y_val`, as they were given."""


class Plan(NamedTuple):
    """One ensemble to train. The last three fields are for a streamed table."""

    encoding: Encoding
    target: Target
    ensemble: Ensemble
    rows: int = 0
    bound: float = -math.inf
    """The highest key that is held out."""
    mean_weight: float = 1.0

    @property
    def shape(self) -> tuple[int, int]:
        """The streamed rows, and the values in each."""
        return self.rows, sum(feed.shape[1] for feed in self.ensemble.examples.feeds)


def plan_whole(settings: Settings, rows: Rows | None) -> list[Plan]:
    """Each member holds out another fold. All ensembles share one encoded matrix."""
    check_some_weight(np.array(rows is not None))
    assert rows is not None
    (encoding, inputs), count = learn_inputs(settings.features, rows), rows.table.rows
    groups = None if rows.groups is None else group_numbers(rows.groups)
    plans, given = [], _given(settings, encoding)
    for index, y in enumerate(settings.task.split(rows)):
        target = settings.task.learn(Summary(y, rows.weights))
        examples, random = (
            examples_of(target, inputs, y, rows.weights),
            check_random_state(settings.seed),
        )
        strata = target.strata(examples.targets)
        held_out = held_out_rows(len(settings.styles), count, random, strata, groups)
        for member, out in enumerate(held_out):
            if given or (examples.weights is not None and not examples.weights[out].any()):
                held_out[member] = out[:0]
        members = _members(settings, encoding, target, count, held_out, random)
        validation = examples_of(target, given[0], given[1][index], None) if given else None
        ensemble = Ensemble(members, examples, validation, target.objective(count))
        plans.append(Plan(encoding, target, ensemble))
    return plans


def plan_streamed(settings: Settings, overview: Overview | None) -> list[Plan]:
    """All members hold out the same rows, which stay in memory."""
    check_some_weight(np.array(overview is not None))
    assert overview is not None
    (survey, summaries, lowest), task = overview, settings.task
    encoding, lowest = (
        learn_streamed(settings.features, survey),
        lowest.trimmed(),
    )
    plans, given = [], _given(settings, encoding)
    for index, summary in enumerate(summaries):
        target, random = task.learn(summary), check_random_state(settings.seed)
        weights = target.encode(summary.values, summary.weights)[1]
        assert weights is not None
        check_some_weight(weights)
        mean_weight, bound = weights.sum() / survey.rows, -math.inf
        sample = survey.sample.take(random.permutation(survey.sample.table.rows) < _START_ROWS)
        validation = examples_of(target, given[0], given[1][index], None) if given else None
        if not given and FEWEST_HELD_OUT <= len(lowest.keys) < survey.rows:
            held = encoded(encoding, target, task, index, lowest.rows, mean_weight)
            if held.weights is None or held.weights.any():
                validation, bound = held, lowest.bound
        none = [np.arange(0)] * len(settings.styles)
        members = _members(settings, encoding, target, survey.rows, none, random)
        examples = encoded(encoding, target, task, index, sample, mean_weight)
        ensemble = Ensemble(members, examples, validation, target.objective(summary.rows))
        plans.append(Plan(encoding, target, ensemble, survey.rows, bound, mean_weight))
    return plans


def _given(settings: Settings, encoding: Encoding) -> tuple[Array, list[Array]] | None:
    if (rows := settings.validation) is None:
        return None
    inputs = encoding.encode(encoding.read(rows.table, settings.options), np.float32)
    return inputs, settings.task.split(rows)


def encoded(
    encoding: Encoding, target: Target, task: Task, index: int, rows: Rows, mean_weight: float
) -> Examples:
    """Some of a streamed table's rows, for the ensemble with that number."""
    inputs = encoding.encode(rows.table, np.float32)
    return examples_of(target, inputs, task.split(rows)[index], rows.weights, mean_weight)


def examples_of(
    target: Target, inputs: Array, y: Array, weights: Array | None, mean_weight: float | None = None
) -> Examples:
    """The weights get a mean of 1."""
    targets, weights = target.encode(y, weights)
    if weights is not None:
        if mean_weight is None:
            check_some_weight(weights)
        scaled = weights[:, None] / (mean_weight or weights.mean())
        weights = finite_feed(scaled, np.float32, "sample_weight")
    return Examples(inputs, finite_feed(targets, np.float32, "y"), weights)


def _members(
    settings: Settings,
    encoding: Encoding,
    target: Target,
    rows: int,
    held_out: list[Array],
    random: np.random.RandomState,
) -> list[Member]:
    is_class, members = isinstance(settings.task, Classification), []
    for style, out in zip(settings.styles, held_out, strict=True):
        recipe = Recipe(style, encoding, target.outputs, is_class)
        hyperparameters = recipe.hyperparameters(rows, settings.device)
        members.append(Member(recipe.start_network, hyperparameters, random.randint(1 << 31), out))
    return members
