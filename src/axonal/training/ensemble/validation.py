"""Checks a member on held-out rows, keeps its best weights, and ends it once it levels off."""

import math
import sys

import numpy as np

from axonal.engine.buffers import Array
from axonal.nn.network import Network
from axonal.training.backend import fetch_weights
from axonal.training.loop import Callback, Loop
from axonal.training.meter import LossMeter, ScoreMeter

_VALIDATIONS = 30
# Shares of the schedule: a member that has not bettered its lowest loss for the first has levelled
# off, and ends within the second. Its rate still comes down, or its weights would be noisy.
_PATIENCE, _ENDING = 0.2, 0.1
_LEAST_PATIENCE = 2


class Validation(Callback):
    """Checks `network` during a run.

    With no meter, the loss is NaN and the last weights are kept. Each of the loop's epochs stands
    for `repeats` passes over the rows.
    """

    remembered = ("curve", "best", "lowest", "lowest_at", "last_segment")

    def __init__(
        self, network: Network, meter: LossMeter | ScoreMeter | None, repeats: int
    ) -> None:
        self._network, self._meter, self._repeats = network, meter, repeats
        self.curve: list[tuple[float, float, float]] = []
        """For each check: the epoch, the training loss and the held-out loss."""
        self.best: list[Array] = []
        self.lowest = np.array([math.inf])
        self.lowest_at = self.last_segment = sys.maxsize
        self.threads = 1

    def before_segment(self, loop: Loop) -> None:
        loop.remaining = min(loop.remaining, self.last_segment - loop.done)

    def after_segment(self, loop: Loop) -> None:
        if (loop.total - loop.done) % max(1, loop.total // _VALIDATIONS) == 0 or not loop.remaining:
            self.check(loop)
        if loop.done - self.lowest_at >= max(_LEAST_PATIENCE, _PATIENCE * loop.total):
            self.last_segment = min(self.last_segment, loop.done + math.ceil(_ENDING * loop.total))
        loop.stopped |= loop.done == self.last_segment

    def check(self, loop: Loop) -> None:
        """Measures the held-out loss, and keeps the weights unless they are clearly worse.

        Later weights are preferred up to a standard error above the lowest loss, since averaging
        the members makes up for slight overfitting.
        """
        epoch = self._repeats * loop.done / loop.segments_per_epoch
        if self.curve and self.curve[-1][0] == epoch:
            return
        losses = self._meter.measure(self.threads) if self._meter else np.array([math.nan])
        if losses.mean() < self.lowest.mean():
            self.lowest, self.lowest_at = losses, loop.done
        rises = losses - self.lowest
        error = rises.std() / math.sqrt(len(rises))
        if not self.best or not rises.mean() > error:
            fetch_weights(read_only=True)
            self.best = [weights.copy() for weights in self._network.weights]
        self.curve.append((epoch, loop.losses[-1], losses.mean()))
