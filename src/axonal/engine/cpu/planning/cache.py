"""Keeps recent plans, since planning a small network takes longer than running it."""

import array
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import count

from axonal.engine.buffers import Array, Buffer
from axonal.engine.cpu.planning.plan import PreparedPlan
from axonal.engine.ops import Map, Op
from axonal.engine.program import Program

_MOST_PLANS = 64
# A larger plan would hold on to much memory, and save little of its running time.
_LARGEST_BYTES = 1 << 24

_plans: dict[Hashable, tuple[PreparedPlan, list[Buffer]]] = {}
_lock = threading.Lock()


def _new_lock() -> None:
    """The thread that holds the lock does not exist in a forked child."""
    global _lock
    _lock = threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_new_lock)


def find_plan(
    program: Program, arrays: Mapping[Buffer, Array]
) -> tuple[PreparedPlan, dict[Buffer, Buffer]]:
    """A plan for programs of this form, and this program's buffer for each of the plan's."""
    signature, buffers = _signature(program, arrays)
    with _lock:  # Members of an ensemble that start together wait for one plan.
        kept = _plans.pop(signature, None)
        plan, originals = kept or (PreparedPlan(program, arrays), buffers)
        if plan.nbytes <= _LARGEST_BYTES:
            _plans[signature] = plan, originals
        if len(_plans) > _MOST_PLANS:
            del _plans[next(iter(_plans))]
    return plan, dict(zip(originals, buffers, strict=True))


def _signature(program: Program, arrays: Mapping[Buffer, Array]) -> tuple[Hashable, list[Buffer]]:
    """All that a plan depends on, and the buffers in the order of their first use.

    It leaves out the content of arrays and of constant buffers, which each executor loads itself.
    """
    numbers = defaultdict[Buffer, int](count().__next__)

    ops = _describe(program, numbers)
    given = tuple((numbers[b], a.shape, a.strides, a.dtype) for b, a in arrays.items())
    forms = tuple((b.shape, b.role, b.grid, b.number_type) for b in numbers)
    return (ops, given, forms), list(numbers)


def _describe(item: object, numbers: Mapping[Buffer, int]) -> Hashable:
    if isinstance(item, Buffer):
        return numbers[item]
    if isinstance(item, Map):
        formula, used, constants = item.traced()
        buffers = [numbers[buffer] for buffer in (*item.inputs, *used, *item.outputs)]
        return *formula, *buffers, array.array("d", constants).tobytes()
    if isinstance(item, (Op, Program)):
        names = item.__dataclass_fields__  # type: ignore[union-attr]
        values = [_describe(getattr(item, name), numbers) for name in names]
        return type(item).__name__, *values
    if isinstance(item, (list, tuple)):
        return tuple([_describe(each, numbers) for each in item])
    return item
