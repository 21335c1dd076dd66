"""Rewrites a trained network for prediction, with batch normalisation folded into the weights."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from axonal.engine.buffers import Array
from axonal.nn.convolution import Conv
from axonal.nn.graph import ParameterKey
from axonal.nn.layers import Container, Dense
from axonal.nn.network import Network
from axonal.nn.normalization import BatchNorm


def rewritten(
    network: Network, rule: Callable[[list[Any], dict[ParameterKey, Array]], None]
) -> Network:
    """A copy of the network in which `rule` has replaced some layers.

    `rule` is called each time that a layer is appended to a list, and may change the list's end. It
    adds the weights of new layers under their keys. Users' own layers are not looked into.
    """
    weights = network.weights_by_key()

    def rewrite(value: Any) -> Any:
        if isinstance(value, list | tuple):
            layers = []
            for item in value:
                layers.append(rewrite(item))
                rule(layers, weights)
            return layers
        if isinstance(value, Container):
            return replace(value, **{name: rewrite(part) for name, part in vars(value).items()})
        return value

    result = Network(rewrite(network.layers), network.inputs, network.dtype)
    result.assign([weights[key] for key in result.weights_by_key()])
    return result


def folded(network: Network) -> Network:
    return rewritten(network, _fold_last)


def _fold_last(layers: list[Any], weights: dict[ParameterKey, Array]) -> None:
    if (
        len(layers) < 2
        or type(layers[-1]) is not BatchNorm
        or type(layers[-2]) not in (Conv, Dense)
    ):
        return
    linear, norm = layers[-2:]
    scale, shift, mean, variance = (
        weights[id(norm), name] for name in ("scale", "shift", "mean", "variance")
    )
    gain, layer = scale / np.sqrt(variance + norm.epsilon), replace(linear, bias=True)
    bias = weights[id(linear), "bias"] if linear.bias else 0
    weights[id(layer), "weights"] = weights[id(linear), "weights"] * gain
    weights[id(layer), "bias"] = (bias - mean) * gain + shift
    layers[-2:] = [layer]
