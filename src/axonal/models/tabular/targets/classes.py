"""One column of labels, as an ensemble learns it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from axonal import nn
from axonal.data.rows import Rows
from axonal.data.table import missing_cells
from axonal.engine.buffers import Array
from axonal.formulas import losses
from axonal.models.base import labels
from axonal.models.base.parameters import ClassWeight
from axonal.models.base.targets import LEAST_PROBABILITY, Classes, mean_loss
from axonal.models.tabular.targets.summary import Summary
from axonal.nn.objective import Objective, OffsetObjective
from axonal.training.rows import Examples

_MOST_CLASSES = 10_000
# A class with less than this much of an even share is rare.
_RARE = 0.2
# Where the classes are well apart, the mean hardly moves, and a large shift would only do harm.
_SCALINGS, _LARGEST_SHIFT = 10, 2.0


@dataclass(eq=False)
class ClassTarget(Classes):
    """With what the linear path and the stack need. The fields are part of the file format."""

    class_weight: Array | None = None
    guess: Array | None = None
    """Each class's share of the training rows. Version 1 did not keep it."""
    intercept: float | None = None
    """If the rows have offsets, the best constant to add. They follow the encoded targets."""

    columns: ClassVar[int] = 1
    is_class: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.link = "logistic" if len(self.classes) == 2 else "softmax"

    def _checked(self, y: ArrayLike) -> Array:
        """The labels were checked when the table was read."""
        return np.ravel(y)

    @property
    def plain_objective(self) -> Objective:
        """Without smoothed labels."""
        return Objective(self.loss) if self.intercept is None else OffsetObjective(self.loss)

    def objective(self, rows: int) -> Objective:
        """With smoothed labels: no table of n rows is evidence for odds far beyond n to 1."""
        if self._is_steered:
            return self.plain_objective
        return Objective(losses.smoothed(self.loss, 1 / (rows + 2), len(self.classes)))

    def strata(self, targets: Array) -> Array | None:
        """What the folds keep in proportion."""
        return targets[:, 0].astype(int)

    def probabilities(self, outputs: Array) -> Array:
        """As `head` gives them, in NumPy."""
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
        weighted = self.guess * (1 if self.class_weight is None else self.class_weight) + 1e-12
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
        shares = self.probabilities(outputs).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        values = self.own_loss.function(shares, is_class)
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
        """What to add to these raw outputs so that their mean is that of the targets."""
        probabilities, factors = self.probabilities(outputs), np.ones(len(self.classes))
        rows = weights / weights.sum()
        for _ in range(_SCALINGS):  # Iterative proportional fitting.
            means = (rows / (probabilities @ factors)) @ probabilities * factors
            factors *= self._shares / (means + 1e-300)
        # Of several classes, a rare one is hardly lowered: smoothing has set its floor.
        lowest = -_LARGEST_SHIFT if len(self.classes) == 2 else -_LARGEST_SHIFT / 10
        shifts = np.log(factors).clip(lowest, _LARGEST_SHIFT)
        return np.diff(shifts) if len(self.classes) == 2 else shifts


class Classification(NamedTuple):
    """The settings from which a `ClassTarget` is learnt. Each column gets its own ensemble."""

    class_weight: ClassWeight
    own_loss: nn.Loss | None = None

    def __repr__(self) -> str:
        """The same in every process, for a checkpoint."""
        return f"Classification({self.class_weight}, {self.own_loss and self.own_loss.name})"

    def prepared(self, rows: Rows) -> Rows:
        """The rows as they are learnt from."""
        if "offset" in rows.metadata and len(rows.targets) > 1:
            raise ValueError("A classifier takes an offset for a single target.")
        return rows

    def split(self, rows: Rows) -> list[Array]:
        """The targets of each ensemble."""
        return list(rows.targets.values())

    def summarized(self, summary: Summary, sampled: Array | None) -> Summary:
        """One value for each class."""
        values, weights, counts, _ = summary.take(~missing_cells(summary.values))
        if not len(values):
            return Summary(values, np.zeros(0), np.zeros(0))
        values = _without_gap_type(values)
        classes = labels.distinct(labels.checked_labels(values))
        if len(classes) > _MOST_CLASSES:
            raise ValueError(
                f"y has {len(classes):,} classes or more, and the limit is {_MOST_CLASSES:,}. For "
                "a quantity, use TabularRegressor."
            )
        numbers = labels.class_numbers(classes, values)
        counts = np.bincount(numbers, counts)
        return Summary(
            classes, counts if weights is None else np.bincount(numbers, weights), counts
        )

    def learn(self, summary: Summary, reach: float) -> ClassTarget:
        classes, weights, *_ = self.summarized(summary, None)
        assert weights is not None
        if not len(classes):
            raise ValueError("One of the targets is missing in every row.")
        factors = None
        if self.class_weight is not None:
            factors = labels.class_weights(self.class_weight, classes, weights)
        shares = weights / weights.sum()
        return ClassTarget(classes, class_weight=factors, own_loss=self.own_loss, guess=shares)


def _without_gap_type(classes: Array) -> Array:
    """A gap among whole numbers has made them objects. Without it, they are numbers again."""
    is_boxed = classes.dtype == object and not any(isinstance(c, str) for c in classes.tolist())
    return np.array(classes.tolist()) if is_boxed else classes
