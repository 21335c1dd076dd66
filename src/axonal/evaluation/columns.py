"""A table's columns as plain numbers, for the checks and the baseline that need no network."""

from typing import NamedTuple

from axonal.data.columns.specification import Category, Column, Quantity
from axonal.data.levels import spelt
from axonal.data.table import Table, as_numbers
from axonal.engine.buffers import Array
from axonal.models.base.row_values import group_numbers


class Values(NamedTuple):
    """A column's numbers or seconds, with NaN for a gap, or else the numbers of its levels."""

    numbers: Array
    are_levels: bool

    @staticmethod
    def of(table: Table, column: Column) -> "Values":
        """An input, as a model has read it."""
        cells = table.columns[column.name]
        if isinstance(column, Quantity):
            return Values(column.numbers(cells), False)
        level = column.level if isinstance(column, Category) else spelt
        return Values(group_numbers(cells, level).astype(float), True)

    @staticmethod
    def of_target(y: Array, is_class: bool) -> "Values":
        """Classes count as levels."""
        return Values(as_numbers(group_numbers(y, spelt) if is_class else y), is_class)


def holds_times(column: Column | None) -> bool:
    """Whether the column was read as dates."""
    return isinstance(column, Quantity) and column.is_time
