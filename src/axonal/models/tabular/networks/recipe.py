"""The networks and their training for a table. They depend on its size and column types only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.engine.buffers import Array
from axonal.formulas.activations import ACTIVATIONS
from axonal.formulas.updates import Adam
from axonal.models.tabular.networks.layers import Blend, Linear, TableInput
from axonal.models.tabular.networks.monotone import Monotone
from axonal.models.tabular.targets import Target
from axonal.nn.layers import Dropout, Layer
from axonal.nn.network import Network
from axonal.training.backend import Backend
from axonal.training.ensemble.member import Hyperparameters
from axonal.training.predictor import raw_predictor


class Style(NamedTuple):
    """One member. Members that differ make errors that differ, and so average better."""

    widths: Sequence[int]
    """Of the hidden layers."""
    epochs: float
    """For `_USUAL_ROWS` rows."""
    curves: int = 4
    """The learned functions of each number."""
    sharp: bool = False
    """Whether its curves can single out one value of a column."""
    dropout: float = 0.06
    batch: int = 64
    pace: float = 1.0
    """A factor on the learning rate."""
    decay: float = 1.0
    """A factor on the weight decay."""
    # What the user has chosen in place of the recipe's own.
    exact_epochs: int | None = None
    rate: float | None = None


class Stage(NamedTuple):
    """Members that count alike. Each holds out another fold."""

    styles: Sequence[Style]
    gain: float = 0.0
    """It is trained only if the stage before lowered the held-out loss by this share."""


def _drawn(seed: int) -> Style:
    """Settings from the ranges in which members do well."""
    random = np.random.RandomState(seed)
    return Style(
        widths=[int(random.choice([96, 128, 160, 192]))] * random.randint(2, 4),
        epochs=random.uniform(20, 45),
        sharp=seed % 2 == 1,
        dropout=round(random.uniform(0, 0.15), 2),
        batch=int(random.choice([64, 96, 128])),
        pace=2 ** random.uniform(-0.6, 0.6),
        decay=2 ** random.uniform(-1, 1.5),
    )


_SMALL = Style((48, 48), 13, curves=2, sharp=True)
_MEDIUM = Style((96, 96), 20, sharp=True, dropout=0.04, batch=96)
_LARGE = Style((128, 128, 128), 28, dropout=0.04, batch=128)

PRESETS = {
    "fast": [Stage([_SMALL] * 2)],
    "default": [Stage([_SMALL] * 4), Stage([_MEDIUM] * 4, 0.03), Stage([_LARGE] * 4, 0.15)],
    "best": [Stage([style] * 6) for style in (_SMALL, _MEDIUM, _LARGE, *map(_drawn, range(4)))],
}
BACKTEST = Stage([Style((32, 32), 8)] * 2)


def fixed_styles(stages: Sequence[Stage]) -> list[Style]:
    """The members of a preset that is not to grow: those that it ends with when it does."""
    last = max((number for number, stage in enumerate(stages) if stage.gain), default=0)
    return [style for stage in stages[last:] for style in stage.styles]


_USUAL_ROWS = 10_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 300
# Past so many rows, the batch grows with their square root.
_BATCH_ROWS, _LARGEST_BATCH = 30_000, 256
_CLASS_POWER, _QUANTITY_POWER, _LARGE_POWER = 0.35, 0.5, 0.4
# A step updates every row of a table of moderate size, so many levels gain from a larger batch.
_LEVELS_PER_ROW = 16
# About a tenth of a second.
_ROUND_MULTIPLICATIONS = 2_500_000_000
# The width of a level's vector, for counting those multiplications.
_USUAL_VECTOR = 8
# A segment has about as much of Python's work as of the kernels' on 400 rows.
_SEGMENT_ROWS, _FEWEST_SEGMENTS = 4000, 12
_SMOOTH, _SHARP = (64, 24, 1.4), (128, 63, 1.0)  # Knots, waves and falloff.
# With more ranked columns than the first, each gets only so many curves.
_WIDE, _WIDE_CURVES = 200, 2
# A category with this many levels may well get new ones, which training imitates in some rows.
_OPEN_LEVELS, NEW_LEVELS = 16, 0.05
_START_ROWS = 256
# The gains of a rule's ramps start alike, since one that starts near zero hardly learns.
_OUTPUT_SPREAD, _RULED_SPREAD = 0.4, 0.05
# Less than this is rounding, which must not be magnified.
_LEAST_SPREAD = 1e-4


@dataclass(frozen=True)
class Recipe:
    """A style, made to suit a table."""

    style: Style
    encoding: Encoding
    target: Target
    monotone: Monotone | None
    has_path: bool

    def hyperparameters(self, rows: int, device: str, is_streamed: bool = False) -> Hyperparameters:
        """A table that is ten times as large gets four times the work."""
        style, encoding = self.style, self.encoding
        rate, decay, power = 0.105, 0.004, _QUANTITY_POWER
        if self.target.is_class:
            rate, decay, power = 0.06, 0.007, _CLASS_POWER
        elif self.target.loss.link == "exp":
            rate = 0.06  # As for log odds, since a step of one size goes much further.
        epochs = style.epochs * (_USUAL_ROWS / rows) ** (
            power if rows < _USUAL_ROWS else _LARGE_POWER
        )
        curves, vectors = style.curves * len(encoding.ranked), len(encoding.categories)
        features = encoding.width + curves + _USUAL_VECTOR * vectors
        work = style.widths[0] * features + sum(width * width for width in style.widths)
        levels = sum(len(category.levels) for category in encoding.categories)
        batch = round(style.batch * max(1, rows / _BATCH_ROWS) ** 0.5)
        epochs, repeats = min(max(epochs, _FEWEST_EPOCHS), _MOST_EPOCHS), 1
        if not (style.exact_epochs or is_streamed):
            repeats = max(1, min(_SEGMENT_ROWS // rows, int(epochs // _FEWEST_SEGMENTS)))
        return Hyperparameters(
            epochs=style.exact_epochs or repeats * round(epochs / repeats),
            batch=min(max(batch, levels // _LEVELS_PER_ROW), _LARGEST_BATCH),
            round_rows=_ROUND_MULTIPLICATIONS // work,
            rule=Adam(0.85, 0.93),
            rate=style.rate or rate * style.pace,
            decay=decay * style.decay,
            backend=Backend(bfloat16=True, device=device),
            repeats=repeats,
        )

    def start_network(self, inputs: Array, rows: Array, random: np.random.RandomState) -> Network:
        """Each unit starts with a spread of 1 on the data, and its kink somewhere inside it."""
        features, (first, *others), monotone = self._features(), self.style.widths, self.monotone
        layers = [*features, Linear(first)]
        for width in others:
            layers += [Blend("silu"), Dropout(self.style.dropout), Linear(width)]
        layers += [Blend("silu"), Linear(self.target.outputs + (monotone.ramps if monotone else 0))]
        network = Network(layers, inputs.shape[1], np.float32)
        network.initialize(random)
        start = Network(features, inputs.shape[1], np.float32)
        start.assign(network.weights[: len(start.weights)])
        x = raw_predictor(start)(inputs[random.choice(rows, min(len(rows), _START_ROWS), False)])
        # A `Linear` has two matrices, and the `Blend` after it one.
        rest = network.weights[len(start.weights) :]
        for weights, bias in zip(rest[::3], rest[1::3], strict=True):
            x = x @ weights
            spread = x.std(axis=0, dtype=float)
            # With few different rows, some units barely vary by chance, and must not be magnified.
            spread = np.maximum(spread, np.sqrt(np.mean(spread**2)) / 3)
            spread[spread < _LEAST_SPREAD] = 1
            if bias is rest[-1]:
                spread /= _RULED_SPREAD if monotone else _OUTPUT_SPREAD
                center = x.mean(axis=0)
            else:
                mix = random.dirichlet(np.ones(5), x.shape[1]).T
                some = np.take_along_axis(x, random.randint(len(x), size=mix.shape), 0)
                center = (mix * some).sum(axis=0)
            weights /= spread
            bias[...] = -center / spread
            x = ACTIVATIONS["silu"].function(((x - center) / spread).astype(np.float32))
        if not self.has_path:
            bias[0, : self.target.outputs] += self.target.constant()
        if monotone is None:
            return network
        layers, offsets = [replace(monotone, trunk=network.layers)], np.zeros(network.outputs)
        return Network(layers, network.inputs, np.float32, [*network.weights, offsets])

    def _features(self) -> list[Layer]:
        """The layers before the first `Linear`."""
        encoding, scores, ranks = (
            self.encoding,
            len(self.encoding.features),
            len(self.encoding.ranked),
        )
        levels = [len(category.levels) - category.added for category in encoding.categories]
        added = [category.added for category in encoding.categories]
        curves = _WIDE_CURVES if ranks > _WIDE else self.style.curves
        hiding = [NEW_LEVELS if count >= _OPEN_LEVELS else 0.0 for count in levels]
        shape = _SHARP if self.style.sharp else _SMOOTH
        inputs = TableInput(scores, ranks, levels, curves, *shape, hiding, added)
        return [*self.monotone.trunk, inputs] if self.monotone else [inputs]
