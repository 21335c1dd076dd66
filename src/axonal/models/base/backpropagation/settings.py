"""The parameters of the solvers, and what the solvers remember."""

import math
import zlib
from dataclasses import KW_ONLY
from numbers import Real
from typing import Annotated, Literal

from axonal.formulas.updates import SGD, Adam
from axonal.models.base.estimator import estimator, fitted
from axonal.models.base.parameters import (
    BelowOne,
    Count,
    Device,
    ExecutorName,
    Jobs,
    NotNegative,
    Positive,
    Precision,
    RateSchedule,
    Seed,
    Share,
    Verbosity,
)
from axonal.models.base.sklearn_private import Options
from axonal.nn.network import Network
from axonal.training.backend import Backend
from axonal.training.trainer import Optimizer


@estimator
class SolverSettings:
    """Those up to `max_fun` are scikit-learn's, with its defaults.

    Parameters
    ----------
    solver
        "adam" and "sgd" take a step for each batch, and "adamw" is Adam with `weight_decay`.
        "lbfgs" sees all rows at once, which suits small data. It has no epochs.
    alpha
        The L2 penalty. A batch adds `alpha / 2` times the sum of the squared weights to its loss.
    batch_size
        The rows in a step. "auto" is 200, and "full" is all of them.
    learning_rate
        How the rate changes. With "sgd", "invscaling" divides it by the rows seen to the power
        `power_t`, and "adaptive" divides it by 5 at each stall. "linear", "cosine" and
        "warmup_linear" bring it to 0 over `max_iter` epochs.
    learning_rate_init
        The learning rate at the start.
    power_t
        The exponent of "invscaling".
    max_iter
        The most epochs, or the most iterations of "lbfgs".
    tol
        An epoch is a stall if it improves the loss, or the validation score, by less than this.
        For "lbfgs" it bounds the gradient.
    momentum
        The share of its last step that "sgd" takes again.
    nesterovs_momentum
        Whether "sgd" looks ahead along its momentum.
    early_stopping
        Whether to stop by the score on validation rows, and keep the weights that scored best.
    validation_fraction
        The share of the rows that `early_stopping` holds out, unless `fit` gets `X_val`.
    beta_1
        How slowly Adam forgets the mean of the gradients.
    beta_2
        How slowly Adam forgets the mean of their squares.
    epsilon
        What Adam adds to the root of that mean before it divides by it.
    n_iter_no_change
        Training stops after more than this many stalls in a row.
    max_fun
        The most evaluations of the loss by "lbfgs".
    weight_decay
        A step of "adamw" shrinks the weights by this times the learning rate.

    Attributes
    ----------
    loss_ : float
        The latest training loss.
    best_loss_ : float or None
        The lowest training loss, or None with `early_stopping`.
    best_validation_score_ : float or None
        The highest of `validation_scores_`.
    stalled_epochs_ : int
        The stalls in a row so far.
    """

    _: KW_ONLY
    solver: Literal["lbfgs", "sgd", "adam", "adamw"] = "adam"
    alpha: NotNegative = 0.0001
    batch_size: Count | Literal["auto", "full"] = "auto"
    learning_rate: RateSchedule = "constant"
    learning_rate_init: Positive = 0.001
    power_t: NotNegative = 0.5
    max_iter: Count = 200
    shuffle: bool = True
    random_state: Seed = None
    tol: NotNegative = 0.0001
    verbose: Verbosity = False
    warm_start: bool = False
    momentum: Share = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: BelowOne = 0.1
    beta_1: BelowOne = 0.9
    beta_2: BelowOne = 0.999
    epsilon: Positive = 1e-08
    n_iter_no_change: Count | Annotated[float, Options(Real, {math.inf})] = 10
    max_fun: Count = 15000
    weight_decay: NotNegative = 0.01
    precision: Precision = None
    executor: ExecutorName = "cpu"
    device: Device = "cpu"
    n_jobs: Jobs = None

    loss_: float = fitted()
    best_loss_: float | None = fitted()
    best_validation_score_: float | None = fitted()
    stalled_epochs_: int = fitted()
    t_: int = fitted()
    optimizer_: Optimizer = fitted()

    def _backend(self) -> Backend:
        return Backend(self.executor, self.precision == "bfloat16", self.device)

    def _new_optimizer(self, network: Network) -> Optimizer:
        rate = float(self.learning_rate_init)
        # Drawn from the weights, so that dropout leaves scikit-learn's order of draws alone.
        seed = zlib.crc32(b"".join(weights[0].tobytes() for weights in network.weights))
        if self.solver == "sgd":
            return Optimizer(
                SGD(float(self.momentum), bool(self.nesterovs_momentum)), rate, 0.0, seed
            )
        rule = Adam(float(self.beta_1), float(self.beta_2), float(self.epsilon))
        decay = float(self.weight_decay) if self.solver == "adamw" else 0.0
        return Optimizer(rule, rate, decay, seed)
