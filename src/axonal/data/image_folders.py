"""Finds and reads the images in a folder."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from axonal.data.images import fitted_pixels
from axonal.engine.buffers import Array, Shape, require_memory

try:
    from PIL import ExifTags, Image
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'Image files need the "images" extra: pip install ".[images]"'
    ) from error

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
# Pillow cannot read the last two, and they must not pass for stray files.
_SUFFIXES = {s for s, kind in Image.registered_extensions().items() if kind in _FORMATS}
_SUFFIXES |= {".heic", ".heif"}
_LONGEST_SIDE = 64
_SAMPLED_FILES = 500
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L")


class Listing(NamedTuple):
    images: list[Path]
    strays: list[Path]


def list_images(folder: Path) -> Listing:
    """At any depth. Hidden files, and what macOS adds to archives, do not count even as strays."""
    listing, visited = Listing([], []), set[str]()

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            raise ValueError(f"{parent} is a link to {real}, which has been read already.")
        visited.add(real)
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n != "__MACOSX")
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            listing[path.suffix.lower() not in _SUFFIXES].append(path)
    if not listing.images:
        raise ValueError(f"{folder} holds no image files ({', '.join(_FORMATS)}).")
    return listing


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"Cannot read the image {path}: {error}. Mend it or remove it.") from error


def usual_shape(paths: Sequence[Path], longest_side: int | None = None) -> Shape:
    """The images' median shape, scaled to `longest_side`: by default, only down, to 64."""
    sizes, channels = [], 1
    for path in paths[:: 1 + len(paths) // _SAMPLED_FILES]:
        with _opened(path) as image:
            on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            sizes.append(image.size if on_its_side else image.size[::-1])
            channels = channels if image.mode in _GREY_MODES else 3
    median = np.median(sizes, axis=0)
    scaled = median * (longest_side or min(median.max(), _LONGEST_SIDE)) / median.max()
    return *(max(1, round(side)) for side in scaled.tolist()), channels


def read_images(paths: Sequence[Path], shape: Shape, crop: bool, threads: int) -> Array:
    require_memory(len(paths) * int(np.prod(shape)), f"Reading {len(paths):,} images")
    pixels = np.empty((len(paths), *shape), np.uint8)

    def read(index: int) -> None:
        with _opened(paths[index]) as image:
            # A large JPEG can be decoded at a fraction of its size, many times faster.
            image.draft(None, (2 * max(shape),) * 2)
            pixels[index] = fitted_pixels(image, shape, crop)

    pool = ThreadPoolExecutor(threads)
    try:
        list(pool.map(read, range(len(paths))))
    finally:
        pool.shutdown(cancel_futures=True)
    return pixels
