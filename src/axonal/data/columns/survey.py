"""What one pass learns of a table too large to hold. The surveys of its partitions add up."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.learning import learn_column, tally_for
from axonal.data.rows import Rows
from axonal.data.schema.tally import Tally
from axonal.data.splitting.keys import most_kept
from axonal.engine.buffers import Array

_SAMPLE_ROWS = 100_000


def sample_mask(length: int, number: int, rows: int, columns: int) -> Array:
    """Which rows of this partition belong to a random sample of the whole table."""
    count = min(length, math.ceil(length * most_kept(_SAMPLE_ROWS, columns) / rows))
    mask = np.zeros(length, bool)
    mask[np.random.default_rng(number).choice(length, count, replace=False)] = True
    return mask


class Survey(NamedTuple):
    """A random sample of the rows, and a tally of each column."""

    sample: Rows
    tallies: dict[str, Tally]
    rows: int

    @staticmethod
    def of(rows: Rows, sampled: Array) -> "Survey":
        table = rows.table
        assert table.fields is not None
        tallies = {name: tally_for(table.fields[name], v) for name, v in table.columns.items()}
        return Survey(rows.take(sampled), tallies, table.rows)

    @staticmethod
    def merge(surveys: Sequence["Survey"]) -> "Survey":
        samples, tallies, rows = zip(*surveys, strict=True)
        merged = {name: Tally.merge([each[name] for each in tallies]) for name in tallies[0]}
        return Survey(Rows.join(samples), merged, sum(rows))

    def encoding(self) -> Encoding:
        """Ranges, gaps and levels come from all rows, and quantiles from the sample."""
        table = self.sample.table
        assert table.fields is not None
        columns = [
            learn_column(name, table.fields[name], tally, table.columns[name])
            for name, tally in self.tallies.items()
        ]
        return Encoding(columns, table.named)
