"""Members that train on a cluster, as chains of tasks from one state of their loop to the next.

No task changes what another can see, so Dask may run any of them again after losing a worker.
"""

import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue

import numpy as np

from axonal.engine.buffers import Array
from axonal.training.callbacks import TimeLimit
from axonal.training.distributed.workers import Handle
from axonal.training.ensemble.blocks import BlockRun, Blocks
from axonal.training.ensemble.member import Ensemble, LocalRun, Run, Trained
from axonal.training.ensemble.validation import Validation
from axonal.training.loop import Callback, Segment, State

# The client copies the state this often, which limits the work that a dead worker takes with it.
_SECONDS_BETWEEN_COPIES = 5.0
# The mean of several copies moves no further in a round than one copy does. Momentum between rounds
# makes up for that. The usual 1 - 1 / replicas overshoots with eight, so it is fixed.
_ROUND_MOMENTUM = 0.5
# The client stops waiting this often, so that it sees Ctrl-C.
_SECONDS_BETWEEN_YIELDS = 0.5


class _Elsewhere:
    """The learner as the client sees it: the weights, and all work on them, are on the workers."""

    def train(self, segment: Segment) -> float:
        raise TypeError("Only the workers can train this member.")

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass


def _curve_in(state: State) -> list[tuple[float, float, float]]:
    return state["callbacks"][Validation.__name__]["curve"]


class _RemoteRun(Run):
    """The client's side of a loop. Its state is the latest copy of that on the workers."""

    def __init__(
        self,
        call: Callable[..., Handle],
        shared: Handle,
        index: int,
        epochs: int = 1,
        segments_per_epoch: int = 1,
    ) -> None:
        super().__init__(_Elsewhere(), epochs, (), segments_per_epoch)
        self._call, self._shared, self._index = call, shared, index
        self._state: State = {}
        self._curve: list[tuple[float, float, float]] = []

    @abstractmethod
    def _drive(self) -> Iterator[None]:
        """Sends the workers their tasks, and yields whenever it can be stopped."""

    def __iter__(self) -> Iterator[None]:
        with ExitStack() as ending:
            for callback in self.callbacks:
                ending.callback(callback.end, self)
                callback.begin(self)
            yield from self._drive()

    @property
    def curve(self) -> Sequence[tuple[float, float, float]]:
        return self._curve

    def state(self) -> State:
        return self._state

    def restore(self, state: State) -> None:
        super().restore(state)
        self._state, self._curve = state, _curve_in(state)


class WorkerRun(_RemoteRun):
    """Trains a whole member on one worker, with exactly the result of a single machine.

    The worker runs the loop, and the callbacks here see it each time that its state arrives.
    """

    def __init__(
        self, call: Callable[..., Handle], ensemble: Handle, index: int, free: SimpleQueue[str]
    ) -> None:
        super().__init__(call, ensemble, index)
        self._free, self._trained = free, list[Trained]()

    def prepare(self, deadline: float, threads: int, callbacks: Sequence[Callback]) -> None:
        self._deadline, self._threads, self.callbacks = deadline, threads, callbacks

    def _drive(self) -> Iterator[None]:
        worker = self._free.get()
        try:
            while not (self._trained or self.stopped):
                seconds = self._deadline - time.monotonic()
                task = partial(_train_a_while, self._index, self._state, seconds, self._threads)
                future = self._call(task, self._shared, worker=worker)
                while not _arrives(future):
                    yield
                state, self._trained = future.result()
                self.restore(state)
                for callback in self.callbacks:
                    callback.after_segment(self)
                yield
        finally:
            self._free.put(worker)

    def result(self) -> Trained:
        if self._trained:
            return self._trained[0]
        return self._call(partial(_result, self._index, self._state), self._shared).result()


def _arrives(future: Handle) -> bool:
    try:
        future.exception(_SECONDS_BETWEEN_YIELDS)
    except TimeoutError:
        return False
    return True


def _train_a_while(
    index: int, state: State, seconds: float, threads: int, ensemble: Ensemble
) -> tuple[State, list[Trained]]:
    """The new state, and the result if the member has ended."""
    began, run = time.monotonic(), LocalRun(ensemble, index)
    run.prepare(began + seconds, threads, ())
    if state:
        run.restore(state)
    for _ in run:
        if run.remaining and time.monotonic() > began + _SECONDS_BETWEEN_COPIES:
            return run.state(), []
    return run.state(), [run.result()]


def _result(index: int, state: State, ensemble: Ensemble) -> Trained:
    run = LocalRun(ensemble, index)
    run.restore(state)
    return run.result()


class RoundTasks:
    """What workers do for an `AveragedRun`. Each worker's copy keeps its compiled runs."""

    def __init__(self, ensemble: Ensemble, blocks: Blocks) -> None:
        self._ensemble, self._blocks = ensemble, blocks
        self._idle = defaultdict[int, list[BlockRun]](list)

    def __reduce__(self) -> tuple[object, ...]:
        return RoundTasks, (self._ensemble, self._blocks)

    @contextmanager
    def _borrowed(self, index: int) -> Iterator[BlockRun]:
        try:
            run = self._idle[index].pop()
        except IndexError:
            run = BlockRun(self._ensemble, index, self._blocks)
        yield run
        self._idle[index].append(run)

    def start(self, index: int) -> tuple[State, int, int, int]:
        """The first state, the number of epochs, and the rounds in an epoch and in a block."""
        run = BlockRun(self._ensemble, index, self._blocks)
        velocities = [np.zeros_like(weights) for weights in run.network.weights]
        state = run.state() | {"velocities": velocities, "loss": 0.0, "stopped": False}
        return state, run.member.hyperparameters.epochs, run.segments_per_epoch, run.cuts

    def train(
        self, state: State, block: Array, index: int, replica: int, segment: Segment, threads: int
    ) -> State:
        """Trains one copy for a round, and gives its trainer's state and its loss."""
        with self._borrowed(index) as run:
            run.learner.restore(state["learner"])
            loss = run.train_replica(block, segment, threads, replica)
            return run.learner.state() | {"loss": loss}

    def average(self, state: State, *replicas: State, index: int, segment: Segment) -> State:
        """Averages the copies' weights and optimizer state, and ends the round."""
        if state["stopped"]:
            return state
        each = zip(*(replica["matrices"] for replica in replicas), strict=True)
        matrices = [sum(copies) / len(replicas) for copies in each]
        momentum, velocities = _ROUND_MOMENTUM * (len(replicas) > 1), []
        before = state["learner"]["matrices"]
        for place, earlier in enumerate(state["velocities"]):  # The weights come first.
            velocities.append(momentum * earlier + matrices[place] - before[place])
            matrices[place] += momentum * velocities[-1]
        mean = {"steps": max(replica["steps"] for replica in replicas), "matrices": matrices}
        loss = float(np.mean([replica["loss"] for replica in replicas]))
        with self._borrowed(index) as run:
            run.restore(state | {"learner": state["learner"] | mean})
            run.end_segment(segment, loss)
            return run.state() | {"velocities": velocities, "loss": loss, "stopped": run.stopped}

    def result(self, state: State, index: int) -> Trained:
        run = BlockRun(self._ensemble, index, self._blocks)
        run.restore(state)
        return run.result()


def _news(state: State) -> tuple[float, bool, list[tuple[float, float, float]]]:
    return state["loss"], state["stopped"], _curve_in(state)


class AveragedRun(_RemoteRun):
    """Each segment is a round: every worker trains a replica on its block, and one averages."""

    def __init__(
        self,
        call: Callable[..., Handle],
        tasks: Handle,
        index: int,
        workers: Sequence[str],
        block: Callable[[int], Handle],
    ) -> None:
        self._workers, self._block = workers, block
        self._home = workers[index % len(workers)]
        start = call(partial(RoundTasks.start, index=index), tasks, worker=self._home)
        state, epochs, rounds_per_epoch, self._cuts = start.result()
        super().__init__(call, tasks, index, epochs, rounds_per_epoch)
        self.restore(state)

    def prepare(self, deadline: float, threads: int, callbacks: Sequence[Callback]) -> None:
        self._threads, self.callbacks = threads, [TimeLimit(deadline), *callbacks]

    def restore(self, state: State) -> None:
        super().restore(state)
        self._send(state)

    def _send(self, state: State) -> None:
        """Sends the client's copy of the state, so that later tasks depend on no earlier round."""
        self._state, self._copied = state, time.monotonic()
        self._latest = self._call(partial(dict, state), worker=self._home)

    def _drive(self) -> Iterator[None]:
        while segment := self.next_segment():
            self.end_segment(segment, self._train(segment))
            yield

    def _train(self, segment: Segment) -> float:
        """Submits the next round before it waits for the last, so that no worker is idle.

        The loss and the validations therefore lag one round behind, except in the last round.
        """
        news = self._call(_news, self._latest, worker=self._home)
        self._latest = self._round(self._latest, segment)
        if self.remaining == 1:
            news = self._call(_news, self._latest, worker=self._home)
        loss, self.stopped, self._curve = news.result()
        if time.monotonic() > self._copied + _SECONDS_BETWEEN_COPIES:
            self._send(self._latest.result())
        return loss

    def _round(self, state: Handle, segment: Segment) -> Handle:
        first = segment.number % self.segments_per_epoch // self._cuts * len(self._workers)
        train = partial(RoundTasks.train, index=self._index, segment=segment, threads=self._threads)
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
        average = partial(RoundTasks.average, index=self._index, segment=segment)
        return self._call(average, self._shared, state, *replicas, worker=self._home)

    def result(self) -> Trained:
        task = partial(RoundTasks.result, index=self._index)
        return self._call(task, self._shared, self._latest, worker=self._home).result()
