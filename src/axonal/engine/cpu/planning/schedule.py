"""Orders a pass's work into phases of independent tasks. The threads play no part in it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from axonal.engine.buffers import ROWS, Buffer, Role, round_up
from axonal.engine.cpu.planning.layout import Layout
from axonal.engine.cpu.planning.lowering import Work
from axonal.engine.cpu.runtime.runner import ALL_CHUNKS, Call, When
from axonal.engine.ops import Op

# In vector instructions, about 10 µs: taking a task is then free, and threads finish together.
_TASK_COST = 80_000
# A multiple of every tile's height, and even for the sake of bfloat16 pairs.
_OUTER_STEP = 24
_INNER_STEP = 64
# The right side of a product stays in the second-level cache while the left goes by.
_PANEL_BYTES = 256 * 1024


class Stage(NamedTuple):
    """Ops on one rectangle. The later ones follow the first, piece by piece."""

    ops: Sequence[Op]
    when: When


class PlannedTask(NamedTuple):
    calls: Sequence[Call]
    chunk: int
    when: When
    cost: float


def schedule(
    stages: Sequence[Stage],
    lower: Callable[[Op], Work],
    layout: Layout,
    homes: Mapping[Buffer, Buffer],
) -> list[list[PlannedTask]]:
    """Work on a chunk's rows forms one task until something needs all chunks, or a whole matrix."""
    chains: defaultdict[int, list[Work]] = defaultdict(list)
    pieces: defaultdict[int, list[PlannedTask]] = defaultdict(list)
    # For each buffer, the first phase open to chained work, and to other work, that depends on it.
    after_write: dict[Buffer, tuple[int, int]] = {}
    after_use: dict[Buffer, tuple[int, int]] = {}
    for ops, when in stages:
        works = list(map(lower, ops))
        work = works[0]._replace(cost=sum(each.cost for each in works))
        reads = [homes.get(b, b) for op in ops for b in op.reads]
        writes = [homes.get(b, b) for op in ops for b in op.writes if b.role is not Role.TOTAL]
        chained = ROWS in (work.call.outers, work.call.inners) or any(b.batched for b in writes)
        if (
            layout.chunks == 1
            and work.depth
            and work.total_cost(layout.chunk_rows) > 2 * _TASK_COST
        ):
            chained = False  # With no other chunk to give them, threads share the product.
        chained &= not (work.bands or ops[0].grid)
        bounds = [after_write.get(b) for b in reads] + [after_use.get(b) for b in writes]
        phase = max((bound[not chained] for bound in bounds if bound), default=0)
        opens = (phase if chained else phase + 1, phase + 1)
        for buffer in reads + writes:
            after_use[buffer] = max(opens, after_use.get(buffer, opens))
        after_write.update(dict.fromkeys(writes, opens))
        if chained:
            chains[phase] += works
        elif work.bands:
            pieces[phase] += _band_tasks(
                work, layout.chunks if any(b.batched for b in reads + writes) else 1
            )
        else:
            for call in _cut(work, layout):
                cost = work._replace(call=call).total_cost(layout.pass_rows) * (
                    when != When.RUN_OPENS
                )
                calls = [Call(each.call.kernel, each.call.arguments, *call[2:]) for each in works]
                pieces[phase].append(PlannedTask(calls, ALL_CHUNKS, when, cost))
    # In the order of the chunks, so that each stays with one thread from phase to phase.
    return [
        _chunk_tasks(chains[n], layout) + sorted(pieces[n], key=attrgetter("chunk"))
        for n in sorted({*chains, *pieces})
    ]


def _band_tasks(work: Work, chunks: int) -> list[PlannedTask]:
    kernel, arguments = work.call[:2]
    return [
        PlannedTask(
            [Call(kernel, arguments, *band)], chunk, When.EVERY_PASS, work.cost * band.sites
        )
        for chunk in range(chunks)
        for band in work.bands
    ]


def _chunk_tasks(chain: Sequence[Work], layout: Layout) -> list[PlannedTask]:
    calls = [work.call for work in chain]
    cost = sum(work.total_cost(layout.chunk_rows) for work in chain) / layout.chunk_rows
    return [
        PlannedTask(
            calls, chunk, When.EVERY_PASS, cost * min(layout.chunk_rows, layout.pass_rows - start)
        )
        for chunk, start in enumerate(range(0, layout.pass_rows, layout.chunk_rows))
        if chain
    ]


def _cut(work: Work, layout: Layout) -> Iterator[Call]:
    call = work.call
    count = work.total_cost(layout.pass_rows) / _TASK_COST
    if not work.divisible or count < 2:
        yield call
        return
    columns = work.depth * call.inners * layout.dtype.itemsize / _PANEL_BYTES
    if call.outers < _OUTER_STEP and work.depth:
        columns = count
    inner_ranges = _ranges(call.inners, columns, _INNER_STEP)
    for inner, inners in inner_ranges:
        for outer, outers in _ranges(call.outers, count / len(inner_ranges), _OUTER_STEP):
            yield Call(call.kernel, call.arguments, outer, outers, inner, inners)


def _ranges(size: int, count: float, step: int) -> list[tuple[int, int]]:
    """About `count` starts and lengths that cover `size`."""
    if size == ROWS or count <= 1:
        return [(0, size)]
    length = round_up(int(size / count) or 1, step)
    # A sliver at the end would cost as much of the other side as a whole range.
    starts = range(0, max(1, size - step // 4), length)
    return [(start, end - start) for start, end in pairwise([*starts, size])]
