"""The RBM, the autoencoder and the self-organising map beside their peers, and Hopfield's capacity.

FOLDER holds mnist.npz, with x_train.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import BernoulliRBM

import axonal
from benchmarks import with_jax, with_torch
from benchmarks.__main__ import _SLOWING
from benchmarks.harness import Suite, Trial, measure
from benchmarks.trust import Figure, all_met
from benchmarks.workloads import L2, RATE, Workload

_MAP_SHAPE, _MAP_SIGMA, _MAP_RATE = (20, 20), 5.0, 0.5


@dataclass(frozen=True)
class Digits(Workload):
    """MNIST's first training images, which are their own targets."""

    folder: Path = Path()
    dtype: str = "float32"

    def data(self, dtype: str = "float32") -> tuple[np.ndarray, np.ndarray]:
        pixels = np.load(self.folder / "mnist.npz")["x_train"][: self.rows]
        images = (pixels.reshape(-1, 784) / 255).astype(self.dtype)
        return images, images


def _fitting(model: Any, workload: Workload, quality: Callable[[np.ndarray], float]) -> Trial:
    images = workload.data()[0]

    def run() -> float:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(images)
        return workload.epochs * len(images)

    return Trial(run, lambda: quality(images))


def rbm(kind: Any, workload: Workload) -> Trial:
    settings: dict[str, Any] = {
        "learning_rate": 0.1,
        "batch_size": workload.batch,
        "n_iter": workload.epochs,
    }
    if kind is axonal.RBM:  # As in the peer.
        settings |= {"schedule": "constant", "weight_decay": 0}
    model = kind(workload.sizes[1], random_state=0, **settings)
    return _fitting(model, workload, lambda images: model.score_samples(images).mean())


def autoencoder(workload: Workload) -> Trial:
    *hidden, code = workload.sizes[1 : len(workload.sizes) // 2 + 1]
    model = axonal.Autoencoder(
        code,
        hidden,
        code_activation=workload.activation,  # As in the peers.
        alpha=L2,
        learning_rate_init=RATE,
        batch_size=workload.batch,
        max_iter=workload.epochs,
        random_state=0,
    )
    return _fitting(model, workload, lambda images: -model.score(images))


def _first_weights(images: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).choice(images, _MAP_SHAPE)


def our_map(workload: Workload) -> Trial:
    """Both maps start from the same weights, and follow the same schedules and order of rows."""
    steps = workload.epochs if workload.solver == "batch" else workload.rows
    som = axonal.SelfOrganizingMap(
        _MAP_SHAPE,
        algorithm=workload.solver,
        max_iter=workload.epochs,
        sigma=_MAP_SIGMA,
        final_sigma=1 + (_MAP_SIGMA - 1) / steps,  # MiniSom's schedule stops one step short of 1.
        learning_rate=_MAP_RATE,
        final_learning_rate=0,
        init=_first_weights(workload.data()[0]),
        shuffle=False,
    )
    return _fitting(som, workload, som.quantization_error)


def minisom_map(workload: Workload) -> Trial:
    from minisom import MiniSom

    images, is_online = workload.data()[0], workload.solver == "online"
    start = _first_weights(images)
    decay = "linear_decay_to_zero" if is_online else lambda rate, step, steps: 1.0
    som = MiniSom(
        *_MAP_SHAPE, 784, _MAP_SIGMA, _MAP_RATE, decay, sigma_decay_function="linear_decay_to_one"
    )

    def run() -> int:
        som._weights = start.copy()
        if is_online:
            som.train(images, workload.epochs * len(images))
        else:
            som.train_batch_offline(images, workload.epochs)  # `train_batch` is the online rule.
        return workload.epochs * len(images)

    return Trial(run, lambda: som.quantization_error(images))


def hebbian_capacity(units: int) -> float:
    """The last load at which half of the stored random patterns settle within 5% of themselves."""
    patterns = np.random.default_rng(0).choice(np.int8([-1, 1]), (units // 5, units))
    network, held = axonal.HopfieldNetwork(max_iter=1000, random_state=0), 0.0
    for load in np.arange(0.12, 0.2, 0.004):
        stored = patterns[: round(load * units)]
        probes = stored[:200]
        if np.median((network.fit(stored).recall(probes) != probes).mean(axis=1)) > 0.05:
            break
        held = load
    return held


def suites(folder: Path) -> dict[str, Suite]:
    digits = Digits("784-256-30-256-784", (784, 256, 30, 256, 784), 128, 10_000, folder=folder)
    by_batch = [
        replace(digits, name=f"batch {batch}", sizes=(784, 256), batch=batch, epochs=epochs)
        for batch, epochs in ((10, 2), (20, 3), (100, 5))
    ]

    def maps(algorithm: str, epochs: int, target: float) -> Suite:
        workloads = [
            replace(digits, name=dtype, dtype=dtype, rows=3000, epochs=epochs, solver=algorithm)
            for dtype in ("float32", "float64")
        ]
        title = f"A 20x20 map, {algorithm}, rows a second; the quality is the quantisation error"
        return Suite(title, workloads, {"Axonal": our_map, "MiniSom": minisom_map}, target, target)

    return {
        "rbm": Suite(
            "A 784-256 RBM in float32, rows a second; the quality is the log pseudo-likelihood",
            by_batch,
            {"Axonal": partial(rbm, axonal.RBM), "BernoulliRBM": partial(rbm, BernoulliRBM)},
            4,
            4,
        ),
        "autoencoder": Suite(
            "An autoencoder in float32, rows a second; the quality is the mean squared error",
            [digits],
            {"Axonal": autoencoder, "PyTorch": with_torch.training, "JAX": with_jax.training},
            2,
            2,
        ),
        "online-map": maps("online", 1, 5),
        "batch-map": maps("batch", 4, 50),
    }


def main() -> None:
    lines = [*suites(Path()), "capacity"]
    parser = argparse.ArgumentParser("python -m benchmarks.unsupervised", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lines", nargs="+", choices=lines, default=lines)
    parser.add_argument("--rounds", type=int, default=1)
    options, results = parser.parse_args(), []
    for name in _SLOWING:
        os.environ.pop(name, None)
    for line in options.lines:
        if line == "capacity":
            # 0.138 is the limit for many units, and a finite network holds a little more.
            found = Figure(
                "Hebbian capacity with 3,000 units", hebbian_capacity(3000), 0.118, 0.158
            )
            results.append(all_met([found]))
        else:
            results.append(measure(suites(options.folder)[line], options.rounds))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
