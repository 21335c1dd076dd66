"""Multilayer perceptrons that stand in for scikit-learn's."""

from collections.abc import Sequence
from dataclasses import field
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from axonal.engine.buffers import Array
from axonal.formulas.activations import ACTIVATIONS, ActivationFunction
from axonal.models.base.fitting import TrainableNetwork
from axonal.models.base.settings import BELOW_ONE, COUNT, estimator
from axonal.models.base.tasks import Classification, Regression
from axonal.nn.layers import Activation, Dense, Dropout, Layer
from axonal.nn.network import Network

_CONSTRAINTS: dict[str, list[Any]] = {
    "hidden_layer_sizes": ["array-like", COUNT],
    "activation": [StrOptions(set(ACTIVATIONS)), ActivationFunction],
    "dropout": [BELOW_ONE],
}


class _Perceptron(TrainableNetwork):
    hidden_layer_sizes: Any
    activation: str | ActivationFunction
    dropout: float
    coefs_: list[Array]
    intercepts_: list[Array]

    def _hidden_sizes(self) -> list[int]:
        given = self.hidden_layer_sizes
        sizes = list(given) if np.iterable(given) else [given]
        if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be > 0, got {sizes}.")
        return sizes

    def _stack(self, sizes: Sequence[int]) -> list[Layer]:
        spread = 2.0 if self.activation == "logistic" else 6.0
        layers: list[Layer] = []
        for size in sizes[:-1]:
            layers += Dense(size, spread=spread), Activation(self.activation), Dropout(self.dropout)
        return [*layers, Dense(sizes[-1], spread=spread)]

    def _new_layers(self, outputs: int) -> Sequence[Layer]:
        return self._stack([*self._hidden_sizes(), outputs])

    def _fitted_layers(self) -> tuple[Sequence[Layer], int, list[Any]]:
        shapes = [np.shape(coefs) for coefs in self.coefs_]
        if len(shapes) != len(self.intercepts_) or {len(shape) for shape in shapes} != {2}:
            raise ValueError("coefs_ needs a matrix, and intercepts_ a vector, for each layer.")
        weights = [
            part for pair in zip(self.coefs_, self.intercepts_, strict=True) for part in pair
        ]
        return self._stack([shape[1] for shape in shapes]), shapes[0][0], weights

    def _check_continuation(self, y: Any, whole: bool) -> None:
        if whole and self._hidden_sizes() != [len(bias) for bias in self.intercepts_[:-1]]:
            raise ValueError("warm_start cannot go on with other hidden_layer_sizes.")

    def _public_weights(self) -> list[Any]:
        return [*self.coefs_, *self.intercepts_]

    def _publish(self, network: Network) -> None:
        self.coefs_ = network.weights[::2]
        self.intercepts_ = [bias[0] for bias in network.weights[1::2]]
        self.n_layers_ = len(self.coefs_) + 1

    def _design(self) -> tuple[Any, ...]:
        return self.activation, self.dropout, self.out_activation_, self.precision, self.executor


@estimator
class MLPClassifier(Classification, _Perceptron):
    """scikit-learn's `MLPClassifier`: the same parameters, and the same model from the same seed.

    Further parameters, all off by default: `dropout`, `class_weight`, `solver="adamw"` with
    `weight_decay`, `callback`, `progress`, `precision`, `executor` and `n_jobs`.
    """

    hidden_layer_sizes: Any = (100,)
    activation: str | ActivationFunction = "relu"
    dropout: float = field(default=0.0, kw_only=True)

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        Classification._parameter_constraints | _CONSTRAINTS
    )


@estimator
class MLPRegressor(Regression, _Perceptron):
    """scikit-learn's `MLPRegressor`: the same parameters, and the same model from the same seed.

    It has the further parameters of `MLPClassifier`, and the further losses "absolute_error",
    "huber" (with `huber_delta`), "quantile" (with `quantile`) and "gaussian".
    """

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: str | ActivationFunction = "relu"
    dropout: float = field(default=0.0, kw_only=True)

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        Regression._parameter_constraints | _CONSTRAINTS
    )
