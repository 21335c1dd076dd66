"""The estimators for sequences: recurrent networks."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score, r2_score

from axonal.models.base import labels
from axonal.models.base.estimator import estimator
from axonal.models.base.scheduled import ScheduledClassification, ScheduledRegression
from axonal.models.sequences.model import SequenceModel


@estimator
class SequenceClassifier(ScheduledClassification, SequenceModel):
    """A class for each sequence or, with `per_step`, for each of its steps.

    Examples
    --------
    >>> import numpy as np
    >>> from axonal import SequenceClassifier
    >>> random = np.random.default_rng(0)
    >>> walks = [random.normal(size=length) for length in random.integers(3, 12, 400)]
    >>> rose = [steps.sum() > 0 for steps in walks]
    >>> SequenceClassifier(units=16, epochs=20).fit(walks, rose).score(walks, rose) > 0.9
    True
    """

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """One epoch on these sequences. The first call sets the scales of the features."""
        labels.check_partial_fit(self, classes)
        return self._partial_fit(X, y, sample_weight, classes)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. With `per_step`, it is over all steps.

        Returns
        -------
        float
        """
        return self._score(accuracy_score, X, y, sample_weight)


@estimator
class SequenceRegressor(ScheduledRegression, SequenceModel):
    """Quantities for each sequence or, with `per_step`, for each of its steps.

    Examples
    --------
    >>> import numpy as np
    >>> from axonal import SequenceRegressor
    >>> steps = np.random.default_rng(0).normal(size=(400, 6))
    >>> model = SequenceRegressor(units=16, per_step=True, epochs=30).fit(steps, steps.cumsum(1))
    >>> model.score(steps, steps.cumsum(1)) > 0.9
    True
    """

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One epoch on these sequences. The first call sets the scales of features and targets."""
        return self._partial_fit(X, y, sample_weight)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R². With `per_step`, it is over all steps.

        Returns
        -------
        float
        """
        return self._score(r2_score, X, y, sample_weight)
