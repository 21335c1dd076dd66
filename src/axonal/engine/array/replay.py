"""A training step on a PyTorch device, recorded once and then replayed with no word to the host."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from axonal.engine.array.torch_step import TorchStep
from axonal.engine.buffers import Array, Buffer
from axonal.engine.program import Program

_WARM_UPS = 3


class Stint(NamedTuple):
    """One member's part in some steps of equal size."""

    arrays: Sequence[Array]
    order: Array
    settings: Array


class Replay:
    """Steps of `rows` rows for some members, up to `capacity` steps at a time.

    All that a step reads lies at fixed addresses on the device, its own number included.
    """

    def __init__(
        self,
        program: Program,
        arrays: Mapping[Buffer, Array],
        feeds: Sequence[Any],
        members: int,
        rows: int,
        capacity: int,
    ) -> None:
        self._program, self._buffers, self._constants = program, list(arrays), dict[Any, Any]()
        self._dtype, device = getattr(torch, program.dtype.name), feeds[0].device
        self.capacity = capacity

        def zeros(*shape: int, dtype: Any = self._dtype) -> Any:
            return torch.zeros(shape, dtype=dtype, device=device)

        self._arrays = [zeros(members, 1, *array.shape) for array in arrays.values()]
        self._order = zeros(members, capacity, rows, dtype=torch.int64)
        self._settings = zeros(members, capacity, len(program.settings))
        self._clock = zeros(2, dtype=torch.int64)  # The step, and the position of its first row.
        self._total = zeros(members, dtype=torch.float64)
        tensors = self._order, self._settings, self._clock, self._total, *self._arrays, *feeds
        self._step(*tensors)
        self._clock.zero_()
        graph = make_fx(lambda *tensors: self._step(*tensors))(*tensors)
        self._advance: Callable[[], Any] = lambda: graph(*tensors)
        if device.type == "cuda":
            self._capture(torch.compile(graph.forward, fullgraph=True, dynamic=False), tensors)

    def _step(self, order: Any, settings: Any, clock: Any, total: Any, *data: Any) -> None:
        program, now = self._program, clock[:1]
        arrays, feeds = data[: len(self._buffers)], data[len(self._buffers) :]
        rows = order.index_select(1, now)
        positions = clock[1] + torch.arange(rows.shape[2], device=rows.device)
        given = dict(zip(self._buffers, arrays, strict=True))
        step = TorchStep(given, positions, total, self._dtype, self._constants)
        step.update(
            (b, feed[rows].to(self._dtype)) for b, feed in zip(program.feeds, feeds, strict=True)
        )
        values = settings.index_select(1, now)[..., None]
        step.update((b, values[:, :, n : n + 1]) for n, b in enumerate(program.settings))
        for op in program.ops:
            step.perform(op)
        total += step.total
        clock[0] += 1
        clock[1] += rows.shape[2]

    def _capture(self, fused: Callable[..., Any], tensors: Sequence[Any]) -> None:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UPS):
                self._clock.zero_()
                fused(*tensors)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            fused(*tensors)
        self._kept, self._advance = (fused, tensors), graph.replay

    def run(self, stints: Sequence[Stint], first_row: int) -> list[float]:
        """Changes each member's arrays in place, and gives its total."""
        steps = len(stints[0].settings)

        def load(target: Any, parts: Sequence[Array]) -> None:
            target.copy_(torch.from_numpy(np.stack(parts)).reshape(target.shape))

        load(self._order[:, :steps], [stint.order for stint in stints])
        load(self._settings[:, :steps], [stint.settings for stint in stints])
        for index, tensor in enumerate(self._arrays):
            load(tensor, [stint.arrays[index] for stint in stints])
        self._clock.copy_(torch.tensor([0, first_row]))
        self._total.zero_()
        for _ in range(steps):
            self._advance()
        for index, tensor in enumerate(self._arrays):
            for stint, values in zip(stints, tensor.cpu().numpy(), strict=True):
                stint.arrays[index][...] = values[0]
        return self._total.tolist()
