"""Turns a program into launches. A new op needs a kernel, and one case in `LaunchPlan._lower`."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import triton

from axonal.engine import ops
from axonal.engine.buffers import ROWS, Buffer, NumberType, Role, Shape
from axonal.engine.fusion import Fused, fuse
from axonal.engine.gpu.kernels import batches, grids, products
from axonal.engine.gpu.kernels import rows as row_kernels
from axonal.engine.gpu.kernels.addressing import BLOCK, Extent
from axonal.engine.gpu.kernels.fused import Access, fused_kernel
from axonal.engine.gpu.launch import Argument, Launch, Variant
from axonal.engine.gpu.layout import QUAD, DeviceLayout, Place, Taps, quads
from axonal.engine.program import Program

# A tile's side and depth. Large ones gain once there is one for each of an H100's 132 processors.
_SMALL_TILE, _LARGE_TILE, _LARGE_TILES_FROM = (32, 64), (64, 32), 132
_FILTER_TILES = (32, 64), (64, 64)
# The gradient of a convolution's filters is cut into bands of sites, to give this many blocks.
_FILTER_BLOCKS = 400
_NOWHERE = Place(0, 0, 0)
_RECORD = Buffer(())
"""Stands for the record of the run among what a launch reads and writes."""


class LaunchPlan:
    """The layout of a program, with its arrays first, and the launches of a step."""

    def __init__(self, program: Program, arrays: Iterable[Buffer]) -> None:
        if any(feed.role is Role.SPARSE_FEED for feed in program.feeds):
            raise ValueError('device="cuda" takes dense input only. Use device="cpu".')
        self.program, self._ops = program, fuse(program.ops)
        # The interpreter has no tensor cores.
        self._tf32 = not (program.full_precision or triton.knobs.runtime.interpret)
        self.layout = DeviceLayout(program.batch_size, arrays)
        self.array_quads = self.layout.size
        for setting in program.settings:
            self.layout.place(setting)
        self._own_buffers: dict[ops.Op, Buffer] = {}
        self._rows, self._members = program.batch_size, 1
        self._full_step = self.launches(program.batch_size, 1)  # This completes the layout.

    @cached_property
    def signature(self) -> Hashable:
        """Equal for plans that differ only in their constants, and so can share their launches."""
        layout = self.layout
        places = [(b.role, b.shape, b.grid, place) for b, place in layout.places.items()]
        return *places, *layout.windows, *(launch.signature for launch in self._full_step)

    def launches(self, rows: int, members: int) -> list[Launch]:
        """One step on a batch of `rows` rows."""
        self._rows, self._members = rows, members
        settings = self.program.settings
        given = rows, self.array_quads, len(settings)
        found = [Launch(batches.begin_step, 1, given, (), (), (*settings, _RECORD))]
        for op in self._ops:
            found += self._lower(op, range(math.prod(op.grid)))
        return found

    def _extent(self, shape: Shape, sites: range = range(1)) -> Extent:
        rows, columns = (self._rows if size == ROWS else size for size in shape or (1, 1))
        return Extent(rows, columns, sites.start)

    def _lower(self, op: ops.Op, sites: range) -> Iterator[Launch]:
        place = self.layout.place

        def launch(
            kernel: triton.JITFunction, blocks: int, *given: Argument, variant: Variant = ()
        ) -> Launch:
            reads_record = kernel in (batches.gather, batches.write_feed, batches.row_numbers)
            reads = (*op.reads, _RECORD) if reads_record else op.reads
            return Launch(kernel, blocks, given, variant, reads, op.writes)

        def on_cells(
            kernel: triton.JITFunction, shape: Shape, *given: Argument, variant: Variant = ()
        ) -> Launch:
            extent = self._extent(shape, sites)
            blocks = len(sites) * _blocks(extent.rows * extent.columns, BLOCK.value)
            return launch(kernel, blocks, extent, *given, variant=variant)

        match op:
            case ops.Repeat():
                for site in reversed(sites) if op.backward else sites:
                    for inner in op.body:
                        yield from self._lower(inner, range(site, site + 1))
            case Fused():
                yield from self._lower_fused(op, sites)
            case ops.Copy() if op.source.is_feed:
                feed = self._feed(op.source, op.source_start)
                given = (ROWS, op.width), feed, place(op.output), op.output_start
                yield on_cells(
                    batches.gather, *given, variant=(op.source.number_type is NumberType.BYTE,)
                )
            case ops.Copy() if op.output.is_feed:
                source, feed = place(op.source), self._feed(op.output, op.output_start)
                yield on_cells(batches.write_feed, (ROWS, op.width), source, op.source_start, feed)
            case ops.Copy():
                ends = place(op.source), op.source_start, place(op.output), op.output_start
                yield on_cells(row_kernels.copy, (op.output.shape[0], op.width), *ends)
            case ops.RowNumbers():
                yield on_cells(batches.row_numbers, op.output.shape, place(op.output))
            case ops.Reduce():
                extent = self._extent(op.source.shape, sites)
                blocks = len(sites) * _blocks(extent.rows, row_kernels.REDUCED_ROWS.value)
                sides = extent, place(op.source), place(op.output)
                yield launch(row_kernels.reduce, blocks, *sides, variant=(op.kind == "max",))
            case ops.Lookup():
                table, values = op.source, op.output
                if op.mode == "gradient":
                    table, values, extent = values, table, self._extent(values.shape)
                    yield launch(row_kernels.clear, _quad_blocks(extent), extent, place(table))
                stride = 0 if op.shared else op.width
                described = row_kernels.LookupTable(place(table), table.shape[0], op.width, stride)
                operands = place(op.positions), described, place(values)
                yield on_cells(row_kernels.look_up, values.shape, *operands, variant=(op.mode,))
            case ops.Pool():
                extent = self._extent(op.output.shape, sites)
                yield launch(
                    grids.pool,
                    len(sites) * _quad_blocks(extent),
                    extent,
                    self.layout.taps(op.window, op.backward),
                    *map(place, (op.source, op.output, op.winners or op.output)),
                    variant=(op.kind == "max" and not op.backward, op.winners is not None),
                )
            case ops.SiteSum():
                size = self._extent(op.output.shape).rows * place(op.output).row_stride
                blocks = _blocks(size * QUAD, grids.SUMMED_CELLS.value)
                places = place(op.source), place(op.output)
                yield launch(grids.site_sum, blocks, size, op.source.sites, *places)
            case ops.Reshape():
                sites, width = range(1), op.output.shape[1]
                ends = place(op.source), op.source.shape[1], place(op.output), width
                yield on_cells(grids.reshape, (ROWS, op.output.sites * width), *ends)
            case ops.Warp():
                yield on_cells(
                    grids.warp,
                    op.output.shape,
                    place(op.source),
                    *op.source.grid,
                    *map(place, (op.down, op.across, op.output)),
                    variant=(op.smooth,),
                )
            case _:
                raise TypeError(f"Unknown op {op!r}.")

    def _feed(self, feed: Buffer, start: int) -> batches.FeedColumns:
        return batches.FeedColumns(self.program.feeds.index(feed), feed.shape[1], start)

    def _lower_fused(self, op: Fused, sites: range) -> Iterator[Launch]:
        values = np.array([*op.constants, 0.0])
        constants = self._own_buffers.setdefault(
            op, Buffer((1, len(values)), Role.CONSTANT, values)
        )
        if isinstance(op.product, ops.Convolution) and op.product.transpose_left:
            yield from self._lower_filters_gradient(op.product)
            op = replace(op, product=None)
        inputs = tuple(_access(op, buffer) for buffer in op.inputs)
        outputs = tuple(Access.TOTAL if b.role is Role.TOTAL else Access.CELLS for b in op.outputs)
        operands = tuple(
            _NOWHERE if access in (Access.PRODUCT, Access.TOTAL) else self.layout.place(buffer)
            for buffer, access in zip(op.inputs + op.outputs, inputs + outputs, strict=True)
        )
        kernel, extent = fused_kernel(op.formula, inputs, outputs), self._extent(op.shape, sites)
        given = extent, self.layout.place(constants), operands
        writes = [buffer for buffer in op.outputs if buffer.role is not Role.TOTAL]
        if (product := op.product) is None:
            yield Launch(kernel, len(sites) * _quad_blocks(extent), given, (), op.reads, writes)
            return
        many = self._members * len(sites) * _tiles(extent, _LARGE_TILE) >= _LARGE_TILES_FROM
        tile = _LARGE_TILE if many and _fills_large_tiles(extent) else _SMALL_TILE
        windowed = isinstance(product, ops.Convolution)
        form = product.transpose_left, product.transpose_right, windowed, self._tf32
        yield Launch(
            kernel,
            len(sites) * _tiles(extent, tile),
            (*given, self._factors(product)),
            (*form, *tile),
            op.reads,
            writes,
            alternatives=[(*form, *_SMALL_TILE), (*form, *_LARGE_TILE)],
        )

    def _factors(self, op: ops.MatMul) -> products.Factors:
        taps = Taps(0, 1)
        if isinstance(op, ops.Convolution):
            taps = self.layout.taps(op.window, op.transpose_right)
        depth = self._rows if op.depth == ROWS else op.depth
        return products.Factors(
            self.layout.place(op.left), self.layout.place(op.right), depth, taps
        )

    def _lower_filters_gradient(self, op: ops.Convolution) -> Iterator[Launch]:
        extent, sites = Extent(op.left.shape[1], op.right.shape[1]), op.right.sites
        tile = _FILTER_TILES[1 if _fills_large_tiles(extent) else 0]
        tiles = op.window.taps * _tiles(extent, tile)
        band_sites = _blocks(sites, _blocks(_FILTER_BLOCKS, tiles))
        bands = _blocks(sites, band_sites)
        sums = self._own_buffers.setdefault(op, Buffer(op.output.shape, grid=(bands, 1)))
        given = extent, self._factors(op), sites, band_sites, self.layout.place(sums)
        kernel = products.filters_gradient
        variants = [(self._tf32, *each) for each in _FILTER_TILES]
        yield Launch(kernel, bands * tiles, given, (self._tf32, *tile), op.reads, [sums], variants)
        yield from self._lower(ops.SiteSum(op.output, sums), range(1))


def _access(op: Fused, buffer: Buffer) -> Access:
    if op.product and buffer is op.product.output:
        return Access.PRODUCT
    if not buffer.shape:
        return Access.NUMBER
    all_rows, all_columns = (a == b for a, b in zip(buffer.shape, op.shape, strict=True))
    if all_columns:
        return Access.CELLS if all_rows else Access.ROW
    return Access.COLUMN if all_rows else Access.NUMBER


def _blocks(count: int, size: int) -> int:
    return -(-count // size)


def _quad_blocks(extent: Extent) -> int:
    return _blocks(extent.rows * quads(extent.columns), BLOCK.value)


def _tiles(extent: Extent, tile: Sequence[int]) -> int:
    return _blocks(extent.rows, tile[0]) * _blocks(extent.columns, tile[0])


def _fills_large_tiles(extent: Extent) -> bool:
    return min(extent.rows, extent.columns) > _SMALL_TILE[0]
