"""The estimators for images."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from axonal.data.images import as_images, as_photos
from axonal.engine.buffers import Array
from axonal.models.base import labels
from axonal.models.base.row_values import checked_targets
from axonal.models.base.scheduled import ScheduledClassifier, ScheduledModel, ScheduledRegressor
from axonal.models.images import pretrained
from axonal.models.images.recipe import PRESETS, epoch_count
from axonal.models.images.training import ImageCourse, with_new_output
from axonal.nn.architectures import RESNET_BLOCKS, lenet5, resnet
from axonal.nn.layers import Layer
from axonal.nn.winograd import with_winograd
from axonal.store.atomic import PathLike
from axonal.training.predictor import goes_one_by_one, raw_predictor
from axonal.training.rows import Examples, finite_feed

_ARCHITECTURES = {"lenet5", *(f"resnet{depth}" for depth in RESNET_BLOCKS)}
_BATCH, _RATE = 128, 0.005
_SMALL_SIDE = 64
# No noise or highlight takes pixels that ran up to 1 this far.
_FAR_ABOVE_ONE = 16


@dataclass(eq=False, repr=False, kw_only=True)
class ImageModel(ScheduledModel):
    preset: str = "default"
    architecture: str | Sequence[Layer] | None = None
    augment: Sequence[Layer] | None = None
    pretrained: PathLike | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ScheduledModel._parameter_constraints,
        "preset": [StrOptions(set(PRESETS))],
        "architecture": [StrOptions(_ARCHITECTURES), list, tuple, None],
        "augment": [list, tuple, None],
        "pretrained": [str, os.PathLike, None],
    }

    def _calibrate(self, outputs: Array, held_out: Examples) -> None:
        """Learns from the raw outputs on images that were not trained on."""

    def _fit(self, X: Any, y: Any, sample_weight: Any, deadline: float) -> None:
        if self.pretrained is not None and self.architecture is not None:
            raise ValueError("A pretrained network has its own architecture: set only one.")
        images = as_images(X) if self.pretrained is None else as_photos(X, pretrained.SHAPE)
        y = checked_targets(y, len(images), type(self).__name__)
        loss, outputs = self._loss, self._learn_targets(y)
        examples = Examples(_feed(images), *self._target_feeds(y, sample_weight))
        self.image_shape_, self.pixel_range_ = images.shape[1:], _pixel_range(images)
        self._trained_on_bytes = images.dtype == np.uint8
        if self.pretrained is not None:
            base, self.pixel_range_ = pretrained.imagenet_network(self.pretrained), (0.0, 255.0)
            self.network_ = with_new_output(base, examples, loss, outputs, self.n_jobs)
            return
        style = PRESETS[self.preset]
        course = ImageCourse(
            style,
            self.image_shape_,
            self._body(),
            self.augment,
            loss,
            outputs,
            self.epochs or epoch_count(style, len(images), images.shape[3], is_classifier(self)),
            self.batch_size or _BATCH,
            self.learning_rate or _RATE,
            self._backend(),
            self.n_jobs,
        )
        random = check_random_state(self.random_state)
        self.network_, rows = course.train(examples, random, deadline, self.progress)
        self.augment_, self.loss_curve_ = list(course.chosen), course.losses
        held_out = examples.take(rows)
        if len(rows):
            self._calibrate(raw_predictor(self.network_)(held_out.inputs, self.n_jobs), held_out)

    def _body(self) -> Sequence[Layer] | None:
        if self.architecture == "lenet5":
            return lenet5()
        if isinstance(self.architecture, str):
            depth = int(self.architecture.removeprefix("resnet"))
            return resnet(depth, min(self.image_shape_[:2]) <= _SMALL_SIDE)
        return self.architecture

    def _require_fitted(self) -> None:
        check_is_fitted(self)

    def _rows(self, X: Any) -> Array:
        """The images as the network takes them."""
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

    def _outputs(self, X: Any) -> Array:
        return self._predicted(X, raw=False)

    def _predicted(self, X: Any, raw: bool) -> Array:
        rows = self._rows(X)
        if raw not in self._running:
            network = self.network_
            network = with_winograd(network) if goes_one_by_one(network) else network
            self._running[raw] = raw_predictor(network) if raw else self._new_predictor(network)
        return self._running[raw](rows, self.n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"pretrained": self.pretrained and str(self.pretrained)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def _feed(images: Array) -> Array:
    dtype = np.uint8 if images.dtype == np.uint8 else np.float32
    return finite_feed(images.reshape(len(images), -1), dtype, "X")


def _pixel_range(images: Array) -> tuple[float, float]:
    return float(images.min()), float(images.max())


@dataclass(eq=False, repr=False, kw_only=True)
class ImageClassifier(ScheduledClassifier, ImageModel):
    """A convolutional network for an array of (images, height, width) or (…, channels).

    `preset` is "fast", "default" or "best", and `time_limit` shortens training to fit.
    `architecture` is "lenet5", a ResNet such as "resnet18", or a list of layers. `augment` lists
    augmentation layers; by default they are chosen from the data, and `augment_` shows them.
    `pretrained` is "resnet18", "resnet50" or a folder. Such a model predicts ImageNet's classes
    until `fit` gives it others.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        ScheduledClassifier._parameter_constraints | ImageModel._parameter_constraints
    )

    def fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """With `pretrained` and no images, it loads the classifier for ImageNet."""
        return super().fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, deadline: float) -> None:
        if self.pretrained is None or X is not None or y is not None:
            return super()._fit(X, y, sample_weight, deadline)
        self.network_ = pretrained.imagenet_network(self.pretrained)
        self.image_shape_, self.pixel_range_ = pretrained.SHAPE, (0.0, 255.0)
        self._trained_on_bytes = True
        self._learn_targets(np.arange(self.network_.outputs))

    def _require_fitted(self) -> None:
        if self.pretrained is not None and not self.__sklearn_is_fitted__():
            self.fit()
        super()._require_fitted()

    def decision_function(self, X: Any) -> Array:
        """The logits, whose softmax is `predict_proba`. Two classes have one: their difference."""
        logits = self._predicted(X, raw=True) / self.temperature_
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def _calibrate(self, outputs: Array, held_out: Examples) -> None:
        # Smoothed labels leave the network too unsure, by about this much.
        self.temperature_ = labels.temperature(outputs, *held_out[1:], expected=0.6)


@dataclass(eq=False, repr=False, kw_only=True)
class ImageRegressor(ScheduledRegressor, ImageModel):
    """Predicts one or more quantities from each image. The parameters are `ImageClassifier`'s."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = ImageModel._parameter_constraints
