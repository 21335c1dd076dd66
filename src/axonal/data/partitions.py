"""Rows to learn from, held at once as a `Part` or spread over `Partitions`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

from axonal.data.table import Table, joined
from axonal.engine.buffers import Array

# The peak of a fit in memory: the table, its copy without held-out rows, and the encoded matrix.
_BYTES_PER_CELL = 40
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")

Step: TypeAlias = Callable[[Any, int], Any]
"""It gets a partition's rows and its number."""


class Rows(Protocol):
    """A table, with whatever goes along with each of its rows."""

    @property
    def table(self) -> Table: ...

    def take(self, mask: Array) -> Self: ...

    @staticmethod
    def join(parts: Sequence[Any]) -> Any: ...


class Part(NamedTuple):
    table: Table
    y: Any
    weights: Any = None
    groups: Any = None

    def take(self, mask: Array) -> "Part":
        return Part(self.table.take(mask), *(v if v is None else v[mask] for v in self[1:]))

    @staticmethod
    def join(parts: Sequence["Part"]) -> "Part":
        tables, *others = zip(*parts, strict=True)
        return Part(Table.join(tables), *(None if v[0] is None else joined(v) for v in others))


@dataclass(frozen=True)
class Partitions:
    """Each of the `sources` becomes rows by passing through the `steps`, wherever it is read."""

    sources: Sequence[Any]
    lengths: Sequence[int]
    """Upper limits, since steps may leave rows out."""
    columns: int
    targets: int
    steps: tuple[Step, ...] = ()

    def then(self, step: Callable[[Any], Any]) -> "Partitions":
        return replace(self, steps=(*self.steps, partial(_whatever_number, step)))

    def without(self, keys: Step, bound: float) -> "Partitions":
        """Leaves out the rows whose `keys` are no higher than `bound`."""
        return replace(self, steps=(*self.steps, partial(_above, keys, bound)))

    def tasks(self, function: Callable[..., Any]) -> Iterator[tuple["Task", Any]]:
        """For each partition, what calls `function(rows, number)` on it, and its source."""
        return ((Task(self.steps, function, n), source) for n, source in enumerate(self.sources))


def _whatever_number(step: Callable[[Any], Any], rows: Any, number: int) -> Any:
    return step(rows)


def _above(keys: Step, bound: float, rows: Rows, number: int) -> Rows:
    kept = keys(rows, number) > bound
    return rows if kept.all() else rows.take(kept)


@dataclass(frozen=True)
class Task:
    steps: tuple[Step, ...]
    function: Callable[..., Any]
    number: int

    __name__ = "partition"  # Dask names a task after it.

    def __call__(self, rows: Any, *others: Any) -> Any:
        """None for a partition that is left with no rows."""
        for step in self.steps:
            rows = step(rows, self.number)
            if not getattr(rows, "table", rows).rows:
                return None
        return self.function(rows, self.number, *others)


def fits_memory(rows: int, columns: int, gigabytes: float | None) -> bool:
    """By default in half of the machine's or container's memory.

    What is free just now does not count, or the same seed could give another model.
    """
    return rows * columns * _BYTES_PER_CELL <= (gigabytes * 1e9 if gigabytes else _memory() / 2)


def _memory() -> int:
    import psutil

    limits = [psutil.virtual_memory().total]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)
