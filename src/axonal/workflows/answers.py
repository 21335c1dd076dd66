"""The columns that `predict` writes for a batch of a table's rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from axonal.data.levels import as_texts
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.evaluation.forecasts import Forecast, class_places, forecasts

_RANKS = {"prediction": "", "second": "_second", "third": "_third"}


class Extras(NamedTuple):
    """The options of `predict` that ask for more than the predictions."""

    interval: float | None = None
    quantiles: Sequence[float] = ()
    explain: int = 0

    def check(self, model: Any) -> None:
        """Raises if the model cannot give what these options ask for."""
        if (self.interval is not None or self.quantiles) and is_classifier(model):
            option = "--quantiles" if self.quantiles else "--interval"
            raise ValueError(f"{option} is for a model that predicts a quantity, not a class.")
        if self.explain < 0:
            raise ValueError("--explain takes the number of reasons for each row, such as 3.")


def answers(
    model: Any, targets: Sequence[str], table: Table, extras: Extras, exposure: str | None
) -> dict[str, Array]:
    """The output's columns, by name and in order. `exposure` names a column of the table."""
    columns, others = dict[str, Array](), {}
    names = [("lower", ""), ("upper", "")] if extras.interval is not None else []
    names += [("quantile", f"_{level}") for level in extras.quantiles]
    if names:
        together = model.predict_with_quantiles(table, extras.interval, extras.quantiles)
        predictions, *quantiles = np.moveaxis(together, -1, 0)
        found = list(map(Forecast, predictions.T))
    else:
        found, quantiles = forecasts(model, table), []
    if exposure is not None:
        spans = table.columns[exposure]
        if (spans < 0).any():
            raise ValueError(f"The exposure {exposure!r} cannot be {np.nanmin(spans):g}.")
        others["total", ""] = np.column_stack([forecast.values * spans for forecast in found])
    others |= dict(zip(names, quantiles, strict=True))
    for index, (ending, forecast) in enumerate(zip(_endings(targets), found, strict=True)):
        columns[f"prediction{ending}"] = forecast.values
        if forecast.classes is not None and forecast.probabilities is not None:
            classes = forecast.classes.tolist()
            for name, given in zip(classes, forecast.probabilities.T, strict=True):
                columns[f"probability{ending}_{name}"] = given.astype("float32")
            if counts_something(classes):
                expected = forecast.probabilities @ forecast.classes.astype(float)
                columns[f"expected{ending}"] = expected
        for (stem, level), values in others.items():
            columns[f"{stem}{ending}{level}"] = values.reshape(table.rows, -1)[:, index]
    if extras.explain:
        columns |= _reasons(model, targets, found, table, extras.explain)
    return columns


def likeliest(model: Any, names: Array, table: Table) -> dict[str, Array]:
    """The three likeliest classes, in place of a column for each of ImageNet's thousand."""
    columns, probabilities = {}, forecasts(model, table)[0].probabilities
    assert probabilities is not None
    for (rank, ending), places in zip(_RANKS.items(), np.argsort(-probabilities).T, strict=False):
        columns[rank] = names[places].astype(object)
        columns[f"probability{ending}"] = probabilities[np.arange(len(places)), places]
    return columns


def counts_something(classes: Sequence[object]) -> bool:
    """Whether the classes are three or more whole numbers, so that their mean is useful."""
    is_whole = (type(name) in (int, float) and name % 1 == 0 for name in classes)  # type: ignore[operator]
    return len(classes) > 2 and all(is_whole)


def _endings(targets: Sequence[str]) -> list[str]:
    """The suffix for each target's output columns. It is empty if there is only one target."""
    return [f"_{target}" for target in targets] if len(targets) > 1 else [""]


def _reasons(
    model: Any, targets: Sequence[str], found: Sequence[Forecast], table: Table, count: int
) -> Iterator[tuple[str, Array]]:
    """The columns for each row's largest contributions.

    With more than two classes, they are the contributions to the predicted class.
    """
    explained, rows = model.explain(table), np.arange(table.rows)
    for index, (ending, forecast) in enumerate(zip(_endings(targets), found, strict=True)):
        explanation = explained[index] if isinstance(explained, list) else explained
        values, names = explanation.values, np.array(explanation.feature_names, object)
        if values.ndim == 3:
            classes = forecast.classes
            output = index if classes is None else class_places(classes, forecast.values)
            values = values[rows, :, output]
        for rank, places in enumerate(np.argsort(-abs(values), kind="stable").T[:count], 1):
            amounts = values[rows, places].astype("float32")
            shown = {"reason": names[places], "value": as_texts(explanation.data[rows, places])}
            for stem, texts in shown.items():
                texts[amounts == 0] = None
                yield f"{stem}{ending}_{rank}", texts
            yield f"contribution{ending}_{rank}", amounts
