"""Predictions for a file, a batch at a time."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sklearn.base import is_classifier

from axonal.data.files.reading import open_table
from axonal.data.files.writing import write_csv, write_parquet
from axonal.data.options import ReadOptions
from axonal.engine.buffers import Array
from axonal.models.images.estimators import ImageModel
from axonal.store.atomic import PathLike, replacing
from axonal.workflows import files
from axonal.workflows.results import Assessment, describe_model, output_names
from axonal.workflows.scores import forecast_columns, forecasts

# More of the file than this waits on disk.
_CELL_MEGABYTES = 256


def predict(
    model: PathLike,
    file: PathLike,
    output: PathLike | None = None,
    keep: Sequence[str] = (),
    interval: float | None = None,
    reading: ReadOptions | None = None,
    jobs: int | None = None,
) -> Assessment:
    """Writes a row for each row of `file`: as CSV, by default to standard output, or as Parquet.

    For a model of images, `file` is a folder or an image.
    `keep` names columns to copy over. `interval` is the coverage of a regressor's bounds.
    """
    files.check_outputs([output], [model, file])
    if output and Path(output).suffix.lower() in (".xlsx", ".xls", ".gz", ".json", ".jsonl"):
        raise ValueError(f"Predictions are written as .csv, .tsv or .parquet, and not as {output}.")
    loaded = files.load_for_files(model)
    if isinstance(loaded, ImageModel):
        from axonal.workflows.images import image_predictions

        files.refuse_for_images(keep=keep, interval=interval, **vars(reading or ReadOptions()))
        result, images = image_predictions(
            loaded.set_params(n_jobs=jobs), model, Path(file), output
        )
        _write(images, output)
        return result
    if interval is not None and is_classifier(loaded):
        raise ValueError("--interval is for a model that predicts a quantity, not a class.")
    for part in getattr(loaded, "estimators_", [loaded]):
        part.n_jobs = jobs
    result, origin = describe_model(loaded), files.Origin.of(loaded)
    targets = origin.targets or output_names("y", loaded.n_outputs_)
    margins = None if interval is None else loaded.interval_margins(interval)
    surprises: Counter[tuple[str, str]] = Counter()
    with open_table(file, reading or ReadOptions(), _CELL_MEGABYTES) as source:
        kinds = files.match_file(loaded, source)
        kept = [files.find_column(source.names, name) for name in keep]
        tables = source.batches(kinds, origin.spelling, kept)

        def batches() -> Iterator[dict[str, Array]]:
            for table, copied in tables:
                surprises.update(files.count_surprises(loaded, table))
                predicted = forecast_columns(targets, forecasts(loaded, table), margins)
                yield {
                    f"input_{n}" if n in predicted else n: v for n, v in copied.items()
                } | predicted

        _write(batches(), output)
    result.model, result.file, result.layout = str(model), str(file), source.source.description
    result.rows, result.empty_rows, result.surprises = (
        source.rows,
        source.empty_rows,
        files.nested(surprises),
    )
    return result


def _write(batches: Iterator[dict[str, Array]], output: PathLike | None) -> None:
    if output is None:
        return write_csv(batches, sys.stdout)
    suffix = Path(output).suffix.lower()
    with replacing(output) as draft:
        if suffix in (".parquet", ".pq"):
            write_parquet(batches, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as text:
                write_csv(batches, text, "\t" if suffix == ".tsv" else ",")
