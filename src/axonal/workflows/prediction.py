"""Predictions for a file, a batch at a time."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

from axonal.data.options import ReadOptions
from axonal.data.reading import open_table
from axonal.data.table import Table
from axonal.data.writing import write_csv, write_parquet
from axonal.engine.buffers import Array
from axonal.store.atomic import PathLike, replacing
from axonal.workflows import files
from axonal.workflows.results import Assessment, describe_model, output_names
from axonal.workflows.scores import forecasts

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

    `keep` names columns to copy over. `interval` is the coverage of a regressor's bounds.
    """
    files.check_outputs([output], [model, file])
    if output and Path(output).suffix.lower() in (".xlsx", ".xls", ".gz", ".json", ".jsonl"):
        raise ValueError(f"Predictions are written as .csv, .tsv or .parquet, and not as {output}.")
    loaded = files.load_tabular(model)
    if interval is not None and is_classifier(loaded):
        raise ValueError("--interval is for a model that predicts a quantity, not a class.")
    for part in getattr(loaded, "estimators_", [loaded]):
        part.n_jobs = jobs
    result, origin = describe_model(loaded), files.Origin.of(loaded)
    targets = origin.targets or output_names("y", loaded.n_outputs_)
    surprises: Counter[tuple[str, str]] = Counter()
    with open_table(file, reading or ReadOptions(), _CELL_MEGABYTES) as source:
        kinds = files.match_file(loaded, source)
        kept = [files.find_column(source.names, name) for name in keep]
        tables = source.batches(kinds, origin.spelling, kept)

        def batches() -> Iterator[dict[str, Array]]:
            for table, copied in tables:
                surprises.update(files.count_surprises(loaded, table))
                predicted = _predicted_columns(loaded, table, targets, interval)
                yield {
                    f"input_{n}" if n in predicted else n: v for n, v in copied.items()
                } | predicted

        if output is None:
            write_csv(batches(), sys.stdout)
        else:
            with replacing(output) as draft:
                if Path(output).suffix.lower() in (".parquet", ".pq"):
                    write_parquet(batches(), draft)
                else:
                    with draft.open("w", encoding="utf-8", newline="") as text:
                        write_csv(
                            batches(), text, "\t" if Path(output).suffix.lower() == ".tsv" else ","
                        )
    result.model, result.file, result.layout = str(model), str(file), source.source.description
    result.rows, result.empty_rows, result.surprises = (
        source.rows,
        source.empty_rows,
        files.nested(surprises),
    )
    return result


def _predicted_columns(
    model: Any, table: Table, targets: list[str], interval: float | None
) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    margins = None if interval is None else model.interval_margins(interval)
    for index, (target, forecast) in enumerate(zip(targets, forecasts(model, table), strict=True)):
        tail = f"_{target}" if len(targets) > 1 else ""
        columns[f"prediction{tail}"] = forecast.values
        if forecast.classes is not None and forecast.probabilities is not None:
            for name, column in zip(
                forecast.classes.tolist(), forecast.probabilities.T, strict=True
            ):
                columns[f"probability{tail}_{name}"] = column.astype("float32")
        if margins is not None:
            columns[f"lower{tail}"] = forecast.values - margins[index]
            columns[f"upper{tail}"] = forecast.values + margins[index]
    return columns
