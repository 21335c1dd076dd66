"""Where a table in partitions is worked on: this machine, or a cluster."""

import shutil
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from axonal.data.datasets.partitions import Partitions, fits_memory
from axonal.data.files.scratch import scratch_folder
from axonal.engine.buffers import Array, Shape
from axonal.training.checkpoint import fingerprint
from axonal.training.ensemble.blocks import BlockReader, BlockRun, Blocks, block_count
from axonal.training.ensemble.member import LocalRun, Trained
from axonal.training.ensemble.members import FitOptions, train_members

Handle: TypeAlias = Any
"""A value that stays where it was computed, until it is fetched."""

MERGED_AT_ONCE = 8
# Each takes about 150 MB.
_MOST_READERS = 4


class ShuffledBlocks(NamedTuple):
    blocks: Blocks
    read: Callable[[int], Handle]


class Workers(ABC):
    keeps_rows = False
    """Whether the rows are to stay out of this process."""

    @abstractmethod
    def call(self, function: Callable[..., Any], *handles: Handle) -> Handle: ...

    @abstractmethod
    def fetch(self, handle: Handle) -> Any: ...

    def ask(self, function: Callable[..., Any], *handles: Handle) -> Any:
        return self.fetch(self.call(function, *handles))

    @abstractmethod
    def fold(
        self, partitions: Partitions, function: Callable[..., Any], merge: Callable[..., Any]
    ) -> Handle:
        """Merges the results of `function(rows, number)` in order. With no rows it is None."""

    @abstractmethod
    def can_hold(self, partitions: Partitions, gigabytes: float | None) -> bool:
        """Whether a fit on all rows at once suits the memory of each machine."""

    @abstractmethod
    def shuffle(
        self, partitions: Partitions, encode: Callable[..., Array], handle: Handle, shape: Shape
    ) -> AbstractContextManager[ShuffledBlocks]:
        """Gives each block an equal share of each partition's `encode(rows, number, handle)`.

        Together those matrices have at most that `shape`.
        """

    @abstractmethod
    def train(
        self, ensemble: Handle, shuffled: ShuffledBlocks | None, options: FitOptions
    ) -> list[Trained]:
        """On the blocks if there are any, and else on the ensemble's own examples.

        If the options' callback stops training, the members that had not begun are left out.
        """

    def digest(self, shuffled: ShuffledBlocks) -> list[str]:
        numbers = range(len(shuffled.blocks.sizes))
        return [self.ask(lambda block: fingerprint([block]), shuffled.read(n)) for n in numbers]


def merge_present(merge: Callable[..., Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return merge(present) if present[1:] else next(iter(present), None)


class LocalWorkers(Workers):
    """Threads read the partitions, and the blocks wait in the temporary folder."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def call(self, function: Callable[..., Any], *handles: Handle) -> Handle:
        return function(*handles)

    def fetch(self, handle: Handle) -> Any:
        return handle

    def _map(
        self, partitions: Partitions, function: Callable[..., Any], *handles: Handle
    ) -> Iterator[Any]:
        """In order, and only a little ahead of the caller."""
        readers, waiting = min(self._threads, _MOST_READERS), deque[Future[Any]]()
        with ThreadPoolExecutor(readers) as pool:
            for task, source in partitions.tasks(function):
                waiting.append(pool.submit(task, source, *handles))
                if len(waiting) > readers:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def fold(
        self, partitions: Partitions, function: Callable[..., Any], merge: Callable[..., Any]
    ) -> Handle:
        # As a tree, so that a result that grows is copied only a few times.
        results: list[Any] = []
        for count, result in enumerate(self._map(partitions, function), 1):
            results.append(result)
            size = MERGED_AT_ONCE
            while count % size == 0:
                results[-MERGED_AT_ONCE:] = [merge_present(merge, *results[-MERGED_AT_ONCE:])]
                size *= MERGED_AT_ONCE
        return merge_present(merge, *results)

    def can_hold(self, partitions: Partitions, gigabytes: float | None) -> bool:
        return fits_memory(sum(partitions.lengths), partitions.columns, gigabytes)

    @contextmanager
    def shuffle(
        self, partitions: Partitions, encode: Callable[..., Array], handle: Handle, shape: Shape
    ) -> Iterator[ShuffledBlocks]:
        rows, width = shape
        with scratch_folder() as scratch:
            _require_disk(scratch, 4 * rows * width)
            files = [Path(scratch, str(number)) for number in range(block_count(rows, width))]
            sizes, written = [0] * len(files), 0
            for matrix in self._map(partitions, encode, handle):
                if matrix is not None:
                    # Left-over rows go to the next blocks, which keeps them all one size.
                    for place, piece in enumerate(np.array_split(matrix, len(files)), written):
                        with files[place % len(files)].open("ab") as file:
                            file.write(piece.data)
                        sizes[place % len(files)] += len(piece)
                    written += len(matrix)
            yield ShuffledBlocks(Blocks(sizes), partial(_read_block, files, width))

    def train(
        self, ensemble: Handle, shuffled: ShuffledBlocks | None, options: FitOptions
    ) -> list[Trained]:
        if shuffled is None:
            return train_members(partial(LocalRun, ensemble), self._threads, options)
        blocks, read = shuffled
        new_reader = partial(BlockReader, read, len(blocks.sizes), ensemble.examples)
        # On a GPU the members keep in step, so each block is read and uploaded once for all.
        shared = None if options.device == "cpu" else new_reader()
        return train_members(
            lambda index: BlockRun(ensemble, index, blocks, shared or new_reader()),
            self._threads,
            options,
        )


def _read_block(files: Sequence[Path], width: int, number: int) -> Array:
    return np.fromfile(files[number], np.float32).reshape(-1, width)


def _require_disk(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"The shuffled rows need {size / 1e9:,.1f} GB in {folder.parent}, and "
            f"{free / 1e9:,.1f} GB is free. Set TMPDIR to a folder on a larger disk."
        )
