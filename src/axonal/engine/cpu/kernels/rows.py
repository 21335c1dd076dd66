"""Loads and stores the rows of an operand, converting from and to bfloat16 where it has that type.

A bfloat16 number is the upper half of a float32. Products want two of them in each 32-bit word.
"""

from collections.abc import Iterator, Sequence
from enum import StrEnum, auto

from llvmlite import ir

from axonal.engine.cpu.codegen.emitter import Emitter
from axonal.engine.cpu.codegen.records import EmittedRecord, site_offset
from axonal.engine.cpu.codegen.values import Value

_UPPER_HALF, _HALF_A_STEP = -0x10000, 0x8000


class Access(StrEnum):
    VECTOR = auto()
    SPLAT = auto()  # One number for the whole inner axis.
    PAIRS_ALONG = auto()  # Of bfloat16: a word holds two neighbours in a row.
    PAIRS_ACROSS = auto()  # A word holds one number from each of two rows.
    SETTING = auto()  # Its address is an offset into the step's settings.
    PRODUCT = auto()
    TOTAL = auto()


def origin(
    emitter: Emitter, operand: EmittedRecord, frame: EmittedRecord, access: Access = Access.VECTOR
) -> Value:
    """A pointer to the first corner of the frame's rectangle."""
    size = {Access.SPLAT: 0, Access.PAIRS_ALONG: 2}.get(access, emitter.size)
    offset = site_offset(operand, frame) + frame.outer * operand.outer_stride
    return operand.address.pointer() + (offset + frame.inner * size)


def each_row(
    emitter: Emitter, outers: Value, accesses: Sequence[Access]
) -> Iterator[tuple[Value, Value | None]]:
    """Gives a row's number. Where rows go two at a time, it also says whether a second exists."""
    in_twos = Access.PAIRS_ACROSS in accesses
    for outer in emitter.range(0, outers, 1 + in_twos):
        yield outer, outer + 1 < outers if in_twos else None


class OperandRows:
    """One row of an operand, or two. Offsets are in bytes, as in a row of the program's type.

    If the second row does not exist, it gets the address of the first. It is stored first, so that
    the real row overwrites it.
    """

    def __init__(
        self,
        emitter: Emitter,
        access: Access,
        start: Value,
        stride: Value,
        has_second: Value | None,
    ) -> None:
        self._emitter, self._access, self._starts = emitter, access, [start]
        self._halves = ir.VectorType(ir.IntType(16), emitter.lanes)
        if has_second is not None and access is Access.PAIRS_ACROSS:
            upper = Value(emitter.builder, ir.Constant(emitter.bits, _UPPER_HALF))
            self._second_half = has_second.choose(upper, 0)
        elif has_second is not None:
            self._starts.append(has_second.choose(start + stride, start))
        if access is Access.SPLAT:
            self._splats = [emitter.splat(emitter.load_one(row)) for row in self._starts]

    def load(self, offset: Value | int, mask: Value | None) -> list[Value]:
        emitter = self._emitter
        match self._access:
            case Access.SPLAT:
                return self._splats
            case Access.PAIRS_ACROSS:
                words = emitter.load(self._starts[0] + offset, mask, emitter.bits)
                bits = [words << 16, words & _UPPER_HALF]
            case Access.PAIRS_ALONG:
                halves = (emitter.load(r + (offset >> 1), mask, self._halves) for r in self._starts)
                bits = [half.convert("zext", emitter.bits) << 16 for half in halves]
            case _:
                return [emitter.load(row + offset, mask) for row in self._starts]
        return [number.convert("bitcast", emitter.vector) for number in bits]

    def store(self, offset: Value | int, values: Sequence[Value], mask: Value | None) -> None:
        """The odd last number of bfloat16 pairs gets 0 as its partner."""
        emitter = self._emitter
        if self._access is Access.PAIRS_ACROSS:
            first, second = map(self._rounded, values)
            emitter.store(self._starts[0] + offset, first >> 16 | second & self._second_half, mask)
            return
        for row, value in zip(self._starts[::-1], values[::-1], strict=True):
            if self._access is Access.SPLAT:
                emitter.store(row, value.shuffle(value, [0]))
            elif self._access is Access.PAIRS_ALONG:
                bits, words = self._rounded(value) >> 16, None
                if mask is not None:
                    bits = mask.choose(bits, 0)
                    words = mask.shuffle(mask, [lane & -2 for lane in range(emitter.lanes)])
                emitter.store(row + (offset >> 1), bits.convert("trunc", self._halves), words)
            else:
                emitter.store(row + offset, value, mask)

    def _rounded(self, number: Value) -> Value:
        return number.convert("bitcast", self._emitter.bits) + _HALF_A_STEP
