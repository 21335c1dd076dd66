"""Compiles kernels one by one on first use, and keeps them in Numba's cache on disk.

Every kernel is `int64 kernel(int64 arguments, int64 frame)`, so that any can call any other by
its address, and a new network is only new arguments.
"""

import hashlib
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, Protocol, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba.core import event
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from axonal.engine.buffers import FloatType
from axonal.engine.cpu.codegen.emitter import Emitter
from axonal.engine.cpu.codegen.records import Intrinsic
from axonal.engine.cpu.codegen.target import instruction_set, machine
from axonal.engine.cpu.codegen.values import Value

Compiled = TypeVar("Compiled")

_SIGNATURE = types.int64(types.int64, types.int64)
_recipes: dict[str, tuple[Callable[..., None], FloatType, tuple[Hashable, ...]]] = {}


class Kernel(Protocol):
    """Compiled code: other kernels call its `address`, and Python calls `ctypes`."""

    address: int
    ctypes: Callable[[int, int], int]


class _CompileNotice(event.Listener):
    """Explains the wait, once. It hears nothing when a kernel comes from the cache."""

    shown = False

    def on_start(self, _: event.Event) -> None:
        if not self.shown and sys.stderr is not None and sys.stderr.isatty():
            print("axonal: compiling for this CPU; later runs reuse the result.", file=sys.stderr)
        self.shown = True

    def on_end(self, _: event.Event) -> None:
        pass


_notice = _CompileNotice()


@cache
def _source_digest() -> str:
    """Numba's cache looks only at a function's own file, and kernels draw on all of these."""
    package = Path(__file__).parents[3]
    patterns = ("engine/cpu/**/*.py", "engine/*.py", "formulas/**/*.py")
    files = (file for pattern in patterns for file in sorted(package.glob(pattern)))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _unique_name(function: Callable[..., object], variant: Hashable) -> str:
    """One cache file a variant: processes that share Numba's index file can mix up its entries."""
    identity = repr((_source_digest(), machine(), instruction_set(), variant))
    return f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:24]}"


def _compile(
    function: Callable[..., object],
    name: str,
    decorator: Callable[..., Callable[[FunctionType], Compiled]],
    signature: Signature,
    **options: bool,
) -> Compiled:
    named = FunctionType(function.__code__, function.__globals__, name, None, function.__closure__)
    named.__qualname__ = name

    def build(cached: bool) -> Compiled:
        return decorator(signature, cache=cached, error_model="numpy", **options)(named)

    with event.install_listener("numba:run_pass", _notice):
        # Unpickling a damaged file may raise anything. A fault in the kernel shows again below.
        with suppress(Exception):
            return build(cached=True)
        try:
            FunctionCache(named).flush()
            return build(cached=True)
        except (RuntimeError, OSError):  # No cache folder is writable, or the disk is full.
            return build(cached=False)


@cache
def kernel(function: Callable[[int, int], int], variant: Hashable = None) -> Kernel:
    """A kernel written in Numba's Python. Its `address` is good for the life of the process."""
    return _compile(function, _unique_name(function, variant), numba.cfunc, _SIGNATURE)


@cache
def entry_point(function: Callable[..., Any], signature: Signature) -> Callable[..., Any]:
    """A function that Python calls with arrays."""
    name = _unique_name(function, str(signature))
    return _compile(function, name, numba.njit, signature, nogil=True)


@cache
def vector_kernel(emit: Callable[..., None], dtype: FloatType, *variant: Hashable) -> int:
    """The address of the kernel that `emit(emitter, arguments, frame, *variant)` writes."""
    name = _unique_name(emit, (dtype.str, variant))
    _recipes[name] = emit, dtype, variant

    def emitted(arguments: int, frame: int) -> int:
        return _emit_recipe(name, arguments, frame)

    return kernel(emitted, name).address


@intrinsic(prefer_literal=True)
def _emit_recipe(
    typing: Context, name: types.Type, arguments: types.Type, frame: types.Type
) -> Intrinsic:
    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        emit, dtype, variant = _recipes[name.literal_value]
        emit(
            Emitter(builder, dtype), Value(builder, values[1]), Value(builder, values[2]), *variant
        )
        return context.get_constant(types.int64, 0)

    return types.int64(name, types.int64, types.int64), generate
