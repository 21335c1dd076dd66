"""Weighs the members, and a linear model, by their outputs on rows that they did not train on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from axonal.data.columns.encoding import Encoding
from axonal.engine.buffers import Array
from axonal.formulas.losses import SQUARED
from axonal.models.base.targets import mean_loss
from axonal.models.tabular.layers import PooledSum, WeightedSum
from axonal.models.tabular.linear import Design, LinearFeatures, LinearFit
from axonal.models.tabular.targets import ClassTarget, Target
from axonal.nn.network import Network
from axonal.training.predictor import raw_predictor
from axonal.training.rows import Examples

# With this much evidence, in rows, a network and a linear model are equally good bets.
_EVEN_EVIDENCE = 150
# Past this much, a linear model is tried only if the networks explain less than half of the loss.
_AMPLE_EVIDENCE = 1500
# The linear model's work grows with the rows, and the square of its width.
_LINEAR_MULTIPLICATIONS = 300_000_000
_MOST_LINEAR_OUTPUTS = 10
# The logarithm of the sum of the weights has a normal prior: few held-out rows leave it at 1.
_SCALE_SPREAD = 0.2
# The shares have a Dirichlet prior, of this strength between kinds of network.
_PRIOR_STRENGTH, _KIND_STRENGTH = 4, 8
_WEIGHED_CELLS = 100_000
BALANCED_ROWS = 100_000
"""The mean prediction is taken over at most this many rows."""


class Part(NamedTuple):
    """A network whose raw outputs go into the blend."""

    network: Network
    held_out: Array
    """Its outputs on the held-out rows."""
    prior: float = 1.0
    """The share that it gets, beside the others, where the rows say nothing."""


def linear_part(
    encoding: Encoding,
    target: Target,
    training: Examples,
    held_out: Examples,
    rows: Array | None,
    networks: Array,
    group_size: float,
    share: float = 1.0,
) -> Part | None:
    """None where it would not help. `rows` are those of `training` that are held out, if any.

    Of a streamed table, `training` is only that `share`.
    """
    evidence, constant = target.evidence(training) / group_size / share, target.constant()
    if target.derivatives is None or target.outputs > _MOST_LINEAR_OUTPUTS:
        return None
    if evidence > _AMPLE_EVIDENCE:
        guesses = np.tile(constant, (len(networks), 1))
        losses = (mean_loss(target.loss, outputs, held_out) for outputs in (networks, guesses))
        if next(losses) < next(losses) / 2:
            return None
    features = LinearFeatures.of(encoding, with_ranks=evidence > _AMPLE_EVIDENCE / 3)
    count, width = len(training.targets), features.scores + features.ranks + len(features.levels)
    if max(count, width) * min(count, width) ** 2 * target.outputs > _LINEAR_MULTIPLICATIONS:
        return None
    derivatives = target.derivatives

    def fitted(examples: Examples) -> list[LinearFit]:
        design, weights = Design(features.matrix(examples.inputs)), examples.weights_or_ones
        return [
            design.fit(derivatives, y, weights / group_size, start, not target.is_class)
            for y, start in target.linear_targets(examples)
        ]

    network = scored = features.network(encoding.width, fits := fitted(training))
    if rows is not None and group_size == 1:
        outputs = np.transpose([fit.left_out[rows] for fit in fits])
    else:
        if rows is not None:  # Leaving out one row would leave its group in.
            if len(rest := np.delete(np.arange(count), rows)) < 2:
                return None
            scored = features.network(encoding.width, fitted(training.take(rest)))
        outputs = raw_outputs(scored, held_out.inputs)
    return Part(network, outputs, _EVEN_EVIDENCE / max(1, evidence))


def blended(parts: Sequence[Part], target: Target, held_out: Examples, kinds: int) -> Part:
    """`constant + sum(weight * (part - constant))`, so that weak parts shrink to the constant.

    The first parts are that many `kinds` of member.
    """
    constant, priors = target.constant(), np.array([part.prior for part in parts])
    shares = priors / priors.sum()
    step = 1 + held_out.targets.size * target.outputs // _WEIGHED_CELLS
    departures = np.array([part.held_out - constant for part in parts])
    some = held_out._replace(inputs=held_out.targets).take(
        np.arange(0, len(held_out.targets), step)
    )
    rows, few = some.weights_or_ones.sum() * step, departures[:, ::step]

    is_squared = target.loss is SQUARED

    def surprise(logarithms: Array) -> float:
        weights = np.exp(logarithms)
        loss = mean_loss(target.loss, constant + np.tensordot(weights, few, 1), some)
        scale = np.log(weights.sum())
        prior = (scale / _SCALE_SPREAD) ** 2 / 2 - _PRIOR_STRENGTH * shares @ (logarithms - scale)
        alike = logarithms[:kinds] - np.log(weights[:kinds].sum())
        prior -= _KIND_STRENGTH * alike.sum()
        # The noise is as large as these weights make it, unless the loss itself says how large.
        return float(rows * (np.log(loss + 1e-9) / 2 if is_squared else loss / dispersion) + prior)

    weights = shares
    if rows and (len(parts) > 1 or target.is_class):
        dispersion = target.dispersion(constant + np.tensordot(shares, few, 1), some)
        bounds = [(-9, 1)] * len(parts)
        start = np.log(np.maximum(shares, 0.05))
        options = {"ftol": 1e-6, "eps": 1e-5}
        weights = np.exp(minimize(surprise, start, bounds=bounds, options=options).x).round(3)
    kept = [
        (part.network, weight)
        for part, weight in zip(parts, weights.tolist(), strict=True)
        if weight > 0.01
    ]
    weights = np.where(weights > 0.01, weights, 0)
    bias = (1 - weights.sum()) * constant
    layer = WeightedSum(
        [network.layers for network, _ in kept], [w for _, w in kept], bias.tolist()
    )
    matrices = [matrix for network, _ in kept for matrix in network.weights]
    network = Network([layer], parts[0].network.inputs, np.float32, matrices)
    return Part(network, constant + np.tensordot(weights, departures, 1))


def balanced(
    blend: Part, target: Target, training: Examples, held_out: Examples, by_folds: bool
) -> Part:
    """The blend, shifted so that its mean prediction is the mean of the training targets.

    Members know the few rows of a rare class by heart, so only held-out rows show how much of it
    they miss. If these are held out `by_folds`, each is scored by some members only, and what is
    learnt from them holds for the mean of their probabilities, not for that of their log odds.
    """
    (layer,), kind = blend.network.layers, WeightedSum
    assert isinstance(layer, WeightedSum)
    weights = target.stratified(held_out) if isinstance(target, ClassTarget) else None
    if weights is not None and target.outputs == 1:
        shift, kind = target.balance(blend.held_out, weights), PooledSum if by_folds else kind
    else:
        order = np.random.default_rng(0).permutation(len(training.targets))
        known = training.take(order[:BALANCED_ROWS])
        shift = target.balance(raw_outputs(blend.network, known.inputs), known.weights_or_ones)
    moved = kind(layer.parts, layer.weights, (layer.bias + shift).tolist())
    return Part(blend.network.rearranged([moved]), blend.held_out + shift)


def raw_outputs(network: Network, inputs: Array) -> Array:
    """As float64."""
    return raw_predictor(network)(inputs).astype(float)
