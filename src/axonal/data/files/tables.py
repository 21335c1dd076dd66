"""A file's rows for training, for a trained model, and for `read_table`."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from axonal.data.columns.photos import with_full_paths
from axonal.data.datasets.dataset import Dataset
from axonal.data.files.header import Expected
from axonal.data.files.reading import TableFile, open_table
from axonal.data.levels import level_of, mapped, spelt
from axonal.data.opening import open_dataset
from axonal.data.options import ReadOptions, folded
from axonal.data.origin import Origin
from axonal.data.preparing import Opened, no_targets, read_targets
from axonal.data.rows import Rows
from axonal.data.schema.field import MISSING, NO_NUMBER, Field
from axonal.data.schema.notation import PARSED_CELLS
from axonal.data.schema.reading import Word
from axonal.data.schema.schema import Schema
from axonal.data.schema.tally import Tally
from axonal.data.table import Table, as_numbers
from axonal.data.totals import without_summaries
from axonal.engine.buffers import Array
from axonal.store.atomic import PathLike

if TYPE_CHECKING:
    from axonal.data.columns.encoding import Encoding

# At prediction, more of the file than this waits on disk.
_CELL_MEGABYTES = 256


def read_table(path: PathLike, **options: Any) -> dict[str, Array]:
    """Reads a file as `axonal train` does, with numbers and dates in whatever notation.

    Parameters
    ----------
    path : str or path
        CSV, TSV or JSON Lines, gzipped or not; Parquet; or a spreadsheet.
    **options
        `encoding`, `separator`, `header_row`, `skip_footer`, `decimal`, `date_order`, `sheet`,
        `missing` and `column_types`, as on the command line.

    Returns
    -------
    dict of ndarray
        Each column by its name: numbers, datetime64, or objects, as where words stand among
        numbers. Empty rows are left out, and so is a last row of totals. Each reinterpretation
        gets a warning.
    """
    from joblib import cpu_count

    with open_dataset(path, [], ReadOptions(**options), None, threads=cpu_count()) as opened:
        table = opened.dataset.whole().table
    for note in opened.notes:
        warnings.warn(note, stacklevel=2)
    return {
        name: _shown(field, table.columns[name])
        for name, field in table.fields.items()
        if not (field.type == "ignore" and field.is_declared)
    }


def _shown(field: Field, values: Array) -> Array:
    """Text is trimmed. Words stay among numbers, unless each only says that there is none."""
    if values.dtype != object:
        return values
    cells = set(values.tolist())
    words = {level_of(cell) for cell in cells if isinstance(cell, Word)}
    if words and field.type == "date":
        times = np.nan_to_num(as_numbers(values) * 1e6, nan=-(2.0**63)).astype("datetime64[us]")
        is_word = [isinstance(cell, Word) for cell in values]
        values = times if words <= NO_NUMBER else np.where(is_word, values, times.astype(object))
    if words and words <= NO_NUMBER:
        return values if field.type == "date" else as_numbers(values)
    if not words and all(cell and cell == cell.strip() for cell in cells if isinstance(cell, str)):
        return values
    return mapped(lambda c: spelt(c) or None if isinstance(c, str | Word) else c, values)


class ModelInput:
    """A file whose columns have the names, and are read by the rules, that a model knows."""

    def __init__(
        self, file: TableFile, encoding: "Encoding", origin: Origin, options: ReadOptions
    ) -> None:
        self.file, self._encoding, self._origin, self._options = file, encoding, origin, options
        self._fields = dict(encoding.schema.fields)
        self._rename()

    def _rename(self) -> None:
        file, names, targets = self.file, self._origin.names, self._origin.targets
        known = {folded(name): name for name in names}
        renamed = [name if name in names else known.get(folded(name), name) for name in file.names]
        # Files of format 2 know the second of "a" and "A" as "A_2".
        pairs = enumerate(zip(file.names, renamed, strict=True))
        renamed = [f"{own}_2" if new in renamed[:n] else new for n, (own, new) in pairs]
        has_names = self._encoding.named and self._origin.has_header
        if file.source.names and (has_names or self._fields.keys() <= set(renamed)):
            file.names = renamed
        else:
            inputs = [name for name in names if name not in targets]
            if not (fitting := [each for each in (names, inputs) if len(each) == len(file.names)]):
                raise ValueError(
                    f"With no names to go by, the file needs the model's {len(inputs)} columns in "
                    f"order, and it has {len(file.names)}. If it has a header, set --header-row."
                )
            file.names = fitting[0]
        for name in self._fields.keys() - set(file.names):
            file.find(name, by_position=False)

    def _load(self, others: Sequence[str], verbatim: Collection[str]) -> list[str]:
        """Loads the model's columns and these `others`, and gives all their names."""
        names = list(dict.fromkeys([*self._fields, *others]))
        texts = [n for n, field in self._fields.items() if field.type != "number" or field.padded]
        self.file.load(names, {*texts, *verbatim})
        return names

    def _adapted(self, fields: Mapping[str, Field], pieces: Iterable[Table]) -> Schema:
        """Training's fields for this file. A bad cell is an error now, before any output."""
        if self.file.source.separator not in (self._origin.separator, ""):
            # The program that chose another separator may have chosen another decimal mark too.
            fields = {name: replace(field, decimal=None) for name, field in fields.items()}
        tallies: dict[str, list[Tally]] = {}
        for piece in pieces:
            for name, cells in piece.columns.items():
                if name in fields and fields[name].is_quantity:
                    tallies.setdefault(name, []).append(Tally.of(cells).thinned(PARSED_CELLS))
        merged = {name: Tally.merge(parts) for name, parts in tallies.items()}
        return Schema(fields).adapted(merged, self._options, self.file.hints)

    def batches(self, copied: Sequence[str] = ()) -> Iterator[tuple[Table, Table]]:
        """Yields each batch as values and as raw cells, which include the `copied` columns.

        Empty rows are kept, so that the predictions line up with the file.
        """
        file, names = self.file, self._load(copied, copied)
        converted = file.hints.gap_words
        texts = [n for n, field in self._fields.items() if field.is_quantity and n not in converted]
        pieces = (piece.read() for piece, _ in file.slices(texts, keep_empty=False) if texts)
        schema = self._adapted(self._fields, pieces)
        for piece, _ in file.slices(names, keep_empty=True):
            cells = piece.read()
            yield self._read(schema, cells), cells

    def with_amounts(self, names: Sequence[str]) -> "ModelInput":
        """The same input, which also reads these columns, such as the exposure, as numbers."""
        self._fields = dict.fromkeys(names, Field("number")) | self._fields
        return self

    def examples(
        self, targets: Sequence[str], classes: Sequence[object] = (), others: Sequence[str] = ()
    ) -> Opened:
        """The rows that have these targets, in memory. `classes` are those of all targets.

        The `others` are further columns. Those that the model does not know stay as they are.
        """
        table = self.file.whole(self._load([*targets, *others], targets if classes else ())).read()
        rows = Rows(table, {name: table.columns.pop(name) for name in targets})
        dataset, notes, left_out = without_summaries(Dataset(None, rows), self._options, False)
        if (rows := dataset.map(Rows.partly_labelled).whole()) is None:
            raise no_targets(targets)
        trained = [*self._origin.targets.values()] or [Field("number")] * len(targets)
        if classes:
            gaps = MISSING.difference(map(level_of, classes))
            missing = (tuple(sorted(gaps.union(field.missing))) for field in trained)
            trained = [Field(missing=each, classes=tuple(classes)) for each in missing]
        fields = dict(zip(targets, trained, strict=True))
        schema = self._adapted(fields, [Table(rows.targets, rows.table.rows)])
        if not (rows := read_targets(schema, False, rows).partly_labelled()).table.rows:
            raise no_targets(targets)
        values = self._read(self._adapted(self._fields, [rows.table]), rows.table)
        dataset = Dataset(None, rows._replace(table=values))
        opened = Opened(dataset, Origin([], fields), notes, table.rows - left_out, True)
        return opened.of_file(self.file)

    def _read(self, schema: Schema, cells: Table) -> Table:
        values = self._encoding.read_with(schema, cells)
        return with_full_paths(self.file.path, self._encoding.photos, values)


@contextmanager
def open_input(
    path: PathLike, encoding: "Encoding", origin: Origin, options: ReadOptions, threads: int
) -> Iterator[ModelInput]:
    """Opens a file for a trained model. Its header is the row that has the model's names."""
    has_names = encoding.named and origin.has_header
    expected = Expected(list(encoding.needed) if has_names else (), origin.has_header)
    with open_table(path, options, expected, threads, _CELL_MEGABYTES) as file:
        yield ModelInput(file, encoding, origin, options)
