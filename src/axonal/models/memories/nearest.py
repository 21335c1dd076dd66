"""The search for each row's nearest units, as a program that never stores all distances."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from axonal.engine.buffers import Array, Buffer
from axonal.formulas.tracing import Values
from axonal.nn import ops
from axonal.nn.graph import Graph
from axonal.nn.layers import Layer
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor


@dataclass(eq=False)
class _Closeness(Layer):
    """Minus the squared distance to each unit, expanded about a centre so that little cancels."""

    units: int

    def forward(self, x: Tensor) -> Tensor:
        x = x - self.parameter(x, "centre", (1, x.width))
        doubled = self.parameter(x, "doubled", (self.units, x.width))
        norms = self.parameter(x, "norms", (1, self.units))
        return ops.matmul(x, doubled, transpose=True) - norms - ops.row_sum(x * x)


def _distance(closeness: Values) -> Values:
    return np.sqrt(np.maximum(-closeness, 0))


def _first_maximum(graph: Graph, scores: Buffer, numbers: Buffer) -> tuple[Buffer, Buffer]:
    """Each row's largest score, and the lowest number among the columns that have it."""
    best = graph.reduce("max", scores)
    marked = graph.map(lambda s, b, n: np.where(s == b, -n, -np.inf), scores, best, numbers)
    return best, graph.map(operator.neg, graph.reduce("max", marked))


class UnitSearch:
    """Euclidean distances from rows to units, which `move` can replace."""

    def __init__(self, units: Array, n_jobs: int | None) -> None:
        self._network = Network([_Closeness(len(units))], units.shape[1], units.dtype)
        self._n_jobs = n_jobs
        self._predictors: dict[object, Predictor] = {}
        self._known_units = b""
        self.move(units)

    def move(self, units: Array) -> None:
        """Comparing the units with the last ones is much quicker than preparing them again."""
        if (given := units.tobytes()) == self._known_units:
            return
        self.centre = units.mean(axis=0)
        centred = units - self.centre
        self._network.assign([self.centre, 2 * centred, np.square(centred).sum(axis=1)])
        self._known_units = given

    def distances(self, rows: Array) -> Array:
        return self._run(_all_distances, rows)

    def nearest(self, rows: Array) -> tuple[Array, Array]:
        """Each row's nearest unit, and the distance to it."""
        found = self._run(_nearest, rows)
        return found[:, 0].astype(np.intp), found[:, 1]

    def two_nearest(self, rows: Array) -> Array:
        return self._run(_two_nearest, rows).astype(np.intp)

    def _run(self, head: Callable[[Tensor], Tensor], rows: Array) -> Array:
        if head not in self._predictors:
            self._predictors[head] = Predictor(self._network, head, Backend(), same_bits=True)
        return self._predictors[head](rows, self._n_jobs)


def _all_distances(closeness: Tensor) -> Tensor:
    return Tensor(closeness.graph, closeness.graph.map(_distance, closeness.buffer))


def _nearest(closeness: Tensor) -> Tensor:
    graph, numbers = closeness.graph, ops.constant(closeness, np.arange(closeness.width)).buffer
    best, unit = _first_maximum(graph, closeness.buffer, numbers)
    return Tensor(graph, graph.concatenate(unit, graph.map(_distance, best)))


def _two_nearest(closeness: Tensor) -> Tensor:
    graph, numbers = closeness.graph, ops.constant(closeness, np.arange(closeness.width)).buffer
    _, first = _first_maximum(graph, closeness.buffer, numbers)
    others = graph.map(
        lambda score, n, taken: np.where(n == taken, -np.inf, score),
        *(closeness.buffer, numbers, first),
    )
    return Tensor(graph, graph.concatenate(first, _first_maximum(graph, others, numbers)[1]))
