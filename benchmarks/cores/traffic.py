"""Counts the bytes that a task must fetch from other cores."""

from collections.abc import Iterator

import numpy as np

from axonal.engine.buffers import LINE_BYTES, ROWS, Buffer
from axonal.engine.cpu.planning.layout import PerChunk, paired_axis
from axonal.engine.cpu.planning.lowering import Work
from axonal.engine.cpu.planning.phases import PlannedTask
from axonal.engine.cpu.planning.plan import PreparedPlan
from axonal.engine.cpu.planning.rewrites import ChunkSum, orient
from axonal.engine.cpu.planning.sweeps import Band, gradient_shares
from axonal.engine.cpu.runtime.runner import ALL_CHUNKS
from axonal.engine.fusion import Fused
from axonal.engine.ops import Convolution, Copy, Op, Pool, Reduce, Reshape, SiteSum

_ALL = slice(None)
Region = list[slice]
"""Of a matrix: its rows, and its columns."""


class Caches:
    """Knows which cores hold each cache line. No cache is ever full: task times include that."""

    def __init__(self, plan: PreparedPlan) -> None:
        self._places, self._layout = plan.memory.places, plan.layout
        self._holders: dict[Buffer, np.ndarray] = {}

    def fetched_bytes(self, task: PlannedTask, core: int) -> int:
        """A line must be fetched if another core has written it since this one last had it."""
        own, lines = np.uint64(1 << core), 0
        for work in task.works:
            for buffer, matrices, region, writes in self._accesses(work):
                holders = self._holders_of(buffer)
                chunks = task.chunk if buffer.batched and task.chunk != ALL_CHUNKS else _ALL
                matrices = matrices if holders.shape[1] > 1 else _ALL
                place = chunks, matrices, *self._lines(buffer, region)
                if writes:
                    holders[place] = own
                else:
                    lines += np.count_nonzero(holders[place] & own == 0)
                    holders[place] |= own
        return int(lines) * LINE_BYTES

    def _holders_of(self, buffer: Buffer) -> np.ndarray:
        """For each line, a bit for each core."""
        if buffer not in self._holders:
            *others, inner = self._layout.stored_shape(buffer)
            lines = -(-inner * self._layout.dtype.itemsize // LINE_BYTES)
            self._holders[buffer] = np.full((*others, lines), ~np.uint64(0))
        return self._holders[buffer]

    def _lines(self, buffer: Buffer, region: Region) -> Region:
        inner, steps = self._layout.inner_axis(buffer), [1, 1]
        steps[inner] = LINE_BYTES // self._layout.dtype.itemsize
        if (paired := paired_axis(buffer)) is not None:
            steps[paired] *= 2
        lines = [
            _ALL if size == 1 or part == _ALL else slice(part.start // step, -(-part.stop // step))
            for size, part, step in zip(buffer.shape, region, steps, strict=True)
        ]
        return [lines[1 - inner], lines[inner]]

    def _accesses(self, work: Work) -> Iterator[tuple[Buffer, object, Region, bool]]:
        """Each buffer, its sites or bands, the region, and whether the op writes there."""
        band = Band(*work.call[2:6]) if work.body else None
        for step in work.body or [work]:
            op, region = step.op, self._region(step)
            for writes, buffers in enumerate((op.reads, op.writes)):
                for buffer in filter(self._places.__contains__, buffers):
                    used = self._used(op, buffer, region, band)
                    yield buffer, _matrices(op, buffer, band), used, bool(writes)

    def _region(self, work: Work) -> Region:
        """The call's rectangle."""
        op = work.op
        if not isinstance(op, Fused | Copy | Pool | SiteSum | Reduce):
            return [_ALL, _ALL]
        outer, inner = (
            _ALL if count == ROWS else slice(start, start + count)
            for start, count in (work.call[2:4], work.call[4:6])
        )
        by_rows = self._layout.inner_axis(op.shape if isinstance(op, Fused) else op.source)
        return [outer, inner] if by_rows else [inner, outer]

    def _used(self, op: Op, buffer: Buffer, region: Region, band: Band | None) -> Region:
        if isinstance(op, Copy):
            start = op.source_start if buffer is op.source else op.output_start
            return [region[0], slice(region[1].start + start, region[1].stop + start)]
        if band and isinstance(op, Reshape) and not buffer.grid:
            return [_ALL, _side_by_side(band, min(op.source.shape[1], op.output.shape[1]))]
        if band and buffer is (shares := gradient_shares(op)):
            return [_side_by_side(band, shares.site_rows), _ALL]
        product = op.product if isinstance(op, Fused) else None
        if product is None or isinstance(product, ChunkSum) or buffer not in product.reads:
            return region
        side = next(s for s in orient(product, self._layout)[:2] if s.buffer is buffer)
        part = region[side.field == "right"]
        if band and buffer is product.right and product.transpose_right and part != _ALL:
            return [_ALL, _ALL]  # A slice of each tap's rows, taken here to be all of them.
        return [_ALL, part] if side.depth_axis == 0 else [part, _ALL]


def _side_by_side(band: Band, width: int) -> slice:
    return slice(band.first_site * width, (band.first_site + band.sites) * width)


def _matrices(op: Op, buffer: Buffer, band: Band | None) -> object:
    """The buffer's sites, or its bands, that the op uses."""
    if band is None:
        return _ALL
    if isinstance(buffer, PerChunk):
        return band.number
    windowed = op.product if isinstance(op, Fused) and op.product else op
    if shares := gradient_shares(op):
        length = -(-windowed.right.sites // shares.bands)
        sites = np.arange(windowed.right.sites)[band.number * length :][:length]
        around = buffer is windowed.left
    else:
        sites = band.first_site + np.arange(band.sites) * (-1 if band.backward else 1)
        around = buffer in op.reads_around
    if not around:
        return sites
    if not isinstance(windowed, Convolution | Pool):
        return _ALL
    backward = windowed.backward if isinstance(windowed, Pool) else windowed.transpose_right
    taps = (windowed.window.readers if backward else windowed.window.sources)[sites]
    return np.unique(taps[taps >= 0])
