"""An `Assessment` in words and rows, for the terminal and the report alike."""

import math
from collections.abc import Iterator
from typing import Any

from axonal.workflows.forecasts import counts_something
from axonal.workflows.results import Assessment

_LISTED_CLASSES = 12
_MOST_DECIMALS = 9
_METRICS = {
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r2": "R squared",
    "roc_auc": "ROC AUC",
}


def _counted(count: int, things: str) -> str:
    return f"{count:,} {things.removesuffix('s' * (count == 1))}"


def reading_lines(result: Assessment) -> Iterator[str]:
    if result.file:
        rows = result.rows + result.unlabelled_rows
        yield f"Read {_counted(rows, result.unit)} from {result.file} ({result.layout})."
    if result.strays:
        count, first = len(result.strays), result.strays[0]
        yield f"Left out {count:,} files that are no images, such as {first}."
    if result.empty_rows:
        yield f"Left out {_counted(result.empty_rows, 'empty rows')}."
    amounts = [repr(name) for name in result.weighted_by]
    if result.unlabelled_rows:
        zero = f", or with 0 in {' or '.join(amounts)}" * bool(amounts)
        yield f"Left out {_counted(result.unlabelled_rows, 'rows')} with no target{zero}."
    if amounts:
        yield f"Each row counts by {' times '.join(amounts)}, also in the scores."
    yield from result.notes


def task_lines(result: Assessment) -> Iterator[str]:
    if result.task == "regression":
        yield f"Task: regression of {', '.join(map(repr, result.targets)) or 'y'}."
    for target, classes in result.classes.items():
        listed = ", ".join(map(repr, classes[:_LISTED_CLASSES])) + ", ..." * (
            len(classes) > _LISTED_CLASSES
        )
        yield f"Task: classification of {target!r} into {len(classes):,} classes: {listed}."


def advice_lines(result: Assessment) -> Iterator[str]:
    """What training has chosen, and could be told to do otherwise."""
    for target, classes in result.classes.items() if result.seconds and result.columns else ():
        if counts_something(classes):
            yield (
                f"If {target!r} is a count or a rating, --task regression predicts its mean. As it "
                "is, predict adds that as the column 'expected'."
            )
    if result.threshold:
        positive, threshold = next(iter(result.positive.values())), result.threshold
        yield f"{positive!r} is predicted above a probability of {threshold:g}, for the best F1."


def _rows_of(test: dict[str, Any], unit: str) -> str:
    if "held_out" not in test:
        return _counted(test["rows"], unit)
    folds = f", in {test['folds']} folds" if "folds" in test else ""
    return f"{_counted(test['rows'], 'held-out ' + unit)} ({test['held_out']}{folds})"


def score_tables(result: Assessment) -> Iterator[tuple[str, list[list[str]]]]:
    """A title, and rows of which the first is the header."""
    for test in result.scores:
        for target, metrics in test["targets"].items():
            rows = [_score_row(n, v, result.positive.get(target)) for n, v in metrics.items()]
            header = ["", "model (95% interval)", "always guessing"]
            yield f"Scores for {target!r} on {_rows_of(test, result.unit)}", [header, *rows]


def _score_row(metric: str, values: dict[str, float], positive: Any) -> list[str]:
    label = metric_name(metric) + f" of {positive!r}" * metric.endswith(("precision", "recall"))
    margin = values.get("margin", 0.0)
    model, guess = (rounded(values[key], margin) for key in ("model", "guess"))
    return [label, model + f" ± {rounded(margin, margin)}" * bool(margin), guess]


def metric_name(metric: str) -> str:
    """The name of a metric as it is printed."""
    return _METRICS.get(metric, metric.replace("_", " "))


def rounded(value: float, margin: float) -> str:
    """Rounds a value to its margin's first digit, or to the second if the first is 1 or 2."""
    if not margin:
        return f"{value:,.4g}"
    decimals = -math.floor(math.log10(margin / 3))
    if abs(decimals) > _MOST_DECIMALS and value:
        return f"{value:.{max(0, decimals + math.floor(math.log10(abs(value))))}e}"
    return f"{round(value, decimals):z,.{min(max(0, decimals), _MOST_DECIMALS)}f}"


def warning_lines(result: Assessment) -> Iterator[str]:
    for test in result.scores:
        for target, metrics in test["targets"].items():
            if not any(values.get("beats_guess") for values in metrics.values()):
                yield (
                    f"Warning: for {target!r} the model is no better than guessing, as far as "
                    f"{_rows_of(test, result.unit)} can tell."
                )
    for target, columns in result.giveaways.items():
        for column in columns:
            yield (
                f"Warning: {column!r} alone gives {target!r} away. If it is unknown at the time of "
                "prediction, the scores are too good: leave it out with --drop."
            )
    for column, counts in result.surprises.items():
        listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        yield f"Unlike training, column {column!r}: {listed}."
