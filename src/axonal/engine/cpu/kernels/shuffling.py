"""`RandomState.shuffle` with the same draws and result, but no branch on a random number."""

import numba
import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.codegen import compiler

# NumPy's own loop is the faster one for fewer rows than this.
_FEW_ROWS = 1500


def shuffle(order: Array, random: np.random.RandomState) -> None:
    """Shuffles contiguous int64 numbers in place."""
    remaining = len(order)
    if _FEW_ROWS < remaining <= 1 << 32:
        vectors = numba.int64[::1], numba.uint32[::1]
        swap = compiler.entry_point(_swap_from_end, numba.int64(*vectors))
        while remaining > _FEW_ROWS:
            # Each row takes at least one draw, so none of these is left over.
            remaining = swap(
                order[:remaining], random.randint(1 << 32, size=remaining - 1, dtype=np.uint32)
            )
    random.shuffle(order[:remaining])


def _swap_from_end(order: Array, draws: Array) -> int:
    """Fisher and Yates, where a draw past the last open place is rejected. Gives the rows left."""
    last = len(order) - 1
    mask = 1
    while mask < last:
        mask = 2 * mask + 1
    for draw in draws:
        if last <= mask >> 1:
            mask >>= 1
        picked = numba.int64(draw) & mask
        here, there = np.uint64(last), np.uint64(min(picked, last))
        order[here], order[there] = order[there], order[here]
        last -= picked <= last
    return last + 1
