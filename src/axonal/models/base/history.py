"""What the MLP and Network estimators record after each epoch, and when that makes them stop."""

import math
from typing import Any

from axonal.formulas.schedules import inverse_scaling
from axonal.models.base.settings import TrainingSettings
from axonal.training.trainer import Optimizer

_SMALLEST_ADAPTIVE_RATE = 1e-6
_ADAPTIVE_DIVISOR = 5


class EpochHistory(TrainingSettings):
    """The rules, attributes and messages are scikit-learn's."""

    n_iter_: int
    t_: int
    loss_: float
    loss_curve_: list[float]
    best_loss_: Any
    validation_scores_: Any
    validation_loss_curve_: Any
    best_validation_score_: Any
    _no_improvement_count: int
    _optimizer: Optimizer

    def _forget_history(self) -> None:
        for name in EpochHistory.__annotations__:
            self.__dict__.pop(name, None)
        self.n_iter_ = self.t_ = 0

    def _begin_history(self, validating: bool) -> None:
        self.n_iter_ = 0
        if "loss_curve_" not in self.__dict__:
            self.loss_curve_ = []
            self._no_improvement_count = 0
            self.best_loss_ = self.best_validation_score_ = None
            self.validation_scores_ = self.validation_loss_curve_ = None
        if not self.early_stopping and self.best_loss_ is None:
            self.best_loss_ = math.inf
        if validating and self.validation_scores_ is None:
            self.validation_scores_, self.validation_loss_curve_ = [], []
            self.best_validation_score_ = -math.inf

    def _record_loss(self, loss: float, rows: int) -> None:
        self.n_iter_ += 1
        self.t_ += rows
        self.loss_ = loss
        self.loss_curve_.append(loss)
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {loss:.8f}")
        if not self.early_stopping:
            self._count_stall(loss > self.best_loss_ - self.tol)
            self.best_loss_ = min(loss, self.best_loss_)
        if self.solver == "sgd" and self.learning_rate == "invscaling":
            self._optimizer.rate = self.learning_rate_init * inverse_scaling(self.t_, self.power_t)

    def _record_validation(self, score: float, loss: float) -> bool:
        """Says whether the score is the best so far."""
        self.validation_scores_.append(score)
        self.validation_loss_curve_.append(loss)
        if self.verbose:
            print(f"Validation score: {score:f}")
        before = self.best_validation_score_
        if self.early_stopping:
            self._count_stall(score < before + self.tol)
        self.best_validation_score_ = max(before, score)
        return score > before

    def _count_stall(self, stalled: bool) -> None:
        self._no_improvement_count = self._no_improvement_count + 1 if stalled else 0

    def _has_converged(self) -> bool:
        if self._no_improvement_count <= self.n_iter_no_change:
            return False
        adaptive = self.solver == "sgd" and self.learning_rate == "adaptive"
        goes_on = adaptive and self._optimizer.rate > _SMALLEST_ADAPTIVE_RATE
        if goes_on:
            self._optimizer.rate /= _ADAPTIVE_DIVISOR
            self._no_improvement_count = 0
            action = f"Setting learning rate to {self._optimizer.rate:f}"
        else:
            action = "Learning rate too small. Stopping." if adaptive else "Stopping."
        if self.verbose:
            watched = "Validation score" if self.early_stopping else "Training loss"
            print(
                f"{watched} did not improve more than tol={self.tol:f} for "
                f"{self.n_iter_no_change:.0f} consecutive epochs. {action}"
            )
        return not goes_on
