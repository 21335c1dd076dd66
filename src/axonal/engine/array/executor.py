"""Every op in a line or two of NumPy. It runs programs unfused, as the CPU executor's oracle."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from axonal.engine.buffers import ROWS, Array, Buffer, Role, Shape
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
from axonal.engine.program import Executor, Program
from axonal.formulas.noise import NOISE_RANGE


class ArrayExecutor(Executor):
    def __init__(self, program: Program, arrays: Mapping[Buffer, Array]) -> None:
        self._program = program
        self._arrays = arrays

    def run(
        self,
        feeds: Sequence[Any],
        order: Array | None = None,
        settings: Array | None = None,
        threads: int = 1,
    ) -> float:
        program = self._program
        rows = feeds[0].shape[0] if order is None else len(order)
        total = 0.0
        for index, start in enumerate(range(0, rows, program.batch_size)):
            positions = np.arange(start, min(start + program.batch_size, rows))
            step = _Step(self._arrays, positions, program.dtype)
            for buffer, feed in zip(program.feeds, feeds, strict=True):
                step[buffer] = (
                    feed[start : positions[-1] + 1] if order is None else feed[order[positions]]
                )
            if settings is not None:
                step.update(zip(program.settings, settings[index], strict=True))
            # Overflow shows in the total, which callers check.
            with np.errstate(all="ignore"):
                for op in program.ops:
                    step.perform(op)
            total += step.total
        return total


class _Step(dict[Buffer, Any]):
    """The arrays of one step. Scratch and constants appear when they are first used.

    With a grid, an array is (sites, rows, columns).
    """

    def __init__(
        self, arrays: Mapping[Buffer, Array], positions: Array, dtype: np.dtype[Any]
    ) -> None:
        super().__init__({b: a[: len(positions)] if b.batched else a for b, a in arrays.items()})
        self.positions = positions
        self.dtype = dtype
        self.total = 0.0
        self.sites = slice(None)

    def __missing__(self, buffer: Buffer) -> Array:
        shape = self.sized(buffer.shape, buffer.grid)
        self[buffer] = np.full(shape, buffer.values, self.dtype)
        return self[buffer]

    def sized(self, shape: Shape, grid: Shape) -> Shape:
        sites = (math.prod(grid),) if grid else ()
        return (*sites, *(len(self.positions) if size == ROWS else size for size in shape))

    def here(self, buffer: Buffer) -> Any:
        return self[buffer][self.sites] if buffer.grid else self[buffer]

    def tapped(self, buffer: Buffer, sites: Array, outside: float = 0.0) -> Iterator[Array]:
        """For each tap, what the present sites read through it."""
        for tap in sites[self.sites].T:
            yield np.where(tap[:, None, None] < 0, outside, self[buffer][tap])

    def perform(self, op: Op) -> None:
        here = self.here
        match op:
            case Map():
                inputs = [here(buffer).copy() for buffer in op.inputs]
                for buffer, result in op.apply(*inputs).items():
                    if buffer.role is Role.TOTAL:
                        terms = np.broadcast_to(result, self.sized(op.shape, op.grid))
                        self.total += terms.sum(dtype=float)
                    else:
                        here(buffer)[...] = result
            case Convolution():
                here(op.output)[...] = self.convolve(op)
            case MatMul():
                left = self[op.left].T if op.transpose_left else self[op.left]
                right = self[op.right].T if op.transpose_right else self[op.right]
                self[op.output][...] = left @ right
            case Reduce():
                here(op.output)[..., 0] = getattr(np, op.kind)(here(op.source), axis=-1)
            case Copy():
                columns = here(op.source)[..., op.source_start :][..., : op.width]
                here(op.output)[..., op.output_start :][..., : op.width] = columns
            case Lookup():
                self.look_up(op)
            case RowNumbers():
                self[op.output][:, 0] = self.positions % NOISE_RANGE
            case Pool():
                self.pool(op)
            case SiteSum():
                self[op.output] = self[op.source].sum(axis=0)
            case Reshape() if op.source.grid:
                self[op.output] = np.concatenate(self[op.source], axis=1)
            case Reshape():
                self[op.output] = np.stack(np.hsplit(self[op.source], op.output.sites))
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

    def convolve(self, op: Convolution) -> Any:
        window, right = op.window, self[op.right]
        taps = self.tapped(op.left, window.readers if op.transpose_right else window.sources)
        if op.transpose_left:
            return np.concatenate([np.tensordot(x, right, ((0, 1), (0, 1))) for x in taps])
        pairs = zip(taps, np.vsplit(right, window.taps), strict=True)
        return sum(x @ (weights.T if op.transpose_right else weights) for x, weights in pairs)

    def pool(self, op: Pool) -> None:
        sites = op.window.readers if op.backward else op.window.sources
        takes_maximum = op.kind == "max" and not op.backward
        taps = np.stack([*self.tapped(op.source, sites, -math.inf if takes_maximum else 0.0)])
        if op.winners and op.backward:
            taps *= [won == tap for tap, won in enumerate(self.tapped(op.winners, sites))]
        elif op.winners:
            self.here(op.winners)[...] = taps.argmax(axis=0)
        self.here(op.output)[...] = taps.max(axis=0) if takes_maximum else taps.sum(axis=0)

    def warp(self, op: Warp) -> None:
        def neighbours(buffer: Buffer, size: int) -> list[tuple[Array, Any]]:
            inside = np.clip(np.nan_to_num(self[buffer]), 0, size - 1)
            below = np.floor(inside if op.smooth else inside + 0.5).astype(int)
            share = (inside - below) * op.smooth
            return [(below, 1 - share), (np.minimum(below + 1, size - 1), share)]

        height, width = op.source.grid
        for row, row_share in neighbours(op.down, height):
            for column, column_share in neighbours(op.across, width):
                corner = np.take_along_axis(self[op.source], row * width + column, axis=0)
                self[op.output] += row_share * column_share * corner

    def look_up(self, op: Lookup) -> None:
        table = self[op.output if op.mode == "gradient" else op.source]
        positions = np.clip(np.nan_to_num(self[op.positions]), 0, len(table) - 1).repeat(
            op.width, 1
        )
        rows = np.minimum(positions.astype(int), len(table) - 2)
        columns = np.arange(positions.shape[1]) % (op.width if op.shared else positions.shape[1])
        share = positions - rows
        if op.mode == "gradient":
            np.add.at(table, (rows, columns), (1 - share) * self[op.source])
            np.add.at(table, (rows + 1, columns), share * self[op.source])
        else:
            slope = table[rows + 1, columns] - table[rows, columns]
            self[op.output][...] = (
                slope if op.mode == "slope" else table[rows, columns] + share * slope
            )
