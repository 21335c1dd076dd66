"""Mixins that make a `Backpropagation` a classifier or a regressor."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from axonal import nn
from axonal.engine.buffers import Array
from axonal.formulas.losses import REGRESSION_LOSSES
from axonal.models.base import labels
from axonal.models.base.backpropagation.estimator import is_stochastic
from axonal.models.base.estimator import estimator, fitted
from axonal.models.base.families import Family
from axonal.models.base.parameters import ClassWeight, InnerShare, Positive, one_of
from axonal.models.base.targets import Classes, Quantities, Targets, checked_values
from axonal.nn.objective import Objective
from axonal.training.rows import Matrix, MatrixLike

RegressionLoss: TypeAlias = Annotated[str, one_of(REGRESSION_LOSSES)] | nn.Loss


@estimator
class Classification(ClassifierMixin):
    """Two classes have one logistic output, more a softmax, and several labels one output each.

    Attributes
    ----------
    sparse_labels_ : bool
        Whether `y` was a sparse matrix of labels, which `predict` then gives too.
    """

    _: KW_ONLY
    class_weight: ClassWeight = None

    classes_: Array = fitted()
    sparse_labels_: bool = fitted()

    loss: ClassVar[str | nn.Loss] = "log_loss"

    @available_if(is_stochastic)
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """One epoch on these rows. An error or Ctrl-C leaves the model as it was."""
        labels.check_partial_fit(self, classes)
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: MatrixLike) -> Array:
        """The most probable class or, with several labels, those that are more likely than not.

        Returns
        -------
        ndarray of shape (rows,), or of shape (rows, labels) with 0 and 1
        """
        probabilities = self._outputs(X)
        if not self.multilabel_:
            return self.classes_.take(probabilities.argmax(1), mode="clip")
        found = (probabilities > 0.5).astype(int)
        return sparse.csr_matrix(found) if self.__dict__.get("sparse_labels_") else found

    def predict_proba(self, X: MatrixLike) -> Array:
        """The probability of each of `classes_`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return self._outputs(X)

    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return np.log(self._outputs(X))

    @property
    def multilabel_(self) -> bool:
        """Whether `y` had a column of 0 and 1 for each label."""
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _learn_targets(self, y: ArrayLike, classes: ArrayLike | None) -> Matrix:
        found = labels.checked_labels(y)
        self.sparse_labels_, several = sparse.issparse(found), found.ndim == 2
        if several:
            self.classes_ = np.arange(found.shape[1])
        else:
            self.classes_ = unique_labels(labels.distinct(found) if classes is None else classes)
        is_softmax = len(self.classes_) > 2 and not several
        self.n_outputs_ = len(self.classes_) if is_softmax or several else 1
        self.out_activation_ = "softmax" if is_softmax else "logistic"
        return found

    def _targets(self) -> Targets:
        link, own = self.out_activation_, self.loss if isinstance(self.loss, nn.Loss) else None
        return Classes(self.classes_, link, self.multilabel_, self.class_weight, own_loss=own)

    def _objective(self, dtype: np.dtype[Any]) -> Objective:
        if isinstance(self.loss, nn.Loss):
            return Objective(self._targets().loss)
        # scikit-learn clips probabilities at the type's epsilon when it reports the loss.
        return Objective(self._targets().loss, cap=-math.log(np.finfo(dtype).eps))

    def _check_warm_start(self, y: ArrayLike) -> None:
        super()._check_warm_start(y)
        found = labels.checked_labels(y)
        if found.ndim == 1 and set(np.unique(found)) != set(self.classes_):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {np.unique(found)}"
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@estimator
class Regression(RegressorMixin):
    """An output for each column of the targets, or two with the Gaussian loss.

    Parameters
    ----------
    loss
        "squared_error" learns the mean, "absolute_error" the median, "huber" something between
        them, "quantile" that `quantile`, "poisson" the mean of counts, and "gaussian" a mean and a
        variance. An `axonal.nn.Loss` is a loss of your own.
    huber_delta
        The size of error beyond which "huber" is no longer squared.
    quantile
        The share of the targets that should lie below a prediction, for that loss.
    """

    _: KW_ONLY
    loss: RegressionLoss = "squared_error"
    huber_delta: Positive = 1.0
    quantile: InnerShare = 0.5

    @available_if(is_stochastic)
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One epoch on these rows. An error or Ctrl-C leaves the model as it was."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: MatrixLike, return_std: bool = False) -> Any:
        """The predicted targets.

        Parameters
        ----------
        return_std : bool
            With `loss="gaussian"`: whether to give the learned standard deviations too.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs), or a pair of them
        """
        outputs = self._outputs(X)
        if self.loss != "gaussian":
            if return_std:
                raise ValueError("return_std needs a model trained with loss='gaussian'.")
            return _squeezed(outputs)
        means, log_variances = map(_squeezed, np.hsplit(outputs, 2))
        return (means, np.exp(0.5 * log_variances)) if return_std else means

    def _family(self) -> Family:
        if isinstance(self.loss, nn.Loss):
            return Family.of_own(self.loss)
        return Family(self.loss.removesuffix("_error"), self.quantile, huber_delta=self.huber_delta)

    def _learn_targets(self, y: ArrayLike, classes: ArrayLike | None) -> Matrix:
        values = checked_values(y)
        values = column_or_1d(values, warn=True) if values.shape[1:] == (1,) else values
        self.n_outputs_ = 1 if values.ndim == 1 else values.shape[1]
        self.out_activation_ = self._family().loss.link
        return values

    def _targets(self) -> Quantities:
        return Quantities(self.n_outputs_, self._family(), self.out_activation_)

    def _objective(self, dtype: np.dtype[Any]) -> Objective:
        # scikit-learn reports the mean over the outputs for this loss, but descends their sum.
        scale = 1 / self.n_outputs_ if self.loss == "squared_error" else 1
        return Objective(self._family().loss, scale)


def _squeezed(columns: Array) -> Array:
    return columns.ravel() if columns.shape[1] == 1 else columns
