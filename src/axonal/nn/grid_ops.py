"""The differentiable operations on images: tensors whose rows each have a grid of sites."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import ROWS, Buffer, Role, Shape
from axonal.engine.ops import Op, Pool, Repeat, Warp
from axonal.engine.windows import Window
from axonal.formulas.tracing import Values
from axonal.nn.graph import Graph
from axonal.nn.ops import Tensor


def unflatten(x: Tensor, grid: Shape) -> Tensor:
    """Reads each row as an image: row by row of pixels, with a pixel's channels side by side."""
    if x.grid or min(grid) < 1 or x.width % math.prod(grid):
        given = f"images of size {x.grid}" if x.grid else f"rows of {x.width} numbers"
        raise ValueError(f"{given} cannot be read as images of size {grid}.")
    output = x.graph.unflatten(x.buffer, grid)
    x.graph.on_backward(output, x.buffer, x.graph.flatten)
    return Tensor(x.graph, output)


def flatten(x: Tensor) -> Tensor:
    output = x.graph.flatten(x.buffer)
    if x.grid:
        x.graph.on_backward(output, x.buffer, lambda g: x.graph.unflatten(g, x.grid))
    return Tensor(x.graph, output)


def site_constant(like: Tensor, values: ArrayLike) -> Tensor:
    """A number for each site of `like`."""
    numbers = np.broadcast_to(np.asarray(values, float), like.grid).reshape(-1, 1, 1)
    return Tensor(like.graph, Buffer((1, 1), Role.CONSTANT, numbers, like.grid))


def convolve(x: Tensor, weights: Tensor, window: Window) -> Tensor:
    """The weights have a row for each tap and channel, and a column for each filter."""
    graph, source, filters = x.graph, x.buffer, weights.buffer
    if filters.shape[0] != window.taps * x.width or window.source != x.grid:
        raise ValueError(f"The weights need {window.taps * x.width} rows, not {filters.shape[0]}.")
    output = graph.convolve(source, filters, window)
    graph.on_backward(output, source, lambda g: graph.convolve(g, filters, window, False, True))
    graph.on_backward(output, filters, lambda g: graph.convolve(source, g, window, True))
    return Tensor(graph, output)


def pool(x: Tensor, window: Window, kind: Literal["sum", "max"]) -> Tensor:
    graph = x.graph
    output = Buffer(x.shape, grid=window.grid)
    winners = Buffer(x.shape, grid=window.grid) if kind == "max" else None
    graph.ops.append(Pool(output, x.buffer, window, kind, winners))

    def pull(gradient: Buffer) -> Buffer:
        spread = Buffer(x.shape, grid=x.grid)
        graph.ops.append(Pool(spread, gradient, window, kind, winners, backward=True))
        return spread

    graph.on_backward(output, x.buffer, pull)
    return Tensor(graph, output)


def site_sum(x: Tensor) -> Tensor:
    """Plain rows, with each channel's sum over the image."""
    graph = x.graph
    output = graph.sum_to(x.buffer, x.shape)
    graph.on_backward(output, x.buffer, lambda g: graph.map(lambda g, _: g, g, x.buffer))
    return Tensor(graph, output)


def warp(x: Tensor, down: Buffer, across: Buffer, smooth: bool) -> Tensor:
    """Each pixel is read from the given coordinates, or from the nearest edge."""
    output = Buffer(x.shape, grid=x.grid)
    x.graph.ops.append(Warp(output, x.buffer, down, across, smooth))

    def pull(gradient: Buffer) -> Buffer:
        raise ValueError("Augmentation has no gradient: put it before the layers that learn.")

    x.graph.on_backward(output, x.buffer, pull)
    return Tensor(x.graph, output)


def step_mask(x: Tensor) -> Buffer | None:
    """For padded sequences: 1 at each real step, and 0 in the padding."""
    return x.graph.padded.present if x.graph.padded and x.grid else None


def where_present(otherwise: float) -> Callable[[Values, Values], Values]:
    return lambda x, present: np.where(present > 0, x, otherwise)


def fill_padding(x: Tensor, value: float = 0.0) -> Tensor:
    """Padded sequences get this value in their padding. Any other tensor stays as it is."""
    if (present := step_mask(x)) is None:
        return x
    graph = x.graph
    output = graph.map(where_present(value), x.buffer, present)
    graph.on_backward(output, x.buffer, lambda g: graph.map(operator.mul, g, present))
    return Tensor(graph, output)


def scan(like: Tensor, widths: Sequence[int], step: Callable[..., Sequence[Tensor]]) -> Tensor:
    """Runs `states[t] = step(*states[t - 1])` over time, from zeros, and gives the first state.

    Time is the grid of `like`. Inside `step`, any tensor on that grid stands for its value at time
    t. The gradient is backpropagation through time.
    """
    graph, grid = like.graph, like.grid
    one_later = Window(grid, padding=((1, -1), (0, 0)))
    previous = [Buffer((ROWS, width), grid=grid) for width in widths]
    for buffer in previous:
        graph.watch(buffer)
    start, outer_tape, graph.tape = len(graph.ops), graph.tape, []
    states = [state.buffer for state in step(*(Tensor(graph, buffer) for buffer in previous))]
    tape, graph.tape = graph.tape, outer_tape
    if [(s.shape, s.grid) for s in states] != [(p.shape, grid) for p in previous]:
        raise ValueError(f"A step must give states of {widths} columns for each time.")
    body, once = _take_ops(graph, start)
    shifts = [Pool(old, new, one_later) for old, new in zip(previous, states, strict=True)]
    graph.ops += [*once, Repeat([*shifts, *body])]
    inputs = dict.fromkeys(source for _, source, _ in tape)
    for inner in (*previous, *(result for result, _, _ in tape)):
        inputs.pop(inner, None)

    def gradients(gradient: Buffer) -> list[Buffer]:
        start, returned = len(graph.ops), [Buffer(old.shape, grid=grid) for old in previous]
        totals = [graph.map(operator.add, gradient, returned[0]), *returned[1:]]
        gradient_of = graph.backward_from(dict(zip(states, totals, strict=True)), tape)
        found = {
            source: gradient_of(source) or Buffer(source.shape, Role.CONSTANT, grid=source.grid)
            for source in (*previous, *inputs)
        }
        body, sums = _take_ops(graph, start)
        carries = [
            Pool(back, found[old], one_later, backward=True)
            for back, old in zip(returned, previous, strict=True)
        ]
        graph.ops += [Repeat([*carries, *body], backward=True), *sums]
        return [found[source] for source in inputs]

    graph.on_backward_together(states[0], list(inputs), gradients)
    return Tensor(graph, states[0])


def require_sequences(x: Tensor) -> None:
    if x.grid[1:] != (1,):
        raise ValueError("It takes sequences. Unflatten(steps, 1) makes them of plain rows.")


def _take_ops(graph: Graph, start: int) -> tuple[list[Op], list[Op]]:
    """Removes the ops from `start` on.

    Gives those that run at each time, and those that run once.
    """
    ops, graph.ops = graph.ops[start:], graph.ops[:start]
    return [op for op in ops if op.grid], [op for op in ops if not op.grid]
