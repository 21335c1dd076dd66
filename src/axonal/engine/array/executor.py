"""Every op in a line or two of NumPy. It runs programs unfused, as the CPU executor's oracle."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from axonal.engine.buffers import ROWS, Array, Buffer, Role, Shape
from axonal.engine.ops import Copy, Lookup, Map, MatMul, Op, Reduce, RowNumbers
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
    """The arrays of one step. Scratch and constants appear when they are first used."""

    def __init__(
        self, arrays: Mapping[Buffer, Array], positions: Array, dtype: np.dtype[Any]
    ) -> None:
        super().__init__({b: a[: len(positions)] if b.batched else a for b, a in arrays.items()})
        self.positions = positions
        self.dtype = dtype
        self.total = 0.0

    def __missing__(self, buffer: Buffer) -> Array:
        self[buffer] = np.full(self.sized(buffer.shape), buffer.values, self.dtype)
        return self[buffer]

    def sized(self, shape: Shape) -> Shape:
        return tuple(len(self.positions) if size == ROWS else size for size in shape)

    def perform(self, op: Op) -> None:
        match op:
            case Map():
                inputs = [self[buffer].copy() for buffer in op.inputs]
                for buffer, result in op.apply(*inputs).items():
                    if buffer.role is Role.TOTAL:
                        self.total += np.broadcast_to(result, self.sized(op.shape)).sum(dtype=float)
                    else:
                        self[buffer][...] = result
            case MatMul():
                left = self[op.left].T if op.transpose_left else self[op.left]
                right = self[op.right].T if op.transpose_right else self[op.right]
                self[op.output][...] = left @ right
            case Reduce():
                self[op.output][:, 0] = getattr(np, op.kind)(self[op.source], axis=1)
            case Copy():
                columns = self[op.source][:, op.source_start :][:, : op.width]
                self[op.output][:, op.output_start :][:, : op.width] = columns
            case Lookup():
                self.look_up(op)
            case RowNumbers():
                self[op.output][:, 0] = self.positions % NOISE_RANGE
            case _:
                raise TypeError(f"Unknown op {op!r}.")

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
