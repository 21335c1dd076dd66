"""The input of a sequence estimator in ONNX: any number of steps, the same for all rows."""

import numpy as np

from axonal.export.builder import Builder
from axonal.nn.network import Network

# The exported graph takes any length. The network is traced at this unusual one, so that a pool
# over all steps cannot be mistaken for a window.
_TRACED_STEPS = 1009


def add_marked_steps(builder: Builder, features: int) -> str:
    """The rows that `PaddedSteps` reads, from the input `X`."""
    node, x = builder.node, builder.input("X", np.float32, "steps", features)
    shape = node("Concat", node("Shape", x, end=2), [1], axis=0)
    ones = node("Expand", np.float32(1), shape)
    earlier, first = node("Slice", ones, [0], [-1], [1]), builder.columns(ones, 0, 1)
    marks = node("Concat", earlier, node("Add", first, first), axis=1)
    return node("Flatten", node("Concat", x, marks, axis=2))


def of_any_length(network: Network) -> Network:
    return network.rearranged(network.layers, _TRACED_STEPS * network.inputs)
