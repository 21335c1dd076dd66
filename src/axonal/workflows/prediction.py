"""Predictions for a file, a batch at a time."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from axonal.data.files import parquet
from axonal.data.files.tables import open_input
from axonal.data.files.writing import write_csv, write_parquet
from axonal.data.levels import as_texts
from axonal.data.options import ReadOptions
from axonal.data.table import Table, missing_cells
from axonal.engine.buffers import Array
from axonal.models.base import imagenet
from axonal.models.images.estimators import ImageModel
from axonal.store.atomic import PathLike, replacing
from axonal.training.backend import thread_count
from axonal.workflows import files
from axonal.workflows.answers import Extras, answers, likeliest
from axonal.workflows.results import Assessment, describe_model, output_names

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_BATCH_IMAGES = 2000


def predict(
    model: PathLike,
    file: PathLike,
    output: PathLike | None = None,
    keep: Sequence[str] = (),
    interval: float | None = None,
    reading: ReadOptions | None = None,
    jobs: int | None = None,
    *,
    quantiles: Sequence[float] = (),
    explain: int = 0,
) -> Assessment:
    """Writes one row for each row of a table, in order, or for each image.

    Parameters
    ----------
    model : str or path
        The model's file.
    file : str or path
        The table, or "-" for standard input. For a model of images, a folder or one image.
    output : str or path, optional
        It ends in .csv, .tsv or .parquet. By default, CSV goes to standard output.
    keep : sequence of str
        Columns to copy over, as text.
    interval : float, optional
        For a regressor, the share of new targets that its lower and upper bounds are to hold.
    reading : ReadOptions, optional
        How to read the table.
    jobs : int, optional
        The most threads. By default, all cores.
    quantiles : sequence of float
        For a regressor, the shares of new targets that are to lie below further columns.
    explain : int
        How many of each row's largest reasons to add.

    Returns
    -------
    Assessment
        What was read, and the values that training never saw.
    """
    files.check_outputs([output], [model, file])
    if output:
        _check_ending(Path(output))
    loaded, options = files.load_for_files(model).set_params(n_jobs=jobs), reading or ReadOptions()
    extras, result = Extras(interval, quantiles, explain), describe_model(loaded)
    result.model, result.file = str(model), str(file)
    targets = result.targets or output_names("y", loaded.n_outputs_)
    if isinstance(loaded, ImageModel):
        from axonal.workflows.photos import open_photos

        files.refuse_for_images(**extras._asdict())
        paths, copied, result.notes, result.unit = open_photos(loaded, Path(file), keep, options)
        answer = partial(answers, loaded, targets, extras=extras, exposure=None)
        if imagenet.is_name(model):
            answer = partial(likeliest, loaded, imagenet.imagenet_names())
        _write(_image_batches(answer, paths, copied), output)
        result.rows = paths.rows
        return result
    extras.check(loaded)
    with open_input(file, loaded.encoding_, loaded.origin_, options, thread_count(jobs)) as source:
        kept = [source.file.find(name) for name in keep]
        exposure = loaded.origin_.exposure if loaded.origin_.exposure in source.file.names else None
        offset = loaded.origin_.offset and source.file.find(loaded.origin_.offset)
        loaded.origin_ = replace(loaded.origin_, offset=offset)
        source = source.with_amounts([name for name in (exposure, offset) if name])

        def batches() -> Iterator[dict[str, Array]]:
            for table, cells in source.batches(kept):
                result.count_surprises(loaded, table)
                copied = {name: as_texts(cells.columns[name]) for name in kept}
                yield _side_by_side(copied, answers(loaded, targets, table, extras, exposure))

        _write(batches(), output)
    read = source.file.source
    result.file, result.layout, result.rows = source.file.path, read.description, read.rows
    result.notes = read.notes
    return result


def _check_ending(output: Path) -> None:
    is_device = output.exists() and not output.is_file()
    if not is_device and output.suffix.lower() not in (*_SEPARATORS, *parquet.ENDINGS):
        raise ValueError(f"Predictions are written as .csv, .tsv or .parquet, and not as {output}.")


def _side_by_side(copied: dict[str, Array], found: dict[str, Array]) -> dict[str, Array]:
    return {f"input_{name}" if name in found else name: v for name, v in copied.items()} | found


def _image_batches(
    answer: Callable[[Table], dict[str, Array]], paths: Table, copied: dict[str, Array]
) -> Iterator[dict[str, Array]]:
    """A row that names no image keeps its place, with empty answers."""
    ((column, cells),) = paths.columns.items()
    if (gaps := missing_cells(cells)).all():
        raise ValueError(f"The column {column!r} holds no path to an image.")
    filled = np.where(gaps, cells[gaps.argmin()], cells)
    for start in range(0, paths.rows, _BATCH_IMAGES):
        rows = slice(start, start + _BATCH_IMAGES)
        found = answer(Table({column: filled[rows]}, len(filled[rows])))
        for name, values in found.items() if gaps.any() else ():
            blank: Any = np.nan if values.dtype.kind == "f" else None
            found[name] = np.where(gaps[rows], blank, values)
        yield _side_by_side({name: each[rows] for name, each in copied.items()}, found)


def _write(batches: Iterator[dict[str, Array]], output: PathLike | None) -> None:
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Into a file or a pipe, it is the same CSV in any locale.
            encoding = None if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        with files.writing_to_stdout():
            return write_csv(batches, sys.stdout)
    suffix = Path(output).suffix.lower()
    with replacing(output) as draft:
        if suffix in parquet.ENDINGS:
            write_parquet(batches, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as text:
                write_csv(batches, text, _SEPARATORS.get(suffix, ","))
