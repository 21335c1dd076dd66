"""Times fit, prediction, saving and loading for each estimator, on a small and a large table.

Both sides get equal settings where they have them. A peer is saved by pickle. This looks for gaps
that the other benchmarks do not cover, and has only two targets, which `--targets` checks by
themselves: a fit on 300 rows is never slower than scikit-learn's, and a self-organising map or a
Hopfield network answers for one row in 50 µs.
"""

import argparse
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.__main__ import _SLOWING

SIZES = {"small": (300, 13), "large": (30_000, 171)}
_SECONDS = 0.2
_ONE_ROW_MODELS, _ONE_ROW_MICROSECONDS = ("SelfOrganizingMap", "HopfieldNetwork"), 50


def pairs() -> dict[str, tuple[Any, Any, str]]:
    """Axonal's estimator, its peer if scikit-learn or LightGBM has one, and what they learn."""
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn import decomposition, linear_model, neural_network

    import axonal

    few, fixed = {"max_iter": 5}, {"max_iter": 5, "tol": None}
    listed = [
        (axonal.Perceptron(**fixed), linear_model.Perceptron(**fixed), "classes"),
        (
            axonal.Adaline(learning_rate="linear", **few),
            linear_model.SGDRegressor(**fixed),
            "values",
        ),
        (axonal.LogisticNetwork(), linear_model.LogisticRegression(), "classes"),
        (axonal.HebbianNetwork(5, **few), decomposition.IncrementalPCA(5), "rows"),
        (axonal.MLPClassifier(**few), neural_network.MLPClassifier(**few), "classes"),
        (axonal.MLPRegressor(**few), neural_network.MLPRegressor(**few), "values"),
        (axonal.TabularClassifier(preset="fast"), LGBMClassifier(verbose=-1), "classes"),
        (axonal.TabularRegressor(preset="fast"), LGBMRegressor(verbose=-1), "values"),
        (axonal.RBM(64, n_iter=2), neural_network.BernoulliRBM(64, n_iter=2), "bits"),
        (axonal.Autoencoder(8, **few), None, "rows"),
        (axonal.BoltzmannMachine(n_iter=1), None, "bits"),
        (axonal.DeepBeliefNetwork((64,), rbm=axonal.RBM(n_iter=2), **few), None, "classes"),
        (axonal.HopfieldNetwork(max_iter=5), None, "bits"),
        (axonal.SelfOrganizingMap(**few), None, "rows"),
        (axonal.ART1(0.2, max_clusters=100), None, "bits"),
        (axonal.FuzzyART(0.4, max_clusters=100), None, "rows"),
        (axonal.SequenceClassifier(epochs=1), None, "classes"),
        (axonal.ImageClassifier(preset="fast", epochs=1), None, "images"),
    ]
    return {type(entry[0]).__name__: entry for entry in listed}


def seconds(work: Callable[[], Any]) -> float:
    """The least of at least two calls, since the first may compile."""
    times = []
    while len(times) < 2 or sum(times[1:]) < _SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def table(kind: str, size: str) -> tuple[Any, Any]:
    import numpy as np

    random, shape = np.random.default_rng(0), SIZES[size]
    X = random.random(shape, np.float32)
    scores = (X - 0.5) @ random.standard_normal((shape[1], 4))
    y = scores[:, 0] if kind == "values" else scores.argmax(axis=1)
    if kind == "images":
        return X.reshape(len(X), -1, 9 if size == "large" else 1), y
    return X.round() if kind == "bits" else X, y


def answering(model: Any) -> Callable[[Any], Any]:
    name = next(name for name in ("predict", "transform", "anneal") if hasattr(model, name))
    return getattr(model, name)


def timings(model: Any, X: Any, y: Any, path: Path) -> list[float]:
    import axonal

    if type(model).__module__.startswith("axonal"):
        save, load = partial(axonal.save, model, path), partial(axonal.load, path)
    else:
        save, load = (
            lambda: path.write_bytes(pickle.dumps(model)),
            lambda: pickle.loads(path.read_bytes()),
        )
    fitting = seconds(partial(model.fit, X, y))
    use = answering(model)
    return [fitting, *map(seconds, (partial(use, X), partial(use, X[:1]), save, load))]


def survey(lines: dict[str, tuple[Any, Any, str]]) -> None:
    print("Milliseconds, with the peer's time over Axonal's in brackets.\n")
    print("| estimator | table | fit | all rows | one row | save | load |\n" + "|---" * 7 + "|")
    for name, (ours, peer, kind) in lines.items():
        for size in SIZES:
            X, y = table(kind, size)
            with TemporaryDirectory() as folder:
                own = timings(ours, X, y, Path(folder, "model"))
                theirs = own if peer is None else timings(peer, X, y, Path(folder, "model"))
            cells = [
                f"{1000 * a:.3g}" + f" ({b / a:.2g})" * (peer is not None)
                for a, b in zip(own, theirs, strict=True)
            ]
            print(f"| {name} | {size} | {' | '.join(cells)} |", flush=True)


def meets_targets(lines: dict[str, tuple[Any, Any, str]]) -> bool:
    print("| work | Axonal, µs | target, µs | |\n" + "|---" * 4 + "|")
    results = []

    def report(work: str, own: float, target: float) -> None:
        results.append(own <= target)
        verdict = "met" if results[-1] else "MISSED"
        print(f"| {work} | {own:,.0f} | {target:,.0f} | {verdict} |", flush=True)

    for name, (ours, peer, kind) in lines.items():
        if type(peer).__module__.startswith("sklearn"):
            X, y = table(kind, "small")
            own, theirs = (1e6 * seconds(partial(model.fit, X, y)) for model in (ours, peer))
            report(f"{name}, fit on {len(X)} rows, against {type(peer).__name__}", own, theirs)
        for size in SIZES if name in _ONE_ROW_MODELS else ():
            X, y = table(kind, size)
            own = 1e6 * seconds(partial(answering(ours.fit(X, y)), X[:1]))
            report(f"{name}, one row of {X.shape[1]} columns", own, _ONE_ROW_MICROSECONDS)
    return all(results)


def main() -> None:
    for name in _SLOWING:
        os.environ.pop(name, None)
    known = pairs()
    parser = argparse.ArgumentParser("python -m benchmarks.survey", description=__doc__)
    parser.add_argument("--lines", nargs="+", choices=known, default=list(known))
    parser.add_argument("--targets", action="store_true", help="time only what has a target")
    options = parser.parse_args()
    lines = {name: known[name] for name in options.lines}
    warnings.simplefilter("ignore")
    if options.targets:
        sys.exit(not meets_targets(lines))
    survey(lines)


if __name__ == "__main__":
    main()
