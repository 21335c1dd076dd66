"""Round numbers to keep in place of those that stood in only one row, which may be private."""

import numpy as np

from axonal.engine.buffers import Array

# A bound moves by at most these shares of the range and of its own size, so it keeps its sign.
_SHARE_OF_RANGE, _SHARE_OF_SIZE = 0.02, 0.1


def round_between(lows: Array, highs: Array) -> Array:
    """A number with few digits near the middle of each interval, or NaN if it has no inside."""
    with np.errstate(all="ignore"):
        digits = -np.floor(np.log10(1.98 * (highs / 2 - lows / 2)))
        # Powers of ten above 1 are exact, and their reciprocals are not.
        up, down = 10 ** np.maximum(digits, 0), 10 ** np.maximum(-digits, 0)
        rounded = np.round((lows / 2 + highs / 2) * up / down) * down / up
    return np.where((lows < rounded) & (rounded < highs), rounded, np.nan)


def rounded_range(values: Array) -> tuple[float, float]:
    """Bounds on finite values. An extreme that stands in only one row is rounded outwards."""
    low, high = float(values.min()), float(values.max())

    def bound(extreme: float, direction: float) -> float:
        if not extreme or np.count_nonzero(values == extreme) > 1:
            return extreme
        room = min(_SHARE_OF_RANGE * (high - low) or np.inf, _SHARE_OF_SIZE * abs(extreme))
        outer = extreme + direction * max(room, 64 * abs(float(np.spacing(extreme))))
        rounded = float(round_between(*np.sort([extreme, outer])))
        return rounded if np.isfinite(rounded) else extreme

    return bound(low, -1), bound(high, 1)


def rounded_points(points: Array, distinct: Array, counts: Array) -> Array:
    """Rounds points so that none gives away the value of a single row.

    A point stays if several rows have its value, and otherwise moves to between two values, unless
    those are neighbouring floats. `distinct` is sorted, has two or more values, and spans the
    points.
    """
    above = np.searchsorted(distinct, points)
    is_shared = (distinct[above] == points) & (counts[above] > 1)
    if is_shared.all():
        return points
    above = np.maximum(above, 1)
    rounded = round_between(distinct[above - 1], distinct[above])
    return np.where(is_shared | np.isnan(rounded), points, rounded)
