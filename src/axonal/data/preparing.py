"""From cells as they were found to rows of values: the one path that every table takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.interpreter import Finding, Request, Role, interpret
from axonal.data.columns.levels import as_texts, level_of, without_levels
from axonal.data.columns.profile import Profile
from axonal.data.columns.specification import Ignored
from axonal.data.columns.spelling import CellError, Spelling
from axonal.data.dataset import Dataset
from axonal.data.files.header import TOP_ROWS, is_units_row
from axonal.data.options import ReadOptions, find_column
from axonal.data.origin import Origin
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

    def notes(self) -> list[str]:
        """In sentences, one for each column."""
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
                    alike.setdefault((note, ""), []).append(repr(name))
            for (note, _), names in alike.items():
                lines.append(f"{kind}{'s' * (len(names) > 1)} {', '.join(names)}: {note}.")
        return lines


def _prepare(dataset: Dataset[Any], guidance: Guidance) -> tuple[Dataset[Any], Preparation]:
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


class Opened(NamedTuple):
    """Rows of values, and what was found in reading them."""

    dataset: Dataset[Any]
    origin: Origin
    notes: list[str]
    """Sentences on the rows that were no data, and on the values that were reinterpreted."""
    rows: int
    """The rows of data, with or without a target."""
    has_gaps: bool = False
    """Whether rows may have been left out for lack of a target."""
    layout: str = ""
    """For a file, its kind and where its header is."""
    empty_rows: int = 0

    def warnings(self, encoding: Encoding) -> list[str]:
        """All that was left out or reinterpreted, for a caller of `fit` to check."""
        ignored = [c for c in encoding.columns if isinstance(c, Ignored)]
        lines = [*self.notes, *encoding.notes()]
        lines += [f"Column {column.name!r} is {column.describe()}." for column in ignored]
        if self.has_gaps and (count := self.rows - self.dataset.count()):
            lines.append(f"Left out {count:,} rows with no target.")
        return lines

    def find(self, wanted: str) -> str:
        """The name of the column that a user means."""
        return find_column(wanted, self.origin.names)


_ROLES = {"category": Role.CODES, "text": Role.TEXT, "ignore": Role.TEXT, "date": Role.INPUT}


def prepare(
    dataset: Dataset[Any],
    options: ReadOptions,
    task: str | None = None,
    drops_unlabelled: bool = False,
    file: Any = None,
    trained: Mapping[str, Spelling] | None = None,
) -> Opened:
    """Leaves out the rows that are no examples, and turns the others' cells into values."""
    names = file.names if file else dataset.ask_partition(0, _names) or []
    roles = dict.fromkeys(file.categorical if file else (), Role.CODES)
    roles |= {
        find_column(n, names): _ROLES.get(t, Role.NUMBER) for n, t in options.column_types.items()
    }
    target = Role.NUMBER if task == "regression" else None
    if file and target is None:
        target = {None: Role.TARGET, "labels": Role.LABEL}.get(task, Role.CLASS)
    guidance = Guidance(
        options,
        roles,
        target,
        not drops_unlabelled,
        trained=trained or {},
        reads_inputs=trained is None,
    )
    if file:
        guidance = replace(guidance, usual_decimal=file.usual_decimal, profiles=file.profiles)
    count = sum(dataset.lengths)
    dataset, done = _prepare(dataset, guidance)
    left_out = done.summary_rows + done.has_units_row
    if not file:
        return Opened(
            dataset, Origin(names, {}), done.notes(), count - left_out, done.drops_targets
        )
    if task == "classification":
        dataset = dataset.map(_with_labels)
    source = file.source
    targets = {name: finding.spelling for name, finding in done.targets.items()}
    origin = Origin(names, targets, source.separator, bool(source.names))
    notes = ["Left out the row of units under the header."] * source.has_units_row + done.notes()
    count = source.rows - source.empty_rows - left_out
    return Opened(
        dataset, origin, notes, count, done.drops_targets, source.description, source.empty_rows
    )


def _names(rows: Rows) -> list[str]:
    return list(rows.table.columns)


def _with_labels(rows: Rows) -> Rows:
    return rows._replace(targets={name: _as_labels(y) for name, y in rows.targets.items()})


def _as_labels(y: Array) -> Array:
    """A file's whole numbers come as floats, and its other cells may be of several types."""
    if y.dtype.kind == "f" and np.isfinite(y).all() and not (y % 1).any():
        return y.astype(int)
    return y if y.dtype.kind in "iu" else as_texts(y)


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
