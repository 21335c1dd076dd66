"""Predictions that only rise, or only fall, with some columns, whatever the weights are.

The layers' fields and arithmetic are part of the file format.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import CYCLES, Ignored, Quantity
from axonal.formulas.activations import ActivationFunction
from axonal.models.tabular.networks.layers import clipped
from axonal.nn import ops
from axonal.nn.layers import Layer, apply
from axonal.nn.ops import Tensor

_RAMPS = 14
# A ramp starts with a gain of about this, times softplus(0).
_GAIN = 0.15
_SOFTPLUS = ActivationFunction("softplus", lambda z: np.logaddexp(z, 0), lambda z, y: expit(z))


@dataclass(frozen=True, eq=False)
class Hide(Layer):
    """Sets these columns to zero."""

    columns: Sequence[int]

    def forward(self, x: Tensor) -> Tensor:
        mask = np.ones(x.width)
        mask[list(self.columns)] = 0
        return x * ops.constant(x, mask)


@dataclass(frozen=True, eq=False)
class Monotone(Layer):
    """A sum of ramps in the constrained columns, with gains that the other columns set.

    The `trunk` does not see those columns. It gives a level, and for each ramp a gain, which is
    made positive. Each ramp goes from 0 to its sign between two neighbouring `knots`.
    """

    trunk: Sequence[Layer]
    columns: Sequence[int]
    knots: Sequence[Sequence[float]]
    signs: Sequence[int]

    @property
    def ramps(self) -> int:
        """The trunk has one output more."""
        return sum(len(knots) - 1 for knots in self.knots)

    def forward(self, x: Tensor) -> Tensor:
        ramps = []
        for column, knots, sign in zip(self.columns, self.knots, self.signs, strict=True):
            starts, widths = np.array(knots[:-1]), np.diff(knots)
            moved = ops.columns(x, column, column + 1) - ops.constant(x, starts)
            rising = clipped(moved * ops.constant(x, 1 / widths), 0 * starts, 0 * starts + 1)
            # Ramps below the middle end at 0, so that a gain does not move the typical row.
            ramps.append((rising - ops.constant(x, starts < 0)) * (sign * _GAIN))
        outputs = apply(self.trunk, x)
        # What all rows share has weights of its own, which learn even if the trunk sees nothing.
        outputs = outputs + self.parameter(x, "offsets", (1, outputs.width), rate_factor=1.0)
        gains = ops.activate(ops.columns(outputs, 1, outputs.width) * 3, _SOFTPLUS)
        together = ops.concatenate(*ramps) if ramps[1:] else ramps[0]
        return ops.columns(outputs, 0, 1) + ops.row_sum(gains * together)


def named_signs(constraints: Any, names: Sequence[str]) -> dict[str, int]:
    """From `monotonic_cst`: a dict by name or position, or a sign for each column."""
    if constraints is None:
        return {}
    if not isinstance(constraints, Mapping):
        if len(constraints) != len(names):
            raise ValueError(
                f"monotonic_cst has {len(constraints)} signs, for {len(names)} columns."
            )
        constraints = dict(zip(names, constraints, strict=True))
    found = {}
    for key, sign in constraints.items():
        is_position = isinstance(key, int | np.integer) and 0 <= key < len(names)
        if str(key) not in names and not is_position:
            raise ValueError(
                f"monotonic_cst has {key!r}, which is no name or position of a column."
            )
        if sign not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst is 1, -1 or 0 for each column, and not {sign!r}.")
        if sign:
            found[str(key) if str(key) in names else names[key]] = int(sign)
    return found


def monotone_layer(encoding: Encoding, signs: Mapping[str, int]) -> Monotone | None:
    """With only `Hide` in its trunk, or None if no constrained column reaches the members."""
    for column in (c for c in encoding.columns if c.name in signs and not isinstance(c, Ignored)):
        if not isinstance(column, Quantity):
            raise ValueError(
                f"Only a number or a date can be monotone, and {column.name!r} is none."
            )
    hidden: list[int] = []
    knots: dict[int, list[float]] = {}
    found = []
    ranks = {index: len(encoding.features) + n for n, index in enumerate(encoding.ranked)}
    for index, feature in enumerate(encoding.features):
        if feature.part not in ("value", *CYCLES):
            continue
        name, scale = encoding.quantities[feature.column].name, feature.scale
        if name in signs:
            hidden += [index, ranks.get(index, index)]
        if name in signs and feature.part == "value":
            # The outer ramps are shorter, since the tails are long.
            levels = np.r_[0, 0.02, np.linspace(0, 1, _RAMPS - 3)[1:-1], 0.96, 0.99, 1]
            values = scale.knots[
                np.searchsorted(scale.ranks, levels).clip(max=len(scale.knots) - 1)
            ]
            scores = np.unique(((values - scale.center) / scale.spread).astype(np.float32))
            knots[index] = scores.tolist()
            found.append(signs[name])
    return Monotone([Hide(hidden)], list(knots), list(knots.values()), found) if knots else None
