"""Runs an encoding's arithmetic in the engine, forward or backward, for any number of callers."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.runtime.executor import CpuExecutor
from axonal.nn.graph import Graph
from axonal.nn.ops import Tensor

_FEW_ROWS, _BATCH = 3, 32


class Encoder:
    """It computes in float64, which dates and large numbers need until they are scaled."""

    def __init__(self, forward: Callable[[Tensor], Tensor], inputs: int, outputs: int) -> None:
        self._forward, self._inputs, self._outputs = forward, inputs, outputs
        self._idle: defaultdict[tuple[int, bool], list[CpuExecutor]] = defaultdict(list)

    def __call__(self, sources: Array) -> Array:
        """From a C-ordered matrix. A row gets the same bits in any batch."""
        result = np.empty((len(sources), self._outputs))
        key = 1 if len(sources) <= _FEW_ROWS else _BATCH, False
        executor = self._borrow(key)
        executor.transform(sources, result)
        self._idle[key].append(executor)
        return result

    def pull_back(self, sources: Array, slopes: Array) -> Array:
        """Slopes in the encoded columns, as slopes in the sources."""
        result, key = np.empty_like(sources), (_BATCH, True)
        executor = self._borrow(key)
        executor.run((sources, np.ascontiguousarray(slopes), result))
        self._idle[key].append(executor)
        return result

    def _borrow(self, key: tuple[int, bool]) -> CpuExecutor:
        try:
            return self._idle[key].pop()
        except IndexError:
            (batch_size, is_backward), graph = key, Graph(training=False, learns=False)
        x = graph.read_feed(self._inputs)
        graph.watch(x)
        result = self._forward(Tensor(graph, x)).buffer
        if is_backward:
            gradient = graph.backward(result, graph.read_feed(self._outputs))(x)
            result = gradient or graph.map(np.zeros_like, x)
        graph.write_feed(result)
        return CpuExecutor(graph.program(np.dtype(np.float64), batch_size, fixed_weights=True), {})
