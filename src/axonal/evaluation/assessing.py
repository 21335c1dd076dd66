"""Scores an estimator on rows that it never saw, for tables and photos alike."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from axonal.data.rows import Rows
from axonal.data.splitting.keys import most_kept
from axonal.engine.buffers import Array
from axonal.evaluation.baselines import best_guess, guessed, linear_forecasts
from axonal.evaluation.forecasts import Forecast, forecasts, image_column, pooled
from axonal.evaluation.labelled import LabelledTable, sample_share, sampled, twin
from axonal.evaluation.scores import Evidence
from axonal.evaluation.splits import FOLDS, Split, Splitter
from axonal.models.images.estimators import ImageModel

# In each fold, about so many rows at most are scored, and as many train the baselines.
_MOST_ROWS = 50_000


class _Fold(NamedTuple):
    number: int
    seen: Rows
    """The rows to train on, or a sample of them."""
    unseen: Rows
    scored: list[Array]
    """For each split, a mask of `unseen`."""


class _Trial(NamedTuple):
    """A fold, the model that was trained without it, and the forecasts for its rows."""

    fold: _Fold
    model: Any
    forecasts: list[Forecast]
    linear: list[Forecast] | None


def assess(
    estimator: Any, table: LabelledTable, splitter: Splitter, curve: list[float] | None = None
) -> list[Evidence]:
    """Predicts each fold with a clone of the estimator that was trained without it.

    Parameters
    ----------
    estimator : estimator
        One for tables or for images. It stays as it is. If it is fitted, each fold updates it.
    table : LabelledTable
        All rows, wherever they are.
    splitter : Splitter
        How to hold rows out.
    curve : list, optional
        For images, it is filled with the score on the held-out ones after each epoch.

    Returns
    -------
    list of Evidence
        One for each split that leaves rows on both sides. The first split must do so.
    """
    dataset = table.opened.dataset.map_numbered(splitter.with_folds)
    sample = dataset.ask(partial(sampled, sample_share(dataset, FOLDS * _MOST_ROWS)), Rows.join)
    assert sample is not None
    folds = list(_folds(splitter, table.roles.weighed(sample), is_classifier(estimator)))
    if not any(fold.scored[0].any() for fold in folds):
        if len(splitter.splits) > 1:  # The others may have taken the first one's rows.
            return assess(estimator, table, splitter._replace(splits=splitter.splits[:-1]), curve)
        raise ValueError(
            f"Holding out rows ({splitter.splits[0].how}) leaves none on one side, or only one "
            "class: there are too few groups, or too few rows that differ."
        )
    trials: list[_Trial] = []
    for fold in folds:
        model = twin(estimator)
        if curve is not None and not trials:
            model.set_params(callback=_Watcher(fold.unseen, curve))
        table.fit(model, dataset.map(partial(_seen, splitter, fold.number)))
        found, linear = forecasts(model, fold.unseen.table, intervals=True), None
        if not isinstance(model, ImageModel):
            inputs = [c for c in model.encoding_.needed.values() if c.name != table.roles.image]
            linear = linear_forecasts(found, fold.seen, fold.unseen.table, inputs, table.roles)
        trials.append(_Trial(fold, model, found, linear))
    return [
        _evidence(split, scored, index, estimator)
        for index, split in enumerate(splitter.splits)
        if (scored := [trial for trial in trials if trial.fold.scored[index].any()])
    ]


def _seen(splitter: Splitter, fold: int, rows: Rows) -> Rows:
    return rows.take(splitter.sides(fold, rows)[0])


def _folds(splitter: Splitter, rows: Rows, is_class: bool) -> Iterator[_Fold]:
    lots = np.random.default_rng(splitter.seed).random(rows.table.rows)
    most_seen = most_kept(_MOST_ROWS, len(rows.table.columns))
    for number in range(splitter.fits):
        seen, scored = splitter.sides(number, rows)
        unseen = np.any(scored, axis=0)
        if not (seen.any() and unseen.any()):
            continue
        if is_class and any((y[seen] == y[seen.argmax()]).all() for y in rows.targets.values()):
            continue
        seen &= lots * seen.sum() < most_seen
        unseen &= lots * unseen.sum() < _MOST_ROWS
        yield _Fold(number, rows.take(seen), rows.take(unseen), [each[unseen] for each in scored])


def _evidence(split: Split, trials: Sequence[_Trial], index: int, estimator: Any) -> Evidence:
    masks = [trial.fold.scored[index] for trial in trials]
    folds = [(t.model, t.fold.unseen.take(mask)) for t, mask in zip(trials, masks, strict=True)]
    baselines = {}

    def joined(by_fold: Sequence[Any]) -> list[Forecast]:
        each = zip(by_fold, masks, strict=True)
        return pooled([[one.take(mask) for one in all_targets] for all_targets, mask in each])

    found = joined([trial.forecasts for trial in trials])
    if all(trial.linear for trial in trials):
        baselines["linear"] = joined([trial.linear for trial in trials])
    if estimator.__sklearn_is_fitted__():
        baselines["before"] = joined([forecasts(estimator, t.fold.unseen.table) for t in trials])
    # A guess that differed by fold would rank the rows, so the first fold's serves for all.
    seen = trials[0].fold.seen
    baselines["guess"] = [
        guessed(like, best_guess(like, y, seen.weights))
        for like, y in zip(found, seen.targets.values(), strict=True)
    ]
    return Evidence.of(split, folds, found, baselines)


class _Watcher:
    """A callback that scores held-out images. It reads their files only once."""

    def __init__(self, rows: Rows, curve: list[float]) -> None:
        self._rows, self._curve = rows, curve
        self._pixels: Array | None = None

    def __call__(self, model: Any) -> None:
        if self._pixels is None:
            paths = self._rows.table.columns[image_column(model)]
            self._pixels = model.image_rows(paths).reshape(-1, *model.image_shape_)
        self._curve.append(model.score(self._pixels, self._rows.y))
