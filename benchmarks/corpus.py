"""Error on hundreds of small real tables, over the better of a linear model and LightGBM.

FOLDER holds Parquet files and an `index.json`, in which a job has a name, file, task and target.
Half of the jobs are kept back: choose settings with `--half tuning` alone.
"""

import argparse
import json
import sys
import time
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.tables import Split, contender, with_categories

MOST_RATIO, MOST_BEHIND, BEHIND = 0.88, 0.04, 1.1
INTERVAL_ROWS, LEAST_COVERAGE, MOST_ON_ONE_SIDE = 150, 0.8, 0.65


def jobs(folder: Path, half: str) -> Iterator[Split]:
    for entry in json.loads((folder / "index.json").read_text()):
        is_kept_back = zlib.adler32(entry["name"].encode()) % 2 == 1
        if "target" not in entry or half == ("tuning" if is_kept_back else "kept"):
            continue
        X, is_class = pd.read_parquet(folder / entry["file"]), entry["task"] != "regression"
        y = X.pop(entry["target"]).to_numpy()
        y = np.unique(y, return_inverse=True)[1] if is_class else y.astype(float)
        X, X_test, y, y_test = train_test_split(
            X, y, test_size=1 / 3, random_state=0, stratify=y if is_class else None
        )
        yield Split(entry["name"], is_class, X, y, X_test, y_test)


def error(model: Any, split: Split, test: pd.DataFrame) -> float:
    """Over that of a constant."""
    if not split.is_class:
        return metrics.root_mean_squared_error(split.y_test, model.predict(test)) / (
            split.y_test.std() or 1
        )
    shares = np.tile(np.bincount(split.y) / len(split.y), (len(test), 1))
    own, constant = (metrics.log_loss(split.y_test, p) for p in (model.predict_proba(test), shares))
    return own / constant


def baselines(split: Split) -> dict[str, float]:
    import lightgbm

    X, test = (part.replace([np.inf, -np.inf], np.nan) for part in with_categories(split))
    text = list(X.select_dtypes("category"))
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    inputs = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text), remainder=numbers
    )
    line = LogisticRegression() if split.is_class else RidgeCV(np.logspace(-6, 4, 11))
    trees = (lightgbm.LGBMClassifier if split.is_class else lightgbm.LGBMRegressor)(
        n_estimators=150,
        num_leaves=15,
        learning_rate=0.05,
        min_child_samples=10,
        colsample_bytree=0.7,
        verbose=-1,
    )
    models = {"linear": make_pipeline(inputs, line), "lightgbm": trees}
    return {name: error(model.fit(X, split.y), split, test) for name, model in models.items()}


def measure(preset: str, split: Split) -> dict[str, float]:
    """A refusal counts as the error of a constant. Any other exception ends the benchmark."""
    (model, X, test), start = contender(preset, split), time.perf_counter()
    try:
        model.fit(X, split.y)
        found = {"seconds": time.perf_counter() - start, "error": error(model, split, test)}
    except ValueError as refusal:
        print(f"{split.name} is refused: {refusal}", flush=True)
        return {"error": 1.0}
    if not split.is_class and len(test) >= INTERVAL_ROWS:
        lower, median, upper = model.predict_quantiles(test, [0.05, 0.5, 0.95]).T
        y = split.y_test
        found["coverage"] = np.mean((lower <= y) & (y <= upper))
        found["one side"] = max(np.mean(y < median), np.mean(y > median))
    return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.corpus", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=["kept", "tuning", "both"], default="kept")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--peer", type=Path, help="keeps the baselines' results between runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    peers = json.loads(options.peer.read_text()) if options.peer and options.peer.exists() else {}
    rows = {}
    for split in jobs(options.folder, options.half):
        peers[split.name] = peers.get(split.name) or baselines(split)
        rows[split.name] = peers[split.name] | measure(options.preset, split)
    if options.peer:
        options.peer.write_text(json.dumps(peers))
    results = pd.DataFrame(rows).T
    ratios = (results.error + 0.05) / (results[["linear", "lightgbm"]].min(axis=1) + 0.05)
    is_off = (results.coverage < LEAST_COVERAGE) | (results["one side"] > MOST_ON_ONE_SIDE)
    print(results.assign(ratio=ratios)[(ratios > BEHIND) | is_off].round(3).to_string())
    mean, behind = np.exp(np.log(ratios).mean()), (ratios > BEHIND).mean()
    print(f"{len(results)} jobs in {results.seconds.sum():.0f} s")
    print(f"mean ratio {mean:.3f} (target {MOST_RATIO})")
    print(f"jobs over {BEHIND}: {behind:.1%} (target {MOST_BEHIND:.0%})")
    print(f"intervals or medians that are off: {is_off.sum()} of {results.coverage.count()}")
    sys.exit(int(mean > MOST_RATIO or behind > MOST_BEHIND or is_off.any()))


if __name__ == "__main__":
    main()
