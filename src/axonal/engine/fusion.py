"""Joins element-wise ops to each other and to the product before them, and drops unread results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from axonal.engine.buffers import Buffer, Role, Shape
from axonal.engine.ops import Map, MatMul, Op, Repeat
from axonal.formulas.tracing import Formula, Symbol, Values, flatten


@dataclass(frozen=True, eq=False)
class Fused(Op):
    """`outputs = formula(*inputs)`. The product's output is an input that is never stored."""

    shape: Shape
    product: MatMul | None
    formula: Formula
    constants: tuple[float, ...]
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    site_grid: Shape

    @property
    def grid(self) -> Shape:
        return self.site_grid

    @property
    def reads_around(self) -> tuple[Buffer, ...]:
        return self.product.reads_around if self.product else ()

    @property
    def reads(self) -> tuple[Buffer, ...]:
        if self.product is None:
            return self.inputs
        return (*self.product.reads, *(b for b in self.inputs if b is not self.product.output))

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return self.outputs


class _Group:
    """Ops that will run as one. `shape` is None for an op that can join no other."""

    def __init__(self, op: Op) -> None:
        self.ops = [op]
        self.reads = set(op.reads)
        self.writes = {buffer for buffer in op.writes if buffer.role is not Role.TOTAL}
        self.product: MatMul | None = None
        self.shape: Shape | None = None
        self.grid = op.grid
        if isinstance(op, Map):
            self.shape = op.shape
        elif isinstance(op, MatMul) and op.left.role is not Role.SPARSE_FEED:
            self.product, self.shape = op, op.output.shape

    def must_precede(self, later: "_Group") -> bool:
        return bool(self.writes & (later.reads | later.writes) or self.reads & later.writes)

    def can_absorb(self, earlier: "_Group") -> bool:
        if (earlier.shape, earlier.grid) != (self.shape, self.grid) or (
            self.product and earlier.product
        ):
            return False
        # A product reads whole rows and columns, so none may change while it runs.
        product = self.product or earlier.product
        return product is None or (self.writes | earlier.writes).isdisjoint(product.reads)

    def absorb(self, earlier: "_Group") -> None:
        self.ops = earlier.ops + self.ops
        self.reads |= earlier.reads
        self.writes |= earlier.writes
        self.product = self.product or earlier.product


def fuse(ops: Iterable[Op], read_later: Iterable[Buffer] = ()) -> list[Op]:
    """The same computation, with every `Map` and dense `MatMul` inside a `Fused` op."""
    live = set(read_later)
    fused: list[Op] = []
    for group in reversed(_gather_groups(ops)):
        written = dict.fromkeys(buffer for op in group.ops for buffer in op.writes)
        outputs = [buffer for buffer in written if buffer in live or buffer.role != Role.SCRATCH]
        if outputs:
            op = group.ops[0] if group.shape is None else _trace(group, outputs)
            if isinstance(op, Repeat):
                op = replace(op, body=fuse(op.body, live.union(op.reads_around)))
            fused.append(op)
            live.update(fused[-1].reads)
    return fused[::-1]


def _gather_groups(ops: Iterable[Op]) -> list[_Group]:
    """Moves each producer down to the `Map` that reads it, if nothing between depends on it."""
    groups: list[_Group] = []
    for op in ops:
        group = _Group(op)
        if isinstance(op, Map):
            for index in reversed(range(len(groups))):
                earlier = groups[index]
                if (
                    not earlier.writes.isdisjoint(op.inputs)
                    and group.can_absorb(earlier)
                    and not any(map(earlier.must_precede, groups[index + 1 :]))
                ):
                    group.absorb(groups.pop(index))
            if len(group.ops) == 1 and _join_producer(group, groups):
                continue
        groups.append(group)
    return groups


def _join_producer(group: _Group, groups: list[_Group]) -> bool:
    """Moves a `Map` up to a product that cannot come down, since its result has other readers."""
    for index in reversed(range(len(groups))):
        earlier = groups[index]
        if earlier.must_precede(group):
            joins = earlier.product is not None and not group.grid and group.can_absorb(earlier)
            if joins:
                group.absorb(earlier)
                groups[index] = group
            return joins
    return False


def _trace(group: _Group, outputs: Sequence[Buffer]) -> Fused:
    assert group.shape is not None
    values: dict[Buffer, Values] = {b: Symbol("input", b) for b in group.reads | group.writes}
    for op in group.ops:
        if isinstance(op, Map):
            for buffer, result in op.apply(*(values[b] for b in op.inputs)).items():
                adds = buffer.role is Role.TOTAL and buffer in values
                values[buffer] = values[buffer] + result if adds else result
    formula, inputs, constants = flatten([values[buffer] for buffer in outputs])
    product = group.product if group.product and group.product.output in inputs else None
    lists = tuple(constants), tuple(inputs), tuple(outputs)
    return Fused(group.shape, product, formula, *lists, group.grid)
