"""A program made ready for the runner: rewritten, fused, placed in memory, lowered, scheduled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np

from axonal.engine.buffers import LINE_BYTES, Array, Buffer, Role, allocate_block
from axonal.engine.cpu.codegen.records import WORD_BYTES, Feed, Records
from axonal.engine.cpu.codegen.target import instruction_set
from axonal.engine.cpu.planning.layout import Layout, Memory
from axonal.engine.cpu.planning.lowering import Lowering
from axonal.engine.cpu.planning.reuse import shared_homes
from axonal.engine.cpu.planning.rewrites import Pair, accumulate_passes, repack
from axonal.engine.cpu.planning.schedule import PlannedTask, Stage, schedule
from axonal.engine.cpu.planning.sweeps import gather_sweeps, passing_buffers
from axonal.engine.cpu.runtime.runner import PLACES, Phase, Plan, Task, When
from axonal.engine.fusion import fuse
from axonal.engine.ops import Convolution, Op, Repeat, UpdateRows, Warp
from axonal.engine.program import Program


class PreparedPlan:
    """Owns all the memory that the `Plan` record at `address` points into."""

    def __init__(self, program: Program, arrays: Mapping[Buffer, Array]) -> None:
        self.layout = layout = _layout(program, arrays)
        stages = list(_stages(program, layout))
        ops = [stage.ops[0] for stage in stages]
        passing = passing_buffers(ops, layout)
        homes = shared_homes(ops, layout, passing)
        used = (b for stage in stages for op in stage.ops for b in op.reads + op.writes)
        self.memory = Memory(layout, dict.fromkeys(used), arrays, passing, homes)
        self.partial_sums = [a for b, a in self.memory.scratch.items() if b.role is Role.STATE]
        self.records = Records()
        self.feeds = np.zeros((len(program.feeds), len(Feed._fields)), np.int64)
        self.feed_addresses = [row.ctypes.data for row in self.feeds]
        feeds = dict(zip(program.feeds, self.feed_addresses, strict=True))
        lowering = Lowering(layout, self.memory, self.records, feeds, program.settings)
        phases = schedule(stages, lowering.lower, layout, homes)
        self.address = self._write(phases, program.batch_size)

        costs = [[task.cost for task in phase] for phase in phases]
        self.pass_cost = sum(map(sum, costs))
        self.spare_cost = (self.pass_cost - sum(map(max, costs))) / len(phases)
        """What helpers could take off the thread with the longest task, in an average phase."""
        self.widest_phase = max(map(len, phases))

    def _write(self, phases: Sequence[Sequence[PlannedTask]], batch_size: int) -> int:
        add, layout = self.records.add, self.layout
        task_count = sum(map(len, phases))
        # A cache line for each, or threads would fight over them.
        line = LINE_BYTES // WORD_BYTES
        blocks = allocate_block([(task_count + len(phases), line), (task_count, line)], np.int64)
        self.counters, self.totals = blocks[0][:, 0], blocks[1].view(np.float64)[:, 0]
        self.counts_per_pass = np.array([n for p in phases for n in (*[1] * len(p), len(p))])
        counters, totals = (
            iter(range(block.ctypes.data, block.ctypes.data + block.nbytes, LINE_BYTES))
            for block in blocks
        )
        written = []
        for phase in phases:
            ends = list(accumulate(task.cost + 1 for task in phase))
            places = (
                int(PLACES * (end - 1 - task.cost / 2) / ends[-1])
                for end, task in zip(ends, phase, strict=True)
            )
            tasks = [
                Task(
                    add(*calls), len(calls), chunk, when, next(places), next(counters), next(totals)
                )
                for calls, chunk, when, _ in phase
            ]
            written.append(Phase(add(*tasks), len(tasks), next(counters)))
        sizes = batch_size, layout.pass_rows, layout.passes_per_batch, layout.chunk_rows
        return add(Plan(add(*written), len(written), *sizes))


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


def _stages(program: Program, layout: Layout) -> Iterator[Stage]:
    bfloat16 = program.bfloat16 and program.dtype == np.float32 and instruction_set().has_bfloat16
    every_pass, closing = program.ops, list[Op]()
    if layout.passes_per_batch > 1:
        every_pass, closing = accumulate_passes(program.ops)
    closing = fuse(repack(closing, layout, bfloat16=False))
    every_pass = fuse(repack(every_pass, layout, bfloat16), (b for op in closing for b in op.reads))
    every_pass = gather_sweeps(every_pass, layout)
    # Weights are rounded when a run opens, and then piece by piece as they are updated.
    roundings: defaultdict[Buffer, list[Op]] = defaultdict(list)
    for when, ops in ((When.EVERY_PASS, every_pass), (When.BATCH_CLOSES, closing)):
        for op in ops:
            if isinstance(op, Pair) and op.source.role is Role.PARAMETER:
                roundings[op.source].append(op)
                yield Stage([op], When.RUN_OPENS)
            else:
                yield Stage([op, *(pair for b in op.writes for pair in roundings[b])], when)
