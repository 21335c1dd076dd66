"""Whether default answers hold on hard tables: new levels, rare events, few rows, later dates.

FOLDER holds the folders `tables` and `hard_tables`, each with Parquet files and an `index.json`.
"""

import argparse
import json
import sys
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from axonal import TabularClassifier, TabularRegressor


class Figure(NamedTuple):
    what: str
    found: float
    least: float = -np.inf
    most: float = np.inf


def all_met(figures: Iterable[Figure]) -> bool:
    """Prints each figure beside its target."""
    met = True
    for what, found, least, most in figures:
        verdict = "met" if least <= found <= most else "MISSED"
        print(f"{what}: {found:.4g} ({least:.4g} to {most:.4g}): {verdict}", flush=True)
        met &= verdict == "met"
    return met


def table(folder: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    for part in (folder / "tables", folder / "hard_tables", folder / "arena"):
        for entry in json.loads((part / "index.json").read_text()):
            if entry["name"] == name:
                frame = pd.read_parquet(part / entry["file"])
                return frame, frame.pop(entry["target"])
    raise KeyError(name)


def split(*arrays: Any, seed: int = 0) -> list[Any]:
    return train_test_split(*arrays, test_size=0.25, random_state=seed)


def boosted(
    X: pd.DataFrame, y: Any, X_test: pd.DataFrame, weights: Any = None, **settings: Any
) -> Any:
    """LightGBM's predictions, stopped on 15% of the training rows."""
    import lightgbm

    both = pd.concat([X, X_test]).set_axis([f"c{n}" for n in range(X.shape[1])], axis=1)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude=["number", "bool"]), "category"))
    weights = np.ones(len(y)) if weights is None else weights
    parts = train_test_split(both[: len(X)], y, weights, test_size=0.15, random_state=0)
    kept, out = (lightgbm.Dataset(*parts[n:4:2], weight=parts[4 + n]) for n in (0, 1))
    settings = {"learning_rate": 0.05, "feature_fraction": 0.7, "verbose": -1} | settings
    stopping = [lightgbm.early_stopping(50, verbose=False)]
    return lightgbm.train(settings, kept, 800, [out], callbacks=stopping).predict(both[len(X) :])


def rmse(y: Any, predictions: Any) -> float:
    return metrics.root_mean_squared_error(y, predictions)


def unseen_levels(folder: Path, seed: int) -> Iterator[Figure]:
    X, y = table(folder, "employee_salaries")
    X = X.drop(columns="date_first_hired")
    folds = GroupKFold(5, shuffle=True, random_state=seed).split(X, y, X.division)
    for number, (kept, out) in zip(range(3), folds, strict=False):
        peer = metrics.r2_score(y[out], boosted(X.iloc[kept], y[kept], X.iloc[out]))
        found = TabularRegressor().fit(X.iloc[kept], y[kept]).score(X.iloc[out], y[out])
        yield Figure(f"new divisions, fold {number}: R² (LightGBM {peer:.2f})", found, peer - 0.05)


def rare_events(folder: Path, seed: int) -> Iterator[Figure]:
    X, y = table(folder, "credit_default")
    y = (y == y.value_counts().idxmin()).to_numpy()
    for own in range(5 * seed, 5 * seed + 5):
        kept, out = train_test_split(np.arange(len(y)), test_size=0.4, random_state=own)
        negatives, positives = kept[~y[kept]], kept[y[kept]]
        kept = np.r_[negatives, positives[: round(len(negatives) * 0.002 / 0.998)]]
        rate = y[kept].mean()
        weights = np.where(y[out], rate / y[out].mean(), (1 - rate) / (1 - y[out].mean()))
        found = TabularClassifier().fit(X.iloc[kept], y[kept]).predict_proba(X.iloc[out])[:, 1]
        ours, constant = (
            metrics.log_loss(y[out], p, sample_weight=weights) for p in (found, 0 * found + rate)
        )
        yield Figure(
            f"0.2% positives, seed {own}: log loss over a constant's", ours / constant, most=1
        )
        yield Figure(
            "  mean probability over the rate", np.average(found, 0, weights) / rate, 0.75, 1.25
        )


def few_rows(folder: Path, seed: int) -> Iterator[Figure]:
    X, y = table(folder, "pima")
    for rows in (30, 100):
        losses = []
        for own in range(5 * seed, 5 * seed + 5):
            kept, out, y_kept, y_out = train_test_split(X, y, train_size=rows, random_state=own)
            models = TabularClassifier(), make_pipeline(StandardScaler(), LogisticRegression())
            losses.append(
                [metrics.log_loss(y_out, m.fit(kept, y_kept).predict_proba(out)) for m in models]
            )
        ours, peer = np.mean(losses, axis=0)
        yield Figure(f"{rows} rows of pima: log loss (logistic {peer:.3f})", ours, most=peer + 0.02)


def wide(folder: Path, seed: int) -> Iterator[Figure]:
    from lightgbm import LGBMRegressor

    X, y = table(folder, "permeability")
    models = TabularRegressor(), LGBMRegressor(n_estimators=100, num_leaves=8, verbose=-1)
    folds = KFold(3, shuffle=True, random_state=seed).split(X)
    errors = [
        [rmse(y[b], m.fit(X.iloc[a], y[a]).predict(X.iloc[b])) for m in models] for a, b in folds
    ]
    ours, peer = np.mean(errors, axis=0)
    yield Figure("permeability: RMSE, against LightGBM's", ours, most=peer)


def intervals(folder: Path, seed: int) -> Iterator[Figure]:
    X, y = table(folder, "diamonds")
    rows = np.random.default_rng(seed).permutation(len(y))[:16_000]
    X, X_test, y, y_test = split(X.iloc[rows], y.to_numpy()[rows], seed=seed)
    model = TabularRegressor().fit(X, y)
    (lower, upper), found = model.predict_interval(X_test), model.predict(X_test)
    inside = ((lower <= y_test) & (y_test <= upper))[found.argsort()]
    for number, fifth in enumerate(np.array_split(inside, 5), 1):
        yield Figure(f"diamonds: coverage in fifth {number}", fifth.mean(), 0.86, 0.94)
    constant = 2 * np.quantile(np.abs(found - y_test), 0.9)
    yield Figure("  mean width over one width for all", np.mean(upper - lower) / constant, most=1)
    yield Figure("  lowest bound", lower.min(), 0)


def later_dates(folder: Path, seed: int) -> Iterator[Figure]:
    X, y = table(folder, "bike_hours")
    (dates,) = (X[name] for name in X if X[name].astype(str).str.match(r"20\d\d-").all())
    is_later = pd.to_datetime(dates) >= ("2012-07-01" if not seed else "2012-09-01")
    model = TabularRegressor().fit(X[~is_later], y[~is_later])
    lower, upper = model.predict_interval(X[is_later])
    yield Figure(
        "bike_hours: coverage on later dates", y[is_later].between(lower, upper).mean(), 0.8, 0.97
    )
    yield Figure(
        "  RMSE, against that of 0.1.0",
        rmse(y[is_later], model.predict(X[is_later])),
        most=RELEASED,
    )
    X, _ = table(folder, "hotel_bookings")
    X = X[X.hotel == "Resort Hotel"].drop(columns="hotel")
    y = X.pop("adr")
    for year in (2016, 2017):
        known = X.arrival < f"{year}-06"
        later = ~known & (X.arrival < f"{year}-09")
        bounds = TabularRegressor().fit(X[known], y[known]).predict_interval(X[later])
        covered = y[later].between(*bounds).mean()
        yield Figure(f"a resort's prices: coverage in the summer of {year}", covered, 0.8, 0.97)
    random, day = np.random.default_rng(seed), np.arange(1095)
    X = pd.DataFrame(
        {"date": pd.date_range("2021-01-01", periods=1095), "offer": random.random(1095) < 0.3}
    )
    plain = np.c_[day, X.offer, X.date.dt.day_of_week > 4]
    y = 100 + plain @ [0.3, 20, 15] + random.normal(0, 5, 1095)
    line = rmse(y[730:], LinearRegression().fit(plain[:730], y[:730]).predict(plain[730:]))
    ours = rmse(y[730:], TabularRegressor().fit(X[:730], y[:730]).predict(X[730:]))
    yield Figure(f"a trend a year ahead: RMSE (a line {line:.1f})", ours, most=2 * line)


def series(folder: Path, seed: int) -> Iterator[Figure]:
    """Later months, from their lags."""
    for name, start, most in (
        ("payrolls", "2017", 200),
        ("employment", "2018-10", 30),
        ("texas_sales", "2014-08", 70),
    ):
        X, y = table(folder, name)
        dates = pd.to_datetime(X.filter(regex="(?i)^(date|month)$").iloc[:, 0])
        end = "2019" if name == "payrolls" else "2100"
        known, later = dates < start, (dates >= start) & (dates < end)
        model = TabularRegressor(random_state=seed).fit(X[known], y[known])
        yield Figure(f"{name}: RMSE", rmse(y[later], model.predict(X[later])), most=most)
        covered = y[later].between(*model.predict_interval(X[later])).mean()
        yield Figure("  coverage of 90% intervals", covered, 0.8, 0.97 if name == "payrolls" else 1)
    X, X_test, y, y_test = split(*table(folder, "meat_spectra"), seed=seed)
    found = TabularRegressor().fit(X, y).predict(X_test)
    yield Figure("meat_spectra: RMSE", rmse(y_test, found), most=0.7)


def tails(folder: Path, seed: int) -> Iterator[Figure]:
    X, y = table(folder, "film_votes")
    model, levels = TabularRegressor(random_state=seed).fit(X[:4000], y[:4000]), (0.25, 0.5, 0.9)
    for level, found in zip(levels, model.predict_quantiles(X[4000:], levels).T, strict=True):
        # Targets that equal a quantile may count on either side.
        share = np.clip(level, (y[4000:] < found).mean(), (y[4000:] <= found).mean())
        yield Figure(f"film_votes: share under {level}", share, level - 0.03, level + 0.03)


def weighted(folder: Path, seed: int) -> Iterator[Figure]:
    """Heavy rows are noisier, or calmer, or have larger targets, and no column tells."""
    random = np.random.default_rng(seed)
    X, is_heavy = random.standard_normal((12_000, 4)), random.random(12_000) < 0.2
    weights, noise = np.where(is_heavy, 20.0, 1.0), random.standard_normal(12_000)
    for name, errors in (
        ("noisier", noise * np.where(is_heavy, 2, 1)),
        ("calmer", noise * np.where(is_heavy, 0.4, 1)),
        ("higher", noise + 2 * is_heavy),
    ):
        y = X[:, 0] + np.sin(2 * X[:, 1]) + errors
        lower, upper = (
            TabularRegressor().fit(X[:6000], y[:6000], weights[:6000]).predict_interval(X, 0.8)
        )
        covered = np.average(((lower <= y) & (y <= upper))[6000:], weights=weights[6000:])
        yield Figure(f"80% intervals by weight, where heavy rows are {name}", covered, 0.77, 0.85)


def codes(folder: Path, seed: int) -> Iterator[Figure]:
    """Whole numbers that are not declared to be codes."""
    random, stores, days = np.random.default_rng(seed), 1000, 240
    store, day = np.divmod(np.arange(stores * days), days)
    offer = random.random(len(day)) < 0.35
    level, by_day, by_offer = random.normal(0, [[0.4], [0.15], [0.15]], (3, 7 * stores))
    effects = level[store] + by_day[7 * store + day % 7] + offer * (0.25 + by_offer[store])
    y = 5000 * np.exp(effects + 0.1 * np.sin(day % 7) + random.normal(0, 0.1, len(day)))
    X, later = pd.DataFrame({"store": store + 1, "weekday": day % 7, "offer": offer}), day >= 200
    declared = X.astype({"store": str})
    peer = rmse(y[later], boosted(declared[~later], y[~later], declared[later]))
    X["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    ours = rmse(y[later], TabularRegressor().fit(X[~later], y[~later]).predict(X[later]))
    yield Figure(f"1,000 numbered stores: RMSE over LightGBM's {peer:.0f}", ours / peer, most=1)


def sentinel(folder: Path, seed: int) -> Iterator[Figure]:
    X, y = table(folder, "concrete")
    name, is_hit = X.columns[0], np.random.default_rng(seed).random(len(y)) < 0.1
    errors = []
    for filler in (-999, np.nan):
        kept, out, y_kept, y_out = split(
            X.assign(**{name: X[name].mask(is_hit, filler)}), y, seed=seed
        )
        errors.append(rmse(y_out, TabularRegressor().fit(kept, y_kept).predict(out)))
    yield Figure(
        "-999 in a tenth of a column: RMSE over empty cells'", errors[0] / errors[1], most=1.1
    )


def monotone(folder: Path, seed: int) -> Iterator[Figure]:
    X, y = table(folder, "credit_default")
    X, X_test, y, y_test = split(X, y, seed=seed)
    free, bound = (
        metrics.roc_auc_score(
            y_test, TabularClassifier(monotonic_cst=c).fit(X, y).predict_proba(X_test)[:, 1]
        )
        for c in (None, {"LIMIT_BAL": -1})
    )
    yield Figure("monotone credit_default: ROC AUC lost", free - bound, most=0.005)
    for name, column in (("diamonds", "carat"), ("house_sales", "sqft_living")):
        X, X_test, y, y_test = split(*table(folder, name), seed=seed)
        free, bound = (
            rmse(y_test, TabularRegressor(monotonic_cst=c).fit(X, y).predict(X_test))
            for c in (None, {column: 1})
        )
        yield Figure(f"monotone {name}: RMSE over the free model's", bound / free, most=1.02)


def claims(folder: Path, seed: int) -> Iterator[Figure]:
    X, counts = table(folder, "car_claims")
    amounts, exposure = X.pop("ClaimAmount"), X.pop("Exposure")
    for loss, power, y, spans in (
        ("poisson", 1, counts, exposure),
        ("tweedie", 1.5, amounts, exposure),
        ("gamma", 2, amounts, counts),
    ):
        kept = spans > 0
        a, b, y_a, y_b, e_a, e_b = split(X[kept], y[kept], spans[kept], seed=seed)
        model = TabularRegressor(loss=loss).fit(a, y_a, exposure=e_a)
        ours, peer = (
            metrics.mean_tweedie_deviance(y_b / e_b, rates, sample_weight=e_b, power=power)
            for rates in (model.predict(b), boosted(a, y_a / e_a, b, e_a, objective=loss))
        )
        yield Figure(f"car_claims, {loss}: deviance over LightGBM's", ours / peer, most=1)
        yield Figure(
            "  predicted over true total", model.predict(a, e_a).sum() / y_a.sum(), 0.99, 1.01
        )


def quantiles(folder: Path, seed: int) -> Iterator[Figure]:
    from benchmarks.tables import splits

    for name, is_class, X, y, X_test, y_test in splits(folder / "tables", None, 10_000, seed):
        if not is_class:
            levels = 0.1, 0.5, 0.9
            found = TabularRegressor().fit(X, y).predict_quantiles(X_test, levels)
            for level, ours in zip(levels, found.T, strict=True):
                peer = boosted(X, y, X_test, objective="quantile", alpha=level)
                losses = [metrics.mean_pinball_loss(y_test, p, alpha=level) for p in (ours, peer)]
                yield Figure(
                    f"{name}, quantile {level}: pinball loss over LightGBM's",
                    losses[0] / losses[1],
                    most=1,
                )


# What Axonal 0.1.0 scored on the later dates of `bike_hours`.
RELEASED = 76.0
CHECKS = (
    unseen_levels,
    rare_events,
    few_rows,
    wide,
    intervals,
    later_dates,
    series,
    tails,
    weighted,
    codes,
    sentinel,
    monotone,
    claims,
    quantiles,
)


def main() -> None:
    checks = {check.__name__: check for check in CHECKS}
    parser = argparse.ArgumentParser("python -m benchmarks.trust", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checks", nargs="*", help=f"by default all: {', '.join(checks)}")
    parser.add_argument("--seed", type=int, default=0, help="of the splits")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    each = (checks[name](options.folder, options.seed) for name in options.checks or checks)
    sys.exit(int(not all_met(chain.from_iterable(each))))


if __name__ == "__main__":
    main()
