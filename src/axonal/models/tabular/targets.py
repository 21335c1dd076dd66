"""What an ensemble predicts: classes or quantities. Their fields are part of the file format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from axonal.data.rows import Rows
from axonal.data.table import joined
from axonal.engine.buffers import Array
from axonal.formulas import losses
from axonal.models.base import labels
from axonal.models.base.parameters import ClassWeight
from axonal.models.base.targets import Classes
from axonal.nn import ops
from axonal.nn.layers import Activation
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor
from axonal.training.rows import Examples

MOST_CLASSES = 10_000
LOSSES = {
    "squared": "squared_error",
    "absolute": "absolute_error",
    "quantile": "quantile",
    "poisson": "poisson",
}


class Summary(NamedTuple):
    """All targets, or else values that each stand for `counts` rows of that total weight."""

    values: Array
    weights: Array | None
    counts: Array | None = None

    @property
    def rows(self) -> int:
        """How many it stands for."""
        return len(self.values) if self.counts is None else round(self.counts.sum())

    @staticmethod
    def join(parts: Sequence["Summary"]) -> "Summary":
        """Of summaries with counts."""
        return Summary(*map(joined, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class ClassTarget:
    """One column of labels. Two classes have a single output."""

    classes: Array
    factors: Array | None = None
    """The weight of each class."""
    temperature: float = 1.0

    @property
    def columns(self) -> int:
        """Of `y`."""
        return 1

    @property
    def _coding(self) -> Classes:
        link = "logistic" if len(self.classes) == 2 else "softmax"
        return Classes(self.classes, link, temperature=self.temperature)

    @property
    def outputs(self) -> int:
        """The width of a member's last layer."""
        return self._coding.outputs

    def objective(self, rows: int) -> Objective:
        """No table of n rows is evidence for odds far beyond n to 1."""
        return Objective(losses.smoothed(self._coding.loss, 1 / (rows + 2), len(self.classes)))

    def encode(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """The number of each row's class, and its weight."""
        numbers = labels.class_numbers(self.classes, y.ravel())
        if self.factors is not None:
            weights = self.factors[numbers] * (1 if weights is None else weights)
        return numbers[:, None], weights

    def strata(self, targets: Array) -> Array | None:
        """What the folds keep in proportion."""
        return targets[:, 0].astype(int)

    def calibrated(self, outputs: Array, held_out: Examples) -> Self:
        """From the members' raw outputs on rows that they did not train on."""
        logits = np.c_[np.zeros(len(outputs)), outputs] if len(self.classes) == 2 else outputs
        found = labels.temperature(logits, held_out.targets, held_out.weights)
        return replace(self, temperature=found)

    def head(self, output: Tensor) -> Tensor:
        """The probabilities."""
        return self._coding.head(output)


@dataclass(frozen=True, eq=False)
class QuantityTarget:
    """Columns of numbers, which the members learn less `centers` and over `spreads`."""

    loss: str
    quantile: float
    centers: Array
    spreads: Array
    lows: Array
    highs: Array
    flat: bool
    errors: Array | None = None
    """On held-out rows, in those units, sorted."""

    @property
    def columns(self) -> int:
        """Of `y`."""
        return len(self.centers)

    @property
    def _loss(self) -> losses.Loss:
        return losses.REGRESSION_LOSSES[LOSSES[self.loss]](1.0, self.quantile)

    @property
    def outputs(self) -> int:
        """The width of a member's last layer."""
        return len(self.centers)

    def objective(self, rows: int) -> Objective:
        """The Poisson loss turns linear above the targets, so that it cannot overflow."""
        if self.loss != "poisson":
            return Objective(self._loss)
        largest = math.log(max(1, (self.highs / self.spreads).max()))
        return Objective(losses.linear_above(self._loss, 1 + largest))

    def encode(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """The standard scores, and each row's weight."""
        if (values := _as_matrix(y)).shape[1] != self.outputs:
            raise ValueError(f"y_val has {values.shape[1]} columns, and y has {self.outputs}.")
        return (values - self.centers) / self.spreads, weights

    def strata(self, targets: Array) -> Array | None:
        """What the folds keep in proportion."""
        return None

    def calibrated(self, outputs: Array, held_out: Examples) -> Self:
        """From the members' raw outputs on rows that they did not train on."""
        predictions = self.in_units(np.exp(outputs) if self._loss.link == "exp" else outputs)
        errors = np.abs((predictions - self.centers) / self.spreads - held_out.targets)
        return replace(self, errors=np.sort(errors, axis=0).astype(np.float32))

    def head(self, output: Tensor) -> Tensor:
        """Clipping here as well gives the jacobian its zeros, and keeps `exp` from overflowing."""
        bounds = (np.array([self.lows, self.highs]) - self.centers) / self.spreads
        if self._loss.link == "exp":
            bounds = np.log(np.maximum(bounds, 1e-30))
        slopes = [lambda z, low, high, y: (z > low) & (z < high), None, None]
        limits = (ops.constant(output, bound) for bound in bounds)
        return Activation(self._loss.link).forward(
            ops.elementwise(np.clip, slopes, output, *limits)
        )

    def in_units(self, outputs: Array) -> Array:
        """The head's results as predictions."""
        return np.minimum(np.maximum(outputs * self.spreads + self.centers, self.lows), self.highs)


Target: TypeAlias = ClassTarget | QuantityTarget


class Classification(NamedTuple):
    """The settings from which a `ClassTarget` is learnt. Each column gets its own ensemble."""

    class_weight: ClassWeight

    def split(self, rows: Rows) -> list[Array]:
        """The targets of each ensemble."""
        return list(rows.targets.values())

    def shortened(self, summary: Summary, sampled: Array | None) -> Summary:
        """One value for each class."""
        classes = _classes(summary)
        numbers = labels.class_numbers(classes, summary.values)
        counts = np.bincount(numbers, summary.counts)
        weights = counts if summary.weights is None else np.bincount(numbers, summary.weights)
        return Summary(classes, weights, counts)

    def learn(self, summary: Summary) -> ClassTarget:
        """Finds the classes."""
        classes = _classes(summary)
        if self.class_weight is None:
            return ClassTarget(classes)
        factors = compute_class_weight(
            self.class_weight, classes=classes, y=summary.values, sample_weight=summary.weights
        )
        return ClassTarget(classes, factors)


def _classes(summary: Summary) -> Array:
    classes = labels.distinct(labels.checked_labels(summary.values))
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes or more, and the limit is {MOST_CLASSES:,}. For a "
            "quantity, use TabularRegressor."
        )
    return classes


class Regression(NamedTuple):
    """The settings from which a `QuantityTarget` is learnt. One ensemble predicts all columns."""

    loss: str
    quantile: float

    def split(self, rows: Rows) -> list[Array]:
        """The targets of each ensemble."""
        return [rows.y]

    def shortened(self, summary: Summary, sampled: Array | None) -> Summary:
        """The `sampled` values and the extremes."""
        if sampled is None:
            return summary
        values, rows = _as_matrix(summary.values).reshape(summary.values.shape), len(sampled)
        counts = np.r_[np.full(sampled.sum(), rows / sampled.sum()), 1, 1] * rows / (rows + 2)
        kept = np.concatenate([values[sampled], [values.min(axis=0), values.max(axis=0)]])
        mean_weight = 1 if summary.weights is None else summary.weights.mean()
        return Summary(kept, counts * mean_weight, counts)

    def learn(self, summary: Summary) -> QuantityTarget:
        """Finds the range and the scale."""
        values, mean = (
            _as_matrix(summary.values),
            partial(np.average, axis=0, weights=summary.counts),
        )
        lows, highs = values.min(axis=0), values.max(axis=0)
        if self.loss == "poisson":
            if (lows < 0).any():
                raise ValueError("The Poisson loss needs targets that are not negative.")
            centers, spreads = np.zeros(values.shape[1]), mean(values)
        elif self.loss == "squared":
            centers = mean(values)
            spreads = np.sqrt(mean((values - centers) ** 2))
        else:
            # A few huge targets, which these losses shrug off, must not shrink the rest to nothing.
            centers = np.median(values, axis=0)
            distances = np.abs(values - centers)
            typical = np.quantile(distances, 0.68, axis=0)
            spreads = np.where(typical > 0, typical, mean(distances))
        if not np.isfinite(spreads).all():
            raise ValueError("y has values too large to square in float64. Scale it down.")
        spreads, flat = np.where(lows < highs, spreads, 1.0), summary.values.ndim == 1
        return QuantityTarget(self.loss, self.quantile, centers, spreads, lows, highs, flat)


Task: TypeAlias = Classification | Regression


def _as_matrix(y: Array) -> Array:
    try:
        values = y.astype(np.float64, casting="unsafe" if y.dtype.kind in "OU" else "same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs numbers in y ({error}). For classes, use TabularClassifier."
        ) from None
    if np.isinf(values).any():
        raise ValueError("Input y contains infinity.")
    return values.reshape(len(y), -1)
