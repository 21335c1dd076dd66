"""From a file to a saved model and an honest score."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from axonal.data.columns.photos import rows_beside_file
from axonal.data.files.reading import STANDARD_INPUT
from axonal.data.opening import open_dataset
from axonal.data.preparing import Opened
from axonal.models.base.persistence import save
from axonal.models.base.sklearn_private import check_parameters
from axonal.models.tabular.regressor import TabularRegressor
from axonal.store.atomic import PathLike
from axonal.training.backend import thread_count
from axonal.training.checkpoint import removing_checkpoints
from axonal.training.distributed.cluster import Cluster
from axonal.training.distributed.workers import LocalWorkers
from axonal.workflows.assessing import fit_and_score
from axonal.workflows.datasets import Roles, TrainingTable
from axonal.workflows.files import check_outputs, refuse_for_images
from axonal.workflows.options import TrainOptions as TrainOptions
from axonal.workflows.report import write_report
from axonal.workflows.results import Assessment
from axonal.workflows.templates import configured


@removing_checkpoints()
def train(
    file: PathLike,
    target: str | Sequence[str] = (),
    output: PathLike | None = None,
    options: TrainOptions | None = None,
    report: PathLike | None = None,
) -> Assessment:
    """Scores a model on rows that it never saw, then trains on all rows and saves that model.

    Parameters
    ----------
    file : str or path
        A table or, with no `target`, a folder with a sub-folder of images for each class.
    target : str or sequence of str
        The columns to predict, by name or by position from 1.
    output : str or path, optional
        By default the file's name with the ending `.axonal`, in the current folder.
    options : TrainOptions, optional
        The other options of the command.
    report : str or path, optional
        Where to write an HTML report.

    Returns
    -------
    Assessment
        The scores, and what was done with each column.
    """
    options = options or TrainOptions()
    if not target:
        if not Path(file).is_dir() or any(Path(file).glob("*.parquet")):
            raise ValueError(f"{file} is no folder of images. For a table, name its --target.")
        from axonal.workflows.images import train_images

        refuse_for_images(image=options.image, **options.given_for_tables())
        return train_images(Path(file), output, options, report)
    if (options.size or options.architecture or options.pretrained) and not options.image:
        raise ValueError(
            "--size, --architecture and --pretrained are for images: in a folder, with no "
            "--target, or in the column that --image names."
        )
    output = output or _default_output(Path(file))
    check_outputs([output, report, options.checkpoint], [file])
    options = replace(options, task=options.implied_task())
    check_parameters(configured(TabularRegressor(), options))
    with _open_table(Path(file), [target] if isinstance(target, str) else target, options) as (
        table,
        opened,
    ):
        if options.image:
            from axonal.workflows import images_table

            if images_table.suits_image_estimator(table, options):
                return images_table.train_on_table(
                    table, Path(file), opened, output, options, report
                )
        model, result = fit_and_score(table, options)
    origin, roles = opened.origin, table.roles
    model.origin_ = replace(origin, weight=roles.weight, exposure=roles.exposure)
    save(model, output)
    result.model = str(output)
    result.record_examples(str(file), opened, table.rows, roles.amounts)
    result.notes += model.encoding_.notes()
    if report:
        write_report(result, model, report)
    return result


def _default_output(file: Path) -> Path:
    """The file's name with the ending .axonal. A pattern gives its folder's name."""
    path = Path("model" if str(file) == STANDARD_INPUT else file).absolute()
    while not path.exists() and re.search(r"[*?\[]", str(path)):
        path = path.parent
    return Path(path.name.removesuffix(".gz") or "model").with_suffix(".axonal")


@contextmanager
def _open_table(
    path: Path, wanted: Sequence[str], options: TrainOptions
) -> Iterator[tuple[TrainingTable, Opened]]:
    threads = thread_count(options.jobs)
    types = {
        **{name: "ignore" for name in options.drop if name != options.time_column},
        **dict.fromkeys(options.text, "text"),
        **dict.fromkeys([*options.categorical, options.image, options.group], "category"),
        **dict.fromkeys([options.weight, options.exposure], "number"),
        **options.reading.column_types,
    }
    reading = replace(options.reading, column_types={n: t for n, t in types.items() if n})
    with (
        Cluster.at(options.scheduler)
        if options.scheduler
        else nullcontext(LocalWorkers(threads)) as workers,
        open_dataset(
            path,
            list(wanted) if len(wanted) > 1 else wanted[0],
            reading,
            workers,
            task=options.task,
            drops_unlabelled=True,
            threads=threads,
            memory_limit=options.memory_limit,
        ) as opened,
    ):
        targets, roles = _find_columns(opened, wanted, options)
        dataset = opened.dataset
        if roles.image:
            dataset = dataset.map(partial(rows_beside_file, path, [roles.image]))
        table = TrainingTable(dataset, roles, targets)
        if roles.moment and table.sample.table.columns[roles.moment].dtype == object:
            raise ValueError(
                f"--time-column needs dates or numbers, and {roles.moment!r} has text."
            )
        yield table, opened


def _find_columns(
    file: Opened, target: Sequence[str], options: TrainOptions
) -> tuple[list[str], Roles]:
    """The targets, and the other columns that were named."""

    def find(wanted: Sequence[str | None]) -> list[str]:
        return list(dict.fromkeys(file.find(each) for each in wanted if each is not None))

    targets, named = find(target), ("group", "time_column", "weight", "exposure")
    group, moment, weight, exposure = found = [
        name and file.find(name) for name in (getattr(options, option) for option in named)
    ]
    for option, name in zip(named, found, strict=True):
        if name in targets:
            raise ValueError(f"The target cannot also be --{option.replace('_', '-')}.")
    if options.text and options.no_text:
        raise ValueError("Give --text or --no-text, and not both.")
    rising, falling = find(options.increasing), find(options.decreasing)
    if both := [name for name in rising if name in falling]:
        raise ValueError(f"{both[0]!r} cannot be both --increasing and --decreasing.")
    text = find(options.text) or ([] if options.no_text else None)
    directions = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
    roles = Roles(group, moment, find(options.drop), weight, exposure, text, directions or None)
    if unused := [n for n in (*(text or ()), *directions) if n in targets or n in roles.left_out]:
        raise ValueError(f"{unused[0]!r} is no input, so it can be neither text nor monotone.")
    roles = roles._replace(image=options.image and file.find(options.image))
    if roles.image in (*targets, *roles.left_out, *filter(None, [moment])):
        raise ValueError(f"{roles.image!r} cannot be --image and have another role too.")
    return targets, roles
