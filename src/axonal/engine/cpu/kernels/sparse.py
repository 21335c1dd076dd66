"""Products whose left side is the batch's rows of a CSR matrix."""

from collections.abc import Iterator
from typing import NamedTuple

from axonal.engine.cpu.codegen.emitter import INT32, Emitter
from axonal.engine.cpu.codegen.records import WORD, WORD_BYTES, EmittedRecord, Feed, Frame
from axonal.engine.cpu.codegen.values import Value


class SparseProduct(NamedTuple):
    """The batch's side is row-major and contiguous across chunks."""

    feed: int
    width: int
    batch: int
    batch_stride: int
    batch_chunk_stride: int
    matrix: int
    matrix_row_stride: int
    matrix_column_stride: int


def emit_sparse_product(
    emitter: Emitter, arguments: Value, frame_address: Value, transposed: bool
) -> None:
    """`batch = feed @ matrix` or, transposed, the frame's rows of `matrix = feed.T @ batch`."""
    op, frame = emitter.read(SparseProduct, arguments), emitter.read(Frame, frame_address)
    feed = emitter.read(Feed, op.feed)
    batch = op.batch.pointer() + frame.chunk * op.batch_chunk_stride
    matrix = op.matrix.pointer()
    zero = emitter.constant(0)

    def matrix_row(feature: Value) -> Iterator[tuple[Value, Value, Value | None]]:
        """Pieces of a row: where each is, its offset in a row of the batch, and its mask."""
        row = matrix + feature * op.matrix_row_stride
        with emitter.when(op.matrix_column_stride == emitter.size):
            for offset, mask in emitter.vectors(op.width):
                yield row + offset, offset, mask
        with emitter.when(op.matrix_column_stride != emitter.size):
            one_lane = emitter.first_lanes(emitter.integer(1))
            for column in emitter.range(0, op.width):
                yield row + column * op.matrix_column_stride, column * emitter.size, one_lane

    def add_scaled(output: Value, factor: Value, source: Value, mask: Value | None) -> None:
        emitter.store(
            output, emitter.load(output, mask) + factor * emitter.load(source, mask), mask
        )

    if transposed:
        for feature in emitter.range(frame.outer, frame.outer + frame.outers):
            for piece, _, mask in matrix_row(feature):
                emitter.store(piece, zero, mask)
    for index in emitter.range(0, frame.rows):
        row = batch + index * op.batch_stride
        if not transposed:
            for offset, mask in emitter.vectors(op.width):
                emitter.store(row + offset, zero, mask)
        for feature, factor in _entries(emitter, feed, frame, index):
            if transposed:
                with emitter.when(
                    (feature >= frame.outer) & (feature < frame.outer + frame.outers)
                ):
                    for piece, offset, mask in matrix_row(feature):
                        add_scaled(piece, factor, row + offset, mask)
            else:
                for piece, offset, mask in matrix_row(feature):
                    add_scaled(row + offset, factor, piece, mask)


def _entries(
    emitter: Emitter, feed: EmittedRecord, frame: EmittedRecord, index: Value
) -> Iterator[tuple[Value, Value]]:
    """The column and value of each stored entry in a row of the batch."""

    def index_at(array: Value, position: Value) -> Value:
        # Indices have 32 or 64 bits. Reading two halves serves both with one kernel.
        entry = array.pointer() + position * feed.index_bytes
        low, high = (
            emitter.load_one(half, INT32).convert("zext", WORD)
            for half in (entry, entry + (feed.index_bytes - 4))
        )
        return (feed.index_bytes == WORD_BYTES).choose(low | (high << 32), low)

    position = frame.first_row + index
    ordered = frame.order != 0
    entry = ordered.choose(frame.order + position * WORD_BYTES, feed.row_starts)
    row = ordered.choose(emitter.load_one(entry.pointer(), WORD), position)
    for stored in emitter.range(index_at(feed.row_starts, row), index_at(feed.row_starts, row + 1)):
        value = emitter.load_one(feed.address.pointer() + stored * emitter.size)
        yield index_at(feed.columns, stored), emitter.splat(value)
