"""What the image and sequence estimators share: one run along a schedule, and its targets."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_sample_weight

from axonal.engine.buffers import Array
from axonal.formulas.losses import CATEGORICAL_CROSS_ENTROPY, SQUARED, Loss
from axonal.models.base import labels
from axonal.models.base.refitting import unchanged_on_failure
from axonal.models.base.row_values import check_some_weight
from axonal.models.base.settings import COUNT, DEVICES, JOBS, POSITIVE
from axonal.nn import ops
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor
from axonal.training.rows import finite_feed


@dataclass(eq=False, repr=False, kw_only=True)
class ScheduledModel(BaseEstimator, ABC):
    epochs: int | None = None
    time_limit: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    precision: str = "bfloat16"
    device: str = "cpu"
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    progress: bool = False

    _loss: ClassVar[Loss]
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "epochs": [COUNT, None],
        "time_limit": [POSITIVE, None],
        "batch_size": [COUNT, None],
        "learning_rate": [POSITIVE, None],
        "precision": [StrOptions({"float32", "bfloat16"})],
        "device": [DEVICES],
        "random_state": ["random_state"],
        "n_jobs": JOBS,
        "progress": ["boolean"],
    }

    @abstractmethod
    def _fit(self, X: Any, y: Any, sample_weight: Any, deadline: float) -> None:
        """Sets `network_`."""

    @abstractmethod
    def _outputs(self, X: Any) -> Array:
        """The head's result: a row for each prediction."""

    @abstractmethod
    def _learn_targets(self, y: Array) -> int:
        """Gives the number of raw outputs."""

    @abstractmethod
    def _encode_targets(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]: ...

    @abstractmethod
    def _head(self, output: Tensor) -> Tensor: ...

    def _grouped(self, values: Array, X: Any) -> Any:
        """Predictions in the form that the caller expects for `X`."""
        return values

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains from new weights. After an error or Ctrl-C, an earlier fit is as it was."""
        self._validate_params()
        deadline = time.monotonic() + (self.time_limit or math.inf)
        with unchanged_on_failure(self, afresh=True):
            self._fit(X, y, sample_weight, deadline)
        return self

    def _target_feeds(self, y: Array, sample_weight: Any) -> tuple[Array, Array | None]:
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, y, ensure_non_negative=True)
        targets, weights = self._encode_targets(y, sample_weight)
        if weights is not None:
            check_some_weight(weights)
            weights = finite_feed(weights[:, None] / weights.mean(), np.float32, "sample_weight")
        return finite_feed(targets, np.float32, "y"), weights

    def _backend(self) -> Backend:
        return Backend("cpu", self.precision == "bfloat16", self.device)

    def _new_predictor(self, network: Network) -> Predictor:
        return Predictor(network, self._head, Backend())

    def __sklearn_is_fitted__(self) -> bool:
        return "network_" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in super().__getstate__().items() if name != "_running_"}

    @property
    def _running(self) -> dict[Any, Any]:
        """Predictors and trainers, which are never saved."""
        return self.__dict__.setdefault("_running_", {})


@dataclass(eq=False, repr=False, kw_only=True)
class ScheduledClassifier(ClassifierMixin, ScheduledModel):
    class_weight: dict[Any, float] | str | None = None

    _loss: ClassVar[Loss] = CATEGORICAL_CROSS_ENTROPY
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ScheduledModel._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`."""
        return self._grouped(self._outputs(X), X)

    def predict(self, X: Any) -> Any:
        places = self._outputs(X).argmax(axis=1)
        return self._grouped(self.classes_[places], X)

    def _learn_targets(self, y: Array) -> int:
        self.classes_, self.temperature_ = labels.distinct(_one_label_each(y)), 1.0
        return len(self.classes_)

    def _encode_targets(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        numbers = labels.class_numbers(self.classes_, _one_label_each(y))
        weights = labels.with_class_weights(self.class_weight, self.classes_, numbers, weights)
        return numbers[:, None], weights

    def _head(self, output: Tensor) -> Tensor:
        return ops.softmax(output * (1 / self.temperature_))


def _one_label_each(y: Array) -> Array:
    y = labels.checked_labels(y)
    if y.ndim != 1:
        raise ValueError(f"y must hold one class for each prediction, but has the shape {y.shape}.")
    return y


class ScheduledRegressor(RegressorMixin, ScheduledModel):
    """The network learns targets with a mean of 0 and a spread of 1."""

    _loss: ClassVar[Loss] = SQUARED

    def predict(self, X: Any) -> Any:
        values = self._outputs(X) * self._spreads + self._centers
        return self._grouped(values[:, 0] if self._is_vector else values, X)

    def _learn_targets(self, y: Array) -> int:
        columns = _columns(y)
        self.n_outputs_, self._is_vector = columns.shape[1], y.ndim == 1
        self._centers, self._spreads = columns.mean(axis=0), columns.std(axis=0)
        return self.n_outputs_

    def _encode_targets(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        columns = _columns(y)
        if columns.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {columns.shape[1]} columns, not {self.n_outputs_}.")
        return (columns - self._centers) / np.where(self._spreads, self._spreads, 1), weights

    def _head(self, output: Tensor) -> Tensor:
        return output

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _columns(y: Array) -> Array:
    return check_array(y.reshape(len(y), -1), dtype=np.float64, input_name="y")
