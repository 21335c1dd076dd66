"""Limits on start-up, memory, growth and sharing a machine. The data is generated."""

import argparse
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score

import axonal
from benchmarks.estimators import AXONAL, classifier
from benchmarks.tables import Split, contender, splits
from benchmarks.workloads import WORKLOADS

Figures = Iterator[tuple[str, float, float]]
"""What was measured, the figure, and the most that it may be."""

_IRIS = """import axonal, sklearn.datasets
axonal.MLPClassifier().fit(*sklearn.datasets.load_iris(return_X_y=True))"""


def _median_seconds(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    times = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def _python(*arguments: str, **environment: str) -> Callable[[], object]:
    command = [sys.executable, "-W", "ignore", *arguments]
    return lambda: subprocess.run(
        command, env=os.environ | environment, check=True, stdout=subprocess.DEVNULL
    )


def start_up(_: Path) -> Figures:
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        iris = _python("-c", _IRIS, NUMBA_CACHE_DIR=first)
        cold, demo = _median_seconds(
            iris, _python("-m", "axonal", "demo", NUMBA_CACHE_DIR=second), rounds=1
        )
        warm, peer = _median_seconds(iris, _python("-c", "import sklearn.neural_network"))
    yield "first process ever, MLP on iris, seconds", cold, 15
    yield "first process ever, axonal demo, seconds", demo, 15
    yield "later process, seconds after importing scikit-learn's MLP would end", warm - peer, 1
    yield "axonal --help, seconds", *_median_seconds(_python("-m", "axonal", "--help")), 0.3


def sharing(_: Path) -> Figures:
    for name in ("default", "table", "mnist"):
        data, workload = WORKLOADS[name].data(), WORKLOADS[name]
        models = [classifier(AXONAL, workload, n_jobs=jobs).fit(*data) for jobs in (1, 2)]
        hogs = [
            subprocess.Popen([sys.executable, "-c", "while True: pass"])
            for _ in range(joblib.cpu_count())
        ]
        try:
            one, two = _median_seconds(*(lambda m=m, d=data: m.fit(*d) for m in models))
        finally:
            for hog in hogs:
                hog.kill()
        yield f"{name} with all cores busy: time on two threads over one", two / one, 1.5
        model = classifier(AXONAL, workload)
        jobs = [lambda n=n, m=model, d=data: cross_val_score(m, *d, cv=4, n_jobs=n) for n in (1, 2)]
        jobs[1]()
        one, two = _median_seconds(*jobs)
        yield f"{name} in cross_val_score: time with n_jobs=2 over n_jobs=1", two / one, 1


def interrupting(_: Path) -> Figures:
    data = WORKLOADS["wide"].data()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for model in (
        classifier(AXONAL, WORKLOADS["wide"], max_iter=999),
        axonal.TabularClassifier(preset="best"),
    ):
        start = time.perf_counter()
        signal.setitimer(signal.ITIMER_REAL, 10)
        with suppress(KeyboardInterrupt):
            model.fit(*data)
        yield (
            f"seconds from Ctrl-C until {type(model).__name__} returns",
            time.perf_counter() - start - 10,
            1,
        )


def _in_new_process(function: Callable[..., float], *arguments: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result(), pool.submit(_peak_megabytes).result()


def _peak_megabytes() -> float:
    """Linux only. Unlike `getrusage`, this figure does not start from the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def _fit_sparse() -> float:
    inputs = sparse.random_array((100_000, 100_000), density=0.0005, format="csr", rng=0)
    return timeit.timeit(
        lambda: axonal.MLPClassifier(max_iter=1).fit(inputs, np.arange(100_000) % 2), number=1
    )


def _fit_table(rows: int, columns: int) -> float:
    inputs = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    y = np.sin(3 * inputs[:, 0]) + inputs[:, 1] * inputs[:, 2]
    axonal.TabularRegressor(preset="fast").fit(inputs[:999, :9], y[:999])
    return timeit.timeit(lambda: axonal.TabularRegressor().fit(inputs, y), number=1)


def growth(_: Path) -> Figures:
    yield "peak MB, sparse MLP on 100,000 x 100,000 at 0.05%", _in_new_process(_fit_sparse)[1], 2000
    for small, large in [((100_000, 50), (1_000_000, 50)), ((10_000, 100), (10_000, 1000))]:
        seconds = []
        for shape in (small, large):
            took, peak = _in_new_process(_fit_table, *shape)
            seconds.append(took)
            yield (
                f"peak MB with the table, {shape} in {took:.1f} s",
                peak,
                3 * 4e-6 * np.prod(shape) + 400,
            )
        yield f"time on {large} over time on {small}", seconds[1] / seconds[0], 10


def predicting(folder: Path) -> Figures:
    (adult,) = splits(folder, ["adult"], 10_000)
    model = axonal.TabularClassifier().fit(adult.X, adult.y)
    many, frame = pd.concat([adult.X_test] * 10), adult.X_test[:1]
    row = frame.iloc[0].to_dict()
    yield (
        "adult, microseconds a row in 100,000",
        10 * _median_seconds(lambda: model.predict(many))[0],
        1e6 / 300_000,
    )
    for name, one in (("a dict", row), ("a frame", frame)):
        seconds = _median_seconds(lambda one=one: model.predict(one), rounds=1001)[0]
        yield f"adult, microseconds for one row as {name}", 1e6 * seconds, 300
    X, y = make_classification(60_000, 200, n_informative=20, random_state=0)
    frame = pd.DataFrame(X.astype(np.float32))
    wide = Split("200 numbers", True, frame[:10_000], y[:10_000], frame[10_000:], y[10_000:])
    for split, most in ((adult._replace(X_test=many), 1 / 1.2), (wide, 1 / 0.35)):
        jobs = []
        for name in ("default", "lightgbm"):
            model, inputs, test = contender(name, split)
            jobs.append(partial(model.fit(inputs, split.y).predict_proba, test))
        ours, theirs = _median_seconds(*jobs)
        yield f"{split.name}, time to predict over LightGBM's", ours / theirs, most


def reading(_: Path) -> Figures:
    import duckdb

    def write(path: Path, rows: int) -> None:
        numbers = ", ".join(f"round(random() * 100, 4) AS n{n}" for n in range(25))
        words = ", ".join(f"'level' || (random() * 20)::INT AS t{n}" for n in range(5))
        duckdb.sql(f"SELECT {numbers}, {words} FROM range({rows})").write_csv(str(path))

    with TemporaryDirectory() as scratch:
        path = Path(scratch, "table.csv")
        write(path, 1_000_000)
        jobs = lambda: axonal.read_table(path), lambda: duckdb.read_csv(str(path)).fetchnumpy()
        ours, theirs = _median_seconds(*jobs, rounds=3)
    yield f"1,000,000 x 30 from CSV in {ours:.1f} s, over DuckDB's time", ours / theirs, 2


def interpreting(_: Path) -> Figures:
    """Of 30 columns, five hold words, one numbers as text with a unit, and one dates as text."""
    from axonal.data.datasets.dataset import Dataset
    from axonal.data.options import ReadOptions
    from axonal.data.preparing import prepare
    from axonal.data.rows import Rows

    random, rows = np.random.default_rng(0), 1_000_000
    frame = pd.DataFrame(random.random((rows, 23))).add_prefix("n")
    for number in range(5):
        frame[f"t{number}"] = random.choice([f"level{n}" for n in range(20)], rows)
    frame["mass"] = [f"{value:,.2f} kg" for value in random.uniform(0, 5000, rows).tolist()]
    frame["day"] = random.choice(pd.date_range("2015", "2025").strftime("%m/%d/%Y"), rows)
    y = frame.n0 + frame.n1 > 1
    jobs = (
        lambda: prepare(Dataset(None, Rows.of(frame, y)), ReadOptions()),
        lambda: axonal.TabularClassifier().fit(frame, y),
    )
    own, whole = _median_seconds(*jobs, rounds=1)
    yield f"interpreting 1,000,000 x 30 in {own:.1f} s, as a share of the fit", own / whole, 0.1


def main() -> None:
    checks = {
        f.__name__: f
        for f in (start_up, sharing, interrupting, growth, predicting, reading, interpreting)
    }
    parser = argparse.ArgumentParser("python -m benchmarks.conditions", description=__doc__)
    parser.add_argument("folder", type=Path, help="the tables, for `predicting`")
    parser.add_argument("checks", nargs="*", help=f"by default all: {', '.join(checks)}")
    options, met = parser.parse_args(), True
    warnings.simplefilter("ignore")
    for name in options.checks or checks:
        for what, found, most in checks[name](options.folder):
            print(
                f"{what}: {found:.3g} (at most {most:.3g}): {'met' if found <= most else 'MISSED'}",
                flush=True,
            )
            met &= found <= most
    sys.exit(int(not met))


if __name__ == "__main__":
    main()
