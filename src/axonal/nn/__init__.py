"""Layers, and the graph that backpropagates through them."""

from axonal.formulas.activations import ActivationFunction
from axonal.nn import ops
from axonal.nn.architectures import Residual, lenet5, resnet
from axonal.nn.augmentation import Cutout, RandomAffine, RandomFlip, RandomShift
from axonal.nn.convolution import AveragePool, Conv, Flatten, GlobalPool, MaxPool, Unflatten
from axonal.nn.layers import Activation, Add, Concatenate, Dense, Dropout, Layer, apply
from axonal.nn.normalization import BatchNorm, LayerNorm, Standardize
from axonal.nn.ops import Tensor
from axonal.nn.recurrent import GRU, Elman
from axonal.nn.splines import KolmogorovArnold

__all__ = [
    "GRU",
    "Activation",
    "ActivationFunction",
    "Add",
    "AveragePool",
    "BatchNorm",
    "Concatenate",
    "Conv",
    "Cutout",
    "Dense",
    "Dropout",
    "Elman",
    "Flatten",
    "GlobalPool",
    "KolmogorovArnold",
    "Layer",
    "LayerNorm",
    "MaxPool",
    "RandomAffine",
    "RandomFlip",
    "RandomShift",
    "Residual",
    "Standardize",
    "Tensor",
    "Unflatten",
    "apply",
    "lenet5",
    "ops",
    "resnet",
]
