"""Universal approximation: one layer of sigmoids can come close to any continuous function."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from axonal.engine.buffers import Array, require_memory
from axonal.formulas.activations import ACTIVATIONS
from axonal.models.base.parameters import Seed
from axonal.theory.boxes import DENSE_SAMPLE, Approximation, TargetFunction, check_positive
from axonal.theory.stacks import assemble

_FIRST_UNITS = 4
_ROWS_PER_UNIT = 6
# New points usually show a slightly larger maximum error than those already tried.
_SAFETY = 0.8


def sigmoid_network(
    function: Callable[..., ArrayLike],
    box: ArrayLike,
    tolerance: float,
    *,
    activation: str = "logistic",
    max_units: int = 2048,
    random_state: Seed = 0,
) -> Approximation:
    """An `MLPRegressor` with one hidden layer whose `max_error` is below `tolerance`.

    Each round adds units where the error is large, and solves for the output by least squares.

    Parameters
    ----------
    function : callable
        It takes one argument for each input: numbers, or arrays of them.
    box : array-like of shape (inputs, 2)
        The lowest and the highest value of each input.
    tolerance : float
        The largest error to allow.
    activation : {"logistic", "tanh"}
        The sigmoid.
    max_units : int
        The most hidden units to try.
    random_state : int, RandomState or None
        The seed of the sample points.

    Returns
    -------
    Approximation
    """
    check_positive(tolerance=tolerance, max_units=max_units)
    if activation not in ("logistic", "tanh"):
        raise ValueError(f"The activation must be 'logistic' or 'tanh', not {activation!r}.")
    target, random = TargetFunction(function, box), check_random_state(random_state)
    sigmoid = ACTIVATIONS[activation].function

    def sample(count: int) -> Array:
        return np.vstack([target.inside(count, random), target.on_faces(count // 4, random)])

    rows, probes = sample(512), sample(DENSE_SAMPLE // 2)
    wanted = target(probes)
    errors, best = np.ones(len(probes)), np.inf
    weights, bias = np.empty((target.inputs, 0)), np.empty(0)
    while len(bias) < max_units:
        count = min(max(_FIRST_UNITS, len(bias) // 2), int(max_units) - len(bias))
        focus = errors**2 / (errors**2).sum()
        centers = probes[random.choice(len(probes), count, p=focus)]
        slopes = _slopes(target.inputs, count, len(bias) + count, random)
        slopes *= 1 if activation == "logistic" else 0.5
        weights = np.hstack([weights, slopes])
        bias = np.append(bias, -(centers * slopes.T).sum(axis=1))
        hard = probes[random.choice(len(probes), 2 * count, p=focus)]
        rows = np.vstack([rows, hard, sample(_ROWS_PER_UNIT * count)])

        require_memory(32 * len(rows) * len(bias), f"A fit of {len(bias):,} units")
        hidden, values = sigmoid(rows @ weights + bias), target(rows)
        means = hidden.mean(axis=0)
        # Directions that the tolerance does not need would only make the weights huge.
        cutoff = np.clip(1e-5 * tolerance / (np.ptp(values) or 1), 1e-13, 1e-6)
        output = np.linalg.lstsq(hidden - means, values - values.mean(), cutoff)[0]
        last = output[:, None], values.mean() - means @ output
        model = assemble([target.unscaled(weights, bias), last], activation)

        errors = abs(model.predict(target.placed(probes)) - wanted) / tolerance + 1e-9
        best = min(best, errors.max() * tolerance)
        if errors.max() < _SAFETY or (len(bias) == max_units and errors.max() < 1):
            result = target.measure(model, random, faces=True)
            if result.max_error < tolerance:
                return result
    raise ValueError(
        f"{max_units} units did not get safely below the tolerance {tolerance:g}: the error was "
        f"{best:.3g} at best. Raise max_units or the tolerance. If the function jumps, no "
        "continuous network can follow it: use sign_network."
    )


def _slopes(inputs: int, count: int, units: int, random: np.random.RandomState) -> Array:
    """Random directions, from gentle to as steep as that many units can resolve."""
    directions = random.standard_normal((inputs, count))
    steepest = 6 * units ** (1 / inputs)
    steepness = np.exp(random.uniform(np.log(2 / inputs**0.5), np.log(steepest), count))
    return directions * steepness / np.linalg.norm(directions, axis=0)
