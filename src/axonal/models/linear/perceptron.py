"""Rosenblatt's perceptron, standing in for scikit-learn's."""

import warnings
from dataclasses import KW_ONLY
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import column_or_1d

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.descent import Kept
from axonal.engine.cpu.online.packed_layer import DescentRule, Units
from axonal.formulas.rules import PERCEPTRON
from axonal.models.base import labels
from axonal.models.base.estimator import estimator, fitted
from axonal.models.base.inputs import has_validation, required_targets, validation_split
from axonal.models.base.parameters import (
    Count,
    CountOrZero,
    InnerShare,
    Jobs,
    NotNegative,
    Positive,
    Seed,
    Share,
    Verbosity,
)
from axonal.models.base.targets import accuracy, mean_loss
from axonal.models.base.training import EpochControls, Fit, PartialFit, Validation, forget_history
from axonal.models.linear.history import WeightHistory, forget_weights, recorders
from axonal.models.linear.sequential import RowTrainer
from axonal.models.linear.single_layer import (
    LinearClassification,
    SingleLayer,
    decide,
    encoded_examples,
    finite_copies,
    starting_units,
    summed_inputs,
)
from axonal.models.linear.unit_stopping import Patience, UnitStopping
from axonal.training.callbacks import AfterEpoch
from axonal.training.loop import InMemory, Loop
from axonal.training.rows import Examples, MatrixLike


@estimator
class Perceptron(LinearClassification, WeightHistory, EpochControls, SingleLayer):
    """After each mistake, adds `eta0` times the row to the weights, or takes it away.

    It has the parameters of scikit-learn's `Perceptron`, with the same defaults.

    Parameters
    ----------
    penalty
        The penalty on the weights.
    alpha
        The strength of that penalty.
    l1_ratio
        The share of "elasticnet" that is L1.
    max_iter
        The most epochs.
    tol
        An epoch is a stall if it lowers a unit's loss by less than this. With None, none is.
    eta0
        The learning rate.
    early_stopping
        Whether stalls go by the mistakes on validation rows.
    validation_fraction
        The share of the rows that `early_stopping` holds out, unless `fit` gets `X_val`.
    n_iter_no_change
        A unit stops after this many stalls in a row.
    average
        Whether to predict with the mean of the weights over all rows presented.
    pocket
        Whether to predict with the weights that were found to be right on the most training rows.
    min_steps
        The rows to present before `tol` may end the run.

    Attributes
    ----------
    converged_ : bool
        Whether each unit's last epoch had no mistake.
    n_updates_ : int
        The mistakes of all units.
    mistakes_ : ndarray of shape (epochs,) or None
        With `history`: the mistakes of all units in each epoch.
    running_weights_ : list of ndarray
        With `average` or `pocket`: the weights and biases from which `partial_fit` goes on.
    averaged_rows_ : ndarray of shape (units,)
        The number of rows in each unit's average.

    Examples
    --------
    >>> from axonal import Perceptron
    >>> gate = Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], ["off", "off", "off", "on"])
    >>> gate.converged_, gate.predict([[1, 1], [1, 0]]).tolist()
    (True, ['on', 'off'])
    """

    _: KW_ONLY
    penalty: Literal["l2", "l1", "elasticnet"] | None = None
    alpha: NotNegative = 0.0001
    l1_ratio: Share = 0.15
    max_iter: Count = 1000
    tol: NotNegative | None = 0.001
    shuffle: bool = True
    verbose: Verbosity = 0
    eta0: Positive = 1.0
    n_jobs: Jobs = None
    random_state: Seed = 0
    early_stopping: bool = False
    validation_fraction: InnerShare = 0.1
    n_iter_no_change: Count = 5
    average: bool = False
    pocket: bool = False
    min_steps: CountOrZero = 10_000

    converged_: bool = fitted()
    n_updates_: int = fitted()
    running_weights_: list[Array] = fitted()
    averaged_rows_: Array = fitted()

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: MatrixLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains until an epoch has no mistake, and warns if it has to stop before.

        Parameters
        ----------
        coef_init : array-like of shape (units, features), optional
            The weights to start from, in place of zeros.
        intercept_init : array-like of shape (units,), optional
            The biases to start from.
        """
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        data = X, y, coef_init, intercept_init, sample_weight, X_val, y_val
        with Fit(self, *data, resumes=resumes) as fit:
            y, rows = self._checked_labels(y), self._rows(X, reset=not resumes)
            self._set_classes(y, resumes)
            if resumes:
                coef_init = self.coef_ if coef_init is None else coef_init
                intercept_init = self.intercept_ if intercept_init is None else intercept_init
            units = starting_units(self._unit_labels(), rows, coef_init, intercept_init)
            self._forget()
            examples, held_out = encoded_examples(rows, y, sample_weight, self._targets()), None
            if has_validation(X_val, y_val):
                y_val = self._checked_labels(y_val)
                held_out = encoded_examples(
                    self._validation_rows(X_val), y_val, None, self._targets()
                )
            self._learn(fit, examples, units, self.max_iter, held_out)
        if not self.converged_:
            warnings.warn(
                f"The perceptron stopped after {self.n_iter_} epochs without separating the "
                "classes. They may not be linearly separable: if so, average=True or pocket=True "
                "gives better weights. To search for longer, set tol=None and raise max_iter.",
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
        """One epoch on these rows."""
        self._validate_params()
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        resumes = self.__sklearn_is_fitted__()
        with PartialFit(self) as fit:
            y, rows = self._checked_labels(y), self._rows(X, reset=not resumes)
            self._check_partial(classes)
            if not resumes:
                self._forget()
            published = (self.coef_, self.intercept_) if resumes else ()
            units = shown = starting_units(self._unit_labels(), rows, *published)
            if self.running_weights_ and (self.average or self.pocket):
                units = starting_units(units.labels, rows, *self.running_weights_)
            examples = encoded_examples(rows, y, sample_weight, self._targets())
            self._learn(fit, examples, units, 1, shown=shown if resumes else None)
        return self

    def _checked_labels(self, y: ArrayLike | None) -> Array:
        return column_or_1d(labels.checked_labels(required_targets(self, y)))

    def _forget(self) -> None:
        forget_history(self)
        forget_weights(self)
        self.t_, self.n_updates_ = 1, 0  # scikit-learn counts rows from 1.
        self.running_weights_, self.averaged_rows_ = [], np.zeros(len(self._unit_labels()))

    def _rule(self) -> DescentRule:
        if self.average and self.pocket:
            raise ValueError("Choose one of average=True and pocket=True.")
        strength = self.alpha if self.penalty else 0.0
        l1 = strength * {"l1": 1.0, "elasticnet": self.l1_ratio}.get(str(self.penalty), 0.0)
        kept: Kept = "sum" if self.average else "pocket" if self.pocket else "nothing"
        return DescentRule(PERCEPTRON, True, self.fit_intercept, strength - l1, l1, kept)

    def _learn(
        self,
        fit: Fit,
        examples: Examples,
        units: Units,
        epochs: int,
        held_out: Examples | None = None,
        shown: Units | None = None,
    ) -> None:
        """`shown` are the weights that an earlier call published."""
        rows, rule, averaged = None, self._rule(), self.averaged_rows_
        if self.early_stopping and held_out is None:
            strata = examples.targets[:, 0]
            rows, held_out = validation_split(
                examples, self.validation_fraction, fit.random, strata
            )
            rows.sort()
        size = len(examples.targets if rows is None else rows)
        earliest = 0 if self.early_stopping else -(-self.min_steps // size)
        watched = held_out if self.early_stopping else None
        patience = Patience(self.tol, self.n_iter_no_change, earliest, watched)
        trainer = RowTrainer(rule, units, examples, self.eta0, self.n_jobs)
        stopping = UnitStopping(trainer, rule, examples, patience)
        if self.pocket and shown:
            stopping.offer(shown.weights, shown.biases)

        def report(loop: Loop) -> None:
            if self.verbose:
                mistakes = trainer.updates.sum()
                print(f"Epoch {loop.epoch}, loss = {loop.loss:.8f}, mistakes = {mistakes:.0f}")

        def publish() -> None:
            self._publish(stopping, averaged, stopping.lengths * size, shown)

        shuffler = fit.random if self.shuffle and len(examples.targets) > 1 else None
        fit.train(
            InMemory(trainer, examples, rows=rows, shuffler=shuffler),
            epochs,
            *(AfterEpoch(report), stopping),
            *recorders(self, trainer, lambda: stopping.latest_updates, stopping.units),
            validate=held_out and partial(self._validation, held_out),
            publish=publish,
        )
        self.t_ += self.n_iter_ * size
        self.n_updates_ += stopping.updates

    def _publish(
        self, stopping: UnitStopping, earlier_rows: Array, rows: Array, shown: Units | None
    ) -> None:
        final, total = stopping.units(), earlier_rows + rows
        weights = running = [final.weights, final.biases]
        if self.pocket:
            weights = stopping.pocket
        elif self.average:
            means = [shown.weights, shown.biases] if shown else [np.zeros(1)] * 2
            weights = [
                ((sums.T + mean.T * earlier_rows) / total).T.astype(sums.dtype)
                for sums, mean in zip((final.kept_weights, final.kept_biases), means, strict=True)
            ]
        self.averaged_rows_, self.converged_ = total * self.average, bool(stopping.clean.all())
        self.running_weights_ = [] if weights is running else finite_copies(self.n_iter_, *running)
        self.coef_, self.intercept_ = finite_copies(self.n_iter_, *weights)

    def _validation(self, held_out: Examples) -> Validation:
        sums = summed_inputs(held_out.inputs, self.coef_, self.intercept_)
        by_unit = held_out._replace(targets=held_out.targets == self._unit_labels())
        return Validation(accuracy(decide(sums), held_out), mean_loss(PERCEPTRON, sums, by_unit))
