"""Gives the levels that are new to a fitted model codes, and vectors to learn."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import MOST_LEVELS, Category, Column, NumberLevels, Quantity
from axonal.data.table import Table, as_numbers
from axonal.engine.buffers import Array
from axonal.models.tabular.networks.branches import branches
from axonal.models.tabular.networks.layers import TableInput
from axonal.nn.network import Network


def with_new_levels(encoding: Encoding, table: Table) -> Encoding:
    """As in a fit, a level needs two rows. The old ones keep their codes."""

    def extended(column: Column) -> Column:
        if isinstance(column, Quantity) and column.category and column.field.has_codes:
            return replace(column, category=_extended(column.category, table))
        return _extended(column, table) if isinstance(column, Category) else column

    return replace(encoding, columns=list(map(extended, encoding.columns)))


def _extended(category: Category, table: Table) -> Any:
    if not category.has_vectors:
        return category
    cells = table.columns[category.name]
    unseen, counts = cells[category.codes(cells, unseen=-1) < 0], Counter[Any]()
    if isinstance(category, NumberLevels):
        counts.update(number for number in as_numbers(unseen).tolist() if np.isfinite(number))
    else:
        counts.update(map(category.level, unseen.tolist()))
    room = MOST_LEVELS - len(category.levels)
    new = [level for level, count in counts.most_common(room) if count > 1]
    assert category.shares is not None
    # Their share of all rows so far is not known, and is at most that of the rarest old level.
    shares = np.pad(category.shares, (0, len(new)), "minimum")
    levels, added = [*category.levels, *new], category.added + len(new)
    spellings = Counter(cell for cell in unseen.tolist() if type(cell) is str)
    written = [
        s
        for s, n in spellings.items()
        if n > 1 and s not in counts and counts[category.level(s)] > 1
    ]
    written = [*category.written, *written]
    return replace(category, levels=levels, shares=shares, written=written, added=added)


def with_new_vectors(network: Network, encoding: Encoding) -> Network:
    """A copy for that encoding. A new level starts with the vector of an unknown one."""
    added, known = [category.added for category in encoding.categories], network.weights_by_key()
    found = {layer for each in branches(network.layers) for layer in each.layers}
    inputs = [layer for layer in found if isinstance(layer, TableInput)]
    grown: dict[int, Any] = {id(layer): replace(layer, added=added) for layer in inputs}
    tables: dict[tuple[int, str], Array] = {}
    for layer in inputs:
        for name, rows in layer.rows_for(added).items():
            tables[id(layer), name] = known[id(layer), name][rows]
    # The copy takes the grown layers for copies that it has made already.
    layers = deepcopy(network.layers, grown)
    return Network(layers, network.inputs, np.float32, list((known | tables).values()))
