"""The accuracy and fitting time of the image and sequence estimators, beside their targets.

FOLDER holds mnist.npz, fashion_mnist.npz and cifar10.npz, with x_train, y_train, x_test and
y_test; and steering.npz, with x, y and run.
"""

import argparse
import math
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import axonal

_FIRST_TEST_RUN, _VALIDATION_ROWS = 143, 5000
# Two in each direction around the track.
_VALIDATION_RUNS = (129, 131, 139, 142)


class Line(NamedTuple):
    data: str
    model: Any
    score: float
    seconds: float = math.inf


LINES = {
    "mnist": Line("mnist", axonal.ImageClassifier(), 0.995, 60),
    "fashion": Line("fashion_mnist", axonal.ImageClassifier(), 0.93, 180),
    "cifar": Line("cifar10", axonal.ImageClassifier(), 0.90, 300),
    "steering": Line("steering", axonal.ImageRegressor(), 0.70),
    "mnist-by-rows": Line("mnist", axonal.SequenceClassifier(), 0.985),
}


def split(folder: Path, name: str, validate: bool) -> tuple[np.ndarray, ...]:
    data = dict(np.load(folder / f"{name}.npz"))
    if name == "steering":
        tested = data["run"] >= _FIRST_TEST_RUN
        trained = ~tested & ~np.isin(data["run"], _VALIDATION_RUNS if validate else ())
        scored = ~trained & ~tested if validate else tested
        return tuple(data[key][rows] for rows in (trained, scored) for key in "xy")
    if validate:
        parts = slice(-_VALIDATION_ROWS), slice(-_VALIDATION_ROWS, None)
        return tuple(data[f"{key}_train"][rows] for rows in parts for key in "xy")
    return tuple(data[f"{key}_{part}"] for part in ("train", "test") for key in "xy")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.images", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lines", nargs="+", choices=LINES, default=list(LINES))
    parser.add_argument("--validate", action="store_true", help="score on training rows set aside")
    options, results = parser.parse_args(), []
    for name in options.lines:
        line = LINES[name]
        X, y, X_test, y_test = split(options.folder, line.data, options.validate)
        start = time.perf_counter()
        line.model.fit(X, y)
        seconds, score = time.perf_counter() - start, line.model.score(X_test, y_test)
        results.append(score >= line.score and seconds <= line.seconds)
        print(
            f"{name}: {score:.4f} in {seconds:.0f} s (target {line.score} in {line.seconds} s): "
            f"{'met' if results[-1] else 'MISSED'}",
            *getattr(line.model, "augment_", ()),
            flush=True,
        )
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
