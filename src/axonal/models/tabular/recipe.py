"""The networks and their training for a table. They depend on its size and column types only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.engine.buffers import Array
from axonal.formulas.updates import Adam
from axonal.models.tabular.layers import Blend, Linear, Select, TableInput
from axonal.models.tabular.monotone import Monotone
from axonal.models.tabular.targets import Target
from axonal.nn.layers import Dropout, Layer
from axonal.nn.network import Network
from axonal.training.backend import Backend
from axonal.training.ensemble.member import Hyperparameters
from axonal.training.predictor import raw_predictor


class Style(NamedTuple):
    """One member. Members that differ make errors that differ, and so average better."""

    width: int
    depth: int
    epochs: float  # For `_USUAL_ROWS` rows.
    sharp: bool = False  # Whether its curves can single out one value of a column.
    plain: bool = False  # Whether it goes without the ratios and products of columns.
    dropout: float = 0.06
    # What the user has chosen in place of the recipe's own.
    sizes: tuple[int, ...] | None = None
    exact_epochs: int | None = None
    rate: float | None = None

    @property
    def widths(self) -> Sequence[int]:
        """Of the hidden layers."""
        return self.sizes or [self.width] * self.depth


PRESETS = {
    "fast": [Style(96, 2, 20, plain=True), Style(96, 3, 20)],
    "default": [
        Style(128, 3, 24),
        Style(96, 2, 24, sharp=True, plain=True),
        Style(128, 3, 24, plain=True),
        Style(96, 2, 24, sharp=True),
    ]
    * 2,
    "best": [
        Style(192, 3, 48),
        Style(128, 2, 30, sharp=True, plain=True),
        Style(160, 3, 30, plain=True, dropout=0.03),
        Style(128, 3, 24, sharp=True, dropout=0.15),
    ]
    * 8,
}

# Members of one style step together on a GPU, where many cost little more than one.
GPU_REPEATS = {"best": 2}

_USUAL_ROWS, _USUAL_EPOCHS = 10_000, 25
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 300
_BATCH, _LARGEST_BATCH = 160, 256
# A step updates every row of a table of moderate size, so many levels gain from a larger batch.
_LEVELS_PER_ROW = 16
# About a tenth of a second.
_ROUND_MULTIPLICATIONS = 2_500_000_000
_CURVES = 4
_SMOOTH, _SHARP = (64, 24, 1.4), (128, 63, 1.0)  # Knots, waves and falloff.
# With more ranked columns than this, each gets half the curves.
_WIDE = 200
# A category with this many levels may well get new ones, which training imitates in some rows.
_OPEN_LEVELS, _HIDING = 16, 0.05
_START_ROWS = 512
_OUTPUT_SPREAD = 0.4
# Less than this is rounding, which must not be magnified.
_LEAST_SPREAD = 1e-4


@dataclass(frozen=True)
class Recipe:
    style: Style
    encoding: Encoding
    target: Target
    monotone: Monotone | None = None

    @property
    def _seen(self) -> tuple[list[int], list[int]]:
        """The columns of the encoded matrix with the scores that it sees, and with the ranks."""
        features, ranked = self.encoding.features, self.encoding.ranked
        # A category with statistics may have no vectors, so all members need those.
        sees = [not (self.style.plain and f.is_derived) or f.part == "statistic" for f in features]
        scores = [index for index in range(len(features)) if sees[index]]
        return scores, [column for column, index in enumerate(ranked, len(features)) if sees[index]]

    def hyperparameters(self, rows: int, device: str) -> Hyperparameters:
        rate, decay, small_power = (
            (0.06, 0.007, 0.35) if self.target.is_class else (0.105, 0.004, 0.6)
        )
        # A table that is ten times as large gets four times the work.
        epochs = self.style.epochs * (_USUAL_ROWS / rows) ** (
            small_power if rows < _USUAL_ROWS else 0.4
        )
        # Longer training pays only where there are rows enough.
        epochs /= max(1, self.style.epochs / _USUAL_EPOCHS) ** max(0, 1 - 2 * rows / _USUAL_ROWS)
        widths = self.style.widths
        features = self.encoding.width + _CURVES * (
            len(self.encoding.ranked) + 2 * len(self.encoding.categories)
        )
        levels = sum(len(category.levels) for category in self.encoding.categories)
        return Hyperparameters(
            epochs=self.style.exact_epochs or round(min(max(epochs, _FEWEST_EPOCHS), _MOST_EPOCHS)),
            batch=min(max(_BATCH, levels // _LEVELS_PER_ROW), _LARGEST_BATCH),
            round_rows=_ROUND_MULTIPLICATIONS
            // (widths[0] * features + sum(w * w for w in widths)),
            rule=Adam(0.85, 0.93),
            rate=self.style.rate or rate,
            decay=decay,
            backend=Backend(bfloat16=True, device=device),
        )

    def start_network(self, inputs: Array, rows: Array, random: np.random.RandomState) -> Network:
        """Each unit starts with a spread of 1 on the data, and its kink somewhere inside it."""
        blocks = self._blocks()
        network = Network(
            [layer for block in blocks for layer in block], inputs.shape[1], np.float32
        )
        network.initialize(random)
        x, used = inputs[random.choice(rows, min(len(rows), _START_ROWS), replace=False)], 0
        for block in blocks:
            part = Network(block, x.shape[1], np.float32)
            part.assign(network.weights[used : used + len(part.weights)])
            x, used = raw_predictor(part)(x), used + len(part.weights)
            spread = x.std(axis=0, dtype=float)
            # With few different rows, some units barely vary by chance, and must not be magnified.
            spread = np.maximum(spread, np.sqrt(np.mean(spread**2)) / 3)
            spread[spread < _LEAST_SPREAD] = 1
            if block is blocks[-1]:
                spread, center = spread / _OUTPUT_SPREAD, x.mean(axis=0)
            else:
                mix = random.dirichlet(np.ones(5), x.shape[1]).T
                center = (
                    mix * np.take_along_axis(x, random.randint(len(x), size=mix.shape), 0)
                ).sum(0)
            *_, weights, bias = network.weights[:used]
            weights /= spread
            bias[...] = -center / spread
            x = ((x - center) / spread).astype(np.float32)
        if self.target.needs_balance and self.target.outputs == 1:
            bias[0, :1] += self.target.constant()  # Rare events start at their rate.
        if self.monotone is None:
            return network
        layers, offsets = [replace(self.monotone, trunk=network.layers)], np.zeros(network.outputs)
        return Network(layers, network.inputs, np.float32, [*network.weights, offsets])

    def _blocks(self) -> list[list[Layer]]:
        """The layers, cut after each `Linear`."""
        encoding, style, monotone = self.encoding, self.style, self.monotone
        levels = [len(category.levels) for category in encoding.categories]
        scores, ranks = self._seen
        seen = [*scores, *ranks, *range(encoding.width - len(levels), encoding.width)]
        before: list[Layer] = list(monotone.trunk if monotone else ())
        before += [Select(seen)] * (len(seen) < encoding.width)
        inputs = TableInput(
            len(scores),
            len(ranks),
            levels,
            _CURVES >> (len(ranks) > _WIDE),
            *(_SHARP if style.sharp else _SMOOTH),
            [_HIDING * (count >= _OPEN_LEVELS) for count in levels],
        )
        first, *others = style.widths
        return [
            [*before, inputs, Linear(first)],
            *([Blend("silu"), Dropout(style.dropout), Linear(width)] for width in others),
            [Blend("silu"), Linear(self.target.outputs + (monotone.ramps if monotone else 0))],
        ]
