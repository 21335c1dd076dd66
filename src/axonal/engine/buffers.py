"""Buffers: what ops read and write, and how they are laid out in a block of memory."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from axonal.engine.memory import require_memory as require_memory

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
FloatType: TypeAlias = np.dtype[np.floating]

ROWS = -1
"""In a shape: as many rows as the current batch has."""

LINE_BYTES = 64
WIDEST_VECTOR = 16


class Role(IntEnum):
    SCRATCH = auto()  # Lives for one step.
    CONSTANT = auto()
    PARAMETER = auto()
    STATE = auto()  # Lives as long as the parameters, as an optimiser's moments do.
    FEED = auto()  # The user's array: a batch is some of its rows.
    SPARSE_FEED = auto()  # The same in CSR form, as the left side of a product.
    SETTING = auto()  # One number a step, such as the learning rate.
    TOTAL = auto()  # Adds up all that is written to it during a run.


class NumberType(IntEnum):
    """How a buffer's numbers are stored. Ops compute in the program's type whatever this is."""

    FLOAT = auto()  # The program's type.
    BYTE = auto()  # For a feed that is only read.
    BFLOAT16 = auto()  # For scratch, where an executor chooses it.


@dataclass(frozen=True, eq=False, slots=True)
class Buffer:
    """Names an array. An executor decides where it lives."""

    shape: Shape
    role: Role = Role.SCRATCH
    values: Array | float = 0.0
    """A constant's content, broadcast to its shape."""
    grid: Shape = ()
    """A height and a width. The buffer then has a matrix for each site: each pixel, or time."""
    number_type: NumberType = NumberType.FLOAT

    @property
    def sites(self) -> int:
        return math.prod(self.grid)

    @property
    def is_feed(self) -> bool:
        return self.role is Role.FEED

    @property
    def batched(self) -> bool:
        return ROWS in self.shape


@lru_cache(1024)
def broadcast(*shapes: Shape) -> Shape:
    """NumPy's rule for matrices and single numbers, where a size may be `ROWS`."""
    if len(distinct := {*shapes} - {()}) == 1:
        return distinct.pop()
    sizes = [set(axis) - {1} for axis in zip(*filter(None, shapes), strict=True)]
    if any(len(axis) > 1 for axis in sizes):
        raise ValueError(f"Shapes {' and '.join(map(describe, shapes))} do not fit together.")
    return tuple(axis.pop() if axis else 1 for axis in sizes)


def common_grid(buffers: Iterable[Buffer]) -> Shape:
    """A buffer with no grid is the same at every site."""
    grids = {buffer.grid for buffer in buffers if buffer.grid}
    if len(grids) > 1:
        sizes = " and ".join(map(str, sorted(grids)))
        raise ValueError(f"Images of sizes {sizes} do not fit together.")
    return grids.pop() if grids else ()


def describe(shape: Shape) -> str:
    return str(shape).replace(str(ROWS), "rows")


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def padded(width: int) -> int:
    """Whole vectors, but no multiple of 64: rows that far apart evict each other from the cache."""
    width = round_up(width, WIDEST_VECTOR)
    return width + WIDEST_VECTOR if width > 64 and width % 64 == 0 else width


def contiguous_axis(shape: Shape) -> int:
    """A tall matrix narrower than a vector is kept by columns, so that few lanes are padding."""
    return 0 if shape[1] < min(WIDEST_VECTOR, shape[0]) else 1


def block_spans(shapes: Sequence[Shape], dtype: DTypeLike) -> tuple[list[slice], int]:
    """Where arrays lie in a block, each on a cache line after a guard zone, and its size."""
    line = LINE_BYTES // np.dtype(dtype).itemsize
    # Three lines also keep equal arrays from starting at one offset in their pages.
    start = guard = 3 * line
    spans = []
    for size in map(math.prod, shapes):
        spans.append(slice(start, start + size))
        start += round_up(size, line) + guard
    return spans, start


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """They start on a cache line."""
    itemsize = np.dtype(dtype).itemsize
    require_memory(size * itemsize, "The network")
    block = np.zeros(size + LINE_BYTES // itemsize, dtype)
    return block[-block.ctypes.data % LINE_BYTES // itemsize :][:size]


def allocate_block(shapes: Sequence[Shape], dtype: DTypeLike) -> list[Array]:
    """Zeroed C-ordered arrays in one block."""
    spans, size = block_spans(shapes, dtype)
    block = aligned_zeros(size, dtype)
    return [block[span].reshape(shape) for span, shape in zip(spans, shapes, strict=True)]


def allocate_matrices(shapes: Sequence[Shape], dtype: DTypeLike) -> list[Array]:
    """Zeroed matrices with the strides that executors expect of parameters and state."""
    axes = [contiguous_axis(shape) for shape in shapes]
    stored = [(shape[1 - axis], shape[axis]) for shape, axis in zip(shapes, axes, strict=True)]
    arrays = allocate_block([(outer, padded(inner)) for outer, inner in stored], dtype)
    return [
        array[:, :inner] if axis else array[:, :inner].T
        for array, (_, inner), axis in zip(arrays, stored, axes, strict=True)
    ]
