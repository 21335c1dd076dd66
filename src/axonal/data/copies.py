"""Copies of a table in which a column is replaced, to tell what each column does."""

from collections.abc import Iterator, Mapping

import numpy as np

from axonal.data.table import Table
from axonal.engine.buffers import Array

_STACK_CELLS = 1 << 20


def with_each_replaced(table: Table, others: Mapping[str, Array]) -> Iterator[tuple[int, Table]]:
    """Yields stacked copies of the table, each with one column taken from `others`.

    They come a few at a time, together with the number of copies in the stack.
    """
    names = list(others)
    length = max(1, _STACK_CELLS // (table.rows * len(table.columns)))
    for start in range(0, len(names), length):
        replaced = names[start : start + length]
        columns = {name: np.tile(cells, len(replaced)) for name, cells in table.columns.items()}
        for place, name in enumerate(replaced):
            columns[name][place * table.rows : (place + 1) * table.rows] = others[name]
        yield len(replaced), table._replace(columns=columns, rows=table.rows * len(replaced))


def with_each_value(table: Table, name: str, values: Array) -> Table:
    """Stacks a copy of the table for each value, which all its rows get in that column."""
    columns = {other: np.tile(cells, len(values)) for other, cells in table.columns.items()}
    columns[name] = values.repeat(table.rows)
    return table._replace(columns=columns, rows=len(values) * table.rows)
