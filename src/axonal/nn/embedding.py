"""Embeddings of token numbers, and the check that an input holds such numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

import numpy as np

from axonal.engine.buffers import WIDEST_VECTOR, Array, Shape
from axonal.engine.ops import Copy, Reshape
from axonal.nn import grid_ops, ops
from axonal.nn.graph import Graph
from axonal.nn.layers import Layer
from axonal.nn.ops import Tensor

TokenColumns: TypeAlias = Mapping[int, Array]
"""For each number of levels, the columns of the input that hold tokens with that many."""


@dataclass(frozen=True, eq=False)
class Embedding(Layer):
    """Replaces each token number with a learned vector, in plain rows or at each step.

    All columns share one table, and their vectors come side by side. The table has a row for each
    level and at least 16 columns, of which the first `width` are used. It has no L2 penalty.

    Parameters
    ----------
    levels : int
        The number of different tokens, at least 2. They are numbered from 0.
    width : int
        The length of each vector.
    """

    levels: int
    width: int

    def forward(self, x: Tensor) -> Tensor:
        levels, width = self.levels, self.width
        if not all(isinstance(n, Integral) for n in (levels, width)) or levels < 2 or width < 1:
            raise ValueError("levels must be a whole number from 2 up, and width one from 1 up.")

        def start(random: np.random.RandomState, shape: Shape) -> Array:
            bound = math.sqrt(3 / width)  # A vector has a length of about 1.
            vectors = random.uniform(-bound, bound, (levels, width))
            return np.pad(vectors, ((0, 0), (0, shape[1] - width)))

        x.graph.tokens[x.buffer] = min(levels, x.graph.tokens.get(x.buffer, levels))
        table = self.parameter(x, "table", (levels, max(width, WIDEST_VECTOR)), start)
        vectors = ops.look_up(grid_ops.flatten(x), table, width, shared=True)
        return grid_ops.unflatten(vectors, x.grid) if x.grid else vectors


def token_columns(graph: Graph) -> TokenColumns:
    """Follows the first feed's columns through copies, to see which of them reach an embedding."""
    if not graph.tokens:
        return {}
    origins = {graph.feeds[0]: np.arange(graph.feeds[0].shape[1])[None]}
    for op in graph.ops:
        if isinstance(op, Copy | Reshape) and (source := origins.get(op.source)) is not None:
            shape = op.output.sites, op.output.shape[1]
            output = origins.setdefault(op.output, np.full(shape, -1))
            if isinstance(op, Reshape):
                output[...] = source.reshape(shape)
            else:
                copied = source[:, op.source_start :][:, : op.width]
                output[:, op.output_start :][:, : op.width] = copied
    found: dict[int, Array] = {}
    for buffer, levels in graph.tokens.items():
        if (columns := origins.get(buffer)) is not None:
            found[levels] = np.union1d(found.get(levels, []), columns[columns >= 0]).astype(int)
    return found


def check_tokens(tokens: TokenColumns, inputs: Array) -> None:
    """Raises for a token out of range. An embedding would silently read the nearest row."""
    for levels, columns in tokens.items():
        values = inputs[:, columns]
        valid = (values >= 0) & (values < levels) & (values == np.floor(values))
        if not valid.all():
            row, column = np.argwhere(~valid)[0]
            raise ValueError(
                f"An Embedding of {levels} levels takes whole numbers from 0 to {levels - 1}, but "
                f"feature {columns[column]} of X holds {values[row, column]:g}."
            )
