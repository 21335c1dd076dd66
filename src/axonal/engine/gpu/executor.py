"""Runs a program on the GPU, alone or for many members of an ensemble in the same launches."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch

from axonal.engine.buffers import Array, Buffer, NumberType
from axonal.engine.gpu.device import allocate, find_device, upload, upload_feed
from axonal.engine.gpu.kernels import addressing
from axonal.engine.gpu.plan import LaunchPlan
from axonal.engine.gpu.replay import Replay
from axonal.engine.gpu.storage import Storage
from axonal.engine.program import Executor, Matrix, Program

# Each length of a last batch has launches of its own.
_MOST_REPLAYS = 8


class GpuExecutor(Executor):
    """It computes in float32, whatever the type of the program and of its arrays."""

    def __init__(self, program: Program, arrays: Mapping[Buffer, Array]) -> None:
        self.device, self.arrays = find_device(), arrays
        self.plan = LaunchPlan(program, arrays)

    @cached_property
    def _alone(self) -> "Stack":
        return Stack([self])

    def run(
        self,
        feeds: Sequence[Matrix],
        order: Array | None = None,
        settings: Array | None = None,
        threads: int = 1,
    ) -> float:
        order = np.arange(len(feeds[0])) if order is None else order
        return self._alone.run(feeds, [order], None if settings is None else [settings])[0]


class Stack:
    """Executors whose plans have one signature, as the members of each launch.

    They may differ in their arrays, constants, settings and order of rows.
    """

    def __init__(self, members: Sequence[GpuExecutor]) -> None:
        self._plan, self._device, self._count = members[0].plan, members[0].device, len(members)
        if any(member.plan.signature != self._plan.signature for member in members[1:]):
            raise ValueError("Only networks of one shape can share their launches.")
        plans, arrays = [m.plan for m in members], [m.arrays for m in members]
        self._storage = Storage(plans, arrays, self._device)
        self._written = {buffer for op in self._plan.program.ops for buffer in op.writes}
        self._changes_arrays = not self._written.isdisjoint(arrays[0])
        self._replays: dict[int, Replay] = {}

    def run(
        self, feeds: Sequence[Array], orders: Sequence[Array], settings: Sequence[Array] | None
    ) -> list[float]:
        """`Executor.run` for each member, on shared feeds and with orders of one length.

        A feed that the program writes takes the rows of the first member, then those of the next.
        """
        # Each thread has a current GPU of its own, on which Triton launches.
        with torch.cuda.device_of(self._storage.memory.floats):
            return self._run(feeds, orders, settings)

    def _run(
        self, feeds: Sequence[Array], orders: Sequence[Array], settings: Sequence[Array] | None
    ) -> list[float]:
        program, memory = self._plan.program, self._storage.memory
        order = np.array(orders, np.int64)
        whole, rest = divmod(order.shape[1], program.batch_size)
        shape = self._count, whole + bool(rest), len(program.settings)
        table = np.array(settings) if program.settings else np.empty(shape)
        if table.shape != shape:
            raise ValueError("The settings need a row for each step, a column for each setting.")
        pairs = list(zip(program.feeds, feeds, strict=True))
        tensors = [self._on_device(buffer, feed, order) for buffer, feed in pairs]
        given = upload(order, self._device), upload(table, self._device)
        memory.records.copy_(torch.from_numpy(self._records(*given, tensors)))
        memory.totals.zero_()
        self._storage.load()
        try:
            for rows, steps in ((program.batch_size, whole), (rest, int(rest > 0))):
                if steps:
                    self._replay(rows).advance(steps)
        finally:
            # This waits for the device, which reads this call's tensors until it is done.
            totals = memory.totals.tolist()
            if self._changes_arrays:
                self._storage.store()
        for (buffer, feed), tensor in zip(pairs, tensors, strict=True):
            if buffer in self._written:
                feed[...] = tensor.flatten(0, 1).cpu().numpy()
        return totals

    def _on_device(self, buffer: Buffer, feed: Array, order: Array) -> torch.Tensor:
        """(members, rows, columns). Kernels trust the result, so this checks the feed's form."""
        dtype = (
            np.dtype(np.uint8)
            if buffer.number_type is NumberType.BYTE
            else self._plan.program.dtype
        )
        if feed.dtype != dtype or feed.shape[1:] != buffer.shape[1:]:
            raise ValueError(f"Expected {buffer.shape[1]} columns of {dtype}.")
        if buffer in self._written:
            return allocate(
                (*order.shape, feed.shape[1]), torch.float32, self._device, "The result"
            )
        if order.size and not 0 <= order.min() <= order.max() < len(feed):
            raise IndexError(f"The order names rows outside the {len(feed)} of a feed.")
        return upload_feed(feed, self._device).expand(self._count, -1, -1)

    def _records(
        self, order: torch.Tensor, settings: torch.Tensor, feeds: Sequence[torch.Tensor]
    ) -> Array:
        records = np.zeros(self._storage.memory.records.shape, np.int64)
        fields = {
            addressing.ORDER_ADDRESS.value: order,
            addressing.SETTINGS_ADDRESS.value: settings,
        }
        for field, tensor in (*fields.items(), *enumerate(feeds, addressing.FEED_ADDRESSES.value)):
            member_bytes = tensor.stride(0) * tensor.element_size()
            records[:, field] = tensor.data_ptr() + member_bytes * np.arange(self._count)
        return records

    def _replay(self, rows: int) -> Replay:
        # Taken out and put back, so that the first is the one that has been unused for longest.
        replay = self._replays.pop(rows, None)
        if len(self._replays) == _MOST_REPLAYS:
            del self._replays[next(iter(self._replays))]
        replay = replay or Replay(self._plan.launches(rows, self._count), self._storage.memory)
        self._replays[rows] = replay
        return replay
