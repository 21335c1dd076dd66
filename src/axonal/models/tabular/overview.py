"""All that a fit needs to know, from one pass, before it streams a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from axonal.data.columns.survey import Survey
from axonal.data.partitions import Part
from axonal.data.splitting.keys import Lowest, hashed_keys, random_keys
from axonal.data.table import joined
from axonal.engine.buffers import Array
from axonal.models.base import labels

MOST_CLASSES = 10_000


class Targets(NamedTuple):
    """All targets, or else values that each stand for `counts` rows of that total weight."""

    values: Array
    weights: Array | None
    counts: Array | None = None

    @property
    def rows(self) -> int:
        return len(self.values) if self.counts is None else round(self.counts.sum())

    @staticmethod
    def join(parts: Sequence["Targets"]) -> "Targets":
        return Targets(*map(joined, zip(*parts, strict=True)))

    def classes(self) -> Array:
        classes = labels.distinct(labels.checked_labels(self.values.ravel()))
        if len(classes) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(classes):,} classes or more, and the limit is {MOST_CLASSES:,}. For a "
                "quantity, use TabularRegressor."
            )
        return classes

    def by_class(self) -> "Targets":
        classes = self.classes()
        numbers = labels.class_numbers(classes, self.values.ravel())
        counts = np.bincount(numbers, self.counts)
        weights = counts if self.weights is None else np.bincount(numbers, self.weights)
        return Targets(classes, weights, counts)

    def sampled(self, mask: Array) -> "Targets":
        """Numbers, with their extremes."""
        values, rows = self.values, len(self.values)
        counts = np.r_[np.full(mask.sum(), rows / mask.sum()), 1, 1] * rows / (rows + 2)
        kept = np.concatenate([values[mask], [values.min(axis=0), values.max(axis=0)]])
        return Targets(kept, counts * (1 if self.weights is None else self.weights.mean()), counts)


class Overview(NamedTuple):
    survey: Survey
    targets: Targets
    held_out: Lowest

    @staticmethod
    def merge(is_class: bool, overviews: Sequence["Overview"]) -> "Overview":
        surveys, targets, held_out = zip(*overviews, strict=True)
        together = Targets.join(targets)
        return Overview(
            Survey.merge(surveys),
            together.by_class() if is_class else together,
            Lowest.merge(held_out),
        )


def holding_keys(seed: int, part: Part, number: int) -> Any:
    if part.groups is None:
        return random_keys(seed, part, number)
    return hashed_keys([part.groups], seed)
