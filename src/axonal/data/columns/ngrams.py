"""Texts as the hashes of their word and character n-grams, and as TF-IDF rows of those.

The hashing is part of the file format. Numba notices an edit only in a kernel's own file, so these
kernels use no function or constant from another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import types
from scipy.sparse import csr_array

from axonal.data.options import folded
from axonal.engine.buffers import Array
from axonal.engine.cpu.codegen import compiler

LONGEST_TEXT = 5000
"""In characters. The rest of a cell is not read."""

_SHORTEST_RUN, _LONGEST_RUN = 2, 5
# Words up to this far apart also count as a pair, in either order.
_WINDOW = 8
_SPACE = 32
# From here on, as in Chinese, one character may be a word.
_FIRST_IDEOGRAPH = 0x2E80
_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_INDEX_SHIFT = 14
# The two lowest bits of a hash give its kind. In a row, each kind has a length of its own.
_CHARACTERS, _WORDS, _PAIRS = np.uint64(0), np.uint64(1), np.uint64(2)
_LENGTHS = (0.7, 1.0, 0.7, 0.0)
_BIAS = 0.5

_CODES = types.Array(types.uint32, 1, "C", readonly=True)
_STARTS = types.Array(types.int64, 1, "C", readonly=True)
_FLOATS = types.Array(types.float32, 1, "C", readonly=True)
_HASH = types.none(_CODES, _STARTS, types.uint32[::1], types.int64[::1])
_WEIGH = types.none(
    _CODES, _STARTS, _CODES, _STARTS, _FLOATS, types.float32[::1], *[types.int32[::1]] * 2
)


class Hashed(NamedTuple):
    """The n-grams of texts. They are runs of characters, one or two words, and pairs of words."""

    hashes: Array
    starts: Array
    """Of each text, and then the end."""

    @staticmethod
    def of(texts: Sequence[str]) -> "Hashed":
        """Letter case and the amount of space make no difference."""
        tidy = [f" {' '.join(folded(text[:LONGEST_TEXT]).split())} " for text in texts]
        letters = np.frombuffer("".join(tidy).encode("utf-32-le", "surrogatepass"), np.uint32)
        ends = np.cumsum([0, *map(len, tidy)])
        hashes = np.empty((_LONGEST_RUN + 2 + _WINDOW) * len(letters), np.uint32)
        starts = np.zeros_like(ends)
        compiler.entry_point(_hash, _HASH)(letters, ends, hashes, starts)
        return Hashed(hashes[: starts[-1]], starts)


@dataclass(frozen=True, eq=False)
class NGrams:
    """The sorted hashes of the n-grams that are known, and the weight of each for its rarity."""

    hashes: Array
    rarities: Array

    @staticmethod
    def learn(texts: Hashed, repeats: Array, most: int) -> "NGrams":
        """The `most` frequent of those in two or more rows. Each text is in `repeats` rows."""
        pairs = texts.hashes.astype(np.uint64) << np.uint64(32)
        pairs |= np.repeat(np.arange(len(repeats), dtype=np.uint64), np.diff(texts.starts))
        pairs.sort()
        pairs = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
        hashes = (pairs >> np.uint64(32)).astype(np.uint32)
        firsts = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1]])
        counts = np.diff(firsts, append=len(hashes))
        shared = np.flatnonzero((counts > 1) | (repeats[pairs[firsts].astype(np.uint32)] > 1))
        kept = np.sort(shared[np.argsort(-counts[shared], kind="stable")[:most]])
        rarities = 1 + np.log((1 + len(repeats)) / (1 + counts[kept]))
        return NGrams(hashes[firsts[kept]], rarities.astype(np.float16))

    @property
    def are_characters(self) -> Array:
        """For each, whether it is a run of characters, and not of words."""
        return self.hashes & 3 == _CHARACTERS

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        """The hashes, where each value of their upper bits starts, and the rarities."""
        hashes = np.ascontiguousarray(self.hashes, np.uint32)
        if hashes.ndim != 1 or self.rarities.shape != hashes.shape:
            raise ValueError("Each n-gram needs one hash and one weight.")
        counts = np.bincount(hashes >> _INDEX_SHIFT, minlength=1 << (32 - _INDEX_SHIFT))
        return hashes, np.r_[0, counts.cumsum()], self.rarities.astype(np.float32)

    def __getstate__(self) -> dict[str, object]:
        return {"hashes": self.hashes, "rarities": self.rarities}

    def weighted(self, texts: Hashed) -> csr_array:
        """A row for each text, with a column for each n-gram and a last one for a bias."""
        most = len(texts.hashes) + len(texts.starts)
        values, columns = np.empty(most, np.float32), np.empty(most, np.int32)
        ends = np.zeros(len(texts.starts), np.int32)
        compiler.entry_point(_weigh, _WEIGH)(*texts, *self._tables, values, columns, ends)
        parts = values[: ends[-1]], columns[: ends[-1]], ends
        return csr_array(parts, shape=(len(ends) - 1, len(self.hashes) + 1))


def _hash(letters: Array, ends: Array, hashes: Array, starts: Array) -> None:
    count, half, kindless = 0, np.uint64(32), ~np.uint64(3)
    recent = np.zeros(_WINDOW, np.uint64)
    for row in range(len(ends) - 1):
        word = earlier = np.uint64(0)
        was_letter, words = False, 0
        for place in range(ends[row], ends[row + 1]):
            letter = letters[place]
            is_letter = (
                97 <= letter <= 122
                or 48 <= letter <= 57
                or (letter >= 0xC0 and not (0x2000 <= letter < 0x2C00 or 0x3000 <= letter < 0x3004))
            )
            # A mark or a symbol is a word of its own.
            if word and not (is_letter and was_letter):
                word = (word ^ (word >> half)) * _FACTOR
                hashes[count] = word >> half & kindless | _WORDS
                hashes[count + 1] = (earlier * _FACTOR + word) >> half & kindless | _WORDS
                count += 2
                if was_letter:
                    for other in recent[: min(words, _WINDOW)]:
                        hashes[count] = (other + word) >> half & kindless | _PAIRS
                        count += 1
                    recent[words % _WINDOW] = word
                    words += 1
                earlier, word = word, np.uint64(0)
            if letter != _SPACE:
                word = ((word ^ (word >> half)) + letter) * _FACTOR
            was_letter, run = is_letter, np.uint64(0)
            for length in range(1, min(_LONGEST_RUN, ends[row + 1] - place) + 1):
                last = letters[place + length - 1]
                run = ((run ^ (run >> half)) + last) * _FACTOR
                if length >= _SHORTEST_RUN or letter >= _FIRST_IDEOGRAPH:
                    hashes[count] = run >> half & kindless | _CHARACTERS
                    count += 1
                if last == _SPACE and length > 1:
                    break
        starts[row + 1] = count


def _weigh(
    hashes: Array,
    starts: Array,
    known: Array,
    index: Array,
    rarities: Array,
    values: Array,
    columns: Array,
    ends: Array,
) -> None:
    counts, squares, end = np.zeros(len(known), np.uint16), np.zeros(len(_LENGTHS)), 0
    for row in range(len(starts) - 1):
        for ngram in hashes[starts[row] : starts[row + 1]]:
            for column in range(index[ngram >> _INDEX_SHIFT], index[(ngram >> _INDEX_SHIFT) + 1]):
                if known[column] == ngram:
                    if not counts[column]:
                        columns[end] = column
                        end += 1
                    counts[column] += 1
                    break
        for kind in range(len(_LENGTHS)):
            squares[kind] = 0
        for entry in range(ends[row], end):
            column = columns[entry]
            values[entry] = rarities[column]
            if counts[column] > 1:
                values[entry] *= 1 + np.log(np.float64(counts[column]))
            squares[known[column] & 3] += values[entry] ** 2
            counts[column] = 0
        for kind in range(len(_LENGTHS)):
            squares[kind] = _LENGTHS[kind] / np.sqrt(squares[kind])
        for entry in range(ends[row], end):
            values[entry] *= squares[known[columns[entry]] & 3]
        columns[end], values[end] = len(known), _BIAS
        end += 1
        ends[row + 1] = end
