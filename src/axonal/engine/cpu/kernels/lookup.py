"""The kernels of `Lookup`, `Take` and `UpdateRows`: numbers of a table for each row and column."""

from collections.abc import Iterator
from typing import NamedTuple

from llvmlite import ir

from axonal.engine.cpu.codegen.emitter import INT32, Emitter, Variable
from axonal.engine.cpu.codegen.records import WORD, WORD_BYTES, EmittedRecord, Frame, Operand
from axonal.engine.cpu.codegen.values import Value
from axonal.engine.cpu.kernels.elementwise import emit_formula
from axonal.engine.cpu.kernels.rows import Access, origin
from axonal.formulas.tracing import Formula

SLOT_BYTES = 4
# The rows of the table for this many positions are found at once, in vectors.
_STRETCH = 64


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


class Taking(NamedTuple):
    operands: int  # An `Operand` for the places, and one for the output.
    source: int
    chunk_stride: int
    outer_stride: int  # Of the source, along the output's axes. One of the two is 0.
    inner_stride: int
    column_stride: int
    last_column: int


def emit_take(emitter: Emitter, arguments: Value, frame_address: Value, access: Access) -> None:
    """`access` is that of the places."""
    op, frame = emitter.read(Taking, arguments), emitter.read(Frame, frame_address)
    places, output = (emitter.read(Operand, op.operands, index) for index in range(2))
    last = emitter.splat(op.last_column.convert("sitofp", emitter.number))
    for outer in emitter.range(0, frame.outers):
        own = origin(emitter, places, frame, access) + outer * places.outer_stride
        results = origin(emitter, output, frame) + outer * output.outer_stride
        source = op.source + frame.chunk * op.chunk_stride + outer * op.outer_stride
        for offset, mask in emitter.vectors(frame.inners):
            if access is Access.SPLAT:
                place = emitter.splat(emitter.load_one(own))
            else:
                place = emitter.load(own + offset, mask)
            index = (place > 0).choose(place, 0).minimum(last).convert("fptosi", emitter.counters)
            first = (source + offset // emitter.size * op.inner_stride).pointer()
            found = emitter.gather(first, index, op.column_stride, op.inner_stride)
            emitter.store(results + offset, found, mask)


def emit_lookup(
    emitter: Emitter, arguments: Value, frame_address: Value, width: int, mode: str
) -> None:
    """`mode` is "value", "slope" or, with all chunks in one call, "gradient"."""
    op, frame = emitter.read(TableAccess, arguments), emitter.read(Frame, frame_address)
    entry_type, table = ir.VectorType(emitter.number, width), op.table.pointer()
    if mode == "gradient":
        is_packed = op.table_stride == op.table_width * emitter.size
        for row in emitter.range(0, is_packed.choose(1, op.table_rows)):
            length = is_packed.choose(op.table_rows, 1) * op.table_width
            _clear(emitter, table + row * op.table_stride, length)
    strides = op.table_stride, op.table_column_stride
    for own, below, above, fraction in _entries(emitter, op, frame, width, *strides):
        share = emitter.splat(fraction, width)
        above = below + op.table_stride if mode == "slope" else above
        low, high = (emitter.load_one(table + entry, entry_type) for entry in (below, above))
        if mode == "gradient":
            gradient = emitter.load_one(own, entry_type)
            emitter.store(table + above, high + share * gradient)
            emitter.store(table + below, low + (gradient - share * gradient))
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
    row_numbers = emitter.integer(1), emitter.integer(0)
    for own, below, above, fraction in _entries(emitter, op, frame, width, *row_numbers):
        for row, share in ((below, 1 - fraction), (above, fraction)):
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
    emitter: Emitter,
    op: EmittedRecord,
    frame: EmittedRecord,
    width: int,
    row_stride: Value,
    column_stride: Value,
) -> Iterator[tuple[Value, Value, Value, Value]]:
    """Each position's place in the batch, its two places in the table, and its way between them.

    A whole number gets one place twice, so that it does not wait for a row that it has no use for.
    """
    belows, aboves, fractions = (emitter.on_stack(_STRETCH * WORD_BYTES) for _ in range(3))
    # A chunk's positions lie in lines: down its rows, or else across its columns.
    down = op.position_row_stride == emitter.size
    line_stride = down.choose(op.position_column_stride, op.position_row_stride)
    own_strides = op.batch_stride, emitter.integer(width * emitter.size)
    own_along, own_across = down.choose(*own_strides), down.choose(*own_strides[::-1])
    along, across = down.choose(0, column_stride), down.choose(column_stride, 0)
    lane_places = _words(emitter.lane_numbers()) * emitter.splat(along)
    for first in emitter.range(0, frame.rows, op.chunk_rows):
        chunk = frame.chunk + first // op.chunk_rows
        rows = op.chunk_rows.minimum(frame.rows - first)
        length = down.choose(rows, op.columns)
        for line in emitter.range(0, down.choose(op.columns, rows)):
            positions = op.positions + chunk * op.position_chunk_stride + line * line_stride
            batch = op.batch + chunk * op.batch_chunk_stride + line * own_across
            for start in emitter.range(0, length, _STRETCH):
                count = (length - start).minimum(_STRETCH)
                for n in emitter.range(0, count, emitter.lanes):
                    position = emitter.load((positions + (start + n) * emitter.size).pointer())
                    index, fraction = _split(emitter, position, op.table_rows)
                    stride = _words(emitter.splat(row_stride.convert("trunc", INT32)))
                    corner = emitter.splat(line * across + (start + n) * along)
                    below = _words(index) * stride + corner + lane_places
                    emitter.store(belows + n * WORD_BYTES, below)
                    emitter.store(aboves + n * WORD_BYTES, below + (fraction > 0).choose(stride, 0))
                    emitter.store(fractions + n * emitter.size, fraction)
                for n in emitter.range(0, count):
                    yield (
                        (batch + (start + n) * own_along).pointer(),
                        emitter.load_one(belows + n * WORD_BYTES, WORD),
                        emitter.load_one(aboves + n * WORD_BYTES, WORD),
                        emitter.load_one(fractions + n * emitter.size),
                    )


def _split(emitter: Emitter, position: Value, rows: Value) -> tuple[Value, Value]:
    """The row below, and the way to the next. Any position, NaN included, stays in the table."""
    last = emitter.splat((rows - 1).convert("sitofp", emitter.number))
    position = (position > 0).choose(position, 0).minimum(last)
    highest = emitter.splat((rows - 2).convert("trunc", INT32))
    index = position.convert("fptosi", emitter.counters).minimum(highest)
    return index, position - index.convert("sitofp", emitter.vector)


def _words(numbers: Value) -> Value:
    return numbers.convert("zext", ir.VectorType(WORD, numbers.type.count))


def _clear(emitter: Emitter, row: Value, width: Value) -> None:
    for offset, mask in emitter.vectors(width):
        emitter.store(row + offset, emitter.constant(0), mask)
