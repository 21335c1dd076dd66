"""Between estimators and plain stacks of weight matrices, in both directions."""

from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from axonal.engine.buffers import Array
from axonal.models.base.fitted_network import HasNetwork
from axonal.models.mlp.estimators import MLPClassifier, MLPRegressor
from axonal.nn.layers import Activation, Dense, Dropout, Layer


class Stage(NamedTuple):
    """`activation(x @ weights + bias)`"""

    weights: Array
    bias: Array
    activation: str = "identity"


_Layers = Sequence[tuple[ArrayLike, ArrayLike]]


@overload
def assemble(layers: _Layers, activation: str) -> MLPRegressor: ...
@overload
def assemble(layers: _Layers, activation: str, classes: ArrayLike) -> MLPClassifier: ...
def assemble(
    layers: _Layers, activation: str, classes: ArrayLike | None = None
) -> MLPClassifier | MLPRegressor:
    """A fitted MLP from each layer's weights and bias. With `classes`, its outputs are logistic."""
    coefs = [np.array(weights, float) for weights, _ in layers]
    kind = MLPRegressor if classes is None else MLPClassifier
    model = kind(
        hidden_layer_sizes=tuple(matrix.shape[1] for matrix in coefs[:-1]), activation=activation
    )
    state = {
        "coefs_": coefs,
        "intercepts_": [np.array(bias, float, ndmin=1) for _, bias in layers],
        "n_features_in_": len(coefs[0]),
        "n_outputs_": coefs[-1].shape[1],
        "out_activation_": "identity" if classes is None else "logistic",
        "n_iter_": 0,
        "t_": 0,
    }
    return model.set_state(state if classes is None else state | {"classes_": np.asarray(classes)})


def stages(model: BaseEstimator) -> list[Stage]:
    """A fitted model's dense layers. The last lacks the link, such as a classifier's softmax."""
    check_is_fitted(model)
    if isinstance(model, HasNetwork):
        network = model.prediction_network().network
        return _from_layers(network.layers, network.weights)
    if hasattr(model, "coef_"):
        weights = np.atleast_2d(model.coef_).T
        return [Stage(weights, np.broadcast_to(model.intercept_, weights.shape[1:]))]
    raise TypeError(f"{type(model).__name__} is not a stack of dense layers.")


def _from_layers(layers: Sequence[Layer], matrices: Sequence[Array]) -> list[Stage]:
    unread = iter(matrices)
    known: dict[Dense, Stage] = {}
    found: list[Stage] = []
    for layer in flattened(layers):
        if type(layer) is Dense:
            if layer not in known:
                weights = next(unread)
                bias = next(unread)[0] if layer.bias else np.zeros(layer.units)
                known[layer] = Stage(weights, bias)
            found.append(known[layer])
        elif type(layer) is Activation and found and found[-1].activation == "identity":
            found[-1] = found[-1]._replace(activation=activation_name(layer))
        elif type(layer) is not Dropout:
            raise TypeError(
                "This needs Dense layers, each with one activation at most, "
                f"and the model has {type(layer).__name__} where that does not fit."
            )
    if not found:
        raise TypeError("The model has no Dense layer.")
    return found


def flattened(layers: Any) -> list[Layer]:
    if isinstance(layers, list | tuple):
        return [layer for part in layers for layer in flattened(part)]
    return [layers]


def activation_name(layer: Activation) -> str:
    return layer.function if isinstance(layer.function, str) else layer.function.name
