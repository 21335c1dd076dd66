"""The computational graph: it records ops going forward, and their gradients on the way back."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from axonal.engine.buffers import (
    ROWS,
    Array,
    Buffer,
    FloatType,
    NumberType,
    Role,
    Shape,
    broadcast,
    common_grid,
    describe,
)
from axonal.engine.ops import (
    Convolution,
    Copy,
    Lookup,
    LookupMode,
    Map,
    MatMul,
    Op,
    Reduce,
    Reduction,
    Reshape,
    RowNumbers,
    SiteSum,
    Take,
)
from axonal.engine.program import Program
from axonal.engine.windows import Window
from axonal.formulas.noise import NOISE_RANGE, noise
from axonal.formulas.tracing import Values

Initializer: TypeAlias = Callable[[np.random.RandomState, Shape], Array | float]
ParameterKey: TypeAlias = tuple[int, str]
"""The `id` of a layer, and the parameter's name in it."""
Tape: TypeAlias = list[tuple[Buffer, Buffer, Callable[[Buffer], Buffer]]]


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    buffer: Buffer
    initializer: Initializer
    penalty: float
    """A factor on L2 and weight decay: as a rule 1 for weights, and 0 for biases."""
    rate_factor: float = 1.0
    is_filters: bool = False
    learned: bool = True
    """If not, it has no gradient: it is fixed, or the layer assigns to it."""


class PaddedBatch(NamedTuple):
    """What layers must know about sequences that have been padded to one length."""

    present: Buffer
    """1 at a real step, and 0 in the padding, which comes after them."""
    causal: bool
    """Whether windows end at their own step, and are not centred on it."""
    per_step: bool


class Graph:
    """Collects a program. Its methods on buffers append one op each, with no gradient."""

    def __init__(self, training: bool, learns: bool = True) -> None:
        """Unless it `learns`, it keeps no record of how to reach the parameters' gradients."""
        self.training, self._learns = training, learns
        self.ops: list[Op] = []
        self.feeds: list[Buffer] = []
        self.settings: dict[str, Buffer] = {}
        self.parameters: dict[ParameterKey, Parameter] = {}
        self.state: dict[Buffer, Array] = {}
        self.total = Buffer((), Role.TOTAL)
        self.tape: Tape = []
        self.padded: PaddedBatch | None = None
        self.tokens: dict[Buffer, int] = {}
        """What embeddings read as token numbers, and how many levels each has."""
        self._learned: set[Buffer] = set()
        self._noise_counters = 0

    def program(self, dtype: FloatType, batch_size: int, **options: bool) -> Program:
        """The options are the last fields of `Program`."""
        sparse = {feed for feed in self.feeds if feed.role is Role.SPARSE_FEED}
        if any(sparse & {*op.reads[isinstance(op, MatMul) :]} for op in self.ops):
            raise ValueError("Sparse input can only go straight into a Dense layer.")
        self.tape.clear()  # It refers to the graph, which would keep the optimizer in memory.
        settings = list(self.settings.values())
        return Program(self.ops, dtype, batch_size, self.feeds, settings, **options)

    def read_feed(self, width: int, sparse: bool = False, in_bytes: bool = False) -> Buffer:
        role = Role.SPARSE_FEED if sparse else Role.FEED
        number_type = NumberType.BYTE if in_bytes and not sparse else NumberType.FLOAT
        self.feeds.append(Buffer((ROWS, width), role, number_type=number_type))
        return self.feeds[-1] if sparse else self.columns(self.feeds[-1], 0, width)

    def write_feed(self, source: Buffer) -> None:
        source = self.flatten(source)
        self.feeds.append(Buffer(source.shape, Role.FEED))
        self.ops.append(Copy(self.feeds[-1], source))

    def setting(self, name: str) -> Buffer:
        return self.settings.setdefault(name, Buffer((), Role.SETTING))

    def parameter(self, key: ParameterKey, wanted: Parameter) -> Buffer:
        """The parameter first registered under `key`: asking twice shares it."""
        buffer = self.parameters.setdefault(key, wanted).buffer
        if buffer.shape != wanted.buffer.shape:
            raise ValueError(
                f"{wanted.name} is shared, but needs the shape {describe(buffer.shape)} in one "
                f"place and {describe(wanted.buffer.shape)} in another."
            )
        if wanted.learned and self._learns:
            self._learned.add(buffer)
        return buffer

    def carried(self, rows: Array) -> Buffer:
        """A buffer of state for each row of the batch. Between runs, it is kept in `rows`."""
        buffer = Buffer((ROWS, rows.shape[1]), Role.STATE)
        self.state[buffer] = rows
        return buffer

    def assign(
        self, lasting: Buffer | tuple[Buffer, ...], function: Callable[..., Values], *inputs: Buffer
    ) -> None:
        """Overwrites state or parameters. Later ops, the backward ones too, see the new values."""
        outputs = lasting if isinstance(lasting, tuple) else (lasting,)
        self.ops.append(Map(function, inputs, outputs))

    def map(self, function: Callable[..., Values], *inputs: Buffer) -> Buffer:
        output = Buffer(broadcast(*(buffer.shape for buffer in inputs)), grid=common_grid(inputs))
        self.ops.append(Map(function, inputs, (output,)))
        return output

    def add_to_total(self, function: Callable[..., Values], *inputs: Buffer) -> None:
        self.ops.append(Map(function, inputs, (self.total,)))

    def matmul(
        self,
        left: Buffer,
        right: Buffer,
        transpose_left: bool = False,
        transpose_right: bool = False,
    ) -> Buffer:
        rows, depth = left.shape[:: -1 if transpose_left else 1]
        right_depth, columns = right.shape[:: -1 if transpose_right else 1]
        if depth != right_depth or columns == ROWS:
            shapes = describe((rows, depth)), describe((right_depth, columns))
            raise ValueError("Cannot multiply matrices of shapes {} and {}.".format(*shapes))
        if left.grid:
            return self.convolve(left, right, Window(left.grid), transpose_left, transpose_right)
        output = Buffer((rows, columns))
        self.ops.append(MatMul(output, left, right, transpose_left, transpose_right))
        return output

    def convolve(
        self,
        left: Buffer,
        right: Buffer,
        window: Window,
        transpose_left: bool = False,
        transpose_right: bool = False,
    ) -> Buffer:
        if transpose_left:
            output = Buffer((window.taps * left.shape[1], right.shape[1]))
        elif transpose_right:
            output = Buffer((ROWS, right.shape[0] // window.taps), grid=window.source)
        else:
            output = Buffer((ROWS, right.shape[1]), grid=window.grid)
        self.ops.append(
            Convolution(output, left, right, transpose_left, transpose_right, window=window)
        )
        return output

    def flatten(self, source: Buffer) -> Buffer:
        if not source.grid:
            return source
        output = Buffer((ROWS, source.sites * source.shape[1]))
        self.ops.append(Reshape(output, source))
        return output

    def unflatten(self, source: Buffer, grid: Shape) -> Buffer:
        if not grid:
            return source
        output = Buffer((ROWS, source.shape[1] // math.prod(grid)), grid=grid)
        self.ops.append(Reshape(output, source))
        return output

    def reduce(self, kind: Reduction, source: Buffer) -> Buffer:
        output = Buffer((source.shape[0], 1), grid=source.grid)
        self.ops.append(Reduce(output, source, kind))
        return output

    def columns(self, source: Buffer, start: int, width: int) -> Buffer:
        output = Buffer((source.shape[0], width), grid=source.grid)
        self.ops.append(Copy(output, source, source_start=start))
        return output

    def concatenate(self, *parts: Buffer) -> Buffer:
        (rows,) = broadcast(*(part.shape[:1] for part in parts))
        if any(part.shape[0] != rows for part in parts):
            raise ValueError("Only tensors with the same rows can be concatenated.")
        width = sum(part.shape[1] for part in parts)
        output, start = Buffer((rows, width), grid=common_grid(parts)), 0
        for part in parts:
            self.ops.append(Copy(output, part, output_start=start))
            start += part.shape[1]
        return output

    def look_up(
        self,
        positions: Buffer,
        source: Buffer,
        width: int,
        shared: bool,
        mode: LookupMode,
        shape: Shape,
    ) -> Buffer:
        output = Buffer(shape)
        self.ops.append(Lookup(output, positions, source, width, shared, mode))
        return output

    def take(self, source: Buffer, places: Buffer) -> Buffer:
        output = Buffer((ROWS, places.shape[1]))
        self.ops.append(Take(output, source, places))
        return output

    def sum_to(self, source: Buffer, shape: Shape, grid: Shape = ()) -> Buffer:
        """Sums a gradient down to the shape of a value that was broadcast."""
        if source.grid and not grid:
            self.ops.append(summed := SiteSum(Buffer(source.shape), source))
            source = summed.output
        if source.shape[1] != shape[1]:
            source = self.reduce("sum", source)
        if source.shape[0] != shape[0]:
            ones = Buffer((source.shape[0], 1), Role.CONSTANT, 1.0)
            source = self.matmul(ones, source, transpose_left=True)
        return source

    def uniform(self, width: int, grid: Shape = ()) -> Buffer:
        """Numbers in [0, 1), new for each step, row, site and call."""
        seeds = self._row_seeds
        if grid:
            sites = np.arange(math.prod(grid)).reshape(-1, 1, 1)
            seeds = self.map(noise, seeds, Buffer((1, 1), Role.CONSTANT, sites, grid))
        first, self._noise_counters = self._noise_counters, self._noise_counters + width
        counters = Buffer((1, width), Role.CONSTANT, np.arange(first, first + width) % NOISE_RANGE)
        return self.map(lambda a, b: noise(a, b) * (1 / NOISE_RANGE), seeds, counters)

    @cached_property
    def _row_seeds(self) -> Buffer:
        numbers = Buffer((ROWS, 1))
        self.ops.append(RowNumbers(numbers))
        return self.map(noise, self.setting("noise_key"), numbers)

    def on_backward(self, output: Buffer, source: Buffer, pull: Callable[[Buffer], Buffer]) -> None:
        """Records how to go back: `pull` maps the gradient of `output` to one for `source`."""
        if source in self._learned:
            self._learned.add(output)
            self.tape.append((output, source, pull))

    def on_backward_together(
        self, output: Buffer, sources: Sequence[Buffer], pull: Callable[[Buffer], Sequence[Buffer]]
    ) -> None:
        """As `on_backward`, for gradients that share work. `pull` gives one for each source."""
        shares = cache(pull)
        for index, source in enumerate(sources):
            self.on_backward(output, source, partial(lambda n, g: shares(g)[n], index))

    def watch(self, buffer: Buffer) -> None:
        """Asks for the gradient of a buffer that is not a parameter. Call it before any use."""
        self._learned.add(buffer)

    def backward(
        self, output: Buffer, gradient: Buffer, tape: Tape | None = None
    ) -> Callable[[Buffer], Buffer | None]:
        """Backpropagation: the tape in reverse. Gives a way to look up any buffer's gradient."""
        return self.backward_from({output: gradient}, self.tape if tape is None else tape)

    def backward_from(
        self, gradients: Mapping[Buffer, Buffer], tape: Tape
    ) -> Callable[[Buffer], Buffer | None]:
        """As `backward`, from the gradients of several outputs."""
        shares = defaultdict(list, {output: [gradient] for output, gradient in gradients.items()})

        def gradient_of(buffer: Buffer) -> Buffer | None:
            if not shares[buffer]:
                return None
            shares[buffer] = [reduce(lambda a, b: self.map(operator.add, a, b), shares[buffer])]
            return shares[buffer][0]

        for result, source, pull in reversed(tape):
            if (upstream := gradient_of(result)) is not None:
                shares[source].append(pull(upstream))
        return gradient_of
