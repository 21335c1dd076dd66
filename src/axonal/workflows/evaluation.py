"""A saved model's scores on a labelled file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.base import is_classifier

from axonal.data.files.tables import open_input
from axonal.data.options import ReadOptions
from axonal.engine.buffers import Array
from axonal.models.images.estimators import ImageModel
from axonal.models.tabular.model import TabularModel
from axonal.store.atomic import PathLike
from axonal.training.backend import thread_count
from axonal.workflows import files
from axonal.workflows.datasets import Roles
from axonal.workflows.forecasts import forecasts
from axonal.workflows.report import write_report
from axonal.workflows.results import Assessment, describe_model
from axonal.workflows.scores import Evidence, Jackknife, best_guess
from axonal.workflows.targets import class_names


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

    Returns
    -------
    Assessment
        The scores, and the values that training never saw.
    """
    files.check_outputs([report], [model, file])
    loaded = files.load_for_files(model).set_params(n_jobs=jobs)
    if isinstance(loaded, ImageModel):
        from axonal.workflows.images import evaluate_images
        from axonal.workflows.images_table import evaluate_table, is_table_for

        if is_table_for(loaded, Path(file)):
            return evaluate_table(loaded, Path(file), target, reading or ReadOptions(), report)
        files.refuse_for_images(target=target, **vars(reading or ReadOptions()))
        return evaluate_images(loaded, model, Path(file), report)
    options, origin = reading or ReadOptions(), loaded.origin_
    with open_input(file, loaded.encoding_, origin, options, thread_count(jobs)) as source:
        names = [source.file.find(name, bool(target)) for name in target or origin.targets]
        if len(names) != loaded.n_outputs_:
            raise ValueError(
                f"Name the model's {loaded.n_outputs_} target column(s) with --target."
            )
        result = describe_model(loaded, names)
        weight = weight or (origin.weight if origin.weight in source.file.names else None)
        weight, exposure = (
            n and source.file.find(n) for n in (weight, exposure or origin.exposure)
        )
        roles = Roles(weight=weight, exposure=exposure)
        labels = [name for each in result.classes.values() for name in each]
        opened = source.with_amounts(roles.amounts).examples(names, labels)
    rows = opened.dataset.whole()
    named = {n: class_names(rows.targets[n], each) for n, each in result.classes.items()}
    rows = roles.weighed(rows._replace(targets=rows.targets | named))
    if not rows.table.rows:
        raise roles.no_rows(names)
    result.model = str(model)
    result.record_examples(str(file), opened, rows.table.rows, roles.amounts)
    found, guesses = forecasts(loaded, rows.table), _guesses_of_training(loaded)
    if guesses is None:
        result.notes.append("This model does not keep training's guess, so it is this file's own.")
        guesses = [
            best_guess(forecast, y, rows.weights)
            for forecast, y in zip(found, rows.targets.values(), strict=True)
        ]
    jackknife = Jackknife.of(rows.table.rows, rows.weights)
    result.evidence = Evidence([(loaded, rows)], rows, found, guesses, jackknife)
    result.scores = [{"rows": rows.table.rows, "targets": result.evidence.scores()}]
    result.count_surprises(loaded.encoding_, rows.table)
    for name, classes in result.classes.items():
        known = set(classes)
        result.add_surprise(
            name, "unseen", sum(y not in known for y in rows.targets[name].tolist())
        )
    if report:
        write_report(result, loaded, report)
    return result


def _guesses_of_training(model: TabularModel) -> list[Array] | None:
    """Training's mean or class shares, which a model file of version 1 does not keep."""
    kept = [ensemble.target.guess for ensemble in model.ensembles_]
    if kept[0] is None:
        return None
    return [np.asarray(each) for each in (kept if is_classifier(model) else kept[0])]
