"""Turns each op into a kernel and its arguments."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from axonal.engine.buffers import LINE_BYTES, ROWS, Buffer, Role, Shape
from axonal.engine.cpu import compiler
from axonal.engine.cpu.copying import Transfer, emit_copy, emit_pairs
from axonal.engine.cpu.elementwise import (
    Access,
    Elementwise,
    emit_elementwise,
    emit_reduce,
    emit_row_numbers,
    formula_cost,
)
from axonal.engine.cpu.layout import Layout, Memory, Placement, Repacked
from axonal.engine.cpu.lookup import TableAccess, emit_lookup
from axonal.engine.cpu.product import Blocking, Product, choose_blocking, multiply
from axonal.engine.cpu.records import Feed, Operand, Records
from axonal.engine.cpu.rewrites import ChunkSum, Pair, orient
from axonal.engine.cpu.runner import Call
from axonal.engine.cpu.sparse import SparseProduct, emit_sparse_product
from axonal.engine.cpu.tiles import TARGET_LINES, Sides, emit_broadcast_tile, emit_dot_tile
from axonal.engine.fusion import Fused
from axonal.engine.ops import Copy, Lookup, MatMul, Op, Reduce, RowNumbers
from axonal.formulas.tracing import PRIMITIVES, Formula, Symbol, flatten

_NOWHERE = Operand(0, 0, 0)


class Work(NamedTuple):
    """A call on an op's whole rectangle, and what the scheduler needs in order to cut it up."""

    call: Call
    cost: float  # Vector instructions for each vector of the rectangle.
    depth: int = 0  # Of its product, if any.
    divisible: bool = True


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

    def lower(self, op: Op) -> Work:
        match op:
            case Fused():
                return self._fused(op)
            case Copy():
                return self._copy(op)
            case MatMul():
                return self._sparse(op)
            case Lookup():
                return self._lookup(op)
            case Reduce():
                axis = self.layout.inner_axis(op.source)
                kernel = compiler.vector_kernel(emit_reduce, self.dtype, op.kind, bool(axis))
                return self._on_source(kernel, op, axis)._replace(divisible=False)
            case Pair(output=Repacked() as output):
                along_inner = output.paired_axis == output.inner_axis
                kernel = compiler.vector_kernel(emit_pairs, self.dtype, along_inner)
                return self._on_source(kernel, op, output.inner_axis)
            case RowNumbers():
                kernel = compiler.vector_kernel(emit_row_numbers, self.dtype)
                arguments = self.records.add(self._operand(op.output, 1))
                return Work(_call(kernel, arguments, op.output.shape, 1), 1)
        raise TypeError(f"Unknown op {op!r}.")

    def _operand(self, buffer: Buffer, inner_axis: int) -> Operand:
        place = self.places[buffer]
        return Operand(place.address, place.strides[1 - inner_axis], place.chunk_stride)

    def _on_source(self, kernel: int, op: Reduce | Pair, axis: int) -> Work:
        arguments = self.records.add(self._operand(op.source, axis), self._operand(op.output, axis))
        return Work(_call(kernel, arguments, op.source.shape, axis), 4)

    def _copy(self, op: Copy) -> Work:
        def side(buffer: Buffer, start: int) -> tuple[int, int, int, int]:
            if buffer.role is Role.FEED:
                return self.feeds[buffer], start * self.dtype.itemsize, 0, 1
            operand = self._operand(buffer, self.layout.inner_axis(buffer))
            feed = self.records.add(Feed(operand.address, operand.outer_stride))
            return feed, start * self.places[buffer].strides[1], operand.chunk_stride, 0

        axis = self.layout.inner_axis(op.source)
        transposed = axis != self.layout.inner_axis(op.output)
        source, output = side(op.source, op.source_start), side(op.output, op.output_start)
        arguments = self.records.add(Transfer(*source, *output, transposed))
        kernel = compiler.vector_kernel(emit_copy, self.dtype)
        return Work(_call(kernel, arguments, (op.source.shape[0], op.width), axis), 8)

    def _sparse(self, op: MatMul) -> Work:
        batch, matrix = (op.right, op.output) if op.transpose_left else (op.output, op.right)
        strides = self.places[matrix].strides[:: -1 if op.transpose_right else 1]
        rows, width = op.output.shape
        product = SparseProduct(
            self.feeds[op.left],
            width,
            *self._operand(batch, 1),
            self.places[matrix].address,
            *strides,
        )
        kernel = compiler.vector_kernel(emit_sparse_product, self.dtype, op.transpose_left)
        # Each piece of a gradient reads the whole batch, so a low cost keeps the pieces few.
        cost = 0.25 if op.transpose_left else 200
        return Work(Call(kernel, self.records.add(product), 0, rows, 0, width), cost)

    def _lookup(self, op: Lookup) -> Work:
        gradient = op.mode == "gradient"
        batch, table = (op.source, op.output) if gradient else (op.output, op.source)
        positions, columns = self.places[op.positions], op.positions.shape[1]
        access = TableAccess(
            *self._operand(batch, 1),
            positions.address,
            *positions.strides,
            positions.chunk_stride,
            columns,
            self.layout.chunk_rows,
            self.places[table].address,
            self.places[table].strides[0],
            table.shape[0],
            table.shape[1],
            0 if op.shared else op.width * self.dtype.itemsize,
        )
        kernel = compiler.vector_kernel(emit_lookup, self.dtype, op.width, op.mode)
        rows = self.layout.pass_rows if gradient else ROWS
        call = Call(kernel, self.records.add(access), 0, rows, 0, columns)
        return Work(call, 150, divisible=False)

    def _fused(self, op: Fused) -> Work:
        axis = self.layout.inner_axis(op.shape)
        formula, constants = op.formula, op.constants
        product = op.product
        operands = [
            (Access.PRODUCT, _NOWHERE)
            if product and buffer is product.output
            else self._access(buffer, op, axis)
            for buffer in op.inputs
        ] + [self._access(buffer, op, axis) for buffer in op.outputs]
        if product and product.depth == ROWS and self.layout.pass_rows == 1:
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
        fields = self.records.add(constants, typecode=self.dtype.char), self.records.add(*records)
        epilogue = _call(kernel, self.records.add(Elementwise(*fields)), op.shape, axis)
        cost = formula_cost(formula) + len(operands)
        if product is None:
            return Work(epilogue, cost)
        if isinstance(product, ChunkSum):
            return Work(self._chunk_sum(product, epilogue), cost + 2 * self.layout.chunks)
        depth = self.layout.sized(product.depth)
        if product.depth == ROWS and not product.output.batched:
            depth = self.layout.pass_rows
        stored = [
            record for access, record in operands[len(op.inputs) :] if access is Access.VECTOR
        ]
        steps = depth >> _is_paired(product)
        return Work(self._product(product, epilogue, depth, stored), cost + steps, steps)

    def _access(self, buffer: Buffer, op: Fused, axis: int) -> tuple[Access, Operand]:
        if buffer.role is Role.SETTING:
            return Access.SETTING, Operand(self.settings.index(buffer) * self.dtype.itemsize, 0, 0)
        if buffer.role is Role.TOTAL:
            return Access.TOTAL, _NOWHERE
        spans = buffer.shape[axis] == op.shape[axis]
        return Access.VECTOR if spans else Access.SPLAT, self._operand(buffer, axis)

    def _product(self, op: MatMul, epilogue: Call, depth: int, outputs: Sequence[Operand]) -> Call:
        orientation = orient(op, self.layout)
        left, right = (self.places[side.buffer] for side in (orientation.left, orientation.right))
        left_axis, right_axis = orientation.left.depth_axis, orientation.right.depth_axis
        paired = _is_paired(op)
        is_dot = orientation.right_along_depth
        outers, inners = map(self.layout.sized, (epilogue.outers, epilogue.inners))
        blocking = choose_blocking(outers, inners, depth, self.dtype.itemsize, is_dot)
        segment = (self.layout.sized(op.depth) + paired) >> paired
        # The next tile's rows or, if a line holds several rows, the next line.
        ahead, pace = LINE_BYTES, left.strides[left_axis]
        if orientation.left_along_depth:
            ahead = blocking.tile_outers * left.strides[1 - left_axis]
            pace = -(-ahead // segment)
        sides = Sides(
            left.strides[1 - left_axis],
            left.strides[left_axis],
            left.chunk_stride,
            right.strides[1 - right_axis],
            right.strides[right_axis],
            right.chunk_stride,
            segment,
            ahead,
            pace,
            self._target_lines(outputs, blocking),
        )
        return self._multiply(
            epilogue,
            blocking,
            self._tile(is_dot, paired),
            left,
            right,
            sides,
            op.depth,
            1 + paired,
            outputs=outputs,
        )

    def _target_lines(self, outputs: Sequence[Operand], blocking: Blocking) -> int:
        lines = [
            output.address - outputs[0].address + row * output.outer_stride + column
            for output in outputs
            for row in range(blocking.tile_outers)
            for column in range(0, blocking.tile_inners * self.dtype.itemsize, LINE_BYTES)
        ]
        return self.records.add((lines + [0] * TARGET_LINES)[:TARGET_LINES])

    def _chunk_sum(self, op: ChunkSum, epilogue: Call) -> Call:
        one, shares = self.places[op.left], self.places[op.right]
        size, chunks = self.dtype.itemsize, self.layout.chunks
        blocking = choose_blocking(1, epilogue.inners, chunks, size, dot=False, one_row=True)
        sides = Sides(0, 0, 0, size, shares.chunk_stride, 0, chunks, 0, 0, 0)
        outer_stride = shares.strides[1 - self.layout.inner_axis(op.right)]
        return self._multiply(
            epilogue,
            blocking,
            self._tile(),
            one,
            shares,
            sides,
            ROWS,
            self.layout.chunk_rows,
            outer_stride,
        )

    def _tile(self, is_dot: bool = False, paired: bool = False) -> int:
        # Both, so that a later network with other widths finds its tile compiled.
        dot = compiler.vector_kernel(emit_dot_tile, self.dtype)
        return dot if is_dot else compiler.vector_kernel(emit_broadcast_tile, self.dtype, paired)

    def _multiply(
        self,
        epilogue: Call,
        blocking: Blocking,
        tile: int,
        left: Placement,
        right: Placement,
        sides: Sides,
        depth: int,
        terms_per_step: int,
        right_outer_stride: int = 0,
        outputs: Sequence[Operand] = (),
    ) -> Call:
        product = Product(
            left.address,
            right.address,
            self.records.add(sides),
            depth,
            terms_per_step,
            right_outer_stride,
            self.dtype.itemsize,
            tile,
            *blocking,
            epilogue.kernel,
            epilogue.arguments,
            *(outputs[0] if outputs else _NOWHERE),
        )
        kernel = compiler.kernel(multiply).address
        return epilogue._replace(kernel=kernel, arguments=self.records.add(product))


def _is_paired(op: MatMul) -> bool:
    return isinstance(op.left, Repacked) and op.left.paired_axis is not None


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
