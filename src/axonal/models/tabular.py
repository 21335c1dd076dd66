"""What `TabularClassifier` and `TabularRegressor` share: from a table to an ensemble, and back."""

import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from axonal.data.encoding import Encoding
from axonal.data.table import Table, as_table
from axonal.engine.buffers import Array
from axonal.models.folds import deal_folds
from axonal.models.recipe import PRESETS, Recipe
from axonal.models.row_values import checked_targets, group_numbers
from axonal.models.settings import JOBS, POSITIVE
from axonal.models.table_layers import Average
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.store.atomic import PathLike
from axonal.training.backend import Backend, thread_count
from axonal.training.checkpoint import Checkpoint, fingerprint
from axonal.training.ensemble import Member, train_members
from axonal.training.predictor import Predictor
from axonal.training.rows import Examples, finite_feed

_FEWEST_HELD_OUT, _MOST_HELD_OUT = 4, 10_000
_FEWEST_FOLDS = 12
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(eq=False, repr=False, kw_only=True)
class TabularModel(BaseEstimator, ABC):
    preset: str = "default"
    time_limit: float | None = None
    categorical_features: Sequence[Any] | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    progress: bool = False
    checkpoint: PathLike | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "preset": [StrOptions(set(PRESETS))],
        "time_limit": [POSITIVE, None],
        "categorical_features": ["array-like", None],
        "random_state": ["random_state"],
        "n_jobs": JOBS,
        "progress": ["boolean"],
        "checkpoint": [str, os.PathLike, None],
    }

    @abstractmethod
    def _learn_targets(self, y: Array) -> tuple[Objective, int]:
        """The objective, and the number of raw outputs."""

    @abstractmethod
    def _encode_targets(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]: ...

    @abstractmethod
    def _calibrate(self, outputs: Array, targets: Array, weights: Array | None) -> None:
        """Learns from the members' raw outputs on rows that they did not train on."""

    @abstractmethod
    def _head(self, output: Tensor) -> Tensor: ...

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

        Each member of the ensemble holds out some rows, to know when to stop. `groups` keeps rows
        with one label on one side of that split. `X_val` and `y_val` replace it.
        """
        self._validate_params()
        deadline = time.monotonic() + (self.time_limit or math.inf)
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        fresh = object.__new__(type(self))
        fresh.__dict__ = {name: v for name, v in self.__dict__.items() if not name.endswith("_")}
        fresh._fit(as_table(X), y, sample_weight, groups, X_val, y_val, deadline)
        # Only now, so that bad input or Ctrl-C leaves an earlier fit as it was.
        self.__dict__ = fresh.__dict__
        return self

    def _fit(
        self,
        table: Table,
        y: Any,
        weights: Any,
        groups: Any,
        X_val: Any,
        y_val: Any,
        deadline: float,
    ) -> None:
        y = checked_targets(y, table.rows, type(self).__name__)
        groups = None if groups is None else group_numbers(groups, table.rows)
        if weights is not None:
            weights = _check_sample_weight(weights, y, dtype=np.float64, ensure_non_negative=True)
            if not (kept := weights > 0).all():
                table, y, weights = table.take(kept), y[kept], weights[kept]
                groups = None if groups is None else np.unique(groups[kept], return_inverse=True)[1]
        self._describe_input(table)
        self.n_outputs_ = y.size // len(y)
        objective, outputs = self._learn_targets(y)
        examples, validation = self._examples(table, y, weights), None
        if X_val is not None:
            matched = self.encoding_.match(X_val)
            validation = self._examples(
                matched, checked_targets(y_val, matched.rows, "y_val"), None
            )
        recipes = [
            Recipe(style, self.encoding_, outputs, is_classifier(self))
            for style in PRESETS[self.preset]
        ]
        members = self._members(recipes, examples, groups, holds_out=validation is None)
        trained = train_members(
            members,
            examples,
            validation,
            objective,
            threads=thread_count(self.n_jobs),
            deadline=deadline,
            progress=self.progress,
            checkpoint=self._open_checkpoint(examples, validation, members),
        )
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

    def _open_checkpoint(
        self, examples: Examples, validation: Examples | None, members: list[Member]
    ) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        harmless = ("checkpoint", "n_jobs", "progress", "random_state", "time_limit")
        settings = {name: v for name, v in self.get_params().items() if name not in harmless}
        each = (part for m in members for part in (m.course, m.seed, m.held_out))
        return Checkpoint(
            self.checkpoint, fingerprint([settings, *examples, *(validation or ()), *each])
        )

    def _describe_input(self, table: Table) -> None:
        names = list(table.columns)
        categorical = set()
        for given in () if self.categorical_features is None else self.categorical_features:
            is_position = isinstance(given, Integral) and not isinstance(given, bool | np.bool_)
            if str(given) not in names and not (is_position and 0 <= int(given) < len(names)):
                raise ValueError(
                    f"categorical_features has {given!r}, which is no name or position of a column."
                )
            categorical.add(str(given) if str(given) in names else names[given])
        self.encoding_ = Encoding.learn(table, categorical)
        self.columns_ = {column.name: column.describe() for column in self.encoding_.columns}
        self.n_features_in_ = len(names)
        if table.named:
            self.feature_names_in_ = np.array(names, object)

    def _examples(self, table: Table, y: Array, weights: Array | None) -> Examples:
        targets, weights = self._encode_targets(y, weights)
        if weights is not None:
            if not weights.any():
                raise ValueError("Every row has weight zero, so there is nothing to learn from.")
            weights = finite_feed(weights[:, None] / weights.mean(), np.float32, "sample_weight")
        return Examples(
            self.encoding_.encode(table, np.float32), finite_feed(targets, np.float32, "y"), weights
        )

    def _members(
        self,
        recipes: list[Recipe],
        examples: Examples,
        groups: Array | None,
        holds_out: bool,
    ) -> list[Member]:
        random, rows = check_random_state(self.random_state), len(examples.targets)
        count = max(_FEWEST_FOLDS, len(recipes), rows // _MOST_HELD_OUT)
        if groups is not None:
            count = min(count, groups.max() + 1)
        folds = deal_folds(rows, count, random, self._strata(examples.targets), groups)
        members = []
        for index, recipe in enumerate(recipes):
            out = np.flatnonzero(folds == index % count)
            weightless = examples.weights is not None and not examples.weights[out].any()
            if not holds_out or weightless or not _FEWEST_HELD_OUT <= len(out) < rows:
                out = out[:0]
            members.append(
                Member(recipe.start_network, recipe.course(rows), random.randint(1 << 31), out)
            )
        return members

    def _predictor(self, dtype: np.dtype[Any]) -> Predictor:
        if dtype not in self._predictors:
            trained = self.network_
            network = Network(trained.layers, trained.inputs, dtype, trained.weights)
            self._predictors[dtype] = Predictor(network, self._head, Backend(), same_bits=True)
        return self._predictors[dtype]

    def _match(self, X: Any) -> Table:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.encoding_.match(X, type(self).__name__)

    def _outputs(self, X: Any) -> Array:
        """A float64 matrix is computed in float64, for finite differences; all else in float32."""
        table = self._match(X)
        precise = not table.named and all(c.dtype == _FLOAT64 for c in table.columns.values())
        predictor = self._predictor(_FLOAT64 if precise else _FLOAT32)
        return self._by_blocks(
            table, lambda rows, inputs: predictor(inputs, self.n_jobs), predictor
        )

    def _by_blocks(
        self, table: Table, compute: Callable[[slice, Array], Array], predictor: Predictor
    ) -> Array:
        dtype, encoding = predictor.network.dtype, self.encoding_
        parts = [
            compute(rows, encoding.encode(table, dtype, rows)) for rows in encoding.blocks(table)
        ]
        return np.concatenate(parts, dtype=np.float64)

    def jacobian(self, X: Any) -> Array:
        """(rows, outputs, columns): the slope of each prediction or probability, in your units.

        It is 0 for categories, missing values and columns left out, and per second for times.
        """
        table, predictor = self._match(X), self._predictor(_FLOAT64)

        def slopes(rows: slice, inputs: Array) -> Array:
            return self.encoding_.pull_back(table, rows, predictor.jacobian(inputs))

        return self._by_blocks(table, slopes, predictor)

    def in_range(self, X: Any) -> Array:
        """For each row: did training see its categories, its gaps, and numbers around its own?"""
        table = self._match(X)
        inside = np.ones(table.rows, bool)
        for _, _, rows in self.encoding_.surprises(table):
            inside &= ~rows
        return inside

    def __sklearn_is_fitted__(self) -> bool:
        return "encoding_" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        return {n: {} if n == "_predictors" else v for n, v in super().__getstate__().items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "network_" in state and self.network_.inputs != self.encoding_.width:
            raise ValueError("The network's inputs do not match the table's columns.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = True
        return tags


def _raw_outputs(network: Network, inputs: Array) -> Array:
    return Predictor(network, lambda z: z, Backend())(inputs).astype(float)
