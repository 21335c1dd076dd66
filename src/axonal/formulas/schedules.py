"""Factors on the learning rate."""

from collections.abc import Callable

import numpy as np

from axonal.formulas.tracing import Values

_WARM_UP = 0.05

SCHEDULES: dict[str, Callable[[Values], Values]] = {
    "linear": lambda done: 1 - done,
    "cosine": lambda done: 0.5 + 0.5 * np.cos(np.pi * done),
    "warmup_linear": lambda done: np.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)),
}
"""Each is a function of the share of the run that is done."""


def inverse_scaling(rows_seen: int, power: float) -> float:
    return 1 / (rows_seen + 1) ** power
