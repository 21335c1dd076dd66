"""Widrow and Hoff's adaptive linear units, and the delta rule through any activation."""

import warnings
from dataclasses import KW_ONLY
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.bank import Rule, Units
from axonal.formulas.activations import ACTIVATIONS, ActivationFunction
from axonal.formulas.rules import delta_rule
from axonal.formulas.schedules import SCHEDULES, inverse_scaling
from axonal.models.base.settings import BELOW_ONE, COUNT, JOBS, NOT_NEGATIVE, POSITIVE, estimator
from axonal.models.linear.batched_layer import BatchTrainer
from axonal.models.linear.least_squares import least_squares
from axonal.models.linear.sequential import RowTrainer
from axonal.models.linear.single_layer import (
    SingleLayer,
    examples_of,
    finite_copies,
    row_weights,
    squared_lengths,
    starting_units,
    summed_inputs,
)
from axonal.training.backend import thread_count
from axonal.training.loop import Schedule, epochs
from axonal.training.plateau import Plateau
from axonal.training.rows import Examples

_ADAPTIVE_DIVISOR = 5
_STARTING_SUM = 0.01


def _learns_in_steps(model: "Adaline") -> bool:
    if model.solver != "delta":
        raise AttributeError("partial_fit needs solver='delta'.")
    return True


@estimator
class Adaline(MultiOutputMixin, RegressorMixin, SingleLayer):
    """Minimises the mean of `½ (activation(w·x + b) - y)²`, plus `alpha / 2 · Σ w²`.

    `batch_size` is 1 for the sequential rule, a number of rows, or "full". With the identity,
    `solver="least_squares"` finds the minimum directly.
    """

    activation: str | ActivationFunction = "identity"
    _: KW_ONLY
    solver: str = "delta"
    batch_size: int | str = 1
    learning_rate: str = "adaptive"
    learning_rate_init: float | str = "auto"
    power_t: float = 0.25
    alpha: float = 0.0
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 0.001
    n_iter_no_change: int = 5
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    warm_start: bool = False
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "activation": [StrOptions(set(ACTIVATIONS)), ActivationFunction],
        "solver": [StrOptions({"delta", "least_squares"})],
        "batch_size": [COUNT, StrOptions({"full"})],
        "learning_rate": [StrOptions({"adaptive", "constant", "invscaling", *SCHEDULES})],
        "learning_rate_init": [POSITIVE, StrOptions({"auto"})],
        "power_t": [NOT_NEGATIVE],
        "alpha": [NOT_NEGATIVE],
        "fit_intercept": ["boolean"],
        "max_iter": [COUNT],
        "tol": [BELOW_ONE, None],
        "n_iter_no_change": [COUNT],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
        "warm_start": ["boolean"],
        "n_jobs": JOBS,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` is a vector, or has a column for each output."""
        with self._fitting():
            examples, units = self._prepare(X, y, sample_weight, self.warm_start)
            self._forget()
            if self.solver == "delta":
                done = self._descend(examples, units, self.max_iter) or self.tol is None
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
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these rows."""
        with self._fitting():
            if self.learning_rate in SCHEDULES:
                raise ValueError(
                    f"learning_rate={self.learning_rate!r} needs a whole run: use fit."
                )
            examples, units = self._prepare(X, y, sample_weight, may_resume=True)
            if not self.__sklearn_is_fitted__():
                self._forget()
            self._descend(examples, units, 1)
        return self

    def predict(self, X: Any) -> Array:
        sums = summed_inputs(self._checked_inputs(X), self.coef_, self.intercept_)
        outputs = np.asarray(self._function().function(sums), sums.dtype)
        return outputs[:, 0] if self.coef_.ndim == 1 else outputs

    def _function(self) -> ActivationFunction:
        return ACTIVATIONS[self.activation] if isinstance(self.activation, str) else self.activation

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, may_resume: bool
    ) -> tuple[Examples, Units]:
        self._require_targets(y)
        resumes = may_resume and self.__sklearn_is_fitted__()
        X = self._checked_inputs(X, reset=not resumes)
        if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iuf"):
            y = check_array(y, ensure_2d=False, dtype=(np.float64, np.float32), input_name="y")
        self._one_output = y.ndim == 1
        examples = examples_of(X, y[:, None] if y.ndim == 1 else y, row_weights(sample_weight, X))
        earlier = (self.coef_, self.intercept_) if resumes else ()
        return examples, starting_units(np.arange(examples.targets.shape[1]), X, *earlier)

    def _forget(self) -> None:
        self.t_ = 0
        self.loss_curve_: list[float] = []
        self._curvature, self._slowdown = 0.0, 1.0

    def _publish(self, weights: Array, biases: Array) -> None:
        weights, self.intercept_ = finite_copies(self.n_iter_, weights, biases)
        self.coef_: Array = weights[0] if self._one_output else weights

    def _solve(self, examples: Examples, units: Units) -> bool:
        if self._function() is not ACTIVATIONS["identity"]:
            raise ValueError("solver='least_squares' needs activation='identity'.")
        weights, biases, solved = least_squares(examples, self.fit_intercept, self.alpha)
        self.n_iter_ = 1
        self._publish(weights.astype(units.weights.dtype), biases.astype(units.weights.dtype))
        return solved

    def _trainer(self, examples: Examples, units: Units) -> RowTrainer | BatchTrainer:
        rows, function = len(examples.targets), self._function()
        size = rows if self.batch_size == "full" else min(int(self.batch_size), rows)
        steepest, at_zero = _slopes(function)
        if not (at_zero or units.weights.any()):
            # Zero weights would never move.
            spread = _STARTING_SUM / (squared_lengths(examples.inputs).mean() or 1.0) ** 0.5
            draws = check_random_state(self.random_state).uniform(0, spread, units.weights.shape)
            units = units._replace(weights=draws.astype(units.weights.dtype))
        weights = None if examples.weights is None else examples.weights[:, 0]
        # A row's weight scales its own step. A batch takes the weighted mean of its rows' steps.
        sequential = self.batch_size == 1
        l2 = self.alpha * (float(weights.mean()) if sequential and weights is not None else 1)
        if self.learning_rate_init == "auto":
            lengths = squared_lengths(examples.inputs) + self.fit_intercept
            if sequential:
                length = (lengths if weights is None else lengths * weights).max()
            else:
                length = np.average(lengths, weights=weights) if size == rows else lengths.max()
            self._curvature = max(self._curvature, float(length) * steepest**2 + l2)
            rate = 1 / (self._curvature or 1.0)
        else:
            rate = float(self.learning_rate_init)
        rate /= self._slowdown if self.learning_rate == "adaptive" else 1
        rule = Rule(delta_rule(function), bias=self.fit_intercept, l2=l2)
        if sequential:
            return RowTrainer(rule, units, examples, rate, self.n_jobs)
        return BatchTrainer(rule, units, examples, rate, size)

    def _schedule(self, rows: int, count: int, size: int) -> Schedule | None:
        if self.learning_rate != "invscaling":
            return SCHEDULES.get(self.learning_rate)
        seen = self.t_ - rows / -(-rows // size) / 2  # A schedule is asked halfway through a step.
        return lambda done: inverse_scaling(seen + done * (count * rows), self.power_t)

    def _descend(self, examples: Examples, units: Units, count: int) -> bool:
        """Says whether the loss has stopped falling, or a schedule has run its course."""
        trainer, rows = self._trainer(examples, units), len(examples.targets)
        size = trainer.batching.size
        threads = 1 if size == 1 else thread_count(self.n_jobs, rows * units.weights.size)
        shuffler = check_random_state(self.random_state) if self.shuffle and size < rows else None
        schedule = self._schedule(rows, count, size)
        done = self.learning_rate in SCHEDULES
        plateau = Plateau(None if done else self.tol, self.n_iter_no_change)
        adapts, curve = self.learning_rate == "adaptive" and size < rows, plateau.curve
        for loss in epochs(
            trainer, examples, count, shuffler=shuffler, schedule=schedule, threads=threads
        ):
            if self.alpha:
                loss += 0.5 * self.alpha * float(np.square(trainer.units().weights).sum())
            if not plateau.is_reached(loss):
                continue
            if adapts and plateau.has_gained:
                trainer.optimizer.rate /= _ADAPTIVE_DIVISOR
                self._slowdown *= _ADAPTIVE_DIVISOR
                plateau.begin_again()
            elif done := not plateau.is_rising():
                break
        self.n_iter_ = len(curve)
        self._publish(*trainer.units()[1:3])
        self.t_ += rows * len(curve)
        self.loss_curve_ += curve
        return done


@cache
def _slopes(activation: ActivationFunction) -> tuple[float, float]:
    """The steepest near 0, and the one at 0."""
    points = np.arange(-20, 21) / 10
    slopes = abs(activation.derivative(points, activation.function(points)) + np.zeros(len(points)))
    if not slopes.max() > 0:
        raise ValueError(
            f"The delta rule needs a slope, and {activation.name!r} has none: use Perceptron."
        )
    return float(slopes.max()), float(slopes[len(points) // 2])
