"""Widrow and Hoff's adaptive linear units, and the delta rule through any activation."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import cache, partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.packed_layer import DescentRule, Units
from axonal.formulas.activations import ACTIVATIONS, ActivationFunction, as_function
from axonal.formulas.rules import delta_rule
from axonal.formulas.schedules import SCHEDULES, inverse_scaling
from axonal.models.base.estimator import estimator, fitted
from axonal.models.base.inputs import has_validation, required_targets
from axonal.models.base.parameters import (
    ActivationName,
    BelowOne,
    Count,
    Jobs,
    NotNegative,
    Positive,
    RateSchedule,
    Seed,
)
from axonal.models.base.targets import Quantities, checked_values, mean_loss
from axonal.models.base.training import EpochControls, Fit, PartialFit, Validation, forget_history
from axonal.models.linear.batched_layer import BatchTrainer
from axonal.models.linear.history import WeightHistory, forget_weights, recorders
from axonal.models.linear.least_squares import least_squares
from axonal.models.linear.plateau import Plateau
from axonal.models.linear.rescaling import Rescaling
from axonal.models.linear.sequential import RowTrainer
from axonal.models.linear.single_layer import (
    SingleLayer,
    encoded_examples,
    finite_copies,
    squared_lengths,
    starting_units,
    summed_inputs,
)
from axonal.training.backend import thread_count
from axonal.training.loop import InMemory, Schedule
from axonal.training.rows import Examples, MatrixLike

_STARTING_SUM = 0.01


def _learns_in_steps(model: "Adaline") -> bool:
    if model.solver != "delta":
        raise AttributeError("partial_fit needs solver='delta'.")
    return True


@estimator
class Adaline(MultiOutputMixin, RegressorMixin, WeightHistory, EpochControls, SingleLayer):
    """Minimises the mean of `½ (activation(w·x + b) - y)²`, plus `alpha / 2 · Σ w²`.

    Parameters
    ----------
    activation
        What each unit applies to its summed input. It must have a slope.
    solver
        "delta" takes steps down the gradient. With the identity, "least_squares" finds the minimum
        directly, and has no epochs.
    batch_size
        The rows in a step: 1 for the sequential rule, or "full" for all of them.
    learning_rate
        How the rate changes. "adaptive" divides it by 5 whenever the loss stalls, and "invscaling"
        by the rows seen to the power `power_t`. "linear", "cosine" and "warmup_linear" bring it to
        0 over `max_iter` epochs.
    learning_rate_init
        The rate at the start. "auto" follows from the lengths of the rows, and is stable. With
        "adaptive" and no penalty, `fit` then also works on features that it has scaled alike.
    power_t
        The exponent of "invscaling".
    alpha
        The L2 penalty.
    max_iter
        The most epochs.
    tol
        An epoch is a stall if it lowers the loss by less than this share. With None, none is.
    n_iter_no_change
        Training stops, or slows down, after this many stalls in a row.

    Attributes
    ----------
    coef_ : ndarray of shape (outputs, features), or of shape (features,) if `y` is a vector
        The weights.
    intercept_ : ndarray of shape (outputs,)
        The biases.
    mistakes_ : ndarray of shape (epochs,) or None
        With `history`, if `y` has just two values: the rows with an output on the wrong side of
        their midpoint, after each epoch.
    curvature_ : float
        The bound on the loss's curvature from which "auto" takes the rate.
    slowdown_ : float
        What "adaptive" has divided the rate by.

    Examples
    --------
    >>> from axonal import Adaline
    >>> model = Adaline(solver="least_squares").fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_.round(6), model.intercept_.round(6)
    (array([2.]), array([1.]))
    """

    activation: ActivationName = "identity"
    _: KW_ONLY
    solver: Literal["delta", "least_squares"] = "delta"
    batch_size: Count | Literal["full"] = 1
    learning_rate: RateSchedule = "adaptive"
    learning_rate_init: Positive | Literal["auto"] = "auto"
    power_t: NotNegative = 0.25
    alpha: NotNegative = 0.0
    fit_intercept: bool = True
    max_iter: Count = 1000
    tol: BelowOne | None = 0.001
    n_iter_no_change: Count = 5
    shuffle: bool = True
    random_state: Seed = None
    warm_start: bool = False
    n_jobs: Jobs = None

    coef_: Array = fitted()
    intercept_: Array = fitted()
    curvature_: float = fitted()
    slowdown_: float = fitted()

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: MatrixLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains until the loss has settled, and warns if it has to stop before."""
        validates = has_validation(X_val, y_val)
        if self.solver == "least_squares" and (
            validates or self.time_limit or self.checkpoint or self.history
        ):
            raise ValueError(
                "The solver 'least_squares' has no epochs: leave out X_val, time_limit, checkpoint "
                "and history."
            )
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        with Fit(self, X, y, sample_weight, X_val, y_val, resumes=resumes) as fit:
            examples, units = self._prepare(X, y, sample_weight, resumes)
            self._forget()
            held_out = None
            if y_val is not None:
                targets = Quantities(len(units.labels))
                held_out = encoded_examples(self._validation_rows(X_val), y_val, None, targets)
            if self.solver == "delta":
                # A rate or a penalty that the user gives is for the features as they are.
                settings = self.learning_rate, self.learning_rate_init, self.alpha
                rescales = settings == ("adaptive", "auto", 0)
                done = self._descend(fit, examples, units, self.max_iter, held_out, rescales)
            else:
                done = self._solve(examples, units)
        if not done:
            warnings.warn(
                "Adaline stopped before the loss had settled. Raise max_iter, or scale the "
                "features alike.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    @available_if(_learns_in_steps)
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One epoch on these rows."""
        self._validate_params()
        if self.learning_rate in SCHEDULES:
            raise ValueError(f"learning_rate={self.learning_rate!r} needs a whole run: use fit.")
        resumes = self.__sklearn_is_fitted__()
        with PartialFit(self) as fit:
            examples, units = self._prepare(X, y, sample_weight, resumes)
            if not resumes:
                self._forget()
            self._descend(fit, examples, units, 1)
        return self

    def predict(self, X: MatrixLike) -> Array:
        """The units' outputs.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs), as `y` was
        """
        sums = summed_inputs(self._rows(X), self.coef_, self.intercept_)
        outputs = np.asarray(as_function(self.activation).function(sums), sums.dtype)
        return outputs[:, 0] if self.coef_.ndim == 1 else outputs

    def _prepare(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, resumes: bool
    ) -> tuple[Examples, Units]:
        """The checked examples and the starting units.

        It gives `coef_` the shape that suits `y`.
        """
        values, rows = checked_values(required_targets(self, y)), self._rows(X, reset=not resumes)
        count = values.size // len(values)
        examples = encoded_examples(rows, values, sample_weight, Quantities(count))
        earlier = (self.coef_, self.intercept_) if resumes else ()
        units = starting_units(np.arange(count), rows, *earlier)
        self.coef_ = units.weights[0] if values.ndim == 1 else units.weights
        return examples, units

    def _forget(self) -> None:
        forget_history(self)
        forget_weights(self)
        self.t_, self.curvature_, self.slowdown_ = 0, 0.0, 1.0

    def _publish(self, units: Units) -> None:
        weights, self.intercept_ = finite_copies(self.n_iter_, units.weights, units.biases)
        self.coef_ = weights.reshape(self.coef_.shape)

    def _solve(self, examples: Examples, units: Units) -> bool:
        if as_function(self.activation) is not ACTIVATIONS["identity"]:
            raise ValueError("solver='least_squares' needs activation='identity'.")
        weights, biases, solved = least_squares(examples, self.fit_intercept, self.alpha)
        self.n_iter_ = 1
        dtype = units.weights.dtype
        self._publish(Units(units.labels, weights.astype(dtype), biases.astype(dtype)))
        return solved

    def _trainer(self, fit: Fit, examples: Examples, units: Units) -> RowTrainer | BatchTrainer:
        rows, function = len(examples.targets), as_function(self.activation)
        size = rows if self.batch_size == "full" else min(int(self.batch_size), rows)
        steepest, at_zero = _slopes(function)
        if not (at_zero or units.weights.any()):
            # Zero weights would never move.
            spread = _STARTING_SUM / (squared_lengths(examples.inputs).mean() or 1.0) ** 0.5
            draws = fit.random.uniform(0, spread, units.weights.shape)
            units = units._replace(weights=draws.astype(units.weights.dtype))
        weights = examples.row_weights
        # A row's weight scales its own step. A batch takes the weighted mean of its rows' steps.
        sequential = self.batch_size == 1
        l2 = self.alpha * (float(weights.mean()) if sequential and weights is not None else 1)
        if self.learning_rate_init == "auto":
            lengths = squared_lengths(examples.inputs) + self.fit_intercept
            if sequential:
                length = (lengths if weights is None else lengths * weights).max()
            else:
                length = np.average(lengths, weights=weights) if size == rows else lengths.max()
            self.curvature_ = max(self.curvature_, float(length) * steepest**2 + l2)
            rate = 1 / (self.curvature_ or 1.0)
        else:
            rate = float(self.learning_rate_init)
        rate /= self.slowdown_ if self.learning_rate == "adaptive" else 1
        rule = DescentRule(delta_rule(function), bias=self.fit_intercept, l2=l2)
        if sequential:
            return RowTrainer(rule, units, examples, rate, self.n_jobs)
        return BatchTrainer(rule, units, examples, rate, size)

    def _schedule(self, rows: int, count: int, size: int) -> Schedule | None:
        if self.learning_rate != "invscaling":
            return SCHEDULES.get(self.learning_rate)
        seen = self.t_ - rows / -(-rows // size) / 2  # A schedule is asked halfway through a step.
        return lambda done: inverse_scaling(seen + done * (count * rows), self.power_t)

    def _descend(
        self,
        fit: Fit,
        examples: Examples,
        units: Units,
        epochs: int,
        held_out: Examples | None = None,
        rescales: bool = False,
    ) -> bool:
        """Trains by the delta rule. Returns False if the epochs ran out before the loss settled."""
        if rescales:
            rescaling = Rescaling.of(examples, self.fit_intercept)
            examples, units = rescaling.examples(examples), rescaling.units(units)
        trainer = self._trainer(fit, examples, units)
        rows, size = len(examples.targets), trainer.batch_size

        def learnt() -> Units:
            return rescaling.original_units(trainer.units()) if rescales else trainer.units()

        learner = InMemory(
            trainer,
            examples,
            shuffler=fit.random if self.shuffle and size < rows else None,
            schedule=self._schedule(rows, epochs, size),
            threads=1 if size == 1 else thread_count(self.n_jobs, rows * units.weights.size),
        )
        tolerance = None if self.learning_rate in SCHEDULES else self.tol
        adapts = self.learning_rate == "adaptive" and size < rows
        plateau = Plateau(trainer, tolerance, self.n_iter_no_change, adapts, self.alpha)
        loop = fit.train(
            learner,
            epochs,
            plateau,
            *recorders(self, trainer, self.history and self._mistakes(trainer, examples), learnt),
            validate=held_out and partial(self._validation, held_out),
            publish=lambda: self._publish(learnt()),
        )
        self.t_ += rows * self.n_iter_
        self.slowdown_ *= plateau.slowdown
        return tolerance is None or not loop.ran_out

    def _mistakes(
        self, trainer: RowTrainer | BatchTrainer, examples: Examples
    ) -> Callable[[], int] | None:
        if len(values := np.unique(examples.targets)) != 2:
            return None

        def count() -> int:
            _, weights, biases, *_ = trainer.units()
            with np.errstate(over="ignore", invalid="ignore"):
                sums = examples.inputs @ weights.T + biases
                outputs = as_function(self.activation).function(sums)
            wrong = (outputs > values.mean()) != (examples.targets > values.mean())
            return int(wrong.any(axis=1).sum())

        return count

    def _validation(self, held_out: Examples) -> Validation:
        sums = summed_inputs(held_out.inputs, self.coef_, self.intercept_)
        function = as_function(self.activation)
        score = Quantities(sums.shape[1]).score(function.function(sums), held_out)
        return Validation(score, mean_loss(delta_rule(function), sums, held_out))


@cache
def _slopes(activation: ActivationFunction) -> tuple[float, float]:
    """The activation's steepest slope between -2 and 2, and its slope at 0."""
    points = np.arange(-20, 21) / 10
    slopes = abs(activation.derivative(points, activation.function(points)) + np.zeros(len(points)))
    if not slopes.max() > 0:
        raise ValueError(
            f"The delta rule needs a slope, and {activation.name!r} has none: use Perceptron."
        )
    return float(slopes.max()), float(slopes[len(points) // 2])
