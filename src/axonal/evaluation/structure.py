"""Finds in the data what makes rows depend on each other: time, repeated entities and copies."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import rankdata

from axonal.data.columns.specification import Column
from axonal.data.levels import spelt
from axonal.data.rows import Rows
from axonal.data.splitting.keys import hashed_keys
from axonal.engine.buffers import Array
from axonal.evaluation.columns import Values, holds_times
from axonal.evaluation.labelled import LabelledTable, sampled
from axonal.evaluation.splits import FOLDS, Split, Splitter
from axonal.models.base.row_values import group_numbers

# Up to this many rows, or with a class this small, a held-out fifth is too little for a score.
SMALL_TABLE, _SMALL_CLASS = 1500, 150
# Each period costs a fit, and so do all other splits together.
_MOST_FITS = 3
# Where two splits share a fit, each holds out less, as long as that is so many rows.
_ENOUGH_HELD_OUT = 2000
# If the average row has more copies than this, they are natural, and need not stay together.
_NATURAL_COPIES = 20
# Smaller chances are ignored: that two random rows have the same target, and that two rows with the
# same inputs have different ones.
_NOTABLE_SHARE = 0.02
_FEWEST_DATED, _DATED_SHARE = 50, 0.9
_FEWEST_GROUPS, _REPEATED_SHARE = 20, 1 / 3
_MOST_ROWS, _MOST_PAIRS, _MOST_TRAITS = 20_000, 2000, 50
_STANDARD_ERRORS = 4


def choose_splitter(
    table: LabelledTable, inputs: Sequence[Column], is_class: bool, seed: int
) -> Splitter:
    """The splits that the user has named, and one for each way in which new rows may differ."""
    splits, rows = list(_splits(table, inputs, is_class)), table.rows
    is_scarce = rows <= SMALL_TABLE
    if is_class and table.sample.table.rows == rows and len(table.sample.targets) == 1:
        sizes = np.bincount(group_numbers(table.sample.y.ravel(), spelt))
        is_scarce |= len(sizes) == 2 and sizes.min() < _SMALL_CLASS
    folds = FOLDS
    if sum(not split.time for split in splits) > 1 and not is_scarce:
        folds = min(2 * FOLDS, max(FOLDS, rows // _ENOUGH_HELD_OUT))
    is_partitioned = not isinstance(table.opened.dataset.content, Rows)
    return Splitter(splits, folds, is_scarce, seed, is_class, is_partitioned)


def named_splits(table: LabelledTable) -> Iterator[Split]:
    """Those by the time column and by the group that the user has named."""
    if (time := table.roles.time) is not None:
        periods = _MOST_FITS if table.roles.group is None else _MOST_FITS - 1
        yield Split.by_time(time, table.sample.table.columns[time], periods)
    if (group := table.roles.group) is not None:
        if not group_numbers(table.sample.table.columns[group]).any():
            raise ValueError(f"There are too few groups to hold one out: {group!r} has one value.")
        yield Split("whole groups", group)


def _splits(table: LabelledTable, inputs: Sequence[Column], is_class: bool) -> Iterator[Split]:
    sample, roles = table.sample, table.roles
    yield from named_splits(table)
    if roles.time is not None:
        return
    if roles.group is None:
        names = [column.name for column in inputs]
        yield Split("at random", alike=names if _has_copies(sample, names, table.rows) else ())
        if (group := _entity_column(sample, table.rows, inputs, is_class)) is not None:
            yield Split(f"grouped by {group!r}", group)
    if (time := _date_column(sample, inputs)) is not None:
        split = Split.by_time(time, sample.table.columns[time], _MOST_FITS - 1)
        if np.mean(split.periods(sample) >= 0) <= 1 / 2:
            yield split


def _has_copies(sample: Rows, inputs: Sequence[str], rows: int) -> bool:
    """Whether rows that agree in everything are copies, and not repeated measurements."""
    count, keys = sample.table.rows, hashed_keys([sample.table.columns[n] for n in inputs], 0)
    if not (repeats := count - len(np.unique(keys))):
        return rows > count  # The sample may have missed them.
    targets = hashed_keys(list(sample.targets.values()), 0)
    distinct = len(np.unique(hashed_keys([keys, targets], 0)))
    # Measurements of a class often agree by chance. Keeping those together would hold out
    # every "yes" of some input, and train on its every "no".
    agreement = ((np.unique(targets, return_counts=True)[1] / count) ** 2).sum()
    if min(agreement, 1 - (count - distinct) / repeats) > _NOTABLE_SHARE:
        return False
    # A sample holds only its share of each row's copies, so the count is scaled to the whole table.
    return distinct >= FOLDS and 1 + (count / distinct - 1) * rows / count <= _NATURAL_COPIES


def _date_column(sample: Rows, inputs: Sequence[Column]) -> str | None:
    """The first column with a date in nearly every row."""
    for column in filter(holds_times, inputs):
        times = Values.of(sample.table, column).numbers
        dated = times[~np.isnan(times)]
        if len(dated) >= max(_FEWEST_DATED, _DATED_SHARE * len(times)) and np.ptp(dated):
            return column.name
    return None


def _entity_column(sample: Rows, rows: int, inputs: Sequence[Column], is_class: bool) -> str | None:
    """The column of levels or whole numbers that most looks like a patient's or a shop's.

    Rows with the same value in such a column are alike in their targets or in other columns, while
    rows with neighbouring values are strangers. With a quantity, neighbours are alike too.
    """
    few = sampled(_MOST_ROWS / sample.table.rows, sample)
    share = few.table.rows / rows
    columns = {column.name: Values.of(few.table, column) for column in inputs}
    dates = {column.name for column in inputs if holds_times(column)}
    targets = [Values.of_target(y, is_class) for y in few.targets.values()]
    traits = {name: _ranked(each) for name, each in list(columns.items())[:_MOST_TRAITS]}
    outcomes = list(map(_ranked, targets))
    # Copies of a row would make any column look like an entity.
    keys = hashed_keys([each.numbers for each in (*columns.values(), *targets)], 0)
    distinct = np.random.default_rng(0).permutation(np.unique(keys, return_index=True)[1])
    likeness = {}
    for name, (numbers, _) in columns.items():
        present = distinct[~np.isnan(numbers[distinct])]
        if name in dates or (numbers[present] % 1).any():
            continue
        sizes = np.unique(numbers, return_counts=True)[1]
        repeats = (len(numbers) - len(sizes)) / len(numbers)
        if len(sizes) < _FEWEST_GROUPS or sizes.max() > len(numbers) / FOLDS:
            continue
        if repeats >= _REPEATED_SHARE * share and (pairs := _pairs(numbers, present)).size:
            others = [*outcomes, *(each for other, each in traits.items() if other != name)]
            owners = group_numbers(numbers[pairs[0]])
            likeness[name] = sum(_likeness(each, pairs, owners) for each in others)
    best = max(likeness, key=likeness.__getitem__, default=None)
    return best if best is not None and likeness[best] > 0 else None


def _ranked(values: Values) -> Values:
    ranks = rankdata(np.nan_to_num(values.numbers, nan=np.inf))
    return values._replace(numbers=ranks / len(ranks))


def _pairs(numbers: Array, shuffled: Array) -> Array:
    """Rows, and for each: one with the same value, one with the next value, and a random one."""
    random, order = np.random.default_rng(0), shuffled[np.argsort(numbers[shuffled], kind="stable")]
    owners = group_numbers(numbers[order])
    places = random.permutation(np.flatnonzero(np.diff(owners) == 0))[:_MOST_PAIRS]
    following, sizes = (owners[places] + 1) % (owners[-1] + 1), np.bincount(owners)
    neighbours = np.searchsorted(owners, following) + random.integers(sizes[following])
    return order[[places, places + 1, neighbours, random.integers(len(order), size=len(places))]]


def _likeness(trait: Values, pairs: Array, owners: Array) -> float:
    """How much closer rows with the same value are than neighbours, from 0 to 1."""
    own, *others = trait.numbers[pairs]
    distances = ((own != v) * 1.0 if trait.are_levels else abs(own - v) for v in others)
    # The pairs of one value share their neighbours, so each value counts once.
    same, neighbour, stranger = (np.bincount(owners, v) / np.bincount(owners) for v in distances)
    gains = neighbour - same
    is_clear = gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    if not is_clear or gains.mean() < stranger.mean() / 3:
        return 0.0
    return float(gains.mean() / neighbour.mean())
