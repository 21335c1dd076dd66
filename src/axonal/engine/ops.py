"""The ops that every program is made of. `engine/array/executor.py` defines what each does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from axonal.engine.buffers import Buffer, Shape, broadcast
from axonal.formulas.tracing import Values


class Op(ABC):
    @property
    @abstractmethod
    def reads(self) -> tuple[Buffer, ...]: ...

    @property
    @abstractmethod
    def writes(self) -> tuple[Buffer, ...]: ...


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
    kind: Literal["sum", "max"]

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
    mode: Literal["value", "slope", "gradient"] = "value"

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return self.positions, self.source


@dataclass(frozen=True, eq=False)
class RowNumbers(OneOutputOp):
    """Each row's position in the run, modulo `NOISE_RANGE`: a counter for random numbers."""

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return ()
