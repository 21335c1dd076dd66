"""Kernels that move numbers: gathering a batch, and transposing."""

from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from axonal.engine.buffers import NumberType
from axonal.engine.cpu.codegen.emitter import Emitter, Variable
from axonal.engine.cpu.codegen.records import (
    WORD,
    WORD_BYTES,
    EmittedRecord,
    Feed,
    Frame,
    Operand,
    site_offset,
)
from axonal.engine.cpu.codegen.values import Value


class Transfer(NamedTuple):
    """A copy, whose rectangle is the source's. Each side's place is a `Feed` record."""

    source: int
    source_is_feed: int
    output: int
    output_is_feed: int
    offsets: int  # An `Operand` for each side, whose address counts from the side's place.
    transposed: int


# Up to this many rows or columns, moving numbers one by one beats transposing a square.
_NARROW = 2
_BYTE = ir.IntType(8)


def emit_copy(emitter: Emitter, arguments: Value, frame_address: Value, kind: NumberType) -> None:
    """`kind` is the source's. Pairs of bfloat16 must lie along its rows, and move as one number."""
    op, frame = emitter.read(Transfer, arguments), emitter.read(Frame, frame_address)
    source, output = emitter.read(Feed, op.source), emitter.read(Feed, op.output)
    if kind is NumberType.BFLOAT16:
        frame = frame._replace(inner=frame.inner >> 1, inners=(frame.inners + 1) >> 1)
    size, from_bytes = emitter.size, kind is NumberType.BYTE
    source_size = 1 if from_bytes else size
    source_offset, output_offset = (
        operand.address + site_offset(operand, frame)
        for operand in (emitter.read(Operand, op.offsets, index) for index in range(2))
    )
    first = source.address.pointer() + source_offset + frame.inner * source_size
    skipped = frame.outer + op.source_is_feed * frame.first_row
    ordered = (op.source_is_feed != 0) & (frame.order != 0)

    def source_row(outer: Value) -> Value:
        position = skipped + outer
        entry = ordered.choose(frame.order + position * WORD_BYTES, arguments)
        row = ordered.choose(emitter.load_one(entry.pointer(), WORD), position)
        return first + row * source.row_stride

    def load(row: Value, offset: Value, mask: Value | None) -> Value:
        """`offset` is as in a row of the program's type."""
        if not from_bytes:
            return emitter.load(row + offset, mask)
        values = emitter.load(row + offset // size, mask, ir.VectorType(_BYTE, emitter.lanes))
        return values.convert("uitofp", emitter.vector)

    corner = output.address.pointer() + output_offset
    stride = output.row_stride
    corner += op.output_is_feed * frame.first_row * stride
    narrow = frame.inners.minimum(frame.outers) <= _NARROW
    with emitter.when(op.transposed == 0):
        for outer in emitter.range(0, frame.outers):
            row = source_row(outer)
            target = corner + (frame.outer + outer) * stride + frame.inner * size
            for offset, mask in emitter.vectors(frame.inners):
                emitter.store(target + offset, load(row, offset, mask), mask)
    corner += frame.inner * stride + frame.outer * size
    with emitter.when((op.transposed != 0) & narrow):
        for inner in emitter.range(0, frame.inners):
            for outer in emitter.range(0, frame.outers):
                entry = source_row(outer) + inner * source_size
                number = emitter.load_one(entry, _BYTE if from_bytes else None)
                number = number.convert("uitofp", emitter.number) if from_bytes else number
                emitter.store(corner + inner * stride + outer * size, number)
    with emitter.when((op.transposed != 0) & (narrow == 0)):
        _emit_transposition(emitter, frame, source_row, load, corner, stride)


def _emit_transposition(
    emitter: Emitter,
    frame: EmittedRecord,
    source_row: Callable[[Value], Value],
    load: Callable[..., Value],
    corner: Value,
    stride: Value,
) -> None:
    lanes = emitter.lanes
    for outer in emitter.range(0, frame.outers, lanes):
        rows = [source_row((frame.outers - 1).minimum(outer + n)) for n in range(lanes)]
        row_mask = emitter.first_lanes(frame.outers - outer)
        target = Variable(corner + outer * emitter.size)
        for offset, mask in emitter.vectors(frame.inners):
            columns = _transposed([load(row, offset, mask) for row in rows])
            for index, column in enumerate(columns):
                if mask is None:
                    emitter.store(target.value, column, row_mask)
                else:
                    with emitter.when((frame.inners & (lanes - 1)) > index):
                        emitter.store(target.value, column, row_mask)
                target.value += stride


def _transposed(rows: list[Value]) -> list[Value]:
    """Swaps the off-diagonal corners of squares of side 2, then 4, and so on."""
    lanes = len(rows)
    side = 1
    while side < lanes:
        upper = [lanes + lane - side if lane & side else lane for lane in range(lanes)]
        lower = [lanes + lane if lane & side else lane + side for lane in range(lanes)]
        rows = [
            rows[n - side].shuffle(rows[n], lower)
            if n & side
            else rows[n].shuffle(rows[n + side], upper)
            for n in range(lanes)
        ]
        side *= 2
    return rows
