"""What `fit` is handed, as a dataset of values: a table, a file or a Dask DataFrame."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from narwhals.dependencies import is_dask_dataframe

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.interpreter import Role
from axonal.data.columns.levels import as_texts
from axonal.data.columns.specification import Ignored
from axonal.data.dask_frames import frame_partitions
from axonal.data.dataset import Dataset
from axonal.data.files.header import Expected
from axonal.data.options import ReadOptions
from axonal.data.origin import Origin
from axonal.data.preparing import Guidance, Preparation, prepare
from axonal.data.rows import Rows
from axonal.data.table import as_numbers
from axonal.engine.buffers import Array
from axonal.models.tabular.exposure import per_exposure
from axonal.training.distributed.cluster import Cluster
from axonal.training.distributed.workers import LocalWorkers, Workers

TableLike: TypeAlias = Any
"""A data frame, a matrix, a dict of columns, one or more rows as dicts, or a path."""

Column: TypeAlias = Any
"""Values for each row or, with a file or Dask, the names of the columns that hold them."""


class Reader(NamedTuple):
    """An estimator's settings for reading."""

    options: ReadOptions
    categorical: Sequence[object] | None
    is_class: bool
    threads: int
    memory_limit: float | None
    text: Sequence[object] | None = None


class Beside(NamedTuple):
    """What goes along with each row, apart from its targets."""

    weights: Column = None
    groups: Column = None
    exposure: Column = None


class Opened(NamedTuple):
    """A dataset, and what was done to it."""

    dataset: Dataset[Workers]
    preparation: Preparation
    most_rows: int
    """Before those with a word for a target were left out."""
    origin: Origin | None = None

    def notes(self, encoding: Encoding) -> Iterator[str]:
        """Sentences on what was left out or reinterpreted, for a user to check."""
        dataset, done, most_rows, _ = self
        yield from done.notes()
        yield from encoding.notes()
        for column in encoding.columns:
            if isinstance(column, Ignored):
                yield f"Column {column.name!r} is {column.describe()}."
        if done.drops_targets:
            count = most_rows - done.summary_rows - done.has_units_row - dataset.count()
            yield from [f"Left out {count:,} rows with no target."] * bool(count)


def is_path(X: TableLike) -> bool:
    """Whether it names a file."""
    return isinstance(X, str | os.PathLike)


def is_lazy(X: TableLike) -> bool:
    """Whether results for it are computed only when they are asked for."""
    return is_dask_dataframe(X)


@contextmanager
def open_dataset(reader: Reader, X: TableLike, y: Column, beside: Beside) -> Iterator[Opened]:
    """A file stays open for as long as it may be streamed."""
    if is_path(X):
        with _open_file(reader, X, y, beside) as opened:
            yield opened
        return
    dataset: Dataset[Workers]
    if is_dask_dataframe(X):
        cluster = Cluster.current()
        partitions = frame_partitions(cluster.client, X, y, *beside)
        dataset = Dataset.of(cluster, partitions, reader.memory_limit)
    else:
        dataset = Dataset(LocalWorkers(reader.threads), Rows.of(X, y, *beside))
    roles = _roles(reader, dataset.ask_partition(0, _names) or [])
    target = None if reader.is_class else Role.NUMBER
    guidance = Guidance(reader.options, roles, target, keeps_unlabelled=True)
    prepared, done = prepare(dataset, guidance)
    yield Opened(prepared.map(_as_rates), done, sum(dataset.lengths))


def _names(rows: Rows) -> list[str]:
    return list(rows.table.columns)


@contextmanager
def _open_file(reader: Reader, path: str, y: Column, beside: Beside) -> Iterator[Opened]:
    from axonal.data.files import tables
    from axonal.data.files.reading import open_table

    targets = y if isinstance(y, list) and y else [y]
    weights, groups, exposure = beside
    named = {"y": targets, "sample_weight": [weights], "groups": [groups], "exposure": [exposure]}
    expected = Expected([name for name in targets if isinstance(name, str) and not name.isdigit()])
    with open_table(path, reader.options, expected, reader.threads) as file:
        for role, names in named.items():
            if any(n is not None and not (isinstance(n, str) and n in file.names) for n in names):
                raise ValueError(f"With a file, {role} must name its columns: {file.names[:20]}.")
        others = [name for name in file.names if name not in targets]
        roles = _roles(reader, [name for name in others if name not in beside])
        roles |= {
            n: role
            for n, role in ((weights, Role.NUMBER), (groups, Role.CODES), (exposure, Role.NUMBER))
            if n
        }
        codes = [name for name, role in roles.items() if role != Role.NUMBER]
        file.load(file.names, [*codes, *targets] if reader.is_class else codes)
        partitions = tables.partitions(file, others, targets, flat=not isinstance(y, list))
        workers: Workers = LocalWorkers(reader.threads)
        dataset = Dataset.of(workers, partitions, reader.memory_limit)
        target = Role.CLASS if reader.is_class else Role.NUMBER
        guidance = tables.guidance_for(
            file, reader.options, roles=roles, target=target, keeps_unlabelled=True
        )
        dataset, done = prepare(dataset, guidance)
        origin = replace(tables.origin_of(file, done), weight=weights, exposure=exposure)
        step = partial(_with_roles, beside, reader.is_class)
        yield Opened(dataset.map(step), done, file.source.rows - file.source.empty_rows, origin)


def _as_rates(rows: Rows) -> Rows:
    if rows.exposure is None:
        return rows
    return per_exposure(rows._replace(exposure=None), rows.exposure)


def _with_roles(beside: Beside, is_class: bool, rows: Rows) -> Rows:
    (weights, groups, exposure), columns = beside, rows.table.columns
    inputs = {name: cells for name, cells in columns.items() if name not in beside}
    rows = rows._replace(
        table=rows.table._replace(columns=inputs),
        targets={name: _as_labels(y) if is_class else y for name, y in rows.targets.items()},
        weights=None if weights is None else as_numbers(columns[weights]),
        groups=None if groups is None else columns[groups],
        exposure=None if exposure is None else as_numbers(columns[exposure]),
    )
    return _as_rates(rows)


def _as_labels(y: Array) -> Array:
    """A file's whole numbers come as floats, and its other cells may be of several types."""
    if y.dtype.kind == "f" and np.isfinite(y).all() and not (y % 1).any():
        return y.astype(int)
    return y if y.dtype.kind in "iu" else as_texts(y)


def _roles(reader: Reader, names: Sequence[str]) -> dict[str, Role]:
    texts = dict.fromkeys(_named("text_features", reader.text, names), Role.TEXT)
    codes = _named("categorical_features", reader.categorical, names)
    return texts | dict.fromkeys(codes, Role.CODES)


def _named(parameter: str, listed: Sequence[object] | None, names: Sequence[str]) -> Iterator[str]:
    for given in () if listed is None else listed:
        is_position = isinstance(given, Integral) and not isinstance(given, bool | np.bool_)
        if str(given) not in names and not (is_position and 0 <= given < len(names)):  # type: ignore[operator]
            raise ValueError(
                f"{parameter} has {given!r}, which is no name or position of a column."
            )
        yield str(given) if str(given) in names else names[given]  # type: ignore[call-overload]
