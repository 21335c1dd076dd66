"""A program is the ops of one step. An executor repeats it over the batches of a run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from axonal.engine.buffers import Array, Buffer, FloatType
from axonal.engine.ops import Op

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "Array | csr_array"
"""What a feed holds."""


@dataclass(frozen=True, eq=False)
class Program:
    ops: Sequence[Op]
    dtype: FloatType
    batch_size: int
    feeds: Sequence[Buffer]
    settings: Sequence[Buffer] = ()
    bfloat16: bool = False
    """Whether an executor may round the sides of float32 products, and images, to bfloat16."""
    fixed_weights: bool = False
    """Whether the parameters never change, so that work on them alone is done only once."""
    full_precision: bool = False
    """Whether a GPU must multiply in float32, and not round the sides to TF32."""
    ordered_sums: bool = False
    """Whether a CPU must add a row's terms in turn, which gives the same bits in any batch."""


class Executor(ABC):
    """Runs one program, for one caller at a time.

    It is made from the program and an array for each parameter and state buffer, which it reads
    and changes in place. Those come from `allocate_matrices`, except for state that has a row for
    each place in the batch.
    """

    @abstractmethod
    def run(
        self,
        feeds: Sequence[Matrix],
        order: Array | None = None,
        settings: Array | None = None,
        threads: int = 1,
    ) -> float:
        """Takes one step for each batch of the feeds' rows, and returns the program's total.

        `order` lists the rows to read, by default all. `settings` has a row for each step and a
        column for each setting. The result does not depend on `threads`, an upper limit.
        """

    def transform(self, source: Array, output: Array) -> float:
        """`run((source, output))` for a few rows, with as little overhead as possible."""
        return self.run((source, output))
