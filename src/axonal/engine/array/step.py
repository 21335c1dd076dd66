"""Every op in a line or two of array code: the definition of what it does."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from axonal.engine.buffers import ROWS, Array, Buffer, FloatType, Role, Shape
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
    Take,
    UpdateRows,
    Warp,
)
from axonal.formulas.noise import NOISE_RANGE


class Step(dict[Buffer, Array]):
    """The arrays of one step, each (sites, rows, columns). Scratch appears when it is used."""

    def __init__(self, arrays: Mapping[Buffer, Array], positions: Array, dtype: FloatType) -> None:
        rows = slice(len(positions))
        super().__init__({b: a[:, rows] if b.batched else a for b, a in arrays.items()})
        self.positions, self.dtype = positions, dtype
        self.total = 0.0
        self.sites = slice(None)

    def __missing__(self, buffer: Buffer) -> Array:
        self[buffer] = self.zeros(buffer.shape, buffer.grid)
        if buffer.role is Role.CONSTANT:
            self[buffer][...] = buffer.values
        return self[buffer]

    def zeros(self, shape: Shape, grid: Shape) -> Array:
        sizes = (len(self.positions) if size == ROWS else size for size in shape or (1, 1))
        return np.zeros((math.prod(grid), *sizes), self.dtype)

    def here(self, buffer: Buffer) -> Array:
        return self[buffer][self.sites] if buffer.grid else self[buffer]

    def tapped(self, buffer: Buffer, sites: Array, outside: float = 0.0) -> Iterator[Array]:
        """For each tap, what the present sites read through it."""
        for tap in sites[self.sites].T:
            yield np.where(tap[:, None, None] < 0, outside, self[buffer][tap])

    def perform(self, op: Op) -> None:
        here = self.here
        match op:
            case Map():
                for buffer, result in op.apply(*(here(b).copy() for b in op.inputs)).items():
                    if buffer.role is Role.TOTAL:
                        terms = self.zeros(op.shape, op.grid) + result
                        self.total += float(terms.sum(dtype=np.float64))
                    else:
                        here(buffer)[...] = result
            case Convolution():
                self.convolve(op)
            case MatMul():
                left, right = self[op.left], self[op.right]
                right = right.mT if op.transpose_right else right
                if op.left.role is Role.SPARSE_FEED:
                    self[op.output][...] = (left.T if op.transpose_left else left) @ right[0]
                else:
                    self[op.output][...] = (left.mT if op.transpose_left else left) @ right
            case Reduce():
                source = here(op.source)
                here(op.output)[..., 0] = source.sum(-1) if op.kind == "sum" else source.max(-1)
            case Copy():
                columns = here(op.source)[..., op.source_start :][..., : op.width]
                here(op.output)[..., op.output_start :][..., : op.width] = columns
            case Lookup():
                self.look_up(op)
            case Take():
                places = np.nan_to_num(self[op.places]).clip(0, op.source.shape[1] - 1)
                self[op.output][...] = np.take_along_axis(self[op.source], places.astype(int), -1)
            case UpdateRows():
                self.update_rows(op)
            case RowNumbers():
                self[op.output][..., 0] = self.positions % NOISE_RANGE
            case Pool():
                self.pool(op)
            case SiteSum():
                self[op.output][0] = self[op.source].sum(0)
            case Reshape():
                target, source = (self[b].swapaxes(0, 1) for b in (op.output, op.source))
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

    def convolve(self, op: Convolution) -> None:
        window, right, output = op.window, self[op.right], self.here(op.output)
        taps = self.tapped(op.left, window.readers if op.transpose_right else window.sources)
        if op.transpose_left:
            output[0] = np.concatenate([(x.mT @ right).sum(axis=0) for x in taps])
        else:
            pairs = zip(taps, np.split(right, window.taps, axis=1), strict=True)
            output[...] = sum(x @ (part.mT if op.transpose_right else part) for x, part in pairs)

    def pool(self, op: Pool) -> None:
        sites = op.window.readers if op.backward else op.window.sources
        takes_maximum = op.kind == "max" and not op.backward
        taps = np.stack([*self.tapped(op.source, sites, -math.inf if takes_maximum else 0.0)])
        if op.winners and op.backward:
            taps *= np.stack([won == n for n, won in enumerate(self.tapped(op.winners, sites))])
        elif op.winners:
            self.here(op.winners)[...] = taps.argmax(0)
        self.here(op.output)[...] = taps.max(0) if takes_maximum else taps.sum(0)

    def warp(self, op: Warp) -> None:
        def neighbours(buffer: Buffer, size: int) -> list[tuple[Array, Array | float]]:
            inside = np.nan_to_num(self[buffer]).clip(0, size - 1)
            below = (inside if op.smooth else inside + 0.5).astype(int)
            if not op.smooth:
                return [(below, 1)]
            return [(below, 1 - (inside - below)), ((below + 1).clip(0, size - 1), inside - below)]

        height, width = op.source.grid
        for row, row_share in neighbours(op.down, height):
            for column, column_share in neighbours(op.across, width):
                corner = np.take_along_axis(self[op.source], row * width + column, 0)
                self[op.output] += row_share * column_share * corner

    def update_rows(self, op: UpdateRows) -> None:
        self[op.gradient.output][...] = 0
        self.look_up(op.gradient)
        last = op.gradient.output.shape[0] - 1
        positions = np.nan_to_num(self[op.gradient.positions]).clip(0, last)
        rows = np.union1d(np.floor(positions), np.ceil(positions)).astype(int)
        inputs = (self[b][:, rows] if b.shape else self[b] for b in op.update.inputs)
        for buffer, result in op.update.apply(*inputs).items():
            self[buffer][:, rows] = result

    def look_up(self, op: Lookup) -> None:
        table = self[op.output if op.mode == "gradient" else op.source][0]
        columns = np.arange(op.positions.shape[1] * op.width)
        positions = np.nan_to_num(self[op.positions][0][:, columns // op.width])
        positions = positions.clip(0, len(table) - 1)
        rows = positions.astype(int).clip(0, len(table) - 2)
        columns, share = columns % op.width if op.shared else columns, positions - rows
        if op.mode == "gradient":
            np.add.at(table, (rows, columns), (1 - share) * self[op.source][0])
            np.add.at(table, (rows + 1, columns), share * self[op.source][0])
        else:
            low, high = table[rows, columns], table[rows + 1, columns]
            self[op.output][0] = high - low if op.mode == "slope" else low + share * (high - low)
