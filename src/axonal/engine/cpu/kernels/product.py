"""The one matrix product: tiles fill a block on the stack, and the epilogue takes it while hot."""

from typing import NamedTuple

from numba.extending import register_jitable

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
# The share of the second-level cache in which a right side stays from tile to tile.
_PANEL_SHARE = 2 / 3
_DEEP_ROW_BYTES = 256
# Tiles with short sums share a call of the epilogue, until their lengths add up to this.
_BLOCK_DEPTH = 256


class Part(NamedTuple):
    """Some terms of the sums. All tiles of a block take one part before the next."""

    left: int
    right: int
    depth: int


class Product(NamedTuple):
    parts: int
    part_count: int
    sides: int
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


def panel_bytes() -> float:
    return _PANEL_SHARE * instruction_set().cache_bytes


def choose_blocking(
    kind: TileKind,
    outers: int,
    inners: int,
    depth: int,
    itemsize: int,
    dot: bool,
    one_row: bool = False,
    one_panel: bool = False,
    in_parts: bool = False,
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
        if one_panel and depth * widest * vector_bytes > panel_bytes():
            widest = max(2, widest // 2)
        vectors = -(-inners // lanes)
        width = -(-vectors // -(-vectors // widest))
        tile_outers, tile_inners = 1 if one_row else kind.rows(width), width * lanes
    block_inners = min(
        round_up(inners, tile_inners), _ROW_BYTES // itemsize // tile_inners * tile_inners
    )
    if one_panel and depth > _BLOCK_DEPTH:
        block_inners = tile_inners  # A deep right side fits the cache only one tile wide.
    if in_parts:
        block_inners = min(block_inners, round_up(_DEEP_ROW_BYTES // itemsize, tile_inners))
    stride = round_up(block_inners * itemsize, LINE_BYTES) + 2 * LINE_BYTES * dot
    tiles = BLOCK_BYTES // stride // tile_outers
    if not in_parts:
        tiles = min(tiles, -(-_BLOCK_DEPTH // depth))
    if tiles * tile_outers % 2:
        tiles = max(2, tiles - 1)  # No block may split the two rows of a bfloat16 pair.
    return Blocking(tile_outers, tile_inners, tiles * tile_outers, block_inners, stride)


@register_jitable(inline="always")
def _next_rows(remaining: int, most: int) -> int:
    """A last tile of one or two rows has too few sums to keep the processor busy."""
    if most > 4 and 0 < remaining - most <= 2:
        return most - 2
    return min(most, remaining)


def multiply(arguments: int, frame_address: int) -> int:
    op = read(Product, arguments, 0)
    sides = read(Sides, op.sides, 0)
    frame = read(Frame, frame_address, 0)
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
            outers = _next_rows(outer_end - outer, op.block_outers)
            for number in range(op.part_count):
                part = read(Part, op.parts, number)
                depth = frame.rows if part.depth == ROWS else part.depth
                if op.terms_per_step > 1:
                    depth = -(-depth // op.terms_per_step) * op.repeats
                left = part.left + frame.chunk * sides.left_chunk_stride
                right = part.right + frame.chunk * sides.right_chunk_stride
                row = 0
                while row < outers:
                    column, rows = 0, _next_rows(outers - row, op.tile_outers)
                    while column < inners:
                        tile = Tile(
                            left + (outer + row) * sides.left_outer_stride,
                            right
                            + (outer + row) * op.right_outer_stride
                            + (inner + column) * sides.right_inner_stride,
                            block + row * op.block_stride + column * op.itemsize,
                            op.block_stride,
                            rows,
                            min(op.tile_inners, inners - column),
                            depth,
                            target
                            + (outer + row) * stored.outer_stride
                            + (inner + column) * op.itemsize,
                            segments,
                            number,
                        )
                        call(op.tile_kernel, op.sides, on_stack(tile))
                        column += op.tile_inners
                    row += rows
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
