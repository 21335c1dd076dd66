"""Reads a JPEG photo that is over Pillow's limit on pixels, at an eighth of its size.

That limit is one setting for the whole process, so it is left as it is.
"""

import io
import struct
from typing import BinaryIO

from PIL import Image

_REDUCTION = 8
# Phones take 200 million. A progressive JPEG needs memory for all, even at a reduced size.
_MOST_PIXELS = 500_000_000
_START = b"\xff\xd8"
# The segments that give the size of a baseline, an extended or a progressive JPEG.
_FRAMES = (b"\xff\xc0", b"\xff\xc1", b"\xff\xc2")


def open_reduced(file: BinaryIO, decode: bool) -> Image.Image | None:
    """None for any other file. Without `decode`, the image has only its size, mode and tags."""
    place, height, width = _find_size(file)
    if not (Image.MAX_IMAGE_PIXELS or _MOST_PIXELS) < height * width <= _MOST_PIXELS:
        return None
    file.seek(0)
    content = file.read()
    size = struct.pack(">HH", -(-height // _REDUCTION), -(-width // _REDUCTION))
    header = Image.open(io.BytesIO(content[:place] + size + content[place + 4 :]), formats=["JPEG"])
    if not decode:
        return header
    # Adobe's programs, which write most CMYK files, invert the inks.
    stored_mode = "CMYK;I" if header.mode == "CMYK" else header.mode
    image = Image.frombytes(header.mode, header.size, content, "jpeg", stored_mode, "", _REDUCTION)
    image.info = header.info
    return image


def _find_size(file: BinaryIO) -> tuple[int, int, int]:
    """Where a JPEG file gives its height and width, and those. They are 0 if it does not."""
    if file.read(2) == _START:
        while len(start := file.read(9)) == 9 and start[0] == 0xFF:
            marker, length, _, height, width = struct.unpack(">2sHBHH", start)
            if marker in _FRAMES:
                return file.tell() - 4, height, width
            file.seek(len(marker) + length - len(start), io.SEEK_CUR)
    return 0, 0, 0
