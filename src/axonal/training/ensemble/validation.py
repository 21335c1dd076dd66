"""Checks a member on held-out rows, keeps its best weights, and stops it once it overfits."""

import math

import numpy as np

from axonal.engine.buffers import Array
from axonal.nn.network import Network
from axonal.training.backend import fetch_weights
from axonal.training.loop import Callback, Loop
from axonal.training.meter import LossMeter, ScoreMeter

_VALIDATIONS = 30
# A member stops once this many checks in a row are this many standard errors above its best.
_PATIENCE, _CLEARLY = 5, 2.0


class Validation(Callback):
    """Checks `network` during a run.

    With no meter, the loss is NaN and the last weights are kept. Each of the loop's epochs stands
    for `repeats` passes over the rows.
    """

    remembered = ("curve", "best", "lowest", "rises_in_a_row")

    def __init__(
        self, network: Network, meter: LossMeter | ScoreMeter | None, repeats: int
    ) -> None:
        self._network, self._meter, self._repeats = network, meter, repeats
        self.curve: list[tuple[float, float, float]] = []
        """For each check: the epoch, the training loss and the held-out loss."""
        self.best: list[Array] = []
        self.lowest = np.array([math.inf])
        self.rises_in_a_row = 0
        self.threads = 1

    def after_segment(self, loop: Loop) -> None:
        if (loop.total - loop.done) % max(1, loop.total // _VALIDATIONS) == 0 or not loop.remaining:
            self.check(loop)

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
            self.lowest = losses
        rises = losses - self.lowest
        error = rises.std() / math.sqrt(len(rises))
        self.rises_in_a_row = self.rises_in_a_row + 1 if rises.mean() > _CLEARLY * error else 0
        # A score has no standard error, so chance alone makes it rise more often.
        loop.stopped |= self.rises_in_a_row >= _PATIENCE * (1 if len(losses) > 1 else 3)
        if not self.best or not rises.mean() > error:
            fetch_weights(read_only=True)
            self.best = [weights.copy() for weights in self._network.weights]
        self.curve.append((epoch, loop.losses[-1], losses.mean()))
