"""How a block of threads finds its share of the work, and its member's memory."""

from typing import NamedTuple

import triton
import triton.language as tl

from axonal.engine.gpu import layout
from axonal.engine.gpu.layout import Place, Taps

QUAD = tl.constexpr(layout.QUAD)
BLOCK = tl.constexpr(256)
"""The cells or quads that a block of 128 threads takes."""

# The fields of a member's record of the run. A step reads all that changes from here, so that one
# captured graph serves every step of every run.
STEPS_BEGUN = tl.constexpr(0)
BATCH_END = tl.constexpr(1)
ORDER_ADDRESS = tl.constexpr(2)
SETTINGS_ADDRESS = tl.constexpr(3)
FEED_ADDRESSES = tl.constexpr(4)


class DeviceMemory(NamedTuple):
    """The first argument of every kernel. All but `sites` have a row for each member."""

    floats: tl.tensor
    records: tl.tensor
    totals: tl.tensor
    sites: tl.tensor
    member_quads: int
    record_length: int


class Extent(NamedTuple):
    """The matrix that a launch covers at each site, from `first_site` on."""

    rows: int
    columns: int
    first_site: int = 0


@triton.jit
def row_start(memory: DeviceMemory, place: Place, site: tl.tensor, row: tl.tensor) -> tl.tensor:
    block = memory.floats + tl.program_id(1).to(tl.int64) * memory.member_quads * QUAD
    return block + (place.offset + site * place.site_stride + row * place.row_stride) * QUAD


@triton.jit
def run_record(memory: DeviceMemory) -> tl.tensor:
    return memory.records + tl.program_id(1) * memory.record_length


@triton.jit
def tapped_site(memory: DeviceMemory, taps: Taps, site: tl.tensor, tap: tl.tensor) -> tl.tensor:
    return tl.load(memory.sites + taps.offset + site * taps.per_site + tap)


@triton.jit
def cells(extent: Extent) -> tuple[tl.tensor, ...]:
    """This block's site, and the row and column of `BLOCK` cells with the mask of those inside."""
    count = extent.rows * extent.columns
    blocks = (count + BLOCK - 1) // BLOCK
    cell = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    site = extent.first_site + tl.program_id(0) // blocks
    return site, cell // extent.columns, cell % extent.columns, cell < count


@triton.jit
def quad_cells(extent: Extent) -> tuple[tl.tensor, ...]:
    """The same for `BLOCK` quads, each a row of the result. The mask takes in the padding."""
    across = (extent.columns + QUAD - 1) // QUAD
    blocks = (extent.rows * across + BLOCK - 1) // BLOCK
    quad = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)[:, None]
    site = extent.first_site + tl.program_id(0) // blocks
    column = quad % across * QUAD + tl.arange(0, QUAD)[None, :]
    return site, quad // across, column, quad < extent.rows * across


@triton.jit
def clamped(position: tl.tensor, size: int) -> tl.tensor:
    """Between 0 and `size - 1`, and 0 for a NaN, so that it is safe as an index."""
    return tl.minimum(tl.where(position > 0, position, 0.0), size - 1.0)
