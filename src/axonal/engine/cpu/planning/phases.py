"""Orders a pass's work into phases of independent tasks, and gives each task to a thread."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from axonal.engine.buffers import LINE_BYTES, ROWS, Buffer, Role
from axonal.engine.cpu.codegen.records import Records
from axonal.engine.cpu.planning import cutting
from axonal.engine.cpu.planning.cutting import Ranges
from axonal.engine.cpu.planning.layout import Layout
from axonal.engine.cpu.planning.lowering import Work
from axonal.engine.cpu.planning.sweeps import band_sizes
from axonal.engine.cpu.runtime.runner import ALL_CHUNKS, Call, When


class Stage(NamedTuple):
    work: Work
    when: When


class PlannedTask(NamedTuple):
    works: Sequence[Work]
    chunk: int
    when: When
    cost: float


Shares: TypeAlias = list[list[PlannedTask]]
"""A phase: for each thread, the tasks that it takes first."""


class _Use(NamedTuple):
    """The latest phase to use a buffer. Work with the same slices may follow within its tasks."""

    phase: int
    slices: Ranges | None


def is_chained(work: Work, layout: Layout) -> bool:
    """Whether it is work on one chunk's rows, which can share a task with the next such work."""
    if work.bands or work.op.grid:
        return False
    is_large = work.total_cost(layout.chunk_rows) > 2 * cutting.LARGEST_TASK
    if work.depth and is_large and not layout.feature_major:
        return False  # There is a single small chunk, so the threads share the product instead.
    return ROWS in (work.call.outers, work.call.inners) or any(b.batched for b in work.op.writes)


def total_lines(work: Work, layout: Layout) -> int:
    """Each part of the work adds to the total on a cache line of its own."""
    if not cutting.adds_to_total(work):
        return 0
    if work.bands or is_chained(work, layout):
        return layout.chunks * max(1, len(work.bands))
    return sum(map(len, cutting.pieces(work, layout)))


class Arrangement:
    """A chunk's work forms one task until something needs all chunks, or a whole matrix.

    With more threads than chunks, that work is also sliced across its units. A product then has
    to wait for all slices of its input, so each layer takes a phase.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        layout: Layout,
        homes: Mapping[Buffer, Buffer],
        records: Records,
        threads: int,
    ) -> None:
        self._layout, self._homes, self._records, self._threads = layout, homes, records, threads
        self._chains: defaultdict[int, dict[Ranges, list[Work]]] = defaultdict(dict)
        self._groups: defaultdict[int, list[list[PlannedTask]]] = defaultdict(list)
        self._written: dict[Buffer, _Use] = {}
        self._used: dict[Buffer, _Use] = {}
        self._changing = {b for work, _ in stages for b in work.op.writes if not b.batched}
        self._slices_of_weights: dict[Buffer, int] = {}
        for stage in stages:
            self._add(stage)

    def _add(self, stage: Stage) -> None:
        work, when = stage
        home, layout = self._homes.get, self._layout
        reads = [home(b, b) for b in work.op.reads]
        writes = [home(b, b) for b in work.op.writes if b.role is not Role.TOTAL]
        waits = [(b, self._written[b]) for b in reads if b in self._written]
        waits += [(b, self._used[b]) for b in writes if b in self._used]
        slices = self._slices(work, waits) if is_chained(work, layout) else None
        whole = cutting.unsliced_buffers(work) if slices else ()
        phase = max(
            (
                use.phase + (slices is None or use.slices != slices or b in whole)
                for b, use in waits
            ),
            default=0,
        )
        for buffer in reads + writes:
            use, before = _Use(phase, None if buffer in whole else slices), self._used.get(buffer)
            if before is None or before.phase < phase:
                self._used[buffer] = use
            elif before.phase == phase and before != use:
                self._used[buffer] = _Use(phase, None)
        self._written.update({buffer: self._used[buffer] for buffer in writes})
        if slices is not None:
            self._chains[phase].setdefault(slices, []).append(work)
        elif work.bands:
            chunks = layout.chunks if any(b.batched for b in reads + writes) else 1
            self._groups[phase].append(list(self._band_tasks(work, chunks)))
        else:
            self._groups[phase].append(list(self._piece_tasks(work, when)))

    def phases(self) -> list[Shares]:
        return [
            _share_out(
                [self._chunk_tasks(*chain) for chain in self._chains[n].items()],
                self._groups[n],
                self._threads,
            )
            for n in sorted({*self._chains, *self._groups})
        ]

    def _slices(self, work: Work, waits: Sequence[tuple[Buffer, _Use]]) -> Ranges:
        layout = self._layout
        if self._threads == 1 or not (units := cutting.unit_count(work, layout)):
            return ()
        if waits and not work.depth:
            buffer, (_, slices) = max(waits, key=lambda wait: wait[1].phase)
            if slices and slices[-1].stop == units and buffer not in cutting.unsliced_buffers(work):
                return slices
        weights = self._changing & cutting.unsliced_buffers(work)
        slices = cutting.chunk_slices(work, layout, self._threads, bool(weights))
        for buffer in weights:
            self._slices_of_weights.setdefault(buffer, len(slices))
        return slices

    def _sliced(self, work: Work, slices: Ranges) -> list[Work]:
        return [cutting.sliced(work, s, self._layout, self._records) for s in slices] or [work]

    def _chunk_tasks(self, slices: Ranges, chain: Sequence[Work]) -> list[PlannedTask]:
        size, rows = self._layout.chunk_rows, self._layout.pass_rows
        parts = list(zip(*(self._sliced(work, slices) for work in chain), strict=True))
        costs = [sum(work.total_cost(size) for work in works) / size for works in parts]
        return [
            PlannedTask(works, chunk, When.EVERY_PASS, cost * min(size, rows - start))
            for works, cost in zip(parts, costs, strict=True)
            for chunk, start in enumerate(range(0, rows, size))
        ]

    def _band_tasks(self, work: Work, chunks: int) -> Iterator[PlannedTask]:
        sizes = band_sizes(work.op, work.bands)
        costs = [work.cost * size for size in sizes] * chunks
        parts = self._sliced(work, cutting.band_slices(work, self._layout, costs, self._threads))
        for chunk in range(chunks):
            for number, (band, size) in enumerate(zip(work.bands, sizes, strict=True)):
                total = work.call.total + number * chunks * LINE_BYTES
                for part in parts:
                    on_band = part._replace(call=Call(*part.call[:2], *band, total))
                    yield PlannedTask([on_band], chunk, When.EVERY_PASS, part.cost * size)

    def _piece_tasks(self, work: Work, when: When) -> Iterator[PlannedTask]:
        layout, first = self._layout, work.call.total
        columns = cutting.pieces(work, layout)
        lines = {call: n for n, call in enumerate(call for column in columns for call in column)}
        slices = max(self._slices_of_weights.get(buffer, 0) for buffer in work.op.writes)
        for call in cutting.in_blocks(columns, work, layout, self._threads, slices):
            piece = work._replace(call=call._replace(total=first + lines[call] * LINE_BYTES))
            yield PlannedTask([piece], ALL_CHUNKS, when, piece.total_cost(layout.pass_rows))


def _share_out(
    chains: Sequence[list[PlannedTask]], groups: Sequence[list[PlannedTask]], threads: int
) -> Shares:
    """An op's tasks are spread evenly, so that data stays with one thread from phase to phase.

    Those of ops with too few tasks then fill up each thread to about the same level.
    """
    if threads == 1:
        return [[task for tasks in (*chains, *groups) for task in tasks]]
    shares: Shares = [[] for _ in range(threads)]
    others: list[PlannedTask] = []
    for tasks in (*chains, *groups):
        if len(tasks) < threads and (tasks[0].chunk == ALL_CHUNKS or tasks[0].works[0].bands):
            others += tasks
            continue
        for task, thread in zip(
            tasks, cutting.spread([t.cost for t in tasks], threads), strict=True
        ):
            shares[thread].append(task)
    loads = [sum(task.cost for task in share) for share in shares]
    cost = sum(task.cost + 1 for task in others)
    level = min((cost + total) / n for n, total in enumerate(accumulate(sorted(loads)), 1))
    limits, thread, placed = list(accumulate(max(0, level - load) for load in loads)), 0, 0.0
    for task in others:
        while placed + (task.cost + 1) / 2 > limits[thread] and thread < threads - 1:
            thread += 1
        shares[thread].append(task)
        placed += task.cost + 1
    return shares
