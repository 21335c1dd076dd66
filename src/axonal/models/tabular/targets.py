"""What an ensemble predicts: classes or quantities. Their fields are part of the file format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from scipy import special

from axonal import nn
from axonal.engine.buffers import Array
from axonal.formulas import losses
from axonal.formulas.tracing import Values
from axonal.models.base import labels
from axonal.models.base.targets import Classes, mean_loss
from axonal.models.tabular.losses import Family, reweighted, standardized_loss
from axonal.models.tabular.networks.layers import clipped
from axonal.nn.layers import Activation
from axonal.nn.objective import Objective, OffsetObjective
from axonal.nn.ops import Tensor
from axonal.training.rows import Examples

MOST_CLASSES = 10_000
GAP = 2.0**100
"""Among several quantities, the encoded target that is missing."""
# A class with less than this much of an even share is rare.
_RARE = 0.2
# Smoothing adds this much of the rarest class's share to each class, and less with more rows.
_SMOOTHING, _SMOOTHED_ROWS = 0.03, 10_000
_STRATA, _STRATUM_ROWS = 200, 24
# Where the classes are well apart, the mean hardly moves, and a large shift would only do harm.
_SCALINGS, _LARGEST_SHIFT = 10, 2.0


@dataclass(frozen=True, eq=False)
class ClassTarget:
    """One column of labels. Two classes have a single output."""

    classes: Array
    factors: Array | None = None
    """The weight of each class."""
    guess: Array | None = None
    """Each class's share of the training rows. Version 1 did not keep it."""
    own_loss: nn.Loss | None = None
    intercept: float | None = None
    """If the rows have offsets, the best constant to add. They follow the encoded targets."""

    columns: ClassVar[int] = 1
    is_class: ClassVar[bool] = True

    @property
    def _coding(self) -> Classes:
        link = "logistic" if len(self.classes) == 2 else "softmax"
        return Classes(self.classes, link, own_loss=self.own_loss)

    @property
    def outputs(self) -> int:
        """The width of a member's last layer."""
        return self._coding.outputs

    @property
    def loss(self) -> losses.Loss:
        """Cross-entropy, or the user's."""
        return self._coding.loss

    @property
    def plain_objective(self) -> Objective:
        """The loss as it is."""
        return Objective(self.loss) if self.intercept is None else OffsetObjective(self.loss)

    def objective(self, rows: int) -> Objective:
        """With smoothed labels: no table of n rows is evidence for odds far beyond n to 1.

        Further smoothing keeps the members from overfitting, and the blend sharpens them again.
        With a rare class it would only hide how sure the other rows are.
        """
        if self._is_steered:
            return self.plain_objective
        floor = _SMOOTHING * self._shares.min() * min(1, _SMOOTHED_ROWS / rows) ** 0.5
        share = 1 / (rows + 2) + (0 if self.needs_balance else float(floor) * len(self.classes))
        return Objective(losses.smoothed(self.loss, share, len(self.classes)))

    def encode(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """The number of each row's class, and its weight."""
        numbers = labels.class_numbers(self.classes, y.ravel())
        if self.factors is not None:
            weights = self.factors[numbers] * (1 if weights is None else weights)
        return numbers[:, None], weights

    def strata(self, targets: Array) -> Array | None:
        """What the folds keep in proportion."""
        return targets[:, 0].astype(int)

    def head(self, output: Tensor) -> Tensor:
        """The probabilities."""
        return self._coding.head(output)

    def probabilities(self, outputs: Array) -> Array:
        """The same in NumPy."""
        logits = np.c_[np.zeros(len(outputs)), outputs] if len(self.classes) == 2 else outputs
        return special.softmax(logits, axis=1)

    def as_targets(self, outputs: Array, random: np.random.RandomState) -> Array:
        """Encoded targets that would teach these raw outputs, at an offset of 0."""
        shares = self.probabilities(outputs)
        targets = shares[:, 1:]
        if len(self.classes) != 2 or self.own_loss:  # These losses need a whole class.
            is_passed = shares[:, :-1].cumsum(axis=1) < random.random((len(shares), 1))
            targets = is_passed.sum(axis=1, keepdims=True)
        return targets if self.intercept is None else np.c_[targets, 0 * targets]

    @property
    def _is_steered(self) -> bool:
        """Whether the best constant is another than the classes' shares."""
        return self.own_loss is not None or self.intercept is not None

    @property
    def _shares(self) -> Array:
        assert self.guess is not None
        weighted = self.guess * (1 if self.factors is None else self.factors) + 1e-12
        return weighted / weighted.sum()

    def constant(self) -> Array:
        """The raw outputs that know nothing of a row."""
        if self.intercept is not None:
            return np.array([self.intercept])
        logarithms = np.log(self._shares)
        return np.diff(logarithms) if len(self.classes) == 2 else logarithms

    def evidence(self, examples: Examples) -> float:
        """The rows that tell as much if two classes are equally frequent."""
        counts = np.bincount(examples.targets[:, 0].astype(int))
        return float(2 * (counts.sum() - counts.max()))

    @property
    def varies(self) -> bool:
        """Whether there is anything to learn."""
        return len(self.classes) > 1

    def mean_loss(self, outputs: Array, examples: Examples) -> float:
        """Of raw outputs, with the examples' weights."""
        if self.intercept is not None:
            outputs = outputs + examples.targets[:, 1:]
            examples = examples._replace(targets=examples.targets[:, :1])
        if self.own_loss is None:
            return mean_loss(self.loss, outputs, examples)
        is_class = (examples.targets == np.arange(len(self.classes))).astype(float)
        values = self.own_loss.function(self.probabilities(outputs).clip(1e-7, 1 - 1e-7), is_class)
        return float(np.average(values.sum(axis=1), weights=examples.row_weights))

    def dispersion(self, outputs: Array, examples: Examples) -> float:
        """What the loss is divided by to make it a log-likelihood."""
        return abs(self.mean_loss(outputs, examples)) + 1e-12 if self.own_loss else 1.0

    def residual_scales(self, outputs: Array, examples: Examples) -> Array:
        """For each output, about how much a member must add to these."""
        return np.ones(self.outputs)

    def derivatives(self, outputs: Array, y: Array) -> tuple[Array, Array, Array]:
        """For a linear model, which has each of several classes against the rest."""
        outputs, y = outputs + y[:, 1:].sum(axis=1), y[:, 0]
        probabilities = special.expit(outputs)
        values = losses.BINARY_CROSS_ENTROPY.value(outputs, y)
        return values, probabilities - y, probabilities * (1 - probabilities)

    def linear_targets(self, examples: Examples) -> Iterator[tuple[Array, Array | float, float]]:
        """For each output: its targets beside any offsets, which rows have one, and a constant."""
        numbers, offsets = np.hsplit(examples.targets.astype(float), [1])
        for number in range(len(self.classes))[-self.outputs :]:
            start = float(special.logit(self._shares[number].clip(1e-9, 1 - 1e-9)))
            yield np.c_[numbers == number, offsets], 1.0, self.intercept or start

    @property
    def needs_balance(self) -> bool:
        """Whether the mean prediction is to be held to the mean of the targets."""
        return bool(len(self.classes) * self._shares.min() < _RARE) and not self._is_steered

    def stratified(self, examples: Examples) -> Array | None:
        """Weights that give each class its share in training, unless a class has no rows."""
        numbers, weights = examples.targets[:, 0].astype(int), examples.weights_or_ones
        totals = np.bincount(numbers, weights, len(self.classes))
        return weights * (self._shares / totals)[numbers] if totals.all() else None

    def balance(self, outputs: Array, weights: Array) -> Array:
        """What to add to these raw outputs for that, by iterative scaling."""
        probabilities, factors = self.probabilities(outputs), np.ones(len(self.classes))
        rows = weights / weights.sum()
        for _ in range(_SCALINGS):
            means = (rows / (probabilities @ factors)) @ probabilities * factors
            factors *= self._shares / (means + 1e-300)
        # Of several classes, a rare one is hardly lowered: smoothing has set its floor.
        lowest = -_LARGEST_SHIFT if len(self.classes) == 2 else -_LARGEST_SHIFT / 10
        shifts = np.log(factors).clip(lowest, _LARGEST_SHIFT)
        return np.diff(shifts) if len(self.classes) == 2 else shifts


@dataclass(frozen=True, eq=False)
class QuantityTarget:
    """Columns of numbers, which the members learn less `centers` and over `spreads`."""

    family: Family
    centers: Array
    spreads: Array
    lows: Array
    highs: Array
    """No prediction lies beyond these."""
    flat: bool
    guess: Array | None = None
    """The best constant under the loss. Version 1 did not keep it."""

    is_class: ClassVar[bool] = False

    @property
    def outputs(self) -> int:
        """The width of a member's last layer."""
        return len(self.centers)

    @property
    def columns(self) -> int:
        """Of `y`."""
        return len(self.centers)

    @property
    def loss(self) -> losses.Loss:
        """Of the raw outputs."""
        return _skipping_gaps(self._plain_loss) if self.outputs > 1 else self._plain_loss

    @property
    def _plain_loss(self) -> losses.Loss:
        if self.family.own is None:
            return self.family.loss
        bounds = float(self.lows.min()), float(self.highs.max())
        return standardized_loss(self.family.own, self.centers[0], self.spreads[0], bounds)

    def objective(self, rows: int) -> Objective:
        """The same for any number of rows."""
        return self.plain_objective

    @property
    def plain_objective(self) -> Objective:
        """A loss of a logarithm turns linear above the targets, so that it cannot overflow."""
        if not self.family.power:
            return Objective(self.loss)
        return Objective(losses.linear_above(self.loss, max(1, self.raw_bounds().max())))

    def encode(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """The standard scores, and each row's weight."""
        if (values := as_matrix(y)).shape[1] != self.outputs:
            raise ValueError(f"These targets have {values.shape[1]} columns, not {self.outputs}.")
        return np.where(np.isnan(values), GAP, (values - self.centers) / self.spreads), weights

    def strata(self, targets: Array) -> Array | None:
        """The folds keep small and large targets in proportion."""
        ranks = targets[:, 0].argsort(kind="stable").argsort()
        return ranks // max(_STRATUM_ROWS, len(ranks) // _STRATA)

    def raw_bounds(self) -> Array:
        """The `lows` and the `highs` as raw outputs."""
        bounds = (np.array([self.lows, self.highs]) - self.centers) / self.spreads
        return np.log(np.maximum(bounds, 1e-30)) if self.family.power else bounds

    def head(self, output: Tensor) -> Tensor:
        """Clipping here as well gives the jacobian its zeros, and keeps `exp` from overflowing."""
        return Activation(self.loss.link).forward(clipped(output, *self.raw_bounds()))

    def in_units(self, scores: Array) -> Array:
        """Encoded targets in the user's units."""
        return scores * self.spreads + self.centers

    def predictions(self, scores: Array) -> Array:
        """From the head's results."""
        return np.minimum(np.maximum(self.in_units(scores), self.lows), self.highs)

    def from_raw(self, outputs: Array) -> Array:
        """The predictions for raw outputs."""
        return self.predictions(np.exp(outputs.clip(max=80)) if self.family.power else outputs)

    def as_targets(self, outputs: Array, random: np.random.RandomState) -> Array:
        """Encoded targets that would teach these raw outputs."""
        return self.encode(self.from_raw(outputs), None)[0]

    def constant(self) -> Array:
        """The raw outputs that know nothing of a row."""
        assert self.guess is not None
        return 0 * self.guess if self.family.power else (self.guess - self.centers) / self.spreads

    def evidence(self, examples: Examples) -> float:
        """The rows, or for rare counts twice those that are not zero."""
        rows = len(examples.targets)
        return min(rows, 2 * int(np.count_nonzero(examples.targets))) if self.family.power else rows

    @property
    def varies(self) -> bool:
        """Whether there is anything to learn."""
        return bool((self.lows < self.highs).any())

    def mean_loss(self, outputs: Array, examples: Examples) -> float:
        """Of raw outputs, with the examples' weights."""
        return mean_loss(self.loss, outputs.clip(*self.raw_bounds()), examples)

    def dispersion(self, outputs: Array, examples: Examples) -> float:
        """What the loss is divided by to make it a log-likelihood, at these raw outputs."""
        if self.family.level is not None:
            return self.mean_loss(outputs, examples) / self.outputs + 1e-12
        is_known = examples.targets < GAP
        y = np.where(is_known, examples.targets, 1)
        _, slopes, curvatures = self.derivatives(outputs.clip(*self.raw_bounds()), y)
        pearson = (is_known * slopes**2 / curvatures).mean(axis=1) / max(is_known.mean(), 1e-9)
        return float(np.average(pearson, weights=examples.row_weights)) + 1e-12

    def residual_scales(self, outputs: Array, examples: Examples) -> Array:
        """For each output, about how much a member must add to these."""
        if self.family.power:
            return np.ones(self.outputs)
        power = 2 if self.family.power == 0 else 1
        sizes = np.abs(np.where(examples.targets < GAP, outputs - examples.targets, 1)) ** power
        return np.minimum(np.average(sizes, 0, self.known_weights(examples)) ** (1 / power), 1)

    def known_weights(self, examples: Examples) -> Array:
        """For each row and target. A gap has next to none."""
        return np.where(examples.targets < GAP, examples.weights_or_ones[:, None], 1e-30)

    def derivatives(self, outputs: Array, y: Array) -> tuple[Array, Array, Array]:
        """For a linear model."""
        if self.family.power is None and self.family.level is None:
            return reweighted(self._plain_loss, outputs, y)
        return self.family.derivatives(outputs, y)

    def linear_targets(self, examples: Examples) -> Iterator[tuple[Array, Array | float, float]]:
        """For each output: its targets, which rows have one, and the best constant."""
        for y, start in zip(examples.targets.T, self.constant().tolist(), strict=True):
            yield np.where(y < GAP, y, 1).astype(float), np.where(y < GAP, 1, 1e-9), start

    @property
    def needs_balance(self) -> bool:
        """Whether the mean prediction is to be held to the mean of the targets."""
        return bool(self.family.power)

    def balance(self, outputs: Array, weights: Array) -> Array:
        """What to add to these raw outputs for that."""
        means = np.average(np.exp(outputs.clip(*self.raw_bounds())), axis=0, weights=weights)
        return -np.log(means) * (self.lows < self.highs)


Target: TypeAlias = ClassTarget | QuantityTarget


def _skipping_gaps(loss: losses.Loss) -> losses.Loss:
    def of_known(function: Callable[..., Values]) -> Callable[..., Values]:
        return lambda z, y: np.where(y < GAP, function(z, np.where(y < GAP, y, 1)), 0)

    return losses.Loss(of_known(loss.value), of_known(loss.derivative), loss.link)


def as_matrix(y: Array) -> Array:
    """A regressor's targets as float64, with a column for each, and NaN for a gap."""
    try:
        values = y.astype(np.float64, casting="unsafe" if y.dtype.kind in "OU" else "same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs numbers in y ({error}). For classes, use TabularClassifier."
        ) from None
    if np.isinf(values).any():
        raise ValueError("Input y contains infinity.")
    return values[:, None] if values.ndim == 1 else values
