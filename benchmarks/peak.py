"""The machine's peak: the engine's register tile on data in the first-level cache."""

import time

import numpy as np

from axonal.engine.buffers import NumberType, allocate_block
from axonal.engine.cpu.codegen import compiler
from axonal.engine.cpu.codegen.records import Records, call, read
from axonal.engine.cpu.codegen.target import instruction_set
from axonal.engine.cpu.kernels.tiles import TARGET_LINES, Sides, Tile, Walk, emit_broadcast_tile
from axonal.engine.cpu.runtime.runner import Call

_DEPTH, _SEGMENTS = 64, 100


def _repeat(arguments: int, count: int) -> int:
    work = read(Call, arguments, 0)
    for _ in range(count):
        call(work.kernel, work.arguments, work.outer)
    return 0


def flops_per_core(bfloat16: bool = False) -> float:
    target, records = instruction_set(), Records()
    plain = target.tiles[NumberType.FLOAT]
    kind = target.tiles.get(NumberType.BFLOAT16, plain) if bfloat16 else plain
    rows, row_bytes = (
        kind.rows(kind.vectors),
        kind.vectors * target.vector_bytes,
    )
    arrays = allocate_block([(_DEPTH, row_bytes // 4)] * 3, np.float32)
    random = np.random.default_rng(0)
    for array in arrays:
        array[:] = random.standard_normal(array.shape)  # Zeros would draw less power.
    left, right, output = (array.ctypes.data for array in arrays)
    # Chunk strides of 0 make each segment of the sum read the same data again.
    sides = Sides(**dict.fromkeys(Sides._fields, 0))._replace(
        left_outer_stride=4 * _DEPTH,
        left_depth_stride=4,
        right_depth_stride=row_bytes,
        segment=_DEPTH,
        target_lines=records.add([0] * TARGET_LINES),
    )
    tile = Tile(**dict.fromkeys(Tile._fields, 0))._replace(
        left=left,
        right=right,
        output=output,
        target=output,
        output_stride=row_bytes,
        outers=rows,
        inners=row_bytes // 4,
        depth=_DEPTH * _SEGMENTS,
    )
    kernel = compiler.vector_kernel(emit_broadcast_tile, np.dtype(np.float32), Walk.REGULAR, kind)
    work = records.add(Call(kernel, records.add(sides), records.add(tile), 0, 0, 0))
    repeat, count, seconds = compiler.kernel(_repeat).ctypes, 1000, []
    for _ in range(9):
        start = time.perf_counter()
        repeat(work, count)
        seconds.append(time.perf_counter() - start)
    return 2 * kind.packing * rows * tile.inners * tile.depth * count / float(np.median(seconds))
