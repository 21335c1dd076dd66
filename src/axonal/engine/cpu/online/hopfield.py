"""The parts of a Hopfield network that go one unit, or one pattern, at a time.

States are int8 of -1 and 1. Weights are symmetric float64, with zeros on the diagonal.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numba
import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.runtime.threads import Team

TIE = 1e-9
"""A field this close to 0 is 0 but for rounding, and leaves its unit as it is."""

_STATES, _MATRIX = numba.int8[:, ::1], numba.float64[:, ::1]
_READ_MATRIX = numba.types.Array(numba.float64, 2, "C", readonly=True)


class Probes(NamedTuple):
    states: Array
    fields: Array
    """`states @ weights`, before a sweep and after it."""
    moving: Array


def sweep(weights: Array, order: Array, probes: Probes, team: Team, threads: int) -> None:
    """Updates each unit in turn, in the probes that are `moving`, and clears those that stayed."""
    compiled = _compiled_sweep()
    if threads == 1:
        return compiled(weights, order, *probes)
    length = -(-len(probes.states) // threads)
    starts = iter(range(0, len(probes.states), length))

    def work(_: int) -> None:
        for start in starts:
            compiled(weights, order, *(part[start : start + length] for part in probes))

    team.run(work, threads)


@cache
def _compiled_sweep() -> Callable[..., None]:
    """Building the signature takes longer than a sweep of one probe."""
    signature = numba.void(_READ_MATRIX, numba.int64[::1], _STATES, _MATRIX, numba.bool_[::1])
    return compiler.entry_point(_sweep, signature)


def _sweep(weights: Array, order: Array, states: Array, fields: Array, moving: Array) -> None:
    for probe in range(len(states)):
        if moving[probe]:
            moving[probe] = False
            state, field = states[probe], fields[probe]
            for unit in order:
                if state[unit] * field[unit] < -TIE:
                    moving[probe] = True
                    state[unit] = -state[unit]
                    change, links = 2.0 * state[unit], weights[unit]
                    for other in range(len(field)):
                        field[other] += change * links[other]


def store_storkey(weights: Array, patterns: Array) -> None:
    """Adds the patterns by Storkey's rule."""
    compiler.entry_point(_store_storkey, numba.void(_MATRIX, _STATES))(weights, patterns)


def _store_storkey(weights: Array, patterns: Array) -> None:
    units = len(weights)
    share = 1 / units
    # A pass over the weights stores one pattern and adds up the fields of the next.
    signs, field, next_field = np.zeros(units), np.zeros(units), np.zeros(units)
    for index in range(-1, len(patterns)):
        for unit in range(units):
            links, sign, own = weights[unit], signs[unit], field[unit]
            if index >= 0:
                for other in range(units):
                    crosstalk = sign * field[other] + own * signs[other] - 2 * links[other]
                    links[other] += share * (sign * signs[other] - crosstalk)
                links[unit] = 0
            if index + 1 < len(patterns):
                following = float(patterns[index + 1, unit])
                for other in range(units):
                    next_field[other] += following * links[other]
        for unit in range(units if index + 1 < len(patterns) else 0):
            signs[unit], field[unit] = patterns[index + 1, unit], next_field[unit]
            next_field[unit] = 0
