"""Functions that are given as tables, one for each column: broken lines, and values by key."""

import operator
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from axonal.engine.buffers import Array
from axonal.formulas.tracing import Values
from axonal.nn.ops import Tensor, constant, elementwise

_FLOAT = np.finfo(np.float64)


def select(x: Tensor, columns: Sequence[int]) -> Tensor:
    """Any columns in any order, as one op. A column may come several times."""
    output = Tensor(x.graph, x.graph.take(x.buffer, constant(x, columns).buffer))

    def pull(gradient: Tensor) -> Tensor:
        """Each round hands each column the gradient of one of its copies."""
        left, terms = dict(enumerate(columns)), []
        while left:
            places = np.full(x.width, -1)
            places[list(left.values())] = list(left)
            for place in places[places >= 0].tolist():
                del left[place]
            terms.append(select(gradient, places.clip(0).tolist()) * constant(x, places >= 0))
        return reduce(operator.add, terms)

    x.graph.on_backward(output.buffer, x.buffer, lambda g: pull(Tensor(x.graph, g)).buffer)
    return output


def take(table: Tensor, places: Tensor) -> Tensor:
    """The entries of a table of one row, with no gradient."""
    return Tensor(table.graph, table.graph.take(table.buffer, places.buffer))


def _joined(like: Tensor, lists: Sequence[Array], size: int) -> Tensor:
    """One row, in which each list has that many entries, since its last one is repeated."""
    table = np.empty((len(lists), size))
    for row, own in zip(table, lists, strict=True):
        row[: len(own)], row[len(own) :] = own, own[-1]
    return constant(like, table.ravel())


def _moved(up: float, down: float, place: Values, knot: Values, x: Values) -> Values:
    return place + np.where(knot <= x, up, down)


def _search(x: Tensor, knots: Sequence[Array]) -> tuple[Tensor, Tensor, int]:
    """A binary search for the last of each column's knots that is not above `x`, or the first.

    It gives that knot's place among all `_joined` ones, the knot, and the size of each list.
    """
    size = max(2, 1 << (max(map(len, knots)) - 1).bit_length())
    graph, table, step = x.graph, _joined(x, knots, size), size // 2
    middles = np.arange(len(knots)) * size + step
    places, found = constant(x, middles), constant(x, np.ravel(table.buffer.values)[middles])
    while step:
        step //= 2
        move = partial(_moved, step, -max(1, step))
        places = Tensor(graph, graph.map(move, places.buffer, found.buffer, x.buffer))
        found = take(table, places)
    return places, found, size


def _on_line(x: Values, knot: Values, height: Values, run: Values) -> Values:
    # A product would be fused with the sum by some executors only, which changes the last bit.
    return height + np.clip(x - knot, 0, _FLOAT.max) / run


def interpolate(x: Tensor, knots: Sequence[Array], heights: Sequence[Array]) -> Tensor:
    """`numpy.interp` of each column, with its own rising knots and their heights."""
    for own, tops in zip(knots, heights, strict=True):
        if np.ndim(own) != 1 or not len(own) or np.shape(tops) != np.shape(own):
            raise ValueError("A curve needs one or more knots, and a height for each.")
    places, found, size = _search(x, knots)
    with np.errstate(all="ignore"):
        pairs = zip(knots, heights, strict=True)
        runs = [np.append((k[1:] - k[:-1]) / (h[1:] - h[:-1]), np.inf) for k, h in pairs]
    starts, own_runs = (take(_joined(x, each, size), places) for each in (heights, runs))
    slopes = [lambda x, knot, height, run, y: np.where(x >= knot, 1 / run, 0), None, None, None]
    return elementwise(_on_line, slopes, x, found, starts, own_runs)


def places_of(x: Tensor, keys: Sequence[Array]) -> Tensor:
    """The place of each value among its column's sorted keys, from 1, or else 0."""
    places, found, size = _search(x, keys)
    before, counts = constant(x, np.arange(len(keys)) * size - 1), constant(x, list(map(len, keys)))

    def place(x: Values, key: Values, place: Values, before: Values, count: Values) -> Values:
        return np.where(x == key, np.minimum(place - before, count), 0)

    inputs = (each.buffer for each in (x, found, places, before, counts))
    return Tensor(x.graph, x.graph.map(place, *inputs))
