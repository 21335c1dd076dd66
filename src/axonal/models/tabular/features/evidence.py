"""The targets as features are fitted to them, and the test of whether a feature helps."""

from typing import NamedTuple

import numpy as np

from axonal.data.rows import Rows
from axonal.data.splitting.folds import deal_folds
from axonal.data.table import missing_cells
from axonal.engine.buffers import Array
from axonal.models.base import labels
from axonal.models.base.row_values import group_numbers

FOLDS = 10
_MOST_UNITS, _FEW_TARGETS = 128, 4
# In standard deviations. One huge target must not decide what is learnt.
_LARGEST_TARGET = 5


class Evidence(NamedTuple):
    """The targets of some rows, each of which has a positive weight."""

    targets: Array
    """Standard scores of quantities, or else 1 and -1 for each class, in their order."""
    is_class: bool
    weights: Array
    """With a mean of 1."""
    folds: Array
    """A group has one fold."""

    @staticmethod
    def of(
        rows: Rows, seen: Array, is_class: bool, random: np.random.RandomState
    ) -> "Evidence | None":
        """Of the rows `seen`. None if they are too few, or have faults that others will name."""
        if len(seen) < FOLDS:
            return None
        try:
            parts = [_coded(y[seen], is_class, random) for y in rows.targets.values()]
        except (TypeError, ValueError):
            return None
        targets, count = np.hstack(parts)[:, :_MOST_UNITS], len(seen)
        if not (targets.size and np.isfinite(targets).all()):
            return None
        weights = np.ones(count) if rows.weights is None else rows.weights[seen]
        groups = None if rows.groups is None else group_numbers(rows.groups[seen])
        has_groups = groups is not None and groups.any()  # A single one leaves no other fold.
        folds = deal_folds(count, FOLDS, random, None, groups if has_groups else None)
        return Evidence(targets, is_class, weights / weights.mean(), folds)

    def take(self, rows: Array | slice) -> "Evidence":
        """Of those rows."""
        return Evidence(self.targets[rows], self.is_class, self.weights[rows], self.folds[rows])

    def strongest(self) -> "Evidence":
        """With only a few targets: the first quantities, or the most frequent classes."""
        means = self.targets.mean(axis=0) * self.is_class
        kept = np.argsort(-means, kind="stable")[:_FEW_TARGETS]
        return self._replace(targets=self.targets[:, kept].astype(np.float64))


def standardized(values: Array) -> Array:
    """Each column with a mean of 0 and, unless it is constant, a variance of 1."""
    spreads = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spreads > 0, spreads, 1)


def agreement(outputs: Array, targets: Array) -> float:
    """By how many standard errors out-of-fold outputs follow the targets better than chance."""
    products = ((outputs - outputs.mean(axis=0)) * (targets - targets.mean(axis=0))).sum(axis=1)
    return float(products.sum() / max(np.sqrt(np.square(products).sum()), 1e-30))


def _coded(y: Array, is_class: bool, random: np.random.RandomState) -> Array:
    """A gap gets the mean."""
    is_known = ~missing_cells(y)
    if not is_known.any():
        return np.zeros((len(y), 0), np.float32)
    known = _signs(y[is_known], random) if is_class else _scores(y[is_known])
    return np.where(is_known[:, None], known[is_known.cumsum() - 1], known.mean(axis=0))


def _scores(y: Array) -> Array:
    with np.errstate(all="ignore"):
        scores = standardized(y.real.astype(np.float64))
    return scores.clip(-_LARGEST_TARGET, _LARGEST_TARGET).astype(np.float32)[:, None]


def _signs(y: Array, random: np.random.RandomState) -> Array:
    """Two classes need one column, and very many get random codes."""
    classes = labels.distinct(y)
    if len(classes) > _MOST_UNITS:
        codes = random.randint(2, size=(len(classes), _MOST_UNITS), dtype=bool)
    else:
        codes = np.eye(len(classes), dtype=bool)[:, 0 if len(classes) > 2 else 1 :]
    return np.where(codes, np.float32(1), np.float32(-1))[labels.class_numbers(classes, y)]
