"""Turns each op into a kernel and its arguments.

A kernel works on a rectangle of its result. The inner axis is the contiguous one, along which
vectors lie, and the outer axis is the other.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from axonal.engine.buffers import ROWS, WIDEST_VECTOR, Buffer, NumberType, Role, Shape, round_up
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.codegen.records import NOWHERE, WORD_BYTES, Feed, Operand, Records
from axonal.engine.cpu.kernels.copying import Transfer, emit_copy
from axonal.engine.cpu.kernels.elementwise import (
    ROWS_AHEAD,
    Elementwise,
    emit_elementwise,
    emit_reduce,
    emit_row_numbers,
    formula_cost,
)
from axonal.engine.cpu.kernels.lookup import (
    SLOT_BYTES,
    RowUpdate,
    TableAccess,
    Taking,
    emit_lookup,
    emit_row_update,
    emit_take,
)
from axonal.engine.cpu.kernels.rows import Access
from axonal.engine.cpu.kernels.sparse import SparseProduct, emit_sparse_product
from axonal.engine.cpu.planning.layout import Layout, Memory, PerChunk
from axonal.engine.cpu.planning.lowering_grids import GridLowering
from axonal.engine.cpu.planning.lowering_products import ProductLowering
from axonal.engine.cpu.planning.rewrites import ChunkSum, orient
from axonal.engine.cpu.planning.sweeps import (
    Band,
    Body,
    as_matrix,
    bands_of,
    gradient_shares,
    sweep,
)
from axonal.engine.cpu.runtime.runner import Call
from axonal.engine.fusion import Fused, fuse
from axonal.engine.ops import (
    Compound,
    Copy,
    Lookup,
    MatMul,
    Op,
    Pool,
    Reduce,
    Reshape,
    RowNumbers,
    SiteSum,
    Take,
    UpdateRows,
    Warp,
)
from axonal.formulas.tracing import PRIMITIVES, Formula, Symbol, flatten

_CALL_COST = 50
# The cost of reading or writing a vector that is in no nearby cache.
_COLD_VECTOR_COST = 12


class Work(NamedTuple):
    """A call on an op's whole rectangle, and what the scheduler needs in order to cut it up."""

    op: Op
    call: Call
    cost: float  # Vector instructions for each vector of the rectangle.
    depth: int = 0  # The steps in each sum of its product, or 0 if it has none.
    divisible: bool = True
    bands: Sequence[Band] = ()  # A sweep's groups of sites. Its cost is then for one site.
    body: Sequence["Work"] = ()  # What a sweep does at each site.

    def total_cost(self, rows: int) -> float:
        outers, inners = (rows if n == ROWS else n for n in (self.call.outers, self.call.inners))
        return self.cost * outers * round_up(inners, WIDEST_VECTOR) / WIDEST_VECTOR


class Lowering:
    def __init__(
        self,
        layout: Layout,
        memory: Memory,
        records: Records,
        feeds: Mapping[Buffer, int],
        settings: Sequence[Buffer],
    ) -> None:
        self.layout = layout
        self.dtype = layout.dtype
        self.places = memory.places
        self.records = records
        self.feeds = feeds
        self.settings = settings
        self.products = ProductLowering(layout, self.places, records)
        self.grids = GridLowering(layout, self.places, records)

    def lower(self, op: Op) -> Work:
        match op:
            case Fused():
                return self._fused(op)
            case Compound():
                body = list(map(self.lower, op.body))
                return sweep_work(op, body, bands_of(op, self.layout), self.layout, self.records)
            case Pool():
                return Work(op, self.grids.pool(op), 4 * op.window.taps)
            case SiteSum(source=PerChunk(bands=bands)):
                return Work(op, self.grids.drain(op), _COLD_VECTOR_COST * bands)
            case Warp():
                return Work(op, self.grids.warp(op), 200 if op.smooth else 50)
            case Copy() | Reshape():
                return self._copy(op)
            case MatMul():
                return self._sparse(op)
            case Lookup():
                return self._lookup(op)
            case Take():
                return self._take(op)
            case UpdateRows():
                return self._update_rows(op)
            case Reduce():
                axis = self.layout.inner_axis(op.source)
                kernel = compiler.vector_kernel(emit_reduce, self.dtype, op.kind, bool(axis))
                operands = self._operand(op.source, axis), self._operand(op.output, axis)
                call = _call(kernel, self.records.add(*operands), op.source.shape, axis)
                return Work(op, call, _COLD_VECTOR_COST, divisible=bool(axis))
            case RowNumbers():
                kernel = compiler.vector_kernel(emit_row_numbers, self.dtype)
                arguments = self.records.add(self._operand(op.output, 1))
                return Work(op, _call(kernel, arguments, op.output.shape, 1), 1)
        raise TypeError(f"Unknown op {op!r}.")

    def _operand(self, buffer: Buffer, inner_axis: int, by_sites: bool = False) -> Operand:
        """`by_sites` makes the sites the outer axis."""
        place = self.places[buffer]
        if by_sites:
            return Operand(place.address, place.site_stride, 0)
        return place.operand(inner_axis, self.layout.access(buffer))

    def _copy(self, op: Copy | Reshape) -> Work:
        by_sites = as_matrix(op, self.layout)
        starts = (op.source_start, op.output_start) if isinstance(op, Copy) else (0, 0)
        width = op.width if isinstance(op, Copy) else min(op.source.shape[1], op.output.shape[1])

        def side(buffer: Buffer, start: int) -> tuple[int, Operand]:
            if buffer.is_feed:
                size = 1 if buffer.number_type is NumberType.BYTE else self.dtype.itemsize
                return self.feeds[buffer], Operand(start * size, 0, 0)
            place = self.places[buffer]
            if isinstance(op, Reshape) and not buffer.grid:
                place = place._replace(site_stride=width * place.strides[1])
            operand = place.operand(self.layout.inner_axis(buffer))
            stride = place.site_stride if by_sites else operand.outer_stride
            feed = self.records.add(Feed(place.address, stride))
            return feed, operand._replace(address=start * place.strides[1])

        axis = self.layout.inner_axis(op.source)
        (source, output), offsets = zip(*map(side, (op.source, op.output), starts), strict=True)
        transfer = Transfer(
            source,
            op.source.is_feed,
            output,
            op.output.is_feed,
            self.records.add(*offsets),
            axis != self.layout.inner_axis(op.output),
        )
        kernel = compiler.vector_kernel(emit_copy, self.dtype, op.source.number_type)
        rows = math.prod(op.grid) if by_sites else op.source.shape[0]
        return Work(
            op,
            _call(kernel, self.records.add(transfer), (rows, width), axis),
            8 + 2 * _COLD_VECTOR_COST * op.source.is_feed,
        )

    def _sparse(self, op: MatMul) -> Work:
        batch, matrix = (op.right, op.output) if op.transpose_left else (op.output, op.right)
        strides = self.places[matrix].strides[:: -1 if op.transpose_right else 1]
        rows, width = op.output.shape
        product = SparseProduct(
            self.feeds[op.left],
            width,
            *self._operand(batch, 1)[:3],
            self.places[matrix].address,
            *strides,
        )
        kernel = compiler.vector_kernel(emit_sparse_product, self.dtype, op.transpose_left)
        # Each piece of a gradient reads the whole batch, so a low cost keeps the pieces few.
        cost = 0.0625 if op.transpose_left else 200
        return Work(op, Call(kernel, self.records.add(product), 0, rows, 0, width), cost)

    def _lookup(self, op: Lookup) -> Work:
        gradient = op.mode == "gradient"
        batch, table = (op.source, op.output) if gradient else (op.output, op.source)
        kernel = compiler.vector_kernel(emit_lookup, self.dtype, op.width, op.mode)
        access = self._table_access(op, batch, table)
        rows = self.layout.pass_rows if gradient else ROWS
        return Work(
            op, Call(kernel, access, 0, rows, 0, op.positions.shape[1]), 150, divisible=False
        )

    def _take(self, op: Take) -> Work:
        axis, source = self.layout.inner_axis(op.output), self.places[op.source]
        row_stride, column_stride = source.strides
        taking = Taking(
            self.records.add(self._operand(op.places, axis), self._operand(op.output, axis)),
            source.address,
            source.chunk_stride,
            row_stride * axis,
            row_stride * (1 - axis),
            column_stride,
            op.source.shape[1] - 1,
        )
        access = Access.VECTOR if axis or op.places.batched else Access.SPLAT
        kernel = compiler.vector_kernel(emit_take, self.dtype, access)
        call = _call(kernel, self.records.add(taking), op.output.shape, axis)
        return Work(op, call, 4 * WIDEST_VECTOR, divisible=False)

    def _update_rows(self, op: UpdateRows) -> Work:
        lookup, (update,) = op.gradient, fuse([op.update])
        assert isinstance(update, Fused)
        accesses, records = zip(*self._operands(update, 1, lookup.output), strict=True)
        (table_rows, width), columns = lookup.output.shape, lookup.positions.shape[1]
        most_rows = min(table_rows, 2 * self.layout.pass_rows * columns)
        row_update = RowUpdate(
            self._table_access(lookup, lookup.source, update.outputs[0]),
            self._elementwise(update.constants, records),
            self.records.add_zeros(table_rows * SLOT_BYTES),
            self.records.add_zeros((most_rows + ROWS_AHEAD) * WORD_BYTES),
            self.records.add_zeros(most_rows * width * self.dtype.itemsize),
        )
        variant = lookup.width, update.formula, *accesses
        kernel = compiler.vector_kernel(emit_row_update, self.dtype, *variant)
        call = Call(
            kernel, self.records.add(row_update), 0, self.layout.pass_rows * columns, 0, width
        )
        # The op's own function refers to the optimiser's state, which a cached plan must not keep.
        traced = Compound([lookup, update])
        return Work(traced, call, formula_cost(update.formula) + len(records), divisible=False)

    def _table_access(self, op: Lookup, batch: Buffer, table: Buffer) -> int:
        positions = self.places[op.positions]
        access = TableAccess(
            *self._operand(batch, 1)[:3],
            positions.address,
            *positions.strides,
            positions.chunk_stride,
            op.positions.shape[1],
            self.layout.chunk_rows,
            self.places[table].address,
            self.places[table].strides[0],
            table.shape[0],
            table.shape[1],
            0 if op.shared else op.width * self.dtype.itemsize,
        )
        return self.records.add(access)

    def _fused(self, op: Fused) -> Work:
        axis = self.layout.inner_axis(op.shape)
        formula, constants = op.formula, op.constants
        product = op.product
        operands = self._operands(op, axis, product.output if product else None)
        is_one_row = self.layout.pass_rows == 1 and not self.layout.feature_major
        if type(product) is MatMul and product.depth == ROWS and is_one_row:
            # A sum of one term needs no tile: it is a factor in the formula.
            sides = orient(product, self.layout)
            left, right = (self.places[side.buffer] for side in (sides.left, sides.right))
            factors = [
                (Access.SPLAT, Operand(left.address, left.strides[1], 0)),
                (Access.VECTOR, Operand(right.address, 0, 0)),
            ]
            formula, operands, constants = _with_factors(op, operands, factors)
            product = None
        accesses, records = zip(*operands, strict=True)
        kernel = compiler.vector_kernel(emit_elementwise, self.dtype, formula, *accesses)
        rows = math.prod(op.grid) if as_matrix(op, self.layout) else op.shape[0]
        if shares := gradient_shares(op):
            rows = shares.site_rows
        epilogue = _call(kernel, self._elementwise(constants, records), (rows, op.shape[1]), axis)
        cost = formula_cost(formula) + len(operands)
        if product is None:
            is_cold = op.product is None and ROWS not in (rows, op.shape[1])
            return Work(op, epilogue, cost + is_cold * _COLD_VECTOR_COST * len(op.outputs))
        whole = [each for each in operands if each[0] in (Access.VECTOR, Access.PAIRS_ACROSS)]
        stored = [each for each in whole if each in operands[len(op.inputs) :]]
        if op.grid:
            # Images overflow the caches, so what the epilogue reads is as cold as what it writes.
            stored = [each for each in whole if each[1].site_stride] or stored
        rows_per_line = 1 + any(access is Access.PAIRS_ACROSS for access, _ in stored[:1])
        ahead = list(dict.fromkeys(record for _, record in stored))
        call = self.products.lower(product, epilogue, ahead, rows_per_line)
        steps = self.products.steps(product)
        return Work(op, call, cost + steps, 0 if isinstance(product, ChunkSum) else steps)

    def _elementwise(self, constants: Sequence[float], operands: Sequence[Operand]) -> int:
        add = self.records.add
        return add(Elementwise(add(constants, typecode=self.dtype.char), add(*operands)))

    def _operands(self, op: Fused, axis: int, product: Buffer | None) -> "_Operands":
        """The inputs, then the outputs. `product` is never stored: the tiles pass it on."""
        return [
            (Access.PRODUCT, NOWHERE) if buffer is product else self._access(buffer, op, axis)
            for buffer in op.inputs
        ] + [self._access(buffer, op, axis) for buffer in op.outputs]

    def _access(self, buffer: Buffer, op: Fused, axis: int) -> tuple[Access, Operand]:
        if buffer.role is Role.SETTING:
            return Access.SETTING, Operand(self.settings.index(buffer) * self.dtype.itemsize, 0, 0)
        if buffer.role is Role.TOTAL:
            return Access.TOTAL, NOWHERE
        spans = buffer.shape[axis] == op.shape[axis]
        operand = self._operand(buffer, axis, as_matrix(op, self.layout))
        return self.layout.access(buffer) if spans else Access.SPLAT, operand


def sweep_work(
    op: Op, body: Sequence[Work], bands: Sequence[Band], layout: Layout, records: Records
) -> Work:
    arguments = records.add(Body(records.add(*(work.call for work in body)), len(body)))
    cost = sum(work.total_cost(layout.chunk_rows) + _CALL_COST for work in body)
    call = Call(compiler.kernel(sweep).address, arguments, 0, 0, 0, 0)
    return Work(op, call, cost, bands=bands, body=body)


def _call(kernel: int, arguments: int, shape: Shape, inner_axis: int) -> Call:
    return Call(kernel, arguments, 0, shape[1 - inner_axis], 0, shape[inner_axis])


_Operands = list[tuple[Access, Operand]]


def _with_factors(
    op: Fused, operands: _Operands, factors: _Operands
) -> tuple[Formula, _Operands, tuple[float, ...]]:
    """The op's formula, with the product of two further inputs in place of its matrix product."""
    first, second = (Symbol("input", factor) for factor in factors)
    inputs = [
        first * second if operand[0] is Access.PRODUCT else Symbol("input", operand)
        for operand in operands[: len(op.inputs)]
    ]
    results = op.formula.evaluate(inputs, op.constants, {n: partial(Symbol, n) for n in PRIMITIVES})
    formula, used, constants = flatten(results)
    return formula, used + operands[len(op.inputs) :], tuple(constants)
