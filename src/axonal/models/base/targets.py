"""Between a user's targets and a network's outputs, in both directions.

An estimator builds one of these from its fitted attributes whenever it needs it.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special
from sklearn.metrics import r2_score
from sklearn.utils import check_array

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
from axonal.nn.layers import Activation
from axonal.nn.ops import Tensor
from axonal.training.rows import Examples


class Targets(Protocol):
    @property
    def loss(self) -> Loss: ...

    @property
    def outputs(self) -> int:
        """How many the network's last layer needs."""

    def encode(self, y: ArrayLike, weights: Array | None) -> tuple[Array, Array | None]:
        """Checks `y`, and gives a matrix to train on and the weight of each row."""

    def head(self, output: Tensor) -> Tensor:
        """From the last layer's output to the prediction."""

    def score(self, predictions: Array, examples: Examples) -> float:
        """Of the head's results on held-out rows. Higher is better."""


class Classes(NamedTuple):
    """A row's target is the number of its class or, if `multilabel`, a 0 or 1 for each class.

    With the `link` "logistic", two classes have a single output.
    """

    classes: Array
    link: str = "softmax"
    multilabel: bool = False
    class_weight: ClassWeight = None
    temperature: float = 1.0

    @property
    def loss(self) -> Loss:
        return CATEGORICAL_CROSS_ENTROPY if self.link == "softmax" else BINARY_CROSS_ENTROPY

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
    """That many columns of numbers, which the network learns less `centers` and over `spreads`."""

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
        # R² would stop a quantile or a variance at the wrong place.
        losses = self.loss.value(*np.hsplit(predictions, self.loss.parts), targets)
        return -float(np.average(losses.mean(axis=1), weights=weights))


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
    if loss.link == "softmax":
        logarithms = special.log_softmax(outputs, axis=1)
        losses = -np.take_along_axis(logarithms, examples.targets.astype(int), axis=1)
    else:
        losses = loss.value(*np.hsplit(outputs, loss.parts), examples.targets)
    return float(np.average(losses.sum(axis=1, dtype=float), weights=examples.row_weights))
