"""Compiles kernels one by one on first use, and keeps them in Numba's cache on disk.

Every kernel is `int64 kernel(int64 arguments, int64 frame)`, so that any can call any other by
its address, and a new network is only new arguments.
"""

import hashlib
import sys
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.extending import intrinsic

from axonal.engine.cpu.codegen.emitter import Emitter
from axonal.engine.cpu.codegen.target import instruction_set, machine
from axonal.engine.cpu.codegen.values import Value

_SIGNATURE = types.int64(types.int64, types.int64)
_recipes: dict[str, tuple[Callable[..., None], np.dtype[Any], tuple[Hashable, ...]]] = {}


class _CompileNotice(event.Listener):
    """Explains the wait, once. It hears nothing when a kernel comes from the cache."""

    shown = False

    def on_start(self, _: Any) -> None:
        if not self.shown and sys.stderr is not None and sys.stderr.isatty():
            print("axonal: compiling for this CPU; later runs reuse the result.", file=sys.stderr)
        self.shown = True

    def on_end(self, _: Any) -> None:
        pass


_notice = _CompileNotice()


@cache
def _source_digest() -> str:
    """Numba's cache looks only at a function's own file, and kernels draw on all of these."""
    package = Path(__file__).parents[3]
    patterns = ("engine/cpu/**/*.py", "engine/*.py", "formulas/**/*.py")
    files = (file for pattern in patterns for file in sorted(package.glob(pattern)))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _unique_name(function: Callable[..., Any], variant: Hashable) -> str:
    """One cache file a variant: processes that share Numba's index file can mix up its entries."""
    identity = repr((_source_digest(), machine(), instruction_set(), variant))
    return f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:24]}"


def _compile(function: Any, name: str, decorator: Any, signature: Any, **options: Any) -> Any:
    named = FunctionType(function.__code__, function.__globals__, name, None, function.__closure__)
    named.__qualname__ = name
    with event.install_listener("numba:run_pass", _notice):
        try:
            return decorator(signature, cache=True, error_model="numpy", **options)(named)
        except (RuntimeError, OSError):  # No cache folder is writable, or the disk is full.
            return decorator(signature, error_model="numpy", **options)(named)


@cache
def kernel(function: Callable[[int, int], int], variant: Hashable = None) -> Any:
    """A kernel written in Numba's Python. Its `address` is good for the life of the process."""
    return _compile(function, _unique_name(function, variant), numba.cfunc, _SIGNATURE)


@cache
def entry_point(function: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    """A function that Python calls with arrays."""
    name = _unique_name(function, str(signature))
    return _compile(function, name, numba.njit, signature, nogil=True)


@cache
def vector_kernel(emit: Callable[..., None], dtype: np.dtype[Any], *variant: Hashable) -> int:
    """The address of the kernel that `emit(emitter, arguments, frame, *variant)` writes."""
    name = _unique_name(emit, (dtype.str, variant))
    _recipes[name] = emit, dtype, variant

    def emitted(arguments: int, frame: int) -> int:
        return _emit_recipe(name, arguments, frame)

    return kernel(emitted, name).address


@intrinsic(prefer_literal=True)
def _emit_recipe(typing: Any, name: Any, arguments: Any, frame: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit, dtype, variant = _recipes[name.literal_value]
        emit(
            Emitter(builder, dtype), Value(builder, values[1]), Value(builder, values[2]), *variant
        )
        return context.get_constant(types.int64, 0)

    return types.int64(name, types.int64, types.int64), generate
