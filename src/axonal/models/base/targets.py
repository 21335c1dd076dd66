"""Between a user's targets and a network's outputs, in both directions.

Most estimators build one of these from their fitted attributes whenever they need it. A table's
ensemble keeps its own, so the fields are part of the file format.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special
from sklearn.metrics import r2_score
from sklearn.utils import check_array

from axonal import nn
from axonal.engine.buffers import Array
from axonal.formulas.losses import BINARY_CROSS_ENTROPY, CATEGORICAL_CROSS_ENTROPY, Loss
from axonal.models.base import labels
from axonal.models.base.families import Family
from axonal.models.base.parameters import ClassWeight
from axonal.nn import ops
from axonal.nn.layers import Activation
from axonal.nn.losses import ComposedLoss
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.meter import LossMeter
from axonal.training.rows import Examples, Matrix

# A user's loss gets probabilities this far from 0 and 1 at least, so it may take logarithms.
LEAST_PROBABILITY = 1e-7
_SQUARED = Family()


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


@dataclass(eq=False)
class Classes:
    """A row's target is the number of its class or, if `multilabel`, a 0 or 1 for each class.

    With the `link` "logistic", two classes have a single output.
    """

    classes: Array
    link: str = "softmax"
    multilabel: bool = False
    class_weight: ClassWeight | Array = None
    """The parameter, or else the weight of each class."""
    temperature: float = 1.0
    own_loss: nn.Loss | None = None

    @property
    def loss(self) -> Loss:
        if self.own_loss is None:
            return CATEGORICAL_CROSS_ENTROPY if self.link == "softmax" else BINARY_CROSS_ENTROPY
        head, count = partial(labels.probabilities, link=self.link), len(self.classes)
        if self.multilabel:
            return probability_loss(self.own_loss, head, lambda y: y, count, self.link)
        columns = count if self.link == "softmax" else 2
        return probability_loss(self.own_loss, head, lambda y: one_hot(y, columns), 1, self.link)

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.multilabel or self.link == "softmax" else 1

    def encode(self, y: ArrayLike, weights: Array | None) -> tuple[Array, Array | None]:
        found = self._checked(y)
        if self.multilabel:
            if self.class_weight is not None:
                raise ValueError(
                    "class_weight needs one class a row: for multilabel y, use sample_weight."
                )
            return (found.toarray() if sparse.issparse(found) else found), weights
        numbers, factors = labels.class_numbers(self.classes, found), self.class_weight
        if factors is None:
            return numbers[:, None], weights
        if not isinstance(factors, np.ndarray):
            totals = np.bincount(numbers, weights, len(self.classes))
            factors = labels.class_weights(factors, self.classes, totals)
        return numbers[:, None], factors[numbers] * (1 if weights is None else weights)

    def _checked(self, y: ArrayLike) -> Matrix:
        found = labels.checked_labels(y)
        if found.shape[1:] != ((len(self.classes),) if self.multilabel else ()):
            raise ValueError(
                f"y has the shape {found.shape}, unlike the y that the model began with."
            )
        return found

    def head(self, output: Tensor) -> Tensor:
        logits = output if self.temperature == 1 else output * (1 / self.temperature)
        return labels.probabilities(logits, self.link)

    def score(self, predictions: Array, examples: Examples) -> float:
        return accuracy(predictions > 0.5 if self.multilabel else predictions.argmax(1), examples)


@dataclass(eq=False)
class Quantities:
    """Columns of numbers. With `spreads`, the network learns them as `(y - centers) / spreads`."""

    columns: int
    family: Family = _SQUARED
    link: str = "identity"
    centers: Array | None = None
    spreads: Array | None = None
    flat: bool = False
    """Whether predictions are a vector, as `y` was."""

    @property
    def loss(self) -> Loss:
        """A user's own is in the units of `y`."""
        own, centers, spreads = self.family.own, self.centers, self.spreads
        if own is None or centers is None or spreads is None:
            return self.family.loss

        def in_units(values: Tensor) -> Tensor:
            return values * ops.constant(values, spreads) + ops.constant(values, centers)

        return ComposedLoss(
            own.function, own.slope, head=in_units, decode=in_units, target_width=self.columns
        )

    @property
    def outputs(self) -> int:
        return 2 * self.columns if self.family.name == "gaussian" else self.columns

    def encode(self, y: ArrayLike, weights: Array | None) -> tuple[Array, Array | None]:
        values = checked_values(y)
        self.family.check_signs(values)
        return self.standardized(values[:, None] if values.ndim == 1 else values), weights

    def standardized(self, values: Array) -> Array:
        """A matrix of targets as the network learns them."""
        if values.shape[1] != self.columns:
            raise ValueError(f"y has {values.shape[1]} columns, but the model has {self.columns}.")
        if self.spreads is None:
            return values
        return (values - self.centers) / np.where(self.spreads, self.spreads, 1)

    def in_units(self, scores: Array) -> Array:
        """Undoes `standardized`."""
        return scores if self.spreads is None else scores * self.spreads + self.centers

    def shaped(self, values: Array) -> Array:
        """Drops the axis of the targets, which is the second, if `y` had none."""
        return values[:, 0] if self.flat else values

    def head(self, output: Tensor) -> Tensor:
        return Activation(self.link).forward(output)

    def score(self, predictions: Array, examples: Examples) -> float:
        targets, weights, loss = examples.targets, examples.row_weights, self.loss
        if self.family.power is not None:
            return float(r2_score(targets, predictions, sample_weight=weights))
        # R² would stop a quantile or a variance at the wrong place.
        return -mean_loss(loss, predictions, examples) / self.columns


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
        return head(output) * (1 - 2 * LEAST_PROBABILITY) + LEAST_PROBABILITY

    return ComposedLoss(
        own.function, own.slope, link, head=inside, decode=decode, target_width=target_width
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
