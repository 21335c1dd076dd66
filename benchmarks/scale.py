"""Streaming and a Dask cluster, on generated tables of 30 columns that are kept in FOLDER.

At 50,000,000 rows the table takes 6 GB there, and the fit 12 GB in the temporary folder.
"""

import argparse
import logging
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from axonal import TabularClassifier
from axonal.models.tabular.networks.recipe import PRESETS, Recipe, Stage
from axonal.training.distributed.cluster import Cluster
from axonal.training.distributed.remote import AveragedRun
from axonal.training.distributed.workers import LocalWorkers
from axonal.training.ensemble import blocks

COLUMNS, CLASSES, GROUP_ROWS, TEST_ROWS = 30, 3, 122_880, 200_000
IN_MEMORY_ROWS = 5_000_000
NEVER_FITS = 1e-9
PARTITIONS = 6


def generated(rows: int, seed: int) -> pd.DataFrame:
    """A fixed random network gives the class, with no noise to hide a worse fit."""
    teacher = np.random.default_rng(0)
    hidden, output = (
        teacher.standard_normal(shape, np.float32) / shape[0] ** 0.5
        for shape in ((COLUMNS, 64), (64, CLASSES))
    )
    x = np.random.default_rng([1, seed]).standard_normal((rows, COLUMNS), np.float32)
    return pd.DataFrame(x).add_prefix("x").assign(y=(np.tanh(2 * x @ hidden) @ output).argmax(1))


def large_file(folder: Path, rows: int) -> Path:
    path, draft = folder / f"generated-{rows}.parquet", folder / "unfinished"
    if not path.exists():
        schema = pa.Schema.from_pandas(generated(1, 0), preserve_index=False)
        with pq.ParquetWriter(draft, schema, use_dictionary=False) as writer:
            for start in range(0, rows, GROUP_ROWS):
                frame = generated(min(GROUP_ROWS, rows - start), 100 + start)
                writer.write_table(pa.Table.from_pandas(frame, schema))
        draft.rename(path)
    return path


def error(model: Any) -> float:
    test = generated(TEST_ROWS, 1)
    return 1 - model.score(test, test.y)


def verdict(line: str, met: bool) -> bool:
    print(f"{line}: {'met' if met else 'MISSED'}", flush=True)
    return met


@contextmanager
def timed(owner: type, name: str) -> Iterator[list[float]]:
    """The seconds of each call of that method."""
    method, seconds = getattr(owner, name), list[float]()

    def wrapper(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = method(*arguments)
        seconds.append(time.perf_counter() - start)
        return result

    with patch.object(owner, name, wrapper):
        yield seconds


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def one_epoch(path: Path | None, rows: int) -> tuple[float, float, float, float]:
    """Of one member: rows a second in the epoch and in all of `fit`, peak gigabytes, and error."""
    hyperparameters, model = Recipe.hyperparameters, TabularClassifier(memory_limit=NEVER_FITS)
    with (
        patch.dict(PRESETS, default=[Stage(PRESETS["default"][-1].styles[:1])]),
        patch.object(
            Recipe, "hyperparameters", lambda *given: hyperparameters(*given)._replace(epochs=1)
        ),
        timed(LocalWorkers, "train") as epochs,
    ):
        frame = generated(20_000 if path else rows, 2)
        y = frame.pop("y")
        model.fit(frame[:20_000], y[:20_000])  # Compiles.
        start = time.perf_counter()
        model.fit(*((path, "y") if path else (frame, y)))
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return rows / epochs[-1], rows / seconds, peak, error(model)


def streaming(options: argparse.Namespace) -> list[bool]:
    path = in_new_process(large_file, options.folder, options.rows)
    results = {}
    for name, source, rows in [
        ("in memory", None, min(options.rows, IN_MEMORY_ROWS)),
        ("streamed", path, options.rows),
    ]:
        results[name] = epoch, whole, peak, wrong = in_new_process(one_epoch, source, rows)
        print(
            f"{name}, {rows:,} rows: {epoch:,.0f} rows/s in the epoch, {whole:,.0f} in the whole "
            f"fit, peak {peak:.2f} GB, error {wrong:.4f}"
        )
    epoch, whole = np.divide(results["streamed"], results["in memory"])[:2]
    return [
        verdict(f"Rate of the epoch {epoch:.0%} of that in memory (target 70%)", epoch >= 0.7),
        verdict(f"Rate of the whole fit {whole:.0%} of that in memory (target 70%)", whole >= 0.7),
        verdict(f"Peak resident memory {peak:.2f} GB (target 2)", peak <= 2),
    ]


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """With each worker's kernels loaded."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        TabularClassifier(preset="fast", time_limit=1e-3).fit(scattered(generated(20_000, 2)), "y")
        yield client


def scattered(frame: pd.DataFrame) -> Any:
    import dask.dataframe as dd
    from distributed import get_client, wait

    pieces = [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), PARTITIONS)]
    result = dd.from_delayed(get_client().scatter(pieces, hash=False), frame[:0]).persist()
    wait(result)
    return result


def rounds(options: argparse.Namespace) -> list[bool]:
    from distributed import get_task_stream

    train, sent = Cluster.train, []

    def counting(cluster: Cluster, *arguments: Any) -> Any:
        def count() -> None:
            each = cluster.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
            sent.append(sum(each.values()))

        count()
        trained = train(cluster, *arguments)
        count()
        return trained

    with local_cluster(2):
        rows = scattered(generated(options.cluster_rows, 2))
        with (
            patch.object(Cluster, "train", counting),
            timed(Cluster, "train") as seconds,
            timed(AveragedRun, "_round") as started,
            get_task_stream() as tasks,
        ):
            # With others to train, a worker would hide the wait between two rounds.
            model = TabularClassifier(n_members=1, memory_limit=NEVER_FITS).fit(rows, "y")
    count, epochs = len(started), model.ensembles_[0].curves[0][-1, 0]
    busy = sum(
        span["stop"] - span["start"]
        for task in tasks.data
        for span in task["startstops"]
        if span["action"] == "compute" and str(task["key"]).startswith("train")
    )
    size, wait = (sent[1] - sent[0]) / count, (seconds[0] - busy / 2) / count
    rate = epochs * options.cluster_rows / busy
    print(
        f"{count} rounds of one member on two workers: {size:,.0f} bytes and "
        f"{seconds[0] / count:.3f} s each, of which {wait:.3f} s is not training. "
        f"A worker trains on {rate:,.0f} rows/s."
    )
    hyperparameters = Recipe(
        PRESETS["default"][0].styles[0], model.encoding_, model.ensembles_[0].target, None, False
    ).hyperparameters(1 << 40, "cpu")
    longest = blocks.LONGEST_ROUND * hyperparameters.round_rows / rate
    print(
        f"Projection, not measured, for {options.gigabits:g} Gbit/s. Longest round {longest:.2f} s."
    )
    for workers in (8, 64):
        overhead = wait * workers / 2 + (workers - 1) * size * 8 / (options.gigabits * 1e9)
        least = blocks.FEWEST_ROUNDS * workers * rate * overhead / hyperparameters.epochs
        pays = f"below {least:,.0f} rows" if overhead < longest else "at any number of rows"
        print(
            f"{workers} workers: {overhead:.2f} s of overhead a round, at best "
            f"{workers * longest / (longest + overhead):.1f}x one worker; they wait longer than "
            f"they train {pays}."
        )
    return []


LINES = {"streaming": streaming, "rounds": rounds}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lines", nargs="+", choices=LINES, default=list(LINES))
    parser.add_argument("--rows", type=int, default=50_000_000, help="for streaming")
    parser.add_argument("--cluster-rows", type=int, default=3_000_000, help="for rounds")
    parser.add_argument("--gigabits", type=float, default=10, help="the projection's network")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    met = []
    for line in options.lines:
        print(f"\n## {line}\n", flush=True)
        met += LINES[line](options)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
