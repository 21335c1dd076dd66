"""The search and learning of adaptive resonance, on numbers or on bits packed into words.

A panel holds a vector of categories, feature after feature. Each overlap is therefore summed in
the order of the features, and is the same on every CPU.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from axonal.engine.buffers import Array, allocate_block, round_up
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.codegen.emitter import Emitter, Variable
from axonal.engine.cpu.codegen.records import call, on_stack
from axonal.engine.cpu.codegen.target import instruction_set
from axonal.engine.cpu.codegen.values import Value

# This many rows share one reading of the categories. Their sums fit the registers of any CPU.
_TILE_ROWS = 8
# A slice bounds the wait for Ctrl-C, and the memory for coded rows.
_SLICE_OVERLAPS, _SLICE_VALUES, _SLICE_ROWS = 1 << 30, 1 << 19, 4096


class MatchRule(NamedTuple):
    """Among categories with `overlap / norm >= vigilance`, `overlap / (bias + size)` chooses."""

    vigilance: float
    bias: float
    rate: float
    """0 only searches."""
    most_categories: float


class Overlaps(NamedTuple):
    panels: int
    first_panel: int
    end_panel: int
    width: int
    rows: int
    last_row: int
    output: int
    output_stride: int


class Categories:
    """Prototypes of float64, or of uint64 with a feature in each bit, and the size of each."""

    def __init__(self, prototypes: Array, sizes: Array) -> None:
        self._lanes = instruction_set().vector_bytes // prototypes.itemsize
        self.count, self._width = prototypes.shape
        self._panels = np.empty((0, self._width, self._lanes), prototypes.dtype)
        self._sizes = np.empty(0)
        self._reserve(self.count + 1)
        self._panels[self._places()] = prototypes
        self._sizes[: self.count] = sizes

    @property
    def prototypes(self) -> Array:
        return self._panels[self._places()]

    @property
    def sizes(self) -> Array:
        return self._sizes[: self.count].copy()

    @property
    def slice_rows(self) -> int:
        """How many rows to present next."""
        most = min(_SLICE_OVERLAPS // (self.count + 1), _SLICE_VALUES) // self._width
        return round_up(max(1, min(most, _SLICE_ROWS)), _TILE_ROWS)

    def present(self, rows: Array, norms: Array, rule: MatchRule) -> Array:
        """Each row's category, or -1. The rows have the prototypes' width and type."""
        if rule.rate:
            self._reserve(int(min(self.count + len(rows), rule.most_categories)))
        dtype = self._panels.dtype
        number, floats, whole = numba.from_dtype(dtype), numba.float64[::1], numba.int64
        arrays = number[:, :, ::1], floats, number[:, ::1], floats, whole[::1]
        present = compiler.entry_point(_present, whole(whole, whole, _RULE, *arrays))
        overlaps = compiler.vector_kernel(emit_overlaps, np.dtype(np.float64), dtype.kind == "u")
        labels, rule = np.empty(len(rows), np.int64), MatchRule(*map(float, rule))
        self.count = present(
            overlaps, self.count, rule, self._panels, self._sizes, rows, norms, labels
        )
        return labels

    def _places(self) -> tuple[Array, slice, Array]:
        panels, lanes = np.divmod(np.arange(self.count), self._lanes)
        return panels, slice(None), lanes

    def _reserve(self, categories: int) -> None:
        old = self._panels
        if categories > len(self._sizes):
            count = max(-(-categories // self._lanes), 3 * len(old) // 2)
            (self._panels,) = allocate_block([(count, *old.shape[1:])], old.dtype)
            self._panels[: len(old)] = old
            self._sizes = np.resize(self._sizes, count * self._lanes)


_RULE = types.NamedUniTuple(types.float64, len(MatchRule._fields), MatchRule)


def _present(
    kernel: int,
    count: int,
    rule: MatchRule,
    panels: Array,
    sizes: Array,
    rows: Array,
    norms: Array,
    labels: Array,
) -> int:
    _, width, lanes = panels.shape
    overlaps = np.empty((_TILE_ROWS, len(sizes)))
    changed = -1
    for index in range(len(rows)):
        place = index % _TILE_ROWS
        # A new tile needs all panels. Within one, only the panel that just learnt is stale.
        if place == 0 or changed >= 0:
            arguments = Overlaps(
                numba.int64(panels.ctypes.data),
                changed if place else 0,
                changed + 1 if place else (count + lanes - 1) // lanes,
                width,
                numba.int64(rows[index - place].ctypes.data),
                len(rows) - 1 - (index - place),
                numba.int64(overlaps.ctypes.data),
                overlaps.strides[0],
            )
            call(kernel, on_stack(arguments), 0)
        row, norm = rows[index], norms[index]
        winner, best, changed = -1, -np.inf, -1
        hopeless = 0.999 * rule.vigilance * norm  # Spares most categories the divisions.
        for category in range(count if norm else 0):
            overlap = overlaps[place, category]
            if overlap >= hopeless and overlap / norm >= rule.vigilance:
                choice = overlap / (rule.bias + sizes[category])
                if choice > best:
                    winner, best = category, choice
        is_new = winner < 0 and norm > 0 and rule.rate > 0 and count < rule.most_categories
        if is_new:
            winner, count = count, count + 1
        labels[index] = winner
        if winner >= 0 and rule.rate > 0:
            changed = winner // lanes
            prototype = panels[changed, :, winner % lanes]
            sizes[winner] = _learn(prototype, row, norm, rule.rate, is_new)
    return count


def _learn(prototype: Array, row: Array, norm: float, rate: float, is_new: bool) -> float:
    """Moves the prototype towards its intersection with the row, and gives its new size."""
    raise NotImplementedError("Only compiled code calls this.")


@overload(_learn)
def _learn_by_type(prototype: Any, row: Any, norm: Any, rate: Any, is_new: Any) -> Any:
    def on_bits(prototype: Any, row: Any, norm: Any, rate: Any, is_new: Any) -> Any:
        size = 0
        for word in range(len(row)):
            prototype[word] = row[word] if is_new else row[word] & prototype[word]
            size += _count_bits(prototype[word])
        return norm if is_new else float(size)

    def on_numbers(prototype: Any, row: Any, norm: Any, rate: Any, is_new: Any) -> Any:
        size = 0.0
        for feature in range(len(row)):
            old, new = prototype[feature], row[feature]
            if not is_new:
                new = rate * min(old, new) + (1 - rate) * old
            prototype[feature] = new
            size += new
        return size

    return on_bits if row.dtype == types.uint64 else on_numbers


@intrinsic
def _count_bits(typing: Any, word: Any) -> Any:
    return types.int64(word), lambda context, builder, signature, values: builder.ctpop(values[0])


def emit_overlaps(emitter: Emitter, arguments: Value, _: Value, on_bits: bool) -> None:
    """The size of the intersection of each row of a tile with each category of some panels."""
    op = emitter.read(Overlaps, arguments)
    rows = [
        op.rows.pointer() + op.last_row.minimum(index) * op.width * emitter.size
        for index in range(_TILE_ROWS)
    ]
    kind = emitter.bits if on_bits else emitter.vector
    for panel in emitter.range(op.first_panel, op.end_panel):
        offset = panel * emitter.vector_bytes
        start = op.panels.pointer() + offset * op.width
        sums = [Variable(emitter.constant(0).convert("bitcast", kind)) for _ in rows]
        for feature in emitter.range(0, op.width):
            weights = emitter.load_one(start + feature * emitter.vector_bytes, kind)
            for row, total in zip(rows, sums, strict=True):
                value = emitter.splat(emitter.load_one(row + feature * emitter.size, kind.element))
                total.value += (
                    (value & weights).intrinsic("ctpop") if on_bits else value.minimum(weights)
                )
        for index, total in enumerate(sums):
            result = total.value.convert("sitofp", emitter.vector) if on_bits else total.value
            emitter.store(op.output.pointer() + index * op.output_stride + offset, result)
