"""What differs between instruction sets: the vector's width and the register tile's shape."""

from dataclasses import dataclass
from functools import cache

from numba.core.registry import cpu_target


@dataclass(frozen=True)
class InstructionSet:
    vector_bytes: int
    registers: int
    tile_vectors: int
    """The usual width of a tile, whose sums then fill three quarters of the registers."""
    has_bfloat16: bool = False

    @property
    def widest_tile(self) -> int:
        """Eight independent sums hide the latency of two multiply-add units, even in one row."""
        return 8

    def tile_rows(self, vectors: int) -> int:
        """Past eight rows, their addresses no longer fit the integer registers."""
        spare = self.registers - vectors - 1
        return max(1, min(8, spare // vectors, 3 * self.registers // 4 // vectors))


INSTRUCTION_SETS = {
    "avx512_bfloat16": InstructionSet(64, 32, 4, has_bfloat16=True),
    "avx512": InstructionSet(64, 32, 4),
    "avx2": InstructionSet(32, 16, 2),
    "neon": InstructionSet(16, 32, 4),
    "generic": InstructionSet(16, 16, 2),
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
