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
        return self.places[buffer].operand(
            self.layout.inner_axis(buffer), self.layout.access(buffer)
        )

    def _first_site(self, buffer: Buffer) -> Operand:
        return self._here(buffer)._replace(site_stride=0, band_stride=0)

    def pool(self, op: Pool) -> Call:
        sites = op.window.readers if op.backward else op.window.sources
        mode = str(op.kind) if op.winners is None else "unpool" if op.backward else "winners"
        return self._pooling(op, mode, sites, op.winners or op.source)

    def drain(self, op: SiteSum) -> Call:
        assert isinstance(op.source, PerChunk)
        return self._pooling(op, "drain", np.arange(op.source.bands)[None], op.source)

    def _pooling(self, op: Pool | SiteSum, mode: str, sites: Array, winners: Buffer) -> Call:
        present = sites >= 0
        numbers = np.argsort(~present, axis=1, kind="stable")[:, : present.sum(1).max()]
        tapped = np.take_along_axis(sites, numbers, 1)
        places = self.places[op.source], self.places[winners]
        strides = (place.band_stride if mode == "drain" else place.site_stride for place in places)
        taps = np.stack([*(tapped * stride for stride in strides), numbers], axis=2)
        table = np.c_[present.sum(1), taps.reshape(len(sites), -1)]
        at_winners = self._here(winners) if mode == "winners" else self._first_site(winners)
        operands = self.records.add(self._here(op.output), self._first_site(op.source), at_winners)
        arguments = self.records.add(Pooling(operands, *self.records.add_table(table)))
        accesses = map(self.layout.access, (op.output, op.source, winners))
        kernel = compiler.vector_kernel(emit_pooling, self.layout.dtype, mode, *accesses)
        rectangle = (0, op.output.shape[1]), (0, ROWS)
        outer, inner = rectangle if self.layout.feature_major else rectangle[::-1]
        return Call(kernel, arguments, *outer, *inner)

    def warp(self, op: Warp) -> Call:
        coordinates = self._here(op.down), self._here(op.across)
        warping = Warping(
            self.records.add(self._here(op.output), self._first_site(op.source), *coordinates),
            self.places[op.source].site_stride,
            *op.source.grid,
        )
        kernel = compiler.vector_kernel(emit_warp, self.layout.dtype, op.smooth)
        return Call(kernel, self.records.add(warping), 0, op.output.shape[1], 0, ROWS)
