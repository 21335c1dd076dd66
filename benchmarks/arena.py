"""Error and speed beside CatBoost on 27 of TabArena's tables, by TabArena's metrics.

FOLDER holds the folders `tables`, `hard_tables` and `arena`, each with Parquet files and an
`index.json`. Choose settings with another `--seed` than 0.
"""

import argparse
import json
import sys
import time
import warnings
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from benchmarks.tables import Split, contender
from benchmarks.trust import Figure, all_met, table

# With the columns that TabArena's form of each lacks.
CLASSES = {
    "bank_marketing": ["day", "month"],
    **{name: [] for name in ("credit_default", "splice", "amazon_access", "blood", "pima")},
    "german_credit": [],
}
QUANTITIES = {
    "california_housing": ["ocean_proximity"],
    **{name: [] for name in ("diamonds", "protein", "wine_quality", "concrete", "medical_costs")},
}
FIRST = [*CLASSES, *QUANTITIES]
_SMALL, _FIRST_SMALL = 2600, 8000
# The most error over CatBoost's, as geometric means.
TARGETS = {
    "default": {"first 13": 0.955, "other 14": 0.93, "large of the 14": 0.975, "worst": 1.05},
    "best": {"other 14": 0.91},
}
LEAST_SPEED_UP, MOST_TIME_OVER_LIGHTGBM = 4, 3


def others(folder: Path) -> dict[str, dict[str, Any]]:
    """The index of the 14 further tables, by name."""
    return {e["name"]: e for e in json.loads((folder / "arena" / "index.json").read_text())}


def folds(folder: Path, name: str, seed: int) -> Iterator[Split]:
    X, y = table(folder, name)
    is_class = name in CLASSES if name in FIRST else others(folder)[name]["task"] != "regression"
    X = X.drop(columns=(CLASSES | QUANTITIES).get(name, []))
    X = X.astype("category") if name == "amazon_access" else X  # Its numbers are codes.
    y = np.unique(y, return_inverse=True)[1] if is_class else y.to_numpy(float)
    y = np.log(y) if name == "california_housing" else y
    splitter = (StratifiedKFold if is_class else KFold)(3, shuffle=True, random_state=seed)
    is_small = len(y) < (_FIRST_SMALL if name in FIRST else _SMALL)
    for kept, out in list(splitter.split(X, y))[: 3 if is_small else 1]:
        yield Split(name, is_class, X.iloc[kept], y[kept], X.iloc[out], y[out])


def measure(name: str, split: Split) -> tuple[float, float]:
    """The error and the seconds of the fit."""
    (model, inputs, test), y, stopping = contender(name, split), split.y, {}
    start = time.perf_counter()
    if name == "lightgbm":
        import lightgbm

        inputs, other, y, y_other = train_test_split(inputs, y, test_size=0.15, random_state=0)
        is_known = np.isin(y_other, y) if split.is_class else slice(None)
        stopping["eval_set"] = [(other[is_known], y_other[is_known])]
        stopping["callbacks"] = [lightgbm.early_stopping(50, verbose=False)]
        model.set_params(n_estimators=800, learning_rate=0.05, colsample_bytree=0.7)
    model.fit(inputs, y, **stopping)
    seconds = time.perf_counter() - start
    if not split.is_class:
        return metrics.root_mean_squared_error(split.y_test, model.predict(test)), seconds
    if (probabilities := model.predict_proba(test)).shape[1] > 2:
        return metrics.log_loss(split.y_test, probabilities, labels=model.classes_), seconds
    return 1 - metrics.roc_auc_score(split.y_test, probabilities[:, 1]), seconds


def figures(errors: pd.DataFrame, seconds: pd.DataFrame, folder: Path) -> Iterator[Figure]:
    def mean(values: pd.Series) -> float:
        return float(np.exp(np.log(values).mean()))

    large = [name for name, entry in others(folder).items() if entry["rows"] > _SMALL]
    for name in errors.columns.drop("catboost"):
        ratios, most = errors[name] / errors.catboost, TARGETS.get(name, {})
        found = {
            "all": mean(ratios),
            "first 13": mean(ratios.filter(FIRST)),
            "other 14": mean(ratios.filter(list(others(folder)))),
            "large of the 14": mean(ratios.filter(large)),
            "worst": ratios.max(),
        }
        for part, ratio in found.items():
            yield Figure(f"{name}, {part}: error over CatBoost's", ratio, most=most.get(part, 9))
        speeds, is_default = seconds.catboost / seconds[name], name == "default"
        least = (LEAST_SPEED_UP, 1) if is_default else (0, 0)
        yield Figure(f"{name}: speed over CatBoost's", mean(speeds), least[0])
        yield Figure("  at worst", speeds.min(), least[1])
    if {"fast", "lightgbm"} <= set(errors):
        slowness = mean(seconds.fast / seconds.lightgbm)
        yield Figure("fast: time over LightGBM's", slowness, most=MOST_TIME_OVER_LIGHTGBM)
        yield Figure("  error over LightGBM's", mean(errors.fast / errors.lightgbm), most=1)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.arena", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="*", default=["default", "fast", "lightgbm", "best"])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--seed", type=int, default=0, help="of the folds")
    parser.add_argument("--peer", type=Path, help="keeps CatBoost's results between runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    kept = json.loads(options.peer.read_text()) if options.peer and options.peer.exists() else {}
    results: dict[str, dict[str, Any]] = {"catboost": kept} | {name: {} for name in options.models}
    tables = options.tables or [*FIRST, *others(options.folder)]
    for each in tables:
        splits = list(folds(options.folder, each, options.seed))
        for name in (name for name in results if each not in results[name]):
            if name in ("default", "fast"):  # Kernels are compiled once, and then kept on disk.
                measure(name, splits[0])
            results[name][each] = np.mean([measure(name, split) for split in splits], 0).tolist()
        if options.peer:
            options.peer.write_text(json.dumps(kept))
    errors, seconds = (pd.DataFrame(results).loc[tables].map(itemgetter(n)) for n in (0, 1))
    ratios = errors[options.models].div(errors.catboost, axis=0)
    print(pd.concat({"error ratio": ratios, "seconds": seconds}, axis=1).round(3).to_string())
    sys.exit(int(not all_met(figures(errors, seconds, options.folder))))


if __name__ == "__main__":
    main()
