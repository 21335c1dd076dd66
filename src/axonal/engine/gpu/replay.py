"""Repeats a step's launches as a CUDA graph, with no word from the host between them."""

import gc
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch

from axonal.engine.buffers import Buffer
from axonal.engine.gpu.kernels.addressing import DeviceMemory
from axonal.engine.gpu.launch import Launch, bind

_STREAMS = 12
# A graph of several short steps spreads the cost of starting it.
_STEPS_PER_GRAPH, _SHORT_STEP_LAUNCHES = 4, 100
_capturing = threading.Lock()


class Queued(NamedTuple):
    """A launch's stream, and the numbers of the earlier launches that it must also wait for."""

    stream: int
    waits_for: set[int]


def assign_streams(launches: Sequence[Launch]) -> Iterator[Queued]:
    """A launch waits only for what it reads or overwrites, so the others run beside it."""
    writer: dict[Buffer, int] = {}
    readers: dict[Buffer, list[int]] = {}
    last_launches = [-1] * _STREAMS
    for number, launch in enumerate(launches):
        needs = {writer[buffer] for buffer in (*launch.reads, *launch.writes) if buffer in writer}
        needs |= {reader for buffer in launch.writes for reader in readers.get(buffer, ())}
        # It follows a launch that it needs anyway, or takes the stream that has rested longest.
        previous = max(needs.intersection(last_launches), default=min(last_launches))
        stream = last_launches.index(previous)
        yield Queued(stream, needs - {previous})
        last_launches[stream] = number
        for buffer in launch.reads:
            readers.setdefault(buffer, []).append(number)
        for buffer in launch.writes:
            writer[buffer], readers[buffer] = number, []


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A second capture could share PyTorch's streams, and collecting an old graph calls CUDA."""
    with _capturing:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_collecting:
                gc.enable()


class Replay:
    """Steps of one number of rows."""

    def __init__(self, launches: Sequence[Launch], memory: DeviceMemory) -> None:
        self._launches, self._calls = list(launches), bind(launches, memory)
        self._can_capture, self._is_warm = memory.floats.is_cuda, False
        self._graphs: dict[int, torch.cuda.CUDAGraph] = {}

    def advance(self, steps: int) -> None:
        # A kernel is loaded at its first launch, which no capture allows.
        while steps and not (self._can_capture and self._is_warm):
            for call in self._calls:
                call()
            steps, self._is_warm = steps - 1, True
        most = _STEPS_PER_GRAPH if len(self._calls) < _SHORT_STEP_LAUNCHES else 1
        for count in [most] * (steps // most) + [1] * (steps % most):
            if count not in self._graphs:
                self._graphs[count] = self._capture(count)
            self._graphs[count].replay()

    def _capture(self, steps: int) -> torch.cuda.CUDAGraph:
        graph, events = torch.cuda.CUDAGraph(), list[torch.cuda.Event]()
        origin, *streams = (torch.cuda.Stream() for _ in range(_STREAMS + 1))
        queue = zip(self._calls * steps, assign_streams(self._launches * steps), strict=True)
        with _undisturbed(), torch.cuda.stream(origin):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                for stream in streams:
                    stream.wait_stream(origin)
                for call, (number, waits_for) in queue:
                    for earlier in waits_for:
                        streams[number].wait_event(events[earlier])
                    with torch.cuda.stream(streams[number]):
                        call()
                    events.append(streams[number].record_event())
            finally:  # A capture that Ctrl-C left open would fail every later call on the device.
                for stream in streams:
                    origin.wait_stream(stream)
                graph.capture_end()
        return graph
