"""Prepares a program for the compiled runner, and drives the runner from Python."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numba
import numpy as np

from axonal.engine.buffers import LINE_BYTES, Array, Buffer, Role, allocate_block
from axonal.engine.cpu import compiler, runner
from axonal.engine.cpu.layout import Layout, Memory
from axonal.engine.cpu.lowering import Lowering
from axonal.engine.cpu.records import WORD_BYTES, Feed, Records
from axonal.engine.cpu.rewrites import accumulate_passes, repack
from axonal.engine.cpu.runner import Job, Phase, Plan, Shortcut, Task
from axonal.engine.cpu.schedule import Item, PlannedTask, cost_of, schedule
from axonal.engine.cpu.target import instruction_set
from axonal.engine.cpu.threads import Pacer, Team
from axonal.engine.fusion import fuse
from axonal.engine.program import Executor, Program

# Costs are in vector instructions, of which a core does several in a nanosecond.
# With less work than this between two barriers, a thread costs more than it saves.
_THREAD_COST = 15_000
# With more than this it always gains. In between, short slices are timed to find out.
_SURE_THREAD_COST = 150_000
_PACED_SLICE_COST = 20_000_000
# Starting a thread takes about as long as this.
_START_COST = 2_000_000
# Python sees Ctrl-C only between slices of a run.
_SLICE_COST = 500_000_000
_NAP_SECONDS = 50e-6


class CpuExecutor(Executor):
    def __init__(self, program: Program, arrays: Mapping[Buffer, Array]) -> None:
        self._program = program
        self._layout = layout = Layout(program.batch_size, program.dtype)
        bfloat16 = (
            program.bfloat16 and program.dtype == np.float32 and instruction_set().has_bfloat16
        )
        every_pass, closing = program.ops, []
        if layout.passes_per_batch > 1:
            every_pass, closing = accumulate_passes(program.ops)
        closing = fuse(repack(closing, layout, bfloat16))
        ops = fuse(repack(every_pass, layout, bfloat16), (b for op in closing for b in op.reads))
        ops += closing
        used = dict.fromkeys(buffer for op in ops for buffer in op.reads + op.writes)
        self.memory = Memory(layout, used, arrays)
        self._partial_sums = [a for b, a in self.memory.scratch.items() if b.role is Role.STATE]
        self._records = Records()
        self._feeds = np.zeros((len(program.feeds), len(Feed._fields)), np.int64)
        self._feed_addresses = [row.ctypes.data for row in self._feeds]
        feeds = dict(zip(program.feeds, self._feed_addresses, strict=True))
        lowering = Lowering(layout, self.memory, self._records, feeds, program.settings)
        items = [Item(op, lowering.lower(op), op in closing) for op in ops]
        self._pass_cost = sum(cost_of(item.work, layout.pass_rows) for item in items)
        phases = schedule(items, layout)
        self._phase_cost = self._pass_cost / len(phases)
        self._useful_threads = min(
            max(map(len, phases)), max(1, int(self._phase_cost / _THREAD_COST))
        )
        self._plan = self._write_plan(phases)
        self._runner = compiler.kernel(runner.run_passes)
        self._run_passes = self._runner.ctypes
        self._team, self._pacer = Team(self._useful_threads), Pacer()

    def _write_plan(self, phases: Sequence[Sequence[PlannedTask]]) -> int:
        add, layout = self._records.add, self._layout
        task_count = sum(map(len, phases))
        # A cache line for each, or threads would fight over them.
        line = LINE_BYTES // WORD_BYTES
        self._counters, totals = allocate_block(
            [(task_count + len(phases), line), (task_count, line)], np.int64
        )
        self._totals = totals.view(np.float64)[:, 0]
        counters, slots = (
            iter(range(array.ctypes.data, array.ctypes.data + array.nbytes, LINE_BYTES))
            for array in (self._counters, totals)
        )
        self._counts_per_pass = np.array([n for p in phases for n in (*[1] * len(p), len(p))])
        written = []
        for phase in phases:
            tasks = [
                Task(add(*calls), len(calls), chunk, closing, next(counters), next(slots))
                for calls, chunk, closing in phase
            ]
            written.append(Phase(add(*tasks), len(tasks), next(counters)))
        sizes = layout.pass_rows, layout.passes_per_batch, layout.chunk_rows
        return add(Plan(add(*written), len(written), self._program.batch_size, *sizes))

    def run(
        self,
        feeds: Sequence[Any],
        order: Array | None = None,
        settings: Array | None = None,
        threads: int = 1,
    ) -> float:
        program = self._program
        rows = feeds[0].shape[0] if order is None else len(order)
        steps = -(-rows // program.batch_size)
        self._feeds[:] = [self._describe(*pair) for pair in zip(program.feeds, feeds, strict=True)]
        job = Job(rows, 0, 0, 0, 0, 0, 0, 1)
        if order is not None:
            order = np.ascontiguousarray(order, np.int64)
            job = job._replace(order=order.ctypes.data)
        if program.settings:
            settings = np.ascontiguousarray(settings, program.dtype)
            if settings.shape != (steps, len(program.settings)):
                raise ValueError(
                    "The settings need a row for each step, a column for each setting."
                )
            job = job._replace(settings=settings.ctypes.data, settings_stride=settings.strides[0])
        for array in (self._counters, self._totals, *self._partial_sums):
            array.fill(0)
        passes = steps * self._layout.passes_per_batch
        threads = min(threads, self._useful_threads, int(passes * self._pass_cost / _START_COST))
        self._run_slices(job._replace(threads=max(1, threads)), passes)
        total = float(self._totals.sum())
        self._totals.fill(0)
        return total

    def _describe(self, buffer: Buffer, feed: Any) -> Feed:
        """Kernels trust what this returns, so it checks the form of the user's array."""
        dtype = self._program.dtype
        if feed.dtype != dtype or feed.shape[1:] != buffer.shape[1:]:
            raise ValueError(f"Expected {buffer.shape[1]} columns of {dtype}.")
        if buffer.role is Role.SPARSE_FEED:
            parts = feed.data, feed.indices, feed.indptr
            if feed.indices.dtype != feed.indptr.dtype or not all(
                p.flags.contiguous for p in parts
            ):
                raise ValueError("Expected a CSR matrix with contiguous arrays and one index type.")
            values, columns, row_starts = (part.ctypes.data for part in parts)
            return Feed(values, 0, columns, row_starts, feed.indices.itemsize)
        if feed.strides[1] != dtype.itemsize and feed.shape[1] > 1:
            raise ValueError("Expected each row to be contiguous.")
        return Feed(feed.ctypes.data, feed.strides[0])

    def _run_slices(self, job: Job, passes: int) -> None:
        paced = job.threads > 1 and self._phase_cost < job.threads * _SURE_THREAD_COST
        slices = math.ceil(passes * self._pass_cost / (_PACED_SLICE_COST if paced else _SLICE_COST))
        length = -(-passes // max(1, slices))
        for start in range(0, passes, length):
            end = min(start + length, passes)
            threads = 1 if paced and not self._pacer.wants_helpers() else job.threads
            if threads > 1 and start:
                # A lone thread keeps no counts.
                self._counters[:, 0] = start * self._counts_per_pass
            began = time.perf_counter()
            part = job._replace(first_pass=start, end_pass=end, threads=threads)
            self._team.run(partial(self._work, part), threads)
            self._pacer.record(threads > 1, (time.perf_counter() - began) / (end - start))

    def _work(self, job: Job, thread: int) -> None:
        reached = job.first_pass
        while True:
            records = Records()
            address = records.add(job._replace(first_pass=reached, thread=thread))
            reached = self._run_passes(self._plan, address)
            if reached == job.end_pass:
                return
            time.sleep(_NAP_SECONDS)

    def transform(self, source: Array, output: Array) -> float:
        function, arguments = self._shortcut
        return function(arguments, source, output)

    @cached_property
    def _shortcut(self) -> tuple[Any, int]:
        number = numba.from_dtype(self._program.dtype)
        source, output = (numba.types.Array(number, 2, "C", readonly=r) for r in (True, False))
        function = compiler.entry_point(
            runner.transform, numba.float64(numba.int64, source, output)
        )
        totals = self._totals.ctypes.data, len(self._totals)
        source_feed, output_feed = self._feed_addresses
        shortcut = Shortcut(self._runner.address, self._plan, source_feed, output_feed, *totals)
        return function, self._records.add(shortcut)
