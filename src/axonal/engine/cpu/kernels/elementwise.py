"""The kernel of a fused formula, alone or as the epilogue of a product, and the row reductions."""

import operator
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from llvmlite import ir

from axonal.engine.cpu.codegen.emitter import Emitter, Variable
from axonal.engine.cpu.codegen.functions import primitives
from axonal.engine.cpu.codegen.records import (
    WORD,
    WORD_BYTES,
    EmittedRecord,
    Frame,
    Operand,
    site_offset,
)
from axonal.engine.cpu.codegen.values import Value
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.tracing import Formula


class Access(StrEnum):
    VECTOR = auto()
    SPLAT = auto()  # One number for the whole inner axis.
    SETTING = auto()  # Its address is an offset into the step's settings.
    PRODUCT = auto()
    TOTAL = auto()


class Elementwise(NamedTuple):
    constants: int
    operands: int  # An `Operand` for each input, then for each output.


# A formula this short spends as long on the loop as on its work, unless it is unrolled.
_SHORT_FORMULA = 24
_UNROLL = 4
# Listed rows lie far apart, so each is fetched this many turns before it is needed.
ROWS_AHEAD = 12


def origin(
    emitter: Emitter, operand: EmittedRecord, frame: EmittedRecord, along_inner: bool = True
) -> Value:
    """A pointer to the first corner of the frame's rectangle."""
    offset = site_offset(operand, frame) + frame.outer * operand.outer_stride
    return operand.address.pointer() + (offset + frame.inner * emitter.size * along_inner)


def emit_elementwise(
    emitter: Emitter, arguments: Value, frame_address: Value, formula: Formula, *accesses: Access
) -> None:
    emit_formula(emitter, arguments, emitter.read(Frame, frame_address), formula, accesses)


def emit_formula(
    emitter: Emitter,
    arguments: Value,
    frame: EmittedRecord,
    formula: Formula,
    accesses: Sequence[Access],
    listed: Value | None = None,
) -> None:
    """`listed` points to the numbers of the rows to work on. A product's rows come in turn."""
    op = emitter.read(Elementwise, arguments)
    constants = [
        emitter.splat(emitter.load_one(op.constants.pointer() + step.arguments[0] * emitter.size))
        for step in formula.steps
        if step.name == "constant"
    ]
    operands = [emitter.read(Operand, op.operands, index) for index in range(len(accesses))]
    starts, strides, fixed = {}, {}, {}
    for index, (access, operand) in enumerate(zip(accesses, operands, strict=True)):
        if access is Access.SETTING:
            fixed[index] = emitter.splat(
                emitter.load_one(frame.settings.pointer() + operand.address)
            )
        elif access is Access.PRODUCT:
            starts[index], strides[index] = frame.product.pointer(), frame.product_stride
        elif access is not Access.TOTAL:
            starts[index] = origin(emitter, operand, frame, access is Access.VECTOR)
            strides[index] = operand.outer_stride

    input_count = len(accesses) - len(formula.results)
    functions = primitives(emitter)
    formula, total_factor = _factor_total(formula, accesses)
    unroll = _UNROLL if formula_cost(formula) <= _SHORT_FORMULA else 1
    sums = [Variable(emitter.constant(0)) for _ in range(unroll)]

    rows: dict[int, Value] = {}

    def compute(offsets: Sequence[Value | int], mask: Value | None) -> None:
        # All loads come first: a load behind a store waits if their addresses look alike.
        loaded = [
            [
                fixed[index] if index in fixed else emitter.load(rows[index] + offset, mask)
                for index in range(input_count)
            ]
            for offset in offsets
        ]
        for offset, inputs, total in zip(offsets, loaded, sums, strict=False):
            results = formula.evaluate(inputs, constants, functions)
            for index, result in enumerate(results, input_count):
                if accesses[index] is Access.TOTAL:
                    total.value += result if mask is None else mask.choose(result, 0)
                elif accesses[index] is Access.SPLAT:
                    emitter.store(rows[index], result.shuffle(result, [0]))
                else:
                    emitter.store(rows[index] + offset, result, mask)

    def each_row() -> Iterator[None]:
        for outer in emitter.range(0, frame.outers):
            for index, start in starts.items():
                row = outer
                if listed is not None and accesses[index] is not Access.PRODUCT:
                    row, later = (
                        emitter.load_one(listed + (outer + n) * WORD_BYTES, WORD)
                        for n in (0, ROWS_AHEAD)
                    )
                    if index >= input_count:
                        (start + later * strides[index]).prefetch(to_write=True)
                rows[index] = start + row * strides[index]
                if accesses[index] is Access.SPLAT:
                    fixed[index] = emitter.splat(emitter.load_one(rows[index]))
            yield

    # Rows of a few whole vectors, as in a chunk, need no loop of their own.
    short_rows = [vectors * emitter.lanes for vectors in range(2, unroll + 1)]
    for inners in emitter.cases(frame.inners, short_rows, otherwise=0):
        for _ in each_row():
            if inners:
                compute(range(0, inners * emitter.size, emitter.vector_bytes), None)
                continue
            unrolled = 0
            if unroll > 1:
                unrolled = (frame.inners & -(unroll * emitter.lanes)) * emitter.size
                for offset in emitter.range(0, unrolled, unroll * emitter.vector_bytes):
                    compute([offset + n * emitter.vector_bytes for n in range(unroll)], None)
            for offset, mask in emitter.vectors(frame.inners, unrolled):
                compute([offset], mask)

    if Access.TOTAL in accesses:
        lanes = sum((s.value for s in sums[1:]), sums[0].value)
        if total_factor is not None:
            settings = [fixed[n] if a is Access.SETTING else lanes for n, a in enumerate(accesses)]
            lanes *= Formula(formula.steps, (total_factor,)).evaluate(
                settings, constants, functions
            )[0]
        added = emitter.fold(lanes, operator.add)
        slot = frame.total.pointer()
        before = emitter.load_one(slot, ir.DoubleType())
        emitter.store(slot, before + added.convert("fpext", ir.DoubleType()))


def _factor_total(formula: Formula, accesses: Sequence[Access]) -> tuple[Formula, int | None]:
    """Takes out a last factor that all terms of the total share, and gives its step."""
    shared: list[bool] = []
    for name, arguments in formula.steps:
        if name == "input":
            shared.append(accesses[arguments[0]] is Access.SETTING)
        else:
            shared.append(name == "constant" or all(shared[step] for step in arguments))
    results = list(formula.results)
    for index, access in enumerate(accesses[-len(results) :]):
        name, arguments = formula.steps[results[index]]
        if access is Access.TOTAL and name == "multiply" and shared[arguments[1]]:
            results[index] = arguments[0]
            return Formula(formula.steps, tuple(results)), arguments[1]
    return formula, None


def formula_cost(formula: Formula) -> int:
    """Roughly, the instructions for one vector."""
    prices = dict.fromkeys(("exp", "expm1", "log", "log1p", "tanh"), 20)
    prices |= {"erf": 50, "noise": 12, "sqrt": 8, "divide": 4, "input": 0, "constant": 0}
    return sum(prices.get(step.name, 1) for step in formula.steps)


def emit_reduce(
    emitter: Emitter, arguments: Value, frame_address: Value, kind: str, along_inner: bool
) -> None:
    """The frame's rectangle is the source's, and whole along the axis that is reduced."""
    frame = emitter.read(Frame, frame_address)
    source, output = (emitter.read(Operand, arguments, index) for index in range(2))
    combine = operator.add if kind == "sum" else Value.maximum
    neutral = emitter.constant(0 if kind == "sum" else -float("inf"))
    first, results = origin(emitter, source, frame), origin(emitter, output, frame)
    if along_inner:
        for outer in emitter.range(0, frame.outers):
            lanes = Variable(neutral)
            for offset, mask in emitter.vectors(frame.inners):
                values = emitter.load(first + outer * source.outer_stride + offset, mask)
                values = values if mask is None else mask.choose(values, neutral)
                lanes.value = combine(lanes.value, values)
            emitter.store(results + outer * output.outer_stride, emitter.fold(lanes.value, combine))
    else:
        for offset, mask in emitter.vectors(frame.inners):
            lanes = Variable(neutral)
            for outer in emitter.range(0, frame.outers):
                values = emitter.load(first + outer * source.outer_stride + offset, mask)
                lanes.value = combine(lanes.value, values)
            emitter.store(results + offset, lanes.value, mask)


def emit_row_numbers(emitter: Emitter, arguments: Value, frame_address: Value) -> None:
    """The operand's outer stride is the distance between rows."""
    frame, output = emitter.read(Frame, frame_address), emitter.read(Operand, arguments)
    first = output.address.pointer() + frame.chunk * output.chunk_stride
    for row in emitter.range(0, frame.rows):
        number = ((frame.first_row + row) & (NOISE_RANGE - 1)).convert("sitofp", emitter.number)
        emitter.store(first + row * output.outer_stride, number)
