"""Layers describe a network. They hold no weights, so one list can serve many models."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from numbers import Integral
from typing import Self

import numpy as np

from axonal.engine.buffers import Array, Buffer, Role, Shape
from axonal.formulas.activations import ACTIVATIONS, ActivationFunction
from axonal.formulas.tracing import Values
from axonal.nn import ops
from axonal.nn.graph import Initializer, Parameter
from axonal.nn.ops import Tensor


class Layer(ABC):
    """Write `forward` in terms of `axonal.nn.ops`, and the gradients follow.

    To be saved, a layer keeps each argument of its constructor in an attribute of the same name,
    as a dataclass does. One layer object used in two places shares its parameters.
    """

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """Describes the layer's computation. It runs while a program is built, not at each step.

        Parameters
        ----------
        x : Tensor
            A batch of rows, images or sequences.

        Returns
        -------
        Tensor
            The output, for the same rows.
        """

    def parameter(
        self,
        x: Tensor,
        name: str,
        shape: Shape,
        initial: Initializer | float = 0.0,
        *,
        penalty: float = 0.0,
        rate_factor: float = 1.0,
        is_filters: bool = False,
        learned: bool = True,
    ) -> Tensor:
        """A matrix that training changes, and that is saved with the model.

        Parameters
        ----------
        x : Tensor
            Any tensor of the graph that is being built.
        name : str
            Tells this layer's parameters apart. Asking for a name again gives the same matrix.
        shape : tuple of int
            The rows and the columns.
        initial : float or callable, default=0.0
            The starting value, or a function of a `RandomState` and the shape that gives it.
        penalty : float, default=0.0
            A factor on the L2 penalty and on weight decay: as a rule 1 for weights, 0 for biases.
        rate_factor : float, default=1.0
            A factor on the learning rate.
        is_filters : bool, default=False
            Whether these are a convolution's filters, which the image estimators train by Muon.
        learned : bool, default=True
            If false, no gradient changes it.

        Returns
        -------
        Tensor
            The matrix.
        """
        label = f"{type(self).__name__}.{name}"
        if len(shape) != 2 or not all(isinstance(n, Integral) and n > 0 for n in shape):
            raise ValueError(f"{label} needs a shape of two positive whole numbers, not {shape}.")
        buffer = Buffer(tuple(map(int, shape)), Role.PARAMETER)
        initializer = initial if callable(initial) else lambda random, shape: initial
        wanted = Parameter(label, buffer, initializer, penalty, rate_factor, is_filters, learned)
        return Tensor(x.graph, x.graph.parameter((id(self), name), wanted))

    def __sklearn_clone__(self) -> Self:
        # scikit-learn would copy a layer once for each use, and the copies would share no weights.
        return self


@dataclass(frozen=True, eq=False)
class Container(Layer):
    """A layer that only arranges the layers in its fields, and has no parameters of its own."""


class LayerError(ValueError):
    """A layer cannot take its input, or its own arguments."""


def apply(layers: "Layer | Sequence[Layer]", x: Tensor) -> Tensor:
    """Sends a tensor through a layer, or through several, one after another.

    Parameters
    ----------
    layers : Layer or list
        A layer, or a list of layers and of further lists.
    x : Tensor
        The input.

    Returns
    -------
    Tensor
        The last layer's output.
    """
    if isinstance(layers, Layer):
        layers = [layers]
    if not isinstance(layers, list | tuple):
        raise TypeError(f"Expected a layer or a list of layers, not {layers!r}.")
    for number, layer in enumerate(layers):
        try:
            x = layer.forward(x) if isinstance(layer, Layer) else apply(layer, x)
        except LayerError:
            raise
        except ValueError as error:
            given = f"{x.width} channels of size {x.grid}" if x.grid else f"{x.width} columns"
            name = type(layer).__name__ if isinstance(layer, Container) else repr(layer)
            raise LayerError(f"{name}, at index {number} and given {given}: {error}") from error
    return x


@dataclass(frozen=True, eq=False)
class Dense(Layer):
    """A fully connected layer: `x @ weights + bias`.

    Parameters
    ----------
    units : int
        The number of outputs.
    bias : bool, default=True
        Whether to add a bias.
    spread : float, default=6.0
        Weights and bias start uniform within ±sqrt(spread / (inputs + units)).
    """

    units: int
    bias: bool = True
    spread: float = 6.0

    def forward(self, x: Tensor) -> Tensor:
        bound = math.sqrt(self.spread / (x.width + self.units))

        def glorot(random: np.random.RandomState, shape: Shape) -> Array:
            return random.uniform(-bound, bound, shape)

        y = x @ self.parameter(x, "weights", (x.width, self.units), glorot, penalty=1.0)
        return y + self.parameter(x, "bias", (1, self.units), glorot) if self.bias else y


@dataclass(frozen=True, eq=False)
class Activation(Layer):
    """Applies an activation function.

    Parameters
    ----------
    function : str or ActivationFunction
        "identity", "sign", "step", "exp", "logistic", "tanh", "relu", "leaky_relu", "selu", "gelu",
        "silu", "softmax", or a function of your own.
    """

    function: str | ActivationFunction

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.function, ActivationFunction):
            return ops.activate(x, self.function)
        if self.function == "softmax":
            return ops.softmax(x)
        if self.function not in ACTIVATIONS:
            known = ", ".join([*ACTIVATIONS, "softmax"])
            raise ValueError(f"Unknown activation {self.function!r}. Choose from: {known}.")
        return ops.activate(x, ACTIVATIONS[self.function])


@dataclass(frozen=True, eq=False)
class Dropout(Layer):
    """In training, zeroes values at random, and scales the others up to match.

    Parameters
    ----------
    rate : float
        The probability of a zero: at least 0, and below 1.
    """

    rate: float

    def forward(self, x: Tensor) -> Tensor:
        if not 0 <= self.rate < 1:
            raise ValueError(f"A dropout rate must be at least 0 and below 1, not {self.rate}.")
        if not (x.training and self.rate):
            return x

        def scaled_mask(uniform: Values) -> Values:
            return np.where(uniform < self.rate, 0.0, 1 / (1 - self.rate))

        return x * Tensor(x.graph, x.graph.map(scaled_mask, ops.uniform(x).buffer))


@dataclass(frozen=True, eq=False)
class Add(Container):
    """The sum of branches on one input. An empty branch is the input: `Add([block, []])`.

    Parameters
    ----------
    branches : list
        One or more branches, each a layer or a list of layers. `[]` is the input itself.
    """

    branches: Sequence[Layer | Sequence[Layer]]

    def forward(self, x: Tensor) -> Tensor:
        return reduce(operator.add, _branch_outputs(self.branches, x))


@dataclass(frozen=True, eq=False)
class Concatenate(Container):
    """The outputs of branches on one input, side by side.

    Parameters
    ----------
    branches : list
        One or more branches, each a layer or a list of layers. `[]` is the input itself.
    """

    branches: Sequence[Layer | Sequence[Layer]]

    def forward(self, x: Tensor) -> Tensor:
        return ops.concatenate(*_branch_outputs(self.branches, x))


def _branch_outputs(branches: Sequence[Layer | Sequence[Layer]], x: Tensor) -> list[Tensor]:
    if not isinstance(branches, list | tuple) or not branches:
        raise ValueError(f"Expected a list of one or more branches, not {branches!r}.")
    return [apply(branch, x) for branch in branches]
