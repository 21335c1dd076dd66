"""Lets images that are no longer needed give their memory, still in the cache, to later ones."""

import math
from collections.abc import Container, Sequence

from axonal.engine.buffers import Buffer, Role
from axonal.engine.cpu.planning.layout import Layout
from axonal.engine.ops import Op

# Smaller ones stay cached anyway, and sharing them would only keep their ops from overlapping.
_FEWEST_NUMBERS = 1 << 14


def shared_homes(
    ops: Sequence[Op], layout: Layout, passing: Container[Buffer]
) -> dict[Buffer, Buffer]:
    """For some buffers, an earlier one whose memory they take over."""

    def size(buffer: Buffer) -> int:
        return math.prod(layout.stored_shape(buffer))

    last_use = {b: index for index, op in enumerate(ops) for b in op.reads + op.writes}
    homes: dict[Buffer, Buffer] = {}
    free: list[Buffer] = []
    for index, op in enumerate(ops):
        for buffer in op.writes:
            is_image = buffer.grid and buffer.role is Role.SCRATCH and buffer not in passing
            if is_image and buffer not in homes and size(buffer) >= _FEWEST_NUMBERS:
                fitting = (home for home in reversed(free) if size(home) >= size(buffer))
                homes[buffer] = home = min(fitting, key=size, default=buffer)
                free = [other for other in free if other is not home]
        ended = (b for b in dict.fromkeys(op.reads + op.writes) if last_use[b] == index)
        free += [homes[buffer] for buffer in ended if buffer in homes]
    return {buffer: home for buffer, home in homes.items() if buffer is not home}
