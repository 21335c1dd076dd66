"""A file's columns as a model needs them: names found, kinds fixed, targets cleaned."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from axonal.data.columns.specification import folded, level_of
from axonal.data.columns.spelling import Spelling
from axonal.data.files.parquet import find_files
from axonal.data.files.reading import TableFile
from axonal.data.table import Table, joined
from axonal.engine.buffers import Array
from axonal.models.base.persistence import load
from axonal.models.images.estimators import ImageModel
from axonal.models.tabular.model import TabularModel
from axonal.store.atomic import PathLike

_LISTED_NAMES = 20


class Labelled(NamedTuple):
    table: Table
    targets: dict[str, Array]
    unlabelled: int = 0
    """How many rows were left out for lack of a target."""

    def take(self, mask: Array) -> "Labelled":
        return Labelled(self.table.take(mask), {n: y[mask] for n, y in self.targets.items()})

    @staticmethod
    def join(parts: Sequence["Labelled"]) -> "Labelled":
        targets = {n: joined([part.targets[n] for part in parts]) for n in parts[0].targets}
        return Labelled(Table.join([part.table for part in parts]), targets)

    @property
    def y(self) -> Array:
        columns = list(self.targets.values())
        return columns[0] if len(columns) == 1 else np.column_stack(columns)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike]) -> None:
    """Before any work is done: each output has a folder, and is no input and no other output."""
    taken = [file for each in inputs for file in _files_behind(Path(each))]
    for output in filter(None, outputs):
        path = Path(output)
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(
                f"Cannot write {output}: it is a folder, or its folder does not exist."
            )
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and os.path.samefile(path, other)
            ):
                raise ValueError(
                    f"The output {output} would overwrite {other}. Choose another name."
                )
        taken.append(path)


def _files_behind(path: Path) -> list[Path]:
    try:
        return find_files(path)
    except FileNotFoundError:
        return [path]  # Whoever opens it says so.


def find_column(names: Sequence[str], wanted: str, by_position: bool = True) -> str:
    """Spaces and letter case do not count. A number that is no name is a position, from 1."""
    known = {folded(name): name for name in names}
    key = folded(wanted)
    if key in known:
        return known[key]
    if by_position and key.isdecimal() and 1 <= int(key) <= len(names):
        return names[int(key) - 1]
    if near := get_close_matches(key, known, 1):
        raise ValueError(f"The file has no column {wanted!r}. Did you mean {known[near[0]]!r}?")
    listed = ", ".join(map(repr, names[:_LISTED_NAMES])) + ", ..." * (len(names) > _LISTED_NAMES)
    raise ValueError(
        f"The file has no column {wanted!r}, only {listed}. If that is not its header, set "
        "--header-row or --separator."
    )


def split_targets(table: Table, names: Sequence[str]) -> Labelled:
    if not (rows := labelled_rows(names, table)).table.rows:
        raise no_targets(names)
    return rows


def no_targets(names: Sequence[str]) -> ValueError:
    return ValueError(f"No row has a value for {' and '.join(map(repr, names))}.")


def labelled_rows(names: Sequence[str], table: Table) -> Labelled:
    """Takes the targets out of the table, and with them the rows where one is missing."""
    columns = dict(table.columns)
    targets = {name: columns.pop(name) for name in names}
    missing = [np.equal(y, None) if y.dtype == object else y != y for y in targets.values()]  # type: ignore[call-overload]
    kept = ~np.any(missing, axis=0)
    labelled = Labelled(table._replace(columns=columns), targets)
    return labelled if kept.all() else labelled.take(kept)._replace(unlabelled=int((~kept).sum()))


def _class_name(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() else str(value)
    return value


def usual_names(counts: Counter[Any]) -> list[Any]:
    """Each class once, in its most frequent spelling."""
    ordered = sorted(counts, key=lambda value: (counts[value], str(value)))
    return list({level_of(name): name for name in map(_class_name, ordered)}.values())


def class_names(values: Array, known: Iterable[Any] = ()) -> Array:
    """Each class under one name: the known one, or else its most frequent spelling."""
    listed = values.tolist()
    counts = Counter(listed)
    by_level = {level_of(name): name for name in (*usual_names(counts), *known)}
    names = {value: by_level[level_of(_class_name(value))] for value in counts}
    is_text = any(isinstance(name, str) for name in by_level.values())
    return np.array(list(map(names.__getitem__, listed)), object if is_text else None)


def refuse_for_images(**options: Any) -> None:
    if given := [name.replace("_", "-") for name, value in options.items() if value]:
        raise ValueError(f"--{given[0]} is for tables, and not for images.")


def load_for_files(path: PathLike) -> Any:
    model = load(path)
    if not isinstance(model, TabularModel | ImageModel):
        raise ValueError(
            f"{path} holds an {type(model).__name__}, which takes a matrix and not a file. Open it "
            "in Python with axonal.load."
        )
    return model


class Origin(NamedTuple):
    """What `train` keeps, in the model's `origin_`, about the file that it read."""

    targets: list[str]
    names: list[str]
    spelling: Spelling

    @staticmethod
    def of(model: Any) -> "Origin":
        names = [column.name for column in model.encoding_.columns]
        return Origin(
            **getattr(model, "origin_", {"targets": [], "names": names, "spelling": Spelling()})
        )


def match_file(model: Any, file: TableFile) -> dict[str, str | None]:
    """Gives the file's columns the model's names, and returns the kinds of those that it reads."""
    origin = Origin.of(model)
    if file.source.names is None or not model.encoding_.named:
        inputs = [name for name in origin.names if name not in origin.targets]
        fitting = [names for names in (origin.names, inputs) if len(names) == len(file.names)]
        if not fitting:
            raise ValueError(
                f"With no names to go by, the file needs the model's {len(inputs)} columns in "
                f"order, and it has {len(file.names)}. If it has a header, set --header-row."
            )
        file.rename(fitting[0])
    else:
        known = {folded(name): name for name in origin.names}
        file.rename(
            [name if name in origin.names else known.get(folded(name), name) for name in file.names]
        )
    for name in model.encoding_.kinds:
        if name not in file.names:
            find_column(file.names, name, by_position=False)
    return dict(model.encoding_.kinds)


def count_surprises(model: Any, table: Table) -> Counter[tuple[str, str]]:
    return +Counter(
        {(name, kind): int(rows.sum()) for name, kind, rows in model.encoding_.surprises(table)}
    )


def nested(counts: Counter[tuple[str, str]]) -> dict[str, dict[str, int]]:
    result: dict[str, dict[str, int]] = {}
    for (name, kind), count in counts.items():
        result.setdefault(name, {})[kind] = count
    return result
