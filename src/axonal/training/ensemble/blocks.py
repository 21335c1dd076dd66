"""Training on blocks of encoded rows, each of which is a random sample of the whole table."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.cpu.kernels.shuffling import shuffle
from axonal.training.ensemble.member import (
    RATE_SCHEDULE,
    REGULARISATION_SCHEDULE,
    Ensemble,
    LocalRun,
)
from axonal.training.loop import Stretch, check_loss, stretches, train_turn
from axonal.training.rows import Examples

# Each thread that trains holds two blocks.
_BLOCK_BYTES = 32 << 20
# Replicas that train apart for much of the run drift too far to be averaged.
FEWEST_ROUNDS = 100
# A round must outlast the messages around it.
TURNS_PER_ROUND = 4


def block_count(rows: int, width: int, replicas: int = 1) -> int:
    return replicas * math.ceil(rows * width * 4 / _BLOCK_BYTES / replicas)


def mixed(examples: Examples, random: np.random.Generator) -> Array:
    """The feeds side by side, with the rows in a random order."""
    return np.hstack(examples.feeds).take(random.permutation(len(examples.targets)), axis=0)


class Blocks(NamedTuple):
    """`replicas` copies of a member take a block each, side by side."""

    sizes: Sequence[int]
    replicas: int = 1
    in_rounds: bool = False

    def check(self) -> None:
        if not min(self.sizes):
            raise ValueError(
                "Holding out rows leaves too few to train on: there are too few groups."
            )


class BlockRun(LocalRun):
    """Goes through the blocks in order. Each is shuffled anew, and may last for several turns."""

    def __init__(
        self,
        ensemble: Ensemble,
        index: int,
        blocks: Blocks,
        read: Callable[[int], Array] | None = None,
    ) -> None:
        self._blocks, self._read = blocks, read
        self._shuffled: tuple[object, Array] = None, np.arange(0)
        super().__init__(ensemble, index)

    def _divide_epoch(self) -> tuple[int, float]:
        hyperparameters, (sizes, replicas, in_rounds) = self.member.hyperparameters, self._blocks
        rows: float = hyperparameters.round_rows
        if in_rounds:
            rows = hyperparameters.epochs * sum(sizes) / replicas / FEWEST_ROUNDS
            rows = min(rows, TURNS_PER_ROUND * hyperparameters.round_rows)
        self.cuts = min(math.ceil(max(sizes) / max(rows, hyperparameters.batch)), min(sizes))
        return len(sizes) // replicas * self.cuts, max(sizes) / self.cuts

    def train_block(self, block: Array, stretch: Stretch, threads: int, replica: int = 0) -> float:
        """This turn's share of the block."""
        visit, cut = divmod(self.turn, self.cuts)
        if self._shuffled[0] != (visit, replica):
            order = np.arange(len(block))
            shuffle(order, np.random.RandomState([self.member.seed, visit, replica]))
            self._shuffled = (visit, replica), order
        order = self._shuffled[1][
            len(block) * cut // self.cuts : len(block) * (cut + 1) // self.cuts
        ]
        ends = np.cumsum([feed.shape[1] for feed in self.examples.feeds])
        examples = Examples(*np.split(block, ends[:-1], axis=1))
        loss = train_turn(
            self.trainer, examples, order, stretch, RATE_SCHEDULE, REGULARISATION_SCHEDULE, threads
        )
        return check_loss(loss, self.turn // self.parts + 1)

    def _losses(self, deadline: float, threads: int) -> Iterator[float]:
        assert self._read is not None
        count, first = len(self._blocks.sizes), self.turn
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._read, first // self.cuts % count)
            for turn, stretch in enumerate(stretches(self.turns, first, deadline)):
                if turn < first:
                    continue
                if turn == first or turn % self.cuts == 0:
                    block = coming.result()
                    coming = reader.submit(self._read, (turn // self.cuts + 1) % count)
                yield self.train_block(block, stretch, threads)
