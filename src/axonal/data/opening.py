"""Opens whatever is to be learnt from, for the commands and for `fit` alike."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from narwhals.dependencies import is_dask_dataframe
from scipy import sparse

from axonal.data.datasets.dask_frames import frame_partitions
from axonal.data.datasets.dataset import Dataset
from axonal.data.datasets.partitions import Partitions
from axonal.data.datasets.sparse_rows import MOST_GIGABYTES, sparse_partitions
from axonal.data.files.header import Expected
from axonal.data.files.scratch import scratch_folder
from axonal.data.options import ReadOptions, find_column
from axonal.data.preparing import Opened, prepare
from axonal.data.rows import Rows

_STREAMED_MEGABYTES = 400


def is_path(X: object) -> bool:
    return isinstance(X, str | os.PathLike)


@contextmanager
def open_dataset(
    X: Any,
    y: Any,
    options: ReadOptions,
    workers: Any,
    *,
    task: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    drops_unlabelled: bool = False,
    threads: int = 1,
    memory_limit: float | None = None,
) -> Iterator[Opened]:
    """A file, a table in memory or a Dask DataFrame, with its cells read as values.

    `task` is "classification", "regression", or None for whichever the targets suggest. `metadata`
    has values for each row, under the names that `Rows.of` gives them. A file stays open for as
    long as it may be streamed. Without `workers`, it is read at once.
    """
    if not is_path(X):
        dataset = _without_file(X, y, metadata or {}, workers, memory_limit)
        yield prepare(dataset, _with_target_renamed(options, X, y), task, drops_unlabelled)
        return
    from axonal.data.files.reading import open_table

    wanted = y if isinstance(y, list) else [y]
    if not all(isinstance(name, str) for name in wanted):
        raise ValueError("With a file, y must name its columns.")
    # A small number may be a position, and a larger one, such as a year, is a name.
    expected = Expected([name for name in wanted if not (name.isdigit() and len(name) < 4)])
    with ExitStack() as stack:
        file = stack.enter_context(open_table(X, options, expected, threads))
        targets = list(dict.fromkeys(map(file.find, wanted)))
        inputs = [name for name in file.names if name not in targets]
        types = {
            file.find(name) if isinstance(name, str) else find_column(name, inputs): kind
            for name, kind in options.column_types.items()
        }
        verbatim = [name for name, kind in types.items() if kind != "number"]
        file.load(file.names, verbatim + targets if task == "classification" else verbatim)
        if workers is not None and workers.keeps_rows and file.source.needs_sharing:
            file.source.share(stack.enter_context(scratch_folder(Path(X).absolute().parent)))
        options = replace(options, column_types=types)
        step = partial(_with_targets, targets, not isinstance(y, list))
        if workers is None:
            dataset = Dataset(workers, step(file.whole(file.names), 0))
        else:
            slices, lengths = zip(*file.slices(file.names, keep_empty=False), strict=True)
            parts = Partitions(slices, lengths, len(file.names), (step,))
            dataset = Dataset.of(workers, parts, memory_limit)
        if dataset.streams:
            file.database.make_room(len(inputs), _STREAMED_MEGABYTES)
        opened = prepare(dataset, options, task, drops_unlabelled, file)
        if isinstance(opened.dataset.content, Rows):
            stack.close()  # Frees DuckDB's copy before the fit.
        yield opened


def _without_file(
    X: Any, y: Any, metadata: Mapping[str, Any], workers: Any, gigabytes: float | None
) -> Dataset[Any]:
    if is_dask_dataframe(X):
        return Dataset.of(workers, frame_partitions(workers.client, X, y, metadata), gigabytes)
    if sparse.issparse(X):
        gigabytes = min(gigabytes or MOST_GIGABYTES, MOST_GIGABYTES)
        return Dataset.of(workers, sparse_partitions(X, y, metadata), gigabytes)
    return Dataset(workers, Rows.of(X, y, **metadata))


def _with_target_renamed(options: ReadOptions, X: Any, y: Any) -> ReadOptions:
    """A single target is called "y", whatever the name of its column."""
    name = y if isinstance(y, str) else getattr(y, "name", None)
    if name in options.column_types and (name is y or name not in getattr(X, "columns", ())):
        types = {"y" if n == name else n: kind for n, kind in options.column_types.items()}
        return replace(options, column_types=types)
    return options


def _with_targets(targets: Sequence[str], flat: bool, piece: Any, number: int) -> Rows:
    table = piece.read()
    return Rows(table, {name: table.columns.pop(name) for name in targets}, flat=flat)
