"""The stack: weighs the members, the linear path and any text by their outputs on held-out rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from axonal.data.columns.encoding import Encoding
from axonal.engine.buffers import Array
from axonal.models.base.labels import temperature
from axonal.models.tabular.fitting.scoring import Scoring
from axonal.models.tabular.targets import Target
from axonal.nn.layers import Dense
from axonal.nn.network import Network
from axonal.training.rows import Examples

# The shares have a Dirichlet prior, of this strength for each part.
_PRIOR_STRENGTH = 2
_LEAST_SHARE = 0.03
_WEIGHED_CELLS = 50_000
_USUAL_TEMPERATURE = 0.5


class Part(NamedTuple):
    """A network whose raw outputs go into the stack."""

    network: Network
    held_out: Array
    """Its outputs on the held-out rows, with those of the linear path if it is added to them."""
    prior: float = 1.0
    """The share that it gets, beside the others, where the rows say nothing."""


def stack_weights(
    parts: Sequence[Part], target: Target, held_out: Examples, leeway: float
) -> Array:
    """For `constant + sum(weight * (part - constant))`. A part that adds little gets 0.

    The logarithm of the sum of the weights has a normal prior, with a spread of `leeway`.
    """
    priors = np.array([part.prior for part in parts]) / sum(part.prior for part in parts)
    if not held_out.weights_or_ones.any():
        return priors
    constant, step = target.constant(), 1 + parts[0].held_out.size // _WEIGHED_CELLS
    rows = np.flatnonzero(held_out.weights_or_ones)[::step]
    some = held_out._replace(inputs=held_out.targets).take(rows)
    departures = np.stack([part.held_out[rows] - constant for part in parts], axis=-1)
    dispersion = min(target.dispersion(part.held_out[rows], some) for part in parts)
    evidence = held_out.weights_or_ones.sum() / dispersion

    def cost(found: Array) -> float:
        shares, scale = softmax(found[:-1]), found[-1]
        outputs = constant + departures @ (shares * np.exp(leeway * scale))
        prior = scale**2 / 2 - _PRIOR_STRENGTH * len(parts) * priors @ np.log(shares)
        return float(evidence * target.mean_loss(outputs, some) + prior)

    bounds = [(-12, 3)] * len(parts) + [(-6, 3)]
    start = np.r_[np.log(np.maximum(priors, 0.05)), 0]
    found = minimize(cost, start, bounds=bounds, options={"ftol": 1e-6, "eps": 1e-5}).x
    shares = softmax(found[:-1])
    shares[shares < min(_LEAST_SHARE, shares.max())] = 0
    return shares / shares.sum() * np.exp(leeway * found[-1])


def best_scored(
    weights: Array, parts: Sequence[Part], target: Target, held_out: Examples, scoring: Scoring
) -> Array:
    """Of these weights, each part alone, and the mixtures halfway, those with the best score."""
    alone, constant = weights.sum() * np.eye(len(parts)), target.constant()
    departures = np.stack([part.held_out - constant for part in parts], axis=-1)
    tried = [weights, *(weights + alone) / 2, *alone]
    scores = [scoring.score(target, 1.0, constant + departures @ each, held_out) for each in tried]
    return tried[np.argmax(scores)]


def text_parts(encoding: Encoding, target: Target, held_out: Examples) -> Iterator[Part]:
    """One for each text that has a unit for each of several classes.

    The members must learn from the rows which score belongs to which class, and with many classes
    they lose by it. The two together beat either.
    """
    if not (encoding.texts and target.is_class and target.outputs > 2 and len(held_out.targets)):
        return
    start, count = [feature.part for feature in encoding.features].index("text"), target.outputs
    for layer in encoding.texts.values():
        if len(layer.steps) == count:
            scores = held_out.inputs[:, start : start + count].astype(float)
            factor = 1 / temperature(scores, held_out.targets, held_out.weights, _USUAL_TEMPERATURE)
            weights = [factor * np.eye(encoding.width, count, -start), np.zeros(count)]
            network = Network([Dense(count)], encoding.width, np.float32, weights)
            yield Part(network, factor * scores)
        start += len(layer.steps)
