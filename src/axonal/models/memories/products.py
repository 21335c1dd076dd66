"""Plain products as engine programs, for models without a gradient."""

import operator

from numpy.typing import DTypeLike

from axonal.engine.buffers import Array, Buffer, Role, allocate_matrices
from axonal.nn.graph import Graph
from axonal.nn.layers import Dense
from axonal.nn.network import Network
from axonal.training.backend import Backend, thread_count
from axonal.training.predictor import Predictor
from axonal.training.rows import Matrix, as_feed

# Each batch rewrites the whole sum. This many rows pay for that, and still fit in the cache.
_SUM_BATCH = 256
_BLOCK_VALUES = 1 << 20


def row_blocks(rows: int, width: int) -> list[slice]:
    """Cuts the rows so that a matrix of this width takes a few megabytes."""
    length = max(1, _BLOCK_VALUES // width)
    return [slice(start, start + length) for start in range(0, rows, length)]


def product_with(matrix: Array) -> Predictor:
    """A function that gives `rows @ matrix`."""
    network = Network([Dense(matrix.shape[1], bias=False)], len(matrix), matrix.dtype, [matrix])
    return Predictor(network, lambda output: output, Backend(), same_bits=True)


class ProductSum:
    """`total` adds up `left.T @ (right - centre)`, over about `rows` rows at a time.

    With `sparse`, the left sides are CSR.
    """

    def __init__(
        self, shape: tuple[int, int], dtype: DTypeLike, rows: int, sparse: bool = False
    ) -> None:
        graph = Graph(training=False)
        self.total, self.centre = allocate_matrices([shape, (1, shape[1])], dtype)
        total, centre = Buffer(shape, Role.STATE), Buffer((1, shape[1]), Role.STATE)
        left, right = graph.read_feed(shape[0], sparse), graph.read_feed(shape[1])
        product = graph.matmul(left, graph.map(operator.sub, right, centre), transpose_left=True)
        graph.assign(total, operator.add, total, product)
        state = {total: self.total, centre: self.centre}
        self._executor = Backend().build(graph, Network([], 1, dtype), min(rows, _SUM_BATCH), state)

    def add(self, left: Matrix, right: Array, n_jobs: int | None = 1) -> None:
        feeds = [as_feed(side, self.total.dtype) for side in (left, right)]
        self._executor.run(feeds, threads=thread_count(n_jobs, left.size * right.shape[1]))
