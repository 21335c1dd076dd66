"""Decides what each column of a file holds, and gives the SQL that reads it so."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from axonal.data.columns.spelling import (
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
from axonal.data.files.sources import Source

_GLANCE_ROWS, _SAMPLE_ROWS = 200, 2000
# A column this numeric has a few faulty cells. It is not a column of text.
_MOSTLY = 0.9
_FLAGS = {
    "decimal": "--decimal . or --decimal ,",
    "date_order": "--date-order dmy or --date-order mdy",
}


class Interpreter:
    """`columns` has each name's column in the table `cells`, and `types` its type there."""

    def __init__(
        self,
        query: Callable[[str], list[Any]],
        source: Source,
        columns: Mapping[str, str],
        types: Mapping[str, str],
        given: Spelling,
    ) -> None:
        self._query, self.source, self._columns, self._types = query, source, columns, types
        self._given = self.spelling = given

    def plan(self, kinds: Mapping[str, str | None], known: Spelling) -> dict[str, tuple[str, str]]:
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
