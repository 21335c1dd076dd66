"""From trained members to one calibrated network."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from axonal.engine.buffers import Array
from axonal.models.tabular.backtest import backtest
from axonal.models.tabular.blending import (
    BALANCED_ROWS,
    Part,
    balanced,
    blended,
    linear_part,
    raw_outputs,
)
from axonal.models.tabular.ensemble import FittedEnsemble
from axonal.models.tabular.layers import Average
from axonal.models.tabular.planning import Plan
from axonal.models.tabular.pruning import pruned
from axonal.models.tabular.residuals import learn_residuals
from axonal.models.tabular.targets import QuantityTarget
from axonal.models.tabular.text_blending import text_parts
from axonal.models.tabular.trend import Trend
from axonal.nn.network import Network
from axonal.training.ensemble.blocks import as_examples
from axonal.training.ensemble.member import Trained
from axonal.training.predictor import raw_predictor
from axonal.training.rows import Examples
from axonal.training.threads import one_blas_thread


def assemble(trained: list[Trained], plan: Plan, block: Array | None = None) -> FittedEnsemble:
    """All that is learnt here is learnt from outputs on rows that a member did not train on.

    Of a streamed table, one shuffled `block` stands for all the rows that were trained on.
    """
    if block is not None:
        sample = as_examples(block[:BALANCED_ROWS], plan.ensemble.examples)
        plan = plan._replace(ensemble=plan.ensemble._replace(examples=sample))
    with one_blas_thread():
        return _assemble(trained, plan)


def _assemble(trained: list[Trained], plan: Plan) -> FittedEnsemble:
    (_, training, *_), target = plan.ensemble, plan.target
    parts, held_out, rows = _kinds(trained, plan)
    kinds, networks = len(parts), np.mean([part.held_out for part in parts], axis=0)
    parts += text_parts(plan.encoding, target, held_out)
    if len(networks) and not plan.is_constrained:
        share = len(training.targets) / plan.rows if plan.rows else 1.0
        linear = linear_part(
            plan.encoding, target, training, held_out, rows, networks, plan.group_size, share
        )
        parts += [linear] if linear else []
    blend = blended(parts, target, held_out, kinds)
    if target.needs_balance:
        blend = balanced(blend, target, training, held_out, by_folds=rows is not None)
    fitted = FittedEnsemble(blend.network, target, [member.curve for member in trained])
    if not isinstance(target, QuantityTarget):
        return fitted
    plain = cast(QuantityTarget, plan.plain)
    predictions, y = target.from_raw(blend.held_out), target.in_units(held_out.targets)
    if plan.time is not None and plan.time.slopes.any():
        line = -plan.time.detrended(held_out.inputs, 0 * y)
        predictions, y = predictions + line, y + line
    if plan.time is not None:
        fitted = _with_trend(fitted, target, plan)
    floors = np.where(plain.lows >= 0, 0, -np.inf)
    residuals, spread = learn_residuals(
        plan.encoding, held_out.inputs, predictions, y, floors, plan.group_size
    )
    fitted = replace(fitted, residuals=residuals, spread=spread)
    if plan.time is None:
        return fitted
    return replace(fitted, drift=backtest(plan, target, partial(_widths, fitted)))


def _widths(fitted: FittedEnsemble, inputs: Array) -> Array:
    target = cast(QuantityTarget, fitted.target)
    predictions = target.from_raw(raw_outputs(fitted.network, inputs))
    return np.diff(fitted.quantiles(inputs, predictions, [0.05, 0.95]))[..., 0]


def _kinds(trained: list[Trained], plan: Plan) -> tuple[list[Part], Examples, Array | None]:
    """The average of each kind of member, the held-out rows, and their places among all rows.

    Kinds can be told apart only where each has held out the same rows.
    """
    members, training, given, _ = plan.ensemble
    folds = [member.held_out for member in members[: len(trained)]]
    size = plan.kinds if len(trained) == len(members) else 1
    networks = [
        pruned(member.network, given or training.take(fold), plan.target.loss)
        for member, fold in zip(trained, folds, strict=True)
    ]
    parts, rows = [], None
    for kind in range(size):
        average = _average(networks[kind::size])
        if given:
            outputs = raw_outputs(average, given.inputs)
        else:
            rows, outputs = _out_of_fold(networks[kind::size], folds[kind::size], training)
        parts.append(Part(average, outputs, 1 / size))
    return parts, given or training.take(cast(Array, rows)), rows


def _average(networks: list[Network]) -> Network:
    weights = [matrix for network in networks for matrix in network.weights]
    return Network([Average([n.layers for n in networks])], networks[0].inputs, np.float32, weights)


def _out_of_fold(
    networks: list[Network], folds: list[Array], examples: Examples
) -> tuple[Array, Array]:
    """The rows that any member held out, and the mean output of those that did."""
    rows, places, counts = np.unique(np.concatenate(folds), return_inverse=True, return_counts=True)
    each = [
        raw_predictor(network)(examples.inputs[fold])
        for network, fold in zip(networks, folds, strict=True)
    ]
    sums = np.zeros((len(rows), networks[0].outputs))
    np.add.at(sums, places, np.concatenate(each))
    return rows, sums / counts[:, None]


def _with_trend(fitted: FittedEnsemble, target: QuantityTarget, plan: Plan) -> FittedEnsemble:
    """Where there is a slope, predictions may leave the range of training, but not its sign."""
    assert plan.time is not None
    (column, span, slopes), plain = plan.time, cast(QuantityTarget, plan.plain)
    network, (lows, highs) = fitted.network, target.raw_bounds().tolist()
    layer = Trend(network.layers, column, span, (slopes / target.spreads).tolist(), lows, highs)
    far = 1e9 * target.spreads
    moved = replace(
        target,
        lows=np.where(slopes, np.where(plain.lows >= 0, 0, target.lows - far), target.lows),
        highs=np.where(slopes, target.highs + far, target.highs),
        guess=plain.guess,
    )
    return replace(fitted, network=network.rearranged([layer]), target=moved)
