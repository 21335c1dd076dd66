"""Tells the values that are unlike any in training, where a prediction is less reliable."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import Quantity
from axonal.data.levels import without_copies
from axonal.data.table import Table
from axonal.engine.buffers import Array

# Up to this many values, Python compares faster than a call of NumPy starts.
_FEW_ROWS = 32
_MOST_REMEMBERED = 100_000


class OutOfRangeWarning(UserWarning):
    """A column has a level that training did not learn, or a value far outside its range."""


def in_range(encoding: Encoding, by_column: bool, table: Table) -> Array:
    """Whether each row, or each of its cells, is like those of training."""
    places = {column.name: place for place, column in enumerate(encoding.columns)}
    inside = np.ones((table.rows, len(places)), bool)
    for name, _, rows in encoding.unusual_values(table):
        inside[rows, places[name]] = False
    return inside if by_column else np.asarray(inside.all(axis=1))


def usual_range(column: Quantity) -> tuple[float, float]:
    """A value is far if it lies outside the range by more than the range's own width."""
    return 2 * column.low - column.high, 2 * column.high - column.low


class _Screen:
    """Finds the columns that need a closer look, in a few microseconds for one row."""

    def __init__(self, encoding: Encoding) -> None:
        self._bounds = [(c, *usual_range(c)) for c in encoding.quantities]
        names = [c.name for c in encoding.all_categories if getattr(c, "lists_all", True)]
        self._alone = {name: Encoding([encoding.needed[name]], True) for name in names}
        # The cells, as they were written, that have turned out to be known levels.
        self._familiar = {name: set[object]() for name in names}

    def far(self, table: Table) -> Iterator[str]:
        for column, low, high in self._bounds:
            numbers = column.numbers(table.columns[column.name])
            if table.rows > _FEW_ROWS:
                numbers = np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
            for number in numbers.tolist():
                if number < low or number > high:
                    yield column.name
                    break

    def unseen(self, table: Table) -> Iterator[str]:
        for name, known in self._familiar.items():
            cells = without_copies(table.columns[name])[0]
            if known.issuperset(cells.tolist()):
                continue
            found = self._alone[name].unusual_values(Table({name: cells}, len(cells)))
            rows = next(rows for _, kind, rows in found if kind == "unseen")
            if len(known) < _MOST_REMEMBERED:
                known.update(cells[~rows][:_MOST_REMEMBERED].tolist())
            if rows.any():
                yield name


_screens: WeakKeyDictionary[Encoding, _Screen] = WeakKeyDictionary()


def with_warnings(encoding: Encoding, predict: Callable[[Table], Array], table: Table) -> Array:
    """Predicts first, so that an error comes without warnings."""
    answers = predict(table)
    warn_of(encoding, table)
    return answers


def warn_of(encoding: Encoding, table: Table) -> None:
    """Warns of each column that has unseen levels or far values."""
    for message in messages(encoding, table):
        warn(message)


def messages(encoding: Encoding, table: Table) -> Iterator[str]:
    """A message quotes no cell and no count, so Python shows it once, and logs get no data."""
    screen = _screens.get(encoding) or _screens.setdefault(encoding, _Screen(encoding))
    for name in screen.far(table):
        yield f"Column {name!r} has values far outside the range of training."
    for name in screen.unseen(table):
        yield f"Column {name!r} has levels that training saw once or never."


def warn(message: str) -> None:
    """Attributes the warning to the first caller outside Axonal."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("axonal."):
        frame, level = frame.f_back, level + 1
    warnings.warn(f"{message} Predictions there are less reliable.", OutOfRangeWarning, level)
