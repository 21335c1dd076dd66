"""Chooses for each call whether a prediction runs on the GPU. It needs no GPU and no PyTorch."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from axonal.engine.buffers import Array, Buffer, Role
from axonal.engine.gpu.device import has_device
from axonal.engine.gpu.residency import holder_of
from axonal.engine.program import Executor, Matrix, Program

# A core takes some milliseconds for this many. Less does not repay the copies to the device.
LARGE_MULTIPLICATIONS = 1 << 28
# A batch is large, to fill the device, but its values stay within a quarter of a gigabyte.
_BATCH_VALUES, _MOST_ROWS = 1 << 26, 4096


def is_worth_a_gpu(multiplications: int) -> bool:
    """Whether a prediction is large, and there is a GPU."""
    return multiplications >= LARGE_MULTIPLICATIONS and has_device()


class EitherDevice(Executor):
    """For a program whose rows are independent, and which changes no array.

    It runs on the GPU while the weights are there, or if the input is large and there is a GPU.
    Sparse input stays on the CPU, and so does all input once the GPU has failed.
    """

    def __init__(
        self,
        program: Program,
        arrays: Mapping[Buffer, Array],
        row_multiplications: int,
        on_cpu: Callable[[Program, Mapping[Buffer, Array]], Executor],
    ) -> None:
        self._program, self._arrays, self._on_cpu = program, arrays, on_cpu
        self._row_multiplications = row_multiplications
        self._on_gpu: Executor | None = None
        self._batch, self._has_failed = 0, False

    @cached_property
    def _cpu(self) -> Executor:
        return self._on_cpu(self._program, self._arrays)

    @cached_property
    def _largest_batch(self) -> int:
        written = {b for op in self._program.ops for b in op.writes if b.role is Role.SCRATCH}
        row_values = sum(buffer.sites * buffer.shape[1] for buffer in written if buffer.batched)
        return min(max(1, _BATCH_VALUES // row_values), _MOST_ROWS)

    def _gpu(self, rows: int) -> Executor:
        """Its batch grows with the input, since each member of an ensemble has one to validate."""
        from axonal.engine.gpu.executor import GpuExecutor

        batch = min(max(1, rows), self._largest_batch)
        if self._on_gpu is None or batch > self._batch:
            self._on_gpu = GpuExecutor(replace(self._program, batch_size=batch), self._arrays)
            self._batch = batch
        return self._on_gpu

    def _try_gpu(
        self, feeds: Sequence[Matrix], order: Array | None = None, settings: Array | None = None
    ) -> float | None:
        """The run's total, or None if the CPU has to do the work."""
        holders = set(filter(None, map(holder_of, self._arrays.values())))
        rows = feeds[0].shape[0]
        is_dense = self._program.feeds[0].role is not Role.SPARSE_FEED
        if (
            is_dense
            and not self._has_failed
            and (holders or is_worth_a_gpu(rows * self._row_multiplications))
        ):
            try:
                return self._gpu(rows).run(feeds, order, settings)
            except Exception as error:  # It may be full. CUDA and Triton raise errors of any kind.
                self._on_gpu, self._has_failed = None, True
                warnings.warn(f"Predicting on the CPU, since the GPU failed: {error}", stacklevel=1)
        for holder in holders:
            holder.download()
        return None

    def run(
        self,
        feeds: Sequence[Matrix],
        order: Array | None = None,
        settings: Array | None = None,
        threads: int = 1,
    ) -> float:
        total = self._try_gpu(feeds, order, settings)
        return self._cpu.run(feeds, order, settings, threads) if total is None else total

    def transform(self, source: Array, output: Array) -> float:
        # A new view, since a caller may fill one array again and again.
        total = self._try_gpu((source[:], output))
        return self._cpu.transform(source, output) if total is None else total
