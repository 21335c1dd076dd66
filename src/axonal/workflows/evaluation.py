"""A saved model's scores on a labelled file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from axonal.data.files.tables import ModelInput, open_input
from axonal.data.opening import open_dataset
from axonal.data.options import ReadOptions
from axonal.data.origin import UNNAMED, Origin
from axonal.data.rows import Rows
from axonal.engine.buffers import Array
from axonal.evaluation.baselines import best_guess, guessed
from axonal.evaluation.forecasts import class_places, forecasts, image_column
from axonal.evaluation.labelled import LabelledTable, Roles
from axonal.evaluation.scores import Evidence
from axonal.evaluation.splits import Split
from axonal.models.images.estimators import ImageModel
from axonal.models.tabular.model import TabularModel
from axonal.store.atomic import PathLike
from axonal.training.backend import thread_count
from axonal.workflows import files
from axonal.workflows.datasets import labelled, open_labelled, with_classes
from axonal.workflows.options import TrainOptions
from axonal.workflows.report import write_report
from axonal.workflows.results import Assessment, describe_model

_PERIODS = 4


def evaluate(
    model: PathLike,
    file: PathLike,
    target: Sequence[str] = (),
    reading: ReadOptions | None = None,
    report: PathLike | None = None,
    jobs: int | None = None,
    *,
    weight: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    censored: str | None = None,
    group: str | None = None,
    time_column: str | None = None,
) -> Assessment:
    """Scores a saved model on a table that has the target, or on images in class folders.

    Parameters
    ----------
    model : str or path
        The model's file.
    file : str or path
        The table, or the folder.
    target : sequence of str
        Needed only if the targets have other names now, or the model was trained on a data frame.
    reading : ReadOptions, optional
        How to read the table.
    report : str or path, optional
        Where to write an HTML report.
    jobs : int, optional
        The most threads. By default, all cores.
    weight : str, optional
        A column that says how much each row counts. By default training's, if the table has it.
    exposure : str, optional
        For a model of rates, the column of the time or amount at risk. By default training's.
    offset, censored : str, optional
        For a model that was trained with such a column, its name. By default training's.
    group : str, optional
        A column whose values, such as patients, are the independent units of the margins. If the
        model learnt from it, the groups that it never saw get a score of their own.
    time_column : str, optional
        A column by which the rows form periods, for the margins and for the loss in each.

    Returns
    -------
    Assessment
        The scores, and the values that training never saw.
    """
    files.check_outputs([report], [model, file])
    loaded = files.load_for_files(model).set_params(n_jobs=jobs)
    named = TrainOptions(
        weight=weight,
        exposure=exposure,
        offset=offset,
        censored=censored,
        group=group,
        time_column=time_column,
        jobs=jobs,
        reading=reading or ReadOptions(),
    )
    if isinstance(loaded, ImageModel):
        table = _open_images(loaded, Path(file), target, named)
        files.protect_images([report], table.sample.table.columns[image_column(loaded)])
    else:
        table = open_for_model(loaded, Path(file), target, named)
    result = describe_model(loaded, list(table.sample.targets))
    table = with_classes(table, result.classes)
    result.model, rows = str(model), table.sample
    result.record_examples(str(file), table)
    result.record_scores([_evidence(loaded, *each) for each in _tests(loaded, table)])
    if getattr(loaded, "guess_", None) is None:
        result.notes.append("This model does not keep training's guess, so it is this file's own.")
    if isinstance(loaded, TabularModel):
        result.count_surprises(loaded, rows.table)
    for (name, y), forecast in zip(rows.targets.items(), result.evidence[0].forecasts, strict=True):
        if forecast.classes is not None:
            result.add_surprise(name, "unseen", int((class_places(forecast.classes, y) < 0).sum()))
    if report:
        write_report(result, loaded, report)
    return result


def _check_count(names: Sequence[str], count: int) -> None:
    if len(names) != count:
        raise ValueError(f"Name the model's {count} target column(s) with --target.")


def open_for_model(
    model: TabularModel, file: Path, target: Sequence[str], named: TrainOptions
) -> LabelledTable:
    """Reads a labelled file by the model's rules. A role that is not `named` is as in training."""
    origin, threads = model.origin_, thread_count(named.jobs)
    with open_input(file, model.encoding_, origin, named.reading, threads) as source:
        names = [source.file.find(name, bool(target)) for name in target or origin.targets]
        _check_count(names, model.n_outputs_)
        weight = named.weight or (origin.weight if origin.weight in source.file.names else None)
        trained = None if origin.exposure == UNNAMED else origin.exposure
        given = named.group, named.time_column, weight, named.exposure or trained
        group, time, weight, exposure = (name and source.file.find(name) for name in given)
        offset, censored = (_needed(source, r, named, origin) for r in ("offset", "censored"))
        model.origin_ = replace(origin, offset=offset, censored=censored)
        if {group, time, weight, exposure, offset, censored} & set(names):
            raise ValueError("The target cannot have another role too.")
        roles = Roles(group, time, (), weight, exposure, None, offset, censored)
        known = [name for each in describe_model(model).classes.values() for name in each]
        others = [name for name in (group, time, censored) if name]
        amounts = [name for name in (weight, exposure, offset) if name]
        opened = source.with_amounts(amounts).examples(names, known, others)
    table = labelled(opened, roles)[0]
    if time is None or time in model.encoding_.needed:
        return table
    cells = {time: table.sample.table.columns[time]}
    with open_dataset(cells, np.zeros(table.rows), named.reading, None) as read:
        return _with_column(table, time, read.dataset.whole().table.columns[time])


def _needed(source: ModelInput, role: str, named: TrainOptions, origin: Origin) -> str | None:
    """The column in a role that a model has either always or never."""
    given, trained = getattr(named, role), getattr(origin, role)
    if given and not trained:
        raise ValueError(f"The model was trained without --{role}.")
    if trained == UNNAMED and not given:
        raise ValueError(f"Name the model's column for --{role}.")
    return trained and source.file.find(given or trained)


def _with_column(table: LabelledTable, name: str, values: Array) -> LabelledTable:
    columns = table.sample.table.columns | {name: values}
    return table._replace(sample=table.sample.with_columns(columns))


def _open_images(
    model: ImageModel, file: Path, target: Sequence[str], named: TrainOptions
) -> LabelledTable:
    from axonal.workflows.photos import all_paths

    is_class, names, column = is_classifier(model), list[str](), image_column(model)
    if file.is_dir():
        files.refuse_for_images(target=target, **named.given_for_tables())
        if not is_class:
            raise ValueError(
                "A folder gives its images classes, but this model predicts quantities."
            )
    else:
        files.refuse_for_images(
            exposure=named.exposure, offset=named.offset, censored=named.censored
        )
        names = list(target or model.target_names_)
        _check_count(names, 1 if is_class else model.n_outputs_)
    task = "classification" if is_class else "regression"
    with open_labelled(file, names, replace(named, image=column, task=task)) as (table, _):
        return _with_column(table, column, np.array(list(map(str, all_paths(table))), object))


def _tests(model: Any, table: LabelledTable) -> Iterator[tuple[Split, Rows]]:
    """All rows, and those of the groups that the model never saw, if there are others too."""
    rows, (group, time, *_) = table.sample, table.roles
    split = Split(group=group)
    if time is not None:
        periods = Split.by_time(time, rows.table.columns[time], _PERIODS, share=1)
        split = periods._replace(how="", group=group)
    yield split, rows
    if group is not None and isinstance(model, TabularModel) and group in model.encoding_.needed:
        inside = model.in_range(rows.table, by_column=True)[:, list(model.columns_).index(group)]
        if inside.any() and not inside.all():
            yield Split(f"a new {group!r}", group), rows.take(~inside)


def _evidence(model: Any, split: Split, rows: Rows) -> Evidence:
    found, guesses = forecasts(model, rows.table, intervals=True), getattr(model, "guess_", None)
    if guesses is None:
        each = zip(found, rows.targets.values(), strict=True)
        guesses = [best_guess(forecast, y, rows.weights) for forecast, y in each]
    baselines = {"guess": list(map(guessed, found, guesses))}
    return Evidence.of(split, [(model, rows)], found, baselines)
