"""Finds the images in a folder, and their classes."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from axonal.data.images.pictures import FORMATS, SUFFIXES
from axonal.engine.buffers import Array

# Pillow cannot read these, and they must not pass for stray files.
_UNREADABLE = {".heic", ".heif"}
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


class Listing(NamedTuple):
    images: list[Path]
    strays: list[Path]


def list_images(folder: Path) -> Listing:
    """Finds the images at any depth. Hidden files and macOS's archive extras are ignored."""
    listing, visited, suffixes = Listing([], []), set[str](), SUFFIXES | _UNREADABLE

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            raise ValueError(f"{parent} is a link to {real}, which has been read already.")
        visited.add(real)
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n != "__MACOSX")
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            found = listing.images if path.suffix.lower() in suffixes else listing.strays
            found.append(path)
    if not listing.images:
        raise ValueError(f"{folder} holds no image files ({', '.join(FORMATS)}).")
    return listing


def printable_name(path: Path | str) -> str:
    """One spelling on every system, and printable whatever the bytes of the name."""
    return unicodedata.normalize("NFC", str(path).encode(errors="backslashreplace").decode())


def folder_classes(folder: Path, images: Sequence[Path]) -> Array:
    """The name of the sub-folder that holds each image."""
    places = [path.relative_to(folder).parts for path in images]
    if loose := [place[0] for place in places if len(place) == 1]:
        raise ValueError(
            f"{len(loose)} images, such as {loose[0]}, lie in {folder} itself. Each must be in the "
            "sub-folder of its class."
        )
    names = {place[0] for place in places}
    if {name.lower() for name in names} <= _SPLIT_NAMES and min(map(len, places)) > 2:
        raise ValueError(
            f"{folder} holds {sorted(names)}, which are no classes. Name one of those folders."
        )
    return np.array([printable_name(place[0]) for place in places])
