"""The classifier for tables."""

from dataclasses import KW_ONLY
from typing import Any, Literal, Self, cast

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from axonal import nn
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.base.estimator import Transaction, estimator
from axonal.models.base.labels import same_classes
from axonal.models.base.parameters import ClassWeight, InnerShare
from axonal.models.tabular.inputs import PerRow, TableLike
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.prediction.reading import offsets_of
from axonal.models.tabular.targets import Target
from axonal.models.tabular.targets.classes import Classification, ClassTarget


@estimator
class TabularClassifier(ClassifierMixin, TabularModel):
    """Predicts classes from a table with numbers, text, dates and missing values, with no tuning.

    Parameters
    ----------
    loss
        An `axonal.nn.Loss` is a loss of your own, on the probabilities.
    positive
        Of two classes, the one that `threshold` is for. By default, the last in sorted order.
    threshold
        `predict` gives the `positive` class when its probability is above this.

    Attributes
    ----------
    classes_ : ndarray, or list of ndarray
        The labels, sorted. With several targets, those of each.
    estimators_ : list of TabularClassifier
        With several targets, a model for each, which has this one's present parameters.

    Examples
    --------
    >>> from axonal import TabularClassifier
    >>> table = {"age": [20, 70] * 50, "town": ["Ayr", "Ely", None, "Ayr"] * 25}
    >>> model = TabularClassifier(preset="fast").fit(table, ["young", "old"] * 50)
    >>> model.predict({"age": 68, "town": "Ely"}).tolist()
    ['old']
    """

    _: KW_ONLY
    loss: Literal["log_loss"] | nn.Loss = "log_loss"
    class_weight: ClassWeight = None
    positive: Any = None
    threshold: InnerShare = 0.5

    def _task(self) -> Classification:
        return Classification(self.class_weight, None if isinstance(self.loss, str) else self.loss)

    def _check_target(self, target: Target) -> None:
        self._positive_index(cast(ClassTarget, target).classes)

    def partial_fit(
        self,
        X: TableLike,
        y: PerRow,
        sample_weight: PerRow = None,
        classes: ArrayLike | None = None,
        *,
        groups: PerRow = None,
        offset: PerRow = None,
    ) -> Self:
        """Trains further on new rows, without the old ones. The first call is a `fit`.

        New levels get vectors, and a new class is refused. An error leaves the model as it was.

        Parameters
        ----------
        classes : array-like, optional
            All classes, to check that the first rows have had each of them.
        """
        with Transaction(self):
            self._partial_fit(X, y, {"weights": sample_weight, "groups": groups, "offset": offset})
            if classes is not None and not same_classes(classes, self.classes_):
                raise ValueError(f"classes is {classes}, but the first rows had {self.classes_}.")
        return self

    def _classes(self) -> list[Array]:
        return [cast(ClassTarget, each.target).classes for each in self.ensembles_]

    @property
    def classes_(self) -> Any:
        """The labels, sorted. With several targets, those of each."""
        each = self._classes()
        return each if len(each) > 1 else each[0]

    @property
    def estimators_(self) -> list["TabularClassifier"]:
        """With several targets, a model for each."""
        if len(self.ensembles_) == 1:
            raise AttributeError("Only a model with several targets has estimators_.")
        settings = self.get_params(deep=False)
        return [type(self)(**settings).adopt(self.encoding_, [each]) for each in self.ensembles_]

    @property
    def positive_index(self) -> int:
        """Where `positive` stands in `classes_`."""
        return self._positive_index(self.classes_)

    def _positive_index(self, classes: Array) -> int:
        names = classes.tolist()
        if (self.positive is not None or self.threshold != 0.5) and len(names) != 2:
            raise ValueError(f"positive and threshold are for two classes, and y has {len(names)}.")
        if self.positive is not None and self.positive not in names:
            raise ValueError(f"positive is {self.positive!r}, but the classes are {names}.")
        return len(names) - 1 if self.positive is None else names.index(self.positive)

    def _by_target(self, outputs: Array) -> list[Array]:
        return np.split(outputs, np.cumsum([len(each) for each in self._classes()[:-1]]), axis=1)

    def predict_proba(self, X: TableLike, *, offset: PerRow = None) -> Any:
        """The probability of each class.

        Returns
        -------
        ndarray of shape (rows, classes), or list of ndarray
            A column for each of `classes_`. With several targets, such a matrix for each.
        """
        self._require_fitted()
        if len(self.ensembles_) > 1 and is_dask_dataframe(X) and offset is None:
            return [model.predict_proba(X) for model in self.estimators_]
        outputs = self._predict_with(self._probabilities, X, self._probability_labels, offset)
        return self._by_target(outputs) if len(self.ensembles_) > 1 else outputs

    def _probabilities(self, table: Table | Array) -> Array:
        if (offsets := offsets_of(table)) is None:
            # The networks' probabilities sum to 1 only as closely as float32 can.
            outputs = self._outputs(table)
            for each in self._by_target(outputs) if len(self.ensembles_) > 1 else [outputs]:
                each /= each.sum(axis=1, keepdims=True)
            return outputs
        logarithms = np.log(np.maximum(self._outputs(table), 1e-38))
        return softmax(logarithms + np.outer(offsets, [0, 1]), axis=1)

    def predict(self, X: TableLike, *, offset: PerRow = None) -> Array:
        """The most probable class or, of two, the one that `threshold` gives.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            The labels.
        """
        return self._predict_with(self._predict, X, self._prediction_labels, offset)

    def _probability_labels(self) -> tuple[Any, Any]:
        return self.classes_.tolist(), float

    def _prediction_labels(self) -> tuple[Any, Any]:
        count = len(self.ensembles_)
        return range(count) if count > 1 else "prediction", self._classes()[0].dtype

    def _predict(self, table: Table | Array) -> Array:
        if len(self.ensembles_) == 1:
            return self.decide(self._probabilities(table))
        each = enumerate(self._by_target(self._outputs(table)))
        return np.column_stack([self.decide(probabilities, index) for index, probabilities in each])

    def decide(self, probabilities: Array, target: int = 0) -> Array:
        """The classes that `predict` gives for these probabilities.

        Parameters
        ----------
        probabilities : ndarray of shape (rows, classes)
            As from `predict_proba`.
        target : int
            Of several targets, the number of the one that they are for.

        Returns
        -------
        ndarray of shape (rows,)
            The labels.
        """
        if len(classes := self._classes()[target]) != 2:
            return classes[probabilities.argmax(axis=1)]
        positive = self._positive_index(classes)
        is_positive = probabilities[:, positive] > self.threshold
        return classes[np.where(is_positive, positive, 1 - positive)]

    def jacobian(self, X: TableLike) -> Any:
        """The slope of each probability in each column, in your units and per second for times.

        Returns
        -------
        ndarray of shape (rows, classes, columns), or list of ndarray
            It is 0 for categories, missing values and columns that are left out.
        """
        slopes = self._slopes(X)
        return self._by_target(slopes) if len(self.ensembles_) > 1 else slopes
