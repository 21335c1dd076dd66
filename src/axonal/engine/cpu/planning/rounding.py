"""Has each op that makes a value store it in bfloat16, rather than round it in a later pass."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TypeVar

from axonal.engine.buffers import WIDEST_VECTOR, Buffer, NumberType, Role
from axonal.engine.cpu.planning.layout import Repacked
from axonal.engine.ops import Convolution, Map, MatMul, Op, Pool

_Part = TypeVar("_Part")
# bfloat16 holds each whole number up to this, such as that of a window's winning tap.
_LARGEST_WHOLE_NUMBER = 256
# An image of fewer numbers stays in the cache anyway.
_LARGE_IMAGE = 512


@dataclass(frozen=True, eq=False)
class Rounding(Map):
    """Makes a bfloat16 copy for a product. It fuses with the op that makes its source."""

    @staticmethod
    def of(source: Buffer, copy: Repacked) -> "Rounding":
        return Rounding(lambda value: value, (source,), (copy,))


def weight_roundings(ops: Sequence[Op]) -> list[Op]:
    """The roundings of weights, which need to run only at the start and after each update."""
    return [op for op in ops if isinstance(op, Rounding) and op.inputs[0].role is Role.PARAMETER]


def round_at_once(ops: Sequence[Op], of_weights: Sequence[Op]) -> list[Op]:
    """Moves each `Rounding` up to the op that writes its source."""
    moved: list[Op] = []
    for op in ops:
        if not isinstance(op, Rounding):
            moved += [op, *(other for other in of_weights if other.reads[0] in op.writes)]
        elif op not in of_weights:
            writers = (n for n in reversed(range(len(moved))) if op.inputs[0] in moved[n].writes)
            moved.insert(next(writers, -1) + 1, op)
    return moved


def store_in_bfloat16(ops: Sequence[Op], read_later: Collection[Buffer]) -> list[Op]:
    """Retypes the activations and gradients that products round anyway, and a convolution's images.

    Any that an op needs in float32 stays as it is, and so do coordinates, noise and the like.
    """
    roundings = [op for op in ops if isinstance(op, Rounding)]
    if not roundings:
        return list(ops)
    copies = {op.outputs[0]: op.inputs[0] for op in roundings if _pairs_columns(op.outputs[0])}
    convolved: set[Buffer] = set()
    for op in ops:
        if isinstance(op, Convolution) or not convolved.isdisjoint(op.reads):
            convolved.update(buffer for buffer in op.writes if buffer.grid)
    images = {buffer for buffer in convolved if buffer.sites * buffer.shape[1] >= _LARGE_IMAGE}
    exact = {*read_later, *(buffer for op in ops for buffer in _needs_float32(op))}
    new: dict[Buffer, Buffer] = {
        buffer: replace(buffer, number_type=NumberType.BFLOAT16)
        for buffer in images.union(copies.values()) - exact
        if type(buffer) is Buffer
        and buffer.role is Role.SCRATCH
        and buffer.batched
        and buffer.shape[1] >= WIDEST_VECTOR
    }
    needless = {copy: new[source] for copy, source in copies.items() if source in new}
    new |= needless
    return [
        op if new.keys().isdisjoint(op.reads + op.writes) else _with_buffers(op, new)
        for op in ops
        if needless.keys().isdisjoint(op.writes)
    ]


def _pairs_columns(copy: Buffer) -> bool:
    return isinstance(copy, Repacked) and copy.paired_axis == 1


def _needs_float32(op: Op) -> Iterator[Buffer]:
    if isinstance(op, MatMul) and op.left.role is not Role.SPARSE_FEED:
        yield from op.reads
    elif isinstance(op, Pool):
        yield from [op.winners] if op.winners and op.window.taps > _LARGEST_WHOLE_NUMBER else ()
    elif not isinstance(op, Map):
        yield from op.reads + op.writes


def _with_buffers(part: _Part, new: Mapping[Buffer, Buffer]) -> _Part:
    """An op, or any of its fields, with some buffers in the place of others."""
    changed: object = part
    if isinstance(part, Buffer):
        changed = new.get(part, part)
    elif isinstance(part, tuple | list):
        changed = tuple(_with_buffers(each, new) for each in part)
    elif isinstance(part, Op):
        values = {f.name: getattr(part, f.name) for f in fields(part)}  # type: ignore[arg-type]
        changed = type(part)(**{name: _with_buffers(v, new) for name, v in values.items()})
    return changed  # type: ignore[return-value]
