"""Members that train on a cluster, as chains of tasks from one state to the next.

No task changes what another can see, so Dask may run any of them again after losing a worker.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeAlias

import numpy as np

from axonal.engine.buffers import Array
from axonal.training.distributed.workers import Handle
from axonal.training.ensemble.blocks import BlockRun, Blocks
from axonal.training.ensemble.member import Ensemble, LocalRun, Run, Trained
from axonal.training.loop import Stretch, stretches

State: TypeAlias = dict[str, Any]

# The client takes the state this often, which bounds the work lost with a worker.
_SECONDS_BETWEEN_COPIES = 5.0
# A mean of replicas moves only as far as one of them. Momentum from round to round makes up for
# that with two, but at 1 - 1 / replicas it overshoots with eight.
_ROUND_MOMENTUM = 0.5
# So that Ctrl-C is seen.
_SECONDS_BETWEEN_YIELDS = 0.5


class _RemoteRun(Run):
    def __init__(self, call: Callable[..., Handle], shared: Handle, index: int) -> None:
        self._call, self._shared, self._index = call, shared, index
        self._state: State = {}
        self.turn, self.turns = 0, 1

    def state(self) -> State:
        return self._state

    def restore(self, state: State) -> None:
        if state:
            self._state, self.turn = state, state["turn"]


class SpreadRun(_RemoteRun):
    """A whole member on one worker that holds all rows. It gets the bits of one machine."""

    def __init__(
        self, call: Callable[..., Handle], ensemble: Handle, index: int, free: SimpleQueue[str]
    ) -> None:
        super().__init__(call, ensemble, index)
        self._free, self._trained = free, list[Trained]()

    def train(self, deadline: float, threads: int) -> Iterator[None]:
        worker = self._free.get()
        try:
            while not self._trained:
                seconds = deadline - time.monotonic()
                task = partial(_train_a_while, self._index, self._state, seconds, threads)
                future = self._call(task, self._shared, worker=worker)
                while not _arrives(future):
                    yield
                state, self.turns, self._trained = future.result()
                self.restore(state)
                yield
        finally:
            self._free.put(worker)

    def result(self) -> Trained:
        return self._trained[0]


def _arrives(future: Handle) -> bool:
    try:
        future.exception(_SECONDS_BETWEEN_YIELDS)
    except TimeoutError:
        return False
    return True


def _train_a_while(
    index: int, state: State, seconds: float, threads: int, ensemble: Ensemble
) -> tuple[State, int, list[Trained]]:
    began, run = time.monotonic(), LocalRun(ensemble, index)
    if state:
        run.restore(state)
    for _ in run.train(began + seconds, threads):
        # A hurried schedule cannot be resumed.
        if seconds == math.inf and time.monotonic() > began + _SECONDS_BETWEEN_COPIES:
            return run.state(), run.turns, []
    return run.state(), run.turns, [run.result()]


class Replicas:
    """The tasks of a round. Each worker's copy keeps its compiled runs from round to round."""

    def __init__(self, ensemble: Ensemble, blocks: Blocks) -> None:
        self._assignment, self._blocks = ensemble, blocks
        self._idle = defaultdict[int, list[BlockRun]](list)

    def __reduce__(self) -> tuple[Any, ...]:
        return Replicas, (self._assignment, self._blocks)

    @contextmanager
    def _resumed(self, index: int, state: State) -> Iterator[BlockRun]:
        try:
            run = self._idle[index].pop()
        except IndexError:
            run = BlockRun(self._assignment, index, self._blocks)
        run.restore(state)
        yield run
        self._idle[index].append(run)

    def start(self, index: int) -> tuple[State, int, int, int]:
        """The first state; and the rounds in all, for an epoch, and for a block."""
        run = BlockRun(self._assignment, index, self._blocks)
        velocities = [np.zeros_like(weights) for weights in run.network.weights]
        return run.state() | {"velocities": velocities}, run.turns, run.parts, run.cuts

    def train(
        self, state: State, block: Array, index: int, replica: int, stretch: Stretch, threads: int
    ) -> State:
        with self._resumed(index, state) as run:
            loss = run.train_block(block, stretch, threads, replica)
            after = run.state()
        return {"loss": loss, "steps": after["steps"], "matrices": after["matrices"]}

    def average(self, state: State, *replicas: State, index: int) -> State:
        """The weights, the optimiser's moments and the moving average alike."""
        if state.get("stopped"):
            return state
        each = zip(*(replica["matrices"] for replica in replicas), strict=True)
        matrices = [sum(copies) / len(replicas) for copies in each]
        steps = max(replica["steps"] for replica in replicas)
        momentum, velocities = _ROUND_MOMENTUM * (len(replicas) > 1), []
        for place, earlier in enumerate(state["velocities"]):  # The weights come first.
            velocities.append(momentum * earlier + matrices[place] - state["matrices"][place])
            matrices[place] += momentum * velocities[-1]
        with self._resumed(index, state | {"steps": steps, "matrices": matrices}) as run:
            run.end_turn(float(np.mean([replica["loss"] for replica in replicas])))
            return run.state() | {"velocities": velocities, "stopped": run.has_overfitted}

    def result(self, state: State, index: int) -> Trained:
        run = BlockRun(self._assignment, index, self._blocks)
        run.restore(state)
        return run.result()


class AveragedRun(_RemoteRun):
    """In each round, every worker trains a replica on its own block, and one averages them."""

    def __init__(
        self,
        call: Callable[..., Handle],
        replicas: Handle,
        index: int,
        workers: Sequence[str],
        block: Callable[[int], Handle],
    ) -> None:
        super().__init__(call, replicas, index)
        self._workers, self._block = workers, block
        self._home = workers[index % len(workers)]
        start = call(partial(Replicas.start, index=index), replicas, worker=self._home)
        self._state, self.turns, self._parts, self._cuts = start.result()

    def _sent(self) -> Handle:
        """The client's state, in a task that depends on no earlier round."""
        return self._call(partial(dict, self._state), worker=self._home)

    def train(self, deadline: float, threads: int) -> Iterator[None]:
        state, copied, stopped = self._sent(), time.monotonic(), self._state.get("stopped")
        for turn, stretch in enumerate(stretches(self.turns, self.turn, deadline)):
            if stopped:
                break
            if turn < self.turn:
                continue
            # The next round is on its way before this one is waited for, so no worker idles.
            verdict = self._call(dict.get, state, "stopped", worker=self._home)
            state = self._round(state, stretch, threads)
            stopped = verdict.result()
            self.turn += 1
            if time.monotonic() > copied + _SECONDS_BETWEEN_COPIES:
                self._state, copied = state.result(), time.monotonic()
                state = self._sent()
            yield
        self._state = state.result()

    def _round(self, state: Handle, stretch: Stretch, threads: int) -> Handle:
        first = self.turn % self._parts // self._cuts * len(self._workers)
        train = partial(Replicas.train, index=self._index, stretch=stretch, threads=threads)
        replicas = [
            self._call(
                partial(train, replica=n),
                self._shared,
                state,
                self._block(first + n),
                worker=worker,
            )
            for n, worker in enumerate(self._workers)
        ]
        average = partial(Replicas.average, index=self._index)
        return self._call(average, self._shared, state, *replicas, worker=self._home)

    def result(self) -> Trained:
        task = partial(Replicas.result, index=self._index)
        return self._call(task, self._shared, self._sent(), worker=self._home).result()
