"""Runs the GPU's tests, times four whole fits on it, and times its steps against PyTorch and JAX.

TABLES is the folder of `benchmarks.tables`, with "adult". IMAGES holds mnist.npz.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import joblib

import axonal
from benchmarks import estimators, images, tables, with_jax, with_torch
from benchmarks.harness import Suite, measure
from benchmarks.workloads import WORKLOADS

_WORKLOADS = [replace(WORKLOADS[name], rows=256_000, epochs=50) for name in ("table", "mnist")]
_OURS = {"Axonal": partial(estimators.training, estimators.AXONAL, device="cuda")}
_EAGER = {"PyTorch": partial(with_torch.training, device="cuda")}
_COMPILED = {
    "PyTorch with CUDA graphs": partial(with_torch.training, compiled=True, device="cuda"),
    "JAX": with_jax.training,
}
_TEN_THOUSAND_STEPS = replace(WORKLOADS["table"], rows=256_000, epochs=10)
# The most seconds that compiling may add to the first fit ever, and to that of a later process.
_FIRST_COMPILE, _LATER_COMPILE = 10, 1


class Fit(NamedTuple):
    model: Callable[[], Any]
    data: Callable[[argparse.Namespace], tuple[Any, Any]]
    seconds: float
    """The target, once the kernels are loaded."""


def _adult(options: argparse.Namespace) -> tuple[Any, Any]:
    split = next(tables.splits(options.tables, ["adult"], None))
    return split.X, split.y


def _mnist(options: argparse.Namespace) -> tuple[Any, Any]:
    return images.split(options.images, "mnist", validate=False)[:2]


FITS = {
    "adult": Fit(axonal.TabularClassifier, _adult, 1.0),
    "mlp": Fit(
        partial(estimators.classifier, estimators.AXONAL, _TEN_THOUSAND_STEPS),
        lambda options: _TEN_THOUSAND_STEPS.data(),
        0.5,
    ),
    "images": Fit(axonal.ImageClassifier, _mnist, 3.0),
    "sequences": Fit(axonal.SequenceClassifier, _mnist, 4.0),
}


def _fit_twice(name: str, options: argparse.Namespace) -> list[float]:
    import torch

    torch.zeros(1, device=options.device)  # Starting CUDA is no part of a fit.
    fit, seconds = FITS[name], []
    X, y = fit.data(options)
    for _ in range(2):
        model, start = fit.model().set_params(device=options.device), time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - start)
    return seconds


def whole_fit(name: str, options: argparse.Namespace) -> bool:
    """In two new processes, of which the first finds no compiled GPU kernel on disk."""
    with (
        TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"],
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        (first, _), (later, again) = pool.map(_fit_twice, [name] * 2, [options] * 2)
    del os.environ["TRITON_CACHE_DIR"]
    target = FITS[name].seconds
    met = again <= target and first - again <= _FIRST_COMPILE and later - again < _LATER_COMPILE
    print(
        f"{name}: {first:.2f} s the first time ever, {later:.2f} s in a later process, "
        f"{again:.2f} s again (target {target} s): {'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


def on_cores(name: str, options: argparse.Namespace) -> None:
    """The fit on this machine's CPU: real figures for what `benchmarks.cores` projects."""
    fit, cores, seconds = FITS[name], joblib.cpu_count(), []
    X, y = fit.data(options)
    fit.model().fit(X[:2000], y[:2000])
    for threads in (2, cores):
        start = time.perf_counter()
        fit.model().set_params(n_jobs=threads).fit(X, y)
        seconds.append(time.perf_counter() - start)
    print(
        f"{name} on the CPU: {seconds[0]:.2f} s on 2 threads and {seconds[1]:.2f} s on {cores}, "
        f"a gain of {seconds[0] / seconds[1]:.1f}",
        flush=True,
    )


def main() -> None:
    import torch

    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--fits", nargs="*", choices=FITS, default=list(FITS))
    parser.add_argument("--device", default="cuda", help='"cpu" times only the fits on the CPU')
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    if options.device == "cpu":
        for name in options.fits:
            on_cores(name, options)
        return
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA GPU.")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share the device.
    tests = Path(__file__).parent.parent / "tests"
    chosen = tests / "engine/gpu", tests / "training/test_ensemble.py"
    subprocess.run([sys.executable, "-m", "pytest", "-n", "0", *chosen], check=True)
    results = [whole_fit(name, options) for name in options.fits]
    suites = [
        Suite("Against eager PyTorch, rows a second", _WORKLOADS, _OURS | _EAGER, 5, 5),
        Suite("Against compiled peers, rows a second", _WORKLOADS, _OURS | _COMPILED, 1, 1),
    ]
    results += [measure(suite, options.rounds) for suite in suites]
    for name in options.fits:
        on_cores(name, options)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
