"""A network's prediction program as ONNX nodes, op by op. Users' own layers need nothing more."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from axonal.engine.buffers import ROWS, Buffer, Role
from axonal.engine.ops import (
    Convolution,
    Copy,
    Lookup,
    Map,
    MatMul,
    Op,
    Pool,
    Reduce,
    Repeat,
    Reshape,
    SiteSum,
    Take,
)
from axonal.export.builder import Builder
from axonal.export.grids import add_grid_op
from axonal.nn.graph import Graph
from axonal.nn.network import Network
from axonal.nn.ops import Tensor

_SAME_MEANING = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "floor": "Floor",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
}
_COMPARISONS = {
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
}


def add_network(
    builder: Builder, network: Network, head: Callable[[Tensor], Tensor], x: str
) -> tuple[str, int]:
    """Gives the prediction for `x`, which has the network's type, and its width."""
    graph, source = Graph(training=False), Buffer((ROWS, network.inputs))
    prediction = head(network.forward(graph, source))
    values = _Values(builder, network, {source: x})
    for op in graph.ops:
        values.perform(op)
    result = values[prediction.buffer]
    if prediction.grid:  # A prediction for each step: (rows, steps, width).
        result = builder.node("Transpose", builder.node("Squeeze", result, [3]), perm=[0, 2, 1])
    return result, prediction.width


class _Values(dict[Buffer, str]):
    """`at_one_site` is for the body of a `Repeat`, where a grid's value is a plain matrix."""

    def __init__(
        self,
        builder: Builder,
        network: Network,
        known: dict[Buffer, str],
        at_one_site: bool = False,
    ) -> None:
        super().__init__(known)
        self.builder, self.node = builder, builder.node
        self.network, self.at_one_site = network, at_one_site
        self.number = network.dtype.type
        self.arrays = network.arrays()

    def __missing__(self, buffer: Buffer) -> str:
        values = self.arrays[buffer] if buffer.role is Role.PARAMETER else buffer.values
        matrices = np.broadcast_to(values, (buffer.sites, *buffer.shape))
        images = np.moveaxis(matrices, 0, 2).reshape(*buffer.shape, *buffer.grid)
        self[buffer] = self.builder.constant(images, self.number)
        return self[buffer]

    def perform(self, op: Op) -> None:
        node = self.node
        match op:
            case Map():
                self._map(op)
            case Convolution() | Pool() | SiteSum() | Reshape() if not self.at_one_site:
                self[op.output] = add_grid_op(self.builder, op, self, self.number)
            case Repeat():
                self._repeat(op)
            case MatMul():
                sides = (op.left, op.transpose_left), (op.right, op.transpose_right)
                self[op.output] = node(
                    "MatMul", *(node("Transpose", self[b]) if t else self[b] for b, t in sides)
                )
            case Reduce():
                self[op.output] = node(f"Reduce{op.kind.title()}", self[op.source], [1])
            case Copy():
                # The parts of a concatenation come from left to right.
                part = self.builder.columns(
                    self[op.source], op.source_start, op.source_start + op.width
                )
                self[op.output] = (
                    node("Concat", self[op.output], part, axis=1) if op.output_start else part
                )
            case Lookup():
                self[op.output] = self._look_up(op)
            case Take():
                self[op.output] = self._take(op)
            case _:
                raise TypeError(f"{type(op).__name__} has no counterpart in ONNX.")

    def _repeat(self, op: Repeat) -> None:
        """Each `Pool` of the body hands a state from one step to the next."""
        node, shifts = self.node, [inner for inner in op.body if isinstance(inner, Pool)]
        read = [buffer for buffer in dict.fromkeys(op.reads) if buffer not in op.writes]
        changing, fixed = [b for b in read if b.grid], {b: self[b] for b in read if not b.grid}
        series = [
            node("Transpose", node("Squeeze", self[b], [3]), perm=[2, 0, 1]) for b in changing
        ]
        rows = node("Shape", series[0], start=1, end=2)
        starts = [
            node("Expand", self.number(0), node("Concat", rows, [s.output.shape[1]], axis=0))
            for s in shifts
        ]

        def step(states: Sequence[str], items: Sequence[str]) -> list[str]:
            given = zip([*(s.output for s in shifts), *changing], [*states, *items], strict=True)
            values = _Values(self.builder, self.network, fixed | dict(given), at_one_site=True)
            for inner in op.body[len(shifts) :]:
                values.perform(inner)
            return [values[shift.source] for shift in shifts]

        histories = self.builder.scan(starts, series, step, self.number)
        for shift, history in zip(shifts, histories, strict=True):
            self[shift.source] = node("Unsqueeze", node("Transpose", history, perm=[1, 2, 0]), [3])

    def _map(self, op: Map) -> None:
        formula, used, constants = op.traced()
        numbers = [self.builder.constant(constant, self.number) for constant in constants]
        on_grid = op.grid and not self.at_one_site
        values = {
            b: self.node("Unsqueeze", self[b], [2, 3]) if on_grid and not b.grid else self[b]
            for b in op.inputs
        }
        names = formula.evaluate([values[buffer] for buffer in used], numbers, self._primitives())
        for skipped in set(op.inputs) - set(used):
            names = [
                self.node("Expand", name, self.node("Shape", values[skipped])) for name in names
            ]
        self.update(zip(op.outputs, names, strict=True))

    def _primitives(self) -> dict[str, Callable[..., str]]:
        node, cast, one = self.node, self.builder.cast, self.number(1)

        def logical(operator: str) -> Callable[..., str]:
            return lambda *values: cast(
                node(operator, *(cast(v, bool) for v in values)), self.number
            )

        def comparison(operator: str) -> Callable[..., str]:
            return lambda a, b: cast(node(operator, a, b), self.number)

        return {
            **{name: partial(node, operator) for name, operator in _SAME_MEANING.items()},
            **{name: comparison(operator) for name, operator in _COMPARISONS.items()},
            "not_equal": lambda a, b: logical("Not")(comparison("Equal")(a, b)),
            "bitwise_and": logical("And"),
            "bitwise_or": logical("Or"),
            "invert": logical("Not"),
            "where": lambda condition, a, b: node("Where", cast(condition, bool), a, b),
            "expm1": lambda x: node("Sub", node("Exp", x), one),
            # ONNX Runtime's Sigmoid loses the digits of a small probability.
            "expit": lambda x: node("Div", one, node("Add", one, node("Exp", node("Neg", x)))),
            "log1p": lambda x: node("Log", node("Add", x, one)),
            # ONNX Runtime has no erf for doubles.
            "erf": lambda x: cast(node("Erf", cast(x, np.float32)), self.number),
        }

    def _take(self, op: Take) -> str:
        node, source = self.node, self[op.source]
        if not op.places.batched:
            return node("Gather", source, np.ravel(op.places.values).astype(np.int64), axis=1)
        places = self.builder.cast(self[op.places], np.int64)
        # ONNX Runtime's plain Gather takes several times as long for single numbers.
        found = node("GatherElements", source, node("Reshape", places, [1, -1]), axis=1)
        return node("Reshape", found, [-1, op.output.shape[1]])

    def _look_up(self, op: Lookup) -> str:
        node, number = self.node, self.number
        rows, count = op.source.shape[0], op.positions.shape[1]
        positions = node("Clip", self[op.positions], number(0), number(rows - 1))
        below = node("Min", node("Floor", positions), number(rows - 2))
        # With a row for each table's each row, one index fetches all of a position's numbers.
        tables = 1 if op.shared else count
        table = node(
            "Reshape", self.builder.columns(self[op.source], 0, tables * op.width), [-1, op.width]
        )
        rises = node(
            "Sub",
            node("Slice", table, [tables], [rows * tables]),
            node("Slice", table, [0], [-tables]),
        )
        places = node(
            "Add", node("Mul", self.builder.cast(below, np.int64), tables), np.arange(tables)
        )
        shares = node("Unsqueeze", node("Sub", positions, below), [2])
        mixed = node(
            "Add", node("Gather", table, places), node("Mul", shares, node("Gather", rises, places))
        )
        return node("Flatten", mixed)
