"""Reads a table from a file. No row is dropped and no value changed without a word."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from axonal.data.columns import folded
from axonal.data.options import ReadOptions
from axonal.data.sources import connect, load_cells
from axonal.data.spelling import (
    LEADING_ZERO,
    MISSING,
    PLAIN,
    PLAIN_NUMBER,
    READINGS,
    Reading,
    Spelling,
    is_words,
    plain_reading,
    present,
)
from axonal.data.table import Table
from axonal.engine.buffers import Array
from axonal.store.atomic import PathLike

_GLANCE_ROWS, _SAMPLE_ROWS = 200, 2000
_BATCH_CELLS, _FETCHED_CELLS = 1 << 21, 1 << 22
# A column this numeric has a few faulty cells. It is not a column of text.
_MOSTLY = 0.9
_FLAGS = {
    "decimal": "--decimal . or --decimal ,",
    "date_order": "--date-order dmy or --date-order mdy",
}


def read_table(path: PathLike, **options: Any) -> dict[str, Array]:
    """A dict of columns from CSV, TSV, Parquet, JSON Lines or a spreadsheet, gzipped or not.

    The options are `encoding`, `separator`, `header_row`, `skip_footer`, `decimal`, `date_order`
    and `sheet`.
    """
    with open_table(path, ReadOptions(**options)) as file:
        return file.read(dict.fromkeys(file.names)).columns


@contextmanager
def open_table(path: PathLike, options: ReadOptions) -> Iterator["TableFile"]:
    if not Path(path).exists() or Path(path).is_dir():
        raise FileNotFoundError(f"There is no file {path}.")
    with TemporaryDirectory(prefix="axonal-") as scratch, connect(scratch) as database:
        yield TableFile(database, Path(path), options, Path(scratch))


class TableFile:
    """Columns are asked for with a kind: "number", "time", "text", or None to find out.

    A target, in which `NA` may name a class, is a "class", or a "label" if it may be a quantity.
    """

    def __init__(self, database: Any, path: Path, options: ReadOptions, scratch: Path) -> None:
        self._database = database
        self.source = source = load_cells(database, path, options, scratch)
        types = [row[1] for row in self._query("DESCRIBE cells")]
        self.names = _distinct(source.names or [""] * len(types), numbered=not source.names)
        self._columns = {name: f"c{n}" for n, name in enumerate(self.names)}
        self._types = dict(zip(self.names, types, strict=True))
        self._given = Spelling(options.decimal, options.date_order)
        self.spelling = self._given
        self._end = self._query("SELECT count(*) FROM cells")[0][0]
        database.execute(f"DELETE FROM cells WHERE rowid < {source.first_row}")
        if source.text_file:
            blank = " AND ".join(f"coalesce(trim({c}), '') = ''" for c in self._columns.values())
            database.execute(f"DELETE FROM cells WHERE {blank}")
        self.rows = self._query("SELECT count(*) FROM cells")[0][0]
        self.empty_rows = self._end - source.first_row - self.rows
        if not self.rows:
            raise ValueError(f"{path} has no rows of data.")

    def _query(self, sql: str) -> list[Any]:
        return self._database.execute(sql).fetchall()

    def read(self, kinds: Mapping[str, str | None], known: Spelling | None = None) -> Table:
        return self._fetch(self._plan(kinds, known or Spelling()), 0, self._end)

    def batches(
        self, kinds: Mapping[str, str | None], known: Spelling, copied: Sequence[str]
    ) -> Iterator[tuple[Table, dict[str, Array]]]:
        """Each with the `copied` columns as written. Any error comes before the first batch."""
        plan, length = self._plan(kinds, known), max(1000, _BATCH_CELLS // max(1, len(kinds)))
        verbatim = {name: ("text", f"{self._columns[name]}::VARCHAR") for name in copied}
        for start in range(0, self._end, length):
            if (table := self._fetch(plan, start, start + length)).rows:
                yield table, self._fetch(verbatim, start, start + length).columns

    def rename(self, names: list[str]) -> None:
        self._columns = dict(zip(names, self._columns.values(), strict=True))
        self._types = dict(zip(names, self._types.values(), strict=True))
        self.names = names

    def _fetch(self, plan: Mapping[str, tuple[str, str]], start: int, end: int) -> Table:
        rows = f"FROM cells WHERE rowid >= {start} AND rowid < {end}"
        names, columns = list(plan), dict[str, Array]()
        # A few columns at a time, so that DuckDB's copy of the result stays small.
        count = max(1, _FETCHED_CELLS // (min(end, self._end) - start))
        for group in (names[first : first + count] for first in range(0, len(names), count)):
            selected = ", ".join(f"{plan[name][1]} AS v{n}" for n, name in enumerate(group))
            fetched = self._database.sql(f"SELECT {selected} {rows}").fetchnumpy().values()
            columns |= {n: _filled(v, plan[n][0]) for n, v in zip(group, fetched, strict=True)}
        return Table(columns, self._query(f"SELECT count(*) {rows}")[0][0], named=True)

    def _plan(self, kinds: Mapping[str, str | None], known: Spelling) -> dict[str, tuple[str, str]]:
        """For each column, its kind and the SQL that gives its values."""
        plan: dict[str, tuple[str, str]] = {}
        samples = self._samples(
            [n for n, k in kinds.items() if k != "text" and self._types[n] == "VARCHAR"]
        )
        fitting = self._plain_columns({n: c for n, c in samples.items() if kinds[n] != "time"})
        for name, kind in kinds.items():
            if self._types[name] != "VARCHAR":
                plan[name] = _typed(self._columns[name], self._types[name], kind)
                if {kind, plan[name][0]} == set(READINGS) and self._query(
                    f"SELECT count({self._columns[name]}) FROM cells"
                )[0][0]:
                    raise ValueError(
                        f"Column {name!r} must hold {kind}s, and not {plan[name][0]}s."
                    )
            elif name in fitting:
                continue
            elif (
                name in samples
                and (kind in READINGS or not is_words(samples[name]))
                and (readings := self._readings(name, kind))
            ):
                fitting[name] = readings
            else:
                plan[name] = "text", present(self._columns[name], self._missing_words(kind))
        for setting in _FLAGS:
            # A column that can be read in one way only speaks for the whole file.
            proven = {
                r[0].choice for r in fitting.values() if len(r) == 1 and r[0].setting == setting
            }
            found = proven.pop() if len(proven) == 1 else getattr(known, setting)
            self.spelling = replace(
                self.spelling, **{setting: getattr(self._given, setting) or found}
            )
        for name, readings in fitting.items():
            reading = self._choose(name, readings)
            plan[name] = reading.kind, self._sql(name, reading)
        return {name: plan[name] for name in kinds}

    def _samples(self, names: list[str]) -> dict[str, list[str]]:
        selected = "".join(f", {self._columns[name]}" for name in names)
        _, *columns = zip(
            *self._query(f"SELECT 0{selected} FROM cells LIMIT {_GLANCE_ROWS}"), strict=True
        )
        trimmed = ([cell.strip() for cell in column if cell] for column in columns)
        return {
            n: [c for c in cells if c.lower() not in MISSING]
            for n, cells in zip(names, trimmed, strict=True)
        }

    def _plain_columns(self, samples: Mapping[str, list[str]]) -> dict[str, list[Reading]]:
        """Most columns need no closer look, and one pass over the cells finds them all."""
        hoped = {
            n: reading
            for n, cells in samples.items()
            if cells and (reading := plain_reading(cells))
        }
        tests = "".join(
            f", bool_or(CASE WHEN TRY_CAST({c} AS DOUBLE) IS NULL THEN {present(c)} IS NOT NULL "
            f"ELSE contains({c}, '_') OR ({not reading.choice} AND contains({c}, '.')) END)"
            for c, reading in ((self._columns[name], reading) for name, reading in hoped.items())
        )
        _, *spoiled = self._query(f"SELECT count(*){tests} FROM cells")[0]
        return {
            n: [reading]
            for (n, reading), bad in zip(hoped.items(), spoiled, strict=True)
            if not bad and self._given.decimal in (None, reading.choice or self._given.decimal)
        }

    def _missing_words(self, kind: str | None) -> tuple[str, ...]:
        """`NA` is a class, unless the file also writes it in a column of numbers."""
        if kind not in ("label", "class"):
            return MISSING
        counts = ", ".join(
            f"bool_or({c} = 'NA') AND bool_or(TRY_CAST({c} AS DOUBLE) IS NOT NULL)"
            for name, c in self._columns.items()
            if self._types[name] == "VARCHAR"
        )
        is_missing = any(self._query(f"SELECT {counts} FROM cells")[0])
        return MISSING if is_missing else tuple(set(MISSING) - {"na", "null"})

    def _sql(self, name: str, reading: Reading) -> str:
        column = self._columns[name]
        if reading in PLAIN.values():
            return reading.sql.format(column)
        exact = reading.sql.format(present(column))
        return (
            f"coalesce({PLAIN_NUMBER.format(column)}, {exact})" if reading.choice == "." else exact
        )

    def _readings(self, name: str, kind: str | None) -> list[Reading]:
        """All that fit every value of the column."""
        text = present(self._columns[name])
        sample = f"(FROM cells WHERE {text} IS NOT NULL LIMIT {_SAMPLE_ROWS})"
        candidates = [
            reading
            for each in (
                [kind] if kind in READINGS else ["number"] if kind == "class" else READINGS
            )
            for reading in READINGS[each]
            if getattr(self._given, reading.setting) in (None, reading.choice)
        ]
        shares = ", ".join(f"count({self._sql(name, r)}) / count(*)" for r in candidates)
        tests = f"bool_or({LEADING_ZERO.format(text)}), bool_or(lower({text}) IN ('true', 'false'))"
        is_code, is_truth, *found = self._query(f"SELECT {tests}, {shares} FROM {sample}")[0]
        if is_code is None:
            return candidates[:2]  # The column is empty.
        if kind not in READINGS and (
            is_code or max(found) < (1 if kind == "class" else _MOSTLY) or (kind and is_truth)
        ):
            return []
        best = [r for r, share in zip(candidates, found, strict=True) if share == max(found)]
        failures = [
            self._query(
                f"SELECT rowid, {text} FROM cells "
                f"WHERE CASE WHEN {self._sql(name, r)} IS NULL THEN {text} IS NOT NULL END LIMIT 1"
            )
            for r in best
        ]
        if all(failures):
            row, value = max(failure[0] for failure in failures)
            hint = "" if kind in READINGS else " If the column is text, name it with --categorical."
            raise ValueError(
                f"Column {name!r} holds {best[0].kind}s, but {self.source.locate(row)} has "
                f"{value!r}. Mend it or, for a last line, set --skip-footer.{hint}"
            )
        return [reading for reading, failure in zip(best, failures, strict=True) if not failure]

    def _choose(self, name: str, readings: list[Reading]) -> Reading:
        first, last = readings[0], readings[-1]
        if first is last:
            return first
        if settled := [r for r in readings if getattr(self.spelling, r.setting) == r.choice]:
            return settled[0]
        # In a file that commas separate, 1.234 has a decimal point, and "1,234" a thousands mark.
        if first.setting == "decimal" and self.source.separator in (",", ""):
            return first
        differing = self._query(
            f"SELECT rowid, {self._columns[name]} FROM cells "
            f"WHERE {self._sql(name, first)} != {self._sql(name, last)} LIMIT 1"
        )
        for row, value in differing:
            raise ValueError(
                f"In column {name!r}, {value!r} on {self.source.locate(row)} can be read in two "
                f"ways. Set {_FLAGS[first.setting]}."
            )
        return first


def _typed(column: str, stored: str, kind: str | None) -> tuple[str, str]:
    if stored.startswith(("DATE", "TIMESTAMP")):
        return "time", f"epoch({column})"
    if stored.startswith(("TIME", "INTERVAL")):
        return "number", f"epoch({column})"
    is_number = stored.endswith("INT") or stored.startswith(
        ("INTEGER", "UINTEGER", "FLOAT", "DOUBLE", "DECIMAL")
    )
    if (
        "[" not in stored
        and kind != "text"
        and (is_number or (stored == "BOOLEAN" and kind not in ("label", "class")))
    ):
        return "number", f"{column}::DOUBLE"
    return "text", f"{column}::VARCHAR"


def _filled(values: Any, kind: str) -> Array:
    if kind == "text":
        cells = np.ma.getdata(values)
        cells[np.ma.getmaskarray(values)] = None
        return cells
    numbers = np.ma.filled(values, np.nan)
    return (numbers * 1e6).round().astype("datetime64[us]") if kind == "time" else numbers


def _distinct(names: list[str], numbered: bool) -> list[str]:
    """Without a header, columns are called by their position, from 1."""
    result: dict[str, str] = {}
    for position, given in enumerate(names, 1):
        stem = given.strip() or (str(position) if numbered else f"Unnamed: {position - 1}")
        name, copy = stem, 1
        while folded(name) in result:
            copy += 1
            name = f"{stem}_{copy}"
        result[folded(name)] = name
    return list(result.values())
