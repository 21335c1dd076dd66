"""A user's function on a box, and how well a network matches it there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from axonal.engine.buffers import Array

DENSE_SAMPLE = 1 << 16


@dataclass(frozen=True, eq=False)
class Approximation:
    """A network, and its errors on points that played no part in building it.

    Attributes
    ----------
    model : estimator
        The network.
    max_error : float
        The largest error.
    l2_error : float
        The root of the integral of the squared error over the box.
    samples : int
        The number of those points.
    """

    model: BaseEstimator
    max_error: float
    l2_error: float
    samples: int


def checked_box(box: ArrayLike) -> Array:
    """A row `(low, high)` for each input."""
    sides = np.array(box, float, ndmin=2)
    if sides.shape[1:] != (2,) or not (np.isfinite(sides).all() and (np.diff(sides) > 0).all()):
        raise ValueError(f"A box needs a finite (low, high) for each input, not {box!r}.")
    return sides


def check_positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if not 0 < number < np.inf:
            raise ValueError(f"{name} must be a positive number, not {number!r}.")


class TargetFunction:
    """`function` takes one argument for each side of the box. Points here are in the unit cube."""

    def __init__(self, function: Callable[..., ArrayLike], box: ArrayLike) -> None:
        self._function = function
        self.low, self.high = checked_box(box).T
        self.size = self.high - self.low
        self.inputs = len(self.size)
        self.volume = float(self.size.prod())

    def placed(self, points: Array) -> Array:
        return np.minimum(self.low + self.size * points, self.high)

    def __call__(self, points: Array) -> Array:
        try:
            values = np.asarray(self._function(*self.placed(points).T), float)
        except (TypeError, ValueError):  # It may take only single numbers.
            values = np.array([self._function(*row) for row in self.placed(points)], float)
        if values.shape not in ((), (len(points),)):
            raise ValueError("The function must give one number for each point.")
        values = np.broadcast_to(values, len(points))
        if not (finite := np.isfinite(values)).all():
            raise ValueError(
                f"The function is not finite at {self.placed(points[finite.argmin()])}."
            )
        return values

    def inside(self, count: int, random: np.random.RandomState) -> Array:
        return random.random((count, self.inputs))

    def on_faces(self, count: int, random: np.random.RandomState) -> Array:
        """Points on faces, edges and corners, where the largest errors tend to be."""
        points = self.inside(count, random)
        pinned = random.random(points.shape) < 0.5
        pinned[np.arange(count), random.randint(self.inputs, size=count)] = True
        return np.unique(np.where(pinned, points.round(), points), axis=0)

    def unscaled(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        """Converts a first layer that reads points in the unit cube to one that reads the box."""
        weights = weights / self.size[:, None]
        return weights, bias - self.low @ weights

    def measure(
        self, model: BaseEstimator, random: np.random.RandomState, faces: bool
    ) -> Approximation:
        points = self.inside(DENSE_SAMPLE, random)
        if faces:
            points = np.vstack([points, self.on_faces(DENSE_SAMPLE // 16, random)])
        errors = model.predict(self.placed(points)) - self(points)
        l2_error = np.sqrt(self.volume * np.mean(errors[:DENSE_SAMPLE] ** 2))
        return Approximation(model, float(abs(errors).max()), float(l2_error), len(points))
