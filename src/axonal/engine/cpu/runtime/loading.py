"""One executor's copy of a plan: its memory, and the plan's records with real addresses."""

from collections.abc import Mapping
from itertools import count

import numpy as np

from axonal.engine.buffers import Array, Buffer, Role, aligned_zeros
from axonal.engine.cpu.codegen.records import WORD_BYTES, Feed
from axonal.engine.cpu.planning.cache import find_plan
from axonal.engine.cpu.planning.linking import Block, placeholder
from axonal.engine.cpu.planning.schedule import LINE_WORDS, Schedule
from axonal.engine.program import Program


class LoadedSchedule:
    """Owns the runner's `ScheduleRecord` at `address`."""

    def __init__(self, schedule: Schedule, addresses: Array) -> None:
        words, first = schedule.records.load(addresses.copy()), placeholder(Block.SCHEDULE)
        self.address = words.ctypes.data + schedule.address - first
        self._counts = schedule.counts_per_pass
        start = (schedule.counters - first) // WORD_BYTES
        self._counters = words[start::LINE_WORDS][: len(self._counts)]

    def count_from(self, first_pass: int) -> None:
        """Sets the counters as if this schedule had run all passes before that one."""
        self._counters[:] = first_pass * self._counts


class LoadedPlan:
    """Owns all the memory that its schedules point into."""

    def __init__(self, program: Program, arrays: Mapping[Buffer, Array]) -> None:
        plan, own = find_plan(program, arrays)
        self.plan = plan
        self._block = aligned_zeros(plan.memory.size, program.dtype)
        self.feeds = np.zeros((len(program.feeds), len(Feed._fields)), np.int64)
        self.totals = aligned_zeros(max(1, plan.total_lines) * LINE_WORDS, np.float64)[::LINE_WORDS]
        """The parts of the program's total. They are the same for any number of threads."""
        self._given = [arrays[own[buffer]] for buffer in plan.memory.given]
        blocks = self._block, self.feeds, self.totals, *self._given
        self.addresses = np.array([0] * Block.SCRATCH + [a.ctypes.data for a in blocks], np.int64)
        self._records = plan.records.load(self.addresses)
        self.schedules: dict[int, LoadedSchedule] = {}
        self._sums: list[Array] = []
        self._carried: list[tuple[Array, Array]] = []
        for buffer in plan.memory.scratch:
            if buffer.role is not Role.SCRATCH:
                self._prepare(buffer, own.get(buffer, buffer), arrays)

    def _prepare(self, buffer: Buffer, own: Buffer, arrays: Mapping[Buffer, Array]) -> None:
        layout, stored = self.plan.layout, self.stored(buffer)
        by_rows = stored if layout.inner_axis(buffer) else stored.swapaxes(2, 3)
        if buffer.role is Role.CONSTANT:
            rows = None if buffer.batched else buffer.shape[0]
            by_rows[:, :, :rows, : buffer.shape[1]] = own.values
        else:
            self._sums.append(stored)
        if own in arrays:
            for chunk, start in zip(by_rows[:, 0], count(0, layout.chunk_rows)):
                given = arrays[own][start : start + layout.chunk_rows]
                self._carried.append((given, chunk[: len(given), : given.shape[1]]))

    def stored(self, buffer: Buffer) -> Array:
        """The memory of one of the plan's scratch buffers, in `Layout.stored_shape`."""
        span, shape = self.plan.memory.scratch[buffer]
        return self._block[span].reshape(shape)

    def schedule(self, threads: int) -> LoadedSchedule:
        if threads not in self.schedules:
            self.schedules[threads] = LoadedSchedule(self.plan.schedule(threads), self.addresses)
        return self.schedules[threads]

    def begin_run(self) -> None:
        for array in (self.totals, *self._sums):
            array.fill(0)
        for given, own in self._carried:
            own[...] = given

    def end_run(self) -> float:
        """Returns the program's total."""
        for given, own in self._carried:
            given[...] = own
        total = float(np.add.reduce(self.totals))
        self.totals.fill(0)
        return total
