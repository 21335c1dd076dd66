"""What the workflows find out about a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from axonal.data.schema.schema import Schema
from axonal.data.table import Table
from axonal.evaluation.labelled import LabelledTable
from axonal.evaluation.scores import Evidence
from axonal.models.base.fitted_network import HasNetwork
from axonal.models.base.persistence import load
from axonal.store.atomic import PathLike

_TASKS = {"classifier": "classification", "regressor": "regression"}


@dataclass
class Assessment:
    """The result of any command. A workflow fills in what it knows, and leaves the rest empty."""

    estimator: str
    task: str
    targets: list[str]
    weights: int
    settings: dict[str, str]
    classes: dict[str, list[Any]] = field(default_factory=dict)
    positive: dict[str, Any] = field(default_factory=dict)
    threshold: float = 0.0
    """The threshold that `--threshold auto` chose, or else 0."""
    columns: dict[str, str] = field(default_factory=dict)
    schema: dict[str, str] = field(default_factory=dict)
    """How each column is read, which only `info` gives."""
    model: str = ""
    file: str = ""
    layout: str = ""
    rows: int = 0
    unit: str = field(default="rows", repr=False)
    trained_rows: int = 0
    """The number of rows that the saved model learnt from, where 0 means all."""
    empty_rows: int = 0
    unlabelled_rows: int = 0
    incomplete_rows: int = 0
    """Those that have only some of several targets. They are learnt from, but not scored."""
    weighted_by: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """On rows that were no data, and values that were reinterpreted."""
    scores: list[dict[str, Any]] = field(default_factory=list)
    leaks: dict[str, list[str]] = field(default_factory=dict)
    """By target, the columns that alone give it away."""
    surprises: dict[str, dict[str, int]] = field(default_factory=dict)
    seconds: float = 0.0
    evidence: Sequence[Evidence] = field(default=(), repr=False)
    """What each of the scores rests on."""
    curve: Sequence[float] = field(default=(), repr=False)
    """The score on the held-out images after each epoch, if they were watched."""

    def record_examples(self, file: str, table: LabelledTable) -> None:
        """Notes how a table was read of which only the rows with a target count."""
        opened = table.opened
        self.file, self.weighted_by = file, table.roles.amounts
        self.rows, self.incomplete_rows = table.rows, table.incomplete_rows
        self.unlabelled_rows = opened.rows - table.rows - table.incomplete_rows
        self.empty_rows, self.notes = opened.empty_rows, [*opened.notes, *self.notes]
        if opened.layout:
            self.layout, self.unit = opened.layout, "rows"

    def record_scores(self, evidence: Sequence[Evidence]) -> None:
        """Computes the scores of each way in which rows were held out."""
        self.evidence, self.scores = evidence, []
        for each in evidence:
            split, folds = each.split, len(each.folds)
            about = {"held_out": split.how, "group": split.group, "time": split.time}
            test = {**about, "rows": each.rows.table.rows, "folds": folds if folds > 1 else None}
            self.scores.append({k: v for k, v in test.items() if v} | {"targets": each.scores()})

    def count_surprises(self, model: Any, table: Table) -> None:
        """Counts the values in these rows that are unlike any in a tabular model's training."""
        for name, kind, rows in model.encoding_.unusual_values(table):
            self.add_surprise(name, kind, int(rows.sum()))

    def add_surprise(self, column: str, kind: str, count: int) -> None:
        """Adds `count` values of this kind, such as "unseen", to the column's surprises."""
        if count:
            counts = self.surprises.setdefault(column, {})
            counts[kind] = counts.get(kind, 0) + count

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints: the fields that are not empty."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return {name: value for name, value in values.items() if value}


def info(model: PathLike) -> Assessment:
    """Describes a saved model.

    Parameters
    ----------
    model : str or path
        The model's file.

    Returns
    -------
    Assessment
        Its kind, size, settings, classes and columns.
    """
    loaded = load(model)
    result = describe_model(loaded)
    result.model = str(model)
    if hasattr(loaded, "encoding_"):
        result.schema = Schema(loaded.encoding_.schema.fields | loaded.origin_.targets).describe()
    return result


def describe_model(model: Any, targets: list[str] | None = None) -> Assessment:
    parts = getattr(model, "estimators_", [model])
    is_tabular = hasattr(model, "encoding_")
    defaults = type(model)().get_params()
    settings = {n: repr(v) for n, v in model.get_params().items() if repr(v) != repr(defaults[n])}
    trained = list(model.origin_.targets) if is_tabular else getattr(model, "target_names_", [])
    result = Assessment(
        estimator=type(model).__name__,
        task=_TASKS.get(get_tags(model).estimator_type, ""),
        targets=targets or trained,
        weights=sum(map(_weight_count, parts)),
        settings=settings,
        columns=dict(model.columns_) if is_tabular else {},
    )
    if hasattr(model, "image_shape_"):
        height, width, channels = model.image_shape_
        result.layout = f"as {width} by {height}, in {'grey' if channels == 1 else 'colour'}"
        result.unit = "images"
    if hasattr(model, "classes_"):
        for name, part in zip(result.targets or output_names("y", len(parts)), parts, strict=True):
            result.classes[name] = part.classes_.tolist()
            if len(part.classes_) == 2:
                result.positive[name] = result.classes[name][getattr(part, "positive_index", 1)]
    return result


def _weight_count(model: Any) -> int:
    if isinstance(model, HasNetwork):
        return model.prediction_network().network.size
    if hasattr(model, "network_"):
        return model.network_.size
    names = ("coef_", "intercept_", "components_", "weights_", "cluster_centers_")
    return sum(np.size(vars(model)[name]) for name in names if name in vars(model))


def output_names(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}{number}" for number in range(1, count + 1)]
