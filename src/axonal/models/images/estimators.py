"""The estimators for images."""

from numpy.typing import ArrayLike

from axonal.data.images.arrays import ImagesLike
from axonal.engine.buffers import Array
from axonal.models.base.estimator import estimator
from axonal.models.base.scheduled import ScheduledClassification, ScheduledRegression
from axonal.models.images.inputs import classes_if_folder
from axonal.models.images.model import ImageModel as ImageModel


@estimator
class ImageClassifier(ScheduledClassification, ImageModel):
    """A convolutional network that gives each image a class. It needs no tuning.

    With `pretrained` weights named, it predicts ImageNet's classes until `fit` gives it others.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from axonal import ImageClassifier
    >>> images, y = load_digits().images, load_digits().target
    >>> model = ImageClassifier(preset="fast", epochs=5).fit(images[:1500], y[:1500])
    >>> model.score(images[1500:], y[1500:]) > 0.9
    True
    """

    def decision_function(self, X: ImagesLike) -> Array:
        """The logits, whose softmax is `predict_proba`. Two classes have one: their difference.

        Returns
        -------
        ndarray of shape (images, classes), or of shape (images,) for two classes
        """
        logits = self._outputs(X, raw=True) / self.temperature_
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def score(
        self, X: ImagesLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The accuracy. A folder with a sub-folder for each class needs no `y`.

        Returns
        -------
        float
            The share of the images that get the right class.
        """
        return super().score(X, classes_if_folder(X, y), sample_weight)

    def _require_fitted(self) -> None:
        if self._named_weights() and not self.__sklearn_is_fitted__():
            self.fit()
        super()._require_fitted()


@estimator
class ImageRegressor(ScheduledRegression, ImageModel):
    """A convolutional network that predicts one or more quantities from each image.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from axonal import ImageRegressor
    >>> images = load_digits().images
    >>> ink = images.sum(axis=(1, 2))
    >>> model = ImageRegressor(preset="fast", epochs=10).fit(images[:1500], ink[:1500])
    >>> model.score(images[1500:], ink[1500:]) > 0.8
    True
    """
