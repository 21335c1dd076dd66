"""Where each buffer lies in a member's block of float32 memory."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import ROWS, Array, Buffer, Role
from axonal.engine.windows import Window

QUAD = 4
"""Floats in the widest load. A row is whole quads, and its padding always holds 0."""
# Kernels find a float in the block with 32-bit arithmetic.
_MOST_QUADS = 2**31 // QUAD


class Place(NamedTuple):
    """In quads, which tells Triton that every row is aligned. With no grid, all sites are one."""

    offset: int
    row_stride: int
    site_stride: int


class Taps(NamedTuple):
    """A window's part of the table of sites, which has -1 for a tap in the padding."""

    offset: int
    per_site: int


def quads(columns: int) -> int:
    return -(-columns // QUAD)


class DeviceLayout:
    """A buffer gets its place when it is first asked for. A short batch uses the first rows."""

    def __init__(self, batch_size: int, first: Iterable[Buffer]) -> None:
        self.batch_size = batch_size
        self.places: dict[Buffer, Place] = {}
        self.size = 0
        self.windows: dict[tuple[Window, bool], Taps] = {}
        self._tables: list[Array] = []
        for buffer in first:
            self.place(buffer)

    def shape(self, buffer: Buffer) -> tuple[int, int]:
        rows, columns = buffer.shape or (1, 1)
        return self.batch_size if rows == ROWS else rows, columns

    def place(self, buffer: Buffer) -> Place:
        if buffer not in self.places:
            rows, columns = self.shape(buffer)
            matrix = rows * quads(columns)
            self.places[buffer] = Place(self.size, quads(columns), matrix if buffer.grid else 0)
            self.size += buffer.sites * matrix
            if self.size > _MOST_QUADS:
                raise MemoryError(
                    "On a GPU, a network and its values for one batch must fit in 8.6 GB. "
                    'Use a smaller batch or network, or device="cpu".'
                )
        return self.places[buffer]

    def taps(self, window: Window, backward: bool) -> Taps:
        if (window, backward) not in self.windows:
            self.windows[window, backward] = Taps(sum(t.size for t in self._tables), window.taps)
            self._tables.append(window.readers if backward else window.sources)
        return self.windows[window, backward]

    def table(self) -> Array:
        """All windows' sites. It is never empty, so that it has an address."""
        return np.concatenate([*self._tables, [0]], axis=None, dtype=np.int32)

    def constants(self) -> list[Buffer]:
        return [buffer for buffer in self.places if buffer.role is Role.CONSTANT]
