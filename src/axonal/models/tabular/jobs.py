"""What a tabular estimator is asked to fit, and where: a table, a file or a Dask DataFrame."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from sklearn.base import is_classifier

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.spelling import Spelling
from axonal.data.dask_frames import frame_partitions
from axonal.data.options import ReadOptions
from axonal.data.partitions import Part, Partitions
from axonal.data.table import Table, as_table
from axonal.training.backend import thread_count
from axonal.training.distributed.cluster import Cluster
from axonal.training.distributed.workers import LocalWorkers, Workers


class Job(NamedTuple):
    workers: Workers
    rows: Part | Partitions
    validation: tuple[Any, Any] | None = None
    """`X_val` and `y_val`."""
    encoding: Encoding | None = None
    """That of these very rows, if it is known already."""

    def then(self, step: Callable[[Part], Part]) -> "Job":
        rows = self.rows
        return self._replace(rows=step(rows) if isinstance(rows, Part) else rows.then(step))

    @property
    def targets(self) -> int:
        """`y` must have been checked."""
        rows = self.rows
        return rows.y.size // len(rows.y) if isinstance(rows, Part) else rows.targets

    def of_target(self, index: int) -> "Job":
        job = self.then(partial(_one_target, index))
        if isinstance(job.rows, Partitions):
            job = job._replace(rows=replace(job.rows, targets=1))
        if self.validation:
            X_val, y_val = self.validation
            job = job._replace(validation=(X_val, np.asarray(y_val)[:, index]))
        return job


def _one_target(index: int, part: Part) -> Part:
    return part._replace(y=part.y[:, index])


def is_path(X: Any) -> bool:
    return isinstance(X, str | os.PathLike)


@contextmanager
def open_job(model: Any, X: Any, y: Any, weights: Any, groups: Any) -> Iterator[Job]:
    if y is None and (is_dask_dataframe(X) or is_path(X)):
        raise ValueError("y must name the column to predict.")
    if is_dask_dataframe(X):
        cluster = Cluster.current()
        yield Job(cluster, frame_partitions(cluster.client, X, y, weights, groups))
    elif is_path(X):
        from axonal.data.files.reading import open_table

        with open_table(X, ReadOptions()) as file:
            rows = _file_partitions(model, file, y, weights, groups)
            yield Job(LocalWorkers(thread_count(model.n_jobs)), rows)
    else:
        yield Job(LocalWorkers(thread_count(model.n_jobs)), Part(as_table(X), y, weights, groups))


def _file_partitions(model: Any, file: Any, y: Any, weights: Any, groups: Any) -> Partitions:
    targets = y if isinstance(y, list) and y else [y]
    kinds: dict[str, str | None] = {}
    for role, names, kind in (
        ("groups", [groups], "text"),
        ("sample_weight", [weights], "number"),
        ("y", targets, "class" if is_classifier(model) else "number"),
    ):
        for name in (name for name in names if name is not None):
            if not isinstance(name, str) or name not in file.names:
                raise ValueError(f"With a file, {role} must name its columns: {file.names[:20]}.")
            kinds[name] = kind
    inputs = [name for name in file.names if name not in kinds]
    categorical = categorical_names(model.categorical_features, inputs)
    kinds |= {name: "text" if name in categorical else None for name in inputs}
    step = partial(_file_part, inputs, y, weights, groups, is_classifier(model))
    return file.partitions(kinds, len(targets)).then(step)


def _file_part(
    inputs: list[str], y: Any, weights: Any, groups: Any, is_class: bool, table: Table
) -> Part:
    columns = table.columns
    targets = [columns[name] for name in (y if isinstance(y, list) else [y])]
    if is_class:  # A file's numbers are read as floats.
        targets = [v.astype(int) if v.dtype.kind == "f" and _is_whole(v) else v for v in targets]
    return Part(
        table._replace(columns={name: columns[name] for name in inputs}),
        np.column_stack(targets) if isinstance(y, list) else targets[0],
        columns.get(weights),
        columns.get(groups),
    )


def _is_whole(values: Any) -> bool:
    return bool(np.isfinite(values).all() and (values == values.round()).all())


def file_batches(path: Any, encoding: Encoding) -> Iterator[Table]:
    """The columns that a model reads."""
    from axonal.data.files.reading import open_table

    with open_table(path, ReadOptions()) as file:
        if not encoding.named:
            raise ValueError(
                "The model was fitted on a matrix, so it cannot find a file's columns."
            )
        encoding.check_names(file.names)
        yield from (table for table, _ in file.batches(encoding.kinds, Spelling(), ()))


def categorical_names(features: Sequence[Any] | None, names: Sequence[str]) -> set[str]:
    found = set()
    for given in () if features is None else features:
        is_position = isinstance(given, Integral) and not isinstance(given, bool | np.bool_)
        if str(given) not in names and not (is_position and 0 <= int(given) < len(names)):
            raise ValueError(
                f"categorical_features has {given!r}, which is no name or position of a column."
            )
        found.add(str(given) if str(given) in names else names[given])
    return found
