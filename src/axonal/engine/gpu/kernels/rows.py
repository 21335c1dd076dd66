"""Kernels that work within each row: copies, reductions and table look-ups."""

from typing import NamedTuple

import triton
import triton.language as tl

from axonal.engine.gpu.kernels.addressing import (
    QUAD,
    DeviceMemory,
    Extent,
    cells,
    clamped,
    quad_cells,
    row_start,
)
from axonal.engine.gpu.layout import Place

# Few rows in a block, so that a small batch still spreads over the device.
REDUCED_ROWS = tl.constexpr(8)
_REDUCED_COLUMNS = tl.constexpr(64)


class LookupTable(NamedTuple):
    """Of a `Lookup`. Each position column reads `stride` columns further on than the last."""

    place: Place
    rows: int
    width: int
    stride: int


@triton.jit
def copy(
    memory: DeviceMemory,
    extent: Extent,
    source: Place,
    source_start: int,
    output: Place,
    start: int,
) -> None:
    site, row, column, inside = cells(extent)
    values = tl.load(row_start(memory, source, site, row) + source_start + column, inside)
    tl.store(row_start(memory, output, site, row) + start + column, values, inside)


@triton.jit
def clear(memory: DeviceMemory, extent: Extent, output: Place) -> None:
    site, row, column, inside = quad_cells(extent)
    tl.store(row_start(memory, output, site, row) + column, 0.0, inside)


@triton.jit
def reduce(
    memory: DeviceMemory, extent: Extent, source: Place, output: Place, MAXIMUM: tl.constexpr
) -> None:
    blocks = (extent.rows + REDUCED_ROWS - 1) // REDUCED_ROWS
    site = extent.first_site + tl.program_id(0) // blocks
    row = tl.program_id(0) % blocks * REDUCED_ROWS + tl.arange(0, REDUCED_ROWS)
    starts = row_start(memory, source, site, row[:, None])
    neutral: tl.constexpr = -float("inf") if MAXIMUM else 0.0
    found = tl.full((REDUCED_ROWS, _REDUCED_COLUMNS), neutral, tl.float32)
    for first in range(0, extent.columns, _REDUCED_COLUMNS):
        column = first + tl.arange(0, _REDUCED_COLUMNS)[None, :]
        inside = (row[:, None] < extent.rows) & (column < extent.columns)
        values = tl.load(starts + column, inside, neutral)
        found = tl.maximum(found, values) if MAXIMUM else found + values
    result = tl.max(found, 1) if MAXIMUM else tl.sum(found, 1)
    tl.store(row_start(memory, output, site, row), result, row < extent.rows)


@triton.jit
def look_up(
    memory: DeviceMemory,
    extent: Extent,
    positions: Place,
    table: LookupTable,
    values: Place,
    MODE: tl.constexpr,
) -> None:
    """For the gradient it adds to the table, in no fixed order, so the last bits vary."""
    site, row, column, inside = cells(extent)
    position = tl.load(row_start(memory, positions, site, row) + column // table.width, inside, 0.0)
    position = clamped(position, table.rows)
    below = tl.minimum(position.to(tl.int32), table.rows - 2)
    share = position - below
    low = row_start(memory, table.place, site, below)
    low += column // table.width * table.stride + column % table.width
    high = low + table.place.row_stride * QUAD
    value = row_start(memory, values, site, row) + column
    if MODE == "gradient":
        gradient = tl.load(value, inside, 0.0)
        tl.atomic_add(low, (1 - share) * gradient, inside, sem="relaxed")
        tl.atomic_add(high, share * gradient, inside & (share != 0), sem="relaxed")
    else:
        start = tl.load(low, inside)
        slope = tl.load(high, inside) - start
        tl.store(value, slope if MODE == "slope" else start + share * slope, inside)
