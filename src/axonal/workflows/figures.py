"""The figures of a report on a model of tables."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from axonal.data.columns.specification import Category, Quantity
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array
from axonal.plots import diagnostics
from axonal.plots.reasons import effect_curve
from axonal.workflows.forecasts import Forecast, class_places
from axonal.workflows.importance import Rise, permutation_importance
from axonal.workflows.metrics import Ranking, main_loss, mean_loss, row_losses
from axonal.workflows.scores import Evidence, guessed
from axonal.workflows.summary import metric_name

_EFFECTS = 4

Drawing: TypeAlias = Callable[[Axes], Axes]


def figures(model: Any, evidence: Evidence) -> Iterator[tuple[str, list[Drawing]]]:
    """Each heading, with what is drawn under it."""
    importances, weights = permutation_importance(evidence), evidence.jackknife.weights
    for index, (target, y) in enumerate(evidence.rows.targets.items()):
        forecast, rises = evidence.forecasts[index], importances[index]
        guess, loss = guessed(forecast, evidence.guesses[index]), metric_name(main_loss(forecast))
        curves = model.ensembles_[index % len(model.ensembles_)].curves
        yield (
            f"Figures for {target!r}",
            [
                *_errors(forecast, y, weights),
                *_over_time(model, evidence, [forecast, guess], y),
                partial(diagnostics.importances, rises=rises, loss=loss),
                partial(diagnostics.learning_curves, curves=curves),
            ],
        )
        table = evidence.rows.table
        if names := _strongest(model, evidence, rises):
            effects = [partial(effect_curve, model, table, name, target=index) for name in names]
            yield f"Effects of the strongest columns on {target!r}", list(effects)


def _errors(forecast: Forecast, y: Array, weights: Array) -> Iterator[Drawing]:
    if forecast.classes is None or forecast.probabilities is None:
        yield partial(diagnostics.residuals, predicted=forecast.values, actual=y)
        return
    actual, chosen = (class_places(forecast.classes, each) for each in (y, forecast.values))
    names = forecast.classes.tolist()
    judged = np.full(len(y), forecast.positive) if len(names) == 2 else chosen
    given, happened = forecast.probabilities[np.arange(len(y)), judged], actual == judged
    yield partial(diagnostics.confusion, actual=actual, predicted=chosen, classes=names)
    yield partial(diagnostics.calibration, probabilities=given, happened=happened, weights=weights)
    if len(names) == 2 and 0 < (share := np.average(happened, weights=weights)) < 1:
        precisions, recalls = Ranking(given, happened).curve(weights)
        hits, called = weights @ (happened & (chosen == judged)), weights @ (chosen == judged)
        used = (hits / (weights @ happened), hits / called) if called else None
        yield partial(
            diagnostics.precision_recall,
            precisions=precisions,
            recalls=recalls,
            share=share,
            used=used,
        )


def _over_time(model: Any, evidence: Evidence, both: list[Forecast], y: Array) -> Iterator[Drawing]:
    """The figure of the loss over the time column, or else over the first column of dates."""
    table = evidence.rows.table
    dates = [column.name for column in model.encoding_.quantities if column.is_time]
    if (name := evidence.moment or next(iter(dates), None)) is None:
        return
    moments = as_numbers(table.columns[name])
    periods = diagnostics.equal_bins(moments)
    if periods.max() < 1:
        return
    each = [periods == period for period in range(periods.max() + 1)]
    times = np.array([np.median(moments[rows]) for rows in each])
    if name in dates or table.columns[name].dtype.kind == "M":
        times = times.astype("datetime64[s]")
    loss, weights = main_loss(both[0]), evidence.jackknife.weights
    metrics = [mean_loss(loss, row_losses(forecast, y)) for forecast in both]
    losses = np.array([[metric(weights * rows) for rows in each] for metric in metrics])
    yield partial(
        diagnostics.error_over_time, times=times, losses=losses, column=name, loss=metric_name(loss)
    )


def _strongest(model: Any, evidence: Evidence, rises: dict[str, Rise]) -> list[str]:
    def has_curve(name: str) -> bool:
        column, cells = model.encoding_.needed.get(name), evidence.rows.table.columns[name]
        if isinstance(column, Quantity):
            return column.scale is not None and not np.isnan(column.numbers(cells)).all()
        return isinstance(column, Category)

    ordered = sorted(rises, key=lambda name: -rises[name].amount)
    # The curve of a column that may not matter at all would show only noise.
    return [n for n in ordered if rises[n].amount > rises[n].margin and has_curve(n)][:_EFFECTS]
