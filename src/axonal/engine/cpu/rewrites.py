"""Changes to a program, before fusion, that give each product operands the tiles can read."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from axonal.engine.buffers import ROWS, WIDEST_VECTOR, Buffer, Role
from axonal.engine.cpu.layout import Layout, Repacked
from axonal.engine.ops import Copy, Map, MatMul, OneOutputOp, Op

_LASTING = (Role.PARAMETER, Role.STATE)
# Under this depth or width, rounding the sides costs more than bfloat16 saves.
_BFLOAT16_SIZE = 32


@dataclass(frozen=True, eq=False)
class Pair(OneOutputOp):
    """Rounds to bfloat16, into a `Repacked` buffer with a paired axis."""

    source: Buffer

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.source,)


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


def accumulate_passes(ops: Iterable[Op]) -> tuple[list[Op], list[Op]]:
    """For a batch of several passes: the ops of every pass, and those that close the batch."""
    every_pass: list[Op] = []
    closing: list[Op] = []
    complete: set[Buffer] = set()
    for op in ops:
        if isinstance(op, MatMul) and op.depth == ROWS:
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


def repack(ops: Iterable[Op], layout: Layout, bfloat16: bool) -> list[Op]:
    repacker = _Repacker(layout, bfloat16)
    return [new for op in ops for new in repacker.rewrite(op)]


class _Repacker:
    def __init__(self, layout: Layout, bfloat16: bool) -> None:
        self.layout = layout
        self.bfloat16 = bfloat16 and layout.feature_major and layout.chunk_rows >= _BFLOAT16_SIZE
        self.copies: dict[tuple[Buffer, int | None], Repacked] = {}
        self.pending: list[Op] = []

    def rewrite(self, op: Op) -> Iterator[Op]:
        if isinstance(op, MatMul):
            op = self._sparse(op) if op.left.role is Role.SPARSE_FEED else self._dense(op)
        yield from self.pending
        yield op
        self.pending = []
        self.copies = {key: copy for key, copy in self.copies.items() if key[0] not in op.writes}

    def _sparse(self, op: MatMul) -> Op:
        if not self.layout.feature_major:
            return op
        if op.transpose_left:
            return replace(op, right=self._repacked(op.right))
        by_rows = Repacked(op.output.shape)
        self.pending.append(replace(op, output=by_rows))
        return Copy(op.output, by_rows)

    def _dense(self, op: MatMul) -> MatMul:
        left, right, left_along_depth, right_along_depth = orient(op, self.layout)
        sizes = [self.layout.chunk_rows if n == ROWS else n for n in (left.width, right.width)]
        if right_along_depth:
            # Dot products save a transposition, but end each sum with a fold across the lanes.
            narrow = min(sizes) < WIDEST_VECTOR and (right.buffer, None) not in self.copies
            if left_along_depth and (narrow or not self.layout.feature_major):
                return op
            right = right._replace(buffer=self._repacked(right.buffer))
        if self.bfloat16 and min(sizes) >= _BFLOAT16_SIZE and not 0 < op.depth < _BFLOAT16_SIZE:
            left, right = (
                side._replace(buffer=self._repacked(side.buffer, side.depth_axis))
                for side in (left, right)
            )
        buffers = {side.field: side.buffer for side in (left, right)}
        return replace(op, left=buffers["left"], right=buffers["right"])

    def _repacked(self, source: Buffer, paired_axis: int | None = None) -> Buffer:
        """A copy with the other axis contiguous or, given an axis, with pairs along it."""
        if (source, paired_axis) not in self.copies:
            axis = self.layout.inner_axis(source)
            if paired_axis is None:
                copy = Repacked(source.shape, inner_axis=1 - axis)
                self.pending.append(Copy(copy, source))
            else:
                copy = Repacked(source.shape, inner_axis=axis, paired_axis=paired_axis)
                self.pending.append(Pair(copy, source))
            self.copies[source, paired_axis] = copy
        return self.copies[source, paired_axis]
