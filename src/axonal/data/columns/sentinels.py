"""Numbers such as -999, which a column has in place of its missing values."""

import numpy as np

from axonal.engine.buffers import Array

_NINES = [10**digits - less for digits in range(2, 13) for less in (1, 2, 3)]
_REPEATED = [digit * (10**digits // 9) for digits in range(3, 10) for digit in (7, 8)]
_FRACTIONS = [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.9, 99999.99, 999.25]
_FILLS = [1e20, 1e30, 9.969209968386869e36, 1e38]
_TYPE_LIMITS = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
_SIZES = np.array([*_NINES, *_REPEATED, *_FRACTIONS, *_FILLS, *_TYPE_LIMITS], float)
# Only these count, so that a real spike, such as zeros or a flat fee, stays a number.
_USUAL = np.r_[-9, _SIZES, -_SIZES]
_CANDIDATES = frozenset([*_USUAL.tolist(), *_USUAL.astype(np.float32).tolist()])
# In widths of the other values' range. A cap, such as 99999 above values to 40000, is nearer.
_FAR = 2


def candidate_cells(numbers: Array, low: float, high: float) -> Array | None:
    """Which of the numbers look like sentinels, or None if neither of their extremes does."""
    if low not in _CANDIDATES and high not in _CANDIDATES:
        return None
    return np.isin(numbers, list(_CANDIDATES))


def find_sentinels(numbers: Array) -> tuple[float, ...]:
    """Finds placeholders for a missing value, such as -999.

    They must repeat, and either lie far from all other values or be the only negative ones.
    """
    suspected = candidate_cells(numbers, numbers.min(), numbers.max())
    if suspected is None or suspected.all():
        return ()
    low, high = numbers[~suspected].min(), numbers[~suspected].max()
    values, counts = np.unique(numbers[suspected], return_counts=True)
    is_far = np.maximum(low - values, values - high) > _FAR * (high - low)
    is_far |= (values < -9) & (low >= 0)
    return tuple(values[is_far & (counts > 1) & (low < high)].tolist())
