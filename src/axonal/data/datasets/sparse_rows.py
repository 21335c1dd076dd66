"""A SciPy sparse matrix as partitions, of which only one at a time is dense."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from axonal.data.containers import as_table
from axonal.data.datasets.partitions import Partitions
from axonal.data.rows import Rows
from axonal.data.table import Table, check_width

_BLOCK_CELLS = 4_000_000
MOST_GIGABYTES = 0.2
"""A fit streams a sparse matrix if it would need more memory than this."""


def row_blocks(matrix: Any) -> list[Any]:
    """Runs of rows that are small enough to be made dense."""
    if matrix.ndim != 2:
        return [matrix]
    check_width(matrix.shape[1])
    rows, length = sparse.csr_array(matrix), _BLOCK_CELLS // max(1, matrix.shape[1])
    return [rows[start : start + length] for start in range(0, max(1, rows.shape[0]), length)]


def sparse_partitions(matrix: Any, y: Any, metadata: Mapping[str, Any]) -> Partitions:
    blocks, sources, start = row_blocks(matrix), [], 0
    others = Rows.of(Table({}, matrix.shape[0]), y, **metadata)
    for block in blocks:
        mask = np.zeros(others.table.rows, bool)
        mask[start : start + block.shape[0]] = True
        sources.append((block, others.take(mask)))
        start += block.shape[0]
    lengths = [block.shape[0] for block in blocks]
    return Partitions(sources, lengths, matrix.shape[-1], (_dense,))


def _dense(source: tuple[Any, Rows], number: int) -> Rows:
    block, others = source
    return others._replace(table=as_table(block))
