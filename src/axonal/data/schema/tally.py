"""A summary of one whole column. The tallies of its partitions add up."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from axonal.data.levels import without_copies
from axonal.data.table import has_long_integers, is_missing, joined
from axonal.engine.buffers import Array

# Twice the levels that can get a vector. A merged tally is cut back to this at half as many again.
_KEPT_VALUES = 200_000
_SAMPLED_NUMBERS = 1000
_EXTREMES = 5


class Tally(NamedTuple):
    """A column's distinct cells, and how often each occurs. Numbers and times are sorted.

    Of many numbers or times it has only a sample, in which the few lowest and highest are exact.
    """

    values: Array
    counts: Array
    blanks: int
    rows: int
    is_sample: bool = False

    @staticmethod
    def of(cells: Array, counts_all: bool = False, name: str = "") -> "Tally":
        """With `counts_all`, numbers are not sampled."""
        if cells.dtype.kind in "OU":
            fewer, places = without_copies(cells)
            copies = np.ones(len(cells), int) if isinstance(places, slice) else np.bincount(places)
            try:
                return _of_objects(fewer, copies)
            except TypeError:
                raise TypeError(
                    f"Column {name!r} holds collections: each argument must be a string or a "
                    "number."
                ) from None
        is_gap = cells != cells
        present = cells[~is_gap] if is_gap.any() else cells
        step = len(present) // _SAMPLED_NUMBERS
        is_sample = not (counts_all or has_long_integers(present[:: step or 1]))
        if is_sample and step > 1 and len(sample := np.unique(present[::step])) > 2 * _EXTREMES:
            kept = (present <= sample[_EXTREMES]) | (present >= sample[-_EXTREMES - 1])
            kept[::step] = True
            present = present[kept]
        values, counts = np.unique(present, return_counts=True)
        return Tally(values, counts, int(is_gap.sum()), len(cells), is_sample)

    @staticmethod
    def merge(tallies: Sequence["Tally"]) -> "Tally":
        parts, counted, blanks, rows, sampled = zip(*tallies, strict=True)
        cells = joined([part for part in parts if len(part)] or parts)
        copies = np.concatenate(counted)
        if cells.dtype == object:
            values, counts, *_ = _of_objects(cells, copies)
        else:
            values, places = np.unique(cells, return_inverse=True)
            counts = np.bincount(places, copies).astype(int)
        merged = Tally(values, counts, sum(blanks), sum(rows), all(sampled))
        most = _SAMPLED_NUMBERS if merged.is_sample else _KEPT_VALUES
        return merged.thinned(most, by_hash=True) if len(values) > 1.5 * most else merged

    def thinned(self, most: int, by_hash: bool = False) -> "Tally":
        """The extremes and the most frequent values. A hash breaks ties alike in all partitions."""
        if len(self.values) <= most:
            return self
        priority = self.counts + np.arange(len(self.counts)) * np.pi % 1
        if self.values.dtype != object:
            priority[:_EXTREMES] = priority[-_EXTREMES:] = np.inf
        elif by_hash:
            texts = (str(value).encode(errors="replace") for value in self.values.tolist())
            priority = self.counts + np.fromiter(map(crc32, texts), float) / 2**32
        return self.take(np.sort(np.argpartition(-priority, most)[:most]))

    @property
    def is_unique(self) -> bool:
        """Whether nearly all cells differ. With few rows, that is no sign of an identifier."""
        is_full = self.rows - self.blanks > max(9, self.rows / 2)
        return bool(is_full and len(self.values) > 0.95 * self.counts.sum())

    def take(self, places: Array) -> "Tally":
        return self._replace(values=self.values[places], counts=self.counts[places])


def _of_objects(cells: Array, copies: Array) -> Tally:
    """Each of the cells stands for so many `copies`."""
    counted, is_copied = Counter(cells.tolist()), copies > 1
    for cell, count in zip(cells[is_copied].tolist(), copies[is_copied].tolist(), strict=True):
        counted[cell] += count - 1
    values = np.fromiter(counted, object, len(counted))
    counts = np.fromiter(counted.values(), int, len(counted))
    is_blank = np.array([not c.strip() if type(c) is str else is_missing(c) for c in counted], bool)
    return Tally(values, counts, int(counts[is_blank].sum()), int(counts.sum())).take(~is_blank)
