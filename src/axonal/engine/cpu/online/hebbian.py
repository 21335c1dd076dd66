"""The kernel of Hebb's rule and its relatives, a centred row at a time."""

from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array, allocate_block, padded
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.codegen.emitter import Emitter
from axonal.engine.cpu.codegen.records import Records
from axonal.engine.cpu.codegen.values import Value
from axonal.engine.cpu.online.row_products import dense_sums
from axonal.engine.cpu.online.row_slices import RowSlice, each_row, index_bytes


class _Layer(NamedTuple):
    units: int
    features: int
    unit_stride: int
    weights: int
    mean: int
    residual: int
    sums: int
    factors: int  # Those of `HEBBIAN_RULES`.


class HebbianLayer:
    """Works on a copy of the weights, which have a row for each unit."""

    def __init__(self, weights: Array, mean: Array, factors: tuple[float, float]) -> None:
        units, features = weights.shape
        width = padded(features)
        shapes = [(units, width), (width,), (width,), (units,), (2,)]
        arrays = matrix, own_mean, _, _, own_factors = allocate_block(shapes, weights.dtype)
        self.weights = matrix[:, :features]
        self.weights[...], own_mean[:features], own_factors[...] = weights, mean, factors
        self._records = Records()
        self._arguments = self._records.add(
            _Layer(units, features, matrix.strides[0], *(array.ctypes.data for array in arrays))
        )

    def learn(self, rows: RowSlice) -> None:
        dtype: np.dtype[np.floating] = self.weights.dtype
        kernel = compiler.vector_kernel(_emit_hebbian, dtype, index_bytes(rows.inputs))
        rows.run(kernel, self._arguments, self.weights, target_columns=0)


def _emit_hebbian(emitter: Emitter, arguments: Value, frame: Value, index_size: int) -> None:
    """The residual starts as the centred row, and each unit takes its share off it."""
    layer = emitter.read(_Layer, arguments)
    residual, row_bytes = layer.residual.pointer(), layer.features * emitter.size
    own, earlier = (emitter.load_one(layer.factors.pointer() + n * emitter.size) for n in range(2))
    for row in each_row(emitter, frame, layer.features, index_size):
        for offset, mask in emitter.vectors(layer.features):
            x = 0 if index_size else emitter.load(row.values + offset, mask)
            emitter.store(residual + offset, x - emitter.load(layer.mean.pointer() + offset))
        if index_size:
            for stored in emitter.range(row.start, row.stop):
                feature, value = row.entry(stored)
                place = residual + feature * emitter.size
                emitter.store(place, emitter.load_one(place) + value)
        dense_sums(emitter, layer, residual)
        size = (row.rate() * row.weight()).convert("fptrunc", emitter.number)
        for unit in emitter.range(0, layer.units):
            y = emitter.load_one(layer.sums.pointer() + unit * emitter.size)
            step, own_share, passed_share = (emitter.splat(y * n) for n in (size, own, earlier))
            weights = layer.weights.pointer() + unit * layer.unit_stride
            for offset in emitter.range(0, row_bytes, emitter.vector_bytes):
                old, rest = emitter.load(weights + offset), emitter.load(residual + offset)
                emitter.store(weights + offset, old + step * (rest - own_share * old))
                emitter.store(residual + offset, rest - passed_share * old)
