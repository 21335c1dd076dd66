"""From cells as they were found to rows of values: the one path that every table takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from axonal.data.datasets.dataset import Dataset
from axonal.data.levels import as_texts, level_of
from axonal.data.options import ReadOptions, find_column
from axonal.data.origin import Origin
from axonal.data.rows import Rows
from axonal.data.schema.categories import merged_spellings, targets_differ
from axonal.data.schema.field import NO_NUMBER, Field, Role
from axonal.data.schema.inference import TalliedColumn, notes, sounds_like_identifier
from axonal.data.schema.reading import CellError
from axonal.data.schema.schema import FileHints, Schema, infer_fields
from axonal.data.schema.tally import Tally
from axonal.data.table import Table, as_numbers, check_width
from axonal.data.totals import without_summaries
from axonal.engine.buffers import Array

if TYPE_CHECKING:
    from axonal.data.columns.encoding import Encoding
    from axonal.data.files.reading import TableFile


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

    @property
    def task(self) -> str | None:
        """The task that the declared type of a target implies, if any."""
        declared = [field for field in self.origin.targets.values() if field.is_declared]
        if not declared:
            return None
        return "regression" if declared[0].is_quantity else "classification"

    def warnings(self, encoding: "Encoding") -> list[str]:
        """All that was left out or reinterpreted, for a caller of `fit` to check."""
        lines = [*self.notes, *encoding.notes(), *encoding.left_out()]
        if self.has_gaps and (count := self.rows - self.dataset.count()):
            lines.append(f"Left out {count:,} rows with no target.")
        return lines

    def find(self, wanted: str) -> str:
        """The name of the column that a user means."""
        return find_column(wanted, self.origin.names)

    def of_file(self, file: "TableFile") -> "Opened":
        """With what the file's layout adds."""
        source = file.source
        origin = Origin(file.names, self.origin.targets, source.separator, bool(source.names))
        return self._replace(
            origin=origin,
            notes=source.notes + self.notes,
            layout=source.description,
            empty_rows=source.empty_rows,
        )


class _Tallies(NamedTuple):
    inputs: dict[str, Tally]
    targets: dict[str, Tally]
    marked: frozenset[str]
    zones: Mapping[str, str]

    @staticmethod
    def of(types: Mapping[Any, str], rows: Rows, number: int) -> "_Tallies":
        table = rows.table
        kept = {n: v[:0] if types.get(n) == "ignore" else v for n, v in table.columns.items()}
        inputs, targets = (
            {n: Tally.of(cells, sounds_like_identifier(n), n) for n, cells in columns.items()}
            for columns in (kept, rows.targets)
        )
        return _Tallies(inputs, targets, table.categorical, table.zones)

    @staticmethod
    def merge(parts: Sequence["_Tallies"]) -> "_Tallies":
        inputs = {n: Tally.merge([part.inputs[n] for part in parts]) for n in parts[0].inputs}
        targets = {n: Tally.merge([part.targets[n] for part in parts]) for n in parts[0].targets}
        return parts[0]._replace(inputs=inputs, targets=targets)


def prepare(
    dataset: Dataset[Any],
    options: ReadOptions,
    task: str | None = None,
    drops_unlabelled: bool = False,
    file: "TableFile | None" = None,
) -> Opened:
    """Leaves out the rows that are no examples, infers the schema, and applies it to the others."""
    check_width(dataset.columns)
    hints, found = file.hints if file else FileHints(), dataset.content
    # In Python, classes keep whatever type and spelling they have.
    role: Any = (task or "target") if file or task == "regression" else "labels"
    count = file.source.rows - file.source.empty_rows if file else sum(dataset.lengths)
    dataset, lines, left_out = without_summaries(dataset, options, looks_for_units=not file)
    examples = dataset.map(Rows.partly_labelled) if drops_unlabelled else dataset
    tallies = examples.ask(partial(_Tallies.of, options.column_types), _Tallies.merge)
    if tallies is None:
        raise no_targets(dataset.ask_partition(0, lambda rows: list(rows.targets)) or [])
    inputs, targets = _columns(tallies, options, role)
    try:
        fields = infer_fields([*inputs, *targets], options, hints)
        of_targets = Schema(dict(zip(tallies.targets, fields[len(inputs) :], strict=True)))
        examples = examples.map(partial(read_targets, of_targets, role == "classification"))
        for place, (name, tally, *_) in enumerate(inputs):
            if merged := targets and merged_spellings(fields[place], tally):
                is_exact = examples.ask_partition(0, partial(_targets_differ, merged, name))
                fields[place] = replace(fields[place], is_exact=bool(is_exact))
        schema = Schema(dict(zip(tallies.inputs, fields, strict=False)))
        examples = examples.map(lambda rows: rows._replace(table=schema.apply(rows.table)))
    except CellError as error:
        if isinstance(found, Rows):
            error.placed(found.table.columns | found.targets)
        raise
    lines += _notes([*inputs, *targets], fields, hints)
    has_gaps = any(map(_has_gap_words, targets, of_targets.fields.values()))
    examples = examples.map(Rows.partly_labelled) if has_gaps else examples
    origin = Origin(list(tallies.inputs), dict(of_targets.fields) if file else {})
    opened = Opened(examples, origin, lines, count - left_out, has_gaps)
    return opened.of_file(file) if file else opened


def no_targets(names: Sequence[str]) -> ValueError:
    """The error for a table in which every target is missing."""
    return ValueError(f"No row has a value for {' and '.join(map(repr, names))}.")


def _columns(
    tallies: _Tallies, options: ReadOptions, role: Role
) -> tuple[list[TalliedColumn], list[TalliedColumn]]:
    """The inputs and the targets, each with what was declared about it."""
    names = list(dict.fromkeys([*tallies.inputs, *tallies.targets]))
    types: dict[str, Any] = dict.fromkeys(tallies.marked & tallies.inputs.keys(), "category")
    for name, kind in options.column_types.items():
        # A table may already lack a column that is to be ignored.
        if kind != "ignore" or name in names or not isinstance(name, str):
            types[find_column(name, names)] = kind
    missing = tuple(dict.fromkeys(map(level_of, options.missing)))

    def column(name: str, tally: Tally, role: Role, kind: Any) -> TalliedColumn:
        base = Field(kind or "category", bool(kind), missing, zone=tallies.zones.get(name, ""))
        if kind and role == "regression" and not base.is_quantity:
            raise ValueError(f"The target {name!r} is declared a {kind}, so it is no quantity.")
        if kind and role == "target":
            role = "regression" if base.is_quantity else "classification"
        return TalliedColumn(name, tally, base, role)

    inputs = [column(n, tally, "input", types.get(n)) for n, tally in tallies.inputs.items()]
    own = {n: kind for n, kind in types.items() if n not in tallies.inputs and kind != "ignore"}
    return inputs, [column(n, tally, role, own.get(n)) for n, tally in tallies.targets.items()]


def _targets_differ(merged: list[list[str]], name: str, rows: Rows) -> bool:
    return any(targets_differ(merged, rows.table.columns[name], y) for y in rows.targets.values())


def read_targets(schema: Schema, as_classes: bool, rows: Rows) -> Rows:
    """Reads the targets. Among numbers, a bound counts as its number, and a word as a gap."""
    cells = {n: y.astype(object) if y.dtype.kind == "U" else y for n, y in rows.targets.items()}
    targets = schema.apply(Table(cells, rows.table.rows)).columns
    for name, field in schema.fields.items():
        y = targets[name]
        if as_classes and not field.classes:
            targets[name] = _as_labels(y)
        elif field.is_quantity and y.dtype == object:
            targets[name] = as_numbers(y)
        elif y is cells[name]:
            targets[name] = rows.targets[name]
    return rows._replace(targets=targets)


def _as_labels(y: Array) -> Array:
    """A file's whole numbers come as floats."""
    if y.dtype.kind == "f" and not np.isinf(y).any() and not (y % 1 > 0).any():
        is_gap = np.isnan(y)
        whole = np.where(is_gap, 0, y).astype(int)
        return np.where(is_gap, np.array(None), whole) if is_gap.any() else whole
    return y if y.dtype.kind in "iu" else as_texts(y)


def _has_gap_words(column: TalliedColumn, field: Field) -> bool:
    values = column.tally.values if column.tally.values.dtype == object else ()
    return bool(field.missing or (field.is_quantity and NO_NUMBER & set(map(level_of, values))))


def _notes(columns: list[TalliedColumn], fields: list[Field], hints: FileHints) -> list[str]:
    """One sentence for the columns of which the same is to be said."""
    alike: dict[tuple[str, str], list[str]] = {}
    for column, field in zip(columns, fields, strict=True):
        if note := "; ".join(notes(column, field, hints.gap_words.get(column.name, ()))):
            kind = "Column" if column.role == "input" else "Target"
            alike.setdefault((kind, note), []).append(repr(column.name))
    return [
        f"{kind}{'s' if names[1:] else ''} {', '.join(names)}: {note}."
        for (kind, note), names in alike.items()
    ]
