"""Trains the model that is kept, and others by which to tell how it will do on new rows."""

import time
from typing import NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from axonal.data.columns.encoding import Encoding
from axonal.data.dataset import Dataset
from axonal.data.rows import Rows
from axonal.models.tabular.model import TabularModel
from axonal.training.distributed.workers import Workers
from axonal.workflows import splits
from axonal.workflows.datasets import TrainingTable
from axonal.workflows.forecasts import Forecast, forecasts, pooled
from axonal.workflows.metrics import mean_loss, row_losses
from axonal.workflows.options import TrainOptions
from axonal.workflows.results import Assessment, describe_model
from axonal.workflows.scores import Evidence, Jackknife, best_guess, margin
from axonal.workflows.splits import FOLDS, Split
from axonal.workflows.templates import rarer_class, template_for

# Up to this many rows, or with a class this small, a held-out fifth is too little for a score. Such
# a table is cross-validated.
_SMALL_TABLE, _SMALL_CLASS = 1500, 150
# A model that is trained only to be scored has this many members. A small table gets more, since
# the members' validation rows also calibrate the model.
_FEW_MEMBERS, _SMALL_TABLE_MEMBERS = 2, 4


class _Trial(NamedTuple):
    """One score to compute: how rows are held out, in how many folds, and with how many members."""

    split: Split
    folds: int
    members: int


class _HeldOut(NamedTuple):
    """Each fold's model with the rows that it never saw, and its forecasts for them."""

    folds: list[tuple[TabularModel, Rows]]
    forecasts: list[list[Forecast]]
    seen: Rows
    """The rows, or a sample of them, from which the guess is made."""


class _Fitter:
    """Runs all the fits of `train`. It shares the time limit among them by their members."""

    def __init__(self, template: TabularModel, options: TrainOptions, began: float) -> None:
        self._template, self._options, self._began = template, options, began
        self.all_members = template.member_count
        self.members_left, self._scored = self.all_members, 0

    def scored(self, dataset: Dataset[Workers], members: int) -> TabularModel:
        """Fits a smaller model, whose score stands in for that of the saved one."""
        model = clone(self._template).set_params(n_members=members)
        self._scored += 1
        if is_classifier(model):  # A fold may lack a class, and the kept model decides anyway.
            model.set_params(positive=None, threshold=0.5)
        # The first fit has the user's own file, so a foreign one is refused before any training.
        ending = f".{self._scored}" if self._scored > 1 else ""
        return self._fitted(model, dataset, members, ending, None)

    def kept(self, dataset: Dataset[Workers], encoding: Encoding) -> TabularModel:
        """Fits the model that is saved, which is the same one that `fit` gives in Python."""
        self.members_left = self.all_members
        model = self._fitted(clone(self._template), dataset, self.all_members, ".final", encoding)
        return model.set_params(
            checkpoint=None,
            progress=False,
            n_jobs=None,
            memory_limit=None,
            time_limit=self._options.time_limit,
        )

    def _fitted(
        self,
        model: TabularModel,
        dataset: Dataset[Workers],
        members: int,
        ending: str,
        encoding: Encoding | None,
    ) -> TabularModel:
        options, now = self._options, time.monotonic()
        model.checkpoint = f"{options.checkpoint}{ending}" if options.checkpoint else None
        if options.time_limit:
            seconds = self._began + options.time_limit - now
            model.time_limit = max(1e-3, seconds * members / self.members_left)
        self.members_left -= members
        return model.fit_dataset(dataset, now, encoding=encoding)


def fit_and_score(table: TrainingTable, options: TrainOptions) -> tuple[TabularModel, Assessment]:
    """Fits and scores models for each way to hold rows out, and then fits one on all rows.

    Parameters
    ----------
    table : TrainingTable
        The rows, as values.
    options : TrainOptions
        The options of the command.

    Returns
    -------
    model : TabularClassifier or TabularRegressor
        The one that learnt from all rows.
    result : Assessment
        The scores.
    """
    began, template = time.monotonic(), template_for(table, options)
    is_class, sample, fitter = (
        is_classifier(template),
        table.sample,
        _Fitter(template, options, began),
    )
    if not (table.roles.text or table.roles.image):
        table.encoding.require_columns(table.rows)
    trials = _trials(table, is_class, fitter.all_members)
    fitter.members_left += sum(trial.folds * trial.members for trial in trials)
    held_out = [_hold_out(table, trial, fitter, options.seed, is_class) for trial in trials]
    if not options.time_limit and _understates(trials[0], held_out[0], fitter.all_members):
        trials[0] = trials[0]._replace(members=fitter.all_members)
        held_out[0] = _hold_out(table, trials[0], fitter, options.seed, is_class)
    model, threshold = fitter.kept(table.whole(), table.encoding), 0.0
    evidence = [_evidence(model, t.split, each) for t, each in zip(trials, held_out, strict=True)]
    if options.threshold == "auto":
        decided = [each.with_best_threshold() for each in evidence]
        evidence, threshold = [each for each, _ in decided], decided[0][1]
        model.set_params(threshold=threshold)
    result = describe_model(model, list(sample.targets))
    result.rows, result.threshold, result.evidence = table.rows, threshold, evidence[0]
    result.scores = [
        {"held_out": trial.split.how, "rows": each.rows.table.rows, "targets": each.scores()}
        | {"members": trial.members}
        | ({"folds": len(each.folds)} if trial.folds > 1 else {})
        for trial, each in zip(trials, evidence, strict=True)
    ]
    result.columns |= table.roles.left_out
    result.giveaways = {
        name: columns
        for name, y in sample.targets.items()
        if (columns := splits.giveaways(table.encoding, sample.table, y, is_class))
    }
    result.seconds = time.monotonic() - began
    return model, result


def _trials(table: TrainingTable, is_class: bool, all_members: int) -> list[_Trial]:
    roles, rarer = table.roles, rarer_class(table.counts) if is_class else None
    is_scarce = table.rows <= _SMALL_TABLE or (
        rarer is not None and rarer[1] < _SMALL_CLASS and table.sample.table.rows == table.rows
    )
    declared = [*(roles.text or ()), *filter(None, [roles.image])]
    chosen = splits.choose_splits(
        table.encoding, table.sample, table.rows, roles.group, roles.moment, declared
    )
    # Only the past may be learnt from, so the latest rows are the one fold there is.
    folds = FOLDS if is_scarce and roles.moment is None else 1
    counts = _SMALL_TABLE_MEMBERS if table.rows <= _SMALL_TABLE else _FEW_MEMBERS, _FEW_MEMBERS
    return [
        _Trial(split, folds, min(n, all_members)) for split, n in zip(chosen, counts, strict=False)
    ]


def _understates(trial: _Trial, held_out: _HeldOut, all_members: int) -> bool:
    """Whether a model with all members would score better by more than the standard error.

    The loss of an average of m members has a part V / m that comes from their disagreement. V is
    estimated from the members that were trained.
    """
    # A cross-validated table is small, so its scores are too uncertain for this gain to show.
    if (members := trial.members) == all_members or trial.folds > 1:
        return False
    ((model, rows),) = held_out.folds
    each = (forecasts(_member(model, index), rows.table) for index in range(members))
    together, *alone = (
        np.array(list(map(row_losses, found, rows.targets.values())))
        for found in (held_out.forecasts[0], *each)
    )
    jackknife = Jackknife.of(rows.table.rows, rows.weights, trial.split.blocks(rows))
    variances = np.average(np.mean(alone, axis=0) - together, axis=1, weights=rows.weights)
    gains = variances / (1 - 1 / members) * (1 / members - 1 / all_members)
    errors = [margin(jackknife.values(mean_loss("", each))) / 2 for each in together]
    return bool((gains > errors).any())


def _member(model: TabularModel, index: int) -> TabularModel:
    return clone(model).adopt(model.encoding_, [each.member(index) for each in model.ensembles_])


def _hold_out(
    table: TrainingTable, trial: _Trial, fitter: _Fitter, seed: int, is_class: bool
) -> _HeldOut:
    folds, reference = [], table.sample
    for dataset, seen, unseen in table.sides(trial.split, seed, is_class, trial.folds):
        folds.append((fitter.scored(dataset, trial.members), unseen))
        if trial.folds == 1:
            reference = seen._replace(table=seen.table._replace(columns={}))
    if not folds:
        raise ValueError(
            f"Holding out rows ({trial.split.how}) leaves none on one side: there are too few "
            "groups, or classes with several rows."
        )
    return _HeldOut(folds, [forecasts(model, rows.table) for model, rows in folds], reference)


def _evidence(model: TabularModel, split: Split, held_out: _HeldOut) -> Evidence:
    folds, seen = held_out.folds, held_out.seen
    rows, found = Rows.join([rows for _, rows in folds]), pooled(model, held_out.forecasts)
    guesses = [
        best_guess(forecast, y, seen.weights)
        for forecast, y in zip(found, seen.targets.values(), strict=True)
    ]
    jackknife = Jackknife.of(rows.table.rows, rows.weights, split.blocks(rows))
    return Evidence(folds, rows, found, guesses, jackknife, split.moment)
