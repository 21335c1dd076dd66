"""Runs the GPU's tests, and then times training on it against PyTorch and JAX."""

import argparse
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import estimators, with_jax, with_torch
from benchmarks.harness import Suite, measure
from benchmarks.workloads import WORKLOADS

# Axonal traces its step in each fit, so a fit must be long.
_WORKLOADS = [replace(WORKLOADS[name], rows=256_000, epochs=50) for name in ("table", "mnist")]
_OURS = {"Axonal": partial(estimators.training, estimators.AXONAL, device="cuda")}
_EAGER = {"PyTorch": partial(with_torch.training, device="cuda")}
_COMPILED = {
    "PyTorch with CUDA graphs": partial(with_torch.training, compiled=True, device="cuda"),
    "JAX": with_jax.training,
}


def main() -> None:
    import torch

    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    rounds = parser.parse_args().rounds
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA GPU.")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share the device.
    tests = Path(__file__).parent.parent / "tests/engine/gpu"
    subprocess.run([sys.executable, "-m", "pytest", "-n", "0", tests], check=True)
    suites = [
        Suite("Against eager PyTorch, rows a second", _WORKLOADS, _OURS | _EAGER, 5, 5),
        Suite("Against compiled peers, rows a second", _WORKLOADS, _OURS | _COMPILED, 1, 1),
    ]
    results = [measure(suite, rounds) for suite in suites]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
