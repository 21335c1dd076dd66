"""Changes to a program, before fusion, that give each product operands the tiles can read."""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from axonal.engine.buffers import ROWS, WIDEST_VECTOR, Buffer, NumberType, Role
from axonal.engine.cpu.planning.layout import Layout, PerChunk, Repacked
from axonal.engine.cpu.planning.rounding import Rounding
from axonal.engine.ops import (
    Convolution,
    Copy,
    Lookup,
    Map,
    MatMul,
    Op,
    Pool,
    Reduce,
    Repeat,
    SiteSum,
    UpdateRows,
)

_Product = TypeVar("_Product", bound=MatMul)
_LASTING = (Role.PARAMETER, Role.STATE)
# Under this depth or width, rounding the sides costs more than bfloat16 saves.
_BFLOAT16_SIZE = 32
# A narrower gradient is smaller than its batch, so each chunk computes its own part of the sum.
_SMALL_GRADIENT = 40
# A band of a convolution's gradient, one tile wide, stays in the second-level cache.
_BAND_BYTES, _TILE_COLUMNS = 400_000, 64


@dataclass(frozen=True, eq=False)
class ChunkSum(MatMul):
    """Adds up a `PerChunk` right side. The left is a 1, so that it runs and fuses as a product."""

    @property
    def depth(self) -> int:
        return ROWS

    @property
    def shares(self) -> PerChunk:
        assert isinstance(self.right, PerChunk)
        return self.right


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMulSum(MatMul):
    """Adds a second product, whose sides have the same form, while the sums are in the cache."""

    second: tuple[Buffer, Buffer]

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return self.left, self.right, *self.second


class Side(NamedTuple):
    field: str  # Of the `MatMul`.
    buffer: Buffer
    depth_axis: int

    @property
    def width(self) -> int:
        return self.buffer.shape[1 - self.depth_axis]


class Orientation(NamedTuple):
    """A product as the tiles see it: the right side spans the output's inner axis."""

    left: Side
    right: Side
    left_along_depth: bool
    right_along_depth: bool


def orient(op: MatMul, layout: Layout) -> Orientation:
    left = Side("left", op.left, int(not op.transpose_left))
    right = Side("right", op.right, int(op.transpose_right))
    sides = (left, right) if layout.inner_axis(op.output) else (right, left)
    return Orientation(*sides, *(layout.inner_axis(s.buffer) == s.depth_axis for s in sides))


def _sums_over_rows(op: MatMul | Lookup) -> bool:
    return not op.output.batched and any(buffer.batched for buffer in op.reads)


def accumulate_passes(ops: Iterable[Op]) -> tuple[list[Op], list[Op]]:
    """For a batch of several passes: the ops of every pass, and those that close the batch."""
    every_pass: list[Op] = []
    closing: list[Op] = []
    complete: set[Buffer] = set()
    for op in ops:
        if isinstance(op, MatMul | Lookup) and _sums_over_rows(op):
            part, total = Buffer(op.output.shape), Buffer(op.output.shape, Role.STATE)
            every_pass += [replace(op, output=part), Map(operator.add, (total, part), (total,))]
            closing.append(Map(lambda total: (total, 0.0), (total,), (op.output, total)))
            complete.add(op.output)
        elif not complete.isdisjoint(op.reads) or any(b.role in _LASTING for b in op.writes):
            closing.append(op)
            complete.update(op.writes)
        else:
            every_pass.append(op)
    return every_pass, closing


def unchanging_ops(ops: Sequence[Op], others: Sequence[Op]) -> list[Op]:
    """Those whose results depend only on weights that neither `ops` nor `others` ever change."""
    writers = Counter(buffer for op in (*ops, *others) for buffer in op.writes)
    found: list[Op] = []
    results: set[Buffer] = set()

    def is_known(buffer: Buffer) -> bool:
        is_given = buffer.role in (Role.PARAMETER, Role.CONSTANT) and not writers[buffer]
        return buffer in results or (is_given and not buffer.batched)

    for op in ops:
        if all(map(is_known, op.reads)) and all(
            b.role is Role.SCRATCH and writers[b] == 1 and not (b.batched or b.grid)
            for b in op.writes
        ):
            found.append(op)
            results.update(op.writes)
    return found


def merge_steps(ops: Sequence[Op], layout: Layout, read_later: Iterable[Buffer]) -> list[Op]:
    """Makes one op of a copy of a copy, and of the sum of two products."""
    readers = Counter([*read_later, *(buffer for op in ops for buffer in op.reads)])
    writers = Counter(buffer for op in ops for buffer in op.writes)
    merged: list[Op] = []
    # For a buffer that only passes a value on, the op that makes it, while its inputs still hold.
    makers: dict[Buffer, Copy | MatMul] = {}
    for op in ops:
        first, second, *_ = *(makers.get(buffer) for buffer in op.reads), None, None
        if isinstance(op, Copy) and isinstance(first, Copy):
            op = _one_copy(first, op)
        elif isinstance(op, Map) and op.function is operator.add and first and second:
            op = _product_sum(first, second, op, layout)
        if any(writers[buffer] > 1 or buffer.role in _LASTING for buffer in op.writes):
            makers = {
                b: maker for b, maker in makers.items() if {*maker.reads}.isdisjoint(op.writes)
            }
        if isinstance(op, Copy | MatMul) and readers[op.output] == writers[op.output] == 1:
            makers[op.output] = op
        merged.append(op)  # Fusion drops the ops whose results are no longer read.
    return merged


def _one_copy(first: Copy, second: Copy) -> Copy:
    direct = replace(
        second, source=first.source, source_start=first.source_start + second.source_start
    )
    buffers = first.source, first.output, second.output
    is_plain = all(b.role is Role.SCRATCH and b.batched and not b.grid for b in buffers)
    is_plain &= all(buffer.number_type is NumberType.FLOAT for buffer in buffers)
    is_whole = first.width == first.output.shape[1] and direct.width == second.width
    return direct if is_plain and is_whole else second


def _product_sum(first: Op, second: Op, addition: Map, layout: Layout) -> Op:
    if type(first) is not MatMul or type(second) is not MatMul:
        return addition

    def form(op: MatMul) -> object:
        buffers = (op.left, op.right, op.output)
        sides = [(b.shape, b.role, b.number_type, layout.inner_axis(b)) for b in buffers]
        return op.transpose_left, op.transpose_right, sides

    is_gradient = first.depth == ROWS and first.left.role is Role.SCRATCH and layout.pass_rows > 1
    if not is_gradient or form(first) != form(second) or orient(first, layout).right_along_depth:
        return addition
    sides = first.left, first.right, first.transpose_left, first.transpose_right
    return MatMulSum(addition.outputs[0], *sides, second=(second.left, second.right))


def repack(ops: Sequence[Op], layout: Layout, bfloat16: bool, ordered: bool = False) -> list[Op]:
    """With `ordered`, no sum is folded across the lanes of a vector."""
    ops = list(map(_as_product, ops)) if ordered else ops
    products = [orient(op, layout) for op in ops if type(op) is MatMul]
    transposed = [sides for sides in products if sides.right_along_depth]
    wide, rounded = (
        {sides.right.buffer for sides in transposed if not _is_narrow(sides, layout, limit)}
        for limit in (WIDEST_VECTOR, _BFLOAT16_SIZE)
    )
    repacker = _Repacker(layout, bfloat16, ordered, wide, rounded)
    return [new for op in ops for new in repacker.rewrite(op)]


def _as_product(op: Op) -> Op:
    if not (isinstance(op, Reduce) and op.kind == "sum" and not op.grid):
        return op
    return MatMul(op.output, op.source, Buffer((op.source.shape[1], 1), Role.CONSTANT, 1.0))


def _is_narrow(sides: Orientation, layout: Layout, limit: int = WIDEST_VECTOR) -> bool:
    return any(layout.sized(side.width) < limit for side in (sides.left, sides.right))


class _Repacker:
    """Rewrites ops one by one, and makes each copy only once.

    Some wide product needs a transposed copy of each buffer in `wide`, so narrow products may use
    that copy for free. For the buffers in `rounded`, the copy can be in bfloat16.
    """

    def __init__(
        self, layout: Layout, bfloat16: bool, ordered: bool, wide: set[Buffer], rounded: set[Buffer]
    ) -> None:
        self.layout, self.ordered = layout, ordered
        self.rounds_dense = (
            bfloat16 and layout.feature_major and layout.chunk_rows >= _BFLOAT16_SIZE
        )
        # A single image has its sites in the place of the rows.
        self.rounds_convolutions = self.rounds_dense or (bfloat16 and not layout.feature_major)
        self.wide, self.rounded = wide, rounded
        self.copies: dict[tuple[Buffer, int | None], Repacked] = {}
        self.pending: list[Op] = []

    def rewrite(self, op: Op) -> Iterator[Op]:
        if isinstance(op, Lookup) or (isinstance(op, MatMul) and op.left.role is Role.SPARSE_FEED):
            op = self._by_rows(op) if self.layout.feature_major else op
        elif isinstance(op, UpdateRows) and self.layout.feature_major:
            source = self._transposed(op.gradient.source)
            op = replace(op, gradient=replace(op.gradient, source=source))
        elif isinstance(op, Convolution):
            op = self._convolution(op)
        elif isinstance(op, SiteSum):
            # Each band adds up its own sites, within the sweep that makes them.
            bands = self.layout.bands(op.source.sites)
            sums = PerChunk(op.source.shape, Role.STATE, bands=bands)
            terms = op.source
            if not self.layout.feature_major:
                # For a single image a product takes all sites at once. The copy keeps it apart.
                terms = Buffer(op.source.shape, grid=op.source.grid)
                self.pending.append(Copy(terms, op.source))
            self.pending.append(Map(operator.add, (sums, terms), (sums,)))
            op = replace(op, source=sums)
        elif isinstance(op, Repeat):
            body = [new for step in op.body for new in self.rewrite(step)]
            self.pending = [step for step in body if not step.grid]
            op = replace(op, body=[step for step in body if step.grid])
        elif isinstance(op, MatMul):
            op = self._dense(op)
        yield from self.pending
        yield op
        self.pending = []
        self.copies = {key: copy for key, copy in self.copies.items() if key[0] not in op.writes}

    def _by_rows(self, op: MatMul | Lookup) -> Op:
        """These kernels take one row at a time, so their batch is row-major."""
        if isinstance(op, MatMul) and _sums_over_rows(op):
            return replace(op, right=self._transposed(op.right))
        if isinstance(op, Lookup) and _sums_over_rows(op):
            return replace(op, source=self._transposed(op.source))
        by_rows = Repacked(op.output.shape)
        self.pending.append(replace(op, output=by_rows))
        return Copy(op.output, by_rows)

    def _dense(self, op: MatMul) -> MatMul:
        layout = self.layout
        left, right, left_along_depth, right_along_depth = sides = orient(op, layout)
        # Dot products save a transposition, but end each sum with a fold across the lanes.
        dots_pay = not layout.feature_major or right.buffer not in self.wide
        transposed = right_along_depth and (self.ordered or not (left_along_depth and dots_pay))
        # A bias's gradient is narrow, but reads the copy that the weights' gradient needs.
        is_large = not _is_narrow(sides, layout, _BFLOAT16_SIZE)
        is_large |= transposed and right.buffer in self.rounded
        paired = self.rounds_dense and is_large and not 0 < op.depth < _BFLOAT16_SIZE
        op = self._with_sides(op, left, right, paired, transposed)
        if op.depth == ROWS and layout.chunks > 1 and _is_narrow(sides, layout, _SMALL_GRADIENT):
            return self._in_shares(op, PerChunk(op.output.shape))
        return op

    def _in_shares(self, op: MatMul, shares: PerChunk) -> ChunkSum:
        self.pending.append(replace(op, output=shares))
        return ChunkSum(op.output, Buffer((1, 1), Role.CONSTANT, 1.0), shares)

    def _convolution(self, op: Convolution) -> MatMul:
        channels, filters = (
            (op.output if op.transpose_right else op.left).shape[1],
            op.right.shape[1],
        )
        # With few weights, the gradient takes dot products, which need no transposed copy.
        least_rows = WIDEST_VECTOR if self.rounds_convolutions else _SMALL_GRADIENT
        narrow = filters < WIDEST_VECTOR or op.window.taps * channels < least_rows
        if op.transpose_left and channels < WIDEST_VECTOR and any(op.window.padding[1]):
            op = self._on_padded_source(op)
        left, right, _, right_along_depth = orient(op, self.layout)
        transposed = right_along_depth and not (narrow and op.transpose_left)
        # A gradient of the filters pairs the batch's rows, and the others pair a site's channels.
        can_pair = op.transpose_left or (channels % 2 == 0 and channels > 2)
        paired = self.rounds_convolutions and can_pair and not narrow
        op = self._with_sides(op, left, right, paired, transposed)
        if not op.transpose_left:
            return op
        site_bytes = (
            self.layout.chunk_rows * min(filters, _TILE_COLUMNS) * self.layout.dtype.itemsize
            >> paired
        )
        bands = -(-op.right.sites // (_BAND_BYTES // site_bytes))
        # Without padding beside them, a row of taps is one matrix.
        taps = 1 if any(op.window.padding[1]) else op.window.size[1]
        return self._in_shares(
            op, PerChunk(op.output.shape, bands=bands, site_rows=taps * channels)
        )

    def _on_padded_source(self, op: Convolution) -> Convolution:
        border = replace(op.window, size=(1, 1), stride=(1, 1))
        source = Buffer(op.left.shape, grid=border.grid)
        self.pending.append(Pool(source, op.left, border))
        window = replace(op.window, source=border.grid, padding=((0, 0), (0, 0)), mirrored=False)
        return replace(op, left=source, window=window)

    def _with_sides(
        self, op: _Product, left: Side, right: Side, paired: bool, transposed: bool
    ) -> _Product:
        buffers = {s.field: self._paired(s) if paired else s.buffer for s in (left, right)}
        if transposed:
            buffers[right.field] = self._transposed(buffers[right.field])
        return replace(op, left=buffers["left"], right=buffers["right"])

    def _transposed(self, source: Buffer) -> Buffer:
        """A copy with the other axis contiguous. Pairs of bfloat16 stay together."""
        if (source, None) not in self.copies:
            copy = self.copies[source, None] = _like(source, 1 - self.layout.inner_axis(source))
            self.pending.append(Copy(copy, source))
        return self.copies[source, None]

    def _paired(self, side: Side) -> Buffer:
        """A bfloat16 copy in which two terms of the product's sum share a word."""
        source, key = side.buffer, (side.buffer, side.depth_axis)
        if key not in self.copies:
            like = _like(source, self.layout.inner_axis(source))
            copy = replace(like, number_type=NumberType.BFLOAT16, paired_axis=side.depth_axis)
            self.copies[key] = copy
            self.pending.append(Rounding.of(source, copy))
        return self.copies[key]


def _like(source: Buffer, inner_axis: int) -> Repacked:
    if isinstance(source, Repacked):
        return replace(source, inner_axis=inner_axis)
    return Repacked(source.shape, grid=source.grid, inner_axis=inner_axis)
