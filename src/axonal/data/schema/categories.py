"""Decides about a column of levels or text: what is a gap, and which spellings are one level."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.stats import chi2_contingency

from axonal.data.columns.text import has_words
from axonal.data.levels import level_of, spelt
from axonal.data.schema.field import MISSING, Field, Role
from axonal.data.schema.tally import Tally
from axonal.engine.buffers import Array

# A category with this many levels is read as text too, if they have words.
_FEWEST_TEXTS = 16
# These are also an element or a name, and the others a continent or an allele.
_NAMES = frozenset({"Na", "Nan", "Nat"})
_CLASS_NAMES = _NAMES | {"NA", "na", "null", "Null"}
_CAPITALS = re.compile(r"(?!(YES|NO|TRUE|FALSE)$)[A-Z]{2,5}")
_CHANCE = 1e-3


def category_field(tally: Tally, base: Field, role: Role, gap_words: Collection[str]) -> Field:
    """A category, free text or an identifier.

    `gap_words` stand for a missing value in the table's columns of numbers.
    """
    field = Field(base.type, base.is_declared, base.missing)
    if role == "labels" or field.type == "ignore":
        return field
    if role == "input" and not base.is_declared and tally.is_unique:
        is_text = has_words(tally.values)
        return replace(field, type="text" if is_text else "ignore", has_text=is_text)
    groups = _spellings(tally)
    gaps = _gaps(groups, tally.blanks > 0, role, gap_words)
    field = replace(field, missing=tuple(dict.fromkeys([*base.missing, *gaps])))
    groups = {level: group for level, group in groups.items() if level not in field.missing}
    found = [texts for texts in map(_repeated, groups.values()) if len(texts) > 1]
    field = replace(field, is_exact=bool(found) and not any(map(_is_one_word, found)))
    if role != "input" and field.is_exact:
        return replace(field, classes=tuple(text for group in groups.values() for text in group))
    if role != "input":
        commonest = (max(sorted(group), key=group.__getitem__) for group in groups.values())
        return replace(field, classes=tuple(commonest))
    is_worded = len(groups) >= _FEWEST_TEXTS and has_words(tally.values)
    return replace(field, has_text=field.type == "text" if base.is_declared else is_worded)


def _spellings(tally: Tally) -> dict[str, Counter[str]]:
    groups = defaultdict[str, Counter[str]](Counter)
    for cell, count in zip(tally.values, tally.counts.tolist(), strict=True):
        groups[level_of(cell)][spelt(cell)] += count
    return groups


def _repeated(group: Counter[str]) -> list[str]:
    return [text for text, count in group.items() if count > 1]


def _is_one_word(texts: list[str]) -> bool:
    """York, york and YORK are, unlike AA and Aa, AABB and AaBB, or 01 and 1."""
    word = texts[0].lower()
    return len(word) > 2 and {word, word.upper(), word.title(), word.capitalize()} >= set(texts)


def _gaps(
    groups: dict[str, Counter[str]], has_blanks: bool, role: Role, gap_words: Collection[str]
) -> list[str]:
    """The usual words for a missing value that are no level or class in this column."""
    found = {level: set(texts) for level, texts in groups.items() if level in MISSING}
    if role != "input":
        names = _CLASS_NAMES if has_blanks else _CLASS_NAMES.difference(gap_words)
    elif has_blanks or len(found) != 1:
        return []  # Two ways to leave a value out may mean two things.
    else:
        others = [text for level, texts in groups.items() if level not in found for text in texts]
        is_code = sum(bool(_CAPITALS.fullmatch(text)) for text in others) > len(others) / 2
        names = _NAMES | {"NA"} if is_code else _NAMES
    return [level for level, texts in found.items() if not texts & names]


def merged_spellings(field: Field, tally: Tally) -> list[list[str]]:
    """The spellings that repeat and are taken for one level."""
    if field.type != "category" or field.is_exact or tally.values.dtype != object:
        return []
    groups = _spellings(tally.take(tally.counts > 1)).values()
    return [sorted(group) for group in groups if len(group) > 1]


def targets_differ(merged: list[list[str]], cells: Array, y: Array) -> bool:
    """Whether the target tells the spellings of some level apart, beyond chance."""
    if y.dtype.kind == "f":
        y = np.searchsorted(np.nanquantile(y, [0.25, 0.5, 0.75]), y)
    pairs = Counter(zip(map(spelt, cells), y.tolist(), strict=True))
    classes = [name for name, _ in Counter(y.tolist()).most_common(10)]
    for texts in merged:
        # The half keeps an empty cell of a small table from counting as proof.
        table = np.array([[pairs[text, name] + 0.5 for name in classes] for text in texts])
        if chi2_contingency(table).pvalue < _CHANCE / len(merged):
            return True
    return False
