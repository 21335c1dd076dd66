"""A model's output for each target, in the one form that is scored, drawn and written."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from axonal.data.table import Table
from axonal.engine.buffers import Array

_POWERS = {"poisson": 1.0, "gamma": 2.0}


class Forecast(NamedTuple):
    """A model's output for one target. A regressor has no classes."""

    values: Array
    probabilities: Array | None = None
    classes: Array | None = None
    positive: int = 1
    power: float = 0.0
    """Of the Tweedie deviance that a regressor has minimised. The squared error has 0."""
    quantile: float | None = None
    """The quantile that the values estimate, or None if they estimate the mean."""

    def take(self, rows: Array) -> "Forecast":
        """The forecast for only these rows."""
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return self._replace(values=self.values[rows], probabilities=probabilities)


def forecasts(model: Any, table: Table) -> list[Forecast]:
    """A tabular model's forecast for each of its targets."""
    if not is_classifier(model):
        power = model.tweedie_power if model.loss == "tweedie" else _POWERS.get(model.loss, 0.0)
        quantile = {"absolute": 0.5, "quantile": model.quantile}.get(model.loss)
        columns = model.predict(table).reshape(table.rows, -1).T
        return [Forecast(column, power=power, quantile=quantile) for column in columns]
    found, parts = model.predict_proba(table), getattr(model, "estimators_", [model])
    return list(map(_decided, parts, found if parts[1:] else [found]))


def _decided(model: Any, probabilities: Array) -> Forecast:
    return Forecast(
        model.decide(probabilities), probabilities, model.classes_, model.positive_index
    )


def pooled(model: Any, folds: Sequence[Sequence[Forecast]]) -> list[Forecast]:
    """Joins the folds' forecasts, and decides them by the classes and threshold of `model`."""
    if not is_classifier(model):
        return [
            each[0]._replace(values=np.concatenate([forecast.values for forecast in each]))
            for each in zip(*folds, strict=True)
        ]
    parts = getattr(model, "estimators_", [model])
    return [
        _decided(part, np.vstack([_for_classes(part.classes_, forecast) for forecast in each]))
        for part, each in zip(parts, zip(*folds, strict=True), strict=True)
    ]


def _for_classes(classes: Array, forecast: Forecast) -> Array:
    """The probabilities of all `classes`, with 0 for any that this fold's model never saw."""
    assert forecast.classes is not None
    probabilities = np.zeros((len(forecast.values), len(classes)))
    probabilities[:, class_places(classes, forecast.classes)] = forecast.probabilities
    return probabilities


def class_places(classes: Array, y: Array) -> Array:
    """The index of each label in `classes`, or -1 for a class that the model never saw."""
    places = {name: place for place, name in enumerate(classes.tolist())}
    return np.array([places.get(name, -1) for name in y.tolist()])


def counts_something(classes: Sequence[object]) -> bool:
    """Whether the classes are three or more whole numbers, so that their mean is useful."""
    is_whole = (type(name) in (int, float) and name % 1 == 0 for name in classes)  # type: ignore[operator]
    return len(classes) > 2 and all(is_whole)


def name_endings(targets: Sequence[str]) -> list[str]:
    """The suffix for each target's output columns. It is empty if there is only one target."""
    return [f"_{target}" * (len(targets) > 1) for target in targets]


def target_columns(forecast: Forecast, ending: str) -> dict[str, Array]:
    """The prediction and the probabilities, by the names under which they are written."""
    columns = {f"prediction{ending}": forecast.values}
    if forecast.classes is not None and forecast.probabilities is not None:
        for name, column in zip(forecast.classes.tolist(), forecast.probabilities.T, strict=True):
            columns[f"probability{ending}_{name}"] = column.astype("float32")
    return columns


def forecast_columns(targets: Sequence[str], found: Sequence[Forecast]) -> dict[str, Array]:
    """The `target_columns` of all targets."""
    each = map(target_columns, found, name_endings(targets))
    return {name: column for columns in each for name, column in columns.items()}
