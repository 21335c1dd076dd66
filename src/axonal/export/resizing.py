"""Cuts and resizes images of any size in an ONNX graph, as Pillow does up to rounding.

ONNX's own `Resize` cannot cut at fractions of a pixel, so each axis is a product with a matrix of
bicubic weights, which the graph works out from the input's shape.
"""

import numpy as np

from axonal.data.images.arrays import KEPT_SHARE
from axonal.engine.buffers import Shape
from axonal.export.builder import Builder

_f = np.float32


def add_resizing(builder: Builder, images: str, shape: Shape, crops: bool) -> str:
    """Both `images` and the result are (rows, height, width, channels)."""
    node, wanted = builder.node, np.array(shape[:2], _f)
    sides = builder.cast(node("Shape", images, start=1, end=3), _f)
    has_the_shape = node("Equal", node("ReduceSumSquare", node("Sub", sides, wanted)), _f(0))
    scales = node("Div", sides, wanted)
    if crops:
        share = node("Where", has_the_shape, _f(1), _f(KEPT_SHARE))
        scales = node("Expand", node("Mul", node("ReduceMin", scales), share), [2])
    x = node("Transpose", images, perm=[0, 3, 1, 2])
    for axis in (1, 0):
        side, scale = (node("Gather", each, axis) for each in (sides, scales))
        x = node("MatMul", x, _weights(builder, side, scale, shape[axis]))
        # Pillow rounds to bytes after each axis.
        x = node("Where", has_the_shape, x, node("Round", node("Clip", x, _f(0), _f(255))))
        x = node("Transpose", x, perm=[0, 1, 3, 2])
    return node("Transpose", x, perm=[0, 2, 3, 1])


def _weights(builder: Builder, side: str, scale: str, count: int) -> str:
    """The filter's weights, of shape (side, count), for new pixels that lie `scale` apart."""
    node = builder.node
    offsets = node("Mul", np.arange(count, dtype=_f) + _f((1 - count) / 2), scale)
    centres = node("Add", offsets, node("Mul", side, _f(0.5)))
    places = node("Unsqueeze", node("Range", _f(0.5), side, _f(1)), [1])
    # In shrinking, the filter widens, so that every old pixel counts.
    distance = node("Div", node("Abs", node("Sub", places, centres)), node("Max", scale, _f(1)))

    def polynomial(*coefficients: float) -> str:
        value = builder.constant(coefficients[0], _f)
        for coefficient in coefficients[1:]:
            value = node("Add", node("Mul", value, distance), _f(coefficient))
        return value

    far = node("Where", node("Less", distance, _f(2)), polynomial(-0.5, 2.5, -4, 2), _f(0))
    weights = node("Where", node("Less", distance, _f(1)), polynomial(1.5, -2.5, 0, 1), far)
    return node("Div", weights, node("ReduceSum", weights, [0]))
