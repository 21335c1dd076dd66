"""A temporary folder for copies of the user's data, which a SIGTERM does not leave behind."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A signal that would kill the process unwinds the block first, and then kills it."""
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not interrupt the cleaning.
            raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    fatal = [each for each in _SIGNALS if is_main and signal.getsignal(each) == signal.SIG_DFL]
    try:
        for each in fatal:
            signal.signal(each, unwind)
        with TemporaryDirectory(prefix=".axonal-" if parent else "axonal-", dir=parent) as folder:
            yield Path(folder)
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
