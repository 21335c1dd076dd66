"""The schema: inferred once from the tallies of a table's columns, and applied to any source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from axonal.data.levels import level_of, spelt
from axonal.data.options import ReadOptions
from axonal.data.schema.field import MISSING, Field
from axonal.data.schema.inference import TalliedColumn, as_values, field_of
from axonal.data.schema.notation import Conventions, Readings, filled_cells
from axonal.data.schema.reading import read
from axonal.data.schema.tally import Tally
from axonal.data.table import Table


class FileHints(NamedTuple):
    """What a file shows of its notation, beyond the cells that it hands over."""

    usual_decimal: str | None = "."
    has_point: bool = False
    """Whether some column that comes as numbers had a decimal point."""
    gap_words: Mapping[str, Sequence[str]] = {}
    """For those columns, the words that stood for a missing value."""

    def conventions(self, options: ReadOptions, found: Sequence[Readings | None]) -> Conventions:
        """Together with the options, and with what these columns prove."""
        proofs = {each.proof for each in found if each} | {"." if self.has_point else None}
        return Conventions(options, proofs, self.usual_decimal)


def infer_fields(
    columns: Sequence[TalliedColumn], options: ReadOptions, hints: FileHints
) -> list[Field]:
    """A field for each column. A cell that could be read in two ways is an error."""
    found = [as_values(column, bool(options.date_order)) for column in columns]
    conventions = hints.conventions(options, found)
    gap_words = {word for words in hints.gap_words.values() for word in words}
    for column, readings in zip(columns, found, strict=True):
        if readings and column.role == "input" and column.tally.values.dtype == object:
            cells = column.tally.thinned(1000).values
            gap_words |= {spelt(cell) for cell in cells if level_of(cell) in MISSING}
    pairs = zip(columns, found, strict=True)
    return [field_of(column, readings, conventions, gap_words) for column, readings in pairs]


@dataclass(frozen=True)
class Schema:
    """How each column is read, and which views of it the model gets."""

    fields: Mapping[str, Field]

    def apply(self, table: Table) -> Table:
        """The table with its cells read as values. Columns that have no field stay as they are."""
        columns = dict(table.columns)
        for name, field in self.fields.items():
            columns[name] = read(name, field, columns[name], table.zones.get(name, ""))
        return table._replace(columns=columns, fields=self.fields, zones={})

    def with_missing(self, words: Sequence[object]) -> "Schema":
        """With further words or numbers for a missing value."""
        fields, levels = dict(self.fields), set(map(level_of, words))
        for name, field in self.fields.items():
            if added := levels.difference(field.missing):
                fields[name] = replace(field, missing=(*field.missing, *sorted(added)))
        return Schema(fields)

    def adapted(
        self, tallies: Mapping[str, Tally], options: ReadOptions, hints: FileHints
    ) -> "Schema":
        """For new cells, which may have another decimal mark or order of dates than training's.

        `tallies` are those of its quantities. A cell that cannot be read is an error now.
        """
        fields, found = dict(self.with_missing(options.missing).fields), {}
        for name, tally in tallies.items():
            found[name] = Readings.of(filled_cells(tally, fields[name].missing), fields[name])
        conventions = hints.conventions(options, list(found.values()))
        for name, readings in found.items():
            fields[name] = readings.settled(name, conventions.preferences(fields[name]))
            read(name, fields[name], tallies[name].values)
        return Schema(fields)

    def describe(self) -> dict[str, str]:
        """For each column, its type and what was settled about its cells."""
        return {name: field.describe() for name, field in self.fields.items()}
