"""Totals over unequal spans of time or amounts at risk, as rates."""

import numpy as np
from numpy.typing import ArrayLike

from axonal.data.rows import Rows
from axonal.engine.buffers import Array


def checked_exposure(exposure: ArrayLike, rows: int) -> Array:
    """A finite number that is not negative for each row. One number stands for all."""
    try:
        values = np.asarray(exposure, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"exposure must hold numbers ({error}).") from None
    if values.shape not in ((), (rows,)):
        raise ValueError(f"exposure needs a value for each of the {rows} rows, not {values.shape}.")
    if wrong := np.count_nonzero(~(np.isfinite(values) & (values >= 0))):
        raise ValueError(f"exposure is missing, infinite or negative in {wrong:,} rows.")
    return np.broadcast_to(values, (rows,))


def per_exposure(rows: Rows, exposure: ArrayLike) -> Rows:
    """The targets as rates, each with a weight in proportion to its exposure."""
    spans = checked_exposure(exposure, rows.table.rows)
    totals = {name: y.astype(float) for name, y in rows.targets.items()}
    if wrong := sum(np.count_nonzero(np.nan_to_num(y[spans == 0])) for y in totals.values()):
        raise ValueError(f"{wrong:,} targets are not zero, though their exposure is.")
    rates = {name: y / np.where(spans, spans, 1) for name, y in totals.items()}
    weights = spans * (1 if rows.weights is None else rows.weights)
    return rows._replace(targets=rates, weights=weights, exposure=spans)
