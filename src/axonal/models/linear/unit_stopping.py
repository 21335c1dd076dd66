"""What happens between a perceptron's epochs: each unit stops by itself, and the pocket fills."""

import math
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.packed_layer import DescentRule, Units
from axonal.models.linear.sequential import RowTrainer
from axonal.models.linear.single_layer import decide, summed_inputs
from axonal.training.loop import Callback, Loop
from axonal.training.rows import Examples


class Patience(NamedTuple):
    """A unit stops after `epochs` epochs in a row that each gained less than `tolerance`."""

    tolerance: float | None
    epochs: int
    earliest_epoch: int
    held_out: Examples | None


class UnitStopping(Callback):
    """Stops each unit by itself.

    `lengths` has the number of epochs that each unit ran, and `clean` whether its last epoch had no
    mistake.
    """

    remembered = (
        *("updates", "lengths", "clean", "pocket", "_pocket_score"),
        *("_final", "_places", "_going", "_best", "_stalls"),
    )

    def __init__(
        self, trainer: RowTrainer, rule: DescentRule, examples: Examples, patience: Patience
    ) -> None:
        self._trainer, self._rule, self._examples = trainer, rule, examples
        self._patience = patience
        self._final = [None if array is None else np.zeros_like(array) for array in trainer.units()]
        self.updates, count = 0, len(trainer.units().labels)
        self.lengths, self.clean = np.zeros(count), np.zeros(count, bool)
        self.pocket: list[Array] = []
        self._pocket_score = -math.inf
        # These have an entry for each unit that is still in the trainer.
        self._places: Array = np.arange(count)
        self._going: Array = np.ones(count, bool)
        self._best: Array = np.full(count, math.inf)
        self._stalls: Array = np.zeros(count)

    def units(self) -> Units:
        """Each unit as it was when it stopped, or as it is now."""
        self._set_aside(self._going)
        return Units._make(self._final)

    def after_epoch(self, loop: Loop) -> None:
        updates, going = self._trainer.updates, self._going
        self.latest_updates = int(updates @ going)
        self.updates += self.latest_updates
        places = self._places[going]
        self.lengths[places], self.clean[places] = loop.epoch, updates[going] == 0
        ending = going & self._has_stalled(loop.epoch)
        if not (self._rule.l1 or self._rule.l2):
            ending |= going & (updates == 0)  # Without a penalty, nothing would change again.
        if self._rule.kept == "pocket":
            self._fill_pocket()
        if ending.any():
            self._set_aside(ending)
            self._going = going = going & ~ending
            loop.stopped |= not going.any()
            # Repacking the weights is costly, so stopped units stay until they are half of all.
            if loop.remaining and 0 < 2 * going.sum() <= len(going):
                self._trainer.keep(going)
                self._places, self._going, self._best, self._stalls = (
                    array[going] for array in (self._places, going, self._best, self._stalls)
                )

    def _set_aside(self, picked: Array) -> None:
        for final, present in zip(self._final, self._trainer.units(), strict=True):
            if final is not None:
                final[self._places[picked]] = present[picked]

    def _has_stalled(self, epoch: int) -> Array:
        tolerance, epochs, earliest_epoch, held_out = self._patience
        if tolerance is not None:
            errors = self._losses() if held_out is None else self._errors(held_out)
            self._stalls = (self._stalls + 1) * (errors > self._best - tolerance)
            self._best = np.minimum(self._best, errors)
        return (self._stalls >= epochs) & (epoch >= earliest_epoch)

    def _losses(self) -> Array:
        rule, losses = self._rule, self._trainer.losses
        if rule.l1 or rule.l2:
            sizes = abs(self._trainer.units().weights)
            return losses + (sizes * (rule.l1 + 0.5 * rule.l2 * sizes)).sum(axis=1)
        return losses

    def _errors(self, held_out: Examples) -> Array:
        """Each unit's share of mistakes."""
        units = self._trainer.units()
        positive = summed_inputs(held_out.inputs, units.weights, units.biases) > 0
        return _mean(positive != (held_out.targets == units.labels), held_out)

    def _fill_pocket(self) -> None:
        """Tries the present weights, and those with the epoch's longest run of right answers."""
        units, final = self._trainer.units().take(self._going), Units._make(self._final)
        for pair in ((units.kept_weights, units.kept_biases), (units.weights, units.biases)):
            weights, biases = np.array(final.weights), np.array(final.biases)
            places = self._places[self._going]
            weights[places], biases[places] = pair
            self.offer(weights, biases)

    def offer(self, weights: Array, biases: Array) -> None:
        """Puts the weights in the pocket, unless those in it are right on more rows."""
        examples = self._examples
        numbers = decide(summed_inputs(examples.inputs, weights, biases))
        score = float(_mean(numbers == examples.targets[:, 0], examples))
        if score >= self._pocket_score:
            self.pocket, self._pocket_score = [weights, biases], score


def _mean(values: Array, examples: Examples) -> Array:
    weights = None if examples.weights is None else examples.weights[:, 0].astype(np.float64)
    return np.average(values, axis=0, weights=weights)
