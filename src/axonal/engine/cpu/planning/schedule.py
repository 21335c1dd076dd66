"""The phases for one number of threads, written as the records that the runner reads."""

from collections.abc import Sequence
from itertools import accumulate, count

import numpy as np

from axonal.engine.buffers import LINE_BYTES, Array, allocate_block
from axonal.engine.cpu.codegen.records import WORD_BYTES, Records
from axonal.engine.cpu.planning.layout import Layout
from axonal.engine.cpu.planning.phases import Shares
from axonal.engine.cpu.runtime.runner import Phase, Plan, Share, Task


def on_own_lines(size: int, dtype: type) -> Array:
    """Zeros that each have a cache line, so that threads do not fight over them."""
    return allocate_block([(max(1, size), LINE_BYTES // WORD_BYTES)], dtype)[0][:, 0]


class Schedule:
    """Owns the `Plan` record at `address`. Only the first pass of a run takes the `opening`."""

    def __init__(self, opening: Sequence[Shares], phases: Sequence[Shares], layout: Layout) -> None:
        self.opening, self.phases, self._records = opening, phases, Records()
        add = self._records.add
        tasks = [[task for share in shares for task in share] for shares in (*opening, *phases)]
        self._counts_per_pass = np.array(
            [n for each in tasks for n in (*[1] * len(each), len(each))]
        )
        self._counters = on_own_lines(len(self._counts_per_pass), np.int64)
        counters, written = count(self._counters.ctypes.data, LINE_BYTES), []
        for shares, each in zip((*opening, *phases), tasks, strict=True):
            records = [
                Task(add(*(work.call for work in works)), len(works), chunk, when, next(counters))
                for works, chunk, when, _ in each
            ]
            sizes = list(map(len, shares))
            own = map(Share, accumulate(sizes, initial=0), sizes)
            written.append(Phase(add(*records), len(records), add(*own), next(counters)))
        rows = layout.batch_size, layout.pass_rows, layout.passes_per_batch, layout.chunk_rows
        self.address = add(Plan(add(*written), len(written), len(opening), *rows))

        costs = [[task.cost for task in each] for each in tasks[len(opening) :]]
        self.spare_cost = sum(sum(each) - max(each) for each in costs) / max(1, len(phases))
        """What helpers could take off the thread with the longest task, in an average phase."""
        self.widest_phase = max(map(len, costs), default=0)

    def count_from(self, first_pass: int) -> None:
        """Sets the counters as if this schedule had run all passes before that one."""
        self._counters[:] = first_pass * self._counts_per_pass
