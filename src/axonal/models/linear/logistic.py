"""One layer of logistic or softmax outputs, trained by maximum likelihood."""

import warnings
from dataclasses import KW_ONLY
from functools import partial
from numbers import Real
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.optimize import OptimizeResult
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.packed_layer import DescentRule, Units
from axonal.formulas.schedules import inverse_scaling
from axonal.models.base import labels
from axonal.models.base.estimator import Transaction, estimator, fitted
from axonal.models.base.inputs import required_targets
from axonal.models.base.parameters import Count, Jobs, NotNegative, Positive, Seed
from axonal.models.base.sklearn_private import Interval
from axonal.models.linear.history import Recorder, WeightHistory, forget_weights, recorders
from axonal.models.linear.likelihood import maximize_likelihood
from axonal.models.linear.sequential import RowTrainer, total_weight
from axonal.models.linear.single_layer import (
    LinearClassification,
    SingleLayer,
    decide,
    encoded_examples,
    finite_copies,
    squared_lengths,
    starting_units,
    summed_inputs,
)
from axonal.training.loop import InMemory, Loop
from axonal.training.rows import Examples, Matrix, MatrixLike

# The largest second derivative of either cross-entropy.
_CURVATURE = 0.5
# In `partial_fit`, the rate falls as the root of the rows seen, counted in units of this many.
_DECAY_ROWS = 1000
# A line search that fails with a smaller gradient than this has met the limit of the precision.
_SMALL_GRADIENT = 1e-2
_OUT_OF_ITERATIONS = 1


@estimator
class LogisticNetwork(LinearClassification, WeightHistory, SingleLayer):
    """Minimises `C · Σ cross-entropy + ½ Σ w²`, as scikit-learn's `LogisticRegression` does.

    Two classes have one logistic output, and more have a softmax. A matrix of 0 and 1 as `y` has a
    logistic output for each column.

    Parameters
    ----------
    C
        The inverse of the penalty's strength. `numpy.inf` is plain maximum likelihood.
    max_iter
        The most iterations of L-BFGS.
    tol
        The size of gradient, in whitened coordinates, at which L-BFGS stops.
    learning_rate_init
        The rate at which `partial_fit` starts. "auto" follows from the lengths of the rows.
    shuffle
        Whether `partial_fit` takes its rows in a random order.
    history
        Whether to keep the weights after each "epoch", or after each "step" of `partial_fit`. In
        `fit`, either keeps them after each iteration of L-BFGS.

    Attributes
    ----------
    loss_ : float
        The mean loss at the end of the last call.
    mistakes_ : ndarray of shape (epochs,) or None
        With `history`: the training rows that are predicted wrongly after each epoch or iteration.
    n_iter_ : int
        The iterations of the last call.
    weight_seen_ : float
        The total weight of all rows so far, over which the penalty is spread.
    longest_square_ : float
        The largest weighted square of a row, from which "auto" follows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from axonal import LogisticNetwork
    >>> X, y = load_iris(return_X_y=True)
    >>> LogisticNetwork().fit(X, y).predict_proba(X[:1]).round(2)
    array([[0.98, 0.02, 0.  ]])
    """

    _: KW_ONLY
    C: Annotated[float, Interval(Real, 0, np.inf, closed="right")] = 1.0
    max_iter: Count = 100
    tol: NotNegative = 0.0001
    learning_rate_init: Positive | Literal["auto"] = "auto"
    shuffle: bool = True
    random_state: Seed = None
    n_jobs: Jobs = None

    multilabel_: bool = fitted()
    loss_: float = fitted()
    n_iter_: int = fitted()
    weight_seen_: float = fitted()
    longest_square_: float = fitted()

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Finds the minimum by L-BFGS."""
        self._validate_params()
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        with Transaction(self, afresh=not resumes):
            y = self._checked_labels(y, resumes)
            if not self.multilabel_:
                self._set_classes(y, resumes)
            examples, units = self._prepare(X, y, sample_weight, resumes)
            self.weight_seen_, self.longest_square_ = total_weight(examples), 0.0
            forget_weights(self)
            units, result = self._maximize(examples, units)
            self.n_iter_, self.loss_ = result.nit, float(result.fun)
            self.t_ = max(1, result.nit) * len(examples.targets)
            self.coef_, self.intercept_ = finite_copies(self.n_iter_, *units[1:3])
        is_steep = abs(result.jac).max() > max(self.tol, _SMALL_GRADIENT)
        if is_steep or result.status == _OUT_OF_ITERATIONS:
            warnings.warn(
                f"L-BFGS did not converge in {self.n_iter_} iterations: {result.message}. "
                "Raise max_iter, or lower C.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """A step down the gradient for each row. The features should be of like scale."""
        self._validate_params()
        resumes = self.__sklearn_is_fitted__()
        with Transaction(self):
            y = self._checked_labels(y, resumes)
            if not self.multilabel_:
                self._check_partial(classes)
            examples, units = self._prepare(X, y, sample_weight, resumes)
            if not resumes:
                self.t_, self.weight_seen_, self.longest_square_ = 0, 0.0, 0.0
                forget_weights(self)
            rows, weight = len(examples.targets), total_weight(examples)
            self.weight_seen_ += weight
            rule = self._rule()
            rule = rule._replace(l2=rule.l2 * weight / rows)
            trainer = RowTrainer(rule, units, examples, self._rate(examples, rule), self.n_jobs)
            shuffles = self.shuffle and rows > 1
            learner = InMemory(
                trainer,
                examples,
                shuffler=check_random_state(self.random_state) if shuffles else None,
                schedule=lambda done: inverse_scaling((self.t_ + done * rows) / _DECAY_ROWS, 0.5),
            )
            watchers = recorders(self, trainer, lambda: self._mistakes(examples, trainer.units()))
            (loop := Loop(learner, 1, watchers)).run()
            self.loss_, self.n_iter_, self.t_ = loop.loss, 1, self.t_ + rows
            self.coef_, self.intercept_ = finite_copies(1, *trainer.units()[1:3])
        return self

    def predict(self, X: MatrixLike) -> Array:
        """The most probable class or, with several labels, those that are more likely than not.

        Returns
        -------
        ndarray of shape (rows,), or of shape (rows, labels) with 0 and 1
        """
        if self.__dict__.get("multilabel_"):
            return (self.decision_function(X) > 0).astype(int)
        return super().predict(X)

    def predict_proba(self, X: MatrixLike) -> Array:
        """The probability of each of `classes_`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        sums = self._sums_for_classes(X)
        return special.softmax(sums, axis=1) if self._is_softmax else special.expit(sums)

    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        sums = self._sums_for_classes(X)
        return special.log_softmax(sums, axis=1) if self._is_softmax else special.log_expit(sums)

    def _maximize(self, examples: Examples, units: Units) -> tuple[Units, OptimizeResult]:
        search = partial(
            maximize_likelihood, self._rule(), units, examples, self.max_iter, self.tol, self.n_jobs
        )
        if self.history is None:
            return search()
        recorder = Recorder(self, units, lambda: units, lambda: self._mistakes(examples, units))

        def watch(reached: Units) -> None:
            nonlocal units
            units = reached
            recorder.after_epoch()

        found = search(watch)
        recorder.end()
        return found

    def _mistakes(self, examples: Examples, units: Units) -> int:
        sums = summed_inputs(examples.inputs, units.weights, units.biases)
        decisions = sums > 0 if self.multilabel_ else decide(sums)[:, None]
        return int((decisions != examples.targets).any(axis=1).sum())

    def _sums_for_classes(self, X: MatrixLike) -> Array:
        sums = self.decision_function(X)
        return np.stack([-sums, sums], axis=1) if sums.ndim == 1 else sums

    @property
    def _is_softmax(self) -> bool:
        return len(self.classes_) > 2 and not self.multilabel_

    def _checked_labels(self, y: ArrayLike, resumes: bool) -> Matrix:
        found = labels.checked_labels(required_targets(self, y))
        if not resumes:
            self.multilabel_ = found.ndim == 2
            if self.multilabel_:
                self.classes_ = np.arange(found.shape[1])
        elif self.multilabel_ != (found.ndim == 2):
            raise ValueError(
                f"y has the shape {found.shape}, unlike the y that the model began with."
            )
        return found

    def _prepare(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, resumes: bool
    ) -> tuple[Examples, Units]:
        rows = self._rows(X, reset=not resumes)
        numbers = self.classes_ if self.multilabel_ else self._unit_labels()
        units = starting_units(numbers, rows, *((self.coef_, self.intercept_) if resumes else ()))
        return encoded_examples(rows, y, sample_weight, self._targets(self.multilabel_)), units

    def _rule(self) -> DescentRule:
        loss, l2 = self._targets(self.multilabel_).loss, 1 / (self.C * self.weight_seen_)
        return DescentRule(loss, not self.multilabel_, self.fit_intercept, l2)

    def _rate(self, examples: Examples, rule: DescentRule) -> float:
        if self.learning_rate_init != "auto":
            return float(self.learning_rate_init)
        lengths = squared_lengths(examples.inputs) + self.fit_intercept
        weighted = lengths if examples.weights is None else lengths * examples.weights[:, 0]
        self.longest_square_ = max(self.longest_square_, float(weighted.max()))
        return 1 / (_CURVATURE * self.longest_square_ + rule.l2 or 1.0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
