"""The phases for one number of threads, written as the records that the runner reads."""

from collections.abc import Sequence
from itertools import accumulate, count

import numpy as np

from axonal.engine.buffers import LINE_BYTES
from axonal.engine.cpu.codegen.records import WORD_BYTES
from axonal.engine.cpu.planning.layout import Layout
from axonal.engine.cpu.planning.linking import RelocatableRecords
from axonal.engine.cpu.planning.phases import Shares
from axonal.engine.cpu.runtime.runner import Phase, ScheduleRecord, Share, Task

LINE_WORDS = LINE_BYTES // WORD_BYTES


class Schedule:
    """Its `ScheduleRecord` is at `address`. Only a run's first pass takes the `opening`."""

    def __init__(
        self,
        opening: Sequence[Shares],
        phases: Sequence[Shares],
        layout: Layout,
        records: RelocatableRecords,
    ) -> None:
        self.opening, self.phases, self.records = opening, phases, records
        add = records.add
        tasks = [[task for share in shares for task in share] for shares in (*opening, *phases)]
        self.counts_per_pass = np.array(
            [n for each in tasks for n in (*[1] * len(each), len(each))]
        )
        # Each counter has a cache line, so that threads do not fight over them.
        self.counters = records.add_zeros((len(self.counts_per_pass) + 1) * LINE_BYTES) + LINE_BYTES
        counters, written = count(self.counters, LINE_BYTES), []
        for shares, each in zip((*opening, *phases), tasks, strict=True):
            listed = [
                Task(add(*(work.call for work in works)), len(works), chunk, when, next(counters))
                for works, chunk, when, _ in each
            ]
            sizes = list(map(len, shares))
            own = map(Share, accumulate(sizes, initial=0), sizes)
            written.append(Phase(add(*listed), len(listed), add(*own), next(counters)))
        rows = layout.batch_size, layout.pass_rows, layout.passes_per_batch, layout.chunk_rows
        self.address = add(ScheduleRecord(add(*written), len(written), len(opening), *rows))

        costs = [[task.cost for task in each] for each in tasks[len(opening) :]]
        self.spare_cost = sum(sum(each) - max(each) for each in costs) / max(1, len(phases))
        """What helpers could take off the thread with the longest task, in an average phase."""
        self.widest_phase = max(map(len, costs), default=0)
