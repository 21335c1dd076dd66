"""Reads new rows by a fitted model's rules, from whatever holds them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from axonal.data.columns.encoding import Encoding
from axonal.data.containers import as_table
from axonal.data.datasets.sparse_rows import row_blocks
from axonal.data.opening import is_path
from axonal.data.options import ReadOptions
from axonal.data.origin import UNNAMED, Origin
from axonal.data.table import Table, as_numbers
from axonal.engine.buffers import Array
from axonal.models.tabular.targets.offsets import checked_amounts
from axonal.training.backend import thread_count

OFFSET = "(offset)"
"""The name of the offset in a table that is being predicted."""


class Reader(NamedTuple):
    """All of a model's that its reading depends on."""

    encoding: Encoding
    origin: Origin
    options: ReadOptions
    model_name: str
    n_jobs: int | None

    def tables(self, X: Any, offset: Any = None) -> Iterator[Table]:
        """A file or a sparse matrix comes a batch at a time, and any other table at once."""
        if is_path(X):
            yield from self._of_file(X, offset)
        elif sparse.issparse(X):
            start = 0
            if offset is not None:
                offset = checked_amounts("offset", offset, X.shape[0])
            for block in row_blocks(X):
                stop = start + block.shape[0]
                yield self.table(block, None if offset is None else offset[start:stop])
                start = stop
        else:
            yield self.table(X, offset)

    def table(self, X: Any, offset: Any = None) -> Table:
        """Of rows in memory. An `offset`, which may name a column of `X`, becomes `OFFSET`."""
        table = self.encoding.read(X, self.options, self.model_name)
        if offset is None:
            return table
        if isinstance(offset, str):
            if offset not in (columns := as_table(X, [offset]).columns):
                raise ValueError(f"X has no column {offset!r} for the offset.")
            offset = as_numbers(columns[offset])
        values = checked_amounts("offset", offset, table.rows)
        return table._replace(columns=table.columns | {OFFSET: values})

    def _of_file(self, path: Any, offset: Any) -> Iterator[Table]:
        from axonal.data.files.tables import open_input

        if np.ndim(offset):
            raise ValueError("With a file, the offset must name its column.")
        threads = thread_count(self.n_jobs)
        with open_input(path, self.encoding, self.origin, self.options, threads) as source:
            if isinstance(offset, str):
                offset = source.file.find(offset)
                source = source.with_amounts([offset])
            for table, _ in source.batches():
                yield self.table(table, offset)


def offset_to_use(origin: Origin, X: object, given: Any) -> Any:
    """The offset with which to predict, or the name of its column."""
    if origin.offset is None and given is not None:
        raise ValueError("This model was fitted without an offset, so it takes none.")
    if origin.offset is None or given is not None:
        return given
    if isinstance(X, Table):  # Explanations are of the part that was learnt.
        return X.columns.get(origin.offset, 0.0)
    if origin.offset == UNNAMED:
        raise ValueError("This model was fitted with an offset, so it needs one to predict.")
    return origin.offset


def offsets_of(rows: Table | Array) -> Array | None:
    """What a `Reader` has put there, if anything."""
    return rows.columns.get(OFFSET) if isinstance(rows, Table) else None
