"""What the two estimators for images share."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import Tags

from axonal.data.images.arrays import ImagesLike, Picture
from axonal.data.rows import Rows
from axonal.engine.buffers import Array, Shape
from axonal.models.base import imagenet, labels
from axonal.models.base.estimator import Estimator, estimator, fitted
from axonal.models.base.inputs import has_validation
from axonal.models.base.parameters import Count, FilePath, one_of
from axonal.models.base.row_values import checked_targets
from axonal.models.base.scheduled import ScheduleSettings, target_feeds, validation_of
from axonal.models.base.training import EpochControls, Fit, Validation
from axonal.models.images import inputs, recipe
from axonal.models.images.training import ImageSettings, ImageTraining, held_out_rows
from axonal.models.images.transfer import Transfer, embedding_layers, tuning_epochs
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.predictor import Predictor, raw_predictor
from axonal.training.rows import Examples, finite_feed

CLASS = "class"
"""What the commands call a classifier's target, unless a table has named it."""
_BATCH, _RATE = 128, 0.005
_TUNING_BATCH, _TUNING_RATE = 32, 0.004


@estimator
class ImageModel(ScheduleSettings, EpochControls, Estimator):
    """What the two estimators for images share.

    Parameters
    ----------
    preset
        How much work to spend: it sets the network and the length of the run.
    architecture
        "lenet5", a ResNet, or a list of layers, to train from scratch. The output layer is added.
        None is a network that suits the images.
    augment
        The augmentation layers, or [] for none. With None they are chosen from the data.
    pretrained
        The weights to start from: "resnet18", "resnet50", a folder with a timm ResNet, or "none".
        "auto" downloads ImageNet's for photos, and trains on other images from scratch.
    size
        From scratch, the pixels on the longer side of the images, to which files and Pillow images
        are resized. None is their usual size, up to 64.
    epochs
        The length of the run, or of the fine-tuning. None suits the preset and the images.
    batch_size
        The images in a step. None is 128 from scratch, and 32 in fine-tuning.
    learning_rate
        The rate at its peak. None is 0.005 from scratch. In fine-tuning it is 0.004, and a share of
        each layer's typical weight.
    prediction_precision
        "bfloat16" predicts faster on a CPU that has that type, and rounds to about three digits.

    Attributes
    ----------
    pretrained_ : str or None
        The weights that it started from.
    image_shape_ : tuple of int
        The height, width and channels of the images, as the network takes them.
    crops_ : bool
        Whether an image of another shape is cut to its middle, and not stretched.
    pixel_range_ : tuple of float
        The lowest and the highest pixel in training.
    trained_on_bytes_ : bool
        Whether the images were uint8.
    augment_ : list of Layer
        The augmentation that was used.
    learning_curve_ : ndarray of shape (points, 2)
        For a pretrained network, before any fine-tuning: a number of photos, and the accuracy or R²
        that so many give on photos that are left out.
    guess_ : list of ndarray
        For each target, the share of each class in training, or its mean.
    target_names_ : list of str
        The names of the targets, if they came in a table.
    image_column_ : str
        The name of that table's column of paths.
    """

    _: KW_ONLY
    preset: Annotated[str, one_of(recipe.PRESETS)] = "default"
    architecture: Annotated[str, one_of(recipe.ARCHITECTURES)] | Sequence[Layer] | None = None
    augment: Sequence[Layer] | None = None
    pretrained: FilePath | None = "auto"
    size: Count | None = None
    prediction_precision: Literal["float32", "bfloat16"] = "float32"

    pretrained_: str | None = fitted()
    image_shape_: Shape = fitted()
    crops_: bool = fitted()
    pixel_range_: tuple[float, float] = fitted()
    trained_on_bytes_: bool = fitted()
    augment_: list[Layer] = fitted()
    learning_curve_: Array = fitted()
    guess_: list[Array] = fitted()
    target_names_: list[str] = fitted()
    image_column_: str = fitted()

    _arguments = """
    Parameters
    ----------
    X : folder, list of paths or of Pillow images, or array-like
        The images. An array has the shape (images, height, width) or (images, height, width,
        channels). The others may have any sizes.
    """

    def fit(
        self,
        X: ImagesLike | Rows | None = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ImagesLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Trains a new model. After an error or Ctrl-C, an earlier fit is as it was.

        A classifier needs no `y` for a folder with a sub-folder for each class. With `pretrained`
        and no images, it loads the network for ImageNet's classes. `X_val` and `y_val` are scored
        after each epoch, and calibrate the probabilities.
        """
        self._validate_params()
        if self._named_weights() and (self.architecture is not None or self.size):
            raise ValueError("A pretrained network has its own architecture and size: omit those.")
        named = X if isinstance(X, Rows) else None
        if isinstance(X, Rows):
            y, sample_weight = X.y, X.weights
            (X,) = X.table.columns.values()
        if is_class := is_classifier(self):
            y, y_val = inputs.classes_if_folder(X, y), inputs.classes_if_folder(X_val, y_val)
        has_validation(X_val, y_val)
        if X is None and y is None and is_class and (source := self._named_weights()):
            with Fit(self):
                self.network_ = imagenet.imagenet_network(source)
                self._learn_targets(np.arange(self.network_.outputs))
                self._describe_input(source, inputs.Framing(imagenet.SHAPE, True), None)
            return self
        images = inputs.images_of(X)
        y = checked_targets(y, len(images), type(self).__name__)
        if source := self._weights_for(images):
            source = source if self._named_weights() else inputs.if_available(source)
        framing = inputs.framing(images, bool(source), is_class, self.size)
        if source or not isinstance(images, np.ndarray):
            images = framing.pixels(images, self.n_jobs)
        with Fit(self, images, y, sample_weight, source, X_val, y_val) as fit:
            self._learn_targets(y)
            self._describe_input(source, framing, None if source else images)
            targets, held_out = self._targets(), None
            examples = Examples(_feed(images), *target_feeds(targets, y, sample_weight))
            self._describe_targets(y, sample_weight, named)
            if X_val is not None:
                rows = _feed(self.image_rows(X_val))
                y_val = checked_targets(y_val, len(rows), "y_val")
                held_out = Examples(rows, *target_feeds(targets, y_val, None))
            (self._transfer if source else self._train)(fit, examples, held_out)
        return self

    def transform(self, X: ImagesLike) -> Array:
        """An embedding of each image, for search and clustering: like images get like rows.

        Before `fit`, they come from the pretrained network, which is downloaded if need be.

        Returns
        -------
        ndarray of shape (images, features)
            ResNet-18 has 512 features, and ResNet-50 has 2,048.
        """
        key: object
        if self.__sklearn_is_fitted__() or not (source := self._weights_for(None)):
            rows, key = self.image_rows(X), self.network_
            layers = embedding_layers(self.network_, self.pretrained_ is not None)
            network = partial(imagenet.part_of, self.network_, layers)
        else:
            pixels = inputs.Framing(imagenet.SHAPE, True).pixels(inputs.images_of(X), self.n_jobs)
            rows, key = pixels.reshape(len(pixels), -1), source
            network = partial(imagenet.embedding_network, source)
        return self._predictor(key, "embedding", lambda: self._fast_predictor(network()))(
            rows, self.n_jobs
        )

    def image_rows(self, X: ImagesLike) -> Array:
        """The images as `network_` takes them, checked against those of training.

        Returns
        -------
        ndarray of shape (images, height * width * channels)
        """
        if "image_shape_" not in self.__dict__:
            self._require_fitted()
        images = inputs.images_of(X)
        if self.pretrained_ or not isinstance(images, np.ndarray):
            if not self.takes_pictures():
                raise ValueError(
                    "The model was not trained on uint8 images in grey or colour, as files are."
                )
            images = inputs.Framing(self.image_shape_, self.crops_).pixels(images, self.n_jobs)
        inputs.check_like_training(images, self.image_shape_, self.pixel_range_[1])
        return images.reshape(len(images), -1)

    def takes_pictures(self) -> bool:
        """Whether it takes files and Pillow images, and resizes them.

        Returns
        -------
        bool
            True if it was trained on uint8 images in grey or colour.
        """
        return self.trained_on_bytes_ and self.image_shape_[2] in (1, 3)

    def _named_weights(self) -> str | None:
        return None if self.pretrained in (None, "none", "auto") else str(self.pretrained)

    def _weights_for(self, images: Array | list[Picture] | None) -> str | None:
        """With no images, those for photos."""
        if self.pretrained != "auto" or self.architecture is not None or self.size:
            return self._named_weights()
        return (
            recipe.PRESETS[self.preset].weights
            if images is None or inputs.are_photos(images)
            else None
        )

    def _describe_input(
        self, source: str | None, framing: inputs.Framing, own: Array | None
    ) -> None:
        """A network from scratch takes the pixels of its `own` images, and others take bytes."""
        self.pretrained_, (self.image_shape_, self.crops_) = source, framing
        self.pixel_range_ = (0.0, 255.0) if own is None else inputs.pixel_range(own)
        self.trained_on_bytes_ = own is None or own.dtype == np.uint8
        self.target_names_ = [CLASS] if is_classifier(self) else []

    def _describe_targets(self, y: Array, weights: ArrayLike | None, named: Rows | None) -> None:
        if named is not None:
            (self.image_column_,), self.target_names_ = named.table.columns, list(named.targets)
        weights = None if weights is None else np.broadcast_to(np.asarray(weights, float), len(y))
        if is_classifier(self):
            totals = np.bincount(np.unique(y, return_inverse=True)[1].ravel(), weights)
            self.guess_ = [totals / totals.sum()]
        else:
            means = np.average(y.reshape(len(y), -1).astype(float), axis=0, weights=weights)
            self.guess_ = list(map(np.asarray, means))

    def _train(self, fit: Fit, examples: Examples, given: Examples | None) -> None:
        style, rows = recipe.PRESETS[self.preset], np.arange(len(examples.targets))
        epochs = recipe.epoch_count(style, len(rows), self.image_shape_[2], is_classifier(self))
        settings = self._settings(epochs, _BATCH, _RATE)
        if (held_out := given) is None:
            # They choose the augmentation, and calibrate a classifier.
            has_use = settings.is_class or self.augment is None
            unseen = held_out_rows(examples, settings.is_class, fit.random) if has_use else rows[:0]
            rows, held_out = np.delete(rows, unseen), examples.take(unseen)
        training = ImageTraining(settings, examples, rows, held_out, fit.random)
        training.run(fit, self._validation(given), partial(self._publish, training))
        # Smoothed labels leave the network too unsure, by about this much.
        self._calibrate(held_out, expected=0.6)

    def _transfer(self, fit: Fit, examples: Examples, held_out: Examples | None) -> None:
        given = (self.augment, self.batch_size, self.learning_rate)
        is_asked = given != (None,) * 3 or not isinstance(getattr(self, "loss", ""), str)
        epochs = tuning_epochs(recipe.PRESETS[self.preset], len(examples.targets), is_asked)
        settings = self._settings(epochs, _TUNING_BATCH, _TUNING_RATE)
        training = Transfer(
            imagenet.imagenet_network(str(self.pretrained_)), settings, examples, fit
        )
        self.loss_curve_, self.n_iter_ = [], 0
        self.validation_loss_curve_ = self.validation_scores_ = None
        training.run(self._validation(held_out), partial(self._publish, training))
        self.learning_curve_ = training.learning_curve
        self._calibrate(held_out, expected=1)

    def _publish(self, training: ImageTraining | Transfer) -> None:
        self.network_, self.augment_ = training.for_prediction(), training.augmentations

    def _validation(self, held_out: Examples | None) -> Callable[[], Validation] | None:
        if held_out is None:
            return None
        return lambda: validation_of(self._targets(), self._unscaled(held_out), held_out)

    def _calibrate(self, held_out: Examples | None, expected: float) -> None:
        if is_classifier(self) and held_out and len(held_out.targets):
            self.temperature_ = labels.temperature(
                self._unscaled(held_out), *held_out[1:], expected
            )

    def _unscaled(self, examples: Examples) -> Array:
        return raw_predictor(self.network_)(examples.inputs, self.n_jobs)

    def _settings(self, epochs: int, batch_size: int, rate: float) -> ImageSettings:
        return ImageSettings(
            recipe.PRESETS[self.preset],
            self.image_shape_,
            recipe.named_layers(self.architecture, self.image_shape_),
            self.augment,
            self._targets(),
            self.epochs or epochs,
            self.batch_size or batch_size,
            self.learning_rate or rate,
            self._backend(),
            self.n_jobs,
        )

    def _grouped(self, values: Array, X: ArrayLike) -> Array:
        return values

    def _predictor(self, source: object, kind: str, make: Callable[[], Predictor]) -> Predictor:
        """`source` is the network, or the name of the weights for a model that is not fitted."""
        key = source, self.device, self.prediction_precision
        if "_runtime" not in self.__dict__ or self._runtime[0] != key:
            self._runtime: tuple[object, dict[str, Predictor]] = key, {}
        known = self._runtime[1]
        return known.get(kind) or known.setdefault(kind, make())

    def _fast_predictor(
        self, network: Network, head: Callable[[Tensor], Tensor] | None = None
    ) -> Predictor:
        bfloat16 = self.prediction_precision == "bfloat16"
        return imagenet.fast_predictor(network, self.device, head, bfloat16)

    def _outputs(self, X: ImagesLike, raw: bool = False) -> Array:
        self._require_fitted()
        head = None if raw else self._targets().head
        make = partial(self._fast_predictor, self.network_, head)
        return self._predictor(self.network_, f"{raw=}", make)(self.image_rows(X), self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def _feed(images: Array) -> Array:
    dtype = np.uint8 if images.dtype == np.uint8 else np.float32
    return finite_feed(images.reshape(len(images), -1), dtype, "X")
