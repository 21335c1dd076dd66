"""Projects the time of four fits on 2 to 64 cores, from a recording on one.

TABLES is the folder of `benchmarks.tables`, with "adult". IMAGES holds mnist.npz.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.base import clone

import axonal
from benchmarks import estimators, images, tables
from benchmarks.cores.fits import Projection, Recording
from benchmarks.cores.steps import Machine
from benchmarks.workloads import WORKLOADS

# Chosen so that the schedule of release 0.1.0 comes out as it was measured on a 16-core Xeon.
MACHINE = Machine(per_byte=1 / 17e9, barrier_per_thread=0.125e-6, waking_per_thread=20e-6)
CORES = (2, 4, 6, 8, 12, 16, 32, 64)
EFFICIENCY, EFFICIENT_CORES = 0.85, (6, 12)


class Fit(NamedTuple):
    make: Callable[[argparse.Namespace], tuple[Any, Any, Any]]
    """Gives an estimator, X and y."""
    shortened: dict[str, int]
    """Settings for a fit that only loads the kernels."""
    gain: float
    """The target for 16 cores over 2."""


def _adult(options: argparse.Namespace) -> tuple[Any, Any, Any]:
    split = next(tables.splits(options.tables, ["adult"], None))
    return axonal.TabularClassifier(random_state=0), split.X, split.y


def _mlp(name: str) -> Callable[[argparse.Namespace], tuple[Any, Any, Any]]:
    workload = WORKLOADS[name]
    return lambda _: (estimators.classifier("axonal", workload, max_iter=20), *workload.data())


def _mnist(options: argparse.Namespace) -> tuple[Any, Any, Any]:
    return axonal.ImageClassifier(), *images.split(options.images, "mnist", validate=False)[:2]


FITS = {
    "adult": Fit(_adult, {"epochs": 1}, 6),
    "table": Fit(_mlp("table"), {"max_iter": 1}, 4),
    "wide": Fit(_mlp("wide"), {"max_iter": 1}, 6),
    "images": Fit(_mnist, {"epochs": 1}, 6),
}


def project(name: str, options: argparse.Namespace) -> bool:
    fit = FITS[name]
    model, X, y = fit.make(options)
    clone(model).set_params(**fit.shortened).fit(X[:5000], y[:5000])
    recording = Recording(lambda: model.fit(X, y))
    projection = Projection(recording, MACHINE)
    seconds = {cores: projection.seconds(cores) for cores in CORES}
    gain = seconds[2] / seconds[16]
    efficiencies = [2 * seconds[2] / (cores * seconds[cores]) for cores in EFFICIENT_CORES]
    met = gain >= fit.gain and min(efficiencies) >= EFFICIENCY
    cells = [f"{value:.2f}" for value in (recording.python_seconds(), *seconds.values())]
    cells += [f"{gain:.2f} (target {fit.gain})", *(f"{share:.0%}" for share in efficiencies)]
    print(f"| {name} | {' | '.join(cells)} | {'met' if met else 'MISSED'} |", flush=True)
    return met


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cores", description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--fits", nargs="+", choices=FITS, default=list(FITS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"Projected seconds, with {MACHINE}\n")
    efficiencies = (f"efficiency on {cores} (target {EFFICIENCY:.0%})" for cores in EFFICIENT_CORES)
    header = ["fit", "in Python", *map(str, CORES), "16 over 2", *efficiencies, ""]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    results = [project(name, options) for name in options.fits]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
