"""Runs training programs on a PyTorch device, alone or several members of an ensemble at once."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from axonal.engine.buffers import Array, Buffer
from axonal.engine.ops import Map
from axonal.engine.program import Executor, Program

try:
    import torch

    from axonal.engine.array.replay import Replay, Stint
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'device="cuda" needs the "gpu" extra: pip install ".[gpu]"'
    ) from error


def find_device() -> torch.device:
    if not torch.cuda.is_available():
        raise ValueError(
            f'device="cuda" needs a CUDA GPU, and PyTorch {torch.__version__} finds none. '
            'Use device="cpu".'
        )
    return torch.device("cuda")


class _Run(NamedTuple):
    executor: "TorchExecutor"
    feeds: Sequence[Array]
    order: Array
    settings: Array
    total: Future[float]


_gang = ContextVar["Gang | None"]("gang", default=None)


class Gang:
    """Executors that share their data on the device. Those of its threads step together.

    A run waits until each thread has one, or has left. Runs of one program are then the members of
    one batched step.
    """

    def __init__(self, threads: int = 1) -> None:
        self._device, self._threads = find_device(), threads
        self._lock, self._waiting = threading.Lock(), list[_Run]()
        self._data: tuple[Sequence[Array], list[Any]] = (), []
        self._replays: dict[Hashable, Replay] = {}

    @contextmanager
    def membership(self) -> Iterator[None]:
        """The executors that this thread makes meanwhile belong to the gang."""
        token = _gang.set(self)
        try:
            yield
        finally:
            _gang.reset(token)
            with self._lock:
                self._threads -= 1
                self._start_if_complete()

    def submit(self, run: _Run) -> float:
        with self._lock:
            self._waiting.append(run)
            self._start_if_complete()
        return run.total.result()

    def _start_if_complete(self) -> None:
        if len(self._waiting) < self._threads:
            return
        waiting, self._waiting = self._waiting, []
        totals = dict.fromkeys((run.total for run in waiting), 0.0)
        try:
            for last_batch in (False, True):
                alike = defaultdict[Any, list[_Run]](list)
                for run in waiting:
                    size = run.executor.program.batch_size
                    whole, rest = divmod(len(run.order), size)
                    steps = (rest, whole, whole + bool(rest)) if last_batch else (size, 0, whole)
                    alike[steps, run.executor.signature, *map(id, run.feeds)].append(run)
                for ((rows, start, stop), *_), runs in alike.items():
                    found = self._replay(runs, rows, slice(start, stop)) if stop > start else []
                    for run, total in zip(runs, found, strict=False):
                        totals[run.total] += total
        except BaseException as error:
            for future in totals:
                future.set_exception(error)
        else:
            for future, total in totals.items():
                future.set_result(total)

    def _load(self, feeds: Sequence[Array]) -> None:
        """New data of the same shape takes the place of the old, so the recordings stay good."""
        earlier, tensors = self._data
        if [*map(id, feeds)] == [*map(id, earlier)]:
            return
        with warnings.catch_warnings(action="ignore"):  # Read-only arrays are only read.
            sources = [torch.from_numpy(np.ascontiguousarray(feed)) for feed in feeds]
        fits = [(t.shape[1], t.dtype) for t in tensors] == [(s.shape[1], s.dtype) for s in sources]
        if fits and len(sources[0]) <= len(tensors[0]):
            for tensor, source in zip(tensors, sources, strict=True):
                tensor[: len(source)] = source
        else:
            self._replays.clear()
            tensors = [source.to(self._device, copy=True) for source in sources]
        self._data = feeds, tensors

    def _replay(self, runs: Sequence[_Run], rows: int, steps: slice) -> list[float]:
        executor, feeds, count = runs[0].executor, runs[0].feeds, steps.stop - steps.start
        self._load(feeds)
        key = executor.signature, len(runs), rows
        if key not in self._replays or self._replays[key].capacity < count:
            self._replays[key] = Replay(
                executor.program, executor.arrays, self._data[1], len(runs), rows, count
            )
        first = steps.start * executor.program.batch_size
        stints = [
            Stint([*r.executor.arrays.values()], r.order[first:][: count * rows], r.settings[steps])
            for r in runs
        ]
        return self._replays[key].run(stints, first)


class TorchExecutor(Executor):
    """It writes no feeds, and takes those of one run to be unchanged in the next."""

    def __init__(self, program: Program, arrays: Mapping[Buffer, Array]) -> None:
        self.program, self.arrays, self._gang = program, arrays, _gang.get() or Gang()
        ops = [
            (op.traced()[0], *op.traced()[2]) if isinstance(op, Map) else type(op)
            for op in program.ops
        ]
        shapes = [buffer.shape for op in program.ops for buffer in op.reads + op.writes]
        self.signature = hash((program.batch_size, *ops, *shapes))
        """Equal for the programs of an ensemble's members that are built alike."""

    def run(
        self,
        feeds: Sequence[Any],
        order: Array | None = None,
        settings: Array | None = None,
        threads: int = 1,
    ) -> float:
        if not all(isinstance(feed, np.ndarray) for feed in feeds):
            raise ValueError('device="cuda" takes dense input only. Use device="cpu".')
        order = np.arange(len(feeds[0])) if order is None else order
        settings = np.empty((len(order), 0)) if settings is None else settings
        return self._gang.submit(_Run(self, feeds, order, settings, Future()))
