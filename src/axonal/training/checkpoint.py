"""Keeps a fit's progress in a file, so that a killed fit resumes to the same bits."""

import hashlib
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from axonal.store.atomic import NotReplacedError, PathLike, require_folder
from axonal.store.codec import Decoder, Encoder
from axonal.store.file import read_file, write_file

_SECONDS_BETWEEN_WRITES = 1.0
# Writing takes at most this share of the time.
_WRITING_SHARE = 0.05
_files: ContextVar[dict[Path, "_File"] | None] = ContextVar("checkpoints", default=None)


def fingerprint(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(repr(part.shape if isinstance(part, np.ndarray) else part).encode())
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


class _File:
    """The states of one or more fits, by their identities. Any thread may update it."""

    def __init__(self, path: Path, first_fit: str) -> None:
        self._path, self._first_fit = path, first_fit
        self._lock = threading.Lock()
        self._next_write, self._has_warned = 0.0, False
        self.fits: dict[str, dict[int, Any]] = {}
        require_folder(path)
        if path.exists():
            document, tensors = read_file(path)
            if document.get("checkpoint") != first_fit or "fits" not in document:
                raise ValueError(
                    f"{path} is no checkpoint of this data with these settings. Remove it, or "
                    "choose another file."
                )
            self.fits = Decoder({}, (), tensors).decode(document["fits"])

    def keep(self, fit: str, number: int, state: object) -> None:
        with self._lock:
            self.fits[fit][number] = state
            began = time.monotonic()
            if began >= self._next_write:
                self._write()
                pause = max(_SECONDS_BETWEEN_WRITES, (time.monotonic() - began) / _WRITING_SHARE)
                self._next_write = began + pause

    def _write(self) -> None:
        encoder = Encoder({})
        document = {"checkpoint": self._first_fit, "fits": encoder.encode(self.fits)}
        try:
            write_file(self._path, document, encoder.tensors)
        except OSError as error:
            if isinstance(error, NotReplacedError):
                with suppress(OSError):
                    error.draft.unlink()
            if not self._has_warned:
                cause = error.strerror or "another program may have it open"
                message = f"Cannot update the checkpoint {self._path}: {cause}. The fit goes on."
                warnings.warn(message, stacklevel=1)
            self._has_warned = True

    def remove(self) -> None:
        """Deletes the file, unless something else has been written in its place."""
        with suppress(OSError, ValueError):
            if read_file(self._path)[0].get("checkpoint") == self._first_fit:
                self._path.unlink()


class Checkpoint:
    """The state of each of a fit's loops, by its number. Any thread may update it."""

    def __init__(self, path: PathLike, identity: str) -> None:
        files = _files.get()
        files, key = {} if files is None else files, Path(path).resolve()
        if key not in files:
            files[key] = _File(Path(path), identity)
        self._file, self._identity = files[key], identity
        self.states = self._file.fits.setdefault(identity, {})

    def keep(self, number: int, state: object) -> None:
        self._file.keep(self._identity, number, state)


@contextmanager
def sharing_checkpoints() -> Iterator[dict[Path, _File]]:
    """This thread's fits in the block may name one file. The first refuses it if it is foreign."""
    outer = _files.get()
    token = _files.set(files := {} if outer is None else outer)
    try:
        yield files
    finally:
        _files.reset(token)


@contextmanager
def removing_checkpoints() -> Iterator[None]:
    """As `sharing_checkpoints`. If the block succeeds, it removes the files that it has used."""
    with sharing_checkpoints() as files:
        yield
    for file in files.values():
        file.remove()
