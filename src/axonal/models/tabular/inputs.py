"""The parameters by which a tabular estimator reads a table, and the opening of what `fit` gets."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import KW_ONLY, fields, replace
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

from narwhals.dependencies import is_dask_dataframe
from sklearn.base import is_classifier

from axonal.data.columns.encoding import Encoding
from axonal.data.containers import as_table
from axonal.data.opening import is_path, open_dataset
from axonal.data.options import ReadOptions
from axonal.data.origin import UNNAMED, Origin
from axonal.data.preparing import Opened
from axonal.data.rows import Rows
from axonal.data.table import as_numbers
from axonal.models.base.estimator import estimator
from axonal.models.base.parameters import CountOrZero, Positive
from axonal.models.tabular.networks.monotone import named_signs
from axonal.models.tabular.targets.offsets import checked_amounts
from axonal.models.tabular.targets.survival import censored_mask
from axonal.training.distributed.cluster import Cluster
from axonal.training.distributed.workers import LocalWorkers

TableLike: TypeAlias = Any
"""A data frame, a matrix, a dict of columns, one or more rows as dicts, or a path."""

PerRow: TypeAlias = Any
"""Values for each row, or the names of the columns that hold them."""

Metadata: TypeAlias = Mapping[str, PerRow]
"""By role, as in `Rows.metadata`. An entry is None if it was not given."""

STEERING = ("exposure", "offset", "censored")
"""The roles that change what is learnt. A model's `Origin` keeps their columns."""

_NO_OPTIONS = ReadOptions()
_ROLE_TYPES = {"groups": "category", "censored": "category"}
_ROLE_TYPES |= dict.fromkeys(["weights", "exposure", "offset"], "number")


@estimator
class ReadingParameters:
    """The parameters that say how a table is read.

    Parameters
    ----------
    column_types
        For some columns, by name or position, one of "number", "category", "text", "date",
        "duration" and "ignore". Nothing is guessed about these.
    categorical_features
        The names or positions of columns that hold codes, whatever their cells look like.
    text_features
        The names or positions of columns of free text. By default they are found from the data,
        and with an empty list no column is read as text.
    missing
        Further words or numbers that stand for a missing value, such as "refused" or -999.
    decimal
        The decimal mark, for text such as "1.234" that can be read in two ways.
    date_order
        The order of day, month and year, for text such as "01/02/03".
    encoding
        The encoding of a text file. By default UTF-8, UTF-16 or Windows-1252, whichever fits.
    separator
        The separator of a text file: one character, "tab" or "whitespace".
    header_row
        The line of the header in the file that `fit` gets, from 1. With 0, there is no header.
    skip_footer
        The number of lines to ignore at the end of that file.
    sheet
        The sheet of that file. By default, the first visible one that has the targets.
    memory_limit
        A file or Dask DataFrame that would need more gigabytes than this is streamed. By default,
        half of the memory.
    """

    _: KW_ONLY
    column_types: dict[Any, str] | None = None
    categorical_features: Annotated[Sequence[Any], "array-like"] | None = None
    text_features: Annotated[Sequence[Any], "array-like"] | None = None
    missing: Annotated[Sequence[str | float], "array-like"] | str | float | int | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: CountOrZero | None = None
    skip_footer: CountOrZero = 0
    sheet: str | None = None
    memory_limit: Positive | None = None

    def read_options(self) -> ReadOptions:
        """What the parameters say about reading new rows.

        Returns
        -------
        ReadOptions
            With `missing`, `decimal`, `date_order`, `encoding` and `separator`.
        """
        given = self.encoding, self.separator, self.decimal, self.date_order
        if self.missing is None and not any(given):
            return _NO_OPTIONS
        return replace(self._training_options({}), header_row=None, skip_footer=0, sheet=None)

    def _training_options(self, roles: Mapping[str, str]) -> ReadOptions:
        given: dict[str, Any] = {
            each.name: getattr(self, each.name) for each in fields(ReadOptions)
        }
        types = {name: _ROLE_TYPES[role] for role, name in roles.items() if role in _ROLE_TYPES}
        for kind, names in ("text", self.text_features), ("category", self.categorical_features):
            types |= dict.fromkeys(() if names is None else names, kind)
        given["column_types"] = types | (self.column_types or {})
        return ReadOptions(**given)

    @contextmanager
    def _open(self, X: TableLike, y: PerRow, metadata: Metadata, threads: int) -> Iterator[Opened]:
        """`X` may be open already. The columns that `metadata` names are moved out of the table."""
        roles, values = _names_and_values(X, metadata)
        with (
            nullcontext(X)
            if isinstance(X, Opened)
            else open_dataset(
                X,
                y,
                self._training_options(roles),
                Cluster.current() if is_dask_dataframe(X) else LocalWorkers(threads),
                task="classification" if is_classifier(self) else "regression",
                metadata=values,
                threads=threads,
                memory_limit=self.memory_limit,
            )
        ) as opened:
            roles = {role: opened.find(name) for role, name in roles.items()}
            names: dict[str, Any] = {r: UNNAMED if r in values else roles.get(r) for r in STEERING}
            origin = replace(opened.origin, weight=roles.get("weights"), **names)
            dataset = opened.dataset.map(partial(_with_roles, roles))
            dataset = dataset.map(partial(_without_levels, getattr(self, "monotonic_cst", None)))
            yield opened._replace(dataset=dataset, origin=origin)

    def _read_new(
        self,
        X: TableLike,
        y: PerRow,
        metadata: Metadata,
        encoding: Encoding,
        origin: Origin,
        classes: Sequence[object],
        threads: int,
    ) -> Rows:
        """Further rows for a fitted model, which are read by its rules and held in memory."""
        (roles, values), options = _names_and_values(X, metadata), self.read_options()
        if isinstance(X, Opened):
            rows = X.dataset.whole()
        elif is_path(X):
            from axonal.data.files.tables import open_input

            with open_input(X, encoding, origin, options, threads) as source:
                roles = {role: source.file.find(name) for role, name in roles.items()}
                amounts = [n for role, n in roles.items() if _ROLE_TYPES.get(role) == "number"]
                targets = list(map(source.file.find, y if isinstance(y, list) else [y]))
                opened = source.with_amounts(amounts).examples(targets, classes, [*roles.values()])
            rows = opened.dataset.whole()
        else:
            table = encoding.read(X, options, type(self).__name__)
            named = as_table(X, [*roles.values()]).columns if roles else {}
            if absent := [name for name in roles.values() if name not in named]:
                raise ValueError(f"X has no column {absent[0]!r}.")
            rows = Rows.of(table._replace(columns=named | table.columns), y, **values)
        return _with_roles(roles, rows)._replace(table=rows.table)


def _names_and_values(X: TableLike, metadata: Metadata) -> tuple[dict[str, str], dict[str, PerRow]]:
    names = {role: name for role, name in metadata.items() if isinstance(name, str)}
    values = {role: v for role, v in metadata.items() if v is not None and role not in names}
    if values and (is_path(X) or isinstance(X, Opened)):
        raise ValueError(f"With a file, the {next(iter(values))} must name its columns.")
    return names, values


def roles_for_update(metadata: Metadata, origin: Origin) -> Metadata:
    """New rows need what the fit was steered by, and by default have it in the same column."""
    roles = dict(metadata)
    for role in STEERING:
        given, trained = metadata.get(role), getattr(origin, role)
        if given is None and trained == UNNAMED:
            raise ValueError(f"This model was fitted with {role}, so new rows need it too.")
        if given is not None and trained is None and role != "exposure":
            raise ValueError(f"This model was fitted without {role}, so it takes none.")
        roles[role] = trained if given is None else given
    return roles


def _without_levels(constraints: Any, rows: Rows) -> Rows:
    """A level of its own would free a number from its column's monotone constraint."""
    fields = dict(rows.table.fields or {})
    for name in named_signs(constraints, list(rows.table.columns)):
        fields[name] = replace(fields[name], far=(), has_codes=False)
    return rows._replace(table=rows.table._replace(fields=fields))


def _with_roles(roles: Mapping[str, str], rows: Rows) -> Rows:
    """Moves the named columns to the metadata, and checks any offset and censoring."""
    columns = rows.table.columns
    # The time of a row is an input as well.
    moved = {name for role, name in roles.items() if role != "time"}
    inputs = {name: cells for name, cells in columns.items() if name not in moved}
    found = {
        role: as_numbers(columns[name]) if _ROLE_TYPES.get(role) == "number" else columns[name]
        for role, name in roles.items()
    }
    rows = rows.with_columns(inputs).with_metadata(found)
    if (offset := rows.metadata.get("offset")) is not None:
        rows = rows.with_metadata({"offset": checked_amounts("offset", offset, rows.table.rows)})
    if (censored := rows.metadata.get("censored")) is not None:
        rows = rows.with_metadata({"censored": censored_mask(censored)})
    return rows
