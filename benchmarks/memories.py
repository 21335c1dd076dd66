"""Hopfield networks, maps and ART beside MiniSom and artlib. FOLDER holds mnist.npz."""

import argparse
import os
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from axonal import ART1, FuzzyART, HopfieldNetwork, SelfOrganizingMap
from benchmarks.__main__ import _SLOWING
from benchmarks.harness import Suite, Trial, measure

SHAPE, SIGMA, RATE = (20, 20), 5.0, 0.5
EPOCHS = {"online": 1, "batch": 4}
VIGILANCES = {"art1": (0.25, 0.35), "fuzzy": (0.5, 0.75)}


class Job(NamedTuple):
    """`setting` is the precision of a map, or a vigilance."""

    kind: str
    setting: Any
    folder: Path
    rows: int

    @property
    def name(self) -> str:
        return f"{self.kind} {self.setting}"

    def images(self, dtype: Any = float, part: str = "train") -> np.ndarray:
        pixels = np.load(self.folder / "mnist.npz")[f"x_{part}"][: self.rows]
        return (pixels.reshape(-1, 784) / 255).astype(dtype)


class Figure(NamedTuple):
    text: str
    met: bool


def _first_weights(rows: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).choice(rows, SHAPE)


def our_map(job: Job) -> Trial:
    """Both maps start from the same weights, and follow the same schedules and order of rows."""
    rows, test = job.images(job.setting), job.images(job.setting, "test")
    epochs = EPOCHS[job.kind]
    som = SelfOrganizingMap(
        SHAPE,
        algorithm=job.kind,
        max_iter=epochs,
        sigma=SIGMA,
        # MiniSom's schedule stops one step short of 1.
        final_sigma=1 + (SIGMA - 1) / (epochs if job.kind == "batch" else len(rows)),
        learning_rate=RATE,
        final_learning_rate=0,
        init=_first_weights(rows),
        shuffle=False,
    )
    return Trial(lambda: som.fit(rows).n_iter_ * len(rows), lambda: som.quantization_error(test))


def minisom_map(job: Job) -> Trial:
    from minisom import MiniSom

    rows, test = job.images(job.setting), job.images(job.setting, "test")
    start, epochs = _first_weights(rows), EPOCHS[job.kind]
    decay = "linear_decay_to_zero" if job.kind == "online" else lambda rate, step, steps: 1.0
    som = MiniSom(*SHAPE, 784, SIGMA, RATE, decay, sigma_decay_function="linear_decay_to_one")

    def run() -> int:
        som._weights = start.copy()
        if job.kind == "online":
            som.train(rows, epochs * len(rows))
        else:
            som.train_batch_offline(rows, epochs)  # Its `train_batch` is the online rule.
        return epochs * len(rows)

    return Trial(run, lambda: som.quantization_error(test))


def _our_art(job: Job) -> tuple[Any, np.ndarray]:
    if job.kind == "art1":
        return ART1(job.setting, complement=True, norm="width"), job.images() > 0.5
    return FuzzyART(job.setting), job.images()


def _artlib_art(job: Job) -> tuple[Any, np.ndarray]:
    """Its rows are complement-coded beforehand, off the clock."""
    from artlib.optimized.backends.cpp.ART1 import ART1 as CppART1
    from artlib.optimized.backends.cpp.FuzzyART import FuzzyART as CppFuzzyART

    ours, rows = _our_art(job)
    coded = np.hstack([rows, 1.0 - rows])
    if job.kind == "art1":
        return CppART1(job.setting, ours.L), coded.astype(np.int16)
    return CppFuzzyART(job.setting, ours.alpha, ours.learning_rate), coded


def art_trial(build: Callable[[Job], tuple[Any, np.ndarray]], job: Job) -> Trial:
    model, rows = build(job)
    return Trial(lambda: len(model.fit(rows).labels_), lambda: model.labels_.max() + 1)


def same_clusters(jobs: list[Job]) -> Iterator[Figure]:
    for job in jobs:
        pairs = _our_art(job), _artlib_art(job)
        ours, theirs = (model.fit(rows).labels_ for model, rows in pairs)
        differing = np.count_nonzero(ours != theirs)
        yield Figure(
            f"{job.name}: {differing} of {job.rows} labels differ from artlib's (target 0), "
            f"in {theirs.max() + 1} clusters",
            differing == 0,
        )


def same_error(jobs: list[Job]) -> Iterator[Figure]:
    for job in jobs:
        trials = our_map(job), minisom_map(job)
        for trial in trials:
            trial.run()
        ours, theirs = (trial.quality() for trial in trials)
        yield Figure(
            f"{job.name}: quantisation error {ours:.4f} on test images, MiniSom {theirs:.4f} "
            "(target: at most 0.5% more)",
            ours <= 1.005 * theirs,
        )


def hexagonal(job: Job) -> Iterator[Figure]:
    rows, test = job.images(np.float32), job.images(np.float32, "test")
    for algorithm in EPOCHS:
        som = SelfOrganizingMap((11, 7), algorithm=algorithm, max_iter=10, random_state=0)
        square = som.fit(rows).quantization_error(test)
        error = som.set_params(topology="hexagonal").fit(rows).quantization_error(test)
        broken = som.topographic_error(test)
        yield Figure(
            f"11x7 hexagonal, {algorithm}: quantisation error {error:.3f} (target: within 3% of "
            f"the rectangular map's {square:.3f}), topographic error {broken:.1%} (target 20%)",
            error <= 1.03 * square and broken <= 0.2,
        )


def bounded_memory(job: Job) -> Iterator[Figure]:
    rows = job._replace(rows=12 * job.rows).images(np.float32)
    som = SelfOrganizingMap((40, 40), max_iter=2, random_state=0).fit(rows[: job.rows])
    for error in (som.quantization_error, som.topographic_error):
        error(rows[:100])  # Compiling takes memory too.
        peaks = []
        for part in (rows[: len(rows) // 4], rows):
            tracemalloc.start()
            error(part)
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        yield Figure(
            f"40x40, {error.__name__}: {peaks[0]:.0f} MB for {len(rows) // 4} rows, "
            f"{peaks[1]:.0f} MB for {len(rows)} (target: at most 1.5 times as much)",
            peaks[1] <= 1.5 * peaks[0],
        )


def energy(job: Job) -> Iterator[Figure]:
    bits = job.images()[:300] > 0.5
    probes = bits ^ (np.random.default_rng(0).random(bits.shape) < 0.2)
    for rule in ("hebbian", "storkey", "pseudo_inverse"):
        network = HopfieldNetwork(rule, random_state=0).fit(bits[:50])
        changes = np.diff([network.energy(step) for step in network.trajectory(probes)], axis=0)
        rises, falls = np.count_nonzero(changes > 0), np.count_nonzero(changes < 0)
        yield Figure(
            f"{rule}: the energy rose in {rises} sweeps (target 0) and fell in {falls}",
            rises == 0 < falls,
        )


def capacity(units: int) -> Iterator[Figure]:
    """The last load at which half of the stored random patterns settle within 5% of themselves.

    0.138 is the limit for many units, and a finite network holds a little more.
    """
    patterns = np.random.default_rng(0).choice(np.int8([-1, 1]), (units // 5, units))
    network, held = HopfieldNetwork(max_iter=1000, random_state=0), 0.0
    for load in np.arange(0.12, 0.2, 0.004):
        stored = patterns[: round(load * units)]
        probes = stored[:200]
        if np.median((network.fit(stored).recall(probes) != probes).mean(axis=1)) > 0.05:
            break
        held = load
    yield Figure(
        f"Hebbian capacity with {units} units: {held:.3f} N (target 0.138 N, within 0.02)",
        abs(held - 0.138) <= 0.02,
    )


def _speed(jobs: Any, contenders: dict[str, Any], target: float, rounds: int) -> Iterator[Figure]:
    title = f"{jobs[0].kind}: rows a second; quality is the quantisation error, or the clusters"
    met = measure(Suite(title, jobs, contenders, target, target), rounds)
    yield Figure(f"{jobs[0].kind}: target {target} times the peer", met)


def lines(folder: Path, rows: int, rounds: int) -> dict[str, Iterator[Figure]]:
    """Nothing runs until a line is read."""
    maps = {kind: [Job(kind, t, folder, rows) for t in ("float32", "float64")] for kind in EPOCHS}
    arts = {
        kind: [Job(kind, vigilance, folder, rows // 2) for vigilance in vigilances]
        for kind, vigilances in VIGILANCES.items()
    }
    mappers = {"Axonal": our_map, "MiniSom": minisom_map}
    clusterers = {
        "Axonal": partial(art_trial, _our_art),
        "artlib C++": partial(art_trial, _artlib_art),
    }
    any_job = maps["batch"][0]
    return {
        "energy": energy(any_job),
        "capacity": capacity(min(rows, 4000)),
        "quantisation": same_error([maps["online"][0], maps["batch"][0]]),
        "hexagonal": hexagonal(any_job),
        "memory": bounded_memory(any_job),
        "clusters": same_clusters([*arts["art1"], *arts["fuzzy"]]),
        "online": _speed(maps["online"], mappers, 5, rounds),
        "batch": _speed(maps["batch"], mappers, 50, rounds),
        "art1": _speed(arts["art1"], clusterers, 2, rounds),
        "fuzzy": _speed(arts["fuzzy"], clusterers, 2, rounds),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.memories", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lines", nargs="+", choices=list(lines(Path(), 0, 0)))
    parser.add_argument("--rows", type=int, default=5000, help="for maps; ART takes half")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in _SLOWING:
        os.environ.pop(name, None)
    known, met = lines(options.folder, options.rows, options.rounds), True
    for name in options.lines or known:
        for figure in known[name]:
            print(f"{figure.text}: {'met' if figure.met else 'MISSED'}", flush=True)
            met &= bool(figure.met)
    sys.exit(int(not met))


if __name__ == "__main__":
    main()
