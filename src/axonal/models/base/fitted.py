"""Keeps an estimator's public weights and the engine's network in step, and predicts with them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from operator import is_
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from axonal.engine.buffers import Array
from axonal.models.base.settings import TrainingSettings
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.predictor import Predictor
from axonal.training.trainer import Trainer

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Runtime:
    """What is derived from an estimator's attributes to run it, and is never saved."""

    def __init__(self, network: Network, design: tuple[Any, ...]) -> None:
        self.network = network
        self.design = design
        self.views: Sequence[Any] = ()
        self.predictors: dict[np.dtype[Any], Predictor] = {}
        self.trainers: dict[Any, Trainer] = {}
        self.checked_settings: Sequence[Any] = ()
        self.bound_optimizer: Any = None


class FittedNetwork(TrainingSettings, ABC):
    """The public weights are views of the network's, so editing them in place takes effect.

    Arrays that a user assigns instead stay theirs, and are copied in at each call.
    """

    n_features_in_: int
    out_activation_: str
    _runtime: Runtime

    @abstractmethod
    def _public_weights(self) -> list[Any]: ...

    @abstractmethod
    def _publish(self, network: Network) -> None:
        """Points the public weights at the network's."""

    @abstractmethod
    def _fitted_layers(self) -> tuple[Sequence[Layer], int, list[Any]]:
        """The layers, their number of inputs and their weights, from the fitted attributes."""

    @abstractmethod
    def _design(self) -> tuple[Any, ...]:
        """The attributes, other than weights, on which the network and its head depend."""

    @abstractmethod
    def _head(self, output: Tensor) -> Tensor: ...

    def __sklearn_is_fitted__(self) -> bool:
        try:
            self._public_weights()
        except AttributeError:
            return False
        return True

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in super().__getstate__().items() if name != "_runtime"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._adopt(self._current().network)

    def _adopt(self, network: Network) -> Runtime:
        self._publish(network)
        if "_runtime" not in self.__dict__ or self._runtime.network is not network:
            self._runtime = Runtime(network, self._design())
        self._runtime.views = self._public_weights()
        return self._runtime

    def _current(self) -> Runtime:
        try:
            runtime, public = self._runtime, self._public_weights()
            unchanged = runtime.design == self._design()
            if (
                unchanged
                and len(public) == len(runtime.views)
                and all(map(is_, public, runtime.views))
            ):
                return runtime
        except AttributeError:
            check_is_fitted(self)
            unchanged = False
        layers, inputs, weights = self._fitted_layers()
        dtype = self._dtype(np.result_type(*map(np.asarray, weights), np.float32))
        network = self._runtime.network if unchanged else None
        if network and (network.dtype, network.shapes) == (
            dtype,
            [np.atleast_2d(w).shape for w in weights],
        ):
            network.assign(weights)
            self._runtime.views = ()
        else:
            self._runtime = Runtime(Network(layers, inputs, dtype, weights), self._design())
        return self._runtime

    def _checked_inputs(self, X: Any, width: int) -> Any:
        """A numeric matrix of the right width. Whether it is finite is checked later."""
        if (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1] == width
            and X.dtype in _FLOATS
            and len(X)
            and "feature_names_in_" not in self.__dict__
        ):
            return X
        X = validate_data(self, X, accept_sparse="csr", ensure_all_finite=False, reset=False)
        if X.shape[1] != width:
            raise ValueError(f"X has {X.shape[1]} features, but the weights expect {width}.")
        return X

    def _predictor(self, runtime: Runtime, input_type: np.dtype[Any]) -> Predictor:
        """As in NumPy, float64 input to float32 weights is computed in float64."""
        network = runtime.network
        dtype = network.dtype
        if input_type is not dtype:
            dtype = self._dtype(np.result_type(input_type, dtype))
        predictor = runtime.predictors.get(dtype)
        if predictor is None:
            if dtype != network.dtype:
                network = Network(network.layers, network.inputs, dtype)
            predictor = runtime.predictors[dtype] = Predictor(network, self._head, self._backend())
        if predictor.network is not runtime.network:
            predictor.network.assign(runtime.network.weights)
        return predictor

    def _outputs(self, X: Any) -> Array:
        runtime = self._current()
        X = self._checked_inputs(X, runtime.network.inputs)
        return self._predictor(runtime, X.dtype)(X, self.n_jobs)

    def input_gradient(self, X: Any) -> Array:
        """The derivatives of the predictions or probabilities: (rows, outputs, features)."""
        runtime = self._current()
        X = self._checked_inputs(X, runtime.network.inputs)
        return self._predictor(runtime, X.dtype).jacobian(X.toarray() if sparse.issparse(X) else X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
