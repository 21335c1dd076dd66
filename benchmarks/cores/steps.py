"""Times each task of a program on one thread, and replays them as the runner would on many."""

import ctypes
import heapq
import time
from typing import NamedTuple

import numba
import numpy as np

from axonal.engine.cpu.codegen.records import call
from axonal.engine.cpu.planning.lowering import Work
from axonal.engine.cpu.planning.phases import Shares
from axonal.engine.cpu.planning.schedule import Schedule
from axonal.engine.cpu.runtime.executor import CpuExecutor
from axonal.engine.cpu.runtime.loading import LoadedSchedule
from axonal.engine.cpu.runtime.runner import Call
from axonal.engine.ops import Op
from benchmarks.cores.traffic import Caches

_SAMPLES = 9
_CLOCK = ctypes.cast(ctypes.CDLL(None).clock_gettime, ctypes.c_void_p).value
_MONOTONIC = time.CLOCK_MONOTONIC
# The runner waits about this long before it takes a task of another thread.
_STEALING_DELAY = 3e-6


class Machine(NamedTuple):
    """What sharing work costs, in seconds, beside tasks that take as long as they do here."""

    per_byte: float
    """For data that another core has written."""
    barrier_per_thread: float
    waking_per_thread: float
    """Each time that Python starts the runner's threads."""


@numba.cfunc("int64(int64, int64)")
def _stamp(slot: int, frame: int) -> int:
    return call(_CLOCK, _MONOTONIC, slot)


def task_seconds(executor: CpuExecutor, arguments: tuple, threads: int) -> list[np.ndarray]:
    """For each phase of the schedule for that many threads, the median seconds of each task."""
    plan, size = executor.plan, executor.program.batch_size
    phases = [
        [task for share in shares for task in share] for shares in plan.schedule(threads).phases
    ]
    stamps = np.zeros((sum(map(len, phases)), 2, 2), np.int64)
    slots = (
        Work(Op(), Call(_stamp.address, slot.ctypes.data, 0, 0, 0, 0), 0)
        for slot in stamps.reshape(-1, 2)
    )
    stamped = [
        [[task._replace(works=[next(slots), *task.works, next(slots)]) for task in tasks]]
        for tasks in phases
    ]
    feeds, order, settings = arguments
    order = np.arange(len(feeds[0])) if order is None else order
    samples, loaded = [], executor.loaded
    schedule = Schedule((), stamped, plan.layout, plan.schedule(threads).records)
    loaded.schedules[1] = LoadedSchedule(schedule, loaded.addresses)
    for sample in range(_SAMPLES):
        stamps.fill(0)
        rows = np.take(order, np.arange(size) + sample * size, mode="wrap")
        executor.run(feeds, rows, None if settings is None else settings[:1])
        samples.append(np.diff(stamps @ [10**9, 1])[:, 0] * 1e-9)
    del loaded.schedules[1]
    return np.split(np.median(samples, 0), np.cumsum([len(tasks) for tasks in phases])[:-1])


def replay(executor: CpuExecutor, arguments: tuple, threads: int, machine: Machine) -> float:
    """The seconds of one pass."""
    durations, caches = task_seconds(executor, arguments, threads), Caches(executor.plan)
    if threads == 1:
        return sum(map(sum, durations))
    phases = list(zip(executor.plan.schedule(threads).phases, durations, strict=True))
    for _ in range(2):  # The first pass only fills the caches.
        seconds = sum(_replay_phase(shares, times, caches, machine) for shares, times in phases)
    return seconds + len(phases) * threads * machine.barrier_per_thread


def _replay_phase(shares: Shares, times: np.ndarray, caches: Caches, machine: Machine) -> float:
    """Each thread takes its own tasks in order, and then those before them, last first."""
    tasks = [task for share in shares for task in share]
    queues, start = [], 0
    for share in shares:
        others = [(start - 1 - n) % len(tasks) for n in range(len(tasks) - len(share))]
        queues.append(iter([*range(start, start + len(share)), None, *others]))
        start += len(share)
    ready, claimed, end = [(0.0, n) for n in range(len(shares))], set(), 0.0
    while len(claimed) < len(tasks):
        now, thread = heapq.heappop(ready)
        index = next(n for n in queues[thread] if n not in claimed)
        if index is None:
            now += _STEALING_DELAY
        else:
            claimed.add(index)
            fetch = caches.fetched_bytes(tasks[index], thread) * machine.per_byte
            now += times[index] + fetch
            end = max(end, now)
        heapq.heappush(ready, (now, thread))
    return end
