"""A Dask cluster as the workers of a fit. The client holds futures and weights, never rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from axonal.data.datasets.partitions import Partitions, fits_memory
from axonal.engine.buffers import Array, Shape
from axonal.training.distributed.remote import AveragedRun, RoundTasks, WorkerRun
from axonal.training.distributed.workers import (
    MERGED_AT_ONCE,
    Handle,
    ShuffledBlocks,
    Workers,
    merge_present,
)
from axonal.training.ensemble.blocks import Blocks, block_count
from axonal.training.ensemble.member import Trained
from axonal.training.ensemble.members import FitOptions, train_members

if TYPE_CHECKING:
    from distributed import Client

_WAIT_SECONDS = 60
_FEWEST_REPLICA_ROWS = 1000


def _distributed() -> ModuleType:
    try:
        import distributed
    except ModuleNotFoundError:
        raise ModuleNotFoundError('A cluster needs Dask: pip install "axonal[dask]".') from None
    return distributed


class Cluster(Workers):
    keeps_rows = True

    def __init__(self, client: "Client") -> None:
        self.client = client
        try:
            client.wait_for_workers(1, _WAIT_SECONDS)
        except TimeoutError:
            raise TimeoutError(
                "The cluster has no workers. Start some with `dask worker`."
            ) from None
        self._workers = dict(sorted(client.scheduler_info(n_workers=-1)["workers"].items()))

    @staticmethod
    def current() -> "Cluster":
        try:
            client = _distributed().get_client()
        except ValueError:
            raise ValueError(
                "A Dask DataFrame is fitted on a cluster: create a distributed.Client first."
            ) from None
        return Cluster(client)

    @staticmethod
    @contextmanager
    def at(address: str) -> Iterator["Cluster"]:
        with _distributed().Client(address, set_as_default=False) as client:
            yield Cluster(client)

    def call(
        self, function: Callable[..., Any], *handles: Handle, worker: str | None = None
    ) -> Handle:
        """Submits a task, to `worker` if it is alive. Otherwise Dask runs it on another."""
        wish: dict[str, Any] = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self.client.submit(function, *handles, pure=False, **wish)

    def fetch(self, handle: Handle) -> Any:
        return handle.result()

    def fold(
        self, partitions: Partitions, function: Callable[..., Any], merge: Callable[..., Any]
    ) -> Handle:
        results = [self.call(task, source) for task, source in partitions.tasks(function)]
        while True:
            results = [
                self.call(partial(merge_present, merge), *results[first : first + MERGED_AT_ONCE])
                for first in range(0, len(results), MERGED_AT_ONCE)
            ]
            if len(results) == 1:
                return results[0]

    def can_hold(self, partitions: Partitions, gigabytes: float | None) -> bool:
        limits = [each["memory_limit"] for each in self._workers.values() if each["memory_limit"]]
        gigabytes = gigabytes or min(limits, default=0) / 2e9
        return fits_memory(sum(partitions.lengths), partitions.columns, gigabytes)

    @contextmanager
    def shuffle(
        self, partitions: Partitions, encode: Callable[..., Array], handle: Handle, shape: Shape
    ) -> Iterator[ShuffledBlocks]:
        """Deals the rows of all partitions into blocks.

        Each partition becomes an array with a column for each block, and Dask's `rechunk` then
        gathers each column from all of them.
        """
        import dask.array

        rows, width = shape
        workers = list(self._workers)[: max(1, rows // _FEWEST_REPLICA_ROWS)]
        count, laid_out = block_count(rows, width, len(workers)), []
        for (task, source), length in zip(
            partitions.tasks(encode), partitions.lengths, strict=True
        ):
            laid_shape = (-(-length // count), count, width)
            future = self.call(partial(_lay_out, task, laid_shape), source, handle)
            laid_out.append(dask.array.from_delayed(future, laid_shape, np.float32))
        columns = dask.array.concatenate(laid_out).rechunk((-1, 1, -1), method="tasks")
        blocks = [
            self.call(_without_padding, future, worker=workers[number % len(workers)])
            for number, future in enumerate(self.client.compute(list(columns.to_delayed().flat)))
        ]
        # Without this, the workers would keep every row twice.
        del laid_out, columns, future
        sizes = self.client.gather([self.call(len, block) for block in blocks])
        yield ShuffledBlocks(Blocks(sizes, len(workers), in_rounds=True), blocks.__getitem__)

    def train(
        self, ensemble: Handle, shuffled: ShuffledBlocks | None, options: FitOptions
    ) -> list[Trained]:
        threads = {address: worker["nthreads"] for address, worker in self._workers.items()}
        if shuffled:
            tasks = self.call(partial(RoundTasks, blocks=shuffled.blocks), ensemble)
            workers = list(threads)[: shuffled.blocks.replicas]
            # All members at once, so that workers have others to train while one is averaged.
            return train_members(
                lambda index: AveragedRun(self.call, tasks, index, workers, shuffled.read),
                max(len(options.members), min(threads.values())),
                options,
                on_cluster=True,
            )
        free = SimpleQueue[str]()
        for place in range(max(threads.values())):
            for address in (address for address, count in threads.items() if place < count):
                free.put(address)
        return train_members(
            lambda index: WorkerRun(self.call, ensemble, index, free),
            min(free.qsize(), len(options.members) * min(threads.values())),
            options,
            on_cluster=True,
        )


def _lay_out(task: Any, shape: tuple[int, int, int], source: Any, handle: Any) -> Array:
    padded = np.full((shape[0] * shape[1], shape[2]), np.nan, np.float32)
    if (matrix := task(source, handle)) is not None:
        # Each partition starts at another block, so that left-over rows favour none.
        padded[(np.arange(len(matrix)) + task.number) % len(padded)] = matrix
    return padded.reshape(shape)


def _without_padding(column: Array) -> Array:
    return column[~np.isnan(column[:, 0, 0]), 0]
