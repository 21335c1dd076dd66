"""The figures of a report, each as a function that draws on the axes that it is given."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from axonal.data.columns.specification import Category, Quantity
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array
from axonal.evaluation.forecasts import COVERAGE, Forecast, class_places
from axonal.evaluation.importance import Rise, permutation_importance
from axonal.evaluation.metrics import Ranking, main_loss, mean_loss, row_losses
from axonal.evaluation.scores import Evidence
from axonal.plots import diagnostics
from axonal.plots.reasons import effect_curve
from axonal.workflows.summary import metric_name

_EFFECTS = 4

Drawing: TypeAlias = Callable[[Axes], Axes]


def errors(evidence: Evidence, index: int) -> Iterator[Drawing]:
    """Which errors are made for the target at that position, and when."""
    forecast, weights = evidence.forecasts[index], evidence.jackknife.weights
    y = list(evidence.rows.targets.values())[index]
    if forecast.censored is None:  # The error for a censored time is unknown.
        yield from (_of_quantity if forecast.classes is None else _of_classes)(forecast, y, weights)
    yield from _over_time(evidence, index, y)


def _of_quantity(forecast: Forecast, y: Array, weights: Array) -> Iterator[Drawing]:
    values, bounds = forecast.values, forecast.bounds
    yield lambda axes: diagnostics.residuals(axes, values, y, weights)
    if bounds is not None:
        yield lambda axes: diagnostics.intervals(axes, values, y, weights, bounds, COVERAGE)


def _of_classes(forecast: Forecast, y: Array, weights: Array) -> Iterator[Drawing]:
    assert forecast.classes is not None and forecast.probabilities is not None
    actual, chosen = (class_places(forecast.classes, each) for each in (y, forecast.values))
    names = forecast.classes.tolist()
    judged = np.full(len(y), forecast.positive) if len(names) == 2 else chosen
    given, happened = forecast.probabilities[np.arange(len(y)), judged], actual == judged
    yield lambda axes: diagnostics.confusion(axes, actual, chosen, names, weights)
    yield lambda axes: diagnostics.calibration(axes, given, happened, weights)
    if len(names) == 2 and 0 < (share := np.average(happened, weights=weights)) < 1:
        precisions, recalls = Ranking(given, happened).curve(weights)
        hits, called = weights @ (happened & (chosen == judged)), weights @ (chosen == judged)
        used = (hits / (weights @ happened), hits / called) if called else None
        yield lambda axes: diagnostics.precision_recall(axes, precisions, recalls, share, used)


def _over_time(evidence: Evidence, index: int, y: Array) -> Iterator[Drawing]:
    """The figure of the loss over the time column, or else over the first column of dates."""
    model, _ = evidence.folds[0]
    inputs = model.encoding_.quantities if hasattr(model, "encoding_") else ()
    dates = [column.name for column in inputs if column.is_time]
    if (name := evidence.split.time or next(iter(dates), None)) is None:
        return
    own = evidence.times(name)
    moments = as_numbers(own)
    periods = diagnostics.equal_bins(moments)
    if periods.max() < 1:
        return
    each = [periods == period for period in range(periods.max() + 1)]
    times = np.array([np.median(moments[rows]) for rows in each])
    if own.dtype.kind == "M":
        times = times.astype("datetime64[s]")
    loss, losses = main_loss(evidence.forecasts[index]), {}
    for key, found in {"model": evidence.forecasts, **evidence.baselines}.items():
        metric = mean_loss(loss, row_losses(found[index], y))
        losses[key] = [metric(evidence.jackknife.weights * rows) for rows in each]
    yield lambda axes: diagnostics.error_over_time(axes, times, losses, name, metric_name(loss))


def columns(model: Any, evidence: Evidence) -> Iterator[tuple[str, list[Drawing]]]:
    """For each target of a tabular model, a heading and what its columns do."""
    table, importances = evidence.rows.table, permutation_importance(evidence)
    for index, (target, rises) in enumerate(zip(evidence.rows.targets, importances, strict=True)):
        loss = metric_name(main_loss(evidence.forecasts[index]))
        drawings: list[Drawing] = [partial(diagnostics.importances, rises=rises, loss=loss)]
        for name in _strongest(model, evidence, rises):
            drawings.append(partial(effect_curve, model, table, name, target=index))
        yield f"What the columns do for {target!r}", drawings


def image_curves(model: Any, held_out: Sequence[float]) -> Iterator[Drawing]:
    """`held_out` has the model's score after each epoch, if that was watched."""
    from axonal.plots.images import curve

    def drawing(x: Any, y: Any, *texts: str) -> Drawing:
        return lambda axes: curve(axes, x, y, *texts)

    score = "accuracy" if hasattr(model, "classes_") else "R squared"
    if len(by_size := getattr(model, "learning_curve_", np.empty(0))) > 1:
        sizes, scores = by_size.T
        yield drawing(sizes, scores, "Would more photos help?", "photos", f"left-out {score}")
    for values, title, label in (
        (getattr(model, "loss_curve_", ()), "Training", "loss"),
        (held_out, "On the held-out images", score),
    ):
        if len(values):
            yield drawing(np.arange(len(values)) + 1, values, title, "epoch", label)


def _strongest(model: Any, evidence: Evidence, rises: dict[str, Rise]) -> list[str]:
    def has_curve(name: str) -> bool:
        column, cells = model.encoding_.needed.get(name), evidence.rows.table.columns[name]
        if isinstance(column, Quantity):
            return column.scale is not None and not np.isnan(column.numbers(cells)).all()
        return isinstance(column, Category)

    ordered = sorted(rises, key=lambda name: -rises[name].amount)
    # The curve of a column that may not matter at all would show only noise.
    return [n for n in ordered if rises[n].amount > rises[n].margin and has_curve(n)][:_EFFECTS]
