import json
import os
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import shop
from typer.testing import CliRunner

from axonal import TabularClassifier, TabularRegressor
from axonal.cli.main import app
from axonal.data.table import Table
from axonal.models.tabular.networks.recipe import PRESETS, Stage
from axonal.training.distributed import remote

FRAME, Y = shop(3000)
NEW, NEW_Y = shop(2000, seed=1)
TABLE = FRAME.assign(size=np.where(Y > 4, "big", "small"))
SORTED = TABLE.sort_values("size", ignore_index=True)
AVERAGED = {"preset": "best", "memory_limit": 1e-9}


def in_parts(frame, count=4):
    return dd.from_pandas(frame, npartitions=count)


def test_without_a_client_the_error_says_so():
    with pytest.raises(ValueError, match=r"create a distributed\.Client"):
        TabularClassifier().fit(in_parts(TABLE), "size")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # A cluster sets OMP_NUM_THREADS and others in this process, for its workers to inherit.
    with (
        patch.dict(os.environ),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=str(tmp_path_factory.mktemp("workers")),
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture
def no_rows_here(monkeypatch):
    """Workers are other processes, so this stops only the client from making or getting a table."""

    def refuse(*arguments, **named):
        raise AssertionError("Rows reached the client.")

    with monkeypatch.context() as patch:
        patch.setattr(Table, "__new__", refuse)
        yield patch.undo


def test_spread_members_give_the_bits_of_one_machine(client, no_rows_here):
    frame = in_parts(FRAME.assign(y=Y)[:600])
    model = TabularRegressor(preset="fast").fit(frame.drop(columns="y"), frame.y)
    no_rows_here()
    alone = TabularRegressor(preset="fast").fit(FRAME[:600], Y[:600])
    np.testing.assert_array_equal(model.predict(NEW), alone.predict(NEW))
    new = in_parts(NEW.set_axis(NEW.index * 2))
    new = new[new.id > 1600]  # Its first partition is empty.
    low, _ = model.predict_interval(new)
    assert isinstance(low, dd.Series)
    expected = pd.Series(alone.predict_interval(NEW)[0], NEW.index * 2, name="prediction")
    pd.testing.assert_series_equal(low.compute(), expected.iloc[601:], check_index_type=False)


def test_averaging_over_sorted_partitions_outlives_a_worker(client, no_rows_here, monkeypatch):
    monkeypatch.setitem(PRESETS, "best", [Stage(PRESETS["fast"][0].styles[:1])])
    monkeypatch.setattr(remote, "_SECONDS_BETWEEN_COPIES", 0.5)
    model = TabularClassifier(**AVERAGED).fit(in_parts(SORTED), "size")
    killed, next_round = [], remote.AveragedRun._round

    def kill_a_worker(run, *arguments):
        if run.done == 40:
            worker = run._home
            killed.append(client.run(os.getpid, workers=[worker])[worker])
            os.kill(killed[0], 9)
        return next_round(run, *arguments)

    monkeypatch.setattr(remote.AveragedRun, "_round", kill_a_worker)
    survivor = TabularClassifier(**AVERAGED).fit(in_parts(SORTED), "size")
    no_rows_here()
    assert killed
    np.testing.assert_array_equal(survivor.predict_proba(NEW), model.predict_proba(NEW))
    labels = np.where(NEW_Y > 4, "big", "small")
    alone = TabularClassifier(preset="best").fit(FRAME, TABLE["size"])
    assert model.score(NEW, labels) > alone.score(NEW, labels) - 0.01 > 0.94
    client.wait_for_workers(2, 60)
    probabilities = model.predict_proba(in_parts(NEW))
    assert list(probabilities.columns) == ["big", "small"]
    np.testing.assert_array_equal(probabilities.compute(), model.predict_proba(NEW))
    assert model.predict(in_parts(NEW)).compute().tolist() == model.predict(NEW).tolist()


def test_the_command_takes_a_scheduler(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE[:600].to_csv("data.csv", index=False)
    options = f"--target size --preset fast --json --scheduler {cluster.scheduler_address}"
    tasks = cluster.scheduler.n_tasks
    result = CliRunner().invoke(app, ["train", "data.csv", *options.split()])
    assert result.exit_code == 0, result.output
    assert cluster.scheduler.n_tasks > tasks + 10
    assert json.loads(result.stdout)["scores"][0]["targets"]["size"]["accuracy"]["model"] > 0.88
    assert sorted(os.listdir()) == ["data.axonal", "data.csv"]


def test_mistakes_are_named(client):
    frame, model = in_parts(FRAME.assign(y=Y)), TabularRegressor(preset="fast")
    for X, y, message in [
        (frame, Y, "y must be a Dask Series or name its columns"),
        (frame, in_parts(pd.Series(Y), 3), "X has 4 partitions, y 3"),
        (frame, frame.y[frame.y > 2], "do not have the same index"),
        (frame[frame.y > 100], "y", "no rows"),
        (frame, "age", "y is missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)


def test_text_is_learnt_from_a_dask_frame(client):
    random = np.random.default_rng(0)
    words, y = [f"word{letter}" for letter in "abcdefghijklmn"], random.integers(2, size=1500)
    notes = [" ".join([*random.choice(words, 6), ("awful", "great")[label]]) for label in y]
    table = pd.DataFrame({"noise": random.random(len(y)), "note": notes, "y": y})
    model = TabularClassifier(preset="fast").fit(in_parts(table[:1000]), "y")
    assert model.score(table[1000:].drop(columns="y"), y[1000:]) > 0.95
