"""From rows to the members that are to be trained on them. It runs wherever the rows are."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from axonal.data.columns.encoding import Encoding
from axonal.data.options import ReadOptions
from axonal.data.rows import Rows
from axonal.data.splitting.folds import FEWEST_FOLDS, FEWEST_HELD_OUT, held_out_rows
from axonal.engine.buffers import Array
from axonal.models.base.parameters import Seed
from axonal.models.base.row_values import check_some_weight, group_numbers
from axonal.models.tabular.features import FeatureSettings, learn_inputs, learn_streamed
from axonal.models.tabular.monotone import monotone_layer, named_signs
from axonal.models.tabular.overview import Overview
from axonal.models.tabular.recipe import Recipe, Style
from axonal.models.tabular.targets import ClassTarget, QuantityTarget, Target, as_matrix
from axonal.models.tabular.tasks import Summary, Task
from axonal.models.tabular.trend import TimeEffect, find_time_effect
from axonal.training.ensemble.member import Ensemble, Member
from axonal.training.rows import Examples, finite_feed
from axonal.training.threads import one_blas_thread

# Of a streamed table, the rows on which new networks are scaled.
_START_ROWS = 2000
# The rows of a group count as one, but those of a large group, such as a site, differ among them.
_LARGEST_GROUP = 10
# A smaller table needs all the held-out rows that it can get.
_FEWEST_SHARED_ROWS = 6000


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
    monotone: Any = None
    """The estimator's `monotonic_cst`."""
    positive: object = None
    """Of two classes, the one whose probability that is about, if not the last."""


class Coder(NamedTuple):
    """Turns rows into what members train on."""

    encoding: Encoding
    target: Target
    time: TimeEffect | None
    """Its trend is taken out of the targets."""

    def examples(
        self, inputs: Array, y: Array, weights: Array | None, mean_weight: float | None = None
    ) -> Examples:
        """The weights get a mean of 1."""
        if self.time is not None and self.time.slopes.any():
            y = self.time.detrended(inputs, as_matrix(y))
        targets, weights = self.target.encode(y, weights)
        if weights is not None:
            if mean_weight is None:
                check_some_weight(weights)
            scaled = weights[:, None] / (mean_weight or weights.mean())
            weights = finite_feed(scaled, np.float32, "sample_weight")
        return Examples(inputs, finite_feed(targets, np.float32, "y"), weights)

    def streamed(self, y: Array, rows: Rows, mean_weight: float) -> Examples:
        """Some of a streamed table's rows."""
        inputs = self.encoding.encode(rows.table, np.float32)
        return self.examples(inputs, y, rows.weights, mean_weight)


class Plan(NamedTuple):
    """One ensemble to train. The last three fields are for a streamed table."""

    encoding: Encoding
    target: Target
    time: TimeEffect | None
    plain: Target
    """The target with its trend left in."""
    is_constrained: bool
    group_size: float
    """The mean number of rows that are held out together."""
    kinds: int
    """So many neighbouring members, one of each style, hold out the same rows."""
    ensemble: Ensemble
    rows: int = 0
    bound: float = -math.inf
    """The highest key that is held out."""
    mean_weight: float = 1.0

    @property
    def coder(self) -> Coder:
        """For further rows."""
        return Coder(self.encoding, self.target, self.time)

    @property
    def shape(self) -> tuple[int, int]:
        """The streamed rows, and the values in each."""
        return self.rows, sum(feed.shape[1] for feed in self.ensemble.examples.feeds)


def _kinds(styles: list[Style], rows: int) -> int:
    """How many neighbouring members hold out one fold, on which they can then be compared."""
    styles = [style._replace(plain=False) for style in styles]
    kinds = len(set(styles))
    is_regular = len(styles) >= 2 * kinds and styles == styles[:kinds] * (len(styles) // kinds)
    return kinds if is_regular and rows >= _FEWEST_SHARED_ROWS else 1


def plan_whole(settings: Settings, rows: Rows | None) -> list[Plan]:
    """Each member holds out another fold. All ensembles share one encoded matrix."""
    check_some_weight(np.array(rows is not None))
    assert rows is not None
    signs, count = named_signs(settings.monotone, list(rows.table.columns)), rows.table.rows
    encoding, inputs = learn_inputs(settings.features._replace(monotone=list(signs)), rows)
    groups = None if rows.groups is None else group_numbers(rows.groups)
    plans, given = [], _given(settings, encoding)
    for index, y in enumerate(settings.task.split(rows)):
        plain, random = (
            settings.task.learn(Summary(y, rows.weights)),
            check_random_state(settings.seed),
        )
        coder = _coder(settings, encoding, plain, signs, inputs, Summary(y, rows.weights))
        examples = coder.examples(inputs, y, rows.weights)
        size = _kinds(settings.styles, count)
        strata, teams = plain.strata(examples.targets), -(-len(settings.styles) // size)
        folds = held_out_rows(min(teams, FEWEST_FOLDS), count, random, strata, groups)
        # More folds would be too small to stop on, so further teams share their neighbour's.
        held_out = [folds[n // size * len(folds) // teams] for n in range(len(settings.styles))]
        for member, out in enumerate(held_out):
            if given or (examples.weights is not None and not examples.weights[out].any()):
                held_out[member] = out[:0]
        members = _members(settings, coder, signs, count, held_out, random)
        validation = (
            coder.examples(given.inputs, given.targets[index], given.weights) if given else None
        )
        ensemble = Ensemble(members, examples, validation, coder.target.objective(count))
        plans.append(
            Plan(
                *coder,
                plain,
                bool(signs),
                1 if groups is None else min(count / (groups.max() + 1), _LARGEST_GROUP),
                size,
                ensemble,
            )
        )
    return plans


def plan_streamed(settings: Settings, overview: Overview | None) -> list[Plan]:
    """All members hold out the same rows, which stay in memory."""
    check_some_weight(np.array(overview is not None))
    assert overview is not None
    (survey, summaries, lowest), task = overview, settings.task
    signs, lowest = named_signs(settings.monotone, list(survey.tallies)), lowest.trimmed()
    encoding = learn_streamed(settings.features._replace(monotone=list(signs)), survey)
    plans, given = [], _given(settings, encoding)
    group_size = min(max(1, len(lowest.keys)) / max(1, len(np.unique(lowest.keys))), _LARGEST_GROUP)
    for index, summary in enumerate(summaries):
        plain, random = task.learn(summary), check_random_state(settings.seed)
        weights = plain.encode(summary.values, summary.weights)[1]
        assert weights is not None
        check_some_weight(weights)
        mean_weight, bound = weights.sum() / survey.rows, -math.inf
        sample = survey.sample.take(random.permutation(survey.sample.table.rows) < _START_ROWS)
        inputs, y = encoding.encode(sample.table, np.float32), task.split(sample)[index]
        coder = _coder(settings, encoding, plain, signs, inputs, Summary(y, sample.weights))
        validation = (
            coder.examples(given.inputs, given.targets[index], given.weights) if given else None
        )
        if not given and FEWEST_HELD_OUT <= len(lowest.keys) < survey.rows:
            held = coder.streamed(task.split(lowest.rows)[index], lowest.rows, mean_weight)
            if held.weights is None or held.weights.any():
                validation, bound = held, lowest.bound
        none = [np.arange(0)] * len(settings.styles)
        examples = coder.examples(inputs, y, sample.weights, mean_weight)
        members = _members(settings, coder, signs, survey.rows, none, random)
        ensemble = Ensemble(members, examples, validation, coder.target.objective(summary.rows))
        plans.append(
            Plan(
                *coder,
                plain,
                bool(signs),
                group_size,
                _kinds(settings.styles, survey.rows),
                ensemble,
                survey.rows,
                bound,
                mean_weight,
            )
        )
    return plans


def _coder(
    settings: Settings,
    encoding: Encoding,
    plain: Target,
    signs: dict[str, int],
    inputs: Array,
    y: Summary,
) -> Coder:
    if signs and plain.outputs > 1:
        raise ValueError("monotonic_cst is for one quantity, or for two classes.")
    if not isinstance(plain, QuantityTarget):
        return Coder(encoding, plain, None)
    with one_blas_thread():
        time = find_time_effect(encoding, inputs, values := as_matrix(y.values))
    if time is None or not time.slopes.any():
        return Coder(encoding, plain, time)
    if (
        plain.family.power
        or encoding.quantities[encoding.features[time.column].column].name in signs
    ):
        return Coder(encoding, plain, time._replace(slopes=0 * time.slopes))
    level = y._replace(values=time.detrended(inputs, values).reshape(y.values.shape))
    return Coder(encoding, settings.task.learn(level), time)


class _Given(NamedTuple):
    inputs: Array
    targets: list[Array]
    weights: Array | None


def _given(settings: Settings, encoding: Encoding) -> _Given | None:
    if (rows := settings.validation) is None:
        return None
    inputs = encoding.encode(encoding.read(rows.table, settings.options), np.float32)
    return _Given(inputs, settings.task.split(rows), rows.weights)


def _members(
    settings: Settings,
    coder: Coder,
    signs: dict[str, int],
    rows: int,
    held_out: list[Array],
    random: np.random.RandomState,
) -> list[Member]:
    encoding, target, _ = coder
    if isinstance(target, ClassTarget) and settings.positive == target.classes.tolist()[0]:
        signs = {name: -sign for name, sign in signs.items()}
    monotone, members = monotone_layer(encoding, signs), []
    for style, out in zip(settings.styles, held_out, strict=True):
        recipe = Recipe(style, encoding, target, monotone)
        hyperparameters = recipe.hyperparameters(rows, settings.device)
        members.append(Member(recipe.start_network, hyperparameters, random.randint(1 << 31), out))
    return members
