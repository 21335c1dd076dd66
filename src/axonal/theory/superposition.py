"""Kolmogorov and Arnold: a function of N numbers from sums and functions of one number."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from axonal.engine.buffers import Array
from axonal.models.base.parameters import Seed
from axonal.models.mlp.network import NetworkRegressor
from axonal.nn.splines import KolmogorovArnold
from axonal.theory.boxes import Approximation, TargetFunction, check_positive

HILBERT_BOX = ((1.0, 3.0), (-1.5, 1.5), (1.0, 3.0))
"""Ranges of a, b and c in which b² < 3ac, so that `hilbert_root` is unique."""

_HALVINGS = 64


def hilbert_root(a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Array:
    """The real root of x⁷ + ax³ + bx² + cx + 1.

    It needs a ≥ 0, c ≥ 0 and b² ≤ 3ac. Then the slope 7x⁶ + 3ax² + 2bx + c is never negative, so
    there is only one.

    Parameters
    ----------
    a, b, c : array-like
        The coefficients, which are broadcast together.

    Returns
    -------
    ndarray
    """
    cubic, square, linear = np.broadcast_arrays(*(np.asarray(v, float) for v in (a, b, c)))
    rising = (cubic >= 0) & (linear >= 0) & (square**2 <= 3 * cubic * linear)
    if not (rising & np.isfinite(cubic + linear)).all():
        raise ValueError("The root is sure to be unique only where a >= 0, c >= 0 and b^2 <= 3ac.")
    # The polynomial is 1 at 0, and at most 0 at -1.
    x = np.full(cubic.shape, -0.5)
    for step in 0.5 ** np.arange(2, _HALVINGS):
        squared = x * x
        x = x - step * np.sign(
            ((squared * squared + cubic) * x + square) * squared + linear * x + 1
        )
    return x


def kolmogorov_arnold_network(
    function: Callable[..., ArrayLike],
    box: ArrayLike,
    *,
    pieces: int = 6,
    samples: int = 2000,
    max_iter: int = 500,
    random_state: Seed = 0,
) -> Approximation:
    """A `NetworkRegressor` of one `KolmogorovArnold` layer, trained by L-BFGS on `samples` points.

    The theorem's own functions are too rough to learn, so this promises no error: it measures it.

    Parameters
    ----------
    function : callable
        It takes one argument for each input: numbers, or arrays of them.
    box : array-like of shape (inputs, 2)
        The lowest and the highest value of each input.
    pieces : int
        The pieces of each spline.
    samples : int
        The number of points to train on.
    max_iter : int
        The most iterations.
    random_state : int, RandomState or None
        The seed of the sample points.

    Returns
    -------
    Approximation
    """
    check_positive(samples=samples)
    target, random = TargetFunction(function, box), check_random_state(random_state)
    faces = target.on_faces(samples // 4, random)
    points = np.vstack([faces, target.inside(samples - len(faces), random)])
    values = target(points)
    mean, spread = values.mean(), values.std() or 1
    model = NetworkRegressor(
        [KolmogorovArnold(1, pieces, target.low.tolist(), target.high.tolist())],
        add_output=False,
        solver="lbfgs",
        alpha=1e-6,
        tol=0,
        max_iter=max_iter,
        random_state=random.randint(1 << 31),
    )
    # With no tolerance it never converges, and `fit` would warn of that.
    model._fit(target.placed(points), (values - mean) / spread)
    *_, slopes, bias, splines = model.weights_
    for outer in (slopes, bias, splines):
        outer *= spread
    bias += mean
    return target.measure(model, random, faces=True)
