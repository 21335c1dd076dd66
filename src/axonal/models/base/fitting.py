"""`fit` and `partial_fit` for the MLP and Network estimators, with scikit-learn's arithmetic."""

import warnings
import zlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter, is_
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, validate_data

from axonal.engine.buffers import Array
from axonal.formulas.schedules import SCHEDULES
from axonal.models.base.fitted import FittedNetwork, Runtime
from axonal.models.base.history import EpochHistory
from axonal.models.base.refitting import unchanged_on_failure
from axonal.models.base.row_values import check_some_weight
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import thread_count
from axonal.training.lbfgs import FullBatch
from axonal.training.loop import check_weights, epochs
from axonal.training.meter import LossMeter
from axonal.training.progress import progress_bar
from axonal.training.rows import Examples, finite_feed
from axonal.training.trainer import Batching, Trainer

_AUTO_BATCH = 200
_KEPT_TRAINERS = 4


class TrainableNetwork(EpochHistory, FittedNetwork):
    n_outputs_: int

    @abstractmethod
    def _new_layers(self, outputs: int) -> Sequence[Layer]: ...

    @abstractmethod
    def _checked_targets(self, y: Any) -> Any: ...

    @abstractmethod
    def _learn_targets(self, y: Any, classes: Any = None) -> None:
        """Sets `n_outputs_`, `out_activation_` and what else depends on the kind of target."""

    @abstractmethod
    def _encode(self, y: Any, sample_weight: Array | None) -> tuple[Array, Array | None]:
        """The targets as a matrix of numbers, and the weight of each row."""

    @abstractmethod
    def _objective(self, dtype: np.dtype[Any]) -> Objective: ...

    @abstractmethod
    def _validation_score(self, outputs: Array, examples: Examples) -> float: ...

    def _check_continuation(self, y: Any, whole: bool) -> None:
        """Raises unless training can go on with these targets, and with the present settings."""

    def _strata(self, examples: Examples) -> Array | None:
        return None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Trains from new weights or, with `warm_start`, from the present ones.

        `X_val` and `y_val` are scored after each epoch, and replace `early_stopping`'s own split.
        """
        self._validate_params()
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        if self.solver == "lbfgs" and X_val is not None:
            raise ValueError("The solver 'lbfgs' has no epochs to validate: leave out X_val.")
        random = check_random_state(self.random_state)
        with unchanged_on_failure(self):
            if self.warm_start and self.__sklearn_is_fitted__():
                runtime, examples = self._resume(X, y, sample_weight, whole=True)
            else:
                runtime, examples = self._start(X, y, sample_weight, random)
            held_out = rows = None
            if X_val is not None:
                X_val = self._checked_inputs(X_val, runtime.network.inputs)
                held_out = self._examples(X_val, self._checked_targets(y_val), None)
            elif self.early_stopping and self.solver != "lbfgs":
                rows, held_out = self._split(examples, random)
        if self.solver == "lbfgs":
            self._fit_lbfgs(runtime, examples)
        else:
            self._start_optimizer(runtime.network)
            self._fit_epochs(runtime, examples, random, rows, held_out)
        runtime.trainers.clear()
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        settings = _settings_getter(type(self))(self)
        checked = self._runtime.checked_settings if "_runtime" in self.__dict__ else ()
        changed = not (checked and all(map(is_, settings, checked)))
        if changed:
            self._validate_params()
            if self.early_stopping:
                raise ValueError("partial_fit does not support early_stopping=True")
            if self.learning_rate in SCHEDULES:
                raise ValueError(
                    f"learning_rate={self.learning_rate!r} needs a whole run: use fit."
                )
        random = None
        if self.__sklearn_is_fitted__():
            runtime, examples = self._resume(X, y, sample_weight, whole=False)
        else:
            random = check_random_state(self.random_state)
            with unchanged_on_failure(self):
                runtime, examples = self._start(X, y, sample_weight, random, classes)
        if changed:
            runtime.checked_settings = settings
            runtime.trainers.clear()
        if "_optimizer" not in self.__dict__:
            self._start_optimizer(runtime.network)
        if random is None and self.shuffle and len(examples.targets) > 1:
            random = check_random_state(self.random_state)
        self._fit_epochs(runtime, examples, random, partial=True)
        return self

    def _start(
        self, X: Any, y: Any, sample_weight: Any, random: np.random.RandomState, classes: Any = None
    ) -> tuple[Runtime, Examples]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X = validate_data(self, X, accept_sparse="csr", ensure_all_finite=False)
        y = self._checked_targets(y)
        self._learn_targets(y, classes)
        dtype = self._dtype(X.dtype)
        outputs = self.n_outputs_ * self._objective(dtype).loss.parts
        network = Network(self._new_layers(outputs), X.shape[1], dtype)
        if network.output_grid:
            raise ValueError("The layers end in images: add a Flatten or a GlobalPool.")
        if network.mixes_rows and self.solver == "lbfgs":
            raise ValueError("BatchNorm needs mini-batches: use a solver other than 'lbfgs'.")
        if network.outputs != outputs:
            raise ValueError(f"The layers give {network.outputs} outputs, but y needs {outputs}.")
        examples = self._examples(X, y, sample_weight, network.dtype)
        network.initialize(random)
        self._forget_history()
        return self._adopt(network), examples

    def _resume(self, X: Any, y: Any, sample_weight: Any, whole: bool) -> tuple[Runtime, Examples]:
        runtime = self._current()
        X, y = self._checked_inputs(X, runtime.network.inputs), self._checked_targets(y)
        self._check_continuation(y, whole)
        examples = self._examples(X, y, sample_weight)
        return (runtime if runtime.views else self._adopt(runtime.network)), examples

    def _examples(self, X: Any, y: Any, sample_weight: Any, dtype: Any = None) -> Examples:
        dtype = dtype or self._runtime.network.dtype
        if X.shape[0] != y.shape[0]:
            check_consistent_length(X, y)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, X, dtype=np.float64)
        targets, weights = self._encode(y, sample_weight)
        if weights is not None:
            check_some_weight(weights)
            weights = finite_feed(weights[:, None], dtype, "sample_weight")
        return Examples(finite_feed(X, dtype, "X"), finite_feed(targets, dtype, "y"), weights)

    def _split(self, examples: Examples, random: np.random.RandomState) -> tuple[Array, Examples]:
        count = len(examples.targets)
        held = int(np.ceil(count * self.validation_fraction))
        if held < 2 or held == count:
            raise ValueError(
                f"The validation set is too small, or leaves none to train on: {held} of {count} "
                "samples. Change 'validation_fraction' or increase the size of your dataset."
            )
        strata = self._strata(examples) if count - held > 1 else None
        kept, out = train_test_split(
            np.arange(count), test_size=held, random_state=random, stratify=strata
        )
        held_out = examples.take(out)
        if held_out.weights is not None and not held_out.weights.any():
            raise ValueError("Every row of the validation set has weight zero.")
        return kept, held_out

    def _start_optimizer(self, network: Network) -> None:
        self._optimizer = self._new_optimizer()
        # Drawn from the weights, so that dropout leaves scikit-learn's order of draws alone.
        self._optimizer.noise_seed = zlib.crc32(b"".join(w[0].tobytes() for w in network.weights))

    def _fit_lbfgs(self, runtime: Runtime, examples: Examples) -> None:
        network = runtime.network
        threads = thread_count(self.n_jobs, len(examples.targets) * network.multiplications)
        problem = FullBatch(
            network, self._objective(network.dtype), examples, self._backend(), self.alpha, threads
        )
        result = problem.minimize(self.max_iter, self.max_fun, self.tol)
        self.n_iter_, self.loss_ = min(result.nit, self.max_iter), result.fun
        if result.status != 0:
            warnings.warn(
                f"lbfgs failed to converge after {self.n_iter_} iteration(s) "
                f"(status={result.status}):\n"
                f"{result.message}\nRaise max_iter, or scale the data.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _trainer(self, runtime: Runtime, examples: Examples, rows: int) -> Trainer:
        size = int({"auto": _AUTO_BATCH, "full": rows}.get(str(self.batch_size), self.batch_size))
        if size > rows and self.batch_size != "auto":
            warnings.warn(
                "Got `batch_size` less than 1 or larger than sample size. "
                "It is going to be clipped",
                stacklevel=4,
            )
        if runtime.bound_optimizer is not self._optimizer:
            self._optimizer.bind(runtime.network)
            runtime.bound_optimizer = self._optimizer
            runtime.trainers.clear()
        batching = Batching.of(examples, min(size, rows))
        if batching not in runtime.trainers:
            if len(runtime.trainers) == _KEPT_TRAINERS:
                runtime.trainers.clear()
            runtime.trainers[batching] = Trainer(
                runtime.network,
                self._objective(runtime.network.dtype),
                self._optimizer,
                batching,
                self._backend(),
                self.alpha,
            )
        return runtime.trainers[batching]

    def _fit_epochs(
        self,
        runtime: Runtime,
        examples: Examples,
        random: np.random.RandomState | None,
        rows: Array | None = None,
        held_out: Examples | None = None,
        partial: bool = False,
    ) -> None:
        network = runtime.network
        row_count = len(examples.targets if rows is None else rows)
        count = 1 if partial else self.max_iter
        threads = thread_count(self.n_jobs, row_count * network.multiplications)
        losses = epochs(
            self._trainer(runtime, examples, row_count),
            examples,
            count,
            rows=rows,
            shuffler=random if self.shuffle else None,
            schedule=SCHEDULES.get(self.learning_rate),
            threads=threads,
        )
        validate = held_out and self._validator(runtime, held_out, threads)
        best = [weights.copy() for weights in network.weights] if self.early_stopping else None
        self._begin_history(validating=held_out is not None)
        try:
            with progress_bar(count, self.progress and not partial) as advance:
                for loss in losses:
                    self._record_loss(loss, row_count)
                    if validate and self._record_validation(*validate()) and best:
                        best = [weights.copy() for weights in network.weights]
                    advance(1)
                    stopped = self.callback is not None and self.callback(self)
                    if self._has_converged() or stopped:
                        break
                else:
                    if not partial:
                        warnings.warn(
                            f"Stochastic Optimizer: Maximum iterations ({count}) reached and the "
                            "optimization hasn't converged yet.",
                            ConvergenceWarning,
                            stacklevel=3,
                        )
        except KeyboardInterrupt:
            warnings.warn("Training interrupted by user.", stacklevel=3)
        if best:
            network.assign(best)
        check_weights(network, self.n_iter_)

    def _validator(
        self, runtime: Runtime, held_out: Examples, threads: int
    ) -> Callable[[], tuple[float, float]]:
        """A function that gives the present score and loss on held-out rows."""
        network = runtime.network
        predictor = self._predictor(runtime, network.dtype)
        meter = LossMeter(network, self._objective(network.dtype), held_out, self._backend())
        return lambda: (
            self._validation_score(predictor(held_out.inputs, threads), held_out),
            float(meter.measure().mean()),
        )


@cache
def _settings_getter(estimator_class: Any) -> Callable[[Any], tuple[Any, ...]]:
    return attrgetter(*(setting.name for setting in fields(estimator_class)))
