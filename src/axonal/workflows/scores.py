"""Scores of a model on labelled rows, each beside the score of always guessing."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier

from axonal.data.rows import Rows
from axonal.data.table import Table
from axonal.engine.buffers import Array

_SMALLEST_PROBABILITY = 1e-7

Scores = dict[str, dict[str, dict[str, float]]]
"""By target, then by metric: {"model": ..., "guess": ...}."""


class Forecast(NamedTuple):
    """A model's output for one target. A regressor has no classes."""

    values: Array
    probabilities: Array | None = None
    classes: Array | None = None
    positive: int = 1


def forecasts(model: Any, table: Table) -> list[Forecast]:
    if not is_classifier(model):
        return [Forecast(column) for column in model.predict(table).reshape(table.rows, -1).T]
    found, parts = model.predict_proba(table), getattr(model, "estimators_", [model])
    return [
        Forecast(part.decide(probabilities), probabilities, part.classes_, part.positive_index)
        for part, probabilities in zip(parts, found if parts[1:] else [found], strict=True)
    ]


def forecast_columns(
    targets: list[str], found: list[Forecast], margins: Array | None = None
) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    for index, (target, forecast) in enumerate(zip(targets, found, strict=True)):
        tail = f"_{target}" if len(targets) > 1 else ""
        columns[f"prediction{tail}"] = forecast.values
        if forecast.classes is not None and forecast.probabilities is not None:
            for name, column in zip(
                forecast.classes.tolist(), forecast.probabilities.T, strict=True
            ):
                columns[f"probability{tail}_{name}"] = column.astype("float32")
        if margins is not None:
            columns[f"lower{tail}"] = forecast.values - margins[index]
            columns[f"upper{tail}"] = forecast.values + margins[index]
    return columns


def score(model: Any, rows: Rows, reference: Rows) -> Scores:
    """The guess is the mean, or the share of each class, in `reference`."""
    scores: Scores = {}
    for (name, y), forecast in zip(rows.targets.items(), forecasts(model, rows.table), strict=True):
        scores[name] = beside_guess(forecast, y, reference.targets[name])
    return scores


def beside_guess(forecast: Forecast, y: Array, reference: Array) -> dict[str, dict[str, float]]:
    ours, theirs = _metrics(forecast, y), _metrics(_guess(forecast, reference), y)
    return {key: {"model": ours[key], "guess": theirs[key]} for key in ours}


def _guess(like: Forecast, y: Array) -> Forecast:
    rows = len(like.values)
    if like.classes is None:
        return Forecast(np.full(rows, y.mean()))
    shares = np.bincount(class_places(like.classes, y) + 1, minlength=len(like.classes) + 1)[
        1:
    ] / len(y)
    probabilities = np.broadcast_to(shares, (rows, len(shares)))
    return like._replace(
        values=like.classes[np.full(rows, shares.argmax())], probabilities=probabilities
    )


def class_places(classes: Array, y: Array) -> Array:
    """-1 for a class that the model never saw."""
    places = {name: place for place, name in enumerate(classes.tolist())}
    return np.array([places.get(name, -1) for name in y.tolist()])


def main_loss(forecast: Forecast, y: Array) -> float:
    """Log loss, or the root of the mean squared error."""
    if forecast.classes is None or forecast.probabilities is None:
        return float(np.sqrt(np.mean((forecast.values - y) ** 2)))
    places = class_places(forecast.classes, y)
    own = forecast.probabilities[np.arange(len(y)), places] * (places >= 0)
    return float(np.log(1 / np.maximum(own, _SMALLEST_PROBABILITY)).mean())


def _metrics(forecast: Forecast, y: Array) -> dict[str, float]:
    if forecast.classes is None or forecast.probabilities is None:
        found = {"rmse": main_loss(forecast, y), "mae": float(np.abs(forecast.values - y).mean())}
        return found | ({"r2": 1 - found["rmse"] ** 2 / float(y.var())} if y.var() else {})
    actual, chosen = (class_places(forecast.classes, values) for values in (y, forecast.values))
    found = {"accuracy": float((actual == chosen).mean()), "log_loss": main_loss(forecast, y)}
    positive = actual == forecast.positive
    if len(forecast.classes) == 2 and 0 < positive.sum() < len(y):
        called = chosen == forecast.positive
        found["roc_auc"] = float(
            metrics.roc_auc_score(positive, forecast.probabilities[:, forecast.positive])
        )
        found["precision"] = float((positive & called).sum() / max(1, called.sum()))
        found["recall"] = float((positive & called).sum() / positive.sum())
    return found
