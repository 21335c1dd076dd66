"""What a model keeps about a column of text: a linear layer on its hashed n-grams."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from axonal.data.columns.ngrams import Hashed, NGrams
from axonal.data.levels import as_text, items
from axonal.data.schema.field import MISSING
from axonal.data.table import is_missing
from axonal.engine.buffers import Array

BLOCK_TEXTS = 1024
_LOOKED_AT = 200
# Two words with letters, or a letter of Thai, Lao, Burmese, Khmer, Japanese or Chinese.
_PHRASE = re.compile(r"[^\W\d]\S*\s.*[^\W\d]|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]", re.DOTALL)


def has_words(cells: Iterable[object]) -> bool:
    """Whether many of these distinct cells are several words, and not one word or a code."""
    texts = list(islice((c.strip() for c in cells if isinstance(c, str) and c), _LOOKED_AT))
    return sum(bool(_PHRASE.search(text[:_LOOKED_AT])) for text in texts) > len(texts) / 3


def distinct_texts(cells: Array) -> tuple[list[str], Array]:
    """Each different cell as text, which is empty for a gap, and each row's place among those."""
    listed = items(cells)
    places = {cell: place for place, cell in enumerate(dict.fromkeys(listed))}
    texts = ["" if is_missing(cell) else as_text(cell) for cell in places]
    texts = ["" if len(text) < 16 and text.strip().lower() in MISSING else text for text in texts]
    return texts, np.fromiter(map(places.__getitem__, listed), np.intp, len(listed))


@dataclass(frozen=True, eq=False)
class TextLayer:
    """Each unit's output is a score for the members: a text's evidence for a class or a target."""

    ngrams: NGrams
    weights: Array
    """Bytes, with a row for each n-gram and one for the bias, and a column for each unit."""
    steps: Array
    """For each unit, the weight that a byte of 1 stands for."""
    offsets: Array

    @staticmethod
    def of(ngrams: NGrams, weights: Array, offsets: Array) -> "TextLayer":
        """Rounds the weights to bytes, which makes the file a quarter of the size."""
        steps = (np.abs(weights).max(axis=0) / 127).clip(1e-30).astype(np.float32)
        return TextLayer(ngrams, np.round(weights / steps).astype(np.int8), steps, offsets)

    @cached_property
    def _weights(self) -> Array:
        return self.weights * self.steps

    def outputs(self, cells: Array) -> Array:
        """A row for each unit, and a column for each cell."""
        texts, places = distinct_texts(cells)
        blocks = (texts[start : start + BLOCK_TEXTS] for start in range(0, len(texts), BLOCK_TEXTS))
        outputs = [self.ngrams.weighted(Hashed.of(block)) @ self._weights for block in blocks]
        return (np.concatenate(outputs) + self.offsets)[places].T

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))
