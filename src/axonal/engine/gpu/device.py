"""Finding the device and putting arrays on it, with clear errors where that cannot be done."""

import math
import warnings
import weakref
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from axonal.engine.buffers import Array, Shape
from axonal.engine.gpu import residency

if TYPE_CHECKING:
    import torch


def find_device() -> "torch.device":
    """The GPU or, with `TRITON_INTERPRET=1`, the CPU on which Triton then interprets kernels."""
    for module, name in (("torch", "PyTorch"), ("triton", "Triton")):
        if find_spec(module) is None:
            raise ModuleNotFoundError(
                f'device="cuda" needs {name}, on Linux: pip install "axonal[gpu]".'
            )
    import torch
    import triton

    if triton.knobs.runtime.interpret:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise ValueError(
            f'device="cuda" needs a CUDA GPU, and PyTorch {torch.__version__} finds none. '
            'Use device="cpu".'
        )
    return torch.device("cuda")


@cache
def has_device() -> bool:
    try:
        find_device()
    except (ImportError, ValueError):
        return False
    return True


def allocate(
    shape: Shape, dtype: "torch.dtype", device: "torch.device", user: str
) -> "torch.Tensor":
    """Zeros. `user` says in the error what they were for."""
    import torch

    try:
        return torch.zeros(shape, dtype=dtype, device=device)
    except torch.OutOfMemoryError:
        size, (free, _) = math.prod(shape) * dtype.itemsize, torch.cuda.mem_get_info()
        raise MemoryError(
            f"{user} would take {size / 1e9:,.1f} GB of the GPU's memory, and {free / 1e9:,.1f} GB "
            'is free. Use a smaller batch or network, fewer rows at once, or device="cpu".'
        ) from None


def upload(array: Array, device: "torch.device", user: str = "The rows") -> "torch.Tensor":
    """A contiguous copy, in float32 if the array has floats."""
    import torch

    # An overflow shows in the run's total, and a read-only array is only read.
    with np.errstate(over="ignore"), warnings.catch_warnings(action="ignore"):
        dtype = np.float32 if array.dtype.kind == "f" else array.dtype
        source = torch.from_numpy(np.require(array, dtype, "C"))
    return allocate(array.shape, source.dtype, device, user).copy_(source)


def upload_feed(feed: Array, device: "torch.device") -> "torch.Tensor":
    """Within `weights_on_device`, all executors share one copy for as long as the feed lives."""
    if (resident := residency.current.get()) is None:
        return upload(feed, device)
    if id(feed) not in resident.feeds:
        forget = partial(resident.feeds.pop, id(feed))
        resident.feeds[id(feed)] = upload(feed, device), weakref.ref(feed, forget)
    return resident.feeds[id(feed)][0]
