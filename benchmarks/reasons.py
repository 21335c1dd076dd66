"""The speed and the accuracy of `explain`.

FOLDER holds adult.parquet, with an `index.json` that names its target.
"""

import argparse
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.datasets import make_classification

from axonal import TabularClassifier

ROWS_A_SECOND, SHAPLEY_ERROR = 1000, 0.05
MOST_OVER_TREESHAP = 3
CHECKED_ROWS, KERNEL_ROWS, KERNEL_BACKGROUND = 20, 3, 50


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def shapley_error(model: TabularClassifier, X: pd.DataFrame) -> float:
    """Against Shapley's formula on every coalition, over the size of the exact values."""
    found, players = model.explain(X), X.shape[1]
    coalitions = np.array(list(product([False, True], repeat=players)))
    weights = np.array([1 / (players * math.comb(players - 1, n)) for n in range(players)])
    sizes, exact = coalitions.sum(axis=1), []
    for row in X.to_dict("records"):
        mixed = {
            name: np.array([found.baseline[name], row[name]], object)[own.astype(int)]
            for name, own in zip(row, coalitions.T, strict=True)
        }
        odds = logit(model.predict_proba(mixed)[:, 1].clip(1e-7, 1 - 1e-7))
        exact.append([weights[sizes[~has]] @ (odds[has] - odds[~has]) for has in coalitions.T])
    return float(np.abs(found.values - exact).sum() / np.abs(exact).sum())


def kernel_explainer_rate(model: TabularClassifier, X: pd.DataFrame) -> float:
    """With the package's usual background of rows, where `explain` has one typical row."""
    import shap

    def predict(cells: np.ndarray) -> np.ndarray:
        return model.predict_proba(pd.DataFrame(cells, columns=X.columns).astype(X.dtypes))[:, 1]

    cells = X.astype(object).where(X.notna(), None).to_numpy()
    explainer = shap.KernelExplainer(predict, cells[-KERNEL_BACKGROUND:])
    return KERNEL_ROWS / seconds(lambda: explainer.shap_values(cells[:KERNEL_ROWS], silent=True))


def over_treeshap(columns: int, rounds: int) -> float:
    """The time of `explain` over that of LightGBM's TreeSHAP, with the defaults of both."""
    from lightgbm import LGBMClassifier

    X, y = make_classification(10_000, columns, n_informative=20, random_state=0)
    X = X.astype(np.float32)
    model, trees = TabularClassifier().fit(X, y), LGBMClassifier(verbose=-1).fit(X, y).booster_
    jobs = lambda: model.explain(X[:500]), lambda: trees.predict(X[:500], pred_contrib=True)
    ours, theirs = np.median([list(map(seconds, jobs)) for _ in range(1 + rounds)][1:], axis=0)
    print(f"{columns} columns: {2 * ours:.2f} ms a row, and TreeSHAP {2 * theirs:.2f}")
    return ours / theirs


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reasons", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, help="use only the first of the table's rows")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    entries = json.loads((options.folder / "index.json").read_text())
    target = next(entry["target"] for entry in entries if entry["name"] == "adult")
    frame = pd.read_parquet(options.folder / "adult.parquet")[: options.rows]
    X, y = frame.drop(columns=target), frame[target]
    model, sample = TabularClassifier().fit(X, y), X[:2000]
    model.explain(sample[:2])  # This compiles.
    rate = len(sample) / statistics.median(
        seconds(lambda: model.explain(sample)) for _ in range(options.rounds)
    )
    eight = X.iloc[:, :8]
    error = shapley_error(TabularClassifier().fit(eight, y), eight[:CHECKED_ROWS])
    figures = [
        (f"explain: {rate:,.0f} rows a second (at least {ROWS_A_SECOND})", rate >= ROWS_A_SECOND),
        (f"error on 8 columns: {error:.3%} (at most {SHAPLEY_ERROR:.0%})", error <= SHAPLEY_ERROR),
    ]
    if find_spec("lightgbm"):
        _, ratio, _ = (over_treeshap(columns, options.rounds) for columns in (100, 200, 400))
        text = f"time over TreeSHAP's on 200 columns: {ratio:.1f} (at most {MOST_OVER_TREESHAP})"
        figures.append((text, ratio <= MOST_OVER_TREESHAP))
    for text, met in figures:
        print(f"{text}: {'met' if met else 'MISSED'}")
    print(f"error on all {X.shape[1]} columns: {shapley_error(model, X[:CHECKED_ROWS]):.3%}")
    if find_spec("shap"):
        print(f"shap.KernelExplainer: {kernel_explainer_rate(model, X):.1f} rows a second")
    sys.exit(not all(met for _, met in figures))


if __name__ == "__main__":
    main()
