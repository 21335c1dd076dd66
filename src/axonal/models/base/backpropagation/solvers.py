"""Runs the solvers, with scikit-learn's arithmetic, rules for stopping and messages."""

import math
import warnings
from collections.abc import Callable

import numpy as np

from axonal.engine.buffers import Array, FloatType
from axonal.formulas.schedules import SCHEDULES, inverse_scaling
from axonal.models.base.backpropagation.settings import SolverSettings
from axonal.models.base.fitted_network import FittedNetwork
from axonal.models.base.inputs import validation_split
from axonal.models.base.targets import Classes, Targets
from axonal.models.base.training import Fit, Validation
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import thread_count
from axonal.training.lbfgs import FullBatch
from axonal.training.loop import Callback, InMemory, Loop
from axonal.training.meter import LossMeter
from axonal.training.predictor import Predictor
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer
from axonal.training.undo import UndoableTrainer

_AUTO_BATCH = 200
_SMALLEST_ADAPTIVE_RATE, _ADAPTIVE_DIVISOR = 1e-6, 5


def minimize(
    model: SolverSettings, network: Network, objective: Objective, examples: Examples
) -> tuple[int, str | None]:
    """Trains by L-BFGS. Returns the iterations, and a warning's text if it did not converge."""
    threads = thread_count(model.n_jobs, len(examples.targets) * network.multiplications)
    problem = FullBatch(network, objective, examples, model._backend(), model.alpha, threads)
    result = problem.minimize(model.max_iter, model.max_fun, model.tol)
    iterations, model.loss_ = min(result.nit, model.max_iter), result.fun
    if result.status == 0:
        return iterations, None
    return iterations, (
        f"lbfgs failed to converge after {iterations} iteration(s) (status={result.status}):\n"
        f"{result.message}\nRaise max_iter, or scale the data."
    )


def descend(
    fit: Fit,
    model: SolverSettings,
    network: Network,
    targets: Targets,
    objective: Objective,
    examples: Examples,
    held_out: Examples | None,
) -> str | None:
    """Trains for up to `max_iter` epochs. Returns the text of a warning if it did not converge."""
    rows = None
    if held_out is None and model.early_stopping:
        rows, held_out = _split(examples, model.validation_fraction, targets, fit.random)
    count = len(examples.targets if rows is None else rows)
    model.optimizer_ = optimizer = model._new_optimizer(network)
    learner = new_learner(model, network, optimizer, objective, examples, fit.random, rows)
    convergence = Convergence(model, count, network)
    validate = None
    if held_out is not None:
        predictor = Predictor(network, targets.head, model._backend())
        meter = LossMeter(network, objective, held_out, model._backend())
        validate = convergence.validating(
            lambda: Validation(
                targets.score(predictor(held_out.inputs, learner.threads), held_out),
                float(meter.measure().mean()),
            )
        )
    ran_out = False
    try:
        ran_out = fit.train(learner, model.max_iter, convergence, validate=validate).ran_out
    except KeyboardInterrupt:
        warnings.warn("Training interrupted by user.", stacklevel=4)
    if convergence.best:
        network.assign(convergence.best)
    if not ran_out:
        return None
    return (
        f"Stochastic Optimizer: Maximum iterations ({model.max_iter}) reached and the "
        "optimization hasn't converged yet."
    )


def one_epoch(
    fit: Fit,
    model: SolverSettings,
    runtime: FittedNetwork,
    new_objective: Callable[[FloatType], Objective],
    examples: Examples,
) -> None:
    """Runs the epoch of `partial_fit`, which reuses the optimizer and the compiled trainers."""
    network, rows = runtime.network, len(examples.targets)
    if "optimizer_" not in model.__dict__:
        model.optimizer_ = model._new_optimizer(network)
    batching = Batching.of(examples, _batch_size(model, rows))

    def new_trainer() -> UndoableTrainer:
        objective, backend = new_objective(network.dtype), model._backend()
        return UndoableTrainer(network, objective, model.optimizer_, batching, backend, model.alpha)

    trainer = runtime.trainer(model.optimizer_, batching, new_trainer)
    fit.undo.append(trainer.mark())
    shuffler = fit.random if model.shuffle and rows > 1 else None
    threads = thread_count(model.n_jobs, rows * network.multiplications)
    learner = InMemory(trainer, examples, shuffler=shuffler, threads=threads)
    fit.train(learner, 1, Convergence(model, rows, network))


def new_learner(
    model: SolverSettings,
    network: Network,
    optimizer: Optimizer,
    objective: Objective,
    examples: Examples,
    random: np.random.RandomState,
    rows: Array | None = None,
) -> InMemory:
    count = len(examples.targets if rows is None else rows)
    batching = Batching.of(examples, _batch_size(model, count))
    optimizer.bind(network)
    return InMemory(
        Trainer(network, objective, optimizer, batching, model._backend(), model.alpha),
        examples,
        rows=rows,
        shuffler=random if model.shuffle else None,
        schedule=SCHEDULES.get(model.learning_rate),
        threads=thread_count(model.n_jobs, count * network.multiplications),
    )


def _batch_size(model: SolverSettings, rows: int) -> int:
    if isinstance(model.batch_size, str):
        return min(_AUTO_BATCH, rows) if model.batch_size == "auto" else rows
    if model.batch_size > rows:
        warnings.warn(
            "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped",
            stacklevel=6,
        )
    return min(int(model.batch_size), rows)


def _split(
    examples: Examples, fraction: float, targets: Targets, random: np.random.RandomState
) -> tuple[Array, Examples]:
    """Holds out validation rows. Only two classes are stratified, if each can be on both sides."""
    count, strata = len(examples.targets), None
    held = math.ceil(count * fraction)
    if held < 2 or held == count:
        raise ValueError(
            f"The validation set is too small, or leaves none to train on: {held} of {count} "
            "samples. Change 'validation_fraction' or increase the size of your dataset."
        )
    if isinstance(targets, Classes) and targets.outputs == 1:
        second = examples.targets.sum()
        strata = None if 1 in (second, count - second, count - held) else examples.targets[:, 0]
    return validation_split(examples, fraction, random, strata)


class Convergence(Callback):
    """Counts the stalls, adapts the rate and stops. With `early_stopping` it keeps `best`."""

    remembered = ("best",)

    def __init__(self, model: SolverSettings, rows: int, network: Network) -> None:
        self._model, self._rows, self._network = model, rows, network
        self.best = self._weights() if model.early_stopping else []
        if "stalled_epochs_" not in model.__dict__:
            model.stalled_epochs_, model.t_ = 0, getattr(model, "t_", 0)
            model.best_loss_ = model.best_validation_score_ = None

    def validating(self, measure: Callable[[], Validation]) -> Callable[[], Validation]:
        """`measure`, with each result also taken into account here."""

        def validate() -> Validation:
            model, found = self._model, measure()
            if model.verbose:
                print(f"Validation score: {found.score:f}")
            before = (
                -math.inf if model.best_validation_score_ is None else model.best_validation_score_
            )
            if model.early_stopping:
                self._count_stall(found.score < before + model.tol)
                self.best = self._weights() if found.score > before else self.best
            model.best_validation_score_ = max(before, found.score)
            return found

        return validate

    def after_epoch(self, loop: Loop) -> None:
        model = self._model
        model.t_ += self._rows
        model.loss_ = loss = loop.loss
        if model.verbose:
            print(f"Iteration {loop.epoch}, loss = {loss:.8f}")
        if not model.early_stopping:
            least = math.inf if model.best_loss_ is None else model.best_loss_
            self._count_stall(loss > least - model.tol)
            model.best_loss_ = min(loss, least)
        if model.solver == "sgd" and model.learning_rate == "invscaling":
            factor = inverse_scaling(model.t_, model.power_t)
            model.optimizer_.rate = model.learning_rate_init * factor

    def after_segment(self, loop: Loop) -> None:
        model = self._model
        if model.stalled_epochs_ <= model.n_iter_no_change:
            return
        adaptive = model.solver == "sgd" and model.learning_rate == "adaptive"
        if adaptive and model.optimizer_.rate > _SMALLEST_ADAPTIVE_RATE:
            model.optimizer_.rate /= _ADAPTIVE_DIVISOR
            model.stalled_epochs_ = 0
            action = f"Setting learning rate to {model.optimizer_.rate:f}"
        else:
            loop.stopped = True
            action = "Learning rate too small. Stopping." if adaptive else "Stopping."
        if model.verbose:
            watched = "Validation score" if model.early_stopping else "Training loss"
            print(
                f"{watched} did not improve more than tol={model.tol:f} for "
                f"{model.n_iter_no_change:.0f} consecutive epochs. {action}"
            )

    def _count_stall(self, stalled: bool) -> None:
        self._model.stalled_epochs_ = self._model.stalled_epochs_ + 1 if stalled else 0

    def _weights(self) -> list[Array]:
        return [weights.copy() for weights in self._network.weights]
