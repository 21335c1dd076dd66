"""Rows in pieces, which pass through their steps only when and where they are read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from axonal.data.rows import Rows
from axonal.engine.memory import total_memory

# The peak of a fit in memory: the table, its copy without held-out rows, and the encoded matrix.
_BYTES_PER_CELL = 40

Step: TypeAlias = Callable[[Any, int], Rows]
"""It gets a partition's rows and its number."""


@dataclass(frozen=True)
class Partitions:
    """Each of the `sources` becomes rows by passing through the `steps`, wherever it is read."""

    sources: Sequence[Any]
    lengths: Sequence[int]
    """Upper limits, since steps may leave rows out."""
    columns: int
    steps: tuple[Step, ...] = ()
    only: int | None = None
    """The number of the one partition to read, if not all."""

    def then(self, step: Step) -> "Partitions":
        return replace(self, steps=(*self.steps, step))

    def tasks(self, function: Callable[..., Any]) -> Iterator[tuple["PartitionCall", Any]]:
        """For each partition, what calls `function(rows, number)` on it, and its source."""
        numbers = range(len(self.sources)) if self.only is None else [self.only]
        return ((PartitionCall(self.steps, function, n), self.sources[n]) for n in numbers)


@dataclass(frozen=True)
class PartitionCall:
    """A function of one partition's rows, which can be sent to where they are."""

    steps: tuple[Step, ...]
    function: Callable[..., Any]
    number: int

    __name__ = "partition"  # Dask names a task after it.

    def __call__(self, rows: Any, *others: Any) -> Any:
        """None for a partition that is left with no rows."""
        for step in self.steps:
            rows = step(rows, self.number)
            if not rows.table.rows:
                return None
        return self.function(rows, self.number, *others)


def fits_memory(rows: int, columns: int, gigabytes: float | None) -> bool:
    """By default in half of the machine's or container's memory.

    What is free just now does not count, or the same seed could give another model.
    """
    limit = gigabytes * 1e9 if gigabytes else total_memory() / 2
    return rows * columns * _BYTES_PER_CELL <= limit
