"""Writes vector kernels into a Numba function: loops, loads and stores of explicit vectors.

LLVM's own vectoriser keeps no tile in registers, and takes half of an AVX-512 register on Intel.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from llvmlite import ir
from numba.core import cgutils

from axonal.engine.buffers import LINE_BYTES, FloatType
from axonal.engine.cpu.codegen.records import WORD, WORD_BYTES, EmittedRecord
from axonal.engine.cpu.codegen.target import instruction_set
from axonal.engine.cpu.codegen.values import Value, call_llvm, type_suffix

INT32 = ir.IntType(32)


class Variable:
    """A value that changes in a loop. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._builder = initial.builder
        self._slot = cgutils.alloca_once(self._builder, initial.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        self._builder.store(new.raw, self._slot)


class Emitter:
    """A `for` over `range` or `cases`, and a `with` on `when`, emit that control flow.

    Its vectors span that many `registers`, on which LLVM then does each operation in turn.
    """

    def __init__(self, builder: ir.IRBuilder, dtype: FloatType, registers: int = 1) -> None:
        self.builder = builder
        self.dtype = dtype
        self.size = dtype.itemsize
        self.vector_bytes = instruction_set().vector_bytes * registers
        self.lanes = self.vector_bytes // self.size
        self.number = ir.FloatType() if self.size == 4 else ir.DoubleType()
        self.vector = ir.VectorType(self.number, self.lanes)
        self.bits = ir.VectorType(ir.IntType(8 * self.size), self.lanes)
        self.counters = ir.VectorType(INT32, self.lanes)

    def constant(self, number: float) -> Value:
        return Value(self.builder, ir.Constant(self.vector, float(number)))

    def integer(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else Value(self.builder, WORD(number))

    def range(self, start: Value | int, stop: Value, step: Value | int = 1) -> Iterator[Value]:
        builder = self.builder
        index = Variable(self.integer(start))
        body, after = builder.append_basic_block("loop"), builder.append_basic_block("after")
        builder.cbranch((index.value < stop).raw, body, after)
        builder.position_at_end(body)
        yield index.value
        index.value += step
        repeat = builder.cbranch((index.value < stop).raw, body, after)
        repeat.set_metadata("llvm.loop", self._never_unrolled())
        builder.position_at_end(after)

    def _never_unrolled(self) -> ir.MDValue:
        """Most of these loops run a few times, so unrolling costs run time and compile time."""
        module = self.builder.module
        option = module.add_metadata(["llvm.loop.unroll.disable"])
        loop = module.add_metadata([str(len(module.metadata))])
        loop.operands = (loop, option)
        return loop

    def cases(self, selector: Value, keys: Sequence[int], otherwise: int = -1) -> Iterator[int]:
        """Yields each key inside its branch. `otherwise`, if given, stands for all other values."""
        builder = self.builder
        after = builder.append_basic_block("after")
        switch = builder.switch(selector.raw, after)
        for key in [*keys, otherwise] if otherwise >= 0 else keys:
            block = builder.append_basic_block(f"case{key}")
            if key == otherwise:
                switch.default = block
            else:
                switch.add_case(key, block)
            builder.position_at_end(block)
            yield key
            builder.branch(after)
        builder.position_at_end(after)

    def when(self, condition: Value) -> AbstractContextManager[object]:
        return self.builder.if_then(condition.raw)

    def on_stack(self, size: int) -> Value:
        """A pointer to that many bytes, which last as long as the kernel's call."""
        memory = cgutils.alloca_once(self.builder, ir.IntType(8), size)
        memory.align = LINE_BYTES
        return Value(self.builder, memory)

    def read(self, record: EmittedRecord, address: Value, index: int = 0) -> EmittedRecord:
        count = len(record._fields)
        first = address.pointer() + index * count * WORD_BYTES
        return record(*(self.load_one(first + n * WORD_BYTES, WORD) for n in range(count)))

    def load_one(self, pointer: Value, kind: ir.Type | None = None) -> Value:
        typed = pointer.convert("bitcast", (kind or self.number).as_pointer())
        return Value(self.builder, self.builder.load(typed.raw, align=1))

    def splat(self, number: Value, lanes: int = 0) -> Value:
        lanes = lanes or self.lanes
        empty = ir.Constant(ir.VectorType(number.type, lanes), ir.Undefined)
        first = Value(self.builder, self.builder.insert_element(empty, number.raw, INT32(0)))
        return first.shuffle(first, [0] * lanes)

    def lane_numbers(self) -> Value:
        return Value(self.builder, ir.Constant(self.counters, list(range(self.lanes))))

    def first_lanes(self, count: Value) -> Value:
        """A mask. Loads and stores do not touch the memory of the other lanes."""
        return self.lane_numbers() < self.splat(count.convert("trunc", INT32))

    def load(self, pointer: Value, mask: Value | None = None, kind: ir.Type | None = None) -> Value:
        """Lanes outside the mask are 0."""
        kind = kind or self.vector
        if mask is None:
            return self.load_one(pointer, kind)
        arguments = [pointer.raw, INT32(1), mask.raw, ir.Constant(kind, None)]
        return call_llvm(self.builder, f"masked.load.{type_suffix(kind)}.p0", kind, arguments)

    def gather(self, first: Value, steps: Value, stride: Value, apart: Value | int) -> Value:
        """Lane n is the number that lies `steps[n] * stride + n * apart` bytes after `first`."""
        builder, vector = self.builder, self.constant(0).raw
        for lane in range(self.lanes):
            step = Value(builder, builder.extract_element(steps.raw, INT32(lane)))
            number = self.load_one(first + (step.convert("zext", WORD) * stride + apart * lane))
            vector = builder.insert_element(vector, number.raw, INT32(lane))
        return Value(builder, vector)

    def store(self, pointer: Value, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            typed = pointer.convert("bitcast", value.type.as_pointer())
            self.builder.store(value.raw, typed.raw, align=1)
        else:
            arguments = [value.raw, pointer.raw, INT32(1), mask.raw]
            name = f"masked.store.{type_suffix(value.type)}.p0"
            call_llvm(self.builder, name, ir.VoidType(), arguments)

    def vectors(self, count: Value, start: Value | int = 0) -> Iterator[tuple[Value, Value | None]]:
        """The byte offset and mask of the whole vectors in `count` numbers, then of the rest."""
        whole = count & -self.lanes
        for offset in self.range(start, whole * self.size, self.vector_bytes):
            yield offset, None
        with self.when(whole < count):
            yield whole * self.size, self.first_lanes(count - whole)

    def fold(self, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """Combines a vector's lanes into one number."""
        half = self.lanes // 2
        while half:
            vector = combine(vector, vector.shuffle(vector, [n ^ half for n in range(self.lanes)]))
            half //= 2
        return Value(self.builder, self.builder.extract_element(vector.raw, INT32(0)))
