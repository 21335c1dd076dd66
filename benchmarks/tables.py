"""Accuracy and fit time on public tables, beside boosted trees.

FOLDER holds Parquet files and an `index.json` that gives each one's name, file, task and target.
"""

import argparse
import json
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import axonal

# Error, log loss, and the limit on the total fit time as a multiple of a peer's.
TARGETS = {
    "fast": (0.165, np.inf, {"lightgbm": 3}),
    "default": (0.149, 0.170, {"realmlp": 1 / 25, "catboost": 1 / 7}),
    "best": (0.145, 0.165, {"realmlp": 1 / 4}),
}


class Split(NamedTuple):
    name: str
    is_class: bool
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def splits(
    folder: Path, names: list[str] | None, most_rows: int | None, seed: int = 0
) -> Iterator[Split]:
    for entry in json.loads((folder / "index.json").read_text()):
        if names is None or entry["name"] in names:
            frame = pd.read_parquet(folder / entry["file"])
            y, is_class = frame.pop(entry["target"]).to_numpy(), entry["task"] != "regression"
            y = np.unique(y, return_inverse=True)[1] if is_class else y.astype(float)
            test, rest = np.split(
                np.random.default_rng(seed).permutation(len(y)), [min(len(y) // 4, 10_000)]
            )
            train = rest[:most_rows]
            yield Split(
                entry["name"], is_class, frame.iloc[train], y[train], frame.iloc[test], y[test]
            )


def with_categories(split: Split) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and test tables as boosted trees take them."""
    both = pd.concat([split.X, split.X_test])
    both.columns = [f"c{n}" for n in range(both.shape[1])]
    text = list(both.select_dtypes(exclude=["number", "bool"]))
    both[text] = both[text].astype(object).fillna("").astype(str).astype("category")
    return both[: len(split.y)], both[len(split.y) :]


def contender(name: str, split: Split) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    """A model with default settings, and the tables in the form that it wants."""
    if name in TARGETS:
        kind = axonal.TabularClassifier if split.is_class else axonal.TabularRegressor
        return kind(preset=name), split.X, split.X_test
    X, test = with_categories(split)
    if name == "lightgbm":
        import lightgbm

        model = (lightgbm.LGBMClassifier if split.is_class else lightgbm.LGBMRegressor)(verbose=-1)
    else:
        import catboost

        kind = catboost.CatBoostClassifier if split.is_class else catboost.CatBoostRegressor
        text = list(X.select_dtypes("category"))
        model = kind(cat_features=text, verbose=0, allow_writing_files=False)
    return model, X, test


def measure(name: str, split: Split) -> dict[str, Any]:
    model, inputs, test = contender(name, split)
    start = time.perf_counter()
    model.fit(inputs, split.y)
    row = {"model": name, "table": split.name, "fit_seconds": time.perf_counter() - start}
    if split.is_class:
        probabilities = np.zeros((len(test), split.y_test.max() + split.y.max() + 1))
        probabilities[:, np.asarray(model.classes_, int)] = model.predict_proba(test)
        own = probabilities[np.arange(len(test)), split.y_test].clip(1e-7)
        return row | {
            "error": np.mean(probabilities.argmax(1) != split.y_test),
            "log_loss": -np.log(own).mean(),
        }
    row["error"] = np.sqrt(np.mean((model.predict(test) - split.y_test) ** 2)) / split.y_test.std()
    return row


def summarised(results: pd.DataFrame) -> pd.DataFrame:
    def typical(figures: pd.Series) -> float:
        return np.exp(np.log(figures + 0.01).mean())

    return results.groupby("model", sort=False).agg(
        error=("error", typical), log_loss=("log_loss", typical), fit_seconds=("fit_seconds", "sum")
    )


def with_recorded_peers(results: pd.DataFrame, recorded: pd.DataFrame) -> pd.DataFrame:
    """Adds the peers that were not run on every table. CatBoost's times set their clock."""
    recorded = recorded[recorded.table.isin(results.table) & (recorded.fit_seconds > 0)].copy()
    now, then = (
        part[part.model == "catboost"].set_index("table").fit_seconds
        for part in (results, recorded)
    )
    pace = now.sum() / then[now.index].sum() if len(now) else 1.0
    print(f"\nCatBoost took {pace:.2f} of its recorded time on {len(now)} tables.")
    recorded["fit_seconds"] *= pace
    complete = results.groupby("model").filter(lambda rows: len(rows) == results.table.nunique())
    return pd.concat([complete, recorded[~recorded.model.isin(complete.model)]])


def draw(summary: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    peers = {
        "lightgbm": "LightGBM",
        "catboost": "CatBoost",
        "realmlp": "RealMLP",
        "sklearn_mlp": "scikit-learn MLP",
    }
    ours = summary[summary.index.isin(TARGETS)]
    axes.plot(ours.fit_seconds, ours.error, color="#2563a8", lw=1)
    for name, row in summary.iterrows():
        colour = "#2563a8" if name in TARGETS else "#6b7078"
        axes.scatter(row.fit_seconds, row.error, color=colour)
        label = f"Axonal {name}" if name in TARGETS else peers.get(name, name)
        axes.annotate(
            label, (row.fit_seconds, row.error), (6, 4), textcoords="offset points", color=colour
        )
    axes.set(
        xscale="log",
        xlabel="total fit time in seconds, on 2 cores",
        ylabel="error (lower is better)",
    )
    axes.margins(0.18, 0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tables", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=[*TARGETS, "lightgbm", "catboost"])
    parser.add_argument("--tables", nargs="+", help="by default all")
    parser.add_argument("--clock", nargs="+", help="run CatBoost on these tables only")
    parser.add_argument("--whole", action="store_true", help="train on all rows, not on 10,000")
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Column ")
    rows = []
    for split in splits(
        options.folder, options.tables, None if options.whole else 10_000, options.seed
    ):
        for name in options.models:
            if name in TARGETS:  # Compiles what this kind of table needs.
                model, inputs, _ = contender(name, split)
                model.set_params(preset="fast", time_limit=1e-3).fit(inputs, split.y)
            if name != "catboost" or split.name in (options.clock or [split.name]):
                rows.append(measure(name, split))
    results = pd.DataFrame(rows).reindex(
        columns=["model", "table", "error", "log_loss", "fit_seconds"]
    )
    print(
        results.pivot(index="table", columns="model").dropna(axis=1, how="all").round(4).to_string()
    )
    protocol = not (options.whole or options.seed)
    if protocol and (options.folder / "peers.csv").exists():
        results = with_recorded_peers(results, pd.read_csv(options.folder / "peers.csv"))
    summary, met = summarised(results), True
    print(summary.round(4).to_string())
    for name in summary.index.intersection(TARGETS) if protocol and not options.tables else ():
        (error, log_loss, shares), row = TARGETS[name], summary.loc[name]
        limit = min(
            (summary.fit_seconds.get(peer, np.inf) * share for peer, share in shares.items())
        )
        for what, found, most in [
            ("error", row.error, error),
            ("log loss", row.log_loss, log_loss),
            ("seconds", row.fit_seconds, limit),
        ]:
            print(
                f"{name}: {what} {found:.4g}, target {most:.4g}: "
                f"{'met' if found <= most else 'MISSED'}"
            )
            met &= found <= most
    if options.figure:
        draw(summary, options.figure)
    sys.exit(int(not met))


if __name__ == "__main__":
    main()
