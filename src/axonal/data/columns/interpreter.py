"""Decides how each column of a table is read. The same rules hold for every container."""

import re
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from axonal.data.columns.levels import level_of
from axonal.data.columns.notations import Cells, Notations, common_unit
from axonal.data.columns.numerals import is_currency
from axonal.data.columns.profile import NUMBERS, TIMES, Profile, sounds_like_date
from axonal.data.columns.spelling import MISSING, CellError, Spelling
from axonal.data.options import ReadOptions
from axonal.engine.buffers import Array

_SETTINGS = {"number": "decimal", "time": "date_order"}
_REGION_CODE = re.compile(r"(?!(YES|NO|TRUE|FALSE|NULL|NAN)$)[A-Z]{2,5}")
_LISTED_WORDS = 5
# Above this, a number with no sign among percentages is no fraction.
LARGEST_FRACTION = 1.5


class Role(Enum):
    """What is asked of a column."""

    INPUT = auto()
    CODES = auto()
    """An input that is a category, whatever its cells look like."""
    TEXT = auto()
    """An input whose cells are read as they are written."""
    NUMBER = auto()
    CLASS = auto()
    LABEL = auto()
    """Classes that keep whatever type they have."""
    TARGET = auto()
    """Classes or a quantity, as its cells suggest."""


class Request(NamedTuple):
    """A column to interpret."""

    name: str
    profile: Profile
    role: Role = Role.INPUT
    trained: Spelling | None = None
    """What training settled. Only cells that contradict it can change the mark or the order."""


class Finding(NamedTuple):
    """How a column is read."""

    spelling: Spelling
    words: tuple[str, ...] = ()
    """Those among its cells that stand for a missing value."""
    remarks: tuple[str, ...] = ()
    """Whatever else a user should know about the reading."""

    def notes(self) -> list[str]:
        """Each way in which values were reinterpreted, in words."""
        listed = ", ".join(repr(word[:30]) for word in self.words[:_LISTED_WORDS])
        more = ", ..." * (len(self.words) > _LISTED_WORDS)
        return [f"{listed}{more} read as missing"] * bool(self.words) + list(self.remarks)


class _Candidates(NamedTuple):
    """The spellings that a column's own cells allow, and the readings that they give."""

    spellings: list[Spelling]
    notations: Notations | None = None


def interpret(
    requests: Sequence[Request], options: ReadOptions, usual_decimal: str | None = "."
) -> list[Finding]:
    """A finding for each column.

    Where its own cells leave the decimal mark or the order of dates open, the `options` decide,
    then the other columns, then training, and last `usual_decimal`. Otherwise it is an error.
    """
    declared = tuple(dict.fromkeys(map(level_of, options.missing)))
    candidates = [_candidates(request, declared) for request in requests]
    shown = {setting: _shown(candidates, kind) for kind, setting in _SETTINGS.items()}
    findings = []
    for request, each in zip(requests, candidates, strict=True):
        setting, wishes = _SETTINGS.get(each.spellings[0].kind), []
        if setting:
            usual = usual_decimal if setting == "decimal" else None
            trained = getattr(request.trained, setting, None)
            wishes = [getattr(options, setting), shown[setting], trained, usual]
        findings.append(_finding(request, each, list(filter(None, wishes))))
    numbers_have_na = any(
        finding.spelling.kind != "text" and "NA" in finding.words for finding in findings
    )
    return [
        _without_level_na(finding, request, numbers_have_na)
        for finding, request in zip(findings, requests, strict=True)
    ]


def _shown(candidates: list[_Candidates], kind: str) -> str | None:
    """The decimal mark or order of dates that the unambiguous columns show, if they all agree."""
    proofs = {
        getattr(spellings[0], _SETTINGS[kind])
        for spellings, notations in candidates
        if notations and len(spellings) == 1 and spellings[0].kind == kind
    }
    return proofs.pop() if len(proofs) == 1 else None


def _candidates(request: Request, declared: tuple[str, ...]) -> _Candidates:
    name, profile, role, trained = request
    base = trained or Spelling()
    base = replace(base, missing=tuple(dict.fromkeys(base.missing + declared)))
    is_text = role in (Role.LABEL, Role.TEXT)
    is_text |= profile.is_text and not trained and role != Role.NUMBER
    if profile in (NUMBERS, TIMES) or is_text:
        typed = "number" if profile == NUMBERS else "time" if profile == TIMES else "text"
        return _Candidates([base if trained else replace(base, kind=typed)])  # type: ignore[arg-type]
    cells = Cells.of(profile, MISSING.union(base.missing))
    try:
        notations = Notations.of(cells, base) if trained else _notations(request, cells, base)
        return (
            _Candidates(notations.consistent(name), notations) if notations else _Candidates([base])
        )
    except ValueError:
        if role in (Role.CODES, Role.CLASS):
            return _Candidates([base])
        raise


def _notations(request: Request, cells: Cells, base: Spelling) -> Notations | None:
    """The readings of the column as dates or numbers, or None if it is text."""
    name, _, role, _ = request
    if role != Role.NUMBER and not len(cells.values):
        return None
    if role != Role.NUMBER and (cells.has_dates or (role == Role.INPUT and sounds_like_date(name))):
        times = Notations.of(cells, replace(base, kind="time"))
        if times.is_quantity and (cells.has_dates or not times.words):
            return None if role == Role.CLASS else times
    if not (cells.units() or cells.has_truth_values or role == Role.NUMBER):
        return None
    unit = common_unit(name, cells)
    numbers = Notations.of(cells, replace(base, kind="number", unit=unit))
    if role == Role.NUMBER:
        if not numbers.is_quantity and len(numbers.words) > numbers.is_value.sum() / 2:
            raise CellError(name, numbers.words[0], "holds numbers, but {place} has {cell}", ".")
        return numbers
    if not numbers.is_quantity or (cells.has_leading_zeros and role != Role.CODES):
        return None
    if role == Role.CLASS and (unit or numbers.words or cells.has_fractions):
        return None
    is_named_class = unit and not is_currency(unit) and unit != "%" and not numbers.has_many_values
    if role in (Role.CLASS, Role.TARGET) and (cells.has_truth_values or is_named_class):
        return None
    try:
        first, *_ = numbers.consistent(name)
    except CellError:
        if numbers.has_many_values:
            raise
        return None
    # As codes, 3.1 and 3.10 differ.
    values, levels = numbers.readings[first], set(map(level_of, cells.values[numbers.is_value]))
    merges = cells.has_fractions and len(np.unique(values[numbers.is_value])) < len(levels)
    return None if merges and role == Role.CODES else numbers


def _finding(request: Request, candidates: _Candidates, wishes: list[str]) -> Finding:
    (spellings, notations), (name, profile, role, trained) = candidates, request
    spelling, setting = spellings[0], _SETTINGS.get(spellings[0].kind, "")
    missing = spelling.missing if role == Role.LABEL else MISSING.union(spelling.missing)
    words = [c.strip() for c in profile.cells if isinstance(c, str) and level_of(c) in missing]
    if notations is None:
        settled = {setting: wishes[0]} if wishes else {}
        return Finding(replace(spelling, **settled), _in_order(words))  # type: ignore[arg-type]
    wished = [s for wish in wishes for s in spellings if getattr(s, setting) == wish]
    if not wished and (disputed := notations.disputed(spellings)):
        if role in (Role.CODES, Role.CLASS):
            return Finding(Spelling(missing=spelling.missing), _in_order(words))
        choices = " or ".join(
            f"--{setting.replace('_', '-')} {getattr(s, setting)}" for s in spellings
        )
        advice = f". Set {choices} ({setting}= in Python)."
        advice += " If it is a code, name it with --categorical." * (
            setting != "decimal" and not trained
        )
        raise CellError(
            name, disputed[0], "has {cell} on {place}, which can be read in two ways", advice
        )
    chosen = spelling = (wished or spellings)[0]
    if not wished and len(spellings) > 1 and not _needs_order(notations.cells, spelling):
        spelling = replace(spelling, **{setting: None})  # type: ignore[arg-type]
    if trained:
        spelling.read(name, notations.cells.values)  # A faulty cell shows before any output.
        return Finding(spelling, _in_order(words + list(map(str, notations.words))))
    if role == Role.CODES:
        return Finding(spelling, _in_order(words))
    _check_percentages(name, notations, chosen)
    first_year = notations.first_year(chosen) if spelling.kind == "time" else None
    spelling = replace(spelling, first_year=first_year, has_words=bool(notations.words))
    words += map(str, notations.words)
    return Finding(spelling, _in_order(words), tuple(_remarks(spelling, notations.cells)))


def _needs_order(cells: Cells, spelling: Spelling) -> bool:
    """Whether some date needs an order to be read at all, as 01/01/2024 does."""
    unordered = replace(spelling, date_order=None)
    return len(unordered.parse(cells.values).unread) > len(spelling.parse(cells.values).unread)


def _in_order(words: list[str]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, words))))


def _check_percentages(name: str, notations: Notations, spelling: Spelling) -> None:
    if spelling.unit == "%":
        sizes = np.nan_to_num(np.abs(notations.readings[spelling]))
        signed = np.array(["%" in pattern for pattern in notations.cells.patterns])
        refuse_points(name, notations.cells.values, sizes, sizes[signed].max(initial=0))


def refuse_points(name: str, cells: Array, values: Array, largest: float) -> None:
    """Raises for a bare number that is too large to be a fraction.

    In a column of percentages up to `largest`, a bare 22 more likely means 22% than 2200%.
    """
    for cell in cells[np.abs(values) > max(LARGEST_FRACTION, 3 * largest)].tolist():
        if "%" not in str(cell):
            advice = ". Write a percentage as 22% or as 0.22."
            raise CellError(name, cell, "holds percentages, but {place} has {cell}", advice)


def _remarks(spelling: Spelling, cells: Cells) -> list[str]:
    remarks = []
    if spelling.unit:
        meanings = {"%": "percentages read as fractions (22% is 0.22)", "h:mm": "read as seconds"}
        remarks.append(meanings.get(spelling.unit, f"read as numbers, in {spelling.unit}"))
    if spelling.first_year:
        remarks.append(
            f"two-digit years read as {spelling.first_year} to {spelling.first_year + 99}"
        )
    if spelling.kind == "time" and cells.units():
        remarks.append("numbers read as dates")
    return remarks


def _without_level_na(finding: Finding, request: Request, numbers_have_na: bool) -> Finding:
    """Keeps `NA` as a level, such as North America, where it is unlikely to mean missing.

    That is so among other codes in capitals, and where missing cells are left empty.
    """
    spelling, words, _ = finding
    is_category = spelling.kind == "text" or request.role == Role.CODES
    if not is_category or "na" in spelling.missing or "na" not in map(level_of, words):
        return finding
    texts = {cell.strip() for cell in request.profile.cells if isinstance(cell, str)} - set(words)
    among_codes = sum(bool(_REGION_CODE.fullmatch(text)) for text in texts) > len(texts) / 2
    is_class = request.role in (Role.CLASS, Role.TARGET) and not numbers_have_na
    if spelling.kind == "text" and (among_codes or request.profile.has_blanks or is_class):
        return finding._replace(words=tuple(word for word in words if level_of(word) != "na"))
    return finding
