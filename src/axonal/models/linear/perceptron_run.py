"""What happens between a perceptron's epochs: each unit stops by itself, and the pocket fills."""

import math
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.bank import Rule, Units
from axonal.models.linear.sequential import RowTrainer
from axonal.models.linear.single_layer import decide, summed_inputs
from axonal.training.rows import Examples


class Stopping(NamedTuple):
    """A unit stops after `patience` epochs in a row that gained less than `tolerance`."""

    tolerance: float | None
    patience: int
    earliest_epoch: int
    last_epoch: int
    held_out: Examples | None


class PerceptronRun:
    """`final` has each unit as it was when it stopped, and `lengths` the epochs that it ran."""

    def __init__(
        self,
        rule: Rule,
        units: Units,
        examples: Examples,
        rate: float,
        stopping: Stopping,
        n_jobs: int | None,
    ) -> None:
        self.trainer = RowTrainer(rule, units, examples, rate, n_jobs)
        self._rule, self._examples, self._stopping = rule, examples, stopping
        count = len(units.labels)
        self.epoch = self.updates = 0
        self.final = Units._make(
            None if a is None else np.zeros_like(a) for a in self.trainer.units()
        )
        self.lengths, self.clean = np.zeros(count), np.zeros(count, bool)
        self.pocket: list[Array] = []
        self._pocket_score = -math.inf
        # For each unit that the trainer holds.
        self._places: Array = np.arange(count)
        self._going: Array = np.ones(count, bool)
        self._best: Array = np.full(count, math.inf)
        self._stalls: Array = np.zeros(count)

    def end_epoch(self) -> bool:
        """Says whether every unit has stopped."""
        self.epoch += 1
        updates, going = self.trainer.updates, self._going
        self.updates += int(updates @ going)
        ending = going & (self._has_stalled() | (self.epoch == self._stopping.last_epoch))
        if not (self._rule.l1 or self._rule.l2):
            ending |= going & (updates == 0)  # Without a penalty, nothing would change again.
        if self._rule.kept == "pocket":
            self._fill_pocket()
        if ending.any():
            places = self._places[ending]
            for final, present in zip(self.final, self.trainer.units(), strict=True):
                if final is not None:
                    final[places] = present[ending]
            self.lengths[places], self.clean[places] = self.epoch, updates[ending] == 0
            self._going = going = going & ~ending
            # Moving the weights costs more than a few idle units do.
            if 0 < 2 * going.sum() <= len(going):
                self.trainer.keep(going)
                self._places, self._going, self._best, self._stalls = (
                    array[going] for array in (self._places, going, self._best, self._stalls)
                )
        return not going.any()

    def _has_stalled(self) -> Array:
        stopping = self._stopping
        if stopping.tolerance is not None:
            errors = (
                self._losses() if stopping.held_out is None else self._errors(stopping.held_out)
            )
            self._stalls = (self._stalls + 1) * (errors > self._best - stopping.tolerance)
            self._best = np.minimum(self._best, errors)
        return (self._stalls >= stopping.patience) & (self.epoch >= stopping.earliest_epoch)

    def _losses(self) -> Array:
        rule, losses = self._rule, self.trainer.losses
        if rule.l1 or rule.l2:
            sizes = abs(self.trainer.units().weights)
            return losses + (sizes * (rule.l1 + 0.5 * rule.l2 * sizes)).sum(axis=1)
        return losses

    def _errors(self, held_out: Examples) -> Array:
        """Each unit's share of mistakes."""
        units = self.trainer.units()
        positive = summed_inputs(held_out.inputs, units.weights, units.biases) > 0
        return _mean(positive != (held_out.targets == units.labels), held_out)

    def _fill_pocket(self) -> None:
        """Tries the present weights, and those with the epoch's longest run of right answers."""
        units = self.trainer.units().take(self._going)
        for pair in ((units.kept_weights, units.kept_biases), (units.weights, units.biases)):
            weights, biases = np.array(self.final.weights), np.array(self.final.biases)
            places = self._places[self._going]
            weights[places], biases[places] = pair
            self.offer(weights, biases)

    def offer(self, weights: Array, biases: Array) -> None:
        """The ratchet: weights go in the pocket only if they are right on as many rows."""
        examples = self._examples
        numbers = decide(summed_inputs(examples.inputs, weights, biases))
        score = float(_mean(numbers == examples.targets[:, 0], examples))
        if score >= self._pocket_score:
            self.pocket, self._pocket_score = [weights, biases], score


def _mean(values: Array, examples: Examples) -> Array:
    weights = None if examples.weights is None else examples.weights[:, 0].astype(np.float64)
    return np.average(values, axis=0, weights=weights)
