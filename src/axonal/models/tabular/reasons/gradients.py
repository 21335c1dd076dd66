"""Shapley values of many columns, from gradients at a fixed number of coalitions.

A network first turns each input into features of its own, such as curves or a level's vector, and
only then mixes them. It is smooth in those features. What a column adds to a coalition is therefore
about the gradient there times the change in its features, and one backward pass gives that for all.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from axonal.data.columns.encoding import Encoding
from axonal.engine.buffers import Array, Buffer, Role
from axonal.engine.ops import Copy, Lookup, Map, MatMul, Op
from axonal.nn import ops
from axonal.nn.layers import Layer, apply
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor

COALITIONS = 16
# The strongest columns are too large a step for a gradient, so they are tried in some coalitions.
_STRONGEST, _TRIED = 8, [2, 6, 10, 14]
_NO_INPUT = -1
_BLOCK_VALUES = 1 << 22


class GradientShapley:
    """`head` turns the network's raw outputs into those that are explained."""

    def __init__(
        self, encoding: Encoding, network: Network, head: Callable[[Tensor], Tensor]
    ) -> None:
        predictor = partial(Predictor, backend=Backend(fixed_weights=True), same_bits=True)
        self._encoder, self._outputs = encoding.encoder, predictor(network, head)
        forward, backward = (_Features(network.layers, head, network.inputs) for _ in range(2))
        self._features = predictor(network.rearranged([forward]), lambda z: z)
        seeded = network.rearranged([backward], network.inputs + self._outputs.width)
        self._gradients = predictor(seeded, lambda z: z)
        places = {name: place for place, name in enumerate(encoding.needed)}
        self._source_columns = [places[name] for name in encoding.source_names]
        self._inputs_of_features = _incidence([[n] for n in forward.owners], network.inputs)
        columns = [[places[name] for name in names] for names in encoding.input_names]
        self._columns_of_inputs = _incidence(columns, len(places))
        # Sizes are spread evenly, as in Shapley's formula, and each comes with its complement.
        orders = np.random.default_rng(0).random((COALITIONS // 2, len(places))).argsort(axis=1)
        halves = orders < (np.arange(len(orders))[:, None] + 0.5) / COALITIONS * len(places)
        self._coalitions = np.r_[halves, ~halves]
        self._block_rows = max(1, _BLOCK_VALUES // (COALITIONS * self._features.width))

    def outputs(self, sources: Array) -> Array:
        """Those of the head."""
        return self._outputs(self._encoder(sources).astype(np.float32))

    def values(
        self, sources: Array, typical: Array, plays: Array, gains: Array, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """The values, and for each row and output its range over the tried coalitions.

        The values have the shape (rows, columns, outputs), and those of a row add up to its
        `gains`. `plays` tells the columns in which its `sources` differ from the `typical` ones.
        """
        blocks = [
            self._of_block(sources[rows], typical, plays[rows], gains[rows], n_jobs)
            for rows in gen_batches(len(plays), self._block_rows)
        ]
        values, swings = map(np.concatenate, zip(*blocks, strict=True))
        return values, swings

    def _of_block(
        self, sources: Array, typical: Array, plays: Array, gains: Array, n_jobs: int | None
    ) -> tuple[Array, Array]:
        def encoded(coalitions: Array) -> Array:
            is_own = (coalitions & plays[:, None])[..., self._source_columns]
            mixed = np.where(is_own, sources[:, None], typical).reshape(-1, len(typical))
            return self._encoder(np.ascontiguousarray(mixed)).astype(np.float32)

        ends = self._features(encoded(np.array([[True], [False]])), n_jobs)
        inputs, changes = encoded(self._coalitions), ends[::2] - ends[1::2]
        seeds = np.eye(self._outputs.width, dtype=np.float32)
        each = [self._estimates(inputs, seed, changes, plays, n_jobs) for seed in seeds]
        values, where_tried = np.stack(each, axis=-1)
        doubts = np.abs(values) + np.abs(values - where_tried) + 1e-30 * plays[..., None]
        doubts /= doubts.sum(axis=1, keepdims=True)
        strongest = np.argsort(-doubts.sum(axis=2), axis=1, kind="stable")[:, :_STRONGEST]
        # In each tried coalition: first no change, then each of the strongest joins or leaves it.
        rows, tried = np.arange(len(plays))[:, None], self._coalitions[_TRIED]
        flips = np.c_[np.full(len(plays), -1), strongest][..., None] == np.arange(plays.shape[1])
        changed = (flips[:, :, None] ^ tried).reshape(len(plays), -1, plays.shape[1])
        outputs = self._outputs(encoded(changed), n_jobs).reshape(*flips.shape[:2], len(tried), -1)
        signs = np.where(tried.T[strongest], -1.0, 1.0)[..., None]
        added = (signs * (outputs[:, 1:] - outputs[:, :1])).mean(axis=2)
        values[rows, strongest] += added - where_tried[rows, strongest]
        return values + doubts * (gains - values.sum(axis=1))[:, None], np.ptp(outputs[:, 0], 1)

    def _estimates(
        self, inputs: Array, seed: Array, changes: Array, plays: Array, n_jobs: int | None
    ) -> Array:
        """For one output and each row and column: the mean over all coalitions, and the tried."""
        seeded = np.hstack([inputs, np.tile(seed, (len(inputs), 1))])
        gradients = self._gradients(seeded, n_jobs).reshape(len(plays), COALITIONS, -1)
        # A derived input's share is split among those of its columns that play.
        sharers = np.maximum(plays.astype(float) @ self._columns_of_inputs.T, 1)
        means = gradients.mean(axis=1), gradients[:, _TRIED].mean(axis=1)
        by_input = ((mean * changes) @ self._inputs_of_features / sharers for mean in means)
        return np.array([each @ self._columns_of_inputs * plays for each in by_input])


def _incidence(lists: Sequence[Sequence[int]], width: int) -> csr_array:
    """A row for each list, with 1 in those columns."""
    columns, starts = np.concatenate(lists), np.cumsum([0, *map(len, lists)])
    return csr_array((np.ones(len(columns)), columns, starts), shape=(len(lists), width))


@dataclass(frozen=True, eq=False)
class _Features(Layer):
    """The last values in a network that each depend on one input, side by side.

    If a seed for each output follows the inputs, it gives the gradient in those values instead.
    """

    layers: Sequence[Layer]
    head: Callable[[Tensor], Tensor]
    inputs: int
    owners: list[int] = field(default_factory=list)
    """The input behind each value, which `forward` finds."""

    def forward(self, x: Tensor) -> Tensor:
        graph, inputs = x.graph, ops.columns(x, 0, self.inputs)
        graph.watch(inputs.buffer)
        output = self.head(apply(self.layers, inputs)).buffer
        owners = _owners(graph.ops, inputs.buffer)
        mixing = [step for step in graph.tape if step[0] not in owners]
        features = list(dict.fromkeys(source for _, source, _ in mixing if source in owners))
        self.owners[:] = np.concatenate([owners[each] for each in features]).clip(0).tolist()
        if x.width > self.inputs:
            gradient = graph.backward(output, ops.columns(x, self.inputs, x.width).buffer, mixing)
            features = [gradient(each) or Buffer(each.shape, Role.CONSTANT) for each in features]
        return Tensor(graph, graph.concatenate(*features))


def _owners(program: Sequence[Op], x: Buffer) -> dict[Buffer, Array]:
    """The buffers in which each column depends on one input at most, and the numbers of those."""
    owners, mixed = {x: np.arange(x.shape[1])}, set[Buffer]()
    for op in program:
        sources = [buffer for buffer in op.reads if buffer in owners or buffer in mixed]
        if not sources:
            continue
        found = _passed_on(op, owners) if mixed.isdisjoint([*sources, *op.writes]) else None
        for buffer in op.writes:
            if found is None:
                mixed.add(buffer)
                owners.pop(buffer, None)
            else:
                owners[buffer] = found
    return owners


def _passed_on(op: Op, owners: dict[Buffer, Array]) -> Array | None:
    """The owners of the op's result, or None if it mixes inputs."""
    match op:
        case Map():
            each = np.array(np.broadcast_arrays(*(owners[b] for b in op.inputs if b in owners)))
            found = each.max(axis=0)
            is_apart = ((each == found) | (each == _NO_INPUT)).all()
            return np.broadcast_to(found, op.shape[1]) if is_apart else None
        case Copy():
            found = owners.get(op.output, np.full(op.output.shape[1], _NO_INPUT))
            found[op.output_start :][: op.width] = owners[op.source][op.source_start :][: op.width]
            return found
        case Lookup():
            return owners[op.positions].repeat(op.width)
        case MatMul() if op.right.role is Role.CONSTANT:
            is_read = np.asarray(op.right.values) != 0
            return owners[op.left][is_read.argmax(axis=0)] if is_read.sum(0).max() == 1 else None
    return None
