"""From a table, wherever it lies, to a trained ensemble.

Each step that sees rows is a call on the job's workers. It changes only a copy of the estimator.
"""

import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.survey import Survey, sample_mask
from axonal.data.partitions import Part
from axonal.data.splitting.folds import FEWEST_FOLDS, FEWEST_HELD_OUT, MOST_HELD_OUT, held_out_rows
from axonal.data.splitting.keys import Lowest, most_kept
from axonal.engine.buffers import Array
from axonal.models.base.refitting import unchanged_on_failure
from axonal.models.base.row_values import check_some_weight, checked_part, group_numbers
from axonal.models.base.settings import DEVICES, JOBS, POSITIVE
from axonal.models.tabular.jobs import Job, categorical_names, open_job
from axonal.models.tabular.layers import Average
from axonal.models.tabular.overview import Overview, Targets, holding_keys
from axonal.models.tabular.recipe import PRESETS, Recipe
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.store.atomic import PathLike
from axonal.training.backend import Backend
from axonal.training.checkpoint import Checkpoint, fingerprint
from axonal.training.distributed.workers import Handle, LocalWorkers, ShuffledBlocks
from axonal.training.ensemble.blocks import mixed
from axonal.training.ensemble.member import Ensemble, Member, Trained
from axonal.training.ensemble.members import FitOptions
from axonal.training.predictor import Predictor, raw_predictor
from axonal.training.rows import Examples, finite_feed

# Of a streamed table, the rows on which new networks are scaled.
_START_ROWS = 2000
_HARMLESS = ("checkpoint", "memory_limit", "n_jobs", "progress", "random_state", "time_limit")


class Prepared(NamedTuple):
    """The last three are for a streamed table."""

    model: Any
    ensemble: Ensemble
    rows: int = 0
    bound: float = -math.inf
    mean_weight: float = 1.0

    @property
    def layout(self) -> tuple[int, int, float]:
        """The rows, the values in each, and the highest key that is held out."""
        return self.rows, sum(feed.shape[1] for feed in self.ensemble.examples.feeds), self.bound


@dataclass(eq=False, repr=False, kw_only=True)
class TabularFitting(BaseEstimator, ABC):
    preset: str = "default"
    time_limit: float | None = None
    memory_limit: float | None = None
    categorical_features: Sequence[Any] | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    device: str = "cpu"
    progress: bool = False
    checkpoint: PathLike | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "preset": [StrOptions(set(PRESETS))],
        "time_limit": [POSITIVE, None],
        "memory_limit": [POSITIVE, None],
        "categorical_features": ["array-like", None],
        "random_state": ["random_state"],
        "n_jobs": JOBS,
        "device": [DEVICES],
        "progress": ["boolean"],
        "checkpoint": [str, os.PathLike, None],
    }

    @abstractmethod
    def _outline(self, targets: Targets, sampled: Array) -> Targets:
        """A few values that stand for a partition's."""

    @abstractmethod
    def _learn_targets(self, targets: Targets) -> tuple[Objective, int]:
        """The objective, and the number of raw outputs."""

    @abstractmethod
    def _encode_targets(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]: ...

    @abstractmethod
    def _calibrate(self, outputs: Array, targets: Array, weights: Array | None) -> None:
        """Learns from the members' raw outputs on rows that they did not train on."""

    def _strata(self, targets: Array) -> Array | None:
        return None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """`X` is a data frame, a matrix or a dict of columns, with text, times and gaps left in.

        It may also be a file, a folder or pattern of Parquet files, or a Dask DataFrame. Then `y`,
        `sample_weight` and `groups` name its columns, or with Dask may be Series.

        Each member of the ensemble holds out some rows, to know when to stop. `groups` keeps rows
        with one label on one side of that split. `X_val` and `y_val` replace it.
        """
        self._validate_params()
        began = time.monotonic()
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        with open_job(self, X, y, sample_weight, groups) as job:
            validation = None if X_val is None else (X_val, y_val)
            return self.fit_job(job._replace(validation=validation), began)

    def fit_job(self, job: Job, began: float) -> Self:
        """`time_limit` counts from `began`, a reading of `time.monotonic`."""
        job = job.then(partial(checked_part, type(self).__name__))
        if isinstance(job.rows, Part) and job.rows.weights is not None:
            check_some_weight(job.rows.weights)
        settings = self.get_params(deep=False)
        with unchanged_on_failure(self, afresh=True):
            self._fit(job, began + (self.time_limit or math.inf))
        self.__dict__ |= settings  # A fit in tasks fixes the seed.
        return self

    def _fit(self, job: Job, deadline: float) -> None:
        workers, rows = job.workers, job.rows
        if self.device != "cpu":
            Backend(device=self.device).new_gang(1)  # An absent device shows before any work.
            if not isinstance(workers, LocalWorkers):
                raise ValueError('A cluster trains on its CPUs: leave out device="cuda".')
        known: dict[str, Any] = {"validation": job.validation, "encoding": job.encoding}
        if isinstance(rows, Part):
            return self._train(job, self._prepare(rows, **known), None, deadline)
        if not isinstance(self.random_state, Integral):
            # A task that runs again must draw the same numbers.
            self.random_state = check_random_state(self.random_state).randint(1 << 31)
        if workers.can_hold(rows, self.memory_limit):
            prepared = workers.call(
                partial(self._prepare, **known), workers.fold(rows, _all, Part.join)
            )
            return self._train(job, prepared, None, deadline)
        seed = check_random_state(self.random_state).randint(1 << 31)
        keys, total = partial(holding_keys, seed), sum(rows.lengths)
        overview = workers.fold(
            rows,
            partial(self._overview, keys, total, rows.columns),
            partial(Overview.merge, is_classifier(self)),
        )
        prepared = workers.call(partial(self._prepare_streaming, **known), overview)
        count, width, bound = workers.ask(attrgetter("layout"), prepared)
        encode = partial(_encode_partition, seed)
        with workers.shuffle(
            rows.without(keys, bound), encode, prepared, (count, width)
        ) as shuffled:
            shuffled.blocks.check()
            self._train(job, prepared, shuffled, deadline)

    def _prepare(self, part: Part | None, validation: Any, encoding: Encoding | None) -> Prepared:
        table, y, weights, groups = part = _present(part)
        model, random = copy(self), check_random_state(self.random_state)
        categorical = categorical_names(self.categorical_features, list(table.columns))
        objective, recipes = model._learn(
            encoding or Encoding.learn(table, categorical), Targets(y, weights)
        )
        examples = model._examples(part)
        groups = None if groups is None else group_numbers(groups, table.rows)
        held_out = held_out_rows(
            len(recipes), table.rows, random, model._strata(examples.targets), groups
        )
        for index, rows in enumerate(held_out):
            if validation or (examples.weights is not None and not examples.weights[rows].any()):
                held_out[index] = rows[:0]
        members = model._members(recipes, table.rows, held_out, random)
        return Prepared(model, Ensemble(members, examples, model._given(validation), objective))

    def _overview(self, keys: Any, rows: int, columns: int, part: Part, number: int) -> Overview:
        sampled = sample_mask(part.table.rows, number, rows, columns)
        categorical = categorical_names(self.categorical_features, list(part.table.columns))
        most = most_kept(min(rows // FEWEST_FOLDS, 2 * MOST_HELD_OUT), columns)
        return Overview(
            Survey.of(part, sampled, categorical),
            self._outline(Targets(part.y, part.weights), sampled),
            Lowest.of(part, keys(part, number), most),
        )

    def _prepare_streaming(
        self, overview: Overview | None, validation: Any, encoding: Encoding | None
    ) -> Prepared:
        """All members hold out the same rows, which stay in memory."""
        survey, targets, lowest = _present(overview)
        model, random = copy(self), check_random_state(self.random_state)
        objective, recipes = model._learn(encoding or survey.encoding(), targets)
        weights: Any = model._encode_targets(targets.values, targets.weights)[1]
        check_some_weight(weights)
        mean_weight = weights.sum() / survey.rows
        sample = survey.sample.take(random.permutation(survey.sample.table.rows) < _START_ROWS)
        judged, bound, lowest = model._given(validation), -math.inf, lowest.trimmed()
        if not judged and FEWEST_HELD_OUT <= len(lowest.keys) < survey.rows:
            held = model._examples(lowest.rows, mean_weight)
            if held.weights is None or held.weights.any():
                judged, bound = held, lowest.bound
        members = model._members(recipes, survey.rows, [np.arange(0)] * len(recipes), random)
        ensemble = Ensemble(members, model._examples(sample, mean_weight), judged, objective)
        return Prepared(model, ensemble, survey.rows, bound, mean_weight)

    def _learn(self, encoding: Encoding, targets: Targets) -> tuple[Objective, list[Recipe]]:
        self._describe_input(encoding)
        self.n_outputs_ = targets.values.size // len(targets.values)
        objective, outputs = self._learn_targets(targets)
        styles = PRESETS[self.preset]
        return objective, [Recipe(s, encoding, outputs, is_classifier(self)) for s in styles]

    def _describe_input(self, encoding: Encoding) -> None:
        self.encoding_ = encoding
        self.columns_ = {column.name: column.describe() for column in encoding.columns}
        self.n_features_in_ = len(encoding.columns)
        if encoding.named:
            self.feature_names_in_ = np.array(list(self.columns_), object)

    def _examples(self, part: Part, mean_weight: float | None = None) -> Examples:
        """The `mean_weight` is given where these are only some of the rows."""
        targets, weights = self._encode_targets(part.y, part.weights)
        if weights is not None:
            if mean_weight is None:
                check_some_weight(weights)
            scaled = weights[:, None] / (mean_weight or weights.mean())
            weights = finite_feed(scaled, np.float32, "sample_weight")
        inputs = self.encoding_.encode(part.table, np.float32)
        return Examples(inputs, finite_feed(targets, np.float32, "y"), weights)

    def _given(self, validation: tuple[Any, Any] | None) -> Examples | None:
        if validation is None:
            return None
        part = Part(self.encoding_.match(validation[0]), validation[1])
        return self._examples(checked_part("y_val", part))

    def _members(
        self, recipes: list[Recipe], rows: int, held_out: list[Array], random: np.random.RandomState
    ) -> list[Member]:
        return [
            Member(
                recipe.start_network,
                recipe.hyperparameters(rows, self.device),
                random.randint(1 << 31),
                out,
            )
            for recipe, out in zip(recipes, held_out, strict=True)
        ]

    def _train(
        self, job: Job, prepared: Handle, shuffled: ShuffledBlocks | None, deadline: float
    ) -> None:
        workers, checkpoint = job.workers, None
        ensemble = workers.call(attrgetter("ensemble"), prepared)
        if self.checkpoint is not None:
            settings = {name: v for name, v in self.get_params().items() if name not in _HARMLESS}
            blocks = [shuffled.blocks, *workers.digest(shuffled)] if shuffled else []
            identity = workers.ask(partial(_identity, settings, blocks), ensemble)
            checkpoint = Checkpoint(self.checkpoint, identity)
        count = workers.ask(_member_count, ensemble)
        options = FitOptions(count, deadline, self.progress, checkpoint, self.device)
        trained = workers.train(ensemble, shuffled, options)
        self.__dict__ = workers.ask(partial(_finished, trained), prepared).__dict__

    def _assemble(self, trained: list[Trained], ensemble: Ensemble) -> None:
        members, examples, validation, _ = ensemble
        networks = [member.network for member in trained]
        self.learning_curves_ = [member.curve for member in trained]
        layers = [Average([network.layers for network in networks])]
        weights = [matrix for network in networks for matrix in network.weights]
        self.network_ = Network(layers, self.encoding_.width, np.float32, weights)
        if validation:
            raw, judged = _raw_outputs(self.network_, validation.inputs), validation
        else:
            pairs = zip(networks, members, strict=True)
            raw = np.concatenate([_raw_outputs(n, examples.inputs[m.held_out]) for n, m in pairs])
            rows = np.concatenate([member.held_out for member in members])
            judged = examples._replace(inputs=examples.targets).take(rows)
        self._calibrate(raw, judged.targets, judged.weights)
        self._predictors: dict[np.dtype[Any], Predictor] = {}


def _all(part: Part, number: int) -> Part:
    return part


def _present(found: Any) -> Any:
    """Partitions have lost their rows of weight zero."""
    check_some_weight(np.array(found is not None))
    return found


def _encode_partition(seed: int, part: Part, number: int, prepared: Prepared) -> Array:
    examples = prepared.model._examples(part, prepared.mean_weight)
    return mixed(examples, np.random.default_rng([seed, number, 1]))


def _member_count(ensemble: Ensemble) -> int:
    return len(ensemble.members)


def _identity(settings: dict[str, Any], blocks: list[Any], ensemble: Ensemble) -> str:
    members, examples, validation, _ = ensemble
    each = (part for m in members for part in (m.hyperparameters, m.seed, m.held_out))
    return fingerprint([settings, *examples, *(validation or ()), *each, *blocks])


def _finished(trained: list[Trained], prepared: Prepared) -> Any:
    model = copy(prepared.model)
    model._assemble(trained, prepared.ensemble)
    return model


def _raw_outputs(network: Network, inputs: Array) -> Array:
    return raw_predictor(network)(inputs).astype(float)
