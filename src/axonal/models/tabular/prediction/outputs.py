"""Takes a table through the encoding and the ensembles, a block of rows at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.table import Table
from axonal.engine.buffers import Array, round_up
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.training.backend import thread_count
from axonal.training.threads import map_in_threads

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# Encoding has a fixed cost for each column of a block, during which other threads cannot encode.
_FEWEST_THREAD_ROWS = 4096


def outputs(
    encoding: Encoding,
    ensembles: Sequence[FittedEnsemble],
    table: Table | Array,
    device: str,
    n_jobs: int | None,
) -> Array:
    """Of all ensembles, side by side. A table is encoded once for all of them, if it is not yet.

    A float64 matrix is computed in float64, for finite differences; all else in float32.
    """
    if isinstance(table, np.ndarray):
        return _side_by_side(ensembles, table, device, n_jobs).astype(np.float64)
    dtype = _FLOAT64 if table.is_precise else _FLOAT32

    def of_block(rows: slice, jobs: int | None) -> Array:
        return _side_by_side(ensembles, encoding.encode(table, dtype, rows), device, jobs)

    blocks, most = list(encoding.blocks(table)), table.rows // _FEWEST_THREAD_ROWS
    # A GPU, and the network that looks at photos, work on one block at a time.
    if most < 2 or device != "cpu" or encoding.photos or (threads := thread_count(n_jobs)) == 1:
        return np.concatenate([of_block(rows, n_jobs) for rows in blocks], dtype=np.float64)
    # While one thread encodes its block, the others run the networks on theirs.
    workers = min(threads, most)
    ends = np.linspace(0, table.rows, round_up(len(blocks), workers) + 1).astype(int).tolist()
    blocks = [slice(*pair) for pair in pairwise(ends)]
    found = map_in_threads(partial(of_block, jobs=threads // workers), blocks, workers)
    return np.concatenate(found, dtype=np.float64)


def encoded_blocks(encoding: Encoding, table: Table | Array) -> Iterator[tuple[slice, Array]]:
    """The places of each block's rows, and its inputs. Rows may be encoded already."""
    if isinstance(table, np.ndarray):
        yield slice(None), table
    else:
        for rows in encoding.blocks(table):
            yield rows, encoding.encode(table, _FLOAT64 if table.is_precise else _FLOAT32, rows)


def _side_by_side(
    ensembles: Sequence[FittedEnsemble], inputs: Array, device: str, n_jobs: int | None
) -> Array:
    parts = [each.predictor(inputs.dtype, device)(inputs, n_jobs) for each in ensembles]
    return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]


def slopes(
    encoding: Encoding, ensembles: Sequence[FittedEnsemble], device: str, table: Table
) -> Array:
    """Of those outputs in the table's columns: (rows, outputs, columns)."""
    predictors, blocks = [each.predictor(_FLOAT64, device) for each in ensembles], []
    for rows in encoding.blocks(table):
        inputs = encoding.encode(table, _FLOAT64, rows)
        parts = [encoding.pull_back(table, rows, each.jacobian(inputs)) for each in predictors]
        blocks.append(np.concatenate(parts, axis=1))
    return np.concatenate(blocks)
