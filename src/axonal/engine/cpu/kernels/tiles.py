"""The register tiles: `output[outer, inner] = Σ_k left[outer, k] * right[k, inner]`.

The sum runs in segments, because a sum over a batch's rows crosses its chunks, and a
convolution's crosses sites.
"""

from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from llvmlite import binding, ir

from axonal.engine.buffers import LINE_BYTES, NumberType
from axonal.engine.cpu.codegen.emitter import Emitter, Variable
from axonal.engine.cpu.codegen.records import WORD, WORD_BYTES, EmittedRecord
from axonal.engine.cpu.codegen.target import TileKind, instruction_set
from axonal.engine.cpu.codegen.values import Value


class Walk(StrEnum):
    """How a tile finds its segments."""

    REGULAR = auto()  # They are the chunks.
    LISTED = auto()  # `segment` many `ListedSegment`s, none taken for more than `depth` steps.
    GATHERED = auto()  # The left side holds, for each row and segment, the address to read.


class ListedSegment(NamedTuple):
    left_offset: int
    right_offset: int
    steps: int


class Sides(NamedTuple):
    """What all tiles of a product share."""

    left_outer_stride: int
    left_depth_stride: int
    left_chunk_stride: int
    right_inner_stride: int
    right_depth_stride: int
    right_chunk_stride: int
    segment: int
    prefetch_offset: int  # From the left side, to what a later tile will read.
    prefetch_stride: int
    target_lines: int  # `TARGET_LINES` addresses where the epilogue stores the first tile.
    cold_lines: int = 0  # How many of those are unlikely to be in the cache.


class Tile(NamedTuple):
    left: int
    right: int
    output: int
    output_stride: int
    outers: int
    inners: int
    depth: int
    target: int  # The offset from the first tile's `target_lines` to this one's.
    segments: int
    resumes: int  # Whether the sums go on from those in the output.


# A tile fetches what its epilogue will change. That hides the wait for memory, or for another core
# to give the line up. With AVX-512 it takes one line a step. Smaller tiles have no load to spare
# for that, but few lines, which they fetch at the start.
TARGET_LINES = 128
_LARGE_TILE = 13
DOT_ROWS = 4


def _dot_columns(rows: int) -> int:
    """Half of the registers hold sums, and eight addresses fit the integer registers."""
    registers = instruction_set().tiles[NumberType.FLOAT].registers
    return min(8, registers // 2 >> (rows - 1).bit_length())


def _segments(
    emitter: Emitter, sides: EmittedRecord, tile: EmittedRecord, walk: Walk, rows: int
) -> Iterator[tuple[list[Value], Value, Value, Value]]:
    """Gives the left's rows, the right, the steps done and the steps to take.

    Addresses stay integers. From one pointer, LLVM would reach each row through the last.
    """

    def rows_from(left: Value) -> list[Value]:
        return [left + row * sides.left_outer_stride for row in range(rows)]

    if walk is Walk.LISTED:
        steps_done, size = Variable(emitter.integer(0)), len(ListedSegment._fields) * WORD_BYTES
        for entry in emitter.range(tile.segments, tile.segments + sides.segment * size, size):
            segment = emitter.read(ListedSegment, entry)
            count = segment.steps.minimum(tile.depth)
            lefts = rows_from(tile.left + segment.left_offset)
            yield lefts, tile.right + segment.right_offset, steps_done.value, count
            steps_done.value += count
        return
    left, right = Variable(tile.left), Variable(tile.right)
    for done in emitter.range(0, tile.depth, sides.segment):
        if walk is Walk.GATHERED:
            lefts = [emitter.load_one(entry.pointer(), WORD) for entry in rows_from(left.value)]
            yield lefts, tile.right + done * sides.right_depth_stride, done, sides.segment
            left.value += WORD_BYTES
        else:
            yield rows_from(left.value), right.value, done, sides.segment.minimum(tile.depth - done)
            left.value += sides.left_chunk_stride
            right.value += sides.right_chunk_stride


def emit_broadcast_tile(
    emitter: Emitter, sides_address: Value, tile_address: Value, walk: Walk, kind: TileKind
) -> None:
    """For a right side that is contiguous along `inner`. The left may have any strides.

    It reads and writes whole vectors: both the right side and the output are padded.
    """
    sides, tile = emitter.read(Sides, sides_address), emitter.read(Tile, tile_address)
    widths = range(1, kind.widest + 1)
    shapes = [(rows, width) for width in widths for rows in range(1, kind.rows(width) + 1)]
    vectors = (tile.inners + (emitter.lanes - 1)) >> (emitter.lanes.bit_length() - 1)
    keys = {rows * len(widths) + width: (rows, width) for rows, width in shapes}
    fetches_slowly = emitter.vector_bytes == LINE_BYTES
    if not fetches_slowly:
        end = sides.target_lines + (tile.resumes == 0).choose(sides.cold_lines, 0) * WORD_BYTES
        for entry in emitter.range(sides.target_lines, end, WORD_BYTES):
            _fetch_target(emitter, tile, entry)
    for key in emitter.cases(tile.outers * len(widths) + vectors, list(keys)):
        rows, width = keys[key]
        offsets = [n * emitter.vector_bytes for n in range(width)]
        sums = [[Variable(emitter.constant(0)) for _ in offsets] for _ in range(rows)]
        if walk is Walk.REGULAR:
            with emitter.when(tile.resumes != 0):
                for place, total in _in_output(emitter, tile, sums):
                    total.value = emitter.load(place)
        line = tile.left // (rows * sides.left_outer_stride) & 3 if walk is Walk.GATHERED else 0
        for starts, right, done, count in _segments(emitter, sides, tile, walk, rows):
            ahead = starts[0] + sides.prefetch_offset
            if walk is Walk.GATHERED:
                # Here the weights are on the right. The tiles of a panel fetch the next one.
                ahead = right + sides.prefetch_offset + line * LINE_BYTES
            lefts, ahead, right = [s.pointer() for s in starts], ahead.pointer(), right.pointer()
            for k in emitter.range(0, count):
                if rows > 1:
                    (ahead + k * sides.prefetch_stride).prefetch()
                if fetches_slowly and rows * width >= _LARGE_TILE:
                    number = (done + k) & TARGET_LINES - 1
                    _fetch_target(emitter, tile, sides.target_lines + number * WORD_BYTES)
                columns = [emitter.load(right + k * sides.right_depth_stride + o) for o in offsets]
                for start, totals in zip(lefts, sums, strict=True):
                    factor = emitter.splat(emitter.load_one(start + k * sides.left_depth_stride))
                    for total, column in zip(totals, columns, strict=True):
                        total.value = _add_product(kind, total.value, factor, column)
        for place, total in _in_output(emitter, tile, sums):
            emitter.store(place, total.value)


def _fetch_target(emitter: Emitter, tile: EmittedRecord, entry: Value) -> None:
    (tile.target.pointer() + emitter.load_one(entry.pointer(), WORD)).prefetch(to_write=True)


def _in_output(
    emitter: Emitter, tile: EmittedRecord, sums: Sequence[Sequence[Variable]]
) -> Iterator[tuple[Value, Variable]]:
    for row, totals in enumerate(sums):
        for number, total in enumerate(totals):
            offset = row * tile.output_stride + number * emitter.vector_bytes
            yield tile.output.pointer() + offset, total


def _add_product(kind: TileKind, total: Value, a: Value, b: Value) -> Value:
    if not kind.instruction:
        return total + a * b
    # It is assembly because llvmlite cannot spell types such as bfloat16.
    binding.initialize_native_asmparser()
    signature = ir.FunctionType(total.type, [total.type] * 3)
    arguments = [total.raw, a.raw, b.raw]
    raw = total.builder.asm(signature, kind.instruction, "=v,0,v,v", arguments, False)
    return Value(total.builder, raw)


def emit_dot_tile(emitter: Emitter, sides_address: Value, tile_address: Value, walk: Walk) -> None:
    """For two sides that are contiguous along the sum, as in a narrow layer's gradient.

    It may write up to two vectors past the tile's last column.
    """
    sides, tile = emitter.read(Sides, sides_address), emitter.read(Tile, tile_address)
    for rows in emitter.cases(tile.outers, range(1, DOT_ROWS + 1)):
        for inner in emitter.range(0, tile.inners, _dot_columns(rows)):
            _emit_dots(emitter, sides, tile, walk, rows, inner)


def _emit_dots(
    emitter: Emitter, sides: EmittedRecord, tile: EmittedRecord, walk: Walk, rows: int, inner: Value
) -> None:
    columns = [(tile.inners - 1).minimum(inner + column) for column in range(_dot_columns(rows))]
    sums = [[Variable(emitter.constant(0)) for _ in columns] for _ in range(rows)]
    for starts, right, _, count in _segments(emitter, sides, tile, walk, rows):
        lefts = [start.pointer() for start in starts]
        rights = [(right + column * sides.right_inner_stride).pointer() for column in columns]
        for offset, mask in emitter.vectors(count):
            factors = [emitter.load(start + offset, mask) for start in lefts]
            for index, start in enumerate(rights):
                other = emitter.load(start + offset, mask)
                for totals, factor in zip(sums, factors, strict=True):
                    totals[index].value += factor * other
    for row, totals in enumerate(sums):
        output = tile.output.pointer() + row * tile.output_stride + inner * emitter.size
        for index, vector in enumerate(_sum_each(emitter, [total.value for total in totals])):
            emitter.store(output + index * emitter.vector_bytes, vector)


def _sum_each(emitter: Emitter, vectors: Sequence[Value]) -> Sequence[Value]:
    """Vectors whose n-th lane, counted through them all, is the sum of the n-th vector given."""
    evens, odds = (range(start, 2 * emitter.lanes, 2) for start in (0, 1))
    for _ in range(emitter.lanes.bit_length() - 1):
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        vectors = [a.shuffle(b, evens) + a.shuffle(b, odds) for a, b in pairs]
    return vectors
