"""A file's rows for training, for a trained model, and for `read_table`."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.interpreter import Request, interpret
from axonal.data.columns.levels import folded, level_of
from axonal.data.columns.photos import beside_file
from axonal.data.columns.profile import Profile
from axonal.data.columns.specification import Quantity
from axonal.data.columns.spelling import MISSING, Spelling
from axonal.data.dataset import Dataset
from axonal.data.files.header import Expected
from axonal.data.files.reading import TableFile, open_table
from axonal.data.options import ReadOptions
from axonal.data.origin import Origin
from axonal.data.preparing import Opened, no_targets, prepare
from axonal.data.rows import Rows
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.store.atomic import PathLike

# At prediction, more of the file than this waits on disk.
_CELL_MEGABYTES = 256


def read_table(path: PathLike, **options: Any) -> dict[str, Array]:
    """Reads a file as `axonal train` does, with numbers and dates in whatever notation.

    Parameters
    ----------
    path : str or path
        CSV, TSV or JSON Lines, gzipped or not; Parquet; or a spreadsheet.
    **options
        `encoding`, `separator`, `header_row`, `skip_footer`, `decimal`, `date_order`, `sheet` and
        `missing`, as on the command line.

    Returns
    -------
    dict of ndarray
        Each column by its name: numbers, datetime64, or objects. Empty rows are left out,
        and so is a last row of totals. Each reinterpretation gets a warning.
    """
    from joblib import cpu_count

    reading = ReadOptions(**options)
    with open_table(path, reading, threads=cpu_count()) as file:
        file.load(file.names)
        found: Dataset[Any] = Dataset(None, Rows(file.read(file.names), {}))
        dataset, _, notes, *_ = prepare(found, reading, file=file)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return {name: _trimmed(cells) for name, cells in dataset.whole().table.columns.items()}


def _trimmed(cells: Array) -> Array:
    listed = cells.tolist() if cells.dtype == object else []
    changed = {
        c: c.strip() or None for c in set(listed) if isinstance(c, str) and c != (c.strip() or None)
    }
    return np.fromiter(map(changed.get, listed, listed), object, len(listed)) if changed else cells


class ModelInput:
    """A file whose columns have the names, and are read by the rules, that a model knows."""

    def __init__(
        self, file: TableFile, encoding: Encoding, origin: Origin, options: ReadOptions
    ) -> None:
        self.file, self._encoding, self._origin, self._options = file, encoding, origin, options
        self._rename()

    def _rename(self) -> None:
        file, names, targets = self.file, self._origin.names, self._origin.targets
        known = {folded(name): name for name in names}
        renamed = [name if name in names else known.get(folded(name), name) for name in file.names]
        has_names = self._encoding.named and self._origin.has_header
        if file.source.names and (has_names or self._encoding.needed.keys() <= set(renamed)):
            file.names = renamed
        else:
            inputs = [name for name in names if name not in targets]
            if not (fitting := [each for each in (names, inputs) if len(each) == len(file.names)]):
                raise ValueError(
                    f"With no names to go by, the file needs the model's {len(inputs)} columns in "
                    f"order, and it has {len(file.names)}. If it has a header, set --header-row."
                )
            file.names = fitting[0]
        for name in self._encoding.needed.keys() - set(file.names):
            file.find(name, by_position=False)

    def trained(self, spelling: Spelling) -> Spelling:
        """Training's spelling, without its decimal mark if this file has another separator.

        The program that chose another separator may have chosen another decimal mark too.
        """
        is_alike = self.file.source.separator in (self._origin.separator, "")
        return spelling if is_alike else replace(spelling, decimal=None)

    def load(self, others: Sequence[str] = (), verbatim: Collection[str] = ()) -> None:
        """Loads the model's columns, and these `others`."""
        needed = self._encoding.needed
        levels = [
            n for n, column in needed.items() if not isinstance(column, Quantity) or column.is_time
        ]
        self.file.load([*needed, *others], {*levels, *verbatim})

    def spellings(self) -> dict[str, Spelling]:
        """How this file spells each quantity. A bad cell is an error now, before any output."""
        file, columns = self.file, self._encoding.quantities
        profiles = {name: [profile] for name, profile in file.profiles.items()}
        names = [column.name for column in columns if column.name not in profiles]
        for piece, _ in file.slices(names, keep_empty=False) if names else ():
            for name, cells in piece.read().columns.items():
                profiles[name] = [Profile.merge([*profiles.get(name, ()), Profile.of(name, cells)])]
        requests = [
            Request(c.name, profiles[c.name][0], trained=self.trained(c.spelling)) for c in columns
        ]
        findings = interpret(requests, self._options, file.usual_decimal)
        return {c.name: finding.spelling for c, finding in zip(columns, findings, strict=True)}

    def batches(self, copied: Sequence[str] = ()) -> Iterator[tuple[Table, Table]]:
        """Yields each batch as values and as raw cells, which include the `copied` columns.

        Empty rows are kept, so that the predictions line up with the file.
        """
        self.load(copied, copied)
        names, spellings = (
            list({**self._encoding.needed, **dict.fromkeys(copied)}),
            self.spellings(),
        )
        for piece, _ in self.file.slices(names, keep_empty=True):
            cells = piece.read()
            yield self.read(cells, spellings), cells

    def with_amounts(self, names: Sequence[str]) -> "ModelInput":
        """The same input, which also reads these columns, such as the exposure, as numbers."""
        columns, needed = self._encoding.columns, self._encoding.needed
        added = [
            Quantity(name, Spelling("number"), None, {}, False, -np.inf, np.inf)
            for name in names
            if name not in needed
        ]
        encoding = Encoding([*columns, *added], self._encoding.named)
        return ModelInput(self.file, encoding, self._origin, self._options) if added else self

    def examples(
        self, targets: Sequence[str], classes: Sequence[object] = (), others: Sequence[str] = ()
    ) -> Opened:
        """The rows that have these targets, in memory. `classes` are those of all targets.

        The `others` are further columns. Those that the model does not know stay as they are.
        """
        others = [name for name in dict.fromkeys(others) if name not in self._encoding.needed]
        self.load([*targets, *others], targets if classes else ())
        table = self.file.read([*self._encoding.needed, *targets, *others])
        rows = Rows(table, {name: table.columns.pop(name) for name in targets})
        trained = dict(zip(targets, map(self.trained, self._origin.targets.values()), strict=False))
        missing, task = {word for each in trained.values() for word in each.missing}, "regression"
        if classes:
            task = "labels" if any(isinstance(name, str) for name in classes) else "classification"
            missing, trained = missing | (MISSING - set(map(level_of, classes))), {}
        options = replace(self._options, missing=[*self._options.missing, *sorted(missing)])
        dataset: Dataset[Any] = Dataset(None, rows)
        opened = prepare(dataset, options, task, True, self.file, trained)
        if (rows := opened.dataset.whole()) is None:
            raise no_targets(targets)
        rows = rows._replace(table=self.read(rows.table, self.spellings()))
        return opened._replace(dataset=replace(dataset, content=rows))

    def read(self, cells: Table, spellings: Mapping[str, Spelling]) -> Table:
        """Some of its rows as values."""
        values = self._encoding.read_named(cells, self._options, spellings)
        return beside_file(self.file.path, self._encoding.photos, values)


@contextmanager
def open_input(
    path: PathLike, encoding: Encoding, origin: Origin, options: ReadOptions, threads: int
) -> Iterator[ModelInput]:
    """Opens a file for a trained model. Its header is the row that has the model's names."""
    has_names = encoding.named and origin.has_header
    expected = Expected(list(encoding.needed) if has_names else (), origin.has_header)
    with open_table(path, options, expected, threads, _CELL_MEGABYTES) as file:
        yield ModelInput(file, encoding, origin, options)
