"""The speed of prediction beside LightGBM's, and what distilling costs in error.

FOLDER holds the folders `tables`, `hard_tables` and `arena`. LightGBM has its default 100 trees,
and its booster gets a ready matrix. Axonal gets one row as a dict, and more as a data frame. The
command reads and writes CSV, and its time leaves out starting Python.
"""

import argparse
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

import axonal
from axonal.workflows.prediction import predict
from benchmarks.arena import FIRST, folds, others
from benchmarks.tables import Split, contender, splits
from benchmarks.trust import Figure, all_met

TABLES = ["adult", "bank_marketing", "diamonds", "magic_telescope", "cpu_act"]
# The least rate over LightGBM's, for one row and for the most rows.
TARGETS = {"model": (1, 0.7), "distilled": (2, 3)}
# Different rows come in turn, since trees are much faster on one whose branches the CPU has learnt.
_BATCHES, _TIMED_ROWS = 200, 20_000


def _seconds(work: Callable[[Any], object], batches: list[Any], calls: int, options: Any) -> float:
    """The median time of a call."""
    clock, rounds, turns = (
        time.process_time if options.jobs == 1 else time.perf_counter,
        [],
        cycle(batches),
    )
    for _ in range(1 + options.rounds):
        start = clock()
        for _ in range(calls):
            work(next(turns))
        rounds.append((clock() - start) / calls)
    return statistics.median(rounds[1:])


def _onnx(model: Any, path: Path, jobs: int | None) -> tuple[Callable[[Any], object], Any]:
    """A function of feeds, and one that makes those from a frame."""
    import onnxruntime

    axonal.to_onnx(model, path)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = jobs or 0
    session = onnxruntime.InferenceSession(path, settings)

    def feeds(frame: pd.DataFrame) -> dict[str, np.ndarray]:
        return {
            each.name: frame[each.name].astype(str).fillna("").to_numpy(object)
            if each.type == "tensor(string)"
            else frame[each.name].to_numpy(float)
            for each in session.get_inputs()
        }

    def run(given: dict[str, np.ndarray]) -> None:
        # ONNX Runtime holds each value for all rows, so a million would take gigabytes.
        for start in range(0, len(next(iter(given.values()))), 1000):
            session.run(None, {name: cells[start : start + 1000] for name, cells in given.items()})

    return run, feeds


def speeds(split: Split, folder: Path, options: Any) -> Iterator[Figure]:
    trees, inputs, test = contender("lightgbm", split)
    booster = partial(trees.fit(inputs, split.y).booster_.predict, num_threads=options.jobs or 0)
    coded = {name: test[name].cat.codes for name in test.select_dtypes("category")}
    matrix = test.assign(**coded).to_numpy(float)
    model = contender("default", split)[0].set_params(n_jobs=options.jobs).fit(split.X, split.y)
    print(f"\n{split.name}: {len(model.ensembles_[0].curves)} members. Microseconds a call:")
    for kind, own in ("model", model), ("distilled", model.distill(split.X)):
        axonal.save(own, folder / "model")
        onnx, feeds = _onnx(own, folder / "model.onnx", options.jobs)
        command = partial(predict, folder / "model", output=folder / "out.csv", jobs=options.jobs)
        for rows in options.rows:
            calls = max(1, _TIMED_ROWS // (rows + 20))
            chosen = np.random.default_rng(0).integers(len(test), size=(min(calls, _BATCHES), rows))
            frames = [split.X_test.iloc[each] for each in chosen]
            given = [frame.to_dict("records")[0] for frame in frames] if rows == 1 else frames
            frames[0].to_csv(folder / "rows.csv", index=False)
            method = getattr(own, "predict_proba", own.predict)
            found = {
                "LightGBM": _seconds(booster, list(matrix[chosen]), calls, options),
                "predict": _seconds(method, given, calls, options),
                "ONNX Runtime": _seconds(onnx, list(map(feeds, frames)), calls, options),
                "command": _seconds(command, [folder / "rows.csv"], 1, options),
            }
            print(f"{kind}, {rows:,} rows:", *(f"{n} {1e6 * s:,.0f};" for n, s in found.items()))
            least = dict(zip((1, max(options.rows)), TARGETS[kind], strict=True)).get(rows, 0)
            yield Figure("  rate over LightGBM's", found["LightGBM"] / found["predict"], least)


def _error(model: Any, split: Split) -> float:
    if not split.is_class:
        return metrics.root_mean_squared_error(split.y_test, model.predict(split.X_test))
    if (probabilities := model.predict_proba(split.X_test)).shape[1] > 2:
        return metrics.log_loss(split.y_test, probabilities, labels=model.classes_)
    return 1 - metrics.roc_auc_score(split.y_test, probabilities[:, 1])


def _coverage(model: Any, split: Split) -> float:
    lower, upper = model.predict_interval(split.X_test)
    return float(np.mean((lower <= split.y_test) & (split.y_test <= upper)))


def distilling(folder: Path, options: Any) -> Iterator[Figure]:
    """On the first fold of each arena table."""
    ratios = []
    for name in [*FIRST, *others(options.folder)]:
        split = next(folds(options.folder, name, 0))
        model = contender("default", split)[0].fit(split.X, split.y)
        both, sizes = (model, model.distill(split.X)), []
        for each in both:
            axonal.save(each, folder / "model")
            sizes.append((folder / "model").stat().st_size)
        ratios.append((_error(both[1], split) / _error(model, split), sizes[1] / sizes[0]))
        covered = [] if split.is_class else [f"{_coverage(each, split):.3f}" for each in both]
        line = f"{name}: error {ratios[-1][0]:.3f}, size {ratios[-1][1]:.2f} of {sizes[0]:,} bytes"
        print(f"{line}, coverage {' and '.join(covered)}" if covered else line, flush=True)
    errors, sizes = np.exp(np.log(ratios).mean(axis=0))
    yield Figure("the distilled model's error over the model's", errors, most=1.01)
    yield Figure("its file's size over the model's", sizes, most=0.2)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 100, 1_000_000])
    parser.add_argument("--rounds", type=int, default=3, help="after one that compiles")
    parser.add_argument("--jobs", type=int, help="with 1, it measures processor time")
    parser.add_argument("--distilling", action="store_true", help="errors and sizes, not speeds")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        if options.distilling:
            sys.exit(not all_met(distilling(Path(folder), options)))
        tables = splits(options.folder / "tables", options.tables, None)
        sys.exit(not all_met(f for split in tables for f in speeds(split, Path(folder), options)))


if __name__ == "__main__":
    main()
