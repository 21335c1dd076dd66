"""From cells as they were found to rows of values: the one path that every table takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from axonal.data.columns.interpreter import Finding, Request, Role, interpret
from axonal.data.columns.levels import level_of, without_levels
from axonal.data.columns.profile import Profile
from axonal.data.columns.spelling import CellError, Spelling
from axonal.data.dataset import Dataset
from axonal.data.files.header import TOP_ROWS, is_units_row
from axonal.data.options import ReadOptions
from axonal.data.rows import Rows
from axonal.data.table import as_objects, check_width
from axonal.data.totals import summary_rows
from axonal.engine.buffers import Array

_Profiles: TypeAlias = tuple[dict[str, Profile], dict[str, Profile], frozenset[str]]
"""The inputs' profiles, the targets' profiles, and the inputs that are marked as categories."""


@dataclass(frozen=True)
class Guidance:
    """What the user, the file and training say about the columns."""

    options: ReadOptions = field(default_factory=ReadOptions)
    roles: Mapping[str, Role] = field(default_factory=dict)
    """The role of each input that has a special one."""
    target: Role | None = None
    """With None, the targets are labels, and stay as they are."""
    keeps_unlabelled: bool = False
    """Whether rows with an empty target stay, for the caller to refuse."""
    usual_decimal: str | None = "."
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    """The profiles of the original text, for columns that a file has already made numbers."""
    trained: Mapping[str, Spelling] = field(default_factory=dict)
    reads_inputs: bool = True
    """False where a trained model reads them by its own rules."""


class Preparation(NamedTuple):
    """What was done to a table."""

    inputs: dict[str, Finding]
    targets: dict[str, Finding]
    has_units_row: bool
    summary_rows: int
    """At the end, such as a total and an average."""

    @property
    def drops_targets(self) -> bool:
        """Whether some words among the targets stand for none, so that their rows are left out."""
        return any(each.words or each.spelling.missing for each in self.targets.values())

    def notes(self, merged: bool = False) -> list[str]:
        """In sentences: one for each column or, if `merged`, one for the columns that agree."""
        lines = ["Left out the first row, which holds units."] * self.has_units_row
        if self.summary_rows:
            which = (
                "row, which sums"
                if self.summary_rows == 1
                else f"{self.summary_rows} rows, which sum"
            )
            lines.append(f"Left out the last {which} up the others.")
        for kind, findings in (("Column", self.inputs), ("Target", self.targets)):
            alike: dict[tuple[str, str], list[str]] = {}
            for name, finding in findings.items():
                if note := "; ".join(finding.notes()):
                    alike.setdefault((note, "" if merged else name), []).append(repr(name))
            for (note, _), names in alike.items():
                lines.append(f"{kind}{'s' * (len(names) > 1)} {', '.join(names)}: {note}.")
        return lines


def prepare(dataset: Dataset[Any], guidance: Guidance) -> tuple[Dataset[Any], Preparation]:
    """Leaves out the rows that are no examples, and turns the others' cells into values."""
    check_width(dataset.columns)
    found = dataset.content
    try:
        if has_units := bool(dataset.ask_partition(0, _starts_with_units)):
            dataset = dataset.map_numbered(partial(_without_rows, 0, [0]))
        if summary := summary_rows(dataset, guidance.options):
            last = len(dataset.lengths) - 1
            dataset = dataset.map_numbered(partial(_without_rows, last, summary))
        examples = dataset if guidance.keeps_unlabelled else dataset.map(Rows.labelled)
        profiles = examples.ask(partial(_profiles, guidance), _merge)
        if profiles is None:
            raise no_targets(dataset.ask_partition(0, _target_names) or [])
        inputs, targets, codes = _findings(profiles, guidance)
        examples = examples.map(partial(_read, inputs, targets, codes))
    except CellError as error:
        if isinstance(found, Rows):
            error.placed(found.table.columns | found.targets)
        raise
    done = Preparation(inputs, targets, has_units, len(summary))
    return examples.map(Rows.labelled) if done.drops_targets else examples, done


def no_targets(names: Sequence[str]) -> ValueError:
    """The error for a table in which every target is missing."""
    return ValueError(f"No row has a value for {' and '.join(map(repr, names))}.")


def _target_names(rows: Rows) -> list[str]:
    return list(rows.targets)


def _starts_with_units(rows: Rows) -> bool:
    columns = rows.columns
    if rows.table.rows < 3 or all(cells.dtype != object for cells in columns):
        return False
    first, *below = zip(*(as_objects(cells[:TOP_ROWS]) for cells in columns), strict=True)
    return is_units_row(first, below)


def _without_rows(partition: int, places: list[int], rows: Rows, number: int) -> Rows:
    kept = np.ones(rows.table.rows, bool)
    kept[places] = number != partition
    return rows.take(kept)


def _profiles(guidance: Guidance, rows: Rows, number: int) -> _Profiles:
    inputs = rows.table.columns if guidance.reads_inputs else {}
    is_read = guidance.target or guidance.options.missing
    targets = {n: _as_cells(y) for n, y in rows.targets.items()} if is_read else {}
    return (
        {name: Profile.of(name, cells) for name, cells in inputs.items()},
        {name: Profile.of("", cells) for name, cells in targets.items()},
        rows.table.categorical,
    )


def _as_cells(y: Array) -> Array:
    return y.astype(object) if y.dtype.kind == "U" else y


def _merge(parts: Sequence[_Profiles]) -> _Profiles:
    inputs, targets, marked = zip(*parts, strict=True)
    return (
        {name: Profile.merge([each[name] for each in inputs]) for name in inputs[0]},
        {name: Profile.merge([each[name] for each in targets]) for name in targets[0]},
        marked[0],
    )


def _findings(
    profiles: _Profiles, guidance: Guidance
) -> tuple[dict[str, Finding], dict[str, Finding], frozenset[str]]:
    inputs, targets, marked = profiles
    roles = dict.fromkeys(marked, Role.CODES) | dict(guidance.roles)

    def request(name: str, profile: Profile, role: Role) -> Request:
        if name in guidance.profiles:
            profile = Profile.merge([profile, guidance.profiles[name]])
        return Request(name, profile, role, guidance.trained.get(name))

    requests = [request(name, each, roles.get(name, Role.INPUT)) for name, each in inputs.items()]
    requests += [
        request(name, each, guidance.target or Role.LABEL) for name, each in targets.items()
    ]
    findings = interpret(requests, guidance.options, guidance.usual_decimal)
    return (
        dict(zip(inputs, findings, strict=False)),
        dict(zip(targets, findings[len(inputs) :], strict=True)),
        frozenset(name for name, role in roles.items() if role == Role.CODES),
    )


def _read(
    inputs: Mapping[str, Finding], targets: Mapping[str, Finding], codes: frozenset[str], rows: Rows
) -> Rows:
    columns, found = dict(rows.table.columns), dict(rows.targets)
    for name, finding in inputs.items():
        columns[name] = _values(name, columns[name], finding, name in codes)
    for name, finding in targets.items():
        found[name] = _values(name, _as_cells(found[name]), finding, False)
    spellings = {name: finding.spelling for name, finding in inputs.items()}
    table = rows.table._replace(columns=columns, categorical=codes, spellings=spellings)
    return rows._replace(table=table, targets=found)


def _values(name: str, cells: Array, finding: Finding, is_code: bool) -> Array:
    """Reads a column's cells. A category's stay as written, so that ONNX can match them too."""
    spelling, words, _ = finding
    if spelling.kind != "text" and not is_code:
        return spelling.read(name, cells)
    if spelling.kind == "text" and cells.dtype != object:
        cells = as_objects(cells)  # Another partition has text.
    return without_levels(cells, {*map(level_of, words), *spelling.missing})
