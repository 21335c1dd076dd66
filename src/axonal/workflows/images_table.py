"""The commands for a table whose only input is a column of paths to images."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.base import is_classifier

from axonal.data.columns.levels import as_texts
from axonal.data.files.header import Expected
from axonal.data.files.reading import open_table
from axonal.data.files.tables import read_table
from axonal.data.image_folders import located
from axonal.data.options import ReadOptions
from axonal.data.pictures import SUFFIXES
from axonal.data.preparing import Opened
from axonal.engine.buffers import Array
from axonal.models.base.persistence import save
from axonal.models.images.estimators import ImageModel
from axonal.models.images.recipe import PRESETS
from axonal.store.atomic import PathLike
from axonal.workflows import images
from axonal.workflows.datasets import TrainingTable
from axonal.workflows.forecasts import forecast_columns
from axonal.workflows.images_report import write_image_report
from axonal.workflows.options import TrainOptions
from axonal.workflows.results import Assessment
from axonal.workflows.splits import Split
from axonal.workflows.targets import class_names, distinct_values, is_classification

_OPTIONS = ("task", "drop", "group", "time_column")


def suits_image_estimator(table: TrainingTable, options: TrainOptions) -> bool:
    """Whether an image estimator will do.

    Other input columns, several class targets and most options for tables need a tabular one.
    """
    shared = (*_OPTIONS, *vars(options.reading))
    return not (
        table.encoding.needed.keys() - {table.roles.image, table.roles.moment}
        or any(value for name, value in options.given_for_tables().items() if name not in shared)
        or (len(table.counts) > 1 and is_classification(table.counts, table.rows, options.task))
    )


def image_features(column: str, options: TrainOptions) -> dict[str, str]:
    """The value of a tabular estimator's `image_features` for this column of photos."""
    if options.size or options.architecture or options.pretrained == "none":
        raise ValueError(
            "Beside other columns or options of tables, photos need a pretrained network, so "
            "--size, --architecture and --pretrained none do not apply."
        )
    is_named = options.pretrained not in (None, "auto")
    source = str(options.pretrained) if is_named else PRESETS[options.preset].weights
    images.announce_download(source, options)
    return {column: source}


def train_on_table(
    table: TrainingTable,
    file: Path,
    opened: Opened,
    output: PathLike,
    options: TrainOptions,
    report: PathLike | None,
) -> Assessment:
    """Runs `train` with an image classifier or regressor, as the targets call for."""
    column = str(table.roles.image)
    if not images.FEWEST_IMAGES <= table.rows == table.sample.table.rows:
        raise ValueError(
            f"Training needs at least {images.FEWEST_IMAGES} rows with a target, in a table that "
            f"fits in memory, and there are {table.rows:,}."
        )
    is_class = is_classification(table.counts, table.rows, options.task)
    values = distinct_values(table.counts, table.rows, is_class)
    if is_class:
        table.name_classes(values)
    rows, (group, moment, *_), held_out = table.sample, table.roles, None
    paths = located(rows.table.columns[column], Path(), column)
    images.protect([output, report, options.checkpoint], paths)
    if group or moment:
        split = Split(f"the latest by {moment!r}" if moment else "whole groups", group, moment)
        mask = split.folds(rows, options.seed, None, 1) == 0
        if mask.all() or not mask.any():
            raise ValueError(f"Holding out rows ({split.how}) leaves none on one side.")
        held_out = images.HeldOut(split.how, mask, split.blocks(rows.take(mask)))
    data = images.Labelled(paths, rows.targets)
    model, result, evidence = images.fit_and_score(data, is_class, options, bool(report), held_out)
    model.image_column_ = column
    result.columns = {each.name: "left out" for each in table.encoding.columns}
    result.columns |= {column: "images", **table.roles.left_out}
    save(model, output)
    notes, result.model = result.notes, str(output)
    result.record_examples(str(file), opened, table.rows)
    result.notes, result.unit = [*result.notes, *notes], "rows"
    if report:
        write_image_report(result, evidence, report)
    return result


def is_table_for(model: ImageModel, file: Path) -> bool:
    """Whether `file` is a table of paths, which only a model trained on such a table reads."""
    return "image_column_" in vars(model) and not (file.is_dir() or file.suffix.lower() in SUFFIXES)


def table_predictions(
    model: ImageModel,
    file: Path,
    output: PathLike | None,
    keep: Sequence[str],
    reading: ReadOptions,
) -> tuple[Assessment, Iterator[dict[str, Array]]]:
    """Runs `predict` on a table of paths. Each batch is computed when it is needed."""
    result = images.described(model)
    with open_table(file, reading, Expected([model.image_column_])) as table:
        column = table.find(model.image_column_, by_position=False)
        names = list(dict.fromkeys([*map(table.find, keep), column]))
        table.load(names, names)
        cells = {name: as_texts(each) for name, each in table.read(names).columns.items()}
    paths = located(cells[column], file.parent, column)
    images.protect([output], paths)
    result.file, result.rows = str(file), len(paths)

    def batches() -> Iterator[dict[str, Array]]:
        for rows, found in images.in_batches(model, paths):
            answers = forecast_columns(result.targets, found)
            yield {"input_" * (n in answers) + n: each[rows] for n, each in cells.items()} | answers

    return result, batches()


def evaluate_table(
    model: ImageModel,
    file: Path,
    target: Sequence[str],
    reading: ReadOptions,
    report: PathLike | None,
) -> Assessment:
    """Runs `evaluate` on a table of paths, and leaves out the rows that have no target."""
    result, columns = images.described(model), read_table(file, **vars(reading))
    names = target or result.targets
    if len(names) != len(result.targets):
        raise ValueError(f"Name the model's {len(result.targets)} target column(s) with --target.")
    if absent := [name for name in (model.image_column_, *names) if name not in columns]:
        raise ValueError(f"{file} has no column {absent[0]!r}, only {list(columns)}.")
    found = [columns[name] for name in names]
    is_labelled = np.all([(y == y) & np.not_equal(y, np.array(None)) for y in found], axis=0)
    if not is_labelled.any() or not (is_classifier(model) or all(y.dtype != object for y in found)):
        raise ValueError(f"{file} has no values in {list(names)} like those of training.")
    targets = {
        name: class_names(y[is_labelled], result.classes[name])
        if result.classes
        else y[is_labelled]
        for name, y in zip(result.targets, found, strict=True)
    }
    paths = located(columns[model.image_column_][is_labelled], file.parent, model.image_column_)
    images.protect([report], paths)
    result.file, result.rows = str(file), len(paths)
    result.unlabelled_rows = int((~is_labelled).sum())
    return images.add_scores(result, model, images.Labelled(paths, targets), report)
