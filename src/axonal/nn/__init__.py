"""Layers, and the graph that backpropagates through them."""

from axonal.formulas.activations import ActivationFunction
from axonal.nn import ops
from axonal.nn.layers import Activation, Add, Concatenate, Dense, Dropout, Layer, apply
from axonal.nn.ops import Tensor

__all__ = [
    "Activation",
    "ActivationFunction",
    "Add",
    "Concatenate",
    "Dense",
    "Dropout",
    "Layer",
    "Tensor",
    "apply",
    "ops",
]
