"""Fits a linear layer on a text column's n-grams to the targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from axonal.data.columns.ngrams import LONGEST_TEXT, Hashed, NGrams
from axonal.data.columns.text import BLOCK_TEXTS, TextLayer, distinct_texts
from axonal.engine.buffers import Array
from axonal.models.base.cross_fitting import cross_fit, rows_by_fold
from axonal.models.tabular.features.evidence import Evidence, agreement, standardized
from axonal.models.tabular.features.sparse_layer import fit_units

_FOLDS, _PASSES = 5, 8
# The weight of the errors against that of the penalty. Many units take the usual one.
_COSTS, _USUAL_COST, _FEW_UNITS = (0.1, 0.4, 1.5, 6.0), 1.5, 16
# An n-gram's mean target is shrunk as if it had this many more rows.
_PRIOR_ROWS = 20
# Runs of characters are many, and each says little.
_CHARACTERS_EMPHASIS = 0.6
_MOST_NGRAMS, _MOST_WEIGHTS = 1 << 18, 1 << 22
# These bound the memory at about a gigabyte: those that choose the n-grams, and all that are read.
_COUNTED_CHARACTERS, _MOST_CHARACTERS = 3_000_000, 12_000_000
# In standard errors. A first look at some rows spares a long table's names and addresses the fit.
_HELPS, _MAY_HELP, _FIRST_ROWS = 3.0, 1.5, 4000


class FittedText(NamedTuple):
    """A layer, and what it would give for the rows that it learnt from if it had not seen them."""

    layer: TextLayer
    outputs: Array
    """A row for each unit, and a column for each of the cells."""
    agreement: float


def learn_text(
    cells: Array, evidence: Evidence, is_declared: bool, has_levels: bool
) -> FittedText | None:
    """From rows in random order. None for text that is no better than guessing, unless declared.

    The names of levels are read for the sake of new levels, so they are tried on those.
    """
    if not is_declared and (has_levels or len(cells) > 2 * _FIRST_ROWS):
        first, own = cells[:_FIRST_ROWS], evidence.take(slice(_FIRST_ROWS))
        if has_levels:
            own = own._replace(folds=distinct_texts(first)[1] % _FOLDS)
        if _fit(first, own, is_trial=True).agreement < _MAY_HELP:
            return None
    fitted = _fit(cells, evidence)
    return fitted if is_declared or fitted.agreement > _HELPS else None


def _fit(cells: Array, evidence: Evidence, is_trial: bool = False) -> FittedText:
    texts, places = distinct_texts(cells)
    characters = np.cumsum([min(len(text), LONGEST_TEXT) for text in texts])
    counted, read = np.searchsorted(characters, [_COUNTED_CHARACTERS, _MOST_CHARACTERS])
    is_read, units = places < read, evidence.targets.shape[1]
    most = min(_MOST_NGRAMS, _MOST_WEIGHTS // units)
    ngrams = NGrams.learn(Hashed.of(texts[:counted]), np.bincount(places)[:counted], most)
    problem = _Problem(_weighted(ngrams, texts[:read]), places[is_read], evidence.take(is_read))
    weights, unseen = problem.solve(_COSTS if units <= _FEW_UNITS else (_USUAL_COST,))
    if units <= _FEW_UNITS and not is_trial:
        # Words that lean to one side get more room in a second layer. The two make other errors.
        emphasis = np.r_[np.where(ngrams.are_characters, _CHARACTERS_EMPHASIS, 1), 1]
        other, other_unseen = problem._replace(emphasis=emphasis).solve(_COSTS)
        share = _spread(unseen) / _spread(other_unseen)
        weights, unseen = weights + share * other, unseen + share * other_unseen
    # As standard scores, in one unit for all classes, so that they stay comparable.
    spread, center = _spread(unseen), unseen.mean(axis=0)
    layer = TextLayer.of(ngrams, weights / spread, -center / spread)
    outputs = np.empty((units, len(cells)), np.float32)
    outputs[:, is_read] = ((unseen - center) / spread).T
    if not is_read.all():
        outputs[:, ~is_read] = layer.outputs(cells[~is_read])
    return FittedText(layer, outputs, agreement(unseen, problem.evidence.targets))


def _spread(outputs: Array) -> float:
    return float(np.sqrt(outputs.var(axis=0).mean())) or 1.0


def _weighted(ngrams: NGrams, texts: list[str]) -> csr_array:
    blocks = (texts[start : start + BLOCK_TEXTS] for start in range(0, len(texts), BLOCK_TEXTS))
    return vstack([ngrams.weighted(Hashed.of(block)) for block in blocks], format="csr")


class _Problem(NamedTuple):
    texts: csr_array
    """A row for each distinct text."""
    places: Array
    """Of each of the table's rows among those."""
    evidence: Evidence
    emphasis: Array | None = None
    """If given, each n-gram is scaled by this, and by how far its mean target is from the usual."""

    def solve(self, costs: Sequence[float]) -> tuple[Array, Array]:
        """With the best of the costs: the weights, and each row's outputs without its fold."""
        targets, _, weights, folds = self.evidence

        def predict(_: int, fold: Array) -> Array:
            others = weights.copy()
            others[fold] = 0
            held, places = np.unique(self.places[fold], return_inverse=True)
            return (self.texts[held] @ self._weights(costs, others))[places]

        outputs = cross_fit(predict, rows_by_fold(folds, _FOLDS), len(targets))
        tried = np.hsplit(outputs, len(costs))
        best = int(np.argmax([(standardized(each) * targets).sum() for each in tried]))
        return self._weights(costs[best : best + 1], weights), tried[best]

    def _weights(self, costs: Sequence[float], row_weights: Array) -> Array:
        """Those for each cost, side by side. Rows with one text count as one, with their mean."""
        count, rows = self.texts.shape[0], len(self.places)
        members = csr_array((row_weights, (self.places, np.arange(rows))), shape=(count, rows))
        totals = members.sum(axis=1)[:, None]
        means = members @ self.evidence.targets / totals.clip(1e-30)
        is_hinge = self.evidence.is_class and count > rows / 2
        scaled, sizes = totals * np.repeat(costs, means.shape[1]), self._sizes(means, totals)
        return fit_units(self.texts, sizes, np.tile(means, len(costs)), scaled, is_hinge, _PASSES)

    def _sizes(self, means: Array, totals: Array) -> Array:
        """A factor for each n-gram. The usual one is 1, so that the same costs suit."""
        texts = self.texts
        if self.emphasis is None or not totals.any():
            return np.ones(texts.shape[1])
        centred = totals * (means - (totals * means).sum(axis=0) / totals.sum())
        presence = csr_array((np.ones_like(texts.data), texts.indices, texts.indptr), texts.shape)
        sums = presence.T @ np.c_[totals, centred].astype(np.float32)
        counts = sums[:, 0]
        sizes = self.emphasis * np.linalg.norm(sums[:, 1:], axis=1) / (counts + _PRIOR_ROWS)
        sizes /= np.sqrt(np.average(np.square(sizes), weights=counts)) or 1
        sizes[-1] = 1  # The bias.
        return sizes
