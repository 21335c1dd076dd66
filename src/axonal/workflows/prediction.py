"""Predictions for a file, a batch at a time."""

import io
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from axonal.data.columns.levels import as_texts
from axonal.data.files.tables import open_input
from axonal.data.files.writing import write_csv, write_parquet
from axonal.data.options import ReadOptions
from axonal.engine.buffers import Array
from axonal.models.images.estimators import ImageModel
from axonal.store.atomic import PathLike, replacing
from axonal.training.backend import thread_count
from axonal.workflows import files
from axonal.workflows.answers import Extras, answers
from axonal.workflows.results import Assessment, describe_model, output_names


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
    if output and Path(output).suffix.lower() in (".xlsx", ".xls", ".gz", ".json", ".jsonl"):
        raise ValueError(f"Predictions are written as .csv, .tsv or .parquet, and not as {output}.")
    loaded, options = files.load_for_files(model).set_params(n_jobs=jobs), reading or ReadOptions()
    extras = Extras(interval, quantiles, explain)
    if isinstance(loaded, ImageModel):
        from axonal.workflows.images import image_predictions
        from axonal.workflows.images_table import is_table_for, table_predictions

        files.refuse_for_images(**extras._asdict())
        if is_table_for(loaded, Path(file)):
            result, images = table_predictions(loaded, Path(file), output, keep, options)
        else:
            files.refuse_for_images(keep=keep, **vars(options))
            result, images = image_predictions(loaded, model, Path(file), output)
        _write(images, output)
        return result
    extras.check(loaded)
    result = describe_model(loaded)
    targets = result.targets or output_names("y", loaded.n_outputs_)
    with open_input(file, loaded.encoding_, loaded.origin_, options, thread_count(jobs)) as source:
        kept = [source.file.find(name) for name in keep]
        exposure = loaded.origin_.exposure if loaded.origin_.exposure in source.file.names else None
        source = source.with_amounts([exposure] if exposure else [])

        def batches() -> Iterator[dict[str, Array]]:
            for table, cells in source.batches(kept):
                result.count_surprises(loaded.encoding_, table)
                predicted = answers(loaded, targets, table, extras, exposure)
                yield {
                    f"input_{name}" if name in predicted else name: as_texts(cells.columns[name])
                    for name in kept
                } | predicted

        _write(batches(), output)
    result.model = str(model)
    result.record_reading(source.file)
    return result


def _write(batches: Iterator[dict[str, Array]], output: PathLike | None) -> None:
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Into a file or a pipe, it is the same CSV in any locale.
            encoding = None if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        return write_csv(batches, sys.stdout)
    suffix = Path(output).suffix.lower()
    with replacing(output) as draft:
        if suffix in (".parquet", ".pq"):
            write_parquet(batches, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as text:
                write_csv(batches, text, "\t" if suffix == ".tsv" else ",")
