"""The arguments of the kernels that read other sites than they write."""

from collections.abc import Mapping

import numpy as np

from axonal.engine.buffers import ROWS, Array, Buffer
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.codegen.records import Operand, Records
from axonal.engine.cpu.kernels.pooling import Pooling, Warping, emit_pooling, emit_warp
from axonal.engine.cpu.planning.layout import Layout, PerChunk, Placement
from axonal.engine.cpu.runtime.runner import Call
from axonal.engine.ops import Pool, SiteSum, Warp


class GridLowering:
    def __init__(self, layout: Layout, places: Mapping[Buffer, Placement], records: Records):
        self.layout, self.places, self.records = layout, places, records

    def _here(self, buffer: Buffer) -> Operand:
        return self.places[buffer].operand(self.layout.inner_axis(buffer))

    def _first_site(self, buffer: Buffer) -> Operand:
        return self._here(buffer)._replace(site_stride=0, band_stride=0)

    def pool(self, op: Pool) -> Call:
        sites = op.window.readers if op.backward else op.window.sources
        mode, winners = str(op.kind), self._first_site(op.source)
        if op.winners and op.backward:
            mode, winners = "unpool", self._first_site(op.winners)
        elif op.winners:
            mode, winners = "winners", self._here(op.winners)
        return self._pooling(op, mode, sites, self.places[op.source].site_stride, winners)

    def drain(self, op: SiteSum) -> Call:
        assert isinstance(op.source, PerChunk)
        bands, stride = np.arange(op.source.bands)[None], self.places[op.source].band_stride
        return self._pooling(op, "drain", bands, stride, self._first_site(op.source))

    def _pooling(
        self, op: Pool | SiteSum, mode: str, sites: Array, stride: int, winners: Operand
    ) -> Call:
        present = sites >= 0
        numbers = np.argsort(~present, axis=1, kind="stable")[:, : present.sum(1).max()]
        taps = np.stack([np.take_along_axis(sites, numbers, 1) * stride, numbers], axis=2)
        table = np.c_[present.sum(1), taps.reshape(len(sites), -1)]
        *_, outer, inner = self.layout.stored_shape(op.output)
        pooling = Pooling(
            self.records.add(self._here(op.output), self._first_site(op.source), winners),
            outer * inner * self.layout.dtype.itemsize,
            *self.records.add_table(table),
        )
        kernel = compiler.vector_kernel(emit_pooling, self.layout.dtype, mode)
        return Call(kernel, self.records.add(pooling), 0, op.output.shape[1], 0, ROWS)

    def warp(self, op: Warp) -> Call:
        coordinates = self._here(op.down), self._here(op.across)
        warping = Warping(
            self.records.add(self._here(op.output), self._first_site(op.source), *coordinates),
            self.places[op.source].site_stride,
            *op.source.grid,
        )
        kernel = compiler.vector_kernel(emit_warp, self.layout.dtype, op.smooth)
        return Call(kernel, self.records.add(warping), 0, op.output.shape[1], 0, ROWS)
