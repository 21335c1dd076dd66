"""Runs programs unfused in NumPy, as the oracle for the other executors."""

from collections.abc import Mapping, Sequence

import numpy as np

from axonal.engine.array.step import Step
from axonal.engine.buffers import Array, Buffer, Role
from axonal.engine.program import Executor, Matrix, Program


class ArrayExecutor(Executor):
    def __init__(self, program: Program, arrays: Mapping[Buffer, Array]) -> None:
        self.program = program
        self._arrays = {buffer: array[None] for buffer, array in arrays.items()}

    def run(
        self,
        feeds: Sequence[Matrix],
        order: Array | None = None,
        settings: Array | None = None,
        threads: int = 1,
    ) -> float:
        program = self.program
        rows = feeds[0].shape[0] if order is None else len(order)
        total = 0.0
        for index, start in enumerate(range(0, rows, program.batch_size)):
            positions = np.arange(start, min(start + program.batch_size, rows))
            step = Step(self._arrays, positions, program.dtype)
            for buffer, feed in zip(program.feeds, feeds, strict=True):
                batch = feed[start : positions[-1] + 1] if order is None else feed[order[positions]]
                step[buffer] = batch if buffer.role is Role.SPARSE_FEED else batch[None]
            if settings is not None:
                step.update(zip(program.settings, settings[index], strict=True))
            # Overflow shows in the total, which callers check.
            with np.errstate(all="ignore"):
                for op in program.ops:
                    step.perform(op)
            total += step.total
        return total
