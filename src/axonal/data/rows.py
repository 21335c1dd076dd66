"""A table with its targets, and whatever else goes along with each row."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from axonal.data.containers import as_table
from axonal.data.table import Table, is_missing, joined, missing_cells
from axonal.engine.buffers import Array


class Rows(NamedTuple):
    """Rows to learn from, or to score on."""

    table: Table
    targets: dict[str, Array]
    metadata: Mapping[str, Array] = {}
    """Further values for each row, by role: "weights", "groups", "offset" and so on."""
    flat: bool = True
    """Whether a single target counts as a vector, and not as a matrix of one column."""

    @staticmethod
    def of(X: object, y: ArrayLike, weights: Any = None, **metadata: ArrayLike | None) -> "Rows":
        """From what a user hands to `fit`."""
        table = as_table(X)
        values = target_array(y, table.rows)
        targets = (
            {"y": values} if values.ndim == 1 else {f"y{n}": v for n, v in enumerate(values.T, 1)}
        )
        if isinstance(weights, Real):
            weights = np.full(table.rows, weights)
        arrays = {
            role: _for_each_row("sample_weight" if role == "weights" else role, given, table.rows)
            for role, given in {"weights": weights, **metadata}.items()
            if given is not None
        }
        return Rows(table, targets, arrays, flat=values.ndim == 1)

    @property
    def weights(self) -> Array | None:
        return self.metadata.get("weights")

    @property
    def groups(self) -> Array | None:
        return self.metadata.get("groups")

    def with_metadata(self, values: Mapping[str, Array]) -> "Rows":
        """With these entries added or replaced."""
        return self._replace(metadata={**self.metadata, **values})

    def with_columns(self, columns: dict[str, Array]) -> "Rows":
        """With these in place of all the table's columns."""
        return self._replace(table=self.table._replace(columns=columns))

    @property
    def columns(self) -> list[Array]:
        """The inputs and then the targets. Text comes as objects in both."""
        targets = (y.astype(object) if y.dtype.kind == "U" else y for y in self.targets.values())
        return [*self.table.columns.values(), *targets]

    @property
    def y(self) -> Array:
        columns = list(self.targets.values())
        return columns[0] if self.flat and len(columns) == 1 else np.column_stack(columns)

    def take(self, mask: Array) -> "Rows":
        if mask.all():
            return self
        targets = {name: y[mask] for name, y in self.targets.items()}
        metadata = {role: values[mask] for role, values in self.metadata.items()}
        return Rows(self.table.take(mask), targets, metadata, self.flat)

    def labelled(self) -> "Rows":
        """Without the rows in which a target is missing."""
        gaps = [missing_cells(y) for y in self.targets.values()]
        return self.take(~np.any(gaps, axis=0)) if gaps else self

    def partly_labelled(self) -> "Rows":
        """Without the rows in which all targets are missing."""
        gaps = [missing_cells(y) for y in self.targets.values()]
        return self.take(~np.all(gaps, axis=0)) if gaps else self

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        first, table = parts[0], Table.join([part.table for part in parts])
        targets = {name: joined([part.targets[name] for part in parts]) for name in first.targets}
        metadata = {
            role: joined([part.metadata[role] for part in parts]) for role in first.metadata
        }
        return Rows(table, targets, metadata, first.flat)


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


def _for_each_row(name: str, values: ArrayLike, rows: int) -> Array:
    array = np.asarray(values)
    if array.shape != (rows,):
        raise ValueError(
            f"{name} needs one value for each of the {rows} rows, not the shape {array.shape}."
        )
    return array
