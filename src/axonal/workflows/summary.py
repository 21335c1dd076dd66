"""An `Assessment` in words and rows, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import Any

from axonal.workflows.results import Assessment

_LISTED_CLASSES = 12
_METRICS = {
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r2": "R squared",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
}


def reading_lines(result: Assessment) -> Iterator[str]:
    if result.file:
        rows = result.rows + result.unlabelled_rows
        yield f"Read {rows:,} {result.unit} from {result.file} ({result.layout})."
    if result.strays:
        count, first = len(result.strays), result.strays[0]
        yield f"Left out {count:,} files that are no images, such as {first}."
    if result.empty_rows:
        yield f"Left out {result.empty_rows:,} empty rows."
    if result.unlabelled_rows:
        yield f"Left out {result.unlabelled_rows:,} rows with no target."
    yield from result.notes


def task_lines(result: Assessment) -> Iterator[str]:
    if result.task == "regression":
        yield f"Task: regression of {', '.join(map(repr, result.targets)) or 'y'}."
    for target, classes in result.classes.items():
        listed = ", ".join(map(repr, classes[:_LISTED_CLASSES])) + ", ..." * (
            len(classes) > _LISTED_CLASSES
        )
        yield f"Task: classification of {target!r} into {len(classes):,} classes: {listed}."


def score_tables(result: Assessment) -> Iterator[tuple[str, list[list[str]]]]:
    """A title, and rows of which the first is the header."""
    for test in result.scores:
        for target, metrics in test["targets"].items():
            unit = result.unit
            rows = f"held-out {unit} ({test['held_out']})" if "held_out" in test else unit
            yield (
                f"Scores for {target!r} on {test['rows']:,} {rows}",
                [
                    ["", "model", "always guessing"],
                    *(
                        _score_row(name, values, result.positive.get(target))
                        for name, values in metrics.items()
                    ),
                ],
            )


def _score_row(metric: str, values: dict[str, float], positive: Any) -> list[str]:
    label = (
        f"{metric} of {positive!r}"
        if metric in ("precision", "recall")
        else _METRICS.get(metric, metric)
    )
    style = "{:,.5g}" if metric in ("rmse", "mae") else "{:.4f}"
    return [label, *(f"{v:,.0f}" if abs(v) >= 1e4 else style.format(v) for v in values.values())]


def warning_lines(result: Assessment) -> Iterator[str]:
    for target, columns in result.giveaways.items():
        for column in columns:
            yield (
                f"Warning: {column!r} alone gives {target!r} away. If it is unknown at the time of "
                "prediction, the scores are too good: leave it out with --drop."
            )
    for column, counts in result.surprises.items():
        listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        yield f"Unlike training, column {column!r}: {listed}."
