"""An encoding for training, which gives the rows that it was fitted to their out-of-fold values."""

from dataclasses import dataclass, fields

import numpy as np

from axonal.data.columns.encoding import Encoding, filled
from axonal.data.columns.specification import places_among
from axonal.data.splitting.keys import hashed_keys
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.nn.ops import Tensor, columns, elementwise

# Among more copies than this, a row has little say in what is fitted to them.
_MOST_COPIES = 4


def row_keys(encoding: Encoding, table: Table, rows: Array | slice) -> Array:
    """Equal for rows with equal cells, in any partition."""
    return hashed_keys([table.columns[name][rows] for name in encoding.needed], 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingEncoding(Encoding):
    """It holds values of single rows, so no model may keep it."""

    keys: Array
    """Of those rows, sorted."""
    unseen: list[Array]
    """Their out-of-fold features: of each text, and then of each statistic."""
    by_cells: bool
    """Whether the keys are `row_keys`, as a stream needs, and not places in the table."""

    @staticmethod
    def of(encoding: Encoding, keys: Array, unseen: list[Array], by_cells: bool) -> Encoding:
        """Gives `encoding` itself if nothing in it was fitted to the targets."""
        if not unseen:
            return encoding
        keys, firsts, copies = np.unique(keys, return_index=True, return_counts=True)
        if not (is_rare := copies <= _MOST_COPIES).any():
            return encoding
        own = (getattr(encoding, field.name) for field in fields(encoding))
        unseen = [values[:, firsts[is_rare]] for values in unseen]
        return TrainingEncoding(*own, keys=keys[is_rare], unseen=unseen, by_cells=by_cells)

    @property
    def source_width(self) -> int:
        """The out-of-fold statistics are sources too."""
        return super().source_width + sum(len(each.scales) for each in self.statistics)

    def _statistics(self, x: Tensor) -> Tensor:
        given = columns(x, super().source_width, x.width)
        return elementwise(filled, [None, None], given, super()._statistics(x))

    def fitted_values(self, table: Table, rows: slice) -> list[Array]:
        """Only rows that are not known get those of the encoding's own fit."""
        numbers = np.arange(rows.start, rows.stop)
        places = places_among(self.keys, row_keys(self, table, rows) if self.by_cells else numbers)
        values, is_new = [each[:, places - 1] for each in self.unseen], places == 0
        if is_new.any():
            cells = {name: table.columns[name][numbers[is_new]] for name in self.needed}
            others = Table(cells, int(is_new.sum()))
            found = super().fitted_values(others, slice(0, others.rows))
            missing = [np.nan] * len(self.statistics)  # `_statistics` looks these up.
            for each, own in zip(values, [*found, *missing], strict=True):
                each[:, is_new] = own
        return values
