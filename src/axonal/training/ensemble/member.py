"""One member of an ensemble: how it is trained, checked on held-out rows, and resumed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from axonal.engine.buffers import WIDEST_VECTOR, Array, round_up
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.schedules import SCHEDULES, flat_then_cosine
from axonal.formulas.updates import Adam, Averaged
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend
from axonal.training.loop import epochs
from axonal.training.meter import LossMeter
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer

RATE_SCHEDULE, REGULARISATION_SCHEDULE = SCHEDULES["warmup_linear"], flat_then_cosine
_VALIDATIONS = 30
_PROGRESS = ("turn", "loss", "curve", "lowest", "overfitted", "best")
# A member stops once this many checks in a row are this many standard errors above its best.
_PATIENCE, _CLEARLY = 5, 2.0


class Hyperparameters(NamedTuple):
    """How a member is trained."""

    epochs: int
    batch: int
    round_rows: int  # Only between turns are the clock and Ctrl-C seen.
    rule: Adam
    rate: float
    decay: float
    backend: Backend


class Member(NamedTuple):
    start: Callable[[Array, Array, np.random.RandomState], Network]
    """Gives a new network for the inputs and the rows to train on."""
    hyperparameters: Hyperparameters
    seed: int
    held_out: Array
    """Rows that it does not train on. There may be none."""


class Trained(NamedTuple):
    network: Network
    curve: Array
    """A row for each check: the epoch, the training loss and the held-out loss."""


class Ensemble(NamedTuple):
    """An ensemble to train. Where the rows come in blocks, `examples` is only a sample of them."""

    members: list[Member]
    examples: Examples
    validation: Examples | None
    """If given, it takes the place of each member's held-out rows."""
    objective: Objective


class Run(ABC):
    """A member's training, here or elsewhere, of which `turn` out of `turns` are done."""

    turn: int
    turns: int

    @abstractmethod
    def train(self, deadline: float, threads: int) -> Iterator[None]:
        """Yields whenever it can be stopped."""

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def result(self) -> Trained: ...


class LocalRun(Run):
    """Trains on rows in memory. It keeps the moving average of the weights at its best."""

    def __init__(self, ensemble: Ensemble, index: int) -> None:
        members, examples, validation, objective = ensemble
        self.member = member = members[index]
        self.examples, hyperparameters = examples, member.hyperparameters
        self.random = np.random.RandomState(member.seed)
        self.rows = np.delete(np.arange(len(examples.targets)), member.held_out)
        self.network = network = member.start(examples.inputs, self.rows, self.random)
        self.parts, round_rows = self._divide_epoch()
        self.turn, self.turns, self.loss = 0, hyperparameters.epochs * self.parts, math.nan
        # Equal batches, since a small last one would take a noisy step.
        steps = math.ceil(round_rows / hyperparameters.batch)
        batch = round_up(math.ceil(round_rows / steps), WIDEST_VECTOR)
        rule = Averaged(hyperparameters.rule, share=1 / steps)
        self.optimizer = Optimizer(
            rule, hyperparameters.rate, hyperparameters.decay, self.random.randint(NOISE_RANGE)
        )
        self.optimizer.bind(network)
        self.average = network.with_arrays(
            self.optimizer.state[rule.state_count - 1 :: rule.state_count]
        )
        self.average.assign(network.weights)
        self.trainer = Trainer(
            network,
            objective,
            self.optimizer,
            Batching.of(examples, batch),
            hyperparameters.backend,
        )
        judged = validation or examples.take(member.held_out)
        self.meter = (
            LossMeter(self.average, objective, judged, hyperparameters.backend)
            if len(judged.targets)
            else None
        )
        self.lowest = np.array([math.inf])
        self.overfitted = 0
        self.best: list[Array] = []
        self.curve: list[tuple[float, float, float]] = []

    def _divide_epoch(self) -> tuple[int, float]:
        """The turns in an epoch, and the rows in a turn."""
        hyperparameters = self.member.hyperparameters
        parts = math.ceil(len(self.rows) / max(hyperparameters.round_rows, hyperparameters.batch))
        return parts, len(self.rows) / parts

    def _losses(self, deadline: float, threads: int) -> Iterator[float]:
        return epochs(
            self.trainer,
            self.examples,
            self.member.hyperparameters.epochs,
            rows=self.rows,
            shuffler=self.random,
            schedule=RATE_SCHEDULE,
            regularisation=REGULARISATION_SCHEDULE,
            parts=self.parts,
            skip=self.turn,
            deadline=deadline,
            threads=threads,
        )

    def train(self, deadline: float, threads: int) -> Iterator[None]:
        losses = self._losses(deadline, threads)
        while not self.has_overfitted and (loss := next(losses, None)) is not None:
            self.end_turn(loss)
            yield

    @property
    def has_overfitted(self) -> bool:
        return self.overfitted >= _PATIENCE

    def end_turn(self, loss: float) -> None:
        self.turn += 1
        self.loss = loss
        if (self.turns - self.turn) % max(1, self.turns // _VALIDATIONS) == 0:
            self._check()

    def _check(self) -> None:
        """Later weights win unless they are worse by a standard error: averaging forgives them."""
        losses = self.meter.measure() if self.meter else np.array([math.nan])
        if losses.mean() < self.lowest.mean():
            self.lowest = losses
        rises = losses - self.lowest
        error = rises.std() / math.sqrt(len(rises))
        self.overfitted = self.overfitted + 1 if rises.mean() > _CLEARLY * error else 0
        if not self.best or not rises.mean() > error:
            self.best = [weights.copy() for weights in self.average.weights]
        self.curve.append((self.turn / self.parts, self.loss, losses.mean()))

    def _changing(self) -> list[Array]:
        return self.network.weights + self.optimizer.state

    def state(self) -> dict[str, Any]:
        state = {name: copy(getattr(self, name)) for name in _PROGRESS}
        matrices = [matrix.copy() for matrix in self._changing()]
        return state | {"steps": self.optimizer.steps, "matrices": matrices}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _PROGRESS:
            setattr(self, name, copy(state[name]))
        self.optimizer.steps = state["steps"]
        for matrix, values in zip(self._changing(), state["matrices"], strict=True):
            matrix[...] = values

    def result(self) -> Trained:
        if not self.curve or self.curve[-1][0] < self.turn / self.parts:
            self._check()  # The deadline came between two checks.
        self.network.assign(self.best)
        return Trained(self.network, np.array(self.curve))
