"""The training settings that the MLP and Network estimators share, and their constraints."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, Options, StrOptions

from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import SGD, Adam
from axonal.training.backend import EXECUTORS, Backend
from axonal.training.trainer import Optimizer

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
BELOW_ONE = Interval(Real, 0, 1, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")
DEVICES = StrOptions({"cpu", "cuda"})
JOBS = [None, COUNT, Interval(Integral, None, -1, closed="right")]

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(field_specifiers=(field,))
def estimator(cls: _Class) -> _Class:
    """Writes the constructor from the fields. scikit-learn supplies the rest."""
    return dataclass(eq=False, repr=False)(cls)  # type: ignore[return-value]


@dataclass(eq=False, repr=False, kw_only=True)
class TrainingSettings(BaseEstimator):
    # As in scikit-learn's MLP.
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 0.0001
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-08
    n_iter_no_change: float = 10
    max_fun: int = 15000
    # Axonal's own.
    weight_decay: float = 0.01
    callback: Callable[[Any], bool | None] | None = None
    progress: bool = False
    precision: str | None = None
    executor: str = "cpu"
    device: str = "cpu"
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "solver": [StrOptions({"lbfgs", "sgd", "adam", "adamw"})],
        "alpha": [NOT_NEGATIVE],
        "batch_size": [StrOptions({"auto", "full"}), COUNT],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive", *SCHEDULES})],
        "learning_rate_init": [POSITIVE],
        "power_t": [NOT_NEGATIVE],
        "max_iter": [COUNT],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
        "tol": [NOT_NEGATIVE],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "momentum": [Interval(Real, 0, 1, closed="both")],
        "nesterovs_momentum": ["boolean"],
        "early_stopping": ["boolean"],
        "validation_fraction": [BELOW_ONE],
        "beta_1": [BELOW_ONE],
        "beta_2": [BELOW_ONE],
        "epsilon": [POSITIVE],
        "n_iter_no_change": [COUNT, Options(Real, {np.inf})],
        "max_fun": [COUNT],
        "weight_decay": [NOT_NEGATIVE],
        "callback": [callable, None],
        "progress": ["boolean"],
        "precision": [StrOptions({"float64", "float32", "bfloat16"}), None],
        "executor": [StrOptions(set(EXECUTORS))],
        "device": [DEVICES],
        "n_jobs": JOBS,
    }

    def _backend(self) -> Backend:
        return Backend(self.executor, self.precision == "bfloat16", self.device)

    def _dtype(self, natural: Any) -> np.dtype[Any]:
        if self.precision is None:
            return np.dtype(np.float32 if natural == np.float32 else np.float64)
        return np.dtype(np.float64 if self.precision == "float64" else np.float32)

    def _new_optimizer(self) -> Optimizer:
        rate = float(self.learning_rate_init)
        if self.solver == "sgd":
            return Optimizer(SGD(float(self.momentum), bool(self.nesterovs_momentum)), rate)
        rule = Adam(float(self.beta_1), float(self.beta_2), float(self.epsilon))
        return Optimizer(rule, rate, float(self.weight_decay) if self.solver == "adamw" else 0.0)
