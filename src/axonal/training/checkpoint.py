"""Keeps a fit's progress in a file, so that a killed fit resumes to the same bits."""

import hashlib
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from axonal.store.atomic import PathLike
from axonal.store.codec import Decoder, Encoder
from axonal.store.file import read_file, write_file

_SECONDS_BETWEEN_WRITES = 1.0
# Writing takes at most this share of the time.
_WRITING_SHARE = 0.05
_opened: ContextVar[list["Checkpoint"] | None] = ContextVar("checkpoints", default=None)


def fingerprint(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(repr(part.shape if isinstance(part, np.ndarray) else part).encode())
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


class Checkpoint:
    """A file with the state of each of a fit's loops, by its number. Any thread may update it."""

    def __init__(self, path: PathLike, identity: str) -> None:
        self._path, self._identity = path, identity
        self._lock = threading.Lock()
        self._next_write = 0.0
        self.states: dict[int, Any] = {}
        if Path(path).exists():
            document, tensors = read_file(path)
            if document.get("checkpoint") != identity or "states" not in document:
                raise ValueError(
                    f"{path} is no checkpoint of this data with these settings. Remove it, or "
                    "choose another file."
                )
            self.states = Decoder({}, (), tensors).decode(document["states"])
        if (opened := _opened.get()) is not None:
            opened.append(self)

    def keep(self, number: int, state: object) -> None:
        with self._lock:
            self.states[number] = state
            began = time.monotonic()
            if began >= self._next_write:
                encoder = Encoder({})
                document = {"checkpoint": self._identity, "states": encoder.encode(self.states)}
                write_file(self._path, document, encoder.tensors)
                pause = max(_SECONDS_BETWEEN_WRITES, (time.monotonic() - began) / _WRITING_SHARE)
                self._next_write = began + pause

    def remove(self) -> None:
        """Deletes the file, unless something else has been written in its place."""
        with suppress(OSError, ValueError):
            if read_file(self._path)[0].get("checkpoint") == self._identity:
                Path(self._path).unlink()


@contextmanager
def removing_checkpoints() -> Iterator[None]:
    """If the block succeeds, removes the checkpoints that this thread wrote or resumed in it."""
    opened: list[Checkpoint] = []
    token = _opened.set(opened)
    try:
        yield
    finally:
        _opened.reset(token)
    for checkpoint in opened:
        checkpoint.remove()
