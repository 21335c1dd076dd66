"""An `Assessment` in words and rows, for the terminal and the report alike."""

import math
from collections.abc import Iterator
from typing import Any

from axonal.evaluation.forecasts import COVERAGE
from axonal.evaluation.metrics import SHARES
from axonal.evaluation.scores import TargetScores
from axonal.workflows.answers import counts_something
from axonal.workflows.results import Assessment

_LISTED_CLASSES = 12
_MOST_DECIMALS = 9
# Digits beyond this share of a score are only the rounding of float32.
_FINEST = 1e-8
_METRICS = {
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r2": "R squared",
    "roc_auc": "ROC AUC",
    "coverage": f"share in the {COVERAGE:.0%} interval",
    "width": "its mean width",
}
# These say more about which rows were scored than about how hard they are.
_VARY_WITH_ROWS = ("r2", "width", "precision", "recall", "average_precision")
_UNBEATEN = {"beats_guess": ("Warning: for", "guessing"), "beats_linear": ("For", "a linear model")}
_BASELINES = {"before": "before the update", "linear": "linear model", "guess": "always guessing"}


def _counted(count: int, things: str) -> str:
    return f"{count:,} {things.removesuffix('s') if count == 1 else things}"


def reading_lines(result: Assessment) -> Iterator[str]:
    if result.file:
        rows = result.rows + result.unlabelled_rows + result.incomplete_rows
        yield f"Read {_counted(rows, result.unit)} from {result.file} ({result.layout})."
    if result.empty_rows:
        yield f"Left out {_counted(result.empty_rows, 'empty rows')}."
    amounts = [repr(name) for name in result.weighted_by]
    if result.unlabelled_rows:
        zero = f", or with 0 in {' or '.join(amounts)}" if amounts else ""
        yield f"Left out {_counted(result.unlabelled_rows, 'rows')} with no target{zero}."
    if result.incomplete_rows:
        count = _counted(result.incomplete_rows, "rows")
        yield f"The scores leave out {count} with only some of the targets."
    if amounts:
        yield f"Each row counts by {' times '.join(amounts)}, also in the scores."
    yield from result.notes


def task_lines(result: Assessment) -> Iterator[str]:
    if result.task == "regression":
        yield f"Task: regression of {', '.join(map(repr, result.targets)) or 'y'}."
    for target, classes in result.classes.items():
        listed = ", ".join(map(repr, classes[:_LISTED_CLASSES]))
        listed += ", ..." if len(classes) > _LISTED_CLASSES else ""
        yield f"Task: classification of {target!r} into {len(classes):,} classes: {listed}."


def advice_lines(result: Assessment) -> Iterator[str]:
    """What training has chosen, and could be told to do otherwise."""
    for target, classes in result.classes.items():
        if result.seconds and result.columns and counts_something(classes):
            yield (
                f"If {target!r} is a count or a rating, --task regression predicts its mean. As it "
                "is, predict adds that as the column 'expected'."
            )
    if result.threshold:
        positive, threshold = next(iter(result.positive.values())), result.threshold
        yield f"{positive!r} is predicted above a probability of {threshold:g}, for the best F1."


def rows_of(test: dict[str, Any], unit: str) -> str:
    """The rows behind one of an assessment's scores."""
    if "held_out" not in test:
        return _counted(test["rows"], unit)
    parts = "periods" if "time" in test else "folds"
    folds = f", in {test['folds']} {parts}" if "folds" in test else ""
    return f"{_counted(test['rows'], 'held-out ' + unit)} ({test['held_out']}{folds})"


def score_tables(result: Assessment) -> Iterator[tuple[str, list[list[str]]]]:
    """A title, and rows of which the first is the header."""
    for test in result.scores:
        for target, metrics in test["targets"].items():
            shown = [key for key in _BASELINES if any(key in each for each in metrics.values())]
            rows = [["", "model (95% interval)", *map(_BASELINES.__getitem__, shown)]]
            for metric, values in metrics.items():
                rows += _score_rows(metric, values, shown, result.positive.get(target))
            yield f"Scores for {target!r} on {rows_of(test, result.unit)}", rows


def _score_rows(
    metric: str, values: dict[str, Any], baselines: list[str], positive: object
) -> Iterator[list[str]]:
    label, margin = metric_name(metric), values.get("margin", 0.0)
    if metric.endswith(("precision", "recall")):
        label += f" of {positive!r}"

    def text(value: float) -> str:
        if metric in (*SHARES, "r2"):
            return rounded(value, margin and max(_step(value, margin), _FINEST))
        # A baseline's loss may be far below the model's margin, and must not round to 0.
        return rounded(value, min(margin, value / 4))

    others = [text(values[key]) if key in values else "" for key in baselines]
    yield [label, _with_interval(values), *others]
    for start, loss in values.get("periods", {}).items():
        yield [f"  from {start}", text(loss), *[""] * len(baselines)]


def _with_interval(values: dict[str, Any]) -> str:
    """An interval that the metric's range cuts short is given by its ends."""
    score, margin = values["model"], values.get("margin", 0.0)
    if not margin:
        return rounded(score, margin)
    if (low := values["low"], high := values["high"]) == (score - margin, score + margin):
        return f"{rounded(score, margin)} ± {rounded(margin, margin)}"
    score, low, high = (rounded(each, _step(each, margin)) for each in (score, low, high))
    return f"{score} ({low} to {high})"


def _step(value: float, margin: float) -> float:
    """What a value is rounded by. A huge margin must not turn an R squared of -0.9 into 0."""
    return min(margin, max(abs(value), 1) / 3)


def _trust_lines(result: Assessment) -> Iterator[str]:
    """Which score to trust for what, where later rows or new groups are harder beyond chance."""
    if not result.scores or result.scores[0].get("held_out") != "at random":
        return
    random, *others = result.scores
    for test in others:
        for target, metrics in test["targets"].items():
            if not (contrast := _contrast(metrics, random["targets"][target])):
                continue
            if "time" in test:
                yield (
                    f"Later rows are harder: for {target!r}, the {contrast}. Trust the scores on "
                    "the latest rows for the future, and those at random only for the period "
                    "that the table covers."
                )
            else:
                yield (
                    f"A new {test['group']!r} is harder: for {target!r}, the {contrast}. Trust the "
                    "grouped scores for new ones, and those at random only for the ones in the "
                    "table. To train for new ones, name the column with --group."
                )


def _contrast(harder: TargetScores, at_random: TargetScores) -> str | None:
    """The first metric that is worse beyond chance, in words."""
    for name in filter(at_random.__contains__, harder):
        own, usual = harder[name], at_random[name]
        margins = own.get("margin", math.inf), usual.get("margin", math.inf)
        rise = (own["model"] - usual["model"]) * (-1 if name in SHARES else 1)
        if name not in _VARY_WITH_ROWS and rise > math.hypot(*margins):
            hard, easy = map(rounded, (own["model"], usual["model"]), margins)
            return f"{metric_name(name)} is {hard} there, and {easy} at random"
    return None


def metric_name(metric: str) -> str:
    """The name of a metric as it is printed."""
    return _METRICS.get(metric, metric.replace("_", " "))


def rounded(value: float, margin: float) -> str:
    """Rounds a value to its margin's first digit, or to the second if the first is 1 or 2."""
    if not margin:
        return f"{value:,.4g}"
    decimals = -math.floor(math.log10(max(margin, abs(value) * _FINEST) / 3))
    if abs(decimals) > _MOST_DECIMALS and value:
        return f"{value:.{max(0, decimals + math.floor(math.log10(abs(value))))}e}"
    return f"{round(value, decimals):z,.{min(max(0, decimals), _MOST_DECIMALS)}f}"


def warning_lines(result: Assessment) -> Iterator[str]:
    yield from _trust_lines(result)
    unbeaten: dict[tuple[str, str], list[str]] = {}
    for test in result.scores:
        for target, metrics in test["targets"].items():
            for key in _UNBEATEN:
                wins = [each[key] for each in metrics.values() if key in each]
                if wins and not any(wins):
                    unbeaten.setdefault((target, key), []).append(rows_of(test, result.unit))
                    break
    for (target, key), rows in unbeaten.items():
        start, baseline = _UNBEATEN[key]
        yield (
            f"{start} {target!r} the model is no better than {baseline}, as far as "
            f"{' and '.join(rows)} can tell."
        )
    for target, columns in result.leaks.items():
        for column in columns:
            yield (
                f"Warning: {column!r} alone gives {target!r} away. If it is unknown at the time of "
                "prediction, the scores are too good: leave it out with --drop."
            )
    for column, counts in result.surprises.items():
        listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        yield f"Unlike training, column {column!r}: {listed}."
