"""How kernels pass arguments: as the address of a named tuple of 64-bit integers.

Every address and stride is in bytes.
"""

import array
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, register_jitable

from axonal.engine.buffers import Array

WORD = ir.IntType(64)
WORD_BYTES = 8

Intrinsic: TypeAlias = tuple[Signature, Callable[..., ir.Value]]
"""What a Numba intrinsic returns: its signature, and the function that emits its code."""
EmittedRecord: TypeAlias = Any
"""A record while a kernel is emitted: each field holds a `Value` in place of its integer."""


class Frame(NamedTuple):
    """Where in the run a kernel is called, and on which rectangle of its operands.

    The inner axis is the contiguous one, along which vectors lie.
    """

    outer: int
    outers: int
    inner: int
    inners: int
    rows: int  # In this chunk, or in all chunks for work that is not split by rows.
    first_row: int
    chunk: int
    site: int
    band: int  # Of sites, in a sweep.
    order: int  # The row numbers to read from the feeds, or 0 for all in turn.
    settings: int
    total: int
    product: int  # For an epilogue: the block of the product, and its stride.
    product_stride: int


class Operand(NamedTuple):
    address: int
    outer_stride: int
    chunk_stride: int
    site_stride: int = 0
    band_stride: int = 0


NOWHERE = Operand(0, 0, 0)


@register_jitable(inline="always")
def site_offset(operand: EmittedRecord, frame: EmittedRecord) -> Any:
    """From an operand's address to its matrix for the frame's chunk and site."""
    offset = frame.chunk * operand.chunk_stride
    return offset + frame.site * operand.site_stride + frame.band * operand.band_stride


class Feed(NamedTuple):
    """A user's array. A sparse one also has CSR's two index arrays, of `index_bytes` an entry."""

    address: int
    row_stride: int
    columns: int = 0
    row_starts: int = 0
    index_bytes: int = 0


class Records:
    """Keeps records at fixed addresses for as long as it lives."""

    def __init__(self) -> None:
        self._kept: list[object] = []

    def add(self, *records: Iterable[float], typecode: str = "q") -> int:
        fields = array.array(typecode, [*chain(*records)])
        self._kept.append(fields)
        return fields.buffer_info()[0]

    def add_zeros(self, size: int) -> int:
        """The address of that many bytes, for a kernel's own use."""
        return self.add_table(np.zeros((1, -(-size // WORD_BYTES)), np.int64))[0]

    def add_table(self, table: Array) -> tuple[int, int]:
        """Its address, and the stride of its rows."""
        table = np.ascontiguousarray(table, np.int64)
        self._kept.append(table)
        return table.ctypes.data, table.shape[1] * WORD_BYTES


@intrinsic
def read(
    typing: Context, record_class: types.Type, address: types.Type, index: types.Type
) -> Intrinsic:
    """The record at `index` in the array of them at `address`."""
    fields = record_class.instance_class._fields
    record = types.NamedUniTuple(types.int64, len(fields), record_class.instance_class)

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        first = builder.inttoptr(arguments[1], context.get_value_type(record).as_pointer())
        return builder.load(builder.gep(first, [arguments[2]]))

    return record(record_class, types.int64, types.int64), emit


@intrinsic
def write(typing: Context, address: types.Type, record: types.Type) -> Intrinsic:
    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        builder.store(arguments[1], builder.inttoptr(arguments[0], arguments[1].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(types.int64, record), emit


@intrinsic
def on_stack(typing: Context, record: types.Type) -> Intrinsic:
    """The address of a copy of the record, good until this line runs again."""
    assert all(types.unliteral(field) == types.int64 for field in record)

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, arguments[0]), WORD)

    return types.int64(record), emit


@intrinsic(prefer_literal=True)
def stack_bytes(typing: Context, size: types.Type) -> Intrinsic:
    """The address of uninitialised memory on the stack, starting on a cache line."""

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(ir.IntType(8), size.literal_value))
        memory.align = 64
        return builder.ptrtoint(memory, WORD)

    return types.int64(size), emit


@intrinsic
def pointer_to(typing: Context, number_class: types.Type, address: types.Type) -> Intrinsic:
    pointer = types.CPointer(number_class.instance_type)

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return builder.inttoptr(arguments[1], context.get_value_type(pointer))

    return pointer(number_class, types.int64), emit


@intrinsic
def call(
    typing: Context, kernel: types.Type, arguments: types.Type, frame: types.Type
) -> Intrinsic:
    """Calls the kernel at an address."""

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        function = builder.inttoptr(values[0], ir.FunctionType(WORD, [WORD, WORD]).as_pointer())
        return builder.call(function, values[1:])

    return types.int64(types.int64, types.int64, types.int64), emit
