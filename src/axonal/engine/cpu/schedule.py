"""Orders a pass's work into phases of independent tasks. The threads play no part in it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from axonal.engine.buffers import ROWS, WIDEST_VECTOR, Buffer, Role, round_up
from axonal.engine.cpu.layout import Layout
from axonal.engine.cpu.lowering import Work
from axonal.engine.cpu.runner import ALL_CHUNKS, Call
from axonal.engine.ops import Op

# In vector instructions, about 10 µs: taking a task is then free, and threads finish together.
_TASK_COST = 80_000
# A multiple of every tile's height, and even for the sake of bfloat16 pairs.
_OUTER_STEP = 24
_INNER_STEP = 64
# The right side of a product stays in the second-level cache while the left goes by.
_PANEL_BYTES = 256 * 1024


class Item(NamedTuple):
    op: Op
    work: Work
    closing: bool


class PlannedTask(NamedTuple):
    calls: Sequence[Call]
    chunk: int
    closing: bool


def cost_of(work: Work, rows: int) -> float:
    outers, inners = (rows if n == ROWS else n for n in (work.call.outers, work.call.inners))
    return work.cost * outers * round_up(inners, WIDEST_VECTOR) / WIDEST_VECTOR


def schedule(items: Sequence[Item], layout: Layout) -> list[list[PlannedTask]]:
    """Work on a chunk's rows forms one task until something needs all chunks, or a whole matrix."""
    chains: defaultdict[int, list[Call]] = defaultdict(list)
    pieces: defaultdict[int, list[PlannedTask]] = defaultdict(list)
    # For each buffer, the first phase open to chained work, and to other work, that depends on it.
    after_write: dict[Buffer, tuple[int, int]] = {}
    after_use: dict[Buffer, tuple[int, int]] = {}
    for op, work, closing in items:
        chained = ROWS in (work.call.outers, work.call.inners) or any(b.batched for b in op.writes)
        if layout.chunks == 1 and work.depth and cost_of(work, layout.chunk_rows) > 2 * _TASK_COST:
            chained = False  # With no other chunk to give them, threads share the product.
        writes = [buffer for buffer in op.writes if buffer.role is not Role.TOTAL]
        bounds = [after_write.get(b) for b in op.reads] + [after_use.get(b) for b in writes]
        phase = max((bound[not chained] for bound in bounds if bound), default=0)
        opens = (phase if chained else phase + 1, phase + 1)
        for buffer in (*op.reads, *writes):
            after_use[buffer] = max(opens, after_use.get(buffer, opens))
        after_write.update(dict.fromkeys(writes, opens))
        if chained:
            chains[phase].append(work.call)
        else:
            pieces[phase] += [PlannedTask([c], ALL_CHUNKS, closing) for c in _cut(work, layout)]
    return [
        [PlannedTask(chains[phase], c, False) for c in range(layout.chunks) if chains[phase]]
        + pieces[phase]
        for phase in sorted({*chains, *pieces})
    ]


def _cut(work: Work, layout: Layout) -> Iterator[Call]:
    call = work.call
    count = cost_of(work, layout.pass_rows) / _TASK_COST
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
    return [(start, min(length, size - start)) for start in range(0, size, length)]
