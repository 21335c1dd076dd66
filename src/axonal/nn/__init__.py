"""Layers, and the graph that backpropagates through them."""

from axonal.formulas.activations import ActivationFunction
from axonal.nn import ops
from axonal.nn.architectures import Residual, lenet5, resnet
from axonal.nn.augmentation import Cutout, RandomAffine, RandomFlip, RandomShift
from axonal.nn.convolution import AveragePool, Conv, Conv1D, Flatten, GlobalPool, MaxPool, Unflatten
from axonal.nn.embedding import Embedding
from axonal.nn.layers import Activation, Add, Concatenate, Dense, Dropout, Layer, apply
from axonal.nn.losses import Loss
from axonal.nn.normalization import BatchNorm, LayerNorm, Standardize
from axonal.nn.ops import Tensor
from axonal.nn.recurrent import GRU, LSTM, Elman
from axonal.nn.splines import KolmogorovArnold

__all__ = [
    "GRU",
    "LSTM",
    "Activation",
    "ActivationFunction",
    "Add",
    "AveragePool",
    "BatchNorm",
    "Concatenate",
    "Conv",
    "Conv1D",
    "Cutout",
    "Dense",
    "Dropout",
    "Elman",
    "Embedding",
    "Flatten",
    "GlobalPool",
    "KolmogorovArnold",
    "Layer",
    "LayerNorm",
    "Loss",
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
