"""A table with its targets, and whatever else goes along with each row."""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from axonal.data.containers import as_table
from axonal.data.table import Table, is_missing, joined, missing_cells
from axonal.engine.buffers import Array


class Rows(NamedTuple):
    """Rows to learn from, or to score on."""

    table: Table
    targets: dict[str, Array]
    weights: Array | None = None
    groups: Array | None = None
    exposure: Array | None = None
    flat: bool = True
    """Whether a single target counts as a vector, and not as a matrix of one column."""

    @staticmethod
    def of(
        X: object,
        y: ArrayLike,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> "Rows":
        """From what a user hands to `fit`."""
        table = as_table(X)
        values = target_array(y, table.rows)
        targets = (
            {"y": values} if values.ndim == 1 else {f"y{n}": v for n, v in enumerate(values.T, 1)}
        )
        if isinstance(weights, Real):
            weights = np.full(table.rows, weights)
        beside = (
            _for_each_row("sample_weight", weights, table.rows),
            _for_each_row("groups", groups, table.rows),
            _for_each_row("exposure", exposure, table.rows),
        )
        return Rows(table, targets, *beside, flat=values.ndim == 1)

    @property
    def columns(self) -> list[Array]:
        """The inputs and then the targets. Text comes as objects in both."""
        targets = (y.astype(object) if y.dtype.kind == "U" else y for y in self.targets.values())
        return [*self.table.columns.values(), *targets]

    @property
    def y(self) -> Array:
        """The targets as one array."""
        columns = list(self.targets.values())
        return columns[0] if self.flat and len(columns) == 1 else np.column_stack(columns)

    def take(self, mask: Array) -> "Rows":
        """The rows for which `mask` is true."""
        if mask.all():
            return self
        weights, groups, exposure = (
            v if v is None else v[mask] for v in (self.weights, self.groups, self.exposure)
        )
        targets = {name: y[mask] for name, y in self.targets.items()}
        return Rows(self.table.take(mask), targets, weights, groups, exposure, self.flat)

    def labelled(self) -> "Rows":
        """Without the rows in which a target is missing."""
        gaps = [missing_cells(y) for y in self.targets.values()]
        return self.take(~np.any(gaps, axis=0)) if gaps else self

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        """The rows of all the parts, in order."""
        tables, targets, weights, groups, exposure, flat = zip(*parts, strict=True)
        return Rows(
            Table.join(tables),
            {name: joined([each[name] for each in targets]) for name in targets[0]},
            None if weights[0] is None else joined(weights),
            None if groups[0] is None else joined(groups),
            None if exposure[0] is None else joined(exposure),
            flat[0],
        )


def target_array(y: ArrayLike, rows: int) -> Array:
    """A vector or a matrix with that many rows."""
    targets = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if targets.dtype.kind == "U" and isinstance(y, list) and any(map(is_missing, y)):
        targets = np.array(y, object)  # NumPy would have made NaN a word.
    if targets.ndim not in (1, 2) or len(targets) != rows or not targets.size:
        raise ValueError(
            f"Found input with inconsistent numbers of samples: X has {rows} rows, and y the "
            f"shape {targets.shape}."
        )
    return targets


def _for_each_row(name: str, values: ArrayLike | None, rows: int) -> Array | None:
    array = None if values is None else np.asarray(values)
    if array is not None and array.shape != (rows,):
        raise ValueError(
            f"{name} needs one value for each of the {rows} rows, not the shape {array.shape}."
        )
    return array
