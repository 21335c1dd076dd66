"""The one matrix product: tiles fill a block on the stack, and the epilogue takes it while hot."""

from typing import NamedTuple

from axonal.engine.buffers import LINE_BYTES, ROWS, round_up
from axonal.engine.cpu.codegen.records import (
    Frame,
    Operand,
    call,
    on_stack,
    read,
    site_offset,
    stack_bytes,
)
from axonal.engine.cpu.codegen.target import TileKind, instruction_set
from axonal.engine.cpu.kernels.tiles import DOT_ROWS, Sides, Tile

BLOCK_BYTES = 16384
"""A block leaves half of the smallest first-level cache to the two sides."""
_ROW_BYTES = 1024
_DOT_INNERS = 128
# The most of the right side that stays in the second-level cache from tile to tile.
_PANEL_BYTES = 700_000
# Tiles with short sums share a call of the epilogue, until their lengths add up to this.
_BLOCK_DEPTH = 256


class Product(NamedTuple):
    left: int
    right: int
    sides: int
    depth: int
    terms_per_step: int  # Two for bfloat16 pairs, and a chunk's rows in a sum over chunks.
    repeats: int  # A chunk's bands, in a sum over chunks.
    right_outer_stride: int  # 0, except in a sum over chunks.
    itemsize: int
    tile_kernel: int
    tile_outers: int
    tile_inners: int
    block_outers: int
    block_inners: int
    block_stride: int
    epilogue: int
    epilogue_arguments: int
    operands: int  # What the epilogue stores first, and the lists of segments.


class Blocking(NamedTuple):
    tile_outers: int
    tile_inners: int
    block_outers: int
    block_inners: int
    block_stride: int


def choose_blocking(
    kind: TileKind,
    outers: int,
    inners: int,
    depth: int,
    itemsize: int,
    dot: bool,
    one_row: bool = False,
    one_panel: bool = False,
) -> Blocking:
    vector_bytes = instruction_set().vector_bytes
    lanes = vector_bytes // itemsize
    if dot:
        tile_outers = min(outers, DOT_ROWS)
        tile_inners = min(inners, _DOT_INNERS)
    else:
        # Few rows leave registers for a wider tile. Equal widths avoid a slow, narrow last one.
        widths = range(kind.vectors, kind.widest + 1)
        widest = max((w for w in widths if kind.rows(w) >= outers), default=widths[0])
        if one_panel and depth * widest * vector_bytes > _PANEL_BYTES:
            widest = max(2, widest // 2)
        vectors = -(-inners // lanes)
        width = -(-vectors // -(-vectors // widest))
        tile_outers, tile_inners = 1 if one_row else kind.rows(width), width * lanes
    block_inners = min(
        round_up(inners, tile_inners), _ROW_BYTES // itemsize // tile_inners * tile_inners
    )
    if one_panel and depth > _BLOCK_DEPTH:
        block_inners = tile_inners  # A deep right side fits the cache only one tile wide.
    stride = round_up(block_inners * itemsize, LINE_BYTES) + 2 * LINE_BYTES * dot
    tiles = min(BLOCK_BYTES // stride // tile_outers, -(-_BLOCK_DEPTH // depth))
    if tiles * tile_outers % 2:
        tiles = max(2, tiles - 1)  # No block may split the two rows of a bfloat16 pair.
    return Blocking(tile_outers, tile_inners, tiles * tile_outers, block_inners, stride)


def multiply(arguments: int, frame_address: int) -> int:
    op = read(Product, arguments, 0)
    sides = read(Sides, op.sides, 0)
    frame = read(Frame, frame_address, 0)
    depth = frame.rows if op.depth == ROWS else op.depth
    if op.terms_per_step > 1:
        depth = -(-depth // op.terms_per_step) * op.repeats
    left = op.left + frame.chunk * sides.left_chunk_stride
    right = op.right + frame.chunk * sides.right_chunk_stride
    stored, lists = read(Operand, op.operands, 0), read(Operand, op.operands, 1)
    target = stored.address + site_offset(stored, frame)
    segments = lists.address + site_offset(lists, frame)
    block = stack_bytes(BLOCK_BYTES)
    outer_end, inner_end = frame.outer + frame.outers, frame.inner + frame.inners
    inner = frame.inner
    while inner < inner_end:
        inners = min(op.block_inners, inner_end - inner)
        outer = frame.outer
        while outer < outer_end:
            outers = min(op.block_outers, outer_end - outer)
            row = 0
            while row < outers:
                column = 0
                while column < inners:
                    tile = Tile(
                        left + (outer + row) * sides.left_outer_stride,
                        right
                        + (outer + row) * op.right_outer_stride
                        + (inner + column) * sides.right_inner_stride,
                        block + row * op.block_stride + column * op.itemsize,
                        op.block_stride,
                        min(op.tile_outers, outers - row),
                        min(op.tile_inners, inners - column),
                        depth,
                        target
                        + (outer + row) * stored.outer_stride
                        + (inner + column) * op.itemsize,
                        segments,
                    )
                    call(op.tile_kernel, op.sides, on_stack(tile))
                    column += op.tile_inners
                row += op.tile_outers
            finished = Frame(
                outer,
                outers,
                inner,
                inners,
                frame.rows,
                frame.first_row,
                frame.chunk,
                frame.site,
                frame.band,
                frame.order,
                frame.settings,
                frame.total,
                block,
                op.block_stride,
            )
            call(op.epilogue, op.epilogue_arguments, on_stack(finished))
            outer += outers
        inner += inners
    return 0
