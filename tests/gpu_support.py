"""Import this before Triton. With no GPU, it has Triton interpret the kernels on the CPU."""

import os
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

from axonal.training.backend import Backend

HAS_TRITON = bool(find_spec("torch") and find_spec("triton"))
HAS_GPU = HAS_TRITON and import_module("torch").cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"

GPU, ORACLE = Backend("array", device="cuda"), Backend("array")
# The interpreter's products are in float32, and a GPU's in TF32.
TOLERANCE = 2e-2 if HAS_GPU else 2e-5
needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="needs PyTorch and Triton")
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA GPU")


def assert_close(found, expected):
    for ours, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=0, atol=TOLERANCE * np.abs(wanted).max())
