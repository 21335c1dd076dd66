"""The classifier for tables."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight

from axonal.engine.buffers import Array
from axonal.formulas.losses import BINARY_CROSS_ENTROPY, CATEGORICAL_CROSS_ENTROPY, smoothed
from axonal.models.base import labels
from axonal.models.tabular.jobs import Job
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.overview import Targets
from axonal.nn.objective import Objective
from axonal.nn.ops import Tensor


@dataclass(eq=False, repr=False, kw_only=True)
class TabularClassifier(ClassifierMixin, TabularModel):
    """An ensemble of networks for a table with numbers, text, times and gaps. It needs no tuning.

    `preset` is "fast", "default" or "best". `time_limit`, in seconds, shortens training to fit.
    A file or Dask DataFrame that would need more than `memory_limit` gigabytes is streamed.
    `categorical_features` names columns whose numbers are codes. After `fit`, `columns_` says what
    was done with each column. Of two classes, `predict` gives the `positive` one when its
    probability is above `threshold`. Each column of a 2-D `y` gets a model, in `estimators_`.
    """

    class_weight: dict[Any, float] | str | None = None
    positive: Any = None
    threshold: float = 0.5

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TabularModel._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "positive": "no_validation",
        "threshold": [Interval(Real, 0, 1, closed="neither")],
    }

    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`; with several targets, a list of such matrices."""
        if "estimators_" in self.__dict__:
            return [model.predict_proba(X) for model in self.estimators_]
        return self._by_rows(self._outputs, X, lambda: (self.classes_.tolist(), float))

    def predict(self, X: Any) -> Any:
        return self._by_rows(self._predict, X, self._prediction_labels)

    def _prediction_labels(self) -> tuple[Any, Any]:
        if "estimators_" in self.__dict__:
            return range(self.n_outputs_), self.classes_[0].dtype
        return "prediction", self.classes_.dtype

    def _predict(self, X: Any) -> Array:
        if "estimators_" in self.__dict__:
            return np.column_stack([model.predict(X) for model in self.estimators_])
        return self.decide(self._outputs(X))

    @property
    def positive_index(self) -> int:
        """Where `positive` stands in `classes_`: by default, last."""
        names = self.classes_.tolist()
        if (self.positive is not None or self.threshold != 0.5) and len(names) != 2:
            raise ValueError(f"positive and threshold are for two classes, and y has {len(names)}.")
        if self.positive is not None and self.positive not in names:
            raise ValueError(f"positive is {self.positive!r}, but the classes are {names}.")
        return len(names) - 1 if self.positive is None else names.index(self.positive)

    def decide(self, probabilities: Array) -> Array:
        """The classes that `predict` gives for these probabilities."""
        if len(self.classes_) != 2:
            return self.classes_[probabilities.argmax(axis=1)]
        positive = self.positive_index
        return self.classes_[
            np.where(probabilities[:, positive] > self.threshold, positive, 1 - positive)
        ]

    def jacobian(self, X: Any) -> Any:
        if "estimators_" in self.__dict__:
            return [model.jacobian(X) for model in self.estimators_]
        return super().jacobian(X)

    def _fit(self, job: Job, deadline: float) -> None:
        if (count := job.targets) == 1:
            return super()._fit(job, deadline)
        self.estimators_ = [clone(self) for _ in range(count)]
        for index, model in enumerate(self.estimators_):
            own_deadline = deadline - (self.time_limit or 0) * (1 - (index + 1) / count)
            model.checkpoint = self.checkpoint and f"{self.checkpoint}.y{index + 1}"
            model._fit(job.of_target(index), own_deadline)
            job = job._replace(encoding=model.encoding_)
        self._describe_input(self.estimators_[0].encoding_)
        self.n_outputs_ = count
        self.classes_: Any = [model.classes_ for model in self.estimators_]

    def _outline(self, targets: Targets, sampled: Array) -> Targets:
        return targets.by_class()

    def _learn_targets(self, targets: Targets) -> tuple[Objective, int]:
        self.classes_, self._class_factors = targets.classes(), None
        if self.class_weight is not None:
            self._class_factors = compute_class_weight(
                self.class_weight,
                classes=self.classes_,
                y=targets.values.ravel(),
                sample_weight=targets.weights,
            )
        self.positive_index  # noqa: B018  (It raises before training, and not after.)
        count = len(self.classes_)
        loss = BINARY_CROSS_ENTROPY if count == 2 else CATEGORICAL_CROSS_ENTROPY
        # No table of n rows is evidence for odds far beyond n to 1.
        return Objective(smoothed(loss, 1 / (targets.rows + 2), count)), 1 if count == 2 else count

    def _encode_targets(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        numbers = labels.class_numbers(self.classes_, y.ravel())
        if self._class_factors is not None:
            weights = self._class_factors[numbers] * (1 if weights is None else weights)
        return numbers[:, None], weights

    def _strata(self, targets: Array) -> Array:
        return targets[:, 0].astype(int)

    def _calibrate(self, outputs: Array, targets: Array, weights: Array | None) -> None:
        logits = np.c_[np.zeros(len(outputs)), outputs] if len(self.classes_) == 2 else outputs
        self.temperature_ = labels.temperature(logits, targets, weights)

    def _head(self, output: Tensor) -> Tensor:
        link = "logistic" if len(self.classes_) == 2 else "softmax"
        return labels.probabilities(output * (1 / self.temperature_), link)
