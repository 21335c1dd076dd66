"""Where the CPU executor keeps each buffer.

A batch is cut into chunks of rows, and a thread takes one chunk through the whole network while
it is in the cache. Inside a chunk the rows are usually the contiguous axis. A vector then holds
one unit's value for many rows, so weights are never packed or transposed, and a narrow layer
wastes no lanes.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from axonal.engine.buffers import (
    ROWS,
    WIDEST_VECTOR,
    Array,
    Buffer,
    FloatType,
    NumberType,
    Role,
    Shape,
    block_spans,
    contiguous_axis,
    padded,
    round_up,
)
from axonal.engine.cpu.codegen.records import Operand
from axonal.engine.cpu.kernels.rows import Access
from axonal.engine.cpu.planning.linking import Block, placeholder

# Beyond this many rows a batch takes several passes, so that one pass's activations stay cached.
_PASS_ROWS = 1024
_CHUNK_BYTES = 256
# If padding would multiply the rows by more than this, the units go in the lanes instead.
_MOST_PADDING = 1.3
_NARROW_TILE_COST = 0.04
_FEWEST_BAND_SITES = 4


@dataclass(frozen=True, eq=False)
class Repacked(Buffer):
    """A copy in the form that a product wants."""

    inner_axis: int = 1
    paired_axis: int = 1


def paired_axis(buffer: Buffer) -> int | None:
    """Along which two bfloat16 numbers share a word. Unless a copy says otherwise, the columns."""
    if buffer.number_type is not NumberType.BFLOAT16:
        return None
    return buffer.paired_axis if isinstance(buffer, Repacked) else 1


@dataclass(frozen=True, eq=False)
class PerChunk(Buffer):
    """A matrix for each chunk: its rows' share of a sum over the batch.

    With `bands`, the chunk has one for each band of sites. A site writes `site_rows` of its rows.
    """

    bands: int = 1
    site_rows: int = 0

    @property
    def batched(self) -> bool:
        return True


class Layout:
    """How a batch is cut into passes and chunks, and which axis of each buffer is contiguous.

    It depends on neither the threads nor the CPU, and so neither does the order of any sum.
    """

    sweep_tasks = 16
    """How many tasks the bands of a sweep make. For more threads they are also sliced."""

    def __init__(
        self,
        batch_size: int,
        dtype: FloatType,
        one_pass: bool = False,
        feature_major: bool = False,
    ) -> None:
        self.batch_size, self.dtype = batch_size, dtype
        self.passes_per_batch = 1 if one_pass else -(-batch_size // _PASS_ROWS)
        rows = -(-batch_size // self.passes_per_batch)
        step = _CHUNK_BYTES // 4 // dtype.itemsize
        self.feature_major = feature_major or round_up(rows, step) <= _MOST_PADDING * rows
        self.chunk_rows = _even_chunk(rows, step) if self.feature_major else rows
        self.chunks = -(-rows // self.chunk_rows)
        self.pass_rows = min(batch_size, self.chunks * self.chunk_rows)

    def sized(self, size: int) -> int:
        return self.chunk_rows if size == ROWS else size

    def bands(self, sites: int) -> int:
        return min(-(-sites // _FEWEST_BAND_SITES), -(-self.sweep_tasks // self.chunks))

    def inner_axis(self, item: Buffer | Shape) -> int:
        if isinstance(item, Buffer):
            if isinstance(item, Repacked):
                return item.inner_axis
            if item.is_feed:
                return 1
            item = item.shape
        return int(not self.feature_major) if ROWS in item else contiguous_axis(item)

    def access(self, buffer: Buffer) -> Access:
        """How a kernel reaches whole vectors of it."""
        if (paired := paired_axis(buffer)) is None:
            return Access.VECTOR
        return Access.PAIRS_ALONG if paired == self.inner_axis(buffer) else Access.PAIRS_ACROSS

    def stored_shape(self, buffer: Buffer, bands: int = 0) -> Shape:
        """(chunks, sites or bands, outer, inner with its padding)"""
        sizes = list(map(self.sized, buffer.shape))
        if (paired := paired_axis(buffer)) is not None:
            sizes[paired] = (sizes[paired] + 1) // 2
        axis = self.inner_axis(buffer)
        inner = sizes[axis] if buffer.shape[axis] == ROWS else padded(sizes[axis])
        matrices = buffer.bands if isinstance(buffer, PerChunk) else bands or buffer.sites
        return self.chunks if buffer.batched else 1, matrices, sizes[1 - axis], inner


def _even_chunk(rows: int, step: int) -> int:
    """A chunk's rows: 4, 3 or 2 times `step`, whichever lets two threads finish soonest."""
    if rows <= 4 * step:
        return round_up(rows, step)

    def larger_half(chunk: int) -> float:
        half = min(max(cut, rows - cut) for cut in range(chunk, rows, chunk))
        return half * (1 + _NARROW_TILE_COST * (4 - chunk // step))

    return min((4 * step, 3 * step, 2 * step), key=larger_half)


class Placement(NamedTuple):
    """A buffer's address and byte strides. The stride of an axis of size 1 is 0, to broadcast."""

    address: int
    strides: tuple[int, int]
    chunk_stride: int
    site_stride: int
    band_stride: int

    def operand(self, inner_axis: int, access: Access = Access.VECTOR) -> Operand:
        stride = self.strides[1 - inner_axis] >> (access is Access.PAIRS_ACROSS)
        return Operand(self.address, stride, *self[2:])


class Memory:
    """The place of every buffer that has one: in the scratch block, or in a `given` array.

    A buffer in `passing` is used only within one sweep, so it needs room for just one site in each
    of that many bands. A buffer in `homes` takes over the memory of another.
    """

    def __init__(
        self,
        layout: Layout,
        buffers: Iterable[Buffer],
        arrays: Mapping[Buffer, Array],
        passing: Mapping[Buffer, int],
        homes: Mapping[Buffer, Buffer],
    ) -> None:
        self.given: list[Buffer] = []
        self.places: dict[Buffer, Placement] = {}
        owned = []
        for buffer in buffers:
            if buffer.role is Role.PARAMETER or (buffer in arrays and not buffer.batched):
                self._place_given(buffer, arrays[buffer], layout)
            elif buffer.role in (Role.SCRATCH, Role.CONSTANT, Role.STATE) and buffer not in homes:
                owned.append(buffer)
        shapes = [layout.stored_shape(buffer, passing.get(buffer, 0)) for buffer in owned]
        spans, self.size = block_spans(shapes, layout.dtype)
        self.scratch = dict(zip(owned, zip(spans, shapes, strict=True), strict=True))
        for buffer, home in homes.items():
            shape, start = layout.stored_shape(buffer), self.scratch[home][0].start
            self.scratch[buffer] = slice(start, start + math.prod(shape)), shape
        itemsize = layout.dtype.itemsize
        for buffer, (span, (_, matrices, outers, inners)) in self.scratch.items():
            line, matrix = inners * itemsize, outers * inners * itemsize
            strides = (line, itemsize) if layout.inner_axis(buffer) else (itemsize, line)
            if isinstance(buffer, PerChunk):
                between = buffer.site_rows * strides[0], matrix
            else:
                between = (0, matrix) if buffer in passing else (matrix * bool(buffer.grid), 0)
            address = placeholder(Block.SCRATCH) + span.start * itemsize
            self._place(buffer, address, strides, (matrices * matrix * buffer.batched, *between))

    def _place_given(self, buffer: Buffer, array: Array, layout: Layout) -> None:
        axis = layout.inner_axis(buffer)
        row_bytes = round_up(buffer.shape[axis], WIDEST_VECTOR) * array.itemsize
        if (
            (array.shape, array.dtype) != (buffer.shape, layout.dtype)
            or array.strides[axis] != array.itemsize
            or array.strides[1 - axis] < row_bytes
        ):
            raise ValueError("Parameters and state must be arrays from `allocate_matrices`.")
        self._place(buffer, placeholder(Block.ARRAYS + len(self.given)), array.strides, (0, 0, 0))
        self.given.append(buffer)

    def _place(self, buffer: Buffer, address: int, strides: Shape, between: Shape) -> None:
        rows, columns = (s * (n != 1) for s, n in zip(strides, buffer.shape, strict=True))
        self.places[buffer] = Placement(address, (rows, columns), *between)
