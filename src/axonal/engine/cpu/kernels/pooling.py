"""Kernels that fill one site from others: pooling, its gradients, and warping."""

import math
from typing import NamedTuple

from axonal.engine.cpu.codegen.emitter import INT32, Emitter, Variable
from axonal.engine.cpu.codegen.records import WORD, WORD_BYTES, Frame, Operand
from axonal.engine.cpu.codegen.values import Value
from axonal.engine.cpu.kernels.rows import Access, OperandRows, each_row, origin


class Pooling(NamedTuple):
    operands: int  # The output, then the source and the winners, which is the source if unused.
    taps: int  # For each site: a count, then that many `Tap` records.
    taps_stride: int


class Tap(NamedTuple):
    source_offset: int
    winners_offset: int
    number: int


_OUTPUT, _SOURCE, _WINNERS = range(3)


def emit_pooling(
    emitter: Emitter, arguments: Value, frame_address: Value, mode: str, *accesses: Access
) -> None:
    """`mode` is "sum", "drain" (which zeroes what it has added), "max", "winners" or "unpool".

    It reads and writes whole vectors, padding included.
    """
    op, frame = emitter.read(Pooling, arguments), emitter.read(Frame, frame_address)
    operands = [emitter.read(Operand, op.operands, index) for index in range(len(accesses))]
    starts = [origin(emitter, each, frame, a) for each, a in zip(operands, accesses, strict=True)]
    listed = op.taps + frame.site * op.taps_stride
    tap_bytes = len(Tap._fields) * WORD_BYTES
    end = listed + emitter.load_one(listed.pointer(), WORD) * tap_bytes
    takes_maximum, zero = mode in ("max", "winners"), emitter.constant(0)

    def pool(outer: Value, has_second: Value | None, offset: Value) -> None:
        def rows(index: int, moved: Value | int = 0) -> OperandRows:
            stride = operands[index].outer_stride
            start = starts[index] + outer * stride + moved
            return OperandRows(emitter, accesses[index], start, stride, has_second)

        each = range(1 + (has_second is not None))
        results = [Variable(emitter.constant(-math.inf) if takes_maximum else zero) for _ in each]
        winners = [Variable(zero) for _ in each]
        for entry in emitter.range(listed + WORD_BYTES, end, tap_bytes):
            tap = emitter.read(Tap, entry)
            source = rows(_SOURCE, tap.source_offset)
            values = source.load(offset, None)
            number = emitter.splat(tap.number.convert("sitofp", emitter.number))
            if mode == "unpool":
                won = rows(_WINNERS, tap.winners_offset).load(offset, None)
                values = [(won[n] == number).choose(values[n], 0) for n in each]
            for value, result, winner in zip(values, results, winners, strict=True):
                winner.value = (value > result.value).choose(number, winner.value)
                result.value = (
                    result.value.maximum(value) if takes_maximum else result.value + value
                )
            if mode == "drain":
                source.store(offset, [zero], None)
        rows(_OUTPUT).store(offset, [result.value for result in results], None)
        if mode == "winners":
            rows(_WINNERS).store(offset, [winner.value for winner in winners], None)

    for outer, has_second in each_row(emitter, frame.outers, accesses):
        for offset in emitter.range(0, frame.inners * emitter.size, emitter.vector_bytes):
            pool(outer, has_second, offset)


class Warping(NamedTuple):
    operands: int  # The output, the source, and the two coordinates.
    site_stride: int
    height: int
    width: int


def emit_warp(emitter: Emitter, arguments: Value, frame_address: Value, smooth: bool) -> None:
    """The rows are the lanes, and each reads a site of its own."""
    op, frame = emitter.read(Warping, arguments), emitter.read(Frame, frame_address)
    operands = [emitter.read(Operand, op.operands, index) for index in range(4)]
    output, source, down, across = (origin(emitter, operand, frame) for operand in operands)

    def neighbours(coordinate: Value, size: Value) -> list[tuple[Value, Value | float]]:
        """Whatever the coordinate, NaN included, they are inside the grid."""
        last = emitter.splat((size - 1).convert("sitofp", emitter.number))
        inside = (coordinate > 0).choose(coordinate, 0).minimum(last)
        below = (inside if smooth else inside + 0.5).intrinsic("floor")
        share = inside - below
        return [(below, 1 - share), ((below + 1).minimum(last), share)] if smooth else [(below, 1)]

    def whole(number: Value) -> Value:
        return number.convert("fptosi", emitter.counters)

    width = emitter.splat(op.width.convert("trunc", INT32))
    for offset in emitter.range(0, frame.inners * emitter.size, emitter.vector_bytes):
        corners = [
            (whole(row) * width + whole(column), row_share * column_share)
            for row, row_share in neighbours(emitter.load(down + offset), op.height)
            for column, column_share in neighbours(emitter.load(across + offset), op.width)
        ]
        for channel in emitter.range(0, frame.outers):
            first = offset + channel * operands[0].outer_stride
            values = [
                emitter.gather(source + first, sites, op.site_stride, emitter.size) * share
                for sites, share in corners
            ]
            emitter.store(output + first, sum(values[1:], values[0]))
