"""The loop that calls kernels, on one thread or on several.

A batch takes one or more passes, a pass has phases, and a phase has tasks that may run in any
order. A phase ends when its tasks are done, not when all threads arrive: a thread that the
system has put aside holds up the others only if it is inside a task.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import types

from axonal.engine.buffers import LINE_BYTES, ROWS, Array
from axonal.engine.cpu.codegen.records import (
    Feed,
    Frame,
    call,
    on_stack,
    pointer_to,
    read,
    write,
)
from axonal.engine.cpu.runtime.instructions import (
    atomic_add,
    claim,
    flush_denormals,
    observe,
    pause,
    restore_float_mode,
)

ALL_CHUNKS = -1

# About 100 µs: longer than a thread that is running keeps another waiting, in nearly all phases.
_SPINS = 5000
_SPINS_BEFORE_HELPING = 150


class When(IntEnum):
    EVERY_PASS = 0
    BATCH_CLOSES = 1
    RUN_OPENS = 2


class Call(NamedTuple):
    """A kernel on a rectangle, in which a size may be `ROWS`."""

    kernel: int
    arguments: int
    outer: int
    outers: int
    inner: int
    inners: int
    total: int = 0  # Where it adds to the total: a cache line for each chunk.


class Task(NamedTuple):
    calls: int
    call_count: int
    chunk: int
    when: int
    claim: int  # A counter: the passes for which some thread has taken this task.


class Phase(NamedTuple):
    tasks: int
    task_count: int
    shares: int  # A `Share` for each thread.
    done: int  # A counter of the tasks finished in this run.


class Share(NamedTuple):
    """The tasks of a phase that a thread takes first."""

    first: int
    tasks: int


class ScheduleRecord(NamedTuple):
    phases: int
    phase_count: int
    opening_phases: int  # The first ones, which only the first pass of a run takes.
    batch_size: int
    pass_rows: int
    passes_per_batch: int
    chunk_rows: int


class Slice(NamedTuple):
    """One thread's share in some passes of a run."""

    rows: int
    order: int
    settings: int
    settings_stride: int
    first_pass: int
    end_pass: int
    thread: int
    threads: int


def run_passes(plan_address: int, slice_address: int) -> int:
    """Returns the end pass or, after a long wait for another thread, the pass to come back to."""
    plan, part = read(ScheduleRecord, plan_address, 0), read(Slice, slice_address, 0)
    # Adam's moments for dead units decay into denormal numbers, which many CPUs are slow at.
    float_mode = flush_denormals()
    current = part.first_pass
    stalled = False
    while current < part.end_pass and not stalled:
        step, pass_in_batch = divmod(current, plan.passes_per_batch)
        first_row = step * plan.batch_size + pass_in_batch * plan.pass_rows
        batch_end = min((step + 1) * plan.batch_size, part.rows)
        pass_rows = min(plan.pass_rows, batch_end - first_row)
        closes_batch = first_row + pass_rows == batch_end
        settings = part.settings + step * part.settings_stride
        for phase_index in range(plan.opening_phases if current else 0, plan.phase_count):
            phase = read(Phase, plan.phases, phase_index)
            count, goal = phase.task_count, (current + 1) * phase.task_count
            own_start, own_count = read(Share, phase.shares, part.thread)
            finished = 0
            for nth in range(count):
                if nth == own_count:
                    # A look at the others' tasks takes lines from their caches, so wait a little.
                    atomic_add(phase.done, finished)
                    finished = spins = 0
                    while observe(phase.done) < goal and spins < _SPINS_BEFORE_HELPING:
                        pause()
                        spins += 1
                    if spins < _SPINS_BEFORE_HELPING:
                        break
                # Its own tasks find their data in its cache. Of the others', the last come first.
                index = own_start + nth if nth < own_count else own_start + own_count - 1 - nth
                task = read(Task, phase.tasks, index + count if index < 0 else index)
                if part.threads > 1 and not claim(task.claim, current + 1):
                    continue
                finished += 1
                chunk, rows = max(task.chunk, 0), pass_rows
                if task.chunk != ALL_CHUNKS:
                    rows = min(plan.chunk_rows, pass_rows - chunk * plan.chunk_rows)
                if rows <= 0 or (task.when == When.BATCH_CLOSES and not closes_batch):
                    continue
                for call_index in range(task.call_count):
                    work = read(Call, task.calls, call_index)
                    frame = Frame(
                        work.outer,
                        rows if work.outers == ROWS else work.outers,
                        work.inner,
                        rows if work.inners == ROWS else work.inners,
                        rows,
                        first_row + chunk * plan.chunk_rows,
                        chunk,
                        0,
                        0,
                        part.order,
                        settings,
                        work.total + chunk * LINE_BYTES,
                        0,
                        0,
                    )
                    call(work.kernel, work.arguments, on_stack(frame))
            if part.threads > 1:
                if finished:
                    atomic_add(phase.done, finished)
                spins = 0
                while observe(phase.done) < goal and not stalled:
                    pause()
                    spins += 1
                    stalled = spins > _SPINS
                if stalled:
                    break
        current += not stalled
    restore_float_mode(float_mode)
    return current


class Shortcut(NamedTuple):
    """What `transform` needs to run a program of two feeds."""

    runner: int
    plan: int
    source_feed: int
    output_feed: int
    totals: int
    total_count: int


def transform(shortcut_address: int, source: Array, output: Array) -> float:
    shortcut = read(Shortcut, shortcut_address, 0)
    plan = read(ScheduleRecord, shortcut.plan, 0)
    write(shortcut.source_feed, Feed(types.int64(source.ctypes.data), source.strides[0], 0, 0, 0))
    write(shortcut.output_feed, Feed(types.int64(output.ctypes.data), output.strides[0], 0, 0, 0))
    passes = -(-len(source) // plan.batch_size) * plan.passes_per_batch
    call(shortcut.runner, shortcut.plan, on_stack(Slice(len(source), 0, 0, 0, 0, passes, 0, 1)))
    total = 0.0
    for index in range(shortcut.total_count):
        slot = pointer_to(np.float64, shortcut.totals + index * LINE_BYTES)
        total += slot[0]
        slot[0] = 0
    return total
