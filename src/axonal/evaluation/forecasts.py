"""A model's output for each target, in the one form that is scored, drawn and written."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.models.base.families import Family
from axonal.models.images.estimators import ImageModel
from axonal.models.tabular.targets.survival import censored_mask

FILE = "file"
COVERAGE = 0.9
"""The share of the targets that a scored interval is to hold."""
_BATCH_BYTES = 64 << 20
_BY_ROW = ("values", "probabilities", "bounds", "censored")


class Forecast(NamedTuple):
    """A model's output for one target. A regressor has no classes."""

    values: Array
    probabilities: Array | None = None
    classes: Array | None = None
    positive: int = 1
    threshold: float = 0.5
    """Of two classes, the `positive` one is predicted above this probability."""
    power: float = 0.0
    """Of the Tweedie deviance that a regressor has minimised. The squared error has 0."""
    quantile: float | None = None
    """The quantile that the values estimate, or None if they estimate the mean."""
    bounds: Array | None = None
    """The lower and the upper end of each row's interval."""
    censored: Array | None = None
    """Of times until an event, whether each row's target is only a lower bound."""

    def with_probabilities(self, probabilities: Array) -> "Forecast":
        """A forecast of the same classes, decided in the same way."""
        assert self.classes is not None
        places = probabilities.argmax(axis=1)
        if len(self.classes) == 2:
            is_called = probabilities[:, self.positive] > self.threshold
            places = np.where(is_called, self.positive, 1 - self.positive)
        return self._replace(values=self.classes[places], probabilities=probabilities)

    def take(self, rows: Array) -> "Forecast":
        own = {name: getattr(self, name) for name in _BY_ROW}
        return self._replace(**{name: v[rows] for name, v in own.items() if v is not None})


def image_column(model: ImageModel) -> str:
    """The column of paths that the model reads. The table of a folder calls it "file"."""
    return vars(model).get("image_column_", FILE)


def forecasts(model: Any, table: Table, intervals: bool = False) -> list[Forecast]:
    """The forecast for each target, by a model of tables or of images."""
    if isinstance(model, ImageModel):
        paths = table.columns[image_column(model)].tolist()
        length = 1 + _BATCH_BYTES // model.network_.inputs
        batches = (paths[start : start + length] for start in range(0, len(paths), length))
        return pooled([_forecasts(model, batch) for batch in batches])
    found = _forecasts(model, table)
    if intervals and not is_classifier(model) and found[0].censored is None:
        with suppress(ValueError):  # The model had too few rows to give intervals.
            bounds = np.stack(model.predict_interval(table, COVERAGE), axis=-1)
            by_target = bounds.reshape(table.rows, -1, 2)
            return [each._replace(bounds=by_target[:, n]) for n, each in enumerate(found)]
    return found


def _forecasts(model: Any, X: object) -> list[Forecast]:
    if is_classifier(model):
        found, parts = model.predict_proba(X), getattr(model, "estimators_", [model])
        return list(map(_decided, parts, found if parts[1:] else [found]))
    family = Family()
    if isinstance(X, Table) and isinstance(model.loss, str):
        family = Family(model.loss, model.quantile, model.tweedie_power)
    columns = model.predict(X).reshape(-1, model.n_outputs_).T
    censored = None
    if isinstance(X, Table) and (name := model.origin_.censored) in X.columns:
        censored = censored_mask(X.columns[name])
    like = Forecast(columns[0], power=family.power or 0, quantile=family.level, censored=censored)
    return [like._replace(values=each) for each in columns]


def _decided(model: Any, probabilities: Array) -> Forecast:
    like = Forecast(probabilities, classes=model.classes_)
    if not isinstance(model, ImageModel):
        like = like._replace(positive=model.positive_index, threshold=model.threshold)
    return like.with_probabilities(probabilities)


def pooled(parts: Sequence[Sequence[Forecast]]) -> list[Forecast]:
    """Joins the forecasts of several folds or batches into one for each target."""
    return list(map(_joined, zip(*parts, strict=True)))


def _joined(parts: Sequence[Forecast]) -> Forecast:
    if known := [part.classes for part in parts if part.classes is not None]:
        classes = np.unique(np.concatenate(known))
        probabilities = np.vstack([_for_classes(classes, part) for part in parts])
        return parts[0]._replace(classes=classes).with_probabilities(probabilities)
    bounds = [part.bounds for part in parts if part.bounds is not None]
    censored = [part.censored for part in parts if part.censored is not None]
    return parts[0]._replace(
        censored=np.concatenate(censored) if censored else None,
        values=np.concatenate([part.values for part in parts]),
        bounds=np.vstack(bounds) if len(bounds) == len(parts) else None,
    )


def _for_classes(classes: Array, forecast: Forecast) -> Array:
    """The probabilities of all `classes`, with 0 for any that this fold's model never saw."""
    assert forecast.classes is not None
    probabilities = np.zeros((len(forecast.values), len(classes)))
    probabilities[:, class_places(classes, forecast.classes)] = forecast.probabilities
    return probabilities


def class_places(classes: Array, y: Array) -> Array:
    """The index of each label in `classes`, or -1 for a class that the model never saw."""
    places = {name: place for place, name in enumerate(classes.tolist())}
    return np.array([places.get(name, -1) for name in y.tolist()], int)
