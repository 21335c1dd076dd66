"""What the estimators with one layer of weights share. float32 rows are learnt in float32."""

from dataclasses import KW_ONLY

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.extmath import row_norms
from sklearn.utils.multiclass import unique_labels

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.packed_layer import Units
from axonal.models.base import labels
from axonal.models.base.estimator import Estimator, estimator, fitted
from axonal.models.base.inputs import checked_matrix, checked_weights, examples_of
from axonal.models.base.parameters import ClassWeight
from axonal.models.base.targets import Classes, Targets
from axonal.training.loop import check_loss
from axonal.training.rows import Examples, Matrix, MatrixLike, finite_feed


@estimator
class SingleLayer(Estimator):
    """The base of the single-layer estimators, which take dense or sparse rows."""

    t_: int = fitted()

    _fitted_attribute = "coef_"

    def _rows(self, X: MatrixLike, reset: bool = False) -> Matrix:
        if not reset:
            self._require_fitted()
        return checked_matrix(self, X, None if reset else self.n_features_in_)

    def _validation_rows(self, X_val: MatrixLike) -> Matrix:
        return checked_matrix(self, X_val, self.n_features_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@estimator
class LinearClassification(ClassifierMixin):
    """The mixin for classifiers. Two classes have one unit, which is positive for the second.

    Attributes
    ----------
    coef_ : ndarray of shape (units, features)
        The weights. There is a unit for each class, or one for two classes.
    intercept_ : ndarray of shape (units,)
        The biases.
    """

    _: KW_ONLY
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    warm_start: bool = False

    classes_: Array = fitted()
    coef_: Array = fitted()
    intercept_: Array = fitted()

    def decision_function(self, X: MatrixLike) -> Array:
        """Each unit's summed input.

        Returns
        -------
        ndarray of shape (rows, classes), or of shape (rows,) for two classes
        """
        sums = summed_inputs(self._rows(X), self.coef_, self.intercept_)
        return sums[:, 0] if sums.shape[1] == 1 else sums

    def predict(self, X: MatrixLike) -> Array:
        """The class with the largest summed input.

        Returns
        -------
        ndarray of shape (rows,)
        """
        numbers = decide(self.decision_function(X))
        return self.classes_.take(numbers)

    def _set_classes(self, found: ArrayLike, resumes: bool) -> None:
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

    def _check_partial(self, classes: ArrayLike | None) -> None:
        labels.check_partial_fit(self, classes)
        if classes is not None and not self.__sklearn_is_fitted__():
            self._set_classes(classes, resumes=False)

    def _targets(self, multilabel: bool = False) -> Classes:
        link = "softmax" if len(self.classes_) > 2 and not multilabel else "logistic"
        return Classes(self.classes_, link, multilabel, self.class_weight)

    def _unit_labels(self) -> Array:
        return np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])


def encoded_examples(
    X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, targets: Targets
) -> Examples:
    weights = checked_weights(sample_weight, X.shape[0])
    return examples_of(X, *targets.encode(y, weights), X.dtype)


def summed_inputs(X: Matrix, weights: Array, biases: Array) -> Array:
    """`X @ weights.T + biases`. NaN and infinity in X show in the sums, which saves a pass."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums = X @ np.atleast_2d(weights).T + biases
    if not np.isfinite(sums).all():
        finite_feed(X, X.dtype, "X")
        raise ValueError(
            f"The prediction overflows {sums.dtype}: X has values far larger than the model was "
            "trained on, or the weights are not finite."
        )
    return sums


def starting_units(
    numbers: Array, X: Matrix, weights: ArrayLike | None = None, biases: ArrayLike | None = None
) -> Units:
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


def squared_lengths(inputs: Matrix) -> Array:
    """The squared length of each row, from which a safe learning rate follows."""
    lengths = row_norms(inputs, squared=True)
    if not np.isfinite(lengths.max()):
        raise ValueError(f"The squares of X overflow {inputs.dtype}: scale it down.")
    return lengths.astype(np.float64)


def finite_copies(epoch: int, *arrays: Array) -> list[Array]:
    """Copies the weights, and raises if the last step made them overflow, which no loss shows."""
    check_loss(0.0 if all(np.isfinite(array).all() for array in arrays) else np.nan, epoch)
    return [np.array(array) for array in arrays]


def decide(sums: Array) -> Array:
    """The number of each row's class."""
    return (sums.ravel() > 0).astype(np.intp) if sums.size == len(sums) else sums.argmax(axis=1)
