"""Images as one array of (images, height, width, channels). Nothing here needs Pillow."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import Array

if TYPE_CHECKING:
    from PIL.Image import Image

Picture: TypeAlias = Union[Path, Array, "Image"]
"""One image of any size: a file, uint8 pixels, or a Pillow image."""
ImagesLike: TypeAlias = Union[ArrayLike, os.PathLike[str], "Image", Sequence[Picture | str]]
"""What a user may hand over as images."""

KEPT_SHARE = 0.95
"""Of a photo's shorter side when it is cut to the middle, as when timm's weights were scored."""
MISSING_EXTRA = 'This needs the "images" extra: pip install "axonal[images]"'


def as_images(X: object) -> Array:
    if isinstance(X, list | tuple) and len(shapes := {np.shape(image) for image in X}) > 1:
        raise ValueError(
            f"The images must have one shape, not {sorted(shapes)[:4]}, or else be uint8."
        )
    images = np.asarray(X)
    if images.ndim not in (3, 4) or not images.size or images.dtype.kind not in "biuf":
        raise ValueError(
            "X must be paths, Pillow images, or numbers in the shape (images, height, width) or "
            f"(images, height, width, channels), not {images.dtype} in the shape {images.shape}."
        )
    if images.ndim == 4 and images.shape[1] in (1, 3) and min(images.shape[2:]) > 4:
        raise ValueError(
            f"X has the shape {images.shape}, so its channels seem to come first. Put them last: "
            "X.transpose(0, 2, 3, 1)."
        )
    return images.reshape(*images.shape[:3], -1)


def gathered(X: object) -> Array | list[Picture]:
    """Numbers of one shape as an array, and anything else as a list of pictures."""
    if _is_file_or_pillow(X):
        X = [X]
    if not isinstance(X, list | tuple):
        cells = np.asarray(X)
        if cells.dtype.kind not in "OU" or not cells.ndim:
            return as_images(cells)
        X = list(cells.ravel() if cells.shape[1:] == (1,) else cells)
    if not any(map(_is_file_or_pillow, X)) and (
        len({np.shape(image) for image in X}) < 2
        or any(np.asarray(image).dtype != np.uint8 for image in X)
    ):
        return as_images(X)
    return [_picture(number, item) for number, item in enumerate(X)]


def _is_file_or_pillow(item: object) -> bool:
    return isinstance(item, str | os.PathLike) or hasattr(item, "getbands")


def _picture(number: int, item: Picture | str) -> Picture:
    if isinstance(item, str | os.PathLike):
        return Path(item)
    if _is_file_or_pillow(item):
        return item
    if np.ndim(item) in (2, 3):  # type: ignore[arg-type]
        return as_images([item])[0]
    raise ValueError(f"The image at index {number} is {item!r}, which is no path and no image.")
