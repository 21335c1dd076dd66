"""Lets images that are no longer needed give their memory, still in the cache, to later ones."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence

from axonal.engine.buffers import Buffer, Role, Shape
from axonal.engine.cpu.layout import Layout
from axonal.engine.ops import Op

# Smaller ones stay cached anyway, and sharing them would only keep their ops from overlapping.
_FEWEST_BYTES = 1 << 16


def shared_homes(
    ops: Sequence[Op], layout: Layout, passing: Container[Buffer]
) -> dict[Buffer, Buffer]:
    """For some buffers, an earlier one whose memory they take over."""
    last_use = {b: index for index, op in enumerate(ops) for b in op.reads + op.writes}
    homes: dict[Buffer, Buffer] = {}
    free = defaultdict[Shape, list[Buffer]](list)
    for index, op in enumerate(ops):
        for buffer in op.writes:
            is_image = buffer.grid and buffer.role is Role.SCRATCH and buffer not in passing
            if is_image and buffer not in homes:
                shape = layout.stored_shape(buffer)
                if math.prod(shape) * layout.dtype.itemsize >= _FEWEST_BYTES:
                    homes[buffer] = free[shape].pop() if free[shape] else buffer
        for buffer in dict.fromkeys(op.reads + op.writes):
            if buffer in homes and last_use[buffer] == index:
                free[layout.stored_shape(buffer)].append(homes[buffer])
    return {buffer: home for buffer, home in homes.items() if buffer is not home}
