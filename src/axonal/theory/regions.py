"""The linear regions of a ReLU network with one or two inputs, in exact arithmetic.

Floats are fractions, so everything here is scaled to Python's whole numbers. A point `(x, y, w)`
stands for `(x / w, y / w)`, or for a direction if `w` is 0, which lets cells be unbounded. A cell
is convex, and lists its corners anticlockwise. One input is two, of which the second is ignored.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise, product
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator

from axonal.engine.buffers import Array
from axonal.theory.boxes import checked_box
from axonal.theory.stacks import Stage, stages

Point: TypeAlias = tuple[int, ...]
Cell: TypeAlias = list[Point]

_AXES = [(1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0), (1, 0, 0)]
_QUADRANTS: list[Cell] = [[(0, 0, 1), *pair] for pair in pairwise(_AXES)]


@dataclass(frozen=True, eq=False)
class LinearRegions:
    """The pieces into which a ReLU network divides its inputs.

    Attributes
    ----------
    count : int
        The largest connected sets on which the network is one affine function.
    patterns : int
        The different sets of active units. Neighbours that compute the same are one region.
    cells : list of ndarray
        Within a box, each pattern's corners; for one input, its two ends. Else it is empty.
    labels : ndarray
        The number of each cell's region.
    """

    count: int
    patterns: int
    cells: list[Array] = field(repr=False)
    labels: Array = field(repr=False)


def linear_regions(
    model: BaseEstimator, box: ArrayLike | None = None, *, max_cells: int = 200_000
) -> LinearRegions:
    """Counts a ReLU network's linear regions exactly. For a classifier they are the logits'.

    Parameters
    ----------
    model : estimator
        A fitted network of one or two inputs.
    box : array-like of shape (inputs, 2), optional
        The lowest and the highest value of each input. By default it counts everywhere.
    max_cells : int
        With more cells than this, it gives up.

    Returns
    -------
    LinearRegions
    """
    layers = stages(model)
    inputs = len(layers[0].weights)
    if inputs > 2:
        raise ValueError(f"Regions are counted for one or two inputs, and the model has {inputs}.")
    if others := {layer.activation for layer in layers} - {"relu", "identity"}:
        raise ValueError(f"Regions are counted for ReLU networks, not for {', '.join(others)}.")
    start = _QUADRANTS if box is None else [_rectangle(checked_box(box), inputs)]
    cells, patterns, functions = [], set(), []
    for cell, pattern, function in _pieces(start, layers):
        cells.append(cell)
        patterns.add(pattern)
        functions.append(function)
        if len(cells) > max_cells:
            raise ValueError(f"There are over {max_cells:,} cells: raise max_cells, or use a box.")
    count, labels = _join(cells, functions)
    if box is None:
        return LinearRegions(count, len(patterns), [], labels[:0])
    corners = [np.array([(x / w, y / w) for x, y, w in cell]) for cell in cells]
    if inputs == 1:
        corners = [np.array([[cell[:, 0].min()], [cell[:, 0].max()]]) for cell in corners]
    return LinearRegions(count, len(patterns), corners, labels)


def _whole(matrix: Array) -> Array:
    """Scales the matrix by a power of two until all entries are integers, for exact arithmetic."""
    if not np.isfinite(matrix).all():
        raise ValueError("The model's weights are not finite.")
    ratios = [value.as_integer_ratio() for value in matrix.ravel().tolist()]
    scale = max(below for _, below in ratios)
    whole = [above * (scale // below) for above, below in ratios]
    return np.array(whole, object).reshape(matrix.shape)


def _rectangle(box: Array, inputs: int) -> Cell:
    if len(box) != inputs:
        raise ValueError(f"The box has {len(box)} sides, and the model {inputs} inputs.")
    (left, right), (bottom, top) = box[0], box[1] if inputs == 2 else (0, 1)
    corners = [(left, bottom, 1), (right, bottom, 1), (right, top, 1), (left, top, 1)]
    return [tuple(corner) for corner in _whole(np.array(corners, float))]


def _pieces(start: list[Cell], layers: Sequence[Stage]) -> Iterator[tuple[Cell, bytes, Point]]:
    """Each cell, with its active units and its affine function."""
    # A last column carries the constant 1 along, at the scale of the others.
    matrices = [
        _whole(np.block([[weights, np.zeros((len(weights), 1))], [bias, 1.0]]))
        for weights, bias, _ in layers
    ]
    identity = np.eye(3, dtype=int)[:, [*range(len(layers[0].weights)), 2]].astype(object)

    def descend(
        cell: Cell, function: Array, depth: int, pattern: bytes
    ) -> Iterator[tuple[Cell, bytes, Point]]:
        if depth == len(layers):
            yield cell, pattern, tuple(function.flat)
            return
        sums = function @ matrices[depth]
        if layers[depth].activation == "identity":
            yield from descend(cell, sums, depth + 1, pattern)
            return
        for part, active in _cut_by_all(cell, sums):
            yield from descend(part, np.where(active, sums, 0), depth + 1, pattern + bytes(active))

    for cell in start:
        yield from descend(cell, identity, 0, b"")


def _cut_by_all(cell: Cell, lines: Array) -> Iterator[tuple[Cell, Array]]:
    """The parts that no line crosses, and which lines are positive in each."""
    waiting = [(cell, np.arange(lines.shape[1]), np.zeros(lines.shape[1], bool))]
    while waiting:
        cell, undecided, active = waiting.pop()
        heights = np.array(cell, object) @ lines[:, undecided]
        above, below = (heights > 0).any(axis=0), (heights < 0).any(axis=0)
        active[undecided] = above
        crossing = np.flatnonzero(above & below)
        if not len(crossing):
            yield cell, active
            continue
        for side in (1, -1):
            part = _clipped(cell, side * heights[:, crossing[0]])
            waiting.append((part, undecided[crossing], active.copy()))


def _clipped(cell: Cell, heights: Array) -> Cell:
    """The part where a linear function, with these values at the corners, is not negative."""
    kept = []
    corners = list(zip(cell, heights, strict=True))
    for (p, at_p), (q, at_q) in pairwise([*corners, corners[0]]):
        if at_p >= 0:
            kept.append(p)
        if min(at_p, at_q) < 0 < max(at_p, at_q):
            kept.append(
                _reduced([abs(at_q) * a + abs(at_p) * b for a, b in zip(p, q, strict=True)])
            )
    return kept


def _reduced(numbers: Sequence[int]) -> Point:
    divisor = math.gcd(*numbers)
    return tuple(number // divisor for number in numbers)


def _join(cells: list[Cell], functions: list[Point]) -> tuple[int, Array]:
    """Numbers the regions: cells join if they share a function and a stretch of edge."""
    alike = defaultdict(list)
    for index, function in enumerate(functions):
        alike[function].append(index)
    pairs = [(0, 0)]
    for group in (group for group in alike.values() if len(group) > 1):
        edges = defaultdict(list)
        for index in group:
            for line, low, high in _edges(cells[index]):
                edges[line].append((low, high, index))
        for (a, b, c), stretches in edges.items():
            # The neighbour runs along the line the other way, so its positions are negated.
            facing = product(stretches, edges.get((-a, -b, -c), ()))
            pairs += [(p[2], q[2]) for p, q in facing if max(p[0], -q[1]) < min(p[1], -q[0])]
    links = coo_array((np.ones(len(pairs)), tuple(np.transpose(pairs))), (len(cells),) * 2)
    count, labels = connected_components(links, directed=False)
    return int(count), labels


def _edges(cell: Cell) -> Iterator[tuple[Point, Fraction | float, Fraction | float]]:
    """Each edge's directed line, and where along it the edge starts and ends."""
    for (x, y, w), (u, v, z) in pairwise([*cell, cell[0]]):
        if w or z:
            line = a, b, _ = _reduced([y * z - w * v, w * u - x * z, x * v - y * u])
            start = Fraction(b * x - a * y, w) if w else -math.inf
            yield line, start, Fraction(b * u - a * v, z) if z else math.inf
