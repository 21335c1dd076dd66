"""Fits a linear layer on a pretrained ResNet's features to the targets, for a column of photos."""

import threading
import zlib
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from axonal.data.columns.photos import path_in
from axonal.engine.buffers import Array
from axonal.models.base import imagenet
from axonal.models.base.ridge import MOST_ROWS, fit_head
from axonal.models.tabular.features.evidence import Evidence
from axonal.nn.network import Network
from axonal.training.backend import thread_count
from axonal.training.predictor import Predictor

_USUAL_WEIGHTS, _FOLDS, _BLOCK = "resnet50", 5, 64
# Cross-validation and reasons ask for each photo many times, so the latest features are kept.
_KEPT_BYTES = 256 << 20
_kept: OrderedDict[tuple[object, ...], Array] = OrderedDict()
_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class PhotoLayer:
    """Each unit's output is a photo's evidence for a class or a target, and 0 for a gap."""

    column: str
    network: Network
    crops: bool
    weights: Array
    steps: Array
    offsets: Array

    def outputs(self, cells: Array) -> Array:
        """A row for each unit, and a column for each cell."""
        paths, places = _distinct_paths(cells, self.column)
        scores = np.zeros((len(paths) + 1, len(self.steps)))
        for start in range(0, len(paths), _BLOCK):
            features = self.features(paths[start : start + _BLOCK])
            scores[start : start + len(features)] = (
                features @ self.weights * self.steps + self.offsets
            )
        return scores[places].T

    def features(self, paths: Sequence[Path]) -> Array:
        """A row for each file."""
        from axonal.data.images.pictures import read_images

        states = [(path.resolve(), path.stat()) for path in paths]
        keys: list[tuple[object, ...]] = [
            (self._identity, path, s.st_mtime_ns, s.st_size) for path, s in states
        ]
        with _lock:
            found = {key: _kept.pop(key) for key in keys if key in _kept}
            new = [place for place, key in enumerate(keys) if key not in found]
            for block in (new[start : start + _BLOCK] for start in range(0, len(new), _BLOCK)):
                files = [paths[place] for place in block]
                pixels = read_images(files, imagenet.SHAPE, self.crops, thread_count(None))
                rows = self._predictor(pixels.reshape(len(pixels), -1), None)
                found |= {
                    keys[place]: row.astype(np.float16)
                    for place, row in zip(block, rows, strict=True)
                }
            _kept.update(found)
            while len(_kept) * 2 * self.network.outputs > _KEPT_BYTES:
                _kept.popitem(last=False)
        return np.array([found[key] for key in keys], np.float32)

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        return self.crops, *(zlib.crc32(matrix.tobytes()) for matrix in self.network.weights)

    @cached_property
    def _predictor(self) -> Predictor:
        return imagenet.fast_predictor(self.network, "cpu")

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))


class MadeUpScores(NamedTuple):
    """Stands in for a layer where there are no photos: each text gets its own standard scores."""

    steps: Array

    def outputs(self, cells: Array) -> Array:
        """A row for each unit, and a column for each cell."""
        seeds = (zlib.crc32(str(cell).encode()) for cell in cells)
        return np.array([np.random.default_rng(s).normal(size=len(self.steps)) for s in seeds]).T


def weights_by_column(given: Sequence[object] | Mapping[object, object] | None) -> dict[str, str]:
    """From the estimator's `image_features`."""
    if isinstance(given, Mapping):
        return {str(name): str(source) for name, source in given.items()}
    return {str(name): _USUAL_WEIGHTS for name in (() if given is None else given)}


def learn_photos(
    column: str, cells: Array, evidence: Evidence, source: str
) -> tuple[PhotoLayer, Array]:
    """From rows in random order. Also gives each row's `outputs` from a fit that never saw it."""
    paths, places = _distinct_paths(cells, column)
    rows = np.flatnonzero(places >= 0)[:MOST_ROWS]
    used, firsts, copies = np.unique(places[rows], return_index=True, return_inverse=True)
    targets, is_class, weights, folds = evidence.take(rows)
    # The rows of one photo share a fold, or each would give the others' target away.
    folds = folds[firsts][copies] % _FOLDS
    if len(set(folds)) < 2:
        raise ValueError(f"The column {column!r} has too few different photos to learn from.")
    pretrained = imagenet.imagenet_network(source)
    network = imagenet.part_of(
        pretrained, [e for part in imagenet.feature_layers(pretrained) for e in part]
    )
    layer = PhotoLayer(column, network, is_class, *np.empty((3, 0)))
    features = layer.features([paths[place] for place in used])[copies]
    head = fit_head(imagenet.by_stage(features), targets, weights, folds)
    # As standard scores, in one unit for all classes, so that they stay comparable.
    spread, center = np.sqrt(head.left_out.var(axis=0).mean()) or 1.0, head.left_out.mean(axis=0)
    steps, offsets = np.full(len(center), 1 / spread), (head.bias - center) / spread
    layer = replace(layer, weights=head.weights.astype(np.float32), steps=steps, offsets=offsets)
    known = ((head.left_out[firsts] - center) / spread).T
    is_used, outputs = np.isin(places, used), np.empty((len(center), len(cells)), np.float32)
    outputs[:, is_used] = known[:, np.searchsorted(used, places[is_used])]
    outputs[:, ~is_used] = layer.outputs(cells[~is_used])
    return layer, outputs


def _distinct_paths(cells: Array, column: str) -> tuple[list[Path], Array]:
    """Each file once, and each cell's place among them, or -1 for a gap."""
    listed = [path_in(cell, Path(), column) for cell in cells.tolist()]
    places = {path: place for place, path in enumerate(dict.fromkeys(filter(None, listed)))}
    return list(places), np.array([places[path] if path else -1 for path in listed], int)
