"""Training on blocks of encoded rows, each of which is a random sample of the whole table."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.kernels.shuffling import shuffle
from axonal.training.ensemble.member import RATE_SCHEDULE, Ensemble, LocalRun
from axonal.training.loop import Callback, Loop, Segment, State, train_rows
from axonal.training.rows import Examples
from axonal.training.trainer import Trainer

# Each thread that trains holds two blocks.
_BLOCK_BYTES = 32 << 20
# A run has at least this many rounds. Copies that train apart for longer drift too far from each
# other to be averaged.
FEWEST_ROUNDS = 100
# A round is at most this many times as long as a segment on one machine. Long rounds spend less of
# their time on messages.
LONGEST_ROUND = 4


def block_count(rows: int, width: int, replicas: int = 1) -> int:
    return replicas * math.ceil(rows * width * 4 / _BLOCK_BYTES / replicas)


def mixed(examples: Examples, random: np.random.Generator) -> Array:
    """One matrix of the inputs, targets and weights side by side, with the rows shuffled."""
    return np.hstack(examples.feeds).take(random.permutation(len(examples.targets)), axis=0)


class Blocks(NamedTuple):
    """The rows in each block.

    On a cluster, `replicas` copies of a member each take one at a time.
    """

    sizes: Sequence[int]
    replicas: int = 1
    in_rounds: bool = False

    def check(self) -> None:
        if not min(self.sizes):
            raise ValueError(
                "Holding out rows leaves too few to train on: there are too few groups."
            )


def as_examples(block: Array, sample: Examples) -> Examples:
    """Splits a block from `mixed` back into inputs, targets and weights like the sample's."""
    ends = np.cumsum([feed.shape[1] for feed in sample.feeds])
    return Examples(*np.split(block, ends[:-1], axis=1))


class BlockReader(Callback):
    """Holds one block, and reads the next in the background. Runs in lockstep may share it."""

    def __init__(self, read: Callable[[int], Array], count: int, sample: Examples) -> None:
        self._read, self._count, self._sample = read, count, sample
        self._thread = ThreadPoolExecutor(1)
        self._blocks: dict[int, Future[Examples]] = {}

    def __call__(self, number: int) -> Examples:
        self._blocks = {
            wanted: self._blocks.get(wanted) or self._thread.submit(self._load, wanted)
            for wanted in dict.fromkeys((number, (number + 1) % self._count))
        }
        return self._blocks[number].result()

    def _load(self, number: int) -> Examples:
        return as_examples(self._read(number), self._sample)

    def end(self, loop: Loop) -> None:
        self._thread.shutdown()
        self._blocks.clear()


class BlockLearner:
    """Goes through the blocks in order. Each is shuffled anew, and lasts for `cuts` segments."""

    def __init__(
        self, trainer: Trainer, sample: Examples, seed: int, count: int, cuts: int
    ) -> None:
        self.trainer, self.examples, self.threads, self.replica = trainer, sample, 1, 0
        self.read: Callable[[int], Examples] | None = None
        """Gives the block with a number. Without it, `examples` is set from outside."""
        self._seed, self._count, self._cuts = seed, count, cuts
        self._shuffled: tuple[object, Array] = None, np.arange(0)

    def rows_of(self, segment: Segment) -> Array:
        blocks_done, cut = divmod(segment.number, self._cuts)
        if self.read:
            self.examples = self.read(blocks_done % self._count)
        rows, seeds = len(self.examples.targets), [self._seed, blocks_done, self.replica]
        if self._shuffled[0] != seeds:
            self._shuffled = seeds, np.arange(rows)
            shuffle(self._shuffled[1], np.random.RandomState(seeds))
        return self._shuffled[1][rows * cut // self._cuts : rows * (cut + 1) // self._cuts]

    def train(self, segment: Segment) -> float:
        order = self.rows_of(segment)
        return train_rows(self.trainer, self.examples, order, segment, RATE_SCHEDULE, self.threads)

    def state(self) -> State:
        return self.trainer.state()

    def restore(self, state: State) -> None:
        self.trainer.restore(state)


class BlockRun(LocalRun):
    """A member that trains on blocks: those of a reader, or those handed to `train_replica`."""

    learner: BlockLearner

    def __init__(
        self, ensemble: Ensemble, index: int, blocks: Blocks, reader: BlockReader | None = None
    ) -> None:
        self._blocks, self._sample = blocks, ensemble.examples
        super().__init__(ensemble, index)
        if reader:
            self.learner.read, self.callbacks = reader, [*self.callbacks, reader]

    def _divide_epoch(self, rows: int) -> tuple[int, float]:
        hyperparameters, (sizes, replicas, in_rounds) = self.member.hyperparameters, self._blocks
        most: float = hyperparameters.round_rows
        if in_rounds:
            most = hyperparameters.epochs * sum(sizes) / replicas / FEWEST_ROUNDS
            most = min(most, LONGEST_ROUND * hyperparameters.round_rows)
        self.cuts = min(math.ceil(max(sizes) / max(most, hyperparameters.batch)), min(sizes))
        return len(sizes) // replicas * self.cuts, max(sizes) / self.cuts

    def _new_learner(
        self, examples: Examples, rows: Array, random: np.random.RandomState, segments: int
    ) -> BlockLearner:
        count = len(self._blocks.sizes)
        return BlockLearner(self.trainer, examples, self.member.seed, count, self.cuts)

    def train_replica(self, block: Array, segment: Segment, threads: int, replica: int) -> float:
        """One replica's part in a round on a cluster."""
        learner = self.learner
        learner.threads, learner.replica = threads, replica
        learner.examples = as_examples(block, self._sample)
        try:
            return learner.train(segment)
        finally:
            # Runs are cached, and must not keep the block in memory.
            learner.examples = self._sample
