"""Trains the model that is kept, and smaller ones by which to tell how it will do on new rows."""

import time
from typing import Any

from sklearn.base import is_classifier

from axonal.evaluation.assessing import assess
from axonal.evaluation.labelled import LabelledTable, twin
from axonal.evaluation.leaks import find_leaks
from axonal.evaluation.scores import Evidence
from axonal.evaluation.splits import FOLDS, Split, Splitter
from axonal.evaluation.structure import SMALL_TABLE, choose_splitter, named_splits
from axonal.models.images.estimators import ImageModel
from axonal.workflows.options import TrainOptions
from axonal.workflows.results import Assessment, describe_model

# The model that is kept gets this share of a time limit.
_KEPT_SHARE = 0.6
# About so many images are held out at most.
_MOST_IMAGES = 2000


def fit_and_score(
    template: Any, table: LabelledTable, options: TrainOptions, watch: bool = False
) -> tuple[Any, Assessment]:
    """The model to save, and its scores. With `watch`, images are scored after each epoch too."""
    fits = _Fits(template, options)
    named = list(named_splits(table))  # One that cannot be made is refused before any training.
    if isinstance(template, ImageModel):
        model, result = _of_images(fits, table, named, watch)
    else:
        model, result = _of_table(fits, table)
    # These were for this run, and the model may be used on another machine.
    controls = {"checkpoint": None, "progress": False, "n_jobs": None, "memory_limit": None}
    model.set_params(**{name: v for name, v in controls.items() if name in model.get_params()})
    model.set_params(time_limit=options.time_limit)
    result.settings = describe_model(model).settings
    result.columns |= table.roles.left_out
    result.seconds = time.monotonic() - fits.began
    return model, result


class _Fits:
    """Gives each fit its share of the time limit."""

    def __init__(self, template: Any, options: TrainOptions) -> None:
        self.template, self.options, self.began = template, options, time.monotonic()

    def estimator(self, share_of_time: float) -> Any:
        limit = self.options.time_limit
        left = limit and max(1e-3, (self.began + limit - time.monotonic()) * share_of_time)
        return twin(self.template).set_params(time_limit=left, checkpoint=self.options.checkpoint)


def _of_table(fits: _Fits, table: LabelledTable) -> tuple[Any, Assessment]:
    model = table.fit(fits.estimator(_KEPT_SHARE))
    inputs = list(model.encoding_.needed.values())
    splitter = choose_splitter(table, inputs, is_classifier(model), fits.options.seed)
    members = _scored_members(model.member_count, splitter.fits, table.rows)
    smaller = fits.estimator(1 / splitter.fits).set_params(n_members=members)
    evidence, threshold = assess(smaller, table, splitter), 0.0
    if fits.options.threshold == "auto":
        decided = [each.with_best_threshold() for each in evidence]
        evidence, threshold = [each for each, _ in decided], decided[0][1]
        model.set_params(threshold=threshold)
    result = _described(model, table, evidence)
    result.threshold, result.notes = threshold, model.encoding_.notes()
    result.leaks = find_leaks(splitter, table.sample, inputs)
    return model, result


def _scored_members(members: int, fits: int, rows: int) -> int:
    """Together, the scored models have up to about half the members of the kept one.

    One member of a small table has too few validation rows to calibrate it.
    """
    least = 2 if rows <= SMALL_TABLE else 1
    return min(members, max(least, members // (2 * max(2, fits))))


def _of_images(
    fits: _Fits, table: LabelledTable, named: list[Split], watch: bool
) -> tuple[Any, Assessment]:
    from axonal.workflows.photos import with_copies_grouped

    # A network for images has no smaller stand-in, so only one period is scored.
    splits = [split._replace(cuts=split.cuts[:1]) for split in named] or [Split("at random")]
    folds = FOLDS if named else max(FOLDS, table.rows // _MOST_IMAGES)
    splitter = Splitter(splits, folds, False, fits.options.seed, is_classifier(fits.template))
    # Where the held-out images are too small a share to matter, the scored model is kept.
    refits, curve = folds == FOLDS, list[float]()
    scored = fits.estimator(1 - _KEPT_SHARE if refits else 1)
    evidence = assess(scored, with_copies_grouped(table), splitter, curve if watch else None)
    model, unseen = evidence[0].folds[0]
    if refits:
        model = table.fit(fits.estimator(1))
    result = _described(model.set_params(callback=None), table, evidence)
    result.trained_rows, result.curve = table.rows - (0 if refits else unseen.table.rows), curve
    result.notes = ["Trained from scratch."]
    if source := model.pretrained_:
        result.notes = [
            f"Started from the ImageNet weights of {source}. --pretrained none turns that off."
        ]
    if table.opened.layout:
        result.columns = dict.fromkeys(table.inputs, "left out") | {model.image_column_: "images"}
    return model, result


def _described(model: Any, table: LabelledTable, evidence: list[Evidence]) -> Assessment:
    result = describe_model(model, list(table.sample.targets))
    result.record_scores(evidence)
    return result
