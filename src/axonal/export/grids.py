"""The ops on images as ONNX nodes. There, a tensor is (rows, channels, height, width)."""

from collections.abc import Mapping

import numpy as np

from axonal.engine.buffers import Buffer
from axonal.engine.ops import Convolution, Pool, Reshape, SiteSum
from axonal.engine.windows import Window
from axonal.export.builder import Builder


def add_grid_op(
    builder: Builder,
    op: Convolution | Pool | SiteSum | Reshape,
    values: Mapping[Buffer, str],
    number: type,
) -> str:
    node, x = builder.node, values[op.reads[0]]
    if isinstance(op, SiteSum):
        return node("ReduceSum", x, [2, 3], keepdims=0)
    if isinstance(op, Reshape):
        if op.source.grid:
            return node("Flatten", node("Transpose", x, perm=[0, 2, 3, 1]))
        # The length of sequences is left open.
        shape = [0, -1, 1] if op.output.grid[1] == 1 else [-1, *op.output.grid]
        shape.append(op.output.shape[1])
        return node("Transpose", node("Reshape", x, shape), perm=[0, 3, 1, 2])
    if (
        isinstance(op, Pool)
        and op.kind == "max"
        and op.window == Window(op.source.grid, op.source.grid)
    ):
        return node("ReduceMax", x, [2, 3])

    def single(value: str) -> str:
        """Casts to float32, the only type for which ONNX Runtime has these operators."""
        return value if number is np.float32 else builder.cast(value, np.float32)

    window, x = op.window, single(x)
    before, after = zip(*window.padding, strict=True)
    sliding = {"kernel_shape": window.size, "strides": window.stride}
    if isinstance(op, Convolution):
        kernel = node("Reshape", single(values[op.right]), [*window.size, -1, op.right.shape[1]])
        kernel = node("Transpose", kernel, perm=[3, 2, 0, 1])
        y = node("Conv", x, kernel, pads=before + after, dilations=[window.dilation, 1], **sliding)
    elif op.kind == "max":
        y = node("MaxPool", x, pads=before + after, **sliding)
    else:
        if window.mirrored:
            x = node("Gather", x, np.arange(window.source[1])[::-1], axis=3)
        means = node("AveragePool", node("Pad", x, [0, 0, *before, 0, 0, *after]), **sliding)
        y = node("Mul", means, np.float32(window.taps))
    return y if number is np.float32 else builder.cast(y, number)
