"""What a target is learnt from: all of `y`, or a summary of it where the rows are streamed."""

from collections.abc import Sequence
from typing import NamedTuple

from axonal.data.table import joined
from axonal.engine.buffers import Array


class Summary(NamedTuple):
    """All targets, or else values that each stand for `counts` rows of that total weight."""

    values: Array
    weights: Array | None
    counts: Array | None = None
    totals: Array | None = None
    """Of quantities, for each partition: the sums of the weighted targets, and of the weights."""

    @property
    def rows(self) -> int:
        """How many it stands for."""
        return len(self.values) if self.counts is None else round(self.counts.sum())

    def take(self, mask: Array) -> "Summary":
        """Some of its values, without the `totals`."""
        weights, counts = (None if a is None else a[mask] for a in (self.weights, self.counts))
        return Summary(self.values[mask], weights, counts)

    @staticmethod
    def join(parts: Sequence["Summary"]) -> "Summary":
        """Of summaries with counts."""
        fields = zip(*parts, strict=True)
        return Summary(*(None if each[0] is None else joined(each) for each in fields))  # type: ignore[arg-type]
