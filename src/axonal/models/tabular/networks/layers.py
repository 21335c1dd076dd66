"""The layers of the network for tables. Their fields and arithmetic are part of the file format."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate, groupby, zip_longest

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import WIDEST_VECTOR, Array, Shape
from axonal.formulas.activations import ACTIVATIONS, ActivationFunction
from axonal.formulas.tracing import Values
from axonal.nn import ops
from axonal.nn.graph import Initializer
from axonal.nn.layers import Layer, apply
from axonal.nn.network import Network
from axonal.nn.ops import Tensor

_SCORE_BOUND = 3.5
_LEVEL_WIDTHS = (2, 4, 8, 16)
_CURVE_KNOTS = 128
# Their probabilities stay far above the smallest float32.
_LARGEST_LOG_ODDS = 60.0


def _flattening(z: Values) -> Values:
    return 1 / np.sqrt(1 + z * z * _SCORE_BOUND**-2)


SOFT_CLIP = ActivationFunction(
    "soft_clip", lambda z: z * _flattening(z), lambda z, y: _flattening(z) ** 3
)


def _normal(deviation: float) -> Initializer:
    return lambda random, shape: deviation * random.standard_normal(shape)


@dataclass(frozen=True, eq=False)
class Select(Layer):
    """Only these columns, which are in rising order."""

    columns: Sequence[int]

    def forward(self, x: Tensor) -> Tensor:
        runs = np.split(self.columns, np.flatnonzero(np.diff(self.columns) != 1) + 1)
        parts = [ops.columns(x, int(run[0]), int(run[-1]) + 1) for run in runs]
        return ops.concatenate(*parts) if parts[1:] else parts[0]


@dataclass(frozen=True, eq=False)
class Clip(Layer):
    """Each column within its own bounds."""

    lows: Sequence[float]
    highs: Sequence[float]

    def forward(self, x: Tensor) -> Tensor:
        return clipped(x, self.lows, self.highs)


@dataclass(frozen=True, eq=False)
class Excess(Layer):
    """How far each column lies below its range, and then how far above, up to its reach."""

    lows: Sequence[float]
    highs: Sequence[float]
    reaches: Sequence[float]

    def forward(self, x: Tensor) -> Tensor:
        reaches = np.array(self.reaches)
        below = clipped(x - ops.constant(x, self.lows), -reaches, 0 * reaches)
        above = clipped(x - ops.constant(x, self.highs), 0 * reaches, reaches)
        return ops.concatenate(below, above)


@dataclass(frozen=True, eq=False)
class SoftClip(Layer):
    """Leaves small scores almost as they are, and keeps large ones under a bound."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.activate(x, SOFT_CLIP)


@dataclass(frozen=True, eq=False)
class Curves(Layer):
    """For each column, `count` fixed curves over its range, read from a table.

    They are cosines of 1, 2, ... half turns, or else Legendre's polynomials of degree 2, 3, ...
    """

    count: int
    lows: Sequence[float]
    highs: Sequence[float]
    are_cosines: bool

    def forward(self, x: Tensor) -> Tensor:
        places = np.linspace(0, 1, _CURVE_KNOTS)
        if self.are_cosines:
            table = np.cos(np.pi * np.outer(places, np.arange(1, WIDEST_VECTOR + 1)))
        else:
            table = np.polynomial.legendre.legvander(2 * places - 1, WIDEST_VECTOR + 1)[:, 2:]
        steps = (_CURVE_KNOTS - 1) / np.subtract(self.highs, self.lows)
        positions = (x - ops.constant(x, self.lows)) * ops.constant(x, steps)
        return ops.look_up(positions, ops.constant(x, table), self.count, shared=True)


@dataclass(frozen=True, eq=False)
class Interpolate(Layer):
    """The broken line through `values` that are evenly spaced from `low` to `high`."""

    low: float
    high: float
    values: Sequence[float]

    def forward(self, x: Tensor) -> Tensor:
        table = ops.constant(x, np.outer(self.values, np.ones(WIDEST_VECTOR)))
        places = (x - self.low) * ((len(self.values) - 1) / (self.high - self.low))
        return ops.look_up(places, table, 1, shared=True)


@dataclass(frozen=True, eq=False)
class Indicators(Layer):
    """For each pair of a column and a code, in rising order, 1 where the column has that code."""

    levels: Sequence[Sequence[int]]

    def forward(self, x: Tensor) -> Tensor:
        columns, codes = np.array(self.levels).T
        block = ops.columns(x, int(columns[0]), int(columns[-1]) + 1)
        repeated = block @ ops.constant(x, np.eye(block.width)[:, columns - columns[0]])
        slopes = [lambda a, b, y: 0 * y, None]
        return ops.elementwise(_is_equal, slopes, repeated, ops.constant(x, codes))


def _is_equal(a: Values, b: Values) -> Values:
    return np.where(a == b, 1.0, 0.0)


@dataclass(frozen=True, eq=False)
class TableInput(Layer):
    """Turns the columns of an `Encoding` into features, each with a learned scale.

    A score is softly clipped. A rank gives `curves` learned functions of it, tabulated at `knots`
    places: sums of `waves` cosines, of which the n-th starts at a size of `n**-falloff`.
    A category, with the given number of levels, gives a learned vector, which starts as one-hot if
    it is long enough.
    """

    scores: int
    ranks: int
    levels: Sequence[int]
    curves: int
    knots: int
    waves: int
    falloff: float
    hiding: Sequence[float] = ()
    """For each category, the share of rows in which training hides its level, as if it were new."""
    added: Sequence[int] = ()
    """For each category, the levels that have come after the fit. They widen no vector."""

    def forward(self, x: Tensor) -> Tensor:
        parts, start = [], self.scores + self.ranks
        if self.scores or not self.levels:
            parts.append(ops.activate(ops.columns(x, 0, max(1, self.scores)), SOFT_CLIP))
        if self.ranks:
            parts.append(self._curves(ops.columns(x, self.scores, start)))
        for width, group in groupby(self.levels, _level_width):
            counts = self._counts(self.added)[start - self.scores - self.ranks :][
                : len(list(group))
            ]
            codes = ops.columns(x, start, start + len(counts))
            rates = self.hiding[start - self.scores - self.ranks :][: len(counts)]
            if x.training and any(rates):
                noise = ops.uniform(codes).buffer, ops.constant(x, rates).buffer
                codes = Tensor(x.graph, x.graph.map(_hidden, codes.buffer, *noise))
            parts.append(self._vectors(codes, counts, width))
            start += len(counts)
        features = ops.concatenate(*parts) if len(parts) > 1 else parts[0]
        return features * self.parameter(
            x, "scale", (1, features.width), 1.0, rate_factor=13, penalty=36
        )

    def _counts(self, added: Sequence[int]) -> list[int]:
        return [count + more for count, more in zip_longest(self.levels, added, fillvalue=0)]

    def rows_for(self, added: Sequence[int]) -> dict[str, list[int]]:
        """By the name of each table of vectors, the rows that make one for so many added levels."""
        rows, firsts = defaultdict[str, list[int]](list), Counter[str]()
        sizes = zip(self.levels, self._counts(self.added), self._counts(added), strict=True)
        for levels, count, wanted in sizes:
            first = firsts[name := f"levels{_level_width(levels)}"]
            rows[name] += [*range(first, first + count + 1), *[first] * (wanted - count)]
            firsts[name] += count + 1
        return rows

    def _curves(self, ranks: Tensor) -> Tensor:
        """Sums of cosines, tabulated once a step, so that a row costs only an interpolation.

        Each octave has a gate under strong decay. Short waves therefore fade, unless the column
        has sharp edges, such as a tax bracket or a coastline.
        """
        cosines, octaves = _waves(self.knots, self.waves, self.falloff)
        width = max(WIDEST_VECTOR, self.ranks * self.curves)
        waves = self.parameter(
            ranks, "waves", (self.waves, width), _normal(0.5), rate_factor=0.035, penalty=1.5
        )
        gates = self.parameter(
            ranks, "gates", (octaves.shape[1], width), 1.0, rate_factor=3, penalty=18
        )
        gated = waves * (ops.constant(ranks, octaves) @ gates)
        return ops.look_up(
            ranks * (self.knots - 1), ops.constant(ranks, cosines) @ gated, self.curves
        )

    def _vectors(self, codes: Tensor, counts: list[int], width: int) -> Tensor:
        """The columns share a table, in which each has a row for code 0 and one for each level."""
        *firsts, rows = accumulate((count + 1 for count in counts), initial=0)

        def initial(random: np.random.RandomState, shape: Shape) -> Array:
            table, quick = (
                np.zeros(shape, np.float32),
                np.random.default_rng(random.randint(1 << 31)),
            )
            for first, count in zip(firsts, counts, strict=True):
                vectors = (
                    np.eye(count, width)
                    if count <= width
                    else 0.3 * quick.standard_normal((count, width), np.float32)
                )
                table[first + 1 : first + 1 + count, :width] = vectors
            return table

        table = self.parameter(
            codes, f"levels{width}", (rows, WIDEST_VECTOR), initial, rate_factor=0.1, penalty=1.5
        )
        return ops.look_up(codes + ops.constant(codes, firsts), table, width, shared=True)


@cache
def _waves(knots: int, waves: int, falloff: float) -> tuple[Array, Array]:
    """The cosines at each knot, and for each cosine a row that marks its octave."""
    numbers = np.arange(1, waves + 1)
    cosines = np.cos(np.pi * np.outer(np.linspace(0, 1, knots), numbers)) / numbers**falloff
    octaves = np.log2(numbers).astype(int)
    return cosines, np.eye(octaves[-1] + 1)[octaves]


def _hidden(code: Values, uniform: Values, rate: Values) -> Values:
    return np.where(uniform < rate, 0.0, code)


def _level_width(levels: int) -> int:
    return next((width for width in _LEVEL_WIDTHS if levels <= width), _LEVEL_WIDTHS[-1])


@dataclass(frozen=True, eq=False)
class Linear(Layer):
    """A dense layer whose steps shrink with its inputs, so that one rate suits any table."""

    units: int

    def forward(self, x: Tensor) -> Tensor:
        size = 1 / math.sqrt(x.width)
        weights = self.parameter(
            x, "weights", (x.width, self.units), _normal(size), rate_factor=size, penalty=1
        )
        return x @ weights + self.parameter(x, "bias", (1, self.units), rate_factor=0.1)


@dataclass(frozen=True, eq=False)
class Blend(Layer):
    """`x + share * (f(x) - x)`: each unit learns how far from linear to be."""

    activation: str

    def forward(self, x: Tensor) -> Tensor:
        f, slope = ACTIVATIONS[self.activation].function, ACTIVATIONS[self.activation].derivative
        share = self.parameter(x, "share", (1, x.width), 1.0, rate_factor=0.3, penalty=0.01)
        slopes = [lambda x, a, y: 1 + a * (slope(x, f(x)) - 1), lambda x, a, y: f(x) - x]
        return ops.elementwise(lambda x, a: x + a * (f(x) - x), slopes, x, share, eager=True)


@dataclass(frozen=True, eq=False)
class Average(Layer):
    """The mean of the raw outputs of an ensemble's members."""

    members: Sequence[Sequence[Layer]]

    def forward(self, x: Tensor) -> Tensor:
        outputs = (apply(member, x) for member in self.members)
        return reduce(operator.add, outputs) * (1 / len(self.members))


@dataclass(frozen=True, eq=False)
class WeightedSum(Layer):
    """The raw outputs of several networks, each times its weight, plus a bias for each output."""

    parts: Sequence[Sequence[Layer]]
    weights: Sequence[float | Sequence[float]]
    """For each part, one weight, or one for each output."""
    bias: Sequence[float]

    def forward(self, x: Tensor) -> Tensor:
        each = zip(self.parts, self.weights, strict=True)
        terms = (apply(part, x) * ops.constant(x, weight) for part, weight in each)
        return reduce(operator.add, terms) + ops.constant(x, self.bias)


@dataclass(frozen=True, eq=False)
class PooledSum(WeightedSum):
    """The log odds of the mean probability of several such sums, which have one output.

    The n-th sum has the n-th member of each part that is an `Average`, and all other parts.
    """

    def forward(self, x: Tensor) -> Tensor:
        groups = (p[0].members if isinstance(p[0], Average) else [p] for p in self.parts)
        terms = [
            [apply(member, x) * ops.constant(x, weight) for member in members]
            for members, weight in zip(groups, self.weights, strict=True)
        ]
        bias, sums = ops.constant(x, self.bias), []
        for index in range(max(map(len, terms))):
            total = reduce(operator.add, (each[index % len(each)] for each in terms), bias)
            sums.append(clipped(total, [-_LARGEST_LOG_ODDS], [_LARGEST_LOG_ODDS]))
        yes, no = (
            reduce(operator.add, (ops.activate(z * sign, ACTIVATIONS["logistic"]) for z in sums))
            for sign in (1.0, -1.0)
        )
        slopes = [lambda a, b, y: 1 / a, lambda a, b, y: -1 / b]
        return ops.elementwise(lambda a, b: np.log(a) - np.log(b), slopes, yes, no)


def clipped(x: Tensor, lows: ArrayLike, highs: ArrayLike) -> Tensor:
    """Each column within its own bounds."""
    slopes = [lambda z, low, high, y: (z > low) & (z < high), None, None]
    return ops.elementwise(np.clip, slopes, x, ops.constant(x, lows), ops.constant(x, highs))


def joined(layers: Sequence[Layer], networks: Sequence[Network]) -> Network:
    """A network of layers that hold those of the given networks, in their order."""
    weights = [matrix for network in networks for matrix in network.weights]
    return Network(layers, networks[0].inputs, np.float32, weights)
