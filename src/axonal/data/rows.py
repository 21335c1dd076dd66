"""A table with its targets, and whatever else goes along with each row."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from axonal.data.containers import as_table
from axonal.data.table import Table, is_missing, joined, missing_cells
from axonal.engine.buffers import Array

_OWN_ROLES = ("weights", "groups", "exposure")


class Rows(NamedTuple):
    """Rows to learn from, or to score on."""

    table: Table
    targets: dict[str, Array]
    weights: Array | None = None
    groups: Array | None = None
    exposure: Array | None = None
    flat: bool = True
    """Whether a single target counts as a vector, and not as a matrix of one column."""
    extras: Mapping[str, Array] = {}
    """Any further values for each row, such as an "offset"."""

    @staticmethod
    def of(X: object, y: ArrayLike, weights: Any = None, **beside: ArrayLike | None) -> "Rows":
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
            for role, given in {"weights": weights, **beside}.items()
            if given is not None
        }
        return Rows(table, targets, flat=values.ndim == 1).with_beside(arrays)

    @property
    def beside(self) -> dict[str, Array]:
        """The weights, groups, exposure and extras, as far as there are any."""
        own = {role: getattr(self, role) for role in _OWN_ROLES}
        return {role: v for role, v in {**own, **self.extras}.items() if v is not None}

    def with_beside(self, values: Mapping[str, Array]) -> "Rows":
        """With these in place of those entries of `beside`."""
        extras = self.beside | dict(values)
        own: dict[str, Any] = {role: extras.pop(role, None) for role in _OWN_ROLES}
        return self._replace(**own, extras=extras)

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
        """The targets as one array."""
        columns = list(self.targets.values())
        return columns[0] if self.flat and len(columns) == 1 else np.column_stack(columns)

    def take(self, mask: Array) -> "Rows":
        """The rows for which `mask` is true."""
        if mask.all():
            return self
        targets = {name: y[mask] for name, y in self.targets.items()}
        taken = self._replace(table=self.table.take(mask), targets=targets)
        return taken.with_beside({role: v[mask] for role, v in self.beside.items()})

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
        """The rows of all the parts, in order."""
        first, table = parts[0], Table.join([part.table for part in parts])
        targets = {name: joined([part.targets[name] for part in parts]) for name in first.targets}
        beside = {role: joined([part.beside[role] for part in parts]) for role in first.beside}
        return first._replace(table=table, targets=targets).with_beside(beside)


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
