"""The kernel in which all units of one layer descend a loss, a row at a time."""

import operator
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from llvmlite import ir

from axonal.engine.cpu.codegen.emitter import Emitter, Variable
from axonal.engine.cpu.codegen.functions import primitives
from axonal.engine.cpu.codegen.records import WORD_BYTES
from axonal.engine.cpu.codegen.values import Value
from axonal.engine.cpu.online import row_products
from axonal.engine.cpu.online.row_slices import DOUBLE, Row, each_row
from axonal.formulas.tracing import Formula

Kept: TypeAlias = Literal["nothing", "sum", "pocket", "gradient"]
"""Beside the weights: their sum over all rows, the weights that went longest without a change,
or the sum of the steps, which then leave the weights alone."""

# The sum over the rows is a difference of terms that grow as the scale shrinks.
_LEAST_SCALE, _LEAST_SUMMED_SCALE = 1e-6, 1e-2


class Layer(NamedTuple):
    """Three matrices with the same strides and size, then arrays with a number for each unit."""

    units: int
    features: int
    unit_stride: int
    feature_stride: int
    matrix_bytes: int
    first_target: int  # As an offset into a row of targets.
    weights: int
    kept_weights: int
    paid: int  # What the L1 penalty has added to each weight.
    labels: int
    biases: int
    kept_biases: int
    sums: int
    steps: int
    losses: int  # This and the rest are float64.
    updates: int
    runs: int
    longest_runs: int
    settings: int


class Settings(NamedTuple):
    bias: float  # 1, or 0 to leave the biases alone.
    l2: float
    l1: float
    owed: float  # What the L1 penalty could have taken from a weight so far.


class Variant(NamedTuple):
    formula: Formula  # Gives the loss and its derivative.
    inputs: tuple[int, ...]  # Which of the loss's arguments the formula reads.
    constants: tuple[float, ...]
    softmax: bool
    labelled: bool
    truncates: bool
    kept: Kept
    unit_lanes: int
    index_size: int


def emit_descent(emitter: Emitter, arguments: Value, frame: Value, variant: Variant) -> None:
    _Descent(emitter, arguments, variant).emit(frame)


class _Descent:
    """The true weights are the stored ones times `scale`, so that decay touches none of them.

    Their sum over the rows is the kept matrix plus the stored weights times `scales`.
    """

    def __init__(self, emitter: Emitter, arguments: Value, variant: Variant) -> None:
        self.emitter, self.variant = emitter, variant
        self.by_unit = row_products.narrowed(emitter, variant.unit_lanes)
        self.layer = emitter.read(Layer, arguments)
        self.bias, self.l2, self.l1, owed = (
            emitter.load_one(self.layer.settings.pointer() + n * WORD_BYTES, DOUBLE)
            for n in range(len(Settings._fields))
        )
        self.owed, self.scale, self.scales, self.rows_seen = (
            Variable(owed.like(start)) for start in (owed, 1, 0, 0)
        )

    def emit(self, frame: Value) -> None:
        emitter, layer, kept = self.emitter, self.layer, self.variant.kept
        for row in each_row(emitter, frame, layer.features, self.variant.index_size):
            if self.variant.index_size:
                row_products.sparse_sums(self.by_unit, layer, row)
            else:
                row_products.dense_sums(emitter, layer, row.values)
            self._find_steps(row)
            if kept == "pocket":
                self._fill_pocket()
            self.scale.value *= (1 - row.rate() * self.l2).maximum(0)
            self.owed.value += row.rate() * self.l1
            least = _LEAST_SUMMED_SCALE if kept == "sum" else _LEAST_SCALE
            with emitter.when(self.scale.value < least):
                self._settle()
            self._move_biases()
            self._move_weights(row)
            self.scales.value += self.scale.value
            self.rows_seen.value += 1
        with emitter.when((self.scale.value != 1) | (kept == "sum")):
            self._settle()

    def _unit_vectors(self) -> Iterator[tuple[Value, Value]]:
        """The offset of each vector of units, and the mask of those that are not padding."""
        by_unit = self.by_unit
        for unit in by_unit.range(0, self.layer.units, by_unit.lanes):
            count = by_unit.integer(1) if by_unit.lanes == 1 else self.layer.units - unit
            yield unit * by_unit.size, by_unit.first_lanes(count)

    def _summed_input(self, offset: Value) -> Value:
        by_unit, layer = self.by_unit, self.layer
        sums, biases = (by_unit.load(a.pointer() + offset) for a in (layer.sums, layer.biases))
        return sums * _spread(by_unit, self.scale.value) + biases

    def _find_steps(self, row: Row) -> None:
        by_unit, layer, variant = self.by_unit, self.layer, self.variant
        functions = primitives(by_unit)
        constants = list(map(by_unit.constant, variant.constants))
        shift, log_total = self._softmax_parts() if variant.softmax else (None, None)
        weight, size = (_spread(by_unit, n) for n in (row.weight(), -row.rate() * row.weight()))
        for offset, mask in self._unit_vectors():
            given = [self._summed_input(offset)]
            if variant.softmax:
                log_probability = given[0] - shift - log_total
                given = [log_probability, functions["exp"](log_probability)]
            if variant.labelled:
                label = by_unit.splat(by_unit.load_one(row.targets))
                given += [functions["equal"](by_unit.load(layer.labels.pointer() + offset), label)]
            else:
                given += [by_unit.load(row.targets + (layer.first_target + offset), mask)]
            inputs = [given[n] for n in variant.inputs]
            loss, derivative = variant.formula.evaluate(inputs, constants, functions)
            steps = mask.choose(size * derivative, 0)
            by_unit.store(layer.steps.pointer() + offset, steps)
            self._tally(layer.losses, offset, loss * weight)
            self._tally(layer.updates, offset, (steps != 0).choose(by_unit.constant(1), 0))

    def _softmax_parts(self) -> tuple[Value, Value]:
        """The largest summed input, and the logarithm of the denominator after that shift."""
        by_unit, functions = self.by_unit, primitives(self.by_unit)
        largest, total = (Variable(by_unit.constant(n)) for n in (-float("inf"), 0))
        for offset, mask in self._unit_vectors():
            value = largest.value
            largest.value = mask.choose(self._summed_input(offset).maximum(value), value)
        shift = by_unit.splat(by_unit.fold(largest.value, Value.maximum))
        for offset, mask in self._unit_vectors():
            total.value += mask.choose(functions["exp"](self._summed_input(offset) - shift), 0)
        return shift, functions["log"](by_unit.splat(by_unit.fold(total.value, operator.add)))

    def _tally(self, array: Value, offset: Value, values: Value) -> None:
        kind = ir.VectorType(DOUBLE, self.by_unit.lanes)
        place = array.pointer() + offset * (WORD_BYTES // self.emitter.size)
        self.emitter.store(
            place, self.emitter.load_one(place, kind) + values.convert("fpext", kind)
        )

    def _fill_pocket(self) -> None:
        emitter, layer = self.emitter, self.layer
        scale = self.scale.value.convert("fptrunc", emitter.number)
        for unit in emitter.range(0, layer.units):
            places = [a.pointer() + unit * WORD_BYTES for a in (layer.runs, layer.longest_runs)]
            run, longest = (emitter.load_one(place, DOUBLE) for place in places)
            ends = emitter.load_one(layer.steps.pointer() + unit * emitter.size) != 0
            emitter.store(places[0], ends.choose(0, run + 1))
            with emitter.when(ends & (run > longest)):
                emitter.store(places[1], run)
                bias = emitter.load_one(layer.biases.pointer() + unit * emitter.size)
                emitter.store(layer.kept_biases.pointer() + unit * emitter.size, bias)
                for feature in emitter.range(0, layer.features):
                    offset = unit * layer.unit_stride + feature * layer.feature_stride
                    weight = emitter.load_one(layer.weights.pointer() + offset)
                    emitter.store(layer.kept_weights.pointer() + offset, weight * scale)

    def _move_biases(self) -> None:
        by_unit, layer, kept = self.by_unit, self.layer, self.variant.kept
        for offset, _ in self._unit_vectors():
            change = by_unit.load(layer.steps.pointer() + offset) * _spread(by_unit, self.bias)
            _add(by_unit, layer.kept_biases if kept == "gradient" else layer.biases, offset, change)
            if kept == "sum":
                _add(
                    by_unit,
                    layer.kept_biases,
                    offset,
                    change * _spread(by_unit, -self.rows_seen.value),
                )

    def _move_weights(self, row: Row) -> None:
        layer, variant = self.layer, self.variant
        emitter, changes = self.emitter, row_products.dense_changes
        if variant.index_size:
            emitter, changes = self.by_unit, row_products.sparse_changes
        scale, inverse, scales, owed = (
            _spread(emitter, n)
            for n in (self.scale.value, 1 / self.scale.value, -self.scales.value, self.owed.value)
        )
        moved = (layer.kept_weights if variant.kept == "gradient" else layer.weights).pointer()
        for offset, x, steps in changes(emitter, layer, row, variant.truncates):
            old = emitter.load(moved + offset)
            new = old + x * (steps * inverse)
            if variant.truncates:
                # The cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009).
                free, paid = new, emitter.load(layer.paid.pointer() + offset)
                lowered = (free - (owed + paid) * inverse).maximum(0)
                raised = (free + (owed - paid) * inverse).minimum(0)
                new = (free > 0).choose(lowered, (free < 0).choose(raised, free))
                emitter.store(layer.paid.pointer() + offset, paid + scale * (new - free))
            emitter.store(moved + offset, new)
            if variant.kept == "sum":
                _add(emitter, layer.kept_weights, offset, (new - old) * scales)

    def _settle(self) -> None:
        """Applies what is still pending to the stored weights and to the kept sums."""
        emitter, by_unit, layer = self.emitter, self.by_unit, self.layer
        for offset in emitter.range(0, layer.matrix_bytes, emitter.vector_bytes):
            weights = emitter.load(layer.weights.pointer() + offset)
            emitter.store(
                layer.weights.pointer() + offset, weights * _spread(emitter, self.scale.value)
            )
            if self.variant.kept == "sum":
                _add(
                    emitter,
                    layer.kept_weights,
                    offset,
                    weights * _spread(emitter, self.scales.value),
                )
        if self.variant.kept == "sum":
            for offset, _ in self._unit_vectors():
                biases = by_unit.load(layer.biases.pointer() + offset)
                _add(
                    by_unit,
                    layer.kept_biases,
                    offset,
                    biases * _spread(by_unit, self.rows_seen.value),
                )
        for variable, start in ((self.scale, 1), (self.scales, 0), (self.rows_seen, 0)):
            variable.value = variable.value.like(start)


def _spread(emitter: Emitter, number: Value) -> Value:
    """A float64 in every lane."""
    return emitter.splat(number.convert("fptrunc", emitter.number))


def _add(emitter: Emitter, array: Value, offset: Value, change: Value) -> None:
    emitter.store(array.pointer() + offset, emitter.load(array.pointer() + offset) + change)
