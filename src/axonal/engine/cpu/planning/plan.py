"""A program made ready for the runner: rewritten, fused, placed in memory, lowered, scheduled."""

from collections.abc import Mapping

import numpy as np

from axonal.engine.buffers import LINE_BYTES, Array, Buffer
from axonal.engine.cpu.codegen.records import WORD_BYTES, Feed
from axonal.engine.cpu.codegen.target import has_bfloat16
from axonal.engine.cpu.planning.layout import Layout, Memory
from axonal.engine.cpu.planning.linking import Block, RelocatableRecords, placeholder
from axonal.engine.cpu.planning.lowering import Lowering
from axonal.engine.cpu.planning.phases import Arrangement, Stage, total_lines
from axonal.engine.cpu.planning.reuse import shared_homes
from axonal.engine.cpu.planning.rewrites import (
    accumulate_passes,
    merge_steps,
    repack,
    unchanging_ops,
)
from axonal.engine.cpu.planning.rounding import round_at_once, store_in_bfloat16, weight_roundings
from axonal.engine.cpu.planning.schedule import Schedule
from axonal.engine.cpu.planning.sweeps import gather_sweeps, passing_buffers
from axonal.engine.cpu.runtime.runner import When
from axonal.engine.fusion import fuse
from axonal.engine.ops import Convolution, Op, Repeat, UpdateRows, Warp
from axonal.engine.program import Program


class PreparedPlan:
    """It holds no memory and no real address, so any number of executors can share it."""

    def __init__(self, program: Program, arrays: Mapping[Buffer, Array]) -> None:
        self.layout = layout = _layout(program, arrays)
        timed_ops = [(op, when) for when, ops in _rewritten(program, layout).items() for op in ops]
        ops = [op for op, _ in timed_ops]
        passing = passing_buffers(ops, layout)
        self._homes = shared_homes(ops, layout, passing)
        used = dict.fromkeys(buffer for op in ops for buffer in op.reads + op.writes)
        self.memory = Memory(layout, used, arrays, passing, self._homes)
        self.records, feed_bytes = RelocatableRecords(Block.RECORDS), len(Feed._fields) * WORD_BYTES
        feeds = {b: placeholder(Block.FEEDS) + n * feed_bytes for n, b in enumerate(program.feeds)}
        lowering = Lowering(layout, self.memory, self.records, feeds, program.settings)
        works = list(map(lowering.lower, ops))
        lines = [total_lines(work, layout) for work in works]
        self.total_lines = sum(lines)
        self.nbytes = (
            self.memory.size * program.dtype.itemsize + len(self.records.words) * WORD_BYTES
        )
        self._stages, address = list[Stage](), placeholder(Block.TOTALS)
        for work, count, (_, when) in zip(works, lines, timed_ops, strict=True):
            work = work._replace(call=work.call._replace(total=address)) if count else work
            self._stages.append(Stage(work, when))
            address += count * LINE_BYTES
        self._fixed_weights = program.fixed_weights
        self.schedules: dict[int, Schedule] = {}
        self.pass_cost = sum(task.cost for (tasks,) in self.schedule(1).phases for task in tasks)

    def schedule(self, threads: int) -> Schedule:
        if threads not in self.schedules:
            self.schedules[threads] = self._schedule(threads, opens=not self._fixed_weights)
        return self.schedules[threads]

    def opening_alone(self) -> Schedule:
        """The work on the weights alone. If they are fixed, the other schedules leave it out."""
        return self._schedule(1, opens=True, passes=False)

    def _schedule(self, threads: int, opens: bool, passes: bool = True) -> Schedule:
        records = RelocatableRecords(Block.SCHEDULE)
        opening, phases = (
            Arrangement(stages, self.layout, self._homes, records, threads).phases()
            for stages in (
                [stage for stage in self._stages if opens and stage.when is When.RUN_OPENS],
                [stage for stage in self._stages if passes and stage.when is not When.RUN_OPENS],
            )
        )
        return Schedule(opening, phases, self.layout, records)


def _layout(program: Program, arrays: Mapping[Buffer, Array]) -> Layout:
    ops = program.ops
    has_grids = any(buffer.grid for op in ops for buffer in op.writes)
    # Only a single image going forward has kernels whose lanes are the channels.
    lanes_are_rows = has_grids and (program.batch_size > 1 or any(map(_needs_rows_in_lanes, ops)))
    # Batch normalisation, for one, needs all rows before it can go on with any.
    rows_wait = any(buffer.batched for op in accumulate_passes(ops)[1] for buffer in op.writes)
    rows_wait |= any(isinstance(op, UpdateRows) for op in ops)
    one_pass = has_grids or rows_wait or any(buffer.batched for buffer in arrays)
    return Layout(program.batch_size, program.dtype, one_pass, lanes_are_rows)


def _needs_rows_in_lanes(op: Op) -> bool:
    if isinstance(op, Convolution):
        return op.transpose_left or op.transpose_right
    return isinstance(op, Repeat | Warp)


def _rewritten(program: Program, layout: Layout) -> dict[When, list[Op]]:
    bfloat16 = program.bfloat16 and program.dtype == np.float32 and has_bfloat16()
    opening, every_pass, closing = list[Op](), program.ops, list[Op]()
    if layout.passes_per_batch > 1:
        every_pass, closing = accumulate_passes(program.ops)
    every_pass, closing = (
        repack(every_pass, layout, bfloat16, program.ordered_sums),
        repack(closing, layout, False),
    )
    every_pass = merge_steps(every_pass, layout, (b for op in closing for b in op.reads))
    unchanging = unchanging_ops(every_pass, closing)
    every_pass = [op for op in every_pass if op not in unchanging]
    if bfloat16:
        opening = weight_roundings(every_pass)
        every_pass = store_in_bfloat16(every_pass, [b for op in closing for b in op.reads])
        every_pass, closing = (round_at_once(ops, opening) for ops in (every_pass, closing))
    copies = [buffer for op in opening for buffer in op.writes]
    closing = fuse(closing, copies)
    every_pass = fuse(every_pass, [*copies, *(buffer for op in closing for buffer in op.reads)])
    return {
        When.RUN_OPENS: fuse(
            unchanging + opening, (b for op in every_pass + closing for b in op.reads)
        ),
        When.EVERY_PASS: gather_sweeps(every_pass, layout),
        When.BATCH_CLOSES: closing,
    }
