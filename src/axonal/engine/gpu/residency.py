"""Where the newest copy of an array lies during a fit. This module needs no GPU and no PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol
from weakref import ref

from axonal.engine.buffers import Array

if TYPE_CHECKING:
    from torch import Tensor


class Holder(Protocol):
    """Device memory with copies of some host arrays, which it keeps alive."""

    def view(self, array: Array) -> "Tensor": ...

    def download(self) -> None:
        """Writes the arrays of which it is the holder."""


class Residency:
    """What one `weights_on_device` block has on the device. Arrays are known by their `id`."""

    def __init__(self) -> None:
        self.feeds: dict[int, tuple[Tensor, ref[Array]]] = {}
        self.held: set[int] = set()
        self.newer_than_host: set[Holder] = set()

    def hold(self, holder: Holder, arrays: list[int]) -> None:
        """The holder has just changed its copies of the arrays."""
        _holders.update(dict.fromkeys(arrays, holder))
        self.held.update(arrays)
        self.newer_than_host.add(holder)


current = ContextVar[Residency | None]("residency", default=None)
# Not for each context: a prediction's helper threads must find the weights too.
_holders: dict[int, Holder] = {}


def holder_of(array: Array) -> Holder | None:
    """None if the host's copy is the one that counts."""
    return _holders.get(id(array))


@contextmanager
def weights_on_device() -> Iterator[None]:
    """Within it, a GPU keeps weights, optimiser state and feeds from one run to the next.

    The host's weights and state are then out of date until `fetch_weights` or the end of the block,
    and no feed may be changed in place. On the CPU it does nothing.
    """
    fetch_weights()
    token = current.set(residency := Residency())
    try:
        yield
    finally:
        try:
            fetch_weights()
        finally:
            residency.feeds.clear()
            current.reset(token)


def fetch_weights(read_only: bool = False) -> None:
    """Brings the host's arrays up to date. Unless `read_only`, the next run uploads them again."""
    if (residency := current.get()) is None:
        return
    try:
        while residency.newer_than_host:
            residency.newer_than_host.pop().download()
    finally:
        while residency.held and not read_only:
            _holders.pop(residency.held.pop(), None)
