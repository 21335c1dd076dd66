"""The time of `axonal train` over that of one `fit` on the same file.

Each FOLDER holds Parquet files and an `index.json`, in which a table has a name, file, task and
target. Reading the file counts on both sides, and starting Python on neither.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

from axonal import TabularClassifier, TabularRegressor
from axonal.workflows.training import TrainOptions, train

MOST_RATIO = 1.6
TABLES = ["adult", "diamonds", "bike_hours", "texas_sales", "patient_visits", "payrolls", "pima"]


def both_times(file: Path, target: str, is_class: bool, jobs: int | None) -> tuple[float, float]:
    clock = time.process_time if jobs == 1 else time.perf_counter
    options = TrainOptions(task="classification" if is_class else "regression", jobs=jobs)
    start = clock()
    (TabularClassifier if is_class else TabularRegressor)(n_jobs=jobs).fit(file, target)
    middle = clock()
    with tempfile.TemporaryDirectory() as folder:
        train(file, target, Path(folder, "model"), options)
    return middle - start, clock() - middle


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--rounds", type=int, default=3, help="after one that compiles")
    parser.add_argument("--jobs", type=int, help="with 1, it measures processor time")
    options, ratios = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for folder in options.folders:
        for entry in json.loads((folder / "index.json").read_text()):
            if entry["name"] not in options.tables:
                continue
            job = folder / entry["file"], entry["target"], entry["task"] != "regression"
            times = [both_times(*job, options.jobs) for _ in range(1 + options.rounds)][1:]
            fit, command = map(statistics.median, zip(*times, strict=True))
            ratios.append(command / fit)
            print(
                f"{entry['name']}: fit {fit:.2f} s, train {command:.2f} s, {ratios[-1]:.2f} times"
            )
    sys.exit(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    main()
