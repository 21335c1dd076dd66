"""The single-layer estimators' rules in NumPy: a traced step, and the loss at any weights."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special
from sklearn.base import is_classifier

from axonal.engine.buffers import Array
from axonal.formulas.activations import as_function
from axonal.formulas.losses import BINARY_CROSS_ENTROPY
from axonal.formulas.rules import PERCEPTRON, delta_rule
from axonal.models.base import labels
from axonal.models.linear.adaline import Adaline
from axonal.models.linear.logistic import LogisticNetwork
from axonal.models.linear.perceptron import Perceptron
from axonal.theory.steps import LayerTrace, Trace

LinearModel: TypeAlias = Perceptron | Adaline | LogisticNetwork

_WORDS = {
    Perceptron: (
        "E = max(0, -t s), where t is +1 for the unit's class and -1 for any other",
        "δ = -t after a mistake, which is t s ≤ 0, and otherwise 0",
    ),
    Adaline: ("E = ½ Σ (ŷ - y)² over the outputs", "δ = +∂E/∂s = (ŷ - y) f'(s)"),
    LogisticNetwork: (
        "E = -ln of the probability of the true class, or of the true labels",
        "δ = +∂E/∂s = ŷ - y, where y is 1 for the unit's class and otherwise 0",
    ),
}


class Response(NamedTuple):
    """The units' outputs, losses and deltas, each in the shape of the summed inputs."""

    output: Array
    loss: Array
    delta: Array


def output_name(model: LinearModel) -> str:
    """The activation of a fitted layer."""
    if isinstance(model, Adaline):
        return as_function(model.activation).name
    if isinstance(model, Perceptron):
        return "sign"
    return "softmax" if len(model.classes_) > 2 and not model.multilabel_ else "logistic"


def unit_targets(model: LinearModel, y: ArrayLike) -> Array:
    """The targets, with a column for each unit. A class is 1 for its own unit, and else 0."""
    if isinstance(model, Adaline) or getattr(model, "multilabel_", False):
        values = np.asarray(y, float)
        return values.reshape(len(values), -1)
    count = len(model.classes_)
    return np.eye(count)[labels.class_numbers(model.classes_, np.ravel(y)), int(count == 2) :]


def respond(model: LinearModel, sums: Array, targets: Array) -> Response:
    """What the units make of their summed inputs, whose last axis is the units."""
    if isinstance(model, Adaline):
        activation = as_function(model.activation)
        output, loss = activation.function(sums), delta_rule(activation)
    elif isinstance(model, Perceptron):
        output, loss = np.sign(sums), PERCEPTRON
    elif output_name(model) == "logistic":
        output, loss = special.expit(sums), BINARY_CROSS_ENTROPY
    else:
        output = special.softmax(sums, axis=-1)
        return Response(output, -targets * special.log_softmax(sums, axis=-1), output - targets)
    return Response(output, loss.value(sums, targets), loss.derivative(sums, targets))


def trace_layer(
    model: LinearModel,
    x: ArrayLike,
    y: ArrayLike,
    weights: Sequence[ArrayLike] | None,
    classes: ArrayLike | None,
) -> Trace:
    """Traces a single layer: a copy learns these rows, and its history gives each step."""
    rows = np.asarray(x.toarray() if sparse.issparse(x) else x, float)  # type: ignore[union-attr]
    twin = _after_steps(model, rows, y, weights, classes)
    assert twin.coef_history_ is not None and twin.intercept_history_ is not None
    path = {"weights": twin.coef_history_.mT, "bias": twin.intercept_history_[:, None]}
    size = getattr(twin, "batch_size", 1)
    before = np.arange(len(rows)) // (len(rows) if size == "full" else int(size))
    sums = (rows[:, None] @ path["weights"][before] + path["bias"][before])[:, 0]
    output, losses, delta = respond(twin, sums, unit_targets(twin, y))
    gradients = {"weights": rows.T @ delta, "bias": delta.sum(axis=0, keepdims=True)}
    if not twin.fit_intercept:
        del path["bias"], gradients["bias"]
    layer = LayerTrace(
        f"Dense → Activation({output_name(twin)})",
        *(sums, output, delta.astype(float)),
        weights={name: each[0] for name, each in path.items()},
        changes={name: each[-1] - each[0] for name, each in path.items()},
        gradients=gradients,
        path={name: each[1:] for name, each in path.items()} if before[-1] else {},
    )
    return Trace(rows, float(losses.sum(axis=1).mean()), [layer], _conventions(twin, size == 1))


def _after_steps(
    model: LinearModel,
    rows: Array,
    y: ArrayLike,
    weights: Sequence[ArrayLike] | None,
    classes: ArrayLike | None,
) -> LinearModel:
    if not hasattr(model, "partial_fit"):
        raise ValueError("The solver 'least_squares' takes no steps: trace it with solver='delta'.")
    twin, is_new = copy.deepcopy(model), not model.__sklearn_is_fitted__()
    overrides = {"history": "step", "shuffle": False, "callback": None, "verbose": 0}
    overrides |= {"early_stopping": False}
    own = twin.__dict__
    own.update({name: value for name, value in overrides.items() if name in own})
    named = {}
    if is_new and is_classifier(twin):
        named["classes"] = np.unique(y) if classes is None else classes
        if len(np.unique(named["classes"])) < 2:
            raise ValueError("y shows only one class: list them all in `classes`.")
    if weights is not None:
        if is_new:
            # This call only gives the model its shapes, so the rows must not count as seen.
            twin.partial_fit(rows, y, **named)
            own.update({name: 0 for name in ("t_", "weight_seen_") if name in own})
        _assign(twin, weights)
    twin.coef_history_ = twin.intercept_history_ = twin.rate_history_ = None
    return twin.partial_fit(rows, y, **named)


def _assign(model: LinearModel, weights: Sequence[ArrayLike]) -> None:
    shapes = [np.atleast_2d(model.coef_).T.shape]
    if model.fit_intercept:
        shapes.append(model.intercept_.shape)
    given = [np.asarray(part, float) for part in weights]
    if model.intercept_.size == 1 and given and given[0].ndim == 1:
        given[0] = given[0][:, None]
    if [np.atleast_1d(part).shape for part in given] != shapes:
        raise ValueError(f"The layer needs weights of shapes {shapes}.")
    model.coef_ = given[0].T.reshape(model.coef_.shape)
    model.intercept_ = np.ravel(given[1]) if model.fit_intercept else 0 * model.intercept_
    if isinstance(model, Perceptron):
        model.running_weights_ = []


def _conventions(model: LinearModel, by_row: bool) -> dict[str, str]:
    loss, sign = next(words for kind, words in _WORDS.items() if isinstance(model, kind))
    rates = np.asarray(model.rate_history_)
    rate = f"η = {rates[0]:g}" if np.ptp(rates) == 0 else f"η from {rates[0]:g} to {rates[-1]:g}"
    extras = "; δ counts times its class weight" if getattr(model, "class_weight", None) else ""
    if isinstance(model, LogisticNetwork):
        is_penalised = np.inf > model.C
    else:
        is_penalised = bool(model.alpha and getattr(model, "penalty", "l2"))
    if is_penalised:
        extras += "; the penalty shrinks W too"
    return {
        "forward": "s = x W + b and ŷ = f(s), where W[i, j] joins input i to unit j",
        "loss": loss,
        "sign": sign,
        "average": "none: each row meets the weights that the last one left; E is the mean"
        if by_row
        else "a step takes the mean over its batch; E is the mean too",
        "update": f"ΔW = -η xᵀ δ and Δb = -η δ, with {rate}{extras}",
    }
