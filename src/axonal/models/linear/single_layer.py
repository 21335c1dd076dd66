"""What the estimators with one layer of weights share: checking rows, and summing inputs."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, validate_data

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.bank import Units
from axonal.models.base import labels
from axonal.models.base.refitting import unchanged_on_failure
from axonal.models.base.row_values import check_some_weight
from axonal.training.loop import check_loss
from axonal.training.rows import Examples, finite_feed

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class SingleLayer(BaseEstimator):
    """float32 rows are learnt in float32, and all others in float64."""

    n_features_in_: int
    n_iter_: int

    def _fitting(self) -> AbstractContextManager[object]:
        self._validate_params()
        return unchanged_on_failure(self)

    def _checked_inputs(self, X: Any, reset: bool = False) -> Any:
        """A matrix of floats of the right width. Whether it is finite is checked later."""
        if not (reset or self.__sklearn_is_fitted__()):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        if (
            not reset
            and type(X) is np.ndarray
            and X.shape[1:] == (self.n_features_in_,)
            and X.dtype in _FLOATS
            and len(X)
            and "feature_names_in_" not in self.__dict__
        ):
            return X
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False
        )

    def _require_targets(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def row_weights(sample_weight: Any, X: Any) -> Array | None:
    if sample_weight is None:
        return None
    return _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)


def examples_of(X: Any, targets: Array, weights: Array | None) -> Examples:
    if X.shape[0] != len(targets):
        check_consistent_length(X, targets)
    if weights is not None:
        check_some_weight(weights)
        weights = finite_feed(weights[:, None], X.dtype, "sample_weight")
    return Examples(finite_feed(X, X.dtype, "X"), finite_feed(targets, X.dtype, "y"), weights)


def summed_inputs(X: Any, weights: Array, biases: Any) -> Array:
    """A column for each unit. NaN and infinity in X show in the sums, which saves a pass."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums = X @ np.atleast_2d(weights).T + biases
    if not np.isfinite(sums).all():
        finite_feed(X, X.dtype, "X")
        raise ValueError(
            f"The prediction overflows {sums.dtype}: X has values far larger than the model was "
            "trained on, or the weights are not finite."
        )
    return sums


def starting_units(numbers: Array, X: Any, weights: Any = None, biases: Any = None) -> Units:
    """A unit for each label, at zero unless weights or biases are given."""
    shapes = (len(numbers), X.shape[1]), (len(numbers),)
    parts = [np.broadcast_to(X.dtype.type(0), shape) for shape in shapes]
    for index, (name, given) in enumerate((("coef", weights), ("intercept", biases))):
        if given is not None:
            given = np.array(given, ndmin=len(shapes[index]), copy=None)
            if given.shape != shapes[index]:
                raise ValueError(
                    f"The starting {name} has the shape {given.shape}, but these rows and "
                    f"targets need {shapes[index]}."
                )
            parts[index] = check_array(given, dtype=X.dtype, ensure_2d=False, input_name=name)
    return Units(numbers, *parts)


def squared_lengths(inputs: Any) -> Array:
    """Of the rows. A safe learning rate follows from them."""
    lengths = row_norms(inputs, squared=True)
    if not np.isfinite(lengths.max()):
        raise ValueError(f"The squares of X overflow {inputs.dtype}: scale it down.")
    return lengths.astype(np.float64)


def finite_copies(epoch: int, *arrays: Array) -> list[Array]:
    """An overflow in the last step shows in no loss."""
    check_loss(0.0 if all(np.isfinite(array).all() for array in arrays) else np.nan, epoch)
    return [np.array(array) for array in arrays]


class SingleLayerClassifier(ClassifierMixin, SingleLayer):
    """Two classes have one unit, which is positive for the second of `classes_`."""

    class_weight: dict[Any, float] | str | None
    classes_: Array
    coef_: Array
    intercept_: Array

    def decision_function(self, X: Any) -> Array:
        """Each unit's summed input: a vector for two classes, else a column for each."""
        sums = summed_inputs(self._checked_inputs(X), self.coef_, self.intercept_)
        return sums[:, 0] if sums.shape[1] == 1 else sums

    def predict(self, X: Any) -> Array:
        numbers = decide(self.decision_function(X))
        return self.classes_.take(numbers)

    def _set_classes(self, found: Any, resumes: bool) -> None:
        classes = unique_labels(labels.distinct(np.asarray(found)))
        if resumes and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"Training cannot go on with the classes {classes}: the last call to fit or "
                f"partial_fit had {self.classes_}."
            )
        if len(classes) < 2:
            raise ValueError(
                f"Training needs at least two classes, but y has one class: {classes}."
            )
        self.classes_ = classes

    def _check_partial(self, classes: Any) -> None:
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all rows: give partial_fit a dict.")
        if classes is not None:
            self._set_classes(classes, self.__sklearn_is_fitted__())
        elif not self.__sklearn_is_fitted__():
            raise ValueError("classes must be passed on the first call to partial_fit.")

    def _labelled_examples(self, X: Any, y: Array, sample_weight: Any) -> Examples:
        if X.shape[0] != len(y):
            check_consistent_length(X, y)
        numbers = labels.class_numbers(self.classes_, y)
        weights = labels.with_class_weights(
            self.class_weight, self.classes_, numbers, row_weights(sample_weight, X)
        )
        return examples_of(X, numbers[:, None], weights)

    def _unit_labels(self) -> Array:
        return np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])


def decide(sums: Array) -> Array:
    """The number of each row's class."""
    return (sums.ravel() > 0).astype(np.intp) if sums.size == len(sums) else sums.argmax(axis=1)
