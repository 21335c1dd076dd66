"""Mixins for the image and sequence estimators: one run along a schedule, and its targets."""

from dataclasses import KW_ONLY
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from axonal import nn
from axonal.engine.buffers import Array
from axonal.models.base import labels
from axonal.models.base.estimator import estimator, fitted
from axonal.models.base.families import Family
from axonal.models.base.fitted_network import PredictionNetwork
from axonal.models.base.inputs import checked_weights
from axonal.models.base.parameters import ClassWeight, Count, Device, Jobs, Positive, Seed
from axonal.models.base.row_values import check_some_weight
from axonal.models.base.targets import Classes, Quantities, Targets, checked_values, mean_loss
from axonal.models.base.training import Validation
from axonal.nn.network import Network
from axonal.training.backend import Backend
from axonal.training.rows import Examples, finite_feed


@estimator
class ScheduleSettings:
    """The rate warms up, and then falls linearly to 0.

    Parameters
    ----------
    epochs
        The length of the run. With None, fewer examples get more epochs.
    batch_size
        The examples in a step. None is 128.
    precision
        Of the large products in training. "bfloat16" needs a CPU that has it, and is otherwise
        float32.

    Attributes
    ----------
    network_ : Network
        The layers and their weights.
    """

    _: KW_ONLY
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Positive | None = None
    precision: Literal["float32", "bfloat16"] = "bfloat16"
    device: Device = "cpu"
    random_state: Seed = 0
    n_jobs: Jobs = None

    network_: Network = fitted()

    _fitted_attribute = "network_"

    def prediction_network(self: Any) -> PredictionNetwork:
        """The network that predicts, for drawing and exporting.

        Returns
        -------
        PredictionNetwork
            Its weights are the model's own. For sequences it takes one step, and `rearranged`
            makes it longer.
        """
        self._require_fitted()
        centers, spreads = vars(self).get("target_centers_"), vars(self).get("target_spreads_")
        return PredictionNetwork(self.network_, self._targets().head, centers, spreads)

    def _backend(self) -> Backend:
        return Backend("cpu", self.precision == "bfloat16", self.device)


def target_feeds(
    targets: Targets, y: Array, sample_weight: ArrayLike | None
) -> tuple[Array, Array | None]:
    """The encoded targets and the weights in float32, with the weights scaled to a mean of 1."""
    encoded, weights = targets.encode(y, checked_weights(sample_weight, len(y)))
    if weights is not None:
        check_some_weight(weights)
        weights = finite_feed(weights[:, None] / weights.mean(), np.float32, "sample_weight")
    return finite_feed(encoded, np.float32, "y"), weights


def validation_of(targets: Targets, outputs: Array, held_out: Examples) -> Validation:
    """Scores the last layer's raw outputs, which give the same scores as the head's would."""
    return Validation(targets.score(outputs, held_out), mean_loss(targets.loss, outputs, held_out))


@estimator
class ScheduledClassification(ClassifierMixin):
    """A softmax over the classes.

    Parameters
    ----------
    loss
        The cross-entropy, or an `axonal.nn.Loss` of each class's probability and its 0 or 1.

    Attributes
    ----------
    temperature_ : float
        What the logits are divided by, so that the probabilities are calibrated.
    """

    _: KW_ONLY
    class_weight: ClassWeight = None
    loss: Literal["log_loss"] | nn.Loss = "log_loss"

    classes_: Array = fitted()
    temperature_: float = fitted()

    def predict_proba(self, X: ArrayLike) -> Any:
        """The probability of each of `classes_`.

        Parameters
        ----------
        X : array-like
            Images or sequences, as for `fit`.

        Returns
        -------
        ndarray of shape (examples, classes)
            With `per_step`, there is a row for each step of each sequence.
        """
        return self._grouped(self._outputs(X), X)

    def predict(self, X: ArrayLike) -> Any:
        """The most probable class.

        Parameters
        ----------
        X : array-like
            Images or sequences, as for `fit`.

        Returns
        -------
        ndarray of shape (examples,)
            With `per_step`, there is a class for each step of each sequence.
        """
        places = self._outputs(X).argmax(axis=1)
        return self._grouped(self.classes_[places], X)

    def _learn_targets(self, y: Array) -> None:
        y = labels.checked_labels(y)
        if y.ndim != 1:
            raise ValueError(
                f"y must hold one class for each prediction, but has the shape {y.shape}."
            )
        self.classes_, self.temperature_ = labels.distinct(y), 1.0

    def _targets(self) -> Classes:
        own = self.loss if isinstance(self.loss, nn.Loss) else None
        return Classes(self.classes_, "softmax", False, self.class_weight, self.temperature_, own)


@estimator
class ScheduledRegression(RegressorMixin):
    """The network learns targets with a mean of 0 and a spread of 1.

    Parameters
    ----------
    loss
        The squared error, or an `axonal.nn.Loss` of the prediction and the target, in the units of
        `y`.

    Attributes
    ----------
    target_centers_ : ndarray of shape (n_outputs_,)
        The mean of the targets.
    target_spreads_ : ndarray of shape (n_outputs_,)
        Their standard deviation.
    flat_targets_ : bool
        Whether `y` was a vector, which `predict` then gives too.
    """

    _: KW_ONLY
    loss: Literal["squared_error"] | nn.Loss = "squared_error"

    n_outputs_: int = fitted()
    target_centers_: Array = fitted()
    target_spreads_: Array = fitted()
    flat_targets_: bool = fitted()

    def predict(self, X: ArrayLike) -> Any:
        """The predicted targets.

        Parameters
        ----------
        X : array-like
            Images or sequences, as for `fit`.

        Returns
        -------
        ndarray of shape (examples,) or (examples, outputs)
            With `per_step`, there is a prediction for each step of each sequence.
        """
        outputs, targets = self._outputs(X), self._targets()
        return self._grouped(targets.shaped(targets.in_units(outputs)), X)

    def _learn_targets(self, y: Array) -> None:
        columns = checked_values(y.reshape(len(y), -1)).astype(float)
        self.n_outputs_, self.flat_targets_ = columns.shape[1], y.ndim == 1
        self.target_centers_, self.target_spreads_ = columns.mean(axis=0), columns.std(axis=0)

    def _targets(self) -> Quantities:
        family = Family.of_own(self.loss) if isinstance(self.loss, nn.Loss) else Family()
        scale = self.target_centers_, self.target_spreads_
        return Quantities(self.n_outputs_, family, "identity", *scale, self.flat_targets_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
