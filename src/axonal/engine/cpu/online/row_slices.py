"""How the kernels that learn from one row at a time are handed their rows, and walk them."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from axonal.engine.buffers import LINE_BYTES, Array
from axonal.engine.cpu.codegen.emitter import Emitter
from axonal.engine.cpu.codegen.records import WORD, WORD_BYTES, Records
from axonal.engine.cpu.codegen.values import Value

DOUBLE = ir.DoubleType()
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
# Shuffled rows are fetched this many rows early. The processor finds the rest of a long one.
_AHEAD, _PREFETCHED_BYTES = 8, 8192
_UNIT_WEIGHTS = {np.dtype(kind): np.ones((1, 1), kind) for kind in (np.float32, np.float64)}


def index_bytes(inputs: Any) -> int:
    """The size of a CSR matrix's indices, and 0 for dense rows."""
    return 0 if isinstance(inputs, np.ndarray) else inputs.indices.itemsize


class RowSlice(NamedTuple):
    """The rows in `order`, each with its float64 rate. Targets and weights are matrices."""

    inputs: Any
    targets: Array
    weights: Array | None
    order: Array
    rates: Array

    def run(self, kernel: int, arguments: int, like: Array, target_columns: int) -> None:
        """Kernels trust their addresses, so this checks the rows against the weights `like`."""
        inputs, targets, weights, order, rates = self
        count, is_sparse = inputs.shape[0], index_bytes(inputs) > 0
        weights = _UNIT_WEIGHTS[like.dtype] if weights is None else weights
        values = inputs.data[None] if is_sparse else inputs
        matrices = values, targets, weights
        if (
            inputs.shape[1] != like.shape[1]
            or any(m.dtype != like.dtype or not m[:1].flags.contiguous for m in matrices)
            or len(targets) != count
            or targets.shape[1] < target_columns
            or len(weights) not in (1, count)
            or not (order.dtype == np.int64 and order.flags.contiguous)
            or not (rates.dtype == np.float64 and len(rates) in (1, len(order)))
        ):
            raise ValueError(f"Expected rows of {like.shape[1]} {like.dtype}, each with a target.")
        places = (
            part
            for array in (*matrices, rates)
            for part in (array.ctypes.data, array.strides[0] * (len(array) > 1))
        )
        parts = (inputs.indices.ctypes.data, inputs.indptr.ctypes.data) if is_sparse else (0, 0)
        records = Records()
        frame = _Places._make((*places, *parts, order.ctypes.data, len(order)))
        _KERNEL(kernel)(arguments, records.add(frame))


class _Places(NamedTuple):
    inputs: int
    input_stride: int
    targets: int
    target_stride: int
    weights: int
    weight_stride: int
    rates: int
    rate_stride: int
    columns: int
    row_starts: int
    order: int
    rows: int


class Row:
    """One row of a slice. A sparse row's entries are those from `start` to `stop`."""

    def __init__(self, emitter: Emitter, places: Any, position: Value, index_size: int) -> None:
        self._emitter, self._places, self._index_size = emitter, places, index_size
        self.position = position
        entry = places.order.pointer() + position.minimum(places.rows - 1) * WORD_BYTES
        self._number = number = emitter.load_one(entry, WORD)
        self.values = places.inputs.pointer() + number * places.input_stride
        self.targets = places.targets.pointer() + number * places.target_stride
        self._weight = places.weights.pointer() + number * places.weight_stride
        if index_size:
            self.start, self.stop = (self._index(places.row_starts, number + n) for n in range(2))

    def weight(self) -> Value:
        return self._emitter.load_one(self._weight).convert("fpext", DOUBLE)

    def rate(self) -> Value:
        places = self._places
        return self._emitter.load_one(
            places.rates.pointer() + self.position * places.rate_stride, DOUBLE
        )

    def entry(self, stored: Value) -> tuple[Value, Value]:
        """The column and the value."""
        value = self._emitter.load_one(self.values + stored * self._emitter.size)
        return self._index(self._places.columns, stored), value

    def _index(self, array: Value, position: Value) -> Value:
        entry = array.pointer() + position * self._index_size
        return self._emitter.load_one(entry, ir.IntType(8 * self._index_size)).convert("zext", WORD)

    def prefetch_scalars(self) -> None:
        self.targets.prefetch()
        self._weight.prefetch()
        if self._index_size:
            (self._places.row_starts.pointer() + self._number * self._index_size).prefetch()

    def prefetch_values(self, features: Value) -> None:
        emitter = self._emitter
        start, stop = (
            (self.start, self.stop) if self._index_size else (emitter.integer(0), features)
        )
        arrays = (self.values, emitter.size), (self._places.columns.pointer(), self._index_size)
        for array, size in arrays[: 2 if self._index_size else 1]:
            length = ((stop - start) * size).minimum(_PREFETCHED_BYTES)
            for offset in emitter.range(0, length + (LINE_BYTES - 1), LINE_BYTES):
                (array + (start * size + offset)).prefetch()


def each_row(emitter: Emitter, frame: Value, features: Value, index_size: int) -> Iterator[Row]:
    places = emitter.read(_Places, frame)
    for position in emitter.range(0, places.rows):
        Row(emitter, places, position + 2 * _AHEAD, index_size).prefetch_scalars()
        Row(emitter, places, position + _AHEAD, index_size).prefetch_values(features)
        yield Row(emitter, places, position, index_size)
