"""LLVM values with Python's operators, so that code which emits a kernel reads like the kernel."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils


def _is_float(kind: ir.Type) -> bool:
    return isinstance(getattr(kind, "element", kind), ir.FloatType | ir.DoubleType)


def _arithmetic(
    on_integers: str, on_floats: str = "", swap: bool = False
) -> Callable[..., "Value"]:
    def operator(self: "Value", other: "Value | float") -> "Value":
        builder, sides = self.builder, [self.raw, self.like(other).raw][:: -1 if swap else 1]
        if isinstance(self.type, ir.PointerType):
            return Value(builder, builder.gep(sides[0], sides[1:]))
        if _is_float(self.type):
            # Allow fused multiply-adds, but no other fast maths: NaN and infinity must survive.
            return Value(builder, getattr(builder, on_floats)(*sides, flags=["contract"]))
        return Value(builder, getattr(builder, on_integers)(*sides))

    return operator


def _comparison(symbol: str) -> Callable[..., Any]:
    def operator(self: "Value", other: "Value | float") -> "Value":
        builder = self.builder
        on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        compare = on_floats if _is_float(self.type) else builder.icmp_signed
        return Value(builder, compare(symbol, self.raw, self.like(other).raw))

    return operator


class Value:
    """A number, a vector of them, or a pointer to bytes. Python numbers take the other's type."""

    def __init__(self, builder: ir.IRBuilder, raw: ir.Value) -> None:
        self.builder = builder
        self.raw = raw
        self.type = raw.type

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", swap=True)
    __floordiv__ = _arithmetic("sdiv")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__ = _comparison("==")
    __ne__ = _comparison("!=")

    def __neg__(self) -> "Value":
        return self * -1

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    def __bool__(self) -> bool:
        raise TypeError("A value is not known until the kernel runs: use `choose` or `when`.")

    def like(self, other: "Value | float") -> "Value":
        if isinstance(other, Value):
            return other
        kind = ir.IntType(64) if isinstance(self.type, ir.PointerType) else self.type
        return Value(self.builder, ir.Constant(kind, (float if _is_float(kind) else int)(other)))

    def choose(self, if_true: "Value | float", if_false: "Value | float") -> "Value":
        typed = if_true if isinstance(if_true, Value) else if_false
        assert isinstance(typed, Value)
        sides = typed.like(if_true).raw, typed.like(if_false).raw
        return Value(self.builder, self.builder.select(self.raw, *sides))

    def maximum(self, other: "Value | float") -> "Value":
        """One instruction on x86. A NaN comes through from this side only."""
        return (self < other).choose(other, self)

    def minimum(self, other: "Value | float") -> "Value":
        return (self > other).choose(other, self)

    def convert(self, instruction: str, kind: ir.Type) -> "Value":
        return Value(self.builder, getattr(self.builder, instruction)(self.raw, kind))

    def pointer(self) -> "Value":
        return self.convert("inttoptr", ir.IntType(8).as_pointer())

    def prefetch(self, to_write: bool = False) -> None:
        """Starts bringing the line at this pointer into the cache. No address can fault."""
        second_level, data = 2, 1
        options = map(ir.IntType(32), (int(to_write), second_level, data))
        call_llvm(self.builder, "prefetch.p0", ir.VoidType(), [self.raw, *options])

    def shuffle(self, other: "Value", lanes: Sequence[int]) -> "Value":
        """The given lanes, counted through this vector and on into the other."""
        picks = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        return Value(self.builder, self.builder.shuffle_vector(self.raw, other.raw, picks))

    def intrinsic(self, name: str, *others: "Value") -> "Value":
        arguments = [self.raw, *(other.raw for other in others)]
        return call_llvm(self.builder, f"{name}.{type_suffix(self.type)}", self.type, arguments)


def type_suffix(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def call_llvm(
    builder: ir.IRBuilder, name: str, result: ir.Type, arguments: Sequence[ir.Value]
) -> Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return Value(builder, builder.call(function, arguments))
