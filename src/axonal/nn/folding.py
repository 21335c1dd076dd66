"""Folds each batch normalisation into the weights before it, for prediction."""

from dataclasses import replace
from typing import Any

import numpy as np

from axonal.engine.buffers import Array
from axonal.nn.convolution import Conv
from axonal.nn.layers import Container, Dense, Layer
from axonal.nn.network import Network
from axonal.nn.normalization import BatchNorm


def folded(network: Network) -> Network:
    """A network that predicts the same. Users' own layers, and what is inside them, stay."""
    weights = network.weights_by_key()

    def rewrite(value: Any) -> Any:
        if isinstance(value, list | tuple):
            items: list[Any] = []
            for item in value:
                if isinstance(item, BatchNorm) and items and type(items[-1]) in (Conv, Dense):
                    item = _joined(items.pop(), item, weights)
                items.append(rewrite(item))
            return type(value)(items)
        if isinstance(value, Container):
            parts: dict[str, Any] = {name: rewrite(part) for name, part in vars(value).items()}
            return replace(value, **parts)
        return value

    result = Network(rewrite(list(network.layers)), network.inputs, network.dtype)
    result.assign([weights[key] for key in result.weights_by_key()])
    return result


def _joined(linear: Conv | Dense, norm: BatchNorm, weights: dict[Any, Array]) -> Layer:
    scale, shift, mean, variance = (
        weights[id(norm), name] for name in ("scale", "shift", "mean", "variance")
    )
    gain, layer = scale / np.sqrt(variance + norm.epsilon), replace(linear, bias=True)
    weights[id(layer), "weights"] = weights[id(linear), "weights"] * gain
    weights[id(layer), "bias"] = (weights.get((id(linear), "bias"), 0) - mean) * gain + shift
    return layer
