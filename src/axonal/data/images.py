"""Images as one array of (images, height, width, channels)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from axonal.engine.buffers import Array, Shape

if TYPE_CHECKING:
    from PIL.Image import Image

# The share of a photo's shorter side that is kept, as when timm's weights were scored.
_KEPT = 0.95


def as_images(X: Any) -> Array:
    if isinstance(X, list | tuple) and len(shapes := {np.shape(image) for image in X}) > 1:
        raise ValueError(f"The images must have one shape, not {sorted(shapes)[:4]}: resize them.")
    images = np.asarray(X)
    if images.ndim not in (3, 4) or not images.size or images.dtype.kind not in "biuf":
        raise ValueError(
            "X must be numbers in the shape (images, height, width) or (images, height, width, "
            f"channels), not {images.dtype} in the shape {images.shape}."
        )
    if images.ndim == 4 and images.shape[1] in (1, 3) and min(images.shape[2:]) > 4:
        raise ValueError(
            f"X has the shape {images.shape}, so its channels seem to come first. Put them last: "
            "X.transpose(0, 2, 3, 1)."
        )
    return images.reshape(*images.shape[:3], -1)


def as_photos(X: Any, shape: Shape) -> Array:
    """Photos of any sizes, as arrays or Pillow images, each cut to the middle and resized."""
    if isinstance(X, np.ndarray) and (X := as_images(X)).shape[1:] == shape and X.dtype == np.uint8:
        return X
    from PIL import Image

    def opened(photo: Any) -> "Image.Image":
        if isinstance(photo, Image.Image):
            return photo
        pixels = as_images(np.asarray(photo)[None])[0]
        if pixels.dtype != np.uint8 or pixels.shape[2] > 4:
            raise ValueError(
                "A pretrained network takes uint8 pixels from 0 to 255, in up to 4 channels, not "
                f"{pixels.dtype} in {pixels.shape[2]}."
            )
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

    return as_images([fitted_pixels(opened(photo), shape, crop=True) for photo in X])


def fitted_pixels(image: "Image", shape: Shape, crop: bool) -> Array:
    """Upright, on white, in 8 bits, and of that shape: stretched, or else cut to the middle."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    elif image.mode == "F":
        raise ValueError("its pixels are floating-point numbers, which have no fixed range")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image, size = image.convert("L" if shape[2] == 1 else "RGB"), (shape[1], shape[0])
    if image.size != size:
        bicubic = Image.Resampling.BICUBIC
        bleed = (1 - _KEPT) / 2
        image = ImageOps.fit(image, size, bicubic, bleed) if crop else image.resize(size, bicubic)
    return np.asarray(image).reshape(shape)
