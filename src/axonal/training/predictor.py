"""Runs a network forward, on one row or on millions, for any number of callers at once."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from axonal.engine.buffers import Array, Buffer, Role, round_up
from axonal.engine.program import Executor
from axonal.nn.embedding import check_tokens
from axonal.nn.graph import Graph
from axonal.nn.grid_ops import flatten
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend, thread_count
from axonal.training.loop import DivergenceError
from axonal.training.rows import Matrix, as_feed, finite_feed
from axonal.training.threads import map_in_threads

# Up to this many rows are predicted one by one. For more, a batch uses the vectors better.
_FEW_ROWS = 3
_BATCH = 64
# With more pixels than this, one image fills the vectors, and a batch overflows the caches.
_LARGE_IMAGE = 4096
# A block bounds the memory for converting input, and the wait for Ctrl-C.
_BLOCK_VALUES, _DEVICE_BLOCK_VALUES = 1 << 20, 1 << 26
_BLOCK_MULTIPLICATIONS = 1 << 30
_QUICK_MULTIPLICATIONS = 1 << 24


class Predictor:
    """`head` turns the network's raw output into the prediction.

    With `same_bits`, a row gets exactly the same result alone as among many.
    """

    def __init__(
        self,
        network: Network,
        head: Callable[[Tensor], Tensor],
        backend: Backend,
        same_bits: bool = False,
    ) -> None:
        self.network = network
        self._head = head
        self._backend = backend._replace(ordered_sums=same_bits)
        self._size = network.multiplications
        self._batch = 1 if goes_one_by_one(network) else _BATCH
        self._graphs: dict[str, Graph] = {}
        self.width = self._graph("dense").feeds[-1].shape[1]
        self._idle: defaultdict[tuple[int, str], list[Executor]] = defaultdict(list)

    def __call__(self, inputs: Matrix, n_jobs: int | None = 1) -> Array:
        """`inputs` is a dense or sparse matrix of the network's width."""
        rows, dtype = inputs.shape[0], self.network.dtype
        if self.network.tokens and isinstance(inputs, np.ndarray):
            check_tokens(self.network.tokens, inputs)
        outputs = np.empty((rows, self.width), dtype)
        if (
            type(inputs) is np.ndarray
            and rows * self._size < _QUICK_MULTIPLICATIONS
            and inputs.size < _BLOCK_VALUES
            and inputs.shape[1] == self.network.inputs
        ):
            feed = inputs
            if inputs.dtype != dtype or not inputs.flags.carray:
                feed = np.array(as_feed(inputs, dtype), order="C")
            key = (1 if rows <= _FEW_ROWS else self._batch), "dense"
            executor = self._borrow(key)
            check = executor.transform(feed, outputs)
            self._idle[key].append(executor)
        else:
            check = self._in_blocks(inputs, outputs, n_jobs)
        if check != 0:
            self._explain(inputs)
        return outputs

    def _in_blocks(self, inputs: Matrix, outputs: Array, n_jobs: int | None) -> float:
        rows, dense = len(outputs), isinstance(inputs, np.ndarray)
        inputs = inputs if dense else inputs.tocsr()
        threads = thread_count(n_jobs, rows * self._size / 4)
        most = min(_BLOCK_VALUES // inputs.shape[1], _BLOCK_MULTIPLICATIONS // self._size)
        if dense and self._backend.predicts_on_device(rows * self._size):
            threads, most = 1, _DEVICE_BLOCK_VALUES // inputs.shape[1]
        key = (1 if rows <= _FEW_ROWS else self._batch), "dense" if dense else "sparse"
        length = round_up(max(1, min(most if dense else 4096, -(-rows // threads))), key[0])
        inner_threads = threads if length >= rows else 1

        def predict_block(start: int) -> float:
            executor = self._borrow(key)
            block = as_feed(inputs[start : start + length], self.network.dtype)
            check = executor.run((block, outputs[start : start + length]), threads=inner_threads)
            self._idle[key].append(executor)
            return check + (not dense and not np.isfinite(block.data).all())

        return sum(map_in_threads(predict_block, range(0, rows, length), threads))

    def _borrow(self, key: tuple[int, str]) -> Executor:
        try:
            return self._idle[key].pop()
        except IndexError:
            batch_size, kind = key
            return self._backend.build(self._graph(kind), self.network, batch_size)

    def _graph(self, kind: str) -> Graph:
        if kind not in self._graphs:
            graph = Graph(training=False, learns=False)
            if kind == "gradient":
                graph.write_feed(self._gradient(graph))
            else:
                graph.write_feed(self._forward(graph, kind == "sparse").buffer)
            self._graphs[kind] = graph
        return self._graphs[kind]

    def _forward(self, graph: Graph, sparse: bool = False) -> Tensor:
        """The total stays 0 as long as all inputs and predictions are finite."""
        x = graph.read_feed(self.network.inputs, sparse)
        if not sparse:
            graph.add_to_total(lambda value: 0 * value, x)
        prediction = flatten(self._head(self.network.forward(graph, x)))
        graph.add_to_total(lambda value: 0 * value, prediction.buffer)
        return prediction

    def _explain(self, inputs: Matrix) -> None:
        finite_feed(inputs, self.network.dtype, "X")
        if not self.network.is_finite():
            raise DivergenceError("The model's weights are not finite: training diverged.")
        raise ValueError(
            f"The prediction overflows {self.network.dtype}: X has values far larger than the "
            "model was trained on."
        )

    def jacobian(self, inputs: Array) -> Array:
        """Each prediction's derivative in each input: (rows, predictions, inputs)."""
        inputs = finite_feed(inputs, self.network.dtype, "X")
        result = np.empty((len(inputs), self.width, self.network.inputs), inputs.dtype)
        for column, unit in enumerate(np.eye(self.width, dtype=inputs.dtype)):
            self.pull_back(inputs, np.broadcast_to(unit, result.shape[:2]), result[:, column])
        return result

    def pull_back(self, inputs: Array, seeds: Array, result: Array | None = None) -> Array:
        """The gradient, in each row's inputs, of its predictions times its `seeds`."""
        key = (1 if len(inputs) == 1 else self._batch), "gradient"
        result = np.empty_like(inputs) if result is None else result
        executor = self._borrow(key)
        executor.run((inputs, seeds, result))
        self._idle[key].append(executor)
        return result

    def _gradient(self, graph: Graph) -> Buffer:
        x = graph.read_feed(self.network.inputs)
        graph.watch(x)
        prediction = flatten(self._head(self.network.forward(graph, x)))
        gradient = graph.backward(prediction.buffer, graph.read_feed(self.width))(x)
        return gradient or Buffer(x.shape, Role.CONSTANT)


def goes_one_by_one(network: Network) -> bool:
    return network.most_sites > _LARGE_IMAGE


def raw_predictor(network: Network) -> Predictor:
    """It gives the last layer's output as it is."""
    return Predictor(network, lambda z: z, Backend())
