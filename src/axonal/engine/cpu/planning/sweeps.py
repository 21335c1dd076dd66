"""Ops on a grid run site by site, several in a row, while the site is in the first-level cache."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from axonal.engine.buffers import ROWS, Buffer, Role, Shape
from axonal.engine.cpu.codegen.records import Frame, call, on_stack, read
from axonal.engine.cpu.planning.layout import Layout, PerChunk
from axonal.engine.cpu.runtime.runner import Call
from axonal.engine.fusion import Fused
from axonal.engine.ops import Compound, Convolution, Op, Repeat, Reshape


@dataclass(frozen=True, eq=False)
class Sweep(Compound):
    """Its sites are independent, so bands of them are tasks."""


def as_matrix(op: Op, layout: Layout) -> bool:
    """With one image a batch, the sites are the rows of one matrix, and need no sweep."""
    return (
        not layout.feature_major
        and bool(op.grid)
        and isinstance(op, Fused | Reshape)
        and not any(isinstance(buffer, PerChunk) for buffer in op.writes)
    )


def gradient_shares(op: Op) -> PerChunk | None:
    """Where a convolution's weight gradient goes, if that is what the op computes."""
    product = op.product if isinstance(op, Fused) else None
    if isinstance(product, Convolution) and isinstance(product.output, PerChunk):
        return product.output
    return None


def gather_sweeps(ops: Iterable[Op], layout: Layout) -> list[Op]:
    """Adds an op to the sweep that makes its inputs, unless it reads neighbouring sites."""
    gathered: list[Op] = []
    last_write: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for op in ops:
        waits = [last_write.get(b, -1) for b in op.reads] + [last_use.get(b, -1) for b in op.writes]
        index = max(waits)
        swept = not isinstance(op, Repeat) and (
            gradient_shares(op) or (op.grid and not as_matrix(op, layout))
        )
        host = gathered[index] if swept and index >= 0 else None
        if isinstance(host, Sweep) and _can_join(op, host):
            gathered[index] = Sweep((*host.body, op))
        else:
            index = len(gathered)
            gathered.append(Sweep((op,)) if swept else op)
        last_write.update(dict.fromkeys(op.writes, index))
        last_use.update({b: max(index, last_use.get(b, -1)) for b in op.reads + op.writes})
    return gathered


def _can_join(op: Op, host: Sweep) -> bool:
    shared = set(op.reads) & set(host.writes)
    return (
        bool(op.grid)
        and op.grid == host.grid
        and all(buffer.grid for buffer in shared)
        and shared.isdisjoint(op.reads_around)
    )


def passing_buffers(ops: Sequence[Op], layout: Layout) -> dict[Buffer, int]:
    """The buffers that only one sweep uses, each with that sweep's number of bands."""
    users = Counter(buffer for op in ops for buffer in {*op.reads, *op.writes})
    # A product finds its sides through lists of sites, which know no bands.
    steps = (step for op in ops if isinstance(op, Compound) for step in op.body)
    users.update(step.product.left for step in steps if isinstance(step, Fused) and step.product)
    return {
        buffer: len(bands_of(op, layout))
        for op in ops
        if isinstance(op, Compound)
        for buffer in op.writes
        if buffer.grid
        and buffer.role is Role.SCRATCH
        and users[buffer] == 1
        and buffer not in op.reads_around
    }


class Band(NamedTuple):
    """A task's rectangle, as `sweep` reads it."""

    first_site: int
    sites: int
    number: int
    backward: int = 0


def bands_of(op: Compound, layout: Layout) -> list[Band]:
    if shares := gradient_shares(op.body[0]):
        # Here a site is a group of taps. With few bands, each is a task.
        groups = shares.shape[0] // shares.site_rows
        step = 1 if shares.bands * layout.chunks < layout.sweep_tasks else groups
        return [Band(g, step, n) for n in range(shares.bands) for g in range(0, groups, step)]
    sites = _sites(op.grid)
    if isinstance(op, Repeat):
        return [Band(sites - 1, sites, 0, 1) if op.backward else Band(0, sites, 0)]
    count = layout.bands(sites)
    starts = [sites * number // count for number in range(count + 1)]
    return [Band(starts[n], starts[n + 1] - starts[n], n) for n in range(count)]


def band_sizes(op: Op, bands: Sequence[Band]) -> list[float]:
    """In sites. One counts for less if some of its window's taps lie in the padding."""
    first = op.body[0] if isinstance(op, Sweep) else None
    product = first.product if isinstance(first, Fused) else None
    if not isinstance(product, Convolution):
        return [band.sites for band in bands]
    taps = (product.window.readers if product.transpose_right else product.window.sources) >= 0
    shares = taps.mean(1)
    if isinstance(product.output, PerChunk):
        groups = product.output.shape[0] // product.output.site_rows
        shares = taps.mean(0).reshape(groups, -1).mean(1)
    return [float(shares[band.first_site :][: band.sites].sum()) for band in bands]


def _sites(grid: Shape) -> int:
    return grid[0] * grid[1]


class Body(NamedTuple):
    calls: int
    call_count: int


def sweep(arguments: int, frame_address: int) -> int:
    body, frame = read(Body, arguments, 0), read(Frame, frame_address, 0)
    band = read(Band, frame_address, 0)
    for step in range(band.sites):
        for index in range(body.call_count):
            work = read(Call, body.calls, index)
            at_site = Frame(
                work.outer,
                frame.rows if work.outers == ROWS else work.outers,
                work.inner,
                frame.rows if work.inners == ROWS else work.inners,
                frame.rows,
                frame.first_row,
                frame.chunk,
                band.first_site + (-step if band.backward else step),
                band.number,
                frame.order,
                frame.settings,
                frame.total,
                0,
                0,
            )
            call(work.kernel, work.arguments, on_stack(at_site))
    return 0
