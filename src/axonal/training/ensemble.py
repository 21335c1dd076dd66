"""Trains the members of an ensemble, each on a thread of its own and with its own held-out rows."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from axonal.training.checkpoint import Checkpoint
from axonal.training.loop import epochs
from axonal.training.meter import LossMeter
from axonal.training.progress import progress_bar
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer

_VALIDATIONS = 30
_PROGRESS = ("turn", "loss", "curve", "lowest", "overfitted", "best")
# A member stops once this many checks in a row are this many standard errors above its best.
_PATIENCE, _CLEARLY = 5, 2.0


class Course(NamedTuple):
    """How a member is trained."""

    epochs: int
    batch: int
    turn_rows: int  # Only between turns are the clock and Ctrl-C seen.
    rule: Adam
    rate: float
    decay: float
    backend: Backend


class Member(NamedTuple):
    start: Callable[[Array, Array, np.random.RandomState], Network]
    """Gives a new network for the inputs and the rows to train on."""
    course: Course
    seed: int
    held_out: Array
    """Rows that it does not train on. There may be none."""


class Trained(NamedTuple):
    network: Network
    curve: Array
    """A row for each check: the epoch, the training loss and the held-out loss."""


class _StoppedError(Exception):
    pass


def train_members(
    members: Sequence[Member],
    examples: Examples,
    validation: Examples | None,
    objective: Objective,
    *,
    threads: int,
    deadline: float,
    progress: bool,
    checkpoint: Checkpoint | None,
) -> list[Trained]:
    """`validation`, if given, takes the place of each member's held-out rows."""
    workers = min(threads, len(members))
    stop = threading.Event()

    def train(index: int) -> Trained:
        if stop.is_set():
            raise _StoppedError
        now, waves_left = time.monotonic(), -(-(len(members) - index) // workers)
        run = _Run(members[index], examples, validation, objective)
        if checkpoint and index in checkpoint.states:
            run.restore(checkpoint.states[index])
        advance(run.turn / run.turns)
        for _ in run.train(now + (deadline - now) / waves_left, threads // workers):
            advance(1 / run.turns)
            if checkpoint:
                checkpoint.keep(index, run.state())
            if stop.is_set():
                raise _StoppedError
        advance(1 - run.turn / run.turns)
        return run.result()

    with progress_bar(len(members), progress) as advance, ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(train, range(len(members))))
        finally:
            stop.set()


class _Run:
    """One member's training. It keeps the moving average of the weights at its best."""

    def __init__(
        self, member: Member, examples: Examples, validation: Examples | None, objective: Objective
    ) -> None:
        self.member, self.examples, course = member, examples, member.course
        self.random = np.random.RandomState(member.seed)
        self.rows = np.delete(np.arange(len(examples.targets)), member.held_out)
        self.network = network = member.start(examples.inputs, self.rows, self.random)
        rows = len(self.rows)
        self.parts = math.ceil(rows / max(course.turn_rows, course.batch))
        self.turn, self.turns = 0, course.epochs * self.parts
        # Equal batches, since a small last one would take a noisy step.
        steps = math.ceil(rows / self.parts / course.batch)
        batch = round_up(math.ceil(rows / self.parts / steps), WIDEST_VECTOR)
        rule = Averaged(course.rule, share=1 / steps)
        self.optimizer = Optimizer(
            rule, course.rate, course.decay, self.random.randint(NOISE_RANGE)
        )
        self.optimizer.bind(network)
        self.average = network.with_arrays(
            self.optimizer.state[rule.state_count - 1 :: rule.state_count]
        )
        self.average.assign(network.weights)
        self.trainer = Trainer(
            network, objective, self.optimizer, Batching.of(examples, batch), course.backend
        )
        judged = validation or examples.take(member.held_out)
        self.meter = (
            LossMeter(self.average, objective, judged, course.backend)
            if len(judged.targets)
            else None
        )
        self.lowest = np.array([math.inf])
        self.overfitted = 0
        self.best: list[Array] = []
        self.curve: list[tuple[float, float, float]] = []

    def train(self, deadline: float, threads: int) -> Iterator[None]:
        losses = epochs(
            self.trainer,
            self.examples,
            self.member.course.epochs,
            rows=self.rows,
            shuffler=self.random,
            schedule=SCHEDULES["warmup_linear"],
            regularisation=flat_then_cosine,
            parts=self.parts,
            skip=self.turn,
            deadline=deadline,
            threads=threads,
        )
        while self.overfitted < _PATIENCE and (loss := next(losses, None)) is not None:
            self.turn += 1
            self.loss = loss
            if (self.turns - self.turn) % max(1, self.turns // _VALIDATIONS) == 0:
                self._check()
            yield
        if not self.curve or self.curve[-1][0] < self.turn / self.parts:
            self._check()  # The deadline came between two checks.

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
        self.network.assign(self.best)
        return Trained(self.network, np.array(self.curve))
