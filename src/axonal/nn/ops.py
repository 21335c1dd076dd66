"""The differentiable operations that layers are written in, each with its gradient."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import ROWS, WIDEST_VECTOR, Buffer, Role, Shape
from axonal.engine.ops import LookupMode
from axonal.formulas.activations import ActivationFunction, softmax_gradient, softmax_numerator
from axonal.formulas.tracing import Symbol, Values, flatten
from axonal.nn.graph import Graph


@dataclass(frozen=True, eq=False)
class Tensor:
    """A matrix in a graph: a batch of rows, a parameter or a constant.

    `+`, `-`, `*` and `/` work element by element and broadcast. `@` is the matrix product, `x**2`
    is a power, and `x[:, 2:5]` takes columns.

    Parameters
    ----------
    graph : Graph
        The record of the computation. Layers get tensors from `forward`, and make none themselves.
    buffer : Buffer
        The engine's name for the values.
    """

    graph: Graph
    buffer: Buffer

    __array_ufunc__ = None

    @property
    def shape(self) -> Shape:
        """The rows and columns. A batch has -1 rows, since its size is not known yet."""
        return self.buffer.shape

    @property
    def width(self) -> int:
        """The number of columns or, for images, of channels."""
        return self.buffer.shape[1]

    @property
    def grid(self) -> Shape:
        """The height and width of images, whose channels are then the columns. Otherwise `()`."""
        return self.buffer.grid

    @property
    def training(self) -> bool:
        """Whether the program is for training, and not for prediction."""
        return self.graph.training

    def __add__(self, other: "Tensor | float") -> "Tensor":
        return _binary(operator.add, (None, None), self, other)

    def __sub__(self, other: "Tensor | float") -> "Tensor":
        return _binary(operator.sub, (None, lambda a, b, y: -1.0), self, other)

    def __mul__(self, other: "Tensor | float") -> "Tensor":
        return _binary(operator.mul, (lambda a, b, y: b, lambda a, b, y: a), self, other)

    def __truediv__(self, other: "Tensor | float") -> "Tensor":
        slopes = lambda a, b, y: 1 / b, lambda a, b, y: -y / b
        return _binary(operator.truediv, slopes, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Tensor":
        return constant(self, other) - self

    def __rtruediv__(self, other: float) -> "Tensor":
        return constant(self, other) / self

    def __neg__(self) -> "Tensor":
        return self * -1.0

    def __matmul__(self, other: "Tensor") -> "Tensor":
        return matmul(self, other)

    def __pow__(self, exponent: float) -> "Tensor":
        if not isinstance(exponent, Real):
            raise TypeError(f"An exponent must be a number, not {type(exponent).__name__}.")
        if exponent == 0:
            return self * 0.0 + 1.0
        slopes = [lambda x, y: exponent * x ** (exponent - 1)]
        return elementwise(lambda x: x**exponent, slopes, self)

    def __getitem__(self, index: tuple[slice, slice | int | Sequence[int]]) -> "Tensor":
        """As in NumPy, except that a single column stays a matrix."""
        if not (isinstance(index, tuple) and len(index) == 2 and index[0] == slice(None)):
            raise TypeError("A tensor takes only columns as its index, as in x[:, 2:5].")
        chosen = np.atleast_1d(np.arange(self.width)[index[1]])
        if not len(chosen):
            raise ValueError(f"The index {index[1]} takes none of the {self.width} columns.")
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) != 1) + 1)
        parts = [columns(self, int(run[0]), int(run[-1]) + 1) for run in runs]
        return parts[0] if len(parts) == 1 else concatenate(*parts)


Slope = Callable[..., Values] | None


def _binary(
    function: Callable[..., Values], slopes: Sequence[Slope], a: Tensor, b: Tensor | float
) -> Tensor:
    return elementwise(function, slopes, a, b if isinstance(b, Tensor) else constant(a, b))


def constant(like: Tensor, values: ArrayLike) -> Tensor:
    """Numbers that are not learned.

    Parameters
    ----------
    like : Tensor
        Any tensor of the graph that is being built.
    values : array-like
        A number, a row or a matrix.

    Returns
    -------
    Tensor
        The values, as a matrix.
    """
    matrix = np.atleast_2d(np.asarray(values, float))
    return Tensor(like.graph, Buffer(matrix.shape, Role.CONSTANT, matrix))


def uniform(like: Tensor) -> Tensor:
    """Random numbers in [0, 1), new at each training step.

    Parameters
    ----------
    like : Tensor
        A batch in training, whose width and grid the result takes.

    Returns
    -------
    Tensor
        A number for each of its values.
    """
    if not like.training:
        raise ValueError("Random numbers exist only in training: check `x.training` first.")
    return Tensor(like.graph, like.graph.uniform(like.width, like.grid))


def elementwise(
    function: Callable[..., Values], slopes: Sequence[Slope], *inputs: Tensor, eager: bool = False
) -> Tensor:
    """Any formula of several tensors, element by element.

    Parameters
    ----------
    function : callable
        `y = function(*inputs)`, in NumPy.
    slopes : list of callable or None
        For each input, the derivative `slope(*inputs, y)`. None means 1.
    *inputs : Tensor
        They are broadcast against each other.
    eager : bool, default=False
        Computes the slopes on the way forward, where they can share the function's work.

    Returns
    -------
    Tensor
        `y`.
    """
    graph, sources = inputs[0].graph, [tensor.buffer for tensor in inputs]
    output = graph.map(function, *sources)

    def pull(source: Buffer, slope: Slope, arguments: list[Buffer], gradient: Buffer) -> Buffer:
        if slope is not None:
            gradient = graph.map(lambda g, *values: g * slope(*values), gradient, *arguments)
        return graph.sum_to(gradient, source.shape, source.grid)

    for source, slope in zip(sources, slopes, strict=True):
        arguments = [*sources, output]
        if eager and slope is not None:
            slope, arguments = operator.pos, [graph.map(slope, *arguments)]
        graph.on_backward(output, source, partial(pull, source, slope, arguments))
    return Tensor(graph, output)


def activate(x: Tensor, activation: ActivationFunction) -> Tensor:
    """Applies an activation function to each value.

    Parameters
    ----------
    x : Tensor
        The input.
    activation : ActivationFunction
        The function and its slope.

    Returns
    -------
    Tensor
        The same shape as `x`.
    """
    # If the slope needs x, store the slope itself: it takes no more memory than x would.
    _, read, _ = flatten([activation.derivative(Symbol("input", "x"), Symbol("input", "y"))])
    return elementwise(activation.function, [activation.derivative], x, eager="x" in read)


def matmul(x: Tensor, weights: Tensor, transpose: bool = False) -> Tensor:
    """The matrix product `x @ weights`.

    Parameters
    ----------
    x : Tensor
        The left side.
    weights : Tensor
        The right side: a parameter, a constant, or something made from those.
    transpose : bool, default=False
        Whether to multiply by `weights.T`.

    Returns
    -------
    Tensor
        The product.
    """
    graph, left, right = x.graph, x.buffer, weights.buffer
    if right.batched:
        raise ValueError("The right side of a product cannot be a batch: rows would mix.")
    output = graph.matmul(left, right, transpose_right=transpose)
    graph.on_backward(output, left, lambda g: graph.matmul(g, right, transpose_right=not transpose))
    graph.on_backward(
        output, right, lambda g: graph.matmul(*((g, left) if transpose else (left, g)), True)
    )
    return Tensor(graph, output)


def look_up(positions: Tensor, table: Tensor, width: int, shared: bool = False) -> Tensor:
    """An embedding: reads the rows of a table, and interpolates between them.

    Parameters
    ----------
    positions : Tensor
        A batch of row numbers. One between two rows mixes them, and one outside takes the nearest.
    table : Tensor
        At least 2 rows and 16 columns.
    width : int
        How many numbers each position reads.
    shared : bool, default=False
        Whether all columns of positions read the table's first columns, and not each its own.

    Returns
    -------
    Tensor
        `width` columns for each column of positions.
    """
    graph, count = positions.graph, positions.width
    if positions.grid:
        raise ValueError("look_up takes plain rows: put a Flatten before it.")
    needed = max(WIDEST_VECTOR, width if shared else count * width)
    if not positions.buffer.batched or table.shape[0] < 2 or table.width < needed or width < 1:
        raise ValueError(
            f"look_up needs a batch of positions, and a table of 2 by {needed} or more."
        )

    def run(source: Buffer, mode: LookupMode, shape: Shape = (ROWS, count * width)) -> Buffer:
        return graph.look_up(positions.buffer, source, width, shared, mode, shape)

    def pull_positions(gradient: Buffer) -> Buffer:
        terms = graph.map(operator.mul, gradient, run(table.buffer, "slope"))
        sums = graph.matmul(terms, constant(table, np.eye(count).repeat(width, 0)).buffer)
        last = table.shape[0] - 1
        return graph.map(lambda g, p: g * ((p >= 0) & (p <= last)), sums, positions.buffer)

    output = run(table.buffer, "value")
    graph.on_backward(output, table.buffer, lambda g: run(g, "gradient", table.shape))
    graph.on_backward(output, positions.buffer, pull_positions)
    return Tensor(graph, output)


def row_sum(x: Tensor) -> Tensor:
    """The sum of each row.

    Parameters
    ----------
    x : Tensor
        The input.

    Returns
    -------
    Tensor
        One column.
    """
    graph = x.graph
    output = graph.reduce("sum", x.buffer)
    graph.on_backward(output, x.buffer, lambda g: graph.map(lambda g, _: g, g, x.buffer))
    return Tensor(graph, output)


def softmax(x: Tensor) -> Tensor:
    """Turns each row into probabilities.

    Parameters
    ----------
    x : Tensor
        The logits.

    Returns
    -------
    Tensor
        Positive values, of which each row sums to 1.
    """
    graph = x.graph
    numerators = graph.map(softmax_numerator, x.buffer, graph.reduce("max", x.buffer))
    output = graph.map(operator.truediv, numerators, graph.reduce("sum", numerators))

    def pull(gradient: Buffer) -> Buffer:
        row_mean = graph.reduce("sum", graph.map(operator.mul, output, gradient))
        return graph.map(softmax_gradient, output, gradient, row_mean)

    graph.on_backward(output, x.buffer, pull)
    return Tensor(graph, output)


def log_softmax(x: Tensor) -> Tensor:
    """The logarithm of `softmax`, which stays finite where a probability rounds to 0.

    Parameters
    ----------
    x : Tensor
        The logits.

    Returns
    -------
    Tensor
        The same shape as `x`.
    """
    # The result does not depend on the shift, so the shift needs no gradient.
    shifted = x - Tensor(x.graph, x.graph.reduce("max", x.buffer))
    total = row_sum(elementwise(np.exp, [lambda x, y: y], shifted))
    return shifted - elementwise(np.log, [lambda x, y: 1 / x], total)


def concatenate(*parts: Tensor) -> Tensor:
    """The columns of all parts, side by side.

    Parameters
    ----------
    *parts : Tensor
        Tensors with the same rows and grid.

    Returns
    -------
    Tensor
        As wide as all parts together.
    """
    graph = parts[0].graph
    if len({bool(part.grid) for part in parts}) > 1:
        raise ValueError("Images and plain rows cannot be concatenated.")
    output = graph.concatenate(*(part.buffer for part in parts))
    for part, end in zip(parts, accumulate(part.width for part in parts), strict=True):
        pull = partial(graph.columns, start=end - part.width, width=part.width)
        graph.on_backward(output, part.buffer, pull)
    return Tensor(graph, output)


def columns(x: Tensor, start: int, stop: int) -> Tensor:
    """A range of columns: `x[:, start:stop]`.

    Parameters
    ----------
    x : Tensor
        The input.
    start, stop : int
        The first column, and the one after the last.

    Returns
    -------
    Tensor
        `stop - start` columns.
    """
    if not 0 <= start < stop <= x.width:
        raise ValueError(f"Columns {start} to {stop} are not within the {x.width} there are.")
    graph = x.graph
    output = graph.columns(x.buffer, start, stop - start)

    def pull(gradient: Buffer) -> Buffer:
        widths = start, x.width - stop
        before, after = (Buffer((x.shape[0], n), Role.CONSTANT, grid=x.grid) for n in widths)
        return graph.concatenate(*(part for part in (before, gradient, after) if part.shape[1]))

    graph.on_backward(output, x.buffer, pull)
    return Tensor(graph, output)
