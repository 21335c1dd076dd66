"""From files, Pillow images and arrays of any sizes to uint8 pixels of one shape."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np

from axonal.data.images.arrays import KEPT_SHARE, MISSING_EXTRA, Picture
from axonal.engine.buffers import Array, Shape, require_memory

try:
    from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

    from axonal.data.images.large_jpeg import open_reduced
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"Images are read and resized by Pillow. {MISSING_EXTRA}") from error

Pictures: TypeAlias = Sequence[Picture] | Array

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}
_LONGEST_SIDE = 64
_SAMPLED_SIZES, _SAMPLED_TONES = 500, 24
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L")
# By EXIF's orientation, what puts an image upright. From 5 on, it lies on its side.
_TURNS = dict(enumerate((0, 3, 1, 5, 4, 6, 2), 2))
# In bits. A drawing in a few flat colours has under 2, and a photo about 7.
_LEAST_ENTROPY = 2.0


def usual_shape(pictures: Pictures, longest_side: int | None = None) -> Shape:
    """The images' median shape, scaled to `longest_side`. By default it only shrinks, to 64."""
    *sides, channels = median_shape(pictures)
    factor = (longest_side or min(max(sides), _LONGEST_SIDE)) / max(sides)
    return *(max(1, round(side * factor)) for side in sides), channels


def median_shape(pictures: Pictures) -> Shape:
    """The median shape of a sample of the images, with 3 channels if any is in colour."""
    sizes, channels = [], 1
    for picture in pictures[:: 1 + len(pictures) // _SAMPLED_SIZES]:
        with _opened(picture) as image:
            sizes.append(image.size if _orientation(image) >= 5 else image.size[::-1])
            channels = channels if image.mode in _GREY_MODES else 3
    return *map(round, np.median(sizes, axis=0).tolist()), channels


def have_many_tones(pictures: Pictures) -> bool:
    """Whether they have many shades, as photos do, unlike drawings, diagrams and masks."""
    sample = read_images(pictures[:: 1 + len(pictures) // _SAMPLED_TONES], (128, 128, 1), False, 1)
    entropies = [Image.fromarray(pixels[..., 0]).entropy() for pixels in sample]
    return bool(np.median(entropies) > _LEAST_ENTROPY)


def read_images(pictures: Pictures, shape: Shape, crop: bool, threads: int) -> Array:
    """Reads images upright, in 8 bits, and with transparent parts on white.

    Each is brought to that shape by stretching it, or else by cutting out its middle.
    """
    require_memory(len(pictures) * int(np.prod(shape)), f"Reading {len(pictures):,} images")
    pixels = np.empty((len(pictures), *shape), np.uint8)

    def read(index: int) -> None:
        # A large JPEG can be decoded at a fraction of its size, many times faster.
        with _opened(pictures[index], least_side=2 * max(shape)) as image:
            pixels[index] = _fitted(image, shape, crop)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, range(len(pictures))))
    return pixels


@contextmanager
def _opened(picture: Picture, least_side: int | None = None) -> Iterator[Image.Image]:
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.shape[2] > 4:
            raise ValueError(
                "Photos must have uint8 pixels from 0 to 255, in up to 4 channels, not "
                f"{picture.dtype} in {picture.shape[2]}."
            )
        yield Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
    elif isinstance(picture, Image.Image) and not _is_unread_file(picture):
        yield picture
    else:
        path = picture if isinstance(picture, Path) else Path(vars(picture)["filename"])
        try:
            # Given a name, Pillow maps a plain TIFF into memory, and garbles one that is rotated.
            with path.open("rb") as file:
                reduced = open_reduced(file, decode=least_side is not None)
                with reduced or Image.open(file, formats=FORMATS) as image:
                    if least_side:
                        image.draft(None, (least_side, least_side))
                    yield image
        except MemoryError:
            raise
        except Image.DecompressionBombError as error:
            raise ValueError(
                f"The image {path} has too many pixels to read safely. Save a smaller copy."
            ) from error
        except Exception as error:  # Pillow's decoders raise errors of every kind.
            is_unknown = isinstance(error, UnidentifiedImageError)
            cause = f"it is not {', '.join(FORMATS)}" if is_unknown else error
            raise ValueError(
                f"Cannot read the image {path}: {getattr(error, 'strerror', None) or cause}. "
                "Mend it or remove it."
            ) from error


def _is_unread_file(image: Image.Image) -> bool:
    """Such an image is read as its path would be, and the user's object is left as it is."""
    is_unread = getattr(image, "tile", None) and not image.tell() and image.format in FORMATS
    return bool(is_unread and Path(getattr(image, "filename", "")).is_file())


def _orientation(image: Image.Image) -> int:
    """1 is upright. Pillow turns a TIFF by itself, and other tags are none of our business."""
    try:
        found = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Broken metadata leave the pixels sound.
        return 1
    return found if isinstance(found, int) and found in _TURNS else 1


def _fitted(image: Image.Image, shape: Shape, crop: bool) -> Array:
    image.load()
    if (orientation := _orientation(image)) > 1:
        image = image.transpose(Image.Transpose(_TURNS[orientation]))
    if image.mode.startswith("I"):
        image = Image.fromarray(_in_bytes(np.asarray(image)))
    elif image.mode == "F":
        raise ValueError("its pixels are floating-point numbers, which have no fixed range")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image, size = image.convert("L" if shape[2] == 1 else "RGB"), (shape[1], shape[0])
    if image.size != size:
        bicubic, bleed = Image.Resampling.BICUBIC, (1 - KEPT_SHARE) / 2
        image = ImageOps.fit(image, size, bicubic, bleed) if crop else image.resize(size, bicubic)
    return np.asarray(image).reshape(shape)


def _in_bytes(pixels: Array) -> Array:
    """Wide integers that fit into 8 bits stay as they are, and others count as 16 bits."""
    low, high = pixels.min(), pixels.max()
    if low < 0 or high > 0xFFFF:
        raise ValueError(f"its pixels go from {low} to {high}, which is beyond 0 to 65535")
    return (pixels / (257 if high > 0xFF else 1)).round().astype(np.uint8)
