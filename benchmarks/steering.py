"""Survival against Cox's model, and monthly updates against stale and refitted models.

FOLDER holds the folder `hard_tables`, with Parquet files and an `index.json`.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from copy import copy
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold

from axonal import TabularClassifier, TabularRegressor, nn
from axonal.evaluation.metrics import Pairs
from benchmarks.trust import Figure, all_met, table


def cox_risks(X: pd.DataFrame, times: Any, censored: Any, X_test: pd.DataFrame) -> Any:
    """By the partial likelihood, with Breslow's ties. A gap gets the median."""
    both = pd.get_dummies(pd.concat([X, X_test]), drop_first=True).astype(float)
    both = both.fillna(both.median())
    both = ((both - both.mean()) / both.std()).to_numpy()
    order = np.argsort(-times)
    rows, events = both[order], ~censored[order]
    at_risk = np.searchsorted(-times[order], -times[order], "right") - 1

    def cost(weights: Any) -> float:
        risks = rows @ weights
        return (np.logaddexp.accumulate(risks)[at_risk] - risks)[events].mean()

    return both[len(X) :] @ minimize(cost, np.zeros(both.shape[1])).x


def concordances(X: pd.DataFrame, times: Any, censored: Any) -> Any:
    """Axonal's and Cox's, as means over five folds, dealt twice."""
    found = []
    for seen, unseen in chain(*(KFold(5, shuffle=True, random_state=n).split(X) for n in (0, 1))):
        model = TabularRegressor().fit(X.iloc[seen], times[seen], censored=censored[seen])
        risks = cox_risks(X.iloc[seen], times[seen], censored[seen], X.iloc[unseen])
        each = model.predict(X.iloc[unseen]), -risks
        pairs = (Pairs(own, times[unseen], censored[unseen]) for own in each)
        found.append([own.concordance(np.ones(len(unseen))) for own in pairs])
    return np.mean(found, axis=0)


def survival(folder: Path) -> Iterator[Figure]:
    for name in ("flchain", "gbsg", "nwtco"):
        X, times = table(folder, name)
        censored = X.pop("censored").to_numpy()
        ours, cox = concordances(X, times.to_numpy(float), censored)
        yield Figure(f"{name}: concordance, from Cox's", ours, least=cox)
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(4000, 6)), columns=list("abcdef"))
    times = random.weibull(1.5, len(X)) * np.exp(-(X.a + X.b * X.c).to_numpy() / 1.5)
    ends = random.exponential(2, len(X))
    ours, cox = concordances(X, np.minimum(times, ends), ends < times)
    yield Figure("generated, with an interaction: concordance, from Cox's", ours, least=cox)


def error(model: Any, X: pd.DataFrame, y: Any) -> float:
    if isinstance(model, TabularClassifier):
        return log_loss(y, model.predict_proba(X))
    return root_mean_squared_error(y, model.predict(X))


def seconds(method: Callable[..., object], *arguments: object, **named: object) -> float:
    began = time.perf_counter()
    method(*arguments, **named)
    return time.perf_counter() - began


DATED = {
    "bike_hours": (TabularRegressor(), "date"),
    "hotel_bookings": (TabularClassifier(), "arrival"),
}


def updates(folder: Path) -> Iterator[Figure]:
    """A model of the first year is updated each month, and scored on the next."""
    for name, (template, column) in DATED.items():
        X, y = table(folder, name)
        months = pd.factorize(X[column].dt.to_period("M"), sort=True)[0]
        stale = clone(template).fit(X[months < 12], y[months < 12])
        updated, found = copy(stale), []
        for month in range(12, months.max()):
            new, known, following = months == month, months <= month, months == month + 1
            refitted = clone(template)
            took = seconds(updated.partial_fit, X[new], y[new])
            took /= seconds(refitted.fit, X[known], y[known])
            errors = [error(m, X[following], y[following]) for m in (updated, stale, refitted)]
            print(f"{name}, month {month + 1}: updated, stale, refitted: {np.round(errors, 3)}")
            found.append([*errors, took])
        ours, old, full, took = np.transpose(found)
        yield Figure(f"{name}: share of updates that beat the stale model", np.mean(ours < old), 1)
        yield Figure(f"{name}: mean error over the stale model's", ours.mean() / old.mean(), most=1)
        yield Figure(f"{name}: mean error over a refit's", ours.mean() / full.mean(), most=1.03)
        yield Figure(f"{name}: time over a refit's", took.mean(), most=0.2)


def forgetting(folder: Path) -> Iterator[Figure]:
    """A model of half the rows is updated five times, each with 2% of them, drawn alike."""
    for name, (template, _) in DATED.items():
        X, y = table(folder, name)
        lots = np.random.default_rng(0).integers(50, size=len(X))
        model, test = clone(template).fit(X[lots < 25], y[lots < 25]), lots >= 30
        before = error(model, X[test], y[test])
        for lot in range(25, 30):
            model.partial_fit(X[lots == lot], y[lots == lot])
        yield Figure(
            f"{name}: error after over before", error(model, X[test], y[test]) / before, most=1.01
        )


def costs(folder: Path) -> Iterator[Figure]:
    """The seconds that each takes on generated tables of ten columns, beside a plain fit's."""
    random = np.random.default_rng(0)
    squared = nn.Loss("squared", lambda z, y: (z - y) ** 2 / 2, lambda z, y: z - y)
    for rows in (500, 500, 100_000):  # The first round compiles.
        X = random.normal(size=(rows, 10)) * (random.random((rows, 10)) < 0.5)
        y, flags = X[:, 0] * X[:, 1] + random.normal(size=rows), random.random(rows) < 0.3
        model = TabularRegressor()
        found = {
            "fit": seconds(model.fit, X, y),
            "transform": seconds(model.transform, X),
            "partial_fit of a tenth": seconds(model.partial_fit, X[::10], y[::10]),
            "own loss": seconds(TabularRegressor(loss=squared).fit, X, y),
            "scoring": seconds(TabularRegressor(scoring="r2").fit, X, y),
            "offset": seconds(model.fit, X, y + X[:, 2], offset=X[:, 2]),
            "gaps": seconds(model.fit, X, np.c_[y, np.where(flags, np.nan, -y)]),
            "sparse": seconds(model.fit, sparse.csr_array(X), y),
            "censored": seconds(model.fit, X, np.exp(y), censored=flags),
            "predict_survival": seconds(model.predict_survival, X, np.arange(10)),
        }
        yield from (Figure(f"{rows:,} rows: {name}", took) for name, took in found.items())


PARTS = {"survival": survival, "updates": updates, "forgetting": forgetting, "costs": costs}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.steering", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = chain.from_iterable(PARTS[name](options.folder) for name in options.parts or PARTS)
    sys.exit(not all_met(figures))


if __name__ == "__main__":
    main()
