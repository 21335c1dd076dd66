"""From a file to a saved model and an honest score."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from axonal.data.columns.interpreter import Role
from axonal.data.columns.photos import rows_beside_file
from axonal.data.dataset import Dataset
from axonal.data.files import tables
from axonal.data.files.header import Expected
from axonal.data.files.reading import STANDARD_INPUT, TableFile, open_table
from axonal.data.files.scratch import scratch_folder
from axonal.data.preparing import Preparation, prepare
from axonal.data.rows import Rows
from axonal.models.base.persistence import save
from axonal.models.base.sklearn_private import check_parameters
from axonal.models.tabular.regressor import TabularRegressor
from axonal.store.atomic import PathLike
from axonal.training.backend import thread_count
from axonal.training.checkpoint import removing_checkpoints
from axonal.training.distributed.cluster import Cluster
from axonal.training.distributed.workers import LocalWorkers, Workers
from axonal.workflows.assessing import fit_and_score
from axonal.workflows.datasets import Roles, TrainingTable
from axonal.workflows.files import check_outputs, refuse_for_images
from axonal.workflows.options import TrainOptions as TrainOptions
from axonal.workflows.report import write_report
from axonal.workflows.results import Assessment
from axonal.workflows.templates import configured

_TARGET_ROLES = {"regression": Role.NUMBER, "classification": Role.CLASS, None: Role.TARGET}
_STREAMED_MEGABYTES = 400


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
    with _open_table(
        Path(file), [target] if isinstance(target, str) else target, options
    ) as opened:
        if options.image:
            from axonal.workflows import images_table

            if images_table.suits_image_estimator(opened.table, options):
                return images_table.train_on_table(*opened, output, options, report)
        model, result = fit_and_score(opened.table, options)
    origin, roles = tables.origin_of(opened.file, opened.preparation), opened.table.roles
    model.origin_ = replace(origin, weight=roles.weight, exposure=roles.exposure)
    save(model, output)
    result.model = str(output)
    result.record_reading(opened.file, opened.table.rows, opened.preparation, roles.amounts)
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


class _Opened(NamedTuple):
    table: TrainingTable
    file: TableFile
    preparation: Preparation


@contextmanager
def _open_table(path: Path, wanted: Sequence[str], options: TrainOptions) -> Iterator[_Opened]:
    threads = thread_count(options.jobs)
    # A small number may be a position, and a larger one, such as a year, is a name.
    expected = Expected([name for name in wanted if not (name.isdigit() and len(name) < 4)])
    with ExitStack() as stack:
        file = stack.enter_context(open_table(path, options.reading, expected, threads))
        targets, roles, codes = _find_columns(file, wanted, options)
        kept = (roles.group, roles.moment, *roles.amounts)
        inputs = [
            n for n in file.names if n not in targets and (n in kept or n not in roles.dropped)
        ]
        file.load(
            [*inputs, *targets],
            [*codes, *(roles.text or ()), *targets * (options.task == "classification")],
        )
        workers: Workers = LocalWorkers(threads)
        if options.scheduler:
            workers = stack.enter_context(Cluster.at(options.scheduler))
            if file.source.needs_sharing:
                file.source.share(stack.enter_context(scratch_folder(path.absolute().parent)))
        dataset = Dataset.of(
            workers, tables.partitions(file, inputs, targets), options.memory_limit
        )
        if dataset.streams:
            file.database.make_room(len(inputs), _STREAMED_MEGABYTES)
        guidance = tables.guidance_for(
            file,
            options.reading,
            roles=dict.fromkeys(roles.text or (), Role.TEXT)
            | dict.fromkeys(codes, Role.CODES)
            | dict.fromkeys(roles.amounts, Role.NUMBER),
            target=_TARGET_ROLES[options.task],
        )
        dataset, preparation = prepare(dataset, guidance)
        if roles.moment and preparation.inputs[roles.moment].spelling.kind == "text":
            raise ValueError(
                f"--time-column needs dates or numbers, and {roles.moment!r} has text."
            )
        if roles.image:
            dataset = dataset.map(partial(rows_beside_file, path, [roles.image]))
        if isinstance(dataset.content, Rows):
            # The rows are in memory, so DuckDB's copy can be freed before the fits.
            stack.close()
        yield _Opened(TrainingTable(dataset, roles, targets), file, preparation)


def _find_columns(
    file: TableFile, target: Sequence[str], options: TrainOptions
) -> tuple[list[str], Roles, list[str]]:
    """The targets, the other columns that were named, and those that hold codes."""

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
    return targets, roles, find([*options.categorical, options.image, group])
