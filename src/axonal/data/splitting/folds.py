"""Deals rows into folds, for the rows that each member of an ensemble holds out."""

import numpy as np

from axonal.engine.buffers import Array

NEVER = -1
FEWEST_HELD_OUT, MOST_HELD_OUT = 4, 10_000
FEWEST_FOLDS = 12
# A small table has fewer folds, down to this many, so that each has rows enough.
_FEWEST_SMALL_FOLDS = 6
# Without a group that has more of the rows than this, a member would have little to learn from.
LARGEST_SHARE = 0.75


def held_out_rows(
    members: int,
    rows: int,
    random: np.random.RandomState,
    strata: Array | None,
    groups: Array | None,
) -> list[Array]:
    """Each member's validation rows: a fold of its own, or none if that is too few or many."""
    count = max(FEWEST_FOLDS, members, rows // MOST_HELD_OUT)
    if rows >= _FEWEST_SMALL_FOLDS * FEWEST_HELD_OUT:
        count = min(count, rows // FEWEST_HELD_OUT)
    if groups is not None:
        count = min(count, groups.max() + 1)
    folds = deal_folds(rows, count, random, strata, groups)
    each = (np.flatnonzero(folds == index % count) for index in range(members))
    most = LARGEST_SHARE * rows
    return [out if FEWEST_HELD_OUT <= len(out) <= most else out[:0] for out in each]


def deal_folds(
    rows: int,
    folds: int,
    random: np.random.RandomState,
    strata: Array | None = None,
    groups: Array | None = None,
) -> Array:
    """A fold for each row. A group stays together, and otherwise each stratum is spread evenly.

    The only row of a stratum is `NEVER` held out. Strata and groups are numbered from 0.
    """
    if groups is not None:
        return (random.permutation(groups.max() + 1) % folds)[groups]
    order = random.permutation(rows)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    dealt = np.empty(rows, int)
    dealt[order] = np.arange(rows) % folds
    if strata is not None:
        dealt[np.bincount(strata)[strata] == 1] = NEVER
    return dealt
