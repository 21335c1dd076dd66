"""Prepares a program for the compiled runner, and drives the runner from Python."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import numba
import numpy as np

from axonal.engine.buffers import Array, Buffer, NumberType, Role
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.codegen.records import Feed, Records
from axonal.engine.cpu.runtime import runner
from axonal.engine.cpu.runtime.loading import LoadedPlan, LoadedSchedule
from axonal.engine.cpu.runtime.runner import Shortcut, Slice
from axonal.engine.cpu.runtime.threads import Team, ThreadTuner
from axonal.engine.program import Executor, Matrix, Program

# Costs are in vector instructions, of which a core does several in a nanosecond.
# With less work than this between two barriers, a thread costs more than it saves.
_THREAD_COST = 15_000
# With more than this it always gains. In between, short slices are timed to find out.
_SURE_THREAD_COST = 150_000
_TIMED_SLICE_COST = 20_000_000
# Starting a thread takes about as long as this.
_START_COST = 2_000_000
# Python sees Ctrl-C only between slices of a run.
_SLICE_COST = 500_000_000
_NAP_SECONDS = 50e-6


class CpuExecutor(Executor):
    def __init__(self, program: Program, arrays: Mapping[Buffer, Array]) -> None:
        self.program = program
        self.loaded = LoadedPlan(program, arrays)
        self.plan, self._records = self.loaded.plan, Records()
        self._runner = compiler.kernel(runner.run_passes)
        self._run_passes = self._runner.ctypes
        self._team, self._tuner = Team(), ThreadTuner()
        if program.fixed_weights:
            opening = LoadedSchedule(self.plan.opening_alone(), self.loaded.addresses)
            self._run_passes(opening.address, self._records.add(Slice(1, 0, 0, 0, 0, 1, 0, 1)))

    def run(
        self,
        feeds: Sequence[Matrix],
        order: Array | None = None,
        settings: Array | None = None,
        threads: int = 1,
    ) -> float:
        program = self.program
        rows = feeds[0].shape[0] if order is None else len(order)
        steps = -(-rows // program.batch_size)
        for record, buffer, feed in zip(self.loaded.feeds, program.feeds, feeds, strict=True):
            record[:] = self._describe(buffer, feed)
        order_address, settings_place = 0, (0, 0)
        if order is not None:
            order = np.ascontiguousarray(order, np.int64)
            order_address = order.ctypes.data
        if program.settings:
            settings = np.ascontiguousarray(settings, program.dtype)
            if settings.shape != (steps, len(program.settings)):
                raise ValueError(
                    "The settings need a row for each step, a column for each setting."
                )
            settings_place = settings.ctypes.data, settings.strides[0]
        self.loaded.begin_run()
        passes = steps * self.plan.layout.passes_per_batch
        # After a second Ctrl-C, a helper may still be reading these when this call is gone.
        self._in_use: object = feeds, order, settings
        self._run_slices(Slice(rows, order_address, *settings_place, 0, passes, 0, threads))
        self._in_use = None
        return self.loaded.end_run()

    def thread_choices(self, threads: int, passes: int) -> list[int]:
        """The counts of threads that are worth trying on a run, from the highest down."""
        cost = self.plan.pass_cost
        threads = int(min(threads, passes * cost / _START_COST, 1 + cost / _THREAD_COST))
        if threads < 2:
            return [1]
        schedule = self.plan.schedule(threads)
        choices = [min(threads, schedule.widest_phase, 1 + int(schedule.spare_cost / _THREAD_COST))]
        while self.plan.schedule(choices[-1]).spare_cost < (choices[-1] - 1) * _SURE_THREAD_COST:
            choices.append(-(-choices[-1] // 2))
        return choices

    def slice_passes(self, threads: int, timed: bool) -> int:
        """How many passes run before Python has control again. `timed` slices are being timed."""
        cost = threads * (_TIMED_SLICE_COST if timed else _SLICE_COST)
        return math.ceil(cost / max(1, self.plan.pass_cost))

    def _describe(self, buffer: Buffer, feed: Matrix) -> Feed:
        """Kernels trust what this returns, so it checks the form of the user's array."""
        dtype = np.dtype(np.uint8) if buffer.number_type is NumberType.BYTE else self.program.dtype
        if feed.dtype != dtype or feed.shape[1:] != buffer.shape[1:]:
            raise ValueError(f"Expected {buffer.shape[1]} columns of {dtype}.")
        if buffer.role is Role.SPARSE_FEED:
            assert not isinstance(feed, np.ndarray)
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

    def _run_slices(self, part: Slice) -> None:
        start, passes = 0, part.end_pass
        if part.threads == 1 and passes * self.plan.pass_cost < _SLICE_COST:
            return self._work(part, 0)
        choices = self.thread_choices(part.threads, passes)
        while start < passes:
            threads = self._tuner.choose(choices)
            slices_left = math.ceil((passes - start) / self.slice_passes(threads, len(choices) > 1))
            end = start + math.ceil((passes - start) / slices_left)
            self.loaded.schedule(threads).count_from(start)
            began = time.perf_counter()
            shorter = part._replace(first_pass=start, end_pass=end, threads=threads)
            self._team.run(partial(self._work, shorter), threads)
            self._tuner.record(threads, (time.perf_counter() - began) / (end - start))
            start = end

    def _work(self, part: Slice, thread: int) -> None:
        schedule = self.loaded.schedule(part.threads)
        part = part._replace(thread=thread) if thread else part
        while True:
            records = Records()
            reached = self._run_passes(schedule.address, records.add(part))
            if reached == part.end_pass:
                return
            part = part._replace(first_pass=reached)
            time.sleep(_NAP_SECONDS)

    def transform(self, source: Array, output: Array) -> float:
        function, arguments = self._shortcut
        return function(arguments, source, output)

    @cached_property
    def _shortcut(self) -> tuple[Callable[[int, Array, Array], float], int]:
        number = numba.from_dtype(self.program.dtype)
        source, output = (numba.types.Array(number, 2, "C", readonly=r) for r in (True, False))
        function = compiler.entry_point(
            runner.transform, numba.float64(numba.int64, source, output)
        )
        totals = self.loaded.totals.ctypes.data, len(self.loaded.totals)
        source_feed, output_feed = (record.ctypes.data for record in self.loaded.feeds)
        shortcut = Shortcut(
            self._runner.address, self.loaded.schedule(1).address, source_feed, output_feed, *totals
        )
        return function, self._records.add(shortcut)
