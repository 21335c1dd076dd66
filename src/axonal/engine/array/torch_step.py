"""Where PyTorch's tensors need other words than NumPy's arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn import functional, grad

from axonal.engine.array.step import Step
from axonal.engine.buffers import Buffer, Shape
from axonal.engine.ops import Convolution, Map
from axonal.formulas.noise import scramble

_SAME_NAME = (
    *("add", "subtract", "multiply", "divide", "negative", "absolute", "maximum", "minimum"),
    *("sqrt", "exp", "expm1", "log", "log1p", "tanh", "erf"),
)
_TRUTHS = {
    **{name: name for name in ("less", "less_equal", "greater", "greater_equal", "not_equal")},
    "equal": "eq",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "invert": "logical_not",
}


class _Unsigned:
    """32-bit words, for which PyTorch has no arithmetic, in 64-bit ones."""

    def __init__(self, bits: Any) -> None:
        self.bits = bits & 0xFFFFFFFF

    def __add__(self, other: "_Unsigned") -> "_Unsigned":
        return _Unsigned(self.bits + other.bits)

    def __mul__(self, factor: int) -> "_Unsigned":
        return _Unsigned(self.bits * factor)

    def __xor__(self, other: "_Unsigned") -> "_Unsigned":
        return _Unsigned(self.bits ^ other.bits)

    def __rshift__(self, count: int) -> "_Unsigned":
        return _Unsigned(self.bits >> count)


class TorchStep(Step):
    """`constants` outlives the step: a replayed step cannot copy anything to the device."""

    xp = torch

    def __init__(
        self, arrays: Mapping[Buffer, Any], positions: Any, total: Any, dtype: Any, constants: Any
    ) -> None:
        self._device, self._constants = positions.device, constants
        super().__init__(arrays, positions, len(total), dtype)

    def zeros(self, shape: Shape) -> Any:
        return torch.zeros(shape, dtype=self.dtype, device=self._device)

    def constant(self, values: ArrayLike) -> Any:
        array = np.array(values)
        key = array.shape, array.dtype, array.tobytes()
        if key not in self._constants:
            dtype = self.dtype if array.dtype.kind == "f" else None
            self._constants[key] = torch.tensor(array, dtype=dtype, device=self._device)
        return self._constants[key]

    def whole(self, numbers: Any) -> Any:
        return numbers.long()

    def gather(self, array: Any, places: Any, axis: int) -> Any:
        return torch.take_along_dim(array, places, axis)

    def add_at(self, array: Any, places: Any, values: Any) -> None:
        array.scatter_add_(1, places, values)

    def apply(self, op: Map, inputs: list[Any]) -> dict[Buffer, Any]:
        formula, used, constants = op.traced()
        values = dict(zip(op.inputs, inputs, strict=True))
        numbers = [torch.full((), c, dtype=self.dtype, device=self._device) for c in constants]
        results = formula.evaluate([values[b].clone() for b in used], numbers, self._primitives())
        return dict(zip(op.outputs, results, strict=True))

    def _primitives(self) -> dict[str, Callable[..., Any]]:
        def truth(name: str) -> Callable[..., Any]:
            return lambda *values: getattr(torch, name)(*values).to(self.dtype)

        return {
            **{name: getattr(torch, name) for name in _SAME_NAME},
            **{name: truth(theirs) for name, theirs in _TRUTHS.items()},
            "where": lambda condition, a, b: torch.where(condition != 0, a, b),
            "noise": lambda *pair: scramble(*(_Unsigned(c.long()) for c in pair)).bits.to(
                self.dtype
            ),
        }

    def convolve(self, op: Convolution) -> Any:
        return torch.stack([self._convolve_member(op, n) for n in range(self.members)])

    def _convolve_member(self, op: Convolution, member: int) -> Any:
        window, is_point = op.window, not op.reads_around
        if is_point:
            weights = self[op.right][member]
            return self.here(op.left)[member] @ (weights.mT if op.transpose_right else weights)

        def images(buffer: Buffer) -> Any:
            return self[buffer][member].unflatten(0, buffer.grid).permute(2, 3, 0, 1)

        edges = (*window.padding[1], *window.padding[0])
        if op.transpose_left:
            size = op.right.shape[1], op.left.shape[1], *window.size
            source = functional.pad(images(op.left), edges)
            kernel = grad.conv2d_weight(source, size, images(op.right), window.stride)
            return kernel.permute(2, 3, 1, 0).reshape(1, *op.output.shape)
        kernel = (
            self[op.right][member].reshape(*window.size, -1, op.right.shape[1]).permute(3, 2, 0, 1)
        )
        if op.transpose_right:
            padded = (n + sum(pair) for n, pair in zip(window.source, window.padding, strict=True))
            size = len(self.positions), op.output.shape[1], *padded
            result = grad.conv2d_input(size, kernel, images(op.left), window.stride)
            result = functional.pad(result, [-n for n in edges])
        else:
            result = functional.conv2d(
                functional.pad(images(op.left), edges), kernel, None, window.stride
            )
        return result.permute(2, 3, 0, 1).flatten(0, 1)
