"""Tells a loss that has settled from one that is still falling, or running away."""

import math
from itertools import pairwise

import numpy as np

from axonal.models.linear.batched_layer import BatchTrainer
from axonal.models.linear.sequential import RowTrainer
from axonal.training.loop import Callback, Loop, check_loss

# A loss that has risen at every epoch, to this many times its first, is on its way to overflow.
_RUNAWAY = 1e6
_ADAPTIVE_DIVISOR = 5


class Plateau(Callback):
    """Stops after `patience` epochs in a row that did not lower the loss by the share `tolerance`.

    If it `adapts`, it lowers the rate instead, for as long as that helps. It adds the penalty `l2`
    to the loss.
    """

    remembered = ("slowdown", "_curve", "_least", "_stalls", "_has_gained")

    def __init__(
        self,
        trainer: RowTrainer | BatchTrainer,
        tolerance: float | None,
        patience: int,
        adapts: bool,
        l2: float,
    ) -> None:
        self._trainer, self._tolerance, self._patience = trainer, tolerance, patience
        self._adapts, self._l2 = adapts, l2
        self.slowdown = 1.0
        self._curve: list[float] = []
        self._least, self._stalls, self._has_gained = math.inf, 0, True

    def after_epoch(self, loop: Loop) -> None:
        if self._l2:
            loop.losses[0] += 0.5 * self._l2 * float(np.square(self._trainer.units().weights).sum())
        self._curve.append(loss := loop.loss)
        if loss > _RUNAWAY * self._curve[0] > 0 and self._is_rising():
            check_loss(math.inf, loop.epoch)
        gains = self._tolerance is None or loss < self._least * (1 - self._tolerance)
        self._stalls = 0 if gains else self._stalls + 1
        self._least = min(self._least, loss)
        self._has_gained |= gains
        if self._stalls < self._patience:
            return
        if self._adapts and self._has_gained:
            self._trainer.rate /= _ADAPTIVE_DIVISOR
            self.slowdown *= _ADAPTIVE_DIVISOR
            self._stalls, self._has_gained = 0, False
        elif not self._is_rising():
            loop.stopped = True

    def _is_rising(self) -> bool:
        return all(a < b for a, b in pairwise(self._curve[-self._patience - 1 :]))
