"""Whether a model starts from ImageNet's weights, and the pixels that it takes."""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from axonal.data.images.arrays import ImagesLike, Picture, gathered
from axonal.engine.buffers import Array, Shape
from axonal.models.base import imagenet
from axonal.training.backend import thread_count

# Smaller images would be blown up by so much that ImageNet's filters find little in them.
_SMALLEST_PHOTO = 96
# No noise or highlight takes pixels that ran up to 1 this far.
_FAR_ABOVE_ONE = 16


class Framing(NamedTuple):
    """The shape that images get, and whether by a cut to the middle or by stretching."""

    shape: Shape
    crops: bool

    def pixels(self, images: Array | list[Picture], n_jobs: int | None) -> Array:
        if (
            isinstance(images, np.ndarray)
            and images.shape[1:] == self.shape
            and images.dtype == np.uint8
        ):
            return images
        from axonal.data.images.pictures import read_images

        return read_images(images, self.shape, self.crops, thread_count(n_jobs))


def framing(
    images: Array | list[Picture], is_pretrained: bool, is_class: bool, side: int | None = None
) -> Framing:
    """A quantity may depend on the edges of a photo, so a regressor keeps them."""
    if is_pretrained:
        return Framing(imagenet.SHAPE, is_class)
    if isinstance(images, np.ndarray):
        return Framing(images.shape[1:], False)
    from axonal.data.images.pictures import usual_shape

    return Framing(usual_shape(images, side), False)


def are_photos(images: Array | list[Picture]) -> bool:
    if isinstance(images, np.ndarray) and (
        images.dtype != np.uint8
        or images.shape[3] not in (1, 3)
        or min(images.shape[1:3]) < _SMALLEST_PHOTO
    ):
        return False
    try:
        from axonal.data.images.pictures import have_many_tones, median_shape
    except ModuleNotFoundError as error:
        if not isinstance(images, np.ndarray):
            raise
        _warn_of_scratch(error)
        return False
    return min(median_shape(images)[:2]) >= _SMALLEST_PHOTO and have_many_tones(images)


def if_available(name: str) -> str | None:
    """Downloads these weights if it must. If that fails, it warns, and gives None."""
    try:
        imagenet.weights_file(name)
    except (imagenet.DownloadError, ModuleNotFoundError) as error:
        _warn_of_scratch(error)
        return None
    return name


def _warn_of_scratch(error: Exception) -> None:
    warnings.warn(
        "Training from scratch, which on a few hundred photos can make three times as many "
        f"mistakes as starting from ImageNet's weights. {error}",
        stacklevel=3,
    )


def images_of(X: object) -> Array | list[Picture]:
    """The images of a folder, or else those that were handed over."""
    if not (isinstance(X, str | os.PathLike) and os.path.isdir(X)):
        return gathered(X)
    from axonal.data.images.folders import list_images

    return list(list_images(Path(X)).images)


def classes_if_folder(X: ImagesLike | None, y: ArrayLike | None) -> ArrayLike | None:
    """With no `y`, the names of a folder's sub-folders stand in for it."""
    if y is not None or not (isinstance(X, str | os.PathLike) and os.path.isdir(X)):
        return y
    from axonal.data.images.folders import folder_classes, list_images

    return folder_classes(Path(X), list_images(Path(X)).images)


def pixel_range(images: Array) -> tuple[float, float]:
    return float(images.min()), float(images.max())


def check_like_training(images: Array, shape: Shape, brightest: float) -> None:
    if images.shape[1:] != shape:
        raise ValueError(
            f"The model takes images of (height, width, channels) = {shape}, but X holds images "
            f"of {images.shape[1:]}. One image needs an axis in front. Paths and Pillow images "
            "are resized for you."
        )
    if brightest <= 1 or images.dtype != np.uint8:
        low, high = pixel_range(images)
        in_unit_range = 0 <= low < high <= 1 and (images % 1).any()
        if (in_unit_range and brightest > _FAR_ABOVE_ONE) or brightest <= 1 < high / _FAR_ABOVE_ONE:
            raise ValueError(
                f"The model was trained on pixels up to {brightest:g}, but those of X go up to "
                f"{high:g}. Scale them alike."
            )
