"""The single layer of greatest penalised likelihood, by L-BFGS."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.optimize import OptimizeResult

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.packed_layer import DescentRule, Units
from axonal.models.linear.batched_layer import layer_network
from axonal.models.linear.sequential import RowTrainer, total_weight
from axonal.models.linear.whitening import Whitening
from axonal.nn.objective import Objective
from axonal.training.backend import Backend, thread_count
from axonal.training.lbfgs import FullBatch, search
from axonal.training.rows import Examples
from axonal.training.threads import one_blas_thread

_Problem: TypeAlias = Callable[[Array], tuple[float, Array]]
"""The mean loss and its gradient, for a row of weights for each feature and then the biases."""

# A smaller relative gain is lost in the rounding of the loss.
_LEAST_GAIN = {np.dtype(np.float32): 1e-8, np.dtype(np.float64): 1e-15}


def maximize_likelihood(
    rule: DescentRule,
    start: Units,
    examples: Examples,
    iterations: int,
    tol: float,
    n_jobs: int | None,
    watch: Callable[[Units], None] | None = None,
) -> tuple[Units, OptimizeResult]:
    """Gives the units and SciPy's result. `watch` gets the units after each iteration."""
    count, features = start.weights.shape
    origin = np.vstack([start.weights.T, start.biases][: 1 + rule.bias], dtype=np.float64)
    whitening = Whitening(examples, rule.bias, rule.l2)
    threads = thread_count(n_jobs, examples.inputs.size * count)
    if examples.is_sparse:
        problem = _row_by_row(rule, start, examples)
    else:
        problem = _on_engine(rule, start, examples, threads)

    def weights_at(flat: Array) -> Array:
        return origin + whitening.weights(flat.reshape(origin.shape))

    def whitened(flat: Array) -> tuple[float, Array]:
        weights = weights_at(flat)
        loss, gradient = problem(weights)
        gradient[:features] += rule.l2 * weights[:features]
        loss += 0.5 * rule.l2 * np.vdot(weights[:features], weights[:features])
        return loss, whitening.gradient(gradient).ravel()

    def units_at(flat: Array) -> Units:
        found = weights_at(flat).astype(start.weights.dtype)
        biases = found[features] if rule.bias else np.zeros_like(found[0])
        return Units(start.labels, found[:features].T, biases)

    after_iteration = None if watch is None else lambda flat: watch(units_at(flat))
    options = {"maxiter": iterations, "gtol": tol, "ftol": _LEAST_GAIN[start.weights.dtype]}
    with one_blas_thread():
        result = search(whitened, np.zeros(origin.size), after_iteration, maxfun=np.inf, **options)
    return units_at(result.x), result


def _on_engine(rule: DescentRule, start: Units, examples: Examples, threads: int) -> _Problem:
    network = layer_network(start, rule.bias)
    batch = FullBatch(network, Objective(rule.loss), examples, Backend(), 0.0, threads)

    def problem(weights: Array) -> tuple[float, Array]:
        loss, gradient = batch(weights.ravel())
        return loss, gradient.reshape(weights.shape)

    return problem


def _row_by_row(rule: DescentRule, start: Units, examples: Examples) -> _Problem:
    """The loss and its gradient for sparse rows, by the row kernel.

    The engine would be slower: it clears and adds up a dense gradient for every thousand rows.
    """
    trainer = RowTrainer(rule._replace(l2=0.0, kept="gradient"), start, examples, 0.0, n_jobs=1)
    units, features = trainer.units(), start.weights.shape[1]
    total = total_weight(examples)

    def problem(weights: Array) -> tuple[float, Array]:
        units.weights.T[...] = weights[:features]
        units.biases[...] = weights[features] if rule.bias else 0
        units.kept_weights[...] = units.kept_biases[...] = 0
        loss = trainer.epoch(examples, rate=-1 / total)
        parts = [units.kept_weights.T, units.kept_biases][: 1 + rule.bias]
        return loss, np.vstack(parts, dtype=np.float64)

    return problem
