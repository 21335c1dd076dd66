"""What the two Boltzmann machines share: their settings, their training and their chains."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from functools import partial
from operator import is_
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from sklearn.preprocessing import binarize
from sklearn.utils import Tags, check_random_state

from axonal.engine.buffers import Array
from axonal.formulas.losses import Loss
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import SGD
from axonal.models.base.estimator import Estimator, estimator, fitted
from axonal.models.base.fitted_network import FittedNetwork
from axonal.models.base.inputs import checked_matrix
from axonal.models.base.parameters import (
    BelowOne,
    Count,
    CountOrZero,
    ExecutorName,
    Finite,
    Jobs,
    NotNegative,
    Precision,
    Seed,
    Verbosity,
    float_type,
    one_of,
)
from axonal.models.base.training import EpochControls, Fit, PartialFit
from axonal.models.generative.chains import run_chains
from axonal.models.generative.unsupervised import column_means
from axonal.nn.energy import Machine
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend, thread_count
from axonal.training.callbacks import AfterEpoch
from axonal.training.loop import DivergenceError, InMemory, Loop
from axonal.training.rows import Examples, Matrix, MatrixLike, as_feed
from axonal.training.trainer import Batching, Optimizer
from axonal.training.undo import UndoableTrainer

_OUTPUT_AS_LOSS = Objective(Loss(lambda gap, _: gap, lambda gap, _: 1.0))
# At a constant rate, the weights keep swinging about the data, and may end worse than they began.
_SCHEDULES = SCHEDULES | {"auto": lambda done: 2 * (1 - done)}

_Machine = TypeVar("_Machine", bound=Machine)


@estimator
class EnergyModel(EpochControls, Estimator, ABC, Generic[_Machine]):
    """The public weights are views of the engine's. Arrays assigned instead are copied in.

    Parameters
    ----------
    batch_size
        The rows in an update, and the number of chains.
    n_iter
        The epochs of `fit`.
    momentum
        The share of its last update that each one takes again.
    weight_decay
        Each update shrinks the weights by this times the learning rate.
    schedule
        How the learning rate changes during `fit`. All but "constant" bring it to 0. "auto" falls
        in a straight line from twice the rate, so that the rate is its mean.
    binarize
        A threshold: greater inputs become 1, and the rest 0.

    Attributes
    ----------
    loss_curve_ : list of float
        Each epoch's mean energy of the data less that of the chains. It need not fall.
    n_iter_ : int
        The epochs so far.
    random_state_ : RandomState
        The generator that shuffles the rows and, unless it is given another, draws samples.
    """

    _: KW_ONLY
    batch_size: Count = 10
    n_iter: CountOrZero = 10
    momentum: BelowOne = 0.0
    weight_decay: NotNegative = 0.0
    schedule: Annotated[str, one_of(["constant"], _SCHEDULES)] = "auto"
    shuffle: bool = True
    binarize: Finite | None = None
    verbose: Verbosity = 0
    random_state: Seed = None
    precision: Precision = None
    executor: ExecutorName = "cpu"
    n_jobs: Jobs = None

    random_state_: np.random.RandomState = fitted()
    optimizer_: Optimizer = fitted()

    _learned: ClassVar[tuple[str, ...]]
    """The names of the weights, in the network's order, and last that of the chains."""

    @abstractmethod
    def _new_chains(self, features: int, dtype: np.dtype[Any]) -> Array:
        """One chain, as wide as the settings ask for."""

    @abstractmethod
    def _new_machine(self, features: int, chains: Array) -> _Machine: ...

    @abstractmethod
    def _in_range(self, X: Matrix) -> Matrix:
        """Raises unless the visible units can take these values."""

    @abstractmethod
    def _start_biases(self, means: Array) -> None: ...

    @abstractmethod
    def _rate(self) -> float: ...

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """`n_iter` epochs from new weights. Ctrl-C ends it, and keeps what was learnt."""
        with Fit(self, X) as fit:
            rows = self._start(X, fit.random)
            try:
                self._train(fit, self._learner(rows, self.schedule), self.n_iter)
            except KeyboardInterrupt:
                warnings.warn("Training interrupted by user.", stacklevel=2)
        return self

    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """One epoch on these rows, at a constant learning rate."""
        with PartialFit(self) as fit:
            if self.__sklearn_is_fitted__():
                rows = self._rows(X)
            else:
                self._validate_params()
                rows = self._start(X, fit.random)
            learner, random = self._learner(rows), self.random_state_
            trainer = cast(UndoableTrainer, learner.trainer)
            fit.undo.append(trainer.mark())
            if rows.shape[0] > trainer.batch_size:
                fit.undo.append(partial(random.set_state, random.get_state()))
            self._train(fit, learner, 1)
        return self

    def _restored(self) -> None:
        self._current()

    def _backend(self) -> Backend:
        return Backend(self.executor, self.precision == "bfloat16")

    def _source(self) -> list[object]:
        return [getattr(self, name) for name in (*self._learned, *self._parameter_constraints)]

    def _adopt(self, chains: Array, weights: Sequence[Array] | None = None) -> Network:
        features = self.n_features_in_
        network = Network([self._new_machine(features, chains)], features, chains.dtype, weights)
        matrix, *biases = network.weights
        arrays = matrix.T, *(bias[0] for bias in biases), chains
        for name, array in zip(self._learned, arrays, strict=True):
            setattr(self, name, array)
        self._runtime = FittedNetwork(network, self._source())
        return network

    def _current(self) -> FittedNetwork:
        self._require_fitted()
        if "_runtime" not in vars(self) or not all(map(is_, self._source(), self._runtime.source)):
            self._validate_params()
            matrix, *biases, chains = (np.asarray(getattr(self, name)) for name in self._learned)
            dtype = float_type(self.precision, matrix.dtype)
            self._adopt(chains.astype(dtype), [matrix.T, *biases])
        return self._runtime

    def _machine(self) -> _Machine:
        return cast(_Machine, self._current().network.layers[0])

    def _rows(self, X: MatrixLike) -> Matrix:
        self._require_fitted()
        return self._binarized(checked_matrix(self, X, self.n_features_in_))

    def _binarized(self, X: Matrix) -> Matrix:
        return self._in_range(X if self.binarize is None else binarize(X, threshold=self.binarize))

    def _start(self, X: MatrixLike, seeder: np.random.RandomState) -> Matrix:
        rows = self._binarized(checked_matrix(self, X, None))
        self.random_state_ = random = np.random.RandomState(seeder.randint(2**31))
        chains = self._new_chains(rows.shape[1], float_type(self.precision, rows.dtype))
        # One chain for each row of a batch. Adding them later would build the network again.
        self._adopt(chains.repeat(min(self.batch_size, rows.shape[0]), axis=0)).initialize(random)
        self._start_biases(column_means(rows))
        self.optimizer_ = Optimizer(SGD(), 0.0, noise_seed=random.randint(NOISE_RANGE))
        return rows

    def _trainer(self, batching: Batching) -> UndoableTrainer:
        chains = getattr(self, self._learned[-1])
        if len(chains) < batching.size:
            setattr(self, self._learned[-1], np.resize(chains, (batching.size, chains.shape[1])))
        runtime = self._current()
        if not runtime.trainers:  # The settings may have changed.
            earlier, rule = self.optimizer_, SGD(float(self.momentum))
            state = earlier.state if earlier.rule.state_count == rule.state_count else []
            self.optimizer_ = Optimizer(
                rule, self._rate(), self.weight_decay, earlier.noise_seed, earlier.steps, state
            )
        parts = runtime.network, _OUTPUT_AS_LOSS, self.optimizer_, batching, self._backend()
        return runtime.trainer(self.optimizer_, batching, lambda: UndoableTrainer(*parts))

    def _learner(
        self, X: Matrix, schedule: str = "constant", weights: Array | None = None
    ) -> InMemory:
        rows, network = X.shape[0], self._current().network
        examples = Examples(as_feed(X, network.dtype), np.zeros((rows, 1), network.dtype), weights)
        size = int(min(self.batch_size, rows))
        return InMemory(
            self._trainer(Batching.of(examples, size)),
            examples,
            shuffler=self.random_state_ if self.shuffle and rows > size else None,
            schedule=_SCHEDULES.get(schedule),
            threads=thread_count(self.n_jobs, rows * network.size),
        )

    def _train(self, fit: Fit, learner: InMemory, epochs: int, time_share: float = 1.0) -> None:
        """Runs the epochs.

        The `fit` may be that of a belief network, of which this is one layer.
        """

        def report(loop: Loop) -> None:
            number = len(self.loss_curve_) + 1
            print(f"[{type(self).__name__}] Iteration {number}, energy gap = {loop.loss:.4f}")

        reports = [AfterEpoch(report)] if self.verbose else []
        try:
            fit.train(learner, epochs, *reports, stage=self, time_share=time_share)
        except DivergenceError:
            raise DivergenceError(
                "Training diverged: the weights are no longer finite. Lower learning_rate, and "
                "standardise the inputs of Gaussian units."
            ) from None
        self.n_iter_ = len(self.loss_curve_)

    def _apply(self, method: str, inputs: Matrix) -> Array:
        """The result of one of the machine's methods on each row."""
        function = getattr(self._machine(), method)
        return self._runtime.part(function, inputs.shape[1], self._backend())(inputs, self.n_jobs)

    def _random(self, random_state: Seed) -> np.random.RandomState:
        self._require_fitted()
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
