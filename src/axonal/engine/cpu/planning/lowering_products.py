"""The arguments of the one matrix product, for dense layers, convolutions and sums of chunks."""

from collections.abc import Mapping, Sequence

import numpy as np

from axonal.engine.buffers import LINE_BYTES, ROWS, Array, Buffer
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.codegen.records import NOWHERE, Operand, Records
from axonal.engine.cpu.codegen.target import TileKind, instruction_set
from axonal.engine.cpu.kernels.product import (
    Blocking,
    Part,
    Product,
    choose_blocking,
    multiply,
    panel_bytes,
)
from axonal.engine.cpu.kernels.tiles import (
    TARGET_LINES,
    Sides,
    Walk,
    emit_broadcast_tile,
    emit_dot_tile,
)
from axonal.engine.cpu.planning.layout import Layout, PerChunk, Placement
from axonal.engine.cpu.planning.rewrites import ChunkSum, MatMulSum, Side, orient
from axonal.engine.cpu.runtime.runner import Call
from axonal.engine.ops import Convolution, MatMul

# A share of a sum over chunks mostly comes from another core.
_SHARE_COST = 12
# Fewer weights and moments than this stay in the last cache, from which they come soon enough.
_COLD_BYTES = 4 << 20
# The rows of the right side for this many steps take 64 kB.
_PART_STEPS = 256


class ProductLowering:
    def __init__(self, layout: Layout, places: Mapping[Buffer, Placement], records: Records):
        self.layout, self.places, self.records = layout, places, records
        self.dtype = layout.dtype

    def steps(self, op: MatMul) -> int:
        """The multiply-adds for each vector of the result."""
        depth = self.layout.sized(op.depth)
        if isinstance(op, ChunkSum):
            return _SHARE_COST * self.layout.chunks * op.shares.bands
        if isinstance(op, Convolution):
            is_gradient = isinstance(op.output, PerChunk)
            depth *= -(-op.right.sites // _bands(op)) if is_gradient else op.window.taps
        elif op.depth == ROWS and not op.output.batched:
            depth = self.layout.pass_rows
        return depth // _tile_kind(op).packing

    def lower(
        self, op: MatMul, epilogue: Call, outputs: Sequence[Operand], rows_per_line: int
    ) -> Call:
        """The tiles fetch `outputs` into the cache, ahead of the epilogue."""
        if isinstance(op, ChunkSum):
            return self._chunk_sum(op, epilogue)
        orientation = orient(op, self.layout)
        left, right = (self._place(op, side) for side in (orientation.left, orientation.right))
        left_axis, right_axis = orientation.left.depth_axis, orientation.right.depth_axis
        kind, is_dot = _tile_kind(op), orientation.right_along_depth
        outers, inners = map(self.layout.sized, (epilogue.outers, epilogue.inners))
        depth = self.steps(op) * kind.packing
        is_convolution = isinstance(op, Convolution)
        blocking = choose_blocking(
            kind, outers, inners, depth, self.dtype.itemsize, is_dot, one_panel=is_convolution
        )
        panel = depth // kind.packing * blocking.block_inners * self.dtype.itemsize
        is_plain = type(op) is MatMul and op.depth != ROWS and not is_dot
        in_parts = is_plain and outers > blocking.tile_outers and panel > panel_bytes()
        if in_parts:
            blocking = choose_blocking(
                kind, outers, inners, depth, self.dtype.itemsize, is_dot, in_parts=True
            )
        segment = -(-self.layout.sized(op.depth) // kind.packing)
        # The next tile's rows or, if a line holds several rows, the next line.
        ahead, pace = LINE_BYTES, left.strides[left_axis]
        if orientation.left_along_depth:
            ahead = blocking.tile_outers * left.strides[1 - left_axis]
            pace = -(-ahead // segment)
        lines = self._target_lines(outputs, blocking, rows_per_line)
        stored = outers * inners * len(outputs) * self.dtype.itemsize
        is_cold = not op.output.batched and stored > _COLD_BYTES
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
            self._line_table(lines),
            min(len(lines), TARGET_LINES) if is_cold else 0,
        )
        walk, start, terms, lists = Walk.REGULAR, left.address, op.depth, NOWHERE
        if isinstance(op, Convolution) and self.layout.feature_major:
            segments = self._segments(op, swapped=orientation.left.field != "left")
            walk, sides = Walk.LISTED, sides._replace(segment=segments.shape[2])
            address, stride = self.records.add_table(segments.reshape(-1, segments[0, 0].size))
            lists = Operand(address, 0, 0, stride, stride * segments.shape[1] * (len(segments) > 1))
            terms = ROWS if op.depth == ROWS else depth + kind.packing - 1
        elif isinstance(op, Convolution):
            zeros = self.records.add([0] * op.depth)
            sites = op.window.sources
            start, stride = self.records.add_table(
                np.where(sites < 0, zeros, left.address + sites * left.site_stride)
            )
            walk, terms = Walk.GATHERED, depth
            sides = sides._replace(
                left_outer_stride=stride,
                prefetch_offset=blocking.tile_inners * self.dtype.itemsize,
                prefetch_stride=sides.right_depth_stride,
            )
        tile = self._tile(kind, walk, is_dot)
        operands = self.records.add(outputs[0]._replace(address=0) if outputs else NOWHERE, lists)
        parts = [Part(start, right.address, terms)]
        if isinstance(op, MatMulSum):
            second = dict(zip(("left", "right"), op.second, strict=True))
            left, right = (self.places[second[side.field]] for side in orientation[:2])
            parts.append(Part(left.address, right.address, terms))
        elif in_parts:
            parts = _deep_parts(parts[0], sides, kind.packing)
        product = self.records.add(sides), kind.packing, 1, 0
        return self._multiply(parts, product, tile, blocking, epilogue, operands)

    def _place(self, op: MatMul, side: Side) -> Placement:
        place = self.places[side.buffer]
        if isinstance(op, Convolution) and side.field == "left" and side.buffer.shape[1] == 1:
            # With one channel, the next tap of a row lies at the next site.
            return place._replace(strides=(place.strides[0], place.site_stride))
        return place

    def _segments(self, op: Convolution, swapped: bool) -> Array:
        """(bands, sites, segments, 3): an offset into each side, and how many steps follow it."""
        window, left, right = op.window, self.places[op.left], self.places[op.right]
        channels = (op.output if op.transpose_right else op.left).shape[1]
        packing = _tile_kind(op).packing
        if isinstance(op.output, PerChunk):
            # The filters' gradient is computed for a group of taps at a time, over a band of sites.
            sites = np.arange(op.right.sites + -op.right.sites % _bands(op))
            sources = np.full((len(sites), window.taps), -1)
            sources[: op.right.sites] = window.sources
            sources = sources[:, :: op.output.site_rows // channels]
            steps = (sources >= 0) * self.layout.chunk_rows
            columns = sources * left.site_stride, sites[:, None] * right.site_stride, steps
        elif op.transpose_right:
            steps = (window.readers >= 0) * -(-op.depth // packing)
            weights = np.arange(window.taps) * channels * right.strides[0]
            columns = window.readers * left.site_stride, weights, steps
        else:
            # Neighbouring sites are contiguous, so a row of taps is one segment.
            rows = window.sources.reshape(-1, *window.size)
            skipped = (rows >= 0).argmax(2)
            firsts = np.take_along_axis(rows, skipped[..., None], 2)[..., 0]
            taps = np.arange(window.size[0]) * window.size[1] + skipped
            weights = taps * (channels // packing) * right.strides[0]
            columns = firsts * left.site_stride, weights, (rows >= 0).sum(2) * (channels // packing)
        segments = np.stack(np.broadcast_arrays(*columns), 2)[..., [swapped, 1 - swapped, 2]]
        if isinstance(op.output, PerChunk):
            return segments.reshape(_bands(op), -1, *segments.shape[1:]).swapaxes(1, 2)
        return segments[None]

    def _target_lines(
        self, outputs: Sequence[Operand], blocking: Blocking, rows_per_line: int
    ) -> list[int]:
        return [
            output.address + row * output.outer_stride + column
            for output in outputs
            if output[1:] == outputs[0][1:]
            for row in range(0, blocking.tile_outers, rows_per_line)
            for column in range(0, blocking.tile_inners * self.dtype.itemsize, LINE_BYTES)
        ]

    def _line_table(self, lines: list[int]) -> int:
        return self.records.add((lines + (lines[:1] or [0]) * TARGET_LINES)[:TARGET_LINES])

    def _chunk_sum(self, op: ChunkSum, epilogue: Call) -> Call:
        one, shares, bands = self.places[op.left], self.places[op.right], op.shares.bands
        size, count = self.dtype.itemsize, self.layout.chunks * bands
        kind = _tile_kind(op)
        blocking = choose_blocking(kind, 1, epilogue.inners, count, size, dot=False, one_row=True)
        no_lines = self._line_table([])
        sides = Sides(0, 0, 0, size, shares.chunk_stride // bands, 0, count, 0, 0, no_lines)
        outer_stride = shares.strides[1 - self.layout.inner_axis(op.right)]
        parts = [Part(one.address, shares.address, ROWS)]
        product = self.records.add(sides), self.layout.chunk_rows, bands, outer_stride
        operands = self.records.add(NOWHERE, NOWHERE)
        return self._multiply(
            parts, product, self._tile(kind, Walk.REGULAR), blocking, epilogue, operands
        )

    def _tile(self, kind: TileKind, walk: Walk, is_dot: bool = False) -> int:
        if is_dot or walk is Walk.REGULAR:
            # It is compiled even if unused, so that a network of other widths need not wait.
            dot = compiler.vector_kernel(emit_dot_tile, self.dtype, walk)
        return (
            dot if is_dot else compiler.vector_kernel(emit_broadcast_tile, self.dtype, walk, kind)
        )

    def _multiply(
        self,
        parts: Sequence[Part],
        sums: Sequence[int],
        tile: int,
        blocking: Blocking,
        epilogue: Call,
        operands: int,
    ) -> Call:
        """`sums` holds the fields of the `Product` record from `sides` up to `itemsize`."""
        rest = self.dtype.itemsize, tile, *blocking, epilogue.kernel, epilogue.arguments, operands
        arguments = self.records.add(
            Product._make((self.records.add(*parts), len(parts), *sums, *rest))
        )
        return epilogue._replace(kernel=compiler.kernel(multiply).address, arguments=arguments)


def _deep_parts(whole: Part, sides: Sides, packing: int) -> list[Part]:
    """Parts of equal depth, whose rows of the right side stay in the cache for a whole block."""
    steps = -(-sides.segment // -(-sides.segment // _PART_STEPS))
    return [
        Part(
            whole.left + first * sides.left_depth_stride,
            whole.right + first * sides.right_depth_stride,
            min(steps * packing, whole.depth - first * packing),
        )
        for first in range(0, sides.segment, steps)
    ]


def _bands(op: Convolution) -> int:
    return op.output.bands if isinstance(op.output, PerChunk) else 1


def _tile_kind(op: MatMul) -> TileKind:
    return instruction_set().tiles[op.left.number_type]
