"""Dask DataFrames in and out. Only workers ever see their rows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from axonal.data.datasets.partitions import Partitions
from axonal.data.rows import Rows
from axonal.data.table import Table, check_width
from axonal.engine.buffers import Array


def frame_partitions(client: Any, frame: Any, y: Any, metadata: Mapping[str, Any]) -> Partitions:
    """The targets and the `metadata` are Dask collections or names."""
    import dask.dataframe as dd
    from dask.delayed import delayed

    others: list[Any] = []
    named: list[Hashable] = []
    for role, given in {"y": y, **metadata}.items():
        if not isinstance(given, dd.Series | dd.DataFrame):
            names = given if isinstance(given, list) else [given]
            if not all(isinstance(name, Hashable) and name in frame.columns for name in names):
                raise ValueError(
                    f"With a Dask DataFrame, {role} must be a Dask Series or name its columns, "
                    f"which are {list(frame.columns)[:20]}."
                )
            given, named = frame[given], [*named, *names]
        if given.npartitions != frame.npartitions:
            raise ValueError(f"X has {frame.npartitions} partitions, {role} {given.npartitions}.")
        others.append(given)
    frame = frame.drop(columns=named)
    check_width(len(frame.columns))
    # If Dask optimised them separately, a shuffle could run twice and order the rows differently.
    pieces = [each.to_delayed(optimize_graph=False) for each in (frame, *others)]
    part = delayed(partial(_part, list(metadata)))
    parts = client.compute([part(*each) for each in zip(*pieces, strict=True)])
    lengths = client.gather(client.map(lambda rows: rows.table.rows if rows else 0, parts))
    if not any(lengths):
        raise ValueError("The Dask DataFrame has no rows.")
    return Partitions(
        [part for part, length in zip(parts, lengths, strict=True) if length],
        list(filter(None, lengths)),
        len(frame.columns),
    )


def _part(roles: list[str], frame: Any, y: Any, *others: Any) -> Rows | None:
    metadata = dict(zip(roles, others, strict=True))
    for role, values in {"y": y, **metadata}.items():
        if not values.index.equals(frame.index):
            raise ValueError(f"The partitions of X and {role} do not have the same index.")
    return Rows.of(frame, y, **metadata) if len(frame) else None


def map_rows(
    function: Callable[[Any], Array], frame: Any, names: str | Sequence[Any], dtype: DTypeLike
) -> Any:
    """A lazy Series of that name, or a DataFrame of those columns, with the frame's index."""
    import pandas as pd  # type: ignore[import-untyped]
    from dask.delayed import delayed

    index = frame._meta.index
    dtype = object if np.dtype(dtype).kind == "U" else dtype
    meta = (
        pd.Series(index=index, name=names, dtype=dtype)
        if isinstance(names, str)
        else pd.DataFrame(index=index, columns=list(names), dtype=dtype)
    )
    # As a task of its own, the model goes to each worker once.
    shared = delayed(partial(_labelled, function, meta), pure=False, traverse=False)
    return frame.map_partitions(_apply, shared, meta=meta)


def _apply(frame: Any, function: Callable[[Any], Any]) -> Any:
    return function(frame)


def _labelled(function: Callable[[Table], Array], meta: Any, frame: Any) -> Any:
    if not len(frame):
        return meta
    if meta.ndim == 1:
        return type(meta)(function(frame), frame.index, meta.dtype, meta.name)
    return type(meta)(function(frame), frame.index, meta.columns, meta.dtypes.iloc[0])
