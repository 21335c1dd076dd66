"""Every op in a line or two of array code: the definition of what it does."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import ROWS, Buffer, Role, Shape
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
    Reshape,
    RowNumbers,
    SiteSum,
    Warp,
)
from axonal.formulas.noise import NOISE_RANGE


class Step(dict[Buffer, Any]):
    """The arrays of one step, each (members, sites, rows, columns). Scratch appears when used.

    The members are networks that run the same program. For a library other than NumPy, a subclass
    sets `xp` and overrides the methods up to `convolve`.
    """

    xp: Any = np

    def __init__(self, arrays: Mapping[Buffer, Any], positions: Any, members: int, dtype: Any):
        rows = slice(len(positions))
        super().__init__({b: a[:, :, rows] if b.batched else a for b, a in arrays.items()})
        self.positions, self.members, self.dtype = positions, members, dtype
        self.total = self.zeros((members,))
        self.sites = slice(None)

    def zeros(self, shape: Shape) -> Any:
        return np.zeros(shape, self.dtype)

    def constant(self, values: ArrayLike) -> Any:
        return np.asarray(values)

    def whole(self, numbers: Any) -> Any:
        return numbers.astype(int)

    def gather(self, array: Any, places: Any, axis: int) -> Any:
        return np.take_along_axis(array, places, axis)

    def add_at(self, array: Any, places: Any, values: Any) -> None:
        """Along the last axis."""
        np.add.at(array, (np.arange(len(array))[:, None], places), values)

    def apply(self, op: Map, inputs: list[Any]) -> dict[Buffer, Any]:
        return op.apply(*(array.copy() for array in inputs))

    def convolve(self, op: Convolution) -> Any:
        window, right = op.window, self[op.right]
        taps = self.tapped(op.left, window.readers if op.transpose_right else window.sources)
        if op.transpose_left:
            return np.concatenate([(x.mT @ right).sum(axis=1, keepdims=True) for x in taps], axis=2)
        pairs = zip(taps, np.split(right, window.taps, axis=2), strict=True)
        return sum(x @ (weights.mT if op.transpose_right else weights) for x, weights in pairs)

    def __missing__(self, buffer: Buffer) -> Any:
        self[buffer] = self.zeros(self.sized(buffer.shape, buffer.grid))
        if buffer.role is Role.CONSTANT:
            self[buffer][...] = self.constant(buffer.values)
        return self[buffer]

    def sized(self, shape: Shape, grid: Shape) -> Shape:
        sizes = (len(self.positions) if size == ROWS else size for size in shape or (1, 1))
        return self.members, math.prod(grid), *sizes

    def here(self, buffer: Buffer) -> Any:
        return self[buffer][:, self.sites] if buffer.grid else self[buffer]

    def tapped(self, buffer: Buffer, sites: Any, outside: float = 0.0) -> Iterator[Any]:
        """For each tap, what the present sites read through it."""
        for tap in map(self.constant, sites[self.sites].T):
            yield self.xp.where(tap[:, None, None] < 0, outside, self[buffer][:, tap])

    def perform(self, op: Op) -> None:
        here, xp = self.here, self.xp
        match op:
            case Map():
                for buffer, result in self.apply(op, list(map(here, op.inputs))).items():
                    if buffer.role is Role.TOTAL:
                        terms = self.zeros(self.sized(op.shape, op.grid)) + result
                        self.total = self.total + terms.sum((1, 2, 3), dtype=xp.float64)
                    else:
                        here(buffer)[...] = result
            case Convolution():
                here(op.output)[...] = self.convolve(op)
            case MatMul():
                left, right = self[op.left], self[op.right]
                right = right.mT if op.transpose_right else right
                if op.left.role is Role.SPARSE_FEED:
                    self[op.output][...] = (left.T if op.transpose_left else left) @ right[0, 0]
                else:
                    self[op.output][...] = (left.mT if op.transpose_left else left) @ right
            case Reduce():
                combine = xp.sum if op.kind == "sum" else xp.amax
                here(op.output)[..., 0] = combine(here(op.source), -1)
            case Copy():
                columns = here(op.source)[..., op.source_start :][..., : op.width]
                here(op.output)[..., op.output_start :][..., : op.width] = columns
            case Lookup():
                self.look_up(op)
            case RowNumbers():
                self[op.output][..., 0] = self.positions % NOISE_RANGE
            case Pool():
                self.pool(op)
            case SiteSum():
                self[op.output][:, 0] = self[op.source].sum(1)
            case Reshape():
                target, source = (self[b].swapaxes(1, 2) for b in (op.output, op.source))
                target[...] = source.reshape(target.shape)
            case Warp():
                self.warp(op)
            case Repeat():
                for site in range(math.prod(op.grid))[:: -1 if op.backward else 1]:
                    self.sites = slice(site, site + 1)
                    for inner in op.body:
                        self.perform(inner)
                self.sites = slice(None)
            case _:
                raise TypeError(f"Unknown op {op!r}.")

    def pool(self, op: Pool) -> None:
        xp, sites = self.xp, op.window.readers if op.backward else op.window.sources
        takes_maximum = op.kind == "max" and not op.backward
        taps = xp.stack([*self.tapped(op.source, sites, -math.inf if takes_maximum else 0.0)])
        if op.winners and op.backward:
            taps = taps * xp.stack(
                [won == n for n, won in enumerate(self.tapped(op.winners, sites))]
            )
        elif op.winners:
            self.here(op.winners)[...] = taps.argmax(0)
        self.here(op.output)[...] = xp.amax(taps, 0) if takes_maximum else taps.sum(0)

    def warp(self, op: Warp) -> None:
        def neighbours(buffer: Buffer, size: int) -> list[tuple[Any, Any]]:
            inside = self.xp.nan_to_num(self[buffer]).clip(0, size - 1)
            below = self.whole(inside if op.smooth else inside + 0.5)
            if not op.smooth:
                return [(below, 1)]
            return [(below, 1 - (inside - below)), ((below + 1).clip(0, size - 1), inside - below)]

        height, width = op.source.grid
        for row, row_share in neighbours(op.down, height):
            for column, column_share in neighbours(op.across, width):
                corner = self.gather(self[op.source], row * width + column, 1)
                self[op.output] += row_share * column_share * corner

    def look_up(self, op: Lookup) -> None:
        table = self[op.output if op.mode == "gradient" else op.source]
        (length, stride), flat = table.shape[2:], table.reshape(self.members, -1)
        columns = np.arange(op.positions.shape[1] * op.width)
        positions = self[op.positions][..., self.constant(columns // op.width)]
        positions = self.xp.nan_to_num(positions).clip(0, length - 1)
        rows = self.whole(positions).clip(0, length - 2)
        starts = rows * stride + self.constant(columns % op.width if op.shared else columns)
        starts, share = (array.reshape(self.members, -1) for array in (starts, positions - rows))
        if op.mode == "gradient":
            gradient = self[op.source].reshape(self.members, -1)
            self.add_at(flat, starts, (1 - share) * gradient)
            self.add_at(flat, starts + stride, share * gradient)
        else:
            low, high = (self.gather(flat, places, 1) for places in (starts, starts + stride))
            result = high - low if op.mode == "slope" else low + share * (high - low)
            self[op.output][...] = result.reshape(rows.shape)
