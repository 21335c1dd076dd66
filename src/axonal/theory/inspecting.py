"""Looks inside a training step, on a copy of the model, for `trace` and `check_gradients`."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from axonal.engine.buffers import ROWS, Array, Buffer, Role, Shape
from axonal.models.base.backpropagation.estimator import Backpropagation, NextStep, next_step
from axonal.nn.graph import Graph
from axonal.nn.layers import Activation, Layer
from axonal.nn.network import Network
from axonal.theory.stacks import activation_name
from axonal.training.backend import Backend
from axonal.training.rows import Examples, MatrixLike

ARRAYS = Backend("array")


def working_copy(
    model: object, X: MatrixLike, y: ArrayLike, classes: ArrayLike | None = None
) -> NextStep:
    if not isinstance(model, Backpropagation):
        raise TypeError(
            f"Expected one of Axonal's MLP or Network estimators, not {type(model).__name__}."
        )
    return next_step(model, X, y, classes)


def dense(examples: Examples) -> Examples:
    inputs = examples.inputs.toarray() if examples.is_sparse else examples.inputs
    return examples._replace(inputs=np.asarray(inputs, float))


def evaluate(
    graph: Graph,
    network: Network,
    feeds: Sequence[Array],
    wanted: Sequence[Buffer],
    noise_key: int = 0,
) -> list[Array]:
    """Runs the graph on one batch, and gives those buffers' values. Weights and state are kept.

    An image or a sequence comes back flattened into its row.
    """
    rows, first = len(feeds[0]), len(graph.ops)
    copies = [graph.columns(flat, 0, flat.shape[1]) for flat in map(graph.flatten, wanted)]
    # Given an array for a buffer, the array executor leaves that buffer's values in it.
    arrays = {b: np.empty([rows if n == ROWS else n for n in b.shape]) for b in copies}
    lasting = {**network.arrays(), **graph.state}
    arrays |= {b: lasting[b].copy() for op in graph.ops for b in op.writes if b in lasting}
    settings = [[noise_key if name == "noise_key" else 1.0 for name in graph.settings]]
    ARRAYS.build(graph, network, rows, arrays).run(feeds, None, np.array(settings, float))
    del graph.ops[first:]
    return [arrays[buffer] for buffer in copies]


def read_grid(graph: Graph, width: int, grid: Shape) -> Buffer:
    """A feed in the form that `evaluate` gives, with each site's columns in turn."""
    return graph.unflatten(graph.read_feed(math.prod(grid) * width), grid)


def zeros_like(buffer: Buffer) -> Buffer:
    return Buffer(buffer.shape, Role.CONSTANT, grid=buffer.grid)


def layer_name(layer: Layer) -> str:
    kind = type(layer).__name__
    return f"{kind}({activation_name(layer)})" if isinstance(layer, Activation) else kind
