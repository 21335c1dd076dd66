"""One call of a kernel, and how it is compiled."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeAlias

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel

from axonal.engine.buffers import Buffer
from axonal.engine.gpu.kernels.addressing import DeviceMemory

Argument: TypeAlias = "int | tuple[Argument, ...]"
Variant: TypeAlias = tuple[bool | int | str, ...]
"""The values of a kernel's last parameters, those in capitals, for which it is compiled."""

_MEMORY_TYPES = DeviceMemory("*fp32", "*i64", "*fp64", "*i32", "i32", "i32")  # type: ignore[arg-type]
_ALIGNED_FLOATS = {(0, DeviceMemory._fields.index("floats")): [["tt.divisibility", 16]]}
_MOST_COMPILERS = 8
# Triton 3.10 fuses a multiplication with an addition only if it is asked to.
_OPTIONS = {"enable_fp_fusion": True}

_compiled: dict[tuple[triton.JITFunction, Variant, GPUTarget, int], CompiledKernel] = {}


class Launch(NamedTuple):
    """`kernel(memory, *arguments, *variant)` on that many blocks for each member."""

    kernel: triton.JITFunction
    blocks: int
    arguments: tuple[Argument, ...]
    variant: Variant
    reads: Sequence[Buffer]
    writes: Sequence[Buffer]
    alternatives: Sequence[Variant] = ()
    """Variants that another shape would take. They are compiled now, so that none is later."""

    @property
    def signature(self) -> Hashable:
        """Equal for launches that can be one launch."""
        return id(self.kernel), self.blocks, self.arguments, self.variant


def compile_kernels(
    launches: Iterable[Launch], target: GPUTarget, device: int = 0
) -> list[CompiledKernel]:
    """Side by side. Triton keeps the results on disk, for later processes.

    A compiled kernel is loaded on one GPU, so each `device` has its own.
    """
    launches = list(launches)
    missing = {
        (launch.kernel, variant, target, device): launch.arguments
        for launch in launches
        for variant in (launch.variant, *launch.alternatives)
        if (launch.kernel, variant, target, device) not in _compiled
    }
    sources = [_source(kernel, given, variant) for (kernel, variant, *_), given in missing.items()]
    with ThreadPoolExecutor(min(_MOST_COMPILERS, os.cpu_count() or 1)) as pool:
        results = pool.map(partial(triton.compile, target=target, options=_OPTIONS), sources)
        _compiled.update(zip(missing, results, strict=True))
    return [_compiled[launch.kernel, launch.variant, target, device] for launch in launches]


def _source(
    kernel: triton.JITFunction, arguments: Sequence[Argument], variant: Variant
) -> ASTSource:
    """Only types go in. A plain call would compile anew for a size of 1, or a multiple of 16."""
    types = [_MEMORY_TYPES, *map(_type_of, arguments)]
    signature = zip(kernel.arg_names, types + ["constexpr"] * len(variant), strict=True)
    constants = {(number,): value for number, value in enumerate(variant, len(types))}
    return ASTSource(kernel, dict(signature), constants, _ALIGNED_FLOATS)


def _type_of(argument: Argument) -> object:
    if not isinstance(argument, tuple):
        return "i32"
    return getattr(argument, "_make", tuple)(map(_type_of, argument))


def bind(launches: Sequence[Launch], memory: DeviceMemory) -> list[Callable[[], object]]:
    """For each launch, a function that puts it on the current stream."""
    kernels = [launch.kernel for launch in launches]
    if not triton.knobs.runtime.interpret:
        target = triton.runtime.driver.active.get_current_target()
        kernels = compile_kernels(launches, target, memory.floats.get_device())
    return [
        partial(
            kernel[launch.blocks, len(memory.floats), 1], memory, *launch.arguments, *launch.variant
        )
        for kernel, launch in zip(kernels, launches, strict=True)
    ]
