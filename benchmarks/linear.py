"""The single-layer learners against scikit-learn's: whole fits, at no worse test accuracy.

FOLDER holds mnist.npz, with x_train, y_train, x_test and y_test.
"""

import argparse
import multiprocessing
import os
import sys
import warnings
from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.__main__ import _SLOWING
from benchmarks.harness import Suite, Trial, measure

# Twenty of MNIST's test images: about what another order of the rows changes.
_SLACK = 0.002
_ADALINE_EPOCHS = 5
TARGETS = {"perceptron": 3.0, "adaline": 3.0, "logistic": 2.0}


@dataclass(frozen=True)
class Line:
    name: str
    source: str = "mnist"
    two_classes: bool = False
    is_sparse: bool = False
    dtype: str = "float32"
    shuffle: bool = True
    folder: Path = Path()
    rows: int = 60_000

    def data(self) -> tuple[Any, np.ndarray, Any, np.ndarray]:
        """The training rows and labels, then those of the test."""
        sources = {"mnist": partial(_mnist, self.folder), "words": _words, "table": _table}
        X, y = sources[self.source]()
        X = (sparse.csr_array(X) if self.is_sparse else X).astype(self.dtype, copy=False)
        y = y % 2 if self.two_classes else y
        return X[: self.rows], y[: self.rows], X[60_000:], y[60_000:]


def _mnist(folder: Path) -> tuple[Any, np.ndarray]:
    data = np.load(folder / "mnist.npz")
    X, y = (np.concatenate([data[f"{name}_train"], data[f"{name}_test"]]) for name in "xy")
    return X.reshape(-1, 784) / np.float32(255), y.astype(int)


def _words() -> tuple[Any, np.ndarray]:
    """Texts of 60 words in 50,000, by Zipf's law. Each of 20 topics has a tenth of its own."""
    random = np.random.default_rng(0)
    topics = random.integers(20, size=70_000)
    words = (50_000 ** random.random((70_000, 60))).astype(np.int32)
    shifts = 997 * topics[:, None] * (random.random(words.shape) < 0.1)
    columns = ((words + shifts) % 50_000).astype(np.int32).ravel()
    starts = np.arange(0, words.size + 1, 60, dtype=np.int32)
    X = sparse.csr_array((np.full(words.size, 60**-0.5), columns, starts), (70_000, 50_000))
    X.sum_duplicates()
    return X, topics


def _table() -> tuple[Any, np.ndarray]:
    random = np.random.default_rng(0)
    X = random.standard_normal((70_000, 20))
    return X, (X @ random.standard_normal(20) + random.logistic(size=len(X)) > 0).astype(int)


MNIST = [Line("mnist"), Line("mnist-float64", dtype="float64")]
# Without shuffling, both libraries' plain perceptrons make the same updates.
IN_ORDER = Line("mnist-in-order", shuffle=False)
OTHERS = [
    Line("two-class", two_classes=True),
    Line("two-class-narrow", "table", dtype="float64"),
    Line("sparse", is_sparse=True),
    Line("sparse-two-class", two_classes=True, is_sparse=True),
    Line("words", "words", dtype="float64"),
    Line("words-two-class", "words", two_classes=True, dtype="float64"),
]


def _axonal(learner: str, line: Line) -> Any:
    import axonal

    if learner == "perceptron":
        # The last weights' accuracy is a lottery of a few points. Averaging costs more, and is not.
        return axonal.Perceptron(shuffle=line.shuffle, average=line.shuffle)
    if learner == "adaline":
        return axonal.Adaline(learning_rate="linear", max_iter=_ADALINE_EPOCHS, random_state=0)
    return axonal.LogisticNetwork()


def _scikit_learn(learner: str, line: Line) -> Any:
    from sklearn import linear_model
    from sklearn.multioutput import MultiOutputRegressor

    if learner == "perceptron":
        return linear_model.Perceptron(shuffle=line.shuffle, n_jobs=-1)
    if learner == "adaline":
        one = linear_model.SGDRegressor(max_iter=_ADALINE_EPOCHS, tol=None, random_state=0)
        return (
            one
            if line.two_classes or line.source == "table"
            else MultiOutputRegressor(one, n_jobs=-1)
        )
    return linear_model.LogisticRegression()


LIBRARIES = {"Axonal": _axonal, "scikit-learn": _scikit_learn}


def trial(library: str, learner: str, accuracies: MutableMapping[Any, float], line: Line) -> Trial:
    from joblib import parallel_config
    from sklearn.exceptions import ConvergenceWarning

    warnings.simplefilter("ignore", ConvergenceWarning)
    model, (X, y, X_test, y_test) = LIBRARIES[library](learner, line), line.data()
    if learner == "adaline":
        y = (np.eye(y.max() + 1)[y] if y.max() > 1 else y).astype(line.dtype)

    def run() -> float:
        with parallel_config("threading"):  # Processes would each need a copy of the rows.
            model.fit(X, y)
        return len(y)

    def accuracy() -> float:
        with parallel_config("threading"):
            found = model.predict(X_test)
        if learner == "adaline":
            found = found.argmax(axis=1) if found.ndim == 2 else found > 0.5
        accuracies[library, line.name] = float(np.mean(found == y_test))
        return accuracies[library, line.name]

    return Trial(run, accuracy)


def compare(learner: str, lines: list[Line], target: float, rounds: int) -> bool:
    with multiprocessing.get_context("spawn").Manager() as manager:
        accuracies = manager.dict()
        contenders = {name: partial(trial, name, learner, accuracies) for name in LIBRARIES}
        title = f"{learner}: rows fitted a second, and test accuracy"
        met = measure(Suite(title, lines, contenders, target, target), rounds)
        worse = [
            line.name
            for line in lines
            if accuracies["Axonal", line.name] < accuracies["scikit-learn", line.name] - _SLACK
        ]
    print(
        f"Accuracy within {_SLACK} or better: {'MISSED on ' + ', '.join(worse) if worse else 'met'}"
    )
    return met and not worse


def main() -> None:
    names = [line.name for line in (*MNIST, IN_ORDER, *OTHERS)]
    parser = argparse.ArgumentParser("python -m benchmarks.linear", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--learners", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--lines", nargs="+", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--rows", type=int, default=60_000, help="to train on, at most 60,000")
    options = parser.parse_args()
    for name in _SLOWING:
        os.environ.pop(name, None)
    results = []
    for learner in options.learners:
        headline = [*MNIST, IN_ORDER] if learner == "perceptron" else MNIST
        for group, target in ((headline, TARGETS[learner]), (OTHERS, 1.0)):
            lines = [
                replace(line, folder=options.folder, rows=min(options.rows, 60_000))
                for line in group
                if line.name in options.lines
            ]
            if lines:
                results.append(compare(learner, lines, target, options.rounds))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
