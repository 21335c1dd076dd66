"""From a model file and some rows to the file of a small model, and how the two compare."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from axonal.data.files.tables import open_input
from axonal.data.options import ReadOptions
from axonal.data.table import Table, sample_of
from axonal.evaluation.forecasts import forecasts
from axonal.models.base.persistence import save
from axonal.models.tabular.fitting.distilling import FEWEST_ROWS, MOST_ROWS
from axonal.models.tabular.model import TabularModel
from axonal.store.atomic import PathLike
from axonal.training.backend import thread_count
from axonal.workflows import files
from axonal.workflows.results import describe_model, output_names

_COMPARED_SHARE, _MOST_COMPARED = 0.1, 5000
_TIMED_CELLS, _ROUNDS = 200_000, 3


def distill(
    model: PathLike,
    file: PathLike,
    output: PathLike,
    reading: ReadOptions | None = None,
    jobs: int | None = None,
) -> dict[str, Any]:
    """Writes a model of one small network, which has learnt to predict as a saved one does.

    Parameters
    ----------
    model : str or path
        The file of a model for tables.
    file : str or path
        A table of rows like those that are to be predicted. It needs no targets.
    output : str or path
        The small model's file.
    reading : ReadOptions, optional
        How to read the table.
    jobs : int, optional
        The most threads. By default, all cores.

    Returns
    -------
    dict
        The size and the speed of each model, and how they agree on rows that were kept back.
    """
    files.check_outputs([output], [model, file])
    large = files.load_for_files(model)
    if not isinstance(large, TabularModel):
        raise ValueError(f"Only a model for tables can be distilled, and {model} is for images.")
    options, saved_jobs = reading or ReadOptions(), large.n_jobs
    with open_input(file, large.encoding_, large.origin_, options, thread_count(jobs)) as source:
        table = sample_of((values for values, _ in source.batches()), MOST_ROWS)
    if table.rows < 2 * FEWEST_ROWS:
        raise ValueError(f"Distilling needs {2 * FEWEST_ROWS} rows or more, and got {table.rows}.")
    count = min(round(_COMPARED_SHARE * table.rows), _MOST_COMPARED)
    is_compared = np.random.default_rng(0).permutation(table.rows) < count
    small = large.set_params(n_jobs=jobs).distill(table.take(~is_compared))
    compared = table.take(is_compared)
    speeds = [_rows_a_second(each, compared) for each in (large, small)]
    save(small.set_params(n_jobs=saved_jobs), output)
    result: dict[str, Any] = {"rows": table.rows - count, "compared_rows": count}
    each = zip(("model", "distilled"), (large, small), (model, output), speeds, strict=True)
    for key, fitted, path, speed in each:
        sizes = {"bytes": Path(path).stat().st_size, "weights": describe_model(fitted).weights}
        result[key] = {"file": str(path), **sizes, "rows_a_second": speed}
    names = list(large.origin_.targets) or output_names("y", large.n_outputs_)
    result["agreement"] = dict(zip(names, _agreements(large, small, compared), strict=True))
    return result


def _rows_a_second(model: Any, table: Table) -> int:
    """Of rows that have been read already. The first round compiles, so the best one counts."""
    copies = 1 if model.encoding_.texts else 1 + _TIMED_CELLS // (table.rows * len(table.columns))
    many, seconds = Table.join([table] * copies), []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        model.predict(many)
        seconds.append(time.perf_counter() - start)
    return round(many.rows / min(seconds))


def _agreements(large: Any, small: Any, table: Table) -> Iterator[dict[str, float]]:
    for taught, learnt in zip(forecasts(large, table), forecasts(small, table), strict=True):
        if taught.probabilities is None:
            difference = np.sqrt(np.mean((taught.values - learnt.values) ** 2))
            yield {"rms_difference": float(difference), "spread": float(taught.values.std())}
        else:
            gaps = np.abs(taught.probabilities - learnt.probabilities).max(axis=1)
            same = np.mean(taught.values == learnt.values)
            yield {"same_class": float(same), "probability_difference": float(gaps.mean())}
