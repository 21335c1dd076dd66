"""Records with placeholders for addresses, so that one plan serves the memory of many executors.

A placeholder names a block of memory and a place in it. As in a linker, loading the records
replaces each one by the real address.
"""

import array
from collections.abc import Iterable
from enum import IntEnum
from itertools import chain

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.codegen.records import WORD_BYTES, Records

# No size, stride or real address reaches this, so a word that does is a placeholder.
_FIRST = 1 << 62
_BLOCK_SPAN = 1 << 42


class Block(IntEnum):
    RECORDS = 0
    SCHEDULE = 1
    SCRATCH = 2
    FEEDS = 3
    TOTALS = 4
    ARRAYS = 5  # The first of the caller's parameters and state. The others follow.


def placeholder(block: int) -> int:
    """Stands for the start of the block. Offsets of either sign may be added to it."""
    return _FIRST + block * _BLOCK_SPAN + _BLOCK_SPAN // 2


class RelocatableRecords(Records):
    """They lie one after another in `block`."""

    def __init__(self, block: Block) -> None:
        self.block, self.words = block, array.array("q")
        self._start = placeholder(block)
        self._floats: list[int] = []

    def add(self, *records: Iterable[float], typecode: str = "q") -> int:
        start = len(self.words)
        if typecode == "q":
            self.words.extend(chain(*records))  # type: ignore[arg-type]
        else:
            fields = array.array(typecode, chain(*records)).tobytes()
            self.words.frombytes(fields + bytes(-len(fields) % WORD_BYTES))
            self._floats += range(start, len(self.words))
        return self._start + start * WORD_BYTES

    def add_table(self, table: Array) -> tuple[int, int]:
        address = self._start + len(self.words) * WORD_BYTES
        self.words.frombytes(np.asarray(table, np.int64).tobytes())
        return address, table.shape[1] * WORD_BYTES

    def load(self, addresses: Array) -> Array:
        """A copy with real addresses, given that of each block. It enters its own among them."""
        words = np.array(self.words, np.int64)
        addresses[self.block] = words.ctypes.data
        is_address = words >= _FIRST
        is_address[self._floats] = False
        blocks, offsets = np.divmod(words[is_address] - _FIRST, _BLOCK_SPAN)
        words[is_address] = addresses[blocks] + offsets - _BLOCK_SPAN // 2
        return words
