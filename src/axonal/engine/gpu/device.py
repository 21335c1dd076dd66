"""Finding the device and putting arrays on it, with clear errors where that cannot be done."""

import math
import os
import weakref
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from axonal.engine.buffers import Array, Shape
from axonal.engine.gpu import residency

if TYPE_CHECKING:
    import torch


_OLDEST_TRITON, _LEAST_CAPABILITY = (3, 5), (8, 0)


def find_device() -> "torch.device":
    """The GPU or, with `TRITON_INTERPRET=1`, the CPU on which Triton then interprets kernels."""
    for module, name in (("torch", "PyTorch"), ("triton", "Triton")):
        if find_spec(module) is None:
            raise ModuleNotFoundError(
                f'device="cuda" needs {name}, on Linux: pip install "axonal[gpu]".'
            )
    import torch
    import triton

    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
        raise ImportError(
            f'device="cuda" needs Triton {_dotted(_OLDEST_TRITON)} or later, not '
            f'{triton.__version__}: pip install "axonal[gpu]".'
        )
    if triton.knobs.runtime.interpret:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise _lacking(f"a CUDA GPU, and PyTorch {torch.__version__} finds none")
    try:
        capability = torch.cuda.get_device_capability()
    except RuntimeError as error:  # As in a process that was forked from one that used the GPU.
        raise _lacking(f"CUDA, which does not start in this process ({error})") from error
    if capability < _LEAST_CAPABILITY:
        raise _lacking(
            f"a GPU of compute capability {_dotted(_LEAST_CAPABILITY)} or higher, not "
            f"{_dotted(capability)}"
        )
    try:
        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # The first call compiles a C module, which fails in many ways.
        raise _lacking(
            f"a C compiler and Python's header files, for Triton to start ({error})"
        ) from error
    return torch.device("cuda", torch.cuda.current_device())


def _lacking(need: str) -> ValueError:
    return ValueError(f'device="cuda" needs {need}. Use device="cpu".')


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def has_device() -> bool:
    return _has_device(os.getpid())


@cache
def _has_device(process: int) -> bool:
    """A forked process cannot use its parent's GPU, so it looks for itself."""
    try:
        find_device()
    except (ImportError, OSError, ValueError):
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

    # An overflow shows in the run's total. PyTorch would warn of a read-only array.
    with np.errstate(over="ignore"):
        dtype = np.float32 if array.dtype.kind == "f" else array.dtype
        source = torch.from_numpy(np.require(array, dtype, ["C", "W"]))
    return allocate(array.shape, source.dtype, device, user).copy_(source)


def upload_feed(feed: Array, device: "torch.device") -> "torch.Tensor":
    """Within `weights_on_device`, all executors share one copy for as long as the feed lives."""
    if (resident := residency.current.get()) is None:
        return upload(feed, device)
    if id(feed) not in resident.feeds:
        forget = partial(resident.feeds.pop, id(feed))
        resident.feeds[id(feed)] = upload(feed, device), weakref.ref(feed, forget)
    return resident.feeds[id(feed)][0]
