"""The estimator that a table's targets and the command's options call for."""

from collections import Counter
from typing import Any

import numpy as np

from axonal.data.levels import spelt
from axonal.evaluation.labelled import LabelledTable
from axonal.models.base.sklearn_private import check_parameters
from axonal.models.tabular.classifier import TabularClassifier
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.regressor import TabularRegressor
from axonal.workflows.datasets import MOST_COUNTED, Counts, class_name, class_names, with_classes
from axonal.workflows.options import TrainOptions

_FEWEST_ROWS = 10
_RARE_SHARE = 0.1
# Whole numbers with no more distinct values than this are taken for classes.
_MOST_NUMBERED_CLASSES = 10


def configured(model: TabularModel, options: TrainOptions) -> TabularModel:
    """Sets the model's parameters from those options that do not depend on the table."""
    return model.set_params(
        memory_limit=options.memory_limit,
        scoring=options.scoring,
        **options.reading.parameters(),
        **options.shared_settings(),
        **options.loss_settings(),
    )


def template_for(
    table: LabelledTable, counts: Counts, options: TrainOptions
) -> tuple[Any, LabelledTable]:
    """The unfitted estimator, and the table with one name for each of its classes."""
    if table.rows < _FEWEST_ROWS:
        raise ValueError(
            f"Training needs {_FEWEST_ROWS} rows with a target, and there are only {table.rows}."
        )
    task = options.implied_task() or table.opened.task or _guessed_task(counts, table.rows)
    is_class, classes = task == "classification", {}
    for target, tally in counts.items():
        values = tally.values.tolist()
        if is_class:
            classes[target] = values = _classes(target, values, table.rows)
        if len(values) == 1:
            raise ValueError(
                f"The target {target!r} is {values[0]!r} in every row: there is nothing to learn."
            )
    table = with_classes(table, classes)
    model = configured(TabularClassifier() if is_class else TabularRegressor(), options)
    if table.roles.image:
        from axonal.workflows import photos

        if photos.suits_image_estimator(table, is_class, options):
            return photos.image_estimator(table, is_class, options), table
        model.set_params(image_features=photos.image_features(table.roles.image, options))
    model.set_params(**_about_columns(table, options))
    rarer = _rarer_class(counts) if is_class else None
    model.set_params(**_decision(classes, rarer, table.rows, options))
    check_parameters(model)
    return model, table


def _look_like_classes(values: list[Any], rows: int) -> bool:
    if any(isinstance(value, str | bool) for value in values):
        return True
    is_few = len(values) <= min(_MOST_NUMBERED_CLASSES, rows / 2)
    return is_few and all(value % 1 == 0 for value in values)


def _guessed_task(counts: Counts, rows: int) -> str:
    guesses = {_look_like_classes(tally.values.tolist(), rows) for tally in counts.values()}
    if len(guesses) > 1:
        raise ValueError(
            "Some targets look like classes, and some like quantities. Set --task, or train "
            "them apart."
        )
    return "classification" if guesses.pop() else "regression"


def _classes(target: str, values: list[Any], rows: int) -> list[Any]:
    """Each class's name, once. If one is text, all are."""
    names = list(dict.fromkeys(map(class_name, values)))
    is_cut = len(values) >= MOST_COUNTED
    if is_cut or len(names) > max(20, rows / 2):
        raise ValueError(
            f"The target {target!r} has {'at least ' if is_cut else ''}{len(names):,} values in "
            f"{rows:,} rows: too many for classes. If they are numbers, set --task regression."
        )
    return list(map(str, names)) if any(isinstance(name, str) for name in names) else names


def _about_columns(table: LabelledTable, options: TrainOptions) -> dict[str, Any]:
    if options.text and options.no_text:
        raise ValueError("Give --text or --no-text, and not both.")
    text, rising, falling, codes = (
        list(dict.fromkeys(map(table.opened.find, names)))
        for names in (options.text, options.increasing, options.decreasing, options.categorical)
    )
    if both := [name for name in rising if name in falling]:
        raise ValueError(f"{both[0]!r} cannot be both --increasing and --decreasing.")
    if unused := [name for name in (*text, *rising, *falling) if name not in table.inputs]:
        raise ValueError(f"{unused[0]!r} is no input, so it can be neither text nor monotone.")
    types = dict.fromkeys(table.roles.dropped, "ignore") | dict(options.reading.column_types)
    return {
        "column_types": types or None,
        "text_features": text or ([] if options.no_text else None),
        "categorical_features": [name for name in codes if name in table.inputs] or None,
        "monotonic_cst": dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) or None,
    }


def _decision(
    classes: dict[str, list[Any]], rarer: tuple[str, int] | None, rows: int, options: TrainOptions
) -> dict[str, Any]:
    """The classifier's `positive` and `threshold`, where they are not its defaults."""
    wanted, is_auto = options.positive, options.threshold == "auto"
    if is_auto and len(classes) > 1:
        raise ValueError("--threshold auto is for a single target.")
    # A threshold that is given is for the last class, unless another is named.
    if wanted is None and rarer and options.threshold in (0.5, "auto"):
        wanted = rarer[0] if is_auto or rarer[1] < _RARE_SHARE * rows else None
    if wanted is None and options.threshold == 0.5:
        return {}
    threshold = 0.5 if is_auto else options.threshold
    return {"positive": _positive_class(classes, wanted), "threshold": threshold}


def _positive_class(classes: dict[str, list[Any]], wanted: str | None) -> Any:
    names = {name for each in classes.values() for name in each}
    if len(names) != 2:
        raise ValueError("--positive and --threshold are for a target with two classes.")
    if wanted is None:
        return None
    if (found := class_names(np.array([wanted], object), names).tolist()[0]) not in names:
        raise ValueError(f"--positive is {wanted!r}, but the classes are {sorted(names)}.")
    return found


def _rarer_class(counts: Counts) -> tuple[str, int] | None:
    """The rarer class and its number of rows, if there is one target with two classes."""
    by_level, tally = Counter[str](), next(iter(counts.values()))
    for value, rows in zip(tally.values.tolist(), tally.counts.tolist(), strict=True):
        by_level[spelt(value)] += rows
    if len(counts) > 1 or len(by_level) != 2:
        return None
    return min(sorted(by_level.items(), reverse=True), key=lambda item: item[1])
