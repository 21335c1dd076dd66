"""Between a user's targets and a network's outputs, in both directions.

An estimator builds one of these from its fitted attributes whenever it needs it.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special
from sklearn.metrics import r2_score
from sklearn.utils import check_array

from axonal import nn
from axonal.engine.buffers import Array
from axonal.formulas.losses import (
    BINARY_CROSS_ENTROPY,
    CATEGORICAL_CROSS_ENTROPY,
    POISSON,
    SQUARED,
    Loss,
)
from axonal.models.base import labels
from axonal.models.base.parameters import ClassWeight
from axonal.nn import ops
from axonal.nn.layers import Activation
from axonal.nn.losses import ComposedLoss
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.meter import LossMeter
from axonal.training.rows import Examples

# A user's loss gets probabilities this far from 0 and 1 at least, so it may take logarithms.
_LEAST_PROBABILITY = 1e-7


class Targets(Protocol):
    @property
    def loss(self) -> Loss: ...

    @property
    def outputs(self) -> int:
        """The number of outputs that the network's last layer needs."""

    def encode(self, y: ArrayLike, weights: Array | None) -> tuple[Array, Array | None]:
        """Checks `y`, and gives a matrix to train on and the weight of each row."""

    def head(self, output: Tensor) -> Tensor:
        """From the last layer's output to the prediction."""

    def score(self, predictions: Array, examples: Examples) -> float:
        """Scores the head's predictions on held-out rows. Higher is better."""


class Classes(NamedTuple):
    """A row's target is the number of its class or, if `multilabel`, a 0 or 1 for each class.

    With the `link` "logistic", two classes have a single output.
    """

    classes: Array
    link: str = "softmax"
    multilabel: bool = False
    class_weight: ClassWeight = None
    temperature: float = 1.0
    own_loss: nn.Loss | None = None

    @property
    def loss(self) -> Loss:
        if self.own_loss is None:
            return CATEGORICAL_CROSS_ENTROPY if self.link == "softmax" else BINARY_CROSS_ENTROPY
        head, count = self._replace(temperature=1.0).head, len(self.classes)
        if self.multilabel:
            return probability_loss(self.own_loss, head, lambda y: y, count, self.link)
        columns = count if self.link == "softmax" else 2
        return probability_loss(self.own_loss, head, lambda y: one_hot(y, columns), 1, self.link)

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.multilabel or self.link == "softmax" else 1

    def encode(self, y: ArrayLike, weights: Array | None) -> tuple[Array, Array | None]:
        found = labels.checked_labels(y)
        if found.shape[1:] != ((len(self.classes),) if self.multilabel else ()):
            raise ValueError(
                f"y has the shape {found.shape}, unlike the y that the model began with."
            )
        if not self.multilabel:
            numbers = labels.class_numbers(self.classes, found)
            weights = labels.with_class_weights(self.class_weight, self.classes, numbers, weights)
            return numbers[:, None], weights
        if self.class_weight is not None:
            raise ValueError(
                "class_weight needs one class a row: for multilabel y, use sample_weight."
            )
        return (found.toarray() if sparse.issparse(found) else found), weights

    def head(self, output: Tensor) -> Tensor:
        logits = output if self.temperature == 1 else output * (1 / self.temperature)
        return labels.probabilities(logits, self.link)

    def score(self, predictions: Array, examples: Examples) -> float:
        return accuracy(predictions > 0.5 if self.multilabel else predictions.argmax(1), examples)


class Quantities(NamedTuple):
    """Columns of numbers. The network learns them as `(y - centers) / spreads`."""

    columns: int
    loss: Loss = SQUARED
    link: str = "identity"
    centers: Array | None = None
    spreads: Array | None = None

    @property
    def outputs(self) -> int:
        return self.columns * self.loss.parts

    def encode(self, y: ArrayLike, weights: Array | None) -> tuple[Array, Array | None]:
        values = checked_values(y)
        values = values[:, None] if values.ndim == 1 else values
        if values.shape[1] != self.columns:
            raise ValueError(f"y has {values.shape[1]} columns, but the model has {self.columns}.")
        if self.loss is POISSON and (values < 0).any():
            raise ValueError("The Poisson loss needs targets that are not negative.")
        if self.spreads is not None:
            values = (values - self.centers) / np.where(self.spreads, self.spreads, 1)
        return values, weights

    def head(self, output: Tensor) -> Tensor:
        return Activation(self.link).forward(output)

    def score(self, predictions: Array, examples: Examples) -> float:
        targets, weights = examples.targets, examples.row_weights
        if self.loss is SQUARED or self.loss is POISSON:
            return float(r2_score(targets, predictions, sample_weight=weights))
        if isinstance(self.loss, ComposedLoss):
            return -mean_loss(self.loss, predictions, examples) / self.columns
        # R² would stop a quantile or a variance at the wrong place.
        losses = self.loss.value(*np.hsplit(predictions, self.loss.parts), targets)
        return -float(np.average(losses.mean(axis=1), weights=weights))


def one_hot(numbers: Tensor, classes: int) -> Tensor:
    places = ops.constant(numbers, np.arange(classes)).buffer
    return Tensor(numbers.graph, numbers.graph.map(np.equal, numbers.buffer, places))


def probability_loss(
    own: nn.Loss,
    head: Callable[[Tensor], Tensor],
    decode: Callable[[Tensor], Tensor],
    target_width: int,
    link: str,
) -> Loss:
    """A user's loss on the probabilities that `head` gives."""

    def inside(output: Tensor) -> Tensor:
        return head(output) * (1 - 2 * _LEAST_PROBABILITY) + _LEAST_PROBABILITY

    return ComposedLoss(
        own.function, own.slope, link, head=inside, decode=decode, target_width=target_width
    )


def quantity_loss(own: nn.Loss, centers: Array, spreads: Array) -> Loss:
    """A user's loss in the units of `y`, for a network that learns standardised targets."""

    def unscaled(values: Tensor) -> Tensor:
        return values * ops.constant(values, spreads) + ops.constant(values, centers)

    return ComposedLoss(
        own.function, own.slope, head=unscaled, decode=unscaled, target_width=len(centers)
    )


def checked_values(y: ArrayLike) -> Array:
    """A vector or a matrix of numbers."""
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iuf":
        return y
    return check_array(y, ensure_2d=False, dtype=(np.float64, np.float32), input_name="y")


def accuracy(decisions: Array, examples: Examples) -> float:
    right = decisions.reshape(examples.targets.shape) == examples.targets
    return float(np.average(right.all(axis=1), weights=examples.row_weights))


def mean_loss(loss: Loss, outputs: Array, examples: Examples) -> float:
    """The weighted mean over the rows, from the last layer's raw outputs."""
    if isinstance(loss, ComposedLoss):
        bare = Network([], outputs.shape[1], examples.targets.dtype)
        rows = examples._replace(inputs=np.ascontiguousarray(outputs, bare.dtype))
        return float(LossMeter(bare, Objective(loss), rows, Backend()).measure().mean())
    if loss.link == "softmax":
        logarithms = special.log_softmax(outputs, axis=1)
        losses = -np.take_along_axis(logarithms, examples.targets.astype(int), axis=1)
    else:
        losses = loss.value(*np.hsplit(outputs, loss.parts), examples.targets)
    return float(np.average(losses.sum(axis=1, dtype=float), weights=examples.row_weights))
