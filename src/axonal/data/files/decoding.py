"""Copies a text file as UTF-8 with plain line ends, which is all that DuckDB reads by itself."""

import codecs
import gzip
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from axonal.data.options import ReadOptions

_BLOCK = 1 << 22
# The first that fits. Left to itself, the detector often takes one of these for another.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_USUAL_NAMES = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}


def copy_text(path: Path, is_gzipped: bool, options: ReadOptions, copy: Path) -> tuple[str, bool]:
    """Gives the encoding, and whether an empty line stands before some text."""
    opener: Callable[..., IO[Any]] = gzip.open if is_gzipped else open
    encoding = options.encoding
    try:
        if encoding is None:
            with opener(path, "rb") as file:
                encoding = _encoding(file.read(_BLOCK))
        with (
            opener(path, "rt", encoding=encoding) as source,
            copy.open("w", encoding="utf-8", newline="") as target,
        ):
            has_gaps = _copy_lines(source, target, options.separator == "whitespace")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"Cannot read the file as {encoding}: {error}. Set --encoding.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"Cannot unpack {path.name}, which is damaged: {error}") from None
    if options.skip_footer:
        with copy.open("rb+") as file:
            start = file.seek(max(0, copy.stat().st_size - _BLOCK))
            kept = file.read().rstrip().rsplit(b"\n", options.skip_footer)[0]
            file.truncate(start + len(kept))
    return encoding, has_gaps


def _encoding(sample: bytes) -> str:
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "UTF-16"
    sample = sample[: sample.rfind(b"\n")] if len(sample) == _BLOCK else sample
    # Otherwise it would obey a "charset=" that stands in some cell.
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False
    )
    if match := min(matches, key=lambda found: _ENCODINGS.index(found.encoding), default=None):
        return _USUAL_NAMES[match.encoding]
    raise ValueError("The file is not text in UTF-8, UTF-16 or Windows-1252: set --encoding.")


def _copy_lines(source: IO[str], copy: IO[str], at_whitespace: bool) -> bool:
    text, has_gaps, ends_empty = source.readline().removeprefix("\ufeff"), False, False
    while text:
        has_gaps |= ends_empty and not text.isspace()
        if at_whitespace:
            text = re.sub(r"[ \t]+", "\t", re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text))
        # One search, since each pass over the text costs a twentieth of the whole reading.
        if re.search(r"\n *\n", text) or not text[:200].partition("\n")[0].strip(" "):
            text = re.sub(r"(?m)^ +$", "", text)
            has_gaps |= "\n\n" in f"\n{text}".rstrip("\n")
        ends_empty = text == "\n" or text.endswith("\n\n")
        copy.write(text)
        text = source.read(_BLOCK) + source.readline()
    return has_gaps
