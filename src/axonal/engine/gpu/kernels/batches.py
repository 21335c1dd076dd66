"""Kernels that start a step, and move its batch from and to the feeds."""

from typing import NamedTuple

import triton
import triton.language as tl

from axonal.engine.gpu.kernels.addressing import (
    BATCH_END,
    BLOCK,
    FEED_ADDRESSES,
    ORDER_ADDRESS,
    QUAD,
    SETTINGS_ADDRESS,
    STEPS_BEGUN,
    DeviceMemory,
    Extent,
    cells,
    row_start,
    run_record,
)
from axonal.engine.gpu.layout import Place
from axonal.formulas import noise

NOISE_RANGE = tl.constexpr(noise.NOISE_RANGE)


class FeedColumns(NamedTuple):
    """The columns from `start` on, of the feed with that number and width."""

    number: int
    width: int
    start: int


@triton.jit
def begin_step(memory: DeviceMemory, rows: int, first_setting: int, setting_count: int) -> None:
    """Copies the step's settings to their buffers, a quad each, and moves on to its batch."""
    record, setting = run_record(memory), tl.arange(0, BLOCK)
    step, end = tl.load(record + STEPS_BEGUN), tl.load(record + BATCH_END)
    table = tl.load(record + SETTINGS_ADDRESS).to(tl.pointer_type(tl.float32))
    values = tl.load(table + step * setting_count + setting, setting < setting_count)
    block = memory.floats + tl.program_id(1).to(tl.int64) * memory.member_quads * QUAD
    tl.store(block + (first_setting + setting) * QUAD, values, setting < setting_count)
    tl.debug_barrier()  # Every thread has read the record before one changes it.
    tl.store(record + STEPS_BEGUN, step + 1)
    tl.store(record + BATCH_END, end + rows)


@triton.jit
def gather(
    memory: DeviceMemory,
    extent: Extent,
    feed: FeedColumns,
    output: Place,
    start: int,
    BYTES: tl.constexpr,
) -> None:
    record = run_record(memory)
    site, row, column, inside = cells(extent)
    order = tl.load(record + ORDER_ADDRESS).to(tl.pointer_type(tl.int64))
    chosen = tl.load(order + tl.load(record + BATCH_END) - extent.rows + row, inside, 0)
    number: tl.constexpr = tl.uint8 if BYTES else tl.float32
    source = tl.load(record + FEED_ADDRESSES + feed.number).to(tl.pointer_type(number))
    values = tl.load(source + chosen * feed.width + feed.start + column, inside)
    tl.store(row_start(memory, output, site, row) + start + column, values.to(tl.float32), inside)


@triton.jit
def write_feed(
    memory: DeviceMemory, extent: Extent, source: Place, start: int, feed: FeedColumns
) -> None:
    """The feed has a row for each position in the run."""
    record = run_record(memory)
    site, row, column, inside = cells(extent)
    values = tl.load(row_start(memory, source, site, row) + start + column, inside)
    output = tl.load(record + FEED_ADDRESSES + feed.number).to(tl.pointer_type(tl.float32))
    position = tl.load(record + BATCH_END) - extent.rows + row
    tl.store(output + position * feed.width + feed.start + column, values, inside)


@triton.jit
def row_numbers(memory: DeviceMemory, extent: Extent, output: Place) -> None:
    site, row, _, inside = cells(extent)
    position = tl.load(run_record(memory) + BATCH_END) - extent.rows + row
    tl.store(row_start(memory, output, site, row), (position % NOISE_RANGE).to(tl.float32), inside)
