"""One member of an ensemble: what it is given, and the loop that trains it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from axonal.engine.buffers import WIDEST_VECTOR, Array, round_up
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.schedules import SCHEDULES
from axonal.formulas.updates import Adam, Averaged
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend
from axonal.training.callbacks import TimeLimit
from axonal.training.ensemble.validation import Validation
from axonal.training.loop import Callback, InMemory, Learner, Loop, Segment
from axonal.training.meter import LossMeter, ScoreMeter
from axonal.training.rows import Examples
from axonal.training.threads import one_blas_thread
from axonal.training.trainer import Batching, Optimizer, Trainer

RATE_SCHEDULE = SCHEDULES["warmup_linear"]


class Hyperparameters(NamedTuple):
    """How a member is trained."""

    epochs: int
    batch: int
    # The most rows in a segment.
    round_rows: int
    rule: Adam
    rate: float
    decay: float
    backend: Backend
    repeats: int = 1
    """The epochs in a segment, where one is too short to be worth a call. It divides `epochs`."""


class Member(NamedTuple):
    start: Callable[[Array, Array, np.random.RandomState], Network]
    """Gives a new network for the inputs and the rows to train on."""
    hyperparameters: Hyperparameters
    seed: int
    held_out: Array
    """Rows that it does not train on. There may be none."""
    targets: Array | None = None
    """Its own, in place of those of the ensemble's examples."""
    score: Callable[[Array, Examples], float] | None = None
    """Of its raw outputs for held-out rows. If given, it is checked by this and not by its loss."""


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


class Run(Loop, ABC):
    """The loop that trains one member, here or on a cluster."""

    @property
    @abstractmethod
    def curve(self) -> Sequence[tuple[float, float, float]]:
        """The rows of `Trained.curve` so far."""

    @abstractmethod
    def prepare(self, deadline: float, threads: int, callbacks: Sequence[Callback]) -> None:
        """Called before the loop begins. The given callbacks run after the run's own."""

    @abstractmethod
    def result(self) -> Trained: ...


class RowLearner(Learner, Protocol):
    """A learner that can list a segment's rows, so that a GPU can train many members at once."""

    threads: int

    @property
    def examples(self) -> Examples:
        """The examples to which the latest result of `rows_of` refers."""

    def rows_of(self, segment: Segment) -> Array | None: ...


class LocalRun(Run):
    """Trains on rows in memory. The result is the weights' moving average at its best check."""

    learner: RowLearner

    def __init__(self, ensemble: Ensemble, index: int) -> None:
        members, examples, validation, objective = ensemble
        self.member = member = members[index]
        if member.targets is not None:
            examples = examples._replace(targets=member.targets)
        hyperparameters, random = member.hyperparameters, np.random.RandomState(member.seed)
        rows = np.delete(np.arange(len(examples.targets)), member.held_out)
        with one_blas_thread():
            self.network = network = member.start(examples.inputs, rows, random)
        repeats = hyperparameters.repeats
        rows = np.tile(rows, repeats)
        segments, segment_rows = self._divide_epoch(len(rows))
        self.segment_work = segment_rows * network.multiplications
        # Equal batches, since a small last one would take a noisy step.
        steps = math.ceil(segment_rows / hyperparameters.batch)
        batching = Batching.of(examples, round_up(math.ceil(segment_rows / steps), WIDEST_VECTOR))
        rule = Averaged(hyperparameters.rule, share=min(1, repeats / steps))
        optimizer = Optimizer(
            rule, hyperparameters.rate, hyperparameters.decay, random.randint(NOISE_RANGE)
        )
        optimizer.bind(network)
        average = network.with_arrays(optimizer.state[rule.state_count - 1 :: rule.state_count])
        average.assign(network.weights)
        backend = hyperparameters.backend
        self.trainer = Trainer(network, objective, optimizer, batching, backend)
        held_out = validation or examples.take(member.held_out)
        meter: LossMeter | ScoreMeter = LossMeter(average, objective, held_out, backend)
        if member.score:
            meter = ScoreMeter(average, member.score, held_out, backend)
        self._validation = Validation(average, meter if len(held_out.targets) else None, repeats)
        learner = self._new_learner(examples, rows, random, segments)
        super().__init__(learner, hyperparameters.epochs // repeats, [self._validation], segments)

    def _divide_epoch(self, rows: int) -> tuple[int, float]:
        """The segments in an epoch, and the rows in a segment."""
        hyperparameters = self.member.hyperparameters
        segments = math.ceil(rows / max(hyperparameters.round_rows, hyperparameters.batch))
        return segments, rows / segments

    def _new_learner(
        self, examples: Examples, rows: Array, random: np.random.RandomState, segments: int
    ) -> RowLearner:
        return InMemory(
            self.trainer,
            examples,
            rows=rows,
            shuffler=random,
            schedule=RATE_SCHEDULE,
            segments_per_epoch=segments,
        )

    @property
    def curve(self) -> Sequence[tuple[float, float, float]]:
        return self._validation.curve

    def prepare(self, deadline: float, threads: int, callbacks: Sequence[Callback]) -> None:
        self.use_threads(threads)
        self.callbacks = [*self.callbacks, TimeLimit(deadline), *callbacks]

    def use_threads(self, threads: int) -> None:
        self.learner.threads = self._validation.threads = threads

    def settle(self) -> None:
        """Makes a last check, since a run may have been stopped between two of them."""
        self._validation.check(self)

    def result(self) -> Trained:
        self.settle()
        self.network.assign(self._validation.best)
        return Trained(self.network, np.array(self.curve))
