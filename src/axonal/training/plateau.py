"""Tells a loss that has settled from one that is still falling, or running away."""

import math
from itertools import pairwise

from axonal.training.loop import check_loss

# A loss that has risen at every epoch, to this many times its first, is on its way to overflow.
_RUNAWAY = 1e6


class Plateau:
    """`patience` epochs in a row, none of which lowered the least loss by the share `tolerance`."""

    def __init__(self, tolerance: float | None, patience: int) -> None:
        self.curve: list[float] = []
        self.has_gained = True
        self._tolerance, self._patience = tolerance, patience
        self._least, self._stalls = math.inf, 0

    def is_reached(self, loss: float) -> bool:
        self.curve.append(loss)
        if loss > _RUNAWAY * self.curve[0] > 0 and self.is_rising():
            check_loss(math.inf, len(self.curve))
        gains = self._tolerance is None or loss < self._least * (1 - self._tolerance)
        self._stalls = 0 if gains else self._stalls + 1
        self._least = min(self._least, loss)
        self.has_gained |= gains
        return self._stalls >= self._patience

    def is_rising(self) -> bool:
        return all(a < b for a, b in pairwise(self.curve[-self._patience - 1 :]))

    def begin_again(self) -> None:
        self._stalls, self.has_gained = 0, False
