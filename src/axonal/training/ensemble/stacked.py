"""Trains members on a GPU, where those of one shape take their steps in the same launches."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from operator import attrgetter
from typing import cast

import numpy as np

from axonal.engine.buffers import Array
from axonal.engine.gpu.executor import GpuExecutor, Stack
from axonal.training.backend import weights_on_device
from axonal.training.ensemble.member import RATE_SCHEDULE, LocalRun, Run
from axonal.training.loop import step_rates


def train_stacked(runs: Sequence[Run]) -> None:
    """Runs the members' loops to their ends, with their own callbacks, from this one thread."""
    with ExitStack() as ending, weights_on_device():
        alike = defaultdict[Hashable, list[LocalRun]](list)
        for run in runs:
            assert isinstance(run, LocalRun)
            for callback in run.callbacks:
                ending.callback(callback.end, run)
                callback.begin(run)
            # A checkpoint may hold some members a segment later than others.
            place = run.segments_per_epoch, run.done
            alike[_executor(run).plan.signature, id(run.member.targets), place].append(run)
        groups = [_Group(members) for members in alike.values()]
        while groups:
            # The group that is furthest behind goes next, so that all need the same streamed block.
            group = min(groups, key=attrgetter("epochs_done"))
            if not group.train_segment():
                groups.remove(group)


def _executor(run: LocalRun) -> GpuExecutor:
    return cast(GpuExecutor, run.trainer.executor)


class _Group:
    """Members that can share their kernel launches. Their epochs and rows may differ."""

    def __init__(self, runs: Sequence[LocalRun]) -> None:
        self._runs, self._stack = runs, Stack([_executor(run) for run in runs])

    @property
    def epochs_done(self) -> float:
        return max(run.done for run in self._runs) / self._runs[0].segments_per_epoch

    def train_segment(self) -> bool:
        """Trains each member for one segment. Returns False once all of them have ended."""
        segments = {run: segment for run in self._runs if (segment := run.next_segment())}
        if not segments:
            return False
        orders = {run: cast(Array, run.learner.rows_of(now)) for run, now in segments.items()}
        first, rows = next(iter(segments)), max(map(len, orders.values()))
        examples, settings = first.learner.examples, dict[LocalRun, Array]()
        for run, segment in segments.items():
            # All need equally many rows, so a member that holds out more repeats a few.
            orders[run] = np.resize(orders[run], rows)
            rates = step_rates(run.trainer, rows, segment, RATE_SCHEDULE)
            settings[run] = run.trainer.settings(examples, orders[run], rates)
        # A member that has ended still runs in the shared launches, so its result is saved first.
        for run in self._runs:
            if run not in segments:
                run.settle()
        followed = [run if run in segments else first for run in self._runs]
        totals = self._stack.run(
            examples.feeds, [orders[run] for run in followed], [settings[run] for run in followed]
        )
        for run, total in zip(self._runs, totals, strict=True):
            if run in segments:
                run.end_segment(segments[run], total / rows)
        return True
