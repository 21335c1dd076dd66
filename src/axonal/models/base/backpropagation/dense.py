"""The mixin that gives a `Backpropagation` dense layers, in `coefs_` and `intercepts_`."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import Array
from axonal.models.base.parameters import ActivationName, Count, Numbers
from axonal.nn.layers import Activation, Dense, Dropout, Layer
from axonal.nn.network import Network

LayerSizes: TypeAlias = Count | Numbers


class DenseLayers:
    """The estimator declares the first three as parameters, in the places where it wants them.

    Attributes
    ----------
    coefs_ : list of ndarray
        Each layer's weights, as (inputs, units). Editing or replacing them takes effect.
    intercepts_ : list of ndarray
        Each layer's biases.
    n_layers_ : int
        The number of layers, counting the input.
    """

    hidden_layer_sizes: Any
    activation: ActivationName
    dropout: float

    coefs_: list[Array]
    intercepts_: list[Array]
    n_layers_: int

    _fitted_attribute = "coefs_"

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

    def _fitted_layers(self) -> tuple[Sequence[Layer], int, list[Array]]:
        shapes = [np.shape(coefs) for coefs in self.coefs_]
        if len(shapes) != len(self.intercepts_) or {len(shape) for shape in shapes} != {2}:
            raise ValueError("coefs_ needs a matrix, and intercepts_ a vector, for each layer.")
        pairs = zip(self.coefs_, self.intercepts_, strict=True)
        weights = [part for pair in pairs for part in pair]
        return self._stack([shape[1] for shape in shapes]), shapes[0][0], weights

    def _check_warm_start(self, y: ArrayLike) -> None:
        if self._hidden_sizes() != [len(bias) for bias in self.intercepts_[:-1]]:
            raise ValueError("warm_start cannot go on with other hidden_layer_sizes.")

    def _hidden_ends(self) -> range:
        """Where each hidden layer ends in the network, in which `_stack` gives it three layers."""
        return range(3, 3 * len(self.coefs_), 3)

    def _public_weights(self) -> list[Array]:
        return [*self.coefs_, *self.intercepts_]

    def _publish(self, network: Network) -> None:
        self.coefs_ = network.weights[::2]
        self.intercepts_ = [bias[0] for bias in network.weights[1::2]]
        self.n_layers_ = len(self.coefs_) + 1

    def _design(self) -> object:
        return self.activation, self.dropout
