"""Changes to a program, before fusion, that give each product operands the tiles can read."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from axonal.engine.buffers import ROWS, WIDEST_VECTOR, Buffer, Role
from axonal.engine.cpu.planning.layout import Layout, PerChunk, Repacked
from axonal.engine.ops import (
    Convolution,
    Copy,
    Lookup,
    Map,
    MatMul,
    OneOutputOp,
    Op,
    Pool,
    Repeat,
    SiteSum,
    UpdateRows,
)

_Product = TypeVar("_Product", bound=MatMul)
_LASTING = (Role.PARAMETER, Role.STATE)
# Under this depth or width, rounding the sides costs more than bfloat16 saves.
_BFLOAT16_SIZE = 32
# A gradient narrower than this is less to hand to another thread than the batch it comes from.
_SMALL_GRADIENT = 40
# A band of a convolution's gradient, one tile wide, stays in the second-level cache.
_BAND_BYTES, _TILE_COLUMNS = 400_000, 64


@dataclass(frozen=True, eq=False)
class Pair(OneOutputOp):
    """Rounds to bfloat16, into a `Repacked` buffer with a paired axis."""

    source: Buffer

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.source,)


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


def repack(ops: Sequence[Op], layout: Layout, bfloat16: bool) -> list[Op]:
    products = [orient(op, layout) for op in ops if type(op) is MatMul]
    wide = {
        sides.right.buffer
        for sides in products
        if sides.right_along_depth and not _is_narrow(sides, layout)
    }
    repacker = _Repacker(layout, bfloat16, wide)
    return [new for op in ops for new in repacker.rewrite(op)]


def _is_narrow(sides: Orientation, layout: Layout, limit: int = WIDEST_VECTOR) -> bool:
    return any(layout.sized(side.width) < limit for side in (sides.left, sides.right))


class _Repacker:
    def __init__(self, layout: Layout, bfloat16: bool, wide: set[Buffer]) -> None:
        self.layout = layout
        self.bfloat16 = bfloat16 and layout.feature_major and layout.chunk_rows >= _BFLOAT16_SIZE
        self.wide = wide
        self.copies: dict[tuple[Buffer, int | None], Repacked] = {}
        self.pending: list[Op] = []

    def rewrite(self, op: Op) -> Iterator[Op]:
        if isinstance(op, Lookup) or (isinstance(op, MatMul) and op.left.role is Role.SPARSE_FEED):
            op = self._by_rows(op) if self.layout.feature_major else op
        elif isinstance(op, UpdateRows) and self.layout.feature_major:
            source = self._repacked(op.gradient.source)
            op = replace(op, gradient=replace(op.gradient, source=source))
        elif isinstance(op, Convolution):
            op = self._convolution(op)
        elif isinstance(op, SiteSum):
            # Each band adds up its own sites, within the sweep that makes them.
            bands = self.layout.bands(op.source.sites)
            sums = PerChunk(op.source.shape, Role.STATE, bands=bands)
            terms = op.source
            if not self.layout.feature_major:
                # One image's products take all sites at once, so none may fuse into the sweep.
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
            return replace(op, right=self._repacked(op.right))
        if isinstance(op, Lookup) and _sums_over_rows(op):
            return replace(op, source=self._repacked(op.source))
        by_rows = Repacked(op.output.shape)
        self.pending.append(replace(op, output=by_rows))
        return Copy(op.output, by_rows)

    def _dense(self, op: MatMul) -> MatMul:
        layout = self.layout
        left, right, left_along_depth, right_along_depth = sides = orient(op, layout)
        # Dot products save a transposition, but end each sum with a fold across the lanes.
        dots_pay = not layout.feature_major or right.buffer not in self.wide
        if right_along_depth and not (left_along_depth and dots_pay):
            right = right._replace(buffer=self._repacked(right.buffer))
        small = _is_narrow(sides, layout, _BFLOAT16_SIZE) or 0 < op.depth < _BFLOAT16_SIZE
        op = self._with_sides(op, left, right, self.bfloat16 and not small)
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
        narrow = min(channels, filters) < WIDEST_VECTOR
        if op.transpose_left and channels < WIDEST_VECTOR and any(op.window.padding[1]):
            op = self._on_padded_source(op)
        left, right, _, right_along_depth = orient(op, self.layout)
        if right_along_depth and not (narrow and op.transpose_left):
            right = right._replace(buffer=self._repacked(right.buffer))
        paired = self.bfloat16 and not narrow and channels % 2 == 0
        op = self._with_sides(op, left, right, paired)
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

    def _with_sides(self, op: _Product, left: Side, right: Side, paired: bool) -> _Product:
        buffers = {
            side.field: self._repacked(side.buffer, side.depth_axis) if paired else side.buffer
            for side in (left, right)
        }
        return replace(op, left=buffers["left"], right=buffers["right"])

    def _repacked(self, source: Buffer, paired_axis: int | None = None) -> Buffer:
        """A copy with the other axis contiguous or, given an axis, with pairs along it."""
        if (source, paired_axis) not in self.copies:
            axis = self.layout.inner_axis(source)
            if paired_axis is None:
                copy = Repacked(source.shape, grid=source.grid, inner_axis=1 - axis)
                self.pending.append(Copy(copy, source))
            else:
                copy = Repacked(
                    source.shape, grid=source.grid, inner_axis=axis, paired_axis=paired_axis
                )
                self.pending.append(Pair(copy, source))
            self.copies[source, paired_axis] = copy
        return self.copies[source, paired_axis]
