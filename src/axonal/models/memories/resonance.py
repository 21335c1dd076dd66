"""Presents rows to the categories of adaptive resonance, in passes that the loop can drive."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.art import Categories, MatchRule
from axonal.training.loop import Loop, Segment, State

Coder: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""From rows to the kernel's form of them, and their norms."""

_SEGMENT_ROWS = 1 << 14


def present(categories: Categories, rows: Array, coder: Coder, rule: MatchRule) -> Array:
    """Presents the rows in order. Gives each one's category, or -1 if it matches none."""
    labels, start = np.empty(len(rows), np.int64), 0
    while start < len(rows):
        part = slice(start, min(len(rows), start + categories.slice_rows))
        labels[part] = categories.present(*coder(rows[part]), rule)
        start = part.stop
    return labels


class Passes:
    """A learner whose loss is the share of the rows whose label has changed."""

    def __init__(self, categories: Categories, rows: Array, coder: Coder, rule: MatchRule) -> None:
        self.categories, self._rows, self._coder, self._rule = categories, rows, coder, rule
        self.segments_per_epoch = -(-len(rows) // _SEGMENT_ROWS)
        self.labels = np.full(len(rows), -1, np.int64)
        self._sizes_before = categories.sizes

    def train(self, segment: Segment) -> float:
        number, count = segment.number % self.segments_per_epoch, self.segments_per_epoch
        part = slice(len(self._rows) * number // count, len(self._rows) * (number + 1) // count)
        labels = present(self.categories, self._rows[part], self._coder, self._rule)
        changed = float(np.mean(labels != self.labels[part]))
        self.labels[part] = labels
        return changed

    def changed_nothing(self, loop: Loop) -> bool:
        """Whether the last pass changed no prototype. They only shrink, so their sizes tell."""
        before, self._sizes_before = self._sizes_before, self.categories.sizes
        return np.array_equal(before, self._sizes_before)

    def state(self) -> State:
        arrays = self.categories.prototypes, self.categories.sizes
        return {"categories": arrays, "labels": self.labels.copy(), "before": self._sizes_before}

    def restore(self, state: State) -> None:
        self.categories = Categories(*state["categories"])
        self.labels, self._sizes_before = state["labels"].copy(), state["before"]
