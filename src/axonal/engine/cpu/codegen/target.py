"""What differs between instruction sets: the vector's width and the tiles of a product."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from numba.core.registry import cpu_target

from axonal.engine.buffers import NumberType


@dataclass(frozen=True)
class TileKind:
    """How a processor multiplies matrices of one type: a tile of the result at a time."""

    registers: int
    vectors: int
    """The usual width of a tile, whose sums then fill three quarters of the registers."""
    packing: int = 1
    """How many terms of a sum lie together in one lane."""
    instruction: str = ""
    """Assembly that adds the products of $2 and $3 to $0. With none, LLVM chooses it."""
    widest: int = 8
    """Eight independent sums hide the latency of two multiply-add units, even in one row."""

    def rows(self, vectors: int) -> int:
        """Past eight rows, their addresses no longer fit the integer registers."""
        spare = self.registers - vectors - 1
        return max(1, min(8, spare // vectors, 3 * self.registers // 4 // vectors))


@dataclass(frozen=True)
class InstructionSet:
    vector_bytes: int
    tiles: Mapping[NumberType, TileKind]
    cache_bytes: int = 256 << 10
    """The smallest second-level cache that is usual with it."""


_AVX512 = {NumberType.FLOAT: TileKind(32, 4)}
_DOT_BFLOAT16 = {NumberType.BFLOAT16: TileKind(32, 4, 2, "vdpbf16ps $3, $2, $0")}
INSTRUCTION_SETS = {
    "avx512_bfloat16": InstructionSet(64, _AVX512 | _DOT_BFLOAT16, 1 << 20),
    "avx512": InstructionSet(64, _AVX512, 1 << 20),
    "avx2": InstructionSet(32, {NumberType.FLOAT: TileKind(16, 2)}),
    "neon": InstructionSet(16, {NumberType.FLOAT: TileKind(32, 4)}),
    "generic": InstructionSet(16, {NumberType.FLOAT: TileKind(16, 2)}),
}


def machine() -> tuple[str, str, str]:
    """The triple, CPU and features that Numba compiles for, after `NUMBA_CPU_NAME` and the like."""
    return cpu_target.target_context.codegen().magic_tuple()


def is_x86() -> bool:
    return machine()[0].startswith("x86")


def is_arm() -> bool:
    return machine()[0].startswith(("aarch64", "arm64"))


@cache
def instruction_set() -> InstructionSet:
    features = set(machine()[2].split(","))
    if is_arm():
        return INSTRUCTION_SETS["neon"]
    if "+avx512f" in features:
        return INSTRUCTION_SETS["avx512_bfloat16" if "+avx512bf16" in features else "avx512"]
    return INSTRUCTION_SETS["avx2" if "+avx2" in features else "generic"]


def has_bfloat16() -> bool:
    return NumberType.BFLOAT16 in instruction_set().tiles
