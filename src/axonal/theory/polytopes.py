"""Blum and Li: two layers of sign units make indicators of polytopes, and so any function in L²."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull, QhullError
from sklearn.utils import check_array, check_random_state

from axonal.engine.buffers import Array, require_memory
from axonal.models.base.parameters import Seed
from axonal.models.mlp.estimators import MLPRegressor
from axonal.theory.boxes import DENSE_SAMPLE, Approximation, TargetFunction, check_positive
from axonal.theory.stacks import assemble

_ROWS_PER_CELL = 32
_STANDARD_ERRORS = 3


def polytope_indicator(
    A: ArrayLike | None = None, b: ArrayLike | None = None, *, vertices: ArrayLike | None = None
) -> MLPRegressor:
    """An `MLPRegressor` of sign units that gives 1 where `A @ x <= b`, and 0 elsewhere.

    Parameters
    ----------
    A : array-like of shape (faces, inputs), optional
        The outward normal of each face.
    b : array-like of shape (faces,), optional
        Each face's limit.
    vertices : array-like of shape (points, inputs), optional
        In place of `A` and `b`: points whose convex hull is the polytope.

    Returns
    -------
    MLPRegressor
    """
    if (A is None, b is None) != (vertices is not None,) * 2:
        raise ValueError("Give either A and b, or vertices.")
    if vertices is not None:
        A, b = _faces(check_array(vertices, dtype=float, input_name="vertices"))
    normals = check_array(A, dtype=float, input_name="A")
    limits = check_array(b, dtype=float, ensure_2d=False, input_name="b")
    if limits.shape != normals.shape[:1]:
        raise ValueError(f"b needs one number for each of A's {len(normals)} rows.")
    return _sum_of_indicators((-normals.T, limits), np.ones((len(limits), 1)), np.ones(1))


def _faces(vertices: Array) -> tuple[Array, Array]:
    if vertices.shape[1] == 1:
        return np.array([[1.0], [-1.0]]), np.array([vertices.max(), -vertices.min()])
    try:
        normals = np.unique(ConvexHull(vertices).equations[:, :-1], axis=0)
    except QhullError as error:
        raise ValueError("The vertices enclose no volume: they are too few, or flat.") from error
    # The slack keeps the vertices themselves inside, however their sums are rounded.
    slack = 8 * np.finfo(float).eps * (abs(vertices) @ abs(normals.T)).max(axis=0)
    return normals, (vertices @ normals.T).max(axis=0) + slack


def _sum_of_indicators(planes: tuple[Array, Array], sides: Array, values: Array) -> MLPRegressor:
    """A network that gives each cell's value inside that cell.

    `sides[plane, cell]` is the sign of the plane's unit inside the cell, or 0 if it is free.
    """
    all_agree = sides, 1 - abs(sides).sum(axis=0)
    return assemble([planes, all_agree, (values[:, None] / 2, values.sum() / 2)], "sign")


def sign_network(
    function: Callable[..., ArrayLike],
    box: ArrayLike,
    epsilon: float,
    *,
    max_cells: int = 4096,
    random_state: Seed = 0,
) -> Approximation:
    """An `MLPRegressor` with two layers of sign units whose `l2_error` is below `epsilon`.

    A regression tree cuts the box into cells. The first layer has a unit for each cut, the second
    has each cell's indicator, and the output weights them by the function's mean in the cell.

    Parameters
    ----------
    function : callable
        It takes one argument for each input: numbers, or arrays of them.
    box : array-like of shape (inputs, 2)
        The lowest and the highest value of each input.
    epsilon : float
        The L² error to get below.
    max_cells : int
        The most cells to try.
    random_state : int, RandomState or None
        The seed of the sample points.

    Returns
    -------
    Approximation
    """
    from sklearn.tree import DecisionTreeRegressor

    check_positive(epsilon=epsilon, max_cells=max_cells)
    target, random = TargetFunction(function, box), check_random_state(random_state)
    probes = target.inside(DENSE_SAMPLE, random)
    wanted, cells = target(probes), 1
    while True:
        cells = max(2, min(int(max_cells), -(-3 * cells // 2)))
        rows = target.inside(max(DENSE_SAMPLE // 8, _ROWS_PER_CELL * cells), random)
        values = target(rows)
        # The values are standardised, since the tree treats a tiny variance as none.
        mean, spread = values.mean(), values.std() or 1
        tree = DecisionTreeRegressor(max_leaf_nodes=cells, random_state=random)
        tree.fit(rows, (values - mean) / spread)
        squares = target.volume * (mean + spread * tree.predict(probes) - wanted) ** 2
        error = np.sqrt(squares.mean() + _STANDARD_ERRORS * squares.std() / len(squares) ** 0.5)
        if error < epsilon:
            planes, sides, levels = _cells(tree.tree_)
            model = _sum_of_indicators(target.unscaled(*planes), sides, mean + spread * levels)
            result = target.measure(model, random, faces=False)
            if result.l2_error < epsilon:
                return result
        if cells >= max_cells:
            raise ValueError(
                f"{max_cells} cells did not get safely below epsilon={epsilon:g}: the L2 error is "
                f"about {error:.3g}. Raise max_cells or epsilon."
            )


def _cells(tree: Any) -> tuple[tuple[Array, Array], Array, Array]:
    """The cuts as a layer, each leaf's side of each cut, and each leaf's value."""
    is_leaf = tree.children_left < 0
    cuts = np.flatnonzero(~is_leaf)
    require_memory(32 * len(cuts) ** 2, f"A network of {len(cuts) + 1:,} cells")
    units = max(1, len(cuts))  # A constant needs no cut, but a layer needs a unit.
    weights, bias = np.zeros((tree.n_features, units)), np.zeros(units)
    sides = np.zeros((tree.node_count, units), np.int8)
    for unit, node in enumerate(cuts):  # Parents come before their children.
        weights[tree.feature[node], unit], bias[unit] = 1, -tree.threshold[node]
        for child, side in ((tree.children_left[node], -1), (tree.children_right[node], 1)):
            sides[child] = sides[node]
            sides[child, unit] = side
    return (weights, bias), sides[is_leaf].T, tree.value[is_leaf, 0, 0]
