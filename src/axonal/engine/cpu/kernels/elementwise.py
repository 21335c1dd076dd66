"""The kernel of a fused formula, alone or as the epilogue of a product, and the row reductions."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from axonal.engine.buffers import LINE_BYTES
from axonal.engine.cpu.codegen.emitter import Emitter, Variable
from axonal.engine.cpu.codegen.functions import primitives
from axonal.engine.cpu.codegen.records import (
    WORD,
    WORD_BYTES,
    EmittedRecord,
    Frame,
    Operand,
)
from axonal.engine.cpu.codegen.values import Value
from axonal.engine.cpu.kernels.rows import Access, OperandRows, each_row, origin
from axonal.formulas.noise import NOISE_RANGE
from axonal.formulas.tracing import Formula


class Elementwise(NamedTuple):
    constants: int
    operands: int  # An `Operand` for each input, then for each output.


# A formula this short spends as long on the loop as on its work, unless it is unrolled.
_SHORT_FORMULA = 24
_UNROLL = 4
_SERIES = ("exp", "expit", "expm1", "log", "log1p", "tanh", "erf")
# Listed rows lie far apart, so each is fetched this many turns before it is needed.
ROWS_AHEAD = 12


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
    if emitter.vector_bytes < LINE_BYTES and any(step.name in _SERIES for step in formula.steps):
        # Each term of a series waits for the last, so two vectors at once keep the processor busy.
        emitter = Emitter(emitter.builder, emitter.dtype, registers=2)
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
            starts[index] = origin(emitter, operand, frame, access)
            strides[index] = operand.outer_stride

    input_count = len(accesses) - len(formula.results)
    functions = primitives(emitter)
    formula, total_factor = _factor_total(formula, accesses)
    row_count = 1 + (Access.PAIRS_ACROSS in accesses)
    unroll = _UNROLL // row_count if formula_cost(formula) <= _SHORT_FORMULA else 1
    sums = [Variable(emitter.constant(0)) for _ in range(unroll)]
    rows: dict[int, OperandRows] = {}

    def compute(offsets: Sequence[Value | int], mask: Value | None) -> None:
        # All loads come first: a load behind a store waits if their addresses look alike.
        loaded = [
            [
                [fixed[index]] * row_count if index in fixed else rows[index].load(offset, mask)
                for index in range(input_count)
            ]
            for offset in offsets
        ]
        for offset, inputs, total in zip(offsets, loaded, sums, strict=False):
            by_row = [
                formula.evaluate([each[row] for each in inputs], constants, functions)
                for row in range(row_count)
            ]
            for index, results in enumerate(zip(*by_row, strict=True), input_count):
                if accesses[index] is not Access.TOTAL:
                    rows[index].store(offset, results, mask)
                    continue
                term = results[0]
                if has_second is not None:
                    term += has_second.choose(results[1], 0)
                total.value += term if mask is None else mask.choose(term, 0)

    def move_to(outer: Value) -> None:
        for index, start in starts.items():
            row, stride = outer, strides[index]
            if listed is not None and accesses[index] is not Access.PRODUCT:
                row, later = (
                    emitter.load_one(listed + (outer + n) * WORD_BYTES, WORD)
                    for n in (0, ROWS_AHEAD)
                )
                if index >= input_count:
                    (start + later * stride).prefetch(to_write=True)
            rows[index] = OperandRows(
                emitter, accesses[index], start + row * stride, stride, has_second
            )

    # Rows of a few whole vectors, as in a chunk, need no loop of their own.
    short_rows = [vectors * emitter.lanes for vectors in range(2, unroll + 1)]
    for inners in emitter.cases(frame.inners, short_rows, otherwise=0):
        for outer, has_second in each_row(emitter, frame.outers, accesses):  # noqa: B007
            move_to(outer)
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
    """Moves a constant factor out of the total's sum, and gives the step that computes it."""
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
    prices = dict.fromkeys(_SERIES, 20)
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
