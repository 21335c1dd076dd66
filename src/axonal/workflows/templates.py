"""The estimator that a table's targets and the command's options call for."""

from collections import Counter
from typing import Any

from axonal.data.columns.levels import spelt
from axonal.evaluation.labelled import LabelledTable
from axonal.models.base.sklearn_private import check_parameters
from axonal.models.tabular.classifier import TabularClassifier
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.regressor import TabularRegressor
from axonal.workflows.datasets import with_classes
from axonal.workflows.options import TrainOptions
from axonal.workflows.targets import Counts, distinct_values, is_classification, positive_class

_FEWEST_ROWS = 10
_RARE_SHARE = 0.1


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
    is_class = is_classification(counts, table.rows, options.implied_task() or table.opened.task)
    values = distinct_values(counts, table.rows, is_class)
    classes = values if is_class else {}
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
    return {"positive": positive_class(classes, wanted), "threshold": threshold}


def _rarer_class(counts: Counts) -> tuple[str, int] | None:
    """The rarer class and its number of rows, if there is one target with two classes."""
    by_level, tally = Counter[str](), next(iter(counts.values()))
    for value, rows in zip(tally.values.tolist(), tally.counts.tolist(), strict=True):
        by_level[spelt(value)] += rows
    if len(counts) > 1 or len(by_level) != 2:
        return None
    return min(sorted(by_level.items(), reverse=True), key=lambda item: item[1])
