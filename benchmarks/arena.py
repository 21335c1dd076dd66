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
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks.tables import Split, contender
from benchmarks.trust import table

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
    (model, inputs, test), start = contender(name, split), time.perf_counter()
    model.fit(inputs, split.y)
    seconds = time.perf_counter() - start
    if not split.is_class:
        return metrics.root_mean_squared_error(split.y_test, model.predict(test)), seconds
    if (probabilities := model.predict_proba(test)).shape[1] > 2:
        return metrics.log_loss(split.y_test, probabilities), seconds
    return 1 - metrics.roc_auc_score(split.y_test, probabilities[:, 1]), seconds


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.arena", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="*", default=list(TARGETS))
    parser.add_argument("--tables", nargs="+", default=[*CLASSES, *QUANTITIES])
    parser.add_argument("--seed", type=int, default=0, help="of the folds")
    parser.add_argument("--peer", type=Path, help="keeps CatBoost's results between runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    results = {}
    for name in ("catboost", *options.models):
        if name == "catboost" and options.peer and options.peer.exists():
            results[name] = json.loads(options.peer.read_text())
            continue
        results[name] = {
            each: np.mean(
                [measure(name, s) for s in folds(options.folder, each, options.seed)], 0
            ).tolist()
            for each in options.tables
        }
        if name == "catboost" and options.peer:
            options.peer.write_text(json.dumps(results[name]))
    errors, seconds = (
        pd.DataFrame(results).loc[options.tables].map(lambda v, n=n: v[n]) for n in (0, 1)
    )
    ratios, met = errors.div(errors.catboost, axis=0), True
    print(
        pd.concat({"error": errors, "ratio": ratios[options.models], "seconds": seconds}, axis=1)
        .round(3)
        .to_string()
    )
    for name in options.models:
        logarithms = np.log(ratios[name])
        mean, apart = np.exp(
            [logarithms.mean(), logarithms[logarithms.index.isin(HELD_BACK)].mean()]
        )
        is_met = mean <= TARGETS.get(name, np.inf) and ratios[name].max() <= WORST
        print(
            f"{name}: {mean:.3f} (target {TARGETS.get(name)}), held-back tables {apart:.3f}, worst "
            f"{ratios[name].max():.3f} (target {WORST}): {'met' if is_met else 'MISSED'}"
        )
        met &= is_met
    sys.exit(int(not met))


if __name__ == "__main__":
    main()
