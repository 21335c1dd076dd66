"""Rows to learn from, whether they lie in memory, in files or on a Dask cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Generic, Protocol, Self, TypeVar

from axonal.data.datasets.partitions import Partitions
from axonal.data.rows import Rows
from axonal.engine.buffers import Array

_Result = TypeVar("_Result")


class PartitionWorkers(Protocol):
    """Threads or a cluster. A result is a handle, which stays where it was computed."""

    keeps_rows: bool
    """Whether the rows are to stay out of this process."""

    def fold(
        self, partitions: Partitions, function: Callable[..., Any], merge: Callable[..., Any]
    ) -> Any:
        """Merges the results of `function(rows, number)` in order. With no rows it is None."""

    def fetch(self, handle: Any) -> Any:
        """The value behind a handle."""

    def can_hold(self, partitions: Partitions, gigabytes: float | None) -> bool:
        """Whether a fit on all rows at once suits the memory of each machine."""


_Workers = TypeVar("_Workers", bound=PartitionWorkers)


@dataclass(frozen=True)
class Dataset(Generic[_Workers]):
    """Rows in this process, or partitions that the workers read when they are needed.

    A step on rows in this process runs at once, and they count as a single partition.
    """

    workers: _Workers
    content: Rows | Partitions
    streams: bool = False
    """Whether they are too many to hold at once, here or on a worker."""

    @staticmethod
    def of(
        workers: _Workers, partitions: Partitions, gigabytes: float | None
    ) -> "Dataset[_Workers]":
        """Decides whether to stream. Rows that fit are read now, unless a cluster keeps them."""
        dataset = Dataset(workers, partitions, not workers.can_hold(partitions, gigabytes))
        if dataset.streams or workers.keeps_rows:
            return dataset
        return Dataset(workers, workers.fetch(dataset.whole()))

    @property
    def lengths(self) -> Sequence[int]:
        """The most rows that each partition has."""
        content = self.content
        return [content.table.rows] if isinstance(content, Rows) else content.lengths

    @property
    def columns(self) -> int:
        """Roughly the number of columns."""
        content = self.content
        return len(content.table.columns) if isinstance(content, Rows) else content.columns

    def map(self, step: Callable[[Rows], Rows]) -> Self:
        return self.map_numbered(lambda rows, number: step(rows))

    def map_numbered(self, step: Callable[[Rows, int], Rows]) -> Self:
        """As `map`, for a step that also gets the partition's number."""
        if isinstance(self.content, Rows):
            return replace(self, content=step(self.content, 0))
        return replace(self, content=self.content.then(step))

    def without(self, keys: Callable[[Rows, int], Array], bound: float) -> Self:
        """Leaves out the rows whose `keys` are no higher than `bound`."""
        return self.map_numbered(lambda rows, number: rows.take(keys(rows, number) > bound))

    def fold(
        self,
        function: Callable[[Rows, int], _Result],
        merge: Callable[[Sequence[_Result]], _Result],
    ) -> Any:
        """A handle on the merged results for all partitions, which is None if no row is left."""
        if isinstance(self.content, Rows):
            return function(self.content, 0) if self.content.table.rows else None
        return self.workers.fold(self.content, function, merge)

    def ask(
        self,
        function: Callable[[Rows, int], _Result],
        merge: Callable[[Sequence[_Result]], _Result],
    ) -> _Result | None:
        """The value of `fold`, in this process."""
        found = self.fold(function, merge)
        return found if isinstance(self.content, Rows) else self.workers.fetch(found)

    def ask_partition(self, number: int, function: Callable[[Rows], _Result]) -> _Result | None:
        """Applies `function` to one partition, and reads no other."""
        content = self.content
        if isinstance(content, Partitions):
            content = replace(content, only=number)
        return replace(self, content=content).ask(lambda rows, _: function(rows), itemgetter(0))

    def whole(self) -> Any:
        """A handle on all rows, in one place."""
        return self.fold(lambda rows, number: rows, Rows.join)

    def count(self) -> int:
        """The number of rows that are left."""
        return self.ask(lambda rows, number: rows.table.rows, sum) or 0
