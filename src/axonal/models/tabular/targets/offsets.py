"""The known part of a prediction: an offset on the scale of the link, or an exposure.

A quantity's targets lose that part before anything else sees them, and its predictions regain it.
"""

import numpy as np
from numpy.typing import ArrayLike

from axonal.data.rows import Rows
from axonal.engine.buffers import Array

# The exponential of a larger offset would not fit float32.
_LARGEST_LOGARITHM = 80


def checked_amounts(role: str, given: ArrayLike, rows: int) -> Array:
    """A finite number for each row, which only as an "offset" may be negative. One serves all."""
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{role} must hold numbers ({error}).") from None
    if values.shape not in ((), (rows,)):
        raise ValueError(f"{role} needs a value for each of the {rows} rows, not {values.shape}.")
    is_valid, faults = np.isfinite(values), "missing or infinite"
    if role != "offset":
        is_valid, faults = is_valid & (values >= 0), "missing, infinite or negative"
    if wrong := np.count_nonzero(~is_valid):
        raise ValueError(f"{role} is {faults} in {wrong:,} rows.")
    return np.broadcast_to(values, (rows,))


def shifts_and_factors(power: float | None, offsets: Array) -> tuple[Array, Array]:
    """What is added to a quantity, and what it is multiplied by, under a loss of that `power`."""
    if not power:
        return offsets, np.ones(offsets.shape)
    if (largest := np.abs(offsets).max()) > _LARGEST_LOGARITHM:
        raise ValueError(f"With this loss an offset is a logarithm, and {largest:g} is too large.")
    return np.zeros(offsets.shape), np.exp(offsets)


def without_offset(power: float | None, rows: Rows) -> Rows:
    """The targets that an offset of 0, or an exposure of 1, would give."""
    if "exposure" in rows.metadata:
        spans = checked_amounts("exposure", rows.metadata["exposure"], rows.table.rows)
        return as_rates(rows, spans, spans)
    if "offset" not in rows.metadata:
        return rows
    shifts, factors = shifts_and_factors(power, rows.metadata["offset"])
    if power:
        return as_rates(rows, factors, factors ** (2 - power))
    return rows._replace(targets={name: y - shifts for name, y in rows.targets.items()})


def as_rates(rows: Rows, spans: Array, precisions: Array) -> Rows:
    """The targets over their `spans`, with weights in proportion to the `precisions`."""
    totals = {name: y.astype(float) for name, y in rows.targets.items()}
    if wrong := sum(np.count_nonzero(np.nan_to_num(y[spans == 0])) for y in totals.values()):
        raise ValueError(f"{wrong:,} targets are not zero, though their exposure is.")
    rates = {name: y / np.where(spans, spans, 1) for name, y in totals.items()}
    given = np.ones(len(spans)) if rows.weights is None else rows.weights
    metadata = {"weights": precisions * given, "exposure": spans, "sample_weight": given}
    return rows._replace(targets=rates).with_metadata(metadata)
