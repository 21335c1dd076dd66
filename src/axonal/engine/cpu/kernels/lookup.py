"""The kernels of `Lookup` and `UpdateRows`: a few numbers of a table for each row and column."""

from collections.abc import Iterator
from typing import NamedTuple

from llvmlite import ir

from axonal.engine.cpu.codegen.emitter import INT32, Emitter, Variable
from axonal.engine.cpu.codegen.records import WORD, WORD_BYTES, EmittedRecord, Frame
from axonal.engine.cpu.codegen.values import Value
from axonal.engine.cpu.kernels.elementwise import emit_formula
from axonal.engine.cpu.kernels.rows import Access
from axonal.formulas.tracing import Formula

SLOT_BYTES = 4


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


class RowUpdate(NamedTuple):
    access: int  # A `TableAccess`.
    elementwise: int
    slots: int  # For each row of the table, an int32: its place in `rows` plus 1, or else 0.
    rows: int  # The numbers of the rows that the batch touches, each once.
    sums: int  # Their gradients.


def emit_lookup(
    emitter: Emitter, arguments: Value, frame_address: Value, width: int, mode: str
) -> None:
    """`mode` is "value", "slope" or, with all chunks in one call, "gradient"."""
    op, frame = emitter.read(TableAccess, arguments), emitter.read(Frame, frame_address)
    entry_type, table = ir.VectorType(emitter.number, width), op.table.pointer()
    if mode == "gradient":
        for row in emitter.range(0, op.table_rows):
            _clear(emitter, table + row * op.table_stride, op.table_width)
    for column, own, index, fraction in _entries(emitter, op, frame, width):
        share = emitter.splat(fraction, width)
        below = table + (index * op.table_stride + column * op.table_column_stride)
        above = below + op.table_stride
        if mode == "value":
            # A whole number needs only one row, so do not wait for the next to come from memory.
            above = (fraction > 0).choose(above, below)
        low, high = (emitter.load_one(entry, entry_type) for entry in (below, above))
        if mode == "gradient":
            gradient = emitter.load_one(own, entry_type)
            emitter.store(below, low + (1 - share) * gradient)
            emitter.store(above, high + share * gradient)
        else:
            emitter.store(own, high - low if mode == "slope" else low + share * (high - low))


def emit_row_update(
    emitter: Emitter,
    arguments: Value,
    frame_address: Value,
    width: int,
    formula: Formula,
    *accesses: Access,
) -> None:
    """Adds up the gradient of each touched row, over all chunks, then runs the formula on them."""
    update, frame = emitter.read(RowUpdate, arguments), emitter.read(Frame, frame_address)
    op, entry_type = emitter.read(TableAccess, update.access), ir.VectorType(emitter.number, width)
    slots, rows, sums = (field.pointer() for field in (update.slots, update.rows, update.sums))
    stride, count = op.table_width * emitter.size, Variable(emitter.integer(0))
    for _, own, index, fraction in _entries(emitter, op, frame, width):
        for row, share in ((index, 1 - fraction), (index + 1, fraction)):
            with emitter.when(share > 0):
                slot = slots + row * SLOT_BYTES
                with emitter.when(emitter.load_one(slot, INT32) == 0):
                    emitter.store(rows + count.value * WORD_BYTES, row)
                    _clear(emitter, sums + count.value * stride, op.table_width)
                    count.value += 1
                    emitter.store(slot, count.value.convert("trunc", INT32))
                total = sums + (emitter.load_one(slot, INT32).convert("zext", WORD) - 1) * stride
                term = emitter.splat(share, width) * emitter.load_one(own, entry_type)
                emitter.store(total, emitter.load_one(total, entry_type) + term)
    for place in emitter.range(0, count.value):
        row = emitter.load_one(rows + place * WORD_BYTES, WORD)
        emitter.store(slots + row * SLOT_BYTES, Value(emitter.builder, INT32(0)))
    touched = frame._replace(outers=count.value, product=update.sums, product_stride=stride)
    emit_formula(emitter, update.elementwise, touched, formula, accesses, listed=rows)


def _entries(
    emitter: Emitter, op: EmittedRecord, frame: EmittedRecord, width: int
) -> Iterator[tuple[Value, Value, Value, Value]]:
    """Each position's column, its place in the batch, the row below it, and its way to the next."""
    last = (op.table_rows - 1).convert("sitofp", emitter.number)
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
                own = batch.pointer() + column * (width * emitter.size)
                yield column, own, index, position - index.convert("sitofp", emitter.number)


def _clear(emitter: Emitter, row: Value, width: Value) -> None:
    for offset, mask in emitter.vectors(width):
        emitter.store(row + offset, emitter.constant(0), mask)
