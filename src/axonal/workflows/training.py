"""From a file to a saved model and an honest score."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sklearn.base import clone

from axonal.data.files.reading import TableFile, open_table
from axonal.data.partitions import fits_memory
from axonal.models.base.persistence import save
from axonal.models.tabular.classifier import TabularClassifier
from axonal.models.tabular.jobs import Job
from axonal.models.tabular.regressor import TabularRegressor
from axonal.store.atomic import PathLike
from axonal.training.backend import thread_count
from axonal.training.distributed.cluster import Cluster
from axonal.training.distributed.workers import LocalWorkers, Workers
from axonal.workflows import splits
from axonal.workflows.datasets import Dataset, PartitionedDataset, Roles, WholeDataset
from axonal.workflows.files import (
    Origin,
    check_outputs,
    find_column,
    labelled_rows,
    refuse_for_images,
    split_targets,
)
from axonal.workflows.options import TrainOptions as TrainOptions
from axonal.workflows.report import write_report
from axonal.workflows.results import Assessment, describe_model
from axonal.workflows.scores import score
from axonal.workflows.targets import distinct_values, is_classification, positive_class

_FEWEST_ROWS = 10
_TARGET_KINDS = {"regression": "number", "classification": "class", None: "label"}


def train(
    file: PathLike,
    target: str | Sequence[str] = (),
    output: PathLike | None = None,
    options: TrainOptions | None = None,
    report: PathLike | None = None,
) -> Assessment:
    """Scores a model on rows that it never saw, then trains on all rows and saves that model.

    `output` is by default the file's name with the ending `.axonal`, in the current folder.
    With no `target`, `file` is a folder with a sub-folder of images for each class.
    """
    options = options or TrainOptions()
    if not target:
        if not Path(file).is_dir() or any(Path(file).glob("*.parquet")):
            raise ValueError(f"{file} is no folder of images. For a table, name its --target.")
        from axonal.workflows.images import train_images

        refuse_for_images(report=report, **options.given_for_tables())
        return train_images(Path(file), output, options)
    if options.size or options.architecture or options.pretrained:
        raise ValueError(
            "--size, --architecture and --pretrained are for images, with no --target."
        )
    output = output or _default_output(Path(file))
    check_outputs([output, report, options.checkpoint], [file])
    if options.task not in _TARGET_KINDS:
        raise ValueError(f"--task is classification or regression, and not {options.task!r}.")
    _configured(TabularRegressor(), options)._validate_params()
    with _open_dataset(Path(file), target, options) as (dataset, source):
        origin = Origin(list(dataset.counts), source.names, source.spelling)
        model, result = fit_and_score(dataset, options)
    model.origin_ = origin._asdict()
    save(model, output)
    for path in _checkpoints(options):
        path.unlink(missing_ok=True)
    result.file, result.layout, result.model = str(file), source.source.description, str(output)
    result.empty_rows = source.empty_rows
    if report:
        write_report(result, report)
    return result


def _default_output(file: Path) -> Path:
    """A pattern goes by its folder."""
    path = file.absolute()
    while not path.exists() and re.search(r"[*?\[]", str(path)):
        path = path.parent
    return Path(path.name.removesuffix(".gz") or "model").with_suffix(".axonal")


@contextmanager
def _open_dataset(
    file: Path, target: str | Sequence[str], options: TrainOptions
) -> Iterator[tuple[Dataset, TableFile]]:
    with ExitStack() as stack:
        source = stack.enter_context(open_table(file, options.reading))
        targets, roles, kinds = _find_columns(source.names, target, options)
        workers: Workers = LocalWorkers(thread_count(options.jobs))
        if options.scheduler:
            workers = stack.enter_context(Cluster.at(options.scheduler))
            if not source.source.parquet:
                beside = TemporaryDirectory(prefix=".axonal-", dir=file.absolute().parent)
                source.share(Path(stack.enter_context(beside)))
        elif fits_memory(source.rows, len(kinds), options.memory_limit):
            rows = split_targets(source.read(kinds), targets)
            stack.close()  # The file's cells need not wait for the fits.
            yield WholeDataset(workers, rows, roles), source
            return
        partitions = source.partitions(kinds, len(targets)).then(partial(labelled_rows, targets))
        yield PartitionedDataset(workers, partitions, roles, targets, source.rows), source


def _find_columns(
    names: list[str], target: str | Sequence[str], options: TrainOptions
) -> tuple[list[str], Roles, dict[str, str | None]]:
    """The targets, the other columns that were named, and how to read each column."""

    def find(wanted: Sequence[str | None]) -> list[str]:
        return list(dict.fromkeys(find_column(names, each) for each in wanted if each is not None))

    targets, dropped = find([target] if isinstance(target, str) else target), find(options.drop)
    group, moment = find([options.group]), find([options.time_column])
    if set(targets) & {*group, *moment}:
        raise ValueError("The target cannot also be --group or --time-column.")
    categorical = find(options.categorical)
    kinds: dict[str, str | None] = {name: None for name in names if name not in dropped}
    kinds |= dict.fromkeys(moment) | dict.fromkeys([*categorical, *group], "text")
    kinds |= dict.fromkeys(targets, _TARGET_KINDS[options.task])
    roles = Roles(next(iter(group), None), next(iter(moment), None), dropped, categorical)
    return targets, roles, kinds


def fit_and_score(dataset: Dataset, options: TrainOptions) -> tuple[Any, Assessment]:
    """A fit and a score for each way to hold rows out, and then the fit on all rows."""
    began, roles = time.monotonic(), dataset.roles
    template = _template(dataset, options)
    is_class, sample = isinstance(template, TabularClassifier), dataset.sample
    if not dataset.encoding.kinds:
        raise ValueError(
            "No column is left to learn from: all are identifiers, constant, empty or dropped."
        )
    chosen = splits.choose_splits(
        dataset.encoding, sample.table, dataset.rows, roles.group, roles.moment
    )
    checkpoints = _checkpoints(options)

    def fitted(job: Job, index: int) -> Any:
        model, now = clone(template), time.monotonic()
        model.checkpoint = str(checkpoints[index]) if checkpoints else None
        if options.time_limit:
            fits_left = len(chosen) + 1 - index if index >= 0 else 1
            model.time_limit = max(1e-3, (began + options.time_limit - now) / fits_left)
        return model.fit_job(job, now).set_params(
            checkpoint=None,
            progress=False,
            n_jobs=None,
            memory_limit=None,
            time_limit=options.time_limit,
        )

    scores, evidence = [], None
    for index, split in enumerate(chosen):
        job, seen, unseen = dataset.split(split, options.seed, is_class)
        if not (seen.table.rows and unseen.table.rows):
            raise ValueError(
                f"Holding out rows ({split.how}) leaves none on one side: there are too few "
                "groups, or classes with several rows."
            )
        judged = fitted(job, index)
        found = score(judged, unseen, seen)
        scores.append({"held_out": split.how, "rows": unseen.table.rows, "targets": found})
        evidence = evidence or (judged, unseen)
        del job, seen
    model = fitted(dataset.job(), -1)
    result = describe_model(model, list(sample.targets))
    result.rows, result.unlabelled_rows, result.scores = dataset.rows, dataset.unlabelled, scores
    result.columns |= roles.left_out
    result.giveaways = {
        name: columns
        for name, y in sample.targets.items()
        if (columns := splits.giveaways(dataset.encoding, sample.table, y, is_class))
    }
    result.evidence, result.seconds = evidence, time.monotonic() - began
    return model, result


def _checkpoints(options: TrainOptions) -> list[Path]:
    """One for each model that is scored, and last the one for the model that is kept."""
    return (
        [Path(f"{options.checkpoint}{end}") for end in (".1", ".2", "")]
        if options.checkpoint
        else []
    )


def _configured(model: Any, options: TrainOptions) -> Any:
    return model.set_params(memory_limit=options.memory_limit, **options.shared_settings())


def _template(dataset: Dataset, options: TrainOptions) -> Any:
    """The estimator that the targets call for. It also settles the names of their classes."""
    if dataset.rows < _FEWEST_ROWS:
        raise ValueError(
            f"Training needs {_FEWEST_ROWS} rows with a target, and there are only {dataset.rows}."
        )
    is_class = is_classification(dataset.counts, dataset.rows, options.task)
    values = distinct_values(dataset.counts, dataset.rows, is_class)
    if is_class:
        dataset.name_classes(values)
    model = _configured(TabularClassifier() if is_class else TabularRegressor(), options)
    if options.positive is not None or options.threshold != 0.5:
        positive = positive_class(values if is_class else {}, options.positive)
        model.set_params(positive=positive, threshold=options.threshold)
    model._validate_params()
    return model
