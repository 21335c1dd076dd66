"""The base of the MLP, Network, belief and autoencoder estimators."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter, is_
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from axonal.engine.buffers import Array
from axonal.formulas.schedules import SCHEDULES
from axonal.models.base.backpropagation import solvers
from axonal.models.base.backpropagation.settings import SolverSettings
from axonal.models.base.estimator import Estimator, estimator, fitted
from axonal.models.base.fitted_network import FittedNetwork, PredictionNetwork
from axonal.models.base.inputs import (
    checked_matrix,
    checked_weights,
    examples_of,
    has_validation,
    required_targets,
)
from axonal.models.base.parameters import float_type
from axonal.models.base.targets import Targets
from axonal.models.base.training import EpochControls, Fit, PartialFit
from axonal.nn.embedding import check_tokens
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.loop import check_weights
from axonal.training.predictor import Predictor
from axonal.training.rows import Examples, Matrix, MatrixLike
from axonal.training.trainer import Optimizer


class _Runtime(FittedNetwork):
    views: Sequence[object] = ()
    """The public weights, if they are views of the network's."""
    checked_settings: Sequence[object] = ()


@estimator
class Backpropagation(SolverSettings, EpochControls, Estimator, ABC):
    """A subclass says what its targets are, and how it shows its layers and weights.

    The public weights are views of the network's, so editing them in place takes effect. Arrays
    that a user assigns instead stay theirs, and are copied in at each call.

    Attributes
    ----------
    out_activation_ : str
        What turns the last layer's output into the prediction.
    """

    n_outputs_: int = fitted()
    out_activation_: str = fitted()

    @abstractmethod
    def _learn_targets(self, y: ArrayLike, classes: ArrayLike | None) -> Matrix:
        """Sets the attributes that `_targets` reads, and gives `y` as it has checked it."""

    @abstractmethod
    def _targets(self) -> Targets: ...

    @abstractmethod
    def _new_layers(self, outputs: int) -> Sequence[Layer]: ...

    @abstractmethod
    def _fitted_layers(self) -> tuple[Sequence[Layer], int, list[Array]]:
        """The layers, their number of inputs and their weights, from the fitted attributes."""

    @abstractmethod
    def _public_weights(self) -> list[Array]: ...

    @abstractmethod
    def _publish(self, network: Network) -> None:
        """Points the public weights at the network's."""

    @abstractmethod
    def _design(self) -> object:
        """The attributes, other than weights, on which the layers depend."""

    def _pretrain(self, fit: Fit, examples: Examples) -> None:
        """Improves the new weights before backpropagation."""

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: MatrixLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains from new weights or, with `warm_start`, from the present ones.

        `X_val` and `y_val` replace `early_stopping`'s own split. An error leaves the model as it
        was. As in scikit-learn, Ctrl-C ends training and keeps what was learnt.
        """
        if problem := self._fit(X, y, sample_weight, X_val, y_val):
            warnings.warn(problem, ConvergenceWarning, stacklevel=2)
        return self

    def _fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        X_val: MatrixLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> str | None:
        """Returns the text of a warning if it did not converge."""
        validates = has_validation(X_val, y_val)
        if self.solver == "lbfgs" and (validates or self.time_limit or self.checkpoint):
            raise ValueError(
                "The solver 'lbfgs' has no epochs: leave out X_val, time_limit and checkpoint."
            )
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        with Fit(self, X, y, sample_weight, X_val, y_val, resumes=resumes) as fit:
            if resumes:
                runtime, examples = self._resume(X, y, sample_weight, is_warm_start=True)
                before = [weights.copy() for weights in runtime.network.weights]
                fit.undo.append(partial(runtime.network.assign, before))
            else:
                runtime, examples = self._start(fit, X, y, sample_weight)
            network = runtime.network
            objective = self._objective(network.dtype)
            if self.solver == "lbfgs":
                self.n_iter_, problem = solvers.minimize(self, network, objective, examples)
            else:
                held_out = None if y_val is None else self._resume(X_val, y_val, None)[1]
                given = network, self._targets(), objective, examples, held_out
                problem = solvers.descend(fit, self, *given)
                check_weights(network, self.n_iter_)
        return problem

    def input_gradient(self, X: MatrixLike) -> Array:
        """The slopes of the predictions, or of the probabilities, in the inputs.

        Returns
        -------
        ndarray of shape (rows, outputs, features)
        """
        runtime = self._current()
        rows = self._checked_inputs(X, runtime.network.inputs)
        predictor = self._predictor(runtime, rows.dtype)
        return predictor.jacobian(rows.toarray() if sparse.issparse(rows) else rows)

    def prediction_network(self) -> PredictionNetwork:
        """The network that predicts, for drawing and exporting.

        Returns
        -------
        PredictionNetwork
            Its weights are the model's own, and no copies.
        """
        return PredictionNetwork(self._current().network, self._targets().head)

    def _partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None = None,
    ) -> Self:
        # Checking the settings takes far longer than a step, so it waits for a change.
        settings = _settings_getter(self.__class__)(self)
        checked = self._runtime.checked_settings if "_runtime" in self.__dict__ else ()
        if changed := not (checked and all(map(is_, settings, checked))):
            self._validate_params()
            if self.early_stopping:
                raise ValueError("partial_fit does not support early_stopping=True")
            if self.learning_rate in SCHEDULES:
                raise ValueError(
                    f"learning_rate={self.learning_rate!r} needs a whole run: use fit."
                )
        with PartialFit(self) as fit:
            if self._fitted_attribute in self.__dict__:
                runtime, examples = self._resume(X, y, sample_weight)
            else:
                runtime, examples = self._start(fit, X, y, sample_weight, classes)
            if changed:
                runtime.checked_settings = settings
                runtime.trainers.clear()
            solvers.one_epoch(fit, self, runtime, self._objective, examples)
        return self

    def _start(
        self,
        fit: Fit,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None = None,
    ) -> tuple[_Runtime, Examples]:
        y, rows = required_targets(self, y), checked_matrix(self, X, None, "numeric")
        y = self._learn_targets(y, classes)
        dtype, outputs = float_type(self.precision, rows.dtype), self._targets().outputs
        network = Network(self._new_layers(outputs), rows.shape[1], dtype)
        if network.output_grid:
            raise ValueError("The layers end in images: add a Flatten or a GlobalPool.")
        if network.mixes_rows and self.solver == "lbfgs":
            raise ValueError("BatchNorm needs mini-batches: use a solver other than 'lbfgs'.")
        if network.outputs != outputs:
            raise ValueError(f"The layers give {network.outputs} outputs, but y needs {outputs}.")
        examples = self._examples(rows, y, sample_weight, network)
        network.initialize(fit.random)
        self.n_iter_ = self.t_ = 0
        runtime = self._adopt(network)
        self._pretrain(fit, examples)
        return runtime, examples

    def _resume(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        is_warm_start: bool = False,
    ) -> tuple[_Runtime, Examples]:
        runtime = self._current()
        network = runtime.network
        rows = self._checked_inputs(X, network.inputs)
        if is_warm_start:
            self._check_warm_start(y)
        examples = self._examples(rows, y, sample_weight, network)
        return (runtime if runtime.views else self._adopt(network)), examples

    def _check_warm_start(self, y: ArrayLike) -> None:
        """Raises unless a whole fit can go on with these targets and the present settings."""

    def _checked_inputs(self, X: MatrixLike, width: int) -> Matrix:
        return checked_matrix(self, X, width, "numeric")

    def _examples(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, network: Network
    ) -> Examples:
        if network.tokens and isinstance(X, np.ndarray):
            check_tokens(network.tokens, X)
        weights = checked_weights(sample_weight, X.shape[0], may_be_negative=True)
        return examples_of(X, *self._targets().encode(y, weights), network.dtype)

    def _objective(self, dtype: np.dtype[Any]) -> Objective:
        return Objective(self._targets().loss)

    def _source(self) -> tuple[object, ...]:
        return self._design(), self.out_activation_, self.precision, self.executor

    def _restored(self) -> None:
        self._adopt(self._current().network)

    def _adopt(self, network: Network) -> _Runtime:
        self._publish(network)
        if "_runtime" not in self.__dict__ or self._runtime.network is not network:
            self._runtime: _Runtime = _Runtime(network, self._source())
        self._runtime.views = self._public_weights()
        return self._runtime

    def _current(self) -> _Runtime:
        """The runtime, brought up to date with any attributes that a user has assigned."""
        try:
            runtime, public = self._runtime, self._public_weights()
            same_design = runtime.source == self._source()
            views = runtime.views
            if same_design and len(public) == len(views) and all(map(is_, public, views)):
                return runtime
        except AttributeError:
            self._require_fitted()
            same_design = False
        layers, inputs, weights = self._fitted_layers()
        dtype = float_type(self.precision, np.result_type(*map(np.asarray, weights), np.float32))
        shapes = [np.atleast_2d(matrix).shape for matrix in weights]
        if same_design and (runtime.network.dtype, runtime.network.shapes) == (dtype, shapes):
            runtime.network.assign(weights)
            runtime.views = ()
        else:
            self._runtime = _Runtime(Network(layers, inputs, dtype, weights), self._source())
        return self._runtime

    def _predictor(self, runtime: _Runtime, input_type: np.dtype[Any]) -> Predictor:
        """As in NumPy, float64 input to float32 weights is computed in float64."""
        network = runtime.network
        dtype = network.dtype
        if input_type is not dtype:
            dtype = float_type(self.precision, np.result_type(input_type, dtype))
        predictor = runtime.predictors.get((dtype, self.device))
        if predictor is None:
            if dtype != network.dtype:
                network = Network(network.layers, network.inputs, dtype)
            predictor = Predictor(network, self._targets().head, self._backend())
            runtime.predictors[dtype, self.device] = predictor
        if predictor.network is not runtime.network:
            predictor.network.assign(runtime.network.weights)
        return predictor

    def _outputs(self, X: MatrixLike) -> Array:
        runtime = self._current()
        rows = self._checked_inputs(X, runtime.network.inputs)
        return self._predictor(runtime, rows.dtype)(rows, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@cache
def _settings_getter(kind: Any) -> Callable[[object], tuple[object, ...]]:
    return attrgetter(*kind._parameter_constraints)


class NextStep(NamedTuple):
    """All that a step of training is made of, on a float64 copy of a model."""

    model: Backpropagation
    network: Network
    examples: Examples
    objective: Objective
    optimizer: Optimizer


def next_step(
    model: Backpropagation, X: MatrixLike, y: ArrayLike, classes: ArrayLike | None = None
) -> NextStep:
    """Prepares a step on a copy of the model.

    An unfitted one gets the starting weights of `fit`.
    """
    twin = copy.deepcopy(model)
    twin._validate_params()
    twin.precision = "float64"
    if twin.__sklearn_is_fitted__():
        runtime, examples = twin._resume(X, y, None)
    else:
        if twin.random_state is None:  # The global generator is left alone.
            twin.random_state = np.random.RandomState()
        runtime, examples = twin._start(PartialFit(twin), X, y, None, classes)
    optimizer = vars(twin).get("optimizer_") or twin._new_optimizer(runtime.network)
    return NextStep(twin, runtime.network, examples, Objective(twin._targets().loss), optimizer)


def is_stochastic(model: SolverSettings) -> bool:
    """The condition under which `partial_fit` exists, for scikit-learn's `available_if`."""
    if model.solver == "lbfgs":
        raise AttributeError(
            "partial_fit is only available for stochastic optimizers. lbfgs is not stochastic."
        )
    return True
