"""Rosenblatt's perceptron, standing in for scikit-learn's."""

import warnings
from dataclasses import KW_ONLY
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.bank import Rule, Units
from axonal.formulas.rules import PERCEPTRON
from axonal.models.base import labels
from axonal.models.base.settings import COUNT, JOBS, NOT_NEGATIVE, POSITIVE, estimator
from axonal.models.linear.perceptron_run import PerceptronRun, Stopping
from axonal.models.linear.single_layer import SingleLayerClassifier, finite_copies, starting_units
from axonal.training.loop import epochs
from axonal.training.rows import Examples


@estimator
class Perceptron(SingleLayerClassifier):
    """After each mistake, adds `eta0` times the row to the weights, or takes it away.

    It has the parameters of scikit-learn's `Perceptron`, and these:

    - `average`: predict with the mean of the weights over all rows presented.
    - `pocket`: predict with the weights that were found to be right on the most training rows.
    - `min_steps`: rows to present before `tol` may end the run.

    `converged_` says that the last epoch had no mistake. `n_updates_` counts the mistakes.
    """

    _: KW_ONLY
    penalty: str | None = None
    alpha: float = 0.0001
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 0.001
    shuffle: bool = True
    verbose: bool | int = 0
    eta0: float = 1.0
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    class_weight: dict[Any, float] | str | None = None
    warm_start: bool = False
    average: bool = False
    pocket: bool = False
    min_steps: int = 10_000

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "penalty": [StrOptions({"l2", "l1", "elasticnet"}), None],
        "alpha": [NOT_NEGATIVE],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "fit_intercept": ["boolean"],
        "max_iter": [COUNT],
        "tol": [NOT_NEGATIVE, None],
        "shuffle": ["boolean"],
        "verbose": ["verbose"],
        "eta0": [POSITIVE],
        "n_jobs": JOBS,
        "random_state": ["random_state"],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [COUNT],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "warm_start": ["boolean"],
        "average": ["boolean"],
        "pocket": ["boolean"],
        "min_steps": [Interval(Integral, 0, None, closed="left")],
    }

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Trains until an epoch has no mistake, and warns if it has to stop before."""
        with self._fitting():
            resumes = self.warm_start and self.__sklearn_is_fitted__()
            y = self._checked_labels(y)
            X = self._checked_inputs(X, reset=not resumes)
            self._set_classes(y, resumes)
            if resumes:
                coef_init = self.coef_ if coef_init is None else coef_init
                intercept_init = self.intercept_ if intercept_init is None else intercept_init
            units = starting_units(self._unit_labels(), X, coef_init, intercept_init)
            self._forget()
            self._learn(self._labelled_examples(X, y, sample_weight), units, self.max_iter)
        if not self.converged_:
            warnings.warn(
                f"The perceptron stopped after {self.n_iter_} epochs without separating the "
                "classes. They may not be linearly separable: if so, average=True or pocket=True "
                "gives better weights. To search for longer, set tol=None and raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch on these rows. The first call needs `classes`: all that will ever appear."""
        with self._fitting():
            if self.early_stopping:
                raise ValueError("partial_fit does not support early_stopping=True")
            resumes = self.__sklearn_is_fitted__()
            y = self._checked_labels(y)
            X = self._checked_inputs(X, reset=not resumes)
            self._check_partial(classes)
            if not resumes:
                self._forget()
            published = (self.coef_, self.intercept_) if resumes else ()
            numbers = self._unit_labels()
            units = shown = starting_units(numbers, X, *published)
            if self._running and (self.average or self.pocket):
                units = starting_units(numbers, X, *self._running)
            examples = self._labelled_examples(X, y, sample_weight)
            self._learn(examples, units, 1, shown if resumes else None)
        return self

    def _checked_labels(self, y: Any) -> Array:
        self._require_targets(y)
        return column_or_1d(labels.checked_labels(y))

    def _forget(self) -> None:
        self.t_, self.n_updates_ = 1, 0  # scikit-learn counts rows from 1.
        self._running: list[Array] = []
        self._averaged_rows = np.zeros(len(self._unit_labels()))

    def _rule(self) -> Rule:
        if self.average and self.pocket:
            raise ValueError("Choose one of average=True and pocket=True.")
        strength = self.alpha if self.penalty else 0.0
        l1 = strength * {"l1": 1.0, "elasticnet": self.l1_ratio}.get(str(self.penalty), 0.0)
        kept: Any = "sum" if self.average else "pocket" if self.pocket else "nothing"
        return Rule(PERCEPTRON, True, self.fit_intercept, strength - l1, l1, kept)

    def _split(self, examples: Examples, random: np.random.RandomState) -> tuple[Array, Examples]:
        numbers = examples.targets[:, 0]
        rows, held = train_test_split(
            np.arange(len(numbers)),
            test_size=self.validation_fraction,
            random_state=random,
            stratify=numbers,
        )
        held_out = examples.take(held)
        if held_out.weights is not None and not held_out.weights.any():
            raise ValueError("Every row of the validation set has weight zero.")
        return np.sort(rows), held_out

    def _learn(
        self, examples: Examples, units: Units, count: int, shown: Units | None = None
    ) -> None:
        """`shown` are the weights that an earlier call published."""
        shuffles = self.shuffle and len(examples.targets) > 1
        random: Any = None
        if shuffles or self.early_stopping:
            random = check_random_state(self.random_state)
        rows, held_out = self._split(examples, random) if self.early_stopping else (None, None)
        size = len(examples.targets if rows is None else rows)
        earliest = 0 if self.early_stopping else -(-self.min_steps // size)
        stopping = Stopping(self.tol, self.n_iter_no_change, earliest, count, held_out)
        run = PerceptronRun(self._rule(), units, examples, self.eta0, stopping, self.n_jobs)
        if self.pocket and shown:
            run.offer(shown.weights, shown.biases)
        shuffler = random if shuffles else None
        for loss in epochs(run.trainer, examples, count, rows=rows, shuffler=shuffler):
            if self.verbose:
                mistakes = run.trainer.updates.sum()
                print(f"Epoch {run.epoch + 1}, loss = {loss:.8f}, mistakes = {mistakes:.0f}")
            if run.end_epoch():
                break
        self.n_iter_, self.converged_ = run.epoch, bool(run.clean.all())
        self.t_ += run.epoch * size
        self.n_updates_ += run.updates
        self._publish(run, run.lengths * size, shown)

    def _publish(self, run: PerceptronRun, rows: Array, shown: Units | None) -> None:
        final = run.final
        weights = running = [final.weights, final.biases]
        if self.pocket:
            weights = run.pocket
        elif self.average:
            before, rows = self._averaged_rows, self._averaged_rows + rows
            earlier: Any = (shown.weights, shown.biases) if shown else (0.0, 0.0)
            weights = [
                ((sums.T + np.transpose(mean) * before) / rows).T.astype(sums.dtype)
                for sums, mean in zip((final.kept_weights, final.kept_biases), earlier, strict=True)
            ]
        self._averaged_rows = rows * self.average
        self._running = [] if weights is running else finite_copies(run.epoch, *running)
        self.coef_, self.intercept_ = finite_copies(run.epoch, *weights)
