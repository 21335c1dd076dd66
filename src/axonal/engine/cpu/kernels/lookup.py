"""The kernel of `Lookup` and of its gradient: a few numbers of a table for each row and column."""

from typing import NamedTuple

from llvmlite import ir

from axonal.engine.cpu.codegen.emitter import Emitter
from axonal.engine.cpu.codegen.records import WORD, Frame
from axonal.engine.cpu.codegen.values import Value


class TableAccess(NamedTuple):
    """The batch's side is row-major and contiguous across chunks."""

    batch: int
    batch_stride: int
    batch_chunk_stride: int
    positions: int
    position_row_stride: int
    position_column_stride: int
    position_chunk_stride: int
    columns: int
    chunk_rows: int
    table: int
    table_stride: int
    table_rows: int
    table_width: int
    table_column_stride: int  # 0 if all columns share the table.


def emit_lookup(
    emitter: Emitter, arguments: Value, frame_address: Value, width: int, mode: str
) -> None:
    """`mode` is "value", "slope" or, with all chunks in one call, "gradient"."""
    op, frame = emitter.read(TableAccess, arguments), emitter.read(Frame, frame_address)
    entry_type = ir.VectorType(emitter.number, width)
    table, last = op.table.pointer(), (op.table_rows - 1).convert("sitofp", emitter.number)
    if mode == "gradient":
        for row in emitter.range(0, op.table_rows):
            for offset, mask in emitter.vectors(op.table_width):
                emitter.store(table + row * op.table_stride + offset, emitter.constant(0), mask)
    for first in emitter.range(0, frame.rows, op.chunk_rows):
        chunk = frame.chunk + first // op.chunk_rows
        for row in emitter.range(0, op.chunk_rows.minimum(frame.rows - first)):
            positions = (
                op.positions + chunk * op.position_chunk_stride + row * op.position_row_stride
            )
            batch = op.batch + chunk * op.batch_chunk_stride + row * op.batch_stride
            for column in emitter.range(0, op.columns):
                position = emitter.load_one(
                    positions.pointer() + column * op.position_column_stride
                )
                # Whatever the position, NaN included, the index stays inside the table.
                position = (position > 0).choose(position, 0).minimum(last)
                index = position.convert("fptosi", WORD).minimum(op.table_rows - 2)
                share = emitter.splat(position - index.convert("sitofp", emitter.number), width)
                below = table + (index * op.table_stride + column * op.table_column_stride)
                above = below + op.table_stride
                low, high = (emitter.load_one(entry, entry_type) for entry in (below, above))
                own = batch.pointer() + column * (width * emitter.size)
                if mode == "gradient":
                    gradient = emitter.load_one(own, entry_type)
                    emitter.store(below, low + (1 - share) * gradient)
                    emitter.store(above, high + share * gradient)
                else:
                    emitter.store(
                        own, high - low if mode == "slope" else low + share * (high - low)
                    )
