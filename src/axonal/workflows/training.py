"""From a file to a saved model and an honest score."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from axonal.data.columns import Ignored, level_of
from axonal.data.encoding import Encoding
from axonal.data.options import ReadOptions
from axonal.data.reading import open_table
from axonal.engine.buffers import Array
from axonal.models.persistence import save
from axonal.models.tabular_classifier import TabularClassifier
from axonal.models.tabular_regressor import TabularRegressor
from axonal.store.atomic import PathLike
from axonal.workflows import splits
from axonal.workflows.files import (
    Labelled,
    Origin,
    check_outputs,
    class_names,
    find_column,
    split_targets,
)
from axonal.workflows.report import write_report
from axonal.workflows.results import Assessment, describe_model
from axonal.workflows.scores import Scores, score

_FEWEST_ROWS = 10
# Whole numbers with no more distinct values than this are taken for classes.
_MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True)
class TrainOptions:
    task: str | None = None
    preset: str = "default"
    time_limit: float | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    group: str | None = None
    time_column: str | None = None
    positive: str | None = None
    threshold: float = 0.5
    seed: int = 0
    jobs: int | None = None
    checkpoint: PathLike | None = None
    progress: bool = False
    reading: ReadOptions = field(default_factory=ReadOptions)


def train(
    file: PathLike,
    target: str | Sequence[str],
    output: PathLike | None = None,
    options: TrainOptions | None = None,
    report: PathLike | None = None,
) -> Assessment:
    """Scores a model on rows that it never saw, then trains on all rows and saves that model.

    `output` is by default the file's name with the ending `.axonal`, in the current folder.
    """
    options = options or TrainOptions()
    output = output or Path(Path(file).name.removesuffix(".gz")).with_suffix(".axonal")
    check_outputs([output, report, options.checkpoint], [file])
    if options.task not in (None, "classification", "regression"):
        raise ValueError(f"--task is classification or regression, and not {options.task!r}.")
    with open_table(file, options.reading) as source:

        def find(names: Sequence[str | None]) -> list[str]:
            return list(
                dict.fromkeys(find_column(source.names, name) for name in names if name is not None)
            )

        targets, dropped = find([target] if isinstance(target, str) else target), find(options.drop)
        group, moment, categorical = (
            find([options.group]),
            find([options.time_column]),
            find(options.categorical),
        )
        kinds: dict[str, str | None] = {name: None for name in source.names if name not in dropped}
        kinds |= dict.fromkeys(moment) | dict.fromkeys([*categorical, *group], "text")
        kinds |= dict.fromkeys(
            targets,
            {"regression": "number", "classification": "class"}.get(options.task or "", "label"),
        )
        rows = split_targets(source.read(kinds), targets)
        origin = Origin(targets, source.names, source.spelling)
    if set(targets) & {*group, *moment}:
        raise ValueError("The target cannot also be --group or --time-column.")
    columns = dict(rows.table.columns)
    groups = splits.numbered(columns[group[0]]) if group else None
    times = (moment[0], columns[moment[0]]) if moment else None
    left_out = dict.fromkeys(dropped, "left out: dropped") | dict.fromkeys(
        group, "left out: the group"
    )
    table = rows.table._replace(
        columns={n: v for n, v in columns.items() if n not in left_out},
        categorical=frozenset(categorical),
    )
    model, result = fit_and_score(rows._replace(table=table), options, groups, times)
    model.origin_ = origin._asdict()
    save(model, output)
    for path in _checkpoints(options):
        path.unlink(missing_ok=True)
    result.columns |= left_out
    result.file, result.layout, result.model = str(file), source.source.description, str(output)
    result.empty_rows = source.empty_rows
    if report:
        write_report(result, report)
    return result


def fit_and_score(
    rows: Labelled,
    options: TrainOptions,
    groups: Array | None = None,
    times: tuple[str, Array] | None = None,
) -> tuple[Any, Assessment]:
    began, table = time.monotonic(), rows.table
    if table.rows < _FEWEST_ROWS:
        raise ValueError(
            f"Training needs {_FEWEST_ROWS} rows with a target, and there are only {table.rows}."
        )
    is_class = _is_classification(rows, options.task)
    if is_class:
        rows = rows._replace(targets={name: class_names(y) for name, y in rows.targets.items()})
    template = _template(rows, is_class, options)
    encoding = Encoding.learn(table)
    used = [
        table.columns[column.name] for column in encoding.columns if not isinstance(column, Ignored)
    ]
    if not used:
        raise ValueError(
            "No column is left to learn from: all are identifiers, constant, empty or dropped."
        )
    classes = next(iter(rows.targets.values())) if is_class else None
    tests: dict[str, tuple[Array, Array | None]]
    if times:
        tests = {f"the latest by {times[0]!r}": (splits.latest_split(*times), groups)}
    elif groups is not None:
        tests = {
            "whole groups": (splits.random_split(table.rows, options.seed, classes, groups), groups)
        }
    else:
        copies = splits.identical_rows(used, table.rows)
        tests = {
            "at random": (splits.random_split(table.rows, options.seed, classes, copies), None)
        }
        if repeating := splits.repeating_identifier(encoding, table):
            name, holders = repeating
            tests[f"grouped by {name!r}"] = (
                splits.random_split(table.rows, options.seed, classes, holders),
                holders,
            )
    checkpoints = _checkpoints(options)

    def fitted(part: Labelled, part_groups: Array | None, index: int) -> Any:
        model = clone(template).set_params(
            checkpoint=str(checkpoints[index]) if checkpoints else None
        )
        if options.time_limit:
            fits_left = len(tests) + 1 - index if index >= 0 else 1
            model.time_limit = max(
                1e-3, (began + options.time_limit - time.monotonic()) / fits_left
            )
        model.fit(part.table, part.y, groups=part_groups)
        return model.set_params(
            checkpoint=None, progress=False, n_jobs=None, time_limit=options.time_limit
        )

    scores: dict[str, tuple[int, Scores]] = {}
    figures = None
    for index, (how, (held, owners)) in enumerate(tests.items()):
        if held.all() or not held.any():
            raise ValueError(
                f"Holding out rows ({how}) leaves none on one side: there are too few groups, "
                "or classes with several rows."
            )
        seen, unseen = rows.take(~held), rows.take(held)
        judged = fitted(seen, None if owners is None else owners[~held], index)
        scores[how] = int(held.sum()), score(judged, unseen, seen)
        figures = figures or (judged, unseen)
    model = fitted(rows, groups, -1)
    result = describe_model(model, list(rows.targets))
    result.rows, result.unlabelled_rows = table.rows, rows.unlabelled
    result.scores = [
        {"held_out": how, "rows": count, "targets": found} for how, (count, found) in scores.items()
    ]
    result.giveaways = {
        name: found
        for name, y in rows.targets.items()
        if (found := splits.giveaways(encoding, table, y, is_class))
    }
    result.evidence, result.seconds = figures, time.monotonic() - began
    return model, result


def _checkpoints(options: TrainOptions) -> list[Path]:
    """One for each model that is scored, and last the one for the model that is kept."""
    return (
        [Path(f"{options.checkpoint}{end}") for end in (".1", ".2", "")]
        if options.checkpoint
        else []
    )


def _is_classification(rows: Labelled, task: str | None) -> bool:
    if dated := [name for name, y in rows.targets.items() if y.dtype.kind == "M"]:
        raise ValueError(
            f"The target {dated[0]!r} holds times. Make it a number, such as days after another."
        )
    if task:
        return task == "classification"
    guesses = {
        y.dtype == object
        or (
            (y == np.round(y)).all()
            and len(np.unique(y)) <= min(_MOST_NUMBERED_CLASSES, len(y) / 2)
        )
        for y in rows.targets.values()
    }
    if len(guesses) > 1:
        raise ValueError(
            "Some targets look like classes, and some like quantities. Set --task, or train "
            "them apart."
        )
    return bool(guesses.pop())


def _template(rows: Labelled, is_class: bool, options: TrainOptions) -> Any:
    for name, y in rows.targets.items():
        distinct = len(set(y.tolist()))
        if distinct == 1:
            raise ValueError(
                f"The target {name!r} is {y.tolist()[0]!r} in every row: there is nothing to learn."
            )
        if is_class and distinct > max(20, len(y) / 2):
            raise ValueError(
                f"The target {name!r} has {distinct:,} values in {len(y):,} rows: too many "
                "for classes. If they are numbers, set --task regression."
            )
    model = TabularClassifier() if is_class else TabularRegressor()
    model.set_params(
        preset=options.preset,
        time_limit=options.time_limit,
        random_state=options.seed,
        n_jobs=options.jobs,
        progress=options.progress,
    )
    if options.positive is not None or options.threshold != 0.5:
        names = {level_of(name): name for name in rows.y.ravel().tolist()} if is_class else {}
        if len(names) != 2:
            raise ValueError("--positive and --threshold are for a target with two classes.")
        if options.positive is not None and level_of(options.positive) not in names:
            raise ValueError(
                f"--positive is {options.positive!r}, but the classes are {sorted(names.values())}."
            )
        model.set_params(
            positive=names.get(level_of(options.positive)), threshold=options.threshold
        )
    model._validate_params()
    return model
