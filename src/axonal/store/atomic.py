"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a new file to fill, which takes the place of `path` if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A device or a pipe cannot be replaced.
        return
    final = Path(path).resolve()
    if not final.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {final.parent} to write {final.name} into.")
    draft = final.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.touch()
        if final.exists():
            shutil.copymode(final, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
