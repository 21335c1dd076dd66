"""One layer of logistic or softmax outputs, trained by maximum likelihood."""

import warnings
from dataclasses import KW_ONLY
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.bank import Rule, Units
from axonal.formulas.losses import BINARY_CROSS_ENTROPY, CATEGORICAL_CROSS_ENTROPY
from axonal.formulas.schedules import inverse_scaling
from axonal.models.base import labels
from axonal.models.base.settings import COUNT, JOBS, NOT_NEGATIVE, POSITIVE, estimator
from axonal.models.linear.likelihood import maximize_likelihood
from axonal.models.linear.sequential import RowTrainer, total_weight
from axonal.models.linear.single_layer import (
    SingleLayerClassifier,
    examples_of,
    finite_copies,
    row_weights,
    squared_lengths,
    starting_units,
)
from axonal.training.loop import epochs
from axonal.training.rows import Examples

# The largest second derivative of either cross-entropy.
_CURVATURE = 0.5
# In `partial_fit`, the rate falls as the root of the rows seen, counted in units of this many.
_DECAY_ROWS = 1000
# A line search that fails with a smaller gradient than this has met the limit of the precision.
_SMALL_GRADIENT = 1e-2
_OUT_OF_ITERATIONS = 1


@estimator
class LogisticNetwork(SingleLayerClassifier):
    """Minimises `C · Σ cross-entropy + ½ Σ w²`, as scikit-learn's `LogisticRegression` does.

    Two classes have one logistic output, and more have a softmax. A matrix of 0 and 1 as `y` has a
    logistic output for each column. `learning_rate_init`, `shuffle` and `random_state` are for
    `partial_fit` alone.
    """

    _: KW_ONLY
    C: float = 1.0
    fit_intercept: bool = True
    max_iter: int = 100
    tol: float = 0.0001
    class_weight: dict[Any, float] | str | None = None
    warm_start: bool = False
    learning_rate_init: float | str = "auto"
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "C": [Interval(Real, 0, np.inf, closed="right")],
        "fit_intercept": ["boolean"],
        "max_iter": [COUNT],
        "tol": [NOT_NEGATIVE],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "warm_start": ["boolean"],
        "learning_rate_init": [POSITIVE, StrOptions({"auto"})],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": JOBS,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Finds the minimum by L-BFGS."""
        with self._fitting():
            resumes = self.warm_start and self.__sklearn_is_fitted__()
            y = self._checked_labels(y, resumes)
            if y.ndim == 1:
                self._set_classes(y, resumes)
            examples, units = self._prepare(X, y, sample_weight, resumes)
            self._weight_seen, self._longest = total_weight(examples), 0.0
            weights, biases, result = maximize_likelihood(
                self._rule(), units, examples, self.max_iter, self.tol, self.n_jobs
            )
            self.n_iter_, self.loss_ = result.nit, float(result.fun)
            self.t_ = max(1, result.nit) * len(examples.targets)
            self.coef_, self.intercept_ = finite_copies(self.n_iter_, weights, biases)
        if result.status == _OUT_OF_ITERATIONS or abs(result.jac).max() > max(
            self.tol, _SMALL_GRADIENT
        ):
            warnings.warn(
                f"L-BFGS did not converge in {self.n_iter_} iterations: {result.message}. "
                "Raise max_iter, or lower C.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """A step on each row. The first call needs `classes`: all that will ever appear."""
        with self._fitting():
            resumes = self.__sklearn_is_fitted__()
            y = self._checked_labels(y, resumes)
            if y.ndim == 1:
                self._check_partial(classes)
            examples, units = self._prepare(X, y, sample_weight, resumes)
            if not resumes:
                self.t_, self._weight_seen, self._longest = 0, 0.0, 0.0
            rows, weight = len(examples.targets), total_weight(examples)
            self._weight_seen += weight
            rule = self._rule()
            rule = rule._replace(l2=rule.l2 * weight / rows)
            trainer = RowTrainer(rule, units, examples, self._rate(examples, rule), self.n_jobs)
            (self.loss_,) = epochs(
                trainer,
                examples,
                1,
                shuffler=check_random_state(self.random_state)
                if self.shuffle and rows > 1
                else None,
                schedule=lambda done: inverse_scaling((self.t_ + done * rows) / _DECAY_ROWS, 0.5),
            )
            self.n_iter_, self.t_ = 1, self.t_ + rows
            self.coef_, self.intercept_ = finite_copies(1, *trainer.units()[1:3])
        return self

    def predict(self, X: Any) -> Array:
        if self.__dict__.get("_multilabel"):
            return (self.decision_function(X) > 0).astype(int)
        return super().predict(X)

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        sums = self._sums_for_classes(X)
        return special.softmax(sums, axis=1) if self._is_softmax else special.expit(sums)

    def predict_log_proba(self, X: Any) -> Array:
        sums = self._sums_for_classes(X)
        return special.log_softmax(sums, axis=1) if self._is_softmax else special.log_expit(sums)

    def _sums_for_classes(self, X: Any) -> Array:
        sums = self.decision_function(X)
        return np.stack([-sums, sums], axis=1) if sums.ndim == 1 else sums

    @property
    def _is_softmax(self) -> bool:
        return len(self.classes_) > 2 and not self._multilabel

    def _checked_labels(self, y: Any, resumes: bool) -> Any:
        self._require_targets(y)
        y = labels.checked_labels(y)
        if resumes and self._multilabel != (y.ndim == 2):
            raise ValueError(f"y has the shape {y.shape}, unlike the y that the model began with.")
        self._multilabel: bool = y.ndim == 2
        return y.toarray() if sparse.issparse(y) else y

    def _prepare(self, X: Any, y: Any, sample_weight: Any, resumes: bool) -> tuple[Examples, Units]:
        X = self._checked_inputs(X, reset=not resumes)
        earlier = (self.coef_, self.intercept_) if resumes else ()
        if not self._multilabel:
            units = starting_units(self._unit_labels(), X, *earlier)
            return self._labelled_examples(X, y, sample_weight), units
        if self.class_weight is not None:
            raise ValueError(
                "class_weight needs one class a row: for multilabel y, use sample_weight."
            )
        self.classes_ = np.arange(y.shape[1])
        units = starting_units(self.classes_, X, *earlier)
        return examples_of(X, y, row_weights(sample_weight, X)), units

    def _rule(self) -> Rule:
        loss = CATEGORICAL_CROSS_ENTROPY if self._is_softmax else BINARY_CROSS_ENTROPY
        return Rule(
            loss, not self._multilabel, self.fit_intercept, 1 / (self.C * self._weight_seen)
        )

    def _rate(self, examples: Examples, rule: Rule) -> float:
        if self.learning_rate_init != "auto":
            return float(self.learning_rate_init)
        lengths = squared_lengths(examples.inputs) + self.fit_intercept
        weighted = lengths if examples.weights is None else lengths * examples.weights[:, 0]
        self._longest = max(self._longest, float(weighted.max()))
        return 1 / (_CURVATURE * self._longest + rule.l2 or 1.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
