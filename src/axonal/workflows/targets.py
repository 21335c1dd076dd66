"""What the values of a file's targets say about the task."""

from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import numpy as np

from axonal.data.columns.levels import as_text, with_names
from axonal.data.rows import Rows
from axonal.data.schema.tally import Tally
from axonal.data.table import missing_cells
from axonal.engine.buffers import Array

Counts: TypeAlias = dict[str, Tally]
"""By target, how often each value occurs."""

# Whole numbers with no more distinct values than this are taken for classes.
_MOST_NUMBERED_CLASSES = 10
# With this many values, a target has too many for classes.
_MOST_COUNTED = 30_000


def count_values(rows: Rows) -> Counts:
    counts = {}
    for name, y in rows.targets.items():
        if y.dtype.kind == "M":
            raise ValueError(
                f"The target {name!r} holds times. Make it a number, such as days after another."
            )
        counts[name] = Tally.of(y, counts_all=True).thinned(_MOST_COUNTED)
    return counts


def _look_like_classes(values: list[Any], rows: int) -> bool:
    if any(isinstance(value, str | bool) for value in values):
        return True
    is_few = len(values) <= min(_MOST_NUMBERED_CLASSES, rows / 2)
    return is_few and all(value % 1 == 0 for value in values)


def is_classification(counts: Counts, rows: int, task: str | None) -> bool:
    if task:
        return task == "classification"
    guesses = {_look_like_classes(tally.values.tolist(), rows) for tally in counts.values()}
    if len(guesses) > 1:
        raise ValueError(
            "Some targets look like classes, and some like quantities. Set --task, or train "
            "them apart."
        )
    return guesses.pop()


def distinct_values(counts: Counts, rows: int, is_class: bool) -> dict[str, list[Any]]:
    """Each target's distinct values, or the names of its classes.

    It raises if a target has only one value, or too many to be classes.
    """
    found = {}
    for name, tally in counts.items():
        values = tally.values.tolist()
        found[name] = distinct = _usual_names(values) if is_class else values
        if len(distinct) == 1:
            raise ValueError(
                f"The target {name!r} is {distinct[0]!r} in every row: there is nothing to learn."
            )
        is_cut = len(values) >= _MOST_COUNTED
        if is_class and (is_cut or len(distinct) > max(20, rows / 2)):
            raise ValueError(
                f"The target {name!r} has {'at least ' if is_cut else ''}{len(distinct):,} values "
                f"in {rows:,} rows: too many for classes. If they are numbers, set --task "
                "regression."
            )
    return found


def positive_class(classes: dict[str, list[Any]], wanted: str | None) -> Any:
    names = {name for each in classes.values() for name in each}
    if len(names) != 2:
        raise ValueError("--positive and --threshold are for a target with two classes.")
    if wanted is None:
        return None
    if (found := class_names(np.array([wanted], object), names).tolist()[0]) not in names:
        raise ValueError(f"--positive is {wanted!r}, but the classes are {sorted(names)}.")
    return found


def _class_name(value: object) -> object:
    is_whole = isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0
    return int(value) if is_whole else as_text(value)  # type: ignore[call-overload]


def _usual_names(values: Iterable[Any]) -> list[Any]:
    """Each class once. If one is text, all are."""
    names = list(dict.fromkeys(map(_class_name, values)))
    return list(map(str, names)) if any(isinstance(name, str) for name in names) else names


def class_names(values: Array, known: Collection[Any]) -> Array:
    """Gives each value the name of the known class that it spells, if any."""
    if (is_gap := missing_cells(values)).any():
        named = np.full(len(values), None)
        named[~is_gap] = class_names(values[~is_gap], known)
        return named
    names = with_names(values, known, _class_name).tolist()
    return np.array(names, object if any(isinstance(name, str) for name in set(names)) else None)
