"""The estimators for images."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import Tags

from axonal.data.images import as_images, as_photos
from axonal.engine.buffers import Array, Shape
from axonal.models.base import labels
from axonal.models.base.estimator import Estimator, estimator, fitted
from axonal.models.base.fitted_network import FittedNetwork, PredictionNetwork
from axonal.models.base.inputs import has_validation
from axonal.models.base.parameters import FilePath, one_of
from axonal.models.base.row_values import checked_targets
from axonal.models.base.scheduled import (
    ScheduledClassification,
    ScheduledRegression,
    ScheduleSettings,
    target_feeds,
    validation_of,
)
from axonal.models.base.training import EpochControls, Fit, Validation, forget_history
from axonal.models.images import pretrained
from axonal.models.images.recipe import PRESETS, epoch_count
from axonal.models.images.training import ImageSettings, ImageTraining, held_out_rows
from axonal.nn.architectures import RESNET_BLOCKS, lenet5, resnet
from axonal.nn.layers import Layer
from axonal.nn.winograd import with_winograd
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor, goes_one_by_one, raw_predictor
from axonal.training.rows import Examples, finite_feed

_ARCHITECTURES = {"lenet5", *(f"resnet{depth}" for depth in RESNET_BLOCKS)}
_BATCH, _RATE = 128, 0.005
_SMALL_SIDE = 64
# No noise or highlight takes pixels that ran up to 1 this far.
_FAR_ABOVE_ONE = 16


@estimator
class ImageModel(ScheduleSettings, EpochControls, Estimator):
    """What the two estimators for images share.

    Parameters
    ----------
    preset
        The width of the default network, and the length of the run.
    architecture
        "lenet5", a ResNet, or a list of layers, to which the output layer is added. None is a
        network that suits the images' size.
    augment
        The augmentation layers, or [] for none. With None they are chosen from the data.
    pretrained
        "resnet18", "resnet50", or a folder with a timm ResNet. `fit` then keeps that network as it
        is and fits a linear layer to its features, so the settings of training do not apply.
    learning_rate
        The rate at its peak. None is 0.005.

    Attributes
    ----------
    image_shape_ : tuple of int
        The height, width and channels of the images.
    pixel_range_ : tuple of float
        The lowest and the highest pixel in training.
    trained_on_bytes_ : bool
        Whether the images were uint8.
    augment_ : list of Layer
        The augmentation that was used.
    """

    _: KW_ONLY
    preset: Annotated[str, one_of(PRESETS)] = "default"
    architecture: Annotated[str, one_of(_ARCHITECTURES)] | Sequence[Layer] | None = None
    augment: Sequence[Layer] | None = None
    pretrained: FilePath | None = None

    image_shape_: Shape = fitted()
    pixel_range_: tuple[float, float] = fitted()
    trained_on_bytes_: bool = fitted()
    augment_: list[Layer] = fitted()

    _arguments = """
    Parameters
    ----------
    X : array-like of shape (images, height, width) or (images, height, width, channels)
        The images. A pretrained network takes uint8 arrays or Pillow images of any sizes.
    """

    def fit(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains from new weights. After an error or Ctrl-C, an earlier fit is as it was.

        About a tenth of the images is held out, to choose the augmentation and to calibrate.
        `X_val` and `y_val` take its place. With `pretrained` and no images, a classifier loads
        the network for ImageNet's classes.
        """
        validates = has_validation(X_val, y_val)
        if self.pretrained is not None and (self.architecture is not None or validates):
            raise ValueError(
                "A pretrained network has its own architecture, and no epochs to validate: leave "
                "out architecture and X_val."
            )
        with Fit(self, X, y, sample_weight, X_val, y_val) as fit:
            if self.pretrained is not None:
                self._fit_pretrained(self.pretrained, X, y, sample_weight)
                return self
            examples, held_out = self._start(as_images(X), y, sample_weight), None
            if X_val is not None:
                rows = _feed(self.image_rows(X_val))
                y_val = checked_targets(y_val, len(rows), "y_val")
                held_out = Examples(rows, *target_feeds(self._targets(), y_val, None))
            self._train(fit, examples, held_out)
        return self

    def image_rows(self, X: ArrayLike | Sequence[ArrayLike]) -> Array:
        """The images as `network_` takes them, checked against those of training.

        Returns
        -------
        ndarray of shape (images, height * width * channels)
        """
        if "image_shape_" not in self.__dict__:
            self._require_fitted()
        images = as_images(X) if self.pretrained is None else as_photos(X, self.image_shape_)
        if images.shape[1:] != self.image_shape_:
            raise ValueError(
                f"The model takes images of (height, width, channels) = {self.image_shape_}, but "
                f"X holds images of {images.shape[1:]}. One image needs an axis in front."
            )
        trained = self.pixel_range_[1]
        if trained <= 1 or images.dtype != np.uint8:
            low, high = _pixel_range(images)
            in_unit_range = 0 <= low < high <= 1 and (images % 1).any()
            if (in_unit_range and trained > _FAR_ABOVE_ONE) or trained <= 1 < high / _FAR_ABOVE_ONE:
                raise ValueError(
                    f"The model was trained on pixels up to {trained:g}, but those of X go up to "
                    f"{high:g}. Scale them alike."
                )
        return images.reshape(len(images), -1)

    def prediction_network(self) -> PredictionNetwork:
        """The network that predicts, for drawing and exporting.

        Returns
        -------
        PredictionNetwork
            Its weights are the model's own, and no copies.
        """
        self._require_fitted()
        scales = (vars(self).get(name) for name in ("target_centers_", "target_spreads_"))
        return PredictionNetwork(self.network_, self._targets().head, *scales)

    def _start(self, images: Array, y: ArrayLike | None, weights: ArrayLike | None) -> Examples:
        targets = checked_targets(y, len(images), type(self).__name__)
        self._learn_targets(targets)
        examples = Examples(_feed(images), *target_feeds(self._targets(), targets, weights))
        self.image_shape_, self.pixel_range_ = images.shape[1:], _pixel_range(images)
        self.trained_on_bytes_ = images.dtype == np.uint8
        return examples

    def _fit_pretrained(
        self, source: FilePath, X: ArrayLike | None, y: ArrayLike | None, weights: ArrayLike | None
    ) -> None:
        if X is None and y is None and is_classifier(self):
            self.network_ = pretrained.imagenet_network(source)
            self._learn_targets(np.arange(self.network_.outputs))
        else:
            examples = self._start(as_photos(X, pretrained.SHAPE), y, weights)
            base = pretrained.imagenet_network(source)
            self.network_ = pretrained.with_new_output(base, examples, self._targets(), self.n_jobs)
        self.image_shape_, self.pixel_range_ = pretrained.SHAPE, (0.0, 255.0)
        self.trained_on_bytes_ = True

    def _train(self, fit: Fit, examples: Examples, given: Examples | None) -> None:
        rows, settings = np.arange(len(examples.targets)), self._settings(len(examples.targets))
        if (held_out := given) is None:
            unseen = held_out_rows(examples, settings.is_class, fit.random)
            rows, held_out = np.delete(rows, unseen), examples.take(unseen)

        def publish() -> None:
            self.network_, self.augment_ = training.for_prediction(), training.augmentations

        def raw_outputs() -> Array:
            return raw_predictor(self.network_)(held_out.inputs, self.n_jobs)

        def validate() -> Validation:
            return validation_of(settings.targets, raw_outputs(), held_out)

        for attempt in (settings, settings.against_noise()):
            forget_history(self)
            training = ImageTraining(attempt, examples, rows, held_out, fit.random)
            training.run(fit, validate if given else None, publish)
            if not training.found_noise:
                break
        if settings.is_class and len(held_out.targets):
            # Smoothed labels leave the network too unsure, by about this much.
            self.temperature_ = labels.temperature(raw_outputs(), *held_out[1:], expected=0.6)

    def _settings(self, images: int) -> ImageSettings:
        style, shape = PRESETS[self.preset], self.image_shape_
        return ImageSettings(
            style,
            shape,
            self._body(),
            self.augment,
            self._targets(),
            self.epochs or epoch_count(style, images, shape[2], is_classifier(self)),
            self.batch_size or _BATCH,
            self.learning_rate or _RATE,
            self._backend(),
            self.n_jobs,
        )

    def _body(self) -> Sequence[Layer] | None:
        if self.architecture == "lenet5":
            return lenet5()
        if isinstance(self.architecture, str):
            depth = int(self.architecture.removeprefix("resnet"))
            return resnet(depth, min(self.image_shape_[:2]) <= _SMALL_SIDE)
        return self.architecture

    def _grouped(self, values: Array, X: ArrayLike) -> Array:
        return values

    def _outputs(self, X: ArrayLike, raw: bool = False) -> Array:
        self._require_fitted()
        rows, network = self.image_rows(X), self.network_
        if "_runtime" not in self.__dict__ or self._runtime.source != (network, self.device):
            # Winograd's form would magnify the rounding of a GPU's products.
            is_large = goes_one_by_one(network) and self.device == "cpu"
            fastest = with_winograd(network) if is_large else network
            self._runtime: FittedNetwork = FittedNetwork(fastest, (network, self.device))

        def make() -> Predictor:
            head = (lambda output: output) if raw else self._targets().head
            return Predictor(self._runtime.network, head, Backend(device=self.device))

        return self._runtime.predictor(raw, make)(rows, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def _feed(images: Array) -> Array:
    dtype = np.uint8 if images.dtype == np.uint8 else np.float32
    return finite_feed(images.reshape(len(images), -1), dtype, "X")


def _pixel_range(images: Array) -> tuple[float, float]:
    return float(images.min()), float(images.max())


@estimator
class ImageClassifier(ScheduledClassification, ImageModel):
    """A convolutional network that gives each image a class. It needs no tuning.

    With `pretrained`, it predicts ImageNet's classes until `fit` gives it others.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from axonal import ImageClassifier
    >>> images, y = load_digits().images, load_digits().target
    >>> model = ImageClassifier(preset="fast", epochs=5).fit(images[:1500], y[:1500])
    >>> model.score(images[1500:], y[1500:]) > 0.9
    True
    """

    def decision_function(self, X: ArrayLike) -> Array:
        """The logits, whose softmax is `predict_proba`. Two classes have one: their difference.

        Returns
        -------
        ndarray of shape (images, classes), or of shape (images,) for two classes
        """
        logits = self._outputs(X, raw=True) / self.temperature_
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def _require_fitted(self) -> None:
        if self.pretrained is not None and not self.__sklearn_is_fitted__():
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
