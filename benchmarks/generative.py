"""The targets of the RBM, Boltzmann machine, belief network and autoencoder.

FOLDER holds mnist.npz, with x_train, y_train, x_test and y_test.
"""

import argparse
import os
import sys
import time
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline

import axonal
from benchmarks import with_jax, with_torch
from benchmarks.__main__ import _SLOWING
from benchmarks.harness import Suite, Trial, measure
from benchmarks.workloads import L2, RATE, Workload

Options = argparse.Namespace
_FEW_ROWS = 10_000
_RBM_BATCHES = (10, 20, 100)


def _mnist(folder: Path, part: str, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    data = np.load(folder / "mnist.npz")
    return data[f"x_{part}"][:rows].reshape(-1, 784) / np.float32(255), data[f"y_{part}"][:rows]


@dataclass(frozen=True)
class _Images(Workload):
    folder: Path = Path()

    def data(self, dtype: str = "float32") -> tuple[np.ndarray, np.ndarray]:
        images = _mnist(self.folder, "train", self.rows)[0]
        return images, images


def _report(text: str, met: bool) -> bool:
    print(f"{text}: {'met' if met else 'MISSED'}", flush=True)
    return met


def _fitting(model: Any, workload: Workload, quality: Any) -> Trial:
    images = workload.data()[0]

    def run() -> float:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(images)
        return workload.epochs * len(images)

    return Trial(run, lambda: quality(images))


def _rbm_trial(kind: Any, workload: Workload) -> Trial:
    settings = {"learning_rate": 0.1, "batch_size": workload.batch, "n_iter": workload.epochs}
    model = kind(workload.sizes[1], random_state=0, **settings)
    return _fitting(model, workload, lambda images: model.score_samples(images).mean())


def rbm_speed(options: Options) -> bool:
    rows = min(options.rows, _FEW_ROWS)
    workloads = [
        _Images(f"784-256, batch {batch}", (784, 256), batch, rows, epochs, folder=options.folder)
        for batch, epochs in zip(_RBM_BATCHES, (2, 3, 5), strict=True)
    ]
    kinds = {"Axonal": axonal.RBM, "BernoulliRBM": BernoulliRBM}
    contenders = {name: partial(_rbm_trial, kind) for name, kind in kinds.items()}
    title = "RBM in float32, rows a second; the quality is the log pseudo-likelihood"
    return measure(Suite(title, workloads, contenders, 4, 4), options.rounds)


def rbm_features(options: Options) -> bool:
    train = _mnist(options.folder, "train", min(options.rows, _FEW_ROWS))
    test, met = _mnist(options.folder, "test"), True

    def error(kind: Any, batch: int) -> float:
        rbm = kind(256, learning_rate=0.1, batch_size=batch, n_iter=5, random_state=options.seed)
        return 1 - make_pipeline(rbm, LogisticRegression(max_iter=300)).fit(*train).score(*test)

    for batch in _RBM_BATCHES:
        ours, theirs = error(axonal.RBM, batch), error(BernoulliRBM, batch)
        text = f"RBM features, batch {batch}: a linear classifier's test error {ours:.2%}"
        met &= _report(f"{text} (target: BernoulliRBM's {theirs:.2%})", ours <= theirs)
    return met


def _all_states(units: int) -> np.ndarray:
    return np.array([*product((0.0, 1.0), repeat=units)])


def rbm_likelihood(options: Options) -> bool:
    lines = _all_states(3)
    bars_and_stripes = np.unique(np.vstack([lines.repeat(3, 1), np.tile(lines, 3)]), axis=0)
    model = axonal.RBM(12, n_steps=5, batch_size=32, schedule="linear", random_state=options.seed)
    curve = []
    for epochs in (0, 10, 30, 100):
        model.set_params(n_iter=epochs).fit(np.tile(bars_and_stripes, (500, 1)))
        total = logsumexp(-model.free_energy(_all_states(9)))
        curve.append(-model.free_energy(bars_and_stripes).mean() - total)
    text = f"RBM on 3x3 bars and stripes: exact log-likelihood {np.round(curve, 2)}"
    best = -np.log(len(bars_and_stripes))
    return _report(f"{text} (target: rising; at most {best:.2f})", all(np.diff(curve) > 0))


def boltzmann(options: Options) -> bool:
    """No machine without hidden units gets nearer to parity than log 2, a fair coin's distance."""
    states = _all_states(3)
    even = states[states.sum(axis=1) % 2 == 0]
    settings = {"learning_rate": 0.3, "n_steps": 3, "batch_size": 64, "n_iter": 300}
    model = axonal.BoltzmannMachine(4, schedule="linear", random_state=options.seed, **settings)
    distance = -np.log(len(even)) - model.fit(np.tile(even, (1024, 1))).score(even)
    text = f"Boltzmann machine on 3-bit parity: exact Kullback-Leibler divergence {distance:.3f}"
    return _report(f"{text} (target 0.1; untrained 0.693)", distance <= 0.1)


def belief(options: Options) -> bool:
    rbm = axonal.RBM(
        learning_rate=0.05,
        momentum=0.9,
        weight_decay=0.002,
        schedule="linear",
        persistent=False,
        mean_field=True,
        batch_size=128,
        n_iter=25,
    )
    model = axonal.DeepBeliefNetwork(
        (500, 500, 2000),
        rbm=rbm,
        dropout=0.3,
        input_dropout=0.25,
        solver="adamw",
        alpha=0,
        learning_rate="warmup_linear",
        learning_rate_init=0.002,
        batch_size=256,
        max_iter=64,
        n_iter_no_change=np.inf,
        precision="bfloat16",
        random_state=options.seed,
    )
    start = time.perf_counter()
    model.fit(*_mnist(options.folder, "train", options.rows))
    seconds = time.perf_counter() - start
    error = round(1 - model.score(*_mnist(options.folder, "test")), 6)
    text = f"Belief network 784-500-500-2000, {seconds:.0f} s: test error {error:.2%}"
    return _report(f"{text} (target 1.25%)", error <= 0.0125)


def autoencoder_error(options: Options) -> bool:
    train, test = (
        _mnist(options.folder, "train", options.rows)[0],
        _mnist(options.folder, "test")[0],
    )
    model = axonal.Autoencoder(
        30,
        (512, 256),
        loss="log_loss",
        learning_rate="warmup_linear",
        learning_rate_init=0.003,
        batch_size=128,
        max_iter=8,
        random_state=options.seed,
    )
    ours, linear = (
        np.square(coder.fit(train).inverse_transform(coder.transform(test)) - test).sum(1).mean()
        for coder in (model, PCA(30))
    )
    text = f"Autoencoder with a code of 30: a test image's squared error {ours:.2f}"
    return _report(f"{text} (target: under half of PCA's {linear:.2f})", ours < linear / 2)


def _autoencoder_trial(workload: Workload) -> Trial:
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


def autoencoder_speed(options: Options) -> bool:
    sizes, rows = (784, 256, 30, 256, 784), min(options.rows, 20_000)
    workload = _Images("784-256-30-256-784", sizes, 128, rows, folder=options.folder)
    contenders = {
        "Axonal": _autoencoder_trial,
        "PyTorch": with_torch.training,
        "PyTorch compiled": partial(with_torch.training, compiled=True),
        "JAX": with_jax.training,
    }
    kept = {
        name: c for name, c in contenders.items() if not any(w in name for w in options.without)
    }
    title = "Autoencoder in float32, rows a second; the quality is the mean squared error"
    return measure(Suite(title, [workload], kept, 2, 2), options.rounds)


LINES = {
    line.__name__.replace("_", "-"): line
    for line in (
        rbm_speed,
        rbm_features,
        rbm_likelihood,
        boltzmann,
        autoencoder_speed,
        autoencoder_error,
        belief,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.generative", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lines", nargs="+", choices=LINES, default=list(LINES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=60_000, help="at most this many to train on")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--without", nargs="+", default=[], help="skip the autoencoder's peers with these names"
    )
    options = parser.parse_args()
    for name in _SLOWING:
        os.environ.pop(name, None)
    warnings.simplefilter("ignore", ConvergenceWarning)
    results = [LINES[name](options) for name in options.lines]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
