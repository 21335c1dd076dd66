"""From trained members to one calibrated network. All of it is learnt on held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array
from axonal.models.base.cross_fitting import cross_fit
from axonal.models.base.row_values import group_numbers
from axonal.models.tabular.fitting.calibration import HeldOut, learn_distribution
from axonal.models.tabular.fitting.planning import Plan, Problem, Sample
from axonal.models.tabular.fitting.stacking import Part, best_scored, stack_weights, text_parts
from axonal.models.tabular.networks.layers import Average, PooledSum, Select, WeightedSum, joined
from axonal.models.tabular.networks.linear_path import Basis, raw_outputs
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.targets.classes import ClassTarget
from axonal.models.tabular.targets.quantities import QuantityTarget, as_matrix
from axonal.models.tabular.targets.survival import Survival
from axonal.nn.network import Network
from axonal.training.ensemble.member import Trained
from axonal.training.rows import Examples
from axonal.training.threads import one_blas_thread

# With this much evidence, in rows, the linear path alone is as good a bet as with the members.
_EVEN_EVIDENCE = 150
# Members are often too sure of a class, or too unsure, so log odds may be stretched further.
_CLASS_LEEWAY, _QUANTITY_LEEWAY, _AMPLE_ROWS = 0.5, 0.1, 100
_BALANCED_ROWS, _EDGE_ROWS = 100_000, 200


class Averaged(NamedTuple):
    """The members of one stage."""

    part: Part
    curves: list[Array]
    loss: float
    """On the held-out rows, or NaN if there are none."""


def base_loss(plan: Plan) -> float:
    """The held-out loss that the members start from."""
    return _held_out_loss(plan, plan.base_outputs)


def _held_out_loss(plan: Plan, outputs: Array) -> float:
    if not len(outputs):
        return np.nan
    return plan.problem.target.mean_loss(outputs, plan.problem.examples(plan.held_out))


def averaged(trained: Sequence[Trained], plan: Plan) -> Averaged:
    """If training was stopped, the members that it reached stand in for the others."""
    networks, inputs = [member.network for member in trained], plan.held_out.inputs

    def predict(number: int, fold: Array) -> Array:
        return raw_outputs(networks[number % len(networks)], inputs[fold])

    outputs = cross_fit(predict, plan.folds, len(inputs))
    if plan.base:
        outputs = plan.base_outputs + plan.base.residuals * outputs
    average = joined([Average([network.layers for network in networks])], networks)
    curves = [member.curve for member in trained]
    return Averaged(Part(average, outputs), curves, _held_out_loss(plan, outputs))


def assemble(stages: Sequence[Averaged], plan: Plan) -> FittedEnsemble:
    """Stacks the stages, goes on past the training range, and gives a quantity a distribution."""
    problem, curves = plan.problem, [curve for stage in stages for curve in stage.curves]
    target, clip = problem.target, problem.ranges.clip
    with one_blas_thread():
        stack, outputs = _stacked([stage.part for stage in stages], plan)
        network = stack.rearranged([clip, *stack.layers])
        network = _with_rules_continued(network, problem)
        if plan.path and (beyond := plan.path.extrapolation(problem.ranges)):
            both = WeightedSum([network.layers, beyond.layers], [1.0, 1.0], [0.0])
            network = joined([both], [network, beyond])
        if isinstance(target, ClassTarget):
            return FittedEnsemble(network, target, curves)
        if problem.baseline:
            survival = Survival.of(problem.baseline).calibrated(
                outputs[:, 0], plan.held_out.metadata
            )
            return FittedEnsemble(*survival.with_medians(network, target.flat), curves, survival)
        basis = Basis.of(problem.encoding, 1, True, [clip])
        errors = totals(plan.held_out, target.from_raw(outputs))
        bounds = quantile_bounds(target, problem.training)
        distribution = learn_distribution(basis, errors, bounds)
    return FittedEnsemble(network, target, curves, distribution)


def _with_rules_continued(network: Network, problem: Problem) -> Network:
    """The linear path does not see monotone columns, so they go on with the network's own slopes.

    Those are no weights, so that further training cannot break a rule.
    """
    ruled = problem.monotone.columns if problem.monotone else []
    if not len(columns := np.intersect1d(problem.ranges.sloped, ruled).astype(int)):
        return network
    heights = np.stack([_at_edges(network, problem, column) for column in columns], axis=1)
    layers, slopes = problem.ranges.beyond(columns, heights)
    ends = [[*layers, Select([end])] for end in range(len(slopes))]
    factors = [1.0, *slopes.ravel().tolist()]
    return joined([WeightedSum([network.layers, *ends], factors, [0.0])], [network])


def _at_edges(network: Network, problem: Problem, column: int) -> Array:
    """The mean raw outputs with that column at each of its edges."""
    inputs, edges = problem.training.inputs, problem.ranges.edges[:, column]
    rows = np.repeat(inputs[None, :: 1 + len(inputs) // _EDGE_ROWS], len(edges), axis=0)
    rows[:, :, column] = edges[:, None]
    return raw_outputs(network, np.vstack(list(rows))).reshape(*rows.shape[:2], -1).mean(axis=1)


def quantile_bounds(target: QuantityTarget, sample: Sample) -> Array:
    """A row for each target. Of the bounds on rates, only the sign holds for totals."""
    bounds = np.c_[target.lows, target.highs]
    if "exposure" in sample.metadata:
        return np.where(bounds * [1, -1] >= 0, 0, [-np.inf, np.inf])
    return bounds


def totals(sample: Sample, rates: Array) -> HeldOut:
    """With an exposure, the rows were trained on as rates, with weights in proportion to it."""
    ones = np.ones(len(rates))
    weights, spans = sample.metadata.get("weights", ones), sample.metadata.get("exposure", ones)
    y = as_matrix(sample.y).reshape(rates.shape)
    if "exposure" in sample.metadata:
        # Rounding undoes the division, so that whole counts pile up again.
        y, weights = (y * spans[:, None]).round(9), sample.metadata["sample_weight"]
    groups = group_numbers(sample.metadata.get("groups", np.arange(len(y))))
    return HeldOut(sample.inputs, rates * spans[:, None], y, weights, groups)


def _stacked(stages: list[Part], plan: Plan) -> tuple[Network, Array]:
    """The network, and its outputs on the held-out rows."""
    problem, path, target = plan.problem, plan.path, plan.problem.target
    training, held_out = problem.examples(problem.training), problem.examples(plan.held_out)
    parts = [part._replace(prior=1 / len(stages)) for part in stages]
    parts += text_parts(problem.encoding, target, held_out)
    if path:
        evidence = target.evidence(training) * problem.rows / len(training.targets)
        prior = _EVEN_EVIDENCE * problem.group_size / max(1, evidence)
        parts.append(Part(path.network, plan.base_outputs, prior))
    residuals = plan.base.residuals if plan.base else np.ones(1)
    leeway = _CLASS_LEEWAY if target.is_class else _QUANTITY_LEEWAY * residuals.min()
    leeway *= min(1, len(held_out.targets) / _AMPLE_ROWS) ** 0.5
    weights = stack_weights(parts, target, held_out, leeway)
    if problem.scoring and len(held_out.targets):
        weights = best_scored(weights, parts, target, held_out, problem.scoring)
    bias = (1 - weights.sum()) * target.constant()
    outputs = bias + sum(w * part.held_out for w, part in zip(weights, parts, strict=True))
    factors = [np.array([weight]) for weight in weights]
    if plan.base:
        # The members were added to the path, and have learnt in units of its residuals.
        factors[-1] += weights[: len(stages)].sum()
        factors[: len(stages)] = [weight * residuals for weight in weights[: len(stages)]]
    kept = [(p.network, f.tolist()) for p, f in zip(parts, factors, strict=True) if f.any()]
    networks, own = [network for network, _ in kept], [factor for _, factor in kept]
    layers = [network.layers for network in networks]
    stack = joined([WeightedSum(layers, own, bias.tolist())], networks)
    if not target.needs_balance:
        return stack, outputs
    kind, shift = _balance(problem, stack, outputs, training, held_out)
    return stack.rearranged([kind(layers, own, (bias + shift).tolist())]), outputs + shift


def _balance(
    problem: Problem, stack: Network, outputs: Array, training: Examples, held_out: Examples
) -> tuple[type[WeightedSum], Array]:
    """The kind of sum and the shift that make the mean prediction the mean of the targets.

    Members know the few rows of a rare class by heart, so only held-out rows show how much of it
    they miss. If each of those is scored by only some members, what is learnt from them holds for
    the mean of their probabilities, and not for that of their log odds.
    """
    target = problem.target
    weights = target.stratified(held_out) if isinstance(target, ClassTarget) else None
    if weights is not None and target.outputs == 1:
        kind = PooledSum if problem.validation is None else WeightedSum
        return kind, target.balance(outputs, weights)
    order = np.random.default_rng(0).permutation(len(training.targets))
    known = training.take(order[:_BALANCED_ROWS])
    weights = (
        known.weights_or_ones if isinstance(target, ClassTarget) else target.known_weights(known)
    )
    return WeightedSum, target.balance(raw_outputs(stack, known.inputs), weights)
