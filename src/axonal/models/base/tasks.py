"""What differs between classification and regression, for the MLP and Network estimators."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array, column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from axonal.engine.buffers import Array
from axonal.formulas.losses import (
    BINARY_CROSS_ENTROPY,
    CATEGORICAL_CROSS_ENTROPY,
    REGRESSION_LOSSES,
    Loss,
)
from axonal.models.base import labels
from axonal.models.base.fitting import TrainableNetwork
from axonal.models.base.settings import POSITIVE
from axonal.nn.layers import Activation
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.training.rows import Examples


def _is_stochastic(model: TrainableNetwork) -> bool:
    if model.solver == "lbfgs":
        raise AttributeError(
            "partial_fit is only available for stochastic optimizers. lbfgs is not stochastic."
        )
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class Classification(ClassifierMixin, TrainableNetwork):
    class_weight: dict[Any, float] | str | None = None

    loss: ClassVar[str] = "log_loss"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TrainableNetwork._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    @available_if(_is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch on these rows. The first call needs `classes`: all that will ever appear."""
        labels.check_partial_fit(self, classes)
        return self._partial_fit(X, y, sample_weight, classes)

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        return self._outputs(X)

    def predict_log_proba(self, X: Any) -> Array:
        return np.log(self._outputs(X))

    def predict(self, X: Any) -> Any:
        decisions = self._decide(self._outputs(X))
        if decisions.ndim == 1:
            return self.classes_.take(decisions, mode="clip")
        return sparse.csr_matrix(decisions) if self.__dict__.get("_sparse_labels") else decisions

    @property
    def _multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _decide(self, probabilities: Array) -> Array:
        return (probabilities > 0.5).astype(int) if self._multilabel else probabilities.argmax(1)

    def _checked_targets(self, y: Any) -> Any:
        return labels.checked_labels(y)

    def _learn_targets(self, y: Any, classes: Any = None) -> None:
        self._sparse_labels = sparse.issparse(y)
        if y.ndim == 2:
            self.classes_, self.n_outputs_ = np.arange(y.shape[1]), y.shape[1]
        else:
            self.classes_ = unique_labels(labels.distinct(y) if classes is None else classes)
            self.n_outputs_ = len(self.classes_) if len(self.classes_) > 2 else 1
        self.out_activation_ = "softmax" if y.ndim == 1 and self.n_outputs_ > 1 else "logistic"

    def _check_continuation(self, y: Any, whole: bool) -> None:
        super()._check_continuation(y, whole)
        if whole and y.ndim == 1 and set(np.unique(y)) != set(self.classes_):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {np.unique(y)}"
            )

    def _encode(self, y: Any, sample_weight: Array | None) -> tuple[Array, Array | None]:
        if y.shape[1:] != ((self.n_outputs_,) if self._multilabel else ()):
            raise ValueError(f"y has the shape {y.shape}, unlike the y that the model began with.")
        if y.ndim == 1:
            numbers = labels.class_numbers(self.classes_, y)
            weights = labels.with_class_weights(
                self.class_weight, self.classes_, numbers, sample_weight
            )
            return numbers[:, None], weights
        if self.class_weight is not None:
            raise ValueError(
                "class_weight needs one class a row: for multilabel y, use sample_weight."
            )
        return (y.toarray() if sparse.issparse(y) else y), sample_weight

    def _objective(self, dtype: np.dtype[Any]) -> Objective:
        loss = (
            CATEGORICAL_CROSS_ENTROPY if self.out_activation_ == "softmax" else BINARY_CROSS_ENTROPY
        )
        return Objective(loss, cap=labels.log_loss_cap(dtype))

    def _head(self, output: Tensor) -> Tensor:
        return labels.probabilities(output, self.out_activation_)

    def _strata(self, examples: Examples) -> Array | None:
        if self.n_outputs_ > 1:
            return None
        targets = examples.targets[:, 0]
        return None if 1 in (targets.sum(), len(targets) - targets.sum()) else targets

    def _validation_score(self, outputs: Array, examples: Examples) -> float:
        right = self._decide(outputs).reshape(examples.targets.shape) == examples.targets
        weights = None if examples.weights is None else examples.weights[:, 0]
        return float(np.average(right.all(axis=1), weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Regression(RegressorMixin, TrainableNetwork):
    loss: str = "squared_error"
    huber_delta: float = 1.0
    quantile: float = 0.5

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TrainableNetwork._parameter_constraints,
        "loss": [StrOptions(set(REGRESSION_LOSSES))],
        "huber_delta": [POSITIVE],
        "quantile": [Interval(POSITIVE.type, 0, 1, closed="neither")],
    }

    @available_if(_is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """With `loss="gaussian"`, `return_std` adds the learned standard deviations."""
        outputs = self._outputs(X)
        if self.loss != "gaussian":
            if return_std:
                raise ValueError("return_std needs a model trained with loss='gaussian'.")
            return _squeezed(outputs)
        means, log_variances = map(_squeezed, np.hsplit(outputs, 2))
        return (means, np.exp(0.5 * log_variances)) if return_std else means

    def _loss(self) -> Loss:
        return REGRESSION_LOSSES[self.loss](self.huber_delta, self.quantile)

    def _checked_targets(self, y: Any) -> Any:
        if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iuf":
            return y
        y = check_array(y, ensure_2d=False, dtype=(np.float64, np.float32), input_name="y")
        return column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _learn_targets(self, y: Any, classes: Any = None) -> None:
        self.n_outputs_ = 1 if y.ndim == 1 else y.shape[1]
        self.out_activation_ = self._loss().link

    def _encode(self, y: Any, sample_weight: Array | None) -> tuple[Array, Array | None]:
        y = y[:, None] if y.ndim == 1 else y
        if y.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {y.shape[1]} columns, but the model has {self.n_outputs_}.")
        if self.loss == "poisson" and (y < 0).any():
            raise ValueError("The Poisson loss needs targets that are not negative.")
        return y, sample_weight

    def _objective(self, dtype: np.dtype[Any]) -> Objective:
        # scikit-learn reports the mean over the outputs for this loss, but descends their sum.
        return Objective(self._loss(), 1 / self.n_outputs_ if self.loss == "squared_error" else 1)

    def _head(self, output: Tensor) -> Tensor:
        return Activation(self.out_activation_).forward(output)

    def _validation_score(self, outputs: Array, examples: Examples) -> float:
        targets, predictions = examples.targets, outputs[:, : self.n_outputs_]
        weights = None if examples.weights is None else examples.weights[:, 0]
        if self.loss in ("squared_error", "poisson"):
            return float(r2_score(targets, predictions, sample_weight=weights))
        # R² would stop a quantile or a variance at the wrong place.
        parts = np.hsplit(outputs, self._loss().parts)
        return -float(np.average(self._loss().value(*parts, targets).mean(axis=1), weights=weights))


def _squeezed(columns: Array) -> Array:
    return columns.ravel() if columns.shape[1] == 1 else columns
