"""Finds whole numbers that are codes, and the levels and crosses whose statistics help."""

import heapq
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from axonal.data.columns.derived import KEY_BASES, LevelStatistics, joint_keys, key_factors
from axonal.data.columns.specification import Scale
from axonal.data.table import LONG_INTEGER
from axonal.engine.buffers import Array
from axonal.models.base.cross_fitting import cross_fit, rows_by_fold
from axonal.models.tabular.features.evidence import FOLDS, Evidence, agreement, standardized
from axonal.training.threads import map_in_threads

FEWEST_LEVELS = 32
"""With fewer, a level's vector or a number's curves learn all that there is."""

_MOST_PAIRED, _MOST_TRIPLED, _MOST_FEATURES = 10, 6, 96
# A mean is shrunk as if its level had this many more rows with the mean of all.
_PRIOR_ROWS = 1
_SURE = 1 - 1e-6
# In standard errors.
_HELPS, _LEVELS_DIFFER = 3.0, 5.0
# The share of the variance that codes, or all pairs, explain; how adjacent codes may correlate.
_LEAST_SHARE, _MOST_SMOOTHNESS = 0.01, 0.5
# Of a target's variance, out of fold.
_TELLING_SHARE = 0.025
# No level counts for more rows than this, so that one spike makes no code.
_MOST_WEIGHT = 30


class FittedStatistics(NamedTuple):
    """Statistics, and those that each row would get if its own fold had not been seen."""

    statistics: LevelStatistics
    values: Array


def _is_whole(numbers: Array) -> Array:
    return (np.floor(numbers) == numbers) & (np.abs(numbers) < LONG_INTEGER / 2)


def are_codes(numbers: Array, targets: Array) -> bool:
    """Whether they are whole, and the targets differ among them in a way that ignores their order.

    `targets` is a matrix of standard scores.
    """
    present = numbers[~np.isnan(numbers)]
    if not _is_whole(present).all():
        return False
    _, places, counts = np.unique(present, return_inverse=True, return_counts=True)
    if (repeats := counts > 1).sum() < FEWEST_LEVELS:
        return False
    targets = targets[~np.isnan(numbers)]
    sums = np.array([np.bincount(places, y)[repeats] for y in targets.T])
    squares = np.bincount(places, np.square(targets).mean(axis=1))[repeats]
    counts, weights = counts[repeats], np.minimum(counts[repeats] - 1, _MOST_WEIGHT)
    # Over pairs of rows, so that noise adds nothing: those of one level, and of adjacent levels.
    within = weights * (np.square(sums).mean(axis=0) - squares) / (counts * (counts - 1))
    means, shared = sums / counts, np.minimum(weights[1:], weights[:-1])
    adjacent = np.average((means[:, 1:] * means[:, :-1]).mean(axis=0), weights=shared)
    share, error = (
        within.sum() / weights.sum(),
        np.sqrt(2 * (weights / counts).sum()) / weights.sum(),
    )
    differ = share > max(_LEAST_SHARE, _LEVELS_DIFFER * error)
    return bool(differ and adjacent < _MOST_SMOOTHNESS * share)


def learn_statistics(
    codes: Mapping[str, Array],
    sparse: Collection[str],
    numbers: Collection[str],
    evidence: Evidence,
    threads: int,
) -> list[FittedStatistics]:
    """Those that help: of single columns, and of crosses of two or three that add to those.

    There are none unless a `sparse` category or one of the `numbers` tells much alone. A category
    gets its own only if it is in such a cross: else its vectors, which are fitted together with the
    other columns, do better than its means.
    """
    evidence = evidence.strongest()
    targets = standardized(evidence.targets)
    most = _MOST_FEATURES // (1 + targets.shape[1])
    folds = rows_by_fold(evidence.folds, FOLDS)

    def helpful(sets: Iterable[tuple[str, ...]], goal: Array, most: int) -> list[_Table]:
        def scored(names: tuple[str, ...]) -> tuple[float, _Table]:
            table = _Table.of(names, codes, evidence, folds)
            return agreement(table.unseen[1:].T, goal), table

        best, waiting = list[tuple[float, _Table]](), iter(sets)
        while some := list(islice(waiting, most)):  # Each table has values for all rows.
            best = heapq.nlargest(most, best + map_in_threads(scored, some, threads), itemgetter(0))
        return [table for score, table in best if score > _HELPS]

    singles = helpful(((name,) for name in codes), targets, most)
    telling = {t.names[0] for t in singles if t.explains(targets)} & {*sparse, *numbers}
    if not telling:
        return []
    residuals = _residuals(singles, targets)
    ranked = list(dict.fromkeys([*(table.names[0] for table in singles), *codes]))
    crosses = helpful(combinations(ranked[:_MOST_PAIRED], 2), residuals, most - len(singles))
    gains = residuals.var(axis=0) - _residuals(singles + crosses, targets).var(axis=0)
    if gains.max() > _LEAST_SHARE:
        # Half of each base is left for levels that later rows may add.
        small = [name for name in ranked if codes[name].max() < KEY_BASES[3] / 2]
        triples = combinations(small[:_MOST_TRIPLED], 3)
        crosses += helpful(triples, residuals, most - len(singles) - len(crosses))
    else:
        crosses = []
    wanted = {*(telling & set(numbers)), *(name for table in crosses for name in table.names)}
    return [table.fitted() for table in singles + crosses if table.names[0] in wanted]


def _residuals(tables: list["_Table"], targets: Array) -> Array:
    known = np.vstack([np.ones(len(targets)), *(table.unseen for table in tables)]).T
    return targets - known @ np.linalg.lstsq(known.T @ known, known.T @ targets)[0]


class _Table(NamedTuple):
    names: tuple[str, ...]
    keys: Array
    values: Array
    unseen: Array

    @staticmethod
    def of(
        names: tuple[str, ...], codes: Mapping[str, Array], evidence: Evidence, folds: list[Array]
    ) -> "_Table":
        targets, is_class, weights, _ = evidence
        keys = joint_keys([codes[name] for name in names], key_factors(len(names)))
        distinct, places = np.unique(keys, return_inverse=True)
        means = np.average(targets, axis=0, weights=weights)
        terms = np.vstack([keys > 0, weights, (targets - means).T * weights])
        totals = np.array([np.bincount(places, term) for term in terms])

        def features(totals: Array) -> Array:
            shifts = totals[2:] / (totals[1] + _PRIOR_ROWS)
            if is_class:  # From -1 and 1 to log odds, which tell rare classes' rates apart.
                odds = np.arctanh((means[:, None] + np.c_[0 * means, shifts]).clip(-_SURE, _SURE))
                shifts = odds[:, 1:] - odds[:, :1]
            # What one row alone shows cannot be stored, so the members must not learn from it.
            return (np.vstack([np.log1p(totals[0]), shifts]) * (totals[0] > 1)).astype(np.float32)

        def without(_: int, fold: Array) -> Array:
            own = places[fold]
            sums = [np.bincount(own, term)[own] for term in terms[:, fold]]
            return features(totals[:, own] - sums).T

        unseen = cross_fit(without, folds, len(keys)).T
        is_kept = totals[0] > 1
        values = features(np.c_[np.zeros(len(terms)), totals[:, is_kept]])
        return _Table(names, distinct[is_kept], values, unseen)

    def explains(self, targets: Array) -> bool:
        correlations = (standardized(self.unseen[1:].T) * targets).mean(axis=0)
        return bool(correlations.max() ** 2 > _TELLING_SHARE)

    def fitted(self) -> FittedStatistics:
        scales = [_scale(values) for values in self.unseen]
        stored = LevelStatistics(self.names, self.keys, self.values.astype(np.float16), scales)
        return FittedStatistics(stored, self.unseen)


def _scale(values: Array) -> Scale:
    """With no rank."""
    ends = np.array([0.0, 1.0])
    return Scale(float(values.mean()), float(values.std()) or 1.0, ends, ends)
