"""JSON Lines, or a JSON list of objects. Each key is a column, and each value keeps its type."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from axonal.data.files.database import Database, identifier, literal, path_literal
from axonal.data.files.source import LoadedSource, Query
from axonal.data.table import LONG_INTEGER

_NUMBER_STARTS = frozenset("-0123456789")


class JsonFile(LoadedSource):
    """Left to itself, DuckDB would guess at dates, and fold many keys into one column."""

    description = "JSON"

    def __init__(self, database: Database, path: Path) -> None:
        super().__init__(database)
        self._file = f"{path_literal(path)}, format='auto', hive_partitioning=false"
        # In the order of the first object that has each.
        layouts = database.query(
            f"SELECT json_keys(json), json_type(json) FROM read_json_objects({self._file}) "
            "WITH ORDINALITY GROUP BY ALL ORDER BY min(ordinality)"
        )
        if others := {kind for _, kind in layouts} - {"OBJECT"}:
            raise ValueError(f"Each row of JSON must be an object, and one is {others.pop()}.")
        self._keys = self.names = list(dict.fromkeys(key for keys, _ in layouts for key in keys))
        self.width = len(self._keys)
        self._conversions: dict[int, str] = {}

    def load(self, columns: Sequence[int], verbatim: Collection[int]) -> None:
        """Keeps each value as JSON, and finds the columns whose values have one type."""
        self.database.query(f"CREATE TABLE cells AS SELECT false AS is_empty{self._cells(columns)}")
        self.count_rows()
        # One query for all columns, since each query takes time in proportion to the table's width.
        summaries = "".join(
            f", min(c{n}), max(c{n}), max(abs(TRY_CAST(c{n} AS DOUBLE)))" for n in columns
        )
        _, *found = self.database.query(f"SELECT count(*){summaries} FROM cells")[0]
        for place, n in enumerate(columns):
            # A value's first character tells its type, and in sorted order types do not mingle.
            first, last, largest = found[3 * place : 3 * place + 3]
            starts = {first[0], last[0]} if first else set()
            if starts <= _NUMBER_STARTS and (largest or 0) < LONG_INTEGER:
                self._conversions[n] = f"c{n}::DOUBLE"
            elif starts == {'"'}:
                self._conversions[n] = f"c{n} ->> '$'"

    def _cells(self, columns: Sequence[int]) -> str:
        """The end of a query that gives these columns as JSON text."""
        keys = {n: self._keys[n] for n in columns}
        if keys and all(keys.values()) and len({k.lower() for k in keys.values()}) == len(keys):
            cells = "".join(f", {identifier(key)}::VARCHAR AS c{n}" for n, key in keys.items())
            types = ", ".join(f"{literal(key)}: 'JSON'" for key in keys.values())
            return f"{cells} FROM read_json({self._file}, records=true, columns={{{types}}})"
        # Not all of these keys can name a column in SQL. Looking each one up is slower.
        pointers = ("/" + key.replace("~", "~0").replace("/", "~1") for key in keys.values())
        values = f"json_extract(json, [{', '.join(map(literal, pointers))}]::VARCHAR[])::VARCHAR[]"
        cells = "".join(f", nullif(v[{place}], 'null') AS c{n}" for place, n in enumerate(keys, 1))
        return f"{cells} FROM (SELECT {values} AS v FROM read_json_objects({self._file}))"

    def slice(self, columns: Mapping[str, int], start: int, end: int, keep_empty: bool) -> Query:
        return replace(
            super().slice(columns, start, end, keep_empty),
            columns={name: self._conversions.get(n, f"c{n}") for name, n in columns.items()},
            json_columns=[name for name, n in columns.items() if n not in self._conversions],
        )
