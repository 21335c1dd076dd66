"""Holding rows out of partitions: each row has a key, and those with the lowest keys go."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from axonal.data.levels import level_of, mapped
from axonal.data.rows import Rows
from axonal.data.table import LONG_INTEGER, has_long_integers
from axonal.engine.buffers import Array

# The held-out rows stay in memory, so their cells are limited.
_MOST_CELLS = 10_000_000
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def most_kept(rows: int, columns: int) -> int:
    """Limits a number of rows so that they fit in memory, however wide the table is."""
    return min(rows, _MOST_CELLS // max(1, columns))


class Lowest(NamedTuple):
    """The rows with the lowest keys. To hold them out, leave out every key up to `bound`."""

    rows: Rows
    keys: Array
    most: int

    @staticmethod
    def of(rows: Rows, keys: Array, most: int) -> "Lowest":
        """Takes up to `most` rows. A row whose key is infinite is never taken."""
        kept = _lowest(keys, most)
        return Lowest(rows.take(kept), keys[kept], most)

    @staticmethod
    def merge(parts: Sequence["Lowest"]) -> "Lowest":
        """It chooses before it joins, so that the other rows are never copied."""
        keys = np.concatenate([part.keys for part in parts])
        kept = _lowest(keys, parts[0].most)
        masks = np.split(kept, np.cumsum([len(part.keys) for part in parts[:-1]], dtype=int))
        rows = [part.rows.take(mask) for part, mask in zip(parts, masks, strict=True)]
        return Lowest(Rows.join(rows), keys[kept], parts[0].most)

    @property
    def bound(self) -> float:
        return float(self.keys.max(initial=-np.inf))

    def trimmed(self) -> "Lowest":
        """Drops the rows with the highest key, unless too few would be left.

        That key may stand for a group, of which further rows were not taken.
        """
        below = self.keys < self.bound
        if len(below) < self.most or below.sum() < self.most / 4:
            return self
        return Lowest(self.rows.take(below), self.keys[below], self.most)


def _lowest(keys: Array, most: int) -> Array:
    kept = np.zeros(len(keys), bool)
    kept[np.argpartition(keys, min(most, len(keys)) - 1)[:most]] = True
    return kept & np.isfinite(keys)


def random_keys(seed: int, rows: Rows, number: int) -> Array:
    """Evenly spread between 0 and 1, and independent from row to row."""
    # With the bare seed, the keys would equal a column of any table simulated from that seed.
    return np.random.default_rng([seed, number, _GOLDEN_RATIO]).random(rows.table.rows)


def hashed_keys(columns: Sequence[Array], seed: int) -> Array:
    """Evenly spread between 0 and 1, and equal for equal rows in any partition and process."""
    state = np.full(len(columns[0]), seed, np.uint64)
    for column in columns:
        # Without this, a first column of zeros would keep a seed of 0 as it is.
        state += np.uint64(_GOLDEN_RATIO)
        if column.dtype.kind in "biuf" and not has_long_integers(column):
            state ^= (column.astype(np.float64) + 0.0).view(np.uint64)
        elif column.dtype.kind in "mM":
            state ^= column.view(np.uint64)
        else:
            state ^= mapped(_hash, column).astype(np.uint64)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # As in SplitMix64.
            state ^= state >> np.uint64(31)
            state *= np.uint64(factor)
    return (state >> np.uint64(11)) * 2.0**-53


def _hash(value: object) -> int:
    """Hashes a number as its float64 bits, so that it agrees between typed and object columns."""
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < LONG_INTEGER):
        return int(np.float64(value + 0.0).view(np.uint64))
    return int.from_bytes(blake2b(level_of(value).encode(), digest_size=8).digest())
