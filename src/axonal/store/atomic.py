"""Writing a file so that a crash or a full disk leaves the old one whole."""

import errno
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# On Windows, a virus scanner holds a new file open for a moment.
_RETRY_SECONDS = (0.02, 0.1, 0.5)


class NotReplacedError(OSError):
    """The new file is complete, but could not take the old one's place. It is `draft`."""

    draft: Path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a new file to fill, which takes the place of `path` if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():
        with _naming(path, Path(path)):
            yield Path(path)  # A device or a pipe cannot be replaced.
        return
    final = Path(path).resolve()
    require_folder(final)
    draft = final.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with _naming(path, draft):
            draft.touch()
            if final.exists():
                shutil.copymode(final, draft)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
    _put_in_place(draft, final)


def require_folder(path: PathLike) -> None:
    """Raises unless the file's folder exists."""
    file = Path(path).resolve()
    if not file.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {file.parent} to write {file.name} into.")


@contextmanager
def _naming(path: PathLike, draft: Path) -> Iterator[None]:
    """The system's errors name no file if the disk is full, and otherwise the draft."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.errno in _NO_ROOM or error.filename == str(draft)):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error
        raise


def _put_in_place(draft: Path, final: Path) -> None:
    for seconds in _RETRY_SECONDS:
        with suppress(OSError):
            draft.replace(final)
            return
        time.sleep(seconds)
    try:
        draft.replace(final)
    except OSError as error:
        with suppress(OSError):  # If the draft is held open too, it keeps its hidden name.
            draft = draft.rename(final.with_stem(f"{final.stem}-{uuid.uuid4().hex[:8]}"))
        problem = NotReplacedError(
            f"Cannot replace {final}, which another program may have open ({error.strerror}). "
            f"The new file is kept as {draft}."
        )
        problem.draft = draft
        raise problem from error
