"""What the runner needs of the processor: atomic counters, a pause, the floating-point mode."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from axonal.engine.cpu.codegen.records import WORD, Intrinsic
from axonal.engine.cpu.codegen.target import is_arm, is_x86
from axonal.engine.cpu.codegen.values import call_llvm

# The bits of the floating-point control register that make denormal inputs and results zero.
_FLUSH_ON_X86, _FLUSH_ON_ARM = 0x8040, 1 << 24


def _counter(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, WORD.as_pointer())


@intrinsic
def claim(typing: Context, address: types.Type, number: types.Type) -> Intrinsic:
    """Moves a counter from `number - 1` to `number`, and says whether this thread did it."""

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        counter, before = _counter(builder, arguments[0]), builder.sub(arguments[1], WORD(1))
        won = cgutils.alloca_once_value(builder, cgutils.false_bit)
        # Reading first avoids a failed swap, which would take the line from its owner's cache.
        unclaimed = builder.icmp_signed("==", builder.load_atomic(counter, "monotonic", 8), before)
        with builder.if_then(unclaimed):
            swap = builder.cmpxchg(counter, before, arguments[1], "acq_rel", "monotonic")
            builder.store(builder.extract_value(swap, 1), won)
        return builder.load(won)

    return types.boolean(types.int64, types.int64), emit


@intrinsic
def atomic_add(typing: Context, address: types.Type, amount: types.Type) -> Intrinsic:
    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return builder.atomic_rmw("add", _counter(builder, arguments[0]), arguments[1], "acq_rel")

    return types.int64(types.int64, types.int64), emit


@intrinsic
def observe(typing: Context, address: types.Type) -> Intrinsic:
    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return builder.load_atomic(_counter(builder, arguments[0]), "acquire", 8)

    return types.int64(types.int64), emit


@intrinsic
def pause(typing: Context) -> Intrinsic:
    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        if is_x86():
            call_llvm(builder, "x86.sse2.pause", ir.VoidType(), [])
        elif is_arm():
            # Most cores take `yield` for no instruction at all. This waits as x86's pause does.
            call_llvm(builder, "aarch64.isb", ir.VoidType(), [ir.IntType(32)(15)])
        return context.get_dummy_value()

    return types.none(), emit


def _set_float_mode(builder: ir.IRBuilder, mode: ir.Value) -> None:
    if is_x86():
        register = cgutils.alloca_once_value(builder, builder.trunc(mode, ir.IntType(32)))
        call_llvm(builder, "x86.sse.ldmxcsr", ir.VoidType(), [register])
    elif is_arm():
        call_llvm(builder, "aarch64.set.fpcr", ir.VoidType(), [mode])


@intrinsic
def flush_denormals(typing: Context) -> Intrinsic:
    """Changes this thread's floating-point control register, and returns what it was."""

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        mode = WORD(0)
        if is_x86():
            register = cgutils.alloca_once(builder, ir.IntType(32))
            call_llvm(builder, "x86.sse.stmxcsr", ir.VoidType(), [register])
            mode = builder.zext(builder.load(register), WORD)
        elif is_arm():
            mode = call_llvm(builder, "aarch64.get.fpcr", WORD, []).raw
        flush = WORD(_FLUSH_ON_X86 if is_x86() else _FLUSH_ON_ARM)
        _set_float_mode(builder, builder.or_(mode, flush))
        return mode

    return types.int64(), emit


@intrinsic
def restore_float_mode(typing: Context, mode: types.Type) -> Intrinsic:
    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        _set_float_mode(builder, arguments[0])
        return context.get_dummy_value()

    return types.none(types.int64), emit
