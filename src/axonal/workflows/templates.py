"""The estimator that a table's targets and the command's options call for."""

from collections import Counter

from axonal.data.columns.levels import level_of
from axonal.models.base.sklearn_private import check_parameters
from axonal.models.tabular.classifier import TabularClassifier
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.regressor import TabularRegressor
from axonal.workflows.datasets import TrainingTable
from axonal.workflows.options import TrainOptions
from axonal.workflows.targets import Counts, distinct_values, is_classification, positive_class

_FEWEST_ROWS = 10
_RARE_SHARE = 0.1


def configured(model: TabularModel, options: TrainOptions) -> TabularModel:
    """Sets the model's parameters from those options that do not depend on the table."""
    return model.set_params(
        memory_limit=options.memory_limit,
        **options.reading.parameters(),
        **options.shared_settings(),
        **options.loss_settings(),
    )


def template_for(table: TrainingTable, options: TrainOptions) -> TabularModel:
    """The unfitted estimator for this table. It also gives each of the table's classes one name."""
    if table.rows < _FEWEST_ROWS:
        raise ValueError(
            f"Training needs {_FEWEST_ROWS} rows with a target, and there are only {table.rows}."
        )
    is_class = is_classification(table.counts, table.rows, options.implied_task())
    values = distinct_values(table.counts, table.rows, is_class)
    if is_class:
        table.name_classes(values)
    model = configured(TabularClassifier() if is_class else TabularRegressor(), options)
    model.set_params(text_features=table.roles.text, monotonic_cst=table.roles.directions)
    if table.roles.image:
        from axonal.workflows.images_table import image_features

        model.set_params(image_features=image_features(table.roles.image, options))
    wanted, is_auto = options.positive, options.threshold == "auto"
    if is_auto and len(values) > 1:
        raise ValueError("--threshold auto is for a single target.")
    rarer = rarer_class(table.counts) if is_class else None
    # A threshold that is given is for the last class, unless another is named.
    if wanted is None and rarer and options.threshold in (0.5, "auto"):
        wanted = rarer[0] if is_auto or rarer[1] < _RARE_SHARE * table.rows else None
    if wanted is not None or options.threshold != 0.5:
        positive = positive_class(values if is_class else {}, wanted)
        model.set_params(positive=positive, threshold=0.5 if is_auto else options.threshold)
    check_parameters(model)
    return model


def rarer_class(counts: Counts) -> tuple[str, int] | None:
    """The rarer class and its number of rows, if there is one target with two classes."""
    by_level = Counter[str]()
    for value, rows in next(iter(counts.values())).items():
        by_level[level_of(value)] += rows
    if len(counts) > 1 or len(by_level) != 2:
        return None
    return min(sorted(by_level.items(), reverse=True), key=lambda item: item[1])
