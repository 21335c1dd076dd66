"""What the two Boltzmann machines share: their settings, their training and their chains."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from operator import is_
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import binarize
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from axonal.engine.buffers import Array
from axonal.formulas.losses import Loss
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import SGD
from axonal.models.base.refitting import unchanged_on_failure
from axonal.models.base.settings import BELOW_ONE, COUNT, NOT_NEGATIVE, TrainingSettings
from axonal.models.generative.chains import run_chains
from axonal.models.generative.unsupervised import column_means, part_predictor
from axonal.nn.energy import Machine
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend, thread_count
from axonal.training.loop import DivergenceError, check_weights, epochs
from axonal.training.predictor import Predictor
from axonal.training.progress import progress_bar
from axonal.training.rows import Examples, as_feed
from axonal.training.trainer import Batching, Optimizer, Trainer

_OUTPUT_AS_LOSS = Objective(Loss(lambda gap, _: gap, lambda gap, _: 1.0))
_AS_IN_MLP = ("shuffle", "verbose", "random_state", "progress", "precision", "executor", "n_jobs")
_KEPT_TRAINERS = 4

_Machine = TypeVar("_Machine", bound=Machine)


class _Runtime(NamedTuple):
    """What is derived from the attributes, and never saved. It holds while `source` is the same."""

    network: Network
    source: Sequence[Any]
    predictors: dict[str, Predictor]
    trainers: dict[Batching, Trainer]


@dataclass(eq=False, repr=False, kw_only=True)
class EnergyModel(BaseEstimator, ABC, Generic[_Machine]):
    """The public weights are views of the engine's. Arrays assigned instead are copied in."""

    batch_size: int = 10
    n_iter: int = 10
    momentum: float = 0.0
    weight_decay: float = 0.0
    schedule: str = "constant"
    shuffle: bool = True
    binarize: float | None = None
    verbose: bool | int = 0
    random_state: int | np.random.RandomState | None = None
    progress: bool = False
    precision: str | None = None
    executor: str = "cpu"
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "batch_size": [COUNT],
        "n_iter": [Interval(Integral, 0, None, closed="left")],
        "momentum": [BELOW_ONE],
        "weight_decay": [NOT_NEGATIVE],
        "schedule": [StrOptions({"constant", *SCHEDULES})],
        "binarize": [Interval(Real, None, None, closed="neither"), None],
        **{name: TrainingSettings._parameter_constraints[name] for name in _AS_IN_MLP},
    }
    _learned: ClassVar[tuple[str, ...]]
    """The names of the weights, in the network's order, and last that of the chains."""

    _dtype: ClassVar[Any] = TrainingSettings._dtype

    @abstractmethod
    def _new_chains(self, features: int, dtype: np.dtype[Any]) -> Array:
        """One chain, as wide as the settings ask for."""

    @abstractmethod
    def _new_machine(self, features: int, chains: Array) -> _Machine: ...

    @abstractmethod
    def _in_range(self, X: Any) -> Any:
        """Raises unless the visible units can take these values."""

    @abstractmethod
    def _start_biases(self, means: Array) -> None: ...

    @abstractmethod
    def _rate(self) -> float: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """`n_iter` epochs from new weights. Ctrl-C ends it, and keeps what was learnt."""
        with unchanged_on_failure(self):
            X = self._start(X)
            try:
                self._train(X, self.n_iter, self.schedule)
            except KeyboardInterrupt:
                warnings.warn("Training interrupted by user.", stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One epoch on these rows, at the full learning rate."""
        with unchanged_on_failure(self):
            self._train(self._rows(X) if self.__sklearn_is_fitted__() else self._start(X), 1)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return all(name in self.__dict__ for name in self._learned)

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in super().__getstate__().items() if name != "_runtime"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._current()

    def _backend(self) -> Backend:
        return Backend(self.executor, self.precision == "bfloat16")

    def _source(self) -> list[Any]:
        return [getattr(self, n) for n in (*self._learned, *(field.name for field in fields(self)))]

    def _adopt(self, chains: Array, weights: Sequence[Any] | None = None) -> Network:
        features = self.n_features_in_
        network = Network([self._new_machine(features, chains)], features, chains.dtype, weights)
        matrix, *biases = network.weights
        for name, array in zip(
            self._learned, (matrix.T, *(bias[0] for bias in biases), chains), strict=True
        ):
            setattr(self, name, array)
        self._runtime = _Runtime(network, self._source(), {}, {})
        return network

    def _current(self) -> _Runtime:
        if "_runtime" not in self.__dict__ or not all(
            map(is_, self._source(), self._runtime.source)
        ):
            check_is_fitted(self)
            self._validate_params()
            matrix, *biases, chains = (np.asarray(getattr(self, name)) for name in self._learned)
            self._adopt(chains.astype(self._dtype(matrix.dtype)), [matrix.T, *biases])
        return self._runtime

    def _machine(self) -> _Machine:
        return self._current().network.layers[0]  # type: ignore[return-value]

    def _rows(self, X: Any, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        X = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=(np.float64, np.float32),
            ensure_all_finite=False,
        )
        return self._binarized(X)

    def _binarized(self, X: Any) -> Any:
        return self._in_range(X if self.binarize is None else binarize(X, threshold=self.binarize))

    def _start(self, X: Any) -> Any:
        self._validate_params()
        X = self._rows(X, reset=True)
        seed = check_random_state(self.random_state).randint(2**31)
        self.random_state_ = random = np.random.RandomState(seed)
        self._adopt(self._new_chains(X.shape[1], self._dtype(X.dtype))).initialize(random)
        self._start_biases(column_means(X))
        self._optimizer = Optimizer(SGD(), 0.0, noise_seed=random.randint(NOISE_RANGE))
        self.loss_curve_: list[float] = []
        self.n_iter_ = 0
        return X

    def _trainer(self, batching: Batching) -> Trainer:
        chains = getattr(self, self._learned[-1])
        if len(chains) < batching.size:
            setattr(self, self._learned[-1], np.resize(chains, (batching.size, chains.shape[1])))
        network, _, _, trainers = self._current()
        if batching not in trainers:
            if len(trainers) in (0, _KEPT_TRAINERS):
                trainers.clear()
                earlier, rule = self._optimizer, SGD(float(self.momentum))
                state = earlier.state if earlier.rule.state_count == rule.state_count else []
                self._optimizer = Optimizer(
                    rule, self._rate(), self.weight_decay, earlier.noise_seed, earlier.steps, state
                )
                self._optimizer.bind(network)
            trainers[batching] = Trainer(
                network, _OUTPUT_AS_LOSS, self._optimizer, batching, self._backend()
            )
        return trainers[batching]

    def _train(
        self, X: Any, count: int, schedule: str = "constant", weights: Array | None = None
    ) -> None:
        rows, dtype = X.shape[0], self._current().network.dtype
        examples = Examples(as_feed(X, dtype), np.zeros((rows, 1), dtype), weights)
        trainer = self._trainer(Batching.of(examples, int(min(self.batch_size, rows))))
        network = self._runtime.network
        losses = epochs(
            trainer,
            examples,
            count,
            shuffler=self.random_state_ if self.shuffle and rows > trainer.batching.size else None,
            schedule=SCHEDULES.get(schedule),
            threads=thread_count(self.n_jobs, rows * network.size),
        )
        try:
            with progress_bar(count, self.progress and count > 1) as advance:
                for loss in losses:
                    self.loss_curve_.append(loss)
                    self.n_iter_ += 1
                    if self.verbose:
                        name = type(self).__name__
                        print(f"[{name}] Iteration {self.n_iter_}, energy gap = {loss:.4f}")
                    advance(1)
            check_weights(network, self.n_iter_)
        except DivergenceError:
            raise DivergenceError(
                "Training diverged: the weights are no longer finite. Lower learning_rate, and "
                "standardise the inputs of Gaussian units."
            ) from None

    def _apply(self, method: str, inputs: Any) -> Array:
        """The result of one of the machine's methods on each row."""
        network, _, predictors, _ = self._current()
        if method not in predictors:
            function = getattr(self._machine(), method)
            predictors[method] = part_predictor(network, inputs.shape[1], function, self._backend())
        return predictors[method](inputs, self.n_jobs)

    def _random(self, random_state: Any) -> np.random.RandomState:
        check_is_fitted(self)
        return self.random_state_ if random_state is None else check_random_state(random_state)

    def _run(
        self,
        step: Callable[..., None],
        starts: Sequence[Array],
        temperatures: Array,
        random: np.random.RandomState,
    ) -> Array:
        network = self._current().network
        return run_chains(network, step, starts, temperatures, random, self._backend(), self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
