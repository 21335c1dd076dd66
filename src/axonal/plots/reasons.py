"""Why a model of tables predicts what it does: for one row, and along one column."""

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from axonal.data.levels import as_text
from axonal.data.table import is_missing
from axonal.models.tabular.inputs import TableLike
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.reasons.effects import effect
from axonal.models.tabular.reasons.explaining import Explanation, read_rows
from axonal.plots.diagnostics import label, space_ticks
from axonal.plots.style import BLUE, GREY, ORANGE, described, given_or_new

_MOST_CLASSES, _COLOURS = 5, 10


@described
def row_reasons(
    explanation: Explanation,
    row: int = 0,
    axes: Axes | None = None,
    *,
    output: int | None = None,
    most: int = 10,
) -> Axes:
    """The largest contributions to one row's prediction, and the sum of the others.

    Parameters
    ----------
    explanation : Explanation
        From a tabular model's `explain`.
    row : int
        The row's position in it.
    output : int, optional
        Of several classes or targets, the position of one. By default, the highest for this row.
    """
    values = explanation.values[row].reshape(len(explanation.feature_names), -1)
    bases = explanation.base_values[row].reshape(-1)
    output = int(np.argmax(bases + values.sum(axis=0))) if output is None else output
    values, base = values[:, output], bases[output]
    order = np.argsort(-abs(values), kind="stable")[: np.count_nonzero(values)]
    cells, shown, rest = explanation.data[row], order[:most], order[most:]
    names = [f"{label(explanation.feature_names[n], 20)} = {_short(cells[n])}" for n in shown]
    if len(rest):
        names.append(f"{len(rest)} more")
    bars = np.r_[values[shown], values[rest].sum()][: len(names)]
    axes = given_or_new(axes)
    axes.barh(range(len(bars)), bars, color=np.where(bars < 0, BLUE, ORANGE))
    axes.axvline(0, color=GREY, lw=1)
    axes.set_yticks(range(len(bars)), names, parse_math=False)
    axes.invert_yaxis()
    named = (
        f"For {label(explanation.output_names[output], 14)}: " if explanation.output_names else ""
    )
    axes.set_title(
        f"{named}{base + values.sum():,.4g}, where {base:,.4g} is typical", parse_math=False
    )
    axes.set_xlabel("contribution")
    return space_ticks(axes)


def _short(cell: object) -> str:
    if is_missing(cell):
        return "(missing)"
    return f"{cell:.6g}" if isinstance(cell, float) else label(as_text(cell), 16)


@described
def effect_curve(
    model: TabularModel, X: TableLike, column: str, axes: Axes | None = None, *, target: int = 0
) -> Axes:
    """The mean prediction if all rows had one value in a column: its partial dependence.

    Of many classes, it shows the five whose probabilities move most.

    Parameters
    ----------
    model : TabularClassifier or TabularRegressor
        A fitted one.
    X : table
        Rows like those of training. Up to 200 of them are used.
    column : str
        The name of a number, a time or a category.
    target : int
        Of several targets, the position of one.
    """
    model = model.estimators_[target] if hasattr(model, "estimators_") else model
    values, means = effect(model, read_rows(model, X), column)
    shown, measure = [target], "mean prediction"
    if is_classifier(model) and means.shape[1] == 2:
        shown = [model.positive_index]
        measure = f"mean probability of {label(model.classes_[shown[0]], 16)}"
    elif is_classifier(model):
        shown = sorted(np.argsort(-np.ptp(means, axis=0))[:_MOST_CLASSES])
        measure = "mean probability"
    axes = given_or_new(axes)
    if values.dtype == object:
        lines = axes.plot(means[:, shown], range(len(values)), "o", color=BLUE)
        axes.set_yticks(range(len(values)), [_short(level) for level in values], parse_math=False)
        axes.set_ylim(len(values) - 0.5, -0.5)
        axes.grid(axis="y", lw=0.3)
        axes.set_xlabel(measure, parse_math=False)
    else:
        lines = axes.plot(values, means[:, shown], ".-", color=BLUE)
        axes.set_ylabel(measure, parse_math=False)
    if shown[1:]:
        # A class keeps its colour from one column's figure to the next.
        colours = shown if means.shape[1] <= _COLOURS else range(len(shown))
        for line, colour in zip(lines, colours, strict=True):
            line.set_color(f"C{colour}")
        names = [label(model.classes_[place], 12) for place in shown]
        legend = axes.legend(lines, names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.set_title(f"Effect of {label(column)}", parse_math=False)
    return space_ticks(axes, values.dtype.kind == "M")
