"""Whether a plane separates two classes: the widest such plane, or a proof that there is none."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.utils import check_X_y

from axonal.engine.buffers import Array
from axonal.models.mlp.estimators import MLPClassifier
from axonal.theory.stacks import assemble

# With a constant input this many times the data's radius, the bias hardly affects the margin.
_FREE_BIAS = 1e4


@dataclass(frozen=True, eq=False)
class Separable:
    """The widest plane between two classes. It counts as true.

    Attributes
    ----------
    normal : ndarray of shape (features,)
        The plane's normal, of length 1, towards the second class.
    offset : float
        The plane is where `X @ normal + offset` is 0.
    margin : float
        The least distance from a row to the plane.
    radius : float
        R: the longest row, with a 1 appended for the bias.
    perceptron_margin : float
        The margin of those longer rows, for planes through the origin.
    model : MLPClassifier
        The plane as a network with no hidden layer.
    """

    normal: Array
    offset: float
    margin: float
    radius: float
    perceptron_margin: float
    model: MLPClassifier

    @property
    def mistake_bound(self) -> float:
        """The most updates that Rosenblatt's rule can make from zero weights, in any order."""
        return (self.radius / self.perceptron_margin) ** 2


@dataclass(frozen=True, eq=False)
class Inseparable:
    """The proof that no plane separates two classes. It counts as false.

    Attributes
    ----------
    point : ndarray of shape (features,)
        A weighted mean of each class, so a plane would have it on both sides.
    shares : ndarray of shape (rows,)
        Those weights. They are not negative, and add up to 1 within each class.
    """

    point: Array
    shares: Array

    def __bool__(self) -> bool:
        return False


def separability(X: ArrayLike, y: ArrayLike) -> Separable | Inseparable:
    """The result is true if the two classes in `y` are linearly separable.

    Parameters
    ----------
    X : array-like of shape (rows, features)
        The points.
    y : array-like of shape (rows,)
        Their classes.

    Returns
    -------
    Separable or Inseparable
    """
    return _separability(*check_X_y(X, y, dtype=np.float64))


def _separability(X: Array, y: Array) -> Separable | Inseparable:
    classes, numbers = np.unique(y, return_inverse=True)
    if len(classes) != 2:
        raise ValueError(f"Separability is about two classes, and y has {len(classes)}.")
    signs = 2.0 * numbers - 1
    centered = X - X.mean(axis=0)
    normal, shares = separating_normal(centered, signs)
    if normal is None:
        shares = shares / np.bincount(numbers, shares)[numbers]
        return Inseparable(shares @ X / 2, shares)

    # Any separating plane gives a true margin and bound, so rounding can only loosen them.
    free = _signed_rows(centered / abs(centered).max(), signs, _FREE_BIAS)
    normal = max(normal, _widest_plane(free)[0][:-1], key=lambda n: _gap(centered, signs, n)[0])
    normal = normal / np.linalg.norm(normal)
    margin, offset = _gap(X, signs, normal)
    rows = _signed_rows(X, signs, 1)
    planes = np.append(normal, offset), _widest_plane(rows)[0]
    return Separable(
        normal,
        offset,
        margin,
        float(np.linalg.norm(rows, axis=1).max()),
        max(float((rows @ _unit(plane)).min()) for plane in planes),
        assemble([(normal[:, None] / margin, offset / margin)], "identity", classes),
    )


def separating_normal(centered: Array, signs: Array) -> tuple[Array | None, Array]:
    """The normal of a plane between the rows of sign -1 and +1, and the rows' dual weights.

    The normal is None if no plane separates them.
    """
    spread = np.where(np.ptp(centered, axis=0) > 0, np.ptp(centered, axis=0), 1)
    # The answer does not depend on the columns' units, so it is found where they are alike.
    plane, shares = _widest_plane(_signed_rows(centered / spread, signs, 1))
    normal = plane[:-1] / spread
    return (normal if _gap(centered, signs, normal)[0] > 0 else None), shares


def _signed_rows(X: Array, signs: Array, constant: float) -> Array:
    return signs[:, None] * np.column_stack([X, np.full(len(X), constant)])


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1)


def _widest_plane(rows: Array) -> tuple[Array, Array]:
    """The shortest `w` with `rows @ w >= 1` if there is one, and the rows' multipliers.

    The dual is a non-negative least squares problem: the point of the rows' convex hull that is
    nearest the origin. If that is the origin itself, no such `w` exists.
    """
    system = np.vstack([rows.T, np.ones(len(rows))])
    wanted = np.append(np.zeros(rows.shape[1]), 1)
    shares, _ = nnls(system, wanted, maxiter=30 * max(system.shape))
    support = rows[shares > 0]
    return np.linalg.lstsq(support, np.ones(len(support)))[0], shares


def _gap(X: Array, signs: Array, normal: Array) -> tuple[float, float]:
    """The margin along `normal`, less what rounding could explain, and the offset for it."""
    normal = _unit(normal)
    heights = X @ normal
    below, above = heights[signs < 0].max(), heights[signs > 0].min()
    rounding = 4 * np.finfo(float).eps * (abs(X) @ abs(normal)).max()
    return float((above - below) / 2 - rounding), float(-(above + below) / 2)
