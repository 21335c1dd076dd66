"""Kernels that fill one site from others: pooling, its gradients, and warping."""

import math
from typing import NamedTuple

from axonal.engine.cpu.codegen.emitter import INT32, Emitter, Variable
from axonal.engine.cpu.codegen.records import WORD, WORD_BYTES, Frame, Operand
from axonal.engine.cpu.codegen.values import Value
from axonal.engine.cpu.kernels.elementwise import origin


class Pooling(NamedTuple):
    """A site is one run of whole vectors, its padding included."""

    operands: int  # The output, then the source and the winners, which is the source if unused.
    site_bytes: int
    taps: int  # For each site: a count, then that many `Tap` records.
    taps_stride: int


class Tap(NamedTuple):
    offset: int
    number: int


def emit_pooling(emitter: Emitter, arguments: Value, frame_address: Value, mode: str) -> None:
    """`mode` is "sum", "drain" (which zeroes what it has added), "max", "winners" or "unpool"."""
    op, frame = emitter.read(Pooling, arguments), emitter.read(Frame, frame_address)
    output, source, winners = (
        origin(emitter, emitter.read(Operand, op.operands, index), frame) for index in range(3)
    )
    listed = op.taps + frame.site * op.taps_stride
    tap_bytes = len(Tap._fields) * WORD_BYTES
    end = listed + emitter.load_one(listed.pointer(), WORD) * tap_bytes
    takes_maximum = mode in ("max", "winners")
    for offset in emitter.range(0, op.site_bytes, emitter.vector_bytes):
        result = Variable(emitter.constant(-math.inf if takes_maximum else 0))
        winner = Variable(emitter.constant(0))
        for entry in emitter.range(listed + WORD_BYTES, end, tap_bytes):
            tap = emitter.read(Tap, entry)
            value = emitter.load(source + tap.offset + offset)
            number = emitter.splat(tap.number.convert("sitofp", emitter.number))
            if takes_maximum:
                winner.value = (value > result.value).choose(number, winner.value)
                result.value = result.value.maximum(value)
            elif mode == "unpool":
                won = emitter.load(winners + tap.offset + offset) == number
                result.value += won.choose(value, 0)
            else:
                result.value += value
            if mode == "drain":
                emitter.store(source + tap.offset + offset, emitter.constant(0))
        emitter.store(output + offset, result.value)
        if mode == "winners":
            emitter.store(winners + offset, winner.value)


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
                emitter.gather(source + first, sites, op.site_stride) * share
                for sites, share in corners
            ]
            emitter.store(output + first, sum(values[1:], values[0]))
