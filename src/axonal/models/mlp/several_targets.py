"""Several class targets for one network: its outputs are cut into a softmax for each target."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from axonal import nn
from axonal.engine.buffers import Array
from axonal.formulas.losses import Loss
from axonal.models.base import labels
from axonal.models.base.targets import accuracy, one_hot, probability_loss
from axonal.nn import ops
from axonal.nn.losses import ComposedLoss
from axonal.nn.ops import Tensor
from axonal.training.rows import Examples


def is_several_targets(y: Any, classes: Any) -> bool:
    """Columns that hold only 0 and 1 are labels instead, unless `classes` has a list for each."""
    if sparse.issparse(y) or np.asarray(y).ndim != 2 or np.asarray(y).shape[1] < 2:
        return False
    if classes is not None and len(classes):
        return np.ndim(classes[0]) > 0
    return not np.isin(np.asarray(y), (0, 1)).all()


def label_columns(y: ArrayLike) -> list[Array]:
    """Each column in its own type, which a data frame of text and numbers needs."""
    matrix = check_array(y, dtype=None, input_name="y")
    columns = (np.array(c.tolist()) if c.dtype.kind == "O" else c for c in matrix.T)
    return [labels.checked_labels(column) for column in columns]


class SeveralClasses(NamedTuple):
    """A row's target has a column for each target, with the number of its class."""

    classes: list[Array]
    own_loss: nn.Loss | None = None

    @property
    def loss(self) -> Loss:
        count = len(self.classes)
        if self.own_loss is not None:
            return probability_loss(self.own_loss, self.head, self._one_hot, count, "softmax")
        return ComposedLoss(
            lambda logarithm, y: -y * logarithm,
            lambda logarithm, y: -y,
            "softmax",
            head=lambda output: self._each(ops.log_softmax, output),
            decode=self._one_hot,
            target_width=count,
        )

    @property
    def outputs(self) -> int:
        return sum(map(len, self.classes))

    def encode(self, y: ArrayLike, weights: Array | None) -> tuple[Array, Array | None]:
        return np.stack(list(map(labels.class_numbers, self.classes, self.columns(y))), 1), weights

    def head(self, output: Tensor) -> Tensor:
        return self._each(ops.softmax, output)

    def score(self, predictions: Array, examples: Examples) -> float:
        return accuracy(np.stack([p.argmax(1) for p in self.split(predictions)], 1), examples)

    def columns(self, y: ArrayLike) -> list[Array]:
        columns = label_columns(y)
        if len(columns) != len(self.classes):
            raise ValueError(f"y has {len(columns)} targets, but the model {len(self.classes)}.")
        return columns

    def split(self, probabilities: Array) -> list[Array]:
        return [probabilities[:, start:stop] for start, stop in self._ranges()]

    def decide(self, probabilities: Array) -> Array:
        pairs = zip(self.classes, self.split(probabilities), strict=True)
        columns = [classes[part.argmax(1)] for classes, part in pairs]
        is_mixed = len({column.dtype.kind for column in columns}) > 1
        return np.stack(columns, 1, dtype=object if is_mixed else None)

    def _ranges(self) -> list[tuple[int, int]]:
        return list(pairwise(accumulate(map(len, self.classes), initial=0)))

    def _each(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return ops.concatenate(*(function(x[:, start:stop]) for start, stop in self._ranges()))

    def _one_hot(self, y: Tensor) -> Tensor:
        return ops.concatenate(*(one_hot(y[:, n], len(c)) for n, c in enumerate(self.classes)))
