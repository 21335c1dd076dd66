"""Opens a labelled table, or a folder of photos as a table of paths and classes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from axonal.data.columns.photos import rows_beside_file
from axonal.data.opening import open_dataset
from axonal.data.preparing import Opened
from axonal.data.rows import Rows
from axonal.evaluation.labelled import LabelledTable, Roles, sample_share, sampled
from axonal.training.backend import thread_count
from axonal.training.distributed.cluster import Cluster
from axonal.training.distributed.workers import LocalWorkers
from axonal.workflows.options import TrainOptions
from axonal.workflows.targets import Counts, class_names, count_values, merge_counts

_SAMPLE_ROWS = 100_000


@contextmanager
def open_labelled(
    path: Path, targets: Sequence[str], options: TrainOptions
) -> Iterator[tuple[LabelledTable, Counts]]:
    """The rows that have targets, and how often each target's values occur.

    With no `targets`, the path is a folder with a sub-folder of images for each class.
    """
    if not targets:
        from axonal.workflows.photos import open_folder

        yield labelled(*open_folder(path))
        return
    threads = thread_count(options.jobs)
    with (
        Cluster.at(options.scheduler)
        if options.scheduler
        else nullcontext(LocalWorkers(threads)) as workers,
        open_dataset(
            path,
            list(targets) if len(targets) > 1 else targets[0],
            replace(options.reading, column_types=options.column_types()),
            workers,
            task=options.implied_task(),
            drops_unlabelled=True,
            threads=threads,
            memory_limit=options.memory_limit,
        ) as opened,
    ):
        roles = _roles(opened, options)
        if roles.image:
            dataset = opened.dataset.map(partial(rows_beside_file, path, [roles.image]))
            opened = opened._replace(dataset=dataset)
        yield labelled(opened, roles)


def _roles(opened: Opened, options: TrainOptions) -> Roles:
    found: list[Any] = []
    for option in ("group", "time_column", "weight", "exposure", "image", "offset", "censored"):
        name = getattr(options, option)
        found.append(name and opened.find(name))
        if found[-1] in opened.origin.targets:
            raise ValueError(f"The target cannot also be --{option.replace('_', '-')}.")
    group, time, *others = found
    roles = Roles(group, time, list(map(opened.find, options.drop)), *others)
    if (image := roles.image) is not None and image in (time, *roles.left_out):
        raise ValueError(f"{image!r} cannot be --image and have another role too.")
    return roles


def labelled(opened: Opened, roles: Roles) -> tuple[LabelledTable, Counts]:
    """Looks once at all rows. Of a table that is not in this process, it fetches only a sample."""
    look = partial(_look, sample_share(opened.dataset, _SAMPLE_ROWS))
    found = opened.dataset.map(roles.weighed).ask(look, _merge_looks)
    if found is None:
        raise roles.no_rows(list(opened.origin.targets))
    sample, rows, counts = found
    return LabelledTable(opened, roles, sample, rows), counts


def _look(share: float, rows: Rows, number: int) -> tuple[Rows, int, Counts]:
    return sampled(share, rows, number), rows.table.rows, count_values(rows)


def _merge_looks(looks: Sequence[tuple[Rows, int, Counts]]) -> tuple[Rows, int, Counts]:
    samples, lengths, counts = zip(*looks, strict=True)
    return Rows.join(samples), sum(lengths), merge_counts(counts)


def with_classes(table: LabelledTable, classes: Mapping[str, list[Any]]) -> LabelledTable:
    """Gives each of these classes one name in all rows."""
    rename = partial(_renamed, classes)
    opened = table.opened._replace(dataset=table.opened.dataset.map(rename))
    return table._replace(opened=opened, sample=rename(table.sample))


def _renamed(classes: Mapping[str, list[Any]], rows: Rows) -> Rows:
    named = {name: class_names(rows.targets[name], each) for name, each in classes.items()}
    return rows._replace(targets=rows.targets | named)
