"""Layers together with their weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from axonal.engine.buffers import Array, Buffer, FloatType, allocate_matrices
from axonal.engine.ops import Compound, Convolution, MatMul
from axonal.nn.embedding import token_columns
from axonal.nn.graph import Graph, ParameterKey
from axonal.nn.layers import Layer, apply
from axonal.nn.ops import Tensor

MOST_WEIGHTS = 2_000_000_000


class Network:
    """`weights` has a matrix for each of `parameters`, in the order in which layers ask for them.

    Executors work on those very arrays, so change them in place or through `assign`.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        inputs: int,
        dtype: DTypeLike,
        weights: Sequence[ArrayLike] | None = None,
    ) -> None:
        self.layers = layers
        self.inputs = inputs
        self.dtype = cast(FloatType, np.dtype(dtype))
        if self.dtype not in (np.float32, np.float64):
            raise ValueError(f"A network computes in float32 or float64, not {self.dtype}.")
        graph = Graph(training=True, learns=False)
        output = apply(layers, Tensor(graph, graph.read_feed(inputs)))
        if not output.buffer.batched:
            raise ValueError("The network's output does not depend on its input.")
        self.outputs, self.output_grid = output.width, output.grid
        ops = [step for op in graph.ops for step in (op.body if isinstance(op, Compound) else [op])]
        self.most_sites = max(buffer.sites for op in ops for buffer in op.writes)
        self._site_products = sum(
            op.output.sites * math.prod(op.right.shape) for op in ops if isinstance(op, Convolution)
        )
        self.mixes_rows = any(
            op.transpose_left and op.right.batched for op in ops if isinstance(op, MatMul)
        )
        """Whether, in training, a row's output depends on the other rows of its batch."""
        self.tokens = token_columns(graph)
        self._parameters_by_key = graph.parameters
        self.parameters = list(graph.parameters.values())
        self.shapes = [parameter.buffer.shape for parameter in self.parameters]
        self.size = sum(map(math.prod, self.shapes))
        if self.size > MOST_WEIGHTS:
            raise ValueError(
                f"The network has {self.size:,} weights, and the limit is {MOST_WEIGHTS:,}."
            )
        if weights is not None:
            self._check_shapes(weights)
        self.weights = allocate_matrices(self.shapes, self.dtype)
        if weights is not None:
            self.assign(weights)

    @property
    def multiplications(self) -> int:
        """Roughly the number of multiplications in one row's forward pass."""
        return max(1, self.size + self._site_products)

    def __reduce__(self) -> tuple[object, ...]:
        return Network, (self.layers, self.inputs, self.dtype, self.weights)

    def with_arrays(self, arrays: Sequence[Array]) -> "Network":
        """The same network on other matrices from `allocate_matrices`, with no copy of them."""
        twin = object.__new__(Network)
        twin.__dict__ = {**self.__dict__, "weights": list(arrays)}
        return twin

    def with_rate_factors(self, factors: Mapping[ParameterKey, float]) -> "Network":
        """A copy in which those parameters have other factors on the learning rate."""
        twin = Network(self.layers, self.inputs, self.dtype, self.weights)
        twin._parameters_by_key = {
            key: replace(parameter, rate_factor=factors.get(key, parameter.rate_factor))
            for key, parameter in twin._parameters_by_key.items()
        }
        twin.parameters = list(twin._parameters_by_key.values())
        return twin

    def rearranged(self, layers: Sequence[Layer], inputs: int | None = None) -> "Network":
        """A network of other layers that shares these weights.

        Only weightless layers may differ.
        """
        other, known = Network(layers, inputs or self.inputs, self.dtype), self.weights_by_key()
        if other._parameters_by_key.keys() != known.keys():
            raise ValueError("Only layers without weights can be added here.")
        arrays = [known[key] for key in other._parameters_by_key]
        other._check_shapes(arrays)
        return other.with_arrays(arrays)

    def initialize(self, random: np.random.RandomState) -> None:
        for parameter, weights in zip(self.parameters, self.weights, strict=True):
            weights[...] = parameter.initializer(random, weights.shape)

    def assign(self, values: Sequence[ArrayLike]) -> None:
        self._check_shapes(values)
        for weights, value in zip(self.weights, values, strict=True):
            weights[...] = value

    def _check_shapes(self, values: Sequence[ArrayLike]) -> None:
        given = [np.atleast_2d(value).shape for value in values]
        if given != self.shapes:
            raise ValueError(f"The layers need weights of shapes {self.shapes}, not {given}.")

    def is_finite(self) -> bool:
        # The weights are views of one block, whose padding is zero.
        return not self.weights or bool(np.isfinite(np.asarray(self.weights[0].base)).all())

    def arrays(self) -> dict[Buffer, Array]:
        return {p.buffer: w for p, w in zip(self.parameters, self.weights, strict=True)}

    def weights_by_key(self) -> dict[ParameterKey, Array]:
        return dict(zip(self._parameters_by_key, self.weights, strict=True))

    def forward(self, graph: Graph, x: Buffer) -> Tensor:
        graph.parameters.update(self._parameters_by_key)
        output = apply(self.layers, Tensor(graph, x))
        if len(graph.parameters) != len(self.parameters):
            raise ValueError(
                "A layer asked for a new parameter on a later pass. Make sub-layers once, in the "
                "constructor, and not in `forward`."
            )
        return output
