"""JSON Lines, or a JSON list of objects. Each key is a column, and each value keeps its type."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from axonal.data.files.database import Database, literal, path_literal
from axonal.data.files.source import LoadedSource, Query
from axonal.data.table import LONG_INTEGER

_NUMBER_TYPES = {"BIGINT", "UBIGINT", "DOUBLE"}


class JsonFile(LoadedSource):
    """DuckDB's `read_json` would guess at dates, and fold many keys into one column."""

    description = "JSON"

    def __init__(self, database: Database, path: Path) -> None:
        super().__init__(database)
        self._objects = (
            f"read_json_objects({path_literal(path)}, format='auto', hive_partitioning=false)"
        )
        # In the order of the first object that has each.
        layouts = database.query(
            f"SELECT json_keys(json), json_type(json) FROM {self._objects} WITH ORDINALITY "
            "GROUP BY ALL ORDER BY min(ordinality)"
        )
        if others := {kind for _, kind in layouts} - {"OBJECT"}:
            raise ValueError(f"Each row of JSON must be an object, and one is {others.pop()}.")
        self._keys = self.names = list(dict.fromkeys(key for keys, _ in layouts for key in keys))
        self.width = len(self._keys)
        self._conversions: dict[int, str] = {}

    def load(self, columns: Sequence[int], verbatim: Collection[int]) -> Mapping[int, list[str]]:
        """Keeps each value as JSON, and finds the columns whose values have one type."""
        pointers = ("/" + self._keys[n].replace("~", "~0").replace("/", "~1") for n in columns)
        values = f"json_extract(json, [{', '.join(map(literal, pointers))}]::VARCHAR[])"
        cells = "".join(
            f", nullif(v[{place}]::VARCHAR, 'null') AS c{n}" for place, n in enumerate(columns, 1)
        )
        self.database.query(
            f"CREATE TABLE cells AS SELECT false AS is_empty{cells} "
            f"FROM (SELECT {values} AS v FROM {self._objects})"
        )
        self.count_rows()
        for n in columns:
            types, largest = self.database.query(
                f"SELECT list(DISTINCT json_type(c{n})), max(abs(TRY_CAST(c{n} AS DOUBLE))) "
                f"FROM cells WHERE c{n} IS NOT NULL"
            )[0]
            if set(types or ()) <= _NUMBER_TYPES and (largest or 0) < LONG_INTEGER:
                self._conversions[n] = f"c{n}::DOUBLE"
            elif types == ["VARCHAR"]:
                self._conversions[n] = f"c{n} ->> '$'"
        return {}

    def slice(self, columns: Mapping[str, int], start: int, end: int, keep_empty: bool) -> Query:
        """The columns at these positions, under these names."""
        return replace(
            super().slice(columns, start, end, keep_empty),
            columns={name: self._conversions.get(n, f"c{n}") for name, n in columns.items()},
            json_columns=[name for name, n in columns.items() if n not in self._conversions],
        )
