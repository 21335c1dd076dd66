"""The network and the training settings for a table. They depend on its size and column types."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import groupby
import operator

import numpy as np

from axonal.engine.buffers import WIDEST_VECTOR, Array, Shape
from axonal.formulas.activations import ACTIVATIONS
from axonal.nn import ops
from axonal.nn.layers import Activation, Dropout, Layer, apply
from axonal.nn.ops import Tensor


@dataclass(frozen=True)
class Recipe:
    members: int = 4
    width: int = 128
    depth: int = 3
    epochs: float = 40
    small_power: float = 0.5
    batch: int = 256
    rate: float = 0.08
    decay: float = 0.02
    dropout: float = 0.15
    activation: str = "selu"
    folds: int = 8
    beta_1: float = 0.9
    beta_2: float = 0.95
    average: float = 1.0
    knots: int = 64
    waves: int = 32
    falloff: float = 1.0
    curve_width: int = 4
    curve_start: float = 0.3
    curve_rate: float = 0.1
    curve_decay: float = 0.03
    level_rate: float = 0.1
    level_decay: float = 0.03
    level_start: float = 0.3
    scale_rate: float = 6
    scale_decay: float = 36
    first_rate: float = 1
    last_rate: float = 1
    last_start: float = 1
    bias_rate: float = 0.1
    mix_rate: float = 0.1
    clip: float = 3
    smoothing: float = 0
    metric: str = "brier"
    bf16: bool = False
    last_dropout: float = 1
    schedule: str = "warmup_linear"
    reg: str = "flat"


def _normal(deviation: float):
    return lambda random, shape: deviation * random.standard_normal(shape)


@cache
def _cosines(knots: int, waves: int, falloff: float) -> Array:
    numbers = np.arange(1, waves + 1)
    return np.cos(np.pi * np.outer(np.linspace(0, 1, knots), numbers)) / numbers**falloff


@dataclass(frozen=True, eq=False)
class TableInput(Layer):
    scores: int
    ranks: int
    levels: Sequence[int]
    recipe: Recipe

    def forward(self, x: Tensor) -> Tensor:
        r = self.recipe
        parts = []
        if self.scores or not self.levels:
            z = ops.columns(x, 0, max(1, self.scores))
            c = 1 / r.clip**2
            parts.append(ops.elementwise(lambda z: z / np.sqrt(1 + z * z * c), [lambda z, y: 1 / ((1 + z * z * c) * np.sqrt(1 + z * z * c))], z))
        start = self.scores + self.ranks
        if self.ranks and r.curve_width:
            shape = r.waves, max(WIDEST_VECTOR, self.ranks * r.curve_width)
            waves = self.parameter(x, "waves", shape, _normal(r.curve_start), rate_factor=r.curve_rate, penalty=r.curve_decay)
            table = ops.constant(x, _cosines(r.knots, r.waves, r.falloff)) @ waves
            parts.append(ops.look_up(ops.columns(x, self.scores, start) * (r.knots - 1), table, r.curve_width))
        for width, group in groupby(self.levels, lambda n: 2 if n <= 2 else 4 if n <= 4 else 8 if n <= 8 else 16):
            counts = list(group)
            starts = np.cumsum([0, *counts]) + np.arange(len(counts) + 1)

            def initial(random, shape, counts=counts, starts=starts, width=width):
                table = np.zeros(shape)
                for first, count in zip(starts, counts):
                    table[first + 1 : first + 1 + count, :width] = np.eye(count, width) if count <= width else r.level_start * random.standard_normal((count, width))
                return table

            table = self.parameter(x, f"levels{width}", (int(starts[-1]), WIDEST_VECTOR), initial, rate_factor=r.level_rate, penalty=r.level_decay)
            codes = ops.columns(x, start, start + len(counts)) + ops.constant(x, starts[:-1])
            parts.append(ops.look_up(codes, table, width, shared=True))
            start += len(counts)
        y = ops.concatenate(*parts) if len(parts) > 1 else parts[0]
        return y * self.parameter(x, "scale", (1, y.width), 1.0, rate_factor=r.scale_rate, penalty=r.scale_decay)


@dataclass(frozen=True, eq=False)
class Linear(Layer):
    units: int
    rate: float
    bias_rate: float

    def forward(self, x: Tensor) -> Tensor:
        step = 1 / math.sqrt(x.width)
        weights = self.parameter(x, "weights", (x.width, self.units), _normal(step), rate_factor=step * self.rate, penalty=1.0)
        return x @ weights + self.parameter(x, "bias", (1, self.units), rate_factor=self.bias_rate)


@dataclass(frozen=True, eq=False)
class Blend(Layer):
    activation: str
    rate: float

    def forward(self, x: Tensor) -> Tensor:
        if not self.rate:
            return Activation(self.activation).forward(x)
        f = ACTIVATIONS[self.activation]
        share = self.parameter(x, "share", (1, x.width), 1.0, rate_factor=self.rate, penalty=0.01)
        slopes = [
            lambda x, a, y: 1 + a * (f.derivative(x, f.function(x)) - 1),
            lambda x, a, y: f.function(x) - x,
        ]
        return ops.elementwise(lambda x, a: x + a * (f.function(x) - x), slopes, x, share, eager=True)


def member_layers(scores, ranks, levels, outputs, r: Recipe) -> list[Layer]:
    layers: list[Layer] = [TableInput(scores, ranks, levels, r)]
    for n in range(r.depth):
        layers += Linear(r.width, 1 if n else r.first_rate, r.bias_rate), Blend(r.activation, r.mix_rate), Dropout(r.dropout * (r.last_dropout if n == r.depth - 1 else 1))
    return [*layers, Linear(outputs, r.last_rate, r.bias_rate)]
