"""How many ways a perceptron can label a set of points: counted, and by Cover's formula."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from axonal.engine.buffers import Array
from axonal.theory.boxes import check_positive
from axonal.theory.separation import separating_normal


@dataclass(frozen=True, eq=False)
class Shattering:
    """The labellings that a perceptron can realise. It counts as true if those are all.

    Attributes
    ----------
    realisable : int
        How many it can realise on these points.
    cover : int
        How many Cover's formula gives for points in general position. No points allow more.
    total : int
        How many there are: 2 to the power of the number of points.
    labellings : ndarray of shape (realisable, points)
        Those that it can realise, as 0 and 1.
    """

    realisable: int
    cover: int
    total: int
    labellings: Array = field(repr=False)

    def __bool__(self) -> bool:
        return self.realisable == self.total


def cover_count(points: int, inputs: int) -> int:
    """Cover's count of the labellings that a perceptron with a bias can realise.

    It is twice the sum of C(points - 1, k) for k from 0 to `inputs`, and holds for points in
    general position: in the plane, no three on a line.

    Parameters
    ----------
    points : int
        The number of points.
    inputs : int
        Their dimension, without the bias.

    Returns
    -------
    int
    """
    check_positive(points=points, inputs=inputs)
    total = binomial = 1
    for k in range(1, min(inputs, points - 1) + 1):
        binomial = binomial * (int(points) - k) // k  # Far quicker than `math.comb` for each k.
        total += binomial
    return 2 * total


def shattering(X: ArrayLike, *, max_labellings: int = 20_000) -> Shattering:
    """Finds every labelling of the rows of `X` that a perceptron with a bias can realise.

    Parameters
    ----------
    X : array-like of shape (points, inputs)
        The points.
    max_labellings : int
        It refuses if Cover's formula allows more than this many.

    Returns
    -------
    Shattering
    """
    points = check_array(X, dtype=np.float64, input_name="X")
    if (cover := cover_count(*points.shape)) > max_labellings:
        raise ValueError(
            f"These points may have more than max_labellings={max_labellings:,} labellings. Take "
            "fewer points, or use cover_count, which needs no search."
        )
    centered = points - points.mean(axis=0)
    # A plane that separates all points separates the first few, so labellings grow point by point.
    # Those whose first label is 1 are the opposites of the others.
    found = [[-1.0]]
    for count in range(2, len(points) + 1):
        longer = ([*signs, sign] for signs in found for sign in (-1.0, 1.0))
        found = [
            signs
            for signs in longer
            if max(signs) < 0 or separating_normal(centered[:count], np.array(signs))[0] is not None
        ]
    half = (np.array(found) > 0).astype(int)
    return Shattering(2 * len(half), cover, 2 ** len(points), np.vstack([half, 1 - half[::-1]]))
