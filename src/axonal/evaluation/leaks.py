"""Finds the columns that alone give a target away, and so may be unknown at prediction."""

from collections.abc import Sequence

import numpy as np

from axonal.data.columns.specification import Column
from axonal.data.rows import Rows
from axonal.engine.buffers import Array
from axonal.evaluation.columns import Values
from axonal.evaluation.labelled import sampled
from axonal.evaluation.splits import FOLDS, Split, Splitter

_MOST_ROWS = 20_000
# A leak leaves at most this share of a constant guess's error, on at least so many rows that the
# guess gets wrong.
_ERROR_SHARE, _FEWEST_WRONG = 0.02, 10
_STEP_SHARE, _LAGGED_SHARE = 0.25, 0.8


def find_leaks(splitter: Splitter, sample: Rows, inputs: Sequence[Column]) -> dict[str, list[str]]:
    """By target, the inputs that each predict it almost exactly on every one of the splits.

    A date or an entity's trait does that only among rows like those seen, which the splits by time
    and by group reveal.
    """
    if len(inputs) < 2:  # The only input is what the model is meant to use.
        return {}
    rows, found = sampled(_MOST_ROWS / sample.table.rows, sample), dict[str, list[str]]()
    sides = [_sides(splitter, split, rows) for split in splitter.splits]
    columns = {column.name: Values.of(rows.table, column) for column in inputs}
    for target, cells in rows.targets.items():
        y = Values.of_target(cells, splitter.stratified)
        guessed = [(folds, _guess_errors(y, folds)) for folds in sides if folds]
        judged = [(f, _allowed(y, e)) for f, e in guessed if np.count_nonzero(e) >= _FEWEST_WRONG]
        for name, x in columns.items():
            is_leak = judged and all(_predicts(x, y, folds, allowed) for folds, allowed in judged)
            if is_leak and not _is_lag(x, y, sample.targets[target]):
                found.setdefault(target, []).append(name)
    return found


def _sides(splitter: Splitter, split: Split, rows: Rows) -> list[tuple[Array, Array]]:
    """For every fold of this one split, masks of the rows that are seen and that are held out."""
    alone = splitter._replace(splits=[split], folds=FOLDS, cross_validates=True)
    dealt = alone.with_folds(rows, 0)
    found = (alone.sides(fold, dealt) for fold in range(alone.fits))
    return [(seen, unseen) for seen, (unseen,) in found if seen.any() and unseen.any()]


def _errors(y: Values, rows: Array, predicted: Array | float) -> Array:
    return y.numbers[rows] != predicted if y.are_levels else abs(y.numbers[rows] - predicted)


def _guess_errors(y: Values, folds: Sequence[tuple[Array, Array]]) -> Array:
    """The errors of the constant that suits each fold's held-out rows best."""
    errors = []
    for _, unseen in folds:
        own = y.numbers[unseen]
        best = np.bincount(own.astype(int)).argmax() if y.are_levels else np.median(own)
        errors.append(_errors(y, unseen, float(best)))
    return np.concatenate(errors)


def _allowed(y: Values, guess_errors: Array) -> float:
    """The most error that a leak leaves on those rows.

    In a series, any column with a trend comes close, so a leak must also beat the row before.
    """
    steps, allowed = np.diff(y.numbers), _ERROR_SHARE * guess_errors.sum()
    if y.are_levels or (steps >= 0).all() or (steps <= 0).all():
        return allowed
    return min(allowed, _STEP_SHARE * abs(steps).mean() * len(guess_errors))


def _predicts(x: Values, y: Values, folds: Sequence[tuple[Array, Array]], allowed: float) -> bool:
    """Whether the training row that is nearest in `x` tells each held-out row's target."""
    is_gap = np.isnan(x.numbers)
    # A gap is a value of its own, far from all others.
    far = 3 * np.max(abs(x.numbers), initial=0, where=~is_gap) + 1
    numbers, targets = np.where(is_gap, far, x.numbers), y.numbers
    for seen, unseen in folds:
        order = np.flatnonzero(seen)[np.argsort(numbers[seen])]
        middles = numbers[order[:-1]] / 2 + numbers[order[1:]] / 2
        nearest = order[np.searchsorted(middles, numbers[unseen])]
        predicted, known = targets[nearest], seen & ~is_gap
        if not (x.are_levels or y.are_levels) and known.any() and np.ptp(numbers[known]):
            # The straight line carries a trend on past the training rows.
            centred = numbers[known] - numbers[known].mean()
            slope = centred @ targets[known] / (centred @ centred)
            predicted = predicted + slope * np.nan_to_num(x.numbers[unseen] - x.numbers[nearest])
        if (allowed := allowed - _errors(y, unseen, predicted).sum()) < 0:
            return False
    return True


def _is_lag(x: Values, y: Values, all_targets: Array) -> bool:
    """Whether the column holds the targets of other rows, such as last month's."""
    if x.are_levels or y.are_levels:
        return False
    present = ~np.isnan(x.numbers)
    own, targets = x.numbers[present], y.numbers[present]
    is_function = len(np.unique(own + 1j * targets)) == len(np.unique(own))
    is_monotone = is_function and len(set(np.sign(np.diff(targets[np.argsort(own)]))) - {0}) < 2
    is_copy = np.mean(own == targets) > _LAGGED_SHARE
    return not (is_monotone or is_copy) and bool(np.isin(own, all_targets).mean() > _LAGGED_SHARE)
