"""Cuts an op's work into parts for several threads, without changing any bit of its result.

Each number of a result is computed whole, by one thread. Cuts between the rows of a rectangle may
depend on the threads, since a kernel treats all rows alike. Cuts within rows may not, and nor may
any cut of an op that adds to the program's total.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import ROWS, Buffer, Role
from axonal.engine.cpu.codegen.records import Records
from axonal.engine.cpu.codegen.target import instruction_set
from axonal.engine.cpu.planning.layout import Layout
from axonal.engine.cpu.planning.lowering import Work, sweep_work
from axonal.engine.cpu.planning.sweeps import gradient_shares
from axonal.engine.cpu.runtime.runner import Call
from axonal.engine.fusion import Fused
from axonal.engine.ops import Copy, Pool, SiteSum

# Costs are in vector instructions, of which a core does about 8,000 in a microsecond.
# Taking a task of 10 µs is free. Smaller ones let many threads finish an op together.
LARGEST_TASK, _SMALLEST_TASK, _PIECES = 80_000, 20_000, 48
_TASK_OVERHEAD, _BARRIER, _BARRIER_PER_THREAD = 2_000, 8_000, 750
# Fetching a vector from another core takes as long as this many multiply-adds.
_FETCH_COST = 30
# Each slice of a sweep reads its whole input, which costs as much as this many more units.
_REREADING = 1
# Pieces start at multiples of these, so that they split no tile and no bfloat16 pair.
_OUTER_STEP, _INNER_STEP = 24, 64
_UNIT_STEP, _MOST_BAND_SLICES = 8, 8
_PANEL_BYTES = 256 * 1024
# A product with shorter sums waits for memory, and reads whole rows of its result fastest.
_SHALLOW = 32

Ranges = tuple[range, ...]


def ranges(size: int, count: float, step: int) -> Ranges:
    """At most `count` of about one length, which cover `size` and start at multiples of `step`."""
    # A sliver at the end would cost as much of the other side as a whole range.
    steps = max(1, -(-(size - step // 4) // step))
    count = max(1, min(int(count), steps))
    starts = [-(-steps * n // count) * step for n in range(count)]
    return tuple(range(start, end) for start, end in pairwise([*starts, size]))


def adds_to_total(work: Work) -> bool:
    return any(buffer.role is Role.TOTAL for buffer in work.op.writes)


def pieces(work: Work, layout: Layout) -> list[list[Call]]:
    """For work that is not cut by chunks: a list of rectangles for each range of columns."""
    call, cost = work.call, work.total_cost(layout.pass_rows)
    count = cost / min(max(cost / _PIECES, _SMALLEST_TASK), LARGEST_TASK)
    if not work.divisible or count < 2:
        return [[call]]
    columns = math.ceil(2 * _panels(work, layout))  # Narrow enough for the slices of 16 threads.
    if work.depth >= _SHALLOW or (work.depth and call.outers < _OUTER_STEP):
        columns = max(columns, round(count / max(1, call.outers / _OUTER_STEP)))

    def spans(size: int, count: float, step: int) -> list[tuple[int, int]]:
        if size == ROWS:
            return [(0, ROWS)]
        return [(part.start, len(part)) for part in ranges(size, count, step)]

    inners = spans(call.inners, columns, _INNER_STEP)
    outers = spans(call.outers, math.ceil(count / len(inners)), _OUTER_STEP)
    return [[Call(*call[:2], *outer, *inner) for outer in outers] for inner in inners]


def _panels(work: Work, layout: Layout) -> float:
    """A panel of the right side stays in the second-level cache while the left goes by."""
    panel_bytes = min(_PANEL_BYTES, instruction_set().cache_bytes // 2)
    return work.depth * work.call.inners * layout.dtype.itemsize / panel_bytes


def in_blocks(
    columns: Sequence[Sequence[Call]], work: Work, layout: Layout, threads: int, slices: int
) -> list[Call]:
    """The pieces in an order that gives each thread a block of them.

    A block of weights lies in the slice that its thread multiplies by. If there are no slices,
    it is about square, and so reads least.
    """
    square = math.sqrt(threads * max(1, work.call.inners) / max(1, work.call.outers))
    count = max(math.ceil(_panels(work, layout)), slices or round(square))
    rows, groups = range(len(columns[0])), ranges(len(columns), count, 1)
    return [columns[column][row] for group in groups for row in rows for column in group]


def unit_count(work: Work, layout: Layout) -> int:
    """The units, or channels, that the work can be sliced across. 0 if it must stay whole."""
    op = work.op
    if not layout.feature_major or adds_to_total(work):
        return 0
    if work.body:
        counts = {unit_count(step, layout) for step in work.body}
        mixes = any(not unsliced_buffers(step).isdisjoint(op.writes) for step in work.body)
        return 0 if mixes or len(counts) > 1 else counts.pop()
    if isinstance(op, Copy):
        return op.width
    if isinstance(op, Pool | SiteSum) or gradient_shares(op):
        return work.call.outers
    is_sliced = isinstance(op, Fused) and all(b.shape == op.shape for b in op.outputs)
    return work.call.outers if is_sliced and work.call.inners == ROWS else 0


def unsliced_buffers(work: Work) -> set[Buffer]:
    """The buffers that each slice uses beyond its own units, such as a product's input."""
    op = work.op
    if isinstance(op, Fused):
        return set(op.product.reads if op.product else ())
    is_shifted = isinstance(op, Copy) and (op.source_start or op.output_start)
    return {*op.reads, *op.writes} if is_shifted else set()


def _quickest(units: int, most: int, duration: Callable[[int, int], float]) -> Ranges:
    """`duration` takes a count of slices and their width. With one slice the result is empty."""
    if not units:
        return ()
    options = (ranges(units, count, _UNIT_STEP) for count in range(1, most + 1))
    best = min(options, key=lambda slices: duration(len(slices), max(map(len, slices))))
    return best if len(best) > 1 else ()


def chunk_slices(work: Work, layout: Layout, threads: int, weights_change: bool) -> Ranges:
    """The slices with which work on chunks ends soonest, or none if it is best left whole.

    A thread takes one slice of several chunks, and must fetch their inputs and its weights from
    other cores. Wide layers gain even where each thread could have chunks of its own.
    """
    units, chunks = unit_count(work, layout), layout.chunks
    per_unit = work.total_cost(layout.chunk_rows) / max(1, units)
    barrier = _BARRIER + _BARRIER_PER_THREAD * threads

    def duration(count: int, width: int) -> float:
        taken = math.ceil(chunks * count / threads)
        fetched = (1 - 1 / count) * taken * layout.chunk_rows
        fetched += (1 - taken / chunks) * width * weights_change
        fetching = fetched * _FETCH_COST / layout.chunk_rows if work.depth else 0
        computing = taken * (width * per_unit + _TASK_OVERHEAD)
        return computing + fetching * per_unit + barrier * (count > 1)

    return _quickest(units, threads, duration)


def band_slices(work: Work, layout: Layout, costs: Sequence[float], threads: int) -> Ranges:
    """For a sweep whose tasks, which have these costs, do not go evenly into the threads."""
    units = unit_count(work, layout) if threads > 1 else 0

    def duration(count: int, width: int) -> float:
        share = (width + _REREADING) / (units + _REREADING)
        each = np.repeat(costs, count) * share + _TASK_OVERHEAD
        return np.bincount(spread(each, threads), each).max()

    return _quickest(units, min(threads, _MOST_BAND_SLICES), duration)


def spread(costs: ArrayLike, threads: int) -> list[int]:
    """A thread for each task, such that neighbours stay together and all have about equal work."""
    lengths = np.add(costs, 1)
    ends = lengths.cumsum()
    return ((ends - lengths / 2) * (threads / ends[-1])).astype(int).tolist()


def sliced(work: Work, units: range, layout: Layout, records: Records) -> Work:
    if work.body:
        body = [sliced(step, units, layout, records) for step in work.body]
        return sweep_work(work.op, body, work.bands, layout, records)
    if work.call.outers == ROWS:
        # Only a copy, which computes nothing, is cut within its rows.
        return work._replace(call=work.call._replace(inner=units.start, inners=len(units)))
    return work._replace(call=work.call._replace(outer=units.start, outers=len(units)))
