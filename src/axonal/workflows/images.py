"""The commands for images: in a folder, where a sub-folder is a class, or named in a table."""

import sys
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from axonal.data.image_folders import Listing, folder_classes, list_images, printable_name
from axonal.data.splitting.folds import deal_folds
from axonal.engine.buffers import Array
from axonal.models.base import imagenet
from axonal.models.base.persistence import save
from axonal.models.base.row_values import group_numbers
from axonal.models.base.sklearn_private import check_parameters
from axonal.models.images import inputs
from axonal.models.images.estimators import ImageClassifier, ImageModel, ImageRegressor
from axonal.models.images.model import CLASS
from axonal.models.images.recipe import PRESETS
from axonal.store.atomic import PathLike
from axonal.workflows.files import check_outputs
from axonal.workflows.forecasts import Forecast, forecast_columns
from axonal.workflows.images_report import ImageEvidence, write_image_report
from axonal.workflows.options import TrainOptions
from axonal.workflows.results import Assessment, describe_model, output_names
from axonal.workflows.scores import Jackknife, best_guess, compared

FEWEST_IMAGES = 10
_FOLDS, _MOST_HELD_OUT = 5, 2000
_BATCH_BYTES = 64 << 20
_RANKS = ("prediction", "second", "third")


class Labelled(NamedTuple):
    """Image files, and each target's values by its name."""

    paths: Sequence[Path]
    targets: Mapping[str, Array]


class HeldOut(NamedTuple):
    """The images to score on, as a mask. Those that are not independent share one of `blocks`."""

    how: str
    mask: Array
    blocks: Array | None = None


def train_images(
    folder: Path, output: PathLike | None, options: TrainOptions, report: PathLike | None = None
) -> Assessment:
    """Runs `train` on a folder that has a sub-folder for each class."""
    output, listing = output or f"{folder.resolve().name or 'model'}.axonal", list_images(folder)
    protect([output, report, options.checkpoint], listing.images)
    y = folder_classes(folder, listing.images)
    if len(set(y)) < 2 or len(y) < FEWEST_IMAGES:
        raise ValueError(
            f"Training needs {FEWEST_IMAGES} images in two or more sub-folders, and {folder} has "
            f"{len(y)} in {len(set(y))}."
        )
    model, result, evidence = fit_and_score(
        Labelled(listing.images, {CLASS: y}), True, options, bool(report)
    )
    save(model, output)
    _record_folder(result, output, folder, listing)
    if report:
        write_image_report(result, evidence, report)
    return result


def fit_and_score(
    data: Labelled,
    is_class: bool,
    options: TrainOptions,
    watch: bool,
    held_out: HeldOut | None = None,
) -> tuple[ImageModel, Assessment, ImageEvidence]:
    """Scores a model on images that it never saw, and gives the model to save.

    A second model then learns from all images, unless the held-out ones are too small a share to
    matter. With `watch`, the first model is also scored after each epoch.
    """
    template, notes = _template(list(data.paths), is_class, options)
    is_pretrained = template.pretrained != "none"
    framing = inputs.framing(list(data.paths), is_pretrained, is_class, options.size)
    X, began = framing.pixels(list(data.paths), options.jobs), time.monotonic()
    columns = list(data.targets.values())
    y = np.column_stack(columns) if columns[1:] else columns[0]
    held_out = held_out or _at_random(X, y if is_class else None, options.seed)
    unseen, twice = held_out.mask, len(y) <= _FOLDS * _MOST_HELD_OUT or held_out.blocks is not None
    first, last = _checkpoints(options)
    scored = clone(template).set_params(checkpoint=first)
    scored.time_limit = options.time_limit and options.time_limit / (1 + twice)
    curve: list[float] = []
    if watch:
        scored.callback = lambda model: curve.append(model.score(X[unseen], y[unseen]))
    scored.fit(X[~unseen], y[~unseen]).set_params(callback=None)
    rest = {name: values[unseen] for name, values in data.targets.items()}
    paths = [path for path, chosen in zip(data.paths, unseen, strict=True) if chosen]
    evidence = ImageEvidence(scored, paths, rest, _forecasts(scored, X[unseen]), curve)
    model = scored
    if twice:
        left = options.time_limit and max(1e-3, began + options.time_limit - time.monotonic())
        model = template.set_params(checkpoint=last, time_limit=left).fit(X, y)
    model.set_params(progress=False, n_jobs=None, checkpoint=None, time_limit=options.time_limit)
    model.target_names_ = list(data.targets)
    result = described(model)
    scores = _scores(evidence, [column[~unseen] for column in columns], held_out.blocks)
    result.scores = [{"held_out": held_out.how, **scores}]
    result.trained_rows = len(y) if twice else int((~unseen).sum())
    result.notes, result.seconds = notes, time.monotonic() - began
    return model, result, evidence


def _checkpoints(options: TrainOptions) -> list[str | None]:
    """The checkpoint's path for the model that is scored, and for the one that is saved."""
    return [f"{options.checkpoint}{end}" if options.checkpoint else None for end in ("", ".final")]


def _template(
    paths: list[Path], is_class: bool, options: TrainOptions
) -> tuple[ImageModel, list[str]]:
    """The unfitted estimator, and a note on whether it starts from pretrained weights."""
    kind = ImageClassifier if is_class else ImageRegressor
    model = kind(architecture=options.architecture, **options.shared_settings())
    check_parameters(model)
    source = None if options.pretrained in ("auto", "none") else options.pretrained
    if options.size is not None and (options.size < 1 or source):
        raise ValueError("--size must be at least 1, and a pretrained network has its own.")
    reason = "as the options ask"
    if not (source or options.pretrained == "none" or options.size or options.architecture):
        are_photos = inputs.are_photos(list(paths))
        reason = "as these images are small or are not photos"
        if are_photos:
            reason = "as ImageNet's weights are not available"
            announce_download(PRESETS[options.preset].weights, options)
            source = inputs.if_available(PRESETS[options.preset].weights)
    elif source:
        announce_download(source, options)
        imagenet.weights_file(source)
    note = f"Trained from scratch, {reason}."
    if source:
        note = f"Started from the ImageNet weights of {source}. --pretrained none turns that off."
    return model.set_params(pretrained=source or "none"), [note]


def announce_download(source: str, options: TrainOptions) -> None:
    """Tells the user of the download, if these weights are not on this computer yet."""
    if options.progress and imagenet.needs_download(source):
        repository = imagenet.REPOSITORIES[source]
        print(f"Downloading {repository} from Hugging Face, this once.", file=sys.stderr)


def protect(outputs: Sequence[PathLike | None], images: Sequence[Path]) -> None:
    """Raises if an output would overwrite one of the images.

    Comparing with every image is slow, so it is done only if an output exists already.
    """
    check_outputs(outputs, images if any(o and Path(o).exists() for o in outputs) else [])


def _at_random(X: Array, classes: Array | None, seed: int) -> HeldOut:
    """Holds out images of each class in proportion. Copies of an image stay on one side."""
    _, firsts, copies = np.unique(list(map(zlib.crc32, X)), return_index=True, return_inverse=True)
    folds, random = max(_FOLDS, len(X) // _MOST_HELD_OUT), np.random.RandomState(seed)
    strata = None if classes is None else group_numbers(classes)[firsts]
    unseen = deal_folds(len(firsts), folds, random, strata)[copies] == 0
    if unseen.all() or not unseen.any():
        raise ValueError("No image can be held out: too few of them differ.")
    return HeldOut("at random", unseen)


def _forecasts(model: ImageModel, X: Array | Sequence[Path]) -> list[Forecast]:
    if not is_classifier(model):
        return [Forecast(column) for column in model.predict(X).reshape(len(X), -1).T]
    probabilities = model.predict_proba(X)
    return [Forecast(model.classes_[probabilities.argmax(axis=1)], probabilities, model.classes_)]


def _scores(
    evidence: ImageEvidence, references: Sequence[Array], blocks: Array | None = None
) -> dict[str, object]:
    """The scores, beside those of always guessing from the targets in `references`."""
    jackknife = Jackknife.of(len(evidence.paths), blocks=blocks)
    each = zip(evidence.targets.items(), evidence.forecasts, references, strict=True)
    scores = {
        name: compared(forecast, y, best_guess(forecast, reference), jackknife)
        for (name, y), forecast, reference in each
    }
    return {"rows": len(evidence.paths), "targets": scores}


def described(model: ImageModel) -> Assessment:
    """Describes an image model, with its targets' names and the size of its images."""
    result = describe_model(model)
    result.targets = result.targets or output_names("y", model.n_outputs_)
    height, width, channels = model.image_shape_
    result.layout = f"as {width} by {height}, in {'grey' if channels == 1 else 'colour'}"
    result.unit = "images"
    result.positive = {name: each[1] for name, each in result.classes.items() if len(each) == 2}
    return result


def _record_folder(result: Assessment, model: PathLike, folder: Path, listing: Listing) -> None:
    result.model, result.file, result.rows = str(model), str(folder), len(listing.images)
    result.strays = list(map(printable_name, listing.strays))


def in_batches(model: ImageModel, paths: Sequence[Path]) -> Iterator[tuple[slice, list[Forecast]]]:
    """Each batch of images is read only when it is asked for."""
    length = 1 + _BATCH_BYTES // model.network_.inputs
    for rows in (slice(start, start + length) for start in range(0, len(paths), length)):
        yield rows, _forecasts(model, paths[rows])


def image_predictions(
    model: ImageModel, path: PathLike, source: Path, output: PathLike | None
) -> tuple[Assessment, Iterator[dict[str, Array]]]:
    """Runs `predict` on a folder or on one image. Each batch is computed when it is needed."""
    listing = Listing([source], []) if source.is_file() else list_images(source)
    protect([output], listing.images)
    root, result = source.parent if source.is_file() else source, described(model)
    files = np.array([printable_name(p.relative_to(root).as_posix()) for p in listing.images], "O")
    _record_folder(result, path, source, listing)
    names = imagenet.imagenet_names() if imagenet.is_name(path) else None
    batches = (
        {"file": files[rows]}
        | (forecast_columns(result.targets, found) if names is None else _ranked(found[0], names))
        for rows, found in in_batches(model, listing.images)
    )
    return result, batches


def _ranked(forecast: Forecast, names: Array) -> dict[str, Array]:
    """The likeliest classes, in place of a column for each of ImageNet's thousand."""
    assert forecast.probabilities is not None
    columns, probabilities = {}, forecast.probabilities
    for rank, places in zip(_RANKS, np.argsort(-probabilities).T, strict=False):
        columns[rank] = names[places].astype(object)
        ending = "" if rank == _RANKS[0] else f"_{rank}"
        columns[f"probability{ending}"] = probabilities[np.arange(len(places)), places]
    return columns


def evaluate_images(
    model: ImageModel, path: PathLike, folder: Path, report: PathLike | None = None
) -> Assessment:
    """Runs `evaluate` on a folder that has a sub-folder for each class."""
    if not is_classifier(model):
        raise ValueError("A folder gives its images classes, but this model predicts quantities.")
    listing, result = list_images(folder), described(model)
    protect([report], listing.images)
    _record_folder(result, path, folder, listing)
    known = {str(name): name for name in model.classes_.tolist()}
    y = [known.get(name, name) for name in folder_classes(folder, listing.images).tolist()]
    data = Labelled(listing.images, {result.targets[0]: np.array(y, object)})
    return add_scores(result, model, data, report)


def add_scores(
    result: Assessment, model: ImageModel, data: Labelled, report: PathLike | None
) -> Assessment:
    """Scores the model on these images, and writes the report if one is wanted."""
    batches = [found for _, found in in_batches(model, data.paths)]
    evidence = ImageEvidence(model, *data, _pooled(batches))
    result.scores = [_scores(evidence, list(data.targets.values()))]
    for name, classes in result.classes.items():
        known = set(classes)
        result.add_surprise(name, "unseen", sum(y not in known for y in data.targets[name]))
    if report:
        write_image_report(result, evidence, report)
    return result


def _pooled(batches: Sequence[Sequence[Forecast]]) -> list[Forecast]:
    """Joins the batches into one forecast for each target."""
    found = []
    for parts in zip(*batches, strict=True):
        chances = [part.probabilities for part in parts if part.probabilities is not None]
        values = np.concatenate([part.values for part in parts])
        found.append(Forecast(values, np.vstack(chances) if chances else None, parts[0].classes))
    return found
