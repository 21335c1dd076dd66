"""Records a real fit on one thread, and replays it with Python's lock on any number of cores."""

import gc
import heapq
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count, islice
from typing import Any, NamedTuple
from unittest.mock import patch

from axonal.engine.cpu.runtime.executor import CpuExecutor
from axonal.training.ensemble.members import members_at_once
from axonal.training.threads import CorePool, one_blas_thread
from benchmarks.cores.steps import Machine, replay

_MANY = 64
"""Stands for all cores while a fit is recorded."""


class Python(NamedTuple):
    """All else. It is taken to hold the interpreter lock, though NumPy often does not."""

    seconds: float


class Run(NamedTuple):
    """A call of an executor, with its seconds on one thread."""

    seconds: float
    executor: CpuExecutor
    passes: int
    takes_all_threads: bool


class Kernels(NamedTuple):
    """A run, once its threads are known."""

    seconds: float


class Turn(NamedTuple):
    """A member asks the pool for cores."""

    work_left: float


class Fork(NamedTuple):
    """A call of `map_in_threads`, with the events of each item."""

    branches: list[list[Any]]


class Recording:
    """The events of a fit, and for each executor the arguments of its first run."""

    def __init__(self, fit: Callable[[], object]) -> None:
        self.events: list[Any] = []
        self.arguments: dict[CpuExecutor, tuple] = {}
        self._since = time.thread_time()
        run = CpuExecutor.run

        def recorded_run(executor, feeds, order=None, settings=None, threads=1):
            self._end_python()
            total = run(executor, feeds, order, settings)
            self.arguments.setdefault(executor, (feeds, order, settings))
            rows = feeds[0].shape[0] if order is None else len(order)
            steps = -(-rows // executor.program.batch_size)
            passes = steps * executor.plan.layout.passes_per_batch
            self.events.append(Run(self._lap(), executor, passes, threads > 1))
            return total

        def recorded_take(pool, job, work_left):
            self._end_python()
            self.events.append(Turn(work_left))
            return _MANY

        def recorded_map(function, items, threads, abort=None):
            if min(threads, len(items)) < 2:
                return list(map(function, items))
            self._end_python()
            outer, branches, results = self.events, [], []
            for item in items:
                self.events = []
                results.append(function(item))
                self._end_python()
                branches.append(self.events)
            self.events = [*outer, Fork(branches)]
            return results

        with ExitStack() as stack:
            stack.enter_context(one_blas_thread())
            stack.enter_context(patch("axonal.training.backend._core_count", lambda _: _MANY))
            stack.enter_context(patch.object(CpuExecutor, "run", recorded_run))
            stack.enter_context(patch.object(CorePool, "take", recorded_take))
            for name, module in list(sys.modules.items()):
                if name.startswith("axonal.") and "map_in_threads" in vars(module):
                    stack.enter_context(patch.object(module, "map_in_threads", recorded_map))
            gc.collect()  # Or the fit may pay for what the imports left behind.
            self._lap()
            fit()
            self._end_python()

    def _lap(self) -> float:
        before, self._since = self._since, time.thread_time()
        return self._since - before

    def _end_python(self) -> None:
        self.events.append(Python(self._lap()))

    def python_seconds(self, events: list[Any] | None = None) -> float:
        """The time outside the runner, which no number of cores shortens."""
        return sum(
            sum(map(self.python_seconds, event.branches))
            if isinstance(event, Fork)
            else event.seconds * isinstance(event, Python)
            for event in (self.events if events is None else events)
            if not isinstance(event, Turn)
        )


class Projection:
    def __init__(self, recording: Recording, machine: Machine) -> None:
        self._recording, self._machine = recording, machine
        self._steps: dict[tuple[CpuExecutor, int], float] = {}
        self._planning: dict[tuple[CpuExecutor, int], float] = {}

    def seconds(self, cores: int) -> float:
        self._planned: set[tuple[CpuExecutor, int]] = set()
        return self._fork([self._recording.events], cores, alone=True)

    def _step(self, executor: CpuExecutor, threads: int) -> float:
        if (executor, threads) not in self._steps:
            arguments = self._recording.arguments[executor]
            self._steps[executor, threads] = replay(executor, arguments, threads, self._machine)
        return self._steps[executor, threads]

    def _plan(self, executor: CpuExecutor, threads: int) -> float:
        """The seconds that it takes to make a schedule, unless this replay has made it already."""
        key = executor, threads
        if threads == 1 or key in self._planned:
            return 0.0
        if key not in self._planning:
            executor.plan.schedules.pop(threads, None)
            began = time.thread_time()
            executor.plan.schedule(threads)
            self._planning[key] = time.thread_time() - began
        self._planned.add(key)
        return self._planning[key]

    def _run(self, run: Run, threads: int) -> list[Python | Kernels]:
        """Where the executor has a choice of thread counts, it times them and keeps the best."""
        executor = run.executor
        choices = executor.thread_choices(threads, run.passes) if run.takes_all_threads else [1]

        def seconds(count: int) -> float:
            if count == 1:
                return run.seconds
            share = self._step(executor, count) / self._step(executor, 1)
            slices = -(-run.passes // executor.slice_passes(count, len(choices) > 1))
            return run.seconds * share + slices * count * self._machine.waking_per_thread

        planning = sum(self._plan(executor, count) for count in choices)
        return [*[Python(planning)] * bool(planning), Kernels(min(map(seconds, choices)))]

    def _fork(self, branches: list[list[Any]], cores: int, alone: bool = False) -> float:
        """Plays the branches side by side, event by event, and gives the time of the last end."""
        pooled = any(isinstance(event, Turn) for events in branches for event in events)
        workers = members_at_once(len(branches), cores) if pooled and not alone else cores
        pool, waiting, order = CorePool(cores), [], count()
        remaining = [list(reversed(events)) for events in branches]
        threads = [cores if alone else 1] * len(branches)
        unbegun = iter(range(len(branches)))
        ready = [(0.0, next(order), job) for job in islice(unbegun, workers)]
        now = lock_free = 0.0
        while ready:
            now, _, job = heapq.heappop(ready)
            woken, end = [job], now
            match event := remaining[job].pop() if remaining[job] else None:
                case Python():
                    end = lock_free = max(now, lock_free) + event.seconds
                case Kernels():
                    end += event.seconds
                case Run():
                    remaining[job] += reversed(self._run(event, threads[job]))
                case Fork():
                    end += self._fork(event.branches, threads[job])
                case Turn():
                    woken, waiting = [], [(job, event.work_left), *waiting]
                case None:
                    pool.leave(job)
                    woken = list(islice(unbegun, 1))
            for other, work_left in waiting[:] if isinstance(event, Turn | None) else ():
                threads[other] = pool.try_to_take(other, work_left)
                if threads[other]:
                    waiting.remove((other, work_left))
                    woken.append(other)
            for other in woken:
                heapq.heappush(ready, (end, next(order), other))
        assert not waiting, "A member never got a core."
        return now
