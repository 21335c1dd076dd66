"""All that a fit needs to know, from one pass, before it streams a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from axonal.data.columns.survey import Survey, sample_mask
from axonal.data.rows import Rows
from axonal.data.splitting.folds import FEWEST_FOLDS, MOST_HELD_OUT
from axonal.data.splitting.keys import Lowest, hashed_keys, most_kept, random_keys
from axonal.engine.buffers import Array
from axonal.models.tabular.targets import Task
from axonal.models.tabular.targets.summary import Summary


class Overview(NamedTuple):
    """The columns, the targets of each ensemble, and the rows to validate on."""

    survey: Survey
    summaries: list[Summary]
    held_out: Lowest
    keys: Array
    """Those of the survey's sample."""

    @staticmethod
    def of(task: Task, seed: int, shape: tuple[int, int], rows: Rows, number: int) -> "Overview":
        """Of one partition of a table of that `shape`."""
        total, columns = shape
        sampled = sample_mask(rows.table.rows, number, total, columns)
        most = most_kept(min(total // FEWEST_FOLDS, 2 * MOST_HELD_OUT), columns)
        keys = validation_keys(seed, rows, number)
        candidates = keys
        if rows.groups is None:
            # The lowest keys of the whole table are all but certain to lie below this. Else each
            # partition would keep as many rows as the table needs, until they are merged.
            highest = (most + 6 * most**0.5 + 20) / total
            candidates = np.where(keys < highest, keys, np.inf)
        return Overview(
            Survey.of(rows, sampled),
            [task.summarized(Summary(y, rows.weights), sampled) for y in task.split(rows)],
            Lowest.of(rows, candidates, most),
            keys[sampled],
        )

    @staticmethod
    def merge(task: Task, overviews: Sequence["Overview"]) -> "Overview":
        surveys, summaries, held_out, keys = zip(*overviews, strict=True)
        merged = [
            task.summarized(Summary.join(each), None) for each in zip(*summaries, strict=True)
        ]
        return Overview(Survey.merge(surveys), merged, Lowest.merge(held_out), np.concatenate(keys))


def validation_keys(seed: int, rows: Rows, number: int) -> Array:
    """The rows with the lowest are held out. A group has one key."""
    if rows.groups is None:
        return random_keys(seed, rows, number)
    return hashed_keys([rows.groups], seed)
