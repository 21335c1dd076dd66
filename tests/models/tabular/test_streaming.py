import json
import tracemalloc
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import shop
from typer.testing import CliRunner

import axonal
from axonal import TabularClassifier, TabularRegressor
from axonal.cli.main import app
from axonal.data.columns import survey
from axonal.data.columns.encoding import Encoding
from axonal.data.containers import as_table
from axonal.data.datasets.dataset import Dataset
from axonal.data.datasets.partitions import Partitions
from axonal.data.files import reading
from axonal.data.options import ReadOptions
from axonal.data.preparing import prepare
from axonal.data.rows import Rows
from axonal.data.schema import tally
from axonal.data.schema.field import Field
from axonal.data.splitting import keys
from axonal.models.base.families import Family
from axonal.models.tabular.fitting.overview import Overview, validation_keys
from axonal.models.tabular.networks import recipe
from axonal.models.tabular.targets.quantities import Regression
from axonal.training.checkpoint import Checkpoint
from axonal.training.distributed import workers
from axonal.training.ensemble import blocks

FRAME, Y = shop(4000)
NEW, NEW_Y = shop(2000, seed=1)
TABLE = FRAME.assign(size=np.digitize(Y, [3, 5]))
STREAMED = {"preset": "fast", "memory_limit": 1e-9}


@pytest.fixture(autouse=True)
def in_small_pieces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reading, "_SLICE_ROWS", 450)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 60_000)
    monkeypatch.setattr(recipe, "_MOST_EPOCHS", 12)


def stored(frame, name="data.parquet"):
    frame.to_parquet(name, index=False)
    return name


def train(file, *options, fails=False):
    arguments = ["train", file, "--target", "size", "--preset", "fast", "--json", *options]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == fails, result.output
    return result.stderr if fails else json.loads(result.stdout)


def accuracies(result):
    return [test["targets"]["size"]["accuracy"]["model"] for test in result["scores"]]


def test_a_file_folder_or_pattern_that_fits_gives_the_model_of_its_frame(tmp_path):
    expected = TabularClassifier(preset="fast").fit(FRAME, TABLE["size"])
    (tmp_path / "parts").mkdir()
    for number, start in enumerate((0, 1500, 3000)):
        stored(TABLE[start : start + 1500], f"parts/{number}.parquet")
    (tmp_path / "parts/_SUCCESS").touch()
    TABLE.to_csv("data.csv", index=False)
    for path in (stored(TABLE), tmp_path / "parts", "parts/*.parquet", "data.csv"):
        model = TabularClassifier(preset="fast").fit(path, "size")
        np.testing.assert_array_equal(model.predict_proba(NEW), expected.predict_proba(NEW))
        np.testing.assert_array_equal(model.predict(path), expected.predict(FRAME), strict=True)


def test_folders_named_after_a_value_give_a_column():
    TABLE.to_parquet("hive", partition_cols=["size"], index=False)
    assert Counter(axonal.read_table("hive")["size"]) == Counter(TABLE["size"])
    stored(TABLE.drop(columns="age"), "hive/size=0/other.parquet")
    with pytest.raises(ValueError, match=r"other\.parquet lacks the columns \['age'\]"):
        axonal.read_table("hive")


def test_a_sorted_file_streams_as_well_as_a_shuffled_one_in_memory():
    labels = np.digitize(NEW_Y, [3, 5])
    whole = TabularClassifier(preset="fast").fit(FRAME, TABLE["size"])
    streamed = TabularClassifier(**STREAMED).fit(stored(TABLE.sort_values("size")), "size")
    assert streamed.columns_ == whole.columns_
    assert streamed.score(NEW, labels) > whole.score(NEW, labels) - 0.01 > 0.9
    axonal.save(streamed, "model")
    np.testing.assert_array_equal(axonal.load("model").predict(NEW), streamed.predict(NEW))


def test_every_row_is_dealt_once_and_every_block_has_its_share_of_each_partition():
    lengths = [1000, 1, 4003, 2500] * 5
    parts = [Rows(as_table({"n": np.full(n, 1.0)}), {}) for n in lengths]
    starts = np.cumsum([0, *lengths])

    def encode(part, number, _):
        rows = starts[number] + np.arange(part.table.rows)
        return np.c_[rows, np.full(len(rows), number)].astype(np.float32)

    with workers.LocalWorkers(2).shuffle(
        Partitions(parts, lengths, 1), encode, None, (starts[-1], 2)
    ) as shuffled:
        read = [shuffled.read(n) for n in range(len(shuffled.blocks.sizes))]
    assert len(read) == 6 and np.ptp([len(block) for block in read]) <= 1
    np.testing.assert_array_equal(np.sort(np.concatenate(read)[:, 0]), np.arange(starts[-1]))
    for block in read:
        counts = np.bincount(block[:, 1].astype(int), minlength=20)
        np.testing.assert_allclose(counts, np.divide(lengths, 6), atol=1)


def test_a_fold_keeps_the_order_of_many_partitions():
    parts = [Rows.of({"n": [n]}, [n]) for n in range(150)]
    dataset = Dataset(workers.LocalWorkers(2), Partitions(parts, [1] * 150, 1))
    whole = dataset.without(lambda part, _: part.y % 7, 0).whole()
    assert whole.y.tolist() == [n for n in range(150) if n % 7]


def test_a_survey_finds_what_its_sample_misses(monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 300)
    monkeypatch.setattr(tally, "_KEPT_VALUES", 500)
    frame = FRAME.assign(flag=np.arange(4000) == 3999, late=1.0 + np.arange(4000) % 2)
    frame.loc[3998, ["late", "city", "income"]] = np.nan, "Oslo", 1e9
    rows = prepare(Dataset(None, Rows(as_table(frame), {})), ReadOptions())[0].whole()
    pieces = (rows.take(np.arange(4000) // 500 == n) for n in range(8))
    merged = survey.Survey.merge(
        [survey.Survey.of(p, survey.sample_mask(500, n, 4000, 9)) for n, p in enumerate(pieces)]
    )
    ours, exact = merged.encoding(), Encoding.learn(rows.table)
    assert merged.sample.table.rows < 320
    assert [c.describe() for c in ours.columns] == [c.describe() for c in exact.columns]
    assert ours.categories[0].levels == exact.categories[0].levels
    assert [(c.low, c.high) for c in ours.quantities] == [(c.low, c.high) for c in exact.quantities]


def test_memory_does_not_grow_with_the_file(monkeypatch):
    monkeypatch.setattr(reading, "_SLICE_ROWS", 4000)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 500_000)
    monkeypatch.setattr(keys, "_MOST_CELLS", 20_000)
    frame = pd.DataFrame(np.random.default_rng(0).random((300_000, 11))).add_prefix("x")
    model = TabularRegressor(**STREAMED, time_limit=1e-3, n_jobs=1)
    model.fit(stored(frame[:100]), "x0")  # Compiles.
    stored(frame)
    tracemalloc.start()
    model.fit("data.parquet", "x0")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame.memory_usage().sum() / 2


def test_partitions_keep_little_more_than_the_rows_that_will_be_held_out():
    rows = Rows.of(np.zeros((1000, 1)), np.zeros(1000))
    rows = rows._replace(table=rows.table._replace(fields={"x0": Field("number")}))
    task = Regression(Family())
    parts = [Overview.of(task, 0, (30_000, 1), rows, number) for number in range(30)]
    held_out = Overview.merge(task, parts).held_out
    every_key = np.concatenate([validation_keys(0, rows, number) for number in range(30)])
    assert sorted(held_out.keys) == sorted(every_key)[:2500]
    assert sum(part.held_out.rows.table.rows for part in parts) < 1.3 * 2500


def test_streamed_quantities_keep_their_range_and_honest_intervals():
    frame = FRAME.assign(a=Y, b=1e6 - 1000 * Y).sort_values("a")
    model = TabularRegressor(**STREAMED).fit(stored(frame), ["a", "b"])
    targets = np.c_[NEW_Y, 1e6 - 1000 * NEW_Y]
    assert model.score(NEW, targets) > 0.95
    low, high = model.predict_interval(NEW, 0.8)
    assert ((low <= targets) & (targets <= high)).mean() == pytest.approx(0.8, abs=0.07)


def test_weights_count_over_the_whole_of_a_sorted_file():
    rows = np.arange(4000)
    frame = pd.DataFrame({"x": rows % 2, "y": (rows >= 3200) * 1})
    file = stored(frame.assign(weight=np.where(rows < 1600, 0, 1 + 5 * frame.y)))
    weighted = TabularClassifier(**STREAMED).fit(file, "y", sample_weight="weight")
    assert weighted.predict_proba({"x": 0})[0, 1] == pytest.approx(0.75, abs=0.04)
    balanced = TabularClassifier(**STREAMED, class_weight="balanced")
    balanced.fit(stored(frame), "y", X_val=frame, y_val=frame.y)
    assert balanced.predict_proba({"x": 0})[0, 1] == pytest.approx(0.5, abs=0.03)


def test_groups_that_span_partitions_stay_on_one_side():
    random, groups = np.random.default_rng(0), np.arange(12_000) % 800
    frame = pd.DataFrame(random.standard_normal((800, 6))[groups]).add_prefix("x")
    model = TabularRegressor(**STREAMED)
    leaky = model.fit(stored(frame), "x0").predict_interval(frame, 0.8)
    honest = model.fit(stored(frame.assign(g=groups)), "x0", groups="g").predict_interval(
        frame, 0.8
    )
    assert np.diff(leaky, axis=0).mean() / 2 < 0.6 < 0.9 < np.diff(honest, axis=0).mean() / 2


@pytest.mark.parametrize("others", [0, 3])
def test_a_streamed_group_with_nearly_all_rows_is_learnt_from(others):
    frame = pd.DataFrame({"x": np.linspace(0, 1, 600), "g": np.arange(600) < others})
    model = TabularRegressor(**STREAMED).fit(stored(frame.assign(y=frame.x)), "y", groups="g")
    assert model.score(frame, frame.x) > 0.99


def test_a_stopped_stream_resumes_to_the_same_bits_on_any_threads(monkeypatch):
    file, keep = stored(FRAME.assign(y=Y)), Checkpoint.keep

    def stop_midway(checkpoint, member, state):
        if state["place"][0] == 7:
            keep(checkpoint, member, state)
            raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Checkpoint, "keep", stop_midway)
        TabularRegressor(**STREAMED, checkpoint="progress", n_jobs=1).fit(file, "y")
    turns = []
    monkeypatch.setattr(
        Checkpoint, "keep", lambda _, n, state: turns.append((n, state["place"][0]))
    )
    resumed = TabularRegressor(**STREAMED, checkpoint="progress", n_jobs=1).fit(file, "y")
    assert turns[0] == (0, 8)
    unbroken = TabularRegressor(**STREAMED, n_jobs=2).fit(file, "y")
    np.testing.assert_array_equal(resumed.predict(NEW), unbroken.predict(NEW))
    stored(FRAME.assign(y=np.r_[Y[1], Y[0], Y[2:]]))
    with pytest.raises(ValueError, match="no checkpoint of this data"):
        resumed.fit(file, "y")


def test_mistakes_are_named(monkeypatch):
    model, file = TabularRegressor(**STREAMED), stored(FRAME.assign(y=Y, zero=0))
    for arguments, message in [
        ((Y,), "y must name its columns"),
        (("spending",), "no column .spending."),
        (("age",), "y is missing"),
        (("y", "zero"), "weight zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(file, *arguments)
    with pytest.raises(FileNotFoundError, match="no file"):
        model.fit("none/*.parquet", "y")
    monkeypatch.setattr(workers.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match="Set TMPDIR"):
        model.fit(file, "y")


def test_the_command_streams_by_itself_what_would_not_fit(monkeypatch):
    names = np.array(["small", "medium", "big"], object)[TABLE["size"]]
    names[:7], names[3900:] = None, [name.upper() for name in names[3900:]]
    TABLE.assign(size=names, leak=Y).to_csv("data.csv", index=False)
    shuffled, deal = [], workers.LocalWorkers.shuffle
    monkeypatch.setattr(
        workers.LocalWorkers, "shuffle", lambda *given: shuffled.append(1) or deal(*given)
    )
    whole = train("data.csv")
    assert not shuffled
    monkeypatch.setattr("axonal.data.datasets.partitions.total_memory", lambda: 1_000_000)
    streamed = train("data.csv", "--report", "report.html")
    # The kept model, the one that is scored at random, and one for each period.
    assert len(shuffled) == 2 + streamed["scores"][1]["folds"]
    for key in ("rows", "unlabelled_rows", "classes", "columns", "leaks", "settings"):
        assert streamed[key] == whole[key]
    assert accuracies(streamed)[0] > 0.95
    assert streamed["scores"][0]["rows"] == pytest.approx(3993 / 5, abs=2)


def test_streamed_scores_are_not_flattered_by_copies_customers_or_time():
    random, limit = np.random.default_rng(0), ("--memory-limit", "1e-9")
    people = pd.DataFrame(random.standard_normal((300, 4))).add_prefix("x")
    copies = pd.concat([people.assign(size=random.choice(["a", "b"], 300))] * 8)
    assert max(accuracies(train(stored(copies), *limit))) < 0.75
    monthly = stored(copies.assign(customer_id=copies.index, month=np.arange(2400) // 300))
    result = train(monthly, *limit)
    assert result["scores"][1]["held_out"] == "grouped by 'customer_id'"
    assert accuracies(result)[0] > 0.9 > 0.75 > accuracies(result)[1]
    assert max(accuracies(train(monthly, *limit, "--group", "customer_id"))) < 0.75
    assert train(monthly, *limit, "--time-column", "month")["scores"][0]["rows"] == 300


def test_a_pattern_names_its_model_after_the_folder_and_is_never_overwritten(tmp_path):
    (tmp_path / "sales").mkdir()
    stored(TABLE[:200], "sales/a.parquet")
    assert train("sales/*.parquet")["model"] == "sales.axonal"
    assert "would overwrite" in train("sales", "--output", "sales/a.parquet", fails=True)
