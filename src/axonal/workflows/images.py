"""The commands for folders of images. A sub-folder is a class."""

import time
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from axonal.data.image_folders import Listing, list_images, read_images, usual_shape
from axonal.data.splitting.folds import deal_folds
from axonal.engine.buffers import Array, Shape
from axonal.models.base.persistence import save
from axonal.models.images import pretrained
from axonal.models.images.estimators import ImageClassifier, ImageModel
from axonal.store.atomic import PathLike
from axonal.training.backend import thread_count
from axonal.workflows.files import check_outputs
from axonal.workflows.options import TrainOptions
from axonal.workflows.results import Assessment, describe_model, output_names
from axonal.workflows.scores import Forecast, beside_guess, forecast_columns
from axonal.workflows.splits import numbered

_TARGET = "class"
_FEWEST_IMAGES, _FOLDS, _MOST_HELD_OUT = 10, 5, 2000
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}
_BATCH_BYTES = 64 << 20


def train_images(folder: Path, output: PathLike | None, options: TrainOptions) -> Assessment:
    """Scores a classifier on images that it never saw, and saves one.

    If few were held out for the size of the folder, that is the same one. Otherwise a second
    learns from all images.
    """
    output = output or f"{folder.resolve().name or 'model'}.axonal"
    template, listing = _template(options), list_images(folder)
    check_outputs([output], [])
    _protect(output, listing)
    y = _classes(folder, listing.images)
    if len(set(y)) < 2 or len(y) < _FEWEST_IMAGES:
        raise ValueError(
            f"Training needs {_FEWEST_IMAGES} images in two or more sub-folders, and {folder} has "
            f"{len(y)} in {len(set(y))}."
        )
    shape = pretrained.SHAPE if options.pretrained else usual_shape(listing.images, options.size)
    X, began = _read(template, listing.images, shape), time.monotonic()
    unseen = _held_out(X, y, options.seed)
    twice = len(y) <= _FOLDS * _MOST_HELD_OUT
    template.time_limit = options.time_limit and options.time_limit / (1 + twice)
    model = clone(template).fit(X[~unseen], y[~unseen])
    scores = beside_guess(_forecasts(model, X[unseen])[0], y[unseen], y[~unseen])
    model = template.fit(X, y) if twice else model
    model.set_params(progress=False, n_jobs=None, time_limit=options.time_limit)
    save(model, output)
    result = _described(model, output, folder, listing)
    result.scores = [
        {"held_out": "random", "rows": int(unseen.sum()), "targets": {_TARGET: scores}}
    ]
    result.trained_rows = len(y) if twice else int((~unseen).sum())
    result.seconds = time.monotonic() - began
    return result


def _template(options: TrainOptions) -> ImageClassifier:
    if options.size is not None and (options.size < 1 or options.pretrained):
        raise ValueError("--size must be at least 1, and a pretrained network has its own.")
    model = ImageClassifier(
        architecture=options.architecture,
        pretrained=options.pretrained,
        **options.shared_settings(),
    )
    model._validate_params()
    return model


def _protect(output: PathLike | None, listing: Listing) -> None:
    if output and Path(output).exists():
        check_outputs([output], listing.images)


def _text(path: Path | str) -> str:
    """One spelling on every system, and printable whatever the bytes of the name."""
    return unicodedata.normalize("NFC", str(path).encode(errors="backslashreplace").decode())


def _classes(folder: Path, images: Sequence[Path]) -> Array:
    places = [path.relative_to(folder).parts for path in images]
    if loose := [place[0] for place in places if len(place) == 1]:
        raise ValueError(
            f"{len(loose)} images, such as {loose[0]}, lie in {folder} itself. Each must be in the "
            "sub-folder of its class."
        )
    names = {place[0] for place in places}
    if {name.lower() for name in names} <= _SPLIT_NAMES and min(map(len, places)) > 2:
        raise ValueError(
            f"{folder} holds {sorted(names)}, which are no classes. Name one of those folders."
        )
    return np.array([_text(place[0]) for place in places])


def _read(model: ImageModel, paths: Sequence[Path], shape: Shape) -> Array:
    return read_images(paths, shape, model.pretrained is not None, thread_count(model.n_jobs))


def _held_out(X: Array, y: Array, seed: int) -> Array:
    """Each class in proportion. Copies of an image stay on one side."""
    _, firsts, copies = np.unique(list(map(zlib.crc32, X)), return_index=True, return_inverse=True)
    folds, random = max(_FOLDS, len(y) // _MOST_HELD_OUT), np.random.RandomState(seed)
    unseen = deal_folds(len(firsts), folds, random, numbered(y)[firsts])[copies] == 0
    if not unseen.any():
        raise ValueError("No image can be held out: no class has two different ones.")
    return unseen


def _forecasts(model: ImageModel, X: Array) -> list[Forecast]:
    if not is_classifier(model):
        return [Forecast(column) for column in model.predict(X).reshape(len(X), -1).T]
    probabilities = model.predict_proba(X)
    return [Forecast(model.classes_[probabilities.argmax(axis=1)], probabilities, model.classes_)]


def _described(model: ImageModel, path: PathLike, folder: Path, listing: Listing) -> Assessment:
    result = describe_model(model, [_TARGET] if is_classifier(model) else None)
    height, width, channels = model.image_shape_
    result.model, result.file, result.rows = str(path), str(folder), len(listing.images)
    result.layout = f"as {width} by {height}, in {'grey' if channels == 1 else 'colour'}"
    result.unit, result.strays = "images", list(map(_text, listing.strays))
    if len(classes := result.classes.get(_TARGET, [])) == 2:
        result.positive[_TARGET] = classes[1]
    return result


def _batches(model: ImageModel, paths: Sequence[Path]) -> Iterator[tuple[slice, list[Forecast]]]:
    if model.image_shape_[2] not in (1, 3) or not model.trained_on_bytes_:
        raise ValueError(
            "The model was not trained on uint8 images in grey or colour, as files are."
        )
    length = 1 + _BATCH_BYTES // model.network_.inputs
    for rows in (slice(start, start + length) for start in range(0, len(paths), length)):
        yield rows, _forecasts(model, _read(model, paths[rows], model.image_shape_))


def image_predictions(
    model: ImageModel, path: PathLike, source: Path, output: PathLike | None
) -> tuple[Assessment, Iterator[dict[str, Array]]]:
    """For a folder or one file. The batches of columns are computed as they are taken."""
    listing = Listing([source], []) if source.is_file() else list_images(source)
    _protect(output, listing)
    root = source.parent if source.is_file() else source
    names = np.array([_text(p.relative_to(root).as_posix()) for p in listing.images], object)
    batches = (
        {"file": names[rows]} | forecast_columns(output_names("y", len(found)), found)
        for rows, found in _batches(model, listing.images)
    )
    return _described(model, path, source, listing), batches


def evaluate_images(model: ImageModel, path: PathLike, folder: Path) -> Assessment:
    if not is_classifier(model):
        raise ValueError("A folder gives its images classes, but this model predicts quantities.")
    listing = list_images(folder)
    y, result = _classes(folder, listing.images), _described(model, path, folder, listing)
    parts: list[Any] = [found[0].probabilities for _, found in _batches(model, listing.images)]
    probabilities = np.vstack(parts)
    classes = model.classes_.astype(str)
    forecast = Forecast(classes[probabilities.argmax(axis=1)], probabilities, classes)
    result.scores = [{"rows": len(y), "targets": {_TARGET: beside_guess(forecast, y, y)}}]
    if unseen := int((~np.isin(y, classes)).sum()):
        result.surprises = {_TARGET: {"unseen": unseen}}
    return result
