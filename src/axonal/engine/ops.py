"""The ops that every program is made of. `engine/array/step.py` defines what each does."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from axonal.engine.buffers import Buffer, Shape, broadcast, common_grid
from axonal.engine.windows import Window
from axonal.formulas.tracing import Formula, Symbol, Values, flatten

Reduction: TypeAlias = Literal["sum", "max"]
LookupMode: TypeAlias = Literal["value", "slope", "gradient"]


class Op:
    """On buffers with a grid, an op works at each site."""

    # It is no `ABC`, under which the planner's many `isinstance` checks would run in Python.

    @property
    @abstractmethod
    def reads(self) -> tuple[Buffer, ...]: ...

    @property
    @abstractmethod
    def writes(self) -> tuple[Buffer, ...]: ...

    @property
    def reads_around(self) -> tuple[Buffer, ...]:
        """What it reads at other sites than the one that it writes."""
        return ()

    @property
    def grid(self) -> Shape:
        return common_grid(b for b in self.reads + self.writes if b not in self.reads_around)


@dataclass(frozen=True, eq=False)
class Map(Op):
    """`outputs = function(*inputs)`, element by element, with the inputs broadcast."""

    function: Callable[..., Values]
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]

    @property
    def shape(self) -> Shape:
        return broadcast(*(buffer.shape for buffer in self.inputs + self.outputs))

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return self.inputs

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return self.outputs

    def apply(self, *inputs: Values) -> dict[Buffer, Values]:
        results = self.function(*inputs)
        results = results if isinstance(results, tuple) else (results,)
        return dict(zip(self.outputs, results, strict=True))

    def traced(self) -> tuple[Formula, list[Buffer], list[float]]:
        """The formula, the inputs that it uses, and its constants."""
        return flatten([*self.apply(*(Symbol("input", b) for b in self.inputs)).values()])


@dataclass(frozen=True, eq=False)
class OneOutputOp(Op):
    output: Buffer

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return (self.output,)


@dataclass(frozen=True, eq=False)
class MatMul(OneOutputOp):
    """`output = left @ right`, either side transposed first."""

    left: Buffer
    right: Buffer
    transpose_left: bool = False
    transpose_right: bool = False

    @property
    def depth(self) -> int:
        """How many terms each sum has."""
        return self.left.shape[0 if self.transpose_left else 1]

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return self.left, self.right


@dataclass(frozen=True, eq=False)
class Reduce(OneOutputOp):
    """The sum or the maximum of each row. A sum down the columns is a product with ones."""

    source: Buffer
    kind: Reduction

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False)
class Copy(OneOutputOp):
    """Copies as many columns as fit. It is the one op that reads or writes a dense feed."""

    source: Buffer
    source_start: int = 0
    output_start: int = 0

    @property
    def width(self) -> int:
        return min(
            self.source.shape[1] - self.source_start, self.output.shape[1] - self.output_start
        )

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False)
class Lookup(OneOutputOp):
    """For each position, `width` numbers of that row of the table, side by side in the output.

    A position between two rows mixes them, and one outside the table takes its nearest end.
    Position column `c` reads the table from column `c * width` or, if `shared`, from column 0.
    In the mode "slope" the output is the difference of the two rows. In the mode "gradient",
    `source` is the gradient of the output, and the output is the gradient of the table.
    """

    positions: Buffer
    source: Buffer
    width: int
    shared: bool
    mode: LookupMode = "value"

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return self.positions, self.source


@dataclass(frozen=True, eq=False)
class Take(OneOutputOp):
    """`output[r, c] = source[r, places[r, c]]`. One of the two may have a single row for all.

    A place outside the source takes its nearest end.
    """

    source: Buffer
    places: Buffer

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return self.source, self.places


@dataclass(frozen=True, eq=False)
class UpdateRows(Op):
    """A `Map` on only those rows of a shared table that have a share in a `Lookup` of this batch.

    The map reads the output of `gradient`, which need not be stored. Each of its other buffers is
    a single number, or has a row for each row of the table.
    """

    gradient: Lookup
    update: Map

    @property
    def reads(self) -> tuple[Buffer, ...]:
        others = (buffer for buffer in self.update.inputs if buffer is not self.gradient.output)
        return *self.gradient.reads, *others

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return self.update.outputs


@dataclass(frozen=True, eq=False)
class RowNumbers(OneOutputOp):
    """Each row's position in the run, modulo `NOISE_RANGE`: a counter for random numbers."""

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Convolution(MatMul):
    """A product over a window's taps. The weights have the rows of the first tap, then the next.

    As with a dense layer, `transpose_right` gives the gradient of the source, and
    `transpose_left` that of the weights.
    """

    window: Window = field(kw_only=True)

    @property
    def reads_around(self) -> tuple[Buffer, ...]:
        is_point = self.window == Window(self.window.source)
        return self.reads if self.transpose_left else () if is_point else (self.left,)


@dataclass(frozen=True, eq=False)
class Pool(OneOutputOp):
    """The sum or the maximum of a window's taps. `winners` takes the first tap with the maximum.

    `backward` sends each site of the source back to all of its taps, or to its winner.
    """

    source: Buffer
    window: Window
    kind: Reduction = "sum"
    winners: Buffer | None = None
    backward: bool = False

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.source, self.winners) if self.winners and self.backward else (self.source,)

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return (self.output, self.winners) if self.winners and not self.backward else (self.output,)

    @property
    def reads_around(self) -> tuple[Buffer, ...]:
        return self.reads


@dataclass(frozen=True, eq=False)
class SiteSum(OneOutputOp):
    """The sum over all sites."""

    source: Buffer

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.source,)

    @property
    def reads_around(self) -> tuple[Buffer, ...]:
        return self.reads


@dataclass(frozen=True, eq=False)
class Reshape(OneOutputOp):
    """From a grid to one matrix with the sites side by side, or the reverse."""

    source: Buffer

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False)
class Warp(OneOutputOp):
    """Each row and site reads the source at its own coordinates, held to the grid's edges.

    `smooth` mixes the four sites around them, and otherwise the nearest counts.
    """

    source: Buffer
    down: Buffer
    across: Buffer
    smooth: bool

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return self.source, self.down, self.across

    @property
    def reads_around(self) -> tuple[Buffer, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False)
class Compound(Op):
    """Ops on one grid. All of them run at one site before any runs at the next."""

    body: Sequence[Op]

    @cached_property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(buffer for op in self.body for buffer in op.reads)

    @cached_property
    def writes(self) -> tuple[Buffer, ...]:
        return tuple(buffer for op in self.body for buffer in op.writes)

    @cached_property
    def reads_around(self) -> tuple[Buffer, ...]:
        return tuple(buffer for op in self.body for buffer in op.reads_around)

    @property
    def grid(self) -> Shape:
        return self.body[0].grid


@dataclass(frozen=True, eq=False)
class Repeat(Compound):
    """The sites come in order, or in reverse, so an op may read what the last site wrote."""

    backward: bool = False
