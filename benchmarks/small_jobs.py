"""Jobs so small that fixed costs decide: fits on 300 rows, answers for one row, and short files.

A fit is never to be slower than scikit-learn's, and the default fit of a table is to take 30 ms.
A self-organising map or a Hopfield network is to answer in 50 µs. The rest has no target.
"""

# ruff: noqa: E402
# OpenBLAS reads its settings when NumPy is imported, so they are cleared before that.

import argparse
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.__main__ import _SLOWING

for _name in _SLOWING:
    os.environ.pop(_name, None)

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn import decomposition, linear_model, neural_network

import axonal
from benchmarks.trust import Figure, all_met

_ROWS, _COLUMNS, _SECONDS = 300, 13, 0.2


def seconds(work: Callable[..., object], *arguments: object) -> float:
    """The least of at least two calls, since the first may compile."""
    times = []
    while len(times) < 2 or sum(times[1:]) < _SECONDS:
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def table(rows: int = _ROWS, columns: int = _COLUMNS) -> tuple[np.ndarray, np.ndarray]:
    """Inputs from 0 to 1, and four linear scores of them."""
    random = np.random.default_rng(0)
    X = random.random((rows, columns), np.float32)
    return X, (X - 0.5) @ random.standard_normal((columns, 4))


def fits() -> Iterator[Figure]:
    X, scores = table()
    classes, values = (X, scores.argmax(axis=1)), (X, scores[:, 0])
    few, fixed = {"max_iter": 5}, {"max_iter": 5, "tol": None}
    for ours, peer, data in [
        (axonal.Perceptron(**fixed), linear_model.Perceptron(**fixed), classes),
        (axonal.Adaline(learning_rate="linear", **few), linear_model.SGDRegressor(**fixed), values),
        (axonal.LogisticNetwork(), linear_model.LogisticRegression(), classes),
        (axonal.HebbianNetwork(5, **few), decomposition.IncrementalPCA(5), [X]),
        (axonal.MLPClassifier(**few), neural_network.MLPClassifier(**few), classes),
        (axonal.MLPRegressor(**few), neural_network.MLPRegressor(**few), values),
        (axonal.RBM(64, n_iter=2), neural_network.BernoulliRBM(64, n_iter=2), [X.round()]),
    ]:
        ratio = seconds(peer.fit, *data) / seconds(ours.fit, *data)
        yield Figure(f"{type(ours).__name__}: speed over {type(peer).__name__}'s", ratio, least=1)
    own = seconds(axonal.TabularClassifier().fit, *classes)
    yield Figure("TabularClassifier: ms", 1e3 * own, most=30)
    yield Figure("LightGBM: ms", 1e3 * seconds(LGBMClassifier(verbose=-1).fit, *classes))
    each_step = seconds(axonal.Perceptron(history="step", **fixed).fit, *classes)
    yield Figure('Perceptron(history="step"): µs a row', 1e6 * each_step / (5 * _ROWS))


def answers() -> Iterator[Figure]:
    for shape in (_ROWS, _COLUMNS), (30_000, 171):
        X = table(*shape)[0]
        som = axonal.SelfOrganizingMap(max_iter=5).fit(X)
        memory = axonal.HopfieldNetwork(max_iter=5).fit(X.round())
        for name, work in {
            "SelfOrganizingMap": partial(som.predict, X[:1]),
            "HopfieldNetwork": partial(memory.recall, X[:1].round()),
        }.items():
            yield Figure(f"{name}: µs for a row of {shape[1]}", 1e6 * seconds(work), most=50)


def files() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        short, wide = Path(folder, "short.csv"), Path(folder, "wide.jsonl")
        pd.DataFrame(table()[0]).add_prefix("x").to_csv(short, index=False)
        pd.DataFrame(table(200, 2000)[0]).to_json(wide, orient="records", lines=True)
        for path, peer in (short, pd.read_csv), (wide, partial(pd.read_json, lines=True)):
            yield Figure(f"read_table of {path.name}: ms", 1e3 * seconds(axonal.read_table, path))
            yield Figure("pandas: ms", 1e3 * seconds(peer, path))


def main() -> None:
    lines = {line.__name__: line for line in (fits, answers, files)}
    parser = argparse.ArgumentParser("python -m benchmarks.small_jobs", description=__doc__)
    parser.add_argument("--lines", nargs="+", choices=lines, default=list(lines))
    names = parser.parse_args().lines
    warnings.simplefilter("ignore")
    sys.exit(not all_met(figure for name in names for figure in lines[name]()))


if __name__ == "__main__":
    main()
