"""Opens a labelled table, or a folder of photos as a table of paths and classes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from axonal.data.columns.photos import rows_with_full_paths
from axonal.data.levels import as_text, with_names
from axonal.data.opening import open_dataset
from axonal.data.preparing import Opened
from axonal.data.rows import Rows
from axonal.data.schema.tally import Tally
from axonal.data.table import missing_cells
from axonal.engine.buffers import Array
from axonal.evaluation.labelled import LabelledTable, Roles, sample_share, sampled
from axonal.training.backend import thread_count
from axonal.training.distributed.cluster import Cluster
from axonal.training.distributed.workers import LocalWorkers
from axonal.workflows.options import TrainOptions

Counts: TypeAlias = dict[str, Tally]
"""By target, how often each value occurs."""

MOST_COUNTED = 30_000
"""With this many values, a target has too many for classes."""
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
            dataset = opened.dataset.map(partial(rows_with_full_paths, path, [roles.image]))
            opened = opened._replace(dataset=dataset)
        yield labelled(opened, roles)


def _roles(opened: Opened, options: TrainOptions) -> Roles:
    found: dict[str, Any] = {}
    for option in ("group", "time_column", "weight", "exposure", "image", "offset", "censored"):
        name = getattr(options, option)
        found[option] = name and opened.find(name)
        if found[option] in opened.origin.targets:
            raise ValueError(f"The target cannot also be --{option.replace('_', '-')}.")
    time = found.pop("time_column")
    roles = Roles(time=time, dropped=list(map(opened.find, options.drop)), **found)
    if (image := roles.image) is not None and image in (time, *roles.left_out):
        raise ValueError(f"{image!r} cannot be --image and have another role too.")
    return roles


def labelled(opened: Opened, roles: Roles) -> tuple[LabelledTable, Counts]:
    """Looks once at all rows. Of a table that is not in this process, it fetches only a sample."""
    share = sample_share(opened.dataset, _SAMPLE_ROWS)
    found = opened.dataset.map(roles.weighed).ask(
        lambda rows, number: (sampled(share, rows, number), _count_values(rows)), _merged
    )
    if found is None:
        raise roles.no_rows(list(opened.origin.targets))
    sample, counts = found
    incomplete = opened.dataset.map(_incomplete).count() if len(counts) > 1 else 0
    count = next(iter(counts.values())).rows
    return LabelledTable(opened, roles, sample, count, incomplete), counts


def _count_values(rows: Rows) -> Counts:
    counts = {}
    for name, y in rows.targets.items():
        if y.dtype.kind == "M":
            raise ValueError(
                f"The target {name!r} holds times. Make it a number, such as days after another."
            )
        counts[name] = Tally.of(y, counts_all=True).thinned(MOST_COUNTED)
    return counts


def _incomplete(rows: Rows) -> Rows:
    return rows.take(np.any([missing_cells(y) for y in rows.targets.values()], axis=0))


def _merged(parts: Sequence[tuple[Rows, Counts]]) -> tuple[Rows, Counts]:
    samples, counts = zip(*parts, strict=True)
    merged = {name: Tally.merge([each[name] for each in counts]) for name in counts[0]}
    return Rows.join(samples), merged


def with_classes(table: LabelledTable, classes: Mapping[str, list[Any]]) -> LabelledTable:
    """Gives each of these classes one name in all rows."""

    def renamed(rows: Rows) -> Rows:
        named = {name: class_names(rows.targets[name], each) for name, each in classes.items()}
        return rows._replace(targets=rows.targets | named)

    opened = table.opened._replace(dataset=table.opened.dataset.map(renamed))
    return table._replace(opened=opened, sample=renamed(table.sample))


def class_name(value: object) -> object:
    """A whole number stays one, and any other value becomes text."""
    is_whole = isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0
    return int(value) if is_whole else as_text(value)  # type: ignore[call-overload]


def class_names(values: Array, known: Collection[Any]) -> Array:
    """Gives each value the name of the known class that it spells, if any."""
    if (is_gap := missing_cells(values)).any():
        named = np.full(len(values), None)
        named[~is_gap] = class_names(values[~is_gap], known)
        return named
    names = with_names(values, known, class_name).tolist()
    return np.array(names, object if any(isinstance(name, str) for name in set(names)) else None)
