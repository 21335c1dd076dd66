"""Deals rows into folds, for the rows that each member of an ensemble holds out."""

import numpy as np

from axonal.engine.buffers import Array

NEVER = -1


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
