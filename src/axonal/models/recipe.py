"""The network and the training for a table. They depend on its size and its column types only."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from axonal.data.encoding import Encoding
from axonal.engine.buffers import Array
from axonal.formulas.updates import Adam
from axonal.models.table_layers import Blend, Linear, TableInput
from axonal.nn.layers import Dropout, Layer
from axonal.nn.network import Network
from axonal.training.backend import Backend
from axonal.training.ensemble import Course
from axonal.training.predictor import Predictor


class Preset(NamedTuple):
    members: int
    width: int
    depths: tuple[int, ...]  # The members take these in turn.
    epochs: float  # For `_USUAL_ROWS` rows.


PRESETS = {
    "fast": Preset(2, 96, (2,), 20),
    "default": Preset(8, 96, (2, 3), 32),
    "best": Preset(16, 192, (2, 3), 48),
}

_USUAL_ROWS = 10_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 300
_DROPOUT = 0.09
_FOLDS = 12
_BATCH = 128
_START_ROWS = 512
_OUTPUT_SPREAD = 0.4


@dataclass(frozen=True)
class Recipe:
    preset: Preset
    folds: int
    course: Course
    encoding: Encoding
    outputs: int

    def start_network(
        self, member: int, inputs: Array, rows: Array, random: np.random.RandomState
    ) -> Network:
        """Each unit starts with a spread of 1 on the data, and its kink somewhere inside it."""
        layers = self._layers(self.preset.depths[member % len(self.preset.depths)])
        network = Network(layers, self.encoding.width, np.float32)
        network.initialize(random)
        x, first = inputs[random.choice(rows, min(len(rows), _START_ROWS), replace=False)], 0
        done = 0
        for end, layer in enumerate(layers, 1):
            if not isinstance(layer, Linear):
                continue
            stretch = Network(layers[first:end], x.shape[1], np.float32)
            own = network.weights[done : done + len(stretch.weights)]
            x = Predictor(stretch.with_arrays(own), lambda z: z, Backend())(x)
            spread = np.where(x.std(axis=0) > 1e-6, x.std(axis=0), 1)
            if end == len(layers):
                spread, center = spread / _OUTPUT_SPREAD, x.mean(axis=0)
            else:
                mix = random.dirichlet(np.ones(5), x.shape[1]).T
                center = (
                    mix * np.take_along_axis(x, random.randint(len(x), size=mix.shape), 0)
                ).sum(0)
            own[-2] /= spread
            own[-1][...] = -center / spread
            x, first, done = ((x - center) / spread).astype(np.float32), end, done + len(own)
        return network

    def _layers(self, depth: int) -> list[Layer]:
        encoding = self.encoding
        levels = [len(category.levels) for category in encoding.categories]
        layers: list[Layer] = [TableInput(len(encoding.features), len(encoding.ranked), levels, 4)]
        for rate in [*[_DROPOUT] * (depth - 1), 0.0]:
            layers += Linear(self.preset.width), Blend("silu"), Dropout(rate)
        return [*layers, Linear(self.outputs)]


def choose_recipe(
    preset: str, rows: int, encoding: Encoding, outputs: int, is_class: bool
) -> Recipe:
    chosen = PRESETS[preset]
    rate, decay, small_power = (0.08, 0.007, 0.35) if is_class else (0.14, 0.004, 0.6)
    epochs = chosen.epochs * (_USUAL_ROWS / rows) ** (small_power if rows < _USUAL_ROWS else 0.5)
    epochs = round(min(max(epochs, _FEWEST_EPOCHS), _MOST_EPOCHS))
    course = Course(epochs, _BATCH, Adam(0.85, 0.93), rate, decay, Backend(bfloat16=True))
    return Recipe(chosen, _FOLDS, course, encoding, outputs)
